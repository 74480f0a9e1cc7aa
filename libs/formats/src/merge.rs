//! Notices when the messages of several devices count as one node's.

use std::collections::{HashMap, HashSet};

use swale_events::{Name, Telemetry};

use crate::Format;

/// In lower case, and without `_`.
const DEVICE_KEYS: [&str; 9] =
    ["id", "deviceid", "devid", "device", "sensorid", "stationid", "serial", "mac", "deveui"];
/// Later nodes and keys are not watched, so that memory is bounded.
const MAX_WATCHED: usize = 10_000;
const MAX_REPORTED: usize = 20;

#[derive(Default)]
pub struct MergeWatch {
    /// The first value, by group, node, key, and for a tag the name of the line's first reading.
    firsts: HashMap<[Name; 4], Name>,
    reported: HashSet<Name>,
}

/// A key or a tag that has had two values for one node.
#[derive(Debug, thiserror::Error)]
#[error("`{key}` is both {} and {} for the node `{node}`", values[0], values[1])]
pub struct Merge {
    pub key: Name,
    /// The `nodePointer` that tells the devices apart.
    pub pointer: String,
    pub(crate) node: Name,
    pub(crate) values: [Name; 2],
}

impl MergeWatch {
    /// Reports each key once. Only the formats that leave the node to a guess are watched.
    pub fn see(&mut self, format: Format, event: &Telemetry) -> Option<Merge> {
        match format {
            Format::Object => {
                let numbers = event.measurements.iter().filter(|one| names_a_device(&one.name));
                let words = event.states.iter().filter(|one| names_a_device(&one.name));
                numbers
                    .map(|one| (&one.name, Name::from(one.value.to_string())))
                    .chain(words.map(|one| (&one.name, one.word.clone())))
                    .find_map(|(key, value)| self.compare(event, key, value, false))
            }
            Format::Influx => {
                let mut tags = event.extra_data.iter().flatten();
                tags.find_map(|(tag, value)| self.compare(event, tag, value.as_str()?.into(), true))
            }
            _ => None,
        }
    }

    fn compare(&mut self, event: &Telemetry, key: &str, value: Name, is_tag: bool) -> Option<Merge> {
        let reading = event.measurements.first().filter(|_| is_tag).map_or("", |one| &one.name);
        let place = [event.group(), &event.node_id, key, reading].map(Name::from);
        let Some(first) = self.firsts.get(&place) else {
            self.firsts.extend((self.firsts.len() < MAX_WATCHED).then_some((place, value)));
            return None;
        };
        (*first != value && self.reported.len() < MAX_REPORTED && self.reported.insert(key.into())).then(
            || Merge {
                key: key.into(),
                pointer: if is_tag { key.into() } else { format!("/{key}") },
                node: event.node_id.clone(),
                values: [first.clone(), value],
            },
        )
    }
}

pub(crate) fn names_a_device(name: &str) -> bool {
    let letters = || name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase());
    DEVICE_KEYS.iter().any(|key| letters().eq(key.bytes()))
}
