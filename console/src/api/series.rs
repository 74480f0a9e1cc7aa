use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use swale_crds::Gives;
use swale_events::{Name, Timestamp};

use super::{Failure, Query, limit};
use crate::app_state::AppState;
use crate::cache::{MAX_ANSWER_BYTES, Slot};
use crate::chart::{Chart, Request};
use crate::console::Console;
use crate::head::Search;

const A_DAY: i64 = 24 * 3_600_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    source: Option<Name>,
    quantity: Option<Name>,
    group: Option<Name>,
    node: Option<Name>,
    #[serde(default)]
    search: Search,
    keys: Option<String>,
    #[serde(default)]
    spread: bool,
    from: Option<String>,
    to: Option<String>,
    points: Option<usize>,
}

pub(super) async fn series(
    State(AppState { console, .. }): State<AppState>,
    Query(asked): Query<Asked>,
) -> Result<Response, Failure> {
    let request = request(&console, asked)?;
    let slot = {
        let mut memory = console.memory();
        if request.to <= memory.now() { memory.cache.slot(&request) } else { Slot::default() }
    };
    let answer = |status, json: Bytes| {
        ([(CONTENT_TYPE.as_str(), "application/json"), ("cache-status", status)], json).into_response()
    };
    if let Some(json) = slot.get() {
        return Ok(answer("swale; hit", json.clone()));
    }
    let chart =
        tokio::task::spawn_blocking(move || chart(&console, &request)).await.map_err(Failure::bad_request)?;
    let json = Bytes::from(serde_json::to_vec(&chart).map_err(Failure::bad_request)?);
    if chart.warning.is_none() && json.len() <= MAX_ANSWER_BYTES {
        let _ = slot.set(json.clone());
    }
    Ok(answer("swale; fwd=miss", json))
}

fn request(
    console: &Console,
    Asked { source, quantity, group, node, search, keys, spread, from, to, points }: Asked,
) -> Result<Request, Failure> {
    let memory = console.memory();
    let subject = match (source, quantity) {
        (Some(id), None) => match memory.part(&id).ok_or_else(|| Failure::no_resource(&id))?.gives {
            Some(Gives::Results) => id,
            _ => {
                return Err(Failure::bad_request(format!(
                    "{id} gives no results; for readings, use `quantity`"
                )));
            }
        },
        (None, Some(name)) if !name.contains('/') => name,
        _ => return Err(Failure::bad_request("give either `source`, as Kind/name, or `quantity`")),
    };
    let to = time("to", to)?.unwrap_or(memory.now() + 1);
    let from = time("from", from)?.unwrap_or(to - A_DAY);
    if from >= to {
        return Err(Failure::bad_request("`from` must come before `to`"));
    }
    let step = (to - from).unsigned_abs().div_ceil(limit("points", points, 300)? as u64) as i64;
    let keys = serde_json::from_str(keys.as_deref().unwrap_or("[]"))
        .map_err(|_| Failure::bad_request(r#"keys: write them as [["GROUP","NODE"],["GROUP",null]]"#))?;
    Ok(Request { subject, group, node, search, keys, has_spread: spread, from, to, step })
}

fn time(name: &str, text: Option<String>) -> Result<Option<Timestamp>, Failure> {
    let read = |text: String| {
        text.parse().map(Timestamp).or_else(|_| text.parse()).ok().filter(|time| time.civil().is_some())
    };
    let advice = || Failure::bad_request(format!("{name}: write Unix milliseconds, or 2026-06-01T10:00:00Z"));
    text.map(|text| read(text).ok_or_else(advice)).transpose()
}

fn chart(console: &Console, request: &Request) -> Chart {
    let mut chart = Chart::new(request);
    if let Err(error) = chart.fill(console, request) {
        tracing::warn!(%error, "can't read a series");
        chart.warning = Some(format!("The data folder can't be read: {error}"));
    }
    let memory = console.memory();
    let source = (memory.stored.is_none() && request.from < chart.remembered_from)
        .then(|| console.archive.find(&memory.parts, &request.subject));
    drop(memory);
    if let Some(Err(outage)) =
        source.flatten().map(|source| console.archive.complete(&mut chart, &source, request))
    {
        tracing::warn!(%outage, "can't read the archive");
        chart.warning = Some("MongoDB doesn't answer, so older values may be missing".into());
    }
    chart.annotate(&console.memory(), &request.subject);
    chart
}
