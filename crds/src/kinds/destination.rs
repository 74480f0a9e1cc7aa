//! What a Sink writes to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::Problems;
use crate::spelling::did_you_mean;
use crate::{Duration, schema};

const DEFAULT_NAME: &str = "swale";
const ONE_URL: &str = "needs either `url` or `urlFrom`, and not both";
const WEBHOOK_RULES: [(&str, &str); 1] = [("has(self.url) != has(self.urlFrom)", ONE_URL)];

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

/// A Secret with `username` and `password`, or `apiKey`; and with `ca.crt` for an authority of your own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Credentials {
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
    credentials_from: Option<Credentials>,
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
}

/// A topic of the release's MQTT broker.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Mqtt {
    /// A template, in which the event's fields are variables.
    #[schemars(length(min = 1, max = 1_024))]
    topic: String,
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
    },
    Mqtt {
        topic: String,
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
        let secret = self.credentials_from.as_ref();
        Destination::Elasticsearch {
            url: url("spec.elasticsearch.url", &self.url, problems),
            index,
            credentials_from: secret
                .map(|secret| name("spec.elasticsearch.credentialsFrom.name", &secret.name, problems)),
        }
    }
}

impl Webhook {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        problems.require(self.url.is_some() != self.url_from.is_some(), "spec.webhook", ONE_URL);
        self.url_from.iter().for_each(|secret| secret.check("spec.webhook.urlFrom", problems));
        Destination::Webhook {
            url: self.url.as_ref().map(|given| url("spec.webhook.url", given, problems)),
            url_from: self.url_from.clone(),
            body: self.body.as_ref().map(|body| template("spec.webhook.body", body, problems)),
            max_age: duration("spec.webhook.maxAge", &self.max_age, problems),
        }
    }
}

impl Mqtt {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        let is_one = !self.topic.is_empty() && !self.topic.contains(['+', '#']);
        problems.require(is_one, "spec.mqtt.topic", "name one topic, without the wildcards + and #");
        let is_ours = self.topic.starts_with("swale/commands/");
        problems.require(!is_ours, "spec.mqtt.topic", "devices take their commands there; choose another");
        Destination::Mqtt { topic: template("spec.mqtt.topic", &self.topic, problems) }
    }
}

impl SecretKey {
    fn check(&self, at: &str, problems: &mut Problems) {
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

fn url(field: &str, url: &str, problems: &mut Problems) -> String {
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
    let host = rest.and_then(|rest| rest.split('/').next()).unwrap_or_default();
    problems.require(!host.is_empty() && !host.contains('@') && !url.contains(' '), field, schema::URL);
    url.into()
}

fn template(field: &str, source: &str, problems: &mut Problems) -> String {
    let environment = minijinja::Environment::empty();
    problems.check(field, environment.template_from_str(source).map_err(|error| error.to_string()));
    source.into()
}

/// Those of every sort of event, which are a template's variables.
const EVENT_FIELDS: &str = "id source microserviceId state severity name value unit nodeId nodeGroupId message expected score peak coverage \
    since timestamp receivedAt quality extraData window revision bounds contributingNodes minimumNodes readings parameters \
    device command expiresAt reason original";

impl Destination {
    /// A variable that no event has gives empty text, so it is no error.
    pub(super) fn warnings(&self) -> Vec<String> {
        let source = match self {
            Self::Webhook { body: Some(source), .. } | Self::Mqtt { topic: source } => source,
            _ => return Vec::new(),
        };
        let environment = minijinja::Environment::new();
        let used = environment.template_from_str(source).map(|template| template.undeclared_variables(false));
        let is_known = |name: &str| {
            EVENT_FIELDS
                .split(' ')
                .chain(environment.globals().map(|(name, _)| name))
                .any(|known| known == name)
        };
        let unknown: std::collections::BTreeSet<_> =
            used.into_iter().flatten().filter(|name| !is_known(name)).collect();
        let warning = |name: String| {
            format!(
                "the template's `{name}` is no field of an event, so it is empty{}",
                did_you_mean(&name, EVENT_FIELDS.split(' '))
            )
        };
        unknown.into_iter().map(warning).collect()
    }

    /// The Secret that it needs, and the one key of it, unless it needs all.
    pub fn secret(&self) -> Option<(&str, Option<&str>)> {
        match self {
            Self::MongoDb { uri_from: secret, .. } | Self::Webhook { url_from: Some(secret), .. } => {
                Some((&secret.name, Some(&secret.key)))
            }
            Self::Elasticsearch { credentials_from, .. } => Some((credentials_from.as_ref()?, None)),
            _ => None,
        }
    }

    pub(super) fn word(&self) -> &'static str {
        match self {
            Self::MongoDb { .. } => "mongodb",
            Self::Elasticsearch { .. } => "elasticsearch",
            Self::Webhook { .. } => "webhook",
            Self::Mqtt { .. } => "mqtt",
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::MongoDb { database, collection, .. } => {
                format!("the MongoDB collection {database}.{collection}")
            }
            Self::Elasticsearch { index, .. } => format!("the Elasticsearch index {index}"),
            Self::Webhook { .. } => "a webhook".into(),
            Self::Mqtt { topic } => format!("the MQTT topic {topic}"),
        }
    }
}
