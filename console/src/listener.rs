//! Feeds the console from Kafka.

use std::thread;
use std::time::{Duration, Instant};

use swale_bus::{Follower, Kafka, KafkaError, Progress};
use swale_crds::Outline;
use swale_events::{Command, Timestamp, topics};
use swale_service::Service;

use crate::Console;
use crate::stream::Sort;

const LOOK_EVERY: Duration = Duration::from_secs(3);
/// Progress is looked up until nobody has asked for so long.
const INTEREST_LASTS: Duration = Duration::from_secs(30);

impl Console {
    /// Starts threads that read the plan, and the last `history` milliseconds of its topics, until the service stops.
    pub fn listen(
        &self,
        kafka: &Kafka,
        prefix: &str,
        history: i64,
        service: &Service,
    ) -> Result<(), KafkaError> {
        self.memory().prefix = prefix.into();
        self.memory().adopt(Outline::new([]));
        let (console, follower, ours) = (self.clone(), Follower::new(kafka)?, service.clone());
        thread::spawn(move || console.follow(follower, history, &ours));
        let (console, kafka, stop) = (self.clone(), kafka.clone(), service.stop.clone());
        thread::spawn(move || {
            while !stop.is_cancelled() {
                console.look_up_progress(&kafka);
                thread::sleep(LOOK_EVERY);
            }
        });
        Ok(())
    }

    fn follow(&self, mut follower: Follower, history: i64, service: &Service) {
        let plan = [&self.memory().prefix, topics::PLAN].concat();
        let probe = service.health.probe("the listener");
        // While Kafka is away it can say so, which tells people more than a refused connection.
        probe.set_ready(true);
        let (mut next_look, mut has_plan, mut has_all) = (Instant::now(), false, false);
        while !service.stop.is_cancelled() {
            probe.beat(Duration::from_secs(120));
            if Instant::now() >= next_look {
                // Notices mean nothing without the plan, so that is read first.
                let outcome = follower.add(&plan, Timestamp::MIN).and_then(|()| match has_plan {
                    true => self.follow_plan(&mut follower, &plan, history),
                    false => Ok(()),
                });
                has_all = has_plan && outcome.is_ok();
                self.memory().trouble =
                    outcome.and_then(|()| follower.ping(&plan)).err().map(|error| error.to_string());
                next_look = Instant::now() + LOOK_EVERY;
            }
            follower.poll(|topic, payload| match topic == plan {
                true => match serde_json::from_slice(payload) {
                    Ok(outline) => {
                        self.memory().adopt(outline);
                        (next_look, has_all) = (Instant::now(), false);
                    }
                    Err(error) => tracing::warn!(%error, "can't read the plan"),
                },
                false => self.hear(topic, payload),
            });
            if !self.memory().has_caught_up && follower.has_caught_up() {
                if !has_plan && self.memory().trouble.is_none() {
                    (has_plan, next_look) = (true, Instant::now());
                }
                self.memory().has_caught_up = has_all;
            }
        }
    }

    fn follow_plan(&self, follower: &mut Follower, plan: &str, history: i64) -> Result<(), KafkaError> {
        let wanted = self.memory().topics.clone();
        follower.retain(|topic| topic == plan || wanted.contains_key(topic))?;
        for (topic, (sort, _)) in &wanted {
            let since = match sort {
                // An alert may have been firing for weeks.
                Sort::Alert => Timestamp::MIN,
                Sort::Command | Sort::Report => Timestamp::now() - history.max(Command::LONGEST),
                _ => Timestamp::now() - history,
            };
            match follower.add(topic, since) {
                // That of a resource which is stalled for want of it.
                Err(KafkaError::MetadataFetch(_)) if *sort == Sort::Result && follower.ping(plan).is_ok() => {
                }
                added => added?,
            }
        }
        Ok(())
    }

    fn look_up_progress(&self, kafka: &Kafka) {
        if self.memory().asked_for_progress.is_none_or(|asked| asked.elapsed() > INTEREST_LASTS) {
            return self.memory().progress.clear();
        }
        let parts = self.memory().parts.clone();
        for part in parts.into_iter().filter(|part| !part.inputs.is_empty()) {
            let progress = Progress::of(kafka, &part.group, &part.inputs).unwrap_or_default();
            self.memory().progress.insert(part.id, progress);
        }
    }
}
