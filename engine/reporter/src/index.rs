//! The compacted topic that says which reports there are, and how far each Report has got.
//!
//! Partition 0 has it all. A Report's [`Progress`] is under its name, and an [`Entry`] under the name and the period's days.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use swale_events::{Alert, Timestamp, Window, topics};
use swale_log::{Isolation, Producer, Scanner};
use swale_report::Period;

use crate::Error;
use crate::files::File;
use crate::watch::Marks;

pub(crate) const FORMAT_VERSION: u32 = 1;

/// A period's first and last day. With both, the periods from before an edit of `every` stay apart from the new ones.
pub(crate) type Days = (Date, Date);

pub(crate) fn days_of(period: &Period) -> Days {
    (period.first_day, period.last_day)
}

/// The latest revision of one period's report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub first_day: Date,
    pub last_day: Date,
    pub window: Window,
    /// The period in words.
    pub period: String,
    /// That of the Report which made it. A later edit doesn't rewrite the record.
    pub(crate) microservice_id: String,
    pub revision: u32,
    pub made_at: Timestamp,
    pub(crate) digest: String,
    /// The period's records from before this time had been deleted when it was made.
    pub kept_from: Option<Timestamp>,
    /// In a sentence or two.
    pub summary: String,
    pub(crate) warnings: Vec<String>,
    pub(crate) page: File,
    /// The workbook without the readings.
    pub(crate) figures: File,
    /// None if it is too large to mail.
    pub(crate) workbook: Option<File>,
    pub mailing: Mailing,
    /// When a late record for the period first came that no revision has been tried for.
    pub(crate) stale_since: Option<Timestamp>,
    /// Late records came when some of the period's others were gone, so a revision would have lost more than it gained.
    pub lacks_late_readings: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mailing {
    /// The Report has no `email`.
    Unwanted,
    /// The server has taken it for these recipients so far.
    Due { reached: Vec<String> },
    /// The server has taken it for all recipients but these, who are given up.
    Sent { missed: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Progress {
    /// When the Report was first applied.
    pub(crate) began: Timestamp,
    /// A time in the next period to be made.
    pub(crate) next: Timestamp,
    /// When the reporter first saw that this period had ended.
    pub(crate) end_seen: Option<Timestamp>,
    /// When a late record for any period last came.
    pub(crate) last_late: Option<Timestamp>,
    pub(crate) marks: Marks,
    /// The `Undelivered` that is firing.
    pub(crate) alert: Option<Alert>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// One Report's part of the topic.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Index {
    pub(crate) progress: Option<Progress>,
    pub(crate) entries: BTreeMap<Days, Entry>,
}

impl Entry {
    pub(crate) fn days(&self) -> Days {
        (self.first_day, self.last_day)
    }
}

pub(crate) fn topic(prefix: &str) -> String {
    [prefix, topics::REPORTS_INDEX].concat()
}

pub(crate) fn read(scanner: &dyn Scanner, prefix: &str, name: &str) -> Result<Index, Error> {
    let (mut progress, mut entries) = (None, BTreeMap::new());
    scanner.read_state(&topic(prefix), 0, 0, Isolation::Committed, &mut |key, value| match key
        .strip_prefix(name.as_bytes())
    {
        Some([]) => progress = value.map(Vec::from),
        Some(days @ [b'/', ..]) => _ = entries.insert(days.to_vec(), value.map(Vec::from)),
        _ => {}
    })?;
    let entries =
        entries.values().flatten().map(|json| decode(json).map(|entry: Entry| (entry.days(), entry)));
    Ok(Index {
        progress: progress.as_deref().map(decode).transpose()?,
        entries: entries.collect::<Result<_, _>>()?,
    })
}

pub(crate) fn decode<T: for<'a> Deserialize<'a>>(json: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    match serde_json::from_slice::<Head>(json)?.version {
        ..=FORMAT_VERSION => Ok(serde_json::from_slice(json)?),
        newer => Err(Error::Newer(newer)),
    }
}

pub(crate) fn encode(content: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: FORMAT_VERSION, content }).expect("the index has text keys")
}

/// Adds the progress and some entries to a transaction.
pub(crate) fn write<'a>(
    producer: &mut dyn Producer,
    prefix: &str,
    name: &str,
    progress: &Progress,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<(), Error> {
    let entries =
        entries.map(|entry| (format!("{name}/{}/{}", entry.first_day, entry.last_day), encode(entry)));
    for (key, value) in entries.chain([(name.into(), encode(progress))]) {
        producer.write_state(&topic(prefix), 0, key.as_bytes(), Some(&value)).map_err(Error::Write)?;
    }
    Ok(())
}
