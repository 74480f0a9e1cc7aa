//! SenML in JSON, RFC 8428.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use swale_events::{Evidence, Name, Reading, SensorKey, State, Telemetry, Timestamp, limits};

use super::{Decoded, Decoder, Found, as_null};
use crate::{Entry, Refusal};

const VERSION: u32 = 10;
/// A smaller time counts from now (section 4.5.3).
const FIRST_ABSOLUTE: f64 = (1 << 28) as f64;

#[derive(Default, Deserialize)]
#[serde(expecting = "a SenML record")]
struct Record {
    bn: Option<Name>,
    bt: Option<f64>,
    bu: Option<Name>,
    bv: Option<f64>,
    bver: Option<u32>,
    n: Option<Name>,
    u: Option<Name>,
    v: Option<f64>,
    vb: Option<Value>,
    vs: Option<Value>,
    t: Option<f64>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

pub(super) fn read(text: &str, decoder: &Decoder, now: Option<Timestamp>) -> Result<Vec<Entry>, Refusal> {
    let pack: Vec<Record> =
        serde_json::from_str(text).or_else(|_| serde_json::from_str(&as_null(text))).map_err(|error| {
            Refusal::new(format!(
                "not a SenML pack: {}",
                swale_events::in_plain_words(&without_place(&error))
            ))
        })?;
    let (mut base, mut entries) = (Record::default(), Vec::new());
    for mut record in pack {
        if let Some(field) = record.others.keys().find(|field| field.ends_with('_')) {
            return Err(Refusal::of(field, "must be understood, and isn't"));
        }
        if record.bver > Some(VERSION) {
            return Err(Refusal::of("bver", format!("is past {VERSION}, the version of RFC 8428")));
        }
        if [&record.bn, &record.bu].into_iter().flatten().any(|text| text.len() > 2 * limits::NAME_BYTES) {
            return Err(Refusal::new(format!(
                "a base is too long; a name has at most {} bytes",
                limits::NAME_BYTES
            )));
        }
        base.bn = record.bn.take().or(base.bn);
        base.bu = record.bu.take().or(base.bu);
        (base.bt, base.bv) = (record.bt.or(base.bt), record.bv.or(base.bv));
        let event = event(&base, &record, decoder, now);
        // Text that is no state, such as a description, spoils nothing.
        if record.v.is_some() || event.as_ref().is_ok_and(Telemetry::has_readings) {
            entries.push(Entry { line: 1, event });
        }
    }
    if entries.is_empty() {
        Err(Refusal::new("no record has a number in `v`, or a node and a state in `vb` or `vs`"))
    } else {
        Ok(entries)
    }
}

fn event(base: &Record, record: &Record, decoder: &Decoder, now: Option<Timestamp>) -> Decoded {
    let (base_name, own_name) =
        (base.bn.as_deref().unwrap_or_default(), record.n.as_deref().unwrap_or_default());
    let whole = format!("{base_name}{own_name}");
    let is_device = whole.starts_with("urn:dev:") && whole.matches(':').count() == 3 && !whole.contains('/');
    let (node, name) = match whole.rsplit_once([':', '/']) {
        _ if is_device && (base_name.is_empty() || own_name.is_empty()) => (whole.as_str(), ""),
        Some(parts) if !is_device => parts,
        _ => (base_name.trim_end_matches(['-', '_', '.']), own_name.trim_start_matches(['-', '_', '.'])),
    };
    let unit = record.u.as_deref().or(base.bu.as_deref());
    let name = match (name, unit) {
        ("", Some("Cel" | "K")) => "temperature",
        ("", Some("%RH")) => "humidity",
        ("", Some("Pa")) => "pressure",
        ("", Some(unit)) => unit,
        (name, _) => name,
    };
    let seconds = base.bt.unwrap_or(0.0) + record.t.unwrap_or(0.0);
    let timestamp = match now {
        _ if seconds == 0.0 => None,
        _ if seconds >= FIRST_ABSOLUTE => Some(Timestamp((seconds * 1e3).round() as i64)),
        Some(now) => Some(now + (seconds * 1e3).round() as i64),
        None => return Err(Refusal::of("t", "counts from now, which a file doesn't have; give `bt`")),
    };
    if timestamp.is_some_and(|time| time.civil().is_none()) {
        return Err(Refusal::of("t", format!("{seconds:?} is not a time in seconds")));
    }
    let reading = record.v.map(|value| Reading::new(name, base.bv.unwrap_or(0.0) + value, unit));
    let boolean = record.vb.as_ref().and_then(Value::as_bool).map(|value| value.to_string());
    let state = boolean
        .as_deref()
        .or(record.vs.as_ref().and_then(Value::as_str))
        .and_then(|word| State::new(name, word));
    let found = Found { measurements: reading.into_iter().collect(), states: state.into_iter().collect() };
    // LwM2M names a sensor by its path within the device, such as `/3303/0`, which every such device has.
    let sender = decoder.node.clone().filter(|_| node.starts_with('/'));
    let sensor_keys = Vec::from_iter(sender.map(|value| SensorKey {
        name: "_sender".into(),
        value,
        evidence: Evidence::Change,
    }));
    Ok(Telemetry {
        timestamp,
        sensor_keys,
        ..decoder.event(Some(node).filter(|node| !node.is_empty()), found)?
    })
}

fn without_place(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message
        .rsplit_once(" at line ")
        .filter(|_| error.is_data())
        .map_or(message.as_str(), |(cause, _)| cause)
        .into()
}
