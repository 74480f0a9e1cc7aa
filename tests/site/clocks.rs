use serde_json::json;
use swale_tests::{DataSite, FakeClock, eventually, reading};

use crate::{DAY, HOT, HOUR, MEASUREMENTS, MINUTE, VENT, column, now, post, wait_for_command};

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_machine_that_starts_in_1970_goes_on_controlling_and_loses_nothing_once_its_clock_is_set() {
    let (site, clock) = (DataSite::new("site-1970", &[HOT, VENT]), FakeClock::new("site-1970"));
    clock.set_ahead(-2 * HOUR / 1_000);
    let server = site.start_with(|command| clock.give_to(command));
    post(&site, 1.0, None);
    drop(server);

    // Two hours later the power is back, and fails once more before the clock is set.
    clock.set_ahead(1_000 - now() / 1_000);
    let server = site.start_with(|command| clock.give_to(command));
    post(&site, 30.0, None);
    wait_for_command(&site, "open");
    let knows_the_time = |value| site.gateway.post(&[reading("g", "b", value, Some(now()))]);
    knows_the_time(2.0);
    drop(server);
    let _server = site.start_with(|command| clock.give_to(command));
    knows_the_time(3.0);
    site.gateway.post(&[reading("g", "wrong", 9.0, Some(now() + HOUR))]);
    assert_eq!(site.events(MEASUREMENTS).len(), 2);

    clock.set_ahead(0);
    knows_the_time(4.0);
    let measurements = site.events(MEASUREMENTS);
    assert_eq!(column(&measurements, "value"), json!([1.0, 30.0, 2.0, 3.0, 4.0]));
    assert!(measurements[2..].iter().all(|event| now() - event["timestamp"].as_i64().unwrap() < 5 * MINUTE));
    // By the clock that is now set, the hot node has been unheard for two hours.
    wait_for_command(&site, "close");
    post(&site, 31.0, None);
    wait_for_command(&site, "open");
    crate::crashes::assert_equals_a_replay(&site);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_first_start_with_no_clock_dates_its_readings_once_the_clock_is_set() {
    let (site, clock) = (DataSite::new("site-no-clock", &[]), FakeClock::new("site-no-clock"));
    clock.set_ahead(1_000 - now() / 1_000);
    let _server = site.start_with(|command| clock.give_to(command));
    let before = now();
    post(&site, 1.0, None);
    post(&site, 2.0, Some(now()));
    let after = now();
    clock.set_ahead(0);
    let measurements = site.wait_for(MEASUREMENTS, 2);
    assert_eq!(column(&measurements, "value"), json!([1.0, 2.0]));
    assert!((before - 50..after + 50).contains(&measurements[0]["timestamp"].as_i64().unwrap()));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_clock_that_was_far_ahead_deletes_nothing_and_is_not_remembered() {
    let (site, clock) = (DataSite::new("site-far-ahead", &[HOT, VENT]), FakeClock::new("site-far-ahead"));
    let server = site.start_with(|command| clock.give_to(command));
    post(&site, 1.0, None);
    clock.set_ahead(400 * DAY / 1_000);
    post(&site, 2.0, None);
    drop(server);

    clock.set_ahead(0);
    let _server = site.start_with(|command| clock.give_to(command));
    eventually("the rewind", || {
        site.events("dead_letter_event").iter().any(|letter| letter["reason"] == "ClockSetBack").then_some(())
    });
    post(&site, 30.0, None);
    wait_for_command(&site, "open");
    let measurements = site.events(MEASUREMENTS);
    assert_eq!(column(&measurements, "value"), json!([1.0, 2.0, 30.0]));
    assert!(measurements[2]["receivedAt"].as_i64().unwrap() <= now());
}
