use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::{Duration, ResourceSummary};
use swale_events::Command;
use swale_log::Record;

use super::{Failure, Writer};
use crate::app_state::AppState;

type Device = Result<Path<(String, String)>, PathRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Override {
    command: String,
    #[serde(rename = "for")]
    length: Option<String>,
}

pub(super) async fn list(State(state): State<AppState>) -> Json<Value> {
    let memory = state.console.memory();
    let devices = memory.journal.devices.iter().map(|((group, name), device)| {
        let drivers = memory.parts.iter().filter(|part| part.device.as_deref() == Some(name));
        let source = device.orders.automatic.as_ref().map(|command| command.source.as_str());
        let driver = drivers.min_by_key(|part| Some(part.id.as_str()) != source);
        json!({
            "nodeGroupId": group,
            "device": name,
            "commands": driver.map_or(&[][..], |part| &part.commands),
            "present": device.orders.present(memory.now()),
            "automatic": device.orders.automatic,
            "report": device.report,
        })
    });
    Json(json!({"devices": devices.collect::<Value>()}))
}

pub(super) async fn begin(
    State(state): State<AppState>,
    device: Device,
    headers: HeaderMap,
    body: Result<Json<Override>, JsonRejection>,
) -> Result<Json<Command>, Failure> {
    let order =
        body.map_err(|rejection| rejection.body_text()).and_then(|Json(Override { command, length })| {
            let length: Duration =
                length.as_deref().unwrap_or("1h").parse().map_err(|why| format!("for: {why}"))?;
            Ok((command, length.millis()))
        });
    command(&state, device, &headers, order).await
}

pub(super) async fn end(
    State(state): State<AppState>,
    device: Device,
    headers: HeaderMap,
) -> Result<Json<Command>, Failure> {
    command(&state, device, &headers, Ok(("resume".into(), 0))).await
}

async fn command(
    state: &AppState,
    device: Device,
    headers: &HeaderMap,
    order: Result<(String, i64), String>,
) -> Result<Json<Command>, Failure> {
    let writer = Writer::new(state, headers)?;
    let Path((group, device)) = device.map_err(|rejection| Failure::bad_request(rejection.body_text()))?;
    let command =
        order.and_then(|(command, millis)| Command::manual(&group, &device, &command, millis, &writer.by));
    let command = command.map_err(Failure::bad_request)?;
    let records = {
        let memory = state.console.memory();
        let topics = ResourceSummary::override_topics(&memory.parts, &memory.prefix, &group, &device);
        topics.into_iter().map(|topic| Record::of(topic, &group, command.received_at, &command)).collect()
    };
    writer.publish(records).await?;
    tracing::info!(?group, ?device, command = ?command.command, until = %command.expires_at, by = writer.by, "override");
    Ok(Json(command))
}
