//! `swale export`.

mod readings;

use std::io::{BufWriter, Write, stdout};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, bail};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use swale_events::{Timestamp, topics};
use swale_log::disk::{DiskError, Store};
use wildmatch::WildMatch;

use self::readings::ReadingWriter;
use crate::Misuse;
use crate::print::{self, Printer, remark};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The site's folder. The site may be running
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Only what was received from then on: a date or time, in UTC unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Timestamp>,
    /// Only what was received before then
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Timestamp>,
    /// Give the events of the topics that match, such as alert_event, instead of the readings
    #[arg(long, short, value_name = "GLOB")]
    topic: Vec<String>,
    #[arg(long, short, default_value = "json")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// JSON Lines
    #[value(alias = "jsonl")]
    Json,
    /// For spreadsheets
    Csv,
}

fn time(text: &str) -> Result<Timestamp, String> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok().map(Timestamp::from);
    text.parse().ok().or_else(in_utc).ok_or("write it like 2026-06-01 or 2026-06-01T10:00:00+02:00".into())
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let times = self.from.unwrap_or(Timestamp::MIN)..self.to.unwrap_or(Timestamp::MAX);
        if times.is_empty() {
            bail!(Misuse("--from must come before --to".into()));
        }
        let (out, mut count) = (BufWriter::with_capacity(64 << 10, stdout().lock()), 0);
        let damages = if self.topic.is_empty() {
            self.readings(&times, out, &mut count)?
        } else {
            self.events(&times, out, &mut count)?
        };
        remark(format!("Exported {count} events."));
        if !damages.is_empty() {
            bail!(damages.join("\n"));
        }
        Ok(())
    }

    /// Needs nothing of the stages' state, and so works on most folders that are damaged. Describes what it passed over.
    fn readings(
        &self,
        times: &Range<Timestamp>,
        out: impl Write,
        count: &mut u64,
    ) -> anyhow::Result<Vec<String>> {
        let mut store = Store::snapshot(&self.data).with_context(|| self.data.display().to_string())?;
        let mut damages = Vec::new();
        match store.load() {
            Ok(unapplied) => unapplied.iter().flatten().for_each(|entry| store.contents.apply(entry)),
            Err(DiskError::Damaged(cause)) => {
                damages.push(format!("up to the last hour is missing: {cause}"))
            }
            Err(error) => return Err(error.into()),
        }
        let mut writer = ReadingWriter::start(matches!(self.output, Format::Csv), out)?;
        damages.extend(store.scan(&[topics::TELEMETRY.into()], times, |_, time, json| {
            *count += 1;
            writer.write(time, json)
        })?);
        writer.flush()?;
        Ok(damages)
    }

    fn events(
        &self,
        times: &Range<Timestamp>,
        out: impl Write,
        count: &mut u64,
    ) -> anyhow::Result<Vec<String>> {
        let globs: Vec<_> = self.topic.iter().map(|glob| WildMatch::new(glob)).collect();
        let is_wanted = |topic: &str| globs.iter().any(|glob| glob.matches(topic));
        let (store, gaps) = swale_standalone::snapshot(&self.data, is_wanted)
            .with_context(|| self.data.display().to_string())?;
        let is_unknown = |glob: &&WildMatch| {
            !store
                .contents
                .topics()
                .chain(swale_crds::SHARED_TOPICS.iter().copied())
                .any(|topic| glob.matches(topic))
        };
        if let Some(glob) = globs.iter().find(is_unknown) {
            bail!(Misuse(format!(
                "--topic {glob} matches none of {}",
                Vec::from_iter(store.contents.topics()).join(", ")
            )));
        }
        let format = match self.output {
            Format::Json => print::Format::Json,
            Format::Csv => print::Format::Csv,
        };
        let wanted: Vec<_> =
            store.contents.topics().filter(|topic| is_wanted(topic)).map(String::from).collect();
        let mut printer = Printer::start(format, 0, false, out)?;
        let damages = store.scan(&wanted, times, |topic, time, json| {
            *count += 1;
            anyhow::Ok(printer.print(topic, time, json)?)
        })?;
        printer.flush()?;
        Ok([gaps, damages].concat())
    }
}
