//! Overriding a device, and seeing what it does.

use serde_json::json;
use swale_tests::{Gateway, eventually, http, reading};

use crate::{ENTER, HOT, Run, VENT, WIDTHS, go_to, looks, sign_in};

const NORTH: &str = "[data-key*=north]";

fn report(gateway: &Gateway, device: &str, state: &str) {
    let url = format!("http://{}/api/v1/commands/{device}", gateway.address);
    let answer = http().post(url).content_type("application/json").send(json!({"state": state}).to_string());
    assert!(answer.unwrap().status().is_success());
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn each_planned_device_has_its_own_commands_and_an_override_shows_who_holds_it() {
    let resources = [
        ("Threshold/north", "{quantity: t, above: 28, where: {groups: [north]}}"),
        ("Threshold/south", "{quantity: t, above: 28, where: {groups: ['south*']}}"),
        ("Actuator/a", "{from: Threshold/south, device: vent, onFiring: up, onResolved: down}"),
        ("Actuator/b", "{from: Threshold/north, device: vent, onFiring: open, onResolved: close}"),
    ];
    for width in WIDTHS {
        let run = Run::live("devices", width, &resources, &["--command-tokens=command"]);
        let Run { browser, gateway, swale, .. } = &run;
        go_to(browser, "actuators");
        browser.sees(NORTH, "Its rule has not fired yet");
        browser.sees("[data-key='Actuator/a']", "has been heard yet");
        browser.tap("button[name=sign-in]");
        sign_in(browser, "read");
        browser.sees("[role=alert]", "no command token");
        looks::check(browser, "sign-in");
        sign_in(browser, "command");
        gateway.post(&[reading("south-1", "a", 20.0, None), reading("north", "a", 30.0, None)]);
        browser.sees("[data-key*=south] form", "hoursupdown");
        browser.sees(&format!("{NORTH} form"), "openclose");

        let holds = |command: &str| {
            browser.sees(&format!("{NORTH} .figure"), command);
            eventually(command, || {
                (gateway.command("north/vent", None).2["command"] == command).then_some(())
            });
        };
        let set_length = |minutes: &str| {
            browser
                .type_into(&format!("{NORTH} [name=length]"), &format!("\u{e009}a\u{e000}{minutes}{ENTER}"));
        };
        holds("open");
        set_length("2000");
        browser.tap("button[value=close]");
        browser.sees("[role=alert]", "at most 24h");
        set_length("7");
        swale.signal("STOP");
        browser.tap("button[value=close]");
        browser.sees(".told", "Told by Actuator/b. Sending close…");
        swale.signal("CONT");
        holds("close");
        browser.sees(".told", "Held by night until");
        browser.sees(".told", "7 min more. Automation says open.");
        assert_eq!(browser.texts("[role=alert]").len(), 0);

        report(gateway, "north/vent", "jammed");
        browser.sees(".wrong", "Not as commanded");
        looks::check(browser, "actuators");
        browser.tap(&format!("{NORTH} button[name=resume]"));
        holds("open");
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_card_says_whether_its_device_is_as_commanded_held_or_in_its_fail_safe() {
    let heater = "{from: Threshold/cold, device: heater, onFiring: 'on', onResolved: 'off', onSilence: {after: 2s, command: 'off'}}";
    let pump = "{from: Threshold/cold, device: pump, onFiring: 'on', onResolved: 'off', maxOn: 2s}";
    let cold = ("Threshold/cold", "{quantity: t, below: 5, where: {groups: [north]}}");
    let resources = [HOT, VENT, cold, ("Actuator/heater", heater), ("Actuator/pump", pump)];
    let run = Run::live("device-states", WIDTHS[0], &resources, &[]);
    let Run { browser, gateway, .. } = &run;
    let card = |name: &str, part: &str| format!("[data-key='device {name}'] {part}");
    let vent = |part| card("north / vent", part);
    gateway.post(&[reading("north", "a", 1.0, None), reading("..", "a", 20.0, None)]);
    go_to(browser, "actuators");
    browser.sees(&vent(".pill.info"), "Commanded");
    report(gateway, "north/vent", "close");
    browser.sees(&vent(".pill.good"), "As commanded");

    browser.tap(&card(".. / vent", "button[value=open]"));
    browser.sees(&card(".. / vent", ".pill"), "Held by a person");
    browser.tap(&vent("button[value=close]"));
    browser.sees(&vent(".pill"), "Held by a person");
    report(gateway, "north/vent", "open");
    browser.sees(&vent(".pill"), "Not as commanded");
    browser.tap(&vent("button[name=resume]"));
    browser
        .waits_until(&format!("!document.querySelector(\"{}\").textContent.includes('Held')", vent(".told")));
    assert_eq!(browser.texts(&vent(".pill")), ["Not as commanded"]);

    browser.sees(&card("north / heater", ".pill"), "Fail-safe");
    browser.sees(&card("north / heater", ".told"), "because its sensors are silent");
    browser.sees(&card("north / pump", ".told"), "by a limit such as maxOn");
    let length = |name| {
        let form = format!("document.querySelector({:?}).elements", card(name, "form"));
        browser.evaluate(&format!("{form}.namedItem('length').value * {form}.unit.value"))
    };
    assert_eq!([length("north / pump"), length("north / heater")], [2, 3_600]);
}
