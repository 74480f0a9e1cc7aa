use swale_events::Timestamp;
use swale_tests::{Brokers, Fleet, Site, eventually, reading, replay};

use crate::AVERAGE;

/// Longer than any thread may go without a sign of life.
const OUTAGE: i64 = 70_000;

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn while_kafka_is_away_servers_stay_healthy_and_can_be_stopped_and_afterwards_all_goes_on() {
    let mut brokers = Brokers::start("outage-broker", 1);
    let site = Site::new(&brokers, "outage", &[(AVERAGE, "{quantity: t, window: {size: 1s, grace: 1s}}")]);
    // These engines keep their tasks through the outage, since their group waits for longer.
    let mut idle = Site::new(&brokers, "outage-idle", &[]);
    idle.set_kafka_properties(&[("session.timeout.ms", "200000")]);
    let (servers, idlers) = (site.start(), idle.start());
    let leaver = site.engine("Ingestion/site");
    leaver.wait_until_ready();
    // Under load, so that the broker goes in the middle of some commits.
    let fleet = Fleet::start(site.door(), 400, 1);
    site.wait_for(site.output(AVERAGE), 1);
    brokers.kill(0);
    let killed = Timestamp::now();

    assert_eq!(site.door().try_post(r#"{"nodeId": "a", "measurements": []}"#), Some(503));
    leaver.stop();
    eventually("the outage to have lasted", || {
        for (id, server) in servers.iter().chain(&idlers) {
            assert_eq!(server.status("/healthz"), Some(200), "{id}");
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
        (Timestamp::now() - killed > OUTAGE).then_some(())
    });
    brokers.revive(0);
    fleet.wait_for_more(400);
    eventually("the gateway", || {
        (idle.door().try_post(&reading("g", "a", 7.0, None).to_string())? == 202).then_some(())
    });
    idle.wait_for(idle.output("Splitter/site"), 1);
    let expected = replay(site.stage(AVERAGE), &[&fleet.stop_and_check(&site)], Timestamp::MAX)
        .remove(site.output(AVERAGE))
        .unwrap();
    assert_eq!(site.wait_for(site.output(AVERAGE), expected.len()), expected);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn windows_go_on_closing_in_silence_after_one_of_three_brokers_is_lost() {
    let mut brokers = Brokers::start("three-brokers", 3);
    let site = Site::new(&brokers, "lost-broker", &[(AVERAGE, "{quantity: t, window: {size: 1s}}")]);
    let _servers = site.start();
    site.wait_until_complete(AVERAGE, Timestamp::now());
    brokers.kill(site.leader(&site.topic("sensor_telemetry_event"), 0));

    eventually("the gateway", || {
        (site.door().try_post(&reading("g", "a", 7.0, None).to_string())? == 202).then_some(())
    });
    assert_eq!(site.wait_for(site.output(AVERAGE), 1)[0].event()["value"], 7.0);
    site.wait_until_complete(AVERAGE, Timestamp::now());
}
