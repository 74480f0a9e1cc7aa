//! The spans of each key's event time whose outputs are to be computed again.

use serde::{Deserialize, Serialize};
use swale_events::{Timestamp, Window};

use crate::key::Key;
use crate::state::{HashTable, Stored, Table, Tag};

/// A key's marks wait until it has had none for so many milliseconds, so that a backlog makes one job.
const QUIET: i64 = 1_000;
/// They wait no longer than this. So a device that is late without end gets two jobs a minute.
const MAX_WAIT: i64 = 30_000;
/// Spans that lie so near each other become one.
const NEAR: i64 = 600_000;
/// Past so many for a key, the nearest do, and all that are about as near.
const MAX_SPANS: usize = 16;
/// A waiting span also takes in what lies within such a part of its length, as the next values of an import do.
const PART_THAT_IS_NEAR: i64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stale {
    /// Where the values lie that came late, or have changed.
    pub(crate) values: Window,
    /// No output with a timestamp outside this is corrected.
    pub(crate) outputs: Window,
    /// The receive time of the first of those values.
    pub(crate) since: Timestamp,
    /// Whether the live state may lack some of them too.
    pub(crate) adopts: bool,
    /// Whether no job has gone over them yet, to report those that it can't use.
    pub(crate) is_new: bool,
}

impl Stale {
    pub(crate) fn new(values: Window, now: Timestamp) -> Self {
        Self { values, outputs: Window::ALWAYS, since: now, adopts: true, is_new: true }
    }

    /// Leaves the outputs before `floor` as they are.
    pub(crate) fn with_floor(self, floor: Timestamp) -> Self {
        Self { outputs: Window { start: self.outputs.start.max(floor), ..self.outputs }, ..self }
    }

    /// What is left once the outputs up to `done` have been compared.
    pub(super) fn after(self, done: Timestamp) -> Self {
        let start = self.values.start.max(done.min(self.values.end - 1));
        Self { values: Window { start, ..self.values }, is_new: false, ..self.with_floor(done + 1) }
    }

    fn merge(&mut self, other: Self) {
        self.values = self.values.union(other.values);
        self.outputs = self.outputs.union(other.outputs);
        self.since = self.since.min(other.since);
        self.adopts |= other.adopts;
        self.is_new |= other.is_new;
    }

    pub(super) fn length(&self) -> f64 {
        (self.values.end - self.values.start) as f64
    }
}

/// Adds to spans that are in order of their starts. `near` says how far from a span the new one may lie, and join it.
fn add_span(spans: &mut Vec<Stale>, mut new: Stale, near: impl Fn(&Stale) -> i64) {
    let own = new.values;
    let is_near =
        |span: &mut Stale| (own.start - span.values.end).max(span.values.start - own.end) <= near(span);
    // As for each value of an import.
    if let [only] = &mut spans[..]
        && is_near(only)
    {
        return only.merge(new);
    }
    spans.extract_if(.., is_near).for_each(|span| new.merge(span));
    // One that has grown may cover others.
    let grown = new.values;
    spans.extract_if(.., |span| span.values.overlaps(grown)).for_each(|span| new.merge(span));
    spans.insert(spans.partition_point(|span| span.values.start < new.values.start), new);
    if spans.len() > MAX_SPANS {
        let gap = |earlier: &Stale, later: &Stale| later.values.start - earlier.values.end;
        let least = spans.windows(2).map(|pair| gap(&pair[0], &pair[1])).min().unwrap_or(0);
        spans.dedup_by(|later, earlier| {
            let joins = gap(earlier, later) / 2 <= least;
            if joins {
                earlier.merge(*later);
            }
            joins
        });
    }
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    spans: Vec<Stale>,
    /// The receive time at which they are ready. Further marks put it off, up to the deadline.
    due: Timestamp,
    deadline: Timestamp,
}

pub(crate) struct Marks {
    waiting: HashTable<Key, Waiting>,
    /// The spans that jobs take. One stays here until its job is finished, and so outlasts a crash.
    ready: Table<Key, Vec<Stale>>,
    /// No waiting span is due earlier.
    next_due: Option<Timestamp>,
    /// Counts the marks, so that a caller can tell whether a value has made one.
    pub(crate) count: u64,
}

/// Jobs start on whole seconds, so that one serves many keys.
fn whole_second(time: Timestamp) -> Timestamp {
    time + (-time.0).rem_euclid(1_000)
}

impl Marks {
    pub(crate) fn new() -> Self {
        Self {
            waiting: HashTable::new(Tag::Stale),
            ready: Table::new(Tag::StaleReady),
            next_due: None,
            count: 0,
        }
    }

    pub(crate) fn add(&mut self, key: &Key, stale: Stale, now: Timestamp) {
        let (due, deadline) = (whole_second(now + QUIET), whole_second(now + MAX_WAIT));
        let waiting = self.waiting.edit(key, || Waiting { spans: Vec::new(), due, deadline });
        add_span(&mut waiting.spans, stale, |span| {
            NEAR.max((span.values.end - span.values.start) / PART_THAT_IS_NEAR)
        });
        waiting.deadline = waiting.deadline.min(deadline);
        waiting.due = due.min(waiting.deadline);
        self.next_due = Some(self.next_due.map_or(waiting.due, |next| next.min(waiting.due)));
        self.count += 1;
    }

    /// Has a span looked at again at `due`, or with the key's other marks if those are due first.
    pub(crate) fn add_for_later(&mut self, key: &Key, stale: Stale, due: Timestamp) {
        let due = whole_second(due);
        let waiting = self.waiting.edit(key, || Waiting { spans: Vec::new(), due, deadline: due });
        add_span(&mut waiting.spans, Stale { is_new: false, ..stale }, |_| NEAR);
        waiting.due = waiting.due.min(due);
        self.next_due = Some(self.next_due.map_or(due, |next| next.min(due)));
    }

    pub(super) fn add_ready(&mut self, key: &Key, stale: Stale) {
        add_span(self.ready.edit(key, Vec::new), stale, |_| NEAR);
    }

    /// The receive time from which there may be a span for a job.
    #[inline]
    pub(super) fn due(&self) -> Option<Timestamp> {
        if self.ready.is_empty() { self.next_due } else { Some(Timestamp::MIN) }
    }

    /// Makes the spans that are due ready, and says whether any is.
    pub(super) fn ripen(&mut self, now: Timestamp) -> bool {
        if self.next_due.is_some_and(|due| due <= now) {
            for key in self.waiting.keys_where(|_, waiting| waiting.due <= now) {
                let spans = self.waiting.remove(&key).into_iter().flat_map(|waiting| waiting.spans);
                spans.for_each(|span| self.add_ready(&key, span));
            }
            self.resume();
        }
        !self.ready.is_empty()
    }

    /// The latest ready span, since people look at the present first, and up to `most` keys' latest that lie near it.
    pub(super) fn next_batch(&self, most: usize) -> Vec<(Key, Stale)> {
        let latest = self.ready.iter().filter_map(|(key, spans)| Some((key, *spans.last()?)));
        let Some(first) = latest.clone().map(|(_, span)| span.values).max_by_key(|values| values.end) else {
            return Vec::new();
        };
        let near = latest.filter(|(_, span)| span.values.end + NEAR >= first.start);
        near.take(most).map(|(key, span)| (key.clone(), span)).collect()
    }

    /// Removes a span that a job has dealt with.
    pub(super) fn finish(&mut self, key: &Key, stale: Stale) {
        let Some(spans) = self.ready.get_mut(key) else { return };
        spans.retain(|span| *span != stale);
        if spans.is_empty() {
            self.ready.remove(key);
        }
    }

    /// All spans but those that only wait for a second look in the distant future.
    pub(super) fn pending(&self, now: Timestamp) -> impl Iterator<Item = &Stale> {
        let waiting = self.waiting.values().filter(move |waiting| waiting.due <= now + MAX_WAIT + QUIET);
        waiting.flat_map(|waiting| &waiting.spans).chain(self.ready.values().flatten())
    }

    pub(crate) fn rewind(&mut self, now: Timestamp) {
        self.waiting.edit_all(|waiting| (waiting.due, waiting.deadline) = (now, now));
    }

    pub(crate) fn resume(&mut self) {
        self.next_due = self.waiting.values().map(|waiting| waiting.due).min();
    }

    pub(crate) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.waiting, &mut self.ready]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    /// The first and the last hour of each job's span, in the order of the jobs. Each batch of values is marked at one time.
    fn jobs(batches: &[Vec<i64>]) -> Vec<(i64, i64)> {
        let (mut marks, key, mut now) = (Marks::new(), Key { group: None, node: None }, Timestamp(0));
        for hours in batches {
            for hour in hours {
                marks.add(&key, Stale::new(Window::at(Timestamp(hour * HOUR)), now), now);
            }
            now = now + MAX_WAIT;
            marks.ripen(now);
        }
        let next = || {
            let (_, stale) = marks.next_batch(1).pop()?;
            marks.finish(&key, stale);
            Some((stale.values.start.0 / HOUR, stale.values.end.0 / HOUR))
        };
        Vec::from_iter(std::iter::from_fn(next))
    }

    #[test]
    fn an_import_of_hourly_or_daily_values_makes_one_job_in_either_order() {
        assert_eq!(jobs(&[Vec::from_iter(0..=8_760)]), [(0, 8_760)]);
        assert_eq!(jobs(&[Vec::from_iter((0..=365).rev().map(|day| day * 24))]), [(0, 8_760)]);
    }

    #[test]
    fn a_recent_late_value_goes_before_an_import_that_is_under_way() {
        assert_eq!(jobs(&[Vec::from_iter(0..=8_760), vec![8_762]]), [(8_762, 8_762), (0, 8_760)]);
    }
}
