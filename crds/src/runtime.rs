use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::civil::Date;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::problem::Problems;

/// How the resource runs. Nothing here changes its results or its ID.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Runtime {
    /// How many pods share the work. A pool has as many as the most that a member asks for.
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// The pods' CPU and memory. What is left out comes from the chart's values.
    resources: Resources,
    /// Stops the resource. When it resumes, it carries on where it stopped and skips nothing.
    pub suspend: bool,
    /// Where a new resource starts: at its `Creation`, or at the `Earliest` event that Kafka or the data folder still
    /// has.
    pub start_from: StartFrom,
    /// Resources that name the same pool share a Deployment. With an empty name, the resource has its own. By default
    /// the chart's `engine.pool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Lets an edit start a running total anew, though its readings from before this date, such as "2026-04-20", are
    /// gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"))]
    accept_incomplete_before: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StartFrom {
    #[default]
    Creation,
    Earliest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Resources {
    /// What each pod is guaranteed, such as `{cpu: 50m, memory: 32Mi}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    requests: BTreeMap<String, Amount>,
    /// The most that each pod may use, such as `{memory: 256Mi}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    limits: BTreeMap<String, Amount>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "must be a whole number, or text such as 64Mi")]
enum Amount {
    Whole(i32),
    Text(String),
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            replicas: 1,
            resources: Resources::default(),
            suspend: false,
            start_from: StartFrom::Creation,
            pool: None,
            accept_incomplete_before: None,
        }
    }
}

impl Runtime {
    /// The requests, and then the limits, that the resource gives.
    pub fn resources(&self) -> [BTreeMap<String, String>; 2] {
        let text = |amount: &Amount| match amount {
            Amount::Whole(number) => number.to_string(),
            Amount::Text(text) => text.clone(),
        };
        [&self.resources.requests, &self.resources.limits]
            .map(|amounts| amounts.iter().map(|(name, amount)| (name.clone(), text(amount))).collect())
    }

    pub(crate) fn accepted_loss(&self) -> Option<Date> {
        Date::strptime("%Y-%m-%d", self.accept_incomplete_before.as_ref()?).ok()
    }

    pub(crate) fn check(&self, problems: &mut Problems) {
        if let (Some(text), None) = (&self.accept_incomplete_before, self.accepted_loss()) {
            let message = format!("`{text}` is no date; write it like \"2026-04-20\"");
            problems.invalid("spec.runtime.acceptIncompleteBefore", message);
        }
        if self.replicas < 0 {
            problems.invalid("spec.runtime.replicas", "is negative; use 0 or more");
        }
        if let Some(Err(message)) = self.pool.as_deref().map(crate::check_pool_name) {
            problems.invalid("spec.runtime.pool", message);
        }
    }
}
