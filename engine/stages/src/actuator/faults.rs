//! An Actuator's own alerts, which say that a device has no sensor left, or doesn't do as it is told.

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_events::{Alert, AlertState, Name, Timestamp};

use crate::Event;
use crate::output::{Outbox, Port};

/// An alert that is firing. It has all that its Resolved needs, whatever an edit changes meanwhile.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Fault {
    id: Name,
    check: Name,
    group: Name,
    device: Name,
    severity: Name,
    since: Timestamp,
}

impl Fault {
    pub(super) fn fire(
        check: &str,
        group: &str,
        since: Timestamp,
        words: &str,
        given: &Parameters,
        out: &mut Outbox<'_>,
    ) -> Self {
        let fault = Self {
            id: out.id(&(check, group, since, out.now)),
            check: check.into(),
            group: group.into(),
            device: given.device.as_str().into(),
            severity: <&str>::from(given.severity).into(),
            since,
        };
        fault.clone().send(AlertState::Firing, words, out);
        fault
    }

    pub(super) fn resolve(self, words: &str, out: &mut Outbox<'_>) {
        self.send(AlertState::Resolved, words, out);
    }

    fn send(self, state: AlertState, words: &str, out: &mut Outbox<'_>) {
        let Self { id, check, group, device, severity, since } = self;
        let alert = Alert {
            id,
            source: out.sender.origin.source.clone(),
            microservice_id: out.sender.origin.microservice_id.clone(),
            state,
            severity,
            name: device,
            value: (out.now - since) as f64 / 1e3,
            unit: Some("s".into()),
            node_id: None,
            node_group_id: Some(group.clone()),
            message: format!("{group}: {words}"),
            expected: None,
            score: None,
            peak: None,
            check: Some(check),
            affects: Vec::new(),
            past: false,
            since,
            timestamp: out.now,
            received_at: out.now,
        };
        out.emit(Port::Second, Some(&group), Event::from_alert(alert));
    }
}
