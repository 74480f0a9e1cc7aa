//! The gateway, driven by other people's clients and by `swale feed`.

use std::fs;
use std::process::{Command, Output};

use serde_json::json;
use swale_tests::{Mosquitto, column, free_port, program, scratch};

use crate::site;

const PATH: &str = "/api/v1/sensor-telemetry-events";

#[track_caller]
fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

/// A program of the Python environment that `tests/run` makes.
fn python(name: &str) -> Command {
    Command::new(format!("{}/.cache/python/bin/{name}", env!("CARGO_MANIFEST_DIR")))
}

fn tokens(name: &str) -> String {
    let folder = scratch(name);
    fs::write(folder.join("token"), "open-sesame").unwrap();
    format!("--tokens={}", folder.display())
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn pythons_protobuf_gets_in_through_libcoap_and_mosquitto() {
    let (site, folder, coap) =
        (site("clients", &[]), scratch("clients-files"), format!("127.0.0.1:{}", free_port()));
    let formats = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../libs/formats");
    run(python("python")
        .args(["-m", "grpc_tools.protoc", formats, "--python_out=.", "telemetry.proto"])
        .current_dir(&folder));
    let encode = |message: &str| {
        let script = format!(
            "from telemetry_pb2 import *; import sys; sys.stdout.buffer.write({message}.SerializeToString())"
        );
        run(python("python").args(["-c", &script]).current_dir(&folder)).stdout
    };
    let full = "Telemetry(node_id='a', node_group_id='g', timestamp=1780300800, boot_id='b', sequence=0, extra_data={'k': 'v'}, \
                measurements=[Measurement(name='t', value=0, unit='K', quality=QUALITY_BAD)])";
    fs::write(folder.join("message"), encode(full)).unwrap();
    let gateway = site.gateway_with(&["--coap-listen", &coap, &tokens("clients-tokens")]);
    gateway.wait_until_ready();
    let post = |query: &str, flags: &str| {
        let mut client = Command::new("coap-client-notls");
        client.args(["-m", "post"]).args(flags.split(' ')).arg(format!("coap://{coap}{PATH}?{query}"));
        String::from_utf8(run(client.current_dir(&folder)).stderr).unwrap()
    };
    assert!(post("token=wrong", "-e t,1,GOOD").starts_with("4.01"));
    assert!(post("token=open-sesame&node=a", "-e t,2..5,GOOD").starts_with("4.00 value: `2..5`"));
    assert_eq!(post("token=open-sesame", "-t 42 -f message"), "");
    let topic = site.topic("sensor_telemetry_event");
    let mut event = site.wait_for(&topic, 1)[0].event();
    event["receivedAt"].take();
    let wanted = json!({
        "nodeId": "a", "nodeGroupId": "g", "timestamp": 1_780_300_800_000_i64, "bootId": "b", "sequence": 0, "receivedAt": null,
        "extraData": {"k": "v"}, "measurements": [{"name": "t", "value": 0.0, "unit": "K", "quality": "Bad"}],
    });
    assert_eq!(event, wanted);

    let mosquitto = Mosquitto::start("clients-mosquitto");
    let subscription = json!({"topic": "{group}/{node}", "format": "protobuf"});
    let _subscriber =
        site.mqtt_gateway(&mosquitto, "one", json!({"mqtt": {"subscriptions": [subscription]}}));
    let bare = "Telemetry(measurements=[Measurement(name='t', value=1)])";
    mosquitto.publish("g/b", "-s", encode(&format!("Batch(events=[{bare}, {bare}])")));
    assert_eq!(column(&site.wait_for(&topic, 3), "nodeId"), json!(["a", "b", "b"]));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn influxdbs_own_clients_write_by_both_versions() {
    const SCRIPT: &str = "
import sys, influxdb, influxdb_client as v2
port, point = int(sys.argv[1]), {'measurement': 'air', 'fields': {'t': 20.5, 'door': True}, 'time': '2026-06-01T08:00:00Z'}
old = influxdb.InfluxDBClient('127.0.0.1', port, 'me', 'open-sesame', 'farm')
assert old.ping()
old.create_database('farm')
assert old.write_points([point], time_precision='s', tags={'device': 'one'})
new = v2.InfluxDBClient(f'http://127.0.0.1:{port}', token='open-sesame', org='o', enable_gzip=True)
assert new.ping()
new.write_api(v2.client.write_api.SYNCHRONOUS).write('farm', record={**point, 'tags': {'host': 'two'}})
";
    let site = site("influx", &[]);
    let gateway = site.gateway_with(&[&tokens("influx-tokens")]);
    gateway.wait_until_ready();
    let address = site.door().address.to_string();
    run(python("python").args(["-c", SCRIPT, address.rsplit(':').next().unwrap()]).env("NO_PROXY", "*"));
    let events = site.wait_for(&site.topic("sensor_telemetry_event"), 2);
    assert_eq!(column(&events, "nodeId"), json!(["one", "two"]));
    for event in events.iter().map(|one| one.event()) {
        assert_eq!(
            json!([event["timestamp"], event["measurements"], event["states"]]),
            json!([1_780_300_800_000_i64, [{"name": "t", "value": 20.5}], [{"name": "door", "word": "true"}]])
        );
    }
    assert!(!gateway.log().contains("open-sesame"));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn the_gateway_keeps_to_its_openapi_document() {
    let site = site("openapi", &[]);
    let gateway = site.gateway_with(&[&tokens("openapi-tokens")]);
    gateway.wait_until_ready();
    // A schema can't say which queries and texts go together, nor that a batch's good events go in without the bad.
    let flags = "--exclude-checks positive_data_acceptance,negative_data_rejection --seed 1 --max-examples 50 --suppress-health-check all";
    let document = format!("http://{}/api/v1/openapi.json", site.door().address);
    // Or each long poll would take its minute.
    let folder = scratch("schemathesis");
    fs::write(folder.join("schemathesis.toml"), "[parameters]\nwait = 0\n").unwrap();
    swale_tests::eventually("the commands to be read", || {
        (site.door().command("g/d", None).0 != 503).then_some(())
    });
    let mut schemathesis = python("schemathesis");
    schemathesis
        .args(["run", &document, "--header", "Authorization: Bearer open-sesame"])
        .args(flags.split(' '));
    run(schemathesis.env("NO_PROXY", "*").current_dir(folder));
    assert!(gateway.metric("swale_gateway_events_total{outcome=\"accepted\"") > 0.0);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn feed_merges_files_by_time_and_waits_for_a_gateway_that_is_not_up_yet() {
    let (site, folder) = (site("feed", &[]), scratch("feed-files"));
    fs::write(folder.join("a.csv"), "time;t\n13.06.2026 08:00;1,5\n13.06.2026 08:02;3,5\n").unwrap();
    fs::write(folder.join("b.lp"), "air t=2.5 1781337660\n").unwrap();
    let feed = |pace: &str| {
        let mut command = program("swale");
        command.args(["feed", "a.csv", "b.lp", pace, "--to", &format!("http://{}", site.door().address)]);
        command.env("NO_PROXY", "*").current_dir(&folder).spawn().unwrap()
    };
    let (mut early, _gateway) = (feed("--speed=600"), site.gateway());
    assert!(early.wait().unwrap().success() && feed("--every=100ms").wait().unwrap().success());
    let telemetry = site.read(&site.topic("sensor_telemetry_event"));
    assert_eq!(column(&telemetry, "nodeId"), json!(["a", "b", "a", "a", "b", "a"]));
    assert_eq!(column(&telemetry, "sequence"), json!([1, 1, 2, 1, 1, 2]));
}
