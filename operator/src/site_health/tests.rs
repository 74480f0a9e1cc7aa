use serde_json::{Value, json};
use swale_crds::Kind;
use swale_log::kafka::KafkaOptions;
use swale_tests::{Brokers, Site, eventually, reading};
use tokio::runtime::Runtime;

use super::*;
use crate::desired::desired_states;
use crate::fixtures::Namespace;
use crate::plan_publisher::PlanPublisher;

/// An operator's passes over the resources of a [`Site`], with a clock that leaps 20 s at each.
struct Passes<'a> {
    site: &'a Site,
    namespace: Namespace,
    publisher: PlanPublisher,
    runtime: Runtime,
    now: Timestamp,
}

impl Passes<'_> {
    fn pass(&mut self) {
        self.now = self.now + 20_000;
        let states = desired_states(
            &self.namespace.objects,
            &self.site.topic(""),
            &|_| None,
            &Default::default(),
            self.now,
        );
        for desired in &states {
            let reason = desired.refusal.as_ref().map_or("Running", |refusal| refusal.reason);
            let ready = json!({
                "type": "Ready", "status": if reason == "Running" { "True" } else { "False" }, "reason": reason,
                "message": "", "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z",
            });
            let status = &mut self.namespace.object(&desired.id.name).data["status"];
            *status = json!(desired.planned);
            status["conditions"] = json!([ready]);
        }
        self.runtime.block_on(self.publisher.publish(&states, self.now));
    }

    fn until_there_are(&mut self, count: usize) -> Vec<Value> {
        eventually("the health alerts", || {
            self.pass();
            let records = self.site.read(&self.site.topic(topics::HEALTH_ALERTS));
            (records.len() >= count).then(|| records.iter().map(swale_tests::Record::event).collect())
        })
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_stage_that_is_behind_and_a_held_edit_are_told_once_and_the_next_operator_resolves_them() {
    let brokers = Brokers::start("operator-health-broker", 1);
    let site = Site::new(&brokers, "operator-health", &[]);
    let servers = site.start();
    site.post(&[reading("g", "a", 1.0, None)]);
    site.wait_until_complete("Splitter/site", Timestamp::now());
    drop(servers);

    let mut namespace = Namespace::default();
    namespace.add(Kind::Ingestion, "site", json!({"quantities": [{"name": "t"}]}));
    namespace.add(Kind::Splitter, "split", json!({"quantities": ["t"]}));
    let options = KafkaOptions { kafka_bootstrap_servers: brokers.servers(), kafka_properties: None };
    let publisher = PlanPublisher::new(&Kafka::new(&options).unwrap(), &site.topic(""));
    let mut passes =
        Passes { site: &site, namespace, publisher, runtime: Runtime::new().unwrap(), now: Timestamp::now() };
    let behind = passes.until_there_are(1).remove(0);
    assert_eq!([&behind["name"], &behind["check"]], ["Ingestion/site", "Site"]);
    assert!(behind["message"].as_str().unwrap().ends_with("minutes behind"), "{behind}");

    passes.publisher.begin_term();
    passes.namespace.spec("split")["quantities"] = json!(7);
    let held = passes.until_there_are(2).remove(1);
    assert_eq!([&held["name"], &held["state"]], ["Splitter/split edit", "Firing"]);

    site.delete_all_records(&site.topic(topics::HEALTH_ALERTS));
    passes.publisher.begin_term();
    passes.namespace.spec("split")["quantities"] = json!(["t"]);
    let [resolved] = passes.until_there_are(1).try_into().unwrap();
    assert_eq!([&resolved["id"], &resolved["state"]], [&held["id"], &json!("Resolved")]);
}
