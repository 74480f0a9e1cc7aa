//! From a Sink's destination to an open store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use swale_crds::sink::{Destination, Parameters, SecretKey};
use swale_crds::{ResourceId, Selection};
use swale_events::{Alert, Timestamp};
use swale_mqtt::Broker;
use swale_stores::home_assistant::{self, HomeAssistant};
use swale_stores::{
    Alertmanager, Elasticsearch, Email, Heartbeat, InfluxDb, Letter, Login, Mqtt, Outage, PostgreSql, Store,
    Webhook,
};

use crate::sink_writer::OpenStore;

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
    pub fn into_opener(self) -> Arc<OpenStore> {
        Arc::new(move |sink, client_id| self.open(sink, client_id))
    }

    /// Reads the Secret anew, so a changed password counts at the next failure.
    fn open(&self, sink: &Parameters, client_id: &str) -> Result<Box<dyn Store>, Outage> {
        Ok(match &sink.destination {
            Destination::MongoDb { uri_from, database, collection, expire_after } => {
                let store = swale_stores::MongoDb::open(&self.needed(uri_from)?, database, collection)?;
                store
                    .prepare(expire_after.map(|time| Duration::from_millis(time.millis().unsigned_abs())))?;
                Box::new(store)
            }
            Destination::Elasticsearch { url, index, credentials_from } => {
                Box::new(Elasticsearch::open(url, index, self.login(credentials_from)?)?)
            }
            Destination::PostgreSql { uri_from, table } => {
                let authorities = self.read(&uri_from.name, "ca.crt").ok();
                Box::new(PostgreSql::open(&self.needed(uri_from)?, authorities.as_deref(), table)?)
            }
            Destination::InfluxDb { url, org, database, credentials_from } => {
                Box::new(InfluxDb::open(url, org.as_deref(), database, &self.login(credentials_from)?))
            }
            Destination::Webhook {
                url,
                url_from,
                body,
                headers_from,
                content_type,
                redirect_is_delivery,
                ..
            } => {
                let headers = headers_from
                    .as_ref()
                    .map(|secret| self.headers(secret, url_from.as_ref()))
                    .transpose()?;
                let url = self.url(url, url_from)?;
                let webhook = Webhook::open(
                    &url,
                    body.as_deref(),
                    content_type.as_deref(),
                    headers.unwrap_or_default(),
                )?;
                Box::new(webhook.with_redirect_as_delivery(*redirect_is_delivery))
            }
            Destination::Heartbeat { url, url_from, .. } => {
                Box::new(Heartbeat::open(&self.url(url, url_from)?))
            }
            Destination::Alertmanager { url, credentials_from } => {
                Box::new(Alertmanager::open(url, &self.login(credentials_from)?))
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
                Box::new(Mqtt::open(self.broker()?, client_id.into(), topic, body.as_deref())?)
            }
            Destination::HomeAssistant { discovery_prefix, stale_after } => {
                let (sources, selection) =
                    (sink.sources.iter().map(ToString::to_string), Selection::new(&sink.filter));
                let rules = sink.alarms.iter().flat_map(|alarms| &alarms.sources);
                // `from` a resource that gives no alerts lists it among the alarms' sources too.
                let gives_alerts = |id: &&String| {
                    id.parse::<ResourceId>().is_ok_and(|id| {
                        id.kind.is_rule() || id.kind.has_side_alerts() && sink.alerts.is_some()
                    })
                };
                let [departures, labels] = [(); 2].map(|()| sink.inventories.clone());
                Box::new(HomeAssistant::open(home_assistant::Settings {
                    broker: self.broker()?,
                    sink: client_id.trim_end_matches("_task_0").replace('.', "_"),
                    discovery_prefix: discovery_prefix.clone(),
                    stale_after: stale_after.millis(),
                    subjects: sink.quantities.iter().map(ToString::to_string).chain(sources).collect(),
                    health: (rules.clone().map(String::as_str).chain(sink.alerts.map(|_| Alert::SITE)))
                        .filter(|id| Alert::is_health_source(id))
                        .map(String::from)
                        .collect(),
                    rules: rules.filter(gives_alerts).cloned().collect(),
                    selects: Box::new(move |group, node| {
                        let now = Timestamp::now();
                        selection.has(group, node) && !departures.has_left(group, node, now, now)
                    }),
                    label_of: Box::new(move |group, node| labels.label(group, node)),
                })?)
            }
        })
    }

    fn broker(&self) -> Result<Broker, Outage> {
        let advice = "there is no MQTT broker; give the chart's gateway.mqtt.url or mosquitto.enabled, or --mqtt-broker";
        self.mqtt_broker.clone().ok_or_else(|| Outage::new(advice))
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

    fn login(&self, secret: &Option<String>) -> Result<Login, Outage> {
        let Some(secret) = secret else { return Ok(Login::default()) };
        let [username, password, api_key, token, authorities] =
            ["username", "password", "apiKey", "token", "ca.crt"].map(|key| self.read(secret, key).ok());
        // A Secret with a username may have a `token` for some other use.
        let api_key = api_key.or(token.filter(|_| username.is_none()));
        if username.is_none() && api_key.is_none() && authorities.is_none() {
            return Err(Outage::new(format!(
                "the Secret {secret} has none of username, apiKey, token and ca.crt"
            )));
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
