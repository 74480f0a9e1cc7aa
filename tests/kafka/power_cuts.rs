//! A lone broker loses the last records of some partitions, as when the power fails before they are on its disk.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{
    Brokers, FakeClock, PARTITIONS, Server, Site, Snapshot, block_on, column, eventually, reading,
};

const INGESTION: &str = "Ingestion/site";
const SPLITTER: &str = "Splitter/site";
const SUM: &str = "WindowedStatistic/sum";
/// Where the group `foobar` goes.
const PARTITION: i32 = 2;

/// A site with a broker of its own, whose readings count up.
struct Farm {
    brokers: Brokers,
    site: Site,
    servers: BTreeMap<String, Server>,
}

impl Farm {
    fn start(name: &str) -> Self {
        let brokers = Brokers::start(&format!("{name}-broker"), 1);
        // Each reading gives the sum of all so far, so one that is lost or repeated shows in the last result.
        let sum =
            "{quantity: t, statistic: Sum, groupBy: Group, window: {size: 1h, sliding: true, lateness: 0s}}";
        let site = Site::new(&brokers, name, &[(SUM, sum)]);
        Self { servers: site.start(), brokers, site }
    }

    fn post(&self, values: RangeInclusive<u8>) {
        values.for_each(|value| self.site.post(&[reading("foobar", "a", value.into(), None)]));
    }

    /// Posts readings, and waits until every stage has dealt with them.
    fn compute(&self, values: RangeInclusive<u8>) {
        self.post(values);
        self.site.wait_until_complete(SUM, Timestamp::now());
    }

    fn snapshot(&self, topic: &str) -> Snapshot {
        self.brokers.snapshot(topic, PARTITION)
    }

    fn telemetry(&self) -> String {
        self.site.topic("sensor_telemetry_event")
    }

    /// Kills everything, and starts the broker and the gateway again.
    fn cut_power(&mut self, snapshots: &[Snapshot]) {
        self.servers.clear();
        self.brokers.cut_power(snapshots);
        self.brokers.revive(0);
        self.servers.insert("gateway".into(), self.site.gateway());
        self.servers["gateway"].wait_until_ready();
    }

    fn start_engines(&mut self, ids: &[&str]) {
        self.servers.extend(ids.iter().map(|id| ((*id).into(), self.site.engine(id))));
    }

    /// The values on a resource's topic, once all that was posted has come through.
    fn values(&self, id: &str) -> Vec<u64> {
        self.site.wait_until_complete(SUM, Timestamp::now());
        let records = self.site.read(self.site.output(id));
        records.iter().map(|record| record.event()["value"].as_f64().unwrap() as u64).collect()
    }

    /// Each dead letter's source, and the topic that it says was lost.
    fn losses(&self) -> Vec<(String, String)> {
        let letters = self.site.read(&self.site.topic("dead_letter_event"));
        assert_eq!(column(&letters, "reason"), json!(vec!["InputLost"; letters.len()]));
        let loss = |letter: serde_json::Value| {
            let (topic, _) = letter["message"].as_str()?.split_once(", partition 2: Kafka has lost")?;
            Some((letter["source"].as_str()?.into(), topic.into()))
        };
        let mut losses: Vec<_> = letters.iter().map(|letter| loss(letter.event()).unwrap()).collect();
        losses.sort();
        losses
    }
}

fn up_to(last: u64) -> Vec<u64> {
    (1..=last).collect()
}

fn sums_up_to(last: u64) -> Vec<u64> {
    (1..=last).map(|value| value * (value + 1) / 2).collect()
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_lost_input_tail_is_reported_and_every_new_record_is_taken_once() {
    let mut farm = Farm::start("input-tail");
    let lost = (INGESTION.to_owned(), farm.telemetry());
    // The new records fill the lost offsets before the engines start, or only some of them.
    for (round, [kept, read, before_start, last]) in
        [[3, 8, 15, 15], [18, 30, 32, 45]].into_iter().enumerate()
    {
        farm.compute(if round == 0 { 1 } else { 16 }..=kept);
        let snapshot = farm.snapshot(&farm.telemetry());
        farm.compute(kept + 1..=read);
        farm.cut_power(&[snapshot]);
        farm.post(read + 1..=before_start);
        farm.start_engines(&[INGESTION, SPLITTER, SUM]);
        farm.servers[INGESTION].wait_until_ready();
        farm.post(before_start + 1..=last);
        assert_eq!(farm.values(INGESTION), up_to(last.into()));
        assert_eq!(farm.losses(), vec![lost.clone(); round + 1]);
    }

    // An engine on another machine runs on through the broker's power cut.
    let snapshot = farm.snapshot(&farm.telemetry());
    farm.compute(46..=48);
    farm.servers[INGESTION].signal("STOP");
    farm.brokers.cut_power(&[snapshot]);
    farm.brokers.revive(0);
    farm.servers.remove("gateway");
    farm.servers.insert("gateway".into(), farm.site.gateway());
    farm.servers["gateway"].wait_until_ready();
    farm.post(49..=55);
    farm.servers[INGESTION].signal("CONT");
    assert_eq!(farm.values(SUM), sums_up_to(55));
    assert_eq!(farm.losses(), vec![lost; 3]);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn after_a_lost_input_tail_new_records_are_taken_though_the_clock_is_in_the_past() {
    let mut farm = Farm::start("input-tail-past");
    let clock = FakeClock::new("input-tail-past");
    let mut last = 0;
    // Fewer records are lost than have a fingerprint, and then more.
    for lost in [2, 9] {
        farm.compute(last + 1..=last + 3);
        let snapshot = farm.snapshot(&farm.telemetry());
        farm.compute(last + 4..=last + 3 + lost);
        clock.set_ahead(-1_800);
        farm.site.clock = Some(clock.clone());
        farm.cut_power(&[snapshot]);
        farm.post(last + 4 + lost..=last + 15 + lost);
        farm.start_engines(&[INGESTION, SPLITTER, SUM]);
        last += 15 + lost;
        farm.site.wait_for(farm.site.output(SUM), last.into());
        clock.set_ahead(0);
        assert_eq!(farm.values(INGESTION), up_to(last.into()));
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_lost_state_tail_is_reported_and_computed_again_with_nothing_repeated() {
    let mut farm = Farm::start("state-tail");
    farm.compute(1..=3);
    let topics = [INGESTION, SPLITTER, SUM].map(|id| farm.site.stage(id).state_topic.to_string());
    let snapshots = topics.each_ref().map(|topic| farm.snapshot(topic));
    farm.compute(4..=8);
    farm.cut_power(&snapshots);
    farm.post(9..=12);
    farm.start_engines(&[INGESTION, SPLITTER, SUM]);
    assert_eq!((farm.values(INGESTION), farm.values(SUM)), (up_to(12), sums_up_to(12)));
    let expected: Vec<_> = [INGESTION, SPLITTER, SUM].map(String::from).into_iter().zip(topics).collect();
    assert_eq!(farm.losses(), expected);

    // The group's offsets are lost with the state, so only the outputs show it.
    let offsets = [0, 1].map(|partition| farm.brokers.snapshot("__consumer_offsets", partition));
    let snapshots: Vec<_> = offsets.into_iter().chain([farm.snapshot(&expected[2].1)]).collect();
    farm.compute(13..=15);
    farm.cut_power(&snapshots);
    farm.post(16..=18);
    farm.start_engines(&[INGESTION, SPLITTER, SUM]);
    assert_eq!(farm.values(SUM), sums_up_to(18));
    assert_eq!(farm.losses(), [&expected[..], &expected[2..]].concat());
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_engine_that_is_killed_while_it_computes_lost_state_again_repeats_no_dead_letter() {
    const LATE: usize = 5_000;
    let mut farm = Farm::start("state-tail-killed");
    farm.compute(1..=1);
    let (snapshot, topic) =
        (farm.snapshot(&farm.site.stage(SUM).state_topic), farm.site.topic("dead_letter_event"));
    let old = Some(Timestamp::now().0 - 60_000);
    farm.site.post(&Vec::from_iter((0..LATE).map(|value| reading("foobar", "a", value as f64, old))));
    farm.site.wait_for(&topic, LATE);
    farm.cut_power(&[snapshot]);
    let mut letters = farm.site.reader(&topic);
    letters.records();
    farm.start_engines(&[SUM]);
    eventually("the report of the loss", || (letters.records().len() > LATE).then_some(()));
    farm.servers.remove(SUM);
    farm.start_engines(&[INGESTION, SPLITTER, SUM]);
    farm.compute(2..=2);
    assert_eq!(letters.events().iter().filter(|letter| letter["reason"] == "Late").count(), LATE);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_commit_whose_marker_is_lost_still_counts() {
    let mut farm = Farm::start("lost-marker");
    farm.compute(1..=3);
    // Kafka writes a commit's markers after it has answered, so the stages stop one by one, and the broker goes last.
    let stages = [SUM, SPLITTER, INGESTION];
    stages.iter().for_each(|id| farm.servers.remove(*id).unwrap().stop());
    farm.brokers.kill(0);
    let topics = stages.map(|id| [farm.site.stage(id).state_topic.as_str(), farm.site.output(id)]);
    let unmarked = topics.as_flattened().iter().map(|topic| farm.snapshot(topic).without_last_batches(1));
    farm.cut_power(&unmarked.collect::<Vec<_>>());
    farm.start_engines(&stages);
    // With no new reading, whose commit would mark the outputs.
    farm.site.wait_for(farm.site.output(SUM), 3);
    farm.post(4..=6);
    assert_eq!((farm.values(SUM), farm.losses()), (sums_up_to(6), vec![]));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_commit_whose_marker_is_lost_is_read_though_its_stage_never_runs_again() {
    let mut farm = Farm::start("deleted-writer");
    farm.compute(1..=3);
    farm.servers.remove(SUM).unwrap().stop();
    farm.brokers.kill(0);
    let results = farm.site.output(SUM).to_owned();
    let unmarked = farm.snapshot(&results).without_last_batches(1);
    // The other engines run on, and may both find it.
    farm.brokers.cut_power(&[unmarked]);
    farm.brokers.revive(0);
    assert_eq!(column(&farm.site.wait_for(&results, 3), "value"), json!([1.0, 3.0, 6.0]));
    let has_repaired = |id: &&str| farm.servers[*id].log().contains("Kafka has skipped a marker");
    assert!([INGESTION, SPLITTER].iter().any(has_repaired));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_lost_output_tail_is_reported_by_its_writer_and_its_reader_and_both_go_on() {
    let mut farm = Farm::start("output-tail");
    farm.compute(1..=3);
    let [measurements, results] = [INGESTION, SUM].map(|id| farm.site.output(id).to_owned());
    let snapshots = [farm.snapshot(&measurements), farm.snapshot(&results)];
    farm.compute(4..=8);
    farm.cut_power(&snapshots);
    farm.post(9..=30);
    farm.start_engines(&[INGESTION]);
    eventually("the lost offsets to be filled", || (farm.site.read(&measurements).len() == 25).then_some(()));
    farm.start_engines(&[SPLITTER, SUM]);

    assert_eq!(farm.values(SPLITTER), up_to(30));
    assert_eq!(farm.values(SUM), [&sums_up_to(3), &sums_up_to(30)[8..]].concat());
    let expected = [(INGESTION, &measurements), (SPLITTER, &measurements), (SUM, &results)];
    assert_eq!(farm.losses(), expected.map(|(id, topic)| (id.to_owned(), topic.clone())));
}

/// Without `syncAll` the bundled broker syncs events alone, so a power cut takes the last seconds of everything else.
#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn with_events_synced_a_power_cut_loses_no_reading() {
    let mut farm = Farm::start("synced-events");
    let stages = [INGESTION, SPLITTER, SUM];
    farm.compute(1..=3);
    let states = stages.map(|id| (farm.site.stage(id).state_topic.to_string(), PARTITIONS));
    let internal = ["__consumer_offsets", "__transaction_state"].map(|topic| (topic.to_owned(), 2));
    let partitions =
        states.iter().chain(&internal).flat_map(|(topic, count)| (0..*count).map(move |nth| (topic, nth)));
    let snapshots: Vec<_> = partitions.map(|(topic, nth)| farm.brokers.snapshot(topic, nth)).collect();
    farm.compute(4..=8);
    farm.post(9..=12);
    farm.cut_power(&snapshots);
    farm.start_engines(&stages);
    farm.post(13..=15);
    // What was being committed at the cut may come twice.
    let distinct = |id| farm.values(id).into_iter().collect::<BTreeSet<_>>();
    assert_eq!(distinct(SPLITTER), up_to(15).into_iter().collect());
    assert_eq!(farm.values(SUM)[..8], sums_up_to(8));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn sync_is_turned_on_for_old_and_new_topics_of_events_and_their_other_settings_stay() {
    let mut site = crate::site("sync", &[]);
    site.sync = true;
    site.apply(&[(SUM, "{quantity: t, statistic: Sum, window: {size: 1h}}")]);
    let admin: AdminClient<DefaultClientContext> = site.client_config().create().unwrap();
    let setting = |topic: &str, name: &str| {
        let described =
            block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &AdminOptions::new()));
        described.unwrap()[0].as_ref().unwrap().get(name)?.value.clone()
    };
    for topic in [&site.topic("sensor_telemetry_event"), site.output(SUM)] {
        eventually("the setting", || (setting(topic, "flush.messages")? == "1").then_some(()));
        assert_eq!(setting(topic, "retention.ms").unwrap(), "86400000");
    }
    assert_ne!(setting(&site.stage(SPLITTER).state_topic, "flush.messages").unwrap(), "1");
}
