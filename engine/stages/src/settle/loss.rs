//! Which of a stage's outputs can't be computed again, because retention has deleted some of their values.
//!
//! Retention goes by receive time. A live value is received at about its timestamp, so the loss is one span of event time.
//! An *imported* value, from before the site began, may have come at any time, and what is deleted can't be asked. So an
//! imported figure is left alone if it, or one of its values, came so soon after the deleted records that it may be of one import with them.

use std::collections::BTreeSet;
use std::io;

use swale_crds::Stage;
use swale_events::{Measurement, Timestamp, Window};

use super::archive::{Chunks, Reader, Source};
use super::kind::{Outputs, Settles};
use super::marks::Stale;
use super::results::Given;
use super::values::Inputs;
use crate::key::Key;

/// A stage that looks back at a key's earlier values can't compute so many milliseconds after the first that is kept.
const WARM_UP: i64 = 86_400_000;
/// The milliseconds that an import may take, from its first value to the end of its jobs.
const IMPORT_LASTS: i64 = 1_800_000;

#[derive(Clone, Copy)]
pub(super) struct Loss {
    /// The timestamps of the outputs that lack live values.
    pub(super) outputs: Window,
    /// The input that was received earlier is gone.
    kept_since: Option<Timestamp>,
    /// A window's first result may come so many milliseconds after its first value.
    closes_within: i64,
}

/// The imported values of one key whose neighbours may be gone.
pub(super) struct Doubts {
    /// A value is doubted if it was both stamped and received before these times.
    stamped_before: Timestamp,
    received_before: Timestamp,
    values: Window,
}

impl Loss {
    pub(super) fn find(
        stage: &Stage,
        inputs: Inputs<'_>,
        now: Timestamp,
        reader: &mut Reader<'_>,
    ) -> io::Result<Self> {
        let mut kept_since = None;
        for source in inputs.sources() {
            kept_since = kept_since.max(reader.kept_since(source, now)?);
        }
        let kind = inputs.kind;
        let outputs = kept_since.map_or(Window::NEVER, |kept_since| {
            let looks_back = kind.outputs() == Outputs::Results && !kind.warm_up().before.is_empty();
            let end = kept_since + if looks_back { WARM_UP } else { 0 };
            let start = stage.site_start.unwrap_or(Timestamp::EARLIEST_PLAUSIBLE);
            kind.affected(Window { start: start.min(kept_since - 1), end })
        });
        let closes_within = stage.windowed().map_or(0, |given| given.window.closes_within_millis());
        Ok(Self { outputs, kept_since, closes_within })
    }

    /// Whether a result on record is of imported values, some of which may be gone.
    pub(super) fn may_have_had_more(&self, time: Timestamp, given: &Given) -> bool {
        time < self.outputs.start
            && self
                .kept_since
                .is_some_and(|kept| given.received_at < kept + self.closes_within + IMPORT_LASTS)
    }

    pub(super) fn doubts(&self, stale: &Stale) -> Doubts {
        let received_before = match self.kept_since {
            None => Timestamp::MIN,
            // The values that have made this mark are all there.
            Some(kept) if stale.since >= kept => stale.since.min(kept + IMPORT_LASTS),
            Some(kept) => kept + IMPORT_LASTS,
        };
        Doubts { stamped_before: self.outputs.start, received_before, values: Window::NEVER }
    }

    /// The keys and starts of the running totals with a result that [may have had more](Self::may_have_had_more), of those
    /// that go into the results within `compared`.
    pub(super) fn imported_totals(
        &self,
        compared: Window,
        kind: &dyn Settles,
        reader: &mut Reader<'_>,
    ) -> io::Result<BTreeSet<(Key, Timestamp)>> {
        let (imported, mut totals) =
            (compared.intersection(Window::until(self.outputs.start)), BTreeSet::new());
        if self.kept_since.is_none() || !kind.is_cumulative() || imported.is_empty() {
            return Ok(totals);
        }
        let mut chunks =
            Chunks::over(vec![Source::Output], Window { end: self.outputs.start, ..kind.needed(imported) });
        while let Some(chunk) = chunks.next(reader, |_, json| serde_json::from_slice::<Given>(json).ok())? {
            let lacking = chunk.iter().filter(|(time, given)| self.may_have_had_more(*time, given));
            totals.extend(lacking.filter_map(|(_, given)| Some((given.key(), given.window?.start))));
        }
        Ok(totals)
    }
}

impl Doubts {
    pub(super) fn note(&mut self, value: &Measurement) {
        if value.received_at < self.received_before && value.timestamp < self.stamped_before {
            self.values = self.values.union(Window::at(value.timestamp));
        }
    }

    /// The timestamps of the outputs that the doubted values go into.
    pub(super) fn outputs(&self, kind: &dyn Settles) -> Window {
        if self.values.is_empty() { self.values } else { kind.affected(self.values) }
    }
}
