//! Forwards the good readings of each quantity, byte for byte, to that quantity's output. It forwards every correction,
//! since one that is not good withdraws a reading.

use swale_crds::{Quantity, Stage, splitter};
use swale_events::{Measurement, Reason, Timestamp};

use crate::key::is_same_name;
use crate::kinds::Start;
use crate::output::Port;
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic};

pub(crate) struct Splitter {
    quantities: Vec<Quantity>,
}

impl Splitter {
    pub(crate) fn new(parameters: &splitter::Parameters) -> Self {
        Self { quantities: parameters.quantities.clone() }
    }

    fn port(&self, measurement: &Measurement) -> Option<Port> {
        self.quantities
            .iter()
            .position(|quantity| is_same_name(quantity.as_str(), &measurement.name))
            .map(Port::Quantity)
    }
}

impl Start for splitter::Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Splitter::new(self), stage, partitions)
    }
}

impl Logic for Splitter {
    type Input = Measurement;

    fn select<'a>(
        &self,
        _: usize,
        measurement: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        // Another Ingestion's quantities share the topic, and may be far ahead of ours.
        let Measurement { received_at, timestamp, .. } = *measurement;
        Ok(self.port(measurement).map(|_| Arrival { received_at, timestamp }))
    }

    fn receive(&mut self, measurement: &Measurement, incoming: Incoming<'_>, context: &mut Context<'_>) {
        match self.port(measurement).filter(|_| measurement.quality.is_good() || measurement.is_correction())
        {
            Some(port) => {
                context.out.emit_keyed(port, measurement.node_group_id.clone(), incoming.event.clone())
            }
            None => context.out.discard_reading(Reason::BadQuality, measurement),
        }
    }

    fn rewind(&mut self, _: &mut Context<'_>) {}
}
