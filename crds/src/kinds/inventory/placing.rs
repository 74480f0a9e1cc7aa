//! Whose a device's readings are. The gateway asks which group each belongs to, so that it reaches that group's
//! partition, and Ingestion which node. So the telemetry on the log still names the devices.

use swale_events::{Name, Telemetry, Timestamp, limits};

use super::index::{Assignment, Index, Inventories, holder, serial_number};
use crate::node_and_owners;

/// Some of an event's readings, as those of one node.
pub struct Placed {
    /// With the node's ID and group.
    pub event: Telemetry,
    /// The ID that the readings came with, or their probe's serial number.
    pub device: Name,
    pub is_probe: bool,
    /// If the node has the ID of another of its devices: when this device began. What was set earlier for that ID, as a
    /// calibration, was meant for the other.
    pub namesake_until: Timestamp,
    /// Whether the node had retired by then, or had another device in place of the one with its ID.
    pub is_retired: bool,
}

/// Where an event lists a probe.
struct Probe<'a> {
    serial_number: Name,
    /// What the names of its readings begin with.
    prefix: &'a str,
    assignment: &'a Assignment,
}

/// The node and the group that a device's readings get.
struct Target<'a> {
    group: &'a str,
    node: Name,
    since: Timestamp,
    is_retired: bool,
}

impl<'a> Target<'a> {
    fn as_sent(event: &'a Telemetry) -> Self {
        Self { group: event.group(), node: event.node_id.clone(), since: Timestamp::MIN, is_retired: false }
    }
}

impl Index {
    /// Those that speak for a node at that `time`. The longest prefix comes first, as it says the most.
    fn probes_in<'a>(&'a self, event: &'a Telemetry, time: Timestamp) -> Vec<Probe<'a>> {
        if self.probes.is_empty() {
            return Vec::new();
        }
        let probe = |text: &str, prefix| {
            let (serial_number, assignments) = self.probes.get_key_value(&serial_number(text))?;
            Some(Probe {
                serial_number: serial_number.clone(),
                prefix,
                assignment: holder(assignments, time)?,
            })
        };
        // As in `{"DS18B20-1": {"Id": "0B22C3D4E5F6", "Temperature": 4}}`.
        let mut found = Vec::from_iter(event.states.iter().filter_map(|state| {
            probe(&state.word, &state.name[..state.name.rfind('.').map_or(0, |dot| dot + 1)])
        }));
        // As in `{"28-0b22c3d4e5f6": {"temperature": 4}}`.
        for name in event.measurements.iter().map(|reading| &reading.name) {
            let mut start = 0;
            for (dot, _) in name.match_indices('.') {
                found.extend(probe(&name[start..dot], &name[..=dot]));
                start = dot + 1;
            }
        }
        // As in the node `shed/28-0b22c3d4e5f6`.
        found.extend(event.node_id.rsplit('/').next().and_then(|last| probe(last, "")));
        found.sort_by_key(|probe| std::cmp::Reverse(probe.prefix.len()));
        found
    }

    /// None for a device that no Inventory lists at that `time`.
    fn target<'a>(&'a self, event: &'a Telemetry, time: Timestamp) -> Option<Target<'a>> {
        let (group, id) = (event.group(), &event.node_id);
        node_and_owners(id).find_map(|device| {
            let assignments = self.assignments(group, device);
            let Some(held) = holder(assignments, time) else {
                // Left as they are, the readings of a replaced device would join those of its successor.
                let is_replaced =
                    !assignments.is_empty() && self.groups.get(group)?.nodes.contains_key(device);
                return is_replaced.then(|| Target { is_retired: true, ..Target::as_sent(event) });
            };
            let node = held.node.clone() + &id[device.len()..];
            let is_retired = held.retired <= time;
            (node.len() <= limits::NAME_BYTES).then_some(Target {
                group: &held.group,
                node,
                since: held.span.start,
                is_retired,
            })
        })
    }
}

/// A timestamp that Ingestion will refuse, or lower, counts as the time at which the event came.
fn time_of(event: &Telemetry, received_at: Timestamp) -> Timestamp {
    event.timestamp.filter(|time| !time.is_unset()).map_or(received_at, |time| time.min(received_at))
}

/// The event with only the readings whose names `is_wanted`.
fn part_of(event: &Telemetry, is_wanted: impl Fn(&str) -> bool) -> Telemetry {
    let mut part = event.clone();
    part.measurements.retain(|reading| is_wanted(&reading.name));
    part.states.retain(|state| is_wanted(&state.name));
    part
}

fn probe_of<'a>(probes: &'a [Probe<'a>], name: &str) -> Option<&'a Probe<'a>> {
    probes.iter().find(|probe| name.starts_with(probe.prefix))
}

impl Inventories {
    /// The event's readings by node. None if it stays as it is.
    #[inline]
    pub fn place(&self, event: &Telemetry, received_at: Timestamp) -> Option<Vec<Placed>> {
        self.0.as_ref()?.place(event, time_of(event, received_at))
    }

    /// Gives the event its Inventory's group. Takes out the readings of its probes that belong to other groups, and gives an
    /// event for each of those groups.
    pub fn sort_by_group(&self, event: &mut Telemetry, received_at: Timestamp) -> Vec<Telemetry> {
        let Some(index) = &self.0 else { return Vec::new() };
        let time = time_of(event, received_at);
        let own = index.target(event, time).map_or(event.group(), |target| target.group);
        let probes = index.probes_in(event, time);
        let mut events = Vec::<Telemetry>::new();
        if probes.iter().any(|probe| probe.assignment.group != own) {
            let group_of = |name: &str| probe_of(&probes, name).map_or(own, |probe| &probe.assignment.group);
            for group in [own].into_iter().chain(probes.iter().map(|probe| probe.assignment.group.as_str())) {
                if events.iter().all(|other| other.group() != group) {
                    let part = part_of(event, |name| group_of(name) == group);
                    events.push(Telemetry { node_group_id: Some(group.into()), ..part });
                }
            }
            *event = events.remove(0);
        } else if own != event.group() {
            event.node_group_id = Some(own.into());
        }
        events
    }
}

impl Index {
    fn is_named_after_a_device(&self, group: &str, node: &str) -> bool {
        let is_own =
            |name| self.assignments(group, name).iter().any(|one| one.node == name && one.group == group);
        node_and_owners(node).any(is_own)
    }

    fn place(&self, event: &Telemetry, time: Timestamp) -> Option<Vec<Placed>> {
        let is_change =
            |to: &Target<'_>| to.is_retired || to.group != event.group() || to.node != event.node_id;
        let (target, probes) = (self.target(event, time).filter(is_change), self.probes_in(event, time));
        if target.is_none() && probes.is_empty() {
            return None;
        }
        let placed = |to: Target<'_>, probe: Option<&Name>| {
            let is_its = |name: &str| probe_of(&probes, name).map(|one| &one.serial_number) == probe;
            let is_renamed = to.node != event.node_id || probe.is_some();
            let has_namesake = is_renamed && self.is_named_after_a_device(to.group, &to.node);
            Placed {
                namesake_until: if has_namesake { to.since } else { Timestamp::MIN },
                event: Telemetry {
                    node_id: to.node,
                    node_group_id: Some(to.group.into()),
                    ..part_of(event, is_its)
                },
                device: probe.unwrap_or(&event.node_id).clone(),
                is_probe: probe.is_some(),
                is_retired: to.is_retired,
            }
        };
        let mut all = vec![placed(target.unwrap_or_else(|| Target::as_sent(event)), None)];
        for Probe { serial_number, assignment, .. } in &probes {
            if all.iter().all(|one| !one.is_probe || one.device != serial_number) {
                let Assignment { group, node, span, retired } = assignment;
                let target =
                    Target { group, node: node.clone(), since: span.start, is_retired: *retired <= time };
                all.push(placed(target, Some(serial_number)));
            }
        }
        all.retain(|one| one.event.has_readings());
        Some(all)
    }
}
