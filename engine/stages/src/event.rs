//! An event as stages pass it: typed, and shared by all its readers.
//!
//! An event from outside a graph starts as JSON, and is decoded when a stage first asks for its type. An event that a
//! stage makes starts typed, and is encoded when something first asks for its JSON. Neither happens twice.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use swale_events::{Alert, Contribution, Measurement, Telemetry, Timestamp, Window, WindowResult, limits};

use crate::key::Key;

#[derive(Debug)]
pub struct Event {
    /// The typed form, or why the JSON is not what its reader expects.
    body: OnceCell<Result<Body, String>>,
    json: OnceCell<Vec<u8>>,
}

#[derive(Debug)]
enum Body {
    Telemetry(Telemetry),
    Measurement(Measurement),
    /// A Formula's or a window's, which later stages read as a measurement.
    Result(Measurement, Rc<Origin>, Option<Box<WindowDetails>>),
    Alert(Box<Alert>),
}

/// The stage that an event comes from.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Origin {
    pub(crate) source: String,
    pub(crate) microservice_id: String,
}

/// What a window's result has besides its measurement.
#[derive(Clone, Debug)]
pub(crate) struct WindowDetails {
    pub(crate) window: Window,
    pub(crate) contributing_nodes: usize,
    pub(crate) expected_nodes: Option<usize>,
    pub(crate) coverage: Option<f64>,
    /// Each node's time and value. Empty where the result doesn't list them.
    pub(crate) readings: Vec<(Key, (Timestamp, f64))>,
    pub(crate) evidence: Option<[f64; 3]>,
    pub(crate) parameters: Arc<RawValue>,
}

impl Event {
    pub fn from_json(json: impl Into<Vec<u8>>) -> Rc<Self> {
        Rc::new(Self { body: OnceCell::new(), json: json.into().into() })
    }

    /// The telemetry must be [valid](Telemetry::validate).
    #[inline]
    pub fn from_telemetry(telemetry: Telemetry) -> Rc<Self> {
        Self::typed(Body::Telemetry(telemetry))
    }

    #[inline]
    pub(crate) fn from_measurement(measurement: Measurement) -> Rc<Self> {
        Self::typed(Body::Measurement(measurement))
    }

    pub(crate) fn from_result(
        measurement: Measurement,
        origin: &Rc<Origin>,
        details: Option<WindowDetails>,
    ) -> Rc<Self> {
        Self::typed(Body::Result(measurement, origin.clone(), details.map(Box::new)))
    }

    pub(crate) fn from_alert(alert: Alert) -> Rc<Self> {
        Self::typed(Body::Alert(alert.into()))
    }

    /// For the events that no stage computes with: commands, notices and dead letters.
    pub(crate) fn encoded(event: &impl Serialize) -> Rc<Self> {
        Self::from_json(to_json(event))
    }

    #[inline(always)]
    fn typed(body: Body) -> Rc<Self> {
        Rc::new(Self { body: Ok(body).into(), json: OnceCell::new() })
    }

    /// None unless a window or a Formula has made it in this process.
    pub(crate) fn as_result(&self) -> Option<(&Measurement, Option<&WindowDetails>)> {
        let Ok(Body::Result(measurement, _, details)) = self.body.get()? else { return None };
        Some((measurement, details.as_deref()))
    }

    pub fn json(&self) -> &[u8] {
        self.json.get_or_init(|| {
            self.body.get().into_iter().flatten().next().map(Body::encode).unwrap_or_default()
        })
    }

    /// Whether its JSON is over the limit of a record. Only an event that could be so large is encoded to find out.
    pub(crate) fn is_too_large(&self) -> bool {
        /// A reading with a group and a node of control characters, each of which takes six bytes.
        const MAX_CONTRIBUTION_BYTES: usize = 12 * limits::NAME_BYTES + 128;
        let could_be = match self.body.get() {
            Some(Ok(Body::Measurement(_) | Body::Result(_, _, None))) => false,
            Some(Ok(Body::Result(_, _, Some(details)))) => {
                (details.readings.len() + 4) * MAX_CONTRIBUTION_BYTES + details.parameters.get().len()
                    > limits::RECORD_BYTES
            }
            _ => true,
        };
        (could_be || self.json.get().is_some()) && self.json().len() > limits::RECORD_BYTES
    }

    fn body(&self, decode: fn(&[u8]) -> Result<Body, String>) -> Result<&Body, &str> {
        self.body.get_or_init(|| decode(self.json())).as_ref().map_err(String::as_str)
    }
}

/// A type as which a stage reads events. The error is the message of a dead letter.
pub(crate) trait FromEvent {
    fn from_event(event: &Event) -> Result<&Self, &str>;

    fn as_measurement(&self) -> Option<&Measurement> {
        None
    }
}

impl FromEvent for Event {
    fn from_event(event: &Event) -> Result<&Self, &str> {
        Ok(event)
    }
}

impl FromEvent for Telemetry {
    fn from_event(event: &Event) -> Result<&Self, &str> {
        let decode = |json: &[u8]| decode_telemetry(json).map_err(|error| format!("not telemetry: {error}"));
        match event.body(decode)? {
            Body::Telemetry(telemetry) => Ok(telemetry),
            _ => Err("not telemetry"),
        }
    }
}

impl FromEvent for Measurement {
    fn as_measurement(&self) -> Option<&Measurement> {
        Some(self)
    }

    fn from_event(event: &Event) -> Result<&Self, &str> {
        let decode =
            |json: &[u8]| decode_measurement(json).map_err(|error| format!("not a measurement: {error}"));
        match event.body(decode)? {
            Body::Measurement(measurement) | Body::Result(measurement, ..) => Ok(measurement),
            _ => Err("not a measurement"),
        }
    }
}

impl FromEvent for Alert {
    fn from_event(event: &Event) -> Result<&Self, &str> {
        let decode = |json: &[u8]| {
            serde_json::from_slice(json).map(Body::Alert).map_err(|error| format!("not an alert: {error}"))
        };
        match event.body(decode)? {
            Body::Alert(alert) => Ok(alert),
            _ => Err("not an alert"),
        }
    }
}

fn decode_telemetry(json: &[u8]) -> Result<Body, Box<dyn std::error::Error>> {
    let telemetry = Telemetry::from_json(str::from_utf8(json)?)?;
    telemetry.validate()?;
    Ok(Body::Telemetry(telemetry))
}

fn decode_measurement(json: &[u8]) -> Result<Body, String> {
    let measurement = Measurement::from_json(json).map_err(|error| error.to_string())?;
    if measurement.timestamp.civil().is_none() || measurement.received_at.civil().is_none() {
        return Err("its times are not Unix milliseconds".into());
    }
    let names = [&measurement.node_id, &measurement.node_group_id, &measurement.unit];
    if names.into_iter().flatten().any(|name| name.len() > limits::NAME_BYTES) {
        return Err(format!("an ID or its unit is over {} bytes", limits::NAME_BYTES));
    }
    if measurement.node_id.is_some() && measurement.node_group_id.is_none() {
        return Err("it has a nodeId and no nodeGroupId".into());
    }
    Ok(Body::Measurement(measurement))
}

impl Body {
    fn encode(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Flattened<A, B> {
            #[serde(flatten)]
            measurement: A,
            #[serde(flatten)]
            origin: B,
        }
        match self {
            Self::Telemetry(telemetry) => to_json(telemetry),
            Self::Measurement(measurement) => measurement.to_json(),
            Self::Alert(alert) => to_json(alert),
            Self::Result(measurement, origin, None) => to_json(&Flattened { measurement, origin: &**origin }),
            Self::Result(measurement, origin, Some(details)) => encode_window(measurement, origin, details),
        }
    }
}

fn encode_window(measurement: &Measurement, origin: &Origin, details: &WindowDetails) -> Vec<u8> {
    let readings = details.readings.iter().map(|(Key { group, node }, (timestamp, value))| Contribution {
        node_id: node.as_deref(),
        node_group_id: group.as_deref(),
        value: *value,
        timestamp: *timestamp,
    });
    let readings: Vec<_> = readings.collect();
    to_json(&WindowResult {
        name: &measurement.name,
        value: measurement.value,
        unit: measurement.unit.as_deref(),
        node_id: measurement.node_id.as_deref(),
        node_group_id: measurement.node_group_id.as_deref(),
        timestamp: measurement.timestamp,
        received_at: measurement.received_at,
        quality: measurement.quality,
        source: &origin.source,
        microservice_id: &origin.microservice_id,
        window: details.window,
        contributing_nodes: details.contributing_nodes,
        expected_nodes: details.expected_nodes,
        coverage: details.coverage,
        revision: measurement.revision.unwrap_or(0),
        readings: Some(&readings[..]).filter(|readings| !readings.is_empty()),
        bounds: measurement.bounds,
        incomplete_before: measurement.incomplete_before,
        evidence: details.evidence,
        parameters: &details.parameters,
    })
}

pub(crate) fn to_json(event: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(256);
    serde_json::to_writer(&mut json, event).expect("events have text keys, and a Vec takes any write");
    json
}
