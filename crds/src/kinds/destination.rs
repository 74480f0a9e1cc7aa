//! What a Sink writes to. `database` and `notification` have the fields of the other destinations.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_templates::{Syntax, Template};

use super::template;
use crate::problem::Problems;
use crate::{Duration, schema};

pub(super) const ONE_URL: &str = "needs either `url` or `urlFrom`, and not both";
pub(super) const WEBHOOK_RULES: [(&str, &str); 1] = [("has(self.url) != has(self.urlFrom)", ONE_URL)];
const ONE_TOPIC: &str = "needs either `topic`, or `homeAssistant` alone";
const MQTT_RULES: [(&str, &str); 1] =
    [("has(self.homeAssistant) ? !has(self.topic) && !has(self.body) : has(self.topic)", ONE_TOPIC)];

/// One key of a Secret in the Sink's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(with = "schema::Plain")]
    pub name: String,
    /// The key in that Secret.
    #[schemars(with = "schema::Plain")]
    pub key: String,
}

/// A Secret in the Sink's namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Secret {
    /// The Secret's name.
    #[schemars(with = "schema::Plain")]
    name: String,
}

/// A URL that gets a POST for each event.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&WEBHOOK_RULES)))]
pub(super) struct Webhook {
    /// The URL, if it is no secret. Use this or `urlFrom`.
    #[schemars(with = "Option<schema::Url>")]
    url: Option<String>,
    /// The Secret and the key that hold the URL.
    url_from: Option<SecretKey>,
    /// A template, in which the event's fields are variables. By default the event, as JSON.
    #[schemars(length(max = 8_192))]
    body: Option<String>,
    /// An event that is older than this is not sent, and becomes a dead letter `TooOld`. By default no limit.
    #[schemars(with = "Option<schema::Duration>")]
    max_age: Option<String>,
    /// A Secret, each of whose keys is a header, such as `Authorization`. The key that `urlFrom` names is left out.
    headers_from: Option<Secret>,
    /// The body's media type. Values are escaped for it: as JSON, a form, XML or HTML. By default JSON or plain text,
    /// as the body looks.
    #[schemars(with = "Option<schema::Text>")]
    content_type: Option<String>,
    /// Whether many alerts, and those that ended before they were sent, go as one summary. By default true if `body`
    /// shows `message` and not `id`, as a chat's does.
    summarize: Option<bool>,
    /// Whether the answers 302 and 303 mean that the event has arrived, as Google Apps Script's do. By default false.
    redirect_is_delivery: Option<bool>,
}

/// A topic of the site's MQTT broker, or Home Assistant by way of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&MQTT_RULES)))]
pub(super) struct Mqtt {
    /// A template, in which the event's fields are variables.
    #[schemars(length(min = 1, max = 1_024))]
    topic: Option<String>,
    home_assistant: Option<HomeAssistant>,
    /// A template of the message. By default the event, as JSON.
    #[schemars(length(max = 8_192))]
    body: Option<String>,
}

/// In place of `topic`: announces an entity for each series to Home Assistant, by MQTT discovery.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct HomeAssistant {
    /// The topic under which Home Assistant looks for entities. By default homeassistant.
    #[schemars(with = "Option<schema::Plain>")]
    discovery_prefix: Option<String>,
    /// A value is unavailable once it is this old, or for a result two windows old if that is more. By default 15m.
    #[schemars(with = "Option<schema::Duration>")]
    stale_after: Option<String>,
}

/// It names Secrets, and holds none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum Destination {
    MongoDb {
        uri_from: SecretKey,
        database: String,
        collection: String,
        expire_after: Option<Duration>,
    },
    Elasticsearch {
        url: String,
        index: String,
        credentials_from: Option<String>,
    },
    PostgreSql {
        uri_from: SecretKey,
        table: String,
    },
    InfluxDb {
        url: String,
        /// Only for version 2, where `database` is the bucket.
        org: Option<String>,
        database: String,
        credentials_from: Option<String>,
    },
    HomeAssistant {
        discovery_prefix: String,
        stale_after: Duration,
    },
    Webhook {
        url: Option<String>,
        url_from: Option<SecretKey>,
        body: Option<String>,
        max_age: Option<Duration>,
        #[serde(skip_serializing_if = "Option::is_none")]
        headers_from: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        content_type: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        summarize: Option<bool>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        redirect_is_delivery: bool,
    },
    Mqtt {
        topic: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        body: Option<String>,
    },
    Email {
        to: Vec<String>,
        from: Option<String>,
        subject: Option<String>,
        body: Option<String>,
        server_from: String,
    },
    Alertmanager {
        url: String,
        credentials_from: Option<String>,
    },
    Heartbeat {
        url: Option<String>,
        url_from: Option<SecretKey>,
        every: Duration,
    },
}

impl Webhook {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        problems.require(self.url.is_some() != self.url_from.is_some(), "spec.webhook", ONE_URL);
        self.url_from.iter().for_each(|secret| secret.check("spec.webhook.urlFrom", problems));
        let is_media_type =
            |text: &str| text.contains('/') && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        problems.require(
            self.content_type.as_deref().is_none_or(is_media_type),
            "spec.webhook.contentType",
            "write it like application/json",
        );
        Destination::Webhook {
            headers_from: self
                .headers_from
                .as_ref()
                .map(|secret| secret.check("spec.webhook.headersFrom", problems)),
            content_type: self.content_type.clone(),
            summarize: self.summarize,
            redirect_is_delivery: self.redirect_is_delivery.unwrap_or(false),
            url: self.url.as_ref().map(|given| url("spec.webhook.url", given, problems)),
            url_from: self.url_from.clone(),
            body: self.body.as_ref().map(|body| check_template("spec.webhook.body", body, problems)),
            max_age: duration("spec.webhook.maxAge", &self.max_age, problems),
        }
    }
}

impl Mqtt {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        let is_one = self.topic.is_some() != self.home_assistant.is_some();
        problems.require(is_one && (self.topic.is_some() || self.body.is_none()), "spec.mqtt", ONE_TOPIC);
        if let Some(HomeAssistant { discovery_prefix, stale_after }) = &self.home_assistant {
            let (at, prefix) =
                ("spec.mqtt.homeAssistant", discovery_prefix.as_deref().unwrap_or("homeassistant"));
            let stale_after =
                problems.duration(&format!("{at}.staleAfter"), stale_after, Duration::from_seconds(900));
            problems.require(stale_after > Duration::ZERO, format!("{at}.staleAfter"), "must be above zero");
            let discovery_prefix = name(&format!("{at}.discoveryPrefix"), prefix, problems);
            return Destination::HomeAssistant { discovery_prefix, stale_after };
        }
        self.topic.iter().for_each(|topic| require_event_fields("spec.mqtt.topic", topic, problems));
        Destination::Mqtt {
            topic: self
                .topic
                .as_ref()
                .map(|topic| template::check_topic("spec.mqtt.topic", topic, problems))
                .unwrap_or_default(),
            body: self.body.as_ref().map(|body| check_template("spec.mqtt.body", body, problems)),
        }
    }
}

impl Secret {
    pub(super) fn check(&self, at: &str, problems: &mut Problems) -> String {
        name(&format!("{at}.name"), &self.name, problems)
    }
}

impl SecretKey {
    pub(super) fn check(&self, at: &str, problems: &mut Problems) {
        name(&format!("{at}.name"), &self.name, problems);
        name(&format!("{at}.key"), &self.key, problems);
    }
}

pub(super) fn name(field: &str, name: &str, problems: &mut Problems) -> String {
    problems.require(schema::is_plain(name), field, schema::PLAIN);
    name.into()
}

pub(super) fn duration(field: &str, text: &Option<String>, problems: &mut Problems) -> Option<Duration> {
    problems.check(field, text.as_ref()?.parse())
}

pub(super) fn url(field: &str, url: &str, problems: &mut Problems) -> String {
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
    let host = rest.and_then(|rest| rest.split('/').next()).unwrap_or_default();
    problems.require(!host.is_empty() && !host.contains('@') && !url.contains(' '), field, schema::URL);
    url.into()
}

/// Those of every sort of event, which are a template's variables.
const EVENT_FIELDS: &str = "id source microserviceId state severity name value unit nodeId nodeGroupId message expected score peak coverage \
    since timestamp receivedAt quality extraData window revision bounds forecastFor contributingNodes minimumNodes readings evidence parameters \
    device command expiresAt by reason original check affects repeat count keys missed past formerSeverity nodeLabel labels expectedNodes";
/// The fields that have a fixed set of fields of their own.
const INNER_FIELDS: [(&str, &[&str]); 2] =
    [("window", &["start", "end"]), ("bounds", &["lower", "upper", "confidence"])];

/// For a template whose variables are an event's fields.
pub(super) fn check_template(field: &str, source: &str, problems: &mut Problems) -> String {
    require_event_fields(field, source, problems);
    template::check(field, source, problems)
}

fn require_event_fields(field: &str, source: &str, problems: &mut Problems) {
    for (name, advice) in template::unknown_variables(source, EVENT_FIELDS) {
        let advice = if advice.is_empty() { "; docs/reference/events.md lists them".into() } else { advice };
        problems.invalid(field, format!("`{name}` is no field of an event{advice}"));
    }
    for path in Template::new(source, Syntax::Plain).map(|template| template.paths()).unwrap_or_default() {
        let Some((outer, inner)) = path.split_once('.') else { continue };
        match INNER_FIELDS.iter().find(|(name, _)| *name == outer) {
            Some((_, known)) if !known.contains(&inner) => problems.invalid(
                field,
                format!("`{path}` is no field of an event; `{outer}` has {}", known.join(", ")),
            ),
            _ => {}
        }
    }
}

impl Destination {
    /// Whether a person reads its messages, who is better served by a summary than by many. A program gets each alert.
    pub fn summarizes(&self) -> bool {
        match self {
            Self::Webhook { summarize: Some(given), .. } => *given,
            // A summary is told in `message`, and has the `id` of none of its alerts.
            Self::Webhook { body: Some(body), .. } => Template::new(body, Syntax::Plain)
                .map(|template| template.variables())
                .is_ok_and(|used| used.contains("message") && !used.contains("id")),
            _ => matches!(self, Self::Email { .. }),
        }
    }

    /// Whether it gets the health alerts that affect the rules which it names.
    pub fn takes_health_of_rules(&self) -> bool {
        matches!(self, Self::Email { .. } | Self::Alertmanager { .. })
    }

    /// Whether each event is a request of its own.
    pub fn takes_one_at_a_time(&self) -> bool {
        matches!(
            self,
            Self::Webhook { .. } | Self::Email { .. } | Self::Mqtt { .. } | Self::Alertmanager { .. }
        )
    }

    /// The Secrets that it needs, each with its one key unless it needs all.
    pub fn secrets(&self) -> BTreeMap<&str, Option<&str>> {
        let Facts { key, secret, .. } = self.facts();
        let key = key.map(|SecretKey { name, key }| (name.as_str(), Some(key.as_str())));
        key.into_iter().chain(secret.map(|name| (name.as_str(), None))).collect()
    }

    /// Whether its events are messages, which a person or a device may get, and which a repeat doesn't overwrite.
    pub fn notifies(&self) -> bool {
        !self.facts().is_database
    }

    /// Whether it is to be sent each firing alert again and again, since it may forget them.
    pub fn forgets_alerts(&self) -> bool {
        matches!(self, Self::Alertmanager { .. } | Self::HomeAssistant { .. })
    }

    /// Whether it writes to the release's broker.
    pub fn is_mqtt(&self) -> bool {
        self.facts().word == "mqtt"
    }

    pub(super) fn facts(&self) -> Facts<'_> {
        let messages =
            |word, place: String| Facts { word, place, is_database: false, key: None, secret: None };
        let database = |word, place| Facts { is_database: true, ..messages(word, place) };
        match self {
            Self::MongoDb { uri_from, database: name, collection, .. } => Facts {
                key: Some(uri_from),
                ..database("mongodb", format!("the MongoDB collection {name}.{collection}"))
            },
            Self::Elasticsearch { index, credentials_from, .. } => Facts {
                secret: credentials_from.as_ref(),
                ..database("elasticsearch", format!("the Elasticsearch index {index}"))
            },
            Self::PostgreSql { uri_from, table } => Facts {
                secret: Some(&uri_from.name),
                ..database("postgresql", format!("the PostgreSQL table {table}"))
            },
            Self::InfluxDb { database: name, credentials_from, .. } => Facts {
                secret: credentials_from.as_ref(),
                ..database("influxdb", format!("{name} in InfluxDB"))
            },
            Self::Webhook { url_from, headers_from, .. } => Facts {
                key: url_from.as_ref(),
                secret: headers_from.as_ref(),
                ..messages("webhook", "a webhook".into())
            },
            Self::Mqtt { topic, .. } => messages("mqtt", format!("the MQTT topic {topic}")),
            Self::HomeAssistant { .. } => messages("mqtt", "Home Assistant".into()),
            Self::Email { to, server_from, .. } => Facts {
                secret: Some(server_from),
                ..messages("email", format!("{} by e-mail", crate::input::in_words(to)))
            },
            Self::Alertmanager { credentials_from, .. } => {
                Facts { secret: credentials_from.as_ref(), ..messages("alertmanager", "Alertmanager".into()) }
            }
            Self::Heartbeat { url_from, .. } => {
                Facts { key: url_from.as_ref(), ..messages("heartbeat", "a watchdog".into()) }
            }
        }
    }
}

/// All that the plan and the operator need to know of a destination.
pub(super) struct Facts<'a> {
    /// Its field in the spec, which is also in the Sink's ID.
    pub(super) word: &'static str,
    /// In words.
    pub(super) place: String,
    is_database: bool,
    key: Option<&'a SecretKey>,
    /// One of which it needs every key.
    secret: Option<&'a String>,
}
