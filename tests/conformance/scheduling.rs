//! The simulated clock's own rules.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use swale_log::Clock;
use swale_log::simulated::{Mishap, Process, Simulation};

const SECOND: Duration = Duration::from_secs(1);

type Notes = Arc<Mutex<Vec<u8>>>;

/// Starts a thread that notes its `name` after each of ten steps.
fn start_counting(process: &Process, name: u8, notes: &Notes) {
    let (clock, notes) = (process.clone(), notes.clone());
    let work = move || {
        for _ in 0..10 {
            clock.sleep(SECOND / 100);
            notes.lock().unwrap().push(name);
        }
    };
    process.spawn("counter".into(), Box::new(work)).unwrap();
}

#[test]
fn the_seed_decides_the_order_of_threads() {
    let order = |seed| {
        let (mut simulation, notes) = (Simulation::new(seed), Notes::default());
        (0..8).for_each(|name| start_counting(&simulation.process(), name, &notes));
        simulation.run_for(SECOND);
        notes.lock().unwrap().clone()
    };
    assert_eq!(order(1).len(), 80);
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn a_process_is_killed_at_the_chosen_step_and_its_threads_are_unwound() {
    let (mut simulation, notes) = (Simulation::new(0), Notes::default());
    let process = simulation.process();
    process.after_steps(3, Mishap::Kill);
    start_counting(&process, 0, &notes);
    simulation.run_for(SECOND);
    assert_eq!(notes.lock().unwrap().len(), 3);
    assert_eq!(Arc::strong_count(&notes), 1);
}

#[test]
fn a_frozen_process_goes_on_when_it_is_thawed() {
    let (mut simulation, notes) = (Simulation::new(0), Notes::default());
    let process = simulation.process();
    process.after_steps(3, Mishap::Freeze);
    start_counting(&process, 0, &notes);
    simulation.run_for(60 * SECOND);
    assert_eq!(notes.lock().unwrap().len(), 3);
    process.thaw();
    simulation.run_for(SECOND);
    assert_eq!(notes.lock().unwrap().len(), 10);
}

#[test]
fn a_wall_clock_drifts_and_steps_and_the_monotonic_clock_does_neither() {
    let mut simulation = Simulation::new(0);
    let process = simulation.process();
    let began = process.instant();
    process.set_drift(1_000);
    process.set_clock_error(-60_000);
    simulation.run_for(1_000 * SECOND);
    assert_eq!(process.now() - simulation.now(), -59_000);
    assert_eq!(process.since(began).as_secs(), 1_000);
}

#[test]
#[should_panic(expected = "a thread spins")]
fn a_thread_that_never_waits_fails_the_test() {
    let mut simulation = Simulation::new(0);
    let process = simulation.process();
    let (clock, began) = (process.clone(), process.instant());
    process.spawn("spinner".into(), Box::new(move || while clock.since(began) < 60 * SECOND {})).unwrap();
    simulation.run_for(SECOND);
}
