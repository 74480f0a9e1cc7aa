//! How the nodes are now, and what is wrong with their readings.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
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
    /// Part of a nodeId or a nodeGroupId, or of a problem's sender or reason, in any letter case.
    #[serde(default)]
    search: Search,
    /// How many rows to skip.
    #[serde(default)]
    offset: usize,
    /// How many rows to give.
    #[serde(default)]
    limit: Limit,
}

pub(super) async fn list(State(state): State<AppState>, Query(query): Query<PageQuery>) -> Json<NodePage> {
    let is_wanted =
        |(group, node): &Key| fits(&query.group, group) && query.search.finds(group.iter().chain(node));
    let memory = state.console.memory();
    Json(memory.nodes.page(memory.now(), &memory.distrusts(), is_wanted, query.offset, query.limit.0))
}

pub(super) async fn problems(
    State(state): State<AppState>,
    Query(query): Query<PageQuery>,
) -> Json<ProblemPage> {
    let is_wanted = |Device { node_group_id, node_id, sender }: &Device, reason: &str| {
        let names = node_group_id.iter().chain(node_id).chain(sender).map(Name::as_str);
        fits(&query.group, node_group_id) && query.search.finds(names.chain([reason, &in_words(reason)]))
    };
    Json(state.console.memory().journal.problems.page(is_wanted, query.offset, query.limit.0))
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
