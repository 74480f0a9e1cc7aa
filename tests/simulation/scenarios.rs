//! Faults that seeds have found in the runtime, each brought about by hand, since a seed's run changes with the code.

use std::sync::Arc;
use std::time::Duration;

use swale_events::{Command, topics};
use swale_log::simulated::{Process, StoredRecord};
use swale_log::{Clock, Route, TransactionalLog};
use swale_runtime::Position;

use crate::checks::text;
use crate::run::{Run, run_with};
use crate::site::{ACTUATOR, HISTORY, REGROUPED, RULE, SILENCE, Setup};
use crate::stores::Trouble;

fn spawn_writer(run: &Run, work: impl FnOnce(&dyn TransactionalLog) + Send + 'static) -> Process {
    let process = run.simulation.process();
    let log = run.log.connect(&process);
    process.spawn("writer".into(), Box::new(move || work(&log))).unwrap();
    process
}

/// Has `work` commit on the topic's partition 0, in a process that then dies before the markers are written.
fn commit_without_markers(
    run: &mut Run,
    topic: &str,
    work: impl FnOnce(&dyn TransactionalLog) + Send + 'static,
) {
    let process = spawn_writer(run, work);
    while !(run.log.has_unmarked(topic, 0) && run.log.has_markers_to_write()) {
        run.simulation.run_for(Duration::from_micros(1));
    }
    run.log.skip_markers(|_| true);
    process.kill();
}

fn claim_for_an_old_pool(log: &dyn TransactionalLog, state_topic: &str) {
    let mut producer = log.open("swale_pool_old_task_0", &[], Box::new(|| {})).unwrap();
    let claim = br#"{"version":1,"epoch":null,"isReleased":false}"#;
    producer.write_state(state_topic, 0, b"claim/swale_pool_old_task_0", Some(claim)).unwrap();
    producer.commit(Vec::new(), false).unwrap();
}

#[test]
fn a_stage_starts_though_the_claim_of_a_writer_that_is_gone_lacks_its_marker() {
    run_with(Setup::Secured, 0, |run| {
        let topic = run.site.stages[RULE].state_topic.clone();
        commit_without_markers(run, &topic.clone(), move |log| claim_for_an_old_pool(log, &topic));
    });
}

#[test]
fn readers_go_on_though_the_writer_of_an_unmarked_output_is_gone() {
    run_with(Setup::Bundled, 0, |run| {
        // From now on no task starts.
        run.wait_until_complete(run.simulation.now() + 5_000);
        let now = run.simulation.now();
        commit_without_markers(run, topics::DEAD_LETTERS, move |log| {
            let mut producer = log.open("swale_deleted_task_0", &[], Box::new(|| {})).unwrap();
            let route = Route { number: 0, topic: topics::DEAD_LETTERS, partition: 0 };
            producer.write(route, None, now, b"{}").unwrap();
            producer.commit(Vec::new(), false).unwrap();
        });
        run.wait_for("the record", |run| !run.read(topics::DEAD_LETTERS).is_empty());
    });
}

/// Runs the first seed whose site `suits`.
fn run_first(setup: Setup, suits: impl Fn(&Run) -> bool, inflict: impl FnOnce(&mut Run)) {
    let seed = (0..).find(|seed| suits(&Run::new(setup, *seed))).unwrap();
    run_with(setup, seed, inflict);
}

#[test]
fn no_loss_is_reported_when_an_edit_is_reverted_before_its_first_task_has_run() {
    let is_pooled = |run: &Run| run.site.stages.get(REGROUPED).is_some_and(|stage| stage.pool.is_some());
    let suits = |run: &Run| run.partitions == 3 && is_pooled(run);
    run_first(Setup::Bundled, suits, |run| {
        let edit = |run: &mut Run| {
            run.site.edit(REGROUPED, run.simulation.now());
            run.cluster.announce(&run.site, run.simulation.now());
            run.wait_for("the new plan", |run| run.cluster.pods().all(|pod| pod.is_up_to_date()));
        };
        edit(run);
        run.wait_until_complete(run.simulation.now() + 20_000);
        let stage = run.site.stages[REGROUPED].clone();
        assert!(stage.single_task);
        // After the edit task 0 waits for that pool, while the others read on from the single task's offsets.
        let topic = stage.state_topic.clone();
        spawn_writer(run, move |log| claim_for_an_old_pool(log, &topic));
        run.simulation.run_for(Duration::from_secs(1));
        edit(run);
        let offsets = |run: &Run| {
            let offset = |nth| run.log.group_offset(&stage.group, &stage.inputs[0].topic, nth).offset;
            Vec::from_iter((1..run.partitions).map(offset))
        };
        let before = offsets(run);
        run.sensors.cool_all(run.simulation.now());
        run.wait_for("another task to read on", |run| offsets(run) != before);
        run.cluster.pods().for_each(|pod| pod.process.kill());
        edit(run);
    });
}

#[test]
fn a_stage_that_loses_state_repeats_no_output_that_anothers_transaction_hides() {
    let suits = |run: &Run| run.partitions == 1;
    run_first(Setup::Secured, suits, |run| {
        run.sensors.add_hot("first", run.simulation.now());
        run.wait_for("the rule's alert", |run| !run.read(topics::ALERTS).is_empty());
        let (alert, now) = (run.read(topics::ALERTS).remove(0), run.simulation.now());
        run.wait_for("the stages to be quiet", |run| run.simulation.now() > now + 4_000);
        let write_an_alert = move |log: &dyn TransactionalLog| {
            let mut producer = log.open("swale_other_task_0", &[], Box::new(|| {})).unwrap();
            let route = Route { number: 0, topic: topics::ALERTS, partition: 0 };
            producer
                .write(route, None, now, text(&alert).replace(RULE, "Threshold/other").as_bytes())
                .unwrap();
            producer.commit(Vec::new(), false).unwrap();
        };
        commit_without_markers(run, topics::ALERTS, write_an_alert.clone());

        // A timer gives the alert of silence, so the group's offsets don't show that its commit is lost from the state.
        let actuator = run.site.stages[ACTUATOR].clone();
        run.wait_for("the Actuator's alert", |run| !run.read(&actuator.routes[1][0]).is_empty());
        while !run.log.lose_tail(&actuator.state_topic, Duration::from_secs(1)).is_empty() {}
        let now = run.simulation.now();
        run.wait_for("the Actuator to start again", |run| run.simulation.now() > now + 15_000);
        spawn_writer(run, write_an_alert);
    });
}

#[test]
fn a_device_rests_on_time_when_the_clock_is_set_back_by_four_minutes() {
    run_with(Setup::Local, 0, |run| {
        let set_clock =
            |run: &mut Run, error| run.cluster.pods().for_each(|pod| pod.process.set_clock_error(error));
        let last_command = |run: &Run| {
            let record = run.read(topics::COMMANDS).pop()?;
            Some(serde_json::from_slice::<Command>(record.value.as_ref()?).unwrap().command.to_string())
        };
        run.has_stepped = true;
        run.wait_until_complete(run.simulation.now());
        set_clock(run, 240_000);
        let heard = run.simulation.now();
        run.sensors.add_hot("first", heard + 240_000);
        run.wait_for("the device to be on", |run| last_command(run).is_some_and(|command| command == "on"));
        set_clock(run, 0);
        run.wait_for("the device to be off", |run| last_command(run).is_some_and(|command| command == "off"));
        let rested_after = run.simulation.now() - heard;
        assert!((SILENCE - 1_000..SILENCE + 3_000).contains(&rested_after), "{rested_after} ms");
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
