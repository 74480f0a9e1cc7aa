use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the operator has made of the resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// Ready, and Reconciling or Stalled while it is not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation that this status describes; -1 until the operator has seen the resource.
    pub observed_generation: i64,
    /// Names the computation by its parameters. The pods carry it as a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub microservice_id: Option<String>,
    /// The topics that it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// The topics that it writes, its own first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    /// When the present computation began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<jiff::Timestamp>,
    /// The timestamp from which a window or a Formula computes its history, after an edit or for a running total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_from: Option<jiff::Timestamp>,
    /// When the namespace's first resource started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_start: Option<jiff::Timestamp>,
    /// The pool that it runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// When it last moved into or out of a pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub move_time: Option<jiff::Timestamp>,
    /// The last spec that could run. It stays in effect while an edit is held back.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub last_good_spec: Option<Value>,
    /// How many pods there are.
    pub replicas: i32,
    /// The label selector of those pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"})
}

/// One aspect of the resource's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Reconciling or Stalled.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, and what to do about it.
    pub message: String,
    /// The generation that this condition describes.
    pub observed_generation: i64,
    /// When `status` last changed.
    pub last_transition_time: jiff::Timestamp,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            conditions: Vec::new(),
            observed_generation: -1,
            microservice_id: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            start_time: None,
            history_from: None,
            site_start: None,
            pool: None,
            move_time: None,
            last_good_spec: None,
            replicas: 0,
            selector: None,
        }
    }
}
