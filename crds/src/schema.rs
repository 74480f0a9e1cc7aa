//! The schemas of fields that many kinds have. With them the API server refuses what the plan would.
//!
//! It also estimates each rule's cost, and refuses a CRD whose lists and texts have no stated limit.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::Kind;
use crate::names::{OWN_BEGINNINGS, SHARED_TOPICS};

/// For `x-kubernetes-validations`: pairs of a rule and what to say when it is broken.
pub(crate) fn rules(rules: &[(&str, &str)]) -> Value {
    rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message})).collect()
}

/// Declares a name for `#[schemars(with = …)]`.
macro_rules! text_schema {
    ($name:ident, $longest:expr, $rules:expr) => {
        pub(crate) enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "maxLength": $longest, "x-kubernetes-validations": rules(&$rules)})
            }
        }
    };
}

const IS_DURATION: &str = "self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$')";
const DURATION_ADVICE: &str = "write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h";

/// In nanoseconds: a whole number of `step`, from `least`.
fn duration_rule(least: i64, step: i64) -> String {
    let nanos = "int(duration(self))";
    format!(
        "{IS_DURATION} && duration(self) <= duration('87600h') && {nanos} >= {least} && {nanos} % {step} == 0"
    )
}

text_schema!(
    Duration,
    32,
    [(&*duration_rule(0, 1_000_000), &*format!("must be whole milliseconds; {DURATION_ADVICE}"))]
);
text_schema!(
    Length,
    32,
    [(&*duration_rule(1, 1_000_000), &*format!("must be whole milliseconds, above 0s; {DURATION_ADVICE}"))]
);
text_schema!(
    LengthOrNone,
    32,
    [(
        &*format!("self == 'none' || {}", duration_rule(1, 1_000_000)),
        &*format!("must be none, or whole milliseconds above 0s; {DURATION_ADVICE}")
    )]
);
text_schema!(
    WholeSeconds,
    32,
    [(&*duration_rule(1, 1_000_000_000), &*format!("must be whole seconds, from 1s; {DURATION_ADVICE}"))]
);
text_schema!(
    Quantity,
    40,
    [("self.matches('^[a-z][a-z0-9_]*$')", "use a-z, 0-9 and _, starting with a letter")]
);
text_schema!(Time, 64, [("self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$')", TIME)]);
text_schema!(
    Moment,
    48,
    [(
        "self.matches('^(([01]?[0-9]|2[0-3]):[0-5]?[0-9]|24:00|(sunrise|sunset)([+-][0-9].*)?)$')",
        "write it like \"06:00\", sunrise or sunset-1h"
    )]
);
text_schema!(
    DayOfYear,
    5,
    [("self.matches('^[01][0-9]-[0-3][0-9]$')", "write the month and the day, like \"03-15\"")]
);
text_schema!(Text, 128, [("self != '' && size(bytes(self)) <= 128", "must have 1 to 128 bytes")]);
text_schema!(
    Results,
    100,
    [(&*source_rule(Kind::gives_results), "name a resource that gives results, like WindowedAverage/house")]
);
text_schema!(
    Driver,
    100,
    [(
        &*source_rule(Kind::can_drive_a_device),
        "name a rule or a resource that computes results, like Threshold/too-hot"
    )]
);
text_schema!(
    Origin,
    100,
    [(
        &*source_rule(Kind::signs_its_events),
        "name a resource that gives results, alerts or commands, like Threshold/frost"
    )]
);
text_schema!(Url, 2_048, [("self.matches('^https?://[^/@ ]+(/[^ ]*)?$')", URL)]);
text_schema!(Expression, swale_expressions::MAX_LENGTH, [("self != ''", "is empty")]);
text_schema!(Plain, 63, [("self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')", PLAIN)]);
text_schema!(
    UsersTopic,
    200,
    [
        (
            "self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')",
            "use letters, digits, `.`, `_` and `-`, starting with a letter or digit"
        ),
        (&*not_own_topic_rule(), "is named like Swale's own topics; choose another name"),
    ]
);

/// For a regular expression: the names of the kinds that fit.
pub(crate) fn any_of_kinds(fits: fn(Kind) -> bool) -> String {
    Vec::from_iter(Kind::ALL.iter().filter(|kind| fits(**kind)).map(Kind::to_string)).join("|")
}

fn source_rule(fits: fn(Kind) -> bool) -> String {
    let label = "[a-z0-9]([a-z0-9-]*[a-z0-9])?";
    format!("self.matches('^({})/{label}([.]{label})*$') && !self.matches('/.{{64}}')", any_of_kinds(fits))
}

fn not_own_topic_rule() -> String {
    let (beginnings, kinds, shared) = (
        OWN_BEGINNINGS.join("|"),
        Vec::from_iter(Kind::with_named_topics()).join("|"),
        SHARED_TOPICS.join("|"),
    );
    format!("!self.replace('.', '_').matches('^({beginnings}|({kinds})_(.*_)?event$|({shared})$)')")
}

/// The rule of a spec that reads either.
pub(crate) const QUANTITY_OR_FROM: (&str, &str) =
    ("has(self.quantity) != has(self.from)", "needs either `quantity` or `from`, and not both");

pub(crate) const VARIABLE: &str =
    "a name that an expression uses has letters, digits and _, and starts with no digit";

pub(crate) fn is_variable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub(crate) const TIME: &str =
    "write it like 2026-06-01, 2026-06-01T10:00 (both in UTC) or 2026-06-01T10:00+02:00";
pub(crate) const URL: &str = "write it like https://host/path, and keep any password in a Secret";
pub(crate) const PLAIN: &str = "use up to 63 letters, digits, `.`, `_` and `-`";

/// Whether it is safe as a part of a path or a URL.
pub(crate) fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= 63
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
