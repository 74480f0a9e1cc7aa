//! Sensor agents through an outage and power cuts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;
use swale_events::Timestamp;
use swale_tests::{Record, agent, eventually, scratch};

use crate::{AVERAGE, site};

const BEHIND: &str = "WindowedStatistic/behind";

fn identity(event: &Value) -> Option<(String, u64)> {
    Some((event["bootId"].as_str()?.to_owned(), event["sequence"].as_u64()?))
}

fn batches(disk: &Path) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(disk.join("spool")).unwrap().flatten().map(|file| file.path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "v1"))
}

fn in_spool(disk: &Path) -> Vec<(String, u64)> {
    let texts = Vec::from_iter(batches(disk).filter_map(|path| fs::read_to_string(path).ok()));
    let entries =
        texts.iter().flat_map(|text| text.lines()).filter_map(|line| serde_json::from_str(line).ok());
    entries.filter_map(|entry: Value| identity(&entry["event"])).collect()
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn what_agents_spooled_in_an_outage_arrives_once_on_time_or_as_corrections() {
    let site = site(
        "agents",
        &[
            ("Ingestion/site", "quantities: [{name: t, aliases: [temperature]}]"),
            (AVERAGE, "{quantity: t, groupBy: Group, window: {size: 1s, grace: 5s}}"),
            (BEHIND, "{from: WindowedAverage/a, statistic: Max, window: {size: 1s}}"),
        ],
    );
    let mut servers = site.start();
    servers.remove("gateway");
    let pis: Vec<_> = (0..7)
        .map(|nth| (if nth == 0 { "alone" } else { "six" }, nth, scratch(&format!("pi-{nth}"))))
        .collect();
    let start = |flags: &str| -> Vec<_> {
        let flags = |group, nth| format!("--group {group} --node-id pi-{nth} {flags}");
        pis.iter().map(|(group, nth, disk)| agent(&site.door(), disk, &flags(group, nth))).collect()
    };

    let (mut spooled, mut random) = (BTreeSet::new(), fastrand::Rng::with_seed(5));
    for _ in 0..10 {
        let agents = start("--simulate --interval 70ms");
        let wanted = random.usize(8..20);
        let boot = |agent: &swale_tests::Server| {
            let log = agent.log();
            Some(log.split_once("started with bootId ")?.1.split_once(',')?.0.to_owned())
        };
        for (agent, (_, _, disk)) in agents.iter().zip(&pis) {
            let boot = eventually("the agent to start", || boot(agent));
            let count = || in_spool(disk).iter().filter(|(of, _)| *of == boot).count();
            eventually("spooled readings", || (count() >= wanted).then_some(()));
        }
        for (mut agent, (_, _, disk)) in agents.into_iter().zip(&pis) {
            agent.signal("KILL");
            agent.wait_for_exit();
            let torn = br#"{"event":{"nodeId":"pi-0","measu"#;
            fs::write(disk.join("spool/writing"), torn).unwrap();
            let newest = batches(disk).max().unwrap();
            fs::File::options().append(true).open(newest).unwrap().write_all(torn).unwrap();
            spooled.extend(in_spool(disk));
        }
    }

    let gateway = site.gateway();
    gateway.wait_until_ready();
    let agents = start("--sensors []");
    let is_done = |agent: &swale_tests::Server| agent.samples("swale_agent_spool_events") == [0.0];
    eventually("the spools to drain", || agents.iter().all(is_done).then_some(()));
    site.wait_until_complete(AVERAGE, Timestamp::now() + 8_000);

    let events = |topic: &str| site.read(topic).iter().map(Record::event).collect::<Vec<Value>>();
    let sent: BTreeSet<_> =
        events(&site.topic("sensor_telemetry_event")).iter().filter_map(identity).collect();
    let measurements = events(site.output("Ingestion/site"));
    assert!(spooled.len() > 500 && sent.is_superset(&spooled));
    assert_eq!(measurements.len(), sent.len());

    let mut nodes = BTreeMap::<_, BTreeSet<_>>::new();
    for reading in &measurements {
        let window =
            (reading["nodeGroupId"].to_string(), reading["timestamp"].as_i64().unwrap() / 1_000 * 1_000);
        nodes.entry(window).or_default().insert(reading["nodeId"].to_string());
    }
    let last_word = |id: &str, field: &str| {
        let window =
            |result: &Value| (result["nodeGroupId"].to_string(), result["window"]["start"].as_i64().unwrap());
        BTreeMap::from_iter(
            events(site.output(id)).iter().map(|result| (window(result), result[field].clone())),
        )
    };
    let counts = BTreeMap::from_iter(nodes.into_iter().map(|(window, nodes)| (window, nodes.len().into())));
    eventually("each window to have all its nodes", || {
        (last_word(AVERAGE, "contributingNodes") == counts).then_some(())
    });
    eventually("the next stage to settle", || {
        (last_word(BEHIND, "value") == last_word(AVERAGE, "value")).then_some(())
    });
    let results = events(site.output(AVERAGE));
    let is_corrected =
        |group: &str| results.iter().any(|result| result["nodeGroupId"] == group && result["revision"] != 0);
    assert_eq!((is_corrected("alone"), is_corrected("six")), (false, true));
    assert_eq!(events(&site.topic("dead_letter_event")), [] as [Value; 0]);
}
