//! Servers whose clocks are wrong, and then corrected.

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{
    Brokers, Console, FakeClock, Gateway, Process, Site, column, eventually, free_port, program, reading,
    resource, scratch,
};

use crate::{AVERAGE, site};

const WINDOW: (&str, &str) = (AVERAGE, "{quantity: t, groupBy: Group, window: {size: 1s, grace: 1s}}");
const HOT: (&str, &str) = ("Threshold/hot", "{from: WindowedAverage/a, above: 28}");
const VENT: (&str, &str) =
    ("Actuator/vent", "{from: Threshold/hot, device: vent, onFiring: open, onResolved: close}");
const YEAR: i64 = 365 * 86_400;

/// Posts a reading, and gives its average once that has come.
fn average_of(site: &Site, value: f64) -> Value {
    site.post(&[reading("foobar", "a", value, None)]);
    let mut results = site.reader(site.output(AVERAGE));
    eventually(&format!("the average {value}"), || {
        results.events().into_iter().find(|result| result["value"] == value)
    })
}

#[track_caller]
fn assert_dated_now(site: &Site, value: f64) {
    let before = Timestamp::now();
    let end = average_of(site, value)["timestamp"].as_i64().unwrap();
    assert!((before.0 - 1_000..=Timestamp::now().0).contains(&end), "the window ends at {}", Timestamp(end));
}

fn wait_for_command(site: &Site, command: &str) {
    eventually(&format!("the command {command}"), || {
        (site.door().command("foobar/vent", None).2["command"] == command).then_some(())
    });
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_gateway_whose_clock_is_far_ahead_moves_no_time() {
    let mut site = site("gateway-ahead", &[WINDOW]);
    let (mut servers, clock) = (site.start(), FakeClock::new("gateway-ahead"));
    // Kafka 4 itself refuses a record that is over an hour ahead.
    clock.set_ahead(3_000);
    site.clock = Some(clock.clone());
    servers.remove("gateway");
    let gateway = site.gateway();
    gateway.wait_until_ready();
    assert_dated_now(&site, 1.0);
    clock.set_ahead(0);
    assert_dated_now(&site, 2.0);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn results_and_commands_resume_when_a_clock_that_leapt_ahead_is_corrected() {
    // As if the broker's clock were as wrong as the rest.
    let brokers = Brokers::start_with(
        "leap-broker",
        1,
        "",
        &format!("log.message.timestamp.after.max.ms={}", i64::MAX),
        &[],
    );
    let (mut site, clock) = (Site::new(&brokers, "leap", &[WINDOW, HOT, VENT]), FakeClock::new("leap"));
    site.clock = Some(clock.clone());
    let mut servers = site.start();
    // The clock is corrected under the running programs, and then while they are down.
    for (round, restarts) in [(0.0, false), (1.0, true)] {
        assert_dated_now(&site, 30.0 + round);
        wait_for_command(&site, "open");
        clock.set_ahead(70 * YEAR);
        assert!(
            average_of(&site, 40.0 + round)["timestamp"].as_i64() > Some(Timestamp::now().0 + 69_000 * YEAR)
        );
        site.wait_until_complete(VENT.0, Timestamp::now() + 69_000 * YEAR);
        if restarts {
            servers.clear();
        }
        clock.set_ahead(0);
        if restarts {
            servers = site.start();
        }
        eventually("time to go back", || (site.latest_watermark(VENT.0)? <= Timestamp::now()).then_some(()));
        assert_dated_now(&site, 20.0 + round);
        wait_for_command(&site, "close");
    }

    let alerts = site.read(site.output(HOT.0));
    assert_eq!(column(&alerts, "state"), json!(["Firing", "Resolved", "Firing", "Resolved"]));
    assert!(site.read(site.output(VENT.0)).len() < 20, "seventy years of renewals are not sent");
    let letters = site.read(&site.topic("dead_letter_event"));
    assert_eq!(
        column(&letters, "reason"),
        json!(vec!["ClockSetBack"; 2 * 6 * 4]),
        "one for each leap, stage and task"
    );

    // A new resource meets the wrongly dated records in its history.
    let later = ("WindowedAverage/later", "{quantity: t, window: {size: 2s, grace: 1s}}");
    site.apply(&[WINDOW, later]);
    let engine = site.engine(later.0);
    engine.wait_until_ready();
    site.post(&[reading("foobar", "a", 7.0, None)]);
    let mut results = site.reader(site.output(later.0));
    eventually("its result", || results.events().iter().any(|result| result["value"] == 7.0).then_some(()));
    assert!(results.records().iter().all(|result| result.timestamp <= Timestamp::now().0));
}

#[test]
#[ignore = "needs Linux and cc: tests/run kafka"]
fn a_live_run_resumes_when_its_clock_is_corrected() {
    let (folder, clock, address) =
        (scratch("live-leap"), FakeClock::new("live-leap"), format!("127.0.0.1:{}", free_port()));
    for (id, spec) in [
        ("Ingestion/site", "quantities: [{name: t}]"),
        ("Splitter/site", "quantities: [t]"),
        WINDOW,
        HOT,
        VENT,
    ] {
        let (kind, name) = id.split_once('/').unwrap();
        let manifest = resource(kind, name, serde_yaml::from_str(spec).unwrap());
        std::fs::write(folder.join(format!("{kind}.yaml")), manifest.to_string()).unwrap();
    }
    let mut command = program("swale");
    let console_address = format!("127.0.0.1:{}", free_port());
    command.arg("run").arg(&folder).args(["--listen", &address, "--console-listen", &console_address]);
    clock.give_to(&mut command);
    let (run, gateway) =
        (Process::start(&mut command, folder.join("log")), Gateway { address, token: String::new() });
    let console = Console { url: format!("http://{console_address}"), token: String::new() };
    for (ahead, value, command) in [(0, 30.0, "open"), (70 * YEAR, 20.0, "close"), (0, 31.0, "open")] {
        clock.set_ahead(ahead);
        eventually(&format!("the command {command}"), || {
            gateway.try_post(&reading("foobar", "a", value, None).to_string())?;
            // A leap alone closes the vent, as silence does, so the rule must have judged the value too.
            let is_firing =
                console.get("alerts")["firing"].as_array()?.iter().any(|one| one["source"] == HOT.0);
            (is_firing == (command == "open") && gateway.command("foobar/vent", None).2["command"] == command)
                .then_some(())
        });
    }
    assert!(run.log().matches("Actuator/vent").count() < 20, "{}", run.log());

    // The console lets go of what was wrongly dated.
    assert_eq!(console.get("nodes")["nodes"][0]["readings"][0]["value"], 31.0);
    assert_eq!(console.get("series?quantity=t&node=a")["series"][0]["points"][0]["max"], 31.0);
    console.get_when("alerts", |alerts| {
        let latest = alerts["past"].as_array().unwrap().iter().find(|alert| alert["source"] == HOT.0);
        latest.is_some_and(|alert| alert["value"] == 31.0)
    });
}
