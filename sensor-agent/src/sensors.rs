//! What `--sensors` says is wired to this node.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use swale_events::{ExtraData, Telemetry};

use crate::dht20::Channel;
use crate::options::Options;
use crate::probe::Probe;
use crate::serial::Port;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Sensor {
    bus: Option<u8>,
    channel: Option<u8>,
    multiplexer: Option<u8>,
    serial: Option<PathBuf>,
    baud: Option<u32>,
    node_id: Option<String>,
    extra_data: Option<ExtraData>,
}

#[derive(Default)]
pub(crate) struct Sensors {
    pub(crate) probes: Vec<Probe>,
    pub(crate) ports: Vec<Port>,
}

impl Sensors {
    pub(crate) fn new(options: &Options) -> anyhow::Result<Self> {
        let listed: Vec<Sensor> = serde_json::from_str(&options.sensors).context("--sensors")?;
        let mut sensors = Self::default();
        for (index, sensor) in listed.into_iter().enumerate() {
            sensors.add(sensor, options).with_context(|| format!("--sensors[{index}]"))?;
        }
        Ok(sensors)
    }

    fn add(&mut self, sensor: Sensor, options: &Options) -> anyhow::Result<()> {
        let node_id = sensor.node_id.as_deref().unwrap_or("{node}").replace("{node}", &options.node_id());
        let node = Telemetry {
            node_group_id: options.group.as_deref().map(Into::into),
            extra_data: sensor.extra_data.clone(),
            ..Telemetry::new(&node_id, Vec::new())
        };
        node.validate()?;
        match sensor {
            Sensor { serial: Some(path), baud, bus: None, channel: None, multiplexer: None, .. } => {
                self.ports.push(Port { path, baud: baud.unwrap_or(9_600), node });
            }
            Sensor { serial: None, baud: None, bus, channel, multiplexer, .. } => {
                ensure!(channel.is_some() || multiplexer.is_none(), "a multiplexer needs a `channel`");
                ensure!(channel < Some(8), "a TCA9548A's channels are 0 to 7");
                ensure!(multiplexer < Some(8), "`multiplexer` is what the pins A2 A1 A0 say: 0 to 7");
                let channel = channel.map(|number| Channel { multiplexer: multiplexer.unwrap_or(0), number });
                let probe = Probe { bus: bus.unwrap_or(1), channel, simulated: options.simulate, node };
                for other in &self.probes {
                    let apart = other.channel.zip(channel).is_some_and(|(one, other)| one != other);
                    ensure!(
                        other.bus != probe.bus || apart,
                        "every DHT20 answers at 0x38, so give each on a bus a `channel` of its own"
                    );
                    ensure!(
                        other.node.node_id != node_id,
                        "two DHT20s are both `{node_id}`; give each a `nodeId`, such as {{node}}-north"
                    );
                }
                self.probes.push(probe);
            }
            _ => {
                bail!("give `bus`, `channel` and `multiplexer` for a DHT20, or `serial` and `baud`, not both")
            }
        }
        Ok(())
    }
}
