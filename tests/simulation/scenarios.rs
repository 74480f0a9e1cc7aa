//! Faults that seeds have found in the runtime, each brought about by hand, since a seed's run changes with the code.

use std::time::Duration;

use swale_log::{Clock, TransactionalLog};

use crate::run::{Run, run_with};
use crate::site::{RULE, Setup};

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

#[test]
fn a_stage_that_loses_all_its_state_repeats_no_output() {
    run_with(Setup::Unsynced, 0, |run| {
        let stage = run.site.stages[RULE].clone();
        run.sensors.add_hot("first", run.simulation.now());
        run.wait_for("an alert", |run| !run.read(&stage.routes[0][0]).is_empty());
        while !run.log.lose_tail(&stage.state_topic, Duration::from_secs(10)).is_empty() {}
        assert_eq!(run.read(&stage.state_topic), []);
    });
}
