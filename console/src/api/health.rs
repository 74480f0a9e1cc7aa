//! What every page of the dashboard must say: whether alarms get out, and what is firing.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use swale_crds::{Notifier, ResourceSummary};
use swale_events::{Alert, Timestamp};

use super::alerts::severity;
use super::safeguards::{is_for_people, takes_alerts_of};
use crate::app_state::AppState;
use crate::memory::Memory;

const MAX_ALERTS: usize = 3;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Health {
    /// The Sinks whose alarms don't reach a person, the longest broken first.
    broken_sinks: Vec<BrokenSink>,
    /// The rules and Actuators whose alarms go only to broken Sinks.
    untold: Vec<String>,
    /// Whether any Sink that sends alarms to a person works.
    tells_somebody: bool,
    /// The three most severe health alerts that are firing, but for those of `brokenSinks`.
    alerts: Vec<Alert>,
    /// How many such health alerts there are.
    alert_count: usize,
    /// The resources of which a health alert tells.
    troubled: Vec<String>,
    /// How many alerts of any sort are firing.
    firing_count: usize,
    /// How many of those are Critical.
    critical_count: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BrokenSink {
    /// `Sink/name`.
    id: String,
    since: Timestamp,
    /// Whether it was already broken when the console started, and so perhaps before `since`.
    or_earlier: bool,
    cause: String,
}

pub(super) async fn get(State(state): State<AppState>) -> Json<Health> {
    Json(Health::of(&state.console.memory()))
}

impl Health {
    fn of(memory: &Memory) -> Self {
        let of_health = memory.firing_by_subject().filter(|(subject, _)| subject.health.is_some());
        let mut alerts = Vec::from_iter(of_health.map(|(_, alert)| alert));
        let is_troubled = |part: &&ResourceSummary| alerts.iter().any(|alert| is_about(alert, &part.id));
        let troubled = memory.parts.iter().filter(is_troubled).map(|part| part.id.clone()).collect();

        let sources = Vec::from_iter(memory.parts.iter().filter(|part| part.severity.is_some()));
        let mut broken_sinks = Vec::new();
        let (mut broken, mut working) = (Vec::new(), Vec::new());
        for sink in &memory.parts {
            let Some(notifier) = sink.notifier.as_ref().filter(|notifier| is_for_people(notifier)) else {
                continue;
            };
            if notifier.alerts.is_none() && !sources.iter().any(|one| takes_alerts_of(sink, notifier, one)) {
                continue;
            }
            if let Some(found) = BrokenSink::of(sink, &alerts, memory) {
                broken_sinks.push(found);
                broken.push((sink, notifier));
            } else {
                working.push((sink, notifier));
            }
        }
        broken_sinks.sort_by_key(|sink| sink.since);
        let is_taken = |source: &ResourceSummary, sinks: &[(&ResourceSummary, &Notifier)]| {
            sinks.iter().any(|(sink, notifier)| takes_alerts_of(sink, notifier, source))
        };
        let untold = sources.iter().filter(|source| is_taken(source, &broken) && !is_taken(source, &working));

        alerts.retain(|alert| broken_sinks.iter().all(|sink| sink.id != alert.source));
        alerts.sort_by_cached_key(|alert| (Reverse(severity(alert)), alert.since));
        Self {
            untold: untold.map(|source| source.id.clone()).collect(),
            tells_somebody: !working.is_empty(),
            broken_sinks,
            alert_count: alerts.len(),
            alerts: alerts.into_iter().take(MAX_ALERTS).cloned().collect(),
            troubled,
            firing_count: memory.firing().count(),
            critical_count: memory.firing().filter(|alert| alert.severity == "Critical").count(),
        }
    }
}

/// Whether a health alert says that this resource is in trouble itself. A HealthCheck's alerts are about nodes.
fn is_about(alert: &Alert, id: &str) -> bool {
    if alert.source == Alert::SITE {
        alert.name == id
    } else {
        alert.source == id && !id.starts_with("HealthCheck/")
    }
}

impl BrokenSink {
    /// A Sink's status says at once that it fails. Its health alert takes minutes, but knows the start through restarts.
    fn of(sink: &ResourceSummary, health_alerts: &[&Alert], memory: &Memory) -> Option<Self> {
        let alert =
            health_alerts.iter().filter(|alert| is_about(alert, &sink.id)).min_by_key(|one| one.since);
        let unready = memory.unready.get(&sink.id).filter(|_| sink.reason != "RollingOut");
        let (since, or_earlier) = match (alert, unready) {
            (Some(alert), Some(seen)) => (alert.since.min(seen.since), false),
            (Some(alert), None) => (alert.since, false),
            (None, Some(seen)) => (seen.since, seen.or_earlier),
            (None, None) => return None,
        };
        let cause = match (alert, unready) {
            (Some(alert), None) => alert.message.trim_start_matches(&sink.id).trim_start().into(),
            _ if sink.message.is_empty() => format!("it is {}", sink.reason.to_lowercase()),
            _ => sink.message.clone(),
        };
        Some(Self { id: sink.id.clone(), since, or_earlier, cause })
    }
}

#[test]
fn a_rule_is_untold_only_while_every_sink_that_takes_it_is_broken() {
    use swale_crds::rule::Severity;
    use swale_crds::{Channel, PlanSummary};

    let part = |id: &str| ResourceSummary { id: id.into(), ready: true, ..Default::default() };
    let rule = |id, severity| ResourceSummary { severity: Some(severity), ..part(id) };
    let sink = |id, least, ready| {
        let notifier =
            Notifier { channel: Channel::Webhook, alerts: Some(least), filter: Default::default() };
        ResourceSummary { notifier: Some(notifier), ready, ..part(id) }
    };
    let settings = crate::Settings { history: 0, history_bytes: 0, secrets: "".into(), is_replay: false };
    let mut memory = Memory::new(&settings);
    let mut health_with = |phone_works, owner_works| {
        memory.adopt(PlanSummary::new([
            rule("Threshold/frost", Severity::Critical),
            rule("Threshold/warm", Severity::Warning),
            sink("Sink/phone", Severity::Warning, phone_works),
            sink("Sink/owner", Severity::Critical, owner_works),
        ]));
        let Health { broken_sinks, untold, tells_somebody, .. } = Health::of(&memory);
        (broken_sinks.len(), untold.join(" "), tells_somebody)
    };
    assert_eq!(health_with(false, true), (1, "Threshold/warm".into(), true));
    assert_eq!(health_with(false, false), (2, "Threshold/frost Threshold/warm".into(), false));
    assert_eq!(health_with(true, false), (1, String::new(), true));
    assert_eq!(health_with(true, true), (0, String::new(), true));
}
