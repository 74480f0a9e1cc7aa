//! `swale report`.

mod files;
mod folder;

use std::fs::{self, File};
use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, bail};
use itertools::Itertools;
use jiff::civil::Date;
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_report::{Definition, Draft, Period, Report};

use crate::Misuse;
use crate::files::FileFlags;
use crate::manifests::ManifestPaths;
use crate::print::remark;
use crate::site_folder::SiteFolder;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    manifests: ManifestPaths,
    /// Which Report, if there are several
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Any day of the period, such as 2026-06-01 [default: the last period that is over; of a file, the last that it has most of]
    #[arg(long, value_name = "DATE", value_parser = date)]
    date: Option<Date>,
    /// A file of readings. Repeat it for more files; `-` is standard input
    #[arg(long, short, value_name = "FILE", conflicts_with = "data")]
    input: Vec<PathBuf>,
    /// A data folder; without --input, by default that of this machine's site. The site may be running
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The file to write, which ends in .html or .xlsx. Repeat it for both [default: both, named for the Report and the period's first day]
    #[arg(long, short, value_name = "FILE", value_parser = output)]
    output: Vec<Output>,
    #[command(flatten)]
    reading: FileFlags,
}

#[derive(Clone)]
struct Output {
    path: PathBuf,
    is_workbook: bool,
}

fn date(text: &str) -> Result<Date, String> {
    let date = Date::strptime("%Y-%m-%d", text).ok().filter(|date| (1970..=9000).contains(&date.year()));
    date.ok_or("write it like 2026-06-01".into())
}

fn output(text: &str) -> Result<Output, String> {
    let path = PathBuf::from(text);
    match path.extension().and_then(|ending| ending.to_str()).map(str::to_lowercase).as_deref() {
        Some("html") => Ok(Output { path, is_workbook: false }),
        Some("xlsx") => Ok(Output { path, is_workbook: true }),
        _ => Err("end it in .html or .xlsx; for a PDF, print the page from a browser".into()),
    }
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.spare_inputs()?;
        let report = if self.input.is_empty() { self.of_folder()? } else { self.of_files()? };
        let both = [("html", false), ("xlsx", true)].map(|(ending, is_workbook)| Output {
            path: format!("{}.{ending}", report.file_stem()).into(),
            is_workbook,
        });
        for output in if self.output.is_empty() { &both[..] } else { &self.output } {
            output.write(&report).with_context(|| output.path.display().to_string())?;
            writeln!(stdout(), "{}", output.path.display())?;
        }
        remark(format!("{}. {}", report.title(), report.summary()));
        report.warnings().iter().for_each(|warning| remark(format!("warning: {warning}")));
        Ok(())
    }

    /// A logger's file may be a workbook too.
    fn spare_inputs(&self) -> Result<(), Misuse> {
        let inputs = Vec::from_iter(self.input.iter().filter_map(|input| input.canonicalize().ok()));
        let is_input = |output: &&Output| output.path.canonicalize().is_ok_and(|path| inputs.contains(&path));
        match self.output.iter().find(is_input) {
            Some(output) => {
                Err(Misuse(format!("{} is an input; give --output another name", output.path.display())))
            }
            None => Ok(()),
        }
    }

    fn of_files(&self) -> anyhow::Result<Report> {
        let stages = self.manifests.load("")?;
        let definition = self.choose(&stages)?;
        let recording = self.reading.read(&self.input)?;
        recording.check_times()?;
        let period = match self.date {
            Some(date) => Period::holding(definition.every, &definition.zone, date)?,
            None => files::last_period(&definition, &recording)?,
        };
        files::report(&definition, &period, &stages, &recording)
    }

    fn of_folder(&self) -> anyhow::Result<Report> {
        let data = match &self.data {
            Some(data) => data.clone(),
            None => SiteFolder::needed("give --input or --data")?.readable_data()?,
        };
        let stages = if self.manifests.are_the_sites() {
            swale_standalone::planned_stages(&data).with_context(|| data.display().to_string())?
        } else {
            self.manifests.load("")?
        };
        let definition = self.choose(&stages)?;
        let present = Period::at(definition.every, &definition.zone, Timestamp::now())?;
        let period = match self.date {
            Some(date) => Period::holding(definition.every, &definition.zone, date)?,
            None => present.previous()?,
        };
        if period.first_day > present.first_day {
            bail!(Misuse(format!("{period} has yet to begin; give an earlier --date")));
        }
        folder::report(&definition, &period, &data).with_context(|| data.display().to_string())
    }

    fn choose(&self, stages: &[Stage]) -> Result<Definition, Misuse> {
        let mut all = Vec::from_iter(stages.iter().filter_map(Definition::of));
        if all.is_empty() {
            return Err(Misuse(
                "the manifests have no Report; add one, as docs/guides/reports.md shows".into(),
            ));
        }
        let names = all.iter().map(|one| &one.name).join(", ");
        if let Some(name) = &self.name {
            all.retain(|one| one.name == name.trim_start_matches("Report/"));
        }
        all.into_iter()
            .exactly_one()
            .map_err(|_| Misuse(format!("give --name with one of the Reports: {names}")))
    }
}

fn draft(definition: &Definition, period: &Period) -> Draft {
    Draft::new(definition, period, Timestamp::now(), &std::env::temp_dir())
}

impl Output {
    fn write(&self, report: &Report) -> anyhow::Result<()> {
        if !self.is_workbook {
            return Ok(fs::write(&self.path, report.html())?);
        }
        if report.has_too_many_readings() {
            remark("warning: there are too many readings for a workbook, so it has only the figures".into());
        }
        let mut file = BufWriter::new(File::create(&self.path)?);
        report.write_xlsx(&mut file, true)?;
        Ok(file.flush()?)
    }
}
