//! Changing a Schedule's value from a phone.

use crate::{Run, go_to, looks};

const HOUSE: &str = "[data-key*=house-2]";

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn on_a_phone_a_change_for_tonight_takes_three_actions_and_shows_who_made_it() {
    let heating = "{groups: [house-1, house-2], unit: celsius, default: 12, range: {min: 5, max: 30}, \
                   periods: [{from: '06:00', until: '20:00', value: 18, ramp: 30m}]}";
    let run = Run::live("schedules", 360, &[("Schedule/heating", heating)], &[]);
    let browser = &run.browser;

    go_to(browser, "schedules");
    browser.sees(&format!("{HOUSE} .told"), "°C by");
    browser.type_into(&format!("{HOUSE} [name=value]"), "21.5");
    browser.tap(&format!("{HOUSE} button[name=tonight]"));

    browser.sees(&format!("{HOUSE} .figure"), "21.5 °C");
    browser.sees(&format!("{HOUSE} .told"), "Set by local until");
    browser.sees("[data-key*=house-1] .pill", "As planned");
    looks::check(browser, "schedules");
    browser.tap(&format!("{HOUSE} button[name=resume]"));
    browser.sees(&format!("{HOUSE} .pill"), "As planned");
}
