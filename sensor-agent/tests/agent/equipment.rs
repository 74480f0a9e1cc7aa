//! What the tests of Modbus, SNMP and SWAP share.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::pty::{self, OpenptFlags};
use swale_events::Telemetry;

use crate::harness::eventually;

/// A program that plays a device, until it is dropped.
pub(crate) struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    pub(crate) fn start(mut command: Command, folder: &Path, ready: &str) -> Self {
        let log = folder.join("server.log");
        let file = File::create(&log).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        let mut server = Self { child, log };
        eventually(|| {
            assert_eq!(server.child.try_wait().unwrap(), None, "{}", server.log());
            server.log().contains(ready)
        });
        server
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Makes `port` a pseudo-terminal, and gives the device's end of it.
pub(crate) fn plug_in(port: &Path) -> File {
    let device = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&device).unwrap();
    let _ = fs::remove_file(port);
    symlink(pty::ptsname(&device, []).unwrap().to_str().unwrap(), port).unwrap();
    device.into()
}

/// Such as `soil: temperature=21.5 humidity=48`.
pub(crate) fn in_words(event: &Telemetry) -> String {
    let readings = event.measurements.iter().map(|one| format!(" {}={}", one.name, one.value));
    format!("{}:{}", event.node_id, String::from_iter(readings))
}
