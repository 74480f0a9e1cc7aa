//! Seeded: a failure names the seed that repeats it, with `SWALE_TEST_SEED`.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;
use serde_json::Value;
use swale_crds::{Kind, Stage};
use swale_events::Reason;

use super::{DAY, HOUR, MINUTE, Sent, Site, key_of, plan};

const SPAN: i64 = 3 * DAY;
const NODES: [(&str, &str); 4] = [("north", "a"), ("north", "b"), ("south", "c"), ("outside", "mast")];

/// Makes up some resources, as IDs and specs.
type MakeGraph = fn(&mut Rng) -> Vec<(String, String)>;

pub(super) fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn window(random: &mut Rng, source: &str) -> (&'static str, String) {
    let shape = pick(
        random,
        &[
            "size: 1h",
            "size: 3h, closed: End",
            "size: 4h, hop: 90m",
            "size: 2h, grace: 10m",
            "days: 1, timeZone: Europe/Athens",
            "days: 2, startsAt: '09:00'",
            "days: 1, since: '2026-06-01'",
            "days: 1, since: '06-03'",
            "gap: 90m",
            "gap: 5h",
        ],
    );
    let grouping =
        pick(random, &["", "", "groupBy: Group, ", "groupBy: All, ", "groupBy: Group, minimumNodes: 2, "]);
    let statistic = match source {
        "quantity: n" => "Increase",
        _ => pick(
            random,
            &[
                "",
                "Min",
                "Max",
                "Sum",
                "Count",
                "Mean",
                "Median",
                "Last",
                "Integral, hold: 2h, per: 1h",
                "TimeMean, hold: 70m",
            ],
        ),
    };
    // Which of several results with one timestamp is the last goes by their arrival.
    match if statistic == "Last" && source.starts_with("from") { "Max" } else { statistic } {
        "" => ("WindowedAverage", format!("{{{source}, {grouping}window: {{{shape}}}}}")),
        statistic => (
            "WindowedStatistic",
            format!("{{{source}, {grouping}statistic: {statistic}, window: {{{shape}}}}}"),
        ),
    }
}

/// The fields by which a Formula or a condition joins `x` and `y`.
fn inputs(random: &mut Rng, sources: &[String]) -> String {
    let (x, y) = (pick(random, sources), pick(random, sources));
    match random.u8(..6) {
        0 => format!("inputs: {{x: {{{x}}}, y: {{{y}}}}}"),
        1 => format!("inputs: {{x: {{{x}}}, y: {{{y}}}}}, tolerance: 5m"),
        2 => format!("inputs: {{x: {{{x}}}, y: {{{y}, hold: 3h}}}}"),
        3 => format!("inputs: {{x: {{{x}, hold: 2h}}, y: {{{y}, hold: 5h}}}}"),
        4 => format!("inputs: {{x: {{{x}}}, y: {{quantity: u, group: outside, hold: 3h}}}}"),
        _ => "inputs: {x: {quantity: t}, y: {quantity: u}}, tolerance: 1m".into(),
    }
}

fn rule(random: &mut Rng, sources: &[String]) -> String {
    let lasting = pick(random, &["0s", "0s", "80m"]);
    if random.u8(..3) == 0 {
        return format!("{{{}, condition: x + y > 26, for: {lasting}}}", inputs(random, sources));
    }
    let more = pick(random, &["", "", ", hysteresis: 4", ", hold: 2h", ", notify: Always"]);
    format!("{{{}, above: 14, for: {lasting}{more}}}", pick(random, sources))
}

/// Each resource reads the quantities, or those before it. One that the plan refuses is left out.
fn graph(random: &mut Rng) -> Vec<(String, String)> {
    let (mut resources, mut sources) = (Vec::new(), vec!["quantity: t".to_owned(), "quantity: u".to_owned()]);
    for nth in 0..7 {
        let source = if random.u8(..8) == 0 { "quantity: n".into() } else { pick(random, &sources) };
        let (kind, spec) = match random.u8(..4) {
            _ if nth >= 5 => ("Threshold", rule(random, &sources)),
            0 => {
                let expression =
                    pick(random, &["x + y", "x - y / 2", "x - previous(x) + y", "x + previous(y)"]);
                ("Formula", format!("{{name: f, {}, expression: {expression}}}", inputs(random, &sources)))
            }
            _ => window(random, &source),
        };
        resources.push((format!("{kind}/r{nth}"), spec));
        if plan(&resources).is_err() {
            resources.pop();
        } else if kind != "Threshold" {
            sources.push(format!("from: {kind}/r{nth}"));
        }
    }
    resources
}

/// What the nodes read, as it would come with nothing late. No two nodes share a timestamp, since such ties go by arrival.
fn readings(random: &mut Rng) -> Vec<Sent> {
    let mut all = Vec::new();
    for (nth, (group, node)) in (0..).zip(NODES) {
        let (pace, is_apart) = (pick(random, &[40, 60, 75]) * MINUTE, random.u8(..3) == 0);
        let (mut time, mut count) = (nth * 7_000, 1_000.0);
        while time < SPAN {
            count += f64::from(random.u8(3..7));
            let [t, u] = [(); 2].map(|()| f64::from(random.u8(..20)));
            let message = |values, timestamp| Sent { group, node, values, timestamp, received_at: timestamp };
            if is_apart {
                all.extend([
                    message(vec![("t", t), ("n", count)], time),
                    message(vec![("u", u)], time + 3_000),
                ]);
            } else {
                all.push(message(vec![("t", t), ("u", u), ("n", count)], time));
            }
            time += pace * if random.u8(..25) == 0 { random.i64(2..12) } else { 1 };
        }
    }
    all.sort_by_key(|sent| sent.timestamp);
    all
}

/// The same through outages, batches, stragglers and repeats.
fn disturbed(readings: &[Sent], random: &mut Rng) -> Vec<Sent> {
    let mut all = Vec::new();
    for (_, node) in NODES {
        let batch = pick(random, &[1, 1, 4 * HOUR, DAY]);
        let outage = |random: &mut Rng| (random.i64(0..SPAN), random.i64(0..DAY), random.bool());
        let outages = Vec::from_iter((0..random.u8(..3)).map(|_| outage(random)));
        for sent in readings.iter().filter(|sent| sent.node == node) {
            let mut received_at = sent.timestamp + (-sent.timestamp).rem_euclid(batch);
            for (start, length, is_newest_first) in &outages {
                if (*start..start + length).contains(&received_at) {
                    let turn = if *is_newest_first {
                        start + length - sent.timestamp
                    } else {
                        sent.timestamp - start
                    };
                    received_at = start + length + turn.max(0) / 10_000;
                }
            }
            if random.u8(..30) == 0 {
                received_at += random.i64(0..DAY);
            }
            all.push(Sent { received_at, ..sent.clone() });
        }
        if random.bool() {
            let (start, received_at) = (random.i64(0..SPAN), SPAN + random.i64(0..DAY));
            let again = readings
                .iter()
                .filter(|sent| sent.node == node && (start..start + DAY).contains(&sent.timestamp));
            all.extend(again.map(|sent| Sent { received_at, ..sent.clone() }));
        }
    }
    all.sort_by_key(|sent| sent.received_at);
    all
}

fn run(stages: &[Stage], sent: &[Sent], chaos: Option<Rng>) -> Site {
    let mut site = Site { chaos, ..Site::new(stages) };
    for sent in sent {
        site.send(sent);
        if site.chaos.as_mut().is_some_and(|random| random.u8(..40) == 0) {
            site.restart();
        }
    }
    // Long enough for every window to close, whatever its key's clock shows.
    (1..=30).for_each(|day| site.wait_until(SPAN + (day + 4) * DAY));
    site.end_at(SPAN + 40 * DAY);
    site
}

/// Each episode's key, its start and its end, and whether it is past.
/// Even with nothing late, a held result may come too late for a condition, whose alert is then false.
fn episodes(alerts: &[Value], counts_false_ones: bool) -> Vec<(String, i64, i64, bool)> {
    let mut episodes = BTreeMap::new();
    let is_taken_back = |alert: &&Value| alert["message"].as_str().unwrap().ends_with("have been corrected");
    let taken_back =
        BTreeSet::from_iter(alerts.iter().filter(is_taken_back).map(|alert| alert["id"].to_string()));
    for alert in alerts {
        let (time, is_past) = (alert["timestamp"].as_i64().unwrap(), alert["past"] == true);
        let since = if alert["state"] == "Occurred" { time } else { alert["since"].as_i64().unwrap() };
        let end = if alert["state"] == "Firing" { i64::MAX } else { time };
        let earlier = episodes.insert(alert["id"].to_string(), (key_of(alert), since, end, is_past));
        assert_eq!(earlier.is_some(), alert["state"] == "Resolved", "{alert} has no proper start");
    }
    episodes.retain(|id, _| counts_false_ones || !taken_back.contains(id));
    episodes.into_values().collect()
}

fn check(seed: u64, graph: MakeGraph, seen: &mut BTreeSet<&'static str>) -> Result<(), String> {
    let random = &mut Rng::with_seed(seed);
    let (resources, readings) = (graph(random), readings(random));
    let (stages, sent) = (plan(&resources)?, disturbed(&readings, random));
    let (tidy, found) =
        (run(&stages, &readings, None), run(&stages, &sent, seed.is_multiple_of(2).then(|| random.fork())));
    if std::env::var_os("SWALE_TEST_TRACE").is_some() {
        for (name, site) in [("tidy", &tidy), ("found", &found)] {
            for (topic, records) in &site.log.topics {
                records
                    .iter()
                    .for_each(|(_, json)| println!("{name} {topic} {}", String::from_utf8_lossy(json)));
            }
        }
    }
    for (id, spec) in &resources {
        let fault = |what: String| Err(format!("seed {seed}, {id}: {what}\n{resources:?}"));
        if id.starts_with(&Kind::Threshold.to_string()) {
            let (wanted, told) = (episodes(&tidy.outputs(id), false), episodes(&found.outputs(id), true));
            for episode @ (key, since, end, _) in &wanted {
                if !told.iter().any(|other| other.0 == *key && other.1 <= *end && *since <= other.2) {
                    return fault(format!("nobody was told of {episode:?}"));
                }
            }
            let firing = |all: &[(String, i64, i64, bool)]| {
                BTreeSet::from_iter(all.iter().filter(|one| one.2 == i64::MAX).map(|one| one.0.clone()))
            };
            // An alert that has fired too early stays while its key is beyond the limit, which may be to the end.
            let may_have_more = !spec.contains("for: 0s");
            if firing(&wanted) != firing(&told)
                && !(may_have_more && firing(&wanted).is_subset(&firing(&told)))
            {
                return fault(format!("{:?} are firing, and not {:?}", firing(&told), firing(&wanted)));
            }
            seen.extend(told.iter().any(|one| one.3).then_some("a past episode"));
            continue;
        }
        let (wanted, settled) = (tidy.settled(id), found.settled(id));
        for place in wanted.keys().chain(settled.keys()) {
            let gist = |results: &BTreeMap<_, Value>| {
                let result = results.get(place)?;
                let value = (result["value"].as_f64()? * 1e6).round();
                Some((
                    value,
                    result["window"].clone(),
                    result["contributingNodes"].clone(),
                    result["coverage"].clone(),
                ))
            };
            if gist(&settled) != gist(&wanted) {
                return fault(format!(
                    "at {place:?} it has {:?}, and not {:?}",
                    gist(&settled),
                    gist(&wanted)
                ));
            }
        }
        let outputs = found.outputs(id);
        seen.extend(outputs.iter().any(|result| result["quality"] == "Bad").then_some("a withdrawal"));
        seen.extend(outputs.iter().any(|result| result["revision"] == 2).then_some("a second correction"));
    }
    seen.extend(found.rejected.contains_key(&Reason::Duplicate).then_some("a repeat"));
    match found.rejected.get(&Reason::Late) {
        Some(count) => Err(format!("seed {seed}: {count} were late\n{resources:?}")),
        None => Ok(()),
    }
}

#[test]
fn settled_results_equal_a_replay_in_timestamp_order_and_no_episode_is_missed() {
    check_seeds(graph, 30);
}

pub(super) fn check_seeds(graph: MakeGraph, count: u64) {
    let number = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = number("SWALE_TEST_SEED");
    let count = number("SWALE_TEST_SEEDS").unwrap_or(if first.is_some() { 1 } else { count });
    let (first, mut seen) = (first.unwrap_or(0), BTreeSet::new());
    let mut fault = |seed| {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| check(seed, graph, &mut seen)));
        outcome.unwrap_or_else(|_| Err(format!("seed {seed} panics"))).err()
    };
    let faults = Vec::from_iter((first..first + count).filter_map(&mut fault));
    assert!(faults.is_empty(), "{} of {count} seeds fail:\n{}", faults.len(), faults.join("\n"));
    assert!(count == 1 || seen.len() == 4, "the seeds gave rise only to {seen:?}");
}
