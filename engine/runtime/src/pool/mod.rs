//! One process's share of the tasks of some resources.
//!
//! The log's group of processes only hands out partitions. What keeps two processes off one task is its transactional ID.

mod worker;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use swale_crds::{RunState, RunStatus, SiteStatus, Stage, Topic};
use swale_log::LogError;
use swale_service::{Health, Probe, Stop};

use self::worker::Worker;
use crate::environment::Environment;
use crate::error::{Error, Failure};
use crate::metrics::{Families, Metrics};
use crate::resource::{Resource, Resources};
use crate::task::{STUCK_AFTER, TaskContext};

/// How often topics that are missing are looked up again.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long a stop waits for the tasks' last commits. No result depends on them.
const TIME_TO_COMMIT: Duration = Duration::from_secs(3);
/// A pool's task that has failed for good, as by a panic, is started again after so long.
const RESTART_AFTER: Duration = Duration::from_secs(3);
/// On a local log, stages that take no turn for this long make the site unhealthy, since its commands are then late or lapse.
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// Runs this process's share of one resource, until the service is stopped or the resource can't run. Threads that are
/// waiting for the log may outlive the call, so end the process after it.
pub fn run(stage: &Stage, environment: Environment) -> Result<(), Error> {
    run_tended(stage, environment, |_| {})
}

/// As [`run`], and calls `tend` a few times a second.
pub fn run_tended(stage: &Stage, environment: Environment, tend: impl FnMut(&mut Pool)) -> Result<(), Error> {
    let metrics = Arc::new(Metrics::new(&Families::new(&environment.service), Vec::new()));
    let first = stage.inputs[0].topic.clone();
    let Some(partitions) = wait_for_topics(&environment, &first, &topics_of(stage))? else { return Ok(()) };
    tracing::info!(resource = %stage.id, id = %stage.microservice_id, partitions, "started");
    let mut pool = Pool::new(environment, stage.group.clone(), first, partitions, None);
    pool.entries.push(Entry { resource: Resource::new(stage.clone(), metrics), obstacle: None });
    pool.serve(tend)
}

/// As [`run`], for the resources that `tend` gives the pool. It is called a few times a second. A resource that can't run
/// stops no other.
pub fn run_pool(
    topic_prefix: &str,
    name: &str,
    environment: Environment,
    tend: impl FnMut(&mut Pool),
) -> Result<(), Error> {
    let families = Families::new(&environment.service);
    let first = swale_crds::telemetry_topic(topic_prefix);
    let Some(partitions) = wait_for_topics(&environment, &first, &[])? else { return Ok(()) };
    tracing::info!(pool = name, partitions, "started");
    Pool::new(environment, swale_crds::pool_group(topic_prefix, name), first, partitions, Some(families))
        .serve(tend)
}

pub struct Pool {
    environment: Environment,
    group: String,
    /// The topic whose partitions the group hands out, and their number.
    topic: Topic,
    partitions: i32,
    /// For the members' metrics. None for a resource that runs alone.
    families: Option<Families>,
    entries: Vec<Entry>,
    /// The stages that the last edit has replaced or removed, which tasks hold until they have made their last commits.
    leaving: Vec<Weak<Resource>>,
    next_look: Instant,
    /// This process's partitions. None while it is not in the group.
    assigned: Option<Vec<i32>>,
    /// By transactional ID.
    workers: BTreeMap<String, Worker>,
}

struct Entry {
    resource: Arc<Resource>,
    /// None once its topics have been found.
    obstacle: Option<RunStatus>,
}

impl Pool {
    fn new(
        environment: Environment,
        group: String,
        topic: Topic,
        partitions: i32,
        families: Option<Families>,
    ) -> Self {
        let next_look = environment.clock.instant();
        Self {
            environment,
            group,
            topic,
            partitions,
            families,
            entries: Vec::new(),
            leaving: Vec::new(),
            next_look,
            assigned: None,
            workers: BTreeMap::new(),
        }
    }

    /// Has it run these, each after those that it reads. A resource that hasn't changed runs on untouched, and one that has
    /// keeps its metrics.
    pub fn set_stages(&mut self, stages: Vec<Stage>) {
        let Some(families) = &self.families else { return };
        // A Sink may be in a long request, and nothing depends on its leaving.
        let gone = self.entries.iter().map(|entry| &entry.resource);
        let gone =
            gone.filter(|resource| resource.stage.outlet().is_none() && !stages.contains(&resource.stage));
        self.leaving = gone.map(Arc::downgrade).collect();
        let mut before: BTreeMap<_, _> =
            self.entries.drain(..).map(|entry| (entry.resource.stage.id.clone(), entry)).collect();
        for stage in stages {
            let metrics = match before.remove(&stage.id) {
                Some(entry) if entry.resource.stage == stage => {
                    self.entries.push(entry);
                    continue;
                }
                Some(entry) => entry.resource.metrics.clone(),
                None => {
                    // The labels that Prometheus gives the series of a resource's own pods.
                    let labels = [
                        ("swale_dev_kind", stage.id.kind.to_string()),
                        ("swale_dev_name", stage.id.name.clone()),
                    ];
                    Arc::new(Metrics::new(families, labels.into()))
                }
            };
            let obstacle = Some(RunState::RollingOut.because("its topics are to be checked"));
            self.entries.push(Entry { resource: Resource::new(stage, metrics), obstacle });
        }
        self.next_look = self.environment.clock.instant();
    }

    /// Whether a stage that it is no longer to run may still be at work.
    pub fn is_changing(&self) -> bool {
        self.leaving.iter().any(|resource| resource.strong_count() > 0)
    }

    /// The stages whose task 0 this process has, and so no other.
    pub fn led_stages(&self) -> impl Iterator<Item = &Stage> {
        let stages =
            self.entries.iter().filter(|entry| entry.obstacle.is_none()).map(|entry| &entry.resource.stage);
        stages.filter(|stage| self.tasks_of(stage).any(|task| task == 0))
    }

    /// How each resource is doing in this process, by its ID.
    pub fn statuses(&self) -> BTreeMap<String, SiteStatus> {
        let status = |Entry { resource, obstacle }: &Entry| {
            let outside = self
                .assigned
                .is_none()
                .then(|| RunState::RollingOut.because("the process is not in its consumer group"));
            let of_tasks = self.tasks_of(&resource.stage).map(|task| resource.condition(task));
            let conditions = obstacle.clone().into_iter().chain(outside).chain(of_tasks);
            let condition = conditions.min_by_key(|condition| condition.reason).unwrap_or_default();
            (
                resource.stage.id.to_string(),
                SiteStatus { revision: resource.revision().into(), condition, reaches: BTreeMap::new() },
            )
        };
        self.entries.iter().map(status).collect()
    }

    fn serve(mut self, mut tend: impl FnMut(&mut Self)) -> Result<(), Error> {
        let Environment { log, clock, service, .. } = self.environment.clone();
        let probe = service.health.probe("the consumer group");
        let mut membership = log.join(&self.group, &self.topic)?;
        let mut outcome = Ok(());
        while outcome.is_ok() && !service.stop.is_cancelled() {
            probe.beat(STUCK_AFTER);
            outcome = membership.poll().map_err(Error::from).and_then(|assigned| {
                self.assigned = assigned;
                tend(&mut self);
                self.check_topics();
                self.sync_workers()
            });
            probe.set_ready(self.assigned.is_some());
        }
        self.workers.values().for_each(Worker::stop);
        clock.wait_until(TIME_TO_COMMIT, Duration::from_millis(10), &mut || {
            self.workers.retain(|_, worker| worker.take_outcome().is_none());
            self.workers.is_empty()
        });
        drop(membership);
        tracing::info!("stopped");
        outcome
    }

    fn check_topics(&mut self) {
        let now = self.environment.clock.instant();
        if now < self.next_look {
            return;
        }
        self.next_look = now + LOOK_EVERY;
        for Entry { resource, obstacle } in self.entries.iter_mut().filter(|entry| entry.obstacle.is_some()) {
            *obstacle = match count_partitions(&self.environment, &self.topic, &topics_of(&resource.stage)) {
                Ok(_) => None,
                Err(Failure::Log(cause @ LogError::NoTopic { .. })) => {
                    Some(RunState::RollingOut.because(cause))
                }
                Err(Failure::Fatal(error)) => Some(RunState::EngineFailed.because(error)),
                // Each further request would wait as long.
                Err(cause) => return tracing::warn!(%cause, "can't look up topics"),
            };
        }
    }

    /// Starts, changes and stops workers, so that they run the resources on the assigned partitions.
    fn sync_workers(&mut self) -> Result<(), Error> {
        let assigned = self.assigned.clone().unwrap_or_default();
        if assigned.iter().any(|&partition| partition >= self.partitions) {
            return Err(Error::Repartitioned(self.topic.clone()));
        }
        let failed = self.remove_finished_workers()?;
        let mut tasks = BTreeMap::<_, (i32, Vec<_>)>::new();
        for Entry { resource, .. } in self.entries.iter().filter(|entry| entry.obstacle.is_none()) {
            for task in self.tasks_of(&resource.stage) {
                let (_, resources) =
                    tasks.entry(self.transactional_id(&resource.stage, task)).or_insert((task, Vec::new()));
                resources.push(resource.clone());
            }
        }
        for (id, worker) in &self.workers {
            if assigned.contains(&worker.task.number) {
                worker.assign(tasks.remove(id).unwrap_or_default().1.into());
            } else {
                worker.stop();
            }
        }
        for (id, (number, resources)) in tasks {
            let resources = Resources::from(resources);
            let task = TaskContext {
                environment: self.environment.clone(),
                is_pooled: self.families.is_some(),
                partitions: self.partitions,
                number,
                transactional_id: id.clone(),
                stop: Stop::new(),
                probe: self.probe_for(&id, number, &resources[0].stage),
                assigned: resources.into(),
            };
            let delay = if failed.contains(&id) { RESTART_AFTER } else { Duration::ZERO };
            self.workers.insert(id, Worker::start(task, delay)?);
        }
        Ok(())
    }

    /// Gives the IDs of those that have failed. For a resource that runs alone, a failure ends the process.
    fn remove_finished_workers(&mut self) -> Result<Vec<String>, Error> {
        let mut failures = Vec::new();
        self.workers.retain(|_, worker| {
            let Some(outcome) = worker.take_outcome() else { return true };
            failures.extend(outcome.err().map(|error| (worker.task.clone(), error)));
            false
        });
        let mut failed = Vec::new();
        for (task, error) in failures {
            if !task.is_pooled {
                return Err(error);
            }
            tracing::error!(task = task.transactional_id, %error, "the task has failed, and will start again");
            for resource in task.assigned.lock().iter() {
                resource.set_condition(task.number, RunState::EngineFailed.because(&error));
            }
            failed.push(task.transactional_id.clone());
        }
        Ok(failed)
    }

    fn probe_for(&self, transactional_id: &str, task: i32, stage: &Stage) -> Probe {
        let health = &self.environment.service.health;
        if self.families.is_none() {
            return health.probe(format!("task {task}"));
        }
        // A pool tells of each member's condition, so one that can't run stops no rollout.
        if !self.environment.log.properties().is_local {
            return health.liveness_probe(transactional_id);
        }
        // A Sink has no say in a site's health, so that its store can harm nothing else.
        if stage.outlet().is_some() {
            return Health::default().probe("");
        }
        let probe = health.probe("the stages");
        probe.set_max_pause(MAX_PAUSE);
        probe
    }

    /// The numbers of this process's tasks that run the stage.
    fn tasks_of(&self, stage: &Stage) -> impl Iterator<Item = i32> {
        let is_single = stage.single_task;
        self.assigned.iter().flatten().copied().filter(move |&task| task == 0 || !is_single)
    }

    /// In a pool, the stages that are single tasks share one, and the others one for each partition. A Sink has its own, as
    /// its store may be away.
    fn transactional_id(&self, stage: &Stage, task: i32) -> String {
        let group = &self.group;
        let is_local = self.environment.log.properties().is_local;
        match stage.outlet() {
            _ if self.families.is_none() => stage.transactional_id(task),
            Some(_) => format!("{group}_{}_task_{task}", stage.id.as_owner()),
            None if stage.single_task && !is_local => format!("{group}_all_task_{task}"),
            None => format!("{group}_task_{task}"),
        }
    }
}

fn topics_of(stage: &Stage) -> Vec<&Topic> {
    [stage.input_topics(), stage.output_topics(), vec![&stage.state_topic]].concat()
}

/// The number of partitions, once every topic exists; none if the service is stopped first.
fn wait_for_topics(
    environment: &Environment,
    first: &Topic,
    others: &[&Topic],
) -> Result<Option<i32>, Error> {
    let stop = &environment.service.stop;
    while !stop.is_cancelled() {
        match count_partitions(environment, first, others) {
            Ok(count) => return Ok(Some(count)),
            Err(Failure::Fatal(error)) => return Err(error),
            Err(cause) => tracing::warn!(%cause, "waiting for Kafka and the topics"),
        }
        environment.clock.wait_until(LOOK_EVERY, LOOK_EVERY / 10, &mut || stop.is_cancelled());
    }
    Ok(None)
}

/// The number of partitions of `first`, if the `others` have as many.
fn count_partitions(environment: &Environment, first: &Topic, others: &[&Topic]) -> Result<i32, Failure> {
    let expected = environment.log.partitions(first)?;
    for &topic in others {
        if environment.service.stop.is_cancelled() {
            return Err(Failure::Passing("told to stop".into()));
        }
        let found = environment.log.partitions(topic)?;
        if found != expected {
            return Err(
                Error::Partitions { topic: topic.clone(), found, first: first.clone(), expected }.into()
            );
        }
    }
    Ok(expected)
}
