//! Rows whose dates are far from the rest's.

use serde_json::json;
use swale_events::Timestamp;

use crate::{Ran, SITE, average, resource, swale};

const START: i64 = 1_456_790_400;
/// 1 March 2016 is `START`.
const IN_2099: i64 = 4_076_006_400;
const IN_2025: i64 = 1_740_787_200;
const IN_2000: i64 = 946_684_800;

/// A fan that is on above 30, and whose command is renewed twice a day.
fn fan() -> String {
    let actuator = "{from: Threshold/hot, device: fan, onFiring: start, onResolved: stop, ttl: 24h}";
    [SITE, &resource("Threshold/hot", "{quantity: t, above: 30}"), &resource("Actuator/fan", actuator)]
        .concat()
}

/// Three readings of 31, a minute apart, with one at `far` put in at `place`.
fn times(place: usize, far: i64) -> Vec<i64> {
    let mut times = vec![START, START + 60, START + 120];
    times.insert(place, far);
    times
}

fn csv(times: &[i64]) -> String {
    times.iter().fold("time,t\n".into(), |text, time| text + &format!("{time},31\n"))
}

fn json_line(time: i64) -> String {
    json!({"nodeId": "a", "timestamp": time, "measurements": [{"name": "t", "value": 31}]}).to_string()
}

fn commands(input: &str, flags: &str) -> Ran {
    swale(&[("m.yaml", &fan()), ("log", input)], &format!("run . -i log -o json -t command_event{flags}"))
}

#[test]
fn a_far_row_is_skipped_and_reported_in_every_format_wherever_it_stands() {
    type Row = fn(i64) -> String;
    let formats: [(&str, Row, &str, &str); 8] = [
        ("time,t\n", |time| format!("{time},31"), "\n", ""),
        ("time,receivedAt,t\n", |time| format!("{time},{time},31"), "\n", ""),
        ("\n", json_line, "\n", ""),
        ("[\n", json_line, ",\n", "]"),
        ("\n", |time| json!({"ts": time, "t": 31}).to_string(), "\n", ""),
        ("[\n", |time| json!({"n": "t", "t": time, "v": 31}).to_string(), ",\n", "]"),
        ("\n", |time| format!("t,{time},31,GOOD"), "\n", ""),
        ("\n", |time| format!("air t=31 {time}000000000"), "\n", ""),
    ];
    for (head, row, between, tail) in formats {
        for (place, far) in [(0, IN_2099), (1, IN_2099), (3, IN_2099), (1, IN_2025), (0, IN_2000)] {
            let rows: Vec<_> = times(place, far).into_iter().map(row).collect();
            let input = format!("{head}{}{tail}", rows.join(between));
            let ran = commands(&input, "");
            assert_eq!(ran.column("timestamp"), json!([START * 1_000]), "{input}");
            ran.says(
                0,
                &[
                    "Read 3 readings in 3 rows, skipped 1",
                    "skipped log:",
                    &Timestamp(far * 1_000).to_string(),
                ],
            );
        }
    }
    commands(&csv(&times(1, IN_2099)), "").says(0, &["skipped log:3: 2099-03-01T00:00:00Z is in the future"]);
}

#[test]
fn a_far_row_is_found_in_a_long_file_and_in_a_file_of_its_own() {
    let mut times: Vec<_> = (START..START + 1_500).collect();
    times[700] = IN_2025;
    let files = [("m.yaml", SITE), ("a.csv", &*csv(&times)), ("b.csv", &*csv(&[IN_2099]))];
    let ran = swale(&files, "run . -i a.csv -i b.csv -o json");
    times.remove(700);
    assert_eq!(ran.column("timestamp"), json!(times.iter().map(|time| time * 1_000).collect::<Vec<_>>()));
    ran.says(0, &["skipped a.csv:702: ", "skipped b.csv:2: "]);
}

#[test]
fn a_gap_of_months_is_replayed_and_so_is_one_of_years_if_asked() {
    let count = |days: i64, flags| {
        let ran = commands(&csv(&times(3, START + days * 86_400)), flags);
        ran.says(0, &["skipped 0"]);
        ran.out.lines().count()
    };
    // `start` and its renewal, `stop` twice a day through the silence, and `start` again.
    assert_eq!([count(300, ""), count(800, " --keep-far-dates")], [3 + 2 * 300, 3 + 2 * 800]);
}

#[test]
fn a_devices_far_timestamp_with_a_good_receive_time_is_still_a_dead_letter() {
    let input = format!("time,receivedAt,t\n{START},{START},1\n{IN_2099},{START},1\n{START},{START},1\n");
    let ran = swale(&[("m.yaml", SITE), ("a.csv", &input)], "run . -i a.csv -o json -t dead_letter_event");
    assert_eq!(ran.column("reason"), json!(["FutureTimestamp"]));
}

#[test]
fn a_test_case_skips_and_reports_a_far_row() {
    let input: Vec<_> = times(1, IN_2025).into_iter().map(json_line).collect();
    let expected = r#"{"topic": "command_event", "event": {"command": "start"}}"#;
    let files =
        [("resources.yaml", &*fan()), ("input.jsonl", &input.join("\n")), ("expected.jsonl", expected)];
    swale(&files, "test .").says(0, &["ok", "skipped ./input.jsonl:2: 2025-03-01"]);
    swale(&files, "test . --keep-far-dates").says(1, &["1 events expected, 6577 found"]);
}

#[test]
fn a_model_is_learned_as_if_the_far_row_were_not_there() {
    let manifest = format!("{SITE}{}", average("a", "{quantity: t, window: {size: 10s, hop: 1s}}"));
    let rows: String = (0..700).map(|nth| format!("{},{}\n", START + nth, nth * 7 % 13)).collect();
    let learn = |first: &str| {
        let files = [("m.yaml", &*manifest), ("a.csv", &format!("time,t\n{first}{rows}"))];
        swale(&files, "learn . --for WindowedAverage/a -i a.csv --loss 0.3")
    };
    let spoilt = learn(&format!("{IN_2099},1\n"));
    spoilt.says(0, &["skipped a.csv:2: 2099", "kind: ErrorModel"]);
    assert_eq!(spoilt.out, learn("").out);
}
