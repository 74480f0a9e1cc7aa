//! Trying a limit from a chart.

use std::fs;

use serde_json::json;
use swale_tests::{program, reading};

use crate::{HOSTILE, Run, WIDTHS, looks};

const START: i64 = 1_780_272_000_000;
const SELECT_ALL: &str = "\u{e009}a\u{e000}";

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_moved_limit_shows_its_alerts_beside_those_given_and_its_yaml_gives_just_those() {
    // Three bursts of ten minutes, each higher than the last.
    let value = |minute: i64| if minute % 60 >= 50 { 29.0 + (minute / 60) as f64 } else { 20.0 };
    let events = Vec::from_iter(
        (0..200).map(|minute| reading(HOSTILE, "a", value(minute), Some(START + minute * 60_000))),
    );
    let hot = json!({"quantity": "t", "above": 28, "where": {"groups": [HOSTILE]}}).to_string();
    let places = json!({"inputs": {"t": {"quantity": "t"}}, "constants": {"limit": {"*": 40, HOSTILE: 30}}, "condition": "t > limit"});
    let resources = [("Threshold/hot", &*hot), ("Threshold/places", &places.to_string())];
    let run = Run::replay("trial", WIDTHS[0], &resources, &events, &[]);
    let browser = &run.browser;
    let set = |name: &str, text: &str| {
        browser.type_into(&format!(".trial [name={}]", json!(name)), &format!("{SELECT_ALL}{text}"))
    };

    run.open("chart?quantity=t");
    browser.sees(".plot", "limit 28");
    browser.tap(".trials [data-key='Threshold/hot']");
    browser.sees(".trial .tried h3", "It would give 3 alerts");
    assert_eq!(browser.texts(".trial .tried li"), browser.texts(".trial .given li"));

    set("for", "soon");
    browser.sees(".trial [role=status]", "`soon` is not a duration");
    set("for", "5m");
    set("above", "29.5");
    browser.sees(".trial mark", "29.5");
    browser.sees(".trial[aria-busy=false] .tried h3", "It would give 2 alerts");
    browser.sees(".trial .given h3", "It gave 3 alerts");
    browser.sees(".trial .tried li", &format!("{HOSTILE} / a1 Jun 01:55 to 02:00peak 30 °C"));
    browser.sees(".plot .tried-limit", "trying 29.5");
    let bars = ["given", "tried"].map(|side| browser.texts(&format!(".plot .{side} .firing")).len());
    assert_eq!(bars, [3, 2]);
    assert_eq!(browser.texts(".trial mark"), ["  above: 29.5\n", "  for: 5m\n"]);
    browser.tap(".trial [name=copy]");
    browser.sees(".trial [name=copy]", "Copied");
    for width in WIDTHS {
        browser.resize(width);
        looks::check(browser, &format!("trial-{width}"));
    }

    let manifests = fs::read_to_string(run.folder.join("site.yaml")).unwrap();
    let others =
        String::from_iter(manifests.split_inclusive("---\n").filter(|one| !one.contains("Threshold")));
    fs::write(run.folder.join("edited.yaml"), others + &browser.texts(".trial pre")[0]).unwrap();
    let printed = |arguments: &[&str]| {
        let output = program("swale").args(arguments).current_dir(&run.folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(printed(&["plan", "edited.yaml"]).contains("29.5"));
    let alerts = printed(&["run", "edited.yaml", "--input=in.jsonl", "--output=json", "--topic=alert_event"]);
    assert_eq!(alerts.matches("Firing").count(), 2);

    browser.tap(".trials [data-key='Threshold/places']");
    browser.sees(".trial .tried h3", "It would give 1 alert");
    set(&format!("constants.limit.{HOSTILE}"), "25");
    browser.sees(".trial .tried h3", "It would give 3 alerts");
    looks::check(browser, "trial-condition");
    assert_eq!(browser.evaluate("document.querySelector('main img')"), json!(null));
}
