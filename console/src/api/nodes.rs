//! How the nodes are now, and what is wrong with their readings.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::{Device, Name};

use super::extract::{Limit, Query};
use crate::app_state::AppState;
use crate::key::{Key, Search, fits};
use crate::nodes::NodePage;
use crate::problems::ProblemPage;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PageQuery {
    /// Only this nodeGroupId.
    group: Option<Name>,
    /// Part of a nodeId, a label or a nodeGroupId, or of a problem's sender or reason, in any letter case.
    #[serde(default)]
    search: Search,
    /// Of nodes: only those that are heard, and that no Inventory lists.
    #[serde(default)]
    unlisted: bool,
    /// How many rows to skip.
    #[serde(default)]
    offset: usize,
    /// How many rows to give.
    #[serde(default)]
    limit: Limit,
}

pub(super) async fn list(State(state): State<AppState>, Query(query): Query<PageQuery>) -> Json<NodePage> {
    let memory = state.console.memory();
    let is_wanted = |key @ (group, node): &Key| {
        let is_found = query.search.finds(group.iter().chain(node))
            || query.search.finds_label(group.as_deref(), node.as_deref(), &memory.inventories);
        fits(&query.group, group) && is_found && (!query.unlisted || memory.nodes.is_unlisted(key))
    };
    Json(memory.nodes.page(memory.now(), &memory.findings(), is_wanted, query.offset, query.limit.0))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Labels {
    /// As `inventoryVersion` of the pipeline.
    version: String,
    /// By nodeGroupId, and then by nodeId. Retired nodes are among them.
    groups: BTreeMap<Name, BTreeMap<Name, Name>>,
}

pub(super) async fn labels(State(state): State<AppState>) -> Json<Labels> {
    let inventories = state.console.memory().inventories.clone();
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (group, node) in inventories.nodes() {
        groups
            .entry(group.clone())
            .or_default()
            .extend(node.label.clone().map(|label| (node.id.clone(), label)));
    }
    Json(Labels { version: inventories.digest().into(), groups })
}

pub(super) async fn problems(
    State(state): State<AppState>,
    Query(query): Query<PageQuery>,
) -> Json<ProblemPage> {
    let memory = state.console.memory();
    let is_wanted = |Device { node_group_id, node_id, sender }: &Device, reason: &str| {
        let names = node_group_id.iter().chain(node_id).chain(sender).map(Name::as_str);
        let is_found = query.search.finds(names.chain([reason, &in_words(reason)]))
            || query.search.finds_label(node_group_id.as_deref(), node_id.as_deref(), &memory.inventories);
        fits(&query.group, node_group_id) && is_found
    };
    Json(memory.journal.problems.page((&memory.nodes, memory.now()), is_wanted, query.offset, query.limit.0))
}

/// `UnknownUnit` as ` Unknown Unit`, so that a search finds the words that the dashboard shows.
fn in_words(reason: &str) -> String {
    let mut words = String::new();
    for letter in reason.chars() {
        if letter.is_uppercase() {
            words.push(' ');
        }
        words.push(letter);
    }
    words
}
