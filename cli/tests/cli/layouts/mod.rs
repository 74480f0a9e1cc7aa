//! One known set of readings, saved in random layouts, gives the same figures or a refusal that names the cause.

mod table;
mod times;

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::table::Saved;
use crate::{resource, swale};

const LAYOUTS: u64 = 300;
/// Further seeds, each of which has shown a fault.
const MENDED: [u64; 6] = [702, 946, 1_071, 1_419, 1_440, 1_630];
/// In Berlin, the hours from here on have a midnight, a new day of the month, and the hour that October repeats.
const START: &str = "2025-10-25T18:00:00Z";
const HOURS: i64 = 12;

#[derive(Clone, Copy)]
struct Reading {
    sensor: usize,
    time: Timestamp,
    celsius: f64,
}

/// For each node: the start of each two-hour window, and its sum in hundredths. A reading that is lost, doubled, moved
/// to another hour or left in another unit changes them.
type Figures = Vec<BTreeMap<i64, i64>>;

fn readings(sensors: usize) -> Vec<Reading> {
    let start: Timestamp = START.parse().unwrap();
    let reading = |hour: i64, sensor: usize| Reading {
        sensor,
        time: start + SignedDuration::from_hours(hour),
        celsius: [4.0, 19.0, 33.5][sensor] + ((hour * 7 + sensor as i64) % 12) as f64 / 10.0,
    };
    (0..HOURS).flat_map(|hour| (0..sensors).map(move |sensor| reading(hour, sensor))).collect()
}

fn figures<Node: Ord>(values: impl Iterator<Item = (Node, Timestamp, f64)>) -> Figures {
    let mut nodes: BTreeMap<Node, BTreeMap<i64, i64>> = BTreeMap::new();
    for (node, time, value) in values {
        let window = time.as_second() / 7_200 * 7_200;
        *nodes.entry(node).or_default().entry(window).or_default() += (value * 100.0).round() as i64;
    }
    let mut figures: Figures = nodes.into_values().collect();
    figures.sort();
    figures
}

/// The figures, or the refusal.
fn replay(saved: &Saved, flags: &str) -> Result<Figures, String> {
    let quantity = r#"{name: t, unit: celsius, aliases: ["temp*", "air*", value, "°C", "°F", K]}"#;
    let site = [
        resource("Ingestion/site", &format!("{{quantities: [{quantity}]}}")),
        resource("Splitter/site", "{quantities: [t]}"),
        resource(
            "WindowedStatistic/sums",
            "{quantity: t, statistic: Sum, groupBy: Node, window: {size: 2h}}",
        ),
    ];
    let site = site.concat();
    let mut files = vec![("site.yaml", site.as_str())];
    files.extend(["a/log.csv", "b/log.csv"].into_iter().zip(saved.files.iter().map(String::as_str)));
    let inputs: String = files[1..].iter().map(|(name, _)| format!(" -i {name}")).collect();
    let ran = swale(&files, &format!("run site.yaml -o json{inputs}{}{flags}", saved.flags));
    if ran.status != 0 {
        return Err(ran.err);
    }
    let events = ran.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
    Ok(figures(events.filter(|event| event["parameters"]["statistic"] == "Sum").map(|event| {
        let start = Timestamp::from_millisecond(event["window"]["start"].as_i64().unwrap()).unwrap();
        (event["nodeId"].to_string(), start, event["value"].as_f64().unwrap())
    })))
}

#[test]
fn any_layout_gives_the_same_figures_or_a_refusal_that_names_the_cause() {
    let (mut refused, mut faults) = (0, Vec::new());
    for seed in (0..LAYOUTS).chain(MENDED) {
        let mut random = Rng::with_seed(seed);
        let readings = readings(random.usize(1..=3));
        let wanted = figures(readings.iter().map(|one| (one.sensor, one.time, one.celsius)));
        let saved = table::save(&readings, &mut random);
        let mut outcome = replay(&saved, "");
        // Only a layout that leaves something open may be refused, and the advice must then work.
        if let (Err(refusal), Some(column)) = (&outcome, saved.doubtful_column)
            && refusal.contains(&format!("`{column}`"))
            && let Some((_, advice)) = refusal.split_once("--node-column ")
        {
            refused += 1;
            let columns = advice.split([';', '\n']).next().unwrap().trim_matches('\'');
            outcome = replay(&saved, &format!(" --node-column {columns}"));
        }
        if outcome.as_ref() != Ok(&wanted) {
            faults.push(format!(
                "seed {seed},{}:\n{}gives {outcome:?}",
                saved.flags,
                saved.files.join("and\n")
            ));
        }
    }
    assert!(
        faults.is_empty(),
        "{} layouts are misread, such as\n{}",
        faults.len(),
        faults[..faults.len().min(3)].join("\n\n")
    );
    assert!((1..LAYOUTS / 10).contains(&refused), "{refused} layouts are refused");
}
