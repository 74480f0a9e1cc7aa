//! A device token speaks for its own nodes alone. tests/kafka/device_tokens.rs has MQTT.

use std::fs;
use std::net::UdpSocket;
use std::time::Duration;

use coap_lite::{CoapOption, CoapRequest, Packet, RequestType};
use serde_json::{Value, json};
use swale_device_tokens::{AGENTS_FILE, DEVICES_FILE, DeviceList, Scope};
use swale_events::{Telemetry, Timestamp, topics};
use swale_gateway::{Access, TELEMETRY_PATH};
use swale_log::{FollowEvent, Record};
use tempfile::TempDir;

use crate::Gateway;

struct Site {
    gateway: Gateway,
    folder: TempDir,
    list: DeviceList,
    token: String,
}

impl Site {
    /// With a token for `nodes` of the group north, and the token `full`.
    fn start(nodes: &[&str]) -> Self {
        let (folder, mut list) = (TempDir::new().unwrap(), DeviceList::default());
        let token = list.create(&[Scope::new("north", nodes).unwrap()]).remove(0).token;
        fs::write(folder.path().join(DEVICES_FILE), list.to_bytes()).unwrap();
        fs::write(folder.path().join("token"), "full").unwrap();
        let gateway = Gateway::admitting(Access::in_folder(folder.path()).unwrap());
        gateway.commands.blocking_send(FollowEvent::CaughtUp).unwrap();
        Self { gateway, folder, list, token }
    }

    /// A GET if there is no body.
    fn ask(&self, token: &str, path: &str, body: &str) -> u16 {
        let request = ureq::http::Request::builder()
            .method(if body.is_empty() { "GET" } else { "POST" })
            .uri(self.gateway.url.replace(TELEMETRY_PATH, path))
            .header("authorization", format!("Bearer {token}"));
        let agent =
            ureq::Agent::from(ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build());
        agent.run(request.body(body).unwrap()).unwrap().status().as_u16()
    }

    fn coap(&self, token: &str, body: &str) -> String {
        let mut request = CoapRequest::<()>::new();
        request.set_method(RequestType::Post);
        request.set_path(TELEMETRY_PATH);
        request.message.add_option(CoapOption::UriQuery, format!("token={token}").into());
        request.message.payload = body.into();
        let (socket, mut answer) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 1_024]);
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        socket.send_to(&request.message.to_bytes().unwrap(), self.gateway.coap_address).unwrap();
        let length = socket.recv(&mut answer).unwrap();
        Packet::from_bytes(&answer[..length]).unwrap().header.get_code()
    }

    /// The group and the node or device of what has been stored since the last call.
    fn senders(&self) -> Vec<String> {
        let sender = |event: &Value| {
            let node = event.get("nodeId").unwrap_or(&event["device"]);
            format!("{}/{}", event["nodeGroupId"].as_str().unwrap(), node.as_str().unwrap())
        };
        self.gateway.published().iter().map(sender).collect()
    }
}

fn event(group: &str, node: &str) -> String {
    json!({"nodeGroupId": group, "nodeId": node, "measurements": [{"name": "t", "value": 1}]}).to_string()
}

#[test]
fn it_posts_for_no_other_node_on_any_route() {
    let site = Site::start(&["pi-1-*", "valve"]);
    let posts = |group: &str, node: &str| {
        [
            (TELEMETRY_PATH.into(), event(group, node)),
            (format!("{TELEMETRY_PATH}?group={group}&node={node}&name=t"), "1".into()),
            (format!("{TELEMETRY_PATH}?group=north&node=valve"), event(group, node)),
            ("/write?db=valve".into(), format!("air,nodeGroupId={group},nodeId={node} t=1")),
            ("/api/v2/write?bucket=valve".into(), format!("air,nodeGroupId={group},nodeId={node} t=1")),
            (format!("/api/v1/commands/{group}/{node}"), String::from("open")),
        ]
    };
    for (token, group, node, is_allowed) in [
        (&*site.token, "north", "pi-1-roof", true),
        (&site.token, "north", "valve", true),
        (&site.token, "north", "pi-10", false),
        (&site.token, "north", "valve-2", false),
        (&site.token, "south", "valve", false),
        ("full", "south", "valve", true),
    ] {
        let expected = Vec::from_iter(is_allowed.then(|| format!("{group}/{node}")));
        for (path, body) in posts(group, node) {
            let status = site.ask(token, &path, &body);
            assert_eq!((status == 403, site.senders()), (!is_allowed, expected.clone()), "{path}: {status}");
        }
        assert_eq!(site.coap(token, &event(group, node)), if is_allowed { "2.04" } else { "4.03" });
        assert_eq!(site.senders(), expected);
        let status = site.ask(token, &format!("/api/v1/commands/{group}/{node}"), "");
        assert_eq!(status, if is_allowed { 204 } else { 403 });
    }
    for (path, station, status) in [
        ("/weatherstation/updateweatherstation.php", "ID=valve", 200),
        ("/weatherstation/updateweatherstation.php", "ID=other", 403),
        ("/data/report", "PASSKEY=0123456789", 403),
    ] {
        assert_eq!(site.ask(&site.token, path, &format!("{station}&dateutc=now&tempf=70")), status);
        assert_eq!(site.senders().len(), usize::from(status == 200));
    }
}

#[test]
fn its_own_events_of_a_batch_are_taken_and_need_not_name_it() {
    let site = Site::start(&["shed-1"]);
    let batch = format!("[{}, {}]", event("north", "shed-2"), event("north", "shed-1"));
    for (query, body) in [("", &*batch), ("?name=t", "21.5")] {
        assert_eq!(site.ask(&site.token, &format!("{TELEMETRY_PATH}{query}"), body), 202);
        assert_eq!(site.senders(), ["north/shed-1"]);
    }
}

#[test]
fn an_agents_first_and_empty_event_is_answered_and_not_stored() {
    let site = Site::start(&["shed-1"]);
    let first = json!([Telemetry::new("swale-sensor-agent", Vec::new())]).to_string();
    assert_eq!((site.ask(&site.token, TELEMETRY_PATH, &first), site.senders()), (202, Vec::new()));
}

#[test]
fn a_damaged_list_does_not_keep_the_gateway_from_starting() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(DEVICES_FILE), "\0\0\0").unwrap();
    let cause = Access::in_folder(folder.path()).err().unwrap().to_string();
    assert!(cause.contains(DEVICES_FILE), "{cause}");
    fs::write(folder.path().join("token"), "full").unwrap();
    let gateway = Gateway::admitting(Access::in_folder(folder.path()).unwrap());
    let site = Site { gateway, folder, list: DeviceList::default(), token: String::new() };
    let post = |token| site.ask(token, TELEMETRY_PATH, &event("north", "a"));
    assert_eq!([post("full"), post("other")], [202, 503]);
}

#[test]
fn a_revoked_token_gets_no_command_that_it_was_already_waiting_for() {
    let mut site = Site::start(&["valve"]);
    let user = site.list.entries[0].user.to_string();
    site.list.revoke(&[user]).unwrap();
    std::thread::scope(|threads| {
        let waiting = threads.spawn(|| site.ask(&site.token, "/api/v1/commands/north/valve?wait=60", ""));
        std::thread::sleep(Duration::from_millis(500));
        fs::write(site.folder.path().join(DEVICES_FILE), site.list.to_bytes()).unwrap();
        assert!((0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            site.ask(&site.token, TELEMETRY_PATH, "[]") == 401
        }));
        let now = Timestamp::now();
        let command = json!({
            "id": "1", "source": "Actuator/a", "nodeGroupId": "north", "device": "valve", "command": "open",
            "timestamp": now, "receivedAt": now, "expiresAt": now + 60_000,
        });
        let record = Record::of(topics::COMMANDS, "north", now, &command);
        site.gateway.commands.blocking_send(FollowEvent::Record(record.payload)).unwrap();
        assert_eq!(waiting.join().unwrap(), 401);
    });
    assert_eq!(site.ask("full", "/api/v1/commands/north/valve", ""), 200);
}

#[test]
fn a_token_whose_list_cannot_be_read_is_told_to_try_again_and_gets_in_once_it_can() {
    let site = Site::start(&["valve"]);
    for (file, token) in [(DEVICES_FILE, &*site.token), ("token", "full")] {
        let (path, aside) = (site.folder.path().join(file), site.folder.path().join(".aside"));
        let post = || site.ask(token, TELEMETRY_PATH, "[]");
        let becomes = |wanted| {
            (0..600).any(|_| {
                std::thread::sleep(Duration::from_millis(50));
                let status = post();
                assert_ne!(status, 401);
                status == wanted
            })
        };
        let replace =
            |make: &dyn Fn() -> std::io::Result<()>| make().and_then(|()| fs::rename(&aside, &path));
        let whole = fs::read(&path).unwrap();
        // A link to itself, which not even root can read.
        replace(&|| std::os::unix::fs::symlink(&path, &aside)).unwrap();
        assert!(becomes(503), "{file}");
        assert_eq!(site.ask(token, "/write?db=valve", "air t=1"), 503);
        assert_eq!(site.coap(token, &event("north", "valve")), "5.03");
        replace(&|| fs::write(&aside, &whole)).unwrap();
        assert!(becomes(202), "{file}");
        assert_eq!(site.ask("other", TELEMETRY_PATH, "[]"), 401);
    }
}

#[test]
fn a_list_of_format_1_is_hashed_when_the_gateway_starts_and_its_tokens_go_on_working() {
    const TOKEN: &str = "ExampleExampleExample1";
    let folder = TempDir::new().unwrap();
    let file = folder.path().join(DEVICES_FILE);
    fs::write(&file, include_str!("../../../libs/device-tokens/tests/fixtures/devices-v1.tsv")).unwrap();
    let gateway = Gateway::admitting(Access::in_folder(folder.path()).unwrap());
    let stored = fs::read_to_string(&file).unwrap();
    assert!(stored.starts_with("swale-device-tokens 2 ") && !stored.contains(TOKEN), "{stored}");
    let site = Site { gateway, folder, list: DeviceList::default(), token: TOKEN.into() };
    let post = |token, node| site.ask(token, TELEMETRY_PATH, &event("north field", node));
    let hash = stored.lines().nth(1).unwrap().split('\t').nth(1).unwrap();
    assert_eq!([post(TOKEN, "valve"), post(TOKEN, "pi-2"), post(hash, "valve")], [202, 403, 401]);
}

#[test]
fn the_token_of_a_group_of_agents_is_for_that_group_alone() {
    let (folder, mut list) = (TempDir::new().unwrap(), DeviceList::default());
    let token = list.create(&[Scope::new("north", &["*"]).unwrap()]).remove(0).token;
    fs::write(folder.path().join(AGENTS_FILE), list.to_bytes()).unwrap();
    fs::write(folder.path().join("token"), "full").unwrap();
    let gateway = Gateway::admitting(Access::in_folder(folder.path()).unwrap());
    let site = Site { gateway, folder, list, token };
    let post = |group| site.ask(&site.token, TELEMETRY_PATH, &event(group, "pi"));
    assert_eq!(["north", "south"].map(post), [202, 403]);
}

#[test]
fn an_inventory_gives_a_device_or_a_probe_its_groups_partition_but_takes_no_token_beyond_its_group() {
    let site = Site::start(&["shed"]);
    let nodes = json!([{"id": "bench", "devices": [{"name": "x"}]}, {"id": "freezer", "devices": [{"name": "031612794011", "isProbe": true}]}]);
    let plan =
        json!({"inventories": swale_crds::inventory::pack(&json!([{"group": "cold", "nodes": nodes}]))});
    site.gateway.plans.blocking_send(FollowEvent::Record(plan.to_string().into())).unwrap();
    let keys_after = |token: &str, node: &str, body: &str| {
        let status = site.ask(token, &format!("{TELEMETRY_PATH}?node={node}"), body);
        let records = site.gateway.log.take().into_iter().filter(|record| record.topic == topics::TELEMETRY);
        let line = |record: Record| {
            let event: Telemetry = serde_json::from_slice(&record.payload).unwrap();
            assert_eq!((event.group(), &*event.node_id), (&*record.key, node));
            format!("{} {}", record.key, event.measurements[0].name)
        };
        (status, Vec::from_iter(records.map(line)))
    };
    let mut tries = (0..3_000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(tries.any(|_| keys_after("full", "x", r#"{"t": 1}"#).1 == ["cold t"]));

    // This serial number has only digits.
    let probes =
        r#"{"DS18B20-1": {"Id": "031612794011", "t": -18}, "DS18B20-2": {"Id": "0316A2794D11", "t": 4}}"#;
    assert_eq!(keys_after("full", "shed", probes).1, ["default DS18B20-2.t", "cold DS18B20-1.t"]);
    let (status, keys) = keys_after(&site.token, "shed", probes);
    assert!(status >= 400 && keys == ["north DS18B20-2.t"], "{status} {keys:?}");
}
