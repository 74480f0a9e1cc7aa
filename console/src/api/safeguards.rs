//! What stands between a trouble and a person who is away.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use swale_crds::rule::Severity;
use swale_crds::{Channel, Gives, Notifier, ResourceSummary, Selection};
use swale_events::Name;

use super::failure::{Failure, blocking};
use crate::app_state::AppState;
use crate::memory::Memory;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Safeguards {
    /// Null unless the site has a data folder.
    disk: Option<Disk>,
    /// Each rule, SensorCheck and Actuator.
    alert_sources: Vec<AlertSource>,
    /// Whether a Sink tells somebody of a silent sensor or a failed stage.
    reports_health: bool,
    /// The Sinks that call a watchdog.
    heartbeats: Vec<String>,
    /// The Actuators whose MQTT messages set no timer in the relay.
    without_timer: Vec<String>,
    /// The Actuators with `mqtt` and no `stateTopic`.
    without_reports: Vec<String>,
    /// Whether an Actuator has `mqtt`.
    needs_broker: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Disk {
    available_bytes: Option<u64>,
    /// With less available, the disk is nearly full.
    reserve_bytes: Option<u64>,
    /// Why nothing can be stored.
    failure: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AlertSource {
    /// `Kind/name`.
    id: String,
    severity: Severity,
    /// Whether it is a rule that an Actuator follows.
    drives_a_device: bool,
    /// Whether it reads a quantity of which none of its nodes has a good and recent reading.
    lacks_readings: bool,
    /// The Sinks that send its alerts by e-mail, to Alertmanager or to a webhook.
    sinks: Vec<String>,
    /// The Sinks that publish them on MQTT, where nobody may be listening.
    mqtt_sinks: Vec<String>,
    /// A node of its own, as `group/node`, that the `where` of each of `sinks` leaves out.
    missed_node: Option<String>,
}

pub(super) async fn get(
    State(AppState { console, .. }): State<AppState>,
) -> Result<Json<Safeguards>, Failure> {
    let disk = console.site_facts.get().map(|facts| {
        let facts = facts.borrow();
        Disk {
            available_bytes: facts.disk_space.map(|space| space.available),
            reserve_bytes: facts.disk_space.map(|space| space.reserve()),
            failure: facts.disk_failure.clone(),
        }
    });
    blocking(move || Json(Safeguards::of(&console.memory(), disk))).await
}

impl Safeguards {
    fn of(memory: &Memory, disk: Option<Disk>) -> Self {
        let ids = |is_wanted: &dyn Fn(&ResourceSummary) -> bool| {
            memory.parts.iter().filter(|part| is_wanted(part)).map(|part| part.id.clone()).collect()
        };
        let has_no_timer = |mqtt: &swale_crds::device::Mqtt| {
            let mut templates = mqtt.body.iter().chain([&mqtt.topic]);
            !templates.any(|template| template.contains("ttl") || template.contains("expiresAt"))
        };
        let takes_health_alerts = |(sink, notifier): (&ResourceSummary, &Notifier)| {
            let reads_a_rule = memory.parts.iter().any(|rule| takes_by_name(sink, rule));
            is_for_people(notifier) && takes_by_severity(notifier, Severity::Warning)
                || notifier.channel == Channel::Alarm && reads_a_rule
        };
        Self {
            disk,
            alert_sources: memory.parts.iter().filter_map(|part| AlertSource::of(part, memory)).collect(),
            reports_health: notifiers(memory).any(takes_health_alerts),
            heartbeats: ids(&|part| {
                part.notifier.as_ref().is_some_and(|one| one.channel == Channel::Heartbeat)
            }),
            without_timer: ids(&|part| mqtt_of(part).is_some_and(has_no_timer)),
            without_reports: ids(&|part| mqtt_of(part).is_some_and(|mqtt| mqtt.state_topic.is_none())),
            needs_broker: memory.parts.iter().any(|part| mqtt_of(part).is_some()),
        }
    }
}

impl AlertSource {
    fn of(source: &ResourceSummary, memory: &Memory) -> Option<Self> {
        let severity = source.severity?;
        let takers = notifiers(memory).filter(|(sink, notifier)| takes_alerts_of(sink, notifier, source));
        let (to_people, others): (Vec<_>, Vec<_>) = takers.partition(|(_, notifier)| is_for_people(notifier));
        let ids = |sinks: &[(&ResourceSummary, _)]| sinks.iter().map(|(sink, _)| sink.id.clone()).collect();
        let selections =
            Vec::from_iter(to_people.iter().map(|(_, notifier)| Selection::new(&notifier.filter)));
        Some(Self {
            id: source.id.clone(),
            severity,
            drives_a_device: memory
                .parts
                .iter()
                .any(|part| part.devices.is_some() && part.reads.contains(&source.id)),
            lacks_readings: lacks_readings(source, memory),
            sinks: ids(&to_people),
            mqtt_sinks: ids(&others),
            missed_node: missed_node(source, &selections, memory),
        })
    }
}

fn lacks_readings(source: &ResourceSummary, memory: &Memory) -> bool {
    let gives_readings =
        |id: &String| memory.part(id).is_some_and(|part| part.gives == Some(Gives::GoodMeasurements));
    if source.quantities.is_empty() || source.reads.is_empty() || !source.reads.iter().all(gives_readings) {
        return false;
    }
    let own = Selection::new(&source.filter);
    !memory.nodes.present(memory.now()).any(|((group, node), quantity, ..)| {
        source.quantities.iter().any(|own| own == quantity) && own.has(group.as_deref(), node.as_deref())
    })
}

/// The first by name, so that the answer is the same each time.
fn missed_node(source: &ResourceSummary, sinks: &[Selection], memory: &Memory) -> Option<String> {
    // An Actuator's alerts are about a group's device, and name no node.
    let devices = source.devices.as_ref();
    let own = Selection::new(&source.filter);
    let is_missed = |group: &Name, node: &Name, quantity: &Name| match devices {
        Some(devices) => {
            devices.has(group, &devices.name) && !sinks.iter().any(|sink| sink.has(Some(group), None))
        }
        None => {
            let is_own =
                source.quantities.iter().any(|own| own == quantity) && own.has(Some(group), Some(node));
            is_own && !sinks.iter().any(|sink| sink.has(Some(group), Some(node)))
        }
    };
    let missed = memory.nodes.present(memory.now()).filter_map(|((group, node), quantity, ..)| {
        group.as_ref().zip(node.as_ref()).filter(|(group, node)| is_missed(group, node, quantity))
    });
    missed.min().map(|(group, node)| format!("{group}/{node}"))
}

/// A Sink that is suspended or has failed tells nobody. One whose store is away will, once that is back.
fn notifiers(memory: &Memory) -> impl Iterator<Item = (&ResourceSummary, &Notifier)> {
    let running = memory.parts.iter().filter(|part| part.ready || part.reason == "StoreUnavailable");
    running
        .filter_map(|part| Some((part, part.notifier.as_ref()?)))
        .filter(|(_, one)| one.channel != Channel::Heartbeat)
}

pub(super) fn is_for_people(notifier: &Notifier) -> bool {
    matches!(notifier.channel, Channel::Alarm | Channel::Webhook)
}

pub(super) fn takes_alerts_of(sink: &ResourceSummary, notifier: &Notifier, source: &ResourceSummary) -> bool {
    takes_by_name(sink, source)
        || source.severity.is_some_and(|severity| takes_by_severity(notifier, severity))
}

/// From a SensorCheck or an Actuator, `from` takes the readings or the commands.
fn takes_by_name(sink: &ResourceSummary, source: &ResourceSummary) -> bool {
    source.gives == Some(Gives::Alerts) && sink.reads.contains(&source.id)
}

fn takes_by_severity(notifier: &Notifier, severity: Severity) -> bool {
    notifier.alerts.is_some_and(|least| least <= severity)
}

fn mqtt_of(part: &ResourceSummary) -> Option<&swale_crds::device::Mqtt> {
    part.devices.as_ref()?.mqtt.as_ref()
}
