//! Resources that share a process: what they write, what holds them up, and how they move.

use std::net::TcpListener;

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{Fleet, Record, Server, Site, column, eventually, reading, replay};

use crate::{AVERAGE, site};

const INGESTION: &str = "Ingestion/site";
const SPLITTER: &str = "Splitter/site";
const BY_GROUP: &str = "{quantity: t, groupBy: Group, window: {size: 1s, grace: 1s}}";
const POOL: &str = "pool/p";

fn pooled(name: &str, resources: &[(&str, &str)]) -> Site {
    let mut site = site(name, resources);
    site.pool_all("p");
    site
}

fn series(name: &str, id: &str) -> String {
    let (kind, resource) = id.split_once('/').unwrap();
    format!(r#"swale_{name}{{swale_dev_kind="{kind}",swale_dev_name="{resource}""#)
}

fn restores(pool: &Server, id: &str) -> usize {
    pool.log().matches(&format!("restored resource={id} ")).count()
}

/// Checks that a resource which reads the quantity `t` has written what a replay of the `measurements` does.
fn check(site: &Site, id: &str, measurements: &[Record]) {
    let expected = replay(site.stage(id), &[measurements], Timestamp::MAX).remove(site.output(id)).unwrap();
    assert_eq!(site.wait_for(site.output(id), expected.len()), expected, "{id}");
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_pool_writes_every_topic_and_has_each_members_metrics_and_progress() {
    let overall = "WindowedAverage/all";
    let site = pooled(
        "pool",
        &[
            (AVERAGE, BY_GROUP),
            (overall, "{from: WindowedAverage/a, groupBy: All, window: {size: 1s, grace: 2s}}"),
        ],
    );
    let (servers, (_console, console)) = (site.start(), site.console(&[]));
    let time = Some(Timestamp::now().0);
    site.post(&[reading("g", "a", 10.0, time), reading("g", "b", 20.0, time), reading("h", "a", 45.0, time)]);

    assert_eq!(column(&site.wait_for(site.output(overall), 1), "value"), json!([30.0]));
    assert_eq!([INGESTION, SPLITTER, AVERAGE].map(|id| site.read(site.output(id)).len()), [3, 3, 2]);
    let read = |id| servers[POOL].metric(&series("events_in_total", id));
    eventually("the counts", || {
        ([INGESTION, SPLITTER, AVERAGE, overall].map(read) == [3.0, 3.0, 3.0, 2.0]).then_some(())
    });
    assert_eq!([SPLITTER, overall].map(|id| servers[POOL].samples(&series("lag_seconds", id)).len()), [4, 1]);
    console.get_when("pipeline", |pipeline| {
        let resources = pipeline["resources"].as_array().unwrap();
        resources.len() == 4
            && resources.iter().all(|one| one["lag"] == 0 && one["completeThrough"].as_i64() > time)
    });
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_resource_moves_in_across_and_out_while_its_old_engine_runs_on_or_is_frozen() {
    let mut site = site("moves", &[(AVERAGE, BY_GROUP)]);
    let mut servers = site.start();
    let [first, second] = ["p", "q"].map(|name| {
        site.publish_pool(name);
        site.pool(name)
    });
    let fleet = Fleet::start(site.door(), 400, 1);
    for id in [AVERAGE, INGESTION, SPLITTER] {
        site.move_to(id, Some("p"));
        first.wait_until(site.stage(id), "Running");
        let old = servers.get_mut(id).unwrap();
        assert_eq!(old.wait_for_exit().code(), Some(1));
        assert!(old.log().contains("has been claimed by moves.swale_pool_p_task_"), "{}", old.log());
    }

    let restored = restores(&first, INGESTION);
    site.move_to(SPLITTER, Some("q"));
    second.wait_until(site.stage(SPLITTER), "Running");
    fleet.wait_for_more(400);
    assert_eq!(restores(&first, INGESTION), restored, "a member that left has restarted another");
    eventually("its series to go", || {
        first.samples(&series("events_in_total", SPLITTER)).is_empty().then_some(())
    });

    // The pool is not told, and wakes with the resource still in its plan.
    first.signal("STOP");
    site.place(AVERAGE, None);
    let own = site.engine(AVERAGE);
    own.wait_until_ready();
    first.signal("CONT");
    eventually("the pool to give way", || {
        first.log().contains("has been claimed by moves.swale_w_avg").then_some(())
    });
    fleet.wait_for_more(400);
    check(&site, AVERAGE, &fleet.stop_and_check(&site));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_member_that_is_broken_suspended_or_has_no_store_holds_up_only_its_readers() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let sink = format!("{{inputs: [{{quantity: t}}], webhook: {{url: 'http://{closed}'}}}}");
    let (broken, paused, both) = ("Threshold/broken", "WindowedStatistic/paused", "Formula/both");
    let resources = [
        (AVERAGE, BY_GROUP),
        (broken, "{quantity: t, above: 1}"),
        (paused, "{quantity: t, statistic: Max, groupBy: Group, window: {size: 1s, grace: 1s}}"),
        (
            both,
            "{name: d, inputs: {t: {quantity: t}, m: {from: WindowedStatistic/paused, hold: 1m}}, expression: t - m}",
        ),
        ("Sink/away", &sink),
    ];
    let mut site = pooled("troubles", &resources);
    site.produce(&site.stage(broken).state_topic, 2, b"position", br#"{"version":99}"#);
    site.move_to(paused, None);
    let (gateway, pool) = (site.gateway(), site.pool("p"));
    gateway.wait_until_ready();
    // More than a feed keeps for a member that waits.
    let fleet = Fleet::start(site.door(), 4_000, 1);
    fleet.wait_for_more(32_000);
    let measurements = fleet.stop_and_check(&site);

    check(&site, AVERAGE, &measurements);
    pool.wait_until(site.stage("Sink/away"), "StoreUnavailable");
    pool.wait_until(site.stage(broken), "EngineFailed");
    assert!(pool.member_status(site.stage(broken)).unwrap().condition.message.contains("format 99"));
    assert_eq!(["/healthz", "/readyz"].map(|route| pool.status(route)), [Some(200); 2]);
    assert_eq!(site.read(site.output(both)), []);
    let lag = |id| pool.samples(&series("lag_seconds", id)).into_iter().fold(0.0, f64::max);
    eventually("the lag to show", || (lag(both) > 5.0 && lag(AVERAGE) == 0.0).then_some(()));

    site.move_to(paused, Some("p"));
    check(&site, paused, &measurements);
    let inputs = [site.read(site.output(paused)), measurements];
    let expected = replay(site.stage(both), &[&inputs[0], &inputs[1]], Timestamp::MAX)
        .remove(site.output(both))
        .unwrap();
    assert!(expected.len() > 100);
    assert_eq!(site.wait_for(site.output(both), expected.len()), expected);
    assert_eq!(restores(&pool, AVERAGE), 4);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn new_members_catch_up_from_kafka_under_load_and_no_other_is_restored() {
    let mut site = pooled("joins", &[(AVERAGE, BY_GROUP)]);
    let servers = site.start();
    let fleet = Fleet::start(site.door(), 2_000, 1);
    let later: Vec<_> = (2..8)
        .map(|seconds| {
            let window = format!("{{size: {seconds}s, grace: 1s}}");
            (
                format!("WindowedAverage/b{seconds}"),
                format!(
                    "{{quantity: t, groupBy: Group, window: {window}, runtime: {{startFrom: Earliest}}}}"
                ),
            )
        })
        .collect();
    for (id, spec) in &later {
        fleet.wait_for_more(2_000);
        site.add(id, spec);
        site.move_to(id, Some("p"));
    }
    fleet.wait_for_more(4_000);
    let measurements = fleet.stop_and_check(&site);
    later.iter().map(|(id, _)| &**id).chain([AVERAGE]).for_each(|id| check(&site, id, &measurements));
    assert_eq!([INGESTION, SPLITTER, AVERAGE].map(|id| restores(&servers[POOL], id)), [4; 3]);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_pools_replicas_share_its_partitions() {
    let site = pooled("pool-replicas", &[(AVERAGE, BY_GROUP)]);
    let mut servers = site.start();
    let (fleet, first, second) =
        (Fleet::start(site.door(), 400, 1), servers.remove(POOL).unwrap(), site.pool("p"));
    let tasks = |replica: &Server| replica.samples(&series("state_entries", AVERAGE)).len();
    eventually("two tasks each", || ([&first, &second].map(tasks) == [2, 2]).then_some(()));
    fleet.wait_for_more(400);
    first.stop();
    fleet.wait_for_more(400);
    check(&site, AVERAGE, &fleet.stop_and_check(&site));
}
