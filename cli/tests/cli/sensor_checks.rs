//! The SensorCheck on real motes, to which faults are added. Prints the table of docs/how-it-works/detectors.md.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{SITE, real_data, resource, swale};

const TOLERANCE: f64 = 1.5;
/// Sets of six of the twenty motes, each with its own faulty ones.
const DRAWS: usize = 12;

struct Row {
    time: i64,
    minute: f64,
    node: usize,
    value: f64,
}

/// Given a mote's place among the six, the row, its number among that mote's, and the value an hour in: the error to add.
type Fault = fn(usize, &Row, usize, f64) -> f64;

/// What is added to every mote, and so is no error.
type House = fn(&Row) -> f64;

fn sun(row: &Row) -> f64 {
    6.0 * ((row.minute - 90.0).min(210.0 - row.minute) / 10.0).clamp(0.0, 1.0)
}

fn heating(row: &Row, minutes: f64) -> f64 {
    10.0 * ((row.minute - 120.0) / minutes).clamp(0.0, 1.0)
}

#[derive(Default)]
struct Tally {
    /// Each is how many were kept out, and of how many.
    wrong: (usize, usize),
    healthy: (usize, usize),
    false_alerts: usize,
    checks: BTreeSet<String>,
}

fn tally(fault: Fault, house: House) -> Tally {
    let csv = real_data("ulb-library-motes/library2.csv");
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
        Row {
            time: cells[0] as i64,
            minute: (cells[0] - 1_164_976_515_546.0) / 6e4,
            node: cells[1] as usize,
            value: cells[3],
        }
    };
    let (rows, mut random) = (Vec::from_iter(csv.lines().skip(1).map(row)), fastrand::Rng::with_seed(1));
    let (mut input, mut errors) = ("time,group,node,t\n".to_owned(), BTreeMap::new());
    let mut draw = || {
        let mut motes = Vec::from_iter(1..=20);
        random.shuffle(&mut motes);
        motes[..6].to_vec()
    };
    let (draws, mut counts) = ([(); DRAWS].map(|()| draw()), [0; 21]);
    let hour_in =
        Vec::from_iter((0..=20).map(|node| rows.iter().find(|row| row.node == node && row.minute > 60.0)));
    for row in &rows {
        counts[row.node] += 1;
        for (group, motes) in draws.iter().enumerate() {
            let Some(place) = motes.iter().position(|node| *node == row.node) else { continue };
            let error = fault(place, row, counts[row.node], hour_in[row.node].unwrap().value);
            input += &format!("{},g{group},{place},{:.2}\n", row.time, row.value + house(row) + error);
            errors.insert((format!("g{group}"), place.to_string(), row.time), error);
        }
    }
    let manifest =
        format!("{SITE}{}", resource("SensorCheck/a", &format!("{{quantity: t, tolerance: {TOLERANCE}}}")));
    let ran = swale(&[("m.yaml", &manifest), ("a.csv", &input)], "run . -i a.csv -o json");
    assert_eq!(ran.status, 0, "{}", ran.err);
    let faulty = BTreeSet::from_iter(
        errors.iter().filter(|(_, error)| **error != 0.0).map(|((_, node, _), _)| node.clone()),
    );
    let (mut tally, mut passed) = (Tally::default(), BTreeSet::new());
    for event in ran.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take()) {
        let [group, node] = ["nodeGroupId", "nodeId"].map(|field| event[field].as_str().unwrap().to_owned());
        match event["check"].as_str() {
            Some(check) if faulty.contains(&node) => _ = tally.checks.insert(check.into()),
            Some(_) => tally.false_alerts += 1,
            None => _ = passed.insert((group, node, event["timestamp"].as_i64().unwrap())),
        }
    }
    for (reading, error) in errors {
        let (out, all) = match error.abs() {
            0.0 => &mut tally.healthy,
            error if error > 2.0 * TOLERANCE => &mut tally.wrong,
            _ => continue,
        };
        (*out, *all) = (*out + usize::from(!passed.contains(&reading)), *all + 1);
    }
    tally
}

#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn faults_in_real_data_are_kept_out_and_the_rest_passes() {
    let (none, calm): (Fault, House) = (|_, _, _, _| 0.0, |_| 0.0);
    let spikes: Fault =
        |place, _, nth, _| if place == 0 && nth % 25 == 0 { [3.1, -3.1, 20.0][nth % 3] } else { 0.0 };
    let stuck: Fault = |place, row, _, held| {
        if place == 0 && row.minute > 60.0 { held - row.value - heating(row, 120.0) } else { 0.0 }
    };
    let trials: [(&str, Fault, House, &str); 11] = [
        ("None", none, calm, ""),
        ("The house heats by 10 °C in an hour", none, |row| heating(row, 60.0), ""),
        ("The same in five minutes", none, |row| heating(row, 5.0), ""),
        ("The same at once", none, |row| heating(row, 1e-9), ""),
        (
            "Sun, 6 °C for two hours",
            |place, row, _, _| if place == 0 { sun(row) } else { 0.0 },
            calm,
            "Neighbours",
        ),
        (
            "Two of six in the sun",
            |place, row, _, _| if place < 2 { sun(row) } else { 0.0 },
            calm,
            "Neighbours",
        ),
        (
            "A drift of 1 °C an hour, from the first reading",
            |place, row, _, _| if place == 0 { row.minute / 60.0 } else { 0.0 },
            calm,
            "Neighbours",
        ),
        (
            "Two of six drift, by -0.8 °C an hour",
            |place, row, _, _| if place < 2 { (60.0 - row.minute).min(0.0) / 75.0 } else { 0.0 },
            calm,
            "Neighbours",
        ),
        ("Spikes of 3.1 to 20 °C", spikes, calm, "Spike"),
        ("The same while the house heats for an hour", spikes, |row| heating(row, 60.0), "Spike"),
        ("A stuck value while the house heats", stuck, |row| heating(row, 120.0), "Stuck"),
    ];
    let mut misses = Vec::new();
    for (name, fault, house, check) in trials {
        let Tally { wrong, healthy, false_alerts, checks } = tally(fault, house);
        let (kept_out, passed) = (
            100.0 * wrong.0 as f64 / wrong.1.max(1) as f64,
            100.0 - 100.0 * healthy.0 as f64 / healthy.1 as f64,
        );
        println!("| {name} | {kept_out:.1} of {} | {passed:.2} | {false_alerts} | {checks:?}", wrong.1);
        let least = match check {
            "" => 0.0,
            "Spike" => 100.0,
            _ => 90.0,
        };
        misses.extend(
            (kept_out < least || passed < 99.0 || false_alerts > 0 || String::from_iter(checks) != check)
                .then_some(name),
        );
    }
    assert_eq!(misses, [""; 0]);
}
