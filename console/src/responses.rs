//! What people have acknowledged and silenced.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use swale_events::{Acknowledgement, Alert, Name, Response, Scope, Silence, Timestamp};

/// As many as the console keeps alerts that are firing. Past that, the oldest goes.
const MAX_ACKNOWLEDGEMENTS: usize = 20_000;
const MAX_SILENCES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Responses {
    /// By the alert's ID.
    acknowledgements: HashMap<Name, Acknowledgement>,
    /// The keys of `acknowledgements`, from the oldest.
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
                if self.order.len() > MAX_ACKNOWLEDGEMENTS
                    && let Some(oldest) = self.order.pop_front()
                {
                    self.acknowledgements.remove(&oldest);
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

    /// The end of the last of the silences that cover the alert.
    pub(crate) fn silenced_until(&self, alert: &Alert, now: Timestamp) -> Option<Timestamp> {
        let scope = Scope::of(alert);
        self.silences(now).filter(|silence| silence.scope.covers(&scope)).map(|silence| silence.until).max()
    }
}
