//! Real agents whose link was down, and the figures that their backlogs correct.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use swale_tests::{DataSite, agent, eventually, scratch};

const RESOURCES: [(&str, &str); 3] = [
    ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 1s, grace: 0s}}"),
    (
        "WindowedStatistic/peak",
        "{from: WindowedAverage/house, statistic: Max, window: {size: 3s, grace: 0s}}",
    ),
    (
        "Formula/lead",
        "{name: lead, inputs: {a: {from: WindowedAverage/house}, t: {quantity: t, hold: 1s}}, expression: t - a}",
    ),
];

/// The value of each result in lines of JSON, by its source, its node and its timestamp. A later line replaces an earlier.
fn values(lines: &str) -> BTreeMap<String, Value> {
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
    let place =
        |event: &Value| ["source", "nodeId", "timestamp"].map(|field| event[field].to_string()).join(" ");
    let mut results = BTreeMap::from_iter(events.map(|event| (place(&event), event)));
    results.retain(|_, result| result["revision"].is_u64() && result["quality"].is_null());
    results.into_iter().map(|(place, mut result)| (place, result["value"].take())).collect()
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn agents_that_return_one_after_another_settle_as_a_replay_in_timestamp_order() {
    let site = DataSite::new("site-late-agents", &RESOURCES);
    let manifests = fs::read_to_string(site.folder.join("site.yaml")).unwrap();
    fs::write(
        site.folder.join("site.yaml"),
        manifests.replace("{name: t}", "{name: t, aliases: [temperature]}"),
    )
    .unwrap();
    let disks = Vec::from_iter((0..6).map(|nth| scratch(&format!("site-late-pi-{nth}"))));
    let start = |nth: usize, flags: &str| {
        agent(&site.gateway, &disks[nth], &format!("--group six --node-id pi-{nth} {flags}"))
    };
    let spooled = |agent: &swale_tests::Server| agent.samples("swale_agent_spool_events").first().copied();

    let agents = Vec::from_iter((0..6).map(|nth| start(nth, "--simulate --interval 200ms")));
    eventually("full spools", || agents.iter().all(|agent| spooled(agent) >= Some(30.0)).then_some(()));
    agents.into_iter().for_each(swale_tests::Server::stop);
    let _server = site.start();
    for nth in 0..6 {
        let agent = start(nth, "--sensors []");
        eventually("the spool to drain", || (spooled(&agent) == Some(0.0)).then_some(()));
    }

    let without_arrival = |line| {
        let mut event: Value = serde_json::from_str(line).unwrap();
        event.as_object_mut().unwrap().remove("receivedAt");
        event["timestamp"].is_i64().then(|| format!("{event}\n"))
    };
    let readings: String = site.printed("export --data=data").lines().filter_map(without_arrival).collect();
    fs::write(site.folder.join("in-order.jsonl"), readings).unwrap();
    let expected = values(&site.printed("run site.yaml --input=in-order.jsonl --output=json --topic=*"));
    let settled = || values(&site.printed("export --data=data --topic=windowed_* --topic=formula_*"));
    eventually("the figures to settle", || (settled() == expected).then_some(()));
    for (id, _) in RESOURCES {
        assert!(expected.keys().any(|place| place.contains(id)), "{id} has no result");
    }
    assert!(site.events("windowed_statistic_*").iter().any(|result| result["revision"] != 0));
    assert_eq!(site.events("dead_letter_event"), [] as [Value; 0]);
}
