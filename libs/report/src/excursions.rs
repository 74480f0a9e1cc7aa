//! Joins a rule's Firing and Resolved, and a person's acknowledgement, into one excursion.

use std::collections::BTreeMap;

use swale_events::{Acknowledgement, Alert, AlertState, AlertSubject, Name, Timestamp, Window};

use crate::spool::Value;
use crate::{Key, Limits};

/// A rule with `notify: Always` may give an alert for each reading. A report keeps the earliest.
pub(crate) const MAX_EXCURSIONS: usize = 50_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Excursion {
    /// The rule's place among the definition's inputs.
    pub input: usize,
    pub key: Key,
    pub severity: Name,
    pub start: Timestamp,
    /// None while it goes on. An alert that has no end ends at its start.
    pub end: Option<Timestamp>,
    pub peak: Peak,
    pub unit: Option<Name>,
    /// Whether it came to light only after it was over.
    pub is_past: bool,
    /// Who did so first, and when.
    pub acknowledged: Option<(Name, Timestamp)>,
}

/// The value that went furthest, as far as that is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peak {
    /// Of the whole excursion.
    Final(f64),
    /// Of the report's own values, since the excursion goes on.
    InPeriod(f64),
    /// Only the value that fired the alert is known.
    AtFiring(f64),
    /// The alert's Firing is no longer kept, and its Resolved has no peak.
    Unknown,
}

/// An excursion's start, its rule's place, and its alert's ID.
type Id = (Timestamp, usize, Name);

pub(crate) struct Excursions {
    period: Window,
    found: BTreeMap<Id, Excursion>,
    firing: BTreeMap<AlertSubject, Id>,
    acknowledgements: BTreeMap<Name, (Name, Timestamp)>,
    pub(crate) has_more: bool,
}

impl Peak {
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Final(value) | Self::InPeriod(value) | Self::AtFiring(value) => Some(value),
            Self::Unknown => None,
        }
    }

    /// What a reader must know of it.
    pub(crate) fn remark(self) -> Option<&'static str> {
        match self {
            Self::Final(_) | Self::Unknown => None,
            Self::InPeriod(_) => Some("in this period"),
            Self::AtFiring(_) => Some("when it fired"),
        }
    }
}

impl Excursion {
    /// One that has no length has its one millisecond.
    pub(crate) fn span(&self) -> Window {
        Window { start: self.start, end: self.end.unwrap_or(Timestamp::MAX).max(self.start + 1) }
    }

    /// Looks for its peak among `values` that its rule has read, unless the rule has said what it was.
    pub(crate) fn find_peak(&mut self, values: &[Value], limits: &Limits, units: &[Option<Name>]) {
        if matches!(self.peak, Peak::Final(_)) {
            return;
        }
        let span = self.span();
        let from_start = &values[values.partition_point(|value| value.time < span.start)..];
        for value in from_start.iter().take_while(|value| value.time < span.end) {
            let to_beat = if let Peak::InPeriod(peak) = self.peak { limits.excess(peak) } else { 0.0 };
            if limits.excess(value.number) > to_beat && units[usize::from(value.unit)] == self.unit {
                self.peak = Peak::InPeriod(value.number);
            }
        }
    }
}

impl Excursions {
    pub(crate) fn new(period: Window) -> Self {
        let (found, firing, acknowledgements) = Default::default();
        Self { period, found, firing, acknowledgements, has_more: false }
    }

    pub(crate) fn add(&mut self, input: usize, alert: Alert) {
        let id = (alert.since, input, alert.id.clone());
        if !alert.past {
            self.follow(&alert, &id);
        }
        let (end, peak) = match alert.state {
            AlertState::Firing if self.found.contains_key(&id) => return,
            AlertState::Firing => (None, Peak::AtFiring(alert.value)),
            AlertState::Occurred => (Some(alert.timestamp), Peak::Final(alert.value)),
            AlertState::Resolved => {
                let at_firing = self.found.get(&id).map_or(Peak::Unknown, |firing| firing.peak);
                (Some(alert.timestamp), alert.peak.map_or(at_firing, Peak::Final))
            }
        };
        let excursion = Excursion {
            input,
            key: Key { group: alert.node_group_id, node: alert.node_id },
            severity: alert.severity,
            start: alert.since,
            end,
            peak,
            unit: alert.unit,
            is_past: alert.past,
            acknowledged: None,
        };
        self.keep(id, excursion);
    }

    /// A rule that was deleted and made again never resolves its old alert, so its next one for that key ends it.
    fn follow(&mut self, alert: &Alert, id: &Id) {
        let subject = alert.subject(false);
        if alert.state == AlertState::Resolved {
            self.firing.remove(&subject);
        } else if alert.state == AlertState::Firing
            && let Some(earlier) = self.firing.insert(subject, id.clone()).filter(|earlier| earlier != id)
            && let Some(excursion) = self.found.remove(&earlier)
        {
            let end = Some(alert.since.max(excursion.start));
            self.keep(earlier, Excursion { end, ..excursion });
        }
    }

    fn keep(&mut self, id: Id, excursion: Excursion) {
        if !excursion.span().overlaps(self.period) {
            self.found.remove(&id);
            return;
        }
        self.found.insert(id, excursion);
        if self.found.len() > MAX_EXCURSIONS {
            self.found.pop_last();
            self.has_more = true;
        }
    }

    pub(crate) fn acknowledge(&mut self, Acknowledgement { id, by, received_at, .. }: Acknowledgement) {
        if self.acknowledgements.get(&id).is_none_or(|(_, first)| received_at < *first) {
            self.acknowledgements.insert(id, (by, received_at));
        }
    }

    /// In the order of their starts.
    pub(crate) fn finish(self) -> Vec<Excursion> {
        let complete = |((.., id), excursion): (Id, Excursion)| Excursion {
            acknowledged: self.acknowledgements.get(&id).cloned(),
            ..excursion
        };
        let mut all = Vec::from_iter(self.found.into_iter().map(complete));
        all.sort_by(|one, other| {
            (one.start, one.input).cmp(&(other.start, other.input)).then_with(|| one.key.order(&other.key))
        });
        all
    }
}
