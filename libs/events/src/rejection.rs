//! Counts of what went no further and left no dead letter, by device and cause, at a bounded rate.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Name, Reason, Timestamp};

const MAX_CAUSES: usize = 1_000;
const MAX_NAMES: usize = 16;
const EXCERPT_BYTES: usize = 1_024;
const GIST_LETTERS: usize = 120;
/// Each of these reasons stands for several faults, which only the message tells apart.
const BROAD_REASONS: [Reason; 4] =
    [Reason::Undecodable, Reason::TooLarge, Reason::UnknownUnit, Reason::UnknownState];
/// A cause is reported at once, and then at intervals that double from the first of these to the second.
const INTERVAL_MILLIS: (i64, i64) = (5_000, 600_000);
/// After a burst of so many reports, one is given each second.
const BURST: i64 = 200;
/// So many cases, as from an import, are reported as soon as they stop coming.
const FLOOD: u64 = 100;

/// How often one thing has happened to one device's readings since the previous report of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejection {
    #[serde(flatten)]
    pub cause: Cause,
    pub count: u64,
    /// The readings concerned, each with when it was last received.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<Name, Timestamp>,
    /// This and `original` are of the latest case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
    /// When the first case was received, and the latest.
    pub since: Timestamp,
    pub received_at: Timestamp,
}

/// Who refused whose readings, and why.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub source: Name,
    pub reason: Name,
    #[serde(flatten)]
    pub device: Device,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<Name>,
    /// The address or MQTT topic of a device whose message names no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Name>,
}

impl Device {
    /// The one that an event in JSON names, if `original` is that, or the start of it.
    pub fn named_in(original: &str) -> Option<Self> {
        let mut device = Self::default();
        // The names that come before a fault are as good as those of a whole event.
        let _ = serde_json::Deserializer::from_str(original).deserialize_map(Names(&mut device));
        let names = || device.node_group_id.iter().chain(&device.node_id);
        let is_named = names().count() > 0 && names().all(|name| name.len() <= crate::limits::NAME_BYTES);
        is_named.then_some(device)
    }
}

/// Notes an event's group and node as it comes to them.
struct Names<'a>(&'a mut Device);

impl<'de> Visitor<'de> for Names<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<Name>()? {
            match key.as_str() {
                "nodeGroupId" => self.0.node_group_id = fields.next_value()?,
                "nodeId" => self.0.node_id = fields.next_value()?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl Rejection {
    pub fn once(cause: Cause, received_at: Timestamp) -> Self {
        Self { cause, count: 1, since: received_at, received_at, ..Self::default() }
    }

    /// As much of `bytes` as a rejection keeps, as text.
    pub fn excerpt(bytes: &[u8]) -> String {
        let kept = String::from_utf8_lossy(&bytes[..bytes.len().min(EXCERPT_BYTES)]);
        [&*kept, if bytes.len() > EXCERPT_BYTES { "…" } else { "" }].concat()
    }

    /// What tells its fault from others of the same reason: the message, less the numbers and the quotations in it.
    /// Devices behind one address have nothing else to set them apart.
    pub fn gist(&self) -> Name {
        let is_broad = || BROAD_REASONS.iter().any(|reason| self.cause.reason == <&str>::from(reason));
        let Some(message) = self.message.as_ref().filter(|_| is_broad()) else { return Name::default() };
        // What is quoted may hold quotes itself, so all from the first to the last is left out.
        const QUOTES: [char; 2] = ['`', '"'];
        let (before, rest) = message.split_once(QUOTES).unwrap_or((message, ""));
        let after = rest.rsplit_once(QUOTES).map_or("", |(_, after)| after);
        before.chars().chain(after.chars()).filter(|one| one.is_alphabetic()).take(GIST_LETTERS).collect()
    }

    /// How many milliseconds after its latest case a cause that is still going on may be reported.
    pub fn report_delay(&self) -> i64 {
        // The intervals double, so each is about as long as all before it.
        (2 * (self.received_at - self.since + INTERVAL_MILLIS.0)).min(INTERVAL_MILLIS.1 + INTERVAL_MILLIS.0)
    }

    /// Takes in a later one, or an earlier one, of the same cause.
    pub fn merge(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.since = self.since.min(other.since);
        for (name, time) in other.names {
            if self.names.len() < MAX_NAMES || self.names.contains_key(&name) {
                self.names.entry(name).and_modify(|last| *last = time.max(*last)).or_insert(time);
            }
        }
        if other.received_at >= self.received_at {
            self.received_at = other.received_at;
            // The two go together, or one case's message would stand over another's text.
            if other.message.is_some() || other.original.is_some() {
                self.message = other.message;
                self.original = other.original;
            }
        }
    }
}

/// Sums rejections up, and says when to report them.
#[derive(Default)]
pub struct Tally {
    /// By cause and gist.
    causes: HashMap<(Cause, Name), Pending>,
    /// No report is due before it.
    next: Timestamp,
    /// Each report moves it on by a second, and it may be a burst ahead of the clock.
    spent_until: Timestamp,
}

#[derive(Default)]
struct Pending {
    sum: Option<Rejection>,
    due: Timestamp,
    interval: i64,
    /// The count when reports were last looked for.
    last_count: u64,
}

impl Tally {
    /// Past the limit of causes, a rejection is counted without its device.
    pub fn add(&mut self, mut rejection: Rejection) {
        let mut key = (rejection.cause.clone(), rejection.gist());
        if self.causes.len() >= MAX_CAUSES && !self.causes.contains_key(&key) {
            rejection.cause.device = Device::default();
            key = (rejection.cause.clone(), Name::default());
        }
        let pending = self.causes.entry(key).or_default();
        self.next = self.next.min(pending.due);
        match &mut pending.sum {
            Some(sum) => sum.merge(rejection),
            none => *none = Some(rejection),
        }
    }

    /// The reports that are due, as far as the rate allows, and of those the longest overdue.
    pub fn take_due(&mut self, now: Timestamp) -> Vec<Rejection> {
        // What a clock that was ahead has put off is due now.
        let has_come = |time: Timestamp| time <= now || time > now + INTERVAL_MILLIS.1;
        if self.causes.is_empty() || !has_come(self.next) {
            return Vec::new();
        }
        self.spent_until = if has_come(self.spent_until) { now } else { self.spent_until };
        self.causes.retain(|_, pending| pending.sum.is_some() || !has_come(pending.due));
        for pending in self.causes.values_mut() {
            let count = pending.sum.as_ref().map_or(0, |sum| sum.count);
            if std::mem::replace(&mut pending.last_count, count) == count && count >= FLOOD {
                pending.due = pending.due.min(now);
            }
        }
        let mut due = Vec::from_iter(self.causes.values_mut().filter(|pending| has_come(pending.due)));
        due.sort_by_key(|pending| pending.due);
        due.truncate((BURST - (self.spent_until - now) / 1_000).max(0) as usize);
        (self.next, self.spent_until) = (now + 1_000, self.spent_until + 1_000 * due.len() as i64);
        let report = |pending: &mut Pending| {
            pending.interval = (2 * pending.interval).clamp(INTERVAL_MILLIS.0, INTERVAL_MILLIS.1);
            pending.due = now + pending.interval;
            pending.sum.take()
        };
        due.into_iter().filter_map(report).collect()
    }

    /// All that is still to be reported.
    pub fn take_all(&mut self) -> Vec<Rejection> {
        self.causes.drain().filter_map(|(_, pending)| pending.sum).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp(1_800_000_000_000);

    fn of(node: impl ToString) -> Rejection {
        let device = Device { node_id: Some(node.to_string().into()), ..Device::default() };
        Rejection::once(Cause { device, ..Cause::default() }, START)
    }

    #[test]
    fn an_event_that_is_cut_off_still_names_its_node() {
        let named = |text| Device::named_in(text).map(|device| (device.node_group_id, device.node_id));
        let cut_off = r#"{"nodeGroupId": "g", "nodeId": "a", "measurements": [{"na"#;
        assert_eq!(named(cut_off), Some((Some("g".into()), Some("a".into()))));
        assert_eq!(
            [named(r#"{"nodeId": "a"#), named(r#"{"x": {"nodeId": "a"}"#), named("<a/>")],
            [None, None, None]
        );
    }

    #[test]
    fn two_faults_from_one_sender_are_counted_apart_and_a_message_keeps_its_own_text() {
        let mut tally = Tally::default();
        for (message, original) in [
            ("cut off at 17", Some("{")),
            ("`<a>` is XML", Some("<a>")),
            ("`<b>` is XML", None),
            ("cut off at 9", Some("[")),
        ] {
            let cause = Cause { reason: "Undecodable".into(), ..Cause::default() };
            let (message, original) = (Some(message.into()), original.map(String::from));
            tally.add(Rejection { message, original, ..Rejection::once(cause, START) });
        }
        let mut all =
            Vec::from_iter(tally.take_all().into_iter().map(|one| (one.message, one.original, one.count)));
        all.sort();
        assert_eq!(
            all,
            [(Some("`<b>` is XML".into()), None, 2), (Some("cut off at 9".into()), Some("[".into()), 2)]
        );
    }

    #[test]
    fn a_cause_is_reported_at_once_and_then_ever_less_often() {
        let (mut tally, mut reports) = (Tally::default(), Vec::new());
        for second in 0..100 {
            tally.add(of("a"));
            reports.extend(tally.take_due(START + second * 1_000).iter().map(|one| (second, one.count)));
        }
        assert_eq!(reports, [(0, 1), (5, 5), (15, 10), (35, 20), (75, 40)]);
        assert_eq!(tally.take_due(START - 86_400_000)[0].count, 24, "after the clock is set back");
    }

    #[test]
    fn a_flood_is_counted_whole_a_second_after_its_end() {
        let (mut tally, mut counted) = (Tally::default(), 0);
        for second in 0..=100 {
            (0..if second < 100 { 50 } else { 0 }).for_each(|_| tally.add(of("a")));
            counted += tally.take_due(START + second * 1_000).iter().map(|one| one.count).sum::<u64>();
        }
        assert_eq!(counted, 5_000);
    }

    #[test]
    fn a_flood_from_ever_new_devices_is_counted_whole_in_few_reports() {
        let (mut tally, mut reports) = (Tally::default(), Vec::new());
        for nth in 0..60_000 {
            tally.add(of(nth));
            reports.extend(tally.take_due(START + nth * 10));
        }
        assert!((600..=BURST as usize + 600).contains(&reports.len()), "{}", reports.len());
        reports.extend(tally.take_all());
        assert_eq!(reports.iter().map(|one| one.count).sum::<u64>(), 60_000);
    }
}
