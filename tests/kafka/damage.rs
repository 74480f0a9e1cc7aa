//! Records and state that can't be used, and input that is gone.

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::{Offset, TopicPartitionList};
use serde_json::json;
use swale_tests::{block_on, column, reading};

use crate::{AVERAGE, site};

/// Where the group `foobar` goes.
const PARTITION: i32 = 2;

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_record_that_cannot_be_decoded_is_a_dead_letter_at_any_stage_and_the_partition_carries_on() {
    let site = site("undecodable", &[(AVERAGE, "{quantity: t, window: {size: 1s, grace: 1s}}")]);
    let _servers = site.start();
    let ids = ["Ingestion/site", "Splitter/site", AVERAGE];
    for id in ids {
        site.produce(&site.stage(id).inputs[0].topic, PARTITION, b"\xff", &b"\0\xfe".repeat(400_000));
    }
    site.post(&[reading("foobar", "a", 7.0, None)]);

    assert_eq!(column(&site.wait_for(site.output(AVERAGE), 1), "value"), json!([7.0]));
    let letters = site.read(&site.topic("dead_letter_event"));
    assert_eq!(column(&letters, "reason"), json!(vec!["Undecodable"; 3]));
    assert!(ids.iter().all(|id| letters.iter().any(|letter| letter.event()["source"] == *id)));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn state_in_a_newer_format_stops_the_engine_and_is_left_as_it_is() {
    let site = site("newer", &[]);
    let (id, topic) = ("Ingestion/site", &site.stage("Ingestion/site").state_topic);
    let first = site.engine(id);
    first.wait_until_ready();
    first.stop();
    site.produce(topic, PARTITION, b"\x02key", b"\x63value");

    let mut second = site.engine(id);
    assert_eq!(second.wait_for_exit().code(), Some(1));
    let message = format!("{topic}, partition 2: the state has format 99, and this program knows up to 1");
    assert!(second.log().contains(&message), "{}", second.log());
    assert_eq!(
        site.read(topic).iter().rfind(|record| record.partition == PARTITION).unwrap().text,
        "\x63value"
    );
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn input_lost_to_retention_is_reported_and_the_rest_is_read() {
    let site = site("retention", &[]);
    let mut servers = site.start();
    servers.remove("Ingestion/site").unwrap().stop();
    site.post(&[1.0, 2.0, 3.0].map(|value| reading("foobar", "a", value, None)));
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(&site.topic("sensor_telemetry_event"), PARTITION, Offset::Offset(2)).unwrap();
    let admin: AdminClient<DefaultClientContext> = site.client_config().create().unwrap();
    block_on(admin.delete_records(&before, &AdminOptions::new())).unwrap();

    let _ingestion = site.engine("Ingestion/site");
    assert_eq!(column(&site.wait_for(site.output("Splitter/site"), 1), "value"), json!([3.0]));
    let letters = site.read(&site.topic("dead_letter_event"));
    assert_eq!(column(&letters, "reason"), json!(["InputLost"]));
    assert!(letters[0].text.contains("partition 2: offsets 0 to 1 were deleted"), "{letters:?}");
}
