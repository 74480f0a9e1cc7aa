//! A pool's replica: follows the plan's file, and tells the operator how each member is doing.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use swale_crds::{PoolPlan, SiteStatus, Stage, Topic};
use swale_log::kafka::Kafka;
use swale_service::Service;

use super::context::Engine;
use super::replica::{Replica, TopicCounter, start_engine, topics_of};
use super::resource::{Condition, Resource};
use crate::error::{Error, Failure};
use crate::metrics::{Families, Metrics};
use crate::sink_options::SinkOptions;

/// How often the topics of a member that lacks one are looked up, and the statuses renewed.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// As [`run`](super::run), for the resources in the [`PoolPlan`] at `path`. A change of the file takes effect at once.
pub fn run_pool(path: &Path, kafka: &Kafka, options: SinkOptions, service: &Service) -> Result<(), Error> {
    let (modified, plan) = (modified(path), read(path)?);
    let (families, counter) = (Families::new(service), TopicCounter::new(kafka, service)?);
    let topic = swale_crds::telemetry_topic(&plan.topic_prefix);
    let Some(partitions) = counter.wait_for(&topic, &[])? else { return Ok(()) };
    let group = swale_crds::pool_group(&plan.topic_prefix, &plan.name);
    let engine = start_engine((group, true), &plan.topic_prefix, partitions, kafka, options, service)?;
    tracing::info!(pool = plan.name, resources = plan.stages.len(), partitions, "started");
    let mut pool = Pool {
        engine: engine.clone(),
        families,
        counter,
        modified,
        entries: Vec::new(),
        next_look: Instant::now(),
    };
    pool.adopt(plan.stages);
    Replica::new(engine).serve(&topic, |replica, assigned| {
        pool.follow(path);
        let is_time = Instant::now() >= pool.next_look;
        if is_time {
            pool.check_topics(&topic);
            pool.next_look = Instant::now() + LOOK_EVERY;
        }
        let runnable = pool.entries.iter().filter(|entry| entry.obstacle.is_none());
        replica.sync_workers(&Vec::from_iter(runnable.map(|entry| entry.resource.clone())), assigned)?;
        if is_time {
            let statuses: BTreeMap<_, _> =
                pool.entries.iter().map(|entry| entry.status(replica, assigned)).collect();
            service.set_status(serde_json::json!(statuses).to_string());
        }
        Ok(())
    })
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn read(path: &Path) -> Result<PoolPlan, Error> {
    let unusable =
        |cause: &dyn std::error::Error| Error::Plan { path: path.into(), cause: cause.to_string() };
    PoolPlan::from_json(&fs::read_to_string(path).map_err(|error| unusable(&error))?)
        .map_err(|error| unusable(&error))
}

struct Pool<'a> {
    engine: Arc<Engine>,
    families: Families,
    counter: TopicCounter<'a>,
    /// Of the file, when it was last read.
    modified: Option<SystemTime>,
    entries: Vec<Entry>,
    next_look: Instant,
}

struct Entry {
    resource: Arc<Resource>,
    /// None once its topics have been found.
    obstacle: Option<Condition>,
}

impl Pool<'_> {
    fn follow(&mut self, path: &Path) {
        let modified = modified(path);
        if std::mem::replace(&mut self.modified, modified) != modified {
            match read(path) {
                Ok(plan) => self.adopt(plan.stages),
                Err(error) => {
                    tracing::error!(%error, "can't use the new plan, so the last one stays in effect")
                }
            }
        }
    }

    /// A resource that hasn't changed runs on untouched, and one that has keeps its metrics.
    fn adopt(&mut self, stages: Vec<Stage>) {
        let mut before: BTreeMap<_, _> =
            self.entries.drain(..).map(|entry| (entry.resource.stage.id.clone(), entry)).collect();
        for stage in stages {
            let metrics = match before.remove(&stage.id) {
                Some(entry) if entry.resource.stage == stage => {
                    self.entries.push(entry);
                    continue;
                }
                Some(entry) => entry.resource.metrics.clone(),
                // The labels that Prometheus gives the series of a resource's own pods.
                None => {
                    let labels = [
                        ("swale_dev_kind", stage.id.kind.to_string()),
                        ("swale_dev_name", stage.id.name.clone()),
                    ];
                    Arc::new(Metrics::labelled(&self.families, labels.into()))
                }
            };
            let (requested, unchecked) =
                (self.engine.requests.of(&stage.group), "its topics are to be checked");
            let obstacle = Some(Condition::Starting(unchecked.into()));
            self.entries.push(Entry { resource: Resource::new(stage, metrics, requested), obstacle });
        }
        self.next_look = Instant::now();
    }

    fn check_topics(&mut self, first: &Topic) {
        for Entry { resource, obstacle } in self.entries.iter_mut().filter(|entry| entry.obstacle.is_some()) {
            *obstacle = match self.counter.check(first, &topics_of(&resource.stage)) {
                Ok(_) => None,
                // Each further request would wait as long.
                Err(Failure::Kafka(cause)) => return tracing::warn!(%cause, "can't look up topics"),
                Err(Failure::Passing(cause)) => Some(Condition::Starting(cause)),
                Err(Failure::Fatal(error)) => Some(Condition::Failed(error.to_string())),
            };
        }
    }
}

impl Entry {
    fn status(&self, replica: &Replica, assigned: Option<&[i32]>) -> (String, SiteStatus) {
        let Resource { stage, revision, .. } = &*self.resource;
        let tasks = replica.tasks_of(stage, assigned.unwrap_or_default());
        let outside =
            assigned.is_none().then(|| Condition::Starting("the pod is not in its consumer group".into()));
        let conditions = tasks.iter().map(|(_, task)| self.resource.condition(*task));
        let mut conditions = self.obstacle.clone().into_iter().chain(outside).chain(conditions);
        let outage = tasks.iter().find_map(|(id, _)| replica.outage(id));
        let (reason, message) = match (outage, conditions.find(|condition| *condition != Condition::Running))
        {
            (Some(cause), _) => ("StoreUnavailable", cause),
            (_, Some(Condition::Failed(cause))) => ("EngineFailed", cause),
            (_, Some(Condition::Starting(cause))) => ("RollingOut", cause),
            _ => ("Running", String::new()),
        };
        let (revision, is_ready) = (revision.clone(), reason == "Running");
        (stage.id.to_string(), SiteStatus { revision, is_ready, reason: reason.into(), message })
    }
}
