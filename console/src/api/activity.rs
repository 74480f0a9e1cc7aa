//! What people have done.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::{Name, Scope};

use super::extract::{Limit, Query};
use crate::activity::Act;
use crate::app_state::AppState;
use crate::key::Search;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ActivityQuery {
    /// Only what was done to this nodeGroupId, or to all groups.
    group: Option<Name>,
    /// Part of a token's name, a source, a nodeGroupId, a nodeId, a label or a device, in any letter case.
    #[serde(default)]
    search: Search,
    /// How many acts to skip.
    #[serde(default)]
    offset: usize,
    /// How many acts to give.
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Acts {
    /// How many match, of the last 2,000.
    total: usize,
    /// The newest first.
    acts: Vec<Act>,
}

pub(super) async fn list(State(state): State<AppState>, Query(query): Query<ActivityQuery>) -> Json<Acts> {
    let memory = state.console.memory();
    let is_wanted = |act: &&Act| {
        let Scope { source, node_group_id: group, node_id: node } = &act.scope;
        let names = group.iter().chain(node).chain(&act.device).chain(source).chain([&act.by]);
        (query.group.is_none() || group.is_none() || query.group == *group)
            && (query.search.finds(names)
                || query.search.finds_label(group.as_deref(), node.as_deref(), &memory.inventories))
    };
    let found = Vec::from_iter(memory.journal.activity.iter().rev().map(|(_, act)| act).filter(is_wanted));
    let total = found.len();
    Json(Acts { total, acts: found.into_iter().skip(query.offset).take(query.limit.0).cloned().collect() })
}
