//! The devices that take commands, and overriding them.

use std::collections::BTreeSet;

use alphanumeric_sort::compare_str;
use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::ResourceSummary;
use swale_events::{Command, Name, Report, limits};
use swale_log::Record;

use super::extract::{Body, DEFAULT_LENGTH, Path, Writer, length_in_millis};
use super::failure::Failure;
use crate::app_state::AppState;
use crate::journal::{self, MAX_DEVICES};
use crate::memory::Memory;

#[derive(Serialize, JsonSchema)]
pub(super) struct Devices {
    /// Each that an Actuator has in a known group, that has had a command, or that has reported.
    devices: Vec<Device>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Device {
    node_group_id: Name,
    device: Name,
    /// The Actuator that drives it.
    actuator: Option<String>,
    /// The commands that its Actuator gives.
    commands: Vec<String>,
    /// The command that holds now.
    present: Option<Command>,
    /// Its Actuator's last command.
    automatic: Option<Command>,
    /// Its last report.
    report: Option<Report>,
    /// Whether its last report is what the present command asks for.
    confirmed: Option<bool>,
    /// Whether it has reported another state since it got the present command.
    contradicted: bool,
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
    /// Up to 24h.
    #[serde(rename = "for")]
    #[schemars(extend("default" = DEFAULT_LENGTH))]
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
    let memory = state.console.memory();
    let mut keys = Vec::from_iter(device_keys(&memory));
    keys.sort_by(|(group, name), (other_group, other_name)| {
        compare_str(group, other_group).then_with(|| compare_str(name, other_name))
    });
    Json(Devices { devices: keys.into_iter().map(|key| Device::new(key, &memory)).collect() })
}

/// The group and the name of each device. A group is known if an Actuator names it, or if one of its nodes was heard.
fn device_keys(memory: &Memory) -> BTreeSet<(Name, Name)> {
    let heard = memory.nodes.groups();
    let mut keys: BTreeSet<_> = memory.journal.devices.keys().cloned().collect();
    for devices in memory.parts.iter().filter_map(|part| part.devices.as_ref()) {
        let named = devices.groups.iter().filter(|group| !group.contains('*')).map(String::as_str);
        for group in named.chain(heard.iter().map(|group| group.as_str())) {
            if keys.len() < MAX_DEVICES && devices.has(group, &devices.name) {
                keys.insert((group.into(), Name::from(&devices.name)));
            }
        }
    }
    keys
}

impl Device {
    fn new(key: (Name, Name), memory: &Memory) -> Self {
        let unheard = journal::Device::default();
        let known = memory.journal.devices.get(&key).unwrap_or(&unheard);
        let (group, name) = key;
        let actuator = ResourceSummary::driver_of(&memory.parts, &group, &name);
        let present = known.orders.present(memory.now());
        let report = known.report.as_ref();
        Self {
            actuator: actuator.map(|actuator| actuator.id.clone()),
            commands: actuator.map(|actuator| actuator.commands.clone()).unwrap_or_default(),
            node_group_id: group,
            device: name,
            present: present.cloned(),
            automatic: known.orders.automatic.clone(),
            report: report.cloned(),
            confirmed: report
                .zip(present)
                .map(|(report, present)| Report::confirms(&report.state, &present.command)),
            contradicted: known.contradicts(memory.now()),
        }
    }
}

pub(super) async fn begin_override(
    State(state): State<AppState>,
    writer: Writer,
    Path(path): Path<DevicePath>,
    Body(request): Body<OverrideRequest>,
) -> Result<Json<Override>, Failure> {
    let millis = length_in_millis(request.length.as_deref())?;
    write_override(&state, &writer, &path, &request.command, millis).await
}

pub(super) async fn end_override(
    State(state): State<AppState>,
    writer: Writer,
    Path(path): Path<DevicePath>,
) -> Result<Json<Override>, Failure> {
    write_override(&state, &writer, &path, "resume", 0).await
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
