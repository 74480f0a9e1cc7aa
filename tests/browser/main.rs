//! The dashboard in headless Chromium, by mouse, touch and keyboard. Run it with `tests/run browser`.
//! Screenshots of each page are left in `target/tmp/servers/browser-*/`.
#![allow(clippy::unwrap_used)]

mod agreement;
mod alerts;
mod charts;
mod devices;
mod figures;
mod groups;
mod health;
mod kafka;
mod liveness;
mod looks;
mod month;
mod pipeline;
mod rejected;
mod reports;
mod schedules;
mod trial;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use swale_tests::{Browser, Gateway, Process, eventually, free_port, program, resource, scratch};

const ENTER: &str = "\u{e007}";
const HOSTILE: &str = "<img src=x onerror=document.title='broken'>";
/// A laptop's width, and a phone's.
const WIDTHS: [u32; 2] = [1_280, 360];
const HOT: (&str, &str) = ("Threshold/hot", "{quantity: t, above: 28}");
const VENT: (&str, &str) =
    ("Actuator/vent", "{from: Threshold/hot, device: vent, onFiring: open, onResolved: close}");

/// `swale run`, and a browser at its dashboard.
struct Run {
    browser: Browser,
    swale: Process,
    gateway: Gateway,
    folder: PathBuf,
    url: String,
}

impl Run {
    /// The folders `read` and `command` each hold a token of that name, for `--read-tokens` and `--command-tokens`.
    fn live(name: &str, width: u32, resources: &[(&str, &str)], flags: &[&str]) -> Self {
        let (folder, address) = (prepare(name, width, resources), format!("127.0.0.1:{}", free_port()));
        let mut run = Self::start(folder, width, &[&["site.yaml", "--listen", &address], flags].concat());
        run.gateway.address = address;
        run
    }

    fn replay(name: &str, width: u32, resources: &[(&str, &str)], events: &[Value], flags: &[&str]) -> Self {
        let folder = prepare(name, width, resources);
        fs::write(
            folder.join("in.jsonl"),
            String::from_iter(events.iter().map(|event| format!("{event}\n"))),
        )
        .unwrap();
        Self::start(folder, width, &[&["site.yaml", "--input=in.jsonl", "--serve"], flags].concat())
    }

    fn start(folder: PathBuf, width: u32, arguments: &[&str]) -> Self {
        let (mut command, address) = (program("swale"), format!("127.0.0.1:{}", free_port()));
        command.args(["run", "--console-listen", &address]).args(arguments).current_dir(&folder);
        let (swale, browser) =
            (Process::start(&mut command, folder.join("swale.log")), Browser::start(&folder));
        eventually("the dashboard", || swale.log().contains("The dashboard is at").then_some(()));
        let url = format!("http://{address}/");
        browser.resize(width);
        browser.open(&url);
        Self {
            browser,
            swale,
            gateway: Gateway { address: String::new(), token: String::new() },
            folder,
            url,
        }
    }

    fn open(&self, view: &str) {
        self.browser.open(&format!("{}#{view}", self.url));
    }
}

/// Writes `site.yaml`, with an Ingestion and a Splitter of `t` unless `resources` has others.
fn prepare(name: &str, width: u32, resources: &[(&str, &str)]) -> PathBuf {
    let folder = scratch(&format!("browser-{name}-{width}"));
    let first =
        [("Ingestion/site", "quantities: [{name: t, unit: celsius}]"), ("Splitter/site", "quantities: [t]")];
    let all = std::collections::BTreeMap::from_iter(first.iter().chain(resources).copied());
    let manifest = |(id, spec): (&str, &str)| {
        let (kind, name) = id.split_once('/').unwrap();
        format!("---\n{}\n", resource(kind, name, serde_yaml::from_str(spec).unwrap()))
    };
    fs::write(folder.join("site.yaml"), String::from_iter(all.into_iter().map(manifest))).unwrap();
    for token in ["read", "command"] {
        fs::create_dir(folder.join(token))
            .and_then(|()| fs::write(folder.join(token).join("night"), token))
            .unwrap();
    }
    folder
}

fn go_to(browser: &Browser, view: &str) {
    browser.tap(&format!("header a[href='#{view}']"));
    browser.sees(&format!("main[data-key='{view}' i] h1"), "");
}

fn sign_in(browser: &Browser, token: &str) {
    browser.type_into("#token", &format!("\u{e009}a\u{e000}{token}{ENTER}"));
}
