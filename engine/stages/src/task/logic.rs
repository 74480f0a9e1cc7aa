use std::rc::Rc;

use swale_crds::GroupBy;
use swale_events::{Name, Timestamp, Window};

use super::time::{Clock, Timer, Timers};
use crate::event::{Event, FromEvent};
use crate::key::Key;
use crate::output::Outbox;
use crate::settle::{Marks, Settles, Stale};
use crate::state::{HashTable, Stored};

/// What is particular to a kind: a synchronous state machine, handed an event or a later time.
pub(crate) trait Logic: 'static {
    /// The type as which it reads events.
    type Input: FromEvent;
    /// Whether it may forward an event, or put one in a dead letter. If not, a result's `readings` are never read.
    const QUOTES_INPUT: bool = true;
    /// Whether it is told, by [`restart`](Self::restart), that the whole site has been stopped or comes from a backup.
    const HEEDS_RESTARTS: bool = false;
    /// Whether it is told, by [`release`](Self::release), that nodes may have left.
    const HEEDS_DEPARTURES: bool = false;

    /// The times of an event on the stage's `input`th input, whose record has this `timestamp`. None if the event is
    /// not meant for this stage, and so must not move its time. An error makes it a dead letter.
    fn select<'a>(
        &self,
        input: usize,
        event: &'a Self::Input,
        timestamp: Timestamp,
    ) -> Result<Option<Arrival>, &'a str>;

    /// Takes a selected event, once every timer that is due by its arrival has fired.
    fn receive(&mut self, event: &Self::Input, incoming: Incoming<'_>, context: &mut Context<'_>);

    /// Each quantity and node whose several sensors it keeps apart.
    fn parted_nodes(&self) -> Vec<[Name; 2]> {
        Vec::new()
    }

    /// Whether an event that can't be read becomes a dead letter.
    fn reports_undecodable(&self) -> bool {
        true
    }

    /// None for a stage whose outputs are never computed again.
    fn settles(&mut self) -> Option<&mut dyn Settles> {
        None
    }

    /// Whether a timer waits for the events that are received in its own millisecond. As a rule it goes before them.
    fn wakes_after_events(&self) -> bool {
        false
    }

    fn wake(&mut self, _timer: &Timer, _context: &mut Context<'_>) {}

    /// Tells it the time of day, where there is one. No result or alert may depend on it.
    fn see_wall_clock(&mut self, _now: Timestamp) {}

    /// Drops all that it has for a key whose clock is being forgotten.
    fn forget(&mut self, _key: &Key, _timers: &mut Timers) {}

    /// Ends what it has begun for each key that [has left](Context::has_left). It is called at each start, since an
    /// Inventory may have been edited, and at each time that an Inventory names.
    fn release(&mut self, _context: &mut Context<'_>) {}

    /// The receive time to give an event whose own is far ahead of the `present`. With none, it is a dead letter.
    fn redate(&self, _present: Timestamp) -> Option<Timestamp> {
        None
    }

    /// Receive time is about to go back by so much, for a stage that must keep the time that has passed since something.
    fn set_back(&mut self, _millis: i64) {}

    /// Receive time has gone back to `context.out.now`: no time in the state may stay later. The keys' clocks are
    /// set back after this call, and then [`resume`](Self::resume) sets the timers anew.
    fn rewind(&mut self, context: &mut Context<'_>);

    /// The whole site starts again at the wall clock's `now`. Then [`resume`](Self::resume) sets the timers anew.
    fn restart(&mut self, _restart: Restart, _now: Timestamp) {}

    /// Resolves every alert that is firing, because the state is about to be discarded.
    fn retire(&mut self, _context: &mut Context<'_>) {}

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        Vec::new()
    }

    /// Timers are not stored: a stage sets them from its state when it is new, and again after a restore.
    fn resume(&mut self, _timers: &mut Timers) {}
}

/// How a site has come by the state with which it starts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Restart {
    AfterStop,
    FromBackup,
}

/// The times by which the events of several input partitions are merged.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) received_at: Timestamp,
    pub(crate) timestamp: Timestamp,
}

/// An event as it came, for forwarding and for dead letters.
#[derive(Clone, Copy)]
pub(crate) struct Incoming<'a> {
    /// The index of the stage's input that it came on.
    pub(crate) input: usize,
    pub(crate) event: &'a Rc<Event>,
}

/// What the task lends a stage for one event or timer. The receive time is `out.now`.
pub(crate) struct Context<'a> {
    pub(crate) out: Outbox<'a>,
    pub(crate) timers: &'a mut Timers,
    /// Where a recording ends. Windows close after it, but no silence follows from it.
    pub(crate) end: Timestamp,
    /// No event is still to come before this time.
    pub(crate) watermark: Timestamp,
    pub(crate) marks: &'a mut Marks,
    pub(super) clocks: &'a mut HashTable<Key, Clock>,
}

impl Context<'_> {
    pub(crate) fn clock(&self, key: &Key) -> Option<Clock> {
        self.clocks.get(key).copied()
    }

    /// Whether, by the Inventories, no more readings are to be expected of the key.
    pub(crate) fn has_left(&self, key: &Key) -> bool {
        self.out.has_left(key, self.clock(key).map_or(Timestamp::MIN, |clock| clock.newest))
    }

    /// The keys with a clock that have left, in order.
    pub(crate) fn departed(&self) -> Vec<Key> {
        let mut keys = self.clocks.keys_where(|key, clock| self.out.has_left(key, clock.newest));
        keys.sort_unstable();
        keys
    }

    /// Of the key's clock and those of the coarser keys that cover it, the one with the newest timestamp.
    pub(crate) fn leading_clock(&self, key: &Key) -> Option<Clock> {
        let clocks =
            [GroupBy::All, GroupBy::Group, GroupBy::Node].map(|grouping| self.clock(&key.under(grouping)));
        clocks.into_iter().flatten().max_by_key(|clock| clock.newest)
    }

    /// Has the outputs that some of a key's `values` affect computed again, from the timestamp `floor` on.
    pub(crate) fn mark(&mut self, key: &Key, values: Window, floor: Timestamp) {
        // What a new stage reads of its history must be right in its state, and gives no outputs.
        let floor = if self.out.is_history() { floor.max(self.out.sender.discard_before) } else { floor };
        self.marks.add(key, Stale::new(values, self.out.now).with_floor(floor), self.out.now);
    }

    /// As [`observe`](Self::observe), for a correction. That is no sign that the key's values lag, so its clock doesn't go back.
    pub(crate) fn observe_past(&mut self, key: &Key, timestamp: Timestamp) -> Clock {
        let arrived = self.clock(key).map_or(timestamp, |clock| clock.reaches(timestamp)).min(self.out.now);
        self.clocks.replace_if(key, Clock::new(timestamp, arrived), |clock| clock.newest < timestamp)
    }

    /// From when a stage that is new, or has been edited, can expect readings. In a recording that is the time of the first,
    /// and None if there is none.
    pub(crate) fn start(&self) -> Option<Timestamp> {
        let times = [self.out.now.max(self.out.sender.discard_before), self.watermark];
        times
            .into_iter()
            .find(|time| *time > Timestamp::EARLIEST_PLAUSIBLE)
            .filter(|time| *time < Timestamp::MAX)
    }

    /// During a rewind, whether the key has had a reading that lies after the new receive time.
    pub(crate) fn is_misdated(&self, key: &Key) -> bool {
        self.clock(key).is_some_and(|clock| clock.newest > self.out.now)
    }

    /// Sets the key's clock by a reading that has just arrived, if that is its newest.
    pub(crate) fn observe(&mut self, key: &Key, timestamp: Timestamp) -> Clock {
        self.clocks.replace_if(key, Clock::new(timestamp, self.out.now), |clock| clock.newest < timestamp)
    }
}
