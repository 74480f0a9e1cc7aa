//! A namespace in memory, for the tests of the pure steps.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use swale_crds::Kind;
use swale_events::Timestamp;

use crate::intent::{Intent, intents};

pub(crate) struct Namespace(pub(crate) Vec<(Kind, Arc<DynamicObject>)>);

impl Namespace {
    /// The Ingestion `ingest`, the Splitter `split` and the WindowedAverage `a`.
    pub(crate) fn with_average() -> Self {
        let mut namespace = Self(Vec::new());
        let quantities =
            json!([{"name": "temperature", "unit": "celsius"}, {"name": "humidity", "unit": "percent"}]);
        namespace.add(Kind::Ingestion, "ingest", json!({"quantities": quantities}));
        namespace.add(Kind::Splitter, "split", json!({"quantities": ["temperature"]}));
        namespace.add_average("a");
        namespace
    }

    pub(crate) fn add_average(&mut self, name: &str) {
        let spec = json!({"quantity": "temperature", "window": {"size": "5m", "hop": "1m"}});
        self.add(Kind::WindowedAverage, name, spec);
    }

    fn add(&mut self, kind: Kind, name: &str, spec: Value) {
        let mut object = DynamicObject::new(name, &kind.api_resource()).data(json!({"spec": spec}));
        object.metadata.uid = Some(format!("uid-of-{name}"));
        self.0.push((kind, Arc::new(object)));
    }

    pub(crate) fn object(&mut self, name: &str) -> &mut DynamicObject {
        Arc::make_mut(&mut self.0.iter_mut().find(|(_, object)| object.name_any() == name).unwrap().1)
    }

    pub(crate) fn spec(&mut self, name: &str) -> &mut Value {
        &mut self.object(name).data["spec"]
    }

    /// Records what is planned at `now` in every status, and gives the intent for `name`.
    pub(crate) fn pass(&mut self, now: i64, name: &str) -> Intent {
        let intents = intents(&self.0, "", Timestamp(now));
        for intent in &intents {
            self.object(&intent.id.name).data["status"] = json!(intent.planned);
        }
        intents.into_iter().find(|intent| intent.id.name == name).unwrap()
    }

    /// The start time of `name` after a pass at `now`.
    pub(crate) fn start(&mut self, now: i64, name: &str) -> Option<i64> {
        self.pass(now, name).planned.start_time.map(jiff::Timestamp::as_millisecond)
    }
}
