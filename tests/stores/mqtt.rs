use std::collections::BTreeSet;
use std::process::Stdio;

use swale_tests::{Mosquitto, eventually, reading};

use crate::{PASSWORD, SINK, post, site, wait_for_a_failure};

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn a_subscriber_gets_every_reading_through_a_restart_of_the_broker_and_a_node_picks_no_topic() {
    let mut mosquitto = Mosquitto::start("sink-mosquitto");
    let mut site = site(
        "mqtt-sink",
        &[(SINK, "{inputs: [{quantity: t}], mqtt: {topic: 'farm/{{ nodeId }}/{{ name }}'}}")],
    );
    site.mqtt_broker = Some(mosquitto.broker());
    let servers = site.start();
    // Its session keeps what comes while it is away.
    let collect = |mosquitto: &Mosquitto| {
        let mut subscriber = mosquitto.client("mosquitto_sub", "farm/#");
        let heard = subscriber
            .args(["-c", "-i", "app", "-F", "%t", "-W", "1"])
            .stderr(Stdio::null())
            .output()
            .unwrap();
        String::from_utf8(heard.stdout).unwrap().lines().map(String::from).collect::<Vec<_>>()
    };
    collect(&mosquitto);

    post(&site, 0..500);
    eventually("a first delivery", || (servers[SINK].metric("swale_events_in_total") > 0.0).then_some(()));
    mosquitto.restart(|| {
        post(&site, 500..1_000);
        site.post(&[reading("g", "a/#/+", 0.0, None)]);
        wait_for_a_failure(&servers[SINK]);
    });
    eventually("every delivery", || (servers[SINK].metric("swale_events_in_total") > 1_000.0).then_some(()));
    let mut heard = BTreeSet::new();
    eventually("every message", || {
        heard.extend(collect(&mosquitto));
        (heard.len() > 1_000).then_some(())
    });
    assert_eq!(
        heard,
        (0..1_000).map(|nth| format!("farm/n{nth}/t")).chain(["farm/a____/t".into()]).collect()
    );
    assert!(!servers[SINK].log().contains(PASSWORD));
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn a_broker_of_version_3_1_1_gets_the_readings() {
    let mut mosquitto = Mosquitto::start("old-sink-mosquitto");
    mosquitto.hide_version_5(&[]);
    let mut site =
        site("old-mqtt-sink", &[(SINK, "{inputs: [{quantity: t}], mqtt: {topic: 'farm/{{ nodeId }}'}}")]);
    site.mqtt_broker = Some(mosquitto.broker());
    let subscriber = |flags: &str| {
        mosquitto
            .client("mosquitto_sub", "farm/#")
            .args(["-c", "-i", "app"])
            .args(flags.split(' '))
            .output()
            .unwrap()
    };
    subscriber("-E");
    let _servers = site.start();
    post(&site, 0..3);
    let heard = String::from_utf8(subscriber("-F %t -C 3 -W 120").stdout).unwrap();
    assert_eq!(BTreeSet::from_iter(heard.lines()), ["farm/n0", "farm/n1", "farm/n2"].into());
}
