//! From the devices that were heard to nodes, quantities, subscriptions and relays, each with a name of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::device::{Device, Relay, Sensor, node_id, slug};
use super::existing::Existing;
use super::listen::Heard;
use super::meaning::{self, Meaning, converts};
use super::{home_assistant, tasmota, zigbee2mqtt};

/// Of one Ingestion.
const MAX_QUANTITIES: usize = 200;

#[derive(Default)]
pub(super) struct Survey {
    pub(super) quantities: BTreeMap<String, Quantity>,
    /// By group and ID.
    pub(super) nodes: BTreeMap<(String, String), Node>,
    /// By topic.
    pub(super) subscriptions: BTreeMap<String, Subscription>,
    /// By name, each with its group.
    pub(super) relays: BTreeMap<String, (String, Relay)>,
    /// By the reason.
    pub(super) left_out: BTreeMap<&'static str, Vec<String>>,
    /// The devices whose messages the site takes already.
    pub(super) known: BTreeSet<String>,
    /// The topics that a description mentions.
    pub(super) described: BTreeSet<String>,
}

pub(super) struct Subscription {
    pub(super) node: String,
    pub(super) group: String,
    pub(super) readings: Vec<Value>,
}

#[derive(Default)]
pub(super) struct Quantity {
    pub(super) unit: Option<String>,
    pub(super) states: Option<[&'static str; 2]>,
    /// None for one that the site has.
    pub(super) sensors: Option<Sensors>,
}

/// What a quantity's sensors are like.
#[derive(Clone, Copy, Default)]
pub(super) struct Sensors {
    pub(super) count: usize,
    pub(super) on_change: usize,
    pub(super) counters: usize,
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) label: Option<String>,
    pub(super) quantities: BTreeSet<String>,
    /// For each of its sensors, the longest pause that the device has promised.
    pub(super) promised_seconds: Vec<Option<u64>>,
}

/// A device may describe itself twice. Its firmware's own description says more than Home Assistant's.
fn devices(heard: &Heard) -> Vec<Device> {
    let mut devices = tasmota::devices(heard);
    devices.extend(zigbee2mqtt::devices(heard));
    let described: BTreeSet<_> = devices.iter().flat_map(Device::topics).map(String::from).collect();
    let others = home_assistant::devices(heard).into_iter();
    devices.extend(others.filter(|device| !device.topics().any(|topic| described.contains(topic))));
    devices.retain(|device| device.sensors.len() + device.relays.len() + device.unusable.len() > 0);
    devices
}

/// `wanted`, or else the first of `wanted-2`, `wanted-3` and so on that `is_free`.
pub(super) fn free_name(wanted: &str, joint: char, mut is_free: impl FnMut(&str) -> bool) -> String {
    let numbered = (2..).map(|nth| format!("{wanted}{joint}{nth}"));
    [wanted.to_owned()].into_iter().chain(numbered).find(|name| is_free(name)).unwrap_or_default()
}

impl Survey {
    /// `group` is the one that the user has asked for.
    pub(super) fn of(heard: &Heard, existing: &Existing, group: Option<&str>) -> Self {
        let mut survey = Self::default();
        for quantity in existing.quantities() {
            let unit = quantity["unit"].as_str().map(String::from);
            let name = quantity["name"].as_str().unwrap_or_default();
            survey.quantities.insert(name.into(), Quantity { unit, ..Quantity::default() });
        }
        let mut devices = devices(heard);
        // A newcomer must not take the name of a device that the site has.
        devices.sort_by_cached_key(|device| {
            !device.topics().any(|topic| existing.settings.subscribes_to(topic))
        });
        let mut ids = BTreeSet::new();
        for mut device in devices {
            device.id = free_name(&device.id, '-', |id| ids.insert(id.to_lowercase()));
            let group =
                existing.settings.group_of(&device.id).or(group).unwrap_or(swale_events::DEFAULT_GROUP);
            survey.described.extend(device.topics().map(String::from));
            survey.add_sensors(&device, group, existing);
            survey.add_relays(device, group);
        }
        survey
    }

    fn leave_out(&mut self, device: &Device, what: &str, cause: &'static str) {
        self.left_out.entry(cause).or_default().push(format!("{} {}", device.id, node_id(what)));
    }

    fn add_sensors(&mut self, device: &Device, group: &str, existing: &Existing) {
        device.unusable.iter().for_each(|(what, cause)| self.leave_out(device, what, cause));
        let mut taken = Vec::<(&Sensor, String, Option<[&str; 2]>)>::new();
        for sensor in &device.sensors {
            if existing.settings.subscribes_to(&sensor.topic) {
                self.known.insert(device.id.clone());
                continue;
            }
            if taken.iter().any(|(other, ..)| (&other.topic, &other.place) == (&sensor.topic, &sensor.place))
            {
                continue;
            }
            let quantity = meaning::of(sensor, device).and_then(|meaning| {
                let states = meaning.states;
                Ok((self.quantity_for(sensor, meaning)?, states))
            });
            match quantity {
                Ok((quantity, states)) => taken.push((sensor, quantity, states)),
                Err(cause) => self.leave_out(device, &sensor.key, cause),
            }
        }
        // A node has one value of a quantity, so sensors that share one become parts of the device.
        let part_of = |sensor: &Sensor| node_id(sensor.part.as_ref().unwrap_or(&sensor.key));
        let is_shared =
            |quantity: &String| taken.iter().filter(|(_, other, _)| other == quantity).count() > 1;
        // So does a probe, since an Inventory knows its serial number there.
        let apart =
            taken.iter().filter(|(sensor, quantity, _)| sensor.place.probe.is_some() || is_shared(quantity));
        let parts: BTreeSet<_> = apart.map(|(sensor, ..)| part_of(sensor)).collect();
        for (sensor, quantity, states) in &taken {
            let part = parts.get(&part_of(sensor));
            let wanted = part.map_or(device.id.clone(), |part| format!("{}/{part}", device.id));
            let id = free_name(&wanted, '-', |id| {
                self.nodes
                    .get(&(group.into(), id.into()))
                    .is_none_or(|node| !node.quantities.contains(quantity))
            });
            let node = self.nodes.entry((group.into(), id.clone())).or_default();
            node.quantities.insert(quantity.clone());
            node.promised_seconds.push(sensor.expires_after_seconds);
            if node.label.is_none() {
                let label = device.label.as_ref().filter(|label| **label != device.id);
                let label = label.map(|label| part.map_or(label.clone(), |part| format!("{label}, {part}")));
                node.label = label.map(|label| label[..label.floor_char_boundary(120)].trim_end().into());
            }
            let new = || Subscription { node: device.id.clone(), group: group.into(), readings: Vec::new() };
            let subscription = self.subscriptions.entry(sensor.topic.clone()).or_insert_with(new);
            let other_node = (subscription.node != id).then_some(&id);
            subscription.readings.push(reading(sensor, quantity, *states, other_node));
        }
    }

    /// Values share a quantity only if their units convert.
    fn quantity_for(&mut self, sensor: &Sensor, meaning: Meaning) -> Result<String, &'static str> {
        // Without a unit nothing is converted, so a sensor in Fahrenheit would be held against a limit in Celsius.
        let lacks_unit = |quantity: &Quantity| quantity.sensors.is_none() && quantity.unit.is_none();
        if meaning.unit.is_some() && self.quantities.get(&meaning.name).is_some_and(lacks_unit) {
            return Err("the site's quantity of that name has no `unit`; give it one, and run this again");
        }
        let fits = |quantity: &Quantity| match (&meaning.unit, &quantity.unit) {
            _ if quantity.sensors.is_some() && quantity.states != meaning.states => false,
            (Some(own), Some(its)) => converts(own, its),
            (Some(_), None) => false,
            (None, its) => its.is_none(),
        };
        let name = free_name(&meaning.name, '_', |name| self.quantities.get(name).is_none_or(fits));
        if !self.quantities.contains_key(&name) && self.new_quantities().count() >= MAX_QUANTITIES {
            return Err("an Ingestion has no room for more quantities");
        }
        let new = Quantity { unit: meaning.unit, states: meaning.states, sensors: Some(Sensors::default()) };
        if let Some(sensors) = &mut self.quantities.entry(name.clone()).or_insert(new).sensors {
            sensors.count += 1;
            sensors.on_change += usize::from(sensor.reports_on_change);
            sensors.counters += usize::from(sensor.is_counter);
        }
        Ok(name)
    }

    pub(super) fn new_quantities(&self) -> impl Iterator<Item = (&String, &Quantity, Sensors)> {
        self.quantities.iter().filter_map(|(name, quantity)| Some((name, quantity, quantity.sensors?)))
    }

    fn add_relays(&mut self, device: Device, group: &str) {
        let is_alone = device.relays.len() == 1;
        for relay in device.relays {
            let part = if is_alone { String::new() } else { slug(&relay.part, "-", 16) };
            let wanted = slug(&format!("{} {part}", slug(&device.id, "-", 36)), "-", 56);
            let wanted = if wanted.is_empty() { "relay" } else { &wanted };
            let name = free_name(wanted, '-', |name| !self.relays.contains_key(name));
            self.relays.insert(name, (group.into(), relay));
        }
    }
}

/// An entry of a subscription's `readings`, with null for each field that it doesn't need.
fn reading(sensor: &Sensor, quantity: &str, states: Option<[&str; 2]>, node: Option<&String>) -> Value {
    let words = sensor.words.as_ref().zip(states);
    json!({
        "name": quantity,
        "node": node,
        "probe": sensor.place.probe,
        "pointer": sensor.place.pointer,
        "unit": sensor.unit.as_ref().filter(|_| words.is_none()),
        "unitPointer": sensor.place.unit_pointer,
        "scale": sensor.place.scale,
        "offset": sensor.place.offset,
        "words": words.map(|([on, off], states)| json!({on: states[0], off: states[1]})),
    })
}
