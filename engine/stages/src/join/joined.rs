//! One key's values at one timestamp, as an expression sees them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::tz::TimeZone;
use serde_json::json;
use swale_crds::inputs::{Inputs, Term};
use swale_crds::{Duration, GroupBy};
use swale_events::{Measurement, Name, Reason, Timestamp, Window};
use swale_expressions::Scope;

use super::histories::Sample;
use crate::key::Key;
use crate::output::Outbox;

/// What a stage's expressions may name, and what they do name.
pub(super) struct Vocabulary {
    pub(super) inputs: Inputs,
    /// By their places in the expressions.
    terms: Vec<Term>,
    used: Vec<Term>,
    zone: TimeZone,
    /// Whether the inputs join by equal timestamps alone. A value that has its key's newest timestamp is then in time.
    pub(super) is_plain: bool,
}

#[derive(Clone)]
pub(crate) struct Joined {
    pub(crate) key: Key,
    pub(crate) timestamp: Timestamp,
    pub(super) window: Option<Window>,
    /// A Threshold has asked for it. No value has brought it about.
    pub(crate) is_requested: bool,
    pub(super) samples: Vec<Sample>,
    pub(super) vocabulary: Rc<Vocabulary>,
    pub(super) has_compared_nan: Cell<bool>,
}

impl Vocabulary {
    pub(super) fn new(inputs: &Inputs, used: Vec<Term>, group_by: GroupBy) -> Self {
        let zone =
            inputs.time_zone.as_ref().map(|name| TimeZone::get(name).expect("the plan knows the zone"));
        let terms = inputs.terms().into_iter().map(|(_, term)| term).collect();
        let is_plain = inputs.tolerance == Duration::ZERO
            && inputs.variables.iter().all(|variable| !variable.is_held() && variable.group_by == group_by);
        Self { inputs: inputs.clone(), terms, used, zone: zone.unwrap_or(TimeZone::UTC), is_plain }
    }

    pub(super) fn looks_back(&self, variable: usize) -> bool {
        self.used.iter().any(|term| [Term::Previous(variable), Term::Elapsed(variable)].contains(term))
    }
}

impl Joined {
    pub(crate) fn value(&self, variable: usize) -> f64 {
        self.samples[variable].present.value
    }

    /// Each variable's name and value.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, f64)> {
        let names = self.vocabulary.inputs.variables.iter().map(|variable| variable.name.as_str());
        names.zip(self.samples.iter().map(|sample| sample.present.value))
    }

    pub(crate) fn with_value(&self, variable: usize, value: f64) -> Self {
        let mut changed = self.clone();
        changed.samples[variable].present.value = value;
        changed
    }

    /// Whether one of its new values ends a time in which its held input had none in force.
    pub(crate) fn follows_lapse(&self) -> bool {
        self.vocabulary.inputs.variables.iter().zip(&self.samples).any(
            |(variable, Sample { present, previous })| {
                let gap = previous.map_or(0, |previous| present.timestamp - previous.timestamp);
                present.timestamp == self.timestamp
                    && variable.otherwise.is_none()
                    && variable.hold.is_some_and(|hold| gap > hold.millis())
            },
        )
    }

    /// The timestamp of its newest value that is not held. A change of a Schedule is no sign that a sensor is alive.
    pub(crate) fn last_heard(&self) -> Timestamp {
        let samples = self.vocabulary.inputs.variables.iter().zip(&self.samples);
        let fresh = samples.filter(|(variable, _)| !variable.is_held());
        fresh.map(|(_, sample)| sample.present.timestamp).max().unwrap_or(self.timestamp)
    }

    /// Whether an input that is always in force has said that it has no value.
    pub(crate) fn has_void_input(&self) -> bool {
        self.samples.iter().any(|sample| sample.present.value.is_nan())
    }

    pub(crate) fn has_compared_nan(&self) -> bool {
        self.has_compared_nan.get()
    }

    /// A result for its key and timestamp.
    pub(crate) fn measurement(&self, name: &str, value: f64, received_at: Timestamp) -> Measurement {
        Measurement {
            name: Name::from(name),
            value,
            node_id: self.key.node.clone(),
            node_group_id: self.key.group.clone(),
            timestamp: self.timestamp,
            received_at,
            window: self.window,
            ..Measurement::default()
        }
    }

    /// Writes a dead letter, whose message ends with the inputs' values.
    pub(crate) fn reject(&self, reason: Reason, message: &str, out: &mut Outbox<'_>) {
        let (Key { group, node }, inputs) = (&self.key, BTreeMap::from_iter(self.values()));
        let original =
            json!({"nodeGroupId": group, "nodeId": node, "timestamp": self.timestamp, "inputs": inputs});
        let message = format!("{message} for {}", original["inputs"]);
        out.reject(reason, &message, group.as_deref(), original.to_string().as_bytes());
    }

    /// The name of a constant that the expressions use, and that has no value for this key.
    pub(super) fn missing_constant(&self) -> Option<&String> {
        self.vocabulary.used.iter().find_map(|term| match term {
            Term::Constant(nth) if self.constant(*nth).is_none() => {
                self.vocabulary.inputs.constants.keys().nth(*nth)
            }
            _ => None,
        })
    }

    fn constant(&self, nth: usize) -> Option<f64> {
        let values = self.vocabulary.inputs.constants.values().nth(nth)?;
        let of_group = || values.get(self.key.group.as_deref()?);
        values.get(&self.key.path()).or_else(of_group).or_else(|| values.get("*")).copied()
    }

    /// None where a value is not to be had, which the expression takes as NaN.
    fn term(&self, term: Term) -> Option<f64> {
        let local = || Some(self.vocabulary.zone.to_datetime(self.timestamp.civil()?));
        Some(match term {
            Term::Value(nth) => self.value(nth),
            Term::Previous(nth) => self.samples[nth].previous?.value,
            Term::Elapsed(nth) => {
                let Sample { present, previous } = self.samples[nth];
                (present.timestamp - previous?.timestamp) as f64 / 1e3
            }
            Term::Constant(nth) => self.constant(nth)?,
            Term::Hour => {
                local()?.time().duration_since(jiff::civil::Time::midnight()).as_secs_f64() / 3_600.0
            }
            Term::Weekday => local()?.weekday().to_monday_one_offset().into(),
            Term::DayOfYear => local()?.day_of_year().into(),
            Term::SunElevation => self.vocabulary.inputs.location?.sun_elevation(self.timestamp)?,
        })
    }
}

impl Scope for Joined {
    fn number(&self, place: usize) -> f64 {
        self.term(self.vocabulary.terms[place]).unwrap_or(f64::NAN)
    }

    fn text(&self, place: usize) -> &str {
        [&self.key.node, &self.key.group][place].as_deref().unwrap_or_default()
    }

    fn compared_nan(&self) {
        self.has_compared_nan.set(true);
    }
}
