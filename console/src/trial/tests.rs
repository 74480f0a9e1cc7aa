//! The bounds of a trial, with a log in memory and a stand-in for the engine. tests/site/trial.rs has the real ones.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use swale_crds::{API_VERSION, Resource};
use swale_events::AlertState;
use swale_log::{Message, Visit};

use super::*;

const MINUTE: i64 = 60_000;
const START: Timestamp = Timestamp(1_780_000_000_000);

/// It has a reading for each minute from `START` on, as far as they are `kept`, and no alerts.
struct Minutes {
    kept: Range<i64>,
    records_read: AtomicUsize,
}

impl Minutes {
    fn new(kept: Range<i64>) -> Self {
        Self { kept, records_read: AtomicUsize::new(0) }
    }

    fn extent(&self, topic: &str) -> Range<i64> {
        if topic.starts_with("threshold") { 0..0 } else { self.kept.clone() }
    }
}

impl Lookback for Minutes {
    fn extents(&self, topic: &str) -> Result<Vec<Range<i64>>, LogError> {
        Ok(vec![self.extent(topic)])
    }

    fn offsets_at(&self, topic: &str, time: Timestamp) -> Result<Vec<Option<i64>>, LogError> {
        Ok(vec![self.extent(topic).find(|offset| minute(*offset) >= time)])
    }

    fn read_records(
        &self,
        _: &str,
        _: i32,
        offsets: Range<i64>,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        for offset in offsets {
            self.records_read.fetch_add(1, Ordering::Relaxed);
            let timestamp = minute(offset);
            let payload = Measurement { timestamp, received_at: timestamp, ..Default::default() }.to_json();
            if visit(Message { offset, timestamp, payload: &payload }).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn minute(nth: i64) -> Timestamp {
    START + nth * MINUTE
}

fn alert(id: &str, state: AlertState, since: Timestamp, timestamp: Timestamp) -> Alert {
    let alert = json!({
        "id": id, "source": "", "microserviceId": "", "state": state, "severity": "", "name": "t", "value": 1,
        "message": "", "since": since, "timestamp": timestamp, "receivedAt": timestamp,
    });
    serde_json::from_value(alert).unwrap()
}

fn alert_of_each_value(
    _: &Stage,
    values: &mut dyn Iterator<Item = (usize, Measurement)>,
    _: Timestamp,
    take: &mut dyn FnMut(&Alert),
) {
    values.for_each(|(_, value)| take(&alert("a", AlertState::Occurred, value.timestamp, value.timestamp)));
}

fn run(log: &Minutes, minutes: Range<i64>, limits: Limits, cancel: &Stop) -> Result<TrialOutcome, Refusal> {
    trial(minutes, limits).run(log, alert_of_each_value, &Watchdog::new(cancel.clone()))
}

fn trial(minutes: Range<i64>, limits: Limits) -> Trial {
    let resource = |kind: &str, spec: Value| {
        let manifest =
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        Resource::decode(&manifest).unwrap()
    };
    let resources = [
        resource("Ingestion", json!({"quantities": [{"name": "t"}]})),
        resource("Splitter", json!({"quantities": ["t"]})),
        resource("Threshold", json!({"quantity": "t", "above": 1})),
    ];
    let planned = swale_crds::plan(&resources, "").into_iter().find(|one| one.id == resources[2].id);
    let summary = ResourceSummary::of(&planned.unwrap().outcome.unwrap());
    Trial {
        threshold: *summary.threshold.clone().unwrap(),
        summary,
        inventories: Inventories::default(),
        range: Window { start: minute(minutes.start), end: minute(minutes.end) },
        now: minute(10_000),
        limits,
    }
}

#[test]
fn a_range_with_too_many_records_is_refused_before_any_is_read() {
    let log = Minutes::new(0..500);
    let refusal = run(&log, 100..300, Limits { records: 150, ..LIMITS }, &Stop::new()).unwrap_err();
    assert!(refusal.to_string().contains("about 200 values, and a trial reads at most 150"), "{refusal}");
    assert_eq!(log.records_read.into_inner(), 0);
}

#[test]
fn values_that_outgrow_their_memory_end_the_trial() {
    let outcome = run(&Minutes::new(0..500), 0..500, Limits { bytes: 2_000, ..LIMITS }, &Stop::new());
    assert!(matches!(outcome, Err(Refusal::TooLarge(_))));
}

#[test]
fn a_cancelled_trial_reads_no_further() {
    let (log, cancel) = (Minutes::new(0..5_000), Stop::new());
    cancel.cancel();
    assert!(matches!(run(&log, 0..5_000, LIMITS, &cancel), Err(Refusal::Cancelled)));
    assert!(log.records_read.into_inner() <= RECORDS_A_CHECK);
}

#[tokio::test]
async fn a_second_trial_is_refused_until_the_asker_of_the_first_has_gone() {
    // Reading all of these minutes would take hours.
    let (trials, stop, endless) = (Trials::default(), Stop::new(), 10_i64.pow(10));
    trials.replay.get_or_init(|| alert_of_each_value);
    trials.kept.get_or_init(|| Arc::new(Minutes::new(0..endless)));
    let short = || trials.run(trial(0..10, Limits { records: 100, ..LIMITS }), None, &stop);

    tokio::select! {
        biased;
        _ = trials.run(trial(0..10, Limits { records: endless, ..LIMITS }), None, &stop) => panic!("it has ended"),
        second = short() => assert!(matches!(second, Err(Refusal::Busy))),
    }
    // Had the first gone on, it would keep its turn for `MAX_TIME`.
    for _ in 0..15 {
        match short().await {
            Err(Refusal::Busy) => {}
            outcome => return assert_eq!(outcome.unwrap().tried.count, 10),
        }
    }
    panic!("the first trial still has its turn");
}

#[test]
fn an_old_range_is_read_with_a_bounded_part_of_what_surrounds_it_and_says_so() {
    let log = Minutes::new(0..9_000);
    let limits = Limits { records: 150, earlier_records: 50, ..LIMITS };
    let outcome = run(&log, 4_000..4_100, limits, &Stop::new()).unwrap();
    assert_eq!(outcome.tried.count, 100);
    assert!((minute(4_149)..=minute(4_150)).contains(&outcome.values_read_until.unwrap()));
    assert!(log.records_read.into_inner() <= 201);
}

#[test]
fn a_trial_says_when_the_log_has_deleted_a_part_of_its_range_and_only_then() {
    let log = Minutes::new(200..500);
    let partly_gone = run(&log, 100..300, LIMITS, &Stop::new()).unwrap();
    assert_eq!((partly_gone.values_held_from, partly_gone.tried.count), (Some(minute(200)), 100));
    let whole = run(&log, 250..300, LIMITS, &Stop::new()).unwrap();
    assert_eq!((whole.values_held_from, whole.values_read_until), (None, None));
}

#[test]
fn all_alerts_are_counted_though_only_the_first_are_listed() {
    let tried = run(&Minutes::new(0..2_500), 0..2_500, LIMITS, &Stop::new()).unwrap().tried;
    assert_eq!((tried.count, tried.first.len(), tried.first[999].fired_at), (2_500, 1_000, minute(999)));
}

#[test]
fn an_alert_counts_for_the_part_of_the_range_in_which_it_was_firing() {
    let mut tally = Tally::new(Window { start: minute(0), end: minute(400) });
    for (id, fired, resolved) in [("before", -9, 0), ("into", -5, 2), ("out", 398, 450), ("after", 400, 410)]
    {
        tally.add(&alert(id, AlertState::Firing, minute(fired), minute(fired)));
        tally.add(&alert(id, AlertState::Resolved, minute(fired), minute(resolved)));
    }
    let episodes = json!(tally.finish());
    assert_eq!((&episodes["count"], &episodes["firingMillis"]), (&json!(2), &json!(4 * MINUTE)));
    let firing = (0..400).filter(|step| episodes["steps"][step] == 1);
    assert_eq!(Vec::from_iter(firing), [0, 1, 398, 399]);
    assert_eq!(episodes["first"][1]["resolvedAt"], Value::Null);
}
