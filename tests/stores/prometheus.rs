use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, FakeClock, Process, eventually, free_port, http, reading};

#[test]
#[ignore = "needs Prometheus: tests/run stores"]
fn prometheus_has_the_latest_values_and_alerts_through_an_outage_until_they_are_stale() {
    let rules = [
        ("Threshold/hot", "{quantity: t, above: 30}"),
        ("WindowedAverage/a", "{quantity: t, groupBy: Group, window: {size: 1m}, emit: OnReading}"),
    ];
    let mut site = DataSite::new("prometheus", &rules);
    fs::create_dir(site.folder.join("read"))
        .and_then(|()| fs::write(site.folder.join("read/token"), "reader\n"))
        .unwrap();
    site.flags.push("--read-tokens=read".into());
    let recipe = include_str!("../../docs/guides/stores.md")
        .split("```yaml\n")
        .find(|block| block.starts_with("scrape_configs"));
    let recipe =
        recipe.unwrap().split("```").next().unwrap().replace("/etc/prometheus/swale-token", "read/token");
    let recipe = recipe.replace("swale-console:8081", site.console.url.trim_start_matches("http://"));
    fs::write(site.folder.join("prometheus.yml"), format!("global: {{scrape_interval: 1s}}\n{recipe}"))
        .unwrap();
    let (address, mut command) = (format!("127.0.0.1:{}", free_port()), Command::new("prometheus"));
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address",
        &address,
    ]);
    let _prometheus = Process::start(command.current_dir(&site.folder), site.folder.join("prometheus.log"));
    let wait_for = |query: &str, label: &str, expected: Value| {
        eventually(&format!("{query} to be {expected}"), || {
            let answer =
                http().get(format!("http://{address}/api/v1/query")).query("query", query).call().ok()?;
            let answer: Value = serde_json::from_reader(answer.into_body().into_reader()).ok()?;
            let pair =
                |one: &Value| (one["metric"][label].as_str().unwrap().to_owned(), one["value"][1].clone());
            (Value::from_iter(answer["data"]["result"].as_array()?.iter().map(pair)) == expected)
                .then_some(())
        })
    };

    let (odd, clock) = ("a\"} 9\nb\\", FakeClock::new("prometheus"));
    let server = site.start();
    site.gateway.post(&[reading("north", odd, 35.0, None), reading("north", "b", 20.0, None)]);
    wait_for(r#"swale_reading{quantity="t", group="north"}"#, "node", json!({odd: "35", "b": "20"}));
    wait_for("swale_result", "source", json!({"WindowedAverage/a": "27.5"}));
    wait_for(r#"swale_alert_firing{source="Threshold/hot", severity="Warning"}"#, "node", json!({odd: "1"}));
    let unsigned = http().get(format!("{}/api/v1/metrics", site.console.url)).call();
    assert_eq!(unsigned.unwrap().status(), 401);

    drop(server);
    wait_for("up", "job", json!({"swale": "0"}));
    let _server = site.start_with(|command| clock.give_to(command));
    wait_for("swale_alert_firing", "node", json!({odd: "1"}));
    wait_for("swale_reading", "node", json!({odd: "35", "b": "20"}));

    const HOUR: i64 = 3_600_000;
    clock.set_ahead(HOUR / 1_000);
    site.gateway.post(&[reading("north", odd, 21.0, Some(Timestamp::now().0 + HOUR))]);
    wait_for("swale_reading", "node", json!({odd: "21"}));
    wait_for(r#"swale_alert_firing{source="Threshold/hot"}"#, "node", json!({}));
    wait_for(r#"swale_alert_firing{check="Silence"}"#, "node", json!({"b": "1"}));
}
