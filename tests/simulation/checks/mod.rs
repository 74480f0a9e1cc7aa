//! What must hold after any faults, as docs/how-it-works/guarantees.md promises it.

mod alarms;
mod devices;
mod replay;
mod settled;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use swale_crds::Kind;
use swale_events::{Timestamp, topics};
use swale_log::simulated::StoredRecord;

use crate::run::Run;
use crate::site::{ACTUATOR, GAP, OVERALL, REGROUPED, SUM, Setup};

/// The stages have written all that comes before `end`.
pub(crate) fn check(run: &mut Run, end: Timestamp) {
    each_reading_is_measured_once(run);
    no_loss_is_reported_without_cause(run);
    if !run.has_stepped {
        what_a_power_cut_took_comes_again_unchanged(run);
    }
    if !run.has_leapt {
        replay::outputs_equal_a_replays(run, end);
    }
    // Outputs that a broker has lost are not written again, and after a leap the windows in the future are dropped.
    if !run.has_leapt && run.lost.is_empty() {
        settled::results_equal_a_replay_in_timestamp_order(run);
        settled::no_episode_is_missed(run);
    }
    alarms::each_alert_fires_once_and_resolves(run);
    devices::no_device_outlives_its_limits(run);
    alarms::each_event_is_delivered(run);
}

pub(crate) fn text(record: &StoredRecord) -> &str {
    str::from_utf8(record.value.as_deref().unwrap_or_default()).unwrap()
}

/// Whether the event is a correction or a past alert. How many of those come, and when, depends on how long jobs take.
fn is_from_a_job(json: &str) -> bool {
    json.contains(r#""past":true"#) || json.contains(r#""revision":"#) && !json.contains(r#""revision":0"#)
}

fn decode<T: DeserializeOwned>(record: &StoredRecord) -> T {
    serde_json::from_str(text(record)).unwrap()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Measurement {
    node_group_id: String,
    value: f64,
}

/// The times to which the Actuator's tasks have gone back.
fn actuator_rewinds(run: &Run) -> Vec<Timestamp> {
    let mut letters = run.read(topics::DEAD_LETTERS);
    letters.retain(|letter| ["ClockSetBack", ACTUATOR].iter().all(|part| text(letter).contains(part)));
    assert!(run.has_stepped || letters.is_empty(), "{ACTUATOR} goes back, though its clock is right");
    letters.iter().map(|letter| letter.timestamp).collect()
}

fn each_reading_is_measured_once(run: &Run) {
    let mut counts = BTreeMap::<_, usize>::new();
    for record in run.read(topics::MEASUREMENTS) {
        *counts.entry(decode::<Measurement>(&record).value.to_bits()).or_default() += 1;
    }
    // An Ingestion whose clock is in the past refuses readings, as from the future.
    let refused = if run.has_leapt { run.read(topics::DEAD_LETTERS) } else { Vec::new() };
    for value in &run.sensors.acknowledged {
        let count = counts.get(&value.to_bits()).copied().unwrap_or(0);
        let is_excused =
            || run.lost.iter().chain(&refused).any(|record| text(record).contains(&format!(":{value}}}")));
        assert!(count == 1 || count == 0 && is_excused(), "the reading {value} is measured {count} times");
    }
}

fn no_loss_is_reported_without_cause(run: &Run) {
    for letter in run.read(topics::DEAD_LETTERS) {
        let has_cause = match run.setup {
            Setup::Unsynced => true,
            Setup::Secured => text(&letter).contains("_state, partition"),
            Setup::Bundled | Setup::Local => false,
        };
        let is_loss = text(&letter).contains(r#""reason":"InputLost""#);
        assert!(has_cause || !is_loss, "nothing was lost, and yet: {}", text(&letter));
    }
}

/// A reader may have acted on it. An edit in between may change it, and so may a clock that has raised a receive time.
fn what_a_power_cut_took_comes_again_unchanged(run: &Run) {
    let stages =
        run.site.stages.iter().filter(|(id, _)| ![OVERALL, REGROUPED, GAP, SUM].contains(&id.as_str()));
    let stages = stages.filter(|(_, stage)| stage.id.kind != Kind::HealthCheck);
    for topic in stages.flat_map(|(_, stage)| stage.main_topics()) {
        let kept = run.read(topic);
        let kept: BTreeSet<_> = kept.iter().map(|record| text(record)).collect();
        for record in
            run.shown.get(topic.as_str()).into_iter().flatten().filter(|record| !is_from_a_job(text(record)))
        {
            assert!(kept.contains(text(record)), "a power cut has taken {}", text(record));
        }
    }
}
