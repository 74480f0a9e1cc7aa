//! Each problem once, with its device, its count and its cure.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{eventually, free_port, reading};

use crate::{HOT, Run, WIDTHS, go_to, looks, sign_in};

const PROMPT: (&str, &str) =
    ("WindowedAverage/prompt", "{quantity: t, groupBy: Node, window: {size: 1s, grace: 1s, lateness: 0s}}");

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn rubbish_unknown_names_and_late_readings_each_take_a_row_however_noisy_a_device_is() {
    for (width, log) in WIDTHS.into_iter().zip([&[][..], &["--data=data"]]) {
        let coap = format!("127.0.0.1:{}", free_port());
        let run = Run::live("rejected", width, &[HOT, PROMPT], &[&["--coap-listen", &coap], log].concat());
        let Run { browser, gateway, .. } = &run;
        go_to(browser, "rejected");
        browser.sees("main", "Nothing has been rejected");
        let named = |node: &str, name: &str, unit: &str| json!({"nodeGroupId": "g", "nodeId": node, "measurements": [{"name": name, "value": 1, "unit": unit}]});
        gateway.post(&[
            named("quiet", "t", "lux"),
            named("new", "co2", "ppm"),
            named("new", "Soil Temp", "celsius"),
        ]);
        gateway.post(&[0, 5_000].map(|ago| reading("g", "slow", 20.0, Some(Timestamp::now().0 - ago))));
        (0..300).for_each(|_| assert_eq!(gateway.try_post("{rubbish"), Some(400)));
        assert_eq!(gateway.try_post("PASSKEY=secret&tempf"), Some(400));
        let url = format!("coap://{coap}/api/v1/sensor-telemetry-events?node=radio");
        assert!(
            Command::new("coap-client-notls")
                .args(["-m", "post", "-e", "{", &url])
                .status()
                .unwrap()
                .success()
        );
        (0..8).for_each(|_| gateway.post(&vec![named("noisy", "t", "lux"); 1_000]));

        for (key, text) in [
            ("UnknownUnit g / noisy", "8,000 times"),
            ("UnknownUnit g / quiet", "1 time since"),
            (
                "UnknownQuantity g / new",
                "- {name: \"co2\"}\n- {name: \"soil_temp\", aliases: [\"Soil Temp\"]}",
            ),
            ("Late g / slow", "WindowedAverage/prompt"),
            ("Undecodable 127.0.0.1:notvalidJSON", "300 times"),
            ("Undecodable default / radio", "gateway"),
        ] {
            browser.sees(&format!("[data-key^='{key}']"), text);
        }
        assert!(browser.texts(".cure").iter().map(|cure| !cure.is_empty()).eq([true; 7]));
        assert!(!browser.texts("main")[0].contains("secret"));
        looks::check(browser, "rejected");
        browser.type_into("input[type=search]", "noisy");
        browser.sees("h1", "1 problem");
    }
}

/// Writes the site anew, with a frost alarm. The `quantities` are lines of YAML, as a cure gives them.
fn edit(run: &Run, quantities: &str, split: &str) {
    let head = |kind: &str, name: &str| {
        format!("---\napiVersion: swale.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:")
    };
    let lines = String::from_iter(quantities.lines().map(|line| format!("\n  {line}")));
    let mut text = format!("{}\n  quantities:{lines}\n", head("Ingestion", "site"));
    text += &format!("{} {{quantities: [{split}]}}\n", head("Splitter", "site"));
    text += &format!("{} {}\n", head("Threshold", "frost"), FROST.1);
    text +=
        &format!("{} {}\n", head("WindowedAverage", "prompt"), PROMPT.1.replace(": t,", ": temperature,"));
    fs::write(run.folder.join("site.yaml"), text).unwrap();
}

const FROST: (&str, &str) = ("Threshold/frost", "{quantity: temperature, below: 2}");

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn each_cause_has_its_own_row_and_following_its_cure_ends_it_without_a_false_alarm() {
    let prompt = PROMPT.1.replace(": t,", ": temperature,");
    let resources = [
        ("Ingestion/site", "quantities: [{name: temperature, unit: celsius}]"),
        ("Splitter/site", "quantities: [temperature]"),
        (PROMPT.0, &prompt),
        FROST,
    ];
    let run = Run::live(
        "cures",
        WIDTHS[0],
        &resources,
        &["--data=data", "--read-tokens=read", "--command-tokens=command"],
    );
    let Run { browser, gateway, .. } = &run;
    for (token, complaint) in [("   ", "only spaces"), ("κλειδί", "keyboard's language")] {
        sign_in(browser, token);
        browser.sees("[role=alert]", complaint);
    }
    sign_in(browser, "read");
    browser.sees("button[name=sign-in]", "Change token");
    browser.tap("button[name=sign-in]");
    sign_in(browser, "wrong");
    browser.sees("[role=alert]", "not accepted");
    assert_eq!(browser.evaluate("localStorage.token"), "read");
    sign_in(browser, "command");
    browser.sees("header", "Sign out");

    let send = |node: &str, name: &str, value: serde_json::Value, lag: i64| {
        let readings = [json!({"name": name, "value": value})];
        let timestamp = Timestamp::now().0 - lag;
        gateway.post(&[
            json!({"nodeGroupId": "g", "nodeId": node, "timestamp": timestamp, "measurements": readings}),
        ]);
    };
    let row = |key: &str| format!("[data-key^='{key}']");
    // A clock and a cure show only in how a node's readings follow each other.
    let send_until = |node: &str, name: &str, value: f64, lag: i64, (selector, text): (&str, &str)| {
        eventually(text, || {
            send(node, name, json!(value), lag);
            thread::sleep(Duration::from_millis(200));
            browser.texts(selector).concat().contains(text).then_some(())
        });
    };
    go_to(browser, "rejected");
    assert_eq!(gateway.try_post(r#"{"nodeGroupId": "g", "nodeId": "cut", "measurements": [{"na"#), Some(400));
    assert_eq!(gateway.try_post(r#"{"temperature": 2"#), Some(400));
    assert_eq!(gateway.try_post("<reading>21</reading>"), Some(400));
    send("probe", "temperature", json!("ERR"), 0);
    send("new", "temp", json!(8), 0);
    send("new", "湿度", json!(50), 0);
    send("new", "照度", json!(900), 0);
    send("slow", "temperature", json!(8), 0);
    let slow = row("Late g / slow");
    send_until("slow", "temperature", 8.0, 7_200_000, (&slow, "Its clock is 2 h behind"));
    browser.sees(&slow, "Set the device's clock");
    browser.sees(&row("Undecodable g / cut"), "it is cut off");
    for (gist, original) in [("notvalidJSON", r#"{"temperature": 2"#), ("itisXML", "<reading>")] {
        browser.sees(&format!("{} details pre", row(&format!("Undecodable 127.0.0.1:{gist}"))), original);
    }
    let (probe, new) = (row("UnknownState g / probe"), row("UnknownQuantity g / new"));
    browser.sees(&probe, "`ERR` came in place of a number for temperature; check the sensor");
    browser.sees(&probe, "Give such a word no number");
    browser.sees(&format!("{new} pre"), "照度");
    let lines = browser.texts(&format!("{new} pre")).concat();
    go_to(browser, "sensors");
    browser.sees("[data-key='g / slow']", "Its clock is behind by 2 h");
    assert_eq!(browser.texts("[data-key='g / slow'] .pill.good").len(), 0);
    go_to(browser, "rejected");

    edit(&run, &lines, "temperature, shi_du, zhao_du");
    browser.sees(&new, "Cured");
    send_until("probe", "temperature", 8.0, 0, (&probe, "Cured"));
    send_until("slow", "temperature", 8.0, 0, (&slow, "Cured"));
    browser.sees("h1", "3 problems, and 3 in the past");
    send("new", "temp", json!(1), 0);

    edit(&run, &lines, "temperatur");
    browser.sees(".site-problems", "did you mean `temperature`?");
    for width in WIDTHS {
        browser.resize(width);
        looks::check(browser, &format!("rejected-{width}"));
        go_to(browser, "alerts");
        browser.sees(".alert", "new");
        assert!(!browser.texts("main").concat().contains("probe"));
        browser.waits_until("document.querySelector('.site-problems').offsetHeight < 70");
        browser.tap(".site-problems a");
        browser.sees(".all-problems", "(2 other resources wait for this)");
        looks::check(browser, &format!("pipeline-{width}"));
        go_to(browser, "rejected");
    }
}
