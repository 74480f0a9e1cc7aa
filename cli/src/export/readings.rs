//! Telemetry, and people's changes of Schedules, as a file that `--input` reads back.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};

use rangemap::RangeInclusiveSet;
use swale_crds::ingestion::DEFAULT_SKEW;
use swale_events::{Frame, Name, ScheduleChange, Telemetry, Timestamp};
use swale_standalone::{change_of_row, row_of_change};

use crate::print::{printable, write_json};

const CSV_HEADER: &str = "time,receivedAt,group,node,name,value,unit,quality";

/// The numbers that one boot of a node has used, and when it was last heard.
type Seen = (RangeInclusiveSet<u64>, Timestamp);

pub(super) struct ReadingWriter<W> {
    out: W,
    /// For CSV, which has no place for sequence numbers, and so must leave out what was sent twice. By group, node and boot.
    sequences: Option<HashMap<[Name; 3], Seen>>,
    /// They wait for their places among the readings.
    changes: VecDeque<ScheduleChange>,
}

impl<W: Write> ReadingWriter<W> {
    pub(super) fn start(is_csv: bool, mut out: W) -> io::Result<Self> {
        if is_csv {
            writeln!(out, "{CSV_HEADER}")?;
        }
        Ok(Self { out, sequences: is_csv.then(HashMap::new), changes: VecDeque::new() })
    }

    pub(super) fn write_telemetry(&mut self, received_at: Timestamp, json: &[u8]) -> anyhow::Result<()> {
        // The record has the time at which the stages took it.
        let event =
            Telemetry { received_at: Some(received_at), ..Telemetry::from_json(str::from_utf8(json)?)? };
        // A device may send anything, and in a replay this would pass for a person's change.
        if change_of_row(&event).is_some() {
            return Ok(());
        }
        self.write_changes_until(received_at)?;
        self.write(received_at, &event)
    }

    /// Call it before any telemetry is written.
    pub(super) fn queue_change(&mut self, json: &[u8]) -> anyhow::Result<()> {
        self.changes.push_back(serde_json::from_slice(json)?);
        Ok(())
    }

    fn write_changes_until(&mut self, time: Timestamp) -> anyhow::Result<()> {
        while let Some(change) = self.changes.pop_front_if(|change| change.received_at <= time) {
            self.write(change.received_at, &row_of_change(&change))?;
        }
        Ok(())
    }

    fn write(&mut self, received_at: Timestamp, event: &Telemetry) -> anyhow::Result<()> {
        let Some(sequences) = &mut self.sequences else {
            write_json(&serde_json::to_vec(event)?, &mut self.out)?;
            return Ok(writeln!(self.out)?);
        };
        let time = event.timestamp.unwrap_or(received_at);
        if let Some((boot, sequence)) = event.boot_id.clone().zip(event.sequence) {
            let (seen, last) =
                sequences.entry([event.group().into(), event.node_id.clone(), boot]).or_default();
            let frame = Frame::repeats_within(event);
            if seen.contains(&sequence)
                && frame.is_none_or(|within| (time - *last).saturating_abs() <= within)
            {
                return Ok(());
            }
            // As in Ingestion, an event with a wrong time doesn't use up its number.
            if !time.is_unset() && time - received_at <= DEFAULT_SKEW.millis() {
                if frame.is_some() {
                    seen.clear();
                }
                seen.insert(sequence..=sequence);
                *last = time;
            }
        }
        let mut rows = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
        let numbers = event
            .measurements
            .iter()
            .map(|one| (&one.name, format!("{:?}", one.value), one.unit.as_deref(), one.quality));
        let words = event.states.iter().map(|one| (&one.name, text(&one.word), None, one.quality));
        for (name, value, unit, quality) in numbers.chain(words) {
            rows.write_record([
                format!("{time}"),
                format!("{received_at}"),
                text(event.group()),
                text(&event.node_id),
                text(name),
                value,
                text(unit.unwrap_or_default()),
                <&str>::from(quality).into(),
            ])?;
        }
        Ok(self.out.write_all(&rows.into_inner()?)?)
    }

    pub(super) fn flush(&mut self) -> anyhow::Result<()> {
        self.write_changes_until(Timestamp::MAX)?;
        Ok(self.out.flush()?)
    }
}

/// A spreadsheet would run text that starts like a formula. `--input` takes the quotes off again.
fn text(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@', '\'', '"']) { format!("'{text}'") } else { text }
}
