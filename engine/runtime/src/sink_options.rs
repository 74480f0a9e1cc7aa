//! From a Sink's destination to an open store.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use swale_crds::sink::{Destination, SecretKey};
use swale_mqtt::Broker;
use swale_stores::{
    Alertmanager, Elasticsearch, Email, Heartbeat, Letter, Login, Mqtt, Outage, Store, Webhook,
};

/// The flags by which Sinks reach their stores.
#[derive(Clone, Debug, clap::Args)]
pub struct SinkOptions {
    /// A folder with a folder for each Secret that Sinks name, which has a file for each key
    #[arg(long, env = "SWALE_SECRETS", value_name = "DIR", default_value = "/etc/swale/secrets")]
    pub secrets: PathBuf,
    /// The broker of Sinks to MQTT: as `broker` in the gateway's configuration, in JSON
    #[arg(long, env = "SWALE_MQTT_BROKER", value_name = "JSON", value_parser = |json: &str| serde_json::from_str::<Broker>(json))]
    pub mqtt_broker: Option<Broker>,
}

impl SinkOptions {
    /// Reads the Secret anew, so a changed password counts at the next failure.
    pub(crate) fn open(&self, destination: &Destination, client_id: &str) -> Result<Box<dyn Store>, Outage> {
        Ok(match destination {
            Destination::MongoDb { uri_from, database, collection, expire_after } => {
                let store = swale_stores::MongoDb::open(&self.needed(uri_from)?, database, collection)?;
                store
                    .prepare(expire_after.map(|time| Duration::from_millis(time.millis().unsigned_abs())))?;
                Box::new(store)
            }
            Destination::Elasticsearch { url, index, credentials_from } => {
                let login = credentials_from.as_ref().map(|secret| self.login(secret)).transpose()?;
                Box::new(Elasticsearch::open(url, index, login.unwrap_or_default())?)
            }
            Destination::Webhook { url, url_from, body, headers_from, content_type, .. } => {
                let headers = headers_from
                    .as_ref()
                    .map(|secret| self.headers(secret, url_from.as_ref()))
                    .transpose()?;
                let url = self.url(url, url_from)?;
                Box::new(Webhook::open(
                    &url,
                    body.as_deref(),
                    content_type.as_deref(),
                    headers.unwrap_or_default(),
                )?)
            }
            Destination::Heartbeat { url, url_from, .. } => {
                Box::new(Heartbeat::open(&self.url(url, url_from)?))
            }
            Destination::Alertmanager { url, credentials_from } => {
                let login = credentials_from.as_ref().map(|secret| self.login(secret)).transpose()?;
                Box::new(Alertmanager::open(url, &login.unwrap_or_default()))
            }
            Destination::Email { to, from, subject, body, server_from } => {
                self.needed(&SecretKey { name: server_from.clone(), key: "host".into() })?;
                let letter = Letter {
                    sink: client_id,
                    to,
                    from: from.as_deref(),
                    subject: subject.as_deref(),
                    body: body.as_deref(),
                };
                Box::new(Email::open(&letter, |key| self.read(server_from, key).ok())?)
            }
            Destination::Mqtt { topic, body } => {
                let advice = "there is no MQTT broker; give the chart's gateway.mqtt.url or mosquitto.enabled, or --mqtt-broker";
                Box::new(Mqtt::open(
                    self.mqtt_broker.clone().ok_or(Outage::new(advice))?,
                    client_id.into(),
                    topic,
                    body.as_deref(),
                )?)
            }
        })
    }

    fn url(&self, url: &Option<String>, from: &Option<SecretKey>) -> Result<String, Outage> {
        from.as_ref().map_or_else(|| Ok(url.clone().unwrap_or_default()), |secret| self.needed(secret))
    }

    /// Each key of a Secret with its value, but for the one that has the URL.
    fn headers(&self, secret: &str, url: Option<&SecretKey>) -> Result<Vec<(String, String)>, Outage> {
        let keys = fs::read_dir(self.secrets.join(secret)).into_iter().flatten().flatten();
        let keys = keys
            .map(|entry| SecretKey { name: secret.into(), key: entry.file_name().to_string_lossy().into() });
        // Kubernetes keeps a Secret's versions in folders whose names start with dots.
        let keys = keys.filter(|one| !one.key.starts_with('.') && Some(one) != url);
        let headers: Vec<_> =
            keys.map(|one| self.needed(&one).map(|value| (one.key, value))).collect::<Result<_, Outage>>()?;
        let missing = || Outage::new(format!("the Secret {}/{secret} has no header", self.secrets.display()));
        Some(headers).filter(|headers| !headers.is_empty()).ok_or_else(missing)
    }

    fn login(&self, secret: &str) -> Result<Login, Outage> {
        let [username, password, api_key, authorities] =
            ["username", "password", "apiKey", "ca.crt"].map(|key| self.read(secret, key).ok());
        if username.is_none() && api_key.is_none() && authorities.is_none() {
            return Err(Outage::new(format!("the Secret {secret} has none of username, apiKey and ca.crt")));
        }
        Ok(Login { username, password, api_key, authorities })
    }

    fn needed(&self, SecretKey { name, key }: &SecretKey) -> Result<String, Outage> {
        let folder = self.secrets.display();
        self.read(name, key).map_err(|error| {
            Outage::new(format!("can't read the Secret's key {folder}/{name}/{key}: {error}"))
        })
    }

    fn read(&self, name: &str, key: &str) -> io::Result<String> {
        Ok(fs::read_to_string(self.secrets.join(name).join(key))?.trim().into())
    }
}
