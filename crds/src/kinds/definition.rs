//! What every kind's CustomResourceDefinition has besides its schema.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceSubresourceScale, JSON,
};
use serde_json::json;

pub(super) fn complete(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    crd.spec.names.categories = Some(vec!["swale".into()]);
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(vec![
            column("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#, None),
            column("ID", "string", ".status.microserviceId", None),
            column("Message", "string", r#".status.conditions[?(@.type=="Ready")].message"#, None),
            column("Topic", "string", ".status.outputs[0]", Some(1)),
            column("Age", "date", ".metadata.creationTimestamp", None),
        ]);
        version.subresources.get_or_insert_default().scale = Some(CustomResourceSubresourceScale {
            spec_replicas_path: ".spec.runtime.replicas".into(),
            status_replicas_path: ".status.replicas".into(),
            label_selector_path: Some(".status.selector".into()),
        });
        // A GitOps tool takes a resource with no status for a healthy one.
        let schema = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut());
        if let Some(status) = schema.and_then(|root| root.properties.as_mut()?.get_mut("status")) {
            status.default = Some(JSON(json!({"observedGeneration": -1})));
        }
    }
    crd
}

fn column(name: &str, type_: &str, json_path: &str, priority: Option<i32>) -> CustomResourceColumnDefinition {
    let (name, type_, json_path) = (name.into(), type_.into(), json_path.into());
    CustomResourceColumnDefinition { name, type_, json_path, priority, ..Default::default() }
}
