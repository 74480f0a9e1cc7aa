//! Sensor agents through an outage and power cuts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;
use swale_events::Timestamp;
use swale_tests::{Record, agent, eventually, scratch};

use crate::{AVERAGE, site};

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn what_agents_spooled_in_an_outage_arrives_once_on_time_or_as_corrections() {
    let site = site(
        "agents",
        &[
            ("Ingestion/site", "quantities: [{name: t, aliases: [temperature]}]"),
            (AVERAGE, "{quantity: t, groupBy: Group, window: {size: 1s, grace: 5s, lateness: 1h}}"),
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
        let agents = start("--simulate --interval 70ms --flush-after 300ms");
        let batches = random.usize(2..5);
        eventually("batches", || {
            agents.iter().all(|agent| agent.log().matches("spooled").count() >= batches).then_some(())
        });
        for (mut agent, (_, _, disk)) in agents.into_iter().zip(&pis) {
            agent.signal("KILL");
            agent.wait_for_exit();
            fs::write(disk.join("spool/writing"), br#"{"event":{"nodeId":"pi-0","measu"#).unwrap();
            let log = agent.log();
            let word_after = |line: &'_ str, start: &str| {
                Some(line.strip_prefix(start)?.split([' ', ',']).next()?.to_owned())
            };
            let boot = log.lines().find_map(|line| word_after(line, "started with bootId ")).unwrap();
            let count: u64 = log
                .lines()
                .filter_map(|line| word_after(line, "spooled "))
                .map(|count| count.parse::<u64>().unwrap())
                .sum();
            spooled.extend((0..count).map(|sequence| (boot.clone(), sequence)));
        }
    }

    let gateway = site.gateway();
    gateway.wait_until_ready();
    let agents = start("--sensors []");
    let is_done = |agent: &swale_tests::Server| agent.samples("swale_agent_spool_events") == [0.0];
    eventually("the spools to drain", || agents.iter().all(is_done).then_some(()));
    site.wait_until_complete(AVERAGE, Timestamp::now() + 8_000);

    let events = |topic: &str| site.read(topic).iter().map(Record::event).collect::<Vec<Value>>();
    let identity = |event: &Value| Some((event["bootId"].as_str()?.to_owned(), event["sequence"].as_u64()?));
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
    let results = events(site.output(AVERAGE));
    let window =
        |result: &Value| (result["nodeGroupId"].to_string(), result["window"]["start"].as_i64().unwrap());
    let last_word: BTreeMap<_, _> = results
        .iter()
        .map(|result| (window(result), result["contributingNodes"].as_u64().unwrap() as usize))
        .collect();
    assert_eq!(last_word, nodes.into_iter().map(|(window, nodes)| (window, nodes.len())).collect());
    let is_corrected =
        |group: &str| results.iter().any(|result| result["nodeGroupId"] == group && result["revision"] != 0);
    assert_eq!((is_corrected("alone"), is_corrected("six")), (false, true));
    assert_eq!(events(&site.topic("dead_letter_event")), [] as [Value; 0]);
}
