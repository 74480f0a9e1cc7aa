//! Feeds the console from the log.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use swale_crds::PlanSummary;
use swale_events::{Command, Timestamp, topics};
use swale_log::{Follower, Log, LogError};
use swale_service::Service;

use crate::console::Console;
use crate::head::EventType;
use crate::in_force::{self, Recalled};

const LOOK_EVERY: Duration = Duration::from_secs(3);
/// Progress is looked up until nobody has asked for so long.
const INTEREST_LASTS: Duration = Duration::from_secs(30);

impl Console {
    /// Starts threads that read the plan, and the history of its topics, until the service stops.
    pub fn listen(&self, log: Arc<dyn Log>, service: &Service) -> Result<(), LogError> {
        self.memory().prefix = log.prefix().into();
        self.memory().adopt(PlanSummary::new([]));
        if let Some(stored) = log.history() {
            let measurements = stored.last_measurements(Timestamp::now() - self.history);
            let measurements = measurements
                .inspect_err(|error| tracing::warn!(%error, "can't read the nodes' last readings"));
            measurements.iter().flatten().for_each(|json| self.memory().on_event(topics::MEASUREMENTS, json));
            self.memory().stored = Some(stored);
        }
        let (console, follower, ours) = (self.clone(), log.follower()?, service.clone());
        let needs_copy = log.deletes_what_is_in_force();
        thread::spawn(move || console.follow(follower, needs_copy, &ours));
        if needs_copy {
            tokio::spawn(in_force::keep_copying(self.clone(), log.clone(), service.stop.clone()));
        }
        let (console, stop) = (self.clone(), service.stop.clone());
        thread::spawn(move || {
            while !stop.is_cancelled() {
                console.look_up_progress(&*log);
                thread::sleep(LOOK_EVERY);
            }
        });
        Ok(())
    }

    fn follow(&self, mut follower: Box<dyn Follower>, needs_copy: bool, service: &Service) {
        let [plan, copy] =
            [topics::PLAN, topics::IN_FORCE].map(|name| [&self.memory().prefix, name].concat());
        let mut recalled = Recalled::default();
        let probe = service.health.probe("the listener");
        // While Kafka is away it can say so, which tells people more than a refused connection.
        probe.set_ready(true);
        let (mut next_look, mut has_plan, mut has_all) = (Instant::now(), false, false);
        while !service.stop.is_cancelled() {
            probe.beat(Duration::from_secs(120));
            if Instant::now() >= next_look {
                // Notices mean nothing without the plan, and the copy is older than the events, so those two are read first.
                let outcome = follower.add(&plan, Timestamp::MIN).and_then(|()| match has_plan {
                    true => self.follow_plan(&mut *follower, &plan),
                    false if needs_copy => follower.add(&copy, Timestamp::MIN),
                    false => Ok(()),
                });
                has_all = has_plan && outcome.is_ok();
                self.memory().trouble =
                    outcome.and_then(|()| follower.ping(&plan)).err().map(|error| error.to_string());
                next_look = Instant::now() + LOOK_EVERY;
            }
            follower.poll(&mut |topic, payload| match topic == plan {
                true => match serde_json::from_slice(payload) {
                    Ok(plan_summary) => {
                        self.memory().adopt(plan_summary);
                        (next_look, has_all) = (Instant::now(), false);
                    }
                    Err(error) => tracing::warn!(%error, "can't read the plan"),
                },
                false if topic == copy => recalled.take(payload),
                false => self.memory().on_event(topic, payload),
            });
            if !self.memory().has_caught_up && follower.has_caught_up() {
                if !has_plan && self.memory().trouble.is_none() {
                    (has_plan, next_look) = (true, Instant::now());
                    let mut memory = self.memory();
                    memory.in_force = std::mem::take(&mut recalled).hand_to(&mut memory);
                }
                self.memory().has_caught_up = has_all;
            }
        }
    }

    fn follow_plan(&self, follower: &mut dyn Follower, plan: &str) -> Result<(), LogError> {
        let wanted = self.memory().topics.clone();
        follower.retain(&|topic| topic == plan || wanted.contains_key(topic))?;
        for (topic, (event_type, _)) in &wanted {
            let since = match event_type {
                // An alert may have been firing for weeks.
                EventType::Alert | EventType::HealthAlert | EventType::Acknowledgement => Timestamp::MIN,
                EventType::Command | EventType::Report => {
                    Timestamp::now() - self.history.max(Command::MAX_TTL)
                }
                // Charts don't come from memory then.
                EventType::Measurement | EventType::Result if self.memory().stored.is_some() => {
                    Timestamp::MAX
                }
                _ => Timestamp::now() - self.history,
            };
            match follower.add(topic, since) {
                // That of a resource which is stalled for want of it, as its condition says.
                Err(LogError::NoTopic { .. }) if *event_type == EventType::Result => {}
                added => added?,
            }
        }
        Ok(())
    }

    fn look_up_progress(&self, log: &dyn Log) {
        if self.memory().asked_for_progress.is_none_or(|asked| asked.elapsed() > INTEREST_LASTS) {
            return self.memory().progress.clear();
        }
        let parts = self.memory().parts.clone();
        for part in parts.into_iter().filter(|part| !part.inputs.is_empty()) {
            let progress = log.progress(&part.group, &part.inputs).unwrap_or_default();
            self.memory().progress.insert(part.id, progress);
        }
    }
}
