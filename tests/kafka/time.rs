//! Time on Kafka: through silence, down chains, and never past a stage that lags.

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{column, reading};

use crate::{AVERAGE, site};

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn one_reading_and_then_silence_gives_a_result_though_three_partitions_never_had_data() {
    let site = site("silence", &[(AVERAGE, "{quantity: t, window: {size: 2s, grace: 1s}, copyTo: mine}")]);
    let _servers = site.start();
    let before = Timestamp::now().0;
    site.post(&[reading("foobar", "pi-1", 21.5, None)]);

    let results = site.wait_for(site.output(AVERAGE), 1);
    assert_eq!(column(&results, "value"), json!([21.5]));
    let (result, end) = (&results[0], results[0].event()["window"]["end"].as_i64().unwrap());
    assert_eq!((result.partition, &result.key, result.timestamp), (0, &None, end + 1_000));
    for copy in
        ["windowed_average_t_measurement_value_event", "windowed_average_measurement_value_event", "mine"]
    {
        assert_eq!(site.wait_for(&site.topic(copy), 1), results);
    }
    // Java's murmur2 of "foobar" is -790332482, which makes partition 2 of 4.
    for topic in [
        "sensor_telemetry_event",
        "sensor_telemetry_measurement_event",
        "sensor_telemetry_t_measurement_event",
    ] {
        let [record] = &site.read(&site.topic(topic))[..] else {
            panic!("{topic} holds more than the event")
        };
        assert_eq!((record.partition, record.key.as_deref()), (2, Some("foobar")));
        assert!(record.event()["receivedAt"] == record.timestamp && record.timestamp >= before);
    }
}
