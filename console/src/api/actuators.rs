use std::collections::BTreeSet;

use alphanumeric_sort::compare_str;
use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_crds::{Duration, ResourceSummary};
use swale_events::{Command, Name, Report};
use swale_log::Record;

use super::{Failure, Writer};
use crate::app_state::AppState;
use crate::journal::{self, MAX_DEVICES};

type Device = Result<Path<(String, String)>, PathRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Override {
    command: String,
    #[serde(rename = "for")]
    length: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Overridden {
    #[serde(flatten)]
    command: Command,
    /// None for a device that only people command, or whose name is mistyped.
    actuator: Option<String>,
}

/// Each device that has had a command or has reported, and each that an Actuator has in a group which is named or heard.
pub(super) async fn list(State(state): State<AppState>) -> Json<Value> {
    let (memory, unheard) = (state.console.memory(), journal::Device::default());
    let (heard, known) = (memory.nodes.groups(), &memory.journal.devices);
    let mut all = BTreeSet::from_iter(known.keys().cloned());
    for devices in memory.parts.iter().filter_map(|part| part.devices.as_ref()) {
        let named = devices.groups.iter().filter(|group| !group.contains('*')).map(String::as_str);
        let groups = named.chain(heard.iter().map(|group| group.as_str()));
        let ours = groups.filter(|group| devices.has(group, &devices.name));
        all.extend(ours.map(|group| (group.into(), Name::from(&devices.name))).take(MAX_DEVICES - all.len()));
    }
    let mut all = Vec::from_iter(all);
    all.sort_by(|one, other| compare_str(&one.0, &other.0).then_with(|| compare_str(&one.1, &other.1)));
    let devices = all.iter().map(|key @ (group, name)| {
        let device @ journal::Device { orders, report, .. } = known.get(key).unwrap_or(&unheard);
        let (driver, present) =
            (ResourceSummary::driver_of(&memory.parts, group, name), orders.present(memory.now()));
        let confirms =
            |(report, command): (&Report, &Command)| Report::confirms(&report.state, &command.command);
        json!({
            "nodeGroupId": group,
            "device": name,
            "actuator": driver.map(|part| &part.id),
            "commands": driver.map_or(&[][..], |part| &part.commands),
            "present": present,
            "automatic": orders.automatic,
            "report": report,
            "confirmed": report.as_ref().zip(present).map(confirms),
            "contradicted": device.contradicts(memory.now()),
        })
    });
    Json(json!({"devices": devices.collect::<Value>()}))
}

pub(super) async fn begin(
    State(state): State<AppState>,
    device: Device,
    headers: HeaderMap,
    body: Result<Json<Override>, JsonRejection>,
) -> Result<Json<Overridden>, Failure> {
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
) -> Result<Json<Overridden>, Failure> {
    command(&state, device, &headers, Ok(("resume".into(), 0))).await
}

async fn command(
    state: &AppState,
    device: Device,
    headers: &HeaderMap,
    order: Result<(String, i64), String>,
) -> Result<Json<Overridden>, Failure> {
    let writer = Writer::new(state, headers)?;
    let Path((group, device)) = device.map_err(|rejection| Failure::bad_request(rejection.body_text()))?;
    let (word, millis) = order.map_err(Failure::bad_request)?;
    let (records, command, actuator) = {
        let memory = state.console.memory();
        // It checks the word's length first, since a refusal quotes the word.
        let mut command =
            Command::manual(&group, &device, &word, millis, &writer.by).map_err(Failure::bad_request)?;
        let driver = ResourceSummary::driver_of(&memory.parts, &group, &device);
        if millis > 0 && memory.parts.is_empty() && !memory.has_caught_up {
            let why = "the console has yet to read which commands the device takes; try again";
            return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, why.into()));
        }
        if let Some(driver) = driver.filter(|_| millis > 0) {
            command.command = driver.override_command(&group, &word).map_err(Failure::bad_request)?.into();
        }
        let topics = ResourceSummary::override_topics(&memory.parts, &memory.prefix, &group, &device);
        let records = topics
            .into_iter()
            .map(|topic| Record::of(topic, &group, command.received_at, &command))
            .collect();
        (records, command, driver.map(|part| part.id.clone()))
    };
    writer.publish(records).await?;
    tracing::info!(?group, ?device, command = ?command.command, until = %command.expires_at, by = writer.by, "override");
    Ok(Json(Overridden { command, actuator }))
}
