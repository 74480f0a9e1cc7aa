//! Seeded kills and power cuts under traffic. `SWALE_CRASHES` says how many of each, and `SWALE_TEST_SEED` repeats a run.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;
use serde_json::Value;
use swale_tests::every_kind::{BY_GROUP, with_resources};
use swale_tests::{DataSite, FakeDisk, Fleet, eventually};

use crate::webhook::Webhook;
use crate::{HOT, MEASUREMENTS, VENT, column, now, post, wait_for_command};

/// Each round has a new folder, so that a run of any length takes the same memory.
const CRASHES_A_ROUND: u64 = 50;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Gives how many unsynced writes the power cuts came upon.
fn crash_under_traffic(name: &str, cuts_power: bool) -> usize {
    let (first, rounds) =
        (setting("SWALE_TEST_SEED", 1), setting("SWALE_CRASHES", 50).div_ceil(CRASHES_A_ROUND));
    (first..first + rounds).map(|seed| round(name, seed, cuts_power)).sum()
}

fn round(name: &str, seed: u64, cuts_power: bool) -> usize {
    let (webhook, random, mut disk) = (Webhook::start(), &mut Rng::with_seed(seed), FakeDisk::new(name));
    let sink = webhook.sink(&format!("inputs: [{{from: Threshold/high}}, {{from: {BY_GROUP}}}]"));
    let site =
        with_resources(|resources| DataSite::new(name, &[resources, &[("Sink/hook", &sink)]].concat()));
    site.start().stop();
    let (fleet, mut unsynced) = (Fleet::start(site.gateway.clone(), 400, seed), 0);
    for _ in 0..CRASHES_A_ROUND {
        // Half the power cuts come in the middle of a commit, and the first commits are the recovery's.
        let last_sync = if random.bool() { random.u32(1..16) } else { 0 };
        let mut server = site.launch(|command| {
            if cuts_power {
                disk.give_to(command, &site.data(), last_sync);
            }
        });
        let (goal, began) = (fleet.acknowledged() + 1, Instant::now());
        if random.u8(..5) > 0 {
            eventually("an acknowledgement", || {
                (fleet.acknowledged() >= goal || server.has_exited()).then_some(())
            });
        }
        thread::sleep(
            began
                .elapsed()
                .max(Duration::from_millis(150))
                .min(Duration::from_millis(400))
                .mul_f64(random.f64()),
        );
        assert!(
            !server.log().contains("error: ") && !server.log().contains("panicked"),
            "seed {seed}: {}",
            server.log()
        );
        drop(server);
        unsynced += if cuts_power { disk.cut_power(&site.data(), random) } else { 0 };
    }
    let server = site.start();
    fleet.wait_for_more(40);
    let acknowledged = fleet.stop();
    let values: Vec<_> =
        site.events(MEASUREMENTS).iter().map(|event| event["value"].as_f64().unwrap() as usize).collect();
    assert!(
        values == Vec::from_iter(0..acknowledged),
        "seed {seed}: {} values for {acknowledged} readings",
        values.len()
    );
    let compared = assert_equals_a_replay(&site);
    assert_delivered(&site, &webhook);
    server.stop();
    println!(
        "{name}, seed {seed}: {CRASHES_A_ROUND} crashes, {acknowledged} readings, {compared} events equal a replay"
    );
    unsynced
}

/// Gives the number of events. A replay ends at its last reading, so only those before that count.
pub(crate) fn assert_equals_a_replay(site: &DataSite) -> usize {
    let readings = site.printed("export --data=data");
    let end = serde_json::from_str::<Value>(readings.lines().last().unwrap()).unwrap()["receivedAt"]
        .as_i64()
        .unwrap();
    fs::write(site.folder.join("readings.jsonl"), readings).unwrap();
    // A replay also prints what each Sink would write.
    let is_output = |topic: &str| topic != swale_events::topics::TELEMETRY && !topic.starts_with("Sink/");
    let streams = |printed: String| {
        let mut streams = BTreeMap::<_, Vec<_>>::new();
        for line in printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            if line["event"]["receivedAt"].as_i64().unwrap() < end
                && is_output(line["topic"].as_str().unwrap())
            {
                streams
                    .entry(format!("{} {}", line["topic"], line["event"]["source"]))
                    .or_default()
                    .push(line);
            }
        }
        streams
    };
    let expected = streams(site.printed("run site.yaml --input=readings.jsonl --output=json --topic=*"));
    let found = streams(site.printed("export --data=data --all-revisions --topic=*"));
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    for (stream, events) in &expected {
        let mut pairs = (0..=events.len()).map(|nth| (found[stream].get(nth), events.get(nth)));
        assert_eq!(pairs.find(|(found, expected)| found != expected), None, "{stream}");
    }
    expected.values().map(Vec::len).sum()
}

/// The webhook has got each result in order, and none that a crash then took back. A crash may repeat a batch of ten.
fn assert_delivered(site: &DataSite, webhook: &Webhook) {
    let results = || {
        Vec::from_iter(
            site.events("windowed_average_*").into_iter().filter(|event| event["source"] == BY_GROUP),
        )
    };
    let last = results().pop().unwrap();
    let (got, mut seen) = (webhook.events_when(|events| events.contains(&last)), HashSet::new());
    let firsts: Vec<_> = got.iter().filter(|event| seen.insert(event.to_string())).collect();
    assert!(got.len() - firsts.len() <= 10 * CRASHES_A_ROUND as usize);
    // Within a batch, a correction takes the place of its result.
    let (results, mut latest) = (results(), BTreeMap::new());
    for event in firsts.into_iter().filter(|event| event["source"] == BY_GROUP) {
        assert!(results.contains(event), "{event} was delivered, and is not in the log");
        latest.insert(format!("{} {}", event["nodeGroupId"], event["window"]), event["revision"].as_i64());
    }
    for result in results.iter().take_while(|result| **result != last) {
        let delivered = latest.get(&format!("{} {}", result["nodeGroupId"], result["window"]));
        assert!(delivered >= Some(&result["revision"].as_i64()), "{result} was not delivered");
    }
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn kills_lose_and_repeat_nothing() {
    crash_under_traffic("site-kills", false);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn power_cuts_lose_and_repeat_nothing() {
    let unsynced = crash_under_traffic("site-power-cuts", true);
    println!("the cuts dropped or tore among {unsynced} unsynced writes");
    assert!(unsynced > 0, "no cut came in the middle of a commit");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn the_simulated_power_cut_does_lose_what_a_disk_only_claims_to_have_synced() {
    let (site, mut disk) = (DataSite::new("site-lying-disk", &[]), FakeDisk::new("site-lying-disk"));
    site.start().stop();
    disk.ignores_syncs = true;
    let server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    (0..20).for_each(|value| post(&site, value.into(), None));
    drop(server);
    disk.cut_power(&site.data(), &mut Rng::with_seed(1));
    assert!(site.run("export --data=data").stdout.iter().filter(|byte| **byte == b'\n').count() < 20);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_window_an_alert_an_override_and_a_sinks_position_outlast_a_kill() {
    let webhook = Webhook::start();
    let sum = (
        "WindowedStatistic/sum",
        "{quantity: t, statistic: Sum, over: AllReadings, groupBy: All, window: {size: 87600h, grace: 0s}, emit: OnReading}",
    );
    let site = DataSite::new(
        "site-carries-on",
        &[HOT, VENT, sum, ("Sink/hook", &webhook.sink("inputs: [{from: Threshold/hot}]"))],
    );
    let server = site.start();
    post(&site, 30.0, Some(now()));
    wait_for_command(&site, "open");
    site.console.get_when("pipeline", |pipeline| {
        pipeline["resources"].as_array().unwrap().iter().all(|one| one["ready"] == true)
    });
    webhook.events_when(|events| events.len() == 1);
    // The override's commit comes after the one for the Sink's position.
    let delivered = r#"swale_events_out_total{swale_dev_kind="Sink""#;
    eventually("the Sink's commit", || (server.metric(delivered) >= 1.0).then_some(()));
    assert_eq!(
        site.console.ask("PUT", "actuators/g/vent/override", r#"{"command": "close"}"#).unwrap().0,
        200
    );
    webhook.set_down(true);
    site.gateway.post(&[swale_tests::reading("h", "b", 40.0, None)]);
    drop(server);

    webhook.set_down(false);
    let _server = site.start();
    wait_for_command(&site, "close");
    site.console.get_when("alerts", |alerts| alerts["firingCount"] == 2);
    site.console.get_when("nodes", |nodes| nodes["total"] == 2);
    post(&site, 5.0, None);
    assert_eq!(
        column(&webhook.events_when(|events| events.len() >= 3), "value"),
        serde_json::json!([30.0, 40.0, 5.0])
    );
    assert_eq!(column(&site.wait_for("windowed_*", 3), "value"), serde_json::json!([30.0, 70.0, 75.0]));
}
