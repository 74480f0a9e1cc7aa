//! A serial port on which readings come unasked, a line each, such as a radio receiver's.

mod lines;
mod swap;
mod tty;

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, bail};
use swale_events::{Reading, Telemetry};
use swale_registers::swap::Skip;

use self::lines::{LINE_BYTES, Lines, PAUSE};
pub(crate) use self::swap::Modem;
pub(crate) use self::tty::{Framing, InUse, Parity, Tty};
use crate::backlog::Backlog;
use crate::log;
use crate::trouble::Trouble;

const TIME_FOR_A_READING: Duration = Duration::from_secs(15);
/// So many causes of skipped packets are each logged when they first come.
const MAX_CAUSES: usize = 100;

pub(crate) struct Port {
    pub(crate) path: PathBuf,
    pub(crate) framing: Framing,
    /// Its events, but for their measurements.
    pub(crate) node: Telemetry,
    /// Without one, lines are `name,value` or `node,name,value`.
    pub(crate) modem: Option<Modem>,
}

impl Port {
    pub(crate) fn run(&mut self, backlog: &Backlog) {
        let name = self.to_string();
        let (mut trouble, counts) = (Trouble::new(&name), backlog.metrics.source(&name));
        let mut causes = HashSet::new();
        loop {
            let Err(error) = self.open().and_then::<Infallible, _>(|mut lines| {
                loop {
                    let Some(line) = lines.next()? else { continue };
                    trouble.worked();
                    counts.reads.inc();
                    let outcome = self.event(&line).map(|event| event.map(|event| backlog.add(event)));
                    self.modem.iter_mut().for_each(Modem::save);
                    let Err(error) = outcome else { continue };
                    let skip = error.downcast_ref::<Skip>();
                    skip.inspect(|skip| backlog.metrics.skip(&name, skip.reason()));
                    if skip == Some(&Skip::Duplicate) {
                        continue;
                    }
                    let is_new =
                        skip.is_some() && causes.len() < MAX_CAUSES && causes.insert(error.to_string());
                    // The wrong speed gives no end of these.
                    if (counts.errors.inc() + 1).is_power_of_two() || is_new {
                        log(format!("{name}: {error:#}"));
                    }
                }
            });
            counts.errors.inc();
            thread::sleep(trouble.failed(&error));
        }
    }

    pub(crate) fn first_event(&mut self) -> anyhow::Result<Telemetry> {
        let (mut lines, start) = (self.open()?, Instant::now());
        while start.elapsed() < TIME_FOR_A_READING {
            let Some(line) = lines.next()? else { continue };
            match self.event(&line) {
                Ok(Some(event)) => return Ok(event),
                Err(error) if error.downcast_ref() != Some(&Skip::Duplicate) => return Err(error),
                _ => {}
            }
        }
        bail!(
            "the port is open, but no reading came in {TIME_FOR_A_READING:?}; make a sender send, and check `baud`"
        )
    }

    fn open(&self) -> anyhow::Result<Lines<Tty>> {
        let mut port = Tty::open(&self.path, self.framing, false)?;
        port.timeout = PAUSE;
        Ok(Lines::new(port))
    }

    fn event(&mut self, line: &[u8]) -> anyhow::Result<Option<Telemetry>> {
        match &mut self.modem {
            Some(modem) => Ok(modem.event(line, &self.node)?),
            None => self.event_of_text(line).map(Some).with_context(|| {
                let start = line[..line.len().min(60)].escape_ascii();
                format!("`{start}` is not name,value or node,name,value at {} baud", self.framing.baud)
            }),
        }
    }

    fn event_of_text(&self, line: &[u8]) -> anyhow::Result<Telemetry> {
        anyhow::ensure!(line.len() < LINE_BYTES, "it is too long");
        let fields: Vec<_> = str::from_utf8(line)?.split(',').map(str::trim).collect();
        let (node, name, value) = match fields[..] {
            [name, value] => (self.node.node_id.as_str(), name, value),
            [node, name, value] => (node, name, value),
            _ => bail!("it has {} fields", fields.len()),
        };
        let measurements = vec![Reading::new(name, value.parse()?, None)];
        let event = Telemetry { node_id: node.into(), measurements, ..self.node.clone() };
        event.validate()?;
        Ok(event)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
