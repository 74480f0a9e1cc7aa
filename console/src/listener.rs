//! Feeds the console from the log.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use swale_crds::PlanSummary;
use swale_events::{Command, ScheduleChange, Timestamp, topics};
use swale_log::{Follower, History, Log, LogError};
use swale_service::Service;
use tokio::sync::oneshot;

use crate::console::Console;
use crate::head::EventType;
use crate::in_force::{self, InForce, Recalled};
use crate::memory::Memory;

/// How often the listener checks that the log answers, and looks up the resources' progress.
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// Progress is looked up until nobody has asked for so long.
const INTEREST_LASTS: Duration = Duration::from_secs(30);

impl Console {
    /// Starts threads that read the plan, and the history of its topics, until the service stops.
    pub fn listen(&self, log: Arc<dyn Log>, service: &Service) -> Result<(), LogError> {
        self.memory().prefix = log.prefix().into();
        self.memory().adopt(PlanSummary::new([]));
        if let Some(stored) = log.history() {
            self.recall_last_readings(&*stored);
            self.memory().stored = Some(stored);
        }

        let (copier, recalled) = oneshot::channel();
        let listener = Listener::new(self.clone(), log.clone(), copier)?;
        tokio::spawn(in_force::keep_copying(self.clone(), log.clone(), recalled, service.stop.clone()));
        let listening = service.clone();
        thread::spawn(move || listener.run(&listening));

        let console = self.clone();
        let stop = service.stop.clone();
        thread::spawn(move || {
            while !stop.is_cancelled() {
                console.look_up_progress(&*log);
                thread::sleep(LOOK_EVERY);
            }
        });
        Ok(())
    }

    /// However old they are, or a node that is long silent would drop out of the count.
    fn recall_last_readings(&self, stored: &dyn History) {
        match stored.last_measurements(Timestamp::MIN) {
            Ok(measurements) => {
                for json in measurements {
                    self.memory().on_event(topics::MEASUREMENTS, &json);
                }
            }
            Err(error) => tracing::warn!(%error, "can't read the nodes' last readings"),
        }
    }

    fn look_up_progress(&self, log: &dyn Log) {
        if self.memory().asked_for_progress.is_none_or(|asked| asked.elapsed() > INTEREST_LASTS) {
            self.memory().progress.clear();
            return;
        }
        let parts = self.memory().parts.clone();
        for part in parts.into_iter().filter(|part| !part.inputs.is_empty()) {
            let progress = log.progress(&part.group, &part.inputs).unwrap_or_default();
            self.memory().progress.insert(part.id, progress);
        }
    }
}

/// Notices mean nothing without the plan, and the copy of what is in force is older than the events. So those two
/// topics are read to their ends first.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    ReadingPlan,
    /// Some of the plan's topics are not followed yet.
    AddingTopics,
    FollowingAll,
}

struct Listener {
    console: Console,
    log: Arc<dyn Log>,
    follower: Box<dyn Follower>,
    plan_topic: String,
    copy_topic: String,
    phase: Phase,
    recalled: Recalled,
    /// Tells the task that writes the copy what the copy holds. None once it has.
    copier: Option<oneshot::Sender<InForce>>,
    next_look: Instant,
    /// The pauses before the next looks, while the log fails.
    retries: ExponentialBackoff,
}

/// Of a resource and of those that it reads, since a Formula's results come as its inputs do. 0 if none has a hop.
fn longest_hop(memory: &Memory, resource: &str) -> i64 {
    let Some(part) = memory.part(resource) else { return 0 };
    let inputs = part.reads.iter().filter(|_| resource.starts_with("Formula/"));
    inputs.filter_map(|input| memory.part(input)?.hop).chain(part.hop).max().unwrap_or(0)
}

fn retries() -> ExponentialBackoff {
    let first = Duration::from_millis(250);
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(LOOK_EVERY).without_max_times().build()
}

impl Listener {
    fn new(console: Console, log: Arc<dyn Log>, copier: oneshot::Sender<InForce>) -> Result<Self, LogError> {
        Ok(Self {
            console,
            follower: log.follower()?,
            plan_topic: [log.prefix(), topics::PLAN].concat(),
            copy_topic: [log.prefix(), topics::IN_FORCE].concat(),
            phase: Phase::ReadingPlan,
            recalled: Recalled::default(),
            copier: Some(copier),
            next_look: Instant::now(),
            retries: retries(),
            log,
        })
    }

    fn run(mut self, service: &Service) {
        let probe = service.health.probe("the listener");
        // A console that is ready can say that Kafka is away, which tells people more than a refused connection.
        probe.set_ready(true);
        while !service.stop.is_cancelled() {
            probe.beat(Duration::from_secs(120));
            if Instant::now() >= self.next_look {
                self.look();
            }
            self.poll();
            if !self.console.has_caught_up() && self.follower.has_caught_up() {
                self.on_end_of_topics();
            }
        }
    }

    /// Follows the topics that are wanted now, and notes whether the log answers.
    fn look(&mut self) {
        let outcome = self.follow_topics().and_then(|()| self.log.find_topic(topics::PLAN));
        let pause = if outcome.is_ok() {
            self.retries = retries();
            LOOK_EVERY
        } else {
            self.retries.next().unwrap_or(LOOK_EVERY)
        };
        self.next_look = Instant::now() + pause;
        self.console.memory().trouble = outcome.err().map(|error| error.to_string());
    }

    fn follow_topics(&mut self) -> Result<(), LogError> {
        self.follower.add(&self.plan_topic, Timestamp::MIN)?;
        if self.phase == Phase::ReadingPlan {
            return self.follower.add(&self.copy_topic, Timestamp::MIN);
        }
        self.phase = Phase::AddingTopics;
        let wanted = self.console.memory().topics.clone();
        self.follower.retain(&|topic| topic == self.plan_topic || wanted.contains_key(topic))?;
        for (topic, &(event_type, ref owner)) in &wanted {
            let since = self.start_of(event_type, owner);
            match self.follower.add(topic, since) {
                // The resource is stalled for want of its topic, and its condition says so.
                Err(LogError::NoTopic { .. })
                    if matches!(event_type, EventType::Result | EventType::ScheduleChange) => {}
                added => added?,
            }
        }
        self.phase = Phase::FollowingAll;
        Ok(())
    }

    /// How far back a topic is read.
    fn start_of(&self, event_type: EventType, owner: &str) -> Timestamp {
        let history = self.console.history;
        let is_stored = self.console.memory().stored.is_some();
        match event_type {
            // An alert may have been firing for weeks.
            EventType::Alert | EventType::HealthAlert | EventType::Acknowledgement => Timestamp::MIN,
            EventType::Command | EventType::Report => Timestamp::now() - history.max(Command::MAX_TTL),
            EventType::ScheduleChange => Timestamp::now() - ScheduleChange::MAX_MILLIS,
            // Charts come from the data folder, so only new values are needed.
            EventType::Measurement | EventType::Result if is_stored => Timestamp::MAX,
            // The latest result of a week or a month may be older than the history, and its chart needs it.
            EventType::Result => {
                Timestamp::now() - history.max(2 * longest_hop(&self.console.memory(), owner))
            }
            _ => Timestamp::now() - history,
        }
    }

    fn poll(&mut self) {
        let mut has_new_plan = false;
        self.follower.poll(&mut |topic, payload| {
            if topic == self.plan_topic {
                match serde_json::from_slice(payload) {
                    Ok(plan) => {
                        self.console.memory().adopt(plan);
                        has_new_plan = true;
                    }
                    Err(error) => tracing::warn!(%error, "can't read the plan"),
                }
            } else if topic == self.copy_topic {
                self.recalled.take(payload);
            } else {
                self.console.memory().on_event(topic, payload);
            }
        });
        if has_new_plan {
            self.next_look = Instant::now();
            if self.phase == Phase::FollowingAll {
                self.phase = Phase::AddingTopics;
            }
        }
    }

    /// For when the follower has handed over all that its topics held.
    fn on_end_of_topics(&mut self) {
        let mut memory = self.console.memory();
        match self.phase {
            Phase::ReadingPlan if memory.trouble.is_none() => {
                let in_force = std::mem::take(&mut self.recalled).hand_to(&mut memory);
                memory.forget_former_quantities();
                if let Some(copier) = self.copier.take() {
                    // The copier is gone only if the service is stopping.
                    let _ = copier.send(in_force);
                }
                self.phase = Phase::AddingTopics;
                self.next_look = Instant::now();
            }
            Phase::FollowingAll => memory.has_caught_up = true,
            Phase::ReadingPlan | Phase::AddingTopics => {}
        }
    }
}
