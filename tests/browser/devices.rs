//! Overriding a device, and seeing what it does.

use swale_tests::{eventually, http, reading};

use crate::{ENTER, Run, WIDTHS, go_to, looks, sign_in};

const NORTH: &str = "[data-key*=north]";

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
        browser.sees("[data-key*=south] form", "updown");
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
        browser.sees(".told", "Sending close…");
        swale.signal("CONT");
        holds("close");
        browser.sees(".told", "Held by night until");
        browser.sees(".told", "7 min more. Automation says open.");
        assert_eq!(browser.texts("[role=alert]").len(), 0);

        let url = format!("http://{}/api/v1/commands/north/vent", gateway.address);
        assert!(
            http()
                .post(url)
                .content_type("application/json")
                .send(r#"{"state":"jammed"}"#)
                .unwrap()
                .status()
                .is_success()
        );
        browser.sees(".wrong", "Not as commanded");
        looks::check(browser, "actuators");
        browser.tap(&format!("{NORTH} button[name=resume]"));
        holds("open");
    }
}
