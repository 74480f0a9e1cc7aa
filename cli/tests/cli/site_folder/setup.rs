use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use super::Machine;

/// A mail server for one connection, which takes the user `swale` with the password `right`. It gives all that it heard.
fn mail_server() -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!(
        "--smtp={} --smtp-tls=none --smtp-user=swale --smtp-password-file=password",
        listener.local_addr().unwrap()
    );
    let serve = move || {
        let (mut client, _) = listener.accept().unwrap();
        let (mut heard, mut is_in_message) = (String::new(), false);
        client.write_all(b"220 mail\r\n").unwrap();
        for line in BufReader::new(client.try_clone().unwrap()).lines().map_while(Result::ok) {
            heard += &format!("{line}\n");
            let answer = match line.as_str() {
                "." => "250 taken",
                "QUIT" => "221 bye",
                _ if is_in_message => continue,
                "DATA" => "354 go on",
                "AUTH PLAIN AHN3YWxlAHJpZ2h0" => "235 welcome",
                _ if line.starts_with("AUTH") => "535 wrong password",
                _ if line.starts_with("EHLO") => "250-mail\r\n250 AUTH PLAIN",
                _ => "250 fine",
            };
            is_in_message = line == "DATA";
            let _ = client.write_all(format!("{answer}\r\n").as_bytes());
        }
        heard
    };
    (flags, thread::spawn(serve))
}

/// A port of this machine on which nothing listens, as only root could.
const CLOSED: &str = "127.0.0.1:1";

#[test]
fn setup_sends_a_test_alarm_prints_how_to_sign_in_and_keeps_secrets_from_other_users() {
    let (machine, (flags, server)) = (Machine::new(), mail_server());
    machine.write("password", "right\n");
    let ran = machine.swale(&format!("setup --email=a@example.org,b@example.org {flags}"));
    let token = machine.read("site/tokens/people/admin");
    ran.says(
        0,
        &[":8081", &format!("Sign in with the token {token}"), "test alarm for a@example.org, b@example.org"],
    );
    let heard = server.join().unwrap();
    assert!(heard.contains("RCPT TO:<b@example.org>") && heard.contains("This is a test alarm"), "{heard}");
    for (name, (mode, text)) in machine.files() {
        let is_secret = name.starts_with("tokens") || name.starts_with("secrets");
        let expected = if text.is_empty() { 0o755 } else { 0o644 };
        assert_eq!(mode, if is_secret { expected & 0o750 } else { expected }, "{name}");
    }
}

#[test]
fn a_test_alarm_that_fails_says_why_and_shows_no_password() {
    let (machine, (flags, _server)) = (Machine::new(), mail_server());
    machine.write("password", "hunter2");
    let ran = machine.swale(&format!("setup --email=a@example.org {flags}"));
    ran.says(1, &["Sink/alarms failed", "535", "refused the user or the password", "Sign in with"]);
    assert!(!format!("{}{}", ran.out, ran.err).contains("hunter2"));
    machine.swale(&format!("setup --smtp={CLOSED}")).says(1, &["no mail server answers there"]);
    assert!(!machine.path("site/secrets/smtp/password").exists(), "the login was for the former server");
}

#[test]
fn a_second_setup_changes_only_what_its_flags_name() {
    let machine = Machine::set_up();
    machine
        .swale(&format!("setup --email=a@example.org --smtp={CLOSED} --mqtt={CLOSED}"))
        .says(1, &["can't log in at the MQTT broker"]);
    for (file, line) in [
        ("manifests/alarms.yaml", "  repeat: 5m\n"),
        ("site.env", "# Mine.\nSWALE_KEEP=30d\n"),
        ("gateway.yaml", "  subscriptions: [{topic: a}]\n"),
    ] {
        let file = format!("site/{file}");
        machine.write(&file, &(machine.read(&file) + line));
    }
    let mut expected = machine.files();
    machine.swale("setup").says(0, &[machine.read("site/tokens/people/admin").trim()]);
    assert_eq!(machine.files(), expected);

    machine.swale(&format!("setup --email=b@example.org --mqtt=mqtts://{CLOSED}")).says(1, &[]);
    for (file, old, new) in [("manifests/alarms.yaml", "a@", "b@"), ("gateway.yaml", "mqtt://", "mqtts://")] {
        let (_, text) = expected.get_mut(file).unwrap();
        *text = text.replace(old, new);
    }
    assert_eq!(machine.files(), expected);
}

#[test]
fn a_bad_flag_changes_nothing() {
    let machine = Machine::new();
    let refusals = [
        ("--email=a@example.org", "give --smtp too"),
        ("--email=nobody", "like grower@example.org"),
        ("--smtp=smtp://example.org", "like smtp.example.org:465"),
        ("--mqtt=http://127.0.0.1", "mqtt://HOST"),
        ("--mosquitto", "only the package's site"),
        ("--heartbeat=http://127.0.0.1:1", "apply an Ingestion"),
    ];
    for (flag, cure) in refusals {
        machine.swale(&format!("setup {flag}")).says(2, &[cure]);
        assert!(!machine.path("site").exists(), "{flag}");
    }
}

#[test]
fn a_heartbeats_url_is_kept_as_a_secret() {
    let machine = Machine::set_up();
    machine.swale("setup --heartbeat=http://127.0.0.1:1/key").says(0, &[]);
    machine.swale("plan").says(0, &["Sink/heartbeat"]);
    assert_eq!(machine.files()["secrets/heartbeat/url"], (0o640, "http://127.0.0.1:1/key".into()));
}

#[test]
fn a_site_that_was_set_up_by_hand_keeps_its_addresses_tokens_and_broker() {
    let machine = Machine::new();
    let people = machine.path("site/tokens/people").display().to_string();
    let gateway = machine.path("site/mine.yaml").display().to_string();
    let settings = format!(
        "SWALE_CONSOLE_LISTEN=0.0.0.0:9081\nSWALE_READ_TOKENS={people}\nSWALE_GATEWAY_CONFIG={gateway}\n"
    );
    machine.write("site/site.env", &settings);
    machine.write("site/tokens/people/grower", "growers-token\n");
    machine.write("site/mine.yaml", "mqtt:\n  broker:\n    url: mqtt://127.0.0.1:1\n");
    machine.write("site/manifests/site.yaml", crate::SITE);
    machine.swale("setup").says(0, &[":9081", "the token growers-token", "http://127.0.0.1:8080"]);
    let now = machine.read("site/site.env");
    assert!(
        now.starts_with(&settings) && now.contains("SWALE_SITE_FORMAT=1") && !now.contains("SWALE_TOKENS"),
        "{now}"
    );
    machine
        .swale(&format!("setup --mqtt={CLOSED}"))
        .says(2, &["mine.yaml has a broker that was written by hand"]);
}
