//! The built engines, run from their configurations as JSON, with a webhook for their Sinks.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};
use swale_tests::{Process, eventually, program, scratch};

use super::dump::{Broker, GroupOffset, Record, is_state};
use super::readings::{HOUR, START};
use super::receiver::Receiver;

/// Stands for a topic in the records of what the webhook was sent.
pub(super) const WEBHOOK: &str = "(webhook)";
/// The last window has closed by then. Only renewals of commands come later, and go on up to the wall clock.
pub(super) const END: i64 = START + 72 * HOUR;

/// The configurations that this build's operator would make of a manifest.
pub(super) fn plan(manifest: &str) -> Vec<Value> {
    let decode = |document| swale_crds::Resource::decode(&Value::deserialize(document).unwrap()).unwrap();
    let resources: Vec<_> = serde_yaml::Deserializer::from_str(manifest).map(decode).collect();
    let configure = |planned: swale_crds::Planned| {
        let mut configuration = json!(planned.outcome.unwrap());
        configuration["startTime"] = json!(START);
        configuration
    };
    swale_crds::plan(&resources, "").into_iter().map(configure).collect()
}

/// `Kind/name`.
pub(super) fn id(configuration: &Value) -> String {
    ["kind", "name"].map(|part| configuration["id"][part].as_str().unwrap()).join("/")
}

fn inputs(configuration: &Value) -> Vec<&str> {
    let inputs = configuration["inputs"].as_array().unwrap();
    inputs.iter().map(|input| input["topic"].as_str().unwrap()).collect()
}

pub(super) fn topics(configurations: &[Value]) -> BTreeSet<String> {
    let mut topics = BTreeSet::from(["swale_plan", "command_report_event"]);
    for configuration in configurations {
        let routes =
            configuration["routes"].as_array().unwrap().iter().flat_map(|route| route.as_array().unwrap());
        let others = ["noticeTopic", "deadLetterTopic", "stateTopic"].map(|field| &configuration[field]);
        topics.extend(routes.chain(others).filter_map(Value::as_str).chain(inputs(configuration)));
    }
    topics.into_iter().map(String::from).collect()
}

pub(super) struct Engines<'a> {
    broker: &'a Broker,
    configurations: &'a [Value],
    /// One for each configuration, or one for a pool of all.
    processes: Vec<Process>,
    pager: Receiver,
}

impl<'a> Engines<'a> {
    /// `prepare` may change each engine's command.
    pub(super) fn start(
        name: &str,
        broker: &'a Broker,
        configurations: &'a [Value],
        prepare: impl Fn(&mut Command),
    ) -> Self {
        let files = configurations.iter().map(|one| (id(one).replace('/', "-"), one.clone()));
        Self::launch(name, broker, configurations, ("--config", files.collect()), prepare)
    }

    pub(super) fn start_pool(name: &str, broker: &'a Broker, configurations: &'a [Value]) -> Self {
        let plan =
            swale_crds::PoolPlan::new("all", "", serde_json::from_value(json!(configurations)).unwrap());
        Self::launch(name, broker, configurations, ("--pool", vec![("pool".into(), json!(plan))]), |_| {})
    }

    fn launch(
        name: &str,
        broker: &'a Broker,
        configurations: &'a [Value],
        (flag, files): (&str, Vec<(String, Value)>),
        prepare: impl Fn(&mut Command),
    ) -> Self {
        let folder = scratch(name);
        let pager = Receiver::start(&folder.join("pager"));
        let start = |(file, content): (String, Value)| {
            let file = folder.join(file);
            fs::write(&file, content.to_string()).unwrap();
            let mut command = program("swale");
            command.args([
                "engine",
                "--metrics-listen=127.0.0.1:0",
                "--kafka-bootstrap-servers",
                &broker.address(),
            ]);
            prepare(command.arg(flag).arg(&file).arg("--secrets").arg(&folder));
            Process::start(&mut command, file.with_extension("log"))
        };
        Self { broker, configurations, processes: files.into_iter().map(start).collect(), pager }
    }

    /// Waits until each has written all that falls due before `time`, and then stops them as Kubernetes would.
    pub(super) fn run_until(&mut self, time: i64) {
        for configuration in self.configurations {
            let client = self.broker.client(configuration["group"].as_str().unwrap());
            let is_done = |at: &GroupOffset| match configuration["id"]["kind"] == "Sink" {
                // A Sink has no clock, and comes after all that it reads.
                true => at.offset >= client.end(&at.topic, at.partition),
                false => {
                    serde_json::from_str::<Value>(&at.metadata).unwrap()["completeThrough"].as_i64()
                        >= Some(time)
                }
            };
            eventually(&format!("{} to reach {time}", id(configuration)), || {
                self.processes.iter_mut().for_each(|process| process.assert_running());
                client.offsets(&inputs(configuration))?.iter().all(is_done).then_some(())
            });
        }
        self.processes.iter().for_each(|process| process.signal("TERM"));
        for process in &mut self.processes {
            assert!(process.wait_for_exit().success(), "{}", process.log());
        }
    }

    pub(super) fn offsets(&self) -> Vec<GroupOffset> {
        let of = |configuration: &Value| {
            let client = self.broker.client(configuration["group"].as_str().unwrap());
            eventually("the group's offsets", || client.offsets(&inputs(configuration)))
        };
        self.configurations.iter().flat_map(of).collect()
    }

    pub(super) fn delivered(&self) -> Vec<Record> {
        let record = |event: Value| Record {
            topic: WEBHOOK.into(),
            value: Some(event.to_string()),
            ..Record::default()
        };
        self.pager.events().into_iter().map(record).collect()
    }

    /// What they have written up to [`END`], and delivered.
    pub(super) fn results(&self) -> Vec<Record> {
        let mut topics = topics(self.configurations);
        topics.retain(|topic| !is_state(topic) && topic != "swale_plan" && topic != "sensor_telemetry_event");
        let written = self.broker.read(&topics).into_iter().map(|(_, record)| record);
        written.filter(|record| record.timestamp < END).chain(self.delivered()).collect()
    }
}
