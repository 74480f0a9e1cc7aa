//! The devices that take commands, and overriding them.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::ResourceSummary;
use swale_events::{Command, Name, limits};
use swale_log::Record;

use super::device_states::{Device, device_keys, devices};
use super::extract::{Body, Path, Writer, length_in_millis};
use super::failure::Failure;
use crate::app_state::AppState;
use crate::memory::Memory;

/// The word of an override that ends the one before it.
const RESUME: &str = "resume";

#[derive(Serialize, JsonSchema)]
pub(super) struct Devices {
    /// Each that an Actuator has in a known group, that has had a command, or that has reported.
    devices: Vec<Device>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct DevicePath {
    /// The device's nodeGroupId.
    group: String,
    /// The device's name.
    device: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OverrideRequest {
    /// One that the device's Actuator could send, in any letter case.
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    command: String,
    /// Up to 24h. By default 1h, and for the active command no longer than the Actuator's `maxOn`.
    #[serde(rename = "for")]
    length: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct NamedOverrideRequest {
    node_group_id: String,
    device: String,
    /// One that the device's Actuator could send, in any letter case. Ending an override needs none.
    command: Option<String>,
    /// Up to 24h. 0s ends the override. By default 1h, and for the active command no longer than the Actuator's `maxOn`.
    #[serde(rename = "for")]
    length: Option<String>,
}

/// The command that was written for an override.
#[derive(Serialize, JsonSchema)]
pub(super) struct Override {
    #[serde(flatten)]
    command: Command,
    /// The Actuator that gives way. Null for a device that only people command, or whose name is mistyped.
    actuator: Option<String>,
}

pub(super) async fn list(State(state): State<AppState>) -> Json<Devices> {
    Json(Devices { devices: devices(&state.console.memory()) })
}

/// A browser takes the name `..` in a path for a step up, so the dashboard names the device in the body.
pub(super) async fn post_override(
    State(state): State<AppState>,
    writer: Writer,
    Body(request): Body<NamedOverrideRequest>,
) -> Result<Json<Override>, Failure> {
    let NamedOverrideRequest { node_group_id: group, device, command, length } = request;
    let path = DevicePath { group, device };
    let millis = length_of(&state, &path, command.as_deref().unwrap_or_default(), length.as_deref())?;
    let word = match command {
        _ if millis == 0 => RESUME.into(),
        Some(word) => word,
        None => return Err(Failure::bad_request("command: say what the device should do")),
    };
    write_override(&state, &writer, &path, &word, millis).await
}

pub(super) async fn begin_override(
    State(state): State<AppState>,
    writer: Writer,
    Path(path): Path<DevicePath>,
    Body(request): Body<OverrideRequest>,
) -> Result<Json<Override>, Failure> {
    let millis = length_of(&state, &path, &request.command, request.length.as_deref())?;
    write_override(&state, &writer, &path, &request.command, millis).await
}

/// In milliseconds. Only a length that is `given` can exceed `maxOn`.
fn length_of(state: &AppState, path: &DevicePath, word: &str, given: Option<&str>) -> Result<i64, Failure> {
    let millis = length_in_millis(given)?;
    let limit = max_on(&state.console.memory(), path, word).filter(|_| given.is_none());
    Ok(limit.map_or(millis, |limit| limit.min(millis)))
}

/// In milliseconds. None unless `word` is the command that the device's Actuator limits.
fn max_on(memory: &Memory, DevicePath { group, device }: &DevicePath, word: &str) -> Option<i64> {
    let actuator = ResourceSummary::driver_of(&memory.parts, group, device)?;
    let is_active = Some(&actuator.override_command(group, word).ok()?) == actuator.commands.first();
    actuator.max_on.filter(|_| is_active).map(|length| length.millis())
}

/// A relay whose messages don't name the group would follow an override under a mistyped one, and then no override under
/// the right name could end that.
fn check_group(memory: &Memory, actuator: &ResourceSummary, group: &str) -> Result<(), Failure> {
    let Some((devices, mqtt)) = actuator.devices.as_ref().and_then(|all| Some((all, all.mqtt.as_ref()?)))
    else {
        return Ok(());
    };
    if [Some(&mqtt.topic), mqtt.body.as_ref()].into_iter().flatten().any(|text| text.contains("nodeGroupId"))
    {
        return Ok(());
    }
    let keys = device_keys(memory).into_iter();
    let known = Vec::from_iter(keys.filter(|key| key.1 == devices.name && devices.has(&key.0, &key.1)));
    match known.first() {
        Some((example, device)) if known.iter().all(|key| key.0 != group) => {
            Err(Failure::bad_request(format!(
                "no sensor of the group `{group}` has been heard; name a group that has a {device}, such as `{example}`"
            )))
        }
        _ => Ok(()),
    }
}

pub(super) async fn end_override(
    State(state): State<AppState>,
    writer: Writer,
    Path(path): Path<DevicePath>,
) -> Result<Json<Override>, Failure> {
    write_override(&state, &writer, &path, RESUME, 0).await
}

/// An override that lasts no time ends the one before it, so its `word` needn't be one that the device takes.
async fn write_override(
    state: &AppState,
    writer: &Writer,
    DevicePath { group, device }: &DevicePath,
    word: &str,
    millis: i64,
) -> Result<Json<Override>, Failure> {
    // This checks the word's length, which must come first, since the Actuator's refusal quotes the word.
    let mut command =
        Command::manual(group, device, word, millis, &writer.by).map_err(Failure::bad_request)?;
    let (actuator, topics) = {
        let memory = state.console.memory();
        if millis > 0 && memory.parts.is_empty() && !memory.has_caught_up {
            return Err(Failure::unavailable(
                "the console has yet to read which commands the device takes; try again",
            ));
        }
        let actuator = ResourceSummary::driver_of(&memory.parts, group, device);
        if let Some(actuator) = actuator.filter(|_| millis > 0) {
            check_group(&memory, actuator, group)?;
            command.command = actuator.override_command(group, word).map_err(Failure::bad_request)?.into();
        }
        let topics = ResourceSummary::override_topics(&memory.parts, &memory.prefix, group, device);
        (actuator.map(|actuator| actuator.id.clone()), topics.into_iter().map(Name::from).collect::<Vec<_>>())
    };
    let records = topics.iter().map(|topic| Record::of(topic, group, command.received_at, &command));
    writer.publish(records.collect()).await?;
    tracing::info!(?group, ?device, command = ?command.command, until = %command.expires_at, by = writer.by, "override");
    Ok(Json(Override { command, actuator }))
}
