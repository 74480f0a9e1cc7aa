//! What people have acknowledged and silenced.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use swale_events::{Acknowledgement, Alert, Name, Scope, Silence, Timestamp};

/// As many as the console keeps alerts that are firing. Past that, the oldest goes.
const MAX_ACKNOWLEDGEMENTS: usize = 20_000;
const MAX_SILENCES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Responses {
    /// By the alert's ID.
    acknowledgements: HashMap<Name, Acknowledgement>,
    /// The keys of `acknowledgements`, from the oldest.
    order: VecDeque<Name>,
    /// By scope and planned start.
    silences: BTreeMap<(Scope, Option<Timestamp>), Silence>,
}

impl Responses {
    pub(crate) fn add_acknowledgement(&mut self, one: Acknowledgement) {
        self.order.push_back(one.id.clone());
        self.acknowledgements.insert(one.id.clone(), one);
        if self.order.len() > MAX_ACKNOWLEDGEMENTS
            && let Some(oldest) = self.order.pop_front()
        {
            self.acknowledgements.remove(&oldest);
        }
    }

    pub(crate) fn add_silence(&mut self, silence: Silence) {
        self.silences.retain(|_, earlier| earlier.until > silence.received_at);
        let key = (silence.scope.clone(), silence.from);
        if self.silences.len() < MAX_SILENCES || self.silences.contains_key(&key) {
            self.silences.insert(key, silence);
        }
    }

    /// The silences that are in force, and those that are planned.
    pub(crate) fn unended(&self, now: Timestamp) -> impl Iterator<Item = &Silence> {
        self.silences.values().filter(move |silence| !silence.is_over_at(now))
    }

    pub(crate) fn is_acknowledged(&self, id: &Name) -> bool {
        self.acknowledgements.contains_key(id)
    }

    pub(crate) fn acknowledgement(&self, alert: &Alert) -> Option<&Acknowledgement> {
        self.acknowledgements.get(&alert.id)
    }

    /// Of the silences in force that cover the alert, the one that ends last.
    pub(crate) fn silence_of(&self, alert: &Alert, now: Timestamp) -> Option<&Silence> {
        let scope = Scope::of(alert);
        let covering = self.silences.values().filter(|one| one.holds_at(now) && one.scope.covers(&scope));
        covering.max_by_key(|silence| silence.until)
    }
}
