//! A file a kind: its spec, and how that becomes parameters, an ID and topics. This file lists them.

mod definition;
pub mod ingestion;
pub mod splitter;
pub mod windowed_average;

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::core::ApiResource;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::resource::decode_strictly;
use crate::{GroupBy, Quantity, ResourceId, Runtime};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
pub enum Kind {
    Ingestion,
    Splitter,
    WindowedAverage,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Spec {
    Ingestion(ingestion::Spec),
    Splitter(splitter::Spec),
    WindowedAverage(windowed_average::Spec),
}

/// A spec once it is checked, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parameters {
    Ingestion(ingestion::Parameters),
    Splitter(splitter::Parameters),
    WindowedAverage(windowed_average::Parameters),
}

impl Kind {
    /// Every kind, in the order of a pipeline.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn crd(self) -> CustomResourceDefinition {
        definition::complete(match self {
            Self::Ingestion => ingestion::Ingestion::crd(),
            Self::Splitter => splitter::Splitter::crd(),
            Self::WindowedAverage => windowed_average::WindowedAverage::crd(),
        })
    }

    pub fn api_resource(self) -> ApiResource {
        match self {
            Self::Ingestion => ingestion::Ingestion::api_resource(),
            Self::Splitter => splitter::Splitter::api_resource(),
            Self::WindowedAverage => windowed_average::WindowedAverage::api_resource(),
        }
    }

    /// A kind that is found by its quantities is planned before those that look for them.
    pub(crate) fn rank(self) -> u8 {
        match self {
            Self::Ingestion => 0,
            Self::Splitter => 1,
            _ => 2,
        }
    }

    /// Whether `from` can name it.
    pub(crate) fn gives_results(self) -> bool {
        matches!(self, Self::WindowedAverage)
    }

    pub(crate) fn in_snake_case(self) -> String {
        let words = self.to_string();
        let letters =
            words.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain([letter]));
        letters.skip(1).collect::<String>().to_lowercase()
    }
}

impl Spec {
    pub(crate) fn decode(kind: Kind, spec: &Value, problems: &mut Problems) -> Option<Self> {
        match kind {
            Kind::Ingestion => decode_strictly(spec, "spec", problems).map(Self::Ingestion),
            Kind::Splitter => decode_strictly(spec, "spec", problems).map(Self::Splitter),
            Kind::WindowedAverage => decode_strictly(spec, "spec", problems).map(Self::WindowedAverage),
        }
    }

    pub(crate) fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        match self {
            Self::Ingestion(spec) => spec.draft(upstreams, problems),
            Self::Splitter(spec) => spec.draft(upstreams, problems),
            Self::WindowedAverage(spec) => spec.draft(upstreams, problems),
        }
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        match self {
            Self::Ingestion(spec) => &spec.runtime,
            Self::Splitter(spec) => &spec.runtime,
            Self::WindowedAverage(spec) => &spec.runtime,
        }
    }

    /// The resources that it names in `from`.
    pub(crate) fn sources(&self) -> Vec<ResourceId> {
        let from = match self {
            Self::Ingestion(_) | Self::Splitter(_) => &None,
            Self::WindowedAverage(spec) => &spec.from,
        };
        from.iter().filter_map(|id| id.parse().ok()).collect()
    }
}

impl Parameters {
    /// How many milliseconds before its start a new computation reads, so that its first result is whole.
    pub fn history(&self) -> i64 {
        match self {
            Self::Ingestion(_) | Self::Splitter(_) => 0,
            Self::WindowedAverage(average) => average.window.history(),
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Ingestion(ingestion) => ingestion.describe(),
            Self::Splitter(splitter) => splitter.describe(),
            Self::WindowedAverage(average) => average.describe(),
        }
    }

    /// The quantities that no other resource of its kind may have.
    pub(crate) fn claimed_quantities(&self) -> BTreeSet<&str> {
        match self {
            Self::Ingestion(ingestion) => ingestion.quantities.iter().map(|one| one.name.as_str()).collect(),
            Self::Splitter(splitter) => splitter.quantities.iter().map(Quantity::as_str).collect(),
            Self::WindowedAverage(_) => BTreeSet::new(),
        }
    }

    /// The quantity and grouping of its results, if its kind [gives any](Kind::gives_results).
    pub(crate) fn results(&self) -> Option<(&Quantity, GroupBy)> {
        match self {
            Self::Ingestion(_) | Self::Splitter(_) => None,
            Self::WindowedAverage(average) => Some((&average.quantity, average.group_by)),
        }
    }
}
