//! Checks a site's Inventories, each by itself and against the older ones.

use std::any::Any;
use std::collections::BTreeMap;

use foldhash::HashMap;
use swale_events::{Name, Timestamp, Window};

use super::index::{Device, Inventories, Listing, Node, serial_number};
use super::packing::pack;
use super::{
    DeviceSpec, ID_OR_PROBE, MAX_DEVICES, MAX_NODES, MAX_PROBE_BYTES, MIN_PROBE_BYTES, NodeSpec, Spec,
};
use crate::ingestion::{dates, time};
use crate::problem::{Cause, Problems, check_text};
use crate::{Problem, Resource, ResourceId};

/// Of all of a site's Inventories, once packed. With the rest of the plan they must fit a ConfigMap and a Kafka record.
const MAX_PACKED_BYTES: usize = 600_000;
/// One slip in a generated list may be in each of its nodes.
const MAX_PROBLEMS: usize = 20;

/// The sound Inventories among `resources` together, and the problems of each other one. Of two that clash, the older counts.
pub(crate) fn gather(resources: &[Resource]) -> (Inventories, BTreeMap<ResourceId, Vec<Problem>>) {
    let mut specs = Vec::from_iter(
        resources.iter().filter_map(|one| Some((one, (&*one.spec as &dyn Any).downcast_ref::<Spec>()?))),
    );
    specs.sort_by_key(|(resource, _)| (resource.created, &resource.id));
    let (mut claims, mut refused) = (Claims::default(), BTreeMap::new());
    let mut sound = Vec::new();
    for (resource, spec) in specs {
        let mut problems = Problems::default();
        let listing = spec.check(&resource.id, &mut problems);
        if problems.0.is_empty() {
            claims.add(&resource.id, &listing, &mut problems);
        }
        if problems.0.is_empty() {
            sound.push((&resource.id, listing));
        } else {
            refused.insert(resource.id.clone(), shortened(problems.0));
        }
    }
    let packed_first = |count| pack(&Vec::from_iter(sound[..count].iter().map(|(_, listing)| listing)));
    let (mut count, mut packed) = (sound.len(), packed_first(sound.len()));
    if packed.len() > MAX_PACKED_BYTES {
        let message = format!(
            "the site's Inventories take {} kB when compressed, and the limit is {} kB; \
             shorten the labels, or remove nodes and devices that are long gone",
            packed.len() / 1_000,
            MAX_PACKED_BYTES / 1_000
        );
        count = Vec::from_iter(1..=count).partition_point(|few| packed_first(*few).len() <= MAX_PACKED_BYTES);
        packed = packed_first(count);
        for (id, _) in &sound[count..] {
            let problem = Problem::new(Cause::InvalidSpec, "spec.nodes", &message);
            refused.insert((*id).clone(), vec![problem]);
        }
    }
    let listings = sound.into_iter().take(count).map(|(_, listing)| listing).collect();
    (Inventories::new(packed, listings), refused)
}

fn shortened(mut problems: Vec<Problem>) -> Vec<Problem> {
    if let Some(next) = problems.get(MAX_PROBLEMS) {
        let message = format!("has {} more problems", problems.len() - MAX_PROBLEMS);
        let rest = Problem::new(next.cause, "spec.nodes", message);
        problems.truncate(MAX_PROBLEMS);
        problems.push(rest);
    }
    problems
}

impl Spec {
    fn check(&self, id: &ResourceId, problems: &mut Problems) -> Listing {
        check_text("spec.group".into(), self.group.as_deref(), problems);
        problems.at_most("spec.nodes", self.nodes.len(), MAX_NODES);
        let nodes = if self.nodes.len() > MAX_NODES { &[] } else { &self.nodes[..] };
        Listing {
            group: self.group.as_ref().unwrap_or(&id.name).into(),
            nodes: nodes.iter().enumerate().map(|(index, node)| node.check(index, problems)).collect(),
        }
    }
}

impl NodeSpec {
    fn check(&self, index: usize, problems: &mut Problems) -> Node {
        let field = |name: &str| format!("spec.nodes[{index}].{name}");
        check_text(field("id"), Some(&self.id), problems);
        check_text(field("label"), self.label.as_deref(), problems);
        if self.label.as_ref().is_some_and(|label| label.contains(char::is_control)) {
            problems.invalid(field("label"), "must be one line of text");
        }
        let given = self.devices.as_deref().unwrap_or_default();
        if given.len() > MAX_DEVICES {
            problems.invalid(field("devices"), format!("has over {MAX_DEVICES} entries; remove the oldest"));
        }
        let mut devices = Vec::new();
        for (nth, device) in given.iter().take(MAX_DEVICES).enumerate() {
            let Some(device) = device.check(&field(&format!("devices[{nth}]")), problems) else { continue };
            if let Some(other) = devices.iter().find(|other: &&Device| other.span().overlaps(device.span())) {
                let message = format!(
                    "{} has both {} and {} at once; give the old device an `until`, and the new one that time as `from`",
                    self.id, other.name, device.name
                );
                problems.invalid(field(&format!("devices[{nth}]")), message);
            }
            devices.push(device);
        }
        devices.sort_by_key(|device| device.from);
        Node {
            id: Name::from(&self.id),
            label: self.label.as_ref().map(Name::from),
            silent_after: problems.length(&field("silentAfter"), &self.silent_after),
            devices,
            retired: self.retired.as_ref().and_then(|text| problems.check(field("retired"), time(text))),
        }
    }
}

impl DeviceSpec {
    fn check(&self, path: &str, problems: &mut Problems) -> Option<Device> {
        let field = |name: &str| format!("{path}.{name}");
        let name = match (&self.id, &self.probe) {
            (Some(id), None) => {
                check_text(field("id"), Some(id), problems);
                Name::from(id)
            }
            (None, Some(probe)) => {
                let is_serial_number = (MIN_PROBE_BYTES..=MAX_PROBE_BYTES).contains(&probe.len())
                    && probe.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":_-".contains(&byte));
                let advice = "give the serial number as the device lists it, like 0B22C3D4E5F6";
                problems.require(is_serial_number, field("probe"), advice);
                serial_number(probe)
            }
            _ => return problems.check(path, Err(ID_OR_PROBE.1.into())),
        };
        let (from, until) = dates(field, &self.from, &self.until, problems)?;
        Some(Device { name, is_probe: self.probe.is_some(), from, until })
    }
}

/// What the Inventories so far have taken.
#[derive(Default)]
struct Claims<'a> {
    /// By group and ID.
    nodes: HashMap<[Name; 2], &'a ResourceId>,
    /// By name, and whether that is a probe's.
    devices: HashMap<(Name, bool), Vec<Claim<'a>>>,
}

struct Claim<'a> {
    by: &'a ResourceId,
    group: Name,
    node: Name,
    span: Window,
    /// Whether the device has its node's ID. Many groups may have a `bench-1`, if each names its group.
    is_namesake: bool,
    /// Whether it is on a probe only because the device's ID ends in that serial number.
    is_implied: bool,
}

impl Claim<'_> {
    fn clashes_with(&self, other: &Self) -> bool {
        let are_apart = self.is_namesake && other.is_namesake && self.group != other.group;
        let are_implied = self.is_implied && other.is_implied;
        !are_apart && !are_implied && self.span.overlaps(other.span)
    }
}

/// The keys of a device's claims. One like `shed/0B22C3D4E5F6` would lose all its readings to a node with that probe.
fn names_of(device: &Device) -> impl Iterator<Item = (Name, bool)> + use<> {
    let last = device.name.rsplit('/').next().map(serial_number);
    let probe = last.filter(|text| {
        !device.is_probe && text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    });
    [(device.name.clone(), device.is_probe)].into_iter().chain(probe.map(|number| (number, true)))
}

impl<'a> Claims<'a> {
    /// Takes nothing of an Inventory that clashes.
    fn add(&mut self, by: &'a ResourceId, Listing { group, nodes }: &Listing, problems: &mut Problems) {
        let cause = |other: &ResourceId| if other == by { Cause::InvalidSpec } else { Cause::Conflict };
        for (index, node) in nodes.iter().enumerate() {
            let key = [group.clone(), node.id.clone()];
            if let Some(other) = self.nodes.get(&key) {
                let message = format!("{other} already has {}; list each node once", node.id);
                problems.add(cause(other), format!("spec.nodes[{index}].id"), message);
                continue;
            }
            self.nodes.insert(key, by);
            let devices = node.devices_or_own();
            for (device, name) in devices.iter().flat_map(|one| names_of(one).map(move |name| (one, name))) {
                let claim = Claim {
                    by,
                    group: group.clone(),
                    node: node.id.clone(),
                    span: device.span().intersection(Window::until(node.retired.unwrap_or(Timestamp::MAX))),
                    is_namesake: !device.is_probe && device.name == node.id,
                    is_implied: name.1 != device.is_probe,
                };
                let claims = self.devices.entry(name).or_default();
                let Some(other) = claims.iter().find(|other| other.clashes_with(&claim)) else {
                    claims.push(claim);
                    continue;
                };
                let message = format!(
                    "{} would speak for {} and for {} of {} at once; give it an `until` in one, and that time as `from` in the other",
                    device.name, node.id, other.node, other.by
                );
                let field = if node.devices.is_empty() { "id" } else { "devices" };
                problems.add(cause(other.by), format!("spec.nodes[{index}].{field}"), message);
            }
        }
        if !problems.0.is_empty() {
            self.nodes.retain(|_, owner| *owner != by);
            self.devices.values_mut().for_each(|claims| claims.retain(|claim| claim.by != by));
        }
    }
}
