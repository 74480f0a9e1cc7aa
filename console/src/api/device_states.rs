//! How each device is: as commanded, held by a person, or in its fail-safe.

use std::collections::BTreeSet;

use alphanumeric_sort::compare_str;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;
use swale_crds::ResourceSummary;
use swale_events::{Alert, Command, Name, Report, Timestamp};

use crate::devices;
use crate::journal::MAX_DEVICES;
use crate::memory::Memory;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Device {
    pub(super) node_group_id: Name,
    device: Name,
    /// The Actuator that drives it.
    actuator: Option<String>,
    /// The commands that its Actuator gives.
    commands: Vec<String>,
    /// Its Actuator's `maxOn`, in milliseconds.
    max_on: Option<i64>,
    pub(super) state: DeviceState,
    /// Why automation keeps it in its fail-safe. A person's override comes before that.
    fail_safe: Option<FailSafe>,
    /// The command that holds now.
    present: Option<Command>,
    /// Its Actuator's last command.
    automatic: Option<Command>,
    /// Its last report.
    report: Option<Report>,
    /// Whether its last report is what the present command asks for.
    confirmed: Option<bool>,
    /// Whether it reports another state, though it has had time to follow the present command.
    contradicted: bool,
}

/// The first that applies. `Waiting` has yet to confirm a new command, and `Unreported` has never reported its state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub(super) enum DeviceState {
    NotAsCommanded,
    Held,
    FailSafe,
    NoCommand,
    Waiting,
    Unreported,
    AsCommanded,
}

#[derive(Serialize, JsonSchema)]
struct FailSafe {
    cause: FailSafeCause,
    since: Timestamp,
}

/// Its sensors are silent, its last command has expired, or a limit such as `maxOn` has stopped it while its rule fires.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
enum FailSafeCause {
    Silence,
    Expiry,
    Limit,
}

/// The alerts that are firing, by source and group.
type Firing<'a> = HashMap<(&'a str, Option<&'a str>), Vec<&'a Alert>>;

impl DeviceState {
    pub(super) fn is_trouble(self) -> bool {
        matches!(self, Self::NotAsCommanded | Self::FailSafe)
    }
}

/// In natural order: each that an Actuator has in a known group, that has had a command, or that has reported.
pub(super) fn devices(memory: &Memory) -> Vec<Device> {
    let mut keys = Vec::from_iter(device_keys(memory));
    keys.sort_by(|(group, name), (other_group, other_name)| {
        compare_str(group, other_group).then_with(|| compare_str(name, other_name))
    });
    let mut firing = Firing::default();
    for alert in memory.firing() {
        firing.entry((&alert.source, alert.node_group_id.as_deref())).or_default().push(alert);
    }
    let now = memory.now();
    keys.into_iter().map(|key| Device::new(key, &firing, memory, now)).collect()
}

/// The group and the name of each device. A group is known if an Actuator names it, or if one of its nodes was heard.
pub(super) fn device_keys(memory: &Memory) -> BTreeSet<(Name, Name)> {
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

/// An Actuator's own alert about a group's device.
fn fault<'a>(firing: &Firing<'a>, actuator: &'a str, group: &'a str, check: &str) -> Option<&'a Alert> {
    let alerts = firing.get(&(actuator, Some(group)))?;
    alerts.iter().find(|alert| alert.check.as_deref() == Some(check)).copied()
}

impl FailSafe {
    fn of(
        known: &devices::Device,
        actuator: &ResourceSummary,
        group: &str,
        firing: &Firing,
        now: Timestamp,
    ) -> Option<Self> {
        if let Some(silence) = fault(firing, &actuator.id, group, "Silence") {
            return Some(Self { cause: FailSafeCause::Silence, since: silence.received_at });
        }
        let automatic = known.orders.automatic.as_ref()?;
        if automatic.expires_at <= now {
            return Some(Self { cause: FailSafeCause::Expiry, since: automatic.expires_at });
        }
        let [_, resting, ..] = &actuator.commands[..] else { return None };
        let rule = actuator.reads.first()?.as_str();
        let mut demands =
            [Some(group), None].into_iter().filter_map(|group| firing.get(&(rule, group))).flatten();
        let was_stopped =
            automatic.command == *resting && demands.any(|alert| alert.received_at < known.automatic_since);
        was_stopped.then_some(Self { cause: FailSafeCause::Limit, since: known.automatic_since })
    }
}

impl Device {
    fn new(key: (Name, Name), firing: &Firing, memory: &Memory, now: Timestamp) -> Self {
        let unheard = devices::Device::default();
        let known = memory.journal.devices.get(&key).unwrap_or(&unheard);
        let (group, name) = key;
        let actuator = ResourceSummary::driver_of(&memory.parts, &group, &name);
        let present = known.orders.present(now);
        let report = known.report.as_ref();
        let confirmed =
            report.zip(present).map(|(report, present)| Report::confirms(&report.state, &present.command));
        let contradicted = known.contradicts(now);
        let is_unconfirmed =
            actuator.is_some_and(|one| fault(firing, &one.id, &group, "Unconfirmed").is_some());
        let fail_safe = actuator.and_then(|actuator| FailSafe::of(known, actuator, &group, firing, now));
        let state = match (present, confirmed) {
            _ if contradicted || is_unconfirmed => DeviceState::NotAsCommanded,
            (Some(present), _) if present.source == Command::OVERRIDE => DeviceState::Held,
            _ if fail_safe.is_some() => DeviceState::FailSafe,
            (None, _) => DeviceState::NoCommand,
            (_, Some(false)) => DeviceState::Waiting,
            (_, None) => DeviceState::Unreported,
            (_, Some(true)) => DeviceState::AsCommanded,
        };
        Self {
            actuator: actuator.map(|actuator| actuator.id.clone()),
            commands: actuator.map(|actuator| actuator.commands.clone()).unwrap_or_default(),
            max_on: actuator.and_then(|actuator| actuator.max_on).map(|length| length.millis()),
            node_group_id: group,
            device: name,
            state,
            fail_safe,
            present: present.cloned(),
            automatic: known.orders.automatic.clone(),
            report: report.cloned(),
            confirmed,
            contradicted,
        }
    }
}
