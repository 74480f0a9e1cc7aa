//! How long the dashboard's pages take in a browser, with 10,000 nodes and 1,000 alerts.

use std::fs;

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{
    Browser, Console, Gateway, Process, eventually, free_port, program, reading, resource, scratch,
};

use crate::figures::Figures;

const NODES: i64 = 10_000;
/// Of readings, five minutes apart.
const ROUNDS: i64 = 36;
/// Each page, and what it has once it can be used.
const PAGES: [(&str, &str); 11] = [
    ("overview", ".alert"),
    ("overview", ".group"),
    ("overview", ".plot"),
    ("group?group=site-7", ".device form"),
    ("sensors", "a.name"),
    ("alerts", ".alert"),
    ("actuators", ".device form"),
    ("log", ".act"),
    ("pipeline", ".stage"),
    ("rejected", ".problem"),
    ("chart?quantity=t", ".plot"),
];

pub(crate) fn run(figures: &mut Figures) {
    for (name, flags) in [("in memory", &[][..]), ("with a data folder", &["--data=data"])] {
        let folder = scratch("bench-pages");
        let manifests = [
            resource("Ingestion", "site", json!({"quantities": [{"name": "t"}]})),
            resource("Splitter", "site", json!({"quantities": ["t"]})),
            resource(
                "WindowedAverage",
                "a",
                json!({"quantity": "t", "groupBy": "Group", "window": {"size": "5m"}}),
            ),
            resource("Threshold", "hot", json!({"quantity": "t", "above": 28})),
            resource(
                "Actuator",
                "vent",
                json!({"from": "Threshold/hot", "device": "vent", "onFiring": "open", "onResolved": "close"}),
            ),
        ];
        fs::write(folder.join("site.yaml"), manifests.map(|one| one.to_string()).join("\n---\n")).unwrap();
        let [address, url] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let mut command = program("swale");
        command.args(["run", "site.yaml", "--listen", &address, "--console-listen", &url]).args(flags);
        let _swale = Process::start(command.current_dir(&folder), folder.join("log"));
        let console = Console { url: format!("http://{url}"), token: String::new() };
        console.wait_until_caught_up();
        let (gateway, now) = (Gateway { address, token: String::new() }, Timestamp::now().0);
        for (round, first) in
            (1..=ROUNDS).flat_map(|round| (0..NODES).step_by(1_000).map(move |first| (round, first)))
        {
            let event = |node: i64| {
                let value = if node % 10 == 3 { 29.0 } else { 20.0 } + ((node * round) % 50) as f64 / 10.0;
                let time = now - (ROUNDS - round) * 300_000;
                let mut event =
                    reading(&format!("site-{}", node / 100), &format!("node-{node}"), value, Some(time));
                let unknown = (round == ROUNDS && node % 10 == 0).then(|| json!({"name": "co2", "value": 1}));
                event["measurements"].as_array_mut().unwrap().extend(unknown);
                event
            };
            let batch = json!(Vec::from_iter((first..first + 1_000).map(event))).to_string();
            eventually("room for a batch", || gateway.accepts(&batch).then_some(()));
        }
        console.get_when("alerts", |alerts| alerts["firingCount"] == 1_000);
        console.get_when("problems", |problems| problems["total"].as_i64() >= Some(200));
        console
            .get_when("nodes?search=node-9999", |page| page["nodes"][0]["readings"][0]["timestamp"] == now);

        assert_eq!(console.ask("POST", "acknowledgements", r#"{"source": "Threshold/hot"}"#).unwrap().0, 200);

        let browser = Browser::start(&folder);
        for (page, part) in PAGES {
            let millis = |_| {
                browser.open("about:blank");
                browser.open(&format!("{}/#{page}", console.url));
                let all_loaded =
                    if part == ".plot" { "&& !document.querySelector('[aria-busy=true]')" } else { "" };
                let wait = format!(
                    "new Promise(function look(done) {{ requestAnimationFrame(() => \
                     document.querySelector('{part}') {all_loaded} ? done(performance.now()) : look(done)) }})"
                );
                browser.evaluate(&wait).as_f64().unwrap()
            };
            figures.add(&format!("{name}: {page}, until it has {part}"), "ms", (0..5).map(millis));
        }
    }
}
