//! The health alerts `Site`, and what people can do about them.

use serde_json::{Value, json};
use swale_events::topics::HEALTH_ALERTS;
use swale_tests::{DataSite, FakeClock, FakeDisk, Process, Server, eventually, program, reading};

use crate::webhook::Webhook;
use crate::{HOT, column};

/// A site whose clock can be hurried, since a trouble must last a minute.
struct Hurried {
    site: DataSite,
    clock: FakeClock,
    seconds_ahead: i64,
}

impl Hurried {
    fn new(name: &str) -> Self {
        Self { site: DataSite::new(name, &[HOT]), clock: FakeClock::new(name), seconds_ahead: 0 }
    }

    fn start(&self) -> Server {
        self.site.start_with(|command| self.clock.give_to(command))
    }

    fn hurry_until(&mut self, what: &str, is_done: impl Fn(&DataSite) -> bool) {
        eventually(what, || {
            self.seconds_ahead += 5;
            self.clock.set_ahead(self.seconds_ahead);
            is_done(&self.site).then_some(())
        });
    }

    fn wait_for_alerts(&mut self, count: usize) -> Vec<Value> {
        self.hurry_until("a health alert", |site| site.events(HEALTH_ALERTS).len() >= count);
        self.site.events(HEALTH_ALERTS)
    }
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_edit_that_is_held_back_is_one_alert_that_people_can_answer_and_that_resolves_after_a_restart() {
    let mut hurried = Hurried::new("site-health-edit");
    let server = hurried.start();
    let (console, from) = (hurried.site.console.clone(), format!("--from={}", hurried.site.console.url));
    let mut tail = program("swale");
    let tail =
        Process::start(tail.args(["tail", "Health/site", &from]), hurried.site.folder.join("tail.log"));
    eventually("the tail's heading", || tail.log().contains("TIME").then_some(()));

    hurried.site.write_manifests(&[(HOT.0, "{quantity: t, abov: 28}")]);
    let firing = hurried.wait_for_alerts(1).remove(0);
    assert_eq!(
        ["source", "check", "severity", "state", "affects"].map(|field| &firing[field]),
        [&json!("Health/site"), &json!("Site"), &json!("Warning"), &json!("Firing"), &json!([HOT.0])]
    );
    for (who, process) in [("swale tail", &tail), ("swale run", &server.process)] {
        let is_alert = |line: &str| line.contains("Health/site") && line.contains("abov");
        eventually(who, || process.log().lines().any(is_alert).then_some(()));
    }
    console.get_when("alerts", |alerts| alerts["firing"][0]["id"] == firing["id"]);
    hurried.site.printed(&format!("acknowledge Health/site {from}"));
    hurried.site.printed(&format!("silence Health/site --for=24h {from}"));

    drop(server);
    let server = hurried.start();
    let shown = console.get_when("alerts", |alerts| alerts["firing"][0]["silencedUntil"].is_i64());
    assert_eq!(shown["firing"][0]["acknowledgedBy"], "local");
    let later = hurried.seconds_ahead + 300;
    hurried.hurry_until("five minutes", |site| {
        site.console.get("pipeline")["now"].as_i64() > Some(crate::now() + later * 1_000)
    });
    server.stop();

    hurried.site.write_manifests(&[HOT]);
    let _server = hurried.start();
    let alerts = hurried.wait_for_alerts(2);
    assert_eq!(column(&alerts, "state"), json!(["Firing", "Resolved"]));
    assert_eq!(alerts[1]["id"], firing["id"]);
    console.get_when("alerts", |alerts| alerts["firingCount"] == 0);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_disk_that_is_nearly_full_is_told_of_and_one_that_was_full_once_it_has_room() {
    let (mut hurried, mut disk) = (Hurried::new("site-health-disk"), FakeDisk::new("site-health-disk"));
    let pager = Webhook::start();
    hurried.site.write_manifests(&[HOT, ("Sink/pager", &pager.sink("inputs: [{alerts: Warning}]"))]);
    let server = hurried.site.start_with(|command| {
        disk.give_to(command, &hurried.site.data(), 0);
        hurried.clock.give_to(command);
    });
    disk.set_nearly_full(true);
    let firing = hurried.wait_for_alerts(1).remove(0);
    assert!(firing["message"].as_str().unwrap().contains("nearly full, with 1 MiB left"), "{firing}");
    pager.events_when(|messages| messages.iter().any(|message| message["id"] == firing["id"]));
    disk.set_nearly_full(false);
    hurried.wait_for_alerts(2);

    disk.set_full(true);
    assert_eq!(hurried.site.gateway.try_post(&reading("g", "a", 2.0, None).to_string()), Some(503));
    hurried.hurry_until("the alert to wait", |_| server.log().contains("can't store a health alert"));
    disk.set_full(false);
    let alerts = hurried.wait_for_alerts(4);
    assert_eq!(column(&alerts, "state"), json!(["Firing", "Resolved", "Firing", "Resolved"]));
    assert!(alerts[2]["message"].as_str().unwrap().contains("no rule runs, because"), "{}", alerts[2]);
    pager.events_when(|messages| messages.iter().any(|message| message["id"] == alerts[2]["id"]));
}
