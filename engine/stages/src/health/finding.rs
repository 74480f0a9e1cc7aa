//! Turns what a check finds into a Firing and its Resolved.

use serde::{Deserialize, Serialize};
use swale_crds::rule::Severity;
use swale_events::{Alert, AlertState, Name, Timestamp};

use super::watches::Impact;
use crate::Event;
use crate::key::Key;
use crate::output::{Outbox, Port};

/// A message names so many of the resources that are affected.
const MAX_NAMED: usize = 3;

pub(super) const UNWATCHED: &str = "no rule depends on it any more";

/// What is wrong with a node.
pub(super) struct Finding {
    pub(super) quantity: Name,
    pub(super) since: Timestamp,
    pub(super) words: String,
    pub(super) impact: Impact,
}

/// An alert that is firing. It has all that its Resolved needs, whatever an edit changes meanwhile.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Raised {
    id: Name,
    check: Name,
    node: Key,
    quantity: Name,
    severity: Severity,
    affects: Vec<String>,
    since: Timestamp,
}

/// Fires the alert in `slot`. If it is firing already, it fires again only when an edit has made it matter more.
pub(super) fn raise(
    slot: &mut Option<Box<Raised>>,
    check: &str,
    node: &Key,
    finding: Finding,
    out: &mut Outbox<'_>,
) {
    let Finding { quantity, since, words, impact: Impact { severity, affects } } = finding;
    if let Some(raised) = slot
        && severity <= raised.severity
        && affects.iter().all(|resource| raised.affects.contains(resource))
    {
        return;
    }
    let named = affects[..affects.len().min(MAX_NAMED)].join(", ");
    let more = if affects.len() > MAX_NAMED {
        format!(" and {} more", affects.len() - MAX_NAMED)
    } else {
        String::new()
    };
    let raised = slot.get_or_insert_with(|| {
        Box::new(Raised {
            id: out.id(&(check, node, since, out.now)),
            check: check.into(),
            node: node.clone(),
            quantity,
            severity,
            affects: Vec::new(),
            since,
        })
    });
    (raised.severity, raised.affects) = (raised.severity.max(severity), affects);
    let words = if named.is_empty() { words } else { format!("{words}; this affects {named}{more}") };
    raised.send(AlertState::Firing, &words, out);
}

/// Resolves the alert in `slot`, if there is one.
pub(super) fn clear(slot: &mut Option<Box<Raised>>, words: &str, out: &mut Outbox<'_>) {
    if let Some(raised) = slot.take() {
        raised.send(AlertState::Resolved, words, out);
    }
}

impl Raised {
    fn send(&self, state: AlertState, words: &str, out: &mut Outbox<'_>) {
        let alert = Alert {
            id: self.id.clone(),
            source: out.sender.origin.source.clone(),
            microservice_id: out.sender.origin.microservice_id.clone(),
            state,
            severity: <&str>::from(self.severity).into(),
            name: self.quantity.clone(),
            value: (out.now - self.since).max(0) as f64 / 1e3,
            unit: Some("s".into()),
            node_id: self.node.node.clone(),
            node_group_id: self.node.group.clone(),
            message: format!("{}: {words}", out.describe(&self.node)),
            expected: None,
            score: None,
            peak: None,
            check: Some(self.check.clone()),
            affects: self.affects.clone(),
            past: false,
            since: self.since,
            timestamp: out.now,
            received_at: out.now,
        };
        out.emit(Port::Main, self.node.group.as_deref(), Event::from_alert(alert));
    }
}
