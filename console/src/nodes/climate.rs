//! What each group's nodes read just now.

use std::collections::BTreeMap;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;
use swale_events::{Name, Timestamp};

use super::{Findings, NodeState, Nodes, Reading};

/// A quantity's states are told apart up to this many.
const MAX_STATES: usize = 8;

/// One group's.
#[derive(Default)]
pub(crate) struct Climate {
    pub(crate) sensors: SensorCount,
    pub(crate) quantities: Vec<Spread>,
}

#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub(crate) struct SensorCount {
    pub(crate) total: usize,
    /// Those whose state is `Heard`.
    pub(crate) well: usize,
}

/// A quantity's present readings in a group. One that is silent, bad, distrusted or wrongly dated is left out.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Spread {
    pub(crate) name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<Name>,
    /// Null if no reading stands.
    min: Option<f64>,
    max: Option<f64>,
    /// Of a quantity with states: how many nodes are in each.
    states: BTreeMap<Name, usize>,
}

impl Climate {
    fn spread_of(&mut self, reading: &Reading) -> &mut Spread {
        let known = self.quantities.iter().position(|spread| spread.name == reading.name);
        let index = known.unwrap_or_else(|| {
            let (name, unit) = (reading.name.clone(), reading.unit.clone());
            self.quantities.push(Spread { name, unit, min: None, max: None, states: BTreeMap::new() });
            self.quantities.len() - 1
        });
        &mut self.quantities[index]
    }
}

impl Spread {
    fn add(&mut self, Reading { value, state, .. }: &Reading) {
        self.min = Some(self.min.map_or(*value, |min| min.min(*value)));
        self.max = Some(self.max.map_or(*value, |max| max.max(*value)));
        if let Some(state) = state.as_deref()
            && (self.states.len() < MAX_STATES || self.states.contains_key(state))
        {
            *self.states.entry(state.into()).or_default() += 1;
        }
    }
}

impl Nodes {
    /// By group.
    pub(crate) fn climates(&self, now: Timestamp, findings: &Findings) -> HashMap<Name, Climate> {
        let mut climates = HashMap::<Name, Climate>::default();
        self.visit(now, findings, |key, readings, state| {
            let Some(group) = &key.0 else { return };
            let climate = climates.entry(group.clone()).or_default();
            climate.sensors.total += 1;
            climate.sensors.well += usize::from(state == NodeState::Heard);
            let deadline = self.deadline(key, now);
            let is_present = !matches!(state, NodeState::Silent | NodeState::WrongTime);
            for reading in readings {
                let spread = climate.spread_of(reading);
                let is_trusted = findings.distrust(key, &reading.name).is_none();
                let is_fresh = reading.behind(deadline).is_none();
                if is_present && is_trusted && is_fresh && reading.stands(readings, deadline) {
                    spread.add(reading);
                }
            }
        });
        climates
    }
}
