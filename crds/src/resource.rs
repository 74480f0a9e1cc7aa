use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::VariantNames;
use swale_events::Timestamp;

use crate::Runtime;
use crate::decoding::{decode_strictly, without_nulls};
use crate::kinds::Spec;
use crate::names::LABEL_LENGTH;
use crate::problem::Problems;
use crate::spelling::did_you_mean;
use crate::{Kind, Problem};

/// The `apiVersion` of every kind.
pub const API_VERSION: &str = "swale.dev/v1alpha1";

/// A resource's kind and name, written `WindowedAverage/temperature-majority`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResourceId {
    pub kind: Kind,
    pub name: String,
}

/// A resource whose fields are known and of the right types. [`plan`](crate::plan) checks their values.
#[derive(Clone, Debug)]
pub struct Resource {
    pub id: ResourceId,
    /// When the cluster first had it. Of two resources in conflict, the older runs.
    pub(crate) created: Option<Timestamp>,
    pub(crate) spec: Arc<dyn Spec>,
    pub(crate) runtime: Runtime,
    written: Value,
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, &self.written) == (&other.id, &other.written)
    }
}

impl ResourceId {
    /// For names that belong to the resource, whatever its parameters: `splitter_greenhouse`.
    pub fn as_owner(&self) -> String {
        format!("{}_{}", self.kind.in_snake_case(), self.name)
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl FromStr for ResourceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').ok_or_else(|| {
            format!("`{text}` names no kind; write it like WindowedAverage/temperature-majority")
        })?;
        Ok(Self { kind: parse_kind(kind)?, name: parse_name(name)? })
    }
}

fn parse_kind(text: &str) -> Result<Kind, String> {
    text.parse().map_err(|_| {
        format!(
            "`{text}` is not a kind; use one of {}{}",
            Kind::VARIANTS.join(", "),
            did_you_mean(text, Kind::VARIANTS)
        )
    })
}

/// As Kubernetes has it, and short enough to be a label's value.
fn parse_name(text: &str) -> Result<String, String> {
    let is_label = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    (text.len() <= LABEL_LENGTH && text.split('.').all(is_label)).then(|| text.to_owned()).ok_or_else(|| {
        format!(
            "`{text}` can't name a resource; use up to {LABEL_LENGTH} of a-z, 0-9, `-` and `.`, \
             starting and ending with a letter or digit"
        )
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a resource, with apiVersion, kind, metadata and spec")]
struct Manifest {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: Option<Value>,
    #[serde(rename = "status")]
    _status: Option<Value>,
}

/// Kubernetes' `ObjectMeta`. The fields that Swale has no use for are here so that a misspelt one is noticed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a set of fields, such as {name: greenhouse}")]
struct Metadata {
    name: Option<String>,
    creation_timestamp: Option<jiff::Timestamp>,
    namespace: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    deletion_grace_period_seconds: Value,
    deletion_timestamp: Value,
    finalizers: Value,
    generate_name: Value,
    generation: Value,
    managed_fields: Value,
    owner_references: Value,
    resource_version: Value,
    self_link: Value,
    uid: Value,
}

impl Resource {
    /// Reads a manifest, or an object from the Kubernetes API. An unknown field is a problem.
    pub fn decode(object: &Value) -> Result<Self, Vec<Problem>> {
        let mut problems = Problems::default();
        let resource = Self::decode_noting(object, &mut problems);
        problems.or(resource)
    }

    /// The same resource, less its `errorBounds`.
    pub fn without_error_bounds(&self) -> Self {
        let mut written = self.written.clone();
        written.as_object_mut().map(|fields| fields.remove("errorBounds"));
        let spec = self.id.kind.decode(&written, &mut Problems::default());
        Self { spec: spec.map_or(self.spec.clone(), Into::into), written, ..self.clone() }
    }

    fn decode_noting(object: &Value, problems: &mut Problems) -> Option<Self> {
        // A newer API server may know more of `metadata` than this program does.
        let from_cluster = object["metadata"]["uid"].is_string();
        let manifest: Manifest = decode_strictly(object, None, problems)?;
        problems.0.retain(|problem| !(from_cluster && problem.field.starts_with("metadata.")));
        if manifest.api_version != API_VERSION {
            problems.invalid("apiVersion", format!("is `{}`; use {API_VERSION}", manifest.api_version));
        }
        let name = manifest.metadata.name.ok_or_else(|| "is missing; give the resource a name".to_owned());
        let name = problems.check("metadata.name", name.and_then(|name| parse_name(&name)));
        let kind = problems.check("kind", parse_kind(&manifest.kind))?;
        let spec = problems.check("spec", manifest.spec.ok_or_else(|| "is missing".to_owned()))?;
        let written = without_nulls(&spec);
        let spec = kind.decode(&written, problems)?.into();
        let runtime = Runtime::deserialize(&written["runtime"]).unwrap_or_default();
        let created = manifest.metadata.creation_timestamp.map(Into::into);
        Some(Self { id: ResourceId { kind, name: name? }, created, spec, runtime, written })
    }
}
