//! What `--sensors` says is wired to this node.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use swale_events::{ExtraData, Name, Reading, Telemetry};
use swale_registers::swap::{Field, Network, Product};

use crate::dht20::Channel;
use crate::modbus::{self, Endpoint, Line};
use crate::options::Options;
use crate::poll::Polled;
use crate::probe::Probe;
use crate::serial::{Framing, Modem, Parity, Port};
use crate::snmp;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Sensor {
    bus: Option<u8>,
    channel: Option<u8>,
    multiplexer: Option<u8>,
    serial: Option<PathBuf>,
    baud: Option<u32>,
    protocol: Option<Protocol>,
    registers: Option<Vec<Field>>,
    products: Option<BTreeMap<u16, Product>>,
    modbus: Option<modbus::Settings>,
    snmp: Option<snmp::Settings>,
    node_id: Option<String>,
    extra_data: Option<ExtraData>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Lines,
    Swap,
}

#[derive(Default)]
pub(crate) struct Sensors {
    /// Those of each inner list share a line, and a thread.
    pub(crate) polled: Vec<Vec<Box<dyn Polled>>>,
    pub(crate) ports: Vec<Port>,
}

/// The sensors so far, and what a further one must not clash with.
struct Wiring<'a> {
    options: &'a Options,
    sensors: Sensors,
    dht20s: Vec<(u8, Option<Channel>, Name)>,
    /// With its index in `polled`.
    lines: Vec<(Arc<Mutex<Line>>, usize)>,
    /// Each node and name of a reading.
    readings: HashSet<(Name, Name)>,
}

impl Sensors {
    pub(crate) fn new(options: &Options) -> anyhow::Result<Self> {
        let listed: Vec<Sensor> = serde_json::from_str(&options.sensors).context("--sensors")?;
        let mut wiring = Wiring {
            options,
            sensors: Self::default(),
            dht20s: Vec::new(),
            lines: Vec::new(),
            readings: HashSet::new(),
        };
        for (index, sensor) in listed.into_iter().enumerate() {
            wiring.add(sensor).with_context(|| format!("--sensors[{index}]"))?;
        }
        Ok(wiring.sensors)
    }
}

impl Wiring<'_> {
    fn add(&mut self, mut sensor: Sensor) -> anyhow::Result<()> {
        let is_swap = sensor.protocol == Some(Protocol::Swap);
        let node_id = sensor.node_id.as_deref().unwrap_or(if is_swap { "{address}" } else { "{node}" });
        let node = Telemetry {
            node_group_id: self.options.group.as_deref().map(Into::into),
            extra_data: sensor.extra_data.take(),
            ..Telemetry::new(&node_id.replace("{node}", &self.options.node_id()?), Vec::new())
        };
        node.validate()?;
        ensure!(
            is_swap || sensor.registers.is_none() && sensor.products.is_none(),
            "`registers` and `products` go with \"protocol\": \"swap\"; a Modbus unit's `registers` go within `modbus`"
        );
        let is_dht20 = sensor.bus.or(sensor.channel).or(sensor.multiplexer).is_some();
        let is_port = sensor.serial.is_some() || sensor.baud.is_some() || sensor.protocol.is_some();
        match (is_dht20, is_port, sensor.modbus.take(), sensor.snmp.take()) {
            (_, false, None, None) => self.add_dht20(&sensor, node),
            (false, true, None, None) => self.add_port(sensor, node),
            (false, false, Some(settings), None) => self.add_modbus(settings, node),
            (false, false, None, Some(settings)) => {
                self.claim(&node, settings.readings())?;
                self.sensors.polled.push(vec![Box::new(settings.into_device(node)?)]);
                Ok(())
            }
            (_, true, Some(_), _) => bail!("for Modbus RTU, `serial` and `baud` go within `modbus`"),
            _ => bail!(
                "an entry is one sensor: give `bus` for a DHT20, `serial`, `modbus` or `snmp`, not both"
            ),
        }
    }

    fn add_dht20(&mut self, sensor: &Sensor, node: Telemetry) -> anyhow::Result<()> {
        let (bus, channel, multiplexer) = (sensor.bus.unwrap_or(1), sensor.channel, sensor.multiplexer);
        ensure!(channel.is_some() || multiplexer.is_none(), "a multiplexer needs a `channel`");
        ensure!(channel < Some(8), "a TCA9548A's channels are 0 to 7");
        ensure!(multiplexer < Some(8), "`multiplexer` is what the pins A2 A1 A0 say: 0 to 7");
        let channel = channel.map(|number| Channel { multiplexer: multiplexer.unwrap_or(0), number });
        for (other_bus, other_channel, other_id) in &self.dht20s {
            let apart = other_channel.zip(channel).is_some_and(|(one, other)| one != other);
            ensure!(
                *other_bus != bus || apart,
                "every DHT20 answers at 0x38, so give each on a bus a `channel` of its own"
            );
            ensure!(
                *other_id != node.node_id,
                "two DHT20s are both `{other_id}`; give each a `nodeId`, such as {{node}}-north"
            );
        }
        self.options.check_interval_of_dht20()?;
        self.claim(&node, ["temperature", "humidity"].map(|name| Reading::new(name, 0.0, None)).into())?;
        self.dht20s.push((bus, channel, node.node_id.clone()));
        self.sensors.polled.push(vec![Box::new(Probe::new(bus, channel, self.options.simulate, node))]);
        Ok(())
    }

    fn add_port(&mut self, sensor: Sensor, node: Telemetry) -> anyhow::Result<()> {
        let path = sensor.serial.context("`baud` and `protocol` need `serial`, such as /dev/ttyUSB0")?;
        ensure!(self.line_on(&path).is_none(), "{} is a Modbus line already", path.display());
        let (mut modem, mut baud) = (None, 9_600);
        if sensor.protocol == Some(Protocol::Swap) {
            ensure!(
                node.node_id.contains("{address}"),
                "a modem hears many nodes, so `nodeId` needs {{address}}"
            );
            let fields = sensor.registers.unwrap_or_default();
            let readings = fields.iter().map(|field| Reading::new(&field.name, 0.0, field.unit.as_deref()));
            Telemetry { measurements: readings.collect(), ..node.clone() }.validate()?;
            let network = Network::new(fields, sensor.products.unwrap_or_default());
            (modem, baud) = (Some(Modem::new(network, &path, &self.options.spool)?), 38_400);
        }
        let framing = Framing::new(sensor.baud.unwrap_or(baud), Parity::None, 1)?;
        self.sensors.ports.push(Port { path, framing, node, modem });
        Ok(())
    }

    fn add_modbus(&mut self, settings: modbus::Settings, node: Telemetry) -> anyhow::Result<()> {
        let endpoint = settings.endpoint()?;
        if let Endpoint::Rtu(path, _) = &endpoint {
            let port = path.display();
            ensure!(
                self.sensors.ports.iter().all(|other| other.path != *path),
                "{port} is another sensor's already"
            );
            let is_alike = self.line_on(path).is_none_or(|other| other == endpoint);
            ensure!(is_alike, "the units on {port} need the same `baud`, `parity` and `stopBits`");
        }
        self.claim(&node, settings.readings())?;
        let known = self.lines.iter().find(|(line, _)| line.lock().endpoint == endpoint).cloned();
        let (line, index) = known.unwrap_or_else(|| {
            let new = (Arc::new(Mutex::new(Line::new(endpoint))), self.sensors.polled.len());
            self.sensors.polled.push(Vec::new());
            self.lines.push(new.clone());
            new
        });
        self.sensors.polled[index].push(Box::new(settings.into_unit(node, line)?));
        Ok(())
    }

    fn line_on(&self, path: &Path) -> Option<Endpoint> {
        let mut endpoints = self.lines.iter().map(|(line, _)| line.lock().endpoint.clone());
        endpoints.find(|endpoint| matches!(endpoint, Endpoint::Rtu(other, _) if other == path))
    }

    /// Two sensors that gave a node the same reading would make one series of both.
    fn claim(&mut self, node: &Telemetry, measurements: Vec<Reading>) -> anyhow::Result<()> {
        ensure!(!measurements.is_empty(), "it lists nothing to read");
        let event = Telemetry { measurements, ..node.clone() };
        event.validate()?;
        for Reading { name, .. } in event.measurements {
            ensure!(
                self.readings.insert((node.node_id.clone(), name.clone())),
                "`{}` has `{name}` twice; give each sensor a `nodeId`, or each reading a name of its own",
                node.node_id
            );
        }
        Ok(())
    }
}
