//! What the kinds that give alerts share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::topics;

use crate::input::route;
use crate::plan::{Draft, OWN_TOPIC};
use crate::problem::Problems;
use crate::{Filter, Flow, GroupBy, Identity, Input, MicroserviceId};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::EnumString,
)]
pub enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}

/// What a rule watches, and how it reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub flow: Flow,
    pub severity: Severity,
    #[serde(rename = "where")]
    pub filter: Filter,
    /// Of its source, which its own needs no mention in the ID to equal.
    default_grouping: GroupBy,
}

impl Rule {
    pub(super) fn new(
        source: &Flow,
        (group_by, filter, severity): (Option<GroupBy>, &Option<Filter>, Option<Severity>),
        problems: &mut Problems,
    ) -> Self {
        let filter = filter.clone().unwrap_or_default();
        let flow = Flow { is_lasting: false, ..source.narrowed(group_by, &filter, problems) };
        Self { flow, severity: severity.unwrap_or_default(), filter, default_grouping: source.group_by }
    }

    /// `others` are the kind's own parameters, as [`MicroserviceId::new`] takes them.
    pub(super) fn id(&self, word: &str, others: &[(&str, Value, Value)]) -> MicroserviceId {
        let shared = [
            ("severity", json!(self.severity), json!(Severity::default())),
            ("groupBy", json!(self.flow.group_by), json!(self.default_grouping)),
            ("where", json!(self.filter), json!({})),
        ];
        MicroserviceId::new(format!("{word}_{}", self.flow.quantity), &[&shared, others].concat())
    }

    /// For the end of a sentence.
    pub(super) fn describe(&self) -> String {
        format!("{}{}", self.flow.group_by.describe(), self.filter.describe())
    }
}

pub(super) fn routes(copy_to: &Option<String>, problems: &mut Problems) -> Vec<Vec<String>> {
    route(&[OWN_TOPIC, topics::ALERTS], copy_to, problems)
}

pub(super) fn draft(
    microservice_id: MicroserviceId,
    parameters: super::Parameters,
    inputs: Vec<Input>,
    routes: Vec<Vec<String>>,
) -> Option<Draft> {
    let single_task = parameters.computation().flow()?.group_by == GroupBy::All;
    Some(Draft {
        microservice_id,
        parameters,
        inputs,
        routes,
        gives_notices: false,
        single_task,
        identity: Identity::Name,
    })
}
