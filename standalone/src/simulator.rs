//! Six sensors in a greenhouse, which its roof vent cools. The sun reaches one of them for a part of each cycle.

use std::f64::consts::TAU;
use std::sync::Arc;
use std::time::Duration;

use swale_crds::Stage;
use swale_events::{Command, Orders, Reading, Telemetry, Timestamp, topics};
use swale_log::{FollowEvent, Log, LogError, Record};
use swale_service::Stop;
use tokio::time::timeout;

const TICK: Duration = Duration::from_millis(100);
const MIN_PAST: i64 = 30_000;
const AN_HOUR: i64 = 3_600_000;
const SENSORS: usize = 6;
const INTERVAL: i64 = 10_000;
/// A long past is sampled more thinly, so that it takes no longer to make.
const MAX_PAST_ROUNDS: i64 = 1_000;
/// A "day" of twenty minutes, so that something changes while one watches.
const CYCLE: i64 = 20 * 60_000;
/// From when until when in each cycle the last sensor is in the sun, and the degrees that this adds.
const SUNLIT: (std::ops::Range<i64>, f64) = (15_000..6 * 60_000, 5.0);

const GROUP: &str = "house-1";
/// What the open vent takes off, in degrees, and the milliseconds in which it does two thirds of that.
const VENT: (f64, f64) = (7.0, 90_000.0);

pub(crate) struct Greenhouse {
    /// The sun is rising fast then, so that the house soon gets too hot.
    began: Timestamp,
    next: Timestamp,
    step: i64,
    vent: Orders,
    cooling: f64,
    random: fastrand::Rng,
}

impl Greenhouse {
    /// Publishes its past, and then its readings as they fall due. Once stages run, a log takes nothing as received in the past.
    pub(crate) async fn start(mut self, log: Arc<dyn Log>, stop: &Stop) -> Result<(), LogError> {
        // A site whose disk is full must start all the same.
        let _ = log.publish(self.due_records()).await;
        let mut commands = swale_log::follow(&*log, topics::COMMANDS, Timestamp::now() - Command::MAX_TTL)?;
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                if let Ok(Some(FollowEvent::Record(json))) = timeout(TICK, commands.recv()).await {
                    self.on_command(&json);
                }
                let records = self.due_records();
                if !records.is_empty() {
                    // Like a sensor with no spool, it loses what the log refuses.
                    let _ = log.publish(records).await;
                }
            }
        }));
        Ok(())
    }

    /// Its first readings lie `past` milliseconds before `now`.
    pub(crate) fn new(now: Timestamp, past: i64) -> Self {
        let step = INTERVAL.max(past / MAX_PAST_ROUNDS);
        Self {
            began: now,
            next: now - past,
            step,
            vent: Orders::default(),
            cooling: 0.0,
            random: fastrand::Rng::new(),
        }
    }

    fn due_records(&mut self) -> Vec<Record> {
        let events = std::iter::from_fn(|| self.round(Timestamp::now())).flatten();
        events
            .map(|event| Record::of(topics::TELEMETRY, GROUP, event.received_at.unwrap_or_default(), &event))
            .collect()
    }

    fn on_command(&mut self, json: &[u8]) {
        if let Ok(command) = serde_json::from_slice::<Command>(json)
            && (command.node_group_id == GROUP && command.device == "roof-vent")
        {
            self.vent.take(command);
        }
    }

    /// Each sensor's next reading, if that has fallen due by `now`.
    fn round(&mut self, now: Timestamp) -> Option<Vec<Telemetry>> {
        // The clock has been set, one way or the other.
        if self.next.is_far_ahead_of(now) || now - self.next > 2 * MAX_PAST_ROUNDS * self.step {
            self.next = now;
        }
        (self.next <= now).then(|| {
            let is_open = self.vent.present(self.next).is_some_and(|command| command.command == "open");
            let target = if is_open { VENT.0 } else { 0.0 };
            self.cooling = target + (self.cooling - target) * (-INTERVAL as f64 / VENT.1).exp();
            let events = (1..=SENSORS).map(|sensor| self.read(sensor)).collect();
            self.next = (self.next + self.step).min(now.max(self.next) + INTERVAL);
            self.step = if self.next > now { INTERVAL } else { self.step };
            events
        })
    }

    fn read(&mut self, sensor: usize) -> Telemetry {
        let sun = (TAU * ((self.next - self.began) as f64 / CYCLE as f64 + 0.15)).sin();
        let air = 25.0 + 6.0 * sun - self.cooling + 0.3 * sensor as f64 + 0.2 * self.random.f64();
        let is_sunlit = sensor == SENSORS && SUNLIT.0.contains(&((self.next - self.began) % CYCLE));
        let (celsius, humidity) =
            (air + if is_sunlit { SUNLIT.1 } else { 0.0 }, 125.0 - 2.5 * air + self.random.f64());
        let reading =
            |name, value: f64, unit| Reading::new(name, (value * 100.0).round() / 100.0, Some(unit));
        let readings =
            vec![reading("temperature", celsius, "celsius"), reading("humidity", humidity, "percent")];
        Telemetry {
            node_group_id: Some(GROUP.into()),
            timestamp: Some(self.next),
            received_at: Some(self.next),
            ..Telemetry::new(&format!("pi-{sensor}"), readings)
        }
    }
}

/// How many milliseconds of readings the simulator brings to a trial.
///
/// Enough for a first result of each resource that needs up to an hour, or else of the one that needs least.
/// A day's past for one daily window would bury it under every other resource's results.
pub fn simulated_past(stages: &[Stage]) -> i64 {
    let needs =
        || stages.iter().map(|stage| stage.parameters.history(0)).filter(|need| (1..i64::MAX).contains(need));
    needs().filter(|need| *need <= AN_HOUR).max().or(needs().min()).unwrap_or(0).max(MIN_PAST)
}
