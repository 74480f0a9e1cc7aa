//! Finding the alert that matters among many, and acting on it.

use swale_tests::reading;

use crate::{Run, WIDTHS, go_to, looks};

const RULES: [(&str, &str); 3] = [
    ("Threshold/frost", "{quantity: t, below: 2, severity: Critical}"),
    ("Threshold/warm", "{quantity: t, above: 25}"),
    ("Threshold/fire", "{quantity: t, above: 80, notify: Always, severity: Critical}"),
];

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn the_critical_among_two_hundred_come_first_and_are_charted_acknowledged_and_silenced() {
    for width in WIDTHS {
        let run = Run::live("alerts", width, &RULES, &[]);
        let Run { browser, gateway, .. } = &run;
        gateway.post(&Vec::from_iter((1..=20).map(|nth| reading("g", &format!("cold-{nth}"), 1.0, None))));
        gateway.post(&Vec::from_iter((1..=180).map(|nth| reading("g", &format!("warm-{nth}"), 26.0, None))));
        for (node, value) in [("cold-1", -3.1), ("cold-1", 0.5), ("warm-7", 90.0)] {
            std::thread::sleep(std::time::Duration::from_millis(10));
            gateway.post(&[reading("g", node, value, None)]);
        }
        browser.sees(".alert", "Criticalfire g / warm-7");
        looks::check(browser, "overview");

        go_to(browser, "alerts");
        browser.sees("h1", "200 firing");
        assert_eq!(browser.texts(".rule h2"), ["frost", "warm"]);
        assert_eq!(browser.texts(".alert bdi")[..3], ["g / cold-1", "g / cold-2", "g / cold-3"]);
        browser.sees(".alert .facts", "now 0.5 °Cpeak -3.1 °C");
        looks::check(browser, "alerts");

        browser.tap("button[name=acknowledge]");
        browser.sees(".alert:nth-child(2) .response", "Acknowledged by local");
        browser.tap(".alert:nth-child(3) button[name=silence]");
        browser.sees(".alert:nth-child(3) .response", "Silenced by local until");
        browser.sees(".rule button[name=silence-all]", "Silence 1h in all groups");
        browser.tap(".alert:nth-child(3) button[name=end-silence]");
        browser.waits_until("!document.querySelector('.silence')");
        browser.tap("button[name=acknowledge-all]");
        browser.sees(".rule", "20 firing, 0 not acknowledged");
        browser.sees(".rule", "180 firing, 180 not acknowledged");

        browser.tap("a[rel=next]");
        browser.sees(".alert:nth-child(2)", "warm-6");
        browser.type_into("select[name=severity]", "C");
        browser.sees("h1", "20 firing");
        browser.type_into("input[type=search]", "COLD-1");
        browser.sees("h1", "11 firing");
        browser.tap(".alert a");
        browser.sees(".large .readout tr", "g / cold-1");
        assert_eq!(browser.texts(".large .readout :is(tbody th + td, td span)"), ["0.5", "-3.1", "1"]);
        browser.sees("text.limit", "limit 2");
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_button_stays_under_the_pointer_while_alerts_come_and_go_and_no_pointer_hides_a_critical_one() {
    let run = Run::live("steady", 1_280, &RULES, &[]);
    let Run { browser, gateway, .. } = &run;
    go_to(browser, "alerts");
    browser.hover("a[href*=history]");
    gateway.post(&[reading("g", "a", 0.0, None)]);
    // The count and the rows are drawn together.
    browser.sees("h1", "1 firing");
    assert_eq!(browser.texts(".alert bdi, .none"), ["g / a"]);

    gateway.post(&["a", "b"].map(|node| reading("g", node, 26.0, None)));
    browser.waits_until("[...document.querySelectorAll('.alert b:has(bdi)')].map((one) => one.textContent).join() === 'warm g / a,warm g / b'");
    browser.hover(".alert:nth-child(3) button");
    let place =
        || browser.evaluate("document.querySelector('.alert:nth-child(3) button').getBoundingClientRect().y");
    let before = place();
    gateway.post(&[
        reading("g", "a", 20.0, None),
        reading("g", "c", 0.0, None),
        reading("g", "d", 0.0, None),
    ]);
    browser.sees("h1", "3 firing");
    assert_eq!((place(), browser.texts(".alert[inert] bdi")), (before, vec!["g / a".into()]));
    assert_eq!(browser.texts(".alert[data-urgent] bdi"), ["g / c", "g / d"]);
    browser.hover("h1");
    browser.sees(".alert:nth-child(2)", "g / c");
    browser.tap("a[href*=history]");
    browser.sees(".alert", "Resolvedwarm g / a");
    looks::check(browser, "history");
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn the_sites_own_alert_names_the_rules_that_it_affects_and_is_acknowledged_and_silenced() {
    let run = Run::live("health", WIDTHS[1], &RULES[..2], &["--data=data"]);
    let browser = &run.browser;
    std::fs::write(run.folder.join("site.yaml"), "kind: [").unwrap();
    browser.sees(".alert", "WarningSite health");
    browser.sees(".alert .facts", "affects frost, warm");
    go_to(browser, "alerts");
    browser.tap("button[name=acknowledge]");
    browser.sees(".response", "Acknowledged by local");
    browser.tap("button[name=silence]");
    browser.sees(".silence", "Site health");
    looks::check(browser, "health");
}
