//! Tells an `id` that numbers sensors from one that numbers messages: only a sensor's comes back.

use foldhash::HashMap;
use swale_events::{Name, Timestamp};

use super::series::{Moment, Verdict};

/// Fewer than a counter of one byte takes to come round.
const MAX_MOMENTS: usize = 200;
const MAX_VALUES: usize = 10_000;
/// A number that has risen by one so often in a row, and then falls back, is a counter after a restart.
const MIN_COUNTED: usize = 8;

#[derive(Default)]
pub(super) struct Numbering {
    pub(super) key: Name,
    /// When each of the latest values came.
    recent: HashMap<Name, Option<Timestamp>>,
    /// How many moments those are from.
    moments: usize,
    first: Option<Moment>,
    has_moved_on: bool,
    last: (Name, Option<Timestamp>),
    /// The last value's second moment, if it has had one.
    second: Option<Timestamp>,
    counted: usize,
    /// Where the count last fell back. Sensors that report in turn end each round at the same number.
    peak: Option<Name>,
}

impl Numbering {
    pub(super) fn new(key: Name) -> Self {
        Self { key, ..Self::default() }
    }

    pub(super) fn size(&self) -> usize {
        self.recent.capacity()
    }

    pub(super) fn see(&mut self, value: &Name, moment: Moment) -> Option<Verdict> {
        self.has_moved_on |= *self.first.get_or_insert(moment) != moment;
        // The same number at the same time is a message that was sent again.
        let is_resent = self.recent.get(value) == Some(&moment.time);
        if *value == self.last.0 {
            self.second = self.second.or(moment.time.filter(|_| moment.time > self.last.1));
        } else if !is_resent {
            // A file may have one sensor's rows after another's, each from the start.
            let is_first_batch = self.first.is_some_and(|first| first.batch == moment.batch);
            let goes_back = moment.time < self.second.take() && moment.time.is_some() && is_first_batch;
            if goes_back || self.comes_back(value, moment.time) {
                return Some(Verdict::Sure);
            }
        }
        (!self.has_moved_on && self.recent.len() > 1).then_some(Verdict::SoFar)
    }

    fn comes_back(&mut self, value: &Name, time: Option<Timestamp>) -> bool {
        let (last, last_time) = std::mem::replace(&mut self.last, (value.clone(), time));
        let is_known = self.recent.contains_key(value);
        if is_known && (self.counted < MIN_COUNTED || self.peak.replace(last.clone()).as_ref() == Some(&last))
        {
            return true;
        }
        let number = |text: &Name| text.parse::<u64>().ok();
        let is_next = number(&last)
            .and_then(|last| last.checked_add(1))
            .is_some_and(|next| number(value) == Some(next));
        self.moments += usize::from(time != last_time);
        if !is_next {
            self.counted = 0;
        } else if time != last_time {
            self.counted += 1;
        }
        if is_known || self.moments > MAX_MOMENTS || self.recent.len() >= MAX_VALUES {
            self.recent.clear();
            self.moments = 0;
        }
        self.recent.insert(value.clone(), time);
        false
    }
}
