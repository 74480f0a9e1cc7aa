use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::{Value, json};
use swale_events::{Alert, AlertState, Timestamp};
use ureq::Agent;
use ureq::http::header;

use crate::{Document, Login, Outage, Store, WriteOutcome, http};

/// Alertmanager resolves an alert that it hasn't been sent again for this long, which outlasts a restart of Swale.
const LIFE_MILLIS: i64 = 3_600_000;
/// An end that is not past by Alertmanager's own clock leaves the alert's earlier end in force. Its answers tell that clock
/// only to the second, so an end is dated this much earlier.
const END_MARGIN_MILLIS: i64 = 5_000;

/// The alerts of Prometheus's Alertmanager, by version 2 of its API.
pub struct Alertmanager {
    client: Agent,
    url: String,
    authorization: Option<String>,
    /// How far its clock is ahead of ours, by its last answer.
    clock_offset: i64,
}

impl Alertmanager {
    pub fn open(url: &str, login: &Login) -> Self {
        let url = format!("{}/api/v2/alerts", url.trim_end_matches('/').trim_end_matches("/api/v2/alerts"));
        Self {
            client: http::client(login.authorities.as_deref()),
            url,
            authorization: login.authorization("Bearer"),
            clock_offset: 0,
        }
    }
}

/// The alert, and its end under a severity that it no longer has, since the labels are its identity there. `now` is by
/// Alertmanager's clock.
fn postable(document: &Document, now: Timestamp) -> Option<Vec<Value>> {
    let alert: Alert = serde_json::from_slice(&document.json).ok()?;
    let (withdrawn, is_missed) = (document.event.get("withdrawn"), document.event.contains_key("missed"));
    let post = |severity: &str, ends_at: Option<Timestamp>| {
        let labels = without_nulls(json!({
            "alertname": alert.source.rsplit('/').next(), "source": alert.source, "severity": severity.to_lowercase(),
            "group": alert.node_group_id, "node": alert.node_id, "check": alert.check, "missed": is_missed.then_some("true"),
            "name": Alert::is_health_source(&alert.source).then_some(&alert.name),
        }));
        let annotations = without_nulls(
            json!({"summary": alert.message, "value": alert.value.to_string(), "id": alert.id, "withdrawn": withdrawn,
                "nodeLabel": document.text("nodeLabel")}),
        );
        let starts_at = alert.since.min(now).min(ends_at.unwrap_or(now)).to_string();
        let ends_at = ends_at.map(|time| time.to_string());
        without_nulls(
            json!({"labels": labels, "annotations": annotations, "startsAt": starts_at, "endsAt": ends_at}),
        )
    };
    let past = now - END_MARGIN_MILLIS;
    let ends_at = match alert.state {
        AlertState::Firing if withdrawn.is_none() => Some(now + LIFE_MILLIS),
        // These end after Alertmanager's own `resolve_timeout`. It would tell nobody of an alert that has ended already.
        AlertState::Occurred => None,
        _ if is_missed => None,
        _ => Some(past),
    };
    let former = document.text("formerSeverity").map(|severity| post(severity, Some(past)));
    Some(former.into_iter().chain([post(&alert.severity, ends_at)]).collect())
}

fn without_nulls(mut fields: Value) -> Value {
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    fields
}

impl Alertmanager {
    fn post(&mut self, document: &Document) -> Result<WriteOutcome, Outage> {
        let Some(alerts) = postable(document, Timestamp::now() + self.clock_offset) else {
            return Ok(WriteOutcome::Refused("it is not an alert".into()));
        };
        let request = self.client.post(&self.url).content_type("application/json");
        let request =
            self.authorization.iter().fold(request, |request, value| request.header("Authorization", value));
        let mut answer = request.send(json!(alerts).to_string())?;
        let date = answer.headers().get(header::DATE).map(|date| DateTimeParser::new().parse_timestamp(date));
        if let Some(Ok(date)) = date {
            self.clock_offset = Timestamp::from(date) - Timestamp::now();
        }
        let said = answer.body_mut().with_config().limit(4 << 10).read_to_string().unwrap_or_default();
        let why = format!("Alertmanager answered {}", answer.status());
        match answer.status().as_u16() {
            200..300 => Ok(WriteOutcome::Written),
            400 | 422 => Ok(WriteOutcome::Refused(format!("{why}: {}", said.trim()))),
            _ => Err(Outage::of_answer(&answer, why)),
        }
    }
}

impl Store for Alertmanager {
    /// One alert a request, since those of one request have no order.
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let assumed = self.clock_offset;
        let outcome = self.post(&documents[0])?;
        let was_misdated = (self.clock_offset - assumed).abs() > END_MARGIN_MILLIS / 2;
        Ok(vec![if was_misdated { self.post(&documents[0])? } else { outcome }])
    }
}
