//! Follows a Report's inputs, to learn of late records, and to know afterwards how old the deleted ones were.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use swale_crds::Selection;
use swale_events::{AlertState, Name, Timestamp, Window, topics};
use swale_log::{Isolation, Scanner};

use crate::Error;
use crate::index::{Days, days_of};
use crate::maker::Maker;

/// Of one partition. With fewer, what is known of deleted records is less exact, and never wrong.
const MAX_MARKS: usize = 64;

/// No record before `offset` was received after `latest`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Mark {
    offset: i64,
    latest: Timestamp,
}

/// By topic and partition, a mark for each period in which records came. The last is as far as the partition has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Marks(BTreeMap<String, Vec<Mark>>);

/// What came after the end of the period that it is about.
#[derive(Default)]
pub(crate) struct Late {
    pub(crate) periods: BTreeSet<Days>,
    pub(crate) last_received: Option<Timestamp>,
}

/// As much of a reading, a result or an alert as says whose it is, and when.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    name: Name,
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    timestamp: Timestamp,
    window: Option<Window>,
    state: Option<AlertState>,
    since: Option<Timestamp>,
}

impl Head {
    /// The first and the last moment whose report it may change.
    fn times(&self) -> [Timestamp; 2] {
        match (self.window, self.state, self.since) {
            (Some(window), ..) => [window.end - 1, self.timestamp],
            (_, Some(AlertState::Firing), Some(since)) => [since, self.timestamp],
            _ => [self.timestamp; 2],
        }
    }
}

fn key(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
}

impl Marks {
    /// A receive time that is later than that of every record before the offset `start`. The first record that is
    /// left can't tell that for a quiet topic, whose last alert may have been deleted long after it was of any interest.
    pub(crate) fn deleted_before(&self, topic: &str, partition: i32, start: i64) -> Option<Timestamp> {
        let mark = self.0.get(&key(topic, partition))?.iter().find(|mark| mark.offset >= start)?;
        Some(mark.latest + 1)
    }

    /// Reads what has come since the last call. A partition that is new to it starts at its end.
    pub(crate) fn advance(
        &self,
        maker: &Maker,
        scanner: &dyn Scanner,
        now: Timestamp,
    ) -> Result<(Self, Late), Error> {
        let mut watcher = Watcher {
            maker,
            selection: Selection::new(&maker.parameters.filter),
            receiving: maker.period_at(now)?.window,
            late: Late::default(),
        };
        let mut advanced = Self::default();
        for topic in BTreeSet::from_iter(maker.parameters.inputs.iter().map(|input| input.topic.as_str())) {
            for partition in 0..maker.environment.log.partitions(topic)? {
                let known = self.0.get(&key(topic, partition)).cloned().unwrap_or_default();
                advanced
                    .0
                    .insert(key(topic, partition), watcher.read(scanner, topic, partition, known, now)?);
            }
        }
        Ok((advanced, watcher.late))
    }
}

struct Watcher<'a> {
    maker: &'a Maker,
    selection: Selection,
    /// The period in which the last record was received.
    receiving: Window,
    late: Late,
}

impl Watcher<'_> {
    fn read(
        &mut self,
        scanner: &dyn Scanner,
        topic: &str,
        partition: i32,
        mut marks: Vec<Mark>,
        now: Timestamp,
    ) -> Result<Vec<Mark>, Error> {
        let extent = scanner.extent(topic, partition, Isolation::Committed)?;
        // A partition that has lost its tail gives the same offsets to new records.
        marks.retain(|mark| mark.offset <= extent.end);
        let Some(mut last) = marks.pop() else { return Ok(vec![Mark { offset: extent.end, latest: now }]) };
        if last.offset < extent.start {
            // Nothing is known of the records that were deleted unread.
            last = Mark { offset: extent.start, latest: now };
        }
        let has_readings = topic.ends_with(topics::MEASUREMENTS);
        scanner.read(topic, partition, last.offset..extent.end, Isolation::Committed, &mut |record| {
            if !(self.receiving.start..self.receiving.end).contains(&record.timestamp)
                && let Ok(period) = self.maker.period_at(record.timestamp)
            {
                self.receiving = period.window;
            }
            if last.latest < self.receiving.start {
                marks.push(Mark { offset: record.offset, ..last });
            }
            last.latest = last.latest.max(record.timestamp);
            if let Ok(head) = serde_json::from_slice(record.payload) {
                self.note(&head, has_readings, record.timestamp);
            }
            self.maker.flow()
        })?;
        self.maker.check_stop()?;
        marks.push(Mark { offset: extent.end, ..last });
        marks.retain(|mark| mark.offset >= extent.start);
        marks.drain(..marks.len().saturating_sub(MAX_MARKS));
        Ok(marks)
    }

    fn note(&mut self, head: &Head, is_reading: bool, received_at: Timestamp) {
        let [first, last] = head.times();
        if first >= self.receiving.start
            || is_reading && self.maker.parameters.quantities.iter().all(|name| name.as_str() != head.name)
            || !self.selection.has(head.node_group_id.as_deref(), head.node_id.as_deref())
        {
            return;
        }
        let ended = [first, last].into_iter().filter(|time| *time < self.receiving.start);
        let periods = ended.filter_map(|time| self.maker.period_at(time).ok());
        self.late.periods.extend(periods.map(|period| days_of(&period)));
        self.late.last_received = self.late.last_received.max(Some(received_at));
    }
}
