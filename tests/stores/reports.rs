//! Reports by a real mail server, through outages of it and of Swale. `swale-reporter` tests the rules of time.

use serde_json::Value;
use swale_events::Timestamp;
use swale_tests::{eventually, free_port, reading};

use crate::installation::Installation;
use crate::smtp::Smtp;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

fn check(is_on_kafka: bool) {
    // A zone in which it is noon, so that no day ends during the test.
    let now = Timestamp::now().0;
    let zone = format!("Etc/GMT{:+}", now % DAY / HOUR - 12);
    let report = |to: &str, secret: &str| {
        format!(
            "{{every: Day, timeZone: '{zone}', grace: 1s, inputs: [{{quantity: t}}, {{from: Threshold/warm}}], \
             email: {{to: [{to}@example.org], serverFrom: {{name: {secret}}}}}}}"
        )
    };
    let (cold, small) = (report("quality", "smtp"), report("small", "small"));
    let resources =
        [("Threshold/warm", "{quantity: t, above: 8}"), ("Report/cold", &cold), ("Report/small", &small)];
    let mut site = Installation::new("reports", is_on_kafka, &resources);
    site.set_secret("smtp", "host", "127.0.0.1");
    site.set_secret("smtp", "port", &free_port().to_string());
    let small_server = Smtp::start_as(&site, "small", 3_000);
    let taken = |minutes: i64| now - 2 * DAY - minutes * MINUTE;
    let readings = Vec::from_iter((1..60).rev().map(|nth| reading("g", "fridge", 4.0, Some(taken(nth)))));
    site.start_after_outage(2, &readings);

    let is_about_cold = |alerts: &Value| {
        let firing = alerts["firing"].as_array().unwrap();
        firing.iter().any(|alert| alert["source"] == "Report/cold" && alert["check"] == "Undelivered")
    };
    let is_sent = |count: usize, revision: u64| {
        move |list: &Value| {
            let mut reports =
                list["reports"].as_array().unwrap().iter().map(|one| one["periods"].as_array().unwrap());
            reports.len() == 2
                && reports.all(|periods| {
                    periods.len() == count
                        && periods.iter().all(|period| period["mail"] == "Sent")
                        && periods[count - 1]["revision"] == revision
                })
        }
    };
    site.console.get_when("alerts", is_about_cold);
    site.console.get_when("reports", |list| {
        list["reports"][1]["periods"][0]["mail"] == "Sent" && list["reports"][1]["total"] == 2
    });
    site.kill();
    let server = Smtp::start(&site);
    site.start(None);
    let list = site.console.get_when("reports", is_sent(2, 0));
    site.console.get_when("alerts", |alerts| !is_about_cold(alerts));

    let date = list["reports"][0]["periods"][1]["firstDay"].as_str().unwrap();
    let mails = server.wait_for(2, "quality", "Report cold");
    let files = ["html", "xlsx"].map(|format| {
        let (status, bytes) = site.console.report(&format!("cold?date={date}&format={format}"));
        assert_eq!(status, 200);
        (format!("cold-{date}.{format}"), bytes.len())
    });
    assert_eq!(mails[0].files, files);
    assert!(mails[0].body.contains("<svg") && mails[0].body.contains("fridge"), "{}", mails[0].body);
    assert!(!mails[0].subject.contains("incomplete"));
    let short = &small_server.wait_for(2, "small", "Report small")[0];
    assert!(short.files.is_empty() && short.body.contains("no room for the report"), "{short:?}");

    // A restart on Kafka takes long, and the other Report has been through one since its mails.
    if !is_on_kafka {
        site.kill();
        site.start(None);
    }
    site.post(&[reading("g", "freezer", -18.0, Some(taken(90)))]);
    site.console.get_when("reports", is_sent(2, 1));
    let revised = &server.wait_for(1, "quality", "Revised report cold")[0];
    assert!(revised.body.contains("Revised (revision 1)") && revised.body.contains("freezer"));
    assert_eq!([server.mails("quality", "").len(), small_server.mails("small", "").len()], [3, 3]);

    let page_of = |date: &str| {
        let (status, page) = site.console.report(&format!("cold?date={date}"));
        (status, String::from_utf8(page).unwrap())
    };
    let (status, never_stored) = page_of("2020-02-29");
    assert!(status == 200 && never_stored.contains("29 February 2020"), "{never_stored}");
    assert_eq!([page_of("8000-01-01").0, page_of("June").0], [404, 400]);
    assert_eq!(site.console.report("none?date=2026-06-01").0, 404);

    if site.delete_readings() {
        eventually("the readings to be gone", || (page_of("2020-02-29").0 == 404).then_some(()));
        assert!(page_of(date).1.contains("freezer") && !page_of(date).1.contains("Incomplete."));
    }
}

#[test]
#[ignore = "needs aiosmtpd: tests/run stores"]
fn on_one_machine_each_report_is_mailed_once_through_outages_and_revised_for_a_late_reading() {
    check(false);
}

#[test]
#[ignore = "needs Kafka and aiosmtpd: tests/run stores"]
fn on_kafka_each_report_is_mailed_once_through_outages_and_revised_for_a_late_reading() {
    check(true);
}
