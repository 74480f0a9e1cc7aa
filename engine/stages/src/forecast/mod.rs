//! Forecast: each key's value some time ahead, with bounds. docs/how-it-works/forecasts.md has the method.
//!
//! It takes one reading of a key in each `pace`, so any other costs only a look at the key's clock. The model, which is
//! nearly all of the state, changes more seldom still: once a step.

mod course;
mod day;
mod errors;
mod model;
mod regression;

use serde::{Deserialize, Serialize};
use swale_crds::forecast::Parameters;
use swale_crds::{Selection, Stage};
use swale_events::{Bounds, Measurement, Name, Reason, Timestamp, Window};

use self::day::DAY;
use self::model::{MAX_VALUE, Model, Prediction};
use crate::key::Key;
use crate::kinds::Start;
use crate::output::{Outbox, Port};
use crate::state::{HashTable, Stored, Tag};
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic, Timers};
use crate::{Event, readings};

const SERIES: Tag = Tag::Own0;

pub(crate) struct Forecast {
    selection: Selection,
    ahead: i64,
    pace: i64,
    confidence: f64,
    series: HashTable<Key, Series>,
}

/// One key's.
#[derive(Serialize, Deserialize)]
struct Series {
    /// What the model is of. It says nothing of another quantity or unit.
    name: Name,
    unit: Option<Name>,
    model: Model,
    /// Whether the last reading was a leap, so that the next one is believed.
    has_leapt: bool,
    /// The receive time of the last notice that it is learning.
    noticed: Option<Timestamp>,
}

impl Forecast {
    pub(crate) fn new(given: &Parameters) -> Self {
        Self {
            selection: Selection::new(&given.filter),
            ahead: given.ahead.millis(),
            pace: given.pace().millis(),
            confidence: given.confidence,
            series: HashTable::new(SERIES),
        }
    }

    /// Brings the key's series up to the reading. False for the first reading of a leap, which may be a spike.
    fn learn(&mut self, key: &Key, reading: &Measurement) -> bool {
        let point = (reading.timestamp.0, reading.value);
        let is_same = |series: &&Series| series.name == reading.name && series.unit == reading.unit;
        let Some(series) = self.series.get(key).filter(is_same) else {
            let (name, unit) = (reading.name.clone(), reading.unit.clone());
            let model = Model::new(self.ahead, point);
            self.series.insert(key, Series { name, unit, model, has_leapt: false, noticed: None });
            return true;
        };
        let is_leap = series.model.is_leap(reading.value);
        let is_edited = series.model.ahead() != self.ahead || series.model.confidence() != self.confidence;
        // Only an entry that is borrowed to be changed is written again.
        if (is_edited || is_leap != series.has_leapt || series.model.is_due(point.0))
            && let Some(Series { model, has_leapt, .. }) = self.series.get_mut(key)
        {
            model.aim_at(self.ahead, self.confidence);
            if !std::mem::replace(has_leapt, is_leap) && is_leap {
                return false;
            }
            if model.is_due(point.0) {
                model.step(point);
            }
        }
        true
    }

    fn give(
        &self,
        reading: &Measurement,
        Prediction { value, lower, upper }: Prediction,
        out: &mut Outbox<'_>,
    ) {
        let result = Measurement {
            name: reading.name.clone(),
            value,
            unit: reading.unit.clone(),
            node_id: reading.node_id.clone(),
            node_group_id: reading.node_group_id.clone(),
            timestamp: reading.timestamp,
            received_at: out.now,
            revision: Some(0),
            forecast_for: Some(reading.timestamp + self.ahead),
            bounds: Some(Bounds { lower, upper, confidence: self.confidence }),
            incomplete_before: reading.incomplete_before,
            ..Measurement::default()
        };
        let event = Event::from_result(result, &out.sender.origin, None);
        out.emit_keyed(Port::Main, reading.node_group_id.clone(), event);
    }

    /// Says once a day why the key has no results, since a rule behind it can't warn meanwhile.
    fn notice_learning(&mut self, key: &Key, time: Timestamp, out: &mut Outbox<'_>) {
        let is_due =
            |series: &Series| series.noticed.is_none_or(|last| !(0..DAY).contains(&(out.now - last)));
        if out.is_history() || !self.series.get(key).is_some_and(is_due) {
            return;
        }
        let Some(series) = self.series.get_mut(key) else { return };
        let message = if series.noticed.is_none() || series.model.has_seen_change() {
            "it gives no forecast until it has done better than \"no change\", which takes some days of readings"
        } else {
            "it has nothing to learn from: the value never changes, or the readings are too far apart for this `ahead`"
        };
        series.noticed = Some(out.now);
        let mut notice = out.notice(Reason::Learning, key, Window { start: time, end: time });
        (notice.message, notice.contributing_nodes) = (Some(message.into()), 1);
        let event = Event::encoded(&notice);
        out.count(Reason::Learning, 1);
        out.emit(Port::Notices, key.group.as_deref(), event);
    }
}

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Forecast::new(self), stage, partitions)
    }
}

impl Logic for Forecast {
    type Input = Measurement;
    const QUOTES_INPUT: bool = false;

    fn select<'a>(
        &self,
        _: usize,
        reading: &'a Measurement,
        _: Timestamp,
    ) -> Result<Option<Arrival>, &'a str> {
        Ok(readings::select(&self.selection, reading))
    }

    fn receive(&mut self, reading: &Measurement, _: Incoming<'_>, context: &mut Context<'_>) {
        let (key, time) = (Key::of(reading), reading.timestamp);
        if let Some(clock) = context.clock(&key) {
            if time < clock.newest {
                return context.out.discard_reading(Reason::Late, reading);
            }
            if time.0.div_euclid(self.pace) == clock.newest.0.div_euclid(self.pace) {
                return;
            }
        }
        if !(-MAX_VALUE..MAX_VALUE).contains(&reading.value) {
            return context.out.discard_reading(Reason::NotFinite, reading);
        }
        if !self.learn(&key, reading) {
            return;
        }
        context.observe(&key, time);
        match self.series.get(&key).and_then(|series| series.model.predict((time.0, reading.value))) {
            Some(prediction) => self.give(reading, prediction, &mut context.out),
            None => self.notice_learning(&key, time, &mut context.out),
        }
    }

    fn forget(&mut self, key: &Key, _: &mut Timers) {
        self.series.remove(key);
    }

    fn rewind(&mut self, context: &mut Context<'_>) {
        let now = context.out.now.0;
        for key in self.series.keys_where(|_, series| series.model.time() > now) {
            if let Some(series) = self.series.get_mut(&key) {
                series.model.rewind(now);
            }
        }
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![&mut self.series]
    }
}
