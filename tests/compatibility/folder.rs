//! A release's data folder, as a kill left it, and this build carrying on from there.
//!
//! The folder has a checkpoint and a journal, open windows, alerts firing, a vent that is open, an override, an
//! acknowledgement, a silence, and a Sink that waits to escalate. Beside it are a device's token, and the events that the
//! release exported.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use swale_tests::{DataSite, FakeClock, Gateway, Server, eventually};

use crate::changes::Changes;
use crate::readings::{HOUR, HOURS, LAST_HOUR, START, readings};
use crate::receiver::Receiver;
use crate::recorded::{SITE, read, recording, releases, write};
use crate::results::{Written, differences};

/// Two of its alerts fire in the hour 19, and so fall due in the first hour after the stop.
const ESCALATION: &str = "---
apiVersion: swale.dev/v1alpha1
kind: Sink
metadata: {name: owner}
spec:
  inputs: [{from: Threshold/hot}, {from: Pattern/silent}]
  after: 150m
  webhook: {urlFrom: {name: owner, key: url}}
";
const FILES: [&str; 5] =
    ["site.yaml", "data/swale.db", "data/swale.db-wal", "tokens/.devices", "device-token"];
const STOP: i64 = START + LAST_HOUR * HOUR;
const UPGRADE: i64 = STOP + 600_000;

/// A site on a clock that the test sets, with the receivers of its Sinks.
struct Farm {
    site: DataSite,
    clock: FakeClock,
    pager: Receiver,
    owner: Receiver,
}

impl Farm {
    fn new(name: &str) -> Self {
        let mut site = DataSite::new(name, &[]);
        site.flags.push("--tokens=tokens".into());
        site.gateway.token = "for-every-device".into();
        write(&site.folder.join("tokens/all"), &site.gateway.token);
        let [pager, owner] = ["pager", "owner"].map(|secret| Receiver::start(&site.folder.join(secret)));
        Self { site, clock: FakeClock::new(name), pager, owner }
    }

    fn set_clock(&self, time: i64) {
        self.clock.set_ahead((time - Timestamp::now().0) / 1_000 + 1);
    }

    fn start_at(&self, time: i64) -> Server {
        self.set_clock(time);
        let server = self.site.start_with(|command| self.clock.give_to(command));
        self.site.console.wait_until_caught_up();
        server
    }

    fn post_hour(&self, hour: i64) {
        self.set_clock(START + hour * HOUR);
        self.site.gateway.post(&readings(hour));
    }

    fn wait_for_command(&self, device: &str, source: &str, command: &str) {
        eventually(&format!("{device} to get {command} from {source}"), || {
            let (_, _, given) = self.site.gateway.command(device, None);
            (given["source"] == source && given["command"] == command).then_some(())
        });
    }

    fn tell_console(&self, method: &str, path: &str, body: &Value) {
        let (status, _, answer) = self.site.console.ask(method, path, &body.to_string()).unwrap();
        assert_eq!(status, 200, "{path}: {answer}");
    }

    fn export(&self) -> String {
        self.site.printed("export --data=data --all-revisions --topic=*")
    }
}

fn copy_files(from: &Path, to: &Path) {
    for file in FILES {
        fs::create_dir_all(to.join(file).parent().unwrap()).unwrap();
        fs::copy(from.join(file), to.join(file)).unwrap();
    }
}

fn parse(lines: &str) -> Vec<Written> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Such as `Firing Threshold/hot a`, for each alert.
fn in_brief(alerts: &[Value]) -> Vec<String> {
    let brief = |alert: &Value| {
        ["state", "source", "nodeId"].map(|field| alert[field].as_str().unwrap_or("")).join(" ")
    };
    alerts.iter().map(brief).collect()
}

#[track_caller]
fn wait_for_message(receiver: &Receiver, alert: &str) {
    eventually(alert, || in_brief(&receiver.events()).contains(&alert.into()).then_some(()));
}

fn record(folder: &Path) {
    let farm = Farm::new("recording-folder");
    let site = &farm.site;
    fs::write(site.folder.join("site.yaml"), [SITE, ESCALATION].concat()).unwrap();
    let token = site.printed("token create --tokens=tokens --group=north --node=*");
    write(&site.folder.join("device-token"), &token);

    let server = farm.start_at(START - 60_000);
    (0..LAST_HOUR).for_each(|hour| farm.post_hour(hour));
    wait_for_message(&farm.pager, "Firing Threshold/hot a");
    wait_for_message(&farm.pager, "Firing Pattern/silent b");
    server.stop();

    // A new process, since after a step of its clock each commit is a checkpoint, and leaves no journal.
    let server = farm.start_at(STOP);
    site.gateway.post(&readings(LAST_HOUR));
    farm.wait_for_command("north/vent", "Actuator/vent", "open");
    farm.tell_console("POST", "acknowledgements", &json!({"source": "Pattern/silent"}));
    farm.tell_console("POST", "silences", &json!({"source": "Threshold/muggy", "for": "720h"}));
    farm.tell_console("PUT", "actuators/south/vent/override", &json!({"command": "open", "for": "1h"}));
    drop(server);
    assert_eq!(farm.owner.events(), [""; 0]);
    write(&folder.join("events.jsonl"), &farm.export());
    copy_files(&site.folder, folder);
}

fn releases_with_folders() -> &'static [PathBuf] {
    static RELEASES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        if let Some(release) = recording() {
            record(&release.join("folder"));
        }
        // The first release had no data folders.
        releases().into_iter().filter(|release| !release.ends_with("56cba26")).collect()
    });
    &RELEASES
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn released_data_folders_open_whole_and_carry_on_as_an_unbroken_run() {
    let mut changes = Changes::of("folder");
    for release in releases_with_folders() {
        let farm = Farm::new("upgrade-folder");
        copy_files(&release.join("folder"), &farm.site.folder);
        let past = parse(&read(&release.join("folder/events.jsonl")));
        let server = farm.start_at(UPGRADE);
        the_console_has_the_alerts_the_responses_and_the_history(&farm, &past);
        farm.wait_for_command("north/vent", "Actuator/vent", "open");
        farm.wait_for_command("south/vent", "override", "open");
        the_device_token_has_its_rights(&farm);
        the_sinks_carry_on_through_the_remaining_hours(&farm);
        server.stop();
        changes.assert_excuse(release, &differences_from_an_unbroken_run(&farm, &past));
    }
    changes.assert_all_used();
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_backup_of_a_released_data_folder_rests_its_devices() {
    for release in releases_with_folders() {
        let farm = Farm::new("upgrade-backup");
        let folder = &farm.site.folder;
        copy_files(&release.join("folder"), folder);
        fs::rename(folder.join("data"), folder.join("released")).unwrap();
        farm.site.printed("backup --data=released data");
        let _server = farm.start_at(UPGRADE);
        farm.wait_for_command("north/vent", "Actuator/vent", "close");
        assert_ne!(farm.site.gateway.command("south/vent", None).2["command"], "open");
    }
}

fn the_console_has_the_alerts_the_responses_and_the_history(farm: &Farm, past: &[Written]) {
    let console = &farm.site.console;
    let firing = |source: &str| console.get(&format!("alerts?source={source}"))["firing"].take();
    assert_eq!(in_brief(firing("Threshold/hot").as_array().unwrap()), ["Firing Threshold/hot a"]);
    assert!(firing("Pattern/silent")[0]["acknowledgedBy"].is_string());
    assert_eq!(console.get("silences")["silences"][0]["source"], "Threshold/muggy");
    assert_eq!(console.get("nodes")["total"], 4);

    let stored =
        past.iter().filter(|written| written.topic == "sensor_telemetry_rh_measurement_event").count();
    for points in [1, 24, 1_000] {
        let chart =
            console.get(&format!("series?quantity=rh&from={}&to={UPGRADE}&points={points}", START - HOUR));
        let counts = chart["series"][0]["points"].as_array().unwrap().iter().map(|point| &point["count"]);
        assert_eq!(counts.filter_map(Value::as_u64).sum::<u64>(), stored as u64);
    }
}

fn the_device_token_has_its_rights(farm: &Farm) {
    let token = read(&farm.site.folder.join("device-token")).trim().into();
    let device = Gateway { token, ..farm.site.gateway.clone() };
    assert_eq!(["north/vent", "south/vent"].map(|name| device.command(name, None).0), [200, 403]);
}

fn the_sinks_carry_on_through_the_remaining_hours(farm: &Farm) {
    farm.post_hour(LAST_HOUR + 1);
    wait_for_message(&farm.owner, "Firing Threshold/hot a");
    (LAST_HOUR + 2..HOURS).for_each(|hour| farm.post_hour(hour));
    for receiver in [&farm.owner, &farm.pager] {
        wait_for_message(receiver, "Resolved Threshold/hot a");
    }
    let [to_owner, to_pager] = [&farm.owner, &farm.pager].map(|receiver| in_brief(&receiver.events()));
    assert!(!to_owner.contains(&"Firing Pattern/silent b".into()), "it was acknowledged: {to_owner:?}");
    assert!(!to_pager.contains(&"Firing Threshold/hot a".into()), "the release had sent it: {to_pager:?}");
}

/// The unbroken run is what the release exported, and from there on this build's replay of all the readings.
fn differences_from_an_unbroken_run(farm: &Farm, past: &[Written]) -> Vec<String> {
    let time = |written: &Written| written.event["receivedAt"].as_i64().unwrap();
    let is_telemetry = |written: &&Written| written.topic == topics::TELEMETRY;
    let mut found = parse(&farm.export());
    let [stop, end] = [past, &found].map(|all| all.iter().filter(is_telemetry).map(time).max().unwrap());

    write(&farm.site.folder.join("readings.jsonl"), &farm.site.printed("export --data=data"));
    let replayed = parse(&farm.site.printed("run site.yaml --input=readings.jsonl --output=json --topic=*"));
    let released: BTreeSet<_> = past.iter().map(|written| &written.topic).collect();
    let later = replayed.iter().filter(|written| released.contains(&written.topic) && time(written) >= stop);
    let later = later.chain(found.iter().filter(is_telemetry)).filter(|written| !past.contains(written));
    let mut wanted = Vec::from_iter(past.iter().chain(later).cloned());

    // A replay ends at its last reading, and has neither counts of what was discarded nor a console's copy.
    for events in [&mut wanted, &mut found] {
        events.retain(|written| {
            ![topics::REJECTIONS, topics::IN_FORCE].contains(&&*written.topic) && time(written) < end
        });
    }
    differences(&wanted, &found)
}
