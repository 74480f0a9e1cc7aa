//! A device that speaks SNMP v2c or v3.

mod credentials;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use snmp2::{Error, Oid, SyncSession, Value};
use swale_events::{Name, Reading, Telemetry};
use swale_registers::{Encoding, WordOrder, scaled};

use crate::poll::Polled;
use crate::{network, options};

/// So that a request and its answer fit the 484 bytes that every device must take, or at worst one Ethernet frame.
const OBJECTS_IN_A_REQUEST: usize = 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Settings {
    address: String,
    credentials_file: PathBuf,
    timeout: Option<String>,
    objects: Vec<Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Object {
    name: Name,
    #[serde(deserialize_with = "oid")]
    oid: Oid<'static>,
    scale: Option<f64>,
    offset: Option<f64>,
    unit: Option<Name>,
}

pub(crate) struct Device {
    node: Telemetry,
    settings: Settings,
    timeout: Duration,
}

fn oid<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Oid<'static>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let arcs: Option<Vec<u64>> =
        text.trim_start_matches('.').split('.').map(|arc| arc.parse().ok()).collect();
    let oid = arcs.filter(|arcs| arcs.len() <= 128).and_then(|arcs| Oid::from(&arcs).ok());
    let advice = "write it in numbers, such as 1.3.6.1.2.1.1.3.0, which `snmptranslate -On` gives";
    oid.ok_or_else(|| serde::de::Error::custom(format!("`{text}` is no OID; {advice}")))
}

impl Settings {
    /// With no values.
    pub(crate) fn readings(&self) -> Vec<Reading> {
        self.objects.iter().map(|one| Reading::new(&one.name, 0.0, one.unit.as_deref())).collect()
    }

    pub(crate) fn into_device(self, node: Telemetry) -> anyhow::Result<Device> {
        Ok(Device { node, timeout: options::timeout(self.timeout.as_deref())?, settings: self })
    }
}

impl Polled for Device {
    fn node(&self) -> &Telemetry {
        &self.node
    }

    /// A datagram may be lost, so a read that gets no answer is made once more.
    fn read(&mut self, readings: &mut Vec<Reading>) -> anyhow::Result<()> {
        let all = self.get_all().or_else(|error| match error.downcast_ref() {
            Some(Error::Receive) => self.get_all(),
            _ => Err(error),
        });
        let outcomes = all.map_err(explain)?.into_iter().map(|one| one.map(|reading| readings.push(reading)));
        outcomes.reduce(Result::and).unwrap_or(Ok(()))
    }
}

impl Device {
    /// In a new session, which knows nothing that a device's restart could have outdated, and gets no late answers.
    fn get_all(&self) -> anyhow::Result<Vec<anyhow::Result<Reading>>> {
        let Settings { address, credentials_file, objects, .. } = &self.settings;
        let mut session =
            credentials::session(credentials_file, network::resolve(address, 161)?, self.timeout)?;
        session.init()?;
        let mut readings = Vec::new();
        for objects in objects.chunks(OBJECTS_IN_A_REQUEST) {
            readings.extend(get(&mut session, objects).or_else(|error| match error.downcast_ref() {
                // The answer brought the device's clock, which a request of v3 must agree with.
                Some(Error::AuthUpdated) => get(&mut session, objects),
                _ => Err(error),
            })?);
        }
        Ok(readings)
    }
}

fn get(session: &mut SyncSession, objects: &[Object]) -> anyhow::Result<Vec<anyhow::Result<Reading>>> {
    let answer = session.get_many(&Vec::from_iter(objects.iter().map(|object| &object.oid)))?;
    match answer.error_status {
        0 => {}
        6 | 16 => bail!("the device doesn't let these credentials read the objects"),
        status => bail!("the device answered with the error status {status}"),
    }
    let values: Vec<_> = answer.varbinds.collect();
    let oids = objects.iter().map(|object| &object.oid);
    ensure!(
        oids.eq(values.iter().map(|(oid, _)| oid)),
        "the answer is not of the objects that were asked for"
    );
    let read = |(object, (_, value)): (&Object, &(_, Value<'_>))| {
        object.reading(value).with_context(|| format!("`{}`, {}", object.name, object.oid))
    };
    Ok(objects.iter().zip(&values).map(read).collect())
}

impl Object {
    fn reading(&self, value: &Value<'_>) -> anyhow::Result<Reading> {
        let raw = match *value {
            Value::Integer(number) => Some(number as f64),
            Value::Counter32(number) | Value::Unsigned32(number) | Value::Timeticks(number) => {
                Some(number.into())
            }
            Value::Counter64(number) => Some(number as f64),
            // SNMP has no fractions, so devices give them as text, or as Net-SNMP's float.
            Value::OctetString(text) => str::from_utf8(text).ok().and_then(|text| text.trim().parse().ok()),
            Value::Opaque([0x9F, 0x78, 4, float @ ..]) => Encoding::F32.decode(float, WordOrder::Big),
            Value::NoSuchInstance => {
                bail!("the device has no such instance; a single value's OID ends in .0")
            }
            Value::NoSuchObject | Value::EndOfMibView => bail!("the device has no such object, or hides it"),
            _ => None,
        };
        let value =
            raw.and_then(|raw| scaled(raw, self.scale, self.offset)).context("its value is no number")?;
        Ok(Reading::new(&self.name, value, self.unit.as_deref()))
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::Receive | Error::Send) => {
            anyhow!(
                "no answer came; check `address`, and the community or `privPassword`, as a wrong one gets none"
            )
        }
        Some(Error::AuthFailure(_) | Error::AuthUpdated | Error::Crypto(_)) => {
            anyhow!("the device doesn't take the user, a password or a protocol")
        }
        Some(other) => anyhow!("what came is no valid answer: {other}"),
        None => error,
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (SNMP at {})", self.node.node_id, self.settings.address)
    }
}
