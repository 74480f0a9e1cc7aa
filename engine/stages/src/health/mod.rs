//! Gives the health alerts about nodes: `Silence` and `Clock` in `node`, and `NeverHeard` in `named` and `listed`.
//!
//! It reads an Ingestion's measurements, and the dead letters of the uploads that Ingestion refused for their timestamps.

mod finding;
mod listed;
mod named;
mod node;
mod old_readings;
mod watches;

use foldhash::HashSet;
use serde::Deserialize;
use swale_crds::health_check::Parameters;
use swale_crds::{Inventories, Stage};
use swale_events::{Measurement, Name, Reason, Telemetry, Timestamp};

use self::finding::UNWATCHED;
use self::listed::ListedNodes;
use self::named::NamedNodes;
use self::node::{Node, Sign, Sort};
use self::old_readings::OldReadings;
use self::watches::Watches;
use crate::Catalogue;
use crate::event::{Event, FromEvent};
use crate::key::Key;
use crate::kinds::Start;
use crate::output::Outbox;
use crate::state::{HashTable, Stored, Table, Tag, idlest};
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic, Restart, Timer, Timers, reschedule};

/// The indexes of the inputs. Only where there are several Ingestions and an Inventory does telemetry follow.
const MEASUREMENTS: usize = 0;
const DEAD_LETTERS: usize = 1;

pub(crate) struct HealthCheck {
    /// The Ingestion.
    from: String,
    /// Those of that Ingestion. Another's share the topic, and may be far ahead.
    quantities: HashSet<Name>,
    catalogue: Catalogue,
    watches: Watches,
    nodes: HashTable<Key, Node>,
    named: NamedNodes,
    listed: ListedNodes,
    expects_listed_nodes: bool,
    old_readings: OldReadings,
    /// When a site with a data folder last started.
    started: Table<(), Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeadLetter {
    reason: String,
    source: String,
    original: String,
    received_at: Timestamp,
}

impl HealthCheck {
    pub(crate) fn new(given: &Parameters, inventories: &Inventories) -> Self {
        Self {
            from: given.from.clone(),
            quantities: given
                .ingestion
                .quantities
                .iter()
                .map(|quantity| Name::from(&quantity.name))
                .collect(),
            catalogue: Catalogue::new(&given.ingestion),
            watches: Watches::new(&given.watches, inventories),
            nodes: HashTable::new(Tag::WatchedNodes),
            named: NamedNodes::new(),
            listed: ListedNodes::new(),
            expects_listed_nodes: given.expects_listed_nodes,
            old_readings: OldReadings::new(),
            started: Table::new(Tag::Started),
        }
    }

    /// The upload in a dead letter, and its times, if Ingestion refused it for its timestamp.
    fn refusal(&self, event: &Event) -> Option<(Telemetry, Arrival)> {
        let letter: DeadLetter = serde_json::from_slice(event.json()).ok()?;
        let reasons = [Reason::FutureTimestamp, Reason::ClockNotSet].map(<&str>::from);
        (letter.source == self.from && reasons.contains(&letter.reason.as_str())).then_some(())?;
        let upload = Telemetry::from_event(&Event::from_json(letter.original)).ok()?.clone();
        let arrival = Arrival { received_at: letter.received_at, timestamp: upload.timestamp? };
        Some((upload, arrival))
    }

    fn hear(&mut self, key: &Key, sign: Sign<'_>, context: &mut Context<'_>) {
        let now = context.out.now;
        if context.out.has_left(key, if sign.sort == Sort::Refused { now } else { sign.timestamp }) {
            return;
        }
        self.named.hear(key, sign.quantity, &self.watches, &mut context.out);
        self.listed.hear(key, &mut context.out);
        let is_as_usual = match self.nodes.get_mut(key) {
            Some(node) => {
                node.hear(key, sign, &self.watches, now);
                node.is_as_usual(now)
            }
            None if self.watches.needs(key, sign.quantity).is_watched => {
                let mut node = Node::default();
                node.hear(key, sign, &self.watches, now);
                self.make_room(context);
                self.nodes.insert(key, node);
                false
            }
            None => return,
        };
        if !is_as_usual {
            self.review(key, context);
        }
    }

    fn make_room(&mut self, context: &mut Context<'_>) {
        for idle in idlest(self.nodes.iter().map(|(key, node)| (node.last_heard(), key))) {
            if let Some(mut node) = self.nodes.remove(&idle) {
                node.resolve(UNWATCHED, &mut context.out);
                reschedule(context.timers, &idle, node.timer, None);
                context.out.count(Reason::Forgotten, 1);
            }
        }
    }

    /// Fires or resolves a node's alerts, and sets its timer.
    fn review(&mut self, key: &Key, context: &mut Context<'_>) {
        let started = self.started.get(&()).copied().unwrap_or(Timestamp::MIN);
        let Some(node) = self.nodes.get_mut(key) else { return };
        if context.out.has_left(key, node.newest()) {
            return self.drop_departed(key, context);
        }
        // The timer has fired.
        node.timer.take_if(|timer| *timer <= context.out.now);
        // An alert that fired while history is read would be discarded, and its Resolved would have no Firing.
        let due = match context.out.is_history() {
            true => Some(context.out.sender.discard_before),
            false => node.review(key, &self.watches, started, &mut context.out),
        };
        if node.is_idle() {
            reschedule(context.timers, key, node.timer, None);
            self.nodes.remove(key);
        } else if due.is_some_and(|due| node.timer.is_none_or(|timer| due < timer)) {
            reschedule(context.timers, key, std::mem::replace(&mut node.timer, due), due);
        }
    }

    fn drop_departed(&mut self, key: &Key, context: &mut Context<'_>) {
        if let Some(mut node) = self.nodes.remove(key) {
            node.resolve(context.out.why_it_left(key), &mut context.out);
            reschedule(context.timers, key, node.timer, None);
        }
    }

    /// The listed nodes whose readings would come to this task, but for those that a `where` names.
    fn expected_nodes(&self, out: &Outbox<'_>) -> HashSet<Key> {
        let nodes = out.sender.inventories.nodes();
        let in_use = nodes.filter(|(_, node)| self.expects_listed_nodes && !node.is_retired(out.now));
        let keys =
            in_use.map(|(group, node)| Key { group: Some(group.clone()), node: Some(node.id.clone()) });
        keys.filter(|key| out.sender.owns(key) && !self.named.has(key)).collect()
    }

    /// A listed node may have only the quantities of another Ingestion, whose measurements this stage doesn't read.
    fn hear_upload(&mut self, upload: &Telemetry, out: &mut Outbox<'_>) {
        let inventories = &out.sender.inventories;
        for_each_node(upload, out.now, inventories, |part| {
            let key = Key { group: Some(part.group_name()), node: Some(part.node_id.clone()) };
            self.listed.hear(&key, out);
            self.listed.hear_parts(&key, out);
        });
    }

    /// The named and the listed nodes share one timer, whose key has no node.
    fn wake_named(&mut self, timer: &Timer, context: &mut Context<'_>) {
        if timer.is_start() {
            let Some(start) = context.start() else { return };
            self.named.update(&self.watches, start, &mut context.out);
            self.listed.update(&self.expected_nodes(&context.out), start, &mut context.out);
            let mut known = Vec::from_iter(self.nodes.iter());
            known.sort_by_key(|(key, _)| *key);
            for (key, node) in known {
                self.listed.hear(key, &mut context.out);
                node.quantities()
                    .for_each(|quantity| self.named.hear(key, quantity, &self.watches, &mut context.out));
            }
        }
        let of_named = self.named.review(&self.watches, &mut context.out);
        let due = of_named.into_iter().chain(self.listed.review(&self.watches, &mut context.out)).min();
        reschedule(context.timers, &timer.key, None, due);
    }
}

/// Hands `visit` the upload's readings as those of each node that the Inventories give them to.
fn for_each_node(
    upload: &Telemetry,
    now: Timestamp,
    inventories: &Inventories,
    mut visit: impl FnMut(&Telemetry),
) {
    match inventories.place(upload, now) {
        Some(all) => all.iter().filter(|one| !one.is_retired).for_each(|one| visit(&one.event)),
        None => visit(upload),
    }
}

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(HealthCheck::new(self, &stage.inventories), stage, partitions)
    }
}

impl Logic for HealthCheck {
    type Input = Event;
    const QUOTES_INPUT: bool = false;
    const HEEDS_RESTARTS: bool = true;
    const HEEDS_DEPARTURES: bool = true;

    /// Other stages make the dead letters about what can't be read.
    fn select<'a>(
        &self,
        input: usize,
        event: &'a Event,
        time: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(match input {
            MEASUREMENTS => Measurement::from_event(event)
                .ok()
                .filter(|one| self.quantities.contains(&one.name) && !one.is_correction())
                .map(|one| Arrival { received_at: one.received_at, timestamp: one.timestamp }),
            DEAD_LETTERS => self.refusal(event).map(|(_, arrival)| arrival),
            _ => Telemetry::from_event(event).ok().map(|upload| {
                let received_at = upload.received_at.unwrap_or(time);
                Arrival { received_at, timestamp: received_at }
            }),
        })
    }

    fn receive(&mut self, event: &Event, incoming: Incoming<'_>, context: &mut Context<'_>) {
        if incoming.input == MEASUREMENTS {
            let Ok(reading) = Measurement::from_event(event) else { return };
            let (quantity, timestamp) = (&reading.name, reading.timestamp);
            let sort = match &reading.state {
                _ if !reading.quality.is_good() => Sort::Bad,
                Some(_) => Sort::State,
                None => Sort::Number,
            };
            let sign = Sign { quantity, timestamp, sort };
            let (key, now) = (Key::of(reading), context.out.now);
            let last = || self.nodes.get(&key)?.last_timestamp(quantity);
            if !reading.received_at.is_far_ahead_of(now)
                && !self.old_readings.is_history(&key, (timestamp, now), last)
            {
                self.hear(&key, sign, context);
            }
        } else if incoming.input != DEAD_LETTERS {
            if let Some(upload) = Telemetry::from_event(event).ok().filter(|_| self.listed.is_waiting()) {
                self.hear_upload(upload, &mut context.out);
            }
        } else if let Some((upload, Arrival { timestamp, .. })) = self.refusal(event) {
            let mut sensors = Vec::new();
            for_each_node(&upload, context.out.now, &context.out.sender.inventories, |part| {
                for (node, quantity, _) in self.catalogue.sensors_in(part) {
                    sensors
                        .push((Key { group: Some(part.group_name()), node: Some(node) }, quantity.clone()));
                }
            });
            for (key, quantity) in sensors {
                self.hear(&key, Sign { quantity: &quantity, timestamp, sort: Sort::Refused }, context);
            }
        }
    }

    fn wake(&mut self, timer: &Timer, context: &mut Context<'_>) {
        if context.out.now > context.end {
            return;
        }
        match timer.key.node {
            Some(_) => self.review(&timer.key, context),
            None => self.wake_named(timer, context),
        }
    }

    fn release(&mut self, context: &mut Context<'_>) {
        let mut departed = self.nodes.keys_where(|key, node| context.out.has_left(key, node.newest()));
        departed.sort_unstable();
        departed.iter().for_each(|key| self.drop_departed(key, context));
        self.named.release(&mut context.out);
        self.listed.release(&mut context.out);
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        self.listed.rewind(context.out.now);
        self.nodes.edit_all(|node| node.rewind(context.out.now));
        self.named.rewind(context.out.now);
        self.old_readings.rewind(context.out.now);
        self.started.edit_all(|time| *time = context.out.now.min(*time));
    }

    fn restart(&mut self, _: Restart, now: Timestamp) {
        self.started.insert(&(), now);
    }

    /// A reading with a wrong receive time says nothing of its node, and other stages make its dead letter.
    fn redate(&self, _: Timestamp) -> Option<Timestamp> {
        Some(Timestamp::MIN)
    }

    fn retire(&mut self, context: &mut Context<'_>) {
        self.nodes.edit_all(|node| node.resolve(UNWATCHED, &mut context.out));
        self.listed.retire(&mut context.out);
        self.named.retire(&mut context.out);
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![
            &mut self.nodes,
            &mut self.started,
            self.named.state(),
            self.listed.state(),
            self.old_readings.state(),
        ]
    }

    /// Every node is looked at straight away, since the resources may have been edited.
    fn resume(&mut self, timers: &mut Timers) {
        for key in self.nodes.keys_where(|_, _| true) {
            if let Some(node) = self.nodes.get_mut(&key) {
                node.apply(&key, &self.watches);
                node.timer = Some(Timestamp::MIN);
                timers.insert(Timer::of(&key, Timestamp::MIN));
            }
        }
        self.listed.resume();
        timers.insert(Timer::at_start(Key::default()));
    }
}
