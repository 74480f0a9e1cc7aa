//! Replicas that come, go and hang, and a Kafka that is slow.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{Fleet, Server, column, eventually, reading, wait_until_shared};

use crate::{AVERAGE, site};

const INGESTION: &str = "Ingestion/site";

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn scaling_under_load_settles_and_moves_only_the_tasks_that_must_move() {
    let site = site("scaling", &[]);
    let (_gateway, first) = (site.gateway(), site.engine(INGESTION));
    first.wait_until_ready();
    let fleet = Fleet::start(site.door(), 200, 1);
    let second = site.engine(INGESTION);
    wait_until_shared(&[&first, &second]);
    fleet.wait_for_more(2_000);
    fleet.stop_and_check(&site);
    assert_eq!([&first, &second].map(|replica| replica.log().matches("restored").count()), [4, 2]);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn more_replicas_than_tasks_are_all_ready_and_hold_nothing_up() {
    let site = site("spares", &[(AVERAGE, "{quantity: t, window: {size: 1s, grace: 1s}}")]);
    let servers = site.start();
    let spares = [(); 5].map(|()| site.engine(AVERAGE));
    spares.iter().for_each(Server::wait_until_ready);
    site.post(&[reading("g", "a", 7.0, None)]);
    assert_eq!(column(&site.wait_for(site.output(AVERAGE), 1), "value"), json!([7.0]));
    eventually("one at work", || {
        (spares.iter().chain([&servers[AVERAGE]]).map(Server::tasks).sum::<usize>() == 1).then_some(())
    });
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_replica_that_wakes_after_its_tasks_were_taken_writes_nothing_twice_and_recovers() {
    let site = site("stale", &[]);
    let (_gateway, stale) = (site.gateway(), site.engine(INGESTION));
    stale.wait_until_ready();
    let fleet = Fleet::start(site.door(), 200, 1);
    fleet.wait_for_more(200);
    stale.signal("STOP");
    let heir = site.engine(INGESTION);
    wait_until_shared(&[&heir]);
    fleet.wait_for_more(200);
    stale.signal("CONT");
    wait_until_shared(&[&heir, &stale]);
    heir.stop();
    fleet.wait_for_more(200);
    fleet.stop_and_check(&site);
    assert_eq!(stale.status("/healthz"), Some(200));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_task_whose_consumer_brings_nothing_gets_a_new_one() {
    let site = site("hung", &[]);
    let (_gateway, ingestion) = (site.gateway(), site.engine(INGESTION));
    ingestion.wait_until_ready();
    // Behind a stranger's open transaction, a sound consumer looks just like a hung one.
    let stranger: BaseProducer = site
        .client_config()
        .set("transactional.id", "stranger")
        .set("transaction.timeout.ms", "300000")
        .create()
        .unwrap();
    let patience = Duration::from_secs(60);
    stranger.init_transactions(patience).and_then(|()| stranger.begin_transaction()).unwrap();
    stranger
        .send(BaseRecord::<(), _>::to(&site.topic("sensor_telemetry_event")).partition(2).payload("x"))
        .unwrap();
    stranger.flush(patience).unwrap();
    site.post(&[reading("foobar", "a", 7.0, None)]);
    let posted = Timestamp::now();

    eventually("the stall to be noticed", || {
        ingestion.log().contains("partition 2 has stalled").then_some(())
    });
    assert!(site.complete_through(INGESTION) < Some(posted));
    stranger.abort_transaction(patience).unwrap();
    assert_eq!(column(&site.wait_for(site.output(INGESTION), 1), "value"), json!([7.0]));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_engine_whose_output_is_slow_reads_no_faster_and_commits_in_time() {
    let mut site = site("slow", &[]);
    let gateway = site.gateway();
    gateway.wait_until_ready();
    let event = json!({"nodeId": "a", "measurements": vec![json!({"name": "t", "value": 1}); 10]});
    site.post(&vec![event; 600]);
    // Each round trip takes two records and a pause, so that all 6,000 would overrun a transaction.
    site.set_kafka_properties(&[("queue.buffering.max.messages", "2"), ("linger.ms", "5")]);
    let ingestion = site.engine(INGESTION);

    eventually("a backlog", || (ingestion.metric("swale_lag_offsets") > 100.0).then_some(()));
    assert_eq!(site.wait_for(site.output(INGESTION), 6_000).len(), 6_000);
    assert_eq!(ingestion.metric("swale_task_restarts_total"), 0.0, "{}", ingestion.log());
}
