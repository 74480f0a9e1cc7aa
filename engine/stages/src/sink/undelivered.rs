//! The health alert `Undelivered`, by which a person learns that a Sink's events don't arrive.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use swale_crds::rule::Severity;
use swale_events::{Alert, AlertState, Timestamp};

use super::messages::AsJson;
use super::picker::severity;
use crate::Event;
use crate::output::{Outbox, Port};
use crate::state::{Stored, Table, Tag};

const CHECK: &str = "Undelivered";
/// Nothing can make up for an alarm that is lost, so the alert about it lasts this long.
const LOSS_LASTS_MILLIS: i64 = 3_600_000;

pub(super) struct Undelivered(Table<(), AsJson<State>>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct State {
    firing: Option<Alert>,
    /// The latest loss, with its time.
    loss: Option<(Timestamp, Trouble)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Trouble {
    /// It quotes no alarm, or the store that refused that might refuse this too.
    words: String,
    severity: Severity,
    affects: BTreeSet<String>,
}

/// Whether a failure to deliver this alert is worth an `Undelivered`. One about another `Undelivered` affects no rule, and so
/// brings no third: two Sinks can't go on telling of each other.
pub(super) fn is_worth_telling(alert: &Alert, sink: &str) -> bool {
    !is_undelivered(alert)
        || alert.source != sink && alert.state == AlertState::Firing && !alert.affects.is_empty()
}

fn is_undelivered(alert: &Alert) -> bool {
    alert.check.as_deref() == Some(CHECK)
}

impl Trouble {
    /// `alerts` are those that have not arrived.
    pub(super) fn new<'a>(words: String, alerts: impl Iterator<Item = &'a Alert>) -> Self {
        let mut trouble = Self { words, severity: Severity::Warning, affects: BTreeSet::new() };
        for alert in alerts.filter(|alert| !is_undelivered(alert)) {
            trouble.severity = trouble.severity.max(severity(alert));
            if Alert::is_health_source(&alert.source) {
                trouble.affects.extend(alert.affects.iter().cloned());
            } else if !trouble.affects.contains(&alert.source) {
                trouble.affects.insert(alert.source.clone());
            }
        }
        trouble
    }

    fn and(mut self, other: Self) -> Self {
        self.severity = self.severity.max(other.severity);
        self.affects.extend(other.affects);
        self
    }
}

impl Undelivered {
    pub(super) fn new() -> Self {
        Self(Table::new(Tag::Undelivered))
    }

    fn get(&self) -> State {
        self.0.get(&()).map(|state| state.0.clone()).unwrap_or_default()
    }

    fn set(&mut self, state: State) {
        if state == State::default() {
            self.0.remove(&());
        } else if state != self.get() {
            self.0.insert(&(), AsJson(state));
        }
    }

    /// Whether it fires, or is about to.
    pub(super) fn is_active(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn note_loss(&mut self, trouble: Trouble, now: Timestamp) {
        let State { firing, loss } = self.get();
        let trouble = loss.into_iter().fold(trouble, |latest, (_, earlier)| latest.and(earlier));
        self.set(State { firing, loss: Some((now, trouble)) });
    }

    /// Fires for a `trouble` or a recent loss, and again if either gets worse. Otherwise it resolves, once all `is_well`.
    /// The alert dates from `late_since`, which is when delivery stopped.
    pub(super) fn update(
        &mut self,
        trouble: Option<Trouble>,
        late_since: Option<Timestamp>,
        waiting: usize,
        is_well: bool,
        out: &mut Outbox<'_>,
    ) {
        let State { mut firing, mut loss } = self.get();
        loss.take_if(|(time, _)| (out.now - *time).saturating_abs() >= LOSS_LASTS_MILLIS);
        let troubles = trouble.into_iter().chain(loss.iter().map(|(_, lost)| lost.clone()));
        if let Some(mut trouble) = troubles.reduce(Trouble::and) {
            if let Some(known) = &firing {
                trouble.severity = trouble.severity.max(severity(known));
                trouble.affects.extend(known.affects.iter().cloned());
            }
            let is_same = |known: &Alert| {
                severity(known) == trouble.severity && known.affects.len() == trouble.affects.len()
            };
            if !firing.as_ref().is_some_and(is_same) {
                let since = firing.as_ref().map(|known| known.since).or(late_since).unwrap_or(out.now);
                let alert = firing_alert(trouble, waiting, since, out);
                out.emit(Port::Second, None, Event::from_alert(alert.clone()));
                firing = Some(alert);
            }
        } else if let Some(alert) = firing.take_if(|_| is_well) {
            resolve(alert, out);
        }
        self.set(State { firing, loss });
    }

    /// For a task whose state is about to be discarded.
    pub(super) fn retire(&mut self, out: &mut Outbox<'_>) {
        if let Some(alert) = self.get().firing {
            out.now = out.now.max(alert.timestamp);
            resolve(alert, out);
        }
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}

fn firing_alert(trouble: Trouble, waiting: usize, since: Timestamp, out: &Outbox<'_>) -> Alert {
    let origin = &out.sender.origin;
    // Each task of a Sink has its own.
    let name = match out.sender.share {
        (partition, 2..) => format!("waiting in partition {partition}"),
        _ => "waiting".into(),
    };
    Alert {
        id: out.id(&(CHECK, &name, since)),
        source: origin.source.clone(),
        microservice_id: origin.microservice_id.clone(),
        state: AlertState::Firing,
        severity: <&str>::from(trouble.severity).into(),
        name: name.into(),
        value: waiting as f64,
        unit: None,
        node_id: None,
        node_group_id: None,
        message: format!("{} {}", origin.source, trouble.words),
        expected: None,
        score: None,
        peak: None,
        check: Some(CHECK.into()),
        affects: trouble.affects.into_iter().collect(),
        past: false,
        since,
        timestamp: out.now,
        received_at: out.now,
    }
}

fn resolve(firing: Alert, out: &mut Outbox<'_>) {
    let alert = Alert {
        state: AlertState::Resolved,
        value: 0.0,
        message: format!("{} has no trouble with its store any more", firing.source),
        timestamp: out.now,
        received_at: out.now,
        ..firing
    };
    out.emit(Port::Second, None, Event::from_alert(alert));
}
