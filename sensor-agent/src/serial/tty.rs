//! A serial port, set up by POSIX calls. The serial crates use Linux's termios2, which qemu can't run the tests on.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use nix::libc::{O_NOCTTY, O_NONBLOCK};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, BaudRate, ControlFlags, FlushArg, InputFlags, SetArg};
use serde::Deserialize;

const SPEEDS: [(u32, BaudRate); 9] = [
    (1_200, BaudRate::B1200),
    (2_400, BaudRate::B2400),
    (4_800, BaudRate::B4800),
    (9_600, BaudRate::B9600),
    (19_200, BaudRate::B19200),
    (38_400, BaudRate::B38400),
    (57_600, BaudRate::B57600),
    (115_200, BaudRate::B115200),
    (230_400, BaudRate::B230400),
];

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Parity {
    #[default]
    None,
    Even,
    Odd,
}

/// How a port sends its bytes, which have eight bits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Framing {
    pub(super) baud: u32,
    parity: Parity,
    stop_bits: u8,
}

#[derive(Debug, thiserror::Error)]
#[error("another program, such as a running agent, is reading the port")]
pub(crate) struct InUse;

pub(crate) struct Tty {
    file: File,
    pub(crate) framing: Framing,
    /// After which a read fails as `TimedOut`.
    pub(crate) timeout: Duration,
}

impl Framing {
    pub(crate) fn new(baud: u32, parity: Parity, stop_bits: u8) -> anyhow::Result<Self> {
        ensure!(matches!(stop_bits, 1 | 2), "`stopBits` is 1 or 2");
        Ok(Self { baud, parity, stop_bits })
    }

    pub(crate) fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_secs(12 * bytes as u64) / self.baud
    }

    fn set(&self, flags: &mut ControlFlags) {
        flags.insert(ControlFlags::CLOCAL | ControlFlags::CREAD);
        flags.set(ControlFlags::CSTOPB, self.stop_bits == 2);
        flags.set(ControlFlags::PARENB, self.parity != Parity::None);
        flags.set(ControlFlags::PARODD, self.parity == Parity::Odd);
    }
}

impl Tty {
    /// Fails as [`InUse`] while another has the port: two readers would each get parts of what comes.
    pub(crate) fn open(path: &Path, framing: Framing, writes: bool) -> anyhow::Result<Self> {
        let speed = SPEEDS.iter().find(|(known, _)| *known == framing.baud);
        let (_, speed) = speed.context("can't open the port: use a standard `baud`, from 1200 to 230400")?;
        let open = || -> io::Result<File> {
            let file =
                File::options().read(true).write(writes).custom_flags(O_NOCTTY | O_NONBLOCK).open(path)?;
            file.try_lock()?;
            let mut settings = termios::tcgetattr(&file)?;
            termios::cfmakeraw(&mut settings);
            termios::cfsetspeed(&mut settings, *speed)?;
            framing.set(&mut settings.control_flags);
            settings.input_flags.remove(InputFlags::IXOFF);
            termios::tcsetattr(&file, SetArg::TCSAFLUSH, &settings)?;
            Ok(file)
        };
        let file = open().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                anyhow!("there is no such port; is the receiver or adapter plugged in?")
            }
            io::ErrorKind::PermissionDenied => {
                anyhow!("no permission to use the port; join the group dialout")
            }
            io::ErrorKind::WouldBlock => InUse.into(),
            _ => anyhow!("can't open the port: {error}"),
        })?;
        Ok(Self { file, framing, timeout: Duration::ZERO })
    }

    pub(crate) fn discard_input(&self) -> io::Result<()> {
        Ok(termios::tcflush(&self.file, FlushArg::TCIFLUSH)?)
    }

    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }
}

impl Read for Tty {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = self.timeout.try_into().unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], timeout)? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.file.read(buffer),
        }
    }
}

/// A pseudo-terminal keeps no parity, so the tests on one can't show this.
#[test]
fn parity_and_stop_bits_replace_what_the_port_had() {
    let all = ControlFlags::PARENB | ControlFlags::PARODD | ControlFlags::CSTOPB;
    for (parity, stop_bits, expected) in [
        (Parity::None, 1, ControlFlags::empty()),
        (Parity::Even, 1, ControlFlags::PARENB),
        (Parity::Odd, 2, all),
    ] {
        let mut flags = all - expected;
        Framing::new(9_600, parity, stop_bits).unwrap().set(&mut flags);
        assert_eq!(flags & all, expected);
    }
}
