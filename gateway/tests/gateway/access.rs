//! Who gets in.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use swale_gateway::Access;
use swale_gateway::TELEMETRY_PATH;

use crate::{Gateway, event};

fn post(url: &str, headers: &[(&str, &str)], body: &str) -> u16 {
    let request = ureq::post(url).config().proxy(None).http_status_as_error(false).build();
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    request.content_type("text/plain").send(body).unwrap().status().as_u16()
}

#[test]
fn only_a_token_in_the_folder_gets_in_and_a_change_there_needs_no_restart() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, token| fs::write(folder.path().join(name), token).unwrap();
    write("blank", "\n");
    assert!(Access::in_folder(folder.path()).is_err());
    write("token", "old\n");
    let gateway = Gateway::admitting(Access::in_folder(folder.path()).unwrap());
    let status = |credentials: &str| {
        let request = ureq::post(&gateway.url).config().proxy(None).http_status_as_error(false).build();
        request.header("authorization", credentials).send("[]").unwrap().status().as_u16()
    };
    assert_eq!(["bearer old", "Bearer new", "Bearer  ", "Basic old"].map(status), [202, 401, 401, 401]);
    assert_eq!(gateway.post(&event("a").to_string()).status(), 401);
    assert!(gateway.published().is_empty());

    write("next", "new");
    assert!((0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        status("Bearer new") == 202
    }));
    assert_eq!(status("Bearer old"), 202);
}

#[test]
fn a_token_is_revoked_whatever_else_is_in_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    ["a", "b", "c"].iter().for_each(|token| fs::write(path(token), token).unwrap());
    let gateway = Gateway::admitting(Access::in_folder(folder.path()).unwrap());
    let status = |token: &str| post(&gateway.url, &[("authorization", &format!("Bearer {token}"))], "[]");
    let is_revoked = |token| {
        (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            status(token) == 401
        })
    };
    fs::create_dir(path("old")).unwrap();
    fs::rename(path("a"), path("old/a")).unwrap();
    assert!(is_revoked("a") && status("b") == 202);
    assert!(Access::in_folder(folder.path()).is_ok());

    std::os::unix::fs::symlink("nowhere", path("broken")).unwrap();
    fs::remove_file(path("b")).unwrap();
    assert!(is_revoked("b") && status("c") == 202);
    assert!(Access::in_folder(folder.path()).err().unwrap().to_string().starts_with("broken: "));

    fs::remove_dir_all(folder.path()).unwrap();
    assert!(is_revoked("c"));
}

#[test]
fn without_tokens_a_web_page_can_post_neither_readings_nor_reports() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("token"), "t").unwrap();
    let (open, guarded) = (Gateway::start(), Gateway::admitting(Access::in_folder(folder.path()).unwrap()));
    for (path, body) in [(TELEMETRY_PATH, &*event("a").to_string()), ("/api/v1/commands/house/vent", "open")]
    {
        let outcome = |gateway: &Gateway, headers: &[(&str, &str)]| {
            (post(&gateway.url.replace(TELEMETRY_PATH, path), headers, body), gateway.published().len())
        };
        // The last is that of a page whose own name was made to lead to the gateway.
        for origin in ["https://page.invalid", "null", open.url.trim_end_matches(TELEMETRY_PATH)] {
            assert_eq!(outcome(&open, &[("origin", origin)]), (403, 0));
            assert_eq!(outcome(&guarded, &[("origin", origin), ("authorization", "Bearer t")]), (202, 1));
        }
        assert_eq!(outcome(&open, &[]), (202, 1));
    }
}

#[test]
fn without_tokens_it_answers_at_an_address_and_at_its_own_names_but_not_at_a_strangers() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("token"), "t").unwrap();
    let (open, guarded) = (Gateway::start(), Gateway::admitting(Access::in_folder(folder.path()).unwrap()));
    let machine = std::process::Command::new("uname").arg("-n").output().unwrap().stdout;
    let machine = str::from_utf8(&machine).unwrap().trim();
    // A page whose name leads here sends no `Origin` with a GET, and could read the answer.
    let get = |gateway: &Gateway, host: &str| {
        let request = ureq::get(gateway.url.replace(TELEMETRY_PATH, "/ping"));
        let request = request.config().proxy(None).http_status_as_error(false).build();
        request.header("host", host).call().unwrap().status().as_u16()
    };
    for (host, is_own) in [
        ("192.0.2.7:8080", true),
        ("[::1]:8080", true),
        ("LOCALHOST.", true),
        (machine, true),
        ("farm.example.org:8080", true),
        ("page.invalid:8080", false),
        ("127.0.0.1.page.invalid", false),
        (&format!("{machine}.page.invalid"), false),
        // On loopback, even the local network is a stranger.
        ("neighbour.local", false),
    ] {
        let posted = post(&open.url, &[("host", host)], &event("a").to_string());
        let outcome = (posted, open.published().len(), get(&open, host));
        assert_eq!(outcome, if is_own { (202, 1, 204) } else { (403, 0, 403) }, "{host}");
        assert_eq!(post(&guarded.url, &[("host", host), ("authorization", "Bearer t")], "[]"), 202);
    }
}

#[test]
fn a_token_or_its_name_that_is_not_utf_8_is_an_error() {
    for (name, token) in [(&b"token"[..], &b"secret\xff"[..]), (b"t\xf6ken", b"secret")] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(OsStr::from_bytes(name)), token).unwrap();
        let cause = Access::in_folder(folder.path()).err().unwrap().to_string();
        assert!(cause.contains("not UTF-8") && !cause.contains("secret"), "{cause}");
    }
}

#[test]
fn bytes_that_are_not_utf_8_in_a_query_stand_for_no_name_and_no_token() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("token"), "t\u{fffd}").unwrap();
    let gateway = Gateway::admitting(Access::in_folder(folder.path()).unwrap());
    let status = |path: &str, body| post(&gateway.url.replace(TELEMETRY_PATH, path), &[], body);
    assert_eq!(status("/write?db=a&p=t%FF", "air t=1"), 401);
    assert_eq!(status("/write?db=%FF&p=t%EF%BF%BD", "air t=1"), 400);
    assert_eq!(status("/data/report/t%EF%BF%BD", "ID=%FF&dateutc=now&tempf=70"), 400);
    assert!(gateway.published().is_empty());
    assert_eq!(status("/write?db=k%C3%BChl&p=t%EF%BF%BD", "air t=1"), 204);
    assert_eq!(gateway.published()[0]["nodeId"], "kühl");

    let open = Gateway::start();
    assert_eq!(post(&format!("{}?node=k%FChl&name=t", open.url), &[], "1"), 400);
}
