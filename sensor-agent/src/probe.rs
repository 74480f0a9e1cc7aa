//! One DHT20 of this node.

use std::{fmt, io};

use anyhow::anyhow;
use swale_events::{Reading, Telemetry};

use crate::dht20::{Board, Channel, Dht20, Sample};
use crate::poll::Polled;

pub(crate) struct Probe {
    bus: u8,
    channel: Option<Channel>,
    driver: Dht20,
    /// In place of the bus, if it is simulated.
    model: Option<Board>,
    node: Telemetry,
}

impl Polled for Probe {
    fn node(&self) -> &Telemetry {
        &self.node
    }

    fn read(&mut self, readings: &mut Vec<Reading>) -> anyhow::Result<()> {
        let device = self.device();
        let Sample { celsius, percent } = match &self.model {
            Some(model) => {
                model.drift();
                self.driver.read(&mut &*model, &mut &*model)?
            }
            None => read_device(&mut self.driver, &device)?,
        };
        // The part resolves about a hundredth.
        let reading =
            |name, value: f64, unit| Reading::new(name, (value * 100.0).round() / 100.0, Some(unit));
        readings
            .extend([reading("temperature", celsius, "celsius"), reading("humidity", percent, "percent")]);
        Ok(())
    }
}

impl Probe {
    pub(crate) fn new(bus: u8, channel: Option<Channel>, simulated: bool, node: Telemetry) -> Self {
        Self {
            bus,
            channel,
            driver: Dht20::new(channel),
            model: simulated.then(|| Board::new(channel)),
            node,
        }
    }

    fn device(&self) -> String {
        format!("/dev/i2c-{}", self.bus)
    }
}

/// Opens the bus for each read, so that one which comes late, or comes back, is found.
#[cfg(target_os = "linux")]
fn read_device(driver: &mut Dht20, path: &str) -> anyhow::Result<Sample> {
    // A multiplexer must stay on one channel for a whole read, whichever thread or `check` wants the bus meanwhile.
    let _lock = std::fs::File::open(path).and_then(|file| file.lock().map(|()| file)).map_err(explain)?;
    let mut bus = linux_embedded_hal::I2cdev::new(path).map_err(|error| explain(error.into()))?;
    Ok(driver.read(&mut bus, &mut linux_embedded_hal::Delay)?)
}

#[cfg(not(target_os = "linux"))]
fn read_device(_: &mut Dht20, _: &str) -> anyhow::Result<Sample> {
    Err(explain(io::ErrorKind::Unsupported.into()))
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            anyhow!(
                "there is no such bus, so I2C is off; run `sudo raspi-config nonint do_i2c 0`, and reboot"
            )
        }
        io::ErrorKind::PermissionDenied => anyhow!(
            "no permission to use the bus; join the group i2c, or in a pod be privileged or use a device plugin"
        ),
        _ => anyhow!("can't open the bus: {error}"),
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sort = if self.model.is_some() { "simulated " } else { "" };
        write!(f, "{} ({sort}DHT20 on {}", self.node.node_id, self.device())?;
        self.channel.iter().try_for_each(|channel| write!(f, ", channel {}", channel.number))?;
        write!(f, ")")
    }
}

#[test]
fn a_bus_that_may_not_be_opened_is_explained() {
    // A container without the device's cgroup rule gets EPERM, and a user outside the group EACCES.
    for code in [1, 13] {
        assert!(explain(io::Error::from_raw_os_error(code)).to_string().contains("join the group i2c"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_waits_until_another_program_has_finished_with_the_bus() {
    use std::sync::mpsc::{RecvTimeoutError, channel};
    use std::thread;
    use std::time::Duration;

    let bus = tempfile::NamedTempFile::new().unwrap();
    bus.as_file().lock().unwrap();
    let (path, (sender, outcome)) = (bus.path().display().to_string(), channel());
    thread::spawn(move || sender.send(read_device(&mut Dht20::new(None), &path).is_err()));
    assert_eq!(outcome.recv_timeout(Duration::from_millis(500)), Err(RecvTimeoutError::Timeout));
    bus.as_file().unlock().unwrap();
    // A plain file is no bus, which the read finds out only now.
    assert_eq!(outcome.recv_timeout(Duration::from_secs(60)), Ok(true));
}
