//! A panStamp modem, and the file that keeps its nodes' product codes: a node says its code only when it starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use swale_events::Telemetry;
use swale_registers::swap::{Heard, Network, Skip};

use crate::clock::Now;
use crate::spool;
use crate::trouble::Trouble;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    #[serde(default)]
    codes: BTreeMap<u16, u64>,
}

pub(crate) struct Modem {
    network: Network,
    file: PathBuf,
    is_saved: bool,
    disk: Trouble,
}

impl Modem {
    pub(crate) fn new(mut network: Network, port: &Path, spool: &Path) -> anyhow::Result<Self> {
        let name = utf8_percent_encode(&port.to_string_lossy(), NON_ALPHANUMERIC).to_string();
        let file = spool.join(format!("swap-{name}.json"));
        let mut disk = Trouble::new(file.display());
        // Without the file, each node that needs it says so in the log. That is better than reading no sensor.
        match load(&file) {
            Ok(Saved { version, codes }) => {
                ensure!(
                    version == VERSION,
                    "{} has format {version}; run the release that wrote it",
                    file.display()
                );
                network.codes = codes;
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => _ = disk.failed(&anyhow::Error::new(error).context("can't read the product codes")),
        }
        Ok(Self { network, file, is_saved: true, disk })
    }

    /// `{address}` in the ID of `node` stands for the sender's.
    pub(super) fn event(&mut self, line: &[u8], node: &Telemetry) -> Result<Option<Telemetry>, Skip> {
        Ok(match self.network.hear(line, Now::read().uptime_ms)? {
            Heard::Readings { node: address, readings } => {
                let node_id = node.node_id.replace("{address}", &address.to_string()).into();
                Some(Telemetry { node_id, measurements: readings, ..node.clone() })
            }
            Heard::NewProductCode => {
                self.is_saved = false;
                None
            }
            Heard::Nothing => None,
        })
    }

    pub(super) fn save(&mut self) {
        if self.is_saved {
            return;
        }
        let json = serde_json::to_vec(&Saved { version: VERSION, codes: self.network.codes.clone() });
        let written =
            spool::write_whole(&self.file, &self.file.with_extension("new"), &json.unwrap_or_default());
        self.is_saved = written.is_ok();
        match written.context("can't keep the product codes") {
            Ok(()) => self.disk.worked(),
            Err(error) => _ = self.disk.failed(&error),
        }
    }
}

fn load(file: &Path) -> io::Result<Saved> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}
