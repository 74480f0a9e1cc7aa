//! One TCP connection or serial line, and the exchange of a request and its answer on it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, anyhow, bail};
use rmodbus::client::ModbusRequest;
use rmodbus::{ModbusProto, guess_response_frame_len};

use super::registers::{Block, Table};
use crate::network;
use crate::serial::{Framing, Tty};

/// A line that has sent this much without an answer among it is not speaking Modbus.
const MAX_NOISE_BYTES: usize = 2_048;

#[derive(Clone, PartialEq)]
pub(crate) enum Endpoint {
    Tcp(String),
    Rtu(PathBuf, Framing),
}

enum Connection {
    Tcp(TcpStream),
    Rtu(Tty),
}

pub(crate) struct Line {
    pub(crate) endpoint: Endpoint,
    connection: Option<Connection>,
    transaction: u16,
    /// By unit: until when a late answer may come. RTU's answers don't say which request they are for.
    late_until: BTreeMap<u8, Instant>,
}

/// A unit's own refusal of a request, after which it may still answer another.
#[derive(Debug, thiserror::Error)]
#[error("exception {0}: {meaning}", meaning = self.meaning())]
pub(super) struct Exception(u8);

impl Exception {
    fn meaning(&self) -> &'static str {
        match self.0 {
            1 => "the unit has no such `table`",
            2 => {
                "the unit has no such register; they count from 0, so a manual's 40001 is holding register 0"
            }
            3 => "the unit doesn't take that request",
            5 | 6 => "the unit is busy",
            10 | 11 => "the Modbus gateway can't reach the unit",
            _ => "the unit has failed",
        }
    }

    pub(super) fn is_of_one_request(&self) -> bool {
        (1..=3).contains(&self.0)
    }
}

impl Line {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, connection: None, transaction: 0, late_until: BTreeMap::new() }
    }

    /// The data of `block`.
    pub(super) fn read(&mut self, unit: u8, block: &Block, timeout: Duration) -> anyhow::Result<Vec<u8>> {
        let was_open = self.connection.is_some();
        let outcome = self.exchange(unit, block, timeout);
        match &outcome {
            // Many devices close a connection that has been idle.
            Err(error) if error.is::<io::Error>() => {
                self.connection = None;
                if was_open { self.read(unit, block, timeout) } else { outcome }
            }
            // After a power cut, a device has forgotten the connection without closing it.
            Err(error) if !error.is::<Exception>() => {
                self.connection.take_if(|connection| matches!(connection, Connection::Tcp(_)));
                outcome
            }
            _ => outcome,
        }
    }

    fn exchange(&mut self, unit: u8, block: &Block, timeout: Duration) -> anyhow::Result<Vec<u8>> {
        self.transaction = self.transaction.wrapping_add(1);
        let protocol =
            if let Endpoint::Tcp(_) = self.endpoint { ModbusProto::TcpUdp } else { ModbusProto::Rtu };
        let mut request = ModbusRequest { tr_id: self.transaction, ..ModbusRequest::new(unit, protocol) };
        let generate = match block.table {
            Table::Holding => ModbusRequest::generate_get_holdings,
            Table::Input => ModbusRequest::generate_get_inputs,
            Table::Coil => ModbusRequest::generate_get_coils,
            Table::Discrete => ModbusRequest::generate_get_discretes,
        };
        let mut frame = Vec::new();
        generate(&mut request, block.start, block.count, &mut frame)?;
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(self.endpoint.open(timeout)?),
        };
        if let Some(until) = self.late_until.remove(&unit) {
            thread::sleep(until.saturating_duration_since(Instant::now()));
        }
        connection.send(&frame).context("the line has gone")?;

        let deadline = Instant::now() + timeout + self.endpoint.time_for(frame.len() + block.bytes() + 5);
        let mut received = Vec::new();
        while received.len() < MAX_NOISE_BYTES && connection.receive(&mut received, deadline)? {
            // Before the answer may come noise, an adapter's echo of the request, or another unit's late answer.
            let mut starts = 0..received.len();
            if let Some(answer) = starts.find_map(|start| answer_at(&received[start..], &request, block)) {
                return Ok(answer?.into());
            }
        }
        if protocol == ModbusProto::Rtu {
            self.late_until.insert(unit, deadline + timeout);
        }
        let advice = match self.endpoint {
            Endpoint::Tcp(_) => "check `address` and `unit`",
            Endpoint::Rtu(..) => "check `unit`, `baud`, `parity`, and that A and B are not swapped",
        };
        if received.is_empty() {
            bail!("no answer came in {timeout:?}; {advice}");
        }
        bail!("what came is no valid answer; {advice}")
    }
}

/// The answer to `request`, if `bytes` start with it.
fn answer_at<'a>(
    bytes: &'a [u8],
    request: &'a ModbusRequest,
    block: &Block,
) -> Option<Result<&'a [u8], Exception>> {
    let frame = bytes.get(..guess_response_frame_len(bytes, request.proto).ok()?.into())?;
    let body = frame.get(if request.proto == ModbusProto::Rtu { 0 } else { 6 }..)?;
    match (request.parse_slice(frame), body) {
        // rmodbus doesn't hold the data to the length that was asked for.
        (Ok(data), [_, _, count, ..]) if data.len() == block.bytes() && usize::from(*count) == data.len() => {
            Some(Ok(data))
        }
        (Err(rmodbus::ErrorKind::FrameBroken | rmodbus::ErrorKind::FrameCRCError), _) => None,
        (Err(_), [_, 0x80..=0xFF, code, ..]) => Some(Err(Exception(*code))),
        _ => None,
    }
}

impl Endpoint {
    fn open(&self, timeout: Duration) -> anyhow::Result<Connection> {
        Ok(match self {
            Self::Tcp(address) => {
                let stream = TcpStream::connect_timeout(&network::resolve(address, 502)?, timeout);
                let stream = stream.map_err(|error| anyhow!("can't connect: {error}"))?;
                stream.set_nodelay(true)?;
                stream.set_write_timeout(Some(timeout))?;
                Connection::Tcp(stream)
            }
            Self::Rtu(path, framing) => Connection::Rtu(Tty::open(path, *framing, true)?),
        })
    }

    fn time_for(&self, bytes: usize) -> Duration {
        match self {
            Self::Tcp(_) => Duration::ZERO,
            Self::Rtu(_, framing) => framing.time_for(bytes),
        }
    }
}

impl Connection {
    fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        match self {
            Self::Tcp(stream) => stream.write_all(frame),
            Self::Rtu(port) => {
                // Units tell frames apart by a silence of three and a half bytes, and of at least 1.75 ms.
                thread::sleep(port.framing.time_for(4).max(Duration::from_millis(2)));
                port.discard_input()?;
                port.write_all(frame)
            }
        }
    }

    /// False once the deadline has passed.
    fn receive(&mut self, received: &mut Vec<u8>, deadline: Instant) -> anyhow::Result<bool> {
        let (left, mut buffer) = (deadline.saturating_duration_since(Instant::now()), [0; 512]);
        let read = match self {
            _ if left.is_zero() => return Ok(false),
            Self::Tcp(stream) => stream.set_read_timeout(Some(left)).and_then(|()| stream.read(&mut buffer)),
            Self::Rtu(port) => {
                port.timeout = left;
                port.read(&mut buffer)
            }
        };
        match read {
            Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock) => Ok(false),
            Err(error) => Err(error).context("the line has gone"),
            Ok(0) => Err(io::Error::other("the other end has closed the line").into()),
            Ok(count) => {
                received.extend(&buffer[..count]);
                Ok(true)
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Rtu(path, _) => path.display().fmt(f),
        }
    }
}
