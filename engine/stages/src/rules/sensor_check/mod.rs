//! Passes on the readings that agree with their group and with their own past, and alerts at the sensors that don't.
//! docs/reference/kinds/sensor-check.md has the rules.

mod group;
mod node;
mod passed;
mod votes;

use std::collections::BTreeMap;

use swale_crds::GroupBy;
use swale_crds::sensor_check::Parameters;
use swale_events::{Alert, AlertState, Measurement, Name, Notice, Reason, Timestamp, Window};

use self::group::{Consensus, Group};
use self::node::{Check, Node, Verdict};
use self::passed::Passed;
use self::votes::Votes;
use super::alerts::{Alerts, Episode, Seen, UNWATCHED, rounded};
use crate::key::Key;
use crate::output::{Outbox, Port};
use crate::settle::{PassesReadings, Revises, Settles};
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Context, Incoming, Logic, Timer, Timers};
use crate::{Event, readings};

/// It takes two to outvote one.
const MIN_NODES: usize = 3;
const NOTICE_EVERY_MILLIS: i64 = 86_400_000;

pub(crate) struct SensorCheck {
    alerts: Alerts,
    tolerance: f64,
    stuck_for: Option<i64>,
    nodes: Table<Key, Node>,
    groups: Table<Key, Group>,
    votes: BTreeMap<Key, Votes>,
}

impl SensorCheck {
    pub(crate) fn new(Parameters { rule, tolerance, stuck_for }: &Parameters) -> Self {
        Self {
            alerts: Alerts::new(rule),
            tolerance: *tolerance,
            stuck_for: stuck_for.map(|length| length.millis()),
            nodes: Table::new(Tag::CheckedNodes),
            groups: Table::new(Tag::CheckedGroups),
            votes: BTreeMap::new(),
        }
    }

    /// For a reading that is its node's newest.
    fn judge(&mut self, key: &Key, seen: Seen, out: &mut Outbox<'_>) -> bool {
        let (group_key, timestamp) = (key.under(GroupBy::Group), seen.timestamp);
        let node = self.nodes.edit(key, || Node::new(seen.clone()));
        node.observe(seen);
        let (group, votes) =
            (self.groups.edit(&group_key, Group::default), self.votes.entry(group_key.clone()).or_default());
        // A node whose clock is fast must not end the others' votes.
        group.newest = group.newest.max(timestamp.min(out.now));
        votes.expire(group.newest);
        let vote = Some(node.vote()).filter(|vote| vote.expires >= group.newest);
        votes.cast(&name(key), vote);
        group.record(votes);
        let majority = match vote {
            Some(_) if votes.len() >= MIN_NODES => group.consensus(votes),
            Some(_) => None,
            None => group.consensus_at(timestamp, votes),
        };
        // One neighbour can't outvote a node, but it can vouch for one that was outvoted.
        let consensus = majority.or_else(|| {
            let ((low, high), own) = (votes.middle()?, vote?.value);
            let other = if low == own { high } else { low };
            (votes.len() == 2 && matches!(node.alert, Some((Check::Neighbours, _))))
                .then(|| Consensus::between(other, other, 0))
        });
        node.uncompared = if majority.is_some() { 0 } else { node.uncompared.saturating_add(1) };
        if node.uncompared >= 3 && group.last_notice.is_none_or(|last| out.now - last >= NOTICE_EVERY_MILLIS)
        {
            group.last_notice = Some(out.now);
            tell_of_too_few(&group_key, timestamp, if vote.is_some() { votes.len() } else { 1 }, out);
        }

        let (verdict, alerts) = (node.judge(consensus, self.tolerance, self.stuck_for), &self.alerts);
        let expected = consensus.map(|consensus| consensus.median);
        match verdict {
            Verdict::KeptOut => return false,
            Verdict::Fault(check, since) => {
                let words = match (check, expected) {
                    (Check::Neighbours, Some(median)) => {
                        format!("while its neighbours read about {}", rounded(median))
                    }
                    _ => format!("and has not changed for {} minutes", (timestamp - since) / 60_000),
                };
                let alert = node.alert.insert((check, Episode::new(key, since, &mut node.episodes, out)));
                send(alerts, key, (AlertState::Firing, alert), (&node.last, expected), &words, out);
                return false;
            }
            Verdict::AfterSpike(doubt) => {
                let alert = node.alert.insert((
                    Check::Spike,
                    Episode::new(key, doubt.first.timestamp, &mut node.episodes, out),
                ));
                let words = format!(
                    "a spike between readings of {} and {}",
                    rounded(doubt.before.unwrap_or_default()),
                    rounded(node.last.value)
                );
                send(alerts, key, (AlertState::Firing, alert), (&doubt.first, doubt.before), &words, out);
            }
            Verdict::Trusted => {}
        }
        if let Some(alert) = node.alert.take() {
            send(
                alerts,
                key,
                (AlertState::Resolved, &alert),
                (&node.last, expected),
                "and is trusted again",
                out,
            );
        }
        true
    }

    /// For a reading that is older than its node's newest. It changes nothing.
    fn judge_out_of_order(&self, key: &Key, node: &Node, reading: &Measurement) -> bool {
        let key = key.under(GroupBy::Group);
        let group = self.groups.get(&key).zip(self.votes.get(&key));
        let consensus = group.and_then(|(group, votes)| group.consensus_at(reading.timestamp, votes));
        node.trusts_earlier(reading.value, consensus, self.tolerance)
    }

    /// Resolves the node's alert, and forgets it.
    fn abandon(&mut self, key: &Key, why: &str, context: &mut Context<'_>) {
        if let Some(Node { alert: Some(alert), last, .. }) = self.nodes.get(key) {
            let words = format!("and {why}");
            send(&self.alerts, key, (AlertState::Resolved, alert), (last, None), &words, &mut context.out);
        }
        self.forget(key, context.timers);
    }
}

fn name(key: &Key) -> Name {
    key.node.clone().unwrap_or_default()
}

fn send(
    alerts: &Alerts,
    key: &Key,
    (state, (check, episode)): (AlertState, &(Check, Episode)),
    (seen, expected): (&Seen, Option<f64>),
    words: &str,
    out: &mut Outbox<'_>,
) {
    let alert = alerts.alert(key, (state, episode), seen, &format!("{}, {words}", seen.describe()), out);
    let alert = Alert { check: Some(format!("{check:?}").into()), expected, ..alert };
    out.emit(Port::Second, key.group.as_deref(), Event::from_alert(alert));
}

fn tell_of_too_few(group: &Key, time: Timestamp, nodes: usize, out: &mut Outbox<'_>) {
    let message = "fewer than three nodes have readings of this time, so none can be outvoted; only spikes and `stuckFor` are checked";
    let notice = out.notice(Reason::TooFewNeighbours, group, Window { start: time, end: time });
    let notice = Notice {
        contributing_nodes: nodes,
        minimum_nodes: MIN_NODES as _,
        message: Some(message.into()),
        ..notice
    };
    let event = Event::encoded(&notice);
    out.count(Reason::TooFewNeighbours, 1);
    out.emit(Port::Notices, group.group.as_deref(), event);
}

impl PassesReadings for SensorCheck {
    fn reviser(&self) -> Box<dyn Revises> {
        Box::new(Passed)
    }
}

impl Logic for SensorCheck {
    type Input = Measurement;
    const QUOTES_INPUT: bool = false;
    const HEEDS_DEPARTURES: bool = true;

    fn select<'a>(
        &self,
        _: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(readings::select_with_corrections(&self.alerts.selection, reading))
    }

    fn receive(&mut self, reading: &Measurement, _: Incoming<'_>, context: &mut Context<'_>) {
        let key = Key::of(reading);
        if reading.is_correction() {
            return context.mark(&key, Window::at(reading.timestamp), Timestamp::MIN);
        }
        context.observe(&key, reading.timestamp);
        let out = &mut context.out;
        let is_trusted = match self.nodes.get(&key) {
            Some(node) if reading.timestamp < node.last.timestamp => {
                self.judge_out_of_order(&key, node, reading)
            }
            // A late reading of a retired node must raise no alert, since nothing would resolve it.
            None if out.has_left(&key, reading.timestamp) => {
                self.judge_out_of_order(&key, &Node::new(Seen::of(reading)), reading)
            }
            _ => self.judge(&key, Seen::of(reading), out),
        };
        if is_trusted {
            let result = Measurement { received_at: out.now, ..reading.clone() };
            out.emit(Port::Main, key.group.as_deref(), Event::from_result(result, &out.sender.origin, None));
        } else {
            out.discard_reading(Reason::Distrusted, reading);
        }
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        Some(self)
    }

    fn wake(&mut self, Timer { key, .. }: &Timer, context: &mut Context<'_>) {
        self.abandon(key, UNWATCHED, context);
    }

    fn forget(&mut self, key: &Key, _: &mut Timers) {
        let group = key.under(GroupBy::Group);
        self.nodes.remove(key);
        self.votes.entry(group.clone()).or_default().cast(&name(key), None);
        if !self.nodes.range(&group..).next().is_some_and(|(node, _)| group.covers(node)) {
            self.groups.remove(&group);
            self.votes.remove(&group);
        }
    }

    fn release(&mut self, context: &mut Context<'_>) {
        for key in self.nodes.keys_where(|key, _| context.has_left(key)) {
            self.abandon(&key, context.out.why_it_left(&key), context);
        }
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        let now = context.out.now;
        self.nodes.edit_all(|node| node.rewind(now));
        self.groups.edit_all(|group| *group = Group::starting_at(group.newest.min(now)));
    }

    fn retire(&mut self, context: &mut Context<'_>) {
        self.nodes
            .keys_where(|_, node| node.alert.is_some())
            .iter()
            .for_each(|key| self.abandon(key, UNWATCHED, context));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![&mut self.nodes, &mut self.groups]
    }

    fn resume(&mut self, timers: &mut Timers) {
        self.votes.clear();
        for (key, node) in self.nodes.iter() {
            self.votes.entry(key.under(GroupBy::Group)).or_default().cast(&name(key), Some(node.vote()));
            timers.extend((!self.alerts.watches(key)).then(|| Timer::of(key, Timestamp::MIN)));
        }
        for (key, group) in self.groups.iter() {
            self.votes.entry(key.clone()).or_default().expire(group.newest);
        }
    }
}
