//! Going by house.

use swale_events::Timestamp;
use swale_tests::reading;

use crate::{Run, VENT, WIDTHS, go_to, looks};

const SITE: [(&str, &str); 5] = [
    ("Threshold/hot", "{quantity: t, above: 28}"),
    VENT,
    ("Schedule/heating", "{groups: [house-2, house-10], unit: celsius, default: 12}"),
    ("WindowedAverage/t", "{quantity: t, groupBy: Group, window: {size: 1h}}"),
    ("WindowedAverage/all", "{quantity: t, groupBy: All, window: {size: 1h}}"),
];
const HOUSE: &str = "[data-key='group house-2']";

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_house_has_its_things_together_is_silenced_ahead_of_work_and_the_log_says_who_did_what() {
    let run = Run::live("groups", WIDTHS[1], &SITE, &[]);
    let Run { browser, gateway, .. } = &run;
    let readings = [("house-2", "a", 27.5), ("house-2", "b", 30.0), ("house-10", "a", 20.0)];
    gateway.post(&readings.map(|(group, node, value)| reading(group, node, value, None)));
    browser.sees(HOUSE, "house-21 alert27.5 to 30 °Cthot bWarningheating12 °CAs plannedventopenCommanded");
    browser.sees("[data-key='group house-10']", "house-10Well20 °C");
    assert_eq!(browser.texts(".group h3"), ["house-2", "house-10"]);
    assert_eq!(browser.texts(".chart h3")[0], "t");
    browser.sees(".chart h3", "t, windowed average");

    browser.tap(&format!("{HOUSE} a"));
    // Overview has such a button too, in another place.
    browser.sees(".silencing summary", "Silence this group");
    browser.tap("button[name=acknowledge]");
    browser.sees(".response", "Acknowledged by local");
    browser.tap(".silencing summary");
    let set_start =
        |text: &str| browser.evaluate(&format!("document.querySelector('[name=from]').value = '{text}'"));
    set_start(&(Timestamp::now() + 2 * 86_400_000).to_string()[..16]);
    browser.tap("button[name=silence-group]");
    browser.sees(".silence", "Plannedevery rule in house-2By local, from ");
    assert!(!browser.texts(".response")[0].contains("Silenced"));

    set_start("");
    browser.type_into("select[name=length]", "8");
    browser.tap("button[name=silence-group]");
    browser.sees(".response", "Silenced by local until");
    browser.sees(".alert button[name=end-silence]", "End silence");
    browser.evaluate("document.querySelector('select[name=length]').value = '1h'");
    browser.evaluate("document.querySelector('select[name=length]').dispatchEvent(new Event('change'))");
    browser.tap("button[name=silence-group]");
    browser.sees(".silencing [role=alert]", "To shorten that, end it first");
    looks::check(browser, "group");

    gateway.post(&[reading("house-2", "b", 20.0, None)]);
    browser.waits_until("!document.querySelector('.alert:not([inert])')");
    run.open("actuators?search=house-2 / vent");
    browser.tap("main[data-key=Actuators] button[value=open]");
    browser.sees(".told", "Held by local");
    run.open("schedules?search=house-2");
    browser.type_into("[name=value]", "16");
    browser.tap("button[name=set]");
    browser.sees(".told", "Set by local");

    run.open("alerts?history=1");
    browser.sees(".alert:first-child .response", "Acknowledged by local");
    browser.sees(".alert:first-child .response", "Silenced by local");
    go_to(browser, "log");
    let deeds = [
        "local set heating in house-2 to 16 until",
        "local held vent in house-2 at “open” until",
        "local silenced every rule in house-2 until",
        "local silenced every rule in house-2 from",
        "local acknowledged hot in house-2 / b.",
    ];
    let logged = browser.texts(".act p");
    assert!(
        logged.len() == deeds.len() && logged.iter().zip(deeds).all(|(row, deed)| row.starts_with(deed)),
        "{logged:?}"
    );
}
