//! The flags that say how to read files of readings.

use std::path::PathBuf;

use swale_formats::{Decimal, Encoding, FileOptions, Format, Zone};
use swale_standalone::{Invalid, ReadOptions, Recording};

use crate::progress::Progress;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading files")]
pub(crate) struct FileFlags {
    /// Names for the columns: time, date, node, group, a quantity, or nothing to skip one
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// The column with the time: its name, its number, or in JSON a key or pointer. Or a list of its parts, such as year,month,day
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// The column with the node, or a list of several, given in the same way
    #[arg(long, value_name = "COLUMN")]
    node_column: Option<String>,
    /// How times are written, such as '%d.%m.%y %H:%M:%S'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The zone of times that name none, and of `--output wide`, such as Europe/Athens or +02:00 [default: UTC; for the days of `swale init --mqtt`, this machine's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub(crate) timezone: Option<Zone>,
    /// The mark before a fraction, where 1,250 leaves it open: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The node of rows that name none [default: the file's name]
    #[arg(long, value_name = "ID")]
    node: Option<String>,
    /// Takes that node from the file's path instead: the first group of the match, or all of it
    #[arg(long, value_name = "REGEX", conflicts_with = "node")]
    node_from_path: Option<regex::Regex>,
    /// The group of rows that name none, or of the devices that `swale init --mqtt` finds
    #[arg(long, value_name = "ID")]
    pub(crate) group: Option<String>,
    /// For text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// The sheet of a workbook, by name or number [default: the first]
    #[arg(long, value_name = "SHEET")]
    sheet: Option<String>,
    /// For a file that is no table and is taken for the wrong one of json, object, senml, lines, influx and form
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// Keep the rows whose dates are far from the others', which are skipped as mistakes otherwise
    #[arg(long)]
    pub(crate) keep_far_dates: bool,
}

impl FileFlags {
    pub(crate) fn read(&self, files: &[PathBuf]) -> Result<Recording, Invalid> {
        let options = FileOptions {
            format: self.format,
            columns: self.columns.clone(),
            time_column: self.time_column.clone(),
            node_column: self.node_column.clone(),
            time_format: self.time_format.clone(),
            timezone: self.timezone.clone(),
            decimal: self.decimal,
            encoding: self.encoding,
            sheet: self.sheet.clone(),
            keep_far_dates: self.keep_far_dates,
            node: self.node.as_deref().unwrap_or_default().into(),
            group: self.group.as_deref().map(Into::into),
        };
        let progress = Progress::reading();
        Recording::read(
            files,
            &ReadOptions {
                options,
                node_from_path: self.node_from_path.clone(),
                keep_far_dates: self.keep_far_dates,
            },
            |rows| progress.advance(rows),
        )
    }
}
