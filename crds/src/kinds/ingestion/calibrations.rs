//! What an Ingestion says of single sensors: calibrations and exclusions, which may have dates.
//!
//! A spec has their times as text, and the parameters as timestamps.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::Spec;
use crate::problem::{Problems, check_text};
use crate::schema;

/// A reading is converted to the quantity's unit, then scaled, and then the offset is added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Calibration<Time = Timestamp> {
    /// The node's ID. For a reading that a tag renames, it is the tag's `nodeId`.
    #[schemars(with = "schema::Text")]
    pub node_id: String,
    /// The node's group. By default any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Text>")]
    pub node_group_id: Option<String>,
    /// One of this Ingestion's quantities.
    #[schemars(with = "schema::Quantity")]
    pub quantity: String,
    /// The unit of this sensor's readings, if they name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Text>")]
    pub unit: Option<String>,
    /// What the value is multiplied by. By default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    /// What is added to the value, in the quantity's unit. By default 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<f64>,
    /// The first timestamp that it is for, such as 2026-06-01. With `from` or `until` it changes stored readings too.
    /// With neither, it holds for what arrives from now on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Time>")]
    pub from: Option<Time>,
    /// The first timestamp that it is no longer for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Time>")]
    pub until: Option<Time>,
}

/// Gives a node's readings the quality Bad, those that are stored too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exclusion<Time = Timestamp> {
    /// The node's ID. For a reading that a tag renames, it is the tag's `nodeId`.
    #[schemars(with = "schema::Text")]
    pub node_id: String,
    /// The node's group. By default any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Text>")]
    pub node_group_id: Option<String>,
    /// One of this Ingestion's quantities. By default all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Quantity>")]
    pub quantity: Option<String>,
    /// The first timestamp that it is for, such as 2026-06-01. By default the node's first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Time>")]
    pub from: Option<Time>,
    /// The first timestamp that it is no longer for. By default no end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Time>")]
    pub until: Option<Time>,
}

type Span = std::ops::Range<Timestamp>;

fn span(from: Option<Timestamp>, until: Option<Timestamp>) -> Span {
    from.unwrap_or(Timestamp::MIN)..until.unwrap_or(Timestamp::MAX)
}

impl Calibration {
    pub fn is_dated(&self) -> bool {
        self.from.is_some() || self.until.is_some()
    }

    pub fn span(&self) -> Span {
        span(self.from, self.until)
    }

    /// Sorted by this, a sensor's calibrations for one group come after those for any, and dated ones in order of time.
    fn order(&self) -> impl Ord + use<> {
        (self.quantity.clone(), self.node_id.clone(), self.node_group_id.clone(), self.is_dated(), self.from)
    }

    fn clashes_with(&self, later: &Self) -> bool {
        (&self.quantity, &self.node_id, &self.node_group_id, self.is_dated())
            == (&later.quantity, &later.node_id, &later.node_group_id, later.is_dated())
            && later.span().start < self.span().end
    }
}

impl Exclusion {
    pub fn span(&self) -> Span {
        span(self.from, self.until)
    }
}

impl Spec {
    pub(super) fn calibrations(&self, problems: &mut Problems) -> Vec<Calibration> {
        let mut all = Vec::new();
        for (index, given) in self.calibrations.iter().flatten().enumerate() {
            let field = |name: &str| format!("spec.calibrations[{index}].{name}");
            check_text(field("nodeId"), Some(&given.node_id), problems);
            check_text(field("nodeGroupId"), given.node_group_id.as_deref(), problems);
            check_text(field("unit"), given.unit.as_deref(), problems);
            self.check_listed(field("quantity"), &given.quantity, problems);
            let Some((from, until)) = dates(field, &given.from, &given.until, problems) else { continue };
            let Calibration { node_id, node_group_id, quantity, unit, scale, offset, .. } = given.clone();
            let mut one = Calibration { node_id, node_group_id, quantity, unit, scale, offset, from, until };
            // In a dated one these undo what the sensor's undated one says.
            if !one.is_dated() {
                one.scale.take_if(|by| *by == 1.0);
                one.offset.take_if(|by| *by == 0.0);
            }
            all.push((index, one));
        }
        all.sort_by_cached_key(|(_, one)| one.order());
        for ((other, earlier), (index, later)) in all.iter().zip(all.iter().skip(1)) {
            if !earlier.clashes_with(later) {
                continue;
            }
            let both = format!("{} has two calibrations of {}", later.node_id, later.quantity);
            if later.is_dated() {
                let message = format!(
                    "{both} whose times overlap, this and calibrations[{other}]; give the earlier an `until` that is no later than the other's `from`"
                );
                problems.invalid(format!("spec.calibrations[{index}].from"), message);
            } else {
                problems.invalid(
                    format!("spec.calibrations[{index}].nodeId"),
                    format!("{both}; merge them, or give one dates"),
                );
            }
        }
        all.into_iter().map(|(_, one)| one).collect()
    }

    pub(super) fn exclusions(&self, problems: &mut Problems) -> Vec<Exclusion> {
        let mut all = Vec::new();
        for (index, given) in self.exclusions.iter().flatten().enumerate() {
            let field = |name: &str| format!("spec.exclusions[{index}].{name}");
            check_text(field("nodeId"), Some(&given.node_id), problems);
            check_text(field("nodeGroupId"), given.node_group_id.as_deref(), problems);
            if let Some(quantity) = &given.quantity {
                self.check_listed(field("quantity"), quantity, problems);
            }
            let Some((from, until)) = dates(field, &given.from, &given.until, problems) else { continue };
            let Exclusion { node_id, node_group_id, quantity, .. } = given.clone();
            all.push(Exclusion { node_id, node_group_id, quantity, from, until });
        }
        all.sort();
        all.dedup();
        all
    }
}

/// None if either can't be read, or they are in the wrong order.
pub(crate) fn dates(
    field: impl Fn(&str) -> String,
    from: &Option<String>,
    until: &Option<String>,
    problems: &mut Problems,
) -> Option<(Option<Timestamp>, Option<Timestamp>)> {
    let from = problems.check(field("from"), from.as_deref().map(time).transpose());
    let until = problems.check(field("until"), until.as_deref().map(time).transpose());
    let (from, until) = (from?, until?);
    if span(from, until).is_empty() {
        let message = "must be later than `from`; it is the first moment that is left out, so for a whole day give the next";
        problems.invalid(field("until"), message);
        return None;
    }
    Some((from, until))
}

/// In UTC, unless it has an offset, or a zone in brackets.
pub(crate) fn time(text: &str) -> Result<Timestamp, String> {
    let exact = if text.ends_with(']') {
        text.parse::<jiff::Zoned>().map(|time| time.timestamp())
    } else {
        text.parse().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?))
    };
    // The parser also takes forms such as 20260601, which the CRD's rule doesn't.
    let exact = exact.ok().filter(|_| text.len() <= 64 && text.as_bytes().get(4) == Some(&b'-'));
    exact.map(Timestamp::from).ok_or_else(|| format!("`{text}` is no time; {}", schema::TIME))
}
