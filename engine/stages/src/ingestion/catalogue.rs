//! What a reading's name means: its quantity, perhaps its node, and perhaps its unit.

use std::cmp::Reverse;
use std::rc::Rc;

use foldhash::HashMap;
use swale_crds::Glob;
use swale_crds::ingestion::Parameters;
use swale_events::{Name, Reading, Telemetry};
use swale_units::{
    Certainty, Conversion, Split, factor_in, is_known, is_only_a_unit, splits, unconverted_unit_in,
};

use super::calibrations::Adjustment;
use super::quantity::Quantity;
use crate::conversions::Conversions;
use crate::memo::Memo;

pub struct Catalogue {
    quantities: Vec<Quantity>,
    /// Names, plain aliases and tags, in lower case: each one's quantity, and for a tag its node.
    exact: HashMap<Name, (usize, Option<Name>)>,
    /// The longest first, as that says the most.
    patterns: Vec<(Glob, usize)>,
    /// For each pattern: what follows its `*` if that is its only one and comes first, and its quantity.
    endings: Vec<(Option<Name>, usize)>,
    elsewhere: Vec<Glob>,
    matches: Memo<Option<Rc<Match>>>,
    conversions: Conversions,
}

#[derive(Clone)]
pub(super) struct Match {
    quantity: usize,
    pub(super) node_id: Option<Name>,
    /// The one in the name.
    pub(super) unit: Option<Name>,
    /// Text in the name that may be a unit, and is not understood as one.
    pub(super) doubt: Option<Box<str>>,
    pub(super) is_by_pattern: bool,
}

/// How an Ingestion takes the readings of one name, for a run's summary.
pub struct Usage {
    pub quantity: Name,
    /// The node that a tag gives them.
    pub node_id: Option<Name>,
    /// The unit that they are taken to be in, and the quantity's.
    pub units: [Option<Name>; 2],
    /// Whether the readings are refused, since their name may have a unit that is not understood.
    pub is_refused: bool,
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
        let ending =
            |pattern: &str| pattern.strip_prefix('*').filter(|rest| !rest.contains('*')).map(Name::from);
        Self {
            endings: patterns.iter().map(|(pattern, index)| (ending(pattern), *index)).collect(),
            quantities: parameters.quantities.iter().map(|one| Quantity::new(one, parameters)).collect(),
            exact,
            matches: Memo::default(),
            conversions: Conversions::default(),
            patterns: patterns.into_iter().map(|(pattern, index)| (Glob::new(pattern), index)).collect(),
            elsewhere: parameters.known_elsewhere.iter().map(|name| Glob::new(name)).collect(),
        }
    }

    pub(super) fn meaning(&self, name: &str, label: Option<&str>) -> Option<(&Quantity, Rc<Match>)> {
        let find = |name| self.matches.get(name, || self.find(name).map(Rc::new));
        let mut found = find(name).or_else(|| find(label?))?;
        let quantity = &self.quantities[found.quantity];
        if let (Some(label), None) = (label, &found.unit) {
            let labelled = find(label).filter(|other| other.quantity == found.quantity);
            if let Some(labelled) = labelled.filter(|other| other.unit.is_some() || other.doubt.is_some()) {
                let Match { unit, doubt, .. } = Rc::make_mut(&mut found);
                (*unit, *doubt) = (labelled.unit.clone(), doubt.take().or_else(|| labelled.doubt.clone()));
            }
        }
        Some((quantity, found))
    }

    /// The node, the quantity and the name of each of an upload's readings that has a known name.
    pub(crate) fn sensors_in<'a>(
        &'a self,
        upload: &'a Telemetry,
    ) -> impl Iterator<Item = (Name, &'a Name, &'a Name)> {
        let numbers = upload.measurements.iter().map(|reading| (&reading.name, &reading.label, false));
        let names = numbers.chain(upload.states.iter().map(|state| (&state.name, &state.label, true)));
        names.filter_map(|(name, label, is_state)| {
            let (quantity, found) = self.meaning(name, label.as_deref())?;
            let node = found.node_id.clone().unwrap_or_else(|| upload.node_id.clone());
            (!is_state || found.takes_words(quantity)).then_some((node, &quantity.name, name))
        })
    }

    /// What tells the sensor of this `name` from its node's others: `DS18B20` in `DS18B20.Temperature`, if the
    /// quantity's only pattern is `*.Temperature`, and otherwise the whole name.
    pub(super) fn part<'a>(&self, name: &'a str, found: &Match) -> &'a str {
        let mut patterns = self.endings.iter().filter(|(_, quantity)| *quantity == found.quantity);
        let (Some((Some(ending), _)), None) = (patterns.next(), patterns.next()) else { return name };
        let split = name.len().checked_sub(ending.len()).and_then(|at| name.split_at_checked(at));
        let part = split.filter(|(_, end)| end.eq_ignore_ascii_case(ending)).map_or(name, |(part, _)| part);
        Some(part.trim_end_matches(['.', '_', ' ', '-', '/'])).filter(|part| !part.is_empty()).unwrap_or(name)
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
        if quantity.name.eq_ignore_ascii_case(name) {
            return Some(found);
        }
        let has_known_unit = quantity.unit.as_deref().is_some_and(is_known);
        if let Some(factor) = factor_in(name).filter(|_| has_known_unit) {
            return Some(Match { doubt: Some(factor.into()), ..found });
        }
        let fits = |split: &Split<'_>| match quantity.unit {
            Some(_) => is_unit_of(split, &found) && quantity.conversion(split.unit).is_some(),
            None => split.is_borne_out(),
        };
        let whole = Some(name).filter(|name| is_only_a_unit(name) && quantity.conversion(name).is_some());
        let unit = whole.or_else(|| splits(name).find(fits).map(|split| split.unit));
        let doubt = splits(name).find(|split| quantity.doubts(split)).map(|split| split.unit);
        let doubt = doubt.or_else(|| unconverted_unit_in(name).filter(|_| has_known_unit));
        Some(Match { unit: unit.map(Into::into), doubt: doubt.map(Into::into), ..found })
    }

    /// If the name `other` differs from the `found` one only in its unit, as those of a probe that is sent in both °C
    /// and °F do: the conversion from that unit.
    pub(super) fn twin(&self, name: &str, found: &Match, other: &str) -> Option<Conversion> {
        let unit = found.unit.as_deref()?;
        let (before, after) = name.rsplit_once(unit)?;
        let other_unit = other.strip_prefix(before)?.strip_suffix(after)?;
        let (_, its) = self.meaning(other, None)?;
        let is_alike = (its.quantity, &its.node_id) == (found.quantity, &found.node_id);
        self.conversions.between(its.unit.as_deref().filter(|own| is_alike && *own == other_unit)?, unit)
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
            doubt: None,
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
        if is_state && !found.takes_words(quantity) {
            return None;
        }
        let node = found.node_id.as_deref().unwrap_or(node);
        let adjustment =
            quantity.calibrations.adjustment((group, node), None, Adjustment::default()).unwrap_or_default();
        let unit = adjustment.unit_of(reading, found.unit.as_deref());
        Some(Usage {
            quantity: quantity.name.clone(),
            units: [unit.map(Name::from), quantity.unit.clone()],
            is_refused: !is_state && unit.is_none() && found.doubt.is_some() && !adjustment.is_scaled(),
            node_id: found.node_id.clone(),
        })
    }
}

impl Match {
    /// Messages are full of text that is no reading, which a pattern for numbers may match by chance.
    pub(super) fn takes_words(&self, quantity: &Quantity) -> bool {
        !self.is_by_pattern || quantity.expects_states()
    }
}
