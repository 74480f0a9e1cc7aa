//! From the word that a person gives for an override to one that the device's Actuator might have sent itself.
//!
//! Recipes and firmware compare a command with the Actuator's own, and take any other for "off" or for nothing.

use serde_json::json;
use swale_events::Report;
use swale_templates::{Syntax, Template};

use crate::ResourceSummary;

impl ResourceSummary {
    /// For an Actuator: `word` as it spells that. The error says which words it takes.
    pub fn override_command(&self, group: &str, word: &str) -> Result<String, String> {
        let word = word.trim();
        let exact = self.commands.iter().find(|own| *own == word);
        let in_any_case =
            |own: &&String| own.to_lowercase() == word.to_lowercase() || Report::confirms(word, own);
        if let Some(own) = exact.or_else(|| self.commands.iter().find(in_any_case)) {
            return Ok(own.clone());
        }
        let mut taken = Vec::from_iter(self.commands.iter().map(|own| format!("`{own}`")));
        let given = Parts::of(word);
        for example in self.examples(group, &given) {
            let form = Parts::of(&example);
            if let Some(command) = form.with_numbers_of(&given) {
                return Ok(command);
            }
            let described = match form.numbers.len() {
                0 => format!("`{example}`"),
                1 if form.texts.concat().is_empty() => "a number".into(),
                _ => format!("`{}` with a number for N", form.texts.join("N")),
            };
            if !taken.contains(&described) {
                taken.push(described);
            }
        }
        Err(format!("{} doesn't send `{word}`; use {}", self.id, taken.join(" or ")))
    }

    /// What a proportional command's template gives: for values far out, and around each number that it or the person names.
    fn examples(&self, group: &str, given: &Parts<'_>) -> Vec<String> {
        let Some(source) = &self.command_template else { return Vec::new() };
        let Ok(template) = Template::new(source, Syntax::Command) else { return Vec::new() };
        let named = [&Parts::of(source).numbers[..], &given.numbers].concat();
        let near = named
            .iter()
            .flat_map(|number| number.parse::<f64>())
            .flat_map(|number| [number - 0.01, number, number + 0.01]);
        // The plan doesn't know the unit of a result, so the person's may be any.
        let last_text = given.texts.last().copied().unwrap_or_default();
        let units = [
            last_text.trim(),
            last_text
                .split(|sign: char| sign.is_ascii_punctuation())
                .rfind(|text| !text.is_empty())
                .unwrap_or_default(),
        ];
        let values = [0.0, -1e9, 1e9].into_iter().chain(near);
        let variables = values
            .flat_map(|value| units.map(|unit| json!({"value": value, "unit": unit, "nodeGroupId": group})));
        variables
            .flat_map(|variables| template.render(&variables))
            .filter(|command| !command.is_empty())
            .collect()
    }
}

/// A text's numbers, and what stands before, between and after them.
struct Parts<'a> {
    texts: Vec<&'a str>,
    numbers: Vec<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(mut rest: &'a str) -> Self {
        let after_digits = |text: &'a str| text.trim_start_matches(|sign: char| sign.is_ascii_digit());
        let mut parts = Self { texts: Vec::new(), numbers: Vec::new() };
        while let Some(first_digit) = rest.find(|sign: char| sign.is_ascii_digit()) {
            let start = first_digit - usize::from(rest[..first_digit].ends_with('-'));
            let mut after = after_digits(&rest[first_digit..]);
            if let Some(fraction) = after.strip_prefix('.').filter(|text| after_digits(text) != *text) {
                after = after_digits(fraction);
            }
            parts.texts.push(&rest[..start]);
            parts.numbers.push(&rest[start..rest.len() - after.len()]);
            rest = after;
        }
        parts.texts.push(rest);
        parts
    }

    /// None unless the two differ only in their numbers and letter case.
    fn with_numbers_of(&self, other: &Parts<'_>) -> Option<String> {
        let in_lower_case = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| text.to_lowercase()));
        let pairs = self.texts.iter().zip(other.numbers.iter().chain([&""]));
        (in_lower_case(&self.texts) == in_lower_case(&other.texts))
            .then(|| pairs.flat_map(|(text, number)| [*text, *number]).collect())
    }
}

#[test]
fn an_override_is_spelled_as_its_actuator_would_or_refused_with_the_words_that_it_takes() {
    let choice = "{{ 'Open' if value > 30 else 'Half' if value > 20 else 'Shut' }}";
    for (commands, template, word, wanted) in [
        ("ON OFF", "", "on", Ok("ON")),
        ("a A", "", "A", Ok("A")),
        ("ÖFFNEN ZU", "", "öffnen", Ok("ÖFFNEN")),
        ("ON OFF", "", "1", Err("`ON` or `OFF`")),
        ("shut", "{{ value | round }}", "-12.5", Ok("-12.5")),
        ("shut", "{{ value | round }}", "SHUT", Ok("shut")),
        ("shut", "{{ value | round }}", "half", Err("`shut` or a number")),
        ("shut", "{{ value | round }}", "NaN", Err("`shut` or a number")),
        ("Pos=0", "Pos={{ value | int }}", "pos=40", Ok("Pos=40")),
        ("Pos=0", "Pos={{ value | int }}", "40", Err("`Pos=0` or `Pos=N` with a number for N")),
        ("shut", "{{ value }} {{ unit }}", "40 %", Ok("40 %")),
        ("Shut", choice, "half", Ok("Half")),
        ("Shut", choice, "50", Err("`Shut` or `Open` or `Half`")),
    ] {
        let actuator = ResourceSummary {
            id: "Actuator/a".into(),
            commands: commands.split(' ').map(String::from).collect(),
            command_template: Some(template.to_owned()).filter(|template| !template.is_empty()),
            ..ResourceSummary::default()
        };
        let wanted = wanted
            .map(String::from)
            .map_err(|words| format!("Actuator/a doesn't send `{word}`; use {words}"));
        assert_eq!(actuator.override_command("g", word), wanted);
    }
}
