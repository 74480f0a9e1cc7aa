//! What is in force outlasts `--keep` and `--keep-mib`, and what the console knows outlasts a restart.

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, FakeClock, eventually, http, reading};

use crate::{HOT, VENT, column, post, wait_for_command};

#[track_caller]
fn tell_console(site: &DataSite, method: &str, path: &str, body: &Value) {
    assert_eq!(site.console.ask(method, path, &body.to_string()).unwrap().0, 200, "{path}");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_override_outlasts_a_restart_whatever_keep_is_and_one_that_was_ended_stays_so() {
    let mut site = DataSite::new("site-keep-override", &[HOT, VENT]);
    site.flags.push("--keep=1s".into());
    let server = site.start();
    post(&site, 30.0, None);
    wait_for_command(&site, "open");
    let delete_the_overrides = || {
        eventually("the overrides' records to go", || {
            post(&site, 30.0, None);
            // An export fails if the site deletes records under it.
            let export = site.run("export --data=data --topic=command_event");
            (export.status.success()
                && !String::from_utf8_lossy(&export.stdout).contains(r#""source":"override""#))
            .then_some(())
        });
    };
    tell_console(&site, "PUT", "actuators/g/vent/override", &json!({"command": "close"}));
    delete_the_overrides();
    drop(server);

    let server = site.start();
    wait_for_command(&site, "close");
    site.console.get_when("actuators", |all| all["devices"][0]["present"]["source"] == "override");
    tell_console(&site, "DELETE", "actuators/g/vent/override", &json!({}));
    delete_the_overrides();
    drop(server);

    let _server = site.start();
    wait_for_command(&site, "open");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn firing_alerts_their_acknowledgements_and_silences_outlast_keep_mib() {
    let mut site = DataSite::new("site-keep-alerts", &[HOT]);
    site.flags.push("--keep-mib=1".into());
    let server = site.start();
    let nodes = ["acknowledged", "cooled", "unanswered"];
    site.gateway.post(&nodes.map(|node| reading("g", node, 30.0, None)));
    site.console.get_when("alerts", |alerts| alerts["firingCount"] == 3);
    tell_console(&site, "POST", "acknowledgements", &json!({"nodeId": "acknowledged"}));
    for (group, length) in [("silenced", "24h"), ("ended", "24h"), ("ended", "0s")] {
        tell_console(&site, "POST", "silences", &json!({"nodeGroupId": group, "for": length}));
    }
    server.stop();

    // The alerts of passing nodes fill the folder, so that earlier alerts have no room.
    let mut random = fastrand::Rng::with_seed(1);
    let mut name = || String::from_iter((0..120).map(|_| random.alphanumeric()));
    let mut run_until_the_history_is_gone = || {
        let server = site.start();
        for _ in 0..16 {
            let passing = (0..250).map(|_| (name(), name()));
            let readings = passing
                .flat_map(|(group, node)| [30.0, 1.0].map(|value| reading(&group, &node, value, None)));
            site.gateway.post(&Vec::from_iter(readings));
        }
        server.stop();
        eventually("the alerts and the responses to be deleted", || {
            site.start().stop();
            let has_alerts = site.events("alert_event").iter().any(|alert| alert["nodeGroupId"] == "g");
            (!has_alerts && site.events("swale_acknowledgement_event").is_empty()).then_some(())
        });
    };
    run_until_the_history_is_gone();
    let server = site.start();
    site.gateway.post(&[reading("g", "cooled", 1.0, None)]);
    site.console
        .get_when("alerts", |alerts| alerts["firingCount"] == 2 && alerts["past"][0]["state"] == "Resolved");
    server.stop();
    run_until_the_history_is_gone();

    let _server = site.start();
    site.console.wait_until_caught_up();
    let firing = || site.console.get("alerts?order=severity")["firing"].as_array().unwrap().clone();
    assert_eq!(column(&firing(), "nodeId"), json!(["acknowledged", "unanswered"]));
    assert_eq!(column(&firing(), "acknowledgedBy"), json!(["local", null]));
    assert_eq!(
        column(site.console.get("silences")["silences"].as_array().unwrap(), "nodeGroupId"),
        json!(["silenced"])
    );
    tell_console(&site, "POST", "acknowledgements", &json!({"nodeId": "unanswered"}));
    eventually("the acknowledgement", || firing()[1]["acknowledgedBy"].is_string().then_some(()));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn after_30_hours_and_a_restart_the_console_knows_the_silent_sensor_the_jammed_vent_and_who_did_what() {
    let (site, clock) =
        (DataSite::new("site-console-restart", &[HOT, VENT]), FakeClock::new("site-console-restart"));
    let server = site.start_with(|command| clock.give_to(command));
    site.gateway.post(&[reading("g", "dead", 20.0, None), reading("g", "live", 30.0, None)]);
    wait_for_command(&site, "open");
    site.console.get_when("alerts", |alerts| alerts["firingCount"] == 1);
    tell_console(
        &site,
        "POST",
        "overrides",
        &json!({"nodeGroupId": "g", "device": "vent", "command": "close"}),
    );
    wait_for_command(&site, "close");
    let url = format!("http://{}/api/v1/commands/g/vent", site.gateway.address);
    http().post(url).content_type("application/json").send(r#"{"state":"jammed"}"#).unwrap();
    tell_console(&site, "POST", "acknowledgements", &json!({"nodeId": "live"}));
    site.printed(&format!(
        "silence --group=g --at={} --for=2h --from={}",
        Timestamp::now() + 3 * 86_400_000,
        site.console.url
    ));
    // The three acts and the report.
    eventually("the console's copy", || {
        let copy = site.run("export --data=data --topic=swale_in_force").stdout;
        (String::from_utf8_lossy(&copy).lines().count() >= 4).then_some(())
    });
    server.stop();

    clock.set_ahead(30 * 3_600);
    let _server = site.start_with(|command| clock.give_to(command));
    site.console.wait_until_caught_up();
    site.gateway.post(&[reading("g", "live", 30.0, None)]);
    let nodes = site.console.get_when("nodes", |nodes| nodes["nodes"][1]["state"] == "Heard");
    assert_eq!(json!([nodes["total"], nodes["silent"], nodes["nodes"][0]["nodeId"]]), json!([2, 1, "dead"]));
    assert_eq!(nodes["nodes"][0]["readings"][0]["value"], 20.0);
    site.console.get_when("actuators", |all| all["devices"][0]["report"]["state"] == "jammed");
    let mut actions = column(site.console.get("activity")["acts"].as_array().unwrap(), "action");
    actions.as_array_mut().unwrap().sort_by_key(Value::to_string);
    assert_eq!(actions, json!(["Acknowledged", "Overrode", "Silenced"]));
    let silences = site.console.get("silences");
    assert_eq!(json!([silences["silences"], silences["planned"][0]["nodeGroupId"]]), json!([[], "g"]));
}
