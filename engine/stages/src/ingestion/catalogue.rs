//! What a reading's name means: its quantity, perhaps its node, and perhaps its unit.

use std::cmp::Reverse;

use foldhash::HashMap;
use swale_crds::Glob;
use swale_crds::ingestion::Parameters;
use swale_events::{Name, Reading, Telemetry};
use swale_units::{Certainty, Conversion, Split, splits};

use super::memo::Memo;
use super::quantity::Quantity;

pub struct Catalogue {
    quantities: Vec<Quantity>,
    /// Names, plain aliases and tags, in lower case: each one's quantity, and for a tag its node.
    exact: HashMap<Name, (usize, Option<Name>)>,
    /// The longest first, as that says the most.
    patterns: Vec<(Glob, usize)>,
    elsewhere: Vec<Glob>,
    matches: Memo<Option<Match>>,
}

#[derive(Clone)]
pub(super) struct Match {
    quantity: usize,
    pub(super) node_id: Option<Name>,
    /// The one in the name.
    pub(super) unit: Option<Name>,
    pub(super) is_by_pattern: bool,
}

/// How an Ingestion takes the readings of one name, for a run's summary.
pub struct Usage {
    pub quantity: Name,
    /// The node that a tag gives them.
    pub node_id: Option<Name>,
    /// The unit that they are taken to be in, and the quantity's.
    pub units: [Option<Name>; 2],
    /// What stands in a unit's place in the name, and was not taken for one.
    pub passed_over: Option<Name>,
}

impl Catalogue {
    pub fn new(parameters: &Parameters) -> Self {
        let (mut exact, mut patterns) = (HashMap::default(), Vec::new());
        for (index, quantity) in parameters.quantities.iter().enumerate() {
            for name in quantity.aliases.iter().chain([&quantity.name]) {
                if name.contains('*') {
                    patterns.push((name, index));
                } else {
                    exact.insert(name.into(), (index, None));
                }
            }
        }
        for tag in &parameters.tags {
            let index = parameters.quantities.iter().position(|quantity| quantity.name == tag.quantity);
            exact.extend(
                index.map(|index| (Name::from(&tag.tag), (index, tag.node_id.as_ref().map(Name::from)))),
            );
        }
        patterns.sort_by_key(|(pattern, _)| Reverse(pattern.len()));
        Self {
            quantities: parameters.quantities.iter().map(|one| Quantity::new(one, parameters)).collect(),
            exact,
            matches: Memo::default(),
            patterns: patterns.into_iter().map(|(pattern, index)| (Glob::new(pattern), index)).collect(),
            elsewhere: parameters.known_elsewhere.iter().map(|name| Glob::new(name)).collect(),
        }
    }

    pub(super) fn meaning(&self, name: &str, label: Option<&str>) -> Option<(&Quantity, Match)> {
        let find = |name| self.matches.get(name, || self.find(name));
        let mut found = find(name).or_else(|| find(label?))?;
        let quantity = &self.quantities[found.quantity];
        if let (Some(label), None) = (label, &found.unit) {
            found.unit =
                find(label).filter(|other| other.quantity == found.quantity).and_then(|other| other.unit);
        }
        Some((quantity, found))
    }

    /// The node and the quantity of each of an upload's readings that has a known name.
    pub(crate) fn sensors_in<'a>(&'a self, upload: &'a Telemetry) -> impl Iterator<Item = (Name, &'a Name)> {
        let numbers = upload.measurements.iter().map(|reading| (&reading.name, &reading.label));
        let names = numbers.chain(upload.states.iter().map(|state| (&state.name, &state.label)));
        let known = names.filter_map(|(name, label)| self.meaning(name, label.as_deref()));
        known.map(|(quantity, found)| {
            (found.node_id.unwrap_or_else(|| upload.node_id.clone()), &quantity.name)
        })
    }

    /// Tries the whole name, and then what is left of it without each part that may be a unit.
    fn find(&self, name: &str) -> Option<Match> {
        let is_unit_of = |split: &Split<'_>, found: &Match| match split.certainty {
            Certainty::Sure => true,
            Certainty::IfItFits => self.quantities[found.quantity].conversion(split.unit).is_some(),
            Certainty::Doubtful => false,
        };
        let Some(found) = self.look_up(name) else {
            return splits(name).find_map(|split| {
                let found = self.look_up(split.name).filter(|found| is_unit_of(&split, found))?;
                Some(Match { unit: Some(split.unit.into()), ..found })
            });
        };
        // A quantity's own name says nothing of a reading's unit: `rain_in` may be kept in millimetres.
        let quantity = &self.quantities[found.quantity];
        let fits = |split: &Split<'_>| is_unit_of(split, &found) && quantity.conversion(split.unit).is_some();
        let unit = splits(name).find(fits).filter(|_| !quantity.name.eq_ignore_ascii_case(name));
        Some(Match { unit: unit.map(|split| split.unit.into()), ..found })
    }

    fn look_up(&self, name: &str) -> Option<Match> {
        let name = name.to_lowercase();
        let exact = self.exact.get(&*name).cloned();
        let by_pattern = || Some((self.patterns.iter().find(|(pattern, _)| pattern.matches(&name))?.1, None));
        let is_by_pattern = exact.is_none();
        exact.or_else(by_pattern).map(|(quantity, node_id)| Match {
            quantity,
            node_id,
            unit: None,
            is_by_pattern,
        })
    }

    pub(super) fn is_known_elsewhere(&self, reading: &Reading) -> bool {
        let whole = [&reading.name].into_iter().chain(&reading.label).map(Name::as_str);
        let mut names = whole.flat_map(|name| [name].into_iter().chain(splits(name).map(|split| split.name)));
        !self.elsewhere.is_empty()
            && names.any(|name| self.elsewhere.iter().any(|pattern| pattern.matches(&name.to_lowercase())))
    }

    /// None if the Ingestion doesn't take such readings. With `is_state`, the reading stands for a word.
    pub fn usage(&self, reading: &Reading, is_state: bool, group: &str, node: &str) -> Option<Usage> {
        let (quantity, found) = self.meaning(&reading.name, reading.label.as_deref())?;
        if is_state && found.is_by_pattern && !quantity.expects_states() {
            return None;
        }
        let unit =
            quantity.unit_of(reading, found.unit.as_deref(), group, found.node_id.as_deref().unwrap_or(node));
        let matters = |split: &Split<'_>| match quantity.conversion(split.unit) {
            Some(conversion) => conversion != Conversion::NONE,
            None => split.is_set_apart || split.certainty == Certainty::Sure,
        };
        let names = [&reading.name].into_iter().chain(&reading.label);
        let is_assumed = unit.is_none() && quantity.unit.is_some() && !is_state;
        let passed_over = names.flat_map(|name| splits(name)).find(matters).filter(|_| is_assumed);
        Some(Usage {
            quantity: quantity.name.clone(),
            units: [unit.map(Name::from), quantity.unit.clone()],
            passed_over: passed_over.map(|split| split.unit.into()),
            node_id: found.node_id,
        })
    }
}
