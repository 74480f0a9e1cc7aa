//! What is firing, and what has.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::rule::Severity;
use swale_events::{Alert, Name, Timestamp};

use super::{Failure, Query, limit};
use crate::app_state::AppState;
use crate::console::Console;
use crate::head::{Key, Search};
use crate::journal::RECENT_MILLIS;
use crate::lines::Scan;
use crate::nodes::natural_order;

const MAX_PEAKS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    source: Option<Name>,
    severity: Option<Name>,
    #[serde(default)]
    search: Search,
    #[serde(default)]
    order: Order,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
    #[serde(default)]
    peaks: bool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Order {
    #[default]
    Time,
    Severity,
}

impl Asked {
    fn covers(&self, Alert { source, severity, node_group_id, node_id, .. }: &Alert) -> bool {
        self.source.as_ref().is_none_or(|wanted| wanted == source)
            && self.severity.as_ref().is_none_or(|wanted| wanted == severity)
            && self
                .search
                .finds(node_group_id.iter().chain(node_id).map(Name::as_str).chain([source.as_str()]))
    }
}

fn key(alert: &Alert) -> Key {
    (alert.node_group_id.clone(), alert.node_id.clone())
}

/// The most severe first, then by rule, and then by key.
fn sorted<'a>(alerts: impl Iterator<Item = &'a Alert>) -> Vec<&'a Alert> {
    let mut all =
        Vec::from_iter(alerts.map(|alert| {
            ((Reverse(alert.severity.parse::<Severity>().ok()), &alert.source), key(alert), alert)
        }));
    all.sort_by(|one, other| one.0.cmp(&other.0).then_with(|| natural_order(&one.1, &other.1)));
    all.into_iter().map(|(.., alert)| alert).collect()
}

pub(super) async fn list(
    State(state): State<AppState>,
    Query(asked): Query<Asked>,
) -> Result<Json<Value>, Failure> {
    let limit = limit("limit", asked.limit, 100)?;
    let answer = tokio::task::spawn_blocking(move || answer(&state.console, &asked, limit));
    Ok(Json(answer.await.map_err(Failure::bad_request)?))
}

fn answer(console: &Console, asked: &Asked, limit: usize) -> Value {
    let memory = console.memory();
    let (now, journal) = (memory.now(), &memory.journal);
    let mut firing = sorted(memory.firing().filter(|alert| asked.covers(alert)));
    let rules = firing.chunk_by(|one, next| (&one.source, &one.severity) == (&next.source, &next.severity));
    let rules = Value::from_iter(rules.map(|alerts| {
        let unacknowledged = alerts.iter().filter(|alert| journal.responses.acknowledgement(alert).is_none()).count();
        let Alert { source, severity, .. } = alerts[0];
        json!({"source": source, "severity": severity, "count": alerts.len(), "unacknowledged": unacknowledged})
    }));
    if asked.order == Order::Time {
        firing.sort_by_key(|alert| Reverse(alert.received_at));
    }
    let show = |alert: &Alert| {
        let mut shown = journal.responses.annotate(alert, now);
        if let Some([subject]) = memory.watches.get(&alert.source).map(|watch| &watch.subjects[..])
            && let Some(latest) = memory.latest(subject, &key(alert))
        {
            shown["latest"] = json!(latest);
        }
        shown
    };
    let page = Vec::from_iter(firing.iter().skip(asked.offset).take(limit).map(|alert| (*alert).clone()));
    let is_recent = |alert: &&Alert| now - alert.received_at < RECENT_MILLIS && asked.covers(alert);
    let mut occurred = Vec::from_iter(journal.occurred.values().filter(is_recent));
    occurred.sort_by_key(|alert| Reverse((alert.severity.parse::<Severity>().ok(), alert.received_at)));
    let past = journal.alerts.entries.iter().rev();
    let past =
        past.filter(|entry| serde_json::from_str(entry.event.get()).is_ok_and(|alert| asked.covers(&alert)));
    let mut answer = json!({
        "firingCount": firing.len(),
        "firing": Value::from_iter(page.iter().map(show)),
        "rules": rules,
        "occurredCount": occurred.len(),
        "occurred": Value::from_iter(occurred.into_iter().take(limit).map(show)),
        "past": Value::from_iter(past.skip(asked.offset).take(limit).map(|entry| json!(entry.event))),
    });
    drop(memory);
    let by_rule = page[..page.len().min(MAX_PEAKS)]
        .chunk_by(|one, next| one.source == next.source)
        .filter(|_| asked.peaks);
    for (nth, peak) in by_rule.flat_map(|alerts| peaks(console, alerts, now)).enumerate() {
        if let Some((peak, since)) = peak {
            (answer["firing"][nth]["peak"], answer["firing"][nth]["peakSince"]) = (json!(peak), json!(since));
        }
    }
    answer
}

/// For each of one rule's alerts: the value that has gone furthest, and since when values are known. Blocks.
fn peaks(console: &Console, alerts: &[Alert], now: Timestamp) -> Vec<Option<(f64, Timestamp)>> {
    let (watches, known_from) = {
        let memory = console.memory();
        (memory.watches.clone(), if memory.stored.is_some() { Timestamp::MIN } else { now - console.history })
    };
    let watch = watches.get(&alerts[0].source).filter(|watch| watch.is_too_high(&alerts[0]).is_some());
    let Some((watch, subject)) = watch.and_then(|watch| Some((watch, watch.subjects.first()?))) else {
        return vec![None; alerts.len()];
    };
    let owner = |key @ (group, node): &Key| {
        let covers = |ours: &Option<Name>, theirs| ours.is_none() || ours == theirs;
        let nth =
            alerts.iter().position(|one| covers(&one.node_id, node) && covers(&one.node_group_id, group));
        nth.filter(|_| watch.covers(key))
    };
    let from = alerts.iter().map(|alert| alert.since).min().unwrap_or(now);
    let start_of = |key: &Key| Some(alerts[owner(key)?].since);
    let step = (now - from).max(0) + 1;
    let scan = Scan { subject, from, to: now + 1, step, start_of: &start_of, max_lines: usize::MAX };
    let mut peaks = Vec::from_iter(alerts.iter().map(|alert| alert.value));
    let outcome = scan.run(console, &mut |line| {
        let Some((nth, (min, max))) = owner(&line.key()).zip(line.extremes()) else { return };
        // By way of text, so that 35.1 doesn't become 35.099998.
        let [min, max] = [min, max].map(|extreme| extreme.to_string().parse().unwrap_or(f64::NAN));
        let is_high = watch.is_too_high(&alerts[nth]) == Some(true);
        peaks[nth] = if is_high { peaks[nth].max(max) } else { peaks[nth].min(min) };
    });
    let with_time =
        |(peak, alert): (f64, &Alert)| outcome.is_ok().then(|| (peak, alert.since.max(known_from)));
    peaks.into_iter().zip(alerts).map(with_time).collect()
}
