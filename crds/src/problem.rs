use std::fmt;

use jiff::tz::TimeZone;
use swale_events::limits::NAME_BYTES;

use crate::{Duration, ResourceId};

/// It follows the ID of the resource that another waits for.
const MEND_THAT: &str = " can't run; mend that first";

/// Why a resource can't run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The path of the field to change, such as `spec.window.hop`; empty for the resource as a whole.
    pub field: String,
    pub cause: Cause,
    /// What is wrong, and the way out.
    pub message: String,
    /// The resource whose problem this one only follows from.
    pub waits_for: Option<ResourceId>,
}

impl Problem {
    pub(crate) fn new(cause: Cause, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), cause, message: message.into(), waits_for: None }
    }
}

/// The resource that a status's `message` says to mend first, if it tells of nothing else. A status keeps only the text.
pub(crate) fn awaited_in(message: &str) -> Option<&str> {
    let mut awaited = message.split(". ").map(|problem| problem.strip_suffix(MEND_THAT)?.rsplit(' ').next());
    awaited.next()?.filter(|_| awaited.all(|other| other.is_some()))
}

/// The sort of a [`Problem`]. Its name is the reason in the resource's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
pub enum Cause {
    /// The resource is wrong by itself, whatever else is applied.
    InvalidSpec,
    /// No Ingestion or Splitter gives the quantity.
    QuantityMissing,
    /// `from` names no resource.
    SourceMissing,
    /// `from` names a resource that can't run, or that gives nothing of the sort needed.
    SourceUnusable,
    /// Following `from` leads in a circle.
    SourceCycle,
    /// An older resource already writes the same events.
    Conflict,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

/// Collects every problem of a resource, so that one run reports them all.
#[derive(Default)]
pub(crate) struct Problems(pub(crate) Vec<Problem>);

impl Problems {
    pub(crate) fn add(&mut self, cause: Cause, field: impl Into<String>, message: impl Into<String>) {
        self.0.push(Problem::new(cause, field, message));
    }

    /// Notes that what `field` names is missing only because the resource `root` can't run.
    pub(crate) fn add_waiting(&mut self, cause: Cause, field: &str, root: &ResourceId) {
        let problem = Problem::new(cause, field, format!("{root}{MEND_THAT}"));
        self.0.push(Problem { waits_for: Some(root.clone()), ..problem });
    }

    pub(crate) fn invalid(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.add(Cause::InvalidSpec, field, message);
    }

    /// The value, or `None` with its error noted against `field`.
    pub(crate) fn check<T>(&mut self, field: impl Into<String>, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.invalid(field, message)).ok()
    }

    /// An optional duration, or `default`.
    pub(crate) fn duration(&mut self, field: &str, text: &Option<String>, default: Duration) -> Duration {
        text.as_ref().and_then(|text| self.check(field, text.parse())).unwrap_or(default)
    }

    /// An optional duration that must be above zero.
    pub(crate) fn length(&mut self, field: &str, text: &Option<String>) -> Option<Duration> {
        let length = self.check(field, text.as_ref()?.parse())?;
        self.check(
            field,
            Some(length).filter(|length| *length > Duration::ZERO).ok_or("must be above 0s".into()),
        )
    }

    /// A time zone's name as the database spells it, by default UTC.
    pub(crate) fn time_zone(&mut self, field: &str, name: &Option<String>) -> Option<String> {
        let name = name.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).ok().and_then(|zone| zone.iana_name().map(String::from));
        self.check(
            field,
            zone.ok_or_else(|| format!("`{name}` is no time zone; use one such as Europe/Athens")),
        )
    }

    /// Notes `message` unless the rule `holds`.
    pub(crate) fn require(&mut self, holds: bool, field: impl Into<String>, message: &str) {
        if !holds {
            self.invalid(field, message);
        }
    }

    /// The same limit is in the CRD, whose rules need one.
    pub(crate) fn at_most(&mut self, field: impl Into<String>, count: usize, most: usize) {
        if count > most {
            self.invalid(
                field,
                format!("has {count} entries, and the limit is {most}; use a second resource"),
            );
        }
    }

    pub(crate) fn or<T>(self, value: Option<T>) -> Result<T, Vec<Problem>> {
        value.filter(|_| self.0.is_empty()).ok_or(self.0)
    }
}

pub(crate) fn check_text(field: String, text: Option<&str>, problems: &mut Problems) {
    if text.is_some_and(|text| text.is_empty() || text.len() > NAME_BYTES) {
        problems.invalid(field, format!("must have 1 to {NAME_BYTES} bytes"));
    }
}
