//! What people have acknowledged and silenced.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use serde_json::{Value, json};
use swale_events::{Acknowledgement, Alert, Name, Response, Scope, Silence, Timestamp};

/// As many as the console keeps alerts that are firing. Past that, the oldest goes.
const MAX_ACKNOWLEDGEMENTS: usize = 20_000;
const MAX_SILENCES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Responses {
    /// By the alert's ID, and those IDs from the oldest.
    acknowledgements: HashMap<Name, Acknowledgement>,
    order: VecDeque<Name>,
    silences: BTreeMap<Scope, Silence>,
}

impl Responses {
    pub(crate) fn add(&mut self, response: Response) {
        match response {
            Response::Acknowledgement(one) if self.acknowledgements.contains_key(&one.id) => {}
            Response::Acknowledgement(one) => {
                self.order.push_back(one.id.clone());
                self.acknowledgements.insert(one.id.clone(), one);
                if self.order.len() > MAX_ACKNOWLEDGEMENTS {
                    self.order.pop_front().map(|oldest| self.acknowledgements.remove(&oldest));
                }
            }
            Response::Silence(silence) => {
                self.silences.retain(|_, earlier| earlier.until > silence.received_at);
                if self.silences.len() < MAX_SILENCES || self.silences.contains_key(&silence.scope) {
                    self.silences.insert(silence.scope.clone(), silence);
                }
            }
        }
    }

    pub(crate) fn silences(&self, now: Timestamp) -> impl Iterator<Item = &Silence> {
        self.silences.values().filter(move |silence| silence.holds_at(now))
    }

    pub(crate) fn acknowledgement(&self, alert: &Alert) -> Option<&Acknowledgement> {
        self.acknowledgements.get(&alert.id)
    }

    /// The alert, with who has acknowledged it, and until when it is silenced.
    pub(crate) fn annotate(&self, alert: &Alert, now: Timestamp) -> Value {
        let (mut shown, scope) = (json!(alert), Scope::of(alert));
        if let Some(Acknowledgement { by, received_at, .. }) = self.acknowledgements.get(&alert.id) {
            (shown["acknowledgedBy"], shown["acknowledgedAt"]) = (json!(by), json!(received_at));
        }
        if let Some(until) =
            self.silences(now).filter(|one| one.scope.covers(&scope)).map(|one| one.until).max()
        {
            shown["silencedUntil"] = json!(until);
        }
        shown
    }
}
