//! One entity of Home Assistant: its state message, and the message that announces it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use swale_events::{Alert, EventType, Timestamp};

use super::units::unit_and_class;
use crate::Document;
use crate::document::hash;

const VERSION: u8 = 1;
/// Their results have the unit of a reading, but are no such reading: a spread of 1 °C is not 33.8 °F.
const DIFFERENCES: [&str; 5] = ["StandardDeviation", "Increase", "Sum", "Count", "Integral"];
const ATTRIBUTES: [&str; 10] = [
    "message",
    "severity",
    "since",
    "contributingNodes",
    "expectedNodes",
    "coverage",
    "bounds",
    "forecastFor",
    "incompleteBefore",
    "by",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Key {
    /// A quantity, or a resource as `Kind/name`.
    pub(super) subject: String,
    pub(super) group: Option<String>,
    pub(super) node: Option<String>,
    /// An alert's check, or a command's device.
    detail: Option<String>,
    pub(super) sort: Sort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Sort {
    Number,
    Command,
    Alert,
    /// On while any of a rule's alerts is.
    #[default]
    Rule,
}

/// As the broker retains it, which is all the memory that the Sink has of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entity {
    version: u8,
    pub(super) key: Key,
    pub(super) time: Timestamp,
    /// Whether it comes from a correction, which is no reason to announce an entity.
    #[serde(skip)]
    pub(super) is_correction: bool,
    /// When a number or a command becomes unavailable, or an alert that has no end goes off.
    pub(super) until: Option<Timestamp>,
    value: Value,
    available: bool,
    attributes: Map<String, Value>,
    unit: Option<String>,
    class: Option<String>,
}

impl Key {
    /// For topics, which a name could break.
    pub(super) fn id(&self) -> String {
        hash(&json!([self.subject, self.group, self.node, self.detail, self.sort]))[..20].into()
    }

    pub(super) fn component(&self) -> &'static str {
        if matches!(self.sort, Sort::Alert | Sort::Rule) { "binary_sensor" } else { "sensor" }
    }
}

impl Entity {
    /// None for a dead letter.
    pub(super) fn of(document: &Document, stale_after: i64) -> Option<Self> {
        let (text, event, time) =
            (|field| document.text(field).map(String::from), &document.event, document.time);
        let millis =
            |pointer: &[&str]| pointer[1..].iter().try_fold(event.get(pointer[0])?, Value::get)?.as_i64();
        let (sort, value, until) = match (document.event_type, document.text("state")) {
            (EventType::DeadLetter, _) => return None,
            (EventType::Alert, Some("Firing")) => (Sort::Alert, json!("ON"), None),
            (EventType::Alert, Some("Occurred")) => (Sort::Alert, json!("ON"), Some(time + stale_after)),
            (EventType::Alert, _) => (Sort::Alert, json!("OFF"), None),
            (EventType::Command, _) => {
                (Sort::Command, json!(text("command")), millis(&["expiresAt"]).map(Timestamp))
            }
            (EventType::Measurement | EventType::Result, _) => {
                let window = millis(&["window", "end"])
                    .zip(millis(&["window", "start"]))
                    .map_or(0, |(end, start)| end - start);
                (Sort::Number, json!(document.value()), Some(time + stale_after.max(2 * window)))
            }
        };
        let subject = text("source")
            .filter(|_| sort != Sort::Command)
            .or(text("name"))
            .unwrap_or_else(|| "command".into());
        // One node may have a health alert for each of its quantities.
        let detail = text("check").zip(text("name")).filter(|_| Alert::is_health_source(&subject));
        let detail = detail.map(|(check, name)| format!("{check} {name}"));
        let statistic = event.get("parameters").and_then(|parameters| parameters["statistic"].as_str());
        let unit = document.text("unit").filter(|unit| sort == Sort::Number && !unit.is_empty());
        let (unit, class) =
            unit.map(|unit| unit_and_class(document.text("name").unwrap_or_default(), unit)).unzip();
        let class =
            class.flatten().filter(|_| statistic.is_none_or(|statistic| !DIFFERENCES.contains(&statistic)));
        Some(Self {
            version: VERSION,
            key: Key {
                subject,
                group: text("nodeGroupId"),
                node: text("nodeId"),
                detail: detail.or(text("check")).or(text("device")),
                sort,
            },
            time,
            is_correction: document.is_correction(),
            until,
            value,
            available: document.quality().is_none_or(|quality| quality == "Good"),
            attributes: ATTRIBUTES
                .iter()
                .filter_map(|name| Some((name.to_string(), event.get(*name)?.clone())))
                .collect(),
            unit: unit.map(Into::into),
            class: class.map(Into::into),
        })
    }

    pub(super) fn of_rule(subject: &str, firing: usize) -> Self {
        Self {
            version: VERSION,
            key: Key { subject: subject.into(), ..Key::default() },
            time: Timestamp(0),
            is_correction: false,
            until: None,
            value: json!(if firing > 0 { "ON" } else { "OFF" }),
            available: true,
            attributes: Map::from_iter([("firing".into(), firing.into())]),
            unit: None,
            class: None,
        }
    }

    pub(super) fn read(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|entity: &Self| entity.version == VERSION)
    }

    pub(super) fn is_firing(&self) -> bool {
        self.key.sort == Sort::Alert && self.value == "ON"
    }

    /// What it has become by `now`, if that is news.
    pub(super) fn lapsed(&self, now: Timestamp) -> Option<Self> {
        match self.key.sort {
            _ if self.until.is_none_or(|until| until > now) => None,
            Sort::Alert => self.is_firing().then(|| Self { value: json!("OFF"), ..self.clone() }),
            _ => self.available.then(|| Self { available: false, ..self.clone() }),
        }
    }

    /// Its discovery message. `base` starts the Sink's topics, `sink` is its ID, and `label` is that of the entity's node.
    pub(super) fn config(&self, base: &str, sink: &str, label: Option<&str>) -> Value {
        let Key { subject, group, node, detail, sort } = &self.key;
        let (id, place) =
            (self.key.id(), Vec::from_iter(group.iter().chain(node).map(String::as_str)).join(" "));
        let (topic, name) = (format!("{base}/{id}"), subject.rsplit('/').next().unwrap_or_default());
        let mut config = json!({
            "unique_id": format!("{sink}_{id}"),
            "name": match (sort, detail) {
                (Sort::Rule, _) => format!("{name} (any)"),
                (_, Some(detail)) => format!("{name} {detail}"),
                _ => name.into(),
            },
            "device": {
                "identifiers": [format!("swale_{}", &hash(&json!([group, node]))[..20])],
                "name": label.unwrap_or(if place.is_empty() { "Swale" } else { &place }),
            },
            "origin": {"name": "Swale"},
            "state_topic": topic,
            "value_template": "{{ value_json.value }}",
            "json_attributes_topic": topic,
            "json_attributes_template": "{{ value_json.attributes | tojson }}",
            "availability_mode": "all",
            "availability": [
                {"topic": format!("{base}/status")},
                {"topic": topic, "value_template": "{{ 'online' if value_json.available else 'offline' }}"},
            ],
            "unit_of_measurement": self.unit,
            "device_class": if self.key.component() == "sensor" { self.class.as_deref() } else { Some("problem") },
            // Home Assistant takes energy only as a total, and a reading of it may be a meter's or a window's.
            "state_class": (*sort == Sort::Number && self.class.as_deref() != Some("energy")).then_some("measurement"),
        });
        config.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        config
    }
}

#[test]
fn a_state_of_format_1_is_read_and_keeps_its_topic() {
    let entity = Entity::read(include_bytes!("../../tests/fixtures/entity-v1.json")).unwrap();
    assert!(entity.is_firing());
    assert_eq!(entity.key.id(), "770e899dae9c2b4bb876");
}

#[test]
fn a_label_renames_a_device_and_changes_no_id() {
    let entity = Entity::read(include_bytes!("../../tests/fixtures/entity-v1.json")).unwrap();
    let mut plain = entity.config("base", "sink", None);
    plain["device"]["name"] = json!("North bench");
    assert_eq!(entity.config("base", "sink", Some("North bench")), plain);
}
