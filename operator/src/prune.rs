//! The topics and groups that deleted and edited resources have left behind.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use swale_crds::{Kind, is_one_resources_group, is_one_resources_topic};
use swale_events::Timestamp;
use swale_log::kafka::Inventory;

use crate::Error;
use crate::desired::{SitePast, desired_states};

/// Those of `all` that are named as Swale names them under `topic_prefix`, and belong to no resource in the namespace.
pub async fn leftovers(
    all: Inventory,
    namespace: Option<&str>,
    topic_prefix: &str,
) -> Result<Inventory, Error> {
    let client = Client::try_default().await.map_err(|error| Error::Kubernetes(error.into()))?;
    let mut objects = Vec::new();
    for &kind in Kind::ALL {
        let namespace = namespace.unwrap_or(client.default_namespace());
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind.api_resource());
        let list = api.list(&ListParams::default()).await.map_err(|error| Error::List(kind, error.into()))?;
        objects.extend(list.into_iter().map(|object| (kind, Arc::new(object))));
    }
    Ok(unowned(all, &objects, topic_prefix))
}

fn unowned(mut all: Inventory, objects: &[(Kind, Arc<DynamicObject>)], prefix: &str) -> Inventory {
    let mut owned = BTreeSet::new();
    for desired in desired_states(objects, prefix, &|_| None, &SitePast::default(), Timestamp::now()) {
        // What it last ran with counts too: a stalled resource carries on from there once it is mended.
        for status in [desired.recorded, desired.planned] {
            for owner in status.microservice_id.into_iter().chain([desired.id.as_owner()]) {
                let (group, state_topic) = swale_crds::group_and_state_topic(prefix, &owner);
                owned.extend([group, state_topic.to_string()]);
            }
            owned.extend(status.inputs.into_iter().chain(status.outputs));
        }
    }
    let is_left = |name: &String, fits: fn(&str) -> bool| {
        name.strip_prefix(prefix).is_some_and(fits) && !owned.contains(name)
    };
    all.topics.retain(|topic| is_left(topic, is_one_resources_topic));
    all.idle_groups.retain(|group| is_left(group, is_one_resources_group));
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::Namespace;

    #[test]
    fn what_a_last_good_spec_uses_is_not_left_over() {
        let mut namespace = Namespace::with_average();
        let topics: BTreeSet<_> = namespace.pass(0, "a").planned.outputs.into_iter().collect();
        namespace.spec("a")["window"] = json!({"size": "1m", "hop": "1h"});
        namespace.pass(1, "a");
        let all = Inventory { topics, idle_groups: ["swale_w_avg_temperature_300_60_1".into()].into() };
        let found = unowned(all, &namespace.objects, "");
        assert!(found.topics.is_empty() && found.idle_groups.is_empty());
    }

    #[test]
    fn only_what_no_resource_has_or_had_last_is_left_over() {
        let mut namespace = Namespace::with_average();
        namespace.pass(0, "a");
        namespace.spec("split")["quantities"] = json!(7);
        let names = |names: &str| names.split_whitespace().map(String::from).collect::<BTreeSet<_>>();
        let left = "swale_splitter_gone_state swale_w_avg_ph_60_60_1_state sensor_telemetry_ph_measurement_event \
                    windowed_average_ph_measurement_value_event_w_avg_ph_60_60_1";
        let kept = "swale_splitter_split_state swale_w_avg_temperature_300_60_1_state \
                    sensor_telemetry_temperature_measurement_event sensor_telemetry_event dead_letter_event \
                    other.swale_splitter_gone_state swale_swale_splitter_gone_state swale_notes orders";
        let all = Inventory {
            topics: names(&format!("{left} {kept}")),
            idle_groups: names("swale_splitter_gone swale_splitter_split swale_dashboard"),
        };
        let found = unowned(all, &namespace.objects, "");
        assert_eq!((found.topics, found.idle_groups), (names(left), names("swale_splitter_gone")));
    }
}
