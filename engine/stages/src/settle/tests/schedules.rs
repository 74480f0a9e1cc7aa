//! Late readings beside a Schedule, or of an input with `otherwise`.

use fastrand::Rng;
use swale_events::{Timestamp, topics};

use super::properties::{check_seeds, pick};
use super::{DAY, HOUR, MINUTE, Sent, Site, T0, plan};

fn graph(random: &mut Rng) -> Vec<(String, String)> {
    let periods = pick(
        random,
        &[
            "{from: '06:00', until: '20:00', value: 9}",
            "{from: '05:20', for: 4h, value: 12, ramp: 3m}, {from: '14:00', for: 4m, value: 0}",
            "{days: [Tue], value: 11}",
            "",
        ],
    );
    let groups = pick(random, &["groups: [north, south], ", "groups: [north, south, outside], ", ""]);
    let mut resources = vec![
        ("Schedule/s".to_owned(), format!("{{{groups}default: 4, periods: [{periods}]}}")),
        ("WindowedAverage/w".into(), "{quantity: t, groupBy: Group, window: {size: 2h}}".into()),
    ];
    for nth in 0..4 {
        let x = pick(
            random,
            &[
                "quantity: t",
                "quantity: t",
                "from: WindowedAverage/w",
                "quantity: t, hold: 2h",
                "quantity: t, hold: 100m, otherwise: 3",
                "quantity: t, otherwise: 16",
            ],
        );
        let y = pick(
            random,
            &[
                "from: Schedule/s",
                "from: Schedule/s",
                "quantity: u, hold: 50m, otherwise: 7",
                "quantity: u, otherwise: 7",
            ],
        );
        // A later resource may read the first Formula, which may itself be always in force.
        let y = if nth > 0 && random.u8(..5) == 0 { "from: Formula/r0" } else { y };
        let inputs = format!("inputs: {{x: {{{x}}}, y: {{{y}}}}}");
        resources.push(match nth {
            0..2 => (format!("Formula/r{nth}"), format!("{{name: f, {inputs}, expression: x + 100 * y}}")),
            _ => (format!("Threshold/r{nth}"), format!("{{{inputs}, condition: x + y > 20, for: 0s}}")),
        });
    }
    resources
}

#[test]
fn results_with_a_schedule_or_an_otherwise_settle_as_in_a_replay_in_timestamp_order() {
    check_seeds(graph, 12);
}

fn message(name: &'static str, value: f64, timestamp: i64, received_at: i64) -> Sent {
    Sent { group: "north", node: "a", values: vec![(name, value)], timestamp, received_at }
}

#[test]
fn a_late_window_is_joined_with_the_otherwise_of_a_node_that_has_long_been_quiet() {
    let inputs = "{x: {from: WindowedAverage/w}, y: {quantity: u, hold: 10m, otherwise: 7}}";
    let formula = format!("{{name: f, inputs: {inputs}, expression: x + y}}");
    let window = ("WindowedAverage/w", "{quantity: t, groupBy: Group, window: {size: 1h}}");
    let mut site = Site::new(&plan(&[window, ("Formula/f", &formula)]).unwrap());
    site.send(&message("u", 1.0, 0, 0));
    site.send(&message("t", 10.0, 9 * HOUR, 9 * HOUR));
    site.send(&message("t", 20.0, 5 * HOUR, 11 * HOUR));
    site.wait_until(DAY);
    assert_eq!(site.settled("Formula/f")[&("north/a".to_owned(), 6 * HOUR)]["value"], 27.0);
}

#[test]
fn a_late_reading_finds_a_change_of_weeks_before_without_the_readings_in_between() {
    let resources = [
        (
            "Schedule/s",
            "{groups: [north], default: 4, periods: [{dates: {from: '06-02', until: '09-01'}, value: 9}]}",
        ),
        ("Formula/f", "{name: f, inputs: {t: {quantity: t}, s: {from: Schedule/s}}, expression: t + s}"),
    ];
    let mut site = Site::new(&plan(&resources).unwrap());
    let end = 20 * DAY;
    (0..=end).step_by(10 * MINUTE as usize).for_each(|time| site.send(&message("t", 1.0, time, time)));
    let late = end - HOUR - MINUTE;
    site.send(&message("t", 2.0, late, end + MINUTE));
    site.wait_until(end + HOUR);
    assert_eq!(site.settled("Formula/f")[&("north/a".to_owned(), late)]["value"], 11.0);
    assert!(site.log.reads.get() < 500, "the job read {} records", site.log.reads.get());
}

#[test]
fn readings_from_before_a_schedule_began_are_reported_unless_its_input_has_an_otherwise() {
    for (otherwise, results, letters) in [("", 0, 1), (", otherwise: 3", 1, 0)] {
        let inputs = format!("{{t: {{quantity: t}}, s: {{from: Schedule/s{otherwise}}}}}");
        let formula = format!("{{name: f, inputs: {inputs}, expression: t + s}}");
        let mut stages =
            plan(&[("Schedule/s", "{groups: [north], default: 4}"), ("Formula/f", &formula)]).unwrap();
        stages.iter_mut().for_each(|stage| stage.site_start = Some(Timestamp(T0)));
        let mut site = Site::new(&stages);
        site.send(&message("t", 1.0, -30 * DAY, HOUR));
        site.wait_until(2 * HOUR);
        let imported = site.settled("Formula/f").into_keys().filter(|(_, time)| *time < 0).count();
        assert_eq!((imported, site.on(topics::DEAD_LETTERS).len()), (results, letters), "{otherwise}");
    }
}
