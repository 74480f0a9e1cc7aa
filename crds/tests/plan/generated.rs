use std::path::Path;
use std::{env, fs};

use swale_crds::{Kind, Stage};

use crate::{outcome, site};

#[test]
fn the_crd_files_are_current() {
    for kind in Kind::ALL {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("{}.yaml", kind.api_resource().plural));
        let yaml = serde_yaml::to_string(&kind.crd()).unwrap();
        let wanted =
            format!("# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds\n{yaml}");
        if env::var_os("SWALE_UPDATE").is_some() {
            fs::write(&file, &wanted).unwrap();
        }
        let current = fs::read_to_string(&file).is_ok_and(|found| found == wanted);
        assert!(current, "{} is stale; run SWALE_UPDATE=1 cargo test -p swale-crds", file.display());
    }
}

#[test]
fn an_engine_configuration_of_format_1_opens() {
    for (count, json) in (1..).zip(include_str!("../fixtures/stages-v1.jsonl").lines()) {
        assert_eq!(Stage::from_json(json).unwrap(), outcome(&site()[..count], "farm.").unwrap());
    }
    assert_eq!(include_str!("../fixtures/stages-v1.jsonl").lines().count(), site().len());
}

#[test]
fn a_newer_engine_configuration_is_refused_as_such() {
    let error = Stage::from_json(r#"{"version": 2, "shape": "unknown"}"#).unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");
}
