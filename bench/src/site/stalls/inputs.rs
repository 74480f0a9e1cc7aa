//! A faulty device, a backlog, a slow neighbour or a mistake, for each row.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{DataSite, FakeDisk, eventually, free_port, http, reading};

use super::{Run, post, probe, wait_for_pipeline};

const HOT: (&str, &str) = ("Threshold/hot", "{quantity: t, above: 28}");
const DAY: i64 = 86_400_000;
/// Half of what the chart gives a gateway.
const MAX_UPLOADS_MIB: f64 = 128.0;

fn post_nodes(site: &DataSite, nodes: Range<usize>, batch: usize, value: f64, timestamp: Option<i64>) {
    let events = Vec::from_iter(nodes.map(|node| reading("g", &format!("node-{node}"), value, timestamp)));
    events.chunks(batch).for_each(|events| post(site, events));
}

/// About 750 kB a round, which can't be compressed much.
fn post_noise(site: &DataSite, rounds: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut event = |value: usize| {
        let mut event = reading("g", "noisy", value as f64, None);
        event["extraData"] = json!({"noise": String::from_iter((0..3_000).map(|_| random.alphanumeric()))});
        event
    };
    for _ in 0..rounds {
        post(site, &Vec::from_iter((0..250).map(&mut event)));
    }
}

/// Each fires an alarm, which waits for a webhook that is down.
pub(super) fn made_up_nodes(run: &mut Run<'_>) {
    let pager = format!(
        "{{webhook: {{url: 'http://127.0.0.1:{}/'}}, inputs: [{{from: Threshold/hot}}]}}",
        free_port()
    );
    let (mut site, nodes) = (run.site(&[HOT, ("Sink/pager", &pager)]), run.scaled(33_000));
    site.flags.push("--keep-mib=16".into());
    run.measure(&site, &site.start(), || post_nodes(&site, 0..nodes, 20, 30.0, None));
}

/// The series have lasted for days, so none can go as hardly heard.
pub(super) fn making_room(run: &mut Run<'_>) {
    let (mut site, nodes) = (run.site(&[]), run.scaled(33_000));
    site.flags.push(format!("--keep-mib={}", run.scaled(40)));
    let server = site.start();
    run.measure(&site, &server, || {
        for days_ago in (0..8).rev() {
            post_nodes(&site, 0..nodes, 1_000, 20.0, Some(Timestamp::now().0 - days_ago * DAY));
        }
    });
    assert!(server.log().contains("is at its --keep-mib"), "no room was made");
}

/// Nearly 1 MiB, of a logger that reads each second.
pub(super) fn sliding_backlog(run: &mut Run<'_>) {
    let (mut random, now, readings) = (fastrand::Rng::with_seed(1), Timestamp::now().0, run.scaled(38_000));
    let line = |ago: usize| {
        format!("t value={}.{} {}\n", random.u8(10..30), random.u8(..10), now - 1_000 * ago as i64)
    };
    let backlog = String::from_iter((0..readings).rev().map(line));
    for statistic in ["Median", "Mean"] {
        run.row = format!("sliding-backlog-{}", statistic.to_lowercase());
        let spec = format!("{{quantity: t, statistic: {statistic}, window: {{size: 24h, sliding: true}}}}");
        let site = run.site(&[("WindowedStatistic/day", &spec)]);
        let (server, url) = (site.start(), format!("http://{}/write?db=logger", site.gateway.address));
        run.measure(&site, &server, || assert_eq!(http().post(url).send(&backlog).unwrap().status(), 204));
        server.stop();
        assert!(site.events("windowed_*").len() >= readings, "the backlog gave too few results");
    }
}

pub(super) fn small_disk(run: &mut Run<'_>) {
    let (site, rounds) = (run.site(&[]), run.scaled(60));
    let mut disk = FakeDisk::new("bench-stalls");
    disk.set_size(24 << 20);
    let server = site.start_with(|command| disk.give_to(command, &site.data(), 0));
    run.measure(&site, &server, || post_noise(&site, rounds));
}

pub(super) fn open_export(run: &mut Run<'_>) {
    let (mut site, rounds) = (run.site(&[]), run.scaled(60));
    site.flags.push("--keep-mib=16".into());
    let server = site.start();
    post_noise(&site, 1);
    let mut export = site.command("export --data=data").stdout(Stdio::piped()).spawn().unwrap();
    export.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    run.measure(&site, &server, || post_noise(&site, rounds));
    export.kill().and_then(|()| export.wait()).unwrap();
}

/// A bad edit has more problems than a pipe holds.
pub(super) fn unread_errors(run: &mut Run<'_>) {
    let site = run.site(&[]);
    assert!(Command::new("mkfifo").arg(site.folder.join("errors")).status().unwrap().success());
    let server = site.start_with(|command| {
        let mut shell = Command::new("sh");
        // The site holds the pipe's other end itself, and never reads it.
        shell.args(["-c", r#"exec "$0" "$@" 2<>errors"#]).arg(command.get_program()).args(command.get_args());
        shell.current_dir(&site.folder);
        *command = shell;
    });
    let ids = Vec::from_iter((0..2_000).map(|nth| format!("Threshold/rule-{nth}")));
    let bad = ids.iter().map(|id| (id.as_str(), "{quantity: t, abov: 1}"));
    run.measure(&site, &server, || {
        site.write_manifests(&Vec::from_iter(probe::RESOURCES.into_iter().chain(bad)));
        wait_for_pipeline(&site, "spec.abov");
    });
}

/// Half declare their length, and half come in chunks.
pub(super) fn unfinished_uploads(run: &mut Run<'_>) {
    let (site, uploads) = (run.site(&[]), run.scaled(900));
    let server = site.start();
    let upload = |length: &str| {
        let mut stream = TcpStream::connect(&site.gateway.address).unwrap();
        let head = format!("POST /api/v1/sensor-telemetry-events HTTP/1.1\r\n{length}\r\n");
        // One that is refused is closed.
        let _ = stream.write_all(&[head.as_bytes(), &vec![b' '; 1_000_000]].concat());
        stream
    };
    let lengths = ["Content-Length: 1000001\r\n", "Transfer-Encoding: chunked\r\n\r\nF4241"];
    run.measure(&site, &server, || Vec::from_iter(lengths.into_iter().cycle().take(uploads).map(upload)));
    run.check("memory, against a gateway's", (server.peak_memory(), "MiB at the peak"), MAX_UPLOADS_MIB);
}

pub(super) fn greedy_template(run: &mut Run<'_>) {
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    let doubling = "{% set text = message %}".to_owned() + &"{% set text = text ~ text %}".repeat(40);
    let pager = format!(
        r#"{{webhook: {{url: 'http://{}/', body: '{doubling}{{"text": "{{{{ text }}}}"}}'}}, inputs: [{{from: Threshold/hot}}]}}"#,
        webhook.local_addr().unwrap()
    );
    let site = run.site(&[HOT, ("Sink/pager", &pager)]);
    webhook.set_nonblocking(true).unwrap();
    run.measure(&site, &site.start(), || {
        post_nodes(&site, 0..10, 1, 30.0, None);
        eventually("an alarm", || webhook.accept().ok())
    });
}

pub(super) fn empty_manifest(run: &mut Run<'_>) {
    let site = run.site(&[]);
    let file = site.folder.join("site.yaml");
    let manifest = fs::read(&file).unwrap();
    run.measure(&site, &site.start(), || {
        fs::write(&file, "").unwrap();
        wait_for_pipeline(&site, "is empty");
        thread::sleep(Duration::from_secs(3));
        fs::write(&file, manifest).unwrap();
    });
}

pub(super) fn killed_backup(run: &mut Run<'_>) {
    let site = run.site(&[]);
    let server = site.start();
    post_noise(&site, run.scaled(20));
    let mut backup = site.command("backup --data=data copy");
    FakeDisk::new("bench-stalls").give_to(&mut backup, &site.data(), 1);
    run.measure(&site, &server, || {
        assert_eq!(
            backup.stderr(Stdio::null()).status().unwrap().code(),
            None,
            "it is killed at its first sync"
        );
        site.printed("backup --data=data copy");
    });
}
