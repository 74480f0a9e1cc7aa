//! Swale's resources as Rust types, and the *plan*: what each resource computes, under which ID, between
//! which topics. The operator and the command line both work from [`plan`]. Nothing here does I/O.

mod decoding;
mod delay;
mod duration;
mod editor_schema;
mod input;
mod kinds;
mod lineage;
mod lookup;
mod mistakes;
mod names;
mod override_words;
mod plan;
mod plan_summary;
mod pool_plan;
mod problem;
mod resource;
mod run_status;
mod runtime;
mod schema;
mod selection;
mod site_alerts;
mod site_plan;
mod spelling;
mod stage;
mod start;
mod status;

pub use duration::Duration;
pub use editor_schema::editor_schema;
pub use input::{Filter, Flow, GroupBy};
pub use kinds::inventory::Inventories;
pub use kinds::*;
pub use lineage::Lineage;
pub use mistakes::{Mistake, mistakes};
pub use names::{
    MicroserviceId, Quantity, SHARED_TOPICS, Topic, group_and_state_topic, is_one_resources_group,
    is_one_resources_topic, standing_topics, telemetry_topic,
};
pub use plan::{Planned, plan, sources};
pub use plan_summary::{Calendar, Channel, Gives, Notifier, PlanSummary, ResourceSummary};
pub use pool_plan::{PoolPlan, check_pool_name, pool_group};
pub use problem::{Cause, Problem};
pub use resource::{API_VERSION, Resource, ResourceId};
pub use run_status::{RunState, RunStatus, SiteStatus};
pub use runtime::{Runtime, StartFrom};
pub use selection::{Glob, Selection, node_and_owners};
pub use site_alerts::{DiskSpace, SiteAlerts, SiteFacts};
pub use site_plan::SitePlan;
pub use stage::{Identity, Input, InvalidStage, Past, Stage, Upstream};
pub use start::{Earlier, fill_in_times, start_time};
pub use status::{Condition, Status};

/// For `skip_serializing_if`, so that a field that was added later leaves the JSON of older resources as it was.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
