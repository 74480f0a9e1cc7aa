use serde_json::{Value, json};

use crate::{SITE, average, real_data, resource, swale};

#[test]
fn files_are_merged_by_timestamp_and_the_last_window_closes() {
    let manifest = format!("{SITE}{}", average("a", "{quantity: t, window: {size: 1m}}"));
    let csv = "time,t\n2026-06-01T08:01:10Z,30\n2026-06-01T08:00:10Z,10\n";
    let json = r#"{"nodeId": "b", "timestamp": "2026-06-01T08:00:20Z", "measurements": [{"name": "t", "value": 20}]}"#;
    let ran = swale(
        &[("m.yaml", &manifest), ("a.csv", csv), ("b.jsonl", json)],
        "run . -i a.csv -i b.jsonl -o json",
    );
    assert_eq!(ran.column("value"), json!([15.0, 30.0]));
    ran.says(0, &["Read 3 readings in 3 rows, skipped 0 rows or cells, printed 2 events."]);
}

#[test]
fn rows_with_a_receive_time_keep_their_order_and_do_not_mix_with_others() {
    let with = "time,receivedAt,t\n1780300805,1780300806,1\n1780300801,1780300807,2\n";
    let files = [("m.yaml", SITE), ("a.csv", with), ("b.csv", "time,t\n1780300801,3\n")];
    assert_eq!(swale(&files, "run . -i a.csv -o json").column("value"), json!([1.0, 2.0]));
    swale(&files, "run . -i a.csv -i b.csv").says(2, &["a.csv:2 has `receivedAt` and b.csv:2 has none"]);
}

#[test]
fn what_is_skipped_or_rejected_is_in_the_summary() {
    let run = |csv| swale(&[("m.yaml", SITE), ("a.csv", csv)], "run . -i a.csv");
    run("time,t,u\n1780300801,1,2\n1780300802,warm,\n")
        .says(0, &["skipped a.csv:3: t: `warm`", "1 UnknownQuantity"]);
    run("time,t\n1780300802,warm\n").says(0, &["1 UnknownState: `warm`"]);
    run("time,t\nnoon,warm\n").says(2, &["none of the columns time, t holds readings"]);
    run("time,Tair\n1780300802,1\n").says(0, &["No column matched a quantity. The input has `Tair`"]);
}

#[test]
fn a_topic_that_nothing_writes_is_a_mistake() {
    swale(&[], "run GREENHOUSE -i GREENHOUSE/readings.csv --topic notices").says(2, &["notice_event"]);
}

#[test]
fn a_nodes_name_stays_text_in_a_spreadsheet_and_on_a_terminal() {
    let files = [("m.yaml", SITE), ("a.csv", "time,node,t\n1780300801,=1+1\u{1b}[2J,-3\n")];
    swale(&files, "run . -i a.csv -o csv").says(0, &[",t,-3,,default,'=1+1"]);
    swale(&files, "run . -i a.csv").says(0, &["default/=1+1\u{fffd}[2J"]);
}

#[test]
fn no_output_passes_a_devices_control_characters_on_and_json_keeps_their_meaning() {
    let word = "a\u{1b}[2J\u{7}\u{8}\r\u{7f}\u{9b}2J\u{202e}é";
    let reading = |name: &str| json!({"name": name, "value": 1, "unit": word});
    let row = json!({"nodeId": word, "nodeGroupId": word, "timestamp": 1_780_300_801, "measurements": [reading("t"), reading(word)]});
    let input = format!("{row}\n{}\n", json!({"nodeId": "b", "timestamp": word, "measurements": []}));
    let manifest = SITE.replace("{name: t}]", "{name: t}], unknownQuantities: Keep");
    let run = |format| {
        swale(&[("m.yaml", &manifest), ("a.jsonl", &input)], &format!("run . -i a.jsonl -t * -o {format}"))
    };
    for format in ["table", "csv", "json"] {
        let ran = run(format);
        ran.says(0, &["2J", "skipped a.jsonl:2", "UnknownQuantity"]);
        let said = ran.out + &ran.err;
        assert!(!said.contains(|one: char| one.is_control() && one != '\n' || one == '\u{202e}'), "{said:?}");
    }
    assert!(run("json").column("nodeId").as_array().unwrap().contains(&json!(word)));
}

/// Six hours from twenty motes in a library, recorded by the ULB Machine Learning Group.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn real_data_with_packet_loss_gives_the_known_averages() {
    let csv = real_data("ulb-library-motes/library2.csv");
    let site = SITE.replace("{name: t}", "{name: t, aliases: [temperature]}");
    // Computed apart from Swale. A window is its end's minute of the day, and its value.
    for (quorum, results, notices, first, last, sum) in [
        (1, 373, 0, (12 * 60 + 36, 23.686667), (18 * 60 + 48, 24.77), 9457.3458),
        (19, 346, 27, (12 * 60 + 38, 24.14), (18 * 60 + 45, 24.622105), 8782.5907),
        (20, 333, 40, (12 * 60 + 40, 24.656), (18 * 60 + 44, 24.628), 8458.5560),
    ] {
        let spec = format!("{{quantity: t, window: {{size: 5m, hop: 1m}}, minimumNodes: {quorum}}}");
        let files = [("m.yaml", &*format!("{site}{}", average("a", &spec))), ("motes.csv", &csv)];
        let ran = swale(&files, "run . -i motes.csv -o json");
        let values: Vec<f64> = serde_json::from_value(ran.column("value")).unwrap();
        let ends: Vec<i64> = serde_json::from_value(ran.column("timestamp")).unwrap();
        assert_eq!(values.len(), results);
        for (index, (minute, value)) in [(0, first), (results - 1, last)] {
            assert_eq!(ends[index] / 60_000 % 1_440, minute);
            assert!((values[index] - value).abs() < 1e-6, "{}, not {value}", values[index]);
        }
        assert!((values.iter().sum::<f64>() - sum).abs() < 1e-4);
        let reasons = swale(&files, "run . -i motes.csv -o json -t notice_* -t dead_*").column("reason");
        assert_eq!(reasons, Value::from(vec!["QuorumNotMet"; notices]));
    }
}

#[test]
fn a_unit_in_a_header_converts_and_a_path_can_name_the_node() {
    let site = SITE.replace("{name: t}", "{name: t, unit: celsius}");
    let files = [("m.yaml", &*site), ("log-7.csv", "Zeit;T (°F)\n03.07.2026 12:00;71,6\n")];
    swale(&files, "run . -i log-7.csv").says(2, &["--time-format '%d.%m.%Y %H:%M'"]);
    let files = [files[0], ("log-7.csv", "Zeit;T (°F)\n13.07.2026 12:00;71,6\n")];
    let ran = swale(
        &files,
        r"run . -i log-7.csv -o json --timezone Europe/Berlin --node-from-path log-(\d+) --group g",
    );
    let row = ["value", "nodeId", "nodeGroupId", "timestamp"].map(|field| ran.column(field)[0].take());
    assert_eq!(json!(row), json!([22.0, "7", "g", 1_783_936_800_000_i64]));
}

#[test]
fn long_files_are_merged_whether_or_not_they_are_in_order() {
    let rows = |seconds: &mut dyn Iterator<Item = i32>| {
        seconds.fold("time,t\n".to_owned(), |text, second| {
            text + &format!("{},{second}\n", 1_780_300_800 + second)
        })
    };
    let (even, odd) = (rows(&mut (0..2_400).step_by(2)), rows(&mut (1..2_400).rev().step_by(2)));
    let ran =
        swale(&[("m.yaml", SITE), ("a.csv", &even), ("b.csv", &odd)], "run . -i a.csv -i b.csv -o json");
    assert_eq!(ran.column("value"), (0..2_400).map(f64::from).collect::<Value>());
}

/// Four months of a real greenhouse's climate. The figures were computed apart from Swale.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn a_greenhouses_real_data_gives_the_known_maxima_alerts_and_deficits() {
    let csv = real_data("greenhouse-agc-2018/Greenhouse_climate.csv");
    let deficit = "expression: '0.6108 * exp(17.27 * t / (t + 237.3)) * (1 - rh / 100)'";
    let manifest = [
        SITE.replace("{name: t}", "{name: t, aliases: [Tair]}, {name: rh, aliases: [RHair]}")
            .replace("[t]", "[t, rh]"),
        resource(
            "WindowedStatistic/a",
            "{quantity: t, statistic: Max, window: {days: 1, timeZone: Europe/Amsterdam}}",
        ),
        resource("Threshold/a", "{quantity: t, above: 28}"),
        resource("Threshold/b", "{quantity: t, above: 28, hysteresis: 2}"),
        resource(
            "Formula/a",
            &format!("{{name: vpd, inputs: {{t: {{quantity: t}}, rh: {{quantity: rh}}}}, {deficit}}}"),
        ),
    ];
    let ran = swale(&[("m.yaml", &manifest.concat()), ("climate.csv", &csv)], "run . -i climate.csv -o json");
    let events: Vec<Value> =
        ran.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take()).collect();
    let of = |source: &'static str| events.iter().filter(move |event| event["source"] == source);
    let values = |source| of(source).map(|event| event["value"].as_f64().unwrap()).collect::<Vec<_>>();

    let (maxima, deficits) = (values("WindowedStatistic/a"), values("Formula/a"));
    assert_eq!((maxima.len(), deficits.len()), (116, 32_991), "{}", ran.err);
    let hottest = of("WindowedStatistic/a").find(|day| day["value"].as_f64() > Some(30.899)).unwrap();
    assert_eq!(hottest["window"]["start"], 1_538_517_600_000_i64, "3 October");
    assert!((maxima.iter().sum::<f64>() - 3034.70).abs() < 0.005);
    assert!(
        (deficits[0] - 0.385858).abs() < 1e-6
            && (deficits.iter().sum::<f64>() / 32_991.0 - 0.680477).abs() < 1e-6
    );
    let firings = |source| of(source).filter(|alert| alert["state"] == "Firing").count();
    assert_eq!(
        [
            firings("Threshold/a"),
            of("Threshold/a").count(),
            firings("Threshold/b"),
            of("Threshold/b").count()
        ],
        [23, 46, 11, 22]
    );
    assert_eq!(of("Threshold/a").next().unwrap()["timestamp"], 1_534_248_000_000_i64);
}

#[test]
fn the_last_window_closes_however_many_rows_come_before_it() {
    let site = format!("{SITE}{}", average("a", "{quantity: t, window: {size: 1h}}"));
    for rows in (1..300).step_by(32) {
        let lines: String = (1..=rows).map(|row| format!("{},{row}\n", 1_767_225_600 + row)).collect();
        let ran = swale(
            &[("s.yaml", &site), ("a.csv", &format!("time,t\n{lines}"))],
            "run s.yaml -i a.csv -o json",
        );
        assert_eq!(ran.column("value"), json!([f64::from(rows)]), "{rows} rows");
    }
}

#[test]
fn the_summary_tells_of_health_alerts_and_their_topic_prints_them() {
    let manifest = format!("{SITE}{}", resource("Threshold/frost", "{quantity: t, below: 2}"));
    let csv = "time,node,t\n2026-06-01T08:00:00Z,dead,10\n2026-06-01T08:00:00Z,a,10\n2026-06-01T08:50:00Z,a,10\n\
               2026-06-01T09:40:00Z,a,10\n";
    let files = [("m.yaml", &*manifest), ("a.csv", csv)];
    swale(&files, "run . -i a.csv")
        .says(0, &["health: 1 Silence: ", "dead", "--topic swale_health_alert_event"]);
    let printed = swale(&files, "run . -i a.csv -o json -t swale_health_alert_event");
    assert_eq!(printed.column("nodeId"), json!(["dead"]));
}

#[test]
fn files_of_one_name_are_one_node_only_if_they_agree() {
    let site = crate::resource("Ingestion/site", "{quantities: [{name: t}]}");
    let run = |other: &str, flags: &str| {
        let attic = "time,t\n1782050400,1\n1782050460,2\n";
        let files = [("site.yaml", site.as_str()), ("attic/log.csv", attic), ("hall/log.csv", other)];
        swale(&files, &format!("run site.yaml -i attic/log.csv -i hall/log.csv -o json{flags}"))
    };
    let hall = "time,t\n1782050400,7\n1782050460,8\n";
    run(hall, "").says(2, &["attic/log.csv has the same name", "--node-from-path '([^/]+)/[^/]+$'"]);
    let apart = run(hall, " --node-from-path ([^/]+)/[^/]+$");
    assert_eq!(apart.column("nodeId"), serde_json::json!(["attic", "hall", "attic", "hall"]));
    run("time,t\n1782050400,1\n1782050460,2\n1782050520,3\n", "").says(0, &[]);
}
