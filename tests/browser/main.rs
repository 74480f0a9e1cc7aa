//! The dashboard of `swale run`, in headless Chromium, worked by the keyboard. Run it with `tests/run browser`.
#![allow(clippy::unwrap_used)]

mod driver;

use std::fs;
use std::path::Path;

use serde_json::json;
use swale_tests::{Gateway, Process, eventually, free_port, program, reading, resource, scratch};

use crate::driver::Browser;

const ENTER: &str = "\u{e007}";
const HOSTILE: &str = "<img src=x onerror=document.title='broken'>";
const VIEWS: [&str; 6] = ["overview", "sensors", "alerts", "actuators", "pipeline", "rejected"];

/// Gives the dashboard's URL.
fn run(folder: &Path, arguments: &[&str]) -> (Process, String) {
    let (mut command, address) = (program("swale"), format!("127.0.0.1:{}", free_port()));
    command.args(["run", "--console-listen", &address]).args(arguments).current_dir(folder);
    let process = Process::start(&mut command, folder.join("swale.log"));
    eventually("the dashboard", || process.log().contains("The dashboard is at").then_some(()));
    (process, format!("http://{address}/"))
}

fn go_to(browser: &Browser, view: &str) {
    browser.type_into(&format!("header a[href='#{view}']"), ENTER);
    browser.sees(&format!("main[data-key='{view}' i] h1"), "");
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_chart_moves_an_alert_fires_an_override_works_and_a_devices_text_stays_text() {
    let folder = scratch("browser-live");
    let manifests = [
        resource("Ingestion", "site", json!({"quantities": [{"name": "t"}], "unknownQuantities": "Keep"})),
        resource("Splitter", "site", json!({"quantities": ["t"]})),
        resource(
            "WindowedAverage",
            "mean",
            json!({"quantity": "t", "window": {"size": "1s", "grace": "0s"}}),
        ),
        resource("Threshold", "hot", json!({"quantity": "t", "above": 28})),
        resource(
            "Actuator",
            "vent",
            json!({"from": "Threshold/hot", "device": "vent", "onFiring": "open", "onResolved": "close"}),
        ),
    ];
    fs::write(folder.join("site.yaml"), manifests.map(|one| one.to_string()).join("\n---\n")).unwrap();
    for token in ["read", "command"] {
        fs::create_dir(folder.join(token))
            .and_then(|()| fs::write(folder.join(token).join("token"), token))
            .unwrap();
    }
    let gateway = Gateway { address: format!("127.0.0.1:{}", free_port()), token: String::new() };
    let (swale, url) = run(
        &folder,
        &["site.yaml", "--listen", &gateway.address, "--read-tokens=read", "--command-tokens=command"],
    );
    let browser = Browser::start(&folder);
    browser.open(&url);
    browser.type_into("#token", &format!("read{ENTER}"));
    browser.sees("main", "No results in this time");
    browser.errors();

    let line = || browser.evaluate("document.querySelector('.chart .line').getAttribute('d')");
    gateway.post(&[reading("house", HOSTILE, 20.5, None)]);
    browser.sees(".chart .readings", "20.5");
    let before = line();
    // Into the chart's next step, or it would show the mean of the two.
    std::thread::sleep(std::time::Duration::from_secs(4));
    gateway.post(&[
        reading("house", HOSTILE, 31.5, None),
        json!({"nodeId": "a", "measurements": [{"name": HOSTILE, "value": 1}]}),
    ]);
    browser.sees(".chart .readings", "31.5");
    assert_ne!(line(), before);
    browser.type_into(".plot", "\u{e014}");
    browser.sees(".chart .readings", "20.5");
    browser.sees(".tile", "1alert firing");

    for view in ["overview", "sensors", "alerts", "rejected"] {
        go_to(&browser, view);
        browser.sees("main", HOSTILE);
        assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0, "{view}");
    }
    go_to(&browser, "actuators");
    browser.sees("main", "sign in with a command token");
    assert_eq!(browser.errors(), json!([]));

    browser.type_into("header button:last-child", ENTER);
    browser.type_into("#token", &format!("command{ENTER}"));
    let holds = |command: &str| {
        browser.sees(".figure", command);
        eventually("the device's command", || {
            (gateway.command("house/vent", None).2["command"] == command).then_some(())
        });
    };
    holds("open");
    browser.type_into("button[value=close]", ENTER);
    holds("close");
    browser.type_into("button[name=resume]", ENTER);
    holds("open");

    drop(swale);
    browser.sees("[role=status]", "Disconnected");
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_replay_shows_limits_and_gaps_in_both_themes_and_every_view_fits_a_phone() {
    let (folder, scenario) =
        (scratch("browser-replay"), concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios/greenhouse"));
    let (_swale, url) = run(&folder, &[scenario, "--input", &format!("{scenario}/readings.csv"), "--serve"]);
    let browser = Browser::start(&folder);
    browser.resize(360);
    browser.open(&url);
    browser.sees("[data-key='WindowedAverage/temperature-majority']", "limit 28");
    browser.sees("[data-key='WindowedAverage/temperature-all']", "too few sensors");
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let before = background();
    browser.type_into("header button", ENTER);
    assert_ne!(background(), before);
    for view in VIEWS {
        go_to(&browser, view);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{view}");
    }
    assert_eq!(browser.errors(), json!([]));
}
