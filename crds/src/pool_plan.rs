//! The plan for resources that share a Deployment on Kafka.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::inventory::{abbreviate, expand};
use crate::stage::{FORMAT_VERSION, check_version};
use crate::{InvalidStage, Stage};

const MAX_NAME_LENGTH: usize = 40;

/// As JSON, it is the file that the operator gives a pool's pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", remote = "Self")]
pub struct PoolPlan {
    version: u32,
    pub name: String,
    pub topic_prefix: String,
    /// Each comes after those that it reads.
    pub stages: Vec<Stage>,
}

impl Serialize for PoolPlan {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut plan = self.clone();
        abbreviate(plan.stages.iter_mut());
        Self::serialize(&plan, to)
    }
}

impl<'de> Deserialize<'de> for PoolPlan {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut plan = Self::deserialize(from)?;
        expand(plan.stages.iter_mut());
        Ok(plan)
    }
}

impl PoolPlan {
    pub fn new(name: &str, topic_prefix: &str, mut unsorted: Vec<Stage>) -> Self {
        let mut stages = Vec::new();
        while let Some(next) = unsorted.iter().position(|stage| {
            let mut sources = stage.inputs.iter().flat_map(|input| &input.upstream);
            sources.all(|source| unsorted.iter().all(|other| other.id != source.id))
        }) {
            stages.push(unsorted.remove(next));
        }
        Self { version: FORMAT_VERSION, name: name.into(), topic_prefix: topic_prefix.into(), stages }
    }

    pub fn from_json(json: &str) -> Result<Self, InvalidStage> {
        check_version(json)?;
        Ok(serde_json::from_str(json)?)
    }
}

/// The consumer group that spreads a pool's tasks over its replicas. Its transactional IDs start with this and `_`.
pub fn pool_group(topic_prefix: &str, name: &str) -> String {
    format!("{topic_prefix}swale_pool_{name}")
}

/// The empty name, which stands for no pool, passes.
pub fn check_pool_name(name: &str) -> Result<(), String> {
    let fits = name.len() <= MAX_NAME_LENGTH
        && name.trim_matches('-') == name
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    fits.then_some(()).ok_or_else(|| {
        format!("`{name}` can't name a pool; use up to {MAX_NAME_LENGTH} of a-z and 0-9, with - between them")
    })
}
