//! As much of InfluxDB's API, in versions 1 and 2, as a client needs in order to write.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::map_request_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::json;
use swale_events::limits;
use swale_formats::{Format, MAX_EVENTS};
use tokio::sync::Semaphore;

use super::access;
use super::bodies::Bodies;
use super::request::{Allowance, body, body_within, check_names_in_query, query_field, sender};
use crate::answer::{self, Answer};
use crate::devices::{Access, Rights};
use crate::intake::{Intake, Receipt};
use crate::settings::Databases;

/// The newest version that has both ways of writing. Some clients ask for this header, to see that a server is there.
const VERSION: [(&str, &str); 1] = [("x-influxdb-version", "1.8")];
/// As InfluxDB takes by default. Telegraf's output for version 1 drops a batch that is refused as too large.
const MAX_WRITE_BYTES: usize = 25_000_000;

pub(super) fn routes(tokens: Access, databases: Databases, bodies: Bodies) -> Router<Intake> {
    let shared = Arc::new((databases, Semaphore::new(1), bodies.clone()));
    let write = post(move |State(intake), Extension(rights), request| async move {
        let (databases, large_writes, bodies) = &*shared;
        let allowance = Allowance::large(MAX_WRITE_BYTES, large_writes);
        let written = write(intake, rights, databases, allowance, request, bodies).await;
        written.map(|()| (StatusCode::NO_CONTENT, VERSION)).map_err(failure)
    });
    let query = move |request| query(request, bodies);
    Router::new()
        .route("/write", write.clone())
        .route("/api/v2/write", write)
        .route("/query", get(query.clone()).post(query))
        .route_layer(map_request_with_state(tokens, async |tokens, request| {
            access::as_influx(tokens, request).await.map_err(failure)
        }))
        .route("/ping", get(ping))
        .route("/health", get(Json(json!({"name": "swale", "status": "pass"}))))
}

async fn write(
    intake: Intake,
    rights: Rights,
    databases: &Databases,
    mut allowance: Allowance<'_>,
    request: Request,
    bodies: &Bodies,
) -> Result<(), Answer> {
    let sender = sender(&request);
    let refuse = |answer: &Answer| intake.refusals.add_request(sender, answer);
    // A time's size shows whether it counts seconds or a fraction of one, but minutes would pass for seconds.
    if query_field(&request, "precision").is_some_and(|unit| unit == "m" || unit == "h") {
        return Err(Answer::bad_request("the precision is minutes or hours; use s, ms, us or ns"))
            .inspect_err(refuse);
    }
    check_names_in_query(&request).inspect_err(refuse)?;
    let database = query_field(&request, "db").or_else(|| query_field(&request, "bucket"));
    let mut decoder = database.as_deref().and_then(|name| databases.get(name)).cloned().unwrap_or_default();
    decoder.format = Some(Format::Influx);
    decoder.node = decoder.node.take().or(rights.node().cloned()).or(database.map(Into::into));
    let lines = body_within(request, bodies, &mut allowance).await.inspect_err(refuse)?;
    let (mut rest, mut lines_before, mut whole) = (&lines[..], 0, Receipt::default());
    while !rest.trim_ascii().is_empty() {
        let (part, line_count) = first_part(rest);
        if part.len() > limits::MESSAGE_BYTES {
            whole.append(
                Receipt::of_refused(format!("is over {} bytes; split it", limits::MESSAGE_BYTES)),
                lines_before,
            );
        } else if !part.trim_ascii().is_empty() {
            whole
                .append(answer::take(&intake, (sender, &rights), decoder.clone(), part).await?, lines_before);
        }
        rest = &rest[part.len()..];
        lines_before += line_count;
    }
    // By these words a client knows that the good lines are stored, and doesn't send them again.
    let refused = whole.summary();
    refused.map_or(Ok(()), |cause| Err(Answer::bad_request(format!("partial write: {cause}"))))
}

/// As many whole lines as one message may have, and their number.
fn first_part(text: &[u8]) -> (&[u8], usize) {
    let (mut bytes, mut count) = (0, 0);
    for line in text.split_inclusive(|byte| *byte == b'\n').take(MAX_EVENTS / 2) {
        if count > 0 && bytes + line.len() > limits::MESSAGE_BYTES {
            break;
        }
        bytes += line.len();
        count += 1;
    }
    (&text[..bytes], count)
}

/// Telegraf creates its database before it writes.
async fn query(request: Request, bodies: Bodies) -> Result<Response, Response> {
    let in_query = query_field(&request, "q").map(String::from);
    let form = body(request, &bodies).await.map_err(failure)?;
    let in_form = || form_urlencoded::parse(&form).find(|(key, _)| key == "q").map(|(_, text)| text.into());
    if !in_query.or_else(in_form).unwrap_or_default().to_lowercase().starts_with("create database") {
        return Err(failure(Answer::bad_request(
            "the gateway only takes writes; read from the console's API",
        )));
    }
    Ok((VERSION, Json(json!({"results": [{"statement_id": 0}]}))).into_response())
}

async fn ping(request: Request) -> Response {
    match query_field(&request, "verbose").as_deref() {
        None | Some("0" | "false") => (StatusCode::NO_CONTENT, VERSION).into_response(),
        Some(_) => (VERSION, Json(json!({"version": VERSION[0].1}))).into_response(),
    }
}

/// Clients of version 1 read `error`, and those of version 2 `code` and `message`.
fn failure(answer: Answer) -> Response {
    let code = match answer.status {
        StatusCode::UNAUTHORIZED => "unauthorized",
        StatusCode::FORBIDDEN => "forbidden",
        StatusCode::SERVICE_UNAVAILABLE => "unavailable",
        _ => "invalid",
    };
    let body = Json(json!({"code": code, "message": answer.message, "error": answer.message}));
    (answer.into_response().into_parts().0, body).into_response()
}
