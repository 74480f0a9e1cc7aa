//! A file a kind: its spec, and how that becomes parameters, an ID and topics. This file lists them.

pub mod actuator;
pub mod anomaly_detector;
pub mod calendar;
pub mod controller;
mod database;
#[cfg(feature = "kubernetes")]
mod definition;
mod destination;
pub mod device;
pub mod error_model;
pub mod forecast;
pub mod formula;
pub mod health_check;
pub mod ingestion;
pub mod inputs;
pub mod inventory;
mod notification;
pub mod pattern;
pub mod report;
pub mod rule;
pub mod schedule;
pub mod sensor_check;
pub mod sink;
pub mod splitter;
pub mod statistic;
mod template;
pub mod threshold;
pub mod window;
pub mod windowed;
mod windowed_average;
mod windowed_statistic;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decoding::decode_strictly;
use crate::input::{Filter, Flow};
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Duration, ResourceSummary, Stage};

/// The list of the kinds, which it hands to the macro `$apply`. A row has a kind's name, the module with its `Spec`, its
/// role in a pipeline, and the module with its `Parameters` if it has a stage.
#[macro_export]
macro_rules! with_kinds {
    ($apply:ident) => {
        $apply! {
            Ingestion: ingestion, Role::Ingests, ingestion;
            Splitter: splitter, Role::Splits, splitter;
            SensorCheck: sensor_check, Role::Checks, sensor_check;
            WindowedAverage: windowed_average, Role::Aggregates, windowed;
            WindowedStatistic: windowed_statistic, Role::Aggregates, windowed;
            Schedule: schedule, Role::Calculates, schedule;
            Formula: formula, Role::Calculates, formula;
            Controller: controller, Role::Calculates, controller;
            Forecast: forecast, Role::Calculates, forecast;
            Threshold: threshold, Role::Fires, threshold;
            Pattern: pattern, Role::Fires, pattern;
            AnomalyDetector: anomaly_detector, Role::Flags, anomaly_detector;
            Actuator: actuator, Role::Commands, actuator;
            HealthCheck: health_check, Role::Watches, health_check;
            Sink: sink, Role::Stores, sink;
            Report: report, Role::Reports, report;
            ErrorModel: error_model, Role::Data;
            Inventory: inventory, Role::Data;
        }
    };
}

/// Makes [`Kind`] and [`Parameters`] from the list.
macro_rules! define_kinds {
    ($($kind:ident: $spec:ident, $role:expr $(, $parameters:ident)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames)]
        pub enum Kind {
            $($kind,)*
        }

        /// A spec once it is checked, with its defaults filled in.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Parameters {
            $($($kind($parameters::Parameters),)?)*
        }

        impl Kind {
            /// Every kind, in the order of a pipeline.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub(crate) fn role(self) -> Role {
                match self {
                    $(Self::$kind => $role,)*
                }
            }

            pub(crate) fn decode(self, spec: &Value, problems: &mut Problems) -> Option<Box<dyn Spec>> {
                Some(match self {
                    $(Self::$kind => Box::new(decode_strictly::<$spec::Spec>(spec, Some(self), problems)?),)*
                })
            }

            pub(crate) fn schema(self) -> Value {
                match self {
                    $(Self::$kind => crate::editor_schema::of_spec::<$spec::Spec>(),)*
                }
            }

            #[cfg(feature = "kubernetes")]
            pub fn crd(self) -> definition::CustomResourceDefinition {
                definition::complete(match self {
                    $(Self::$kind => <$spec::$kind as kube::CustomResourceExt>::crd(),)*
                })
            }

            #[cfg(feature = "kubernetes")]
            pub fn api_resource(self) -> kube::core::ApiResource {
                match self {
                    $(Self::$kind => kube::core::ApiResource::erase::<$spec::$kind>(&()),)*
                }
            }
        }

        impl Parameters {
            pub(crate) fn computation(&self) -> &dyn Computation {
                match self {
                    $($(Self::$kind(given) => given as &$parameters::Parameters,)?)*
                }
            }
        }
    };
}

with_kinds!(define_kinds);

/// A kind's part in a pipeline, which decides when it is planned, what may read it, and how its topic is named.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// Has no stage.
    Data,
    Ingests,
    Splits,
    /// Gives results, and beside them alerts.
    Checks,
    /// Gives results, on a topic that is named for its parameters.
    Aggregates,
    /// Gives results.
    Calculates,
    /// Gives alerts that fire and resolve.
    Fires,
    /// Gives alerts about single readings.
    Flags,
    Commands,
    /// Gives health alerts about the nodes that the other kinds read.
    Watches,
    Stores,
    /// Gives documents, and no events.
    Reports,
}

/// What a user writes under `spec`.
pub(crate) trait Spec: std::any::Any + std::fmt::Debug + Send + Sync {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft>;

    /// Of an Ingestion or a Splitter: its quantities as they are written, whether or not it can run.
    fn listed_quantities(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The resources that it names in `from`.
    fn sources(&self) -> Vec<&String> {
        Vec::new()
    }
}

/// What the plan asks of a kind's parameters.
pub(crate) trait Computation {
    /// In a plain sentence.
    fn describe(&self) -> String;

    /// What is valid, and yet likely a mistake.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Its `where`.
    fn filter(&self) -> Option<&Filter> {
        self.rule().map(|rule| &rule.filter)
    }

    /// What it watches, if it gives alerts.
    fn rule(&self) -> Option<&rule::Rule> {
        None
    }

    /// Of its alerts.
    fn severity(&self) -> Option<rule::Severity> {
        self.rule().map(|rule| rule.severity)
    }

    /// The severity of the health alerts about its nodes, if it is blind without their readings.
    fn needs_readings(&self) -> Option<rule::Severity> {
        self.rule().map(|rule| rule.severity)
    }

    /// It passes over the readings whose timestamps are further behind.
    fn max_lag(&self) -> Option<Duration> {
        None
    }

    /// Whether its results wait for that input, and so are as late and as far apart as that input's.
    fn is_paced_by(&self, _input: usize) -> bool {
        true
    }

    /// Its named inputs, if it has any. They may read other groups and nodes than its `where` names.
    fn variables(&self) -> Option<&[inputs::Variable]> {
        None
    }

    /// Adds what the console needs to know of this kind alone.
    fn summarize(&self, _stage: &Stage, _summary: &mut ResourceSummary) {}

    /// See [`Parameters::history`].
    fn history(&self, _input: usize) -> i64 {
        0
    }

    /// How much later than its inputs its results go out, if it waits for more of them.
    fn grace(&self) -> Option<Duration> {
        None
    }

    /// How long after their timestamps its results go out at the least, given that of its slowest input.
    fn least_delay(&self, of_inputs: Duration) -> Duration {
        of_inputs
    }

    /// The time between a key's results, if they come at fixed times.
    fn hop(&self) -> Option<Duration> {
        None
    }

    /// What it gives to a resource that names it in `from`. The plan fills in the delay, which depends on the whole chain.
    fn flow(&self) -> Option<Flow> {
        None
    }

    /// The quantities that no other resource of its kind may have.
    fn claimed_quantities(&self) -> BTreeSet<&str> {
        BTreeSet::new()
    }
}

impl Kind {
    /// The order of planning, before the length of the chain of `from`, if that counts. Resources that can
    /// conflict must tie, so that the older is planned first and wins.
    pub(crate) fn rank(self, chain: usize) -> (u8, usize) {
        match self.role() {
            Role::Data | Role::Ingests => (0, 0),
            Role::Splits => (1, 0),
            Role::Checks | Role::Aggregates | Role::Calculates | Role::Fires | Role::Flags => (2, chain),
            Role::Commands => (3, 0),
            Role::Watches => (4, 0),
            Role::Stores => (5, 0),
            Role::Reports => (6, 0),
        }
    }

    /// Whether it has no stage, and only informs those of other resources.
    pub fn is_data(self) -> bool {
        self.role() == Role::Data
    }

    pub fn gives_results(self) -> bool {
        matches!(self.role(), Role::Checks | Role::Aggregates | Role::Calculates)
    }

    /// Whether its events name it in `source`.
    pub(crate) fn signs_its_events(self) -> bool {
        !matches!(
            self.role(),
            Role::Data | Role::Ingests | Role::Splits | Role::Watches | Role::Stores | Role::Reports
        )
    }

    /// Whether its own topic has alerts.
    pub fn is_rule(self) -> bool {
        matches!(self.role(), Role::Fires | Role::Flags)
    }

    /// Whether it gives alerts beside its main output. A Sink takes those by `alerts`, and not by `from`.
    pub fn has_side_alerts(self) -> bool {
        matches!(self.role(), Role::Checks | Role::Commands)
    }

    pub(crate) fn can_drive_a_device(self) -> bool {
        self.is_rule() || self.gives_results() && self.role() != Role::Checks
    }

    /// In snake case, the kinds whose topics are named `<kind>_<resource name>_event`.
    pub(crate) fn with_named_topics() -> impl Iterator<Item = String> {
        let kinds =
            Self::ALL.iter().filter(|kind| kind.signs_its_events() && kind.role() != Role::Aggregates);
        kinds.map(|kind| kind.in_snake_case())
    }

    pub(crate) fn in_snake_case(self) -> String {
        let words = self.to_string();
        let letters =
            words.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain([letter]));
        letters.skip(1).collect::<String>().to_lowercase()
    }
}

impl Parameters {
    pub fn sink(&self) -> Option<&sink::Parameters> {
        if let Self::Sink(given) = self { Some(given) } else { None }
    }

    pub fn report(&self) -> Option<&report::Parameters> {
        if let Self::Report(given) = self { Some(given) } else { None }
    }

    /// The Secrets that it needs, each with its one key unless it needs all.
    pub fn secrets(&self) -> BTreeMap<&str, Option<&str>> {
        match self {
            Self::Sink(given) => given.destination.secrets(),
            Self::Report(given) => {
                given.email.iter().map(|email| (email.server_from.as_str(), None)).collect()
            }
            _ => BTreeMap::new(),
        }
    }

    pub(crate) fn controller(&self) -> Option<&controller::Parameters> {
        if let Self::Controller(given) = self { Some(given) } else { None }
    }

    /// Whether it is a Pattern with `silentFor`.
    pub(crate) fn is_about_silence(&self) -> bool {
        matches!(self, Self::Pattern(given) if matches!(given.form, pattern::Form::Silence(_)))
    }

    /// What is valid, and yet likely a mistake.
    pub fn warnings(&self) -> Vec<String> {
        self.computation().warnings()
    }

    /// Its `where`.
    pub fn filter(&self) -> Option<&Filter> {
        self.computation().filter()
    }

    /// How many milliseconds before its start a new computation reads of an input, so that its first result is whole.
    pub fn history(&self, input: usize) -> i64 {
        self.computation().history(input)
    }
}
