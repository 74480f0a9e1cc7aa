use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use swale_events::{EventType, Timestamp};
use swale_templates::Template;

use crate::revisions::Slot;

/// Of what databases are given. docs/reference/kinds/sink.md describes it.
const FORMAT_VERSION: u8 = 1;

/// One event on its way to a store.
#[derive(Debug)]
pub struct Document {
    /// The same for a repeat, and for a correction of a window's result, so that either overwrites.
    pub id: String,
    pub event_type: EventType,
    /// When it happened.
    pub time: Timestamp,
    pub json: Vec<u8>,
    pub(crate) event: Map<String, Value>,
}

impl Document {
    pub fn new(event_type: EventType, json: &[u8]) -> Result<Self, String> {
        let event: Map<String, Value> = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let time = ["timestamp", "receivedAt"].iter().find_map(|field| event.get(*field)?.as_i64());
        let time = time.map(Timestamp).filter(|time| time.civil().is_some()).ok_or("it has no time")?;
        Ok(Self { id: hash(&identity(event_type, &event)), event_type, time, json: json.into(), event })
    }

    /// Adds `nodeLabel`, if `label_of` gives one for its group and node.
    pub fn add_label(
        &mut self,
        label_of: impl FnOnce(Option<&str>, Option<&str>) -> Option<swale_events::Name>,
    ) {
        let Some(label) = label_of(self.text("nodeGroupId"), self.text("nodeId")) else { return };
        let Some(end) = self.json.iter().rposition(|byte| *byte == b'}') else { return };
        let label = Value::from(label.as_str());
        self.json.splice(end..end, format!(r#","nodeLabel":{label}"#).into_bytes());
        self.event.insert("nodeLabel".into(), label);
    }

    /// 0 unless it is a correction.
    pub fn revision(&self) -> u64 {
        self.event.get("revision").and_then(Value::as_u64).unwrap_or(0)
    }

    pub(crate) fn is_correction(&self) -> bool {
        self.revision() > 0
    }

    /// Whether it takes a result back, or a reading out of all figures.
    pub(crate) fn is_withdrawal(&self) -> bool {
        self.is_correction() && self.text("quality").is_some_and(|quality| quality != "Good")
    }

    /// Only a reading or a result has one.
    pub(crate) fn slot(&self) -> Option<Slot<'_>> {
        let names = ["source", "name", "nodeGroupId", "nodeId"].map(|field| self.text(field));
        matches!(self.event_type, EventType::Measurement | EventType::Result)
            .then(|| Slot::new(names, self.time.0))
    }

    pub(crate) fn corrected_slot(&self) -> Option<Slot<'_>> {
        self.slot().filter(|_| self.is_correction())
    }

    /// The ID in a store that can't overwrite: the same for a repeat, but not for a later result or a correction.
    pub(crate) fn version_id(&self) -> String {
        if !self.event.contains_key("window") && !self.is_correction() {
            return self.id.clone();
        }
        let version = ["revision", "value", "contributingNodes"].map(|field| self.event.get(field));
        hash(&json!([self.id, version]))
    }

    /// The ID of a message. A correction, and an alarm that is repeated or raised, have the ID of the document before them, but are news.
    pub(crate) fn message_id(&self) -> String {
        let nth = ["revision", "repeat"].iter().find_map(|field| self.event.get(*field)?.as_u64());
        let raised = self.text("formerSeverity").and(self.text("severity")).unwrap_or_default();
        format!("{}-{}{raised}", self.id, nth.unwrap_or(0))
    }

    /// What a template makes of the event, or with none the event itself. If the template fails, an alert or a dead letter is
    /// still told. Words in place of a reading or a command could mislead a program or a device.
    pub(crate) fn payload(&self, template: Option<&Template>) -> Result<Vec<u8>, String> {
        let has_message = matches!(self.event_type, EventType::Alert | EventType::DeadLetter);
        match template {
            None => Ok(self.json.clone()),
            Some(body) if has_message => Ok(self.words(body).into_bytes()),
            Some(body) => body.render(&self.event).map(String::into_bytes),
        }
    }

    /// What a template makes of the event, or if that fails a plain message.
    pub(crate) fn words(&self, template: &Template) -> String {
        template.render_or(&self.event, |cause| {
            let head =
                ["severity", "state", "reason", "source"].into_iter().filter_map(|field| self.text(field));
            let whole = String::from_utf8_lossy(&self.json);
            let message = self.text("message").unwrap_or(&whole);
            format!("{}: {message} (sent plainly, because of {cause})", Vec::from_iter(head).join(" "))
        })
    }

    pub(crate) fn text(&self, field: &str) -> Option<&str> {
        self.event.get(field)?.as_str()
    }

    /// None for a result that is withdrawn, so that a query needn't know of withdrawals.
    pub(crate) fn value(&self) -> Option<f64> {
        let is_void = self.event_type == EventType::Result && self.is_withdrawal();
        self.event.get("value").filter(|_| !is_void)?.as_f64()
    }

    /// Only a measurement has one, and a result that is withdrawn.
    pub(crate) fn quality(&self) -> Option<&str> {
        self.text("quality").or((self.event_type == EventType::Measurement).then_some("Good"))
    }

    /// What a database keeps, but for the ID and the time, whose fields each names in its own way.
    pub(crate) fn stored(&self) -> Map<String, Value> {
        let mut fields = self.event.clone();
        fields.remove("_id");
        if self.is_withdrawal() && self.value().is_none() {
            fields.retain(|field, _| field != "value" && field != "bounds");
        }
        fields.extend(self.quality().map(|quality| ("quality".into(), quality.into())));
        fields.insert("type".into(), self.event_type.name().into());
        fields.insert("formatVersion".into(), FORMAT_VERSION.into());
        fields
    }
}

pub(crate) fn hash(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..16])
}

/// Named fields, so that one added to events later changes no ID. A replay may give another `receivedAt`.
fn identity(event_type: EventType, event: &Map<String, Value>) -> Value {
    let own: &[&str] = match event_type {
        EventType::Result if event.contains_key("window") => &["microserviceId", "timestamp"],
        EventType::Alert | EventType::Command => {
            &["source", "id", "state", "timestamp", "expiresAt", "value"]
        }
        EventType::DeadLetter => &["source", "reason", "original", "message", "receivedAt"],
        EventType::Measurement | EventType::Result => &["source", "name", "timestamp", "value", "quality"],
    };
    let start = event.get("window").and_then(|window| window.get("start"));
    let fields = ["nodeGroupId", "nodeId"].iter().chain(own).map(|field| event.get(*field));
    fields.chain([start]).map(|value| value.cloned().unwrap_or_default()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id((event_type, event): &(EventType, Value), changes: Value) -> String {
        let mut event = event.clone();
        event.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Document::new(*event_type, event.to_string().as_bytes()).unwrap().id
    }

    #[test]
    fn documents_of_format_1_keep_their_ids_and_fields() {
        let lines: Vec<_> = include_str!("../tests/fixtures/documents-v1.jsonl").lines().collect();
        assert_eq!(lines.len(), 5);
        let types = [
            EventType::Measurement,
            EventType::Result,
            EventType::Alert,
            EventType::Command,
            EventType::DeadLetter,
        ];
        for (line, event_type) in lines.into_iter().zip(types) {
            let fixture: Value = serde_json::from_str(line).unwrap();
            let document = Document::new(event_type, fixture["event"].to_string().as_bytes()).unwrap();
            assert_eq!(json!([document.id, document.stored()]), json!([fixture["id"], fixture["stored"]]));
        }
    }

    #[test]
    fn a_correction_has_its_results_id_and_another_window_or_node_does_not() {
        let result = json!({"source": "a", "microserviceId": "w", "timestamp": 60, "window": {"start": 0}, "value": 1});
        let result = (EventType::Result, result);
        let first = id(&result, json!({}));
        assert_eq!(id(&result, json!({"value": 2, "revision": 1, "receivedAt": 99})), first);
        for other in
            [json!({"window": {"start": 30}}), json!({"nodeId": "b"}), json!({"microserviceId": "x"})]
        {
            assert_ne!(id(&result, other), first);
        }
    }

    #[test]
    fn a_reading_that_is_fed_again_has_the_same_id_and_another_of_the_same_moment_does_not() {
        let reading = json!({"name": "t", "nodeId": "a", "timestamp": 60, "receivedAt": 61, "value": 1});
        let reading = (EventType::Measurement, reading);
        assert_eq!(id(&reading, json!({"receivedAt": 99})), id(&reading, json!({})));
        assert_ne!(id(&reading, json!({"value": 2})), id(&reading, json!({})));
    }
}
