//! A reporter on a real data folder, by a clock that the test sets, with a mailbox in memory.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use serde_json::{Value, json};
use swale_crds::{Resource, Stage};
use swale_events::{Timestamp, topics};
use swale_log::disk::{DiskLog, Retention, Store};
use swale_log::*;
use swale_service::Stop;
use swale_stores::{Outage, Parcel, Receipt};

use crate::health::Trouble;
use crate::index::{self, Progress};
use crate::maker::Maker;
use crate::reporter::Reporter;
use crate::{Entry, Environment, Error, Format, Library, Mailing, reporters};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// The start of 1 June 2026. The tests' times count from it.
const JUNE: i64 = 1_780_272_000_000;

/// A folder whose readings before an offset count as deleted.
#[derive(Clone)]
struct Trimmed(DiskLog, Arc<AtomicI64>);

impl TransactionalLog for Trimmed {
    fn properties(&self) -> Properties {
        self.0.properties()
    }
    fn partitions(&self, topic: &str) -> Result<i32, LogError> {
        self.0.partitions(topic)
    }
    fn join(&self, group: &str, topic: &str) -> Result<Box<dyn Membership>, LogError> {
        self.0.join(group, topic)
    }
    fn open(&self, id: &str, to: &[(&str, i32)], then: Box<dyn Fn()>) -> Result<Box<dyn Producer>, LogError> {
        self.0.open(id, to, then)
    }
    fn scanner(&self) -> Result<Box<dyn Scanner>, LogError> {
        Ok(Box::new(self.clone()))
    }
    fn consumer(&self, is_backlog: bool, waker: Waker) -> Result<Box<dyn Consumer>, LogError> {
        self.0.consumer(is_backlog, waker)
    }
    fn watch(
        &self,
        topic: &str,
        source: Option<Source<'_>>,
        waker: Waker,
    ) -> Result<Box<dyn Watch>, LogError> {
        self.0.watch(topic, source, waker)
    }
    fn requested(&self, group: &str, after: Timestamp) -> Option<Timestamp> {
        self.0.requested(group, after)
    }
    fn send(&self, record: Record) {
        self.0.send(record);
    }
}

impl Scanner for Trimmed {
    fn extent(&self, topic: &str, partition: i32, isolation: Isolation) -> Result<Range<i64>, LogError> {
        let start = if topic == topics::MEASUREMENTS { self.1.load(Ordering::Relaxed) } else { 0 };
        Ok(start..self.0.extent(topic, partition, isolation)?.end)
    }
    fn offset_at(
        &self,
        topic: &str,
        nth: i32,
        time: Timestamp,
        how: Isolation,
    ) -> Result<Option<i64>, LogError> {
        let start = self.extent(topic, nth, how)?.start;
        Ok(self.0.offset_at(topic, nth, time, how)?.map(|offset| offset.max(start)))
    }
    fn read(
        &self,
        topic: &str,
        nth: i32,
        offsets: Range<i64>,
        how: Isolation,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        self.0.read(topic, nth, offsets, how, visit)
    }
    fn read_state(
        &self,
        topic: &str,
        nth: i32,
        from: i64,
        how: Isolation,
        visit: &mut VisitState<'_>,
    ) -> Result<i64, LogError> {
        self.0.read_state(topic, nth, from, how, visit)
    }
    fn group_offsets(&self, group: &str, partitions: &[(&str, i32)]) -> Result<Vec<GroupOffset>, LogError> {
        self.0.group_offsets(group, partitions)
    }
}

#[derive(Default)]
struct Mailbox {
    is_away: AtomicBool,
    /// Each mail's recipients and subject.
    mails: Mutex<Vec<String>>,
}

struct Site {
    log: Trimmed,
    stage: Stage,
    environment: Environment,
    mailbox: Arc<Mailbox>,
    reporter: Option<Reporter>,
    is_ingesting: bool,
    _folder: tempfile::TempDir,
}

impl Drop for Site {
    fn drop(&mut self) {
        self.log.0.close().unwrap();
    }
}

fn stage(every: &str, zone: &str, to: &[&str]) -> Stage {
    let report = json!({"every": every, "timeZone": zone, "inputs": [{"quantity": "t"}], "where": {"groups": ["cold"]},
        "email": {"to": to, "serverFrom": {"name": "smtp"}}});
    let resources = [("Ingestion", json!({"quantities": [{"name": "t"}]})), ("Report", report)].map(|(kind, spec)| {
        let manifest = json!({"apiVersion": swale_crds::API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        Resource::decode(&manifest).unwrap()
    });
    let mut stage = swale_crds::plan(&resources, "").pop().unwrap().outcome.unwrap();
    stage.start_time = Some(Timestamp(JUNE));
    stage
}

impl Site {
    fn new(every: &str, to: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(folder.path()).unwrap();
        store.load().unwrap();
        let log =
            Trimmed(DiskLog::start(store, Retention { keep: None, bytes: 1 << 30 }).unwrap(), Arc::default());
        let environment = Environment { log: Arc::new(log.clone()), scratch: folder.path().into() };
        let (stage, mailbox) = (stage(every, "UTC", to), Arc::default());
        let mut site =
            Self { log, stage, environment, mailbox, reporter: None, is_ingesting: true, _folder: folder };
        site.step(0);
        site
    }

    fn reading(&self, group: &str, taken: i64, received: i64) {
        let reading = json!({"name": "t", "value": taken / MINUTE % 7, "nodeGroupId": group, "nodeId": "n",
            "timestamp": JUNE + taken, "receivedAt": JUNE + received});
        self.log.send(Record::of(topics::MEASUREMENTS, group, Timestamp(JUNE + received), &reading));
    }

    fn hourly(&self, times: Range<i64>) {
        times.step_by(HOUR as usize).for_each(|time| self.reading("cold", time, time));
    }

    /// Retention takes all readings but the last `count`.
    fn keep(&self, count: i64) {
        self.log.1.store(self.log.0.end(topics::MEASUREMENTS) - count, Ordering::Relaxed);
    }

    /// Gives the mails that the step has sent.
    fn step(&mut self, time: i64) -> Vec<String> {
        let now = Timestamp(JUNE + time);
        if self.is_ingesting {
            let offsets = vec![(topics::TELEMETRY.into(), 0, 0)];
            let ingestion = GroupCommit {
                group: "swale_ingestion_a".into(),
                offsets,
                watermark: now,
                caveats: Caveats::default(),
            };
            self.log.open("", &[], Box::new(|| {})).unwrap().commit(vec![ingestion], false).unwrap();
        }
        let mailbox = self.mailbox.clone();
        let post = move |_: &swale_crds::report::Email, to: &[String], parcels: &[Parcel<'_>]| {
            if mailbox.is_away.load(Ordering::Relaxed) {
                return Err(Outage::new("SMTP: away"));
            }
            let reached = Vec::from_iter(to.iter().filter(|to| !to.starts_with("unknown")).cloned());
            mailbox
                .mails
                .lock()
                .unwrap()
                .extend(reached.iter().map(|to| format!("{to}: {}", parcels[0].subject)));
            Ok(Receipt { refusal: (reached != to).then(|| "SMTP: no such user".into()), reached })
        };
        let open = || {
            let maker = Maker::new(&self.environment, &self.stage, Stop::new()).unwrap();
            reporters::open(maker, Arc::new(post), now).unwrap()
        };
        self.reporter.get_or_insert_with(open).step(now).unwrap();
        std::mem::take(&mut self.mailbox.mails.lock().unwrap())
    }

    /// Steps at the time, and again when the grace is over.
    fn settle(&mut self, time: i64) -> Vec<String> {
        [self.step(time), self.step(time + 10 * MINUTE)].concat()
    }

    fn library(&self) -> Library {
        Library(self.environment.clone())
    }

    fn entries(&self) -> Vec<Entry> {
        self.library().list("", "a").unwrap()
    }

    fn health_alerts(&self) -> Vec<Value> {
        let mut alerts = Vec::new();
        let mut visit = |record: Message<'_>| {
            alerts.push(serde_json::from_slice(record.payload).unwrap());
            std::ops::ControlFlow::Continue(())
        };
        self.log.read(topics::HEALTH_ALERTS, 0, 0..i64::MAX, Isolation::Committed, &mut visit).unwrap();
        alerts
    }
}

const NONE: [&str; 0] = [];

#[test]
fn a_report_is_mailed_once_when_its_grace_is_over_wherever_the_process_restarts() {
    let mut site = Site::new("Day", &["q@x"]);
    site.hourly(0..DAY);
    let mut mails = Vec::new();
    for minute in [-1, 0, 9, 10, 11, 60] {
        site.reporter = None;
        mails.extend(site.step(DAY + minute * MINUTE).into_iter().map(|mail| (minute, mail)));
    }
    assert_eq!(mails, [(10, "q@x: Report a, 1 June 2026".to_owned())]);
    assert!(site.health_alerts().is_empty());
}

#[test]
fn after_an_outage_each_period_is_mailed_in_order_with_the_backlog_that_follows_the_start() {
    let mut site = Site::new("Day", &["q@x"]);
    site.reporter = None;
    let start = 3 * DAY + HOUR;
    assert_eq!(site.step(start), NONE);
    (0..72).for_each(|hour| site.reading("cold", hour * HOUR, start + 5 * MINUTE));
    assert_eq!(site.step(start + 10 * MINUTE), NONE);
    assert_eq!(
        site.step(start + 15 * MINUTE),
        [1, 2, 3].map(|day| format!("q@x: Report a, {day} June 2026"))
    );
    assert_eq!(site.settle(start + HOUR), NONE);
}

#[test]
fn a_mail_that_cant_go_out_is_an_alert_until_it_has_gone() {
    let mut site = Site::new("Day", &["q@x"]);
    site.mailbox.is_away.store(true, Ordering::Relaxed);
    site.settle(DAY);
    assert!(site.health_alerts().is_empty());
    site.step(DAY + 15 * MINUTE);
    site.reporter = None;
    site.settle(2 * DAY);
    let [firing] = &site.health_alerts()[..] else { panic!("{:?}", site.health_alerts()) };
    assert_eq!(firing["message"], "Report/a can't mail the report of 1 June 2026: SMTP: away");

    site.mailbox.is_away.store(false, Ordering::Relaxed);
    assert_eq!(site.settle(2 * DAY + HOUR).len(), 2);
    let [_, resolved] = &site.health_alerts()[..] else { panic!("{:?}", site.health_alerts()) };
    assert_eq!((&resolved["state"], &resolved["id"]), (&json!("Resolved"), &firing["id"]));
}

#[test]
fn a_refused_recipient_is_an_alert_and_brings_the_others_no_copies() {
    let mut site = Site::new("Week", &["unknown@x", "q@x"]);
    assert_eq!(site.settle(7 * DAY), ["q@x: Report a, 1 to 7 June 2026"]);
    assert_eq!(site.settle(7 * DAY + HOUR), NONE);
    assert_eq!(site.health_alerts().len(), 1);
    assert_eq!(site.settle(9 * DAY), NONE);
    assert_eq!(site.entries()[0].mailing, Mailing::Sent { missed: vec!["unknown@x".into()] });
}

#[test]
fn only_late_readings_that_change_a_report_revise_it() {
    let mut site = Site::new("Day", &["q@x"]);
    site.hourly(0..DAY);
    site.settle(DAY);
    site.reading("cold", HOUR, DAY + HOUR);
    site.reading("warm", MINUTE, DAY + HOUR);
    assert_eq!(site.settle(DAY + HOUR), NONE);

    site.reporter = None;
    site.reading("cold", MINUTE, DAY + 2 * HOUR);
    assert_eq!(site.settle(DAY + 2 * HOUR), ["q@x: Revised report a, 1 June 2026, revision 1"]);
}

#[test]
fn a_backlog_that_trickles_in_for_ten_hours_brings_few_revisions_and_the_last_has_it_all() {
    for (minutes, revisions) in [(5, 1), (20, 3)] {
        let mut site = Site::new("Week", &["q@x"]);
        site.settle(7 * DAY);
        let mut mails = Vec::new();
        for minute in (0..600).step_by(minutes) {
            let time = 8 * DAY + minute * MINUTE;
            site.reading("cold", minute * MINUTE, time);
            mails.extend(site.step(time));
            mails.extend(site.step(time + (minutes as i64 - 1) * MINUTE));
        }
        assert_eq!(mails.len(), if revisions == 1 { 0 } else { revisions });
        assert_eq!(site.step(10 * DAY).len(), 1);
        assert_eq!(site.entries()[0].stale_since, None);
    }
}

#[test]
fn a_report_waits_for_a_source_that_has_stopped_and_says_so() {
    let mut site = Site::new("Day", &["q@x"]);
    site.is_ingesting = false;
    assert_eq!([site.settle(DAY), site.settle(DAY + 2 * HOUR)].concat(), NONE);
    assert!(site.health_alerts()[0]["message"].as_str().unwrap().contains("Ingestion/a is stopped"));
    site.is_ingesting = true;
    assert_eq!(site.step(DAY + 3 * HOUR).len(), 1);
}

#[test]
fn with_a_short_grace_a_source_that_is_seconds_behind_is_no_alert() {
    let mut site = Site::new("Day", &["q@x"]);
    let swale_crds::Parameters::Report(report) = &mut site.stage.parameters else { panic!("no Report") };
    report.grace = "1s".parse().unwrap();
    (site.reporter, site.is_ingesting) = (None, false);
    for second in [0, 10, 20] {
        site.step(DAY + second * 1_000);
    }
    assert!(site.health_alerts().is_empty());
}

#[test]
fn a_month_whose_first_day_is_deleted_says_that_it_is_incomplete() {
    let mut site = Site::new("Month", &["q@x"]);
    site.hourly(0..30 * DAY);
    site.step(29 * DAY);
    site.keep(29 * 24);
    assert_eq!(site.settle(30 * DAY), ["q@x: Report a, June 2026 (incomplete)"]);
    assert_eq!(site.entries()[0].kept_from, Some(Timestamp(JUNE + DAY)));
}

#[test]
fn what_was_deleted_before_a_quiet_period_doesnt_make_it_incomplete() {
    let mut site = Site::new("Day", &["q@x"]);
    site.hourly(0..DAY);
    site.settle(DAY);
    site.keep(0);
    site.hourly(DAY + 12 * HOUR..2 * DAY);
    assert_eq!(site.settle(2 * DAY), ["q@x: Report a, 2 June 2026"]);
}

#[test]
fn a_stored_report_outlasts_its_readings_and_is_never_replaced_by_what_is_left() {
    let mut site = Site::new("Day", &["q@x"]);
    site.hourly(0..DAY);
    site.settle(DAY);
    let stored = |site: &Site, format| {
        site.library().stored("", "a", "2026-06-01".parse().unwrap(), format).unwrap().unwrap().bytes
    };
    let before = [Format::Html, Format::Xlsx].map(|format| stored(&site, format));
    site.keep(3);
    site.reading("cold", MINUTE, DAY + HOUR);
    assert_eq!(site.settle(DAY + HOUR), NONE);
    assert_eq!([Format::Html, Format::Xlsx].map(|format| stored(&site, format)), before);
    assert!(site.entries()[0].lacks_late_readings);
}

#[test]
fn a_period_that_was_never_stored_is_refused_once_its_readings_are_gone() {
    let site = Site::new("Day", &["q@x"]);
    site.hourly(-2 * DAY..0);
    site.keep(12);
    let make = |date: &str| {
        site.library().make(&site.stage, date.parse().unwrap(), Format::Html, Timestamp(JUNE), Stop::new())
    };
    assert!(matches!(make("2026-05-30"), Err(Error::NoSuchReport(why)) if why.contains("deleted")));
    assert!(matches!(make("2026-06-02"), Err(Error::NoSuchReport(why)) if why.contains("not begun")));
    assert!(String::from_utf8(make("2026-05-31").unwrap().bytes).unwrap().contains("Incomplete."));
}

#[test]
fn a_clock_that_is_set_back_repeats_no_mail() {
    let mut site = Site::new("Day", &["q@x"]);
    site.hourly(0..2 * DAY);
    assert_eq!(site.settle(2 * DAY).len(), 2);
    assert_eq!([site.settle(-365 * DAY), site.settle(2 * DAY + HOUR)].concat(), NONE);
    assert_eq!(site.settle(3 * DAY), ["q@x: Report a, 3 June 2026"]);
}

#[test]
fn an_edit_of_the_time_zone_revises_no_report() {
    let mut site = Site::new("Day", &["q@x"]);
    site.hourly(0..2 * DAY);
    site.settle(DAY);
    site.reporter = None;
    site.stage = stage("Day", "America/Lima", &["q@x"]);
    assert_eq!(site.settle(DAY + 6 * HOUR), NONE);
    assert_eq!(site.settle(2 * DAY + 6 * HOUR), ["q@x: Report a, 2 June 2026"]);
}

#[test]
fn an_alert_about_a_failure_to_store_is_resolved_by_the_next_session() {
    let mut site = Site::new("Day", &["q@x"]);
    let trouble = Trouble::after(None, Some("can't store its reports".into()), Timestamp(JUNE)).unwrap();
    site.log.send(Record::of_health_alert(&trouble.firing(&site.stage, 0, Timestamp(JUNE))));
    for time in [HOUR, 2 * HOUR] {
        site.reporter = None;
        site.step(time);
    }
    assert_eq!(
        Vec::from_iter(site.health_alerts().iter().map(|alert| &alert["state"])),
        ["Firing", "Resolved"]
    );
}

#[test]
fn the_index_and_the_files_of_format_1_open_and_newer_ones_are_refused() {
    let [entry, progress, part] =
        Vec::from_iter(include_str!("../tests/fixtures/reports-v1.jsonl").lines())[..]
    else {
        panic!("the fixture has three lines")
    };
    let stored: Entry = index::decode(entry.as_bytes()).unwrap();
    assert_eq!(index::encode(&stored), entry.as_bytes());
    assert_eq!(index::encode(&index::decode::<Progress>(progress.as_bytes()).unwrap()), progress.as_bytes());

    let site = Site::new("Day", &["q@x"]);
    site.log.send(Record {
        topic: topics::REPORTS_PAGES.into(),
        key: "".into(),
        received_at: Timestamp(JUNE),
        payload: part.into(),
    });
    assert_eq!(stored.page.fetch(&site.log, "").unwrap().unwrap(), b"<!doctype html>");
    assert_eq!(stored.figures.fetch(&site.log, "").unwrap(), None);
    assert!(matches!(index::decode::<Entry>(br#"{"version":2}"#), Err(Error::Newer(2))));
}
