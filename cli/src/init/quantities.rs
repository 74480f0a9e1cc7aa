//! A quantity for each of a recording's columns.

use std::collections::HashSet;

use itertools::Itertools;
use swale_events::{Name, State};
use swale_standalone::{Column, Columns};
use swale_units::{Certainty, Converter, Split, is_known, split_label, splits};

use super::error_values;
use super::meaning::{Heading, Meaning};
use super::profile::{Profile, Profiles};

/// Leaves room for a number that makes it unique.
const MAX_NAME_BYTES: usize = 36;

pub(super) struct Quantity {
    pub(super) name: String,
    pub(super) alias: Option<Name>,
    pub(super) unit: Option<Name>,
    pub(super) values: Values,
}

pub(super) enum Values {
    Numbers { meaning: Meaning, missing: Vec<f64> },
    OnAndOff,
    Words(Vec<Name>),
}

pub(super) fn of(columns: &Columns, profiles: &Profiles) -> Vec<Quantity> {
    let lower = |column: &&Column| column.sample.name.to_lowercase().to_string();
    let columns: Vec<_> = columns.iter().sorted_by_key(|column| column.is_state()).unique_by(lower).collect();
    // A name or an alias may mean only one quantity.
    let mut used: HashSet<_> = columns.iter().map(lower).collect();
    let quantity = |column: &&Column| {
        let header = &column.sample.name;
        let (label, in_header) = split_label(header)
            .or_else(|| likely_split(header))
            .map_or((header.as_str(), None), |(label, unit)| (label, Some(unit)));
        let (plain, own) = (plain_name(label), lower(column));
        let mut names = [plain.clone()].into_iter().chain((2..).map(|nth| format!("{plain}_{nth}")));
        let name = names.find(|name| *name == own || used.insert(name.clone())).unwrap_or_default();
        let unit = column.sample.unit.as_deref().or(in_header).filter(|unit| is_known(unit));
        let heading = Heading::new(label, unit);
        Quantity {
            alias: (name != own).then(|| header.clone()),
            name,
            unit: unit.map(Name::from),
            values: values(column, &heading, profiles.get(own.as_str()).unwrap_or(&Profile::default())),
        }
    };
    columns.iter().map(quantity).collect()
}

/// Such as `wind_km_h`. One letter is too often a channel, and `min` a statistic.
fn likely_split(header: &str) -> Option<(&str, &str)> {
    let is_likely = |Split { unit, certainty, .. }: &Split<'_>| {
        let is_of = |other| Converter::to(other).from(unit).is_some();
        *certainty == Certainty::IfItFits
            && is_known(unit)
            && !is_of("min")
            && (unit.len() > 1 || is_of("kelvin"))
    };
    splits(header).find(is_likely).map(|split| (split.name, split.unit))
}

fn values(column: &Column, heading: &Heading<'_>, profile: &Profile) -> Values {
    match &column.words[..] {
        [] => Values::Numbers {
            meaning: Meaning::of(heading, profile),
            missing: error_values::of(heading, profile),
        },
        words if words.iter().all(|word| State::binary(word).is_some()) => Values::OnAndOff,
        words => Values::Words(words.iter().unique_by(|word| word.to_lowercase()).cloned().collect()),
    }
}

/// Of a-z, 0-9 and _, starting with a letter.
fn plain_name(label: &str) -> String {
    let ascii = deunicode::deunicode(label).to_lowercase();
    let mut name =
        ascii.split(|one: char| !one.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("_");
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "column_");
    }
    name.truncate(MAX_NAME_BYTES);
    name.trim_end_matches('_').into()
}

impl Quantity {
    /// Whether the manifests take it. Any other is there as a comment.
    pub(super) fn is_taken(&self) -> bool {
        !matches!(self.values, Values::Words(_) | Values::Numbers { meaning: Meaning::Label, .. })
    }

    /// The daily statistics that make sense for it, each with a word for a comment.
    pub(super) fn statistics(&self) -> &'static [(&'static str, &'static str)] {
        const ALL: [(&str, &str); 3] = [("Min", "lowest"), ("Max", "highest"), ("Mean", "mean")];
        match self.values {
            Values::Numbers { meaning: Meaning::Counter, .. } => &[("Increase", "rise of the counter")],
            // The mean of 350° and 10° is not 180°, and neither is the higher.
            Values::Numbers { meaning: Meaning::Direction, .. } => &[("CircularMean", "mean")],
            Values::OnAndOff => &ALL[..2],
            _ => &ALL,
        }
    }
}
