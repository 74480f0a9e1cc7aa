//! Six sensors in a greenhouse.

use std::f64::consts::TAU;

use swale_events::{Reading, Telemetry, Timestamp};

const SENSORS: usize = 6;
const INTERVAL: i64 = 10_000;
/// A long past is sampled more thinly, so that it takes no longer to make.
const MOST_PAST_ROUNDS: i64 = 1_000;
/// A "day" of twenty minutes, so that something changes while one watches.
const CYCLE: i64 = 20 * 60_000;

pub(crate) struct Greenhouse {
    next: Timestamp,
    random: fastrand::Rng,
}

impl Greenhouse {
    /// Its first readings lie `past` milliseconds before `now`.
    pub(crate) fn new(now: Timestamp, past: i64) -> Self {
        Self { next: now - past, random: fastrand::Rng::new() }
    }

    /// The readings that have fallen due by `now`.
    pub(crate) fn until(&mut self, now: Timestamp) -> Vec<Telemetry> {
        let step = INTERVAL.max((now - self.next) / MOST_PAST_ROUNDS);
        let mut events = Vec::new();
        while self.next <= now {
            events.extend((1..=SENSORS).map(|sensor| self.read(sensor)));
            self.next = self.next + step;
        }
        self.next = self.next.min(now + INTERVAL);
        events
    }

    fn read(&mut self, sensor: usize) -> Telemetry {
        let sun = (TAU * (self.next.0 % CYCLE) as f64 / CYCLE as f64).sin();
        let celsius = 21.0 + 3.0 * sun + 0.3 * sensor as f64 + 0.2 * self.random.f64();
        let humidity = 115.0 - 2.5 * celsius + self.random.f64();
        let reading =
            |name, value: f64, unit| Reading::new(name, (value * 100.0).round() / 100.0, Some(unit));
        let readings =
            vec![reading("temperature", celsius, "celsius"), reading("humidity", humidity, "percent")];
        Telemetry {
            node_group_id: Some("house-1".into()),
            timestamp: Some(self.next),
            received_at: Some(self.next),
            ..Telemetry::new(&format!("pi-{sensor}"), readings)
        }
    }
}
