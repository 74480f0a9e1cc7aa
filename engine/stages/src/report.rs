//! The stage of a Report, which does nothing. It gives the Report a task like any resource's, and the process that has
//! that task makes the reports on another thread.

use swale_crds::{Stage, report};
use swale_events::Timestamp;

use crate::Event;
use crate::kinds::Start;
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic};

struct Idle;

impl Start for report::Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Idle, stage, partitions)
    }
}

impl Logic for Idle {
    type Input = Event;

    fn select<'a>(&self, _: usize, _: &'a Event, _: Timestamp) -> Result<Option<Arrival>, &'a str> {
        Ok(None)
    }

    fn receive(&mut self, _: &Event, _: Incoming<'_>, _: &mut Context<'_>) {}

    fn reports_undecodable(&self) -> bool {
        false
    }

    fn rewind(&mut self, _: &mut Context<'_>) {}
}
