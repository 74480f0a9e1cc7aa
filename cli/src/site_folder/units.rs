//! Starting and stopping the package's systemd units.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, bail};

use super::SiteFolder;
use crate::print::remark;

const SITE: &str = "swale.service";
const BROKER: &str = "swale-mosquitto.service";
const AGENT: &str = "swale-sensor-agent.service";
/// It wants the same port as [`BROKER`].
const DEBIANS_BROKER: &str = "mosquitto.service";

impl SiteFolder {
    /// Whether the site has a Mosquitto of its own.
    pub(crate) fn has_mosquitto(&self) -> bool {
        self.setting("SWALE_MOSQUITTO") == Some("true")
    }

    /// Finds what would keep the site's own Mosquitto from running, or what it would push aside.
    pub(crate) fn check_mosquitto(&self) -> Result<(), String> {
        if !self.is_packaged() {
            return Err("only the package's site, in /etc/swale, can have a Mosquitto of its own".into());
        }
        if !["/usr/sbin/mosquitto", "/usr/bin/mosquitto_sub"]
            .iter()
            .all(|program| Path::new(program).exists())
        {
            return Err(
                "Mosquitto is not installed; run `sudo apt install mosquitto mosquitto-clients`".into()
            );
        }
        let is_debians_running = is("is-active", DEBIANS_BROKER);
        if (is_debians_running || is("is-enabled", DEBIANS_BROKER)) && is_debians_broker_configured() {
            return Err(
                "somebody has set up this machine's Mosquitto, and its devices would be locked out; \
                to replace it all the same, first run `sudo systemctl disable --now mosquitto`"
                    .into(),
            );
        }
        let is_port_taken = || TcpListener::bind((Ipv4Addr::UNSPECIFIED, 1883)).is_err();
        if !is_debians_running && !is("is-active", BROKER) && is_port_taken() {
            return Err("another program listens on port 1883, which Mosquitto needs".into());
        }
        Ok(())
    }

    /// Has the site start at each boot. With `now` it also starts at once, unless it is running.
    pub(crate) fn enable(&self, now: bool) -> anyhow::Result<()> {
        if !self.is_packaged() {
            return Ok(());
        }
        let now = if now && has_systemd() { &["--now"][..] } else { &[] };
        let switch = |verb, unit| systemctl(&[&[verb, unit], now].concat());
        if self.has_mosquitto() {
            if is("is-enabled", DEBIANS_BROKER) || is("is-active", DEBIANS_BROKER) {
                switch("disable", DEBIANS_BROKER)?;
                remark(format!("Turned off {DEBIANS_BROKER}, as {BROKER} takes its place."));
            }
            switch("enable", BROKER)?;
        } else if is("is-enabled", BROKER) {
            switch("disable", BROKER)?;
        }
        switch("enable", SITE).map_err(with_log)
    }

    /// Has the sensor agent run, if the folder has its settings.
    pub(crate) fn enable_agent(&self, now: bool) -> anyhow::Result<()> {
        if !self.is_packaged() || !self.path.join("agent.env").exists() {
            return Ok(());
        }
        systemctl(&["enable", AGENT])?;
        if now && has_systemd() { systemctl(&["restart", AGENT]) } else { Ok(()) }
    }

    pub(crate) fn stop(&self) -> anyhow::Result<()> {
        if self.is_managed() { systemctl(&["stop", SITE]) } else { Ok(()) }
    }

    /// Has the site read its settings and the gateway's configuration again.
    pub(crate) fn restart(&self) -> anyhow::Result<()> {
        if !self.is_managed() {
            remark("If the site is running, restart it for this to take effect.".into());
            return Ok(());
        }
        systemctl(&["restart", SITE]).map_err(with_log)
    }

    /// Whether systemd can start and stop the site here and now.
    pub(crate) fn is_managed(&self) -> bool {
        self.is_packaged() && has_systemd()
    }

    /// For a site that is not started for its user.
    pub(crate) fn how_to_start(&self) -> String {
        if self.is_packaged() {
            "It starts at the next boot, or with `sudo systemctl start swale`.".into()
        } else {
            format!("Start it with `SWALE_SITE={} swale run`.", self.path.display())
        }
    }
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// As Debian ships it, Mosquitto has no listener and no users, and so answers only its own machine.
fn is_debians_broker_configured() -> bool {
    let more = super::entries("/etc/mosquitto/conf.d".as_ref()).unwrap_or_default();
    let main = std::fs::read_to_string("/etc/mosquitto/mosquitto.conf").unwrap_or_default();
    let shipped = ["pid_file", "persistence", "persistence_location", "log_dest", "include_dir"];
    let mut options = main.lines().filter_map(|line| line.split_whitespace().next());
    more.iter().any(|file| file.extension() == Some("conf".as_ref()))
        || options.any(|option| !option.starts_with('#') && !shipped.contains(&option))
}

fn is(question: &str, unit: &str) -> bool {
    Command::new("systemctl").args([question, unit]).output().is_ok_and(|answer| answer.status.success())
}

fn systemctl(arguments: &[&str]) -> anyhow::Result<()> {
    let ran = Command::new("systemctl").args(arguments).output().context("can't run systemctl")?;
    if !ran.status.success() {
        let cause = String::from_utf8_lossy(&ran.stderr);
        bail!(
            "`systemctl {}` failed: {}",
            arguments.join(" "),
            cause.lines().find(|line| !line.starts_with("Created")).unwrap_or_default()
        );
    }
    Ok(())
}

/// systemctl only says that a unit has failed. The site's log says why.
fn with_log(error: anyhow::Error) -> anyhow::Error {
    let log = Command::new("journalctl").args(["--unit", SITE, "--lines=8", "--output=cat"]).output();
    let log = log.map(|log| String::from_utf8_lossy(&log.stdout).into_owned()).unwrap_or_default();
    match log.lines().rev().find_map(|line| line.strip_prefix("error: ")) {
        Some(cause) => anyhow::anyhow!("the site doesn't start: {cause}"),
        None => anyhow::anyhow!("{error}\n`journalctl -u swale` has the site's log"),
    }
}
