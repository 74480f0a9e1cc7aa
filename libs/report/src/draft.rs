//! Sorts the events of a Report's inputs, until it has seen them all.

use std::path::Path;

use foldhash::HashMap;
use swale_crds::Selection;
use swale_events::{Alert, Measurement, Name, Response, Timestamp, Window};

use crate::excursions::Excursions;
use crate::record::{List, Record};
use crate::spool::{Spool, Value};
use crate::{Content, Definition, Error, Key, Period, Report, expected};

pub struct Draft {
    definition: Definition,
    period: Period,
    now: Timestamp,
    kept_from: Timestamp,
    alerts_kept_from: Timestamp,
    /// A node with a value in this time is in the report.
    heard_in: Window,
    selection: Selection,
    /// By input and key.
    heard: HashMap<(usize, Key), Heard>,
    /// The first is no unit.
    units: Vec<Option<Name>>,
    unit_numbers: HashMap<Name, u16>,
    spool: Spool,
    excursions: Excursions,
}

struct Heard {
    /// Its number in the spool.
    list: usize,
    newest: Timestamp,
}

impl Draft {
    /// If `now` is before the period's end, the report says that it is unfinished. Temporary files go in `scratch`.
    pub fn new(definition: &Definition, period: &Period, now: Timestamp, scratch: &Path) -> Self {
        Self {
            definition: definition.clone(),
            period: period.clone(),
            now,
            kept_from: Timestamp::MIN,
            alerts_kept_from: Timestamp::MIN,
            heard_in: Window { start: period.heard_since(), end: period.window.end },
            selection: Selection::new(&definition.filter),
            heard: HashMap::default(),
            units: vec![None],
            unit_numbers: HashMap::default(),
            spool: Spool::new(scratch),
            excursions: Excursions::new(period.window),
        }
    }

    /// Says that records from before this time have been deleted, so that no sensor is blamed for their lack.
    pub fn kept_from(&mut self, time: Timestamp) {
        self.kept_from = self.kept_from.max(time);
    }

    /// The same, for one topic. Alerts may be deleted sooner or later than readings.
    pub fn topic_kept_from(&mut self, topic: &str, time: Timestamp) {
        match self.definition.inputs.iter().find(|input| input.topic == topic) {
            Some(input) if !input.has_alerts() => self.kept_from(time),
            _ => self.alerts_kept_from = self.alerts_kept_from.max(time),
        }
    }

    /// Takes any event, and passes over those that the report doesn't need. One key's events must come in their topic's order.
    pub fn add(&mut self, topic: &str, json: &[u8]) -> Result<(), Error> {
        let inputs = &self.definition.inputs;
        let Some(first) = inputs.iter().position(|input| input.topic == topic) else {
            if self.definition.acknowledgements.as_deref() == Some(topic)
                && let Ok(Response::Acknowledgement(given)) = serde_json::from_slice(json)
                && inputs.iter().any(|input| input.title == given.source)
            {
                self.excursions.acknowledge(given);
            }
            return Ok(());
        };
        if inputs[first].has_alerts() {
            if let Ok(alert) = serde_json::from_slice::<Alert>(json)
                && self.selection.has(alert.node_group_id.as_deref(), alert.node_id.as_deref())
            {
                self.excursions.add(first, alert);
            }
            return Ok(());
        }
        let Ok(measurement) = Measurement::from_json(json) else { return Ok(()) };
        let input = match inputs[first].content {
            Content::Readings => inputs.iter().position(|input| input.title == measurement.name),
            _ => Some(first),
        };
        input.map_or(Ok(()), |input| self.add_value(input, measurement))
    }

    fn add_value(&mut self, input: usize, measurement: Measurement) -> Result<(), Error> {
        let effect = measurement.effect();
        let Measurement { timestamp: time, window, node_group_id: group, node_id: node, .. } = measurement;
        let start = window.filter(|window| window.end == time).map_or(time, |window| window.start);
        let moment = Value::moment_of(start, time);
        if !self.heard_in.holds(moment) || !self.selection.has(group.as_deref(), node.as_deref()) {
            return Ok(());
        }
        let heard = self.heard.entry((input, Key { group, node }));
        let heard = heard.or_insert_with(|| Heard { list: self.spool.add_list(), newest: time });
        heard.newest = heard.newest.max(time);
        let list = heard.list;
        let Some(effect) = effect.filter(|_| self.period.window.holds(moment)) else { return Ok(()) };
        let Some(unit) = self.number_of(measurement.unit) else { return Ok(()) };
        self.spool.push(list, Value { time, start, number: measurement.value, effect, unit })
    }

    /// None once a device that makes up units has used all numbers.
    fn number_of(&mut self, unit: Option<Name>) -> Option<u16> {
        let Some(unit) = unit else { return Some(0) };
        if let Some(number) = self.unit_numbers.get(&unit) {
            return Some(*number);
        }
        let number = u16::try_from(self.units.len()).ok()?;
        self.units.push(Some(unit.clone()));
        self.unit_numbers.insert(unit, number);
        Some(number)
    }

    pub fn finish(self) -> Result<Report, Error> {
        let Self {
            definition,
            period,
            now,
            kept_from,
            alerts_kept_from,
            heard,
            units,
            mut spool,
            excursions,
            ..
        } = self;
        let unheard = expected::unheard(&definition, period.window, heard.keys().map(|(_, key)| key));
        // The clock that dated the readings may be ahead of the caller's.
        let now = heard.values().map(|heard| heard.newest).fold(now, Timestamp::max);
        let mut lists = Vec::new();
        for ((input, key), Heard { list, newest }) in heard {
            let (group, node) = (key.group.as_deref(), key.node.as_deref());
            let start = period.window.start;
            if newest >= start || !definition.inventories.has_left(group, node, newest, start) {
                lists.push(List { input, key, number: list });
            }
        }
        lists.extend(unheard.into_iter().map(|(input, key)| List { input, key, number: spool.add_list() }));
        lists.sort_by(|one, other| one.input.cmp(&other.input).then_with(|| one.key.order(&other.key)));
        let has_more_excursions = excursions.has_more;
        let record = Record {
            definition,
            period,
            now,
            kept_from,
            alerts_kept_from,
            units,
            spool,
            has_more_excursions,
        };
        Report::new(record, &lists, excursions.finish())
    }
}
