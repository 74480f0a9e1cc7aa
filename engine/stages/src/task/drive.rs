//! What a task asks of its stage, whatever the kind.

use std::ops::Range;
use std::rc::Rc;

use swale_events::{Name, Timestamp};

use super::logic::Restart;
use crate::event::Event;
use crate::output::{Output, Sender};
use crate::settle::{Job, Settler, Settles, Settling};
use crate::state::Stored;

/// An event, with the timestamp of the record that brought it.
pub(crate) struct Received {
    pub(crate) timestamp: Timestamp,
    pub(crate) event: Rc<Event>,
}

/// A [`Driver`](super::Driver) of any stage, or a Sink. `Task` documents the methods.
pub(crate) trait Drive {
    fn sender(&self) -> &Sender;
    fn sender_mut(&mut self) -> &mut Sender;
    fn input_partitions(&self) -> usize;
    fn quotes_input(&self) -> bool;
    fn end_at(&mut self, time: Timestamp);
    fn held(&self, partition: usize) -> Option<&Received>;
    fn offer(&mut self, partition: usize, received: Received, output: &mut Output);
    fn advance_watermark(&mut self, partition: usize, time: Timestamp);
    fn step(&mut self, output: &mut Output) -> bool;
    fn set_present(&mut self, present: Timestamp, output: &mut Output);
    fn rewind(&mut self, time: Timestamp, output: &mut Output);
    fn retire(&mut self, output: &mut Output);
    fn receive_time(&self) -> Timestamp;
    fn awaited(&self) -> Option<Timestamp>;
    fn parts(&mut self) -> Vec<&mut dyn Stored>;
    fn resume(&mut self);

    /// Only a Sink and an Actuator look at the wall clock, as their messages and commands are for the present.
    fn set_wall_clock(&mut self, _now: Timestamp) {}
    fn set_recording(&mut self) {}
    fn set_horizon(&mut self, _horizon: Timestamp) {}
    fn restart(&mut self, _restart: Restart, _now: Timestamp) {}
    fn expect_stop(&mut self, _stop: Range<Timestamp>) {}
    fn parted_nodes(&self) -> Vec<[Name; 2]> {
        Vec::new()
    }
    fn as_sink(&mut self) -> Option<&mut crate::Sink> {
        None
    }
    fn settles(&mut self) -> Option<&mut dyn Settles> {
        None
    }
    /// None for a stage that has no jobs.
    fn settler(&mut self) -> Option<&mut Settler> {
        None
    }
    fn take_job(&mut self) -> Option<Job> {
        None
    }
    fn settling(&self) -> Option<Settling> {
        None
    }
}
