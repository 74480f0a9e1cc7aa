//! The CRDs: their life with a release, and what they make the API server refuse.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{CHART, Release, resource, scratch};

use crate::FIRST;

/// CRDs are the whole cluster's, so this comes before every test. It needs no Kafka.
pub(crate) fn are_upgraded_and_kept_and_a_missing_one_stops_no_other_kind(release: &Release) {
    let older = scratch("older-chart").join("swale");
    let chart = format!("{}/../{CHART}", env!("CARGO_MANIFEST_DIR"));
    assert!(Command::new("cp").arg("-R").arg(chart).arg(&older).status().unwrap().success());
    let crd = older.join("definitions/ingestions.yaml");
    fs::write(&crd, fs::read_to_string(&crd).unwrap().replace("maxClockSkew:", "olderField:")).unwrap();
    let is_current =
        || release.kubectl("get crd ingestions.swale.dev --output=json").contains("maxClockSkew");
    let no_kafka = "--set=kafka.bootstrapServers=127.0.0.1:1,gateway.replicas=0,console.replicas=0";

    release.upgrade(older.to_str().unwrap(), &format!("{no_kafka},operator.replicas=0"));
    assert!(!is_current());
    release.kubectl("delete crd splitters.swale.dev");
    release.kubectl("wait --for=condition=Established crd/ingestions.swale.dev");
    release.apply(&resource("Ingestion", "kept", json!({"quantities": [{"name": "t"}]})));
    assert_eq!(release.get("ingestion/kept")["status"]["observedGeneration"], -1);
    release.kubectl("scale deployment swale-operator --replicas=1");
    release.status_when("ingestion/kept", "KafkaUnreachable");
    assert!(
        release.kubectl("logs deployment/swale-operator").contains("splitters.swale.dev is not installed")
    );

    release.upgrade(CHART, no_kafka);
    assert!(is_current());
    release.helm("uninstall");
    release.kubectl("get crd splitters.swale.dev");
    release.kubectl("delete ingestion/kept");
}

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn kubectl_apply_refuses_what_the_plan_refuses() {
    let try_apply = |id: &str, spec: &Value| {
        let (kind, name) = id.split_once('/').unwrap();
        let manifest = resource(kind, name, spec.clone()).to_string();
        FIRST.try_run("kubectl", "create --dry-run=server --filename=-", &manifest).err()
    };
    let refused: Vec<(String, Value, String, String)> =
        serde_yaml::from_str(include_str!("../../crds/tests/fixtures/refused.yaml")).unwrap();
    let accepted: Vec<(String, Value)> =
        serde_yaml::from_str(include_str!("../../crds/tests/fixtures/accepted.yaml")).unwrap();
    let mut surprises = Vec::new();
    for (id, spec, _, phrase) in refused {
        let complaint = try_apply(&id, &spec).unwrap_or_default();
        surprises
            .extend((!complaint.contains(&phrase)).then(|| format!("{spec}: not `{phrase}`: {complaint}")));
    }
    surprises.extend(accepted.iter().filter_map(|(id, spec)| try_apply(id, spec)));
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}
