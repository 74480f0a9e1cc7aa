//! docs/guides/cookbook.md and scenarios/nursery, and what a user is told about figures with gaps.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::{SITE, real_data, resource, swale};

const NURSERY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios/nursery");

fn recipe(name: &str) -> String {
    format!("---\n{}", fs::read_to_string(format!("{NURSERY}/{name}.yaml")).unwrap())
}

#[test]
fn every_recipe_is_in_the_scenario_and_in_a_test_case() {
    let read = |folder: &str, file: &str| -> String {
        let paths =
            fs::read_dir(folder).unwrap().map(|entry| format!("{}{file}", entry.unwrap().path().display()));
        paths.filter_map(|path| fs::read_to_string(path).ok()).collect()
    };
    let (scenario, cases) = (read(NURSERY, ""), read(&format!("{NURSERY}/tests"), "/resources.yaml"));
    let blocks = include_str!("../../../docs/guides/cookbook.md").split("```yaml\n").skip(1);
    let resources: Vec<_> =
        blocks.flat_map(|block| block.split("```").next().unwrap().split("---\n")).collect();
    assert!(resources.len() >= 16);
    for resource in resources {
        assert!(scenario.contains(resource) && cases.contains(resource), "{resource}");
    }
    swale(&[], &format!("plan {NURSERY}")).says(
        0,
        &["`max(value - 10, 0)`", "`t > 26 && wind < 8 && rain == 0`", "`-10000 / ln(rate) - 273.15`"],
    );
}

#[test]
fn each_output_has_a_forecasts_time_and_bounds() {
    let case = format!("{NURSERY}/tests/a-frost-is-warned-of-before-it-comes");
    let printed = |output: &str| {
        let flags = format!("--topic forecast_frost_event --output {output}");
        swale(&[], &format!("run {case}/resources.yaml -i {case}/input.jsonl {flags}")).out
    };
    let [json, table, csv, wide] = ["json", "table", "csv", "wide"].map(printed);
    let last: Value = serde_json::from_str(json.lines().last().unwrap()).unwrap();
    let [lower, upper] = ["lower", "upper"].map(|side| last["event"]["bounds"][side].as_f64().unwrap());
    assert!(table.ends_with(&format!(", for 2026-04-14T13:00:00Z, {lower:.3} to {upper:.3}\n")), "{table}");
    assert!(csv.contains(",lower,upper,forecastFor\n") && csv.ends_with(",2026-04-14T13:00:00Z\n"), "{csv}");
    assert!(wide.contains(",frost (celsius),frost for,frost lower,frost upper\n"), "{wide}");
    let cells = Vec::from_iter(wide.lines().last().unwrap().rsplit(','));
    assert!(cells[2] == "2026-04-14 13:00:00" && (cells[1].parse::<f64>().unwrap() - lower).abs() < 1e-9);
}

/// Zigbee2MQTT's `contact` is true while the door is shut.
#[test]
fn the_door_alarm_fires_while_a_zigbee_contact_is_open() {
    let docs = [
        include_str!("../../../docs/reference/kinds/ingestion.md"),
        include_str!("../../../docs/guides/cookbook.md"),
    ];
    let messages = [("10:00", true), ("10:20", false), ("10:40", true), ("11:00", true)]
        .map(|(time, contact)| format!("{{\"time\": \"2026-06-01T{time}:00Z\", \"contact\": {contact}}}\n"));
    for page in docs {
        let (start, rest) = page.split_at(page.find("{name: door,").unwrap());
        let door = &page[start.len()..start.len() + rest.find("}}").unwrap() + 2];
        let site = SITE.replace("{name: t}", door).replace("[t]", "[door]") + &recipe("door-open");
        let ran = swale(
            &[("m.yaml", &site), ("a.jsonl", &messages.concat())],
            "run m.yaml -i a.jsonl --topic alert_event",
        );
        let alerts =
            Vec::from_iter(ran.out.lines().skip(1).map(|line| (&line[11..16], line.contains("Firing"))));
        assert_eq!(alerts, [("10:25", true), ("10:40", false)], "{}", ran.out);
    }
}

#[test]
fn a_rule_that_gives_nothing_names_the_input_and_the_cure() {
    let rule = resource(
        "Threshold/vent",
        "{inputs: {t: {quantity: t}, wind: {quantity: w}}, condition: t > 26 && wind < 8}",
    );
    let manifest = SITE.replace("{name: t}", "{name: t}, {name: w}").replace("[t]", "[t, w]") + &rule;
    let csv = "time,group,node,t,w\n2026-06-01T12:00:00Z,house,a,30,\n2026-06-01T12:00:30Z,outside,mast,,2\n";
    swale(&[("m.yaml", &manifest), ("a.csv", csv)], "run . -i a.csv").says(
        0,
        &[
            "Threshold/vent: 2 InputMissing, `t` in 1, `wind` in 1",
            "`wind` (w) has had no value for house/a",
            "give it a `group`",
        ],
    );
}

#[test]
fn every_format_shows_a_gap_and_a_seasons_rows_are_its_days() {
    let spec = "{quantity: t, statistic: Integral, hold: 12h, per: 1h, window: {days: 1, since: '06-01'}}";
    let manifest = format!("{SITE}{}", resource("WindowedStatistic/sum", spec));
    let csv = "time,t\n2026-06-01T00:00:00Z,1\n2026-06-01T12:00:00Z,1\n2026-06-02T00:00:00Z,2\n";
    let run =
        |format| swale(&[("m.yaml", &manifest), ("a.csv", csv)], &format!("run . -i a.csv -o {format}"));
    run("table").says(0, &["75% covered"]);
    run("csv").says(0, &["upper,coverage\n", ",0.75\n"]);
    assert_eq!(run("wide").out, "date,node,sum,sum coverage\n2026-06-01,a,24,1\n2026-06-02,a,48,0.75\n");
}

/// Four months of a real greenhouse, with gaps and the end of summer time, against sums that are taken minute by minute.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn real_data_gives_the_degree_days_and_hours_of_a_count_by_minutes() {
    let csv = real_data("greenhouse-agc-2018/Greenhouse_climate.csv");
    let site = SITE
        .replace("{name: t}", "{name: temperature, aliases: [Tair]}, {name: humidity, aliases: [RHair]}")
        .replace("[t]", "[temperature, humidity]");
    // The house is never cold, so the chill hours' band is raised.
    let recipes = recipe("degree-days").replace("2026-03-15", "2018-09-01")
        + &recipe("chill-hours").replace("7.2", "18");
    let ran = swale(
        &[("m.yaml", &(site + &recipes + &recipe("humid-hours"))), ("a.csv", &csv)],
        "run . -i a.csv -o json",
    );

    let by_minute = |column: usize| {
        let mut minutes = BTreeMap::new();
        for cells in csv
            .lines()
            .skip(1)
            .map(|row| Vec::from_iter(row.split(',').map(|cell| cell.trim().parse::<f64>().unwrap())))
        {
            let minute = ((cells[4] - 25_569.0) * 1_440.0).round() as i64;
            minutes.extend(
                (minute..minute + 120).map(|held| (held, cells[column])).filter(|(_, value)| !value.is_nan()),
            );
        }
        minutes
    };
    let (temperatures, humidities) = (by_minute(9), by_minute(8));
    let events: Vec<Value> =
        ran.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take()).collect();
    for event in &events {
        let [start, end] = ["start", "end"].map(|edge| event["window"][edge].as_i64().unwrap() / 60_000);
        let (minutes, of): (_, fn(f64) -> f64) = match event["name"].as_str().unwrap() {
            "degree_days" => (&temperatures, |value| (value - 10.0).max(0.0) / 1_440.0),
            "chill_hours" => (&temperatures, |value| f64::from((0.0..=18.0).contains(&value)) / 60.0),
            _ => (&humidities, |value| f64::from(value > 85.0) / 60.0),
        };
        let (count, sum) =
            minutes.range(start..end).fold((0.0, 0.0), |all, (_, value)| (all.0 + 1.0, all.1 + of(*value)));
        assert!((event["value"].as_f64().unwrap() - sum).abs() < 1e-6, "{sum}: {event}");
        assert!((event["coverage"].as_f64().unwrap() - count / (end - start) as f64).abs() < 1e-9, "{event}");
    }
    let days = |name: &str| events.iter().filter(|event| event["name"] == name).count();
    assert_eq!(["degree_days", "chill_hours", "humid_hours"].map(days), [98, 116, 116], "{}", ran.err);
}
