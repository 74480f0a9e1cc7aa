use serde_json::{Value, json};
use swale_events::{Alert, AlertState, Timestamp};
use ureq::Agent;

use crate::{Document, Login, Outage, Store, WriteOutcome, http};

/// Alertmanager resolves an alert that it hasn't been sent again for this long, which outlasts a restart of Swale.
const LIFE_MILLIS: i64 = 3_600_000;

/// The alerts of Prometheus's Alertmanager, by version 2 of its API.
pub struct Alertmanager {
    client: Agent,
    url: String,
    authorization: Option<String>,
}

impl Alertmanager {
    pub fn open(url: &str, login: &Login) -> Self {
        let url = format!("{}/api/v2/alerts", url.trim_end_matches('/').trim_end_matches("/api/v2/alerts"));
        Self {
            client: http::client(login.authorities.as_deref()),
            url,
            authorization: login.authorization("Bearer"),
        }
    }
}

/// The labels are its identity there, so they are the same in a Firing and its Resolved.
fn postable(document: &Document, now: Timestamp) -> Option<Value> {
    let (alert, withdrawn): (Alert, _) =
        (serde_json::from_slice(&document.json).ok()?, document.event.get("withdrawn"));
    let mut labels = json!({
        "alertname": alert.source.rsplit('/').next(), "source": alert.source, "severity": alert.severity.to_lowercase(),
        "group": alert.node_group_id, "node": alert.node_id, "check": alert.check,
    });
    let mut annotations = json!({"summary": alert.message, "value": alert.value.to_string(), "id": alert.id, "withdrawn": withdrawn});
    for fields in [&mut labels, &mut annotations] {
        fields.as_object_mut()?.retain(|_, value| !value.is_null());
    }
    let ends_at = match alert.state {
        AlertState::Firing if withdrawn.is_none() => Some(now + LIFE_MILLIS),
        // It ends after Alertmanager's own `resolve_timeout`.
        AlertState::Occurred => None,
        _ => Some(now),
    };
    let (starts_at, ends_at) = (alert.since.min(now).to_string(), ends_at.map(|time| time.to_string()));
    let mut postable =
        json!({"labels": labels, "annotations": annotations, "startsAt": starts_at, "endsAt": ends_at});
    postable.as_object_mut()?.retain(|_, value| !value.is_null());
    Some(postable)
}

impl Store for Alertmanager {
    /// One alert a request, since those of one request have no order.
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let Some(alert) = postable(&documents[0], Timestamp::now()) else {
            return Ok(vec![WriteOutcome::Refused("it is not an alert".into())]);
        };
        let request = self.client.post(&self.url).content_type("application/json");
        let request =
            self.authorization.iter().fold(request, |request, value| request.header("Authorization", value));
        let mut answer = request.send(json!([alert]).to_string())?;
        let said = answer.body_mut().with_config().limit(4 << 10).read_to_string().unwrap_or_default();
        let why = format!("Alertmanager answered {}", answer.status());
        match answer.status().as_u16() {
            200..300 => Ok(vec![WriteOutcome::Written]),
            422 => Ok(vec![WriteOutcome::Refused(format!("{why}: {}", said.trim()))]),
            _ => Err(Outage::of_answer(&answer, why)),
        }
    }
}
