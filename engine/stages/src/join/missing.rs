//! Says why a key gets no result: each time in the counts, and now and then in a notice.

use serde::{Deserialize, Serialize};
use swale_crds::inputs::Variable;
use swale_events::{Notice, Reason, Timestamp, Window};

use crate::Event;
use crate::key::Key;
use crate::output::{Outbox, Port};
use crate::state::{Stored, Table, Tag};
use crate::task::{Timers, reschedule_nth};

pub(super) const TIMER: i64 = 2;
/// A key gets one notice in so many milliseconds at most.
const NOTICE_INTERVAL: i64 = 3_600_000;

/// A variable that had no value for a result, and the timestamp of its latest.
pub(super) type Lack<'a> = (&'a Variable, Option<Timestamp>);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Times {
    noticed: Option<Timestamp>,
    /// When the key's first value has waited long enough for the other inputs.
    first_due: Option<Timestamp>,
}

pub(super) struct Missing(Table<Key, Times>);

impl Missing {
    pub(super) fn new() -> Self {
        Self(Table::new(Tag::Missing))
    }

    /// Reports that the key has no result for `time`.
    pub(super) fn report(&mut self, key: &Key, time: Timestamp, lacks: &[Lack<'_>], out: &mut Outbox<'_>) {
        let Some((first, _)) = lacks.first().filter(|_| !out.is_history()) else { return };
        out.count(Reason::InputMissing, 1);
        lacks.iter().for_each(|(variable, _)| out.count_missing(&variable.name));
        if self
            .0
            .get(key)
            .and_then(|times| times.noticed)
            .is_some_and(|last| out.now - last < NOTICE_INTERVAL)
        {
            return;
        }
        self.0.edit(key, Times::default).noticed = Some(out.now);
        let causes: Vec<_> = lacks.iter().map(|lack| describe(*lack, key, time)).collect();
        let notice = Notice {
            input: Some(&first.name),
            message: Some(causes.join(". ")),
            ..out.notice(Reason::InputMissing, key, Window { start: time, end: time + 1 })
        };
        out.emit(Port::Notices, key.group.as_deref(), Event::encoded(&notice));
    }

    pub(super) fn await_first(&mut self, key: &Key, due: Timestamp, timers: &mut Timers) {
        let before = self.0.edit(key, Times::default).first_due.replace(due);
        reschedule_nth(timers, (key, TIMER), before, Some(due));
    }

    pub(super) fn wake(&mut self, key: &Key) {
        if let Some(noticed) = self.0.remove(key).and_then(|times| times.noticed) {
            self.0.insert(key, Times { noticed: Some(noticed), first_due: None });
        }
    }

    pub(super) fn forget(&mut self, key: &Key, timers: &mut Timers) {
        reschedule_nth(timers, (key, TIMER), self.0.remove(key).and_then(|times| times.first_due), None);
    }

    pub(super) fn rewind(&mut self) {
        self.0.remove_range(..);
    }

    pub(super) fn resume(&self, timers: &mut Timers) {
        self.0.iter().for_each(|(key, times)| reschedule_nth(timers, (key, TIMER), None, times.first_due));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}

fn describe((variable, latest): Lack<'_>, key: &Key, time: Timestamp) -> String {
    let cause = match (latest, variable.hold) {
        (None, _) if variable.reads_a_schedule() => {
            format!(
                "has no value for {}; add that group to its `groups`, or give the input an `otherwise`",
                key.path()
            )
        }
        (Some(_), _) if variable.is_lasting => format!("has kept no value from as early as {time}"),
        (None, _) if variable.group.is_none() && key.group.is_some() => {
            format!(
                "has had no value for {}; if it is measured elsewhere, give it a `group` and a `hold`",
                key.path()
            )
        }
        (None, _) => "has had no value".into(),
        (Some(latest), Some(hold)) if latest <= time => {
            format!("was last at {latest}, and is held for {hold} only")
        }
        (Some(_), Some(_)) => format!("has kept no value from as early as {time}"),
        (Some(latest), None) => {
            format!("was last at {latest}, too far from {time}; raise `tolerance`, or give it a `hold`")
        }
    };
    format!("The input `{}` ({}) {cause}", variable.name, variable.origin())
}
