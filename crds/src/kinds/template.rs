//! Checks of the templates in a spec.

use swale_templates::{FILTERS, Syntax, Template, Unknown};

use crate::problem::Problems;
use crate::spelling::did_you_mean;

pub(super) fn check(field: &str, source: &str, problems: &mut Problems) -> String {
    let template = problems.check(field, Template::new(source, Syntax::Plain));
    for unknown in template.iter().flat_map(Template::unknown_names) {
        let message = match unknown {
            Unknown::Filter(name) if name == "truncate" => {
                "there is no filter `truncate`; to cut a text short, write it like `message[:160]`".into()
            }
            Unknown::Filter(name) => match did_you_mean(&name, FILTERS.split(' ')) {
                advice if advice.is_empty() => {
                    format!("there is no filter `{name}`; use {}", FILTERS.replace(' ', ", "))
                }
                advice => format!("there is no filter `{name}`{advice}"),
            },
            Unknown::Test(name) => {
                format!("there is no test `{name}`; use one such as `defined` or `number`")
            }
            Unknown::Function(name) => {
                format!("there is no function `{name}`; use a filter, as in `value | round(1)`")
            }
            Unknown::Method(name) => {
                format!("a value has no method `{name}`; use a filter, as in `state | lower`")
            }
        };
        problems.invalid(field, message);
    }
    source.into()
}

pub(super) fn check_topic(field: &str, source: &str, problems: &mut Problems) -> String {
    let is_one = !source.is_empty() && !source.contains(['+', '#']);
    problems.require(is_one, field, "name one topic, without the wildcards + and #");
    problems.require(
        !source.starts_with("swale/commands/"),
        field,
        "devices take their commands there; choose another",
    );
    check(field, source, problems)
}

/// Each variable that is not among the `known` ones, which are parted by spaces, with a guess at what was meant.
pub(super) fn unknown_variables(source: &str, known: &str) -> Vec<(String, String)> {
    let used = Template::new(source, Syntax::Plain).map(|template| template.variables()).unwrap_or_default();
    let unknown = used.into_iter().filter(|name| known.split(' ').all(|one| one != name));
    unknown
        .map(|name| (did_you_mean(&name, known.split(' ')), name))
        .map(|(advice, name)| (name, advice))
        .collect()
}

/// For a template that drives a device, where an empty variable would be a wrong command.
pub(super) fn require_known(field: &str, source: &str, known: &str, problems: &mut Problems) {
    for (name, advice) in unknown_variables(source, known) {
        problems
            .invalid(field, format!("`{name}` is not known here; use {}{advice}", known.replace(' ', ", ")));
    }
}
