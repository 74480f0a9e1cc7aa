//! `swale export`.

mod readings;

use std::collections::BTreeSet;
use std::io::{BufWriter, Write, stdout};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, bail};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;
use swale_crds::{Stage, Topic};
use swale_events::{Timestamp, Window, topics};
use swale_formats::Zone;
use swale_log::disk::{DiskError, Store};
use wildmatch::WildMatch;

use self::readings::ReadingWriter;
use crate::Misuse;
use crate::print::{self, Printer, remark};
use crate::run::topic_named;
use crate::run::wide::{WideTable, result_topics};
use crate::site_folder::SiteFolder;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A data folder; by default that of this machine's site. The site may be running
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Only what is from then on: a date or time, in --timezone unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Time>,
    /// Only what is from before then
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Time>,
    /// The zone of --from and --to, and of `--output wide`, such as Europe/Athens or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<Zone>,
    /// Which time of an event --from and --to go by. Wide output always goes by its windows
    #[arg(long, value_name = "FIELD", default_value = "received")]
    by: By,
    /// Give the events of the topics that match, such as alert_event, or those of a Kind/name, instead of the readings
    #[arg(long, short, value_name = "GLOB")]
    topic: Vec<String>,
    /// With --topic: give every event, and not only the settled revision of each result and reading
    #[arg(long, requires = "topic")]
    all_revisions: bool,
    /// How to print it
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
    /// Results as CSV, with a row for each window and key, and a column for each resource
    Wide,
}

#[derive(Clone, Copy)]
enum Time {
    Exact(Timestamp),
    Local(DateTime),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    /// When it was received
    #[value(alias = "receivedAt")]
    Received,
    /// When the reading was taken, or the window ended
    Timestamp,
}

/// What says when any event happened.
#[derive(Deserialize)]
struct Dated {
    timestamp: Option<Timestamp>,
    window: Option<Window>,
}

/// Which records are wanted.
struct Selection {
    received: Range<Timestamp>,
    timestamps: Option<Range<Timestamp>>,
}

impl Selection {
    fn new(by: By, times: Range<Timestamp>) -> Self {
        match by {
            By::Received => Self { received: times, timestamps: None },
            // A reading or a correction may have come at any time.
            By::Timestamp => Self { received: Timestamp::MIN..Timestamp::MAX, timestamps: Some(times) },
        }
    }

    /// Of a record that was received within its times.
    fn has(&self, received_at: Timestamp, json: &[u8]) -> bool {
        let Some(timestamps) = &self.timestamps else { return true };
        let dated = serde_json::from_slice::<Dated>(json).ok();
        let time = dated.and_then(|dated| dated.timestamp.or(dated.window.map(|window| window.end)));
        timestamps.contains(&time.unwrap_or(received_at))
    }
}

fn time(text: &str) -> Result<Time, String> {
    let time = text.parse().map(Time::Exact).or_else(|_| text.parse().map(Time::Local));
    time.map_err(|_| "write it like 2026-06-01 or 2026-06-01T10:00:00+02:00".into())
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let times = self.in_zone(self.from)?.unwrap_or(Timestamp::MIN)
            ..self.in_zone(self.to)?.unwrap_or(Timestamp::MAX);
        if times.is_empty() {
            bail!(Misuse("--from must come before --to".into()));
        }
        let wanted = Selection::new(self.by, times.clone());
        let (out, mut count) = (BufWriter::with_capacity(64 << 10, stdout().lock()), 0);
        let damages = if matches!(self.output, Format::Wide) {
            self.wide(times, out, &mut count)?
        } else if self.topic.is_empty() {
            self.readings(&wanted, out, &mut count)?
        } else {
            self.events(&wanted, out, &mut count)?
        };
        remark(format!("Exported {count} events."));
        if !damages.is_empty() {
            bail!(damages.join("\n"));
        }
        Ok(())
    }

    fn zone(&self) -> TimeZone {
        self.timezone.clone().map_or(TimeZone::UTC, |zone| zone.0)
    }

    fn in_zone(&self, time: Option<Time>) -> anyhow::Result<Option<Timestamp>> {
        Ok(match time {
            Some(Time::Local(time)) => Some(self.zone().to_timestamp(time)?.into()),
            Some(Time::Exact(time)) => Some(time),
            None => None,
        })
    }

    /// Needs nothing of the stages' state, and so works on most folders that are damaged. Describes what it passed over.
    fn readings(
        &self,
        selection: &Selection,
        out: impl Write,
        count: &mut u64,
    ) -> anyhow::Result<Vec<String>> {
        let data = self.data()?;
        let mut store = Store::snapshot(&data).with_context(|| data.display().to_string())?;
        let mut damages = Vec::new();
        match store.load() {
            Ok(unapplied) => unapplied.iter().flatten().for_each(|entry| store.contents.apply(entry)),
            Err(DiskError::Damaged(cause)) => {
                damages.push(format!("up to the last hour is missing: {cause}"))
            }
            Err(error) => return Err(error.into()),
        }
        let mut writer = ReadingWriter::start(matches!(self.output, Format::Csv), out)?;
        // The topics come one after the other.
        let inputs = [topics::SCHEDULE_CHANGES.into(), topics::TELEMETRY.into()];
        damages.extend(store.scan(&inputs, &selection.received, |topic, time, json| {
            if !selection.has(time, json) {
                return Ok(());
            }
            *count += 1;
            if topic == topics::TELEMETRY {
                writer.write_telemetry(time, json)
            } else {
                writer.queue_change(json)
            }
        })?);
        writer.flush()?;
        Ok(damages)
    }

    fn data(&self) -> anyhow::Result<PathBuf> {
        self.data.clone().map_or_else(|| SiteFolder::needed("give --data")?.readable_data(), Ok)
    }

    fn stages(&self) -> anyhow::Result<Vec<Stage>> {
        let data = self.data()?;
        swale_standalone::planned_stages(&data).with_context(|| data.display().to_string())
    }

    fn globs(&self, stages: &[Stage]) -> Result<Vec<WildMatch>, Misuse> {
        self.topic.iter().map(|text| topic_named(text, stages).map(WildMatch::new)).collect()
    }

    fn wide(
        &self,
        times: Range<Timestamp>,
        mut out: impl Write,
        count: &mut u64,
    ) -> anyhow::Result<Vec<String>> {
        if self.all_revisions {
            bail!(Misuse("--output wide has one value for each result; leave --all-revisions out".into()));
        }
        let (data, stages) = (self.data()?, self.stages()?);
        let mut asked = BTreeSet::new();
        for (glob, text) in self.globs(&stages)?.iter().zip(&self.topic) {
            let written = stages.iter().flat_map(Stage::output_topics);
            let matching = written.filter(|topic| glob.matches(topic)).cloned().collect();
            let found = result_topics(&stages, Some(matching));
            if found.is_empty() {
                bail!(Misuse(format!("--output wide shows results, and --topic {text} matches none")));
            }
            asked.extend(found);
        }
        let topics = result_topics(&stages, (!asked.is_empty()).then_some(asked));
        let mut table = WideTable::new(&stages, &topics, self.zone())?;
        table.times = times;

        let names = Vec::from_iter(topics.iter().map(Topic::to_string));
        let is_wanted = |topic: &str| names.iter().any(|name| name == topic);
        let (store, gaps) =
            swale_standalone::snapshot(&data, is_wanted).with_context(|| data.display().to_string())?;
        let stored =
            Vec::from_iter(store.contents.topics().filter(|topic| is_wanted(topic)).map(String::from));
        // A correction may have come at any time.
        let damages = store.scan_settled(&stored, &(Timestamp::MIN..Timestamp::MAX), |topic, _, json| {
            *count += u64::from(table.add(&Topic::new("", topic), json)?);
            anyhow::Ok(())
        })?;
        table.write(&mut out)?;
        out.flush()?;
        Ok([gaps, damages].concat())
    }

    fn events(&self, selection: &Selection, out: impl Write, count: &mut u64) -> anyhow::Result<Vec<String>> {
        let globs = self.globs(&self.stages()?)?;
        let is_wanted = |topic: &str| globs.iter().any(|glob| glob.matches(topic));
        let data = self.data()?;
        let (store, gaps) =
            swale_standalone::snapshot(&data, is_wanted).with_context(|| data.display().to_string())?;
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
            Format::Csv | Format::Wide => print::Format::Csv,
        };
        let wanted: Vec<_> =
            store.contents.topics().filter(|topic| is_wanted(topic)).map(String::from).collect();
        let forecast_for = wanted.iter().any(|topic| topic.starts_with("forecast_"));
        let coverage = wanted.iter().any(|topic| topic.starts_with("windowed_statistic_"));
        let extra = print::ExtraColumns { coverage, forecast_for };
        let mut printer = Printer::start(format, 0, extra, out)?;
        let print = |topic: &str, time, json: &[u8]| {
            if selection.has(time, json) {
                *count += 1;
                printer.print(topic, time, json)?;
            }
            anyhow::Ok(())
        };
        let damages = if self.all_revisions {
            store.scan(&wanted, &selection.received, print)?
        } else {
            store.scan_settled(&wanted, &selection.received, print)?
        };
        printer.flush()?;
        Ok([gaps, damages].concat())
    }
}
