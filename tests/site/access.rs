//! What keeps strangers from the site and from its data.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use swale_tests::{DataSite, Process, eventually, free_port, http, program};

use crate::{HOT, MEASUREMENTS, post};

const FILES: usize = 256;

fn is_ready(metrics: &str) -> bool {
    http().get(format!("http://{metrics}/readyz")).call().is_ok_and(|answer| answer.status() == 200)
}

/// A site with the token `good`, which may open only `FILES` files, and the address of its metrics.
fn start_with_few_files(name: &str) -> (DataSite, Process, String) {
    let mut site = DataSite::new(name, &[HOT]);
    fs::create_dir(site.folder.join("tokens")).unwrap();
    fs::write(site.folder.join("tokens/token"), "good").unwrap();
    site.gateway.token = "good".into();
    let metrics = format!("127.0.0.1:{}", free_port());
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!(r#"ulimit -n {FILES} && exec "$@""#), "sh"]);
    limited.arg(program("swale").get_program());
    limited.args(["run", "site.yaml", "--data=data", "--tokens=tokens", "--metrics-listen", &metrics]);
    let server = Process::start(limited.args(&site.flags).current_dir(&site.folder), site.folder.join("log"));
    eventually("the site to be ready", || is_ready(&metrics).then_some(()));
    eventually("the commands to be read", || (site.gateway.command("g/vent", None).0 == 204).then_some(()));
    (site, server, metrics)
}

fn wait_for_a_command(site: &DataSite, seconds: u32) -> TcpStream {
    let mut waiting = TcpStream::connect(&site.gateway.address).unwrap();
    let request =
        format!("GET /api/v1/commands/g/vent?wait={seconds} HTTP/1.0\r\nAuthorization: Bearer good\r\n\r\n");
    waiting.write_all(request.as_bytes()).unwrap();
    waiting
}

/// The permissions of a folder, and of each file in it.
fn modes(folder: &Path) -> Vec<(String, u32)> {
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let files = fs::read_dir(folder).unwrap().flatten();
    let mut modes =
        Vec::from_iter(files.map(|file| (file.file_name().into_string().unwrap(), mode(&file.path()))));
    modes.push((".".into(), mode(folder)));
    modes.sort();
    modes
}

#[test]
#[ignore = "runs the built program: tests/run site"]
fn the_database_and_its_backups_are_for_their_owner_alone_even_if_they_were_open_to_all() {
    let site = DataSite::new("private", &[]);
    let private = [(".", 0o700), ("swale.db", 0o600), ("swale.db-shm", 0o600), ("swale.db-wal", 0o600)];
    let private = private.map(|(name, mode)| (name.to_owned(), mode));
    let open_to_all = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    let server = site.start();
    post(&site, 1.0, None);
    assert_eq!(modes(&site.data()), private);
    // A kill leaves the write-ahead log.
    drop(server);
    private.iter().for_each(|(name, mode)| open_to_all(&site.data().join(name), mode | 0o044));
    let server = site.start();
    assert_eq!(modes(&site.data()), private);
    site.wait_for(MEASUREMENTS, 1);

    fs::create_dir(site.folder.join("empty")).unwrap();
    for copy in ["new", "empty"] {
        site.printed(&format!("backup --data=data {copy}"));
        assert_eq!(modes(&site.folder.join(copy)), private[..2]);
    }

    // A folder that holds other things is not Swale's to close.
    server.stop();
    fs::write(site.data().join("notes.txt"), "").unwrap();
    open_to_all(&site.data(), 0o755);
    let _server = site.start();
    assert_eq!(modes(&site.data())[0].1, 0o755);
}

#[test]
#[ignore = "runs the built program: tests/run site"]
fn idle_connections_on_any_port_leave_the_site_its_files_and_keep_no_device_out() {
    let (site, server, metrics) = start_with_few_files("idle-connections");
    let console = site.console.url.replace("http://", "");

    // A long poll is not idle, and keeps its place.
    let mut waiting = wait_for_a_command(&site, 5);

    for (nth, address) in [&site.gateway.address, &console, &metrics].into_iter().enumerate() {
        let _idle = Vec::from_iter((0..FILES + 50).map(|_| TcpStream::connect(address).unwrap()));
        // The site has to open a file to learn of this token.
        let token = format!("new-{nth}");
        fs::write(site.folder.join("tokens").join(&token), &token).unwrap();
        let newcomer = swale_tests::Gateway { token, ..site.gateway.clone() };
        eventually("the new token", || {
            assert_eq!(site.gateway.try_post("[]"), Some(202));
            (newcomer.try_post("[]") == Some(202)).then_some(())
        });
        post(&site, 30.0, None);
        site.console.get_when("alerts", |alerts| alerts["firingCount"] == 1);
        assert!(is_ready(&metrics));
    }
    let mut answer = String::new();
    waiting.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.0 204"), "{answer}");
    assert!(
        server.log().contains("replace the longest idle") && !server.log().contains("Too many open files")
    );
}

#[test]
#[ignore = "runs the built program: tests/run site"]
fn open_to_its_network_a_site_answers_at_local_names_and_at_those_it_is_given() {
    let mut site = DataSite::new("hosts", &[]);
    site.flags.iter_mut().for_each(|flag| *flag = flag.replace("127.0.0.1", "0.0.0.0"));
    let flags = "--allow-anonymous --allow-anonymous-reading --allow-host=farm.example --console-allow-host=farm.example";
    site.flags.extend(flags.split(' ').map(String::from));
    let _server = site.start();
    for url in [format!("http://{}/ping", site.gateway.address), format!("{}/api/v1/nodes", site.console.url)]
    {
        let is_answered = |host| http().get(&url).header("Host", host).call().unwrap().status() != 403;
        let own = ["192.0.2.7", "pi", "pi.local:8080", "swale-gateway.farm.svc", "farm.example"];
        assert_eq!(own.map(is_answered), [true; 5], "{url}");
        assert_eq!(["page.invalid", "pi.local.page.invalid"].map(is_answered), [false; 2], "{url}");
    }
}

#[test]
#[ignore = "runs the built program: tests/run site"]
fn long_polls_that_take_every_place_make_way_for_a_reading() {
    let (site, _server, _) = start_with_few_files("long-polls");
    // They would outlast the patience of the client that posts.
    let _waiting = Vec::from_iter((0..FILES).map(|_| wait_for_a_command(&site, 60)));
    post(&site, 30.0, None);
    site.wait_for(MEASUREMENTS, 1);
}

#[test]
#[ignore = "runs the built program: tests/run site"]
fn a_console_that_cannot_read_its_tokens_calls_none_wrong() {
    let mut site = DataSite::new("unreadable-tokens", &[]);
    let (file, draft) = (site.folder.join("people/grower"), site.folder.join("draft"));
    fs::create_dir(site.folder.join("people")).unwrap();
    fs::write(&file, "good").unwrap();
    site.flags.push("--read-tokens=people".into());
    let _server = site.start();
    let status = |token: &str| {
        let request = http().get(format!("{}/api/v1/nodes", site.console.url));
        request.header("Authorization", format!("Bearer {token}")).call().unwrap().status().as_u16()
    };
    assert_eq!(["good", "wrong"].map(status), [200, 401]);
    // A link to itself, which not even root can read.
    std::os::unix::fs::symlink(&file, &draft).unwrap();
    fs::rename(draft, file).unwrap();
    assert_eq!(
        eventually("the change to count", || Some(status("good")).filter(|status| *status != 200)),
        503
    );
}
