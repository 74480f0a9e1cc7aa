use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::Connection;
use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use tempfile::TempDir;

use super::{DAY, HOUR, pruning};
use crate::disk::{Content, DiskLog, Retention, Store};
use crate::{History, Series, SeriesQuery, Subject};

const START: i64 = 20_000 * DAY;
const MINUTE: i64 = 60_000;
const READINGS: Subject<'_> = Subject::Quantity("t");
const RESULTS: Subject<'_> = Subject::Results { resource: "Formula/f", topic: "f", microservice_id: "one" };

struct Folder {
    folder: TempDir,
    log: DiskLog,
}

fn open(folder: &TempDir) -> DiskLog {
    let mut store = Store::open(folder.path()).unwrap();
    store.load().unwrap();
    DiskLog::start(store, Retention { keep: Some(Duration::from_secs(86_400)), bytes: 64 << 20 }).unwrap()
}

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let this = Self { log: open(&folder), folder };
        this.compute("f", "one");
        this
    }

    fn compute(&self, topic: &str, microservice_id: &str) {
        self.log.edit(|contents| {
            contents.set_content(topic, Content::Results);
            contents.set_computation("Formula/f", topic, microservice_id);
        });
    }

    /// They stay in the tail until the next restart.
    fn add(&self, topic: &str, events: impl IntoIterator<Item = Value>) {
        let mut shared = self.log.lock();
        for event in events {
            shared.contents.append(topic, Timestamp::now(), event.to_string().as_bytes());
        }
    }

    fn restart(&mut self, meanwhile: impl FnOnce(&Connection)) {
        self.log.close().unwrap();
        meanwhile(&Connection::open(self.folder.path().join("swale.db")).unwrap());
        self.log = open(&self.folder);
    }

    fn store(&mut self) {
        self.restart(|_| ());
    }

    fn delete(&mut self, statements: &str) {
        self.restart(|database| database.execute_batch(statements).unwrap());
    }

    /// Of the ten days from `START`.
    fn chart(&self, subject: Subject<'_>, step: i64) -> Series {
        let (from, to) = (Timestamp(START), Timestamp(START + 10 * DAY));
        let query = SeriesQuery { subject, start_of: &|_| Some(from), from, to, step, max_series: 1 };
        let mut found = Series::default();
        self.log.series(&query, &mut |series| found = series).unwrap();
        found
    }

    /// The count, sum, least and greatest of the values, which must be the same in steps of any length.
    #[track_caller]
    fn totals(&self, subject: Subject<'_>) -> Option<[i64; 4]> {
        let [fine, hourly, daily] = [1, HOUR, DAY].map(|step| {
            let all = self.chart(subject, step).summaries.into_iter().reduce(swale_events::Summary::merge)?;
            let count = f64::from(all.count);
            Some([count, all.mean * count, all.min, all.max].map(|figure| figure.round() as i64))
        });
        assert_eq!([hourly, daily], [fine; 2]);
        fine
    }
}

fn reading(minute: i64, value: i64) -> Value {
    json!({"name": "t", "nodeId": "a", "value": value, "timestamp": START + minute * MINUTE, "receivedAt": 1})
}

fn revised(minute: i64, value: i64, revision: u32) -> Value {
    let mut event = reading(minute, value);
    (event["revision"], event["microserviceId"]) = (json!(revision), json!("one"));
    event
}

fn withdrawn(minute: i64, revision: u32) -> Value {
    let mut event = revised(minute, -99, revision);
    event["quality"] = json!("Bad");
    event
}

#[test]
fn a_chart_has_the_settled_values_whatever_the_order_of_corrections_repeats_and_checkpoints() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut folder = Folder::new();
        let mut settled = BTreeMap::<i64, (u32, Option<i64>)>::new();
        for _ in 0..12 {
            for _ in 0..40 {
                let (minute, value) = (random.i64(0..150) * 20, random.i64(0..1_000));
                let (event, outcome) = match (settled.get(&minute).copied(), random.u8(0..4)) {
                    (None, _) => (reading(minute, value), (0, Some(value))),
                    (Some(same @ (_, Some(value))), 0) => (reading(minute, value), same),
                    (Some(same @ (revision @ 2.., _)), 1) => (revised(minute, value, revision - 1), same),
                    (Some((revision, _)), 2) => (withdrawn(minute, revision + 1), (revision + 1, None)),
                    (Some((revision, _)), _) => {
                        (revised(minute, value, revision + 1), (revision + 1, Some(value)))
                    }
                };
                folder.add(topics::MEASUREMENTS, [event]);
                settled.insert(minute, outcome);
            }
            if random.bool() {
                folder.store();
            }
            let values = || settled.values().filter_map(|(_, value)| *value);
            let expected =
                [values().count() as i64, values().sum(), values().min().unwrap(), values().max().unwrap()];
            assert_eq!(folder.totals(READINGS), Some(expected), "seed {seed}");
        }
    }
}

#[test]
fn extremes_keep_their_own_times_in_steps_of_any_length_and_after_their_readings_are_gone() {
    let mut folder = Folder::new();
    let check = |folder: &Folder| {
        for step in [1, HOUR, DAY, 5 * DAY] {
            let steps = folder.chart(READINGS, step).summaries;
            let all = steps.into_iter().reduce(swale_events::Summary::merge).unwrap();
            let times = [Some(all.first), all.max_at, all.min_at, Some(all.time)];
            assert_eq!(times, [7, 700, 1_507, 2_996].map(|minute| Some(Timestamp(START + minute * MINUTE))));
        }
    };
    folder.add(topics::MEASUREMENTS, (7..3_000).step_by(7).map(|minute| reading(minute, 20)));
    folder.add(topics::MEASUREMENTS, [reading(1_507, 3), reading(99, 50)]);
    folder.store();
    folder.add(topics::MEASUREMENTS, [withdrawn(99, 1), revised(700, 35, 1)]);
    check(&folder);
    folder.delete("DELETE FROM points");
    check(&folder);
}

#[test]
fn readings_of_one_moment_stand_side_by_side_unless_one_with_its_own_timestamp_repeats_another() {
    let folder = Folder::new();
    let mut undated = reading(2, 5);
    undated["receivedAt"] = undated["timestamp"].clone();
    folder.add(topics::MEASUREMENTS, [reading(1, 1), reading(1, 2), reading(1, 1), undated.clone(), undated]);
    assert_eq!(folder.totals(READINGS), Some([4, 13, 1, 5]));
    folder.add(topics::MEASUREMENTS, [revised(1, 11, 1), revised(1, 12, 1)]);
    assert_eq!(folder.totals(READINGS), Some([4, 33, 5, 12]));
}

#[test]
fn a_withdrawn_result_is_a_gap_and_a_correction_closes_any_gap_in_steps_of_any_length() {
    let mut folder = Folder::new();
    let gaps = |folder: &Folder| [1, HOUR, DAY].map(|step| folder.chart(RESULTS, step).gaps);
    let notice =
        json!({"microserviceId": "one", "nodeId": "a", "window": {"start": START, "end": START + MINUTE}});
    folder.add(topics::NOTICES, [notice]);
    folder.add("f", [revised(2, 2, 0), revised(3, 3, 0)]);
    folder.store();
    folder.add("f", [revised(1, 1, 1), withdrawn(2, 1)]);
    assert_eq!(gaps(&folder), [[Timestamp(START + 2 * MINUTE)]; 3]);
    assert_eq!(folder.totals(RESULTS), Some([2, 4, 1, 3]));
    folder.store();
    folder.add("f", [revised(2, 7, 2), revised(2, 2, 0)]);
    assert_eq!(gaps(&folder), [[]; 3]);
    assert_eq!(folder.totals(RESULTS), Some([3, 11, 1, 7]));
    folder.add("f", (1..=3).map(|minute| withdrawn(minute, 3)));
    folder.store();
    assert_eq!(folder.totals(RESULTS), None);
}

#[test]
fn a_summary_whose_values_are_gone_takes_late_ones_and_gives_way_once_all_are_corrected_or_sent_again() {
    let mut folder = Folder::new();
    folder.add(topics::MEASUREMENTS, (0..4).map(|nth| reading(nth * 10, nth)));
    folder.delete("DELETE FROM points");
    for half in [0..2, 2..4] {
        folder.add(topics::MEASUREMENTS, half.map(|nth| reading(nth * 10, nth)));
        folder.store();
    }
    assert_eq!(folder.totals(READINGS), Some([4, 6, 0, 3]));

    folder.delete("DELETE FROM points");
    folder.add(topics::MEASUREMENTS, [reading(5, 9), revised(0, 10, 1), revised(10, 11, 1)]);
    folder.store();
    assert_eq!(folder.totals(READINGS), Some([5, 15, 0, 9]));
    folder.add(topics::MEASUREMENTS, [revised(20, 12, 1), withdrawn(30, 1)]);
    assert_eq!(folder.totals(READINGS), Some([4, 42, 9, 12]));
}

#[test]
fn an_hour_that_had_one_reading_takes_earlier_and_later_ones_repeats_and_corrections() {
    let values_after = |later: Vec<_>| {
        let mut folder = Folder::new();
        folder.add(topics::MEASUREMENTS, [reading(20, 2)]);
        folder.store();
        for event in later {
            folder.add(topics::MEASUREMENTS, [event]);
            folder.store();
        }
        Vec::from_iter(folder.chart(READINGS, 1).summaries.iter().map(|one| (one.count, one.mean)))
    };
    assert_eq!(values_after(vec![]), [(1, 2.0)]);
    assert_eq!(
        values_after(vec![reading(30, 3), reading(10, 1), reading(20, 2)]),
        [(1, 1.0), (1, 2.0), (1, 3.0)]
    );
    assert_eq!(values_after(vec![reading(20, 2), reading(20, 4)]), [(2, 3.0)]);
    assert_eq!(values_after(vec![reading(10, 1), revised(20, 7, 1)]), [(1, 1.0), (1, 7.0)]);
    assert_eq!(values_after(vec![withdrawn(20, 1), revised(20, 2, 2)]), [(1, 2.0)]);
}

#[test]
fn a_late_reading_does_not_pass_for_a_day_of_which_only_the_summary_is_left() {
    let mut folder = Folder::new();
    folder.add(topics::MEASUREMENTS, (0..24).map(|hour| reading(hour * 60, hour)));
    folder.delete("DELETE FROM points; DELETE FROM summaries WHERE hours = 1");
    folder.add(topics::MEASUREMENTS, [reading(5, 9)]);
    assert_eq!(folder.chart(READINGS, DAY).summaries[0].max, 23.0);
}

#[test]
fn a_chart_in_steps_of_hours_goes_on_with_daily_summaries_where_the_hourly_ones_are_gone() {
    let mut folder = Folder::new();
    folder.add("f", (0..4).map(|day| revised(day * 1_440 + 5, day, 0)));
    let end = START + 2 * DAY;
    folder.delete(&format!("DELETE FROM points; DELETE FROM summaries WHERE hours = 1 AND start < {end}"));
    let values = Vec::from_iter(folder.chart(RESULTS, 22 * HOUR).summaries.iter().map(|one| one.mean));
    assert_eq!(values, [0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn old_readings_expire_only_once_they_were_also_written_long_ago() {
    let mut folder = Folder::new();
    folder.add(topics::MEASUREMENTS, [reading(1, 1), reading(2, 2), reading(61, 3), reading(62, 4)]);
    folder.store();
    folder.add(topics::MEASUREMENTS, [reading(63, 5)]);
    folder.restart(|database| {
        let last = database.query_row("SELECT max(checkpoint) FROM points", [], |row| row.get(0)).unwrap();
        pruning::expire_readings(database, START + DAY, last).unwrap();
    });
    let counts = Vec::from_iter(folder.chart(READINGS, 1).summaries.iter().map(|summary| summary.count));
    assert_eq!(counts, [2, 1, 1, 1]);
}

#[test]
fn after_edits_a_chart_keeps_the_latest_former_results_where_none_has_replaced_them() {
    // A Formula keeps its topic, and a window gets a new one.
    for [second, third] in [["f", "f"], ["g", "h"]] {
        let mut folder = Folder::new();
        let results = |id: &str, days: std::ops::Range<i64>, value| {
            Vec::from_iter(days.map(|day| {
                let mut result = revised(day * 1_440, value, 1);
                result["microserviceId"] = json!(id);
                result
            }))
        };
        folder.add("f", results("one", 0..8, 1));
        folder.compute(second, "two");
        folder.add(second, results("two", 3..9, 2));
        folder.store();
        folder.compute(third, "three");
        folder.add(third, results("three", 5..10, 3));
        for step in [1, HOUR, DAY] {
            let subject = Subject::Results { resource: "Formula/f", topic: third, microservice_id: "three" };
            let Series { summaries, former, .. } = folder.chart(subject, step);
            let [present, former] =
                [summaries, former].map(|all| Vec::from_iter(all.iter().map(|one| one.mean)));
            assert_eq!((present, former), (vec![3.0; 5], vec![1.0, 1.0, 1.0, 2.0, 2.0]));
        }
    }
}

#[test]
fn a_console_that_starts_gets_the_newest_reading_after_an_import_and_only_that_ones_correction() {
    let mut folder = Folder::new();
    let last_values = |folder: &mut Folder| {
        folder.store();
        let events = folder.log.last_measurements(Timestamp(START)).unwrap();
        Value::from_iter(
            events.iter().map(|json| serde_json::from_slice::<Value>(json).unwrap()["value"].take()),
        )
    };
    folder.add(topics::MEASUREMENTS, [reading(8, 8), reading(9, 9)]);
    assert_eq!(last_values(&mut folder), json!([8, 9]));
    folder.add(topics::MEASUREMENTS, [reading(1, 1), reading(2, 2), reading(3, 3), revised(8, 80, 1)]);
    assert_eq!(last_values(&mut folder), json!([9, 2, 3]));
    folder.add(topics::MEASUREMENTS, [revised(9, 90, 1), revised(1, 10, 1)]);
    assert_eq!(last_values(&mut folder), json!([9, 2, 3, 90]));
}

#[test]
fn a_settled_scan_leaves_out_what_was_replaced_withdrawn_or_repeated() {
    let mut folder = Folder::new();
    let of_formula = |mut event: Value| {
        event["source"] = json!("Formula/f");
        event
    };
    folder.add(
        topics::MEASUREMENTS,
        [reading(1, 1), reading(2, 2), reading(2, 3), reading(3, 4), reading(4, 5)],
    );
    folder.add(
        "f",
        [revised(1, 21, 0), revised(2, 22, 0), revised(3, 23, 0), revised(1, 24, 1)].map(of_formula),
    );
    folder.store();
    folder.add(topics::MEASUREMENTS, [reading(1, 1), revised(2, 12, 1), revised(2, 13, 1), reading(2, 12)]);
    folder.add(topics::MEASUREMENTS, [withdrawn(3, 1)]);
    folder.add("f", [revised(1, 25, 2), withdrawn(2, 1)].map(of_formula));
    folder.store();
    let mut store = Store::snapshot(folder.folder.path()).unwrap();
    store.load().unwrap();
    let (topics, mut values) = ([topics::MEASUREMENTS.into(), "f".into()], Vec::new());
    let losses = store.scan_settled(&topics, &(Timestamp::MIN..Timestamp::MAX), |_, _, json| {
        values.push(serde_json::from_slice::<Value>(json).unwrap()["value"].take());
        Ok::<_, crate::disk::DiskError>(())
    });
    assert_eq!((values, losses.unwrap()), (Vec::from([1, 5, 12, 13, -99, 23, 25].map(Value::from)), vec![]));
}

#[test]
fn a_controllers_value_and_set_point_are_series_of_their_own_before_and_after_a_checkpoint() {
    let (mut folder, topic) = (Folder::new(), "controller_heat_event");
    folder.compute(topic, "one");
    for minute in [0, 1] {
        let mut result = revised(minute, 50, 0);
        result["extraData"] = json!({"measured": 16 + minute, "setPoint": 18});
        folder.store();
        folder.add(topic, [result]);
    }
    let totals = swale_events::ControllerInput::ALL
        .map(|input| folder.totals(Subject::ControllerInput { topic, input }));
    assert_eq!(totals, [Some([2, 33, 16, 17]), Some([2, 36, 18, 18])]);
}
