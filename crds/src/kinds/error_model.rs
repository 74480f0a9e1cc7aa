//! How wrong a windowed result is likely to be: a regression tree that `swale learn` writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::schema;

/// The confidences at which each leaf keeps its errors' quantiles.
pub const CONFIDENCES: [f64; 7] = [0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99];
const MAX_NODES: usize = 1_000;
const DEFAULT_CONFIDENCE: f64 = 0.95;

const SPLIT_OR_LEAF: &str = "needs `feature`, `atMost` and `otherwise`, or else `errors`";
const NODE_RULE: (&str, &str) = (
    "has(self.errors) != has(self.feature) && has(self.feature) == has(self.atMost) && has(self.feature) == has(self.otherwise)",
    SPLIT_OR_LEAF,
);

/// What was learned, and for which computation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "ErrorModel",
        shortname = "errors",
        namespaced,
        status = "crate::Status",
        doc = "How wrong a windowed result is likely to be. `swale learn` writes it."
    )
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The ID that its window has without `errorBounds`.
    #[schemars(with = "schema::Text")]
    pub microservice_id: String,
    /// How many values a window has when none is lost.
    #[schemars(range(min = 1))]
    pub expected_readings: i32,
    /// With it, the leaves' errors are multiples of a window's scale: this, a third of its deviation, and two thirds of the recent one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub least_scale: Option<f64>,
    /// The tree's splits and leaves, from its root.
    #[schemars(length(min = 1, max = MAX_NODES))]
    pub tree: Vec<Node>,
}

pub type Features = [f64; 5];

/// What a live window can see of itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Feature {
    MissingShare,
    Variance,
    RecentDeviation,
    Scale,
    DeviationToScale,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&[NODE_RULE])))]
pub struct Node {
    /// What a split tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature: Option<Feature>,
    /// Of a split: if the feature is at most this, the next entry of the list follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<f64>,
    /// Of a split: the place in the list, from 0, of the entry that follows if the feature is higher.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<i32>,
    /// A leaf's errors, at the confidences 0.5, 0.7, 0.8, 0.9, 0.95, 0.98 and 0.99.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<[f64; 7]>,
}

/// Adds `bounds` to each result: where it would lie had no reading been lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorBounds {
    /// The name of an ErrorModel that was learned for this resource.
    #[schemars(with = "schema::Text")]
    model: String,
    /// How often the bounds should hold, from 0.5 to 0.99. By default 0.95.
    #[schemars(range(min = 0.5, max = 0.99))]
    confidence: Option<f64>,
}

impl ErrorBounds {
    pub fn confidence(&self) -> f64 {
        self.confidence.unwrap_or(DEFAULT_CONFIDENCE)
    }

    /// With its defaults, and its model if that was learned for `id`.
    pub(super) fn resolve(
        &self,
        id: &str,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<(Self, Spec)> {
        let confidence = self.confidence();
        problems.require(
            (0.5..=0.99).contains(&confidence),
            "spec.errorBounds.confidence",
            "use 0.5 to 0.99",
        );
        let model = upstreams.error_model(&self.model).and_then(|model| match &model.microservice_id {
            learned if learned == id => Ok(model.clone()),
            learned => {
                let message = format!(
                    "ErrorModel/{} was learned for {learned}, and this is {id}; run `swale learn` again",
                    self.model
                );
                Err((crate::Cause::SourceUnusable, message))
            }
        });
        let model = model.map_err(|(cause, why)| problems.add(cause, "spec.errorBounds.model", why)).ok()?;
        Some((Self { confidence: Some(confidence), ..self.clone() }, model))
    }
}

impl Spec {
    /// `evidence` is how many values a window has, their standard deviation, and that of its key's recent windows.
    /// The features come in the order of [`Feature`].
    pub fn features(&self, [count, deviation, recent]: [f64; 3]) -> Features {
        let scale = self.least_scale.map_or(1.0, |least| least + (deviation + 2.0 * recent) / 3.0);
        [
            (1.0 - count / f64::from(self.expected_readings)).max(0.0),
            deviation * deviation,
            recent,
            scale,
            deviation / scale,
        ]
    }

    /// The most by which a result with these features is off, with that confidence.
    pub fn error(&self, features: Features, confidence: f64) -> f64 {
        let mut at = 0;
        while let Node { feature: Some(feature), at_most: Some(limit), otherwise: Some(otherwise), .. } =
            self.tree[at]
        {
            at = if features[feature as usize] <= limit { at + 1 } else { otherwise as usize };
        }
        let errors = self.tree[at].errors.unwrap_or_default();
        let above = CONFIDENCES.partition_point(|level| *level < confidence).clamp(1, CONFIDENCES.len() - 1);
        let share = (CONFIDENCES[above] - confidence) / (CONFIDENCES[above] - CONFIDENCES[above - 1]);
        (errors[above] - share * (errors[above] - errors[above - 1])) * features[Feature::Scale as usize]
    }
}

impl super::Spec for Spec {
    /// There is nothing to run.
    fn draft(&self, _: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        problems.require(self.expected_readings > 0, "spec.expectedReadings", "use 1 or more");
        problems.require(
            self.least_scale.is_none_or(|least| least > 0.0),
            "spec.leastScale",
            "must be above 0",
        );
        problems.require((1..=MAX_NODES).contains(&self.tree.len()), "spec.tree", "give 1 to 1,000 nodes");
        for (at, node) in self.tree.iter().enumerate() {
            let (is_sound, advice) = match node {
                Node { feature: Some(_), at_most: Some(_), otherwise: Some(next), errors: None } => (
                    (at + 2..self.tree.len()).contains(&(*next as usize)),
                    "`otherwise` must name a node after the next",
                ),
                Node { feature: None, at_most: None, otherwise: None, errors: Some(errors) } => {
                    (errors[0] >= 0.0 && errors.is_sorted(), "`errors` must rise from 0 or more")
                }
                _ => (false, SPLIT_OR_LEAF),
            };
            problems.require(is_sound, format!("spec.tree[{at}]"), advice);
        }
        None
    }
}
