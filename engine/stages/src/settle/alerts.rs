//! Compares a rerun's alerts with those on the rule's topic, to find the episodes that the rule has missed.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use swale_events::{Alert, AlertState, Name, Timestamp, Window};

use super::archive::{Chunks, Reader, Source};
use super::kind::Outputs;
use crate::Event;
use crate::event::FromEvent;
use crate::key::Key;

/// What the alerts with one ID say.
#[derive(Clone, Copy)]
pub(super) struct Episode {
    pub(super) since: Timestamp,
    /// Its `since`, if its Firing is from before the alerts that were read.
    fired: Timestamp,
    /// `MAX` while it is firing. An Occurred ends where it fires.
    pub(super) ended: Timestamp,
    is_past: bool,
}

impl Episode {
    /// One that the live rule says is firing.
    pub(super) fn firing(since: Timestamp) -> Self {
        Self { since, fired: since, ended: Timestamp::MAX, is_past: false }
    }

    fn of(alert: &Alert) -> Self {
        let mut episode = Self { is_past: alert.past, ..Self::firing(alert.since) };
        episode.add(alert);
        episode
    }

    fn add(&mut self, alert: &Alert) {
        if alert.state != AlertState::Resolved {
            self.fired = alert.timestamp;
        }
        if alert.state != AlertState::Firing {
            self.ended = alert.timestamp;
        }
    }

    /// A run of occurrences shares its `since`, so each of those counts from its own timestamp.
    fn begins(self, outputs: Outputs) -> Timestamp {
        if outputs == Outputs::Occurrences { self.fired } else { self.since }
    }

    /// Whether this episode on record has told people of the one that was `found`.
    fn covers(self, found: Self, outputs: Outputs) -> bool {
        match outputs {
            Outputs::Occurrences => self.fired == found.fired,
            Outputs::Matches => self.since <= found.ended && found.since <= self.ended,
            _ if self.fired == found.fired => true,
            _ if self.since >= found.ended || found.since >= self.ended => false,
            // A past episode at the end of an import's first part lasts until the next value of that time, which may be today's.
            // So it covers only those that begin or end with it, or that fill half of it.
            _ if self.is_past => {
                let shared = self.ended.min(found.ended) - self.since.max(found.since);
                (found.since..found.ended).contains(&self.fired)
                    || self.ended == found.ended
                    || shared >= (self.ended - self.since) / 2
            }
            _ => true,
        }
    }
}

/// Each key's episodes that have an alert within `span`.
pub(super) fn read(
    is_wanted: impl Fn(&Key) -> bool,
    span: Window,
    reader: &mut Reader<'_>,
) -> io::Result<BTreeMap<Key, Vec<Episode>>> {
    let mut chunks = Chunks::over(vec![Source::Output], span);
    let mut episodes = BTreeMap::<(Key, Name, Timestamp), Episode>::new();
    let decode = |_, json: &[u8]| {
        let alert: Alert = serde_json::from_slice(json).ok()?;
        let key = Key { group: alert.node_group_id.clone(), node: alert.node_id.clone() };
        is_wanted(&key).then_some((key, alert))
    };
    while let Some(chunk) = chunks.next(reader, decode)? {
        for (_, (key, alert)) in chunk {
            let episode = episodes.entry((key, alert.id.clone(), alert.since));
            episode.and_modify(|episode| episode.add(&alert)).or_insert_with(|| Episode::of(&alert));
        }
    }
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    episodes.into_iter().for_each(|((key, ..), episode)| by_key.entry(key).or_default().push(episode));
    Ok(by_key)
}

/// The episodes that a rerun has `computed`, each with its alerts, that reach into `span` and that none on record covers.
/// Also says whether one on record covers an episode that is still open, as far as the rerun was `fed_until`.
pub(super) fn missed(
    computed: &[Rc<Event>],
    mut on_record: Vec<Episode>,
    (span, fed_until): (Window, Timestamp),
    outputs: Outputs,
) -> (Vec<(Episode, Vec<Alert>)>, bool) {
    let mut found: Vec<(Episode, Vec<Alert>)> = Vec::new();
    for alert in computed.iter().filter_map(|event| Alert::from_event(event).ok()) {
        match found.last_mut() {
            _ if alert.state != AlertState::Resolved => found.push((Episode::of(alert), vec![alert.clone()])),
            Some((episode, alerts)) if episode.ended == Timestamp::MAX => {
                episode.add(alert);
                alerts.push(alert.clone());
            }
            // The rerun started within an episode that the live rule has on record.
            _ => {}
        }
    }
    // Both lists are then in order, so each episode is compared only with those on record that are near it.
    on_record.sort_by_key(|episode| std::cmp::Reverse(episode.begins(outputs)));
    let (mut near, mut is_open_one_known) = (Vec::new(), false);
    found.retain(|(episode, _)| {
        while let Some(next) = on_record.pop_if(|next| next.begins(outputs) <= episode.ended) {
            near.push(next);
        }
        near.retain(|known| known.ended >= episode.begins(outputs));
        let reaches_in = episode.ended >= span.start && episode.begins(outputs) < span.end;
        let is_known = near
            .iter()
            .any(|known| known.covers(Episode { ended: episode.ended.min(fed_until), ..*episode }, outputs));
        is_open_one_known |= is_known && episode.ended == Timestamp::MAX;
        reaches_in && !is_known
    });
    (found, is_open_one_known)
}
