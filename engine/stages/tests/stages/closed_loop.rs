//! A Controller and an Actuator heat a model of a greenhouse, tuned by the rule in docs/reference/kinds/controller.md.

use std::collections::VecDeque;
use std::f64::consts::PI;
use std::ops::Range;

use fastrand::Rng;
use swale_events::topics;

use crate::harness::T0;
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite};

const TICK: i64 = 10 * SECOND;
const SET_POINT: f64 = 18.0;
const OUTSIDE: f64 = 5.0;
const SUN: Range<i64> = 10 * HOUR..14 * HOUR;
const SENSOR_DIES: i64 = 22 * HOUR;
const CYCLE_MINUTES: f64 = 6.0;

const VALVE: &str = "command: '{{ value | round }}', onSilence: {after: 10m, command: '20'}";
const RELAY: &str = "onFiring: '100', onResolved: '0', cycle: 6m, minInterval: 30s";

/// Hot water takes 5 minutes to reach the pipes, which warm up with a lag of 3 minutes, and the air with one of an hour. Full
/// heat holds the air 25 °C above the outside.
struct House {
    on_its_way: VecDeque<f64>,
    pipes: f64,
    air: f64,
}

impl House {
    fn at(air: f64) -> Self {
        Self { on_its_way: vec![0.0; (5 * MINUTE / TICK) as usize].into(), pipes: 0.0, air }
    }

    /// `sun` is how far it would lift the air in the long run.
    fn tick(&mut self, percent: f64, sun: f64) {
        let share_of = |lag: i64| TICK as f64 / lag as f64;
        self.on_its_way.push_back(percent / 100.0);
        self.pipes += (self.on_its_way.pop_front().unwrap() - self.pipes) * share_of(3 * MINUTE);
        self.air += (OUTSIDE + 25.0 * self.pipes + sun - self.air) * share_of(HOUR);
    }
}

/// `band` and `integralTime`, from one step of 50% and the minutes that Swale adds to the delay.
fn tuning(added_delay: f64) -> String {
    let mut house = House::at(OUTSIDE);
    let each_minute = Vec::from_iter((0..60).map(|_| {
        let air = house.air;
        (0..MINUTE / TICK).for_each(|_| house.tick(50.0, 0.0));
        air
    }));
    let rises = each_minute.windows(2).map(|pair| pair[1] - pair[0]).enumerate();
    let (minute, rate) = rises.max_by(|one, other| one.1.total_cmp(&other.1)).unwrap();
    let delay = minute as f64 - (each_minute[minute] - OUTSIDE) / rate + added_delay;
    format!("band: {:.1}, integralTime: {:.0}m", 2.0 * delay * rate * 100.0 / 50.0, 8.0 * delay)
}

/// Each tick's time, air temperature and heat, for a day. The sensor reads once a minute, to 0.1 °C and with noise.
fn day(resources: &[(&str, &str)], sun: fn(f64) -> f64) -> Vec<(i64, f64, f64)> {
    let (mut site, mut house, mut rng) = (WholeSite::new(resources), House::at(12.0), Rng::with_seed(1));
    let (mut percent, mut expires_at) = (0.0, i64::MAX);
    let ticks = (0..24 * HOUR).step_by(TICK as usize).map(|now| {
        if now % MINUTE == 0 && now < SENSOR_DIES {
            site.read("h/a", (10.0 * house.air + rng.f64() - 0.5).round() / 10.0, now);
        }
        site.until(now + 1);
        if let Some(command) = site.take(&[topics::COMMANDS]).pop() {
            percent = command["command"].as_str().unwrap().parse().unwrap();
            expires_at = command["expiresAt"].as_i64().unwrap() - T0;
        }
        assert!(now < expires_at, "the command was not renewed");
        let progress = (now - SUN.start) as f64 / (SUN.end - SUN.start) as f64;
        house.tick(percent, if SUN.contains(&now) { sun(progress) } else { 0.0 });
        (now, house.air, percent)
    });
    ticks.collect()
}

fn check(source: &str, added_delay: f64, actuator: &str, safe: f64) {
    let controller = format!("{{{source}, setPoint: {{value: {SET_POINT}}}, {}}}", tuning(added_delay));
    let resources = [
        ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 2m}}"),
        ("Controller/heat", &controller),
        ("Actuator/heat", &format!("{{from: Controller/heat, device: heat, {actuator}}}")),
    ];
    let suns: [fn(f64) -> f64; 2] = [|_| 22.0, |progress| 25.0 * (PI * progress).sin()];
    for sun in suns {
        let day = day(&resources, sun);
        let extremes = |times: Range<i64>| {
            let errors = day.iter().filter(|tick| times.contains(&tick.0)).map(|tick| tick.1 - SET_POINT);
            errors.fold((f64::MAX, f64::MIN), |(low, high), error| (low.min(error), high.max(error)))
        };
        for settled in [6 * HOUR..SUN.start, 20 * HOUR..SENSOR_DIES] {
            let (low, high) = extremes(settled);
            assert!(low > -0.3 && high < 0.3, "{controller}: it strays from {low} to {high}");
        }
        let (low, high) = extremes(SUN.start..SENSOR_DIES);
        assert!(high > 5.0, "the sun keeps the output at its limit for hours");
        assert!(low > -1.5, "{controller}: after the sun it falls to {low}");
        assert!(day.iter().filter(|tick| tick.0 > SENSOR_DIES + 11 * MINUTE).all(|tick| tick.2 == safe));
    }
}

#[test]
fn a_valve_holds_a_house_through_four_hours_of_sun_and_parks_when_the_sensor_dies() {
    check("quantity: t, groupBy: Group", 1.0, VALVE, 20.0);
    check("from: WindowedAverage/house", 2.0, VALVE, 20.0);
}

#[test]
fn a_relay_holds_a_house_through_four_hours_of_sun_and_rests_when_the_sensor_dies() {
    check("quantity: t, groupBy: Group", 1.0 + CYCLE_MINUTES / 2.0, RELAY, 0.0);
}
