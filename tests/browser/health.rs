//! Green must mean well.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use swale_events::Timestamp;
use swale_tests::{free_port, reading};

use crate::{HOT, Run, WIDTHS, go_to, looks};

const STATUS: &str = "header [role=status]";

/// Answers each request with 400, until the test ends.
fn refuse_all_at(address: &str) {
    let listener = TcpListener::bind(address).unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 1_024]);
            let _ = stream
                .write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn every_page_says_since_when_nobody_is_told_whether_the_webhook_is_down_or_refuses() {
    let address = format!("127.0.0.1:{}", free_port());
    let phone = format!("{{inputs: [{{alerts: Warning}}], webhook: {{url: 'http://{address}/'}}}}");
    let run = Run::live("untold", WIDTHS[1], &[HOT, ("Sink/phone", &phone)], &["--data=data"]);
    let Run { browser, gateway, .. } = &run;
    browser.sees(STATUS, "Live");
    gateway.post(&[reading("g", "a", 30.0, None)]);
    browser.sees("footer", "Nobody is being told of alarms, since ");
    browser.sees(STATUS, "Needs attention");

    refuse_all_at(&address);
    browser.sees("footer .health", "400");
    browser.sees(".tile", "4of 5 stages well");
    for view in ["sensors", "alerts", "actuators", "log", "pipeline", "rejected", "overview"] {
        go_to(browser, view);
        assert!(browser.texts("footer")[0].starts_with("Nobody is being told of alarms, since "), "{view}");
        assert_eq!(browser.texts(STATUS), ["Needs attention"], "{view}");
    }
    looks::check(browser, "untold");
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_node_whose_clock_is_behind_is_not_green_and_a_page_that_cannot_be_had_says_so() {
    let run = Run::live("behind", WIDTHS[0], &[], &[]);
    let Run { browser, gateway, swale, .. } = &run;
    let two_hours_ago = Timestamp::now().0 - 7_200_000;
    gateway.post(&[
        reading("house-1", "unit-1", 5.0, Some(two_hours_ago)),
        reading("house-1", "unit-2", 6.0, Some(946_684_800_000)),
        reading("house-1", "unit-3", 20.0, None),
    ]);
    browser.sees(".tile", "1of 3 sensors well");
    assert_eq!(browser.texts(".group .pill, .climate b"), ["2 sensors not well", "20 °C"]);
    go_to(browser, "sensors");
    assert_eq!(browser.texts(".rows .pill"), ["Wrong time", "Wrong time", "Heard"]);
    browser.type_into("input[type=search]", "house-1 / unit-1");
    browser.sees("h1", "1 sensor, 1 with wrong times");
    browser.sees(".remark", "Its clock is behind by 2 h");

    swale.signal("KILL");
    browser.sees(STATUS, "Disconnected");
    go_to(browser, "alerts");
    browser.sees("main", "This page can't be shown until the console answers");
}
