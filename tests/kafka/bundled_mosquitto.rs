//! What the bundled Mosquitto keeps for a gateway that is away, and whom it lets in. The chart's own scripts run it.

use std::fs;
use std::process::Command;

use serde_json::json;
use swale_tests::{Chart, Mosquitto, eventually, program};

const COPIES: &str = "$swale/qos1/farm/#";

fn start(name: &str) -> Mosquitto {
    let mqtt = json!({"subscriptions": [{"topic": "farm/{group}/{node}"}]});
    Mosquitto::of_chart(
        name,
        &Chart::render(&json!({"mosquitto": {"enabled": true}, "gateway": {"mqtt": mqtt}})),
    )
}

/// Connects with a session like the gateway's, and gives what it gets.
fn as_gateway(mosquitto: &Mosquitto, flags: &str) -> String {
    let mut subscriber = mosquitto.client("mosquitto_sub", COPIES);
    let output = subscriber.args(["-c", "-i", "gateway"]).args(flags.split(' ')).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Gives the new token's user, and the token.
fn create_token(mosquitto: &Mosquitto, node: &str) -> (String, String) {
    let mut swale = program("swale");
    swale.args(["token", "create", "--tokens=tokens", "--group=north", "--each", "--node", node]);
    let line = String::from_utf8(swale.current_dir(&mosquitto.folder).output().unwrap().stdout).unwrap();
    let fields = Vec::from_iter(line.split('\t'));
    (fields[0].into(), fields[1].into())
}

fn wait_until_admitted(mosquitto: &Mosquitto, (user, token): &(String, String)) {
    eventually("the broker to know the token", || mosquitto.admits(user, token).then_some(()));
}

/// Waits for so many rounds of the broker's figures, which are two seconds apart.
fn wait_for_rounds(mosquitto: &Mosquitto, rounds: usize) {
    let mut clock = mosquitto.client("mosquitto_sub", "$SYS/broker/uptime");
    assert!(clock.args(["-R", "-C", &rounds.to_string(), "-W", "100"]).output().unwrap().status.success());
}

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn a_token_with_a_colon_counts_only_whole() {
    let mosquitto = start("colon-mosquitto");
    fs::write(mosquitto.folder.join("tokens/logger"), "abc:def\n").unwrap();
    eventually("the token to count", || {
        assert!(!mosquitto.admits("logger", "abc"));
        mosquitto.admits("logger", "abc:def").then_some(())
    });
}

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn what_it_cannot_hand_on_is_saved_at_once_and_outlasts_a_kill_and_idle_it_writes_nothing() {
    let mut mosquitto = start("saving-mosquitto");
    as_gateway(&mosquitto, "-E");
    for reading in ["first-reading", "second-reading"] {
        mosquitto.publish("farm/north/a", "-s", reading);
        mosquitto.wait_for_copies();
        // The first round sets off the save, and the second comes after it. One more allows for a busy machine.
        wait_for_rounds(&mosquitto, 3);
        assert!(mosquitto.has_saved(reading));
    }
    mosquitto.crash();
    assert_eq!(as_gateway(&mosquitto, "-C 2 -W 60"), "first-reading\nsecond-reading\n");

    // Within a minute all has been saved, and a timer would go on from there.
    wait_for_rounds(&mosquitto, 35);
    let saves = mosquitto.saves();
    wait_for_rounds(&mosquitto, 35);
    assert!(saves > 0 && mosquitto.saves() == saves, "{saves}, then {}", mosquitto.saves());
}

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn a_change_of_tokens_drops_nothing_for_a_gateway_that_is_away() {
    let mut mosquitto = start("reload-mosquitto");
    as_gateway(&mosquitto, "-E");
    let send = |mosquitto: &Mosquitto, reading: &str| mosquitto.publish("farm/north/a", "-s", reading);

    // Its session has been restored from the disk.
    mosquitto.restart(|| {});
    let device = create_token(&mosquitto, "a");
    wait_until_admitted(&mosquitto, &device);
    send(&mosquitto, "1");
    mosquitto.wait_for_copies();

    // So has the copier's, which is not back yet.
    let mut late = None;
    mosquitto.restart_with_late_copies(|mosquitto| {
        late = Some(create_token(mosquitto, "b"));
        wait_for_rounds(mosquitto, 3);
        send(mosquitto, "2");
    });
    wait_until_admitted(&mosquitto, &late.unwrap());
    assert_eq!(as_gateway(&mosquitto, "-C 2 -W 60"), "1\n2\n");

    // Its own token is rotated, and a device publishes before it has the new one.
    let file = mosquitto.folder.join("tokens/token");
    let old = fs::read_to_string(&file).unwrap();
    fs::write(&file, "next").unwrap();
    wait_until_admitted(&mosquitto, &("token".into(), "next".into()));
    let as_device = |program: &str, flags: &str| {
        let mut client = Command::new(program);
        client.args(["-h", "127.0.0.1", "-p", &mosquitto.port.to_string(), "-u", &device.0, "-P", &device.1]);
        client.args(flags.split(' ')).output().unwrap()
    };
    // The wait lets the copy be made, which the device must not see.
    let asked = as_device("mosquitto_rr", "-q 1 -t farm/north/a -m 3 -e $swale/qos1/farm/north/a -W 3");
    assert_eq!(asked.stdout, b"");
    fs::write(&file, &old).unwrap();
    wait_until_admitted(&mosquitto, &("token".into(), old));
    send(&mosquitto, "4");
    // A client that stops at a count may leave its last message unacknowledged.
    let rest = as_gateway(&mosquitto, "-W 5");
    assert!(rest.ends_with("3\n4\n"), "{rest}");

    // Nor does the device get the copies that wait in the gateway's session.
    send(&mosquitto, "5");
    mosquitto.wait_for_copies();
    assert_eq!(as_device("mosquitto_sub", "-c -i gateway -q 1 -t x -W 3").stdout, b"");
}
