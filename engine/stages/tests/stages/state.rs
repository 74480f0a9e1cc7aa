use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_stages::{Source, StateError, Task};

use crate::harness::{self, Harness, Store, T0, column, measurement};

fn stages() -> Vec<Stage> {
    harness::pipeline(&[(
        "WindowedAverage/a",
        "{quantity: t, window: {size: 1m, lateness: 2m}, groupBy: Group}",
    )])
}

/// Lines of a key and a value, in hex.
fn fixture(text: &str) -> Store {
    let bytes = |hex: &str| {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    };
    text.lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(key, value)| (bytes(key), bytes(value)))
        .collect()
}

/// A fixture's configuration and state. A new one is written with SWALE_UPDATE=1; one that is there never changes.
pub(crate) fn stored(name: &str, stage: &Stage, state: &Store) -> (Stage, Store) {
    let file = format!("{}/tests/fixtures/{name}-v1.hex", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("SWALE_UPDATE").is_some() && !std::fs::exists(&file).unwrap() {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let entries: String =
            state.iter().map(|(key, value)| format!("{} {}\n", hex(key), hex(value))).collect();
        std::fs::write(&file, format!("{}\n{entries}", json!(stage))).unwrap();
    }
    let text = std::fs::read_to_string(&file).unwrap();
    let (configuration, entries) = text.split_once('\n').unwrap();
    let stored = Stage::from_json(configuration).unwrap();
    assert!(
        stored.microservice_id == stage.microservice_id && stage.routes.starts_with(&stored.routes),
        "{name}"
    );
    (stored, fixture(entries))
}

fn numbered(sequence: u64) -> Value {
    json!({"nodeId": "pi", "bootId": "x", "sequence": sequence, "receivedAt": T0, "measurements": [{"name": "t", "value": sequence}]})
}

/// The fixture has seen the sequences 1, 2 and 4, at a receive time of one second.
#[test]
fn an_ingestions_state_of_format_1_opens() {
    let mut harness =
        Harness::restored(&stages()[0], 1, fixture(include_str!("../fixtures/ingestion-v1.hex")));
    (1..=5).for_each(|sequence| harness.feed(&numbered(sequence)));
    assert_eq!(column(&harness.results(), "value"), json!([3.0, 5.0]));
    assert_eq!(harness.results()[0]["receivedAt"], T0 + 1_000);
}

/// The fixture has seen the value 7.
#[test]
fn an_ingestions_recent_values_of_format_1_open() {
    let stages = harness::stages(&[("Ingestion/site", "{quantities: [{name: t}], dropRepeats: 2s}")]);
    let mut harness = Harness::restored(&stages[0], 1, fixture(include_str!("../fixtures/repeats-v1.hex")));
    for value in [7, 8] {
        harness.feed(
            &json!({"nodeId": "pi", "receivedAt": T0, "measurements": [{"name": "t", "value": value}]}),
        );
    }
    assert_eq!(column(&harness.results(), "value"), json!([8.0]));
}

/// In the fixture, minute 0 is past its lateness with a correction pending, minute 1 was corrected once, and
/// minute 3 is open. The log has the readings and results that go with it.
#[test]
fn an_averages_state_of_format_1_opens() {
    let mut harness = Harness::restored(&stages()[2], 1, fixture(include_str!("../fixtures/average-v1.hex")));
    for (node, value, time, received) in
        [("a", 2.0, 0, 0), ("a", 3.0, 60, 60), ("b", 4.0, 61, 130), ("b", 6.0, 1, 182), ("a", 3.0, 185, 185)]
    {
        harness.log.push(Source::Input(0), &measurement("h", node, value, time * 1_000, received * 1_000));
    }
    for (end, value, revision) in [(60_000, 2.0, 0), (120_000, 3.0, 0), (120_000, 3.5, 1)] {
        let result = json!({
            "name": "t", "value": value, "nodeGroupId": "h", "timestamp": T0 + end, "receivedAt": T0 + end + 5_000,
            "microserviceId": harness.stage.microservice_id, "revision": revision,
            "unit": "celsius", "contributingNodes": 1 + revision,
            "window": {"start": T0 + end - 60_000, "end": T0 + end},
        });
        harness.log.push(Source::Output, &result);
    }
    harness.feed(&measurement("h", "c", 8.0, 62_000, 187_000));
    harness.advance_watermark(Timestamp::MAX);
    let results = harness.everything();
    assert_eq!(column(&results, "timestamp"), json!([T0 + 60_000, T0 + 120_000, T0 + 240_000]));
    assert_eq!(column(&results, "revision"), json!([1, 2, 0]));
    assert_eq!(column(&results, "value"), json!([4.0, 5.0, 3.0]));
    assert_eq!(results[0]["unit"], "celsius");
}

/// Each fixture is a stage's configuration, and its state after the first 30 steps. It must go on as if it had never
/// been stored.
#[test]
fn the_configuration_and_state_of_format_1_of_each_further_kind_open() {
    let steps = "[{name: a, quantity: t}, {name: b, quantity: t, condition: value > a.value + 3, times: 2}]";
    let resources = [
        ("WindowedStatistic/median", "{quantity: t, statistic: Median, window: {size: 8s, hop: 3s}}"),
        ("WindowedStatistic/gap", "{quantity: t, statistic: Sum, window: {gap: 3s}}"),
        (
            "ErrorModel/m",
            "{microserviceId: w_avg_t_9_9_1, expectedReadings: 2, tree: [{errors: [1, 1, 1, 1, 2, 2, 2]}]}",
        ),
        ("WindowedAverage/bounded", "{quantity: t, window: {size: 9s}, errorBounds: {model: m}}"),
        (
            "Formula/formula",
            "{name: x, inputs: {a: {quantity: t}, b: {quantity: u}}, tolerance: 9s, expression: a - b}",
        ),
        ("Threshold/threshold", "{quantity: t, above: 3, for: 1s}"),
        ("Pattern/sequence", &format!("{{steps: {steps}, within: 9s}}")),
        ("Pattern/silence", "{quantity: t, silentFor: 1s}"),
        (
            "AnomalyDetector/anomalies",
            "{quantity: t, interval: 2s, period: 4s, history: 40s, every: 7s, alpha: 0.9}",
        ),
        ("AnomalyDetector/extremes", "{quantity: t, groupBy: Group}"),
        ("SensorCheck/check", "{quantity: t, tolerance: 4, stuckFor: 9s}"),
        (
            "WindowedStatistic/integral",
            "{quantity: t, statistic: Integral, hold: 3s, window: {size: 80s, hop: 40s}}",
        ),
        (
            "WindowedStatistic/direction",
            "{quantity: t, statistic: CircularMean, window: {days: 1, since: '03-15'}}",
        ),
        ("WindowedStatistic/first", "{quantity: t, statistic: First, window: {size: 40s}}"),
        ("Threshold/held", "{quantity: t, above: 1, for: 5s, hold: 1m}"),
        (
            "Threshold/condition",
            "{inputs: {a: {quantity: t, hold: 3s}, b: {quantity: u, hold: 9s}}, condition: a > previous(a) || b > 5}",
        ),
        ("Actuator/actuator", "{from: Threshold/threshold, device: d, onFiring: a, onResolved: b, ttl: 6s}"),
    ];
    let run = |harness: &mut Harness, partitions: usize, seconds: std::ops::Range<i64>| {
        for second in seconds {
            let value = if second == 40 { 99 } else { second * 5 % 11 };
            let mut event = measurement(
                "h",
                ["a", "b"][second.unsigned_abs() as usize % 2],
                value as f64,
                second * 1_000,
                second * 1_000,
            );
            let state = if value > 3 { "Firing" } else { "Resolved" };
            let as_alert = json!({"id": "", "source": "", "microserviceId": "", "state": state, "severity": "", "message": "", "since": 0});
            event.as_object_mut().unwrap().extend(as_alert.as_object().unwrap().clone());
            harness.offer(second.unsigned_abs() as usize / 2 % partitions, &event);
            // An Actuator takes its first alert only with the value that the alert is about.
            if second == 1 && harness.stage.id.name == "actuator" {
                harness.offer(1, &event);
            }
            harness.advance_watermark(Timestamp(T0 + second * 1_000 + 1));
        }
    };
    for stage in &harness::pipeline(&resources)[2..] {
        let partitions = stage.inputs.len();
        let mut unbroken = Harness::restored(stage, partitions, Store::new());
        // An Integral fills its panes only from 32 readings of a node on.
        run(&mut unbroken, partitions, if stage.id.name == "integral" { -40..30 } else { 0..30 });
        unbroken.save();
        unbroken.output.clear();
        let (stored, state) = stored(&stage.id.name, stage, &unbroken.store);
        let mut restored = Harness::restored(&stored, partitions, state);
        for harness in [&mut unbroken, &mut restored] {
            run(harness, partitions, 30..60);
            harness.task.end_at(Timestamp(T0 + 60_000));
            harness.advance_watermark(Timestamp::MAX);
        }
        let mut expected = unbroken.results();
        // A configuration from when `lateness` was `0s` by default says so in its results.
        for (result, found) in expected.iter_mut().zip(restored.results()) {
            if found["parameters"]["window"]["lateness"] == "0s" {
                result["parameters"]["window"]["lateness"] = json!("0s");
            }
        }
        // This fixture is from before peaks were kept, so the alert that is firing in it has none.
        if stage.id.name == "threshold" {
            for (alert, found) in expected.iter_mut().zip(restored.results()) {
                let is_earlier = alert["since"].as_i64() < Some(T0 + 30_000) && found["peak"].is_null();
                alert.as_object_mut().unwrap().retain(|field, _| field != "peak" || !is_earlier);
            }
        }
        assert!(!expected.is_empty() && restored.results() == expected, "{}", stage.id);
    }
}

#[test]
fn state_of_a_newer_format_is_refused_as_such() {
    let error = Task::new(&stages()[2], 1).restore(&[200], &[2, 0]).unwrap_err();
    assert!(matches!(error, StateError::Newer { found: 2, known: 1 }), "{error}");
}

#[test]
fn state_does_not_grow_with_time_or_with_the_overlap_of_windows() {
    let largest = |spec: &str| {
        let mut harness = Harness::new(&harness::average(spec));
        let sizes = (0..2_000).map(|second| {
            harness.feed(&measurement(
                "h",
                &format!("pi-{}", second % 5),
                1.0,
                second * 1_000,
                second * 1_000,
            ));
            harness.save();
            harness.output.clear();
            harness.store.values().map(Vec::len).sum::<usize>()
        });
        let largest = sizes.max().unwrap();
        harness.advance_watermark(Timestamp::MAX);
        harness.save();
        assert_eq!(
            harness.store.len(),
            3,
            "only the receive time, and the key's clock and progress, are left"
        );
        largest
    };
    let tumbling = largest("{quantity: t, window: {size: 10s}}");
    assert!(tumbling < 250, "{tumbling} bytes");
    assert_eq!(largest("{quantity: t, window: {size: 20m, hop: 10s}}"), tumbling);
}

/// In each fixture a late reading has made a mark, which no job has had yet.
#[test]
fn the_stale_marks_of_format_1_open() {
    let formula = "{name: x, inputs: {a: {quantity: t, hold: 5m}}, expression: 2 * a}";
    for (name, mut stage, corrected) in [
        ("stale-window", harness::average("{quantity: t, window: {size: 1m}, groupBy: Group}"), 3.0),
        ("stale-formula", harness::stage("Formula/f", formula), 8.0),
    ] {
        stage.history_from = Some(Timestamp(T0));
        let mut before = Harness::new(&stage);
        for (node, value, time, received) in [("a", 2.0, 0, 0), ("a", 7.0, 70, 70), ("b", 4.0, 10, 80)] {
            let node = if name == "stale-formula" { "a" } else { node };
            before.feed(&measurement("h", node, value, time * 1_000, received * 1_000));
        }
        before.save();
        let (stage, state) = stored(name, &stage, &before.store);
        let mut after = Harness::restored(&stage, 1, state);
        after.log = before.log;
        after.advance_watermark(Timestamp(T0 + 90_000));
        assert_eq!(column(&after.results(), "value"), json!([corrected]), "{name}");
        assert_eq!(column(&after.results(), "revision"), json!([1]), "{name}");
    }
}
