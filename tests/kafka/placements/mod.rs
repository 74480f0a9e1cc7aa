//! A live run, a replay and Kafka give the same events, for random graphs. The live run goes first, since its gateway
//! chooses each `receivedAt`, and the others get the readings with those.

mod graphs;

use std::collections::{BTreeMap, BTreeSet};
use std::future::IntoFuture;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use swale_tests::{Gateway, Process, Site, block_on, eventually, free_port, program, scratch};

use self::graphs::{Manifest, add_control, documents, random_graph};

const READINGS: i64 = 300;
/// The last reading's node. What comes from then on is left out, since a replay ends there and the others go on.
const LAST: &str = "last";
/// Stands for what the Sink delivered.
const WEBHOOK: &str = "webhook";

/// Topics and their events, in the order written.
type Events = Vec<(String, Value)>;

struct Trial {
    graph: Vec<Manifest>,
    site: Site,
    folder: PathBuf,
    delivered: Arc<Mutex<Events>>,
}

impl Trial {
    fn new(seed: u64, random: &mut Rng) -> Self {
        let (mut graph, name) = (random_graph(random), format!("placements-{seed}"));
        // Each resource costs an engine's start on Kafka, so only one trial in four has these.
        if seed.is_multiple_of(4) {
            add_control(&mut graph);
        }
        let specs: Vec<_> = graph.iter().map(|(id, spec)| (id.as_str(), spec.to_string())).collect();
        let site = crate::site(&name, &Vec::from_iter(specs.iter().map(|(id, spec)| (*id, spec.as_str()))));
        let (folder, address) = (scratch(&format!("{name}-local")), format!("127.0.0.1:{}", free_port()));
        fs::write(
            folder.join("site.yaml"),
            documents(&graph).map(|one| format!("---\n{one}\n")).collect::<String>(),
        )
        .unwrap();
        let secret = site.set_secret("hook", "url", &format!("http://{address}/"));
        std::os::unix::fs::symlink(secret, folder.join("hook")).unwrap();

        let delivered = Arc::<Mutex<Events>>::default();
        let kept = delivered.clone();
        let keep = async move |body: String| {
            kept.lock().unwrap().push((WEBHOOK.into(), serde_json::from_str(&body).unwrap()))
        };
        thread::spawn(move || {
            block_on(async {
                let listener = tokio::net::TcpListener::bind(address).await.unwrap();
                axum::serve(listener, axum::Router::new().fallback(keep)).into_future().await
            })
        });
        Self { graph, site, folder, delivered }
    }

    fn swale_run(&self) -> Command {
        let mut command = program("swale");
        command.args(["run", "site.yaml", "--output=json", "--topic=*_event*", "--sinks", "--secrets=."]);
        command.current_dir(&self.folder);
        command
    }

    fn printed_and_delivered(&self, printed: &str) -> Events {
        let lines = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let events = lines.map(|line| (line["topic"].as_str().unwrap().to_owned(), line["event"].clone()));
        events.chain(self.delivered.lock().unwrap().drain(..)).collect()
    }

    fn live(&self, random: &mut Rng) -> Events {
        let (mut command, address) = (self.swale_run(), format!("127.0.0.1:{}", free_port()));
        command.args(["--listen", &address, "--console-listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]);
        let (mut run, gateway) = (
            Process::start(&mut command, self.folder.join("live.log")),
            Gateway { address, token: String::new() },
        );
        eventually("the gateway", || gateway.try_post("[]"));
        let start = Timestamp::now().0 - READINGS * 2_000;
        for nth in 0..=READINGS {
            let delay = if random.u8(..10) == 0 { random.i64(0..90_000) } else { 0 };
            let value = if random.u8(..25) == 0 { 90.0 } else { f64::from(random.u8(150..250)) / 10.0 };
            let node = if nth == READINGS { LAST.into() } else { format!("n{}", random.u8(..2)) };
            // No two readings share a receive time, and now and then a pause lets timers fall due.
            thread::sleep(Duration::from_millis(if nth % 100 == 0 { 1_700 } else { 2 }));
            gateway.post(&[json!({
                "nodeGroupId": format!("g{}", random.u8(..3)), "nodeId": node, "timestamp": start + nth * 2_000 - delay,
                "measurements": [{"name": random.choice(["t", "rh"]), "value": value}],
            })]);
        }
        run.signal("TERM");
        assert!(run.wait_for_exit().success(), "{}", run.log());
        self.printed_and_delivered(&run.log())
    }

    fn replay(&self, telemetry: &[Value]) -> Events {
        fs::write(
            self.folder.join("in.jsonl"),
            telemetry.iter().map(|one| format!("{one}\n")).collect::<String>(),
        )
        .unwrap();
        let output = self.swale_run().arg("--input=in.jsonl").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self.printed_and_delivered(&String::from_utf8(output.stdout).unwrap())
    }

    fn kafka(&mut self, telemetry: &[Value], end: Timestamp, deliveries: usize) -> Events {
        let records = telemetry.iter().map(|event| {
            let group = event["nodeGroupId"].as_str().unwrap();
            // Not in the order of the groups' names, as the gateway's hash isn't.
            (3 - group[1..].parse::<i32>().unwrap(), group.into(), event.to_string().into())
        });
        self.site.produce_all(&self.site.topic(topics::TELEMETRY), records);
        self.graph.iter().for_each(|(id, _)| self.site.set_start_time(id, None));
        let (sink, computing) = self.graph.split_last().unwrap();
        let computing = computing.iter().map(|(id, _)| id);
        // One at a time, since a dozen engines would starve the other tests on this broker.
        for id in computing.clone() {
            let engine = self.site.engine(id);
            self.site.wait_until_complete(id, end);
            engine.stop();
        }
        let _sink = self.site.engine(&sink.0);
        eventually("the Sink", || {
            (before(end, &self.delivered.lock().unwrap()).len() >= deliveries).then_some(())
        });
        let topics: BTreeSet<_> = computing.flat_map(|id| self.site.stage(id).output_topics()).collect();
        let events = topics.into_iter().flat_map(|topic| {
            self.site
                .read(topic)
                .into_iter()
                .map(|record| (topic.split_once('.').unwrap().1.to_owned(), record.event()))
        });
        events.chain(self.printed_and_delivered("")).collect()
    }
}

fn before(end: Timestamp, events: &Events) -> Vec<&(String, Value)> {
    events.iter().filter(|(_, event)| event["receivedAt"].as_i64().unwrap() < end.0).collect()
}

/// Order is promised only within a topic, a source and a group.
fn streams(end: Timestamp, events: &Events) -> BTreeMap<String, Vec<&Value>> {
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    for (topic, event) in before(end, events) {
        let original: Value =
            event["original"].as_str().map_or(event.clone(), |json| serde_json::from_str(json).unwrap());
        streams
            .entry(format!("{topic} {} {}", event["source"], original["nodeGroupId"]))
            .or_default()
            .push(event);
    }
    streams
}

/// Gives the kinds that had results to compare.
fn compare_placements(seed: u64) -> BTreeSet<String> {
    let random = &mut Rng::with_seed(seed);
    let mut trial = Trial::new(seed, random);
    let live = trial.live(random);
    let measurements = live.iter().filter(|(topic, _)| topic == topics::MEASUREMENTS);
    let as_telemetry = |(_, event): &(String, Value)| {
        json!({"nodeGroupId": event["nodeGroupId"], "nodeId": event["nodeId"], "timestamp": event["timestamp"],
               "receivedAt": event["receivedAt"], "measurements": [{"name": event["name"], "value": event["value"]}]})
    };
    let telemetry: Vec<_> = measurements.map(as_telemetry).collect();
    assert_eq!(telemetry[READINGS as usize]["nodeId"], LAST);
    let end = Timestamp(telemetry[READINGS as usize]["receivedAt"].as_i64().unwrap());
    let deliveries = before(end, &live).iter().filter(|(topic, _)| topic == WEBHOOK).count();

    let expected = streams(end, &live);
    for (placement, events) in
        [("the replay", trial.replay(&telemetry)), ("Kafka", trial.kafka(&telemetry, end, deliveries))]
    {
        let found = streams(end, &events);
        assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()), "seed {seed}, {placement}");
        for (stream, events) in &expected {
            let difference =
                (0..=events.len()).map(|nth| (found[stream].get(nth), events.get(nth))).find(|(a, b)| a != b);
            assert_eq!(
                difference, None,
                "seed {seed}: {stream} differs between {placement} and the live run"
            );
        }
    }
    let results = before(end, &live).into_iter().filter(|(_, event)| event["reason"].is_null());
    let kind = |(topic, event): &(String, Value)| match event["source"].as_str()? {
        _ if topic == WEBHOOK => Some("Sink".into()),
        source => Some(source.split('/').next()?.into()),
    };
    results.filter_map(kind).collect()
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_live_run_a_replay_and_kafka_give_the_same_events() {
    let first = env::var("SWALE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let kinds: BTreeSet<_> = (first..first + 4).flat_map(compare_placements).collect();
    let all = [
        "Actuator",
        "AnomalyDetector",
        "Controller",
        "Formula",
        "Pattern",
        "SensorCheck",
        "Sink",
        "Threshold",
        "WindowedAverage",
        "WindowedStatistic",
    ];
    assert_eq!(Vec::from_iter(kinds), all, "some kind gave nothing to compare");
}
