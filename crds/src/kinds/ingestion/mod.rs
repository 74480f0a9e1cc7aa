//! Turns what devices send into measurements of known quantities.

mod calibrations;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_events::limits::WORD_BYTES;

pub use self::calibrations::{Calibration, Exclusion};
pub(crate) use self::calibrations::{dates, time};
use crate::input::in_words;
use crate::plan::{Draft, Upstreams};
use crate::problem::{Problems, check_text};
use crate::spelling::did_you_mean;
use crate::{Duration, Identity, Input, MicroserviceId, Quantity, Runtime, Stage, schema, telemetry_topic};

/// Of `maxClockSkew`.
pub const DEFAULT_SKEW: Duration = Duration::from_seconds(60);

pub(super) const MAX_QUANTITIES: usize = 200;
const MAX_ALIASES: usize = 32;
const MAX_STATES: usize = 64;
/// Of tags, of calibrations, and of exclusions.
const MAX_ENTRIES: usize = 2_000;

// Building a map fails on a repeated key, which finds one without comparing each pair.
const RULES: [(&str, &str); 6] = [
    (
        "[self.quantities.transformMapEntry(i, q, has(q.aliases), q.aliases.transformMapEntry(j, a, {a.lowerAscii(): i}))]\
         .all(known, self.quantities.all(i, q, known[?q.name].orValue(i) == i)) \
         && size(self.quantities.transformMapEntry(i, q, {q.name: 0})) >= 0",
        "a name or an alias can mean only one quantity, and is listed once, in any letter case",
    ),
    (
        "!has(self.tags) || size(self.tags.transformMapEntry(i, t, {t.tag.lowerAscii(): 0})) >= 0",
        "a tag is listed twice; remove one",
    ),
    (
        "!has(self.calibrations) || size(self.calibrations.transformMapEntry(i, c, !has(c.from) && !has(c.until), \
         {c.quantity + '\\n' + c.nodeId + '\\n' + (has(c.nodeGroupId) ? c.nodeGroupId : ''): 0})) >= 0",
        "a node has two calibrations of one quantity; merge them, or give one dates",
    ),
    (
        "!has(self.tags) || [self.quantities.transformMapEntry(i, q, {q.name: 0})]\
         .all(known, self.tags.all(t, known[?t.quantity].hasValue()))",
        "a tag's quantity is not in spec.quantities; add it there",
    ),
    (
        "!has(self.calibrations) || [self.quantities.transformMapEntry(i, q, {q.name: 0})]\
         .all(known, self.calibrations.all(c, known[?c.quantity].hasValue()))",
        "a calibration's quantity is not in spec.quantities; add it there",
    ),
    (
        "!has(self.exclusions) || [self.quantities.transformMapEntry(i, q, {q.name: 0})]\
         .all(known, self.exclusions.all(e, !has(e.quantity) || known[?e.quantity].hasValue()))",
        "an exclusion's quantity is not in spec.quantities; add it there",
    ),
];
const RANGE_RULE: (&str, &str) =
    ("!has(self.min) || !has(self.max) || self.min <= self.max", "min is above max; swap them");

/// Which quantities to accept, and how to read them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Ingestion",
        shortname = "ingest",
        namespaced,
        status = "crate::Status",
        doc = "Turns what devices send into measurements: named, converted and checked."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// The quantities to accept. No other Ingestion in the namespace may have any of them.
    #[schemars(length(min = 1, max = MAX_QUANTITIES))]
    quantities: Vec<Accepted>,
    /// A plant's tag names, each mapped to a quantity and an asset.
    #[schemars(length(max = MAX_ENTRIES))]
    tags: Option<Vec<Tag>>,
    /// Corrections for single sensors. A value is converted to the quantity's unit, multiplied by `scale`, and then
    /// `offset` is added.
    #[schemars(length(max = MAX_ENTRIES))]
    calibrations: Option<Vec<Calibration<String>>>,
    /// Readings that are not to be used. They get the quality `Bad`.
    #[schemars(length(max = MAX_ENTRIES))]
    exclusions: Option<Vec<Exclusion<String>>>,
    /// What becomes of readings that no Ingestion knows: `Discard` only counts them, and `Keep` stores them as dead
    /// letters. By default Discard.
    unknown_quantities: Option<UnknownQuantities>,
    /// How far ahead a device's clock may be before its readings are refused. By default 1m.
    #[schemars(with = "Option<schema::Duration>")]
    max_clock_skew: Option<String>,
    /// Drops a reading that has the name and value of its node's last, if that is this recent. It is for radios that
    /// send each message several times. By default none.
    #[schemars(with = "Option<schema::Duration>")]
    drop_repeats: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

/// A quantity, and how its readings are recognised and checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    /// The quantity's name: up to 40 of a-z, 0-9 and `_`, starting with a letter.
    #[schemars(with = "schema::Quantity")]
    pub name: String,
    /// Readings are converted to this unit, and one that names no unit is taken to be in it. It may be any text, but
    /// only known units convert.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Text>")]
    pub unit: Option<String>,
    /// Other names under which devices send it, in any letter case. `*` stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<schema::Text>", length(max = MAX_ALIASES))]
    pub aliases: Vec<String>,
    /// Values by which a logger says that it has no reading. They are compared before conversion.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_values: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
    /// The number for each word that a device may send, such as `{open: 1, closed: 0}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = MAX_STATES))]
    pub states: BTreeMap<String, f64>,
}

/// The plausible values, limits included. A reading outside them is stored with the quality `OutOfRange`, and counts in
/// no figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&[RANGE_RULE])))]
pub struct Range {
    /// The lowest, in the quantity's unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The highest, in the quantity's unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

/// A name that stands for one quantity of one asset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tag {
    /// The name under which the reading comes, in any letter case.
    #[schemars(with = "schema::Text")]
    pub tag: String,
    /// One of this Ingestion's quantities.
    #[schemars(with = "schema::Quantity")]
    pub quantity: String,
    /// The node that the reading is then of. By default the one that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Text>")]
    pub node_id: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UnknownQuantities {
    #[default]
    Discard,
    Keep,
}

/// Every list is sorted, and every name that is matched in any letter case is in lower case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub quantities: Vec<Accepted>,
    pub tags: Vec<Tag>,
    pub calibrations: Vec<Calibration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclusions: Vec<Exclusion>,
    pub unknown_quantities: UnknownQuantities,
    pub max_clock_skew: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drop_repeats: Option<Duration>,
    /// The names and patterns that other Ingestions accept, which are therefore not unknown.
    pub known_elsewhere: BTreeSet<String>,
    /// Every Ingestion reads the same topic, and only one reports a record that none can decode.
    pub reports_undecodable: bool,
}

impl super::Spec for Spec {
    fn listed_quantities(&self) -> Vec<&str> {
        self.quantities.iter().map(|one| one.name.as_str()).collect()
    }

    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let (quantities, tags) = (self.quantities(problems), self.tags(problems));
        let (calibrations, exclusions) = (self.calibrations(problems), self.exclusions(problems));
        problems.at_most("spec.quantities", self.quantities.len(), MAX_QUANTITIES);
        problems.at_most("spec.tags", self.tags.as_ref().map_or(0, Vec::len), MAX_ENTRIES);
        problems.at_most("spec.calibrations", self.calibrations.as_ref().map_or(0, Vec::len), MAX_ENTRIES);
        problems.at_most("spec.exclusions", self.exclusions.as_ref().map_or(0, Vec::len), MAX_ENTRIES);
        let skew = self.max_clock_skew.as_deref().map_or(Ok(DEFAULT_SKEW), str::parse);
        let max_clock_skew = problems.check("spec.maxClockSkew", skew)?;
        let drop_repeats =
            self.drop_repeats.as_ref().and_then(|text| problems.check("spec.dropRepeats", text.parse()));
        let unknown_quantities = self.unknown_quantities.unwrap_or_default();

        let names: Vec<&str> = quantities.iter().map(|quantity| quantity.name.as_str()).collect();
        let bare: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        let microservice_id = MicroserviceId::new(
            format!("ingest_{}", names.join("_")),
            &[
                ("quantities", json!(quantities), json!(bare)),
                ("tags", json!(tags), json!([])),
                ("calibrations", json!(calibrations), json!([])),
                ("unknownQuantities", json!(unknown_quantities), json!(UnknownQuantities::default())),
                ("maxClockSkew", json!(max_clock_skew.millis()), json!(DEFAULT_SKEW.millis())),
                ("dropRepeats", json!(drop_repeats.map(Duration::millis)), json!(null)),
                ("exclusions", json!(exclusions), json!([])),
            ],
        );
        Some(Draft {
            microservice_id,
            parameters: super::Parameters::Ingestion(Parameters {
                quantities,
                tags,
                calibrations,
                exclusions,
                unknown_quantities,
                max_clock_skew,
                drop_repeats,
                known_elsewhere: BTreeSet::new(),
                reports_undecodable: true,
            }),
            inputs: vec![Input { topic: telemetry_topic(upstreams.topic_prefix), upstream: None }],
            routes: vec![vec![swale_events::topics::MEASUREMENTS.into()]],
            gives_notices: false,
            single_task: false,
            identity: Identity::Name,
        })
    }
}

impl Spec {
    fn quantities(&self, problems: &mut Problems) -> Vec<Accepted> {
        if self.quantities.is_empty() {
            problems.invalid("spec.quantities", "is empty; name at least one");
        }
        let mut by_name = BTreeMap::new();
        let mut meanings: BTreeMap<String, &str> =
            self.quantities.iter().map(|quantity| (quantity.name.clone(), quantity.name.as_str())).collect();
        for (index, given) in self.quantities.iter().enumerate() {
            let field = |name: &str| format!("spec.quantities[{index}].{name}");
            let Some(name) = problems.check(field("name"), given.name.parse::<Quantity>()) else { continue };
            check_text(field("unit"), given.unit.as_deref(), problems);
            problems.at_most(field("aliases"), given.aliases.len(), MAX_ALIASES);
            let mut seen = BTreeSet::new();
            for alias in &given.aliases {
                if !seen.insert(alias.to_lowercase()) {
                    problems.invalid(
                        field("aliases"),
                        format!("`{alias}` is listed twice, as letter case doesn't count; remove one"),
                    );
                }
                check_text(field("aliases"), Some(alias), problems);
                let meaning = *meanings.entry(alias.to_lowercase()).or_insert(&given.name);
                if meaning != given.name {
                    problems
                        .invalid(field("aliases"), format!("`{alias}` already means {meaning}; remove one"));
                }
            }
            given.check_states(&field("states"), problems);
            if let Some(Range { min: Some(min), max: Some(max) }) = given.range
                && min > max
            {
                problems.invalid(field("range"), format!("min ({min}) is above max ({max}); swap them"));
            }
            if by_name.insert(name, given.normalized()).is_some() {
                problems.invalid(field("name"), format!("{} is listed twice; merge the two", given.name));
            }
        }
        by_name.into_values().collect()
    }

    fn tags(&self, problems: &mut Problems) -> Vec<Tag> {
        let mut by_name = BTreeMap::new();
        for (index, tag) in self.tags.iter().flatten().enumerate() {
            let field = |name: &str| format!("spec.tags[{index}].{name}");
            check_text(field("tag"), Some(&tag.tag), problems);
            check_text(field("nodeId"), tag.node_id.as_deref(), problems);
            self.check_listed(field("quantity"), &tag.quantity, problems);
            let name = tag.tag.to_lowercase();
            if by_name.insert(name.clone(), Tag { tag: name, ..tag.clone() }).is_some() {
                problems.invalid(field("tag"), format!("`{}` is listed twice; remove one", tag.tag));
            }
        }
        by_name.into_values().collect()
    }

    fn check_listed(&self, field: String, quantity: &str, problems: &mut Problems) {
        if !self.quantities.iter().any(|listed| listed.name == quantity) {
            problems.invalid(field, format!("`{quantity}` is not in spec.quantities; add it there"));
        }
    }
}

impl Accepted {
    /// The one form of all that mean the same, so that they have one ID.
    fn normalized(&self) -> Self {
        let aliases: BTreeSet<String> = self.aliases.iter().map(|alias| alias.to_lowercase()).collect();
        let mut missing_values = self.missing_values.clone();
        missing_values.sort_by(f64::total_cmp);
        missing_values.dedup();
        let range = self.range.filter(|range| *range != Range::default());
        let states = self.states.iter().map(|(word, value)| (word.trim().to_lowercase(), *value)).collect();
        Self { aliases: aliases.into_iter().collect(), missing_values, range, states, ..self.clone() }
    }

    fn check_states(&self, field: &str, problems: &mut Problems) {
        problems.at_most(field, self.states.len(), MAX_STATES);
        let is_distinct = self.normalized().states.len() == self.states.len();
        problems.require(
            is_distinct,
            field,
            "a word is listed twice, as letter case doesn't count; remove one",
        );
        for word in self.states.keys() {
            let is_word = (1..=WORD_BYTES).contains(&word.trim().len()) && word.parse::<f64>().is_err();
            problems.require(
                is_word,
                field,
                &format!("`{word}` must be a word of 1 to {WORD_BYTES} bytes, and no number"),
            );
        }
    }
}

impl super::Computation for Parameters {
    fn claimed_quantities(&self) -> BTreeSet<&str> {
        self.quantities.iter().map(|one| one.name.as_str()).collect()
    }

    fn summarize(&self, _: &Stage, summary: &mut crate::ResourceSummary) {
        summary.accepted.clone_from(&self.quantities);
    }

    fn warnings(&self) -> Vec<String> {
        let units =
            self.quantities.iter().map(|one| &one.unit).chain(self.calibrations.iter().map(|one| &one.unit));
        let unknown: BTreeSet<_> = units.flatten().filter(|unit| !swale_units::is_known(unit)).collect();
        let warning = |unit: &String| {
            let advice = did_you_mean(unit, swale_units::names());
            format!(
                "`{unit}` is no unit that Swale knows, so only readings with that very unit, or with none, are taken{advice}"
            )
        };
        unknown.into_iter().map(warning).collect()
    }

    fn describe(&self) -> String {
        let quantities = self.quantities.iter().map(|quantity| match &quantity.unit {
            Some(unit) => format!("{} (in {unit})", quantity.name),
            None => quantity.name.clone(),
        });
        format!("Takes {} from what devices send.", in_words(quantities))
    }
}

impl Parameters {
    fn names(&self) -> impl Iterator<Item = &String> {
        let quantities = self.quantities.iter().flat_map(|one| [&one.name].into_iter().chain(&one.aliases));
        quantities.chain(self.tags.iter().map(|tag| &tag.tag))
    }
}

/// Sees to it that of several Ingestions, oldest first, only one writes any given dead letter.
pub(crate) fn share_refusals<'a>(stages: impl Iterator<Item = &'a mut Stage>) {
    let mut ingestions: Vec<&mut Parameters> = stages
        .filter_map(|stage| match &mut stage.parameters {
            super::Parameters::Ingestion(ingestion) => Some(ingestion),
            _ => None,
        })
        .collect();
    let keeper = ingestions.iter().position(|one| one.unknown_quantities == UnknownQuantities::Keep);
    let others = ingestions.iter().enumerate().filter(|(index, _)| Some(*index) != keeper);
    let known_elsewhere: BTreeSet<String> = others.flat_map(|(_, other)| other.names()).cloned().collect();
    for (index, ingestion) in ingestions.iter_mut().enumerate() {
        ingestion.reports_undecodable = index == 0;
        if Some(index) == keeper {
            ingestion.known_elsewhere.clone_from(&known_elsewhere);
        } else {
            ingestion.unknown_quantities = UnknownQuantities::Discard;
        }
    }
}
