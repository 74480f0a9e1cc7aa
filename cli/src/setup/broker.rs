//! The site's MQTT broker: a Mosquitto of its own, or another.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use serde_json::{Value, json};
use swale_mqtt::{Broker, Connection};
use tokio::time::{sleep, timeout};

use super::access::add_token;
use super::{Changes, password, quoted, read};
use crate::Misuse;
use crate::runtime::block_on;
use crate::site_folder::{AtPath, OWN_TOKEN, Readers, SiteFolder};

/// As packaging/mosquitto has it.
const COPY_PREFIX: &str = "$swale/qos1/";
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// The site's own Mosquitto has only just been started.
const START_TIME: Duration = Duration::from_secs(30);
const HEADING: &str = "\
# The site's MQTT broker, and the topics that it reads. `swale init --mqtt` adds those of the devices that it finds.
# After an edit, run `sudo systemctl restart swale`.
";

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct BrokerFlags {
    /// Run a Mosquitto that asks for a password, and keeps readings while the site restarts. A new site does so by default
    #[arg(long, group = "broker")]
    pub(super) mosquitto: bool,
    /// Use this broker instead, such as mqtt://homeassistant.local
    #[arg(long, value_name = "URL", group = "broker")]
    pub(super) mqtt: Option<String>,
    /// Give a new site no broker
    #[arg(long, group = "broker")]
    pub(super) no_mqtt: bool,
    /// The site's user at the broker of --mqtt
    #[arg(long, value_name = "USER", requires = "mqtt")]
    pub(super) mqtt_user: Option<String>,
    /// A file that holds that user's password
    #[arg(long, value_name = "FILE", requires = "mqtt_user")]
    mqtt_password_file: Option<PathBuf>,
    /// The authority, in PEM, of an mqtts:// broker whose certificate no public one has signed
    #[arg(long, value_name = "FILE", requires = "mqtt")]
    mqtt_ca_file: Option<PathBuf>,
    #[arg(skip)]
    pub(super) typed_password: Option<String>,
}

impl BrokerFlags {
    pub(super) fn prepare(
        &mut self,
        site: &mut SiteFolder,
        is_new: bool,
        changes: &mut Changes,
    ) -> anyhow::Result<()> {
        self.mosquitto |= is_new && site.is_packaged() && self.mqtt.is_none() && !self.no_mqtt;
        let lines = if let Some(url) = &self.mqtt {
            site.settings.remove("SWALE_MOSQUITTO");
            format!("  broker: {}\n", self.other_broker(url, site, changes)?)
        } else if self.mosquitto {
            let lines = own_broker(site, changes)?;
            site.settings.set("SWALE_MOSQUITTO", "true");
            lines
        } else if self.no_mqtt && site.broker()?.is_some() {
            bail!(Misuse("this site has a broker already; to end that, take `mqtt` out of its gateway.yaml, and SWALE_MOSQUITTO out of its site.env".into()));
        } else {
            return Ok(());
        };
        let file = site.gateway_config().unwrap_or_else(|| site.path().join("gateway.yaml"));
        let present = if file.exists() { fs::read_to_string(&file).at(&file)? } else { HEADING.into() };
        let text = with_broker(&present, &lines).ok_or_else(|| {
            Misuse(format!(
                "{} has a broker that was written by hand; change it there, or take its `mqtt` out",
                file.display()
            ))
        })?;
        site.settings.set("SWALE_GATEWAY_CONFIG", &file.display().to_string());
        changes.write(Readers::Everyone, file, text);
        Ok(())
    }

    fn other_broker(&self, url: &str, site: &SiteFolder, changes: &mut Changes) -> anyhow::Result<Value> {
        let url = if url.contains("://") { url.into() } else { format!("mqtt://{url}") };
        let mut broker = json!({"url": url, "caFile": self.mqtt_ca_file});
        let checked = serde_json::from_value::<Broker>(broker.clone())?.options("check");
        checked.map_err(|cause| Misuse(format!("--mqtt: {cause}")))?;
        broker = json!({"url": url});
        if let Some(user) = &self.mqtt_user {
            broker["username"] = json!(user);
        }
        let files = [
            ("passwordFile", "password", password(&self.typed_password, &self.mqtt_password_file)?),
            ("caFile", "ca.crt", self.mqtt_ca_file.as_deref().map(read).transpose()?),
        ];
        for (field, key, text) in files {
            if let Some(text) = text {
                let file = site.secrets().join("mqtt-broker").join(key);
                broker[field] = json!(file);
                changes.write(Readers::Site, file, text);
            }
        }
        Ok(broker)
    }

    /// Logs in as the site does, if the broker is news.
    pub(super) fn test(&self, site: &SiteFolder, is_started: bool) -> anyhow::Result<()> {
        if self.mqtt.is_none() && !(self.mosquitto && is_started) {
            return Ok(());
        }
        let Some(broker) = site.broker()? else { return Ok(()) };
        let deadline = Instant::now() + if self.mosquitto { START_TIME } else { Duration::ZERO };
        let cure = if self.mosquitto {
            "`journalctl -u swale-mosquitto` has its log"
        } else {
            "check its address and the login, and run `sudo swale setup` again"
        };
        block_on(async {
            loop {
                let options = broker.options("swale-setup").map_err(|cause| anyhow!(cause))?;
                let cause = match timeout(ANSWER_TIME, Connection::open(options, 1)).await {
                    Ok(Ok(_)) => return Ok(()),
                    Ok(Err(error)) => error.to_string(),
                    Err(_) => "it doesn't answer".into(),
                };
                if Instant::now() >= deadline {
                    bail!("the site can't log in at the MQTT broker: {cause}; {cure}");
                }
                sleep(Duration::from_millis(250)).await;
            }
        })
    }
}

/// The lines under `mqtt:` for the site's own Mosquitto, whose users are the gateway's tokens.
fn own_broker(site: &SiteFolder, changes: &mut Changes) -> Result<String, Misuse> {
    site.check_mosquitto().map_err(|cause| {
        Misuse(format!("{cause}\nto use a broker that you have, give --mqtt URL; for none, --no-mqtt"))
    })?;
    let tokens = site.setting("SWALE_TOKENS").ok_or_else(|| {
        Misuse("Mosquitto's passwords are the site's tokens, and this site has none; give --listen 0.0.0.0:8080 too, which makes them".into())
    })?;
    let token = Path::new(tokens).join(OWN_TOKEN);
    let broker = json!({"url": "mqtt://127.0.0.1", "username": OWN_TOKEN, "passwordFile": token});
    add_token(token, changes);
    Ok(format!("  broker: {broker}\n  copyPrefix: {}\n", quoted(COPY_PREFIX)))
}

/// The gateway's configuration with other `lines` about its broker. None if setup didn't write the present ones.
fn with_broker(present: &str, lines: &str) -> Option<String> {
    let is_broker = |line: &&str| line.starts_with("  broker: {") && line.ends_with('}');
    if !present.lines().any(|line| is_broker(&line)) {
        let has_none = !present.lines().any(|line| line.starts_with("mqtt") || line.starts_with('{'));
        return has_none.then(|| format!("{}\nmqtt:\n{lines}", present.trim_end()));
    }
    let kept = present.lines().filter(|line| !line.starts_with("  copyPrefix:"));
    Some(kept.map(|line| if is_broker(&line) { lines.into() } else { format!("{line}\n") }).collect())
}
