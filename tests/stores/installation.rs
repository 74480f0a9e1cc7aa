//! One site on either one machine or Kafka, for the tests that must hold on both.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use swale_tests::{Console, DataSite, FakeClock, Gateway, Mosquitto, Server, Site, program};

enum Place {
    OneMachine(DataSite),
    Kafka(Box<Site>),
}

pub(crate) struct Installation {
    place: Place,
    /// By `Kind/name` on Kafka. Dropping one kills it.
    pub(crate) servers: BTreeMap<String, Server>,
    pub(crate) console: Console,
    pub(crate) gateway: Gateway,
    token_file: PathBuf,
}

impl Installation {
    pub(crate) fn new(name: &str, is_on_kafka: bool, resources: &[(&str, &str)]) -> Self {
        let (gateway, place) = if is_on_kafka {
            let site = crate::site(name, resources);
            (site.door(), Place::Kafka(Box::new(site)))
        } else {
            let mut site = DataSite::new(&format!("{name}-one-machine"), resources);
            site.flags.extend(["--command-tokens=command".into(), "--read-tokens=read".into()]);
            (site.gateway.clone(), Place::OneMachine(site))
        };
        let console = Console { url: String::new(), token: String::new() };
        let mut all = Self { place, servers: BTreeMap::new(), console, gateway, token_file: PathBuf::new() };
        all.set_secret("read", "token", "read");
        all.token_file = all.set_secret("command", "night", "night-secret").join("night");
        all
    }

    pub(crate) fn set_secret(&self, name: &str, key: &str, value: &str) -> PathBuf {
        match &self.place {
            Place::Kafka(site) => site.set_secret(name, key, value),
            Place::OneMachine(site) => {
                let folder = site.folder.join(name);
                fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(key), value)).unwrap();
                folder
            }
        }
    }

    pub(crate) fn start(&mut self, mosquitto: Option<&Mosquitto>) {
        let url = match &self.place {
            Place::Kafka(site) => {
                let (server, console) = site.console(&[]);
                self.servers = site.start();
                self.servers.insert("console".into(), server);
                let client = mosquitto.map(|broker| site.mqtt_gateway(broker, "one", json!({"mqtt": {}})));
                self.servers.extend(client.map(|server| ("mqtt".into(), server)));
                console.url
            }
            Place::OneMachine(site) => {
                let broker = mosquitto.map(|broker| format!("--mqtt-broker={}", broker.broker()));
                let server = site.start_with(|command| {
                    command.args(broker);
                });
                self.servers.insert("site".into(), server);
                site.console.url.clone()
            }
        };
        self.console = Console { url, token: "night-secret".into() };
        self.console.wait_until_caught_up();
    }

    /// Starts the stages, and on Kafka doesn't wait for them, since a Sink with an alarm that fails is not ready.
    pub(crate) fn start_stages(&mut self) {
        match &self.place {
            Place::Kafka(site) => {
                self.servers = site.ids().iter().map(|id| (id.clone(), site.engine(id))).collect()
            }
            Place::OneMachine(_) => self.start(None),
        }
    }

    /// Starts a site that was first started so many days ago, took these readings, and has been off since.
    pub(crate) fn start_after_outage(&mut self, days: i64, readings: &[Value]) {
        match &mut self.place {
            Place::Kafka(site) => {
                for id in site.ids().iter().filter(|id| id.starts_with("Report/")) {
                    site.set_start_time(id, Some(Timestamp::now() - days * 86_400_000));
                }
                let gateway = site.gateway();
                gateway.wait_until_ready();
                site.post(readings);
            }
            Place::OneMachine(site) => {
                let clock = FakeClock::new("outage");
                clock.set_ahead(-days * 86_400);
                let _running = site.start_with(|command| clock.give_to(command));
                site.gateway.post(readings);
            }
        }
        self.start(None);
    }

    /// Does what retention would. Says whether it could, as it can on Kafka.
    pub(crate) fn delete_readings(&self) -> bool {
        let Place::Kafka(site) = &self.place else { return false };
        site.delete_all_records(&site.topic(topics::MEASUREMENTS));
        true
    }

    /// With SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.servers.clear();
    }

    pub(crate) fn post(&self, events: &[Value]) {
        self.gateway.post(events);
    }

    /// Runs a subcommand against the console, as the person whose token is named `night`. Gives all that it prints.
    #[track_caller]
    pub(crate) fn swale(&self, arguments: &str) -> String {
        let mut swale = program("swale");
        swale
            .args(arguments.split(' '))
            .args(["--from", &self.console.url, "--token-file"])
            .arg(&self.token_file);
        let output = swale.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{arguments}: {printed}");
        printed
    }
}
