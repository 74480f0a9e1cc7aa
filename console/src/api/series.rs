//! Charts.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use swale_crds::Gives;
use swale_events::{ControllerInput, Name, Timestamp};
use swale_openapi::{Content, Output};

use super::extract::{Limit, Query};
use super::failure::{Failure, blocking};
use crate::app_state::AppState;
use crate::cache::{MAX_ANSWER_BYTES, Slot};
use crate::chart::Chart;
use crate::chart_request::ChartRequest;
use crate::key::Search;
use crate::memory::Memory;

const AN_HOUR: i64 = 3_600_000;
const A_DAY: i64 = 24 * AN_HOUR;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SeriesQuery {
    /// A resource with results, as `Kind/name`.
    source: Option<Name>,
    /// A quantity, in place of `source`.
    quantity: Option<Name>,
    /// With a Controller as `source`: its `measured` value or its `setPoint`, in place of its output.
    input: Option<ControllerInput>,
    /// Only this nodeGroupId.
    group: Option<Name>,
    /// Only this nodeId.
    node: Option<Name>,
    /// Part of a nodeId or a nodeGroupId, in any letter case.
    #[serde(default)]
    search: Search,
    /// Only these keys, as JSON: `[["GROUP","NODE"],["GROUP",null]]`.
    keys: Option<String>,
    /// Look at every key, and give the eight that go highest and lowest.
    #[serde(default)]
    spread: bool,
    /// Milliseconds or RFC 3339; by default a day before `to`.
    from: Option<String>,
    /// The first time that is left out; by default the range ends now.
    to: Option<String>,
    /// About how many steps the range has.
    #[serde(default = "default_points")]
    points: Limit,
}

fn default_points() -> Limit {
    Limit(300)
}

/// A [`Chart`] in JSON, which is how the cache holds it.
pub(super) struct EncodedChart {
    json: Bytes,
    is_cached: bool,
}

impl IntoResponse for EncodedChart {
    fn into_response(self) -> Response {
        let status = if self.is_cached { "swale; hit" } else { "swale; fwd=miss" };
        ([(CONTENT_TYPE.as_str(), "application/json"), ("cache-status", status)], self.json).into_response()
    }
}

impl Output for EncodedChart {
    fn content() -> Content {
        Content::json::<Chart>()
    }
}

pub(super) async fn get(
    State(AppState { console, .. }): State<AppState>,
    Query(query): Query<SeriesQuery>,
) -> Result<EncodedChart, Failure> {
    let (request, slot) = {
        let mut memory = console.memory();
        let request = query.into_request(&memory)?;
        let is_past = request.to <= memory.now();
        let slot = if is_past { memory.cache.slot(&request) } else { Slot::default() };
        (request, slot)
    };
    if let Some(json) = slot.get() {
        return Ok(EncodedChart { json: json.clone(), is_cached: true });
    }
    let chart = blocking(move || Chart::new(&console, &request)).await?;
    let json = Bytes::from(serde_json::to_vec(&chart).map_err(Failure::internal)?);
    if chart.may_be_cached && json.len() <= MAX_ANSWER_BYTES {
        slot.get_or_init(|| json.clone());
    }
    Ok(EncodedChart { json, is_cached: false })
}

impl SeriesQuery {
    fn into_request(self, memory: &Memory) -> Result<ChartRequest, Failure> {
        let Self { source, quantity, input, group, node, search, keys, spread, from, to, points } = self;
        let subject = subject(memory, source, quantity)?;
        let subject = match input {
            None => subject,
            Some(input) if subject.starts_with("Controller/") => input.subject(&subject),
            Some(_) => return Err(Failure::bad_request("`input` needs a Controller as `source`")),
        };
        let to = time("to", to)?.unwrap_or(memory.now() + 1);
        let from = time("from", from)?.unwrap_or(to - A_DAY);
        if from >= to {
            return Err(Failure::bad_request("`from` must come before `to`"));
        }
        let step = step_for(to - from, points.0);
        let keys = serde_json::from_str(keys.as_deref().unwrap_or("[]"))
            .map_err(|_| Failure::bad_request(r#"keys: write them as [["GROUP","NODE"],["GROUP",null]]"#))?;
        let labelled = (memory.inventories.nodes())
            .filter(|(group, node)| search.finds_label(Some(group), Some(&node.id), &memory.inventories))
            .map(|(group, node)| (Some(group.clone()), Some(node.id.clone())))
            .collect();
        Ok(ChartRequest { subject, group, node, search, labelled, keys, has_spread: spread, from, to, step })
    }
}

/// A long step is whole hours or days, since a data folder can't divide its summaries of those between two steps.
fn step_for(range: i64, points: usize) -> i64 {
    let least = range.unsigned_abs().div_ceil(points as u64);
    let unit = [A_DAY, AN_HOUR].map(i64::unsigned_abs).into_iter().find(|unit| least > *unit);
    least.next_multiple_of(unit.unwrap_or(1)) as i64
}

fn subject(memory: &Memory, source: Option<Name>, quantity: Option<Name>) -> Result<Name, Failure> {
    match (source, quantity) {
        (Some(id), None) => match memory.part(&id) {
            Some(part) if part.gives == Some(Gives::Results) => Ok(id),
            Some(_) => {
                Err(Failure::bad_request(format!("{id} gives no results; for readings, use `quantity`")))
            }
            None => Err(Failure::no_resource(&id)),
        },
        (None, Some(name)) if !name.contains('/') => Ok(name),
        _ => Err(Failure::bad_request("give either `source`, as Kind/name, or `quantity`")),
    }
}

fn time(parameter: &str, text: Option<String>) -> Result<Option<Timestamp>, Failure> {
    let Some(text) = text else { return Ok(None) };
    match text.parse().map(Timestamp).or_else(|_| text.parse()) {
        Ok(time) if time.civil().is_some() => Ok(Some(time)),
        _ => Err(Failure::bad_request(format!(
            "{parameter}: write Unix milliseconds, or 2026-06-01T10:00:00Z"
        ))),
    }
}
