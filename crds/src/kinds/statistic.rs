//! What a WindowedStatistic computes from the readings in a window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_expressions::{Compiled, Names};

use crate::input::on_one_line;
use crate::{Duration, Quantity};

pub(super) const DEFAULT_PER: Duration = Duration::from_seconds(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Statistic {
    Mean,
    Min,
    Max,
    Sum,
    Count,
    StandardDeviation,
    Median,
    Increase,
    Integral,
    TimeMean,
    CircularMean,
    First,
    Last,
}

impl Statistic {
    /// Whether a reading counts by the one before or after it, so that each node must be computed apart.
    pub fn is_sequential(self) -> bool {
        self == Self::Increase || self.needs_hold()
    }

    pub(super) fn needs_hold(self) -> bool {
        matches!(self, Self::Integral | Self::TimeMean)
    }
}

/// The fields that say how readings count, and what the result is called. A WindowedAverage has none of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Duration>,
    /// Only an Integral has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<Duration>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub minimum_coverage: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

impl Options {
    /// `of`, whose number is `value`, and whose texts are `nodeId` and `nodeGroupId`.
    pub fn compile(&self) -> Result<Option<Compiled<f64>>, String> {
        let names = Names {
            numbers: vec!["value".into()],
            texts: vec!["nodeId".into(), "nodeGroupId".into()],
            ..Names::default()
        };
        self.of.as_ref().map(|source| names.number_or_condition(source)).transpose()
    }

    /// For an ID, each with its default.
    pub(super) fn others(&self) -> [(&'static str, Value, Value); 6] {
        [
            ("of", json!(self.of), Value::Null),
            ("hold", json!(self.hold.map(Duration::millis)), Value::Null),
            ("per", json!(self.per.unwrap_or(DEFAULT_PER).millis()), json!(DEFAULT_PER.millis())),
            ("minimumCoverage", json!(self.minimum_coverage), json!(0.0)),
            ("name", json!(self.name), Value::Null),
            ("unit", json!(self.unit), Value::Null),
        ]
    }

    /// For a sentence: what goes before the readings, and what goes at the end.
    pub(super) fn describe(&self) -> (String, String) {
        let ends = [
            self.per.map(|per| format!(", per {per}")),
            self.hold.map(|hold| format!(", holding each value for up to {hold}")),
            (self.minimum_coverage > 0.0)
                .then(|| format!(", if coverage is at least {}", self.minimum_coverage)),
            self.name.as_ref().map(|name| format!(", as {name}")),
        ];
        let of = self.of.as_ref().map(|source| format!("`{}` over ", on_one_line(source)));
        (of.unwrap_or_default(), ends.into_iter().flatten().collect())
    }
}
