use std::fs;
use std::time::Duration;

use serde_json::json;
use swale_crds::{Kind, SitePlan, Stage};
use swale_events::{Timestamp, topics};
use swale_log::disk::{DiskLog, Retention, Store};
use swale_runtime::Position;
use tempfile::TempDir;

use super::clock::{self, ClockWatch};
use super::record::SiteRecord;
use super::{load, snapshot};
use crate::{ManifestFiles, load_manifests};

const MANIFEST: &str = "{apiVersion: swale.dev/v1alpha1, kind: Ingestion, metadata: {name: site}, spec: {quantities: [{name: t}]}}";
const START: Timestamp = Timestamp(1_780_300_800_000);
const A_BACKLOG: usize = 200_001;

/// A folder whose one Ingestion starts at [`START`], and has never run.
struct Folder {
    folder: TempDir,
    plan: SitePlan,
    store: Store,
}

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let manifest = folder.path().join("site.yaml");
        fs::write(&manifest, MANIFEST).unwrap();
        let mut stages = load_manifests(&ManifestFiles::list(&[manifest], false).unwrap(), "").unwrap();
        stages.retain(|stage| stage.id.kind == Kind::Ingestion);
        let mut store = load(Store::open(folder.path()).unwrap()).unwrap();
        let mut record = SiteRecord::default();
        record.adopt(SitePlan::new(stages, &[]), START);
        record.store(&mut store.contents);
        Self { folder, plan: record.plan, store }
    }

    fn ingestion(&self) -> Stage {
        self.plan.stages[0].clone()
    }

    fn receive(&mut self, count: usize, time: Timestamp) {
        let reading = json!({"nodeId": "a", "receivedAt": time, "measurements": [{"name": "t", "value": 1}]});
        let reading = reading.to_string();
        (0..count).for_each(|_| self.store.contents.append(topics::TELEMETRY, time, reading.as_bytes()));
    }

    /// How many events an export of the topic has, and what it says is missing.
    fn export(self, topic: &str) -> (i64, Vec<String>) {
        start(self.store).close().unwrap();
        let (store, gaps) = snapshot(self.folder.path(), |other| other == topic).unwrap();
        (store.contents.tail_offsets(topic).end, gaps)
    }
}

fn start(store: Store) -> DiskLog {
    DiskLog::start(store, Retention { keep: Some(Duration::from_secs(86_400)), bytes: 64 << 20 }).unwrap()
}

#[test]
fn an_export_says_which_stage_is_too_far_behind() {
    let mut folder = Folder::new();
    folder.receive(A_BACKLOG, START + 1);
    let (_, gaps) = folder.export(topics::MEASUREMENTS);
    assert!(gaps.concat().contains("Ingestion/site has yet to read 200001 records"), "{gaps:?}");
}

#[test]
fn a_stage_that_is_behind_fails_no_export_of_a_topic_that_it_does_not_feed() {
    let mut folder = Folder::new();
    folder.receive(A_BACKLOG, START + 1);
    assert_eq!(folder.export(topics::TELEMETRY), (A_BACKLOG as i64, Vec::new()));
}

#[test]
fn an_export_begins_a_new_stage_at_its_start_as_the_site_would() {
    let mut folder = Folder::new();
    folder.receive(A_BACKLOG, START - 86_400_000);
    folder.receive(1, START + 1);
    assert_eq!(folder.export(topics::MEASUREMENTS), (1, Vec::new()));
}

#[test]
fn an_export_needs_no_state_of_a_stage_that_has_nothing_to_do() {
    let mut folder = Folder::new();
    folder.receive(1, START + 1);
    let group = folder.ingestion().group;
    let position = json!({"version": 1, "startTime": START, "offsets": {topics::TELEMETRY: {"0": 1}}});
    let contents = &mut folder.store.contents;
    contents.set_state(&group, Position::KEY.into(), Some(position.to_string().into()));
    contents.set_state(&group, b"damaged".into(), Some(Vec::new()));
    contents.set_watermark(&group, START + 1);
    assert_eq!(folder.export(topics::MEASUREMENTS), (0, Vec::new()));
}

#[test]
fn after_the_clock_is_set_only_one_reading_waits_for_an_ingestion_that_has_failed() {
    let mut folder = Folder::new();
    folder.store.contents.set_document(clock::DOCUMENT, &Some(0));
    let mut watch = ClockWatch::start(&mut folder.store, &folder.plan, START).unwrap();
    watch.set_plan(&folder.plan);
    let log = start(folder.store);
    watch.check(&log, Duration::from_millis(1));
    // It would never return if it waited again.
    watch.check(&log, Duration::MAX);
    log.close().unwrap();
    let unset_from: Option<i64> =
        Store::snapshot(folder.folder.path()).unwrap().document(clock::DOCUMENT).unwrap();
    assert_eq!(unset_from, Some(0), "the letters are still to be tried again");
}
