//! Whether each of a Threshold's keys is pending or firing, and the alerts as that changes.

use serde::{Deserialize, Serialize};
use swale_crds::threshold::{Notify, Parameters};
use swale_events::{Alert, AlertState, Timestamp};

use crate::Event;
use crate::key::Key;
use crate::output::{Outbox, Port};
use crate::rules::alerts::{Alerts, Episode, Seen};
use crate::state::{Entries, Stored, Table, Tag, write_entry};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Watch {
    episodes: u64,
    /// The first of an unbroken run of values beyond a limit.
    beyond_since: Option<Timestamp>,
    firing: Option<(Episode, Side, Seen)>,
}

/// Which way a value is out of bounds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Side {
    Above,
    Below,
    /// For a condition that holds for high values and low ones alike, or for neither.
    Either,
}

/// What the limits or the condition make of one value.
pub(super) trait Verdict {
    fn beyond(&self) -> Option<Side>;
    /// Whether an alert for that side goes on, though the value is not beyond.
    fn keeps_firing(&self, side: Side) -> bool;
    fn value(&self) -> f64;
    fn seen(&self) -> Seen;
    /// For an alert's message. There is no side in a Resolved.
    fn words(&self, side: Option<Side>) -> String;
}

pub(super) struct Watches {
    pub(super) parameters: Parameters,
    pub(super) alerts: Alerts,
    keys: Table<Key, Watch>,
    /// The lowest and the highest value since a key went beyond. An alert from before these were kept has none.
    extremes: Table<Key, (f64, f64)>,
}

impl Watches {
    pub(super) fn new(parameters: &Parameters) -> Self {
        Self {
            parameters: parameters.clone(),
            alerts: Alerts::new(&parameters.rule),
            keys: Table::new(Tag::Thresholds),
            extremes: Table::new(Tag::Extremes),
        }
    }

    /// Gives the timestamp at which the key would fire, if its value stayed as it is.
    pub(super) fn judge(
        &mut self,
        key: &Key,
        verdict: &impl Verdict,
        out: &mut Outbox<'_>,
    ) -> Option<Timestamp> {
        let (is_pending, side) = self.keys.get(key).map_or((false, None), |watch| {
            (watch.beyond_since.is_some(), watch.firing.as_ref().map(|(_, side, _)| *side))
        });
        let (beyond, is_always) = (verdict.beyond(), self.parameters.notify == Notify::Always);
        // Held values are read from before the rule's start, when an alert would be discarded. So it fires at the start.
        let is_early =
            out.is_history() && (self.parameters.hold.is_some() || self.parameters.condition.is_some());
        if is_early && side.is_some() {
            return None;
        }
        let goes_on = !is_always && (beyond.is_some() || side.is_some_and(|side| verdict.keeps_firing(side)));
        if goes_on {
            self.widen_extremes(key, verdict.value(), !is_pending && side.is_none());
        }
        // Most values change nothing, and so write no state.
        if beyond.is_none() && !is_pending && (side.is_none() || goes_on) {
            return None;
        }
        let seen = verdict.seen();
        // Nothing would ever resolve the alert.
        if out.has_left(key, seen.timestamp) {
            return None;
        }
        if !goes_on {
            self.resolve(key, &seen, || verdict.words(None), out);
        }
        let watch = self.keys.edit(key, Watch::default);
        watch.beyond_since = beyond.and(watch.beyond_since.or(Some(seen.timestamp)));
        let (side, since) = beyond.zip(watch.beyond_since)?;
        if let Some((_, firing_side, _)) = &mut watch.firing {
            *firing_side = side;
            return None;
        }
        let fires_at = since + self.parameters.lasting.millis();
        if is_early {
            let start = seen.timestamp + (out.sender.discard_before - out.now);
            return (!is_always || fires_at > start).then(|| fires_at.max(start));
        }
        if seen.timestamp < fires_at {
            return Some(fires_at);
        }
        let episode = Episode::new(key, since, &mut watch.episodes, out);
        let state = if is_always { AlertState::Occurred } else { AlertState::Firing };
        self.alerts.send(key, (state, &episode), &seen, &verdict.words(Some(side)), out);
        watch.firing = (!is_always).then_some((episode, side, seen));
        None
    }

    fn widen_extremes(&mut self, key: &Key, value: f64, is_first: bool) {
        match self.extremes.get(key).copied() {
            _ if is_first => self.extremes.insert(key, (value, value)),
            Some((low, high)) if !(low..=high).contains(&value) => {
                self.extremes.insert(key, (low.min(value), high.max(value)))
            }
            _ => {}
        }
    }

    /// Ends the key's alert, if it has one.
    fn resolve(&mut self, key: &Key, seen: &Seen, words: impl FnOnce() -> String, out: &mut Outbox<'_>) {
        let extremes = self.extremes.remove(key);
        let Some((episode, side, _)) = self.keys.edit(key, Watch::default).firing.take() else { return };
        let peak = extremes.map(|(low, high)| {
            let is_high = match (self.parameters.above.zip(self.parameters.below), side) {
                (Some((above, below)), _) => high - above >= below - low,
                (None, Side::Either) => high - seen.value >= seen.value - low,
                (None, side) => side == Side::Above,
            };
            if is_high { high } else { low }
        });
        let alert =
            Alert { peak, ..self.alerts.alert(key, (AlertState::Resolved, &episode), seen, &words(), out) };
        out.emit(Port::Main, key.group.as_deref(), Event::from_alert(alert));
    }

    /// No value was in force for a while, so `for` starts again. An alert goes on until a value resolves it.
    pub(super) fn interrupt(&mut self, key: &Key) {
        if self.keys.get(key).is_some_and(|watch| watch.beyond_since.is_some() && watch.firing.is_none()) {
            self.keys.edit(key, Watch::default).beyond_since = None;
            self.extremes.remove(key);
        }
    }

    /// The key can't be judged. An alert that is always in force ends then, since no silence would ever stop its device.
    pub(super) fn lose_value(&mut self, key: &Key, out: &mut Outbox<'_>) {
        let Some(watch) = self.keys.get(key).filter(|_| self.parameters.rule.flow.is_lasting) else { return };
        if let Some((.., seen)) = watch.firing.clone() {
            self.resolve(
                key,
                &Seen { timestamp: out.now, ..seen },
                || "it has no value to judge".into(),
                out,
            );
        }
        self.interrupt(key);
    }

    /// Resolves the alert of a key that the rule no longer watches, and forgets the key.
    pub(super) fn abandon(&mut self, key: &Key, words: &str, out: &mut Outbox<'_>) {
        if let Some((.., seen)) = self.keys.get(key).and_then(|watch| watch.firing.as_ref()) {
            self.resolve(key, &Seen { timestamp: out.now, ..seen.clone() }, || words.into(), out);
        }
        self.forget(key);
    }

    pub(super) fn has_been_beyond(&self, key: &Key) -> bool {
        self.keys.contains_key(key)
    }

    /// Of a key that is firing: since when, and its state.
    pub(super) fn firing_state(&self, key: &Key) -> Option<(Timestamp, Entries)> {
        let (watch, mut entries) = (self.keys.get(key)?, Entries::new());
        let since = watch.firing.as_ref()?.0.since;
        let mut write =
            |key: &[u8], value: Option<&[u8]>| entries.extend(value.map(|value| (key.into(), value.into())));
        write_entry(&mut write, Tag::Thresholds, key, Some(watch));
        Some((since, entries))
    }

    /// Has a key stand as it does in a `rerun`, which may have given a `firing` that nobody has had. Says since when the key is
    /// beyond a limit, if it has yet to fire.
    pub(super) fn adopt(
        &mut self,
        key: &Key,
        rerun: &Self,
        (firing, newest): (Option<&Alert>, Option<Seen>),
        out: &mut Outbox<'_>,
    ) -> Option<Timestamp> {
        let (ours, theirs) = [&*self, rerun].map(|one| one.keys.get(key).cloned().unwrap_or_default()).into();
        match (ours.firing, theirs.firing) {
            (Some((.., seen)), None) if theirs.beyond_since.is_none() => {
                self.keys.edit(key, Watch::default).beyond_since = None;
                // The values that are left may all be older than the Firing.
                let newest = newest.map(|one| Seen { timestamp: one.timestamp.max(seen.timestamp), ..one });
                let seen = newest.unwrap_or(Seen { timestamp: out.now, ..seen });
                self.resolve(key, &seen, || "the values for which it fired have been corrected".into(), out);
                return None;
            }
            (Some(_), _) => return None,
            (None, Some((episode, side, seen))) => {
                let watch = self.keys.edit(key, Watch::default);
                // After an edit that was undone, the key's count starts anew, and an alert with this start may have been resolved.
                let episode = Episode { id: out.id(&("adopted", key, episode.since, out.now)), ..episode };
                let alert = firing.cloned().unwrap_or_else(|| {
                    let newest = newest.as_ref().unwrap_or(&seen);
                    let words = format!("{}, so by the corrected values it still holds", newest.describe());
                    self.alerts.alert(key, (AlertState::Firing, &episode), newest, &words, out)
                });
                let alert = Alert { id: episode.id.clone(), received_at: out.now, ..alert };
                out.emit(Port::Main, key.group.as_deref(), Event::from_alert(alert));
                watch.firing = Some((episode, side, seen));
            }
            (None, None) if ours.beyond_since == theirs.beyond_since => return theirs.beyond_since,
            (None, None) => {}
        }
        match rerun.extremes.get(key) {
            Some(extremes) => self.extremes.insert(key, *extremes),
            None => _ = self.extremes.remove(key),
        }
        let watch = self.keys.edit(key, Watch::default);
        watch.beyond_since = theirs.beyond_since;
        watch.beyond_since.filter(|_| watch.firing.is_none())
    }

    pub(super) fn firing(&self) -> Vec<Key> {
        self.keys.keys_where(|_, watch| watch.firing.is_some())
    }

    pub(super) fn keys_where(&self, test: impl Fn(&Key) -> bool) -> Vec<Key> {
        self.keys.keys_where(|key, _| test(key))
    }

    pub(super) fn unwatched(&self) -> Vec<Key> {
        self.keys.keys_where(|key, _| !self.alerts.watches(key))
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.keys.remove(key);
        self.extremes.remove(key);
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.keys.edit_all(|watch| watch.beyond_since = watch.beyond_since.min(Some(now)));
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.keys, &mut self.extremes]
    }
}
