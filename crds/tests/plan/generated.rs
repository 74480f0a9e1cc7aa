use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use swale_crds::{Kind, PlanSummary, PoolPlan, ResourceSummary, Stage};

use crate::{outcome, site};

#[test]
fn the_crd_files_are_current() {
    for kind in Kind::ALL {
        let yaml = serde_yaml::to_string(&kind.crd()).unwrap();
        let wanted =
            format!("# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds\n{yaml}");
        // `kubectl apply` keeps a copy in an annotation, which can't pass 256 KiB.
        assert!(wanted.len() < 64 << 10, "the CRD of {kind} has {} bytes", wanted.len());
        // The chart has copies, because Flux leaves symbolic links out.
        for folder in [".", "../charts/swale/definitions"] {
            let name = format!("{folder}/{}.yaml", kind.api_resource().plural);
            let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
            if env::var_os("SWALE_UPDATE").is_some() {
                fs::write(&file, &wanted).unwrap();
            }
            let current = fs::read_to_string(&file).is_ok_and(|found| found == wanted);
            assert!(current, "{} is stale; run SWALE_UPDATE=1 cargo test -p swale-crds", file.display());
        }
    }
}

#[test]
fn kubectl_explain_has_words_for_every_field() {
    fn check(path: &str, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{path}.{name} has no description");
            check(&format!("{path}.{name}"), field);
        }
        for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
            check(path, inner);
        }
    }
    for kind in Kind::ALL {
        check(&kind.to_string(), &json!(kind.crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    }
}

#[test]
fn an_engine_configuration_of_format_1_opens() {
    // The release wrote out its default `lateness`. The operator replaces such a configuration with today's.
    let mut site = site();
    site[2]["spec"]["window"]["lateness"] = json!("0s");
    for (count, json) in (1..).zip(include_str!("../fixtures/stages-v1.jsonl").lines()) {
        assert_eq!(Stage::from_json(json).unwrap(), outcome(&site[..count], "farm.").unwrap());
    }
    assert_eq!(include_str!("../fixtures/stages-v1.jsonl").lines().count(), site.len());
}

#[test]
fn a_pools_plan_of_format_1_opens() {
    let stages = include_str!("../fixtures/stages-v1.jsonl").lines();
    let json = format!(
        r#"{{"version":1,"name":"site","topicPrefix":"farm.","stages":[{}]}}"#,
        Vec::from_iter(stages.clone()).join(",")
    );
    let stages = stages.map(|json| Stage::from_json(json).unwrap()).collect();
    assert_eq!(PoolPlan::from_json(&json).unwrap(), PoolPlan::new("site", "farm.", stages));
    let newer = PoolPlan::from_json(&json.replacen('1', "2", 1)).unwrap_err();
    assert!(newer.to_string().contains("format 2"), "{newer}");
}

#[test]
fn a_newer_engine_configuration_is_refused_as_such() {
    let error = Stage::from_json(r#"{"version": 2, "shape": "unknown"}"#).unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");
}

#[test]
fn an_outline_of_format_1_opens() {
    let parts =
        (1..=site().len()).map(|count| ResourceSummary::of(&outcome(&site()[..count], "farm.").unwrap()));
    let stored: PlanSummary = serde_json::from_str(include_str!("../fixtures/outline-v1.json")).unwrap();
    // The release that wrote it told the console only the names of an Ingestion's quantities, and no short hop.
    let parts = parts.map(|part| ResourceSummary { accepted: Vec::new(), hop: None, ..part });
    assert_eq!(stored, PlanSummary::new(parts));
}
