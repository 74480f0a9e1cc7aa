//! Which nodes a site should have, what they are called, and which devices speak for them.
//!
//! An Inventory has no stage. The plan checks each one, and gives all of them together to the stages as [`Inventories`].
//! They are no part of any ID, so an edit restarts those stages with their state.

mod checks;
mod index;
mod packing;
mod placing;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::limits::NAME_BYTES;

pub(crate) use self::checks::gather;
pub use self::index::{Device, Inventories, Node};
pub(crate) use self::packing::{abbreviate, expand};
pub use self::packing::{pack, unpack};
pub use self::placing::Placed;
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::schema;

/// In one Inventory.
pub const MAX_NODES: usize = 10_000;
/// Of one node.
const MAX_DEVICES: usize = 32;

const ID_OR_PROBE: (&str, &str) =
    ("has(self.id) != has(self.probe)", "needs either `id` or `probe`, and not both");
// The API server would refuse a CRD that ran a rule on each of so many times and names, so these are plain patterns.
const TIME_PATTERN: &str = "^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$";
const PROBE_PATTERN: &str = "^[A-Za-z0-9:_-]+$";
const MAX_PROBE_BYTES: usize = swale_events::limits::WORD_BYTES;
/// A shorter serial number could be met in a message by chance.
const MIN_PROBE_BYTES: usize = 6;

/// The nodes of one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Inventory",
        plural = "inventories",
        shortname = "inv",
        namespaced,
        status = "crate::Status",
        doc = "Says which nodes a group should have, what they are called, and which devices speak for them. It has no pods."
    )
)]
pub(crate) struct Spec {
    /// The group of these nodes. A listed device that names no group gets this one. By default the Inventory's name.
    #[schemars(with = "Option<schema::Text>")]
    group: Option<String>,
    /// The nodes that the group should have, up to 10,000.
    #[schemars(length(max = MAX_NODES))]
    nodes: Vec<NodeSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NodeSpec {
    /// The nodeId that its readings, results and alerts have.
    #[schemars(length(min = 1, max = NAME_BYTES))]
    id: String,
    /// The name that people see for it, such as North bench.
    #[schemars(length(min = 1, max = NAME_BYTES))]
    label: Option<String>,
    /// For how long it may be unheard before it counts as silent. By default Swale learns that from its pauses.
    #[schemars(with = "Option<schema::Length>")]
    silent_after: Option<String>,
    /// The devices that have spoken for it, one at a time. By default the one that sends the node's own ID.
    #[schemars(length(max = MAX_DEVICES))]
    devices: Option<Vec<DeviceSpec>>,
    /// When it went out of use, such as 2026-06-01. Its alerts resolve then, and later readings are dropped.
    #[schemars(length(max = 64), regex(pattern = TIME_PATTERN))]
    retired: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&[ID_OR_PROBE])))]
struct DeviceSpec {
    /// The nodeId that the device sends. Put one like 0x00158d01 in quotes.
    #[schemars(length(min = 1, max = NAME_BYTES))]
    id: Option<String>,
    /// In place of `id`: a probe's serial number, wherever a device lists it. Letter case doesn't count.
    #[schemars(length(min = MIN_PROBE_BYTES, max = MAX_PROBE_BYTES), regex(pattern = PROBE_PATTERN))]
    probe: Option<String>,
    /// The first timestamp at which it speaks for the node, such as 2026-05-02T09:00:00Z. By default it always has.
    #[schemars(length(max = 64), regex(pattern = TIME_PATTERN))]
    from: Option<String>,
    /// The first timestamp at which it no longer does. By default it has no end.
    #[schemars(length(max = 64), regex(pattern = TIME_PATTERN))]
    until: Option<String>,
}

impl super::Spec for Spec {
    /// There is nothing to run, and [`gather`] has checked it.
    fn draft(&self, _: &Upstreams<'_>, _: &mut Problems) -> Option<Draft> {
        None
    }
}
