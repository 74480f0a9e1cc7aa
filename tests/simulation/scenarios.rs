//! Faults that seeds have found in the runtime, each brought about by hand, since a seed's run changes with the code.

use std::sync::Arc;
use std::time::Duration;

use swale_log::simulated::StoredRecord;
use swale_log::{Clock, TransactionalLog};
use swale_runtime::Position;

use crate::run::{Run, run_with};
use crate::site::{HISTORY, RULE, Setup};
use crate::stores::Trouble;

/// Has `work` run in a process of its own, which then dies before the markers of its commit are written.
fn commit_without_markers(run: &mut Run, work: impl FnOnce(&dyn TransactionalLog) + Send + 'static) {
    let process = run.simulation.process();
    let log = run.log.connect(&process);
    process.spawn("writer".into(), Box::new(move || work(&log))).unwrap();
    while !run.log.has_markers_to_write() {
        run.simulation.run_for(Duration::from_micros(1));
    }
    run.log.skip_markers(|_| true);
    process.kill();
}

#[test]
fn a_stage_starts_though_the_claim_of_a_writer_that_is_gone_lacks_its_marker() {
    run_with(Setup::Bundled, 0, |run| {
        let topic = run.site.stages[RULE].state_topic.clone();
        commit_without_markers(run, move |log| {
            let mut producer = log.open("swale_pool_old_task_0", &[], Box::new(|| {})).unwrap();
            let claim = br#"{"version":1,"epoch":null,"isReleased":false}"#;
            producer.write_state(&topic, 0, b"claim/swale_pool_old_task_0", Some(claim)).unwrap();
            producer.commit(Vec::new(), false).unwrap();
        });
    });
}

fn lose_all_state_after_an_alert(run: &mut Run) {
    let stage = run.site.stages[RULE].clone();
    run.sensors.add_hot("first", run.simulation.now());
    run.wait_for("an alert", |run| !run.read(&stage.routes[0][0]).is_empty());
    while !run.log.lose_tail(&stage.state_topic, Duration::from_secs(10)).is_empty() {}
    assert_eq!(run.read(&stage.state_topic), []);
}

#[test]
fn a_stage_that_loses_all_its_state_repeats_no_output() {
    run_with(Setup::Unsynced, 0, lose_all_state_after_an_alert);
}

#[test]
fn a_quiet_stage_that_is_killed_as_it_begins_to_compute_lost_state_repeats_no_output() {
    run_with(Setup::Unsynced, 0, |run| {
        lose_all_state_after_an_alert(run);
        // Its first commit takes its group back to the start, which then no longer shows that state was lost.
        let topic = run.site.stages[RULE].state_topic.clone();
        let is_position = |record: &Arc<StoredRecord>| record.key.as_deref() == Some(Position::KEY);
        let has_position = |run: &Run, nth| run.log.committed(&topic, nth, 0).iter().any(is_position);
        let alerts = run.site.stages[RULE].routes[0][0].clone();
        let partition =
            (0..run.partitions).find(|nth| !run.log.committed(&alerts, *nth, 0).is_empty()).unwrap();
        while !has_position(run, partition) {
            run.simulation.run_for(Duration::from_millis(1));
        }
        run.cluster.pods().for_each(|pod| pod.process.kill());
    });
}

#[test]
fn a_sink_that_is_full_waits_for_its_store_and_does_not_spin() {
    let mut has_filled_one = false;
    for seed in 0..4 {
        run_with(Setup::Local, seed, |run| {
            if has_filled_one || !run.site.stages.contains_key(HISTORY) {
                return;
            }
            let (now, before) = (run.simulation.now(), run.stores.database.lock().got.len());
            run.stores.database.lock().trouble = Some((Trouble::Fails, now + 30_000));
            (0..300).for_each(|nth| run.sensors.cool_all(now - 9_000 + 30 * nth));
            run.wait_for("the backlog", |run| run.stores.database.lock().got.len() > before + 1_000);
            has_filled_one = true;
        });
    }
    assert!(has_filled_one);
}
