//! One round's site: its servers, the repairs that they are due, and the check at the end.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use swale_tests::every_kind::{self, INGESTION, OVERALL};
use swale_tests::{Brokers, Chart, FakeClock, Fleet, Mosquitto, Record, Server, Site, Snapshot, eventually};

pub(crate) const GATEWAYS: [&str; 2] = [HTTP_GATEWAY, MQTT_GATEWAY];
pub(crate) const POOLS: [&str; 2] = ["pool/p", "pool/q"];
const HTTP_GATEWAY: &str = "gateway/http";
const MQTT_GATEWAY: &str = "gateway/mqtt";
const MQTT_TOPIC: &str = "farm/telemetry";
/// One batch in so many goes over MQTT.
const MQTT_SHARE: u64 = 10;
const READINGS_A_SECOND: u64 = 200;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repair {
    /// Starts as many replicas as are missing.
    Start(&'static str),
    Thaw(&'static str),
}

pub(crate) struct Farm {
    pub(crate) site: Site,
    pub(crate) gateway_clock: FakeClock,
    /// The receive times of those results of [`OVERALL`] that a power cut may have taken.
    pub(crate) lost_results: Vec<RangeInclusive<i64>>,
    fleet: Fleet,
    /// Each server's replicas, and how many it should have.
    servers: BTreeMap<&'static str, (Vec<Server>, usize)>,
    repairs: Vec<(Instant, Repair)>,
    mqtt_settings: Value,
    mosquitto: Arc<Mutex<Mosquitto>>,
    pub(crate) brokers: Brokers,
}

impl Farm {
    pub(crate) fn start(seed: u64) -> Self {
        let chart = Chart::render(&json!({
            "mosquitto": {"enabled": true}, "gateway": {"mqtt": {"subscriptions": [{"topic": MQTT_TOPIC}]}},
        }));
        // As docs/guides/kafka.md asks of a lone broker.
        let brokers = Brokers::start_with("soak-broker", 1, "", "controlled.shutdown.enable=false", &[]);
        let mosquitto = Mosquitto::of_chart("soak-mosquitto", &chart);
        let (mut site, gateway_clock) = (every_kind::site(&brokers, "soak"), FakeClock::new("soak"));
        let (mqtt_settings, mut servers) = (chart.mqtt_gateway(), BTreeMap::new());
        // Every other round starts with all in one pool.
        if seed.is_multiple_of(2) {
            site.pool_all(pool_name(POOLS[0]));
        }
        POOLS.iter().for_each(|pool| site.publish_pool(pool_name(pool)));
        for id in [vec![INGESTION], every_kind::after_ingestion(), GATEWAYS.into(), POOLS.into()].concat() {
            let count = usize::from(GATEWAYS.contains(&id) || POOLS.contains(&id) || site.host(id) == id);
            let replicas =
                (0..count).map(|_| launch(&mut site, id, &gateway_clock, &mosquitto, &mqtt_settings));
            servers.insert(id, (replicas.collect(), count));
        }
        servers.values().flat_map(|(replicas, _)| replicas).for_each(Server::wait_until_ready);

        let mosquitto = Arc::new(Mutex::new(mosquitto));
        let (publisher, mut batches) = (mosquitto.clone(), 0);
        let fleet = Fleet::start_with(site.door(), READINGS_A_SECOND, seed, move |gateway, body| {
            batches += 1;
            if batches % MQTT_SHARE != 0 {
                return gateway.accepts(body);
            }
            let mut client = publisher.lock().unwrap().client("mosquitto_pub", MQTT_TOPIC);
            // One argument holds 128 KiB at most.
            body.len() < 100_000 && client.args(["-m", body]).output().unwrap().status.success()
        });
        let (lost_results, repairs) = (vec![], vec![]);
        Self { site, gateway_clock, lost_results, fleet, servers, repairs, mqtt_settings, mosquitto, brokers }
    }

    pub(crate) fn mosquitto(&self) -> MutexGuard<'_, Mosquitto> {
        self.mosquitto.lock().unwrap()
    }

    pub(crate) fn replicas(&self, id: &str) -> &[Server] {
        &self.servers[id].0
    }

    /// Ends the oldest replica, if one is running, and starts another after the `pause`.
    pub(crate) fn end_replica(&mut self, id: &'static str, signal: &str, pause: Duration) {
        let (replicas, _) = self.servers.get_mut(id).unwrap();
        if !replicas.is_empty() {
            let mut replica = replicas.remove(0);
            replica.signal(signal);
            if signal != "KILL" {
                replica.signal("CONT");
            }
            replica.wait_for_exit();
        }
        self.repair_after(pause, Repair::Start(id));
    }

    pub(crate) fn scale(&mut self, id: &'static str, count: usize) {
        self.servers.get_mut(id).unwrap().1 = count;
        while self.replicas(id).len() > count {
            self.end_replica(id, "TERM", Duration::ZERO);
        }
        self.make(Repair::Start(id));
    }

    /// The server that runs a resource: one of [`POOLS`], or its own.
    pub(crate) fn host(&self, id: &'static str) -> &'static str {
        POOLS.into_iter().find(|pool| self.site.host(id) == *pool).unwrap_or(id)
    }

    /// Moves a resource to one of [`POOLS`], or to pods of its own. Its old pool may be frozen or dead just then.
    pub(crate) fn move_resource(&mut self, id: &'static str, pool: Option<&str>) {
        self.scale(id, 0);
        self.site.move_to(id, pool.map(pool_name));
        self.scale(id, usize::from(pool.is_none()));
    }

    pub(crate) fn repair_after(&mut self, pause: Duration, repair: Repair) {
        self.repairs.push((Instant::now() + pause, repair));
    }

    /// Also checks that no server has ended by itself.
    pub(crate) fn make_due_repairs(&mut self) {
        self.servers
            .values_mut()
            .flat_map(|(replicas, _)| replicas)
            .for_each(|replica| replica.assert_running());
        let due: Vec<_> = self.repairs.extract_if(.., |(time, _)| *time <= Instant::now()).collect();
        due.into_iter().for_each(|(_, repair)| self.make(repair));
    }

    pub(crate) fn make_all_repairs(&mut self) {
        self.repairs.iter_mut().for_each(|(time, _)| *time = Instant::now());
        self.make_due_repairs();
    }

    fn make(&mut self, repair: Repair) {
        match repair {
            Repair::Thaw(id) => self.replicas(id).iter().for_each(|replica| replica.signal("CONT")),
            Repair::Start(id) => {
                let ((replicas, count), mosquitto) =
                    (self.servers.get_mut(id).unwrap(), self.mosquitto.lock().unwrap());
                while replicas.len() < *count {
                    replicas.push(launch(
                        &mut self.site,
                        id,
                        &self.gateway_clock,
                        &mosquitto,
                        &self.mqtt_settings,
                    ));
                }
            }
        }
    }

    /// Takes the broker back to the `snapshots`. A reading that is lost before any stage has read it can't be had
    /// again, so where the telemetry topic `loses_readings`, Ingestion first reads all that was acknowledged.
    pub(crate) fn cut_power(&mut self, snapshots: &[Snapshot], loses_readings: bool, of_every_server: bool) {
        let pause = loses_readings.then(|| self.fleet.pause());
        if loses_readings {
            self.site.wait_for(self.site.output(INGESTION), self.fleet.acknowledged() as usize);
        }
        for (id, (replicas, _)) in &mut self.servers {
            // A gateway whose records are lost exits, for Kubernetes to start it again.
            if of_every_server || loses_readings && GATEWAYS.contains(id) {
                replicas.clear();
            }
        }
        self.brokers.cut_power(snapshots);
        drop(pause);
        self.brokers.revive(0);
        let ids: Vec<_> = self.servers.keys().copied().collect();
        ids.into_iter().for_each(|id| self.make(Repair::Start(id)));
    }

    /// Waits for a stage's dead letter about the lost tail of `topic`.
    pub(crate) fn wait_for_report(&self, id: &str, topic: &str, since: Timestamp) {
        let mut letters = self.site.reader(&self.site.topic(topics::DEAD_LETTERS));
        let is_report = |letter: &Record| {
            is_input_lost(letter)
                && letter.timestamp >= since.0
                && letter.event()["source"] == id
                && letter.event()["message"].as_str().unwrap().starts_with(topic)
        };
        eventually(&format!("{id} to report the loss on {topic}"), || {
            letters.records().iter().any(is_report).then_some(())
        });
    }

    /// Gives the number of readings.
    pub(crate) fn stop_and_check(mut self) -> usize {
        self.make_all_repairs();
        let (site, acknowledged) = (&self.site, self.fleet.stop());
        site.wait_for(site.output(INGESTION), acknowledged);
        site.wait_until_complete(INGESTION, Timestamp::now());
        let measurements = site.read(site.output(INGESTION));
        Fleet::check(&measurements, acknowledged);
        let outputs = every_kind::check_against_replay(site, measurements, |topic, record| {
            let was_cut = |times: &RangeInclusive<i64>| times.contains(&record.timestamp);
            is_input_lost(record) || topic == site.output(OVERALL) && self.lost_results.iter().any(was_cut)
        });
        println!("outputs: {outputs:?}");
        assert!(outputs[every_kind::BY_GROUP] > 0, "there were no results to compare");
        acknowledged
    }
}

fn launch(site: &mut Site, id: &str, clock: &FakeClock, mosquitto: &Mosquitto, settings: &Value) -> Server {
    site.clock = GATEWAYS.contains(&id).then(|| clock.clone());
    match id {
        HTTP_GATEWAY => site.gateway(),
        MQTT_GATEWAY => site.mqtt_gateway(mosquitto, "farm-swale-gateway-mqtt-0", settings.clone()),
        _ => site.server(id),
    }
}

fn pool_name(host: &str) -> &str {
    host.trim_start_matches("pool/")
}

fn is_input_lost(record: &Record) -> bool {
    record.text.contains(r#""reason":"InputLost""#)
}
