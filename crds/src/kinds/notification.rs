//! The destinations that exist to reach a person: e-mail, Alertmanager, and a watchdog's heartbeat.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::destination::{Destination, ONE_URL, Secret, SecretKey, WEBHOOK_RULES, check_template, url};
use crate::problem::Problems;
use crate::{Duration, schema};

pub(super) const MAX_RECIPIENTS: usize = 20;
const DEFAULT_EVERY: Duration = Duration::from_seconds(60);

/// An e-mail for each event, by SMTP.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Email {
    /// Plain addresses, such as night@example.org.
    #[schemars(length(min = 1, max = MAX_RECIPIENTS))]
    to: Vec<String>,
    /// The sender's address. By default the Secret's `from`, or its `username`.
    #[schemars(with = "Option<schema::Text>")]
    from: Option<String>,
    /// A template, in which the event's fields are variables.
    #[schemars(length(max = 1_024))]
    subject: Option<String>,
    /// A template of the message, as plain text.
    #[schemars(length(max = 8_192))]
    body: Option<String>,
    /// A Secret with `host`, and perhaps `port`, `tls`, `username`, `password`, `from` and `ca.crt`.
    server_from: Secret,
}

/// Prometheus's Alertmanager, which gets the alerts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Alertmanager {
    /// Its address, such as `http://alertmanager:9093`.
    #[schemars(with = "schema::Url")]
    url: String,
    /// A Secret with `username` and `password`, or `apiKey`; and with `ca.crt` for an authority of your own.
    credentials_from: Option<Secret>,
}

/// A URL that gets a GET only while readings are being processed to the end.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&WEBHOOK_RULES)))]
pub(super) struct Heartbeat {
    /// The URL, if it is no secret. Use this or `urlFrom`.
    #[schemars(with = "Option<schema::Url>")]
    url: Option<String>,
    /// The Secret and the key that hold the URL.
    url_from: Option<SecretKey>,
    /// How often the URL is called, at most. By default 1m.
    #[schemars(with = "Option<schema::Length>")]
    every: Option<String>,
}

fn check_address(field: &str, address: &str, problems: &mut Problems) {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.contains(|one: char| one.is_whitespace() || one.is_control() || "@<>,;".contains(one))
    };
    if !address.split_once('@').is_some_and(|(user, host)| is_part(user) && is_part(host)) {
        problems.invalid(
            field,
            format!("`{}` is not one address; write it like night@example.org", address.escape_debug()),
        );
    }
}

pub(super) fn check_addresses(to: &[String], from: Option<&str>, problems: &mut Problems) {
    problems.require(!to.is_empty(), "spec.email.to", "is empty; name at least one");
    problems.at_most("spec.email.to", to.len(), MAX_RECIPIENTS);
    to.iter().for_each(|address| check_address("spec.email.to", address, problems));
    from.iter().for_each(|address| check_address("spec.email.from", address, problems));
}

impl Email {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        check_addresses(&self.to, self.from.as_deref(), problems);
        Destination::Email {
            to: self.to.clone(),
            from: self.from.clone(),
            subject: self
                .subject
                .as_ref()
                .map(|source| check_template("spec.email.subject", source, problems)),
            body: self.body.as_ref().map(|source| check_template("spec.email.body", source, problems)),
            server_from: self.server_from.check("spec.email.serverFrom", problems),
        }
    }
}

impl Alertmanager {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        let secret = self.credentials_from.as_ref();
        Destination::Alertmanager {
            url: url("spec.alertmanager.url", &self.url, problems),
            credentials_from: secret
                .map(|secret| secret.check("spec.alertmanager.credentialsFrom", problems)),
        }
    }
}

impl Heartbeat {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        problems.require(self.url.is_some() != self.url_from.is_some(), "spec.heartbeat", ONE_URL);
        self.url_from.iter().for_each(|secret| secret.check("spec.heartbeat.urlFrom", problems));
        Destination::Heartbeat {
            url: self.url.as_ref().map(|given| url("spec.heartbeat.url", given, problems)),
            url_from: self.url_from.clone(),
            every: problems.length("spec.heartbeat.every", &self.every).unwrap_or(DEFAULT_EVERY),
        }
    }
}
