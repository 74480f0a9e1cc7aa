use std::path::Path;

use crate::machine::program;
use crate::{Gateway, Server};

/// Starts `swale-sensor-agent` with its spool and log in `folder`. `flags` are split at spaces.
pub fn agent(gateway: &Gateway, folder: &Path, flags: &str) -> Server {
    let mut command = program("swale-sensor-agent");
    command.args(["--gateway", &format!("http://{}", gateway.address), "--spool"]).arg(folder.join("spool"));
    command.args(flags.split_whitespace());
    Server::start(command, folder, "agent")
}
