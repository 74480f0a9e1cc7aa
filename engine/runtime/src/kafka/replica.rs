//! One pod's share of the tasks of a resource, or of a pool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use rdkafka::types::RDKafkaErrorCode;
use swale_crds::{Stage, Topic};
use swale_log::kafka::{Kafka, Reports};
use swale_service::Service;

use super::best_effort::BestEffort;
use super::context::{Engine, Reader, STALLED_AFTER};
use super::membership::Membership;
use super::requests::{self, Requests};
use super::resource::Resource;
use super::upstream::Watchers;
use super::worker::Worker;
use crate::control::{STUCK_AFTER, wait_until};
use crate::error::{Error, Failure};
use crate::metrics::Metrics;
use crate::sink_options::SinkOptions;

/// How long a stop waits for the tasks' last commits, and then for leaving the group. No result depends on either.
const TIME_TO_COMMIT: Duration = Duration::from_secs(3);
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

/// Runs this replica's share of the stage's tasks until the service is stopped. Threads that are waiting for
/// Kafka may outlive the call, so end the process after it.
pub fn run(stage: &Stage, kafka: &Kafka, options: SinkOptions, service: &Service) -> Result<(), Error> {
    let (metrics, first) = (Arc::new(Metrics::new(service)), &stage.inputs[0].topic);
    let client = TopicCounter::new(kafka, service)?;
    let Some(partitions) = client.wait_for(first, &topics_of(stage))? else { return Ok(()) };
    drop(client);
    let engine = start_engine(
        (stage.group.clone(), false),
        stage.topic_prefix(),
        partitions,
        kafka,
        options,
        service,
    )?;
    let resources = [Resource::new(stage.clone(), metrics, engine.requests.of(&stage.group))];
    tracing::info!(resource = %stage.id, id = %stage.microservice_id, partitions, "started");
    Replica::new(engine).serve(first, |replica, assigned| replica.sync_workers(&resources, assigned))
}

pub(crate) fn topics_of(stage: &Stage) -> Vec<&Topic> {
    [stage.input_topics(), stage.output_topics(), vec![&stage.state_topic]].concat()
}

pub(crate) fn start_engine(
    (group, is_pool): (String, bool),
    topic_prefix: &str,
    partitions: i32,
    kafka: &Kafka,
    options: SinkOptions,
    service: &Service,
) -> Result<Arc<Engine>, Error> {
    let engine = Arc::new(Engine {
        group,
        is_pool,
        kafka: kafka.clone(),
        options,
        service: service.clone(),
        partitions,
        watchers: Watchers::default(),
        requests: Requests::new(topic_prefix),
        best_effort: BestEffort::new(topic_prefix),
        task_threads: Mutex::default(),
    });
    requests::follow(&engine)?;
    Ok(engine)
}

pub(crate) struct Replica {
    engine: Arc<Engine>,
    /// By transactional ID.
    workers: BTreeMap<String, Worker>,
}

impl Replica {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, workers: BTreeMap::new() }
    }

    /// Until the service is stopped, calls `tend` a few times a second with this replica's partitions of `topic`; with none
    /// while it is not in the group.
    pub(crate) fn serve(
        mut self,
        topic: &Topic,
        mut tend: impl FnMut(&mut Self, Option<&[i32]>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let engine = self.engine.clone();
        let probe = engine.service.health.probe("the consumer group");
        let (mut membership, mut outcome) = (Membership::join(&engine, topic)?, Ok(()));
        while outcome.is_ok() && !engine.service.stop.is_cancelled() {
            probe.beat(STUCK_AFTER);
            let assigned = membership.poll();
            outcome = match assigned.iter().flatten().any(|&partition| partition >= engine.partitions) {
                true => Err(Error::Repartitioned(topic.clone())),
                false => tend(&mut self, assigned.as_deref()),
            };
            probe.set_ready(assigned.is_some());
            if membership.is_stalled() {
                tracing::warn!(
                    "not in the consumer group for {STALLED_AFTER:?}; joining with a new consumer"
                );
                std::mem::replace(&mut membership, Membership::join(&engine, topic)?).leave()?;
            }
        }

        self.workers.values().for_each(Worker::stop);
        wait_until(TIME_TO_COMMIT, || self.workers.values().all(Worker::has_finished));
        let leaving = membership.leave()?;
        wait_until(TIME_TO_LEAVE, || leaving.is_finished());
        tracing::info!("stopped");
        outcome
    }

    /// Starts, changes and stops workers, so that they run the `resources` on the `assigned` partitions.
    pub(crate) fn sync_workers(
        &mut self,
        resources: &[Arc<Resource>],
        assigned: Option<&[i32]>,
    ) -> Result<(), Error> {
        for (_, worker) in self.workers.extract_if(.., |_, worker| worker.has_finished()) {
            worker.join()?;
        }
        let (assigned, mut tasks) = (assigned.unwrap_or_default(), BTreeMap::<_, (i32, Vec<_>)>::new());
        for resource in resources {
            for (id, task) in self.tasks_of(&resource.stage, assigned) {
                tasks.entry(id).or_insert((task, Vec::new())).1.push(resource.clone());
            }
        }
        for (id, worker) in &self.workers {
            match assigned.contains(&worker.control.number) {
                true => worker.assign(tasks.remove(id).unwrap_or_default().1.into()),
                false => worker.stop(),
            }
        }
        for (id, (task, resources)) in tasks {
            let worker = Worker::start(&self.engine, &id, task, resources.into())?;
            self.workers.insert(id, worker);
        }
        Ok(())
    }

    /// The transactional ID and the number of each task that runs `stage` on the `assigned` partitions. In a pool, the stages
    /// that are single tasks share one, and the others one for each partition. A Sink has its own, as its store may be away.
    pub(crate) fn tasks_of(&self, stage: &Stage, assigned: &[i32]) -> Vec<(String, i32)> {
        let Engine { group, is_pool, .. } = &*self.engine;
        let id = |task| match stage.outlet() {
            _ if !is_pool => stage.transactional_id(task),
            Some(_) => format!("{group}_{}_task_{task}", stage.id.as_owner()),
            None if stage.single_task => format!("{group}_all_task_{task}"),
            None => format!("{group}_task_{task}"),
        };
        assigned
            .iter()
            .filter(|&&task| task == 0 || !stage.single_task)
            .map(|&task| (id(task), task))
            .collect()
    }

    /// Why the Sink that a task runs can't write to its store.
    pub(crate) fn outage(&self, transactional_id: &str) -> Option<String> {
        Some(self.workers.get(transactional_id)?.control.outage.lock().as_ref()?.1.clone())
    }
}

/// Checks that topics exist, and have the same number of partitions.
pub(crate) struct TopicCounter<'a> {
    client: Reader,
    service: &'a Service,
}

impl<'a> TopicCounter<'a> {
    pub(crate) fn new(kafka: &Kafka, service: &'a Service) -> Result<Self, Error> {
        Ok(Self {
            client: kafka.client(&[], &[]).create_with_context(Reports).map_err(Error::Client)?,
            service,
        })
    }

    /// The number of partitions, once every topic exists; none if the service is stopped first.
    pub(crate) fn wait_for(&self, first: &Topic, others: &[&Topic]) -> Result<Option<i32>, Error> {
        while !self.service.stop.is_cancelled() {
            match self.check(first, others) {
                Ok(count) => return Ok(Some(count)),
                Err(Failure::Fatal(error)) => return Err(error),
                Err(cause) => tracing::warn!(%cause, "waiting for Kafka and the topics"),
            }
            // Polling is also what logs the client's own account of what is wrong.
            wait_until(Duration::from_secs(1), || {
                self.client.poll(Duration::from_millis(1));
                self.service.stop.is_cancelled()
            });
        }
        Ok(None)
    }

    /// The number of partitions of `first`, if the `others` have as many.
    pub(crate) fn check(&self, first: &Topic, others: &[&Topic]) -> Result<i32, Failure> {
        let expected = self.count(first)?;
        for &topic in others {
            let found = self.count(topic)?;
            if found != expected {
                return Err(Error::Partitions {
                    topic: topic.clone(),
                    found,
                    first: first.clone(),
                    expected,
                }
                .into());
            }
        }
        Ok(expected)
    }

    fn count(&self, topic: &Topic) -> Result<i32, Failure> {
        if self.service.stop.is_cancelled() {
            return Err(Failure::Passing("told to stop".into()));
        }
        let metadata = self.client.fetch_metadata(Some(topic), TIME_TO_COMMIT)?;
        match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
            Some((None, count @ 1..)) => Ok(count as i32),
            Some((Some(error), _)) => {
                Err(Failure::Passing(format!("{topic}: {}", RDKafkaErrorCode::from(error))))
            }
            _ => Err(Failure::Passing(format!("{topic} has no partitions yet"))),
        }
    }
}
