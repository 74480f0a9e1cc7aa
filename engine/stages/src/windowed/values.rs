//! The time and the value with which a reading goes into windows.

use std::cell::Cell;

use swale_crds::statistic::Statistic;
use swale_crds::window::{Closed, Time};
use swale_crds::windowed::Parameters;
use swale_events::{Measurement, Name, Reason, Timestamp};
use swale_expressions::{Compiled, Scope};
use swale_units::Converter;

use super::summary::Point;
use crate::output::Outbox;
use crate::{Event, readings};

pub(super) struct Values {
    time: Time,
    is_held: bool,
    /// With `closed: End` a reading counts as lying 1 ms earlier. An area is the same whichever end is closed.
    pub(super) shift: i64,
    of: Option<Compiled<f64>>,
    /// For a circular mean: the last unit seen, and whether that was radians.
    angles: Option<(Option<Name>, bool)>,
}

struct Reading<'a> {
    measurement: &'a Measurement,
    value: f64,
    has_compared_nan: Cell<bool>,
}

impl Scope for Reading<'_> {
    fn number(&self, _: usize) -> f64 {
        self.value
    }

    fn text(&self, place: usize) -> &str {
        [&self.measurement.node_id, &self.measurement.node_group_id][place].as_deref().unwrap_or_default()
    }

    fn compared_nan(&self) {
        self.has_compared_nan.set(true);
    }
}

pub(super) fn is_radians(unit: &str) -> bool {
    Converter::to("rad").from(unit).is_some_and(|conversion| conversion.apply(1.0) == 1.0)
}

impl Values {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let is_held = parameters.options.hold.is_some();
        Self {
            time: parameters.window.time,
            is_held,
            shift: i64::from(parameters.window.closed == Closed::End && !is_held),
            of: parameters.options.compile().expect("the plan has compiled it"),
            angles: (parameters.statistic() == Statistic::CircularMean).then_some((None, false)),
        }
    }

    /// `value` is the reading's, in the unit of its windows. None after a dead letter.
    pub(super) fn point(
        &mut self,
        (reading, value): (&Measurement, f64),
        event: &Event,
        out: &mut Outbox<'_>,
    ) -> Option<Point> {
        let value = self.value(reading, value);
        if !value.is_finite() {
            let message = format!("`of` gives no finite number for the value {}", reading.value);
            out.reject(Reason::NotFinite, &message, reading.node_group_id.as_deref(), event.json());
        }
        value.is_finite().then(|| (self.time(reading), value))
    }

    pub(super) fn time(&self, reading: &Measurement) -> Timestamp {
        match self.time {
            Time::Event if self.is_held || self.shift > 0 => reading.timestamp - self.shift,
            Time::Event => readings::place(reading),
            Time::Ingestion => reading.received_at - self.shift,
        }
    }

    fn value(&mut self, reading: &Measurement, value: f64) -> f64 {
        if let Some(of) = &self.of {
            let scope = Reading { measurement: reading, value, has_compared_nan: Cell::new(false) };
            let value = of(&scope);
            return if scope.has_compared_nan.get() { f64::NAN } else { value };
        }
        let Some((unit, in_radians)) = &mut self.angles else { return value };
        if *unit != reading.unit {
            (*unit, *in_radians) = (reading.unit.clone(), reading.unit.as_deref().is_some_and(is_radians));
        }
        if *in_radians { value.to_degrees() } else { value }
    }
}
