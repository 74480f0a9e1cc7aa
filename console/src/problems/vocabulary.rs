//! The names that the site's Ingestions take, and the edit that makes them take another.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::json;
use swale_crds::ingestion::Accepted;
use swale_crds::{Glob, ResourceSummary};
use swale_events::Name;
use swale_units::{Converter, is_known, split_label};

/// Leaves room for a number that makes it unique.
const MAX_NAME_BYTES: usize = 36;
const MAX_LISTED: usize = 8;

#[derive(Default)]
pub(super) struct Vocabulary {
    quantities: Vec<Accepted>,
    /// Names and plain aliases, in lower case, each with the place of its quantity.
    exact: HashMap<String, usize>,
    patterns: Vec<(Glob, usize)>,
}

impl Vocabulary {
    pub(super) fn new(parts: &[ResourceSummary]) -> Self {
        let mut all = Self::default();
        for (place, quantity) in parts.iter().flat_map(|part| &part.accepted).enumerate() {
            for name in quantity.aliases.iter().chain([&quantity.name]) {
                if name.contains('*') {
                    all.patterns.push((Glob::new(name), place));
                } else {
                    all.exact.insert(name.clone(), place);
                }
            }
            all.quantities.push(quantity.clone());
        }
        all
    }

    /// The quantity that readings of this name become. It knows nothing of tags.
    pub(super) fn meaning(&self, name: &str) -> Option<&str> {
        let look_up = |name: &str| {
            let lower = name.to_lowercase();
            let by_pattern = || self.patterns.iter().find(|(pattern, _)| pattern.matches(&lower));
            self.exact.get(&lower).or_else(|| Some(&by_pattern()?.1))
        };
        let place = look_up(name).or_else(|| look_up(split_label(name)?.0))?;
        Some(&self.quantities[*place].name)
    }

    /// What to do about a node's unknown `names`, and the lines of `quantities` that do it.
    pub(super) fn cure(&self, names: &[Name], node_sends: impl Fn(&str) -> bool) -> (String, Vec<String>) {
        let by_lower_case =
            BTreeMap::from_iter(names.iter().map(|name| (name.to_lowercase(), name.as_str())));
        let (mut sentences, mut edited, mut added) = (Vec::new(), Vec::<Accepted>::new(), Vec::new());
        for name in by_lower_case.values().copied() {
            // In an alias it would stand for any text, and take other readings too.
            if name.contains('*') {
                sentences.push(format!("Have the device send “{name}” under a name without *."));
                continue;
            }
            // A node's second name for a quantity is more likely another sensor, such as that of its own board.
            let is_free = |known: &&Accepted| {
                !node_sends(&known.name) && edited.iter().all(|one| one.name != known.name)
            };
            if let Some(known) = self.likely_meaning(name).filter(is_free) {
                let unit = known
                    .unit
                    .as_ref()
                    .map(|unit| format!(" A reading that names no unit counts as {unit}."));
                sentences.push(format!(
                    "If “{name}” is the site's {0}, replace the Ingestion's entry for {0} with the one below. \
                     The rules for {0} then read it.{1}",
                    known.name,
                    unit.unwrap_or_default()
                ));
                let aliases = known.aliases.iter().cloned().chain([name.into()]).collect();
                edited.push(Accepted { aliases, ..known.clone() });
                continue;
            }
            let is_taken = |made: &str| {
                self.meaning(made).is_some()
                    || added.iter().any(|one: &Accepted| one.name == made)
                    || by_lower_case.contains_key(made) && !name.eq_ignore_ascii_case(made)
            };
            let quantity = new_quantity(name, is_taken);
            added.push(quantity);
        }
        if !added.is_empty() {
            sentences.push(self.advice_on_new_names(!edited.is_empty()));
        }
        (sentences.join(" "), edited.iter().chain(&added).map(in_yaml).collect())
    }

    fn advice_on_new_names(&self, follows_others: bool) -> String {
        let listed = Vec::from_iter(self.quantities.iter().take(MAX_LISTED).map(|one| one.name.as_str()));
        let more = if self.quantities.len() > MAX_LISTED { ", …" } else { "" };
        let subject = if follows_others { "another name" } else { "a name" };
        let as_alias = format!(
            "If {subject} means a quantity that the site has ({}{more}), add it to that one's aliases. ",
            listed.join(", ")
        );
        let as_new = "For a new quantity, add its line below to an Ingestion's quantities, and its name to a Splitter's. \
                      Then rules can read it.";
        if listed.is_empty() { as_new.into() } else { as_alias + as_new }
    }

    /// The one quantity that `name` is an abbreviation or a misspelling of. A further word or digit, as in `soil_temp`
    /// or `pm10`, makes it something else.
    fn likely_meaning(&self, name: &str) -> Option<&Accepted> {
        let (label, unit) = label_and_unit(name);
        let plain = plain_name(label);
        let is_word = |text: &str| text.len() >= 3 && text.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_like = |known: &&Accepted| {
            let own = known.name.as_str();
            let is_short_form = own.starts_with(&plain) || plain.starts_with(own);
            let is_slip = plain.len() >= 6 && strsim::osa_distance(own, &plain) == 1;
            let converts = unit
                .zip(known.unit.as_deref())
                .is_none_or(|(from, to)| Converter::to(to).from(from).is_some());
            converts && (own == plain || is_word(own) && is_word(&plain) && (is_short_form || is_slip))
        };
        let mut alike = self.quantities.iter().filter(is_like);
        alike.next().filter(|_| alike.next().is_none())
    }
}

fn label_and_unit(name: &str) -> (&str, Option<&str>) {
    split_label(name)
        .filter(|(_, unit)| is_known(unit))
        .map_or((name, None), |(label, unit)| (label, Some(unit)))
}

fn new_quantity(name: &str, is_taken: impl Fn(&str) -> bool) -> Accepted {
    let (label, unit) = label_and_unit(name);
    let plain = plain_name(label);
    // A pattern such as `temp*` takes every numbered form too, so the search has an end.
    let numbered = (2..100).map(|nth| format!("{plain}_{nth}"));
    let made = [plain.clone()].into_iter().chain(numbered).find(|made| !is_taken(made)).unwrap_or(plain);
    Accepted {
        aliases: Vec::from_iter((!name.eq_ignore_ascii_case(&made)).then(|| name.into())),
        name: made,
        unit: unit.map(String::from),
        missing_values: Vec::new(),
        range: None,
        states: BTreeMap::new(),
    }
}

/// Of a-z, 0-9 and _, starting with a letter.
fn plain_name(label: &str) -> String {
    let ascii = deunicode::deunicode(label).to_lowercase();
    let words = ascii.split(|one: char| !one.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = Vec::from_iter(words).join("_");
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "reading_");
    }
    name.truncate(MAX_NAME_BYTES);
    name.trim_end_matches('_').into()
}

/// JSON is YAML too, and its quotes keep a device's text from being taken for more.
fn in_yaml(quantity: &Accepted) -> String {
    let given = json!(quantity);
    let others = given.as_object().into_iter().flatten().filter(|(field, _)| *field != "name");
    let others = String::from_iter(others.map(|(field, value)| format!(", {field}: {value}")));
    format!("- {{name: {}{others}}}", given["name"])
}
