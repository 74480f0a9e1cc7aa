//! The commands of the page for a Pi, as it has them.

use swale_tests::{Mosquitto, eventually, scratch};

use crate::machine::Machine;
use crate::relay_model::{Firmware, Relay};
use crate::surroundings::{
    MAIL_PASSWORD, MAIL_SERVER, MailServer, announce_devices, report_from_tasmota, report_from_zigbee,
};
use crate::{broker_of, status_on_the_lan, word_after};

const PAGE: &str = include_str!("../../docs/getting-started/pi.md");
const ANSWERS: [(&str, &str); 6] = [
    ("Run an MQTT broker", "y"),
    ("E-mail addresses", "grower@example.org"),
    ("Mail server", MAIL_SERVER),
    ("User at the mail server", "swale"),
    ("Password", MAIL_PASSWORD),
    ("Sender's address", "greenhouse@example.org"),
];

/// The commands of the numbered steps, and then those for a backup.
fn commands() -> ([&'static str; 5], [&'static str; 2]) {
    let lines = |part: &'static str| {
        Vec::from_iter(
            part.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines()),
        )
    };
    let (steps, rest) = PAGE.split_once("\n## Keep a copy\n").unwrap();
    (lines(steps).try_into().unwrap(), lines(rest).try_into().unwrap())
}

#[test]
fn the_page_has_five_commands_and_no_yaml_to_type() {
    assert!(
        commands().0.iter().all(|command| command.starts_with("sudo ") && !command.contains([';', '&', '|']))
    );
    assert!(!PAGE.contains("```yaml"));
}

/// A frost at the Zigbee sensor brings a mail and the heater, and a thaw ends both.
fn have_a_frost(broker: &Mosquitto, mail: &MailServer, temperature: f64) {
    let heater = Relay::start(Firmware::Tasmota, broker);
    let report = |temperature| {
        report_from_tasmota(broker, 9.0);
        report_from_zigbee(broker, temperature);
    };
    heater.wait_until(true, || report(temperature));
    assert!(heater.timer().is_some(), "the heater would stay on if the Pi failed");
    mail.wait_for(&["Firing", "bench", &temperature.to_string()]);
    heater.wait_until(false, || report(8.0));
}

#[test]
#[ignore = "needs root and a Debian: tests/run package"]
fn the_pages_commands_lead_to_a_frost_alarm_and_a_heater_and_a_backup_brings_them_to_another_machine() {
    let ([install, set_up, find, heat, check], [back_up, restore]) = commands();
    let (mail, stick) = (MailServer::start(), scratch("package-stick"));

    let pi = Machine::start("package-first");
    pi.run(install);
    // A real mail server's certificate has a public authority.
    pi.run("sudo install -d -m 750 -g swale /etc/swale/secrets /etc/swale/secrets/smtp");
    pi.write("etc/swale/secrets/smtp/ca.crt", &mail.certificate);
    let printed = pi.converse(set_up, &ANSWERS).succeeds();
    assert!(!printed.contains(MAIL_PASSWORD));
    mail.wait_for(&["test alarm"]);
    let token = word_after(&printed, "Sign in with the token ");
    assert_eq!([token, "guess"].map(status_on_the_lan), [200, 401]);

    let broker = broker_of(&printed);
    announce_devices(&broker);
    assert!(pi.run(find).contains("house-heater"));
    pi.run(heat);
    have_a_frost(&broker, &mail, -1.5);
    // The page warns of the heartbeat, and these machines have no time server.
    eventually("a site that is fit", || {
        let report = pi.attempt(check).text;
        let is_ok = |name| report.lines().any(|line| line.split_whitespace().take(2).eq(["ok", name]));
        ["site", "disk", "broker", "sensors", "devices", "alarms"].into_iter().all(is_ok).then_some(())
    });

    pi.run("sudo mkdir /mnt/stick");
    pi.run(back_up);
    let folder = "sudo sh -c 'cd /etc/swale; find . -mindepth 1 -printf \"%p %m %u:%g\\n\" | sort; find . -type f | sort | xargs md5sum'";
    let before = pi.run(folder);
    pi.copy_out("mnt/stick", &stick);
    drop(pi);

    let new_pi = Machine::start("package-second");
    new_pi.run(install);
    assert!(
        std::process::Command::new("cp")
            .arg("-rT")
            .arg(&stick)
            .arg(new_pi.root.join("mnt/stick"))
            .status()
            .unwrap()
            .success()
    );
    let restored = new_pi.run(restore);
    assert_eq!(new_pi.run(folder), before);
    assert_eq!(status_on_the_lan(token), 200);
    assert!(new_pi.run("sudo swale export").contains("-1.5"));
    assert_eq!(word_after(&restored, "the password "), word_after(&printed, "the password "));
    have_a_frost(&broker_of(&restored), &mail, -2.5);
    new_pi.attempt(restore).fails_with("has a site already");
}
