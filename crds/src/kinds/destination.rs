//! What a Sink writes to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::template;
use crate::problem::Problems;
use crate::{Duration, schema};

const DEFAULT_NAME: &str = "swale";
pub(super) const ONE_URL: &str = "needs either `url` or `urlFrom`, and not both";
pub(super) const WEBHOOK_RULES: [(&str, &str); 1] = [("has(self.url) != has(self.urlFrom)", ONE_URL)];

/// One key of a Secret in the Sink's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(with = "schema::Plain")]
    pub name: String,
    /// The key in it.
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

/// A collection of MongoDB.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct MongoDb {
    /// Where the connection string is.
    uri_from: SecretKey,
    /// By default swale.
    #[schemars(with = "Option<schema::Plain>")]
    database: Option<String>,
    /// By default events.
    #[schemars(with = "Option<schema::Plain>")]
    collection: Option<String>,
    /// MongoDB deletes a document this long after its time. By default never.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    expire_after: Option<String>,
}

/// An index of Elasticsearch or OpenSearch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Elasticsearch {
    /// Of the cluster, such as `https://search.example:9200`.
    #[schemars(with = "schema::Url")]
    url: String,
    /// It is created if it is absent. By default swale.
    #[schemars(with = "Option<schema::Plain>")]
    index: Option<String>,
    /// A Secret with `username` and `password`, or `apiKey`; and with `ca.crt` for an authority of your own.
    credentials_from: Option<Secret>,
}

/// A URL that gets a POST for each event.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&WEBHOOK_RULES)))]
pub(super) struct Webhook {
    /// For a URL that is no secret.
    #[schemars(with = "Option<schema::Url>")]
    url: Option<String>,
    /// Where the URL is.
    url_from: Option<SecretKey>,
    /// A template, in which the event's fields are variables. By default the event itself.
    #[schemars(length(max = 8_192))]
    body: Option<String>,
    /// An older event becomes a dead letter instead. By default none is too old.
    #[schemars(with = "Option<schema::Duration>")]
    max_age: Option<String>,
    /// A Secret, each of whose keys is a header, such as Authorization.
    headers_from: Option<Secret>,
    /// The body's media type, which also says how values are escaped. By default JSON or plain text, as the body looks.
    #[schemars(with = "Option<schema::Text>")]
    content_type: Option<String>,
}

/// A topic of the release's MQTT broker.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Mqtt {
    /// A template, in which the event's fields are variables.
    #[schemars(length(min = 1, max = 1_024))]
    topic: String,
    /// A template too. By default the event itself.
    #[schemars(length(max = 8_192))]
    body: Option<String>,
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
    Webhook {
        url: Option<String>,
        url_from: Option<SecretKey>,
        body: Option<String>,
        max_age: Option<Duration>,
        #[serde(skip_serializing_if = "Option::is_none")]
        headers_from: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        content_type: Option<String>,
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

impl MongoDb {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        self.uri_from.check("spec.mongodb.uriFrom", problems);
        let database =
            name("spec.mongodb.database", self.database.as_deref().unwrap_or(DEFAULT_NAME), problems);
        problems.require(!database.contains('.'), "spec.mongodb.database", "can't have a `.`");
        let expire_after = duration("spec.mongodb.expireAfter", &self.expire_after, problems);
        let is_whole = expire_after.is_none_or(|time| time.millis() > 0 && time.millis() % 1_000 == 0);
        problems.require(is_whole, "spec.mongodb.expireAfter", "must be whole seconds, from 1s");
        let collection =
            name("spec.mongodb.collection", self.collection.as_deref().unwrap_or("events"), problems);
        Destination::MongoDb { uri_from: self.uri_from.clone(), database, collection, expire_after }
    }
}

impl Elasticsearch {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        let index = name("spec.elasticsearch.index", self.index.as_deref().unwrap_or(DEFAULT_NAME), problems);
        problems.require(index == index.to_lowercase(), "spec.elasticsearch.index", "must be in lower case");
        Destination::Elasticsearch {
            url: url("spec.elasticsearch.url", &self.url, problems),
            index,
            credentials_from: self
                .credentials_from
                .as_ref()
                .map(|secret| secret.check("spec.elasticsearch.credentialsFrom", problems)),
        }
    }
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
            url: self.url.as_ref().map(|given| url("spec.webhook.url", given, problems)),
            url_from: self.url_from.clone(),
            body: self.body.as_ref().map(|body| template::check("spec.webhook.body", body, problems)),
            max_age: duration("spec.webhook.maxAge", &self.max_age, problems),
        }
    }
}

impl Mqtt {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        Destination::Mqtt {
            topic: template::check_topic("spec.mqtt.topic", &self.topic, problems),
            body: self.body.as_ref().map(|body| template::check("spec.mqtt.body", body, problems)),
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

fn name(field: &str, name: &str, problems: &mut Problems) -> String {
    problems.require(schema::is_plain(name), field, schema::PLAIN);
    name.into()
}

fn duration(field: &str, text: &Option<String>, problems: &mut Problems) -> Option<Duration> {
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
    since timestamp receivedAt quality extraData window revision bounds contributingNodes minimumNodes readings parameters \
    device command expiresAt by reason original check repeat count keys";

impl Destination {
    /// A variable that no event has gives empty text, so it is no error.
    pub(super) fn warnings(&self) -> Vec<String> {
        let sources = match self {
            Self::Webhook { body, .. } => vec![body.as_ref()],
            Self::Mqtt { topic, body } => vec![Some(topic), body.as_ref()],
            Self::Email { subject, body, .. } => vec![subject.as_ref(), body.as_ref()],
            _ => Vec::new(),
        };
        let unknown = sources
            .into_iter()
            .flatten()
            .flat_map(|source| template::unknown_variables(source, EVENT_FIELDS));
        unknown
            .map(|(name, advice)| {
                format!("the template's `{name}` is no field of an event, so it is empty{advice}")
            })
            .collect()
    }

    /// The Secrets that it needs, each with its one key unless it needs all.
    pub fn secrets(&self) -> BTreeMap<&str, Option<&str>> {
        let (one, whole) = match self {
            Self::MongoDb { uri_from, .. } => (Some(uri_from), None),
            Self::Webhook { url_from, headers_from, .. } => (url_from.as_ref(), headers_from.as_ref()),
            Self::Heartbeat { url_from, .. } => (url_from.as_ref(), None),
            Self::Elasticsearch { credentials_from, .. } | Self::Alertmanager { credentials_from, .. } => {
                (None, credentials_from.as_ref())
            }
            Self::Email { server_from, .. } => (None, Some(server_from)),
            Self::Mqtt { .. } => (None, None),
        };
        let one = one.map(|SecretKey { name, key }| (name.as_str(), Some(key.as_str())));
        one.into_iter().chain(whole.map(|name| (name.as_str(), None))).collect()
    }

    /// Whether its events are messages, which a person or a device may get, and which a repeat doesn't overwrite.
    pub fn notifies(&self) -> bool {
        !matches!(self, Self::MongoDb { .. } | Self::Elasticsearch { .. })
    }

    pub(super) fn word(&self) -> &'static str {
        match self {
            Self::MongoDb { .. } => "mongodb",
            Self::Elasticsearch { .. } => "elasticsearch",
            Self::Webhook { .. } => "webhook",
            Self::Mqtt { .. } => "mqtt",
            Self::Email { .. } => "email",
            Self::Alertmanager { .. } => "alertmanager",
            Self::Heartbeat { .. } => "heartbeat",
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::MongoDb { database, collection, .. } => {
                format!("the MongoDB collection {database}.{collection}")
            }
            Self::Elasticsearch { index, .. } => format!("the Elasticsearch index {index}"),
            Self::Webhook { .. } => "a webhook".into(),
            Self::Mqtt { topic, .. } => format!("the MQTT topic {topic}"),
            Self::Email { to, .. } => format!("{} by e-mail", crate::input::in_words(to)),
            Self::Alertmanager { .. } => "Alertmanager".into(),
            Self::Heartbeat { .. } => "a watchdog".into(),
        }
    }
}
