//! What every stage with time has in common: merging its inputs in order, its clocks, and its timers.

use std::ops::Range;

use swale_crds::Stage;
use swale_events::{Name, Reason, Timestamp};

use super::drive::{Drive, Received};
use super::logic::{Arrival, Context, Incoming, Logic, Restart};
use super::time::{Clock, Timer, Timers};
use crate::event::FromEvent;
use crate::key::Key;
use crate::output::{Outbox, Output, Sender};
use crate::settle::{Job, Marks, Settler, Settles, Settling};
use crate::state::{HashTable, Stored, Table, Tag, idlest};

pub(crate) struct Driver<L: Logic> {
    logic: L,
    sender: Sender,
    partitions: Vec<InputPartition>,
    inputs: usize,
    end: Timestamp,
    present: Timestamp,
    horizon: Timestamp,
    receive_time: Timestamp,
    saved_time: Table<(), Timestamp>,
    clocks: HashTable<Key, Clock>,
    timers: Timers,
    marks: Marks,
    settler: Settler,
    /// A stop of the whole site, which receive time has yet to reach.
    stop: Option<Range<Timestamp>>,
}

struct InputPartition {
    /// The next event, which waits until no other partition can bring an earlier one.
    head: Option<(Arrival, Received)>,
    /// No event after the head was received earlier.
    watermark: Timestamp,
}

impl<L: Logic> Driver<L> {
    pub(crate) fn boxed(logic: L, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        let mut driver = Box::new(Self {
            logic,
            sender: Sender::new(stage),
            partitions: (0..partitions)
                .map(|_| InputPartition { head: None, watermark: Timestamp::MIN })
                .collect(),
            inputs: stage.inputs.len(),
            end: Timestamp::MAX,
            present: Timestamp::MAX,
            horizon: Timestamp::MAX,
            receive_time: Timestamp::MIN,
            saved_time: Table::new(Tag::ReceiveTime),
            clocks: HashTable::new(Tag::Clocks),
            timers: Timers::new(),
            marks: Marks::new(),
            settler: Settler::new(),
            stop: None,
        });
        driver.set_timers();
        driver
    }

    fn set_timers(&mut self) {
        self.logic.resume(&mut self.timers);
        if L::HEEDS_DEPARTURES && !self.sender.inventories.is_empty() {
            self.timers.insert(Timer::of_departures(Timestamp::EARLIEST_PLAUSIBLE));
        }
    }

    /// Lets go of the nodes that have left, and waits for the next time at which one may.
    #[cold]
    fn release(logic: &mut L, context: &mut Context<'_>) {
        if context.out.now <= context.end {
            logic.release(context);
            let next = context.out.sender.inventories.next_departure(context.out.now);
            context.timers.extend(next.map(Timer::of_departures));
        }
    }

    /// The earliest `receivedAt` that is still to come on any partition.
    fn watermark(&self) -> Timestamp {
        let next = |partition: &InputPartition| {
            partition.head.as_ref().map_or(partition.watermark, |(head, _)| head.received_at)
        };
        self.partitions
            .iter()
            .map(next)
            .min()
            .unwrap_or(Timestamp::MIN)
            .min(self.horizon)
            .max(self.receive_time)
    }

    /// The watermark at which a timer fires.
    #[inline]
    fn awaited_by(&self, timer: &Timer) -> Timestamp {
        if self.logic.wakes_after_events() { timer.due.max(self.receive_time) + 1 } else { timer.due }
    }

    /// The partition whose head comes first, if no silent partition can still bring a record that goes before it.
    fn next_partition(&self) -> Option<usize> {
        let order = |(number, partition): (usize, &InputPartition)| {
            partition.head.as_ref().map(|(head, _)| (head.received_at, head.timestamp, number))
        };
        let first = self.partitions.iter().enumerate().filter_map(order).min();
        let (received_at, _, number) = first.filter(|(received_at, ..)| *received_at <= self.horizon)?;
        self.partitions
            .iter()
            .all(|partition| partition.head.is_some() || partition.watermark > received_at)
            .then_some(number)
    }

    /// Redates or rejects a partition's head, if only a wrong clock can have given its `receivedAt`.
    fn screen_head(&mut self, partition: usize, output: &mut Output) {
        let (present, partition) = (self.present, &mut self.partitions[partition]);
        let Some((head, received)) =
            partition.head.as_mut().filter(|(head, _)| head.received_at.is_far_ahead_of(present))
        else {
            return;
        };
        if let Some(time) = self.logic.redate(present) {
            (head.received_at, head.timestamp) = (time, time);
            return;
        }
        let message =
            format!("its receivedAt, {}, is from a server's clock that was far ahead", head.received_at);
        // While the stage reads history, its receive time is in the past, and so the dead letter is discarded.
        let now =
            Some(self.receive_time).filter(|time| (Timestamp::EARLIEST_PLAUSIBLE..present).contains(time));
        let mut out = Outbox { sender: &self.sender, now: now.unwrap_or(present), output };
        out.reject(Reason::FutureTimestamp, &message, None, received.event.json());
        partition.head = None;
    }

    /// The stage and its settler, and what they are lent at the present receive time.
    fn lend<'a>(&'a mut self, output: &'a mut Output) -> (&'a mut L, &'a mut Settler, Context<'a>) {
        let out = Outbox { sender: &self.sender, now: self.receive_time, output };
        let (timers, marks, clocks) = (&mut self.timers, &mut self.marks, &mut self.clocks);
        let context = Context { out, timers, end: self.end, watermark: self.receive_time, marks, clocks };
        (&mut self.logic, &mut self.settler, context)
    }

    /// The receive time at which a job falls due. None does while the stage reads its history.
    fn job_due(&self) -> Option<Timestamp> {
        self.settler.due(&self.marks).map(|due| due.max(self.sender.discard_before))
    }

    /// A job falls due as a timer does, after the other timers of that time.
    #[cold]
    fn step_while_settling(&mut self, watermark: Timestamp, output: &mut Output) -> bool {
        let (logic, settler, mut context) = self.lend(output);
        let was_holding = settler.is_holding();
        let has_written = logic.settles().is_some_and(|kind| settler.write(kind, &mut context));
        if was_holding {
            return has_written;
        }
        let Some(due) = self.job_due().map(|due| due.max(self.receive_time)).filter(|due| *due <= watermark)
        else {
            return self.step_until(watermark, output) || has_written;
        };
        if self.timers.first().is_some_and(|timer| timer.due <= due) {
            return self.step_until(due, output);
        }
        self.receive_time = due;
        let (_, settler, mut context) = self.lend(output);
        settler.wake(&mut context);
        true
    }

    /// Deals with the first timer that is due by `watermark`, or else with the next event.
    #[inline]
    fn step_until(&mut self, watermark: Timestamp, output: &mut Output) -> bool {
        let is_next = |stop: &mut Range<Timestamp>| {
            watermark > stop.start && self.timers.first().is_none_or(|timer| timer.due > stop.start)
        };
        if let Some(stop) = self.stop.take_if(is_next) {
            self.restart(Restart::AfterStop, stop.end);
        }
        let is_due = self.timers.first().is_some_and(|timer| self.awaited_by(timer) <= watermark);
        let timer = if is_due { self.timers.pop_first() } else { None };
        self.receive_time = timer.as_ref().map_or(watermark, |timer| timer.due.max(self.receive_time));
        let next_partition = self.next_partition();
        if let Some(number) = next_partition.filter(|_| timer.is_none())
            && let Some((_, Received { event, .. })) = &self.partitions[number].head
            && let Some(value) = L::Input::from_event(event).ok().and_then(FromEvent::as_measurement)
        {
            self.sender.incomplete.observe(number % self.inputs, value);
        }
        let out = Outbox { sender: &self.sender, now: self.receive_time, output };
        let (timers, marks, clocks) = (&mut self.timers, &mut self.marks, &mut self.clocks);
        let mut context = Context { out, timers, end: self.end, watermark, marks, clocks };
        if let Some(timer) = timer {
            if L::HEEDS_DEPARTURES && timer.is_of_departures() {
                Self::release(&mut self.logic, &mut context);
            } else {
                self.logic.wake(&timer, &mut context);
            }
            return true;
        }
        let Some(number) = next_partition else { return false };
        if let Some((_, Received { event, .. })) = &self.partitions[number].head.take()
            && let Ok(typed) = L::Input::from_event(event)
        {
            let (input, marks_before) = (number % self.inputs, context.marks.count);
            self.logic.receive(typed, Incoming { input, event }, &mut context);
            if self.settler.has_work(context.marks)
                && let Some(kind) = self.logic.settles()
            {
                self.settler.note(kind, (input, event), context.marks.count > marks_before);
            }
        }
        for key in idlest(context.clocks.iter().map(|(key, clock)| (clock.arrived, key))) {
            context.clocks.remove(&key);
            self.logic.forget(&key, context.timers);
            context.out.count(Reason::Forgotten, 1);
        }
        true
    }
}

impl<L: Logic> Drive for Driver<L> {
    fn sender(&self) -> &Sender {
        &self.sender
    }

    fn sender_mut(&mut self) -> &mut Sender {
        &mut self.sender
    }

    fn input_partitions(&self) -> usize {
        self.partitions.len()
    }

    fn quotes_input(&self) -> bool {
        L::QUOTES_INPUT
    }

    fn parted_nodes(&self) -> Vec<[Name; 2]> {
        self.logic.parted_nodes()
    }

    fn end_at(&mut self, time: Timestamp) {
        self.end = time;
    }

    fn held(&self, partition: usize) -> Option<&Received> {
        self.partitions[partition].head.as_ref().map(|(_, received)| received)
    }

    fn offer(&mut self, number: usize, received: Received, output: &mut Output) {
        assert!(self.held(number).is_none(), "an event was offered on a partition that wants none");
        let (input, timestamp) = (number % self.inputs, received.timestamp);
        match L::Input::from_event(&received.event)
            .and_then(|event| self.logic.select(input, event, timestamp))
        {
            Ok(Some(arrival)) => {
                self.partitions[number].head = Some((arrival, received));
                self.advance_watermark(number, arrival.received_at);
                self.screen_head(number, output);
            }
            Err(message) if self.logic.reports_undecodable() => {
                let timestamp =
                    if timestamp.is_far_ahead_of(self.present) { self.present } else { timestamp };
                let mut out = Outbox { sender: &self.sender, now: timestamp.max(self.receive_time), output };
                out.reject(Reason::Undecodable, message, None, received.event.json());
            }
            Ok(None) | Err(_) => {}
        }
    }

    fn advance_watermark(&mut self, partition: usize, time: Timestamp) {
        let partition = &mut self.partitions[partition];
        if !time.is_far_ahead_of(self.present) {
            partition.watermark = partition.watermark.max(time);
        }
    }

    fn step(&mut self, output: &mut Output) -> bool {
        let watermark = self.watermark();
        if self.settler.has_work(&self.marks) {
            self.step_while_settling(watermark, output)
        } else {
            self.step_until(watermark, output)
        }
    }

    fn settles(&mut self) -> Option<&mut dyn Settles> {
        self.logic.settles()
    }

    fn settler(&mut self) -> Option<&mut Settler> {
        self.logic.settles().map(|_| &mut self.settler)
    }

    fn take_job(&mut self) -> Option<Job> {
        let (partitions, mut unused) = (self.partitions.len(), Output::default());
        let (logic, settler, context) = self.lend(&mut unused);
        settler.take_job(logic.settles()?, partitions, &context)
    }

    fn settling(&self) -> Option<Settling> {
        self.settler.settling(&self.marks, self.receive_time)
    }

    fn set_present(&mut self, present: Timestamp, output: &mut Output) {
        self.present = present;
        for number in 0..self.partitions.len() {
            if self.partitions[number].watermark.is_far_ahead_of(present) {
                self.partitions[number].watermark = Timestamp::MIN;
            }
            self.screen_head(number, output);
        }
    }

    fn set_wall_clock(&mut self, now: Timestamp) {
        self.logic.see_wall_clock(now);
    }

    fn set_horizon(&mut self, horizon: Timestamp) {
        self.horizon = horizon;
    }

    fn rewind(&mut self, time: Timestamp, output: &mut Output) {
        self.logic.set_back(self.receive_time - time);
        self.receive_time = time;
        self.saved_time.insert(&(), time);
        self.partitions.iter_mut().for_each(|partition| partition.watermark = partition.watermark.min(time));
        let (logic, _, mut context) = self.lend(output);
        logic.rewind(&mut context);
        self.clocks.edit_all(|clock| *clock = Clock::new(clock.newest.min(time), clock.arrived.min(time)));
        self.marks.rewind(time);
        self.settler.rewind(time);
        self.timers.clear();
        self.resume();
    }

    fn restart(&mut self, restart: Restart, now: Timestamp) {
        if L::HEEDS_RESTARTS {
            self.logic.restart(restart, now);
            self.timers.clear();
            self.set_timers();
        }
    }

    fn expect_stop(&mut self, stop: Range<Timestamp>) {
        self.stop = L::HEEDS_RESTARTS.then_some(stop);
    }

    fn retire(&mut self, output: &mut Output) {
        let (logic, _, mut context) = self.lend(output);
        logic.retire(&mut context);
    }

    fn receive_time(&self) -> Timestamp {
        self.receive_time
    }

    fn awaited(&self) -> Option<Timestamp> {
        let heads = self.partitions.iter().flat_map(|partition| &partition.head);
        let timers =
            self.timers.first().map(|timer| self.awaited_by(timer)).into_iter().chain(self.job_due());
        heads.map(|(head, _)| head.received_at + 1).chain(timers).min()
    }

    fn parts(&mut self) -> Vec<&mut dyn Stored> {
        if self.receive_time > self.saved_time.get(&()).copied().unwrap_or(Timestamp::MIN) {
            self.saved_time.insert(&(), self.receive_time);
        }
        let mut parts = self.logic.state();
        parts.extend([&mut self.saved_time as &mut dyn Stored, &mut self.clocks]);
        parts.extend(self.settler.state());
        parts.extend(self.marks.state());
        parts.push(self.sender.incomplete.state());
        parts
    }

    fn resume(&mut self) {
        self.receive_time = self.saved_time.get(&()).copied().unwrap_or(Timestamp::MIN);
        self.marks.resume();
        self.settler.resume();
        self.set_timers();
    }
}
