//! What a newcomer meets: the README's sample, the tutorial, and the advice for a slip.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{SITE, average, resource, swale};

/// Each fenced block's language and text.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

#[test]
fn the_readmes_sample_runs_as_it_stands() {
    let (_, sample) = blocks(include_str!("../../../README.md"))
        .into_iter()
        .find(|(language, _)| *language == "yaml")
        .unwrap();
    swale(&[("site.yaml", sample)], "run site.yaml -i GREENHOUSE/readings.csv")
        .says(0, &["WindowedAverage/temperature-majority"]);
}

#[test]
fn the_tutorials_commands_print_what_it_shows() {
    let (folder, program) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_BIN_EXE_swale")));
    let path = format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-euc", script]).env("PATH", &path).current_dir(&folder);
        shell
    };
    let (mut printed, mut checks) = (String::new(), 0);
    for (language, text) in blocks(include_str!("../../../docs/getting-started/file.md")) {
        if language != "sh" {
            assert!(printed.contains(text), "{printed}");
            checks += 1;
        } else if text.contains("--serve") {
            let script = format!("exec {} --console-listen 127.0.0.1:0", text.trim());
            let mut server = shell(&script).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            let mut said = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
            let url = said.find_map(|line| {
                Some(line.strip_prefix("The dashboard is at ")?.split(' ').next()?.to_owned())
            });
            let answer =
                ureq::get(format!("{}/api/v1/pipeline", url.unwrap())).config().proxy(None).build().call();
            let listed = answer.map(|mut answer| answer.body_mut().read_to_string().unwrap());
            server.kill().and_then(|()| server.wait()).unwrap();
            assert!(listed.unwrap().contains("air-temp-min"));
            checks += 1;
        } else {
            let ran = shell(text).output().unwrap();
            printed = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
            assert!(ran.status.success(), "{text}{printed}");
        }
    }
    assert_eq!(checks, 4);
}

#[test]
fn a_slip_gets_advice() {
    let webhook = r#"{inputs: [{quantity: t}], webhook: {url: "http://127.0.0.1:1/", body: "{{ mesage }}"}}"#;
    for (manifest, advice) in [
        (average("a", "{quantity: t, window: {size: 1m}, minimumNode: 2}"), "did you mean `minimumNodes`?"),
        (average("a", "{quantity: t, window: {size: 1m, hopp: 1m}}"), "did you mean `hop`?"),
        (average("a", "{quantity: tt, window: {size: 1m}}"), "did you mean `t`?"),
        (resource("Sink/a", webhook), "did you mean `message`?"),
        ("---\nspec:\n  expression: a > 1 ? 1 : 0\n".into(), "`a ? b : c` in quotes"),
    ] {
        let ran = swale(&[("site.yaml", &(SITE.to_owned() + &manifest))], "plan site.yaml");
        assert!(ran.err.contains(advice), "{manifest}{}", ran.err);
    }
}

#[test]
fn the_schema_has_each_kinds_fields() {
    let schema: Value = serde_json::from_str(&swale(&[], "schema").out).unwrap();
    let kinds = schema["allOf"].as_array().unwrap();
    let average =
        kinds.iter().find(|one| one["if"]["properties"]["kind"]["const"] == "WindowedAverage").unwrap();
    let spec = &average["then"]["properties"]["spec"];
    assert!(
        spec["properties"]["window"]["properties"]["hop"]["description"].is_string()
            && spec["additionalProperties"] == false
    );
    assert!(!schema.to_string().contains("$ref"));
}
