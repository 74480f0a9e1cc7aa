//! What is firing, and what has.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::rule::Severity;
use swale_events::{Alert, Name, Scope, Silence, Timestamp};

use super::extract::{Limit, Query};
use super::failure::{Failure, blocking};
use crate::app_state::AppState;
use crate::console::Console;
use crate::journal::RECENT_MILLIS;
use crate::key::{Search, fits, key_of, natural_order};
use crate::memory::Memory;
use crate::nodes::Latest;
use crate::peaks::peaks;

const MAX_PEAKS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AlertsQuery {
    /// Only this resource's, as `Kind/name`.
    source: Option<Name>,
    /// Only this nodeGroupId's.
    group: Option<Name>,
    /// Only those of this severity.
    severity: Option<Name>,
    /// Part of a source, a nodeId or a nodeGroupId, in any letter case.
    #[serde(default)]
    search: Search,
    /// The order of `firing`: the newest first, or by severity, rule and key.
    #[serde(default)]
    order: Order,
    /// How many of `firing` and of `past` to skip.
    #[serde(default)]
    offset: usize,
    /// How many alerts each list gives.
    #[serde(default)]
    limit: Limit,
    /// Give Thresholds' alerts among the first 100 of `firing` their `peak` so far.
    #[serde(default)]
    peaks: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Order {
    #[default]
    Time,
    Severity,
}

/// The alerts that match, health alerts too.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Alerts {
    firing_count: usize,
    firing: Vec<AnnotatedAlert>,
    /// How many are firing for each rule and severity, on this page or not.
    rules: Vec<RuleCount>,
    occurred_count: usize,
    /// Of the last day's alerts that have no end, the latest of each rule and key; by severity, then the newest first.
    occurred: Vec<AnnotatedAlert>,
    /// The latest of any state, the newest first.
    past: Vec<AnnotatedAlert>,
}

/// An alert, with what has become of it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AnnotatedAlert {
    #[serde(flatten)]
    alert: Alert,
    #[serde(skip_serializing_if = "Option::is_none")]
    acknowledged_by: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    acknowledged_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    silenced_until: Option<Timestamp>,
    /// The silence that covers it and ends last. In `past`, one that covered it at some time.
    #[serde(skip_serializing_if = "Option::is_none")]
    silence: Option<Silence>,
    /// The latest value of its key, if its rule watches one series.
    #[serde(skip_serializing_if = "Option::is_none")]
    latest: Option<Latest>,
    /// With `peaks`: `peak` is the furthest of the values from this time on.
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_since: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
struct RuleCount {
    source: String,
    severity: Name,
    count: usize,
    unacknowledged: usize,
}

pub(super) async fn list(
    State(AppState { console, .. }): State<AppState>,
    Query(query): Query<AlertsQuery>,
) -> Result<Json<Alerts>, Failure> {
    let answer = move || {
        let mut alerts = query.answer(&console.memory());
        if query.peaks {
            add_peaks(&console, &mut alerts.firing);
        }
        Json(alerts)
    };
    blocking(answer).await
}

impl AlertsQuery {
    fn covers(&self, alert: &Alert, memory: &Memory) -> bool {
        let key = alert.node_group_id.iter().chain(&alert.node_id).map(Name::as_str);
        let (group, node) = (alert.node_group_id.as_deref(), alert.node_id.as_deref());
        self.source.as_ref().is_none_or(|wanted| *wanted == alert.source)
            && fits(&self.group, &alert.node_group_id)
            && self.severity.as_ref().is_none_or(|wanted| *wanted == alert.severity)
            && (self.search.finds(key.chain([alert.source.as_str()]))
                || self.search.finds_label(group, node, &memory.inventories))
    }

    fn answer(&self, memory: &Memory) -> Alerts {
        let Limit(limit) = self.limit;
        let now = memory.now();
        let annotate = |alert: &&Alert| AnnotatedAlert::new(alert, memory, now);

        let mut firing = by_severity(memory.firing().filter(|alert| self.covers(alert, memory)));
        let rules = rule_counts(&firing, memory);
        if self.order == Order::Time {
            firing.sort_by_key(|alert| Reverse(alert.received_at));
        }

        let is_recent =
            |alert: &&Alert| now - alert.received_at < RECENT_MILLIS && self.covers(alert, memory);
        let mut occurred: Vec<_> = memory.journal.occurred.values().filter(is_recent).collect();
        occurred.sort_by_key(|alert| Reverse((severity(alert), alert.received_at)));

        let entries = memory.journal.alerts.entries.iter().rev();
        let past = entries.filter_map(|entry| serde_json::from_str::<Alert>(entry.event.get()).ok());
        let past = past.filter(|alert| self.covers(alert, memory)).skip(self.offset).take(limit);
        let silences = memory.journal.activity.silences();
        Alerts {
            firing_count: firing.len(),
            firing: firing.iter().skip(self.offset).take(limit).map(annotate).collect(),
            rules,
            occurred_count: occurred.len(),
            occurred: occurred.iter().take(limit).map(annotate).collect(),
            past: past.map(|alert| AnnotatedAlert::of_history(alert, &silences, memory)).collect(),
        }
    }
}

impl AnnotatedAlert {
    fn new(alert: &Alert, memory: &Memory, now: Timestamp) -> Self {
        let latest = match memory.watches.get(&alert.source).map(|watch| &watch.subjects[..]) {
            Some([subject]) => memory.latest(subject, &key_of(alert)),
            _ => None,
        };
        let silence = memory.journal.responses.silence_of(alert, now);
        Self { latest, ..Self::with_responses(alert.clone(), silence, memory) }
    }

    fn of_history(alert: Alert, silences: &[Silence], memory: &Memory) -> Self {
        let scope = Scope::of(&alert);
        let did_cover = |silence: &&Silence| {
            silence.start() <= alert.received_at
                && alert.since < silence.until
                && silence.scope.covers(&scope)
        };
        let silence = silences.iter().rfind(did_cover);
        Self::with_responses(alert, silence, memory)
    }

    fn with_responses(alert: Alert, silence: Option<&Silence>, memory: &Memory) -> Self {
        let acknowledgement = memory.journal.responses.acknowledgement(&alert);
        Self {
            alert,
            acknowledged_by: acknowledgement.map(|one| one.by.clone()),
            acknowledged_at: acknowledgement.map(|one| one.received_at),
            silenced_until: silence.map(|silence| silence.until),
            silence: silence.cloned(),
            latest: None,
            peak_since: None,
        }
    }
}

pub(super) fn severity(alert: &Alert) -> Option<Severity> {
    alert.severity.parse().ok()
}

/// The most severe first, then by rule, and then by key.
pub(super) fn by_severity<'a>(alerts: impl Iterator<Item = &'a Alert>) -> Vec<&'a Alert> {
    let mut ranked: Vec<_> =
        alerts.map(|alert| ((Reverse(severity(alert)), &alert.source), key_of(alert), alert)).collect();
    ranked.sort_by(|(rank, key, _), (other_rank, other_key, _)| {
        rank.cmp(other_rank).then_with(|| natural_order(key, other_key))
    });
    ranked.into_iter().map(|(.., alert)| alert).collect()
}

/// `firing` is in the order of [`by_severity`].
fn rule_counts(firing: &[&Alert], memory: &Memory) -> Vec<RuleCount> {
    let responses = &memory.journal.responses;
    let count = |alerts: &[&Alert]| RuleCount {
        source: alerts[0].source.clone(),
        severity: alerts[0].severity.clone(),
        count: alerts.len(),
        unacknowledged: alerts.iter().filter(|alert| responses.acknowledgement(alert).is_none()).count(),
    };
    firing
        .chunk_by(|one, next| one.source == next.source && one.severity == next.severity)
        .map(count)
        .collect()
}

/// Reads the series once for each run of one rule's alerts. Blocks.
fn add_peaks(console: &Console, firing: &mut [AnnotatedAlert]) {
    let count = firing.len().min(MAX_PEAKS);
    for of_rule in firing[..count].chunk_by_mut(|one, next| one.alert.source == next.alert.source) {
        let alerts: Vec<_> = of_rule.iter().map(|annotated| annotated.alert.clone()).collect();
        let Some(peaks) = peaks(console, &alerts) else { continue };
        for (annotated, peak) in of_rule.iter_mut().zip(peaks) {
            annotated.alert.peak = Some(peak.value);
            annotated.peak_since = Some(peak.since);
        }
    }
}
