//! A lone broker stays within its volume.

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use swale_tests::{Brokers, Site, block_on, eventually};

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn topics_that_exist_lose_their_limit_of_age_and_the_largest_is_cut_to_fit_the_volume() {
    // As the chart has them, but for the checks, which come sooner.
    let properties = "log.retention.check.interval.ms=200\nlog.initial.task.delay.ms=0\nlog.segment.delete.delay.ms=30000\n\
        metadata.log.segment.bytes=16777216\nmetadata.max.retention.bytes=33554432";
    let brokers = Brokers::start_with("volume-broker", 1, "", properties, &[]);
    let mut site = Site::new(&brokers, "volume", &[]);
    let (readings, alerts) = (site.topic("sensor_telemetry_event"), site.topic("alert_event"));
    site.volume = Some(16 << 20);
    site.apply(&[]);
    let admin: AdminClient<DefaultClientContext> = site.client_config().create().unwrap();
    let setting = |name: &str| {
        let described =
            block_on(admin.describe_configs([&ResourceSpecifier::Topic(&readings)], &AdminOptions::new()));
        described.unwrap()[0].as_ref().unwrap().get(name)?.value.clone()
    };
    for (name, value) in [("retention.ms", "-1"), ("segment.bytes", "1048576")] {
        eventually(name, || (setting(name)? == value).then_some(()));
    }

    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || Vec::from_iter((0..100 << 10).map(|_| random.u8(..)));
    site.produce(&alerts, 0, b"g", b"{}");
    let consumer: BaseConsumer = site.client_config().create().unwrap();
    let kept = |topic: &str| {
        let (first, end) = consumer.fetch_watermarks(topic, 0, std::time::Duration::from_secs(10)).unwrap();
        end - first
    };
    // Each round is 2 MiB, and the room is 12.
    for _ in 0..12 {
        site.produce_all(&readings, (0..20).map(|_| (0, b"g".to_vec(), noise())));
        site.apply(&[]);
    }
    eventually("the oldest readings to go", || (kept(&readings) <= 123).then_some(()));
    assert!(kept(&readings) > 20, "{}", kept(&readings));
    assert_eq!(kept(&alerts), 1);
}
