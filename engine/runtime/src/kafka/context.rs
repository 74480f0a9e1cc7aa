//! What a replica's threads share, and what each task has to itself.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::BaseConsumer;
use swale_crds::{Stage, Topic};
use swale_log::kafka::{Kafka, Reports};
use swale_service::Service;

use super::best_effort::BestEffort;
use super::requests::Requests;
use super::upstream::Watchers;
use crate::control::TaskControl;
use crate::error::Error;
use crate::sink_options::SinkOptions;

/// The longest wait for one answer from Kafka.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// A consumer that brings none of the records that are there for this long is replaced.
pub(crate) const STALLED_AFTER: Duration = Duration::from_secs(30);

pub(crate) type Reader = BaseConsumer<Reports>;

pub(crate) struct Engine {
    /// The consumer group that spreads the tasks over the replicas: the pool's, or the lone resource's.
    pub(crate) group: String,
    pub(crate) is_pool: bool,
    pub(crate) kafka: Kafka,
    pub(crate) options: SinkOptions,
    pub(crate) service: Service,
    pub(crate) partitions: i32,
    pub(crate) watchers: Watchers,
    pub(crate) requests: Requests,
    pub(crate) best_effort: BestEffort,
    pub(crate) task_threads: Mutex<Vec<Thread>>,
}

pub(crate) struct TaskContext {
    pub(crate) engine: Arc<Engine>,
    /// Also the partition that it writes to.
    pub(crate) task: i32,
    pub(crate) transactional_id: String,
    pub(crate) control: TaskControl,
    pub(crate) transaction_timeout: Cell<Duration>,
}

/// One stage's part in a task.
#[derive(Clone, Copy)]
pub(crate) struct StageContext<'a> {
    pub(crate) stage: &'a Stage,
    pub(crate) task: i32,
    pub(crate) partitions: i32,
}

impl Engine {
    /// Has every task look at its watermarks, and at those that are requested of it.
    pub(crate) fn wake_tasks(&self) {
        self.task_threads.lock().iter().for_each(Thread::unpark);
    }

    /// A consumer that is given its partitions or only asks questions, and never joins `group`.
    pub(crate) fn reader(
        &self,
        group: &str,
        isolation: &str,
        defaults: &[(&str, &str)],
        required: &[(&str, &str)],
    ) -> Result<Reader, Error> {
        let shared = [
            ("group.id", group),
            ("group.protocol", "classic"),
            ("isolation.level", isolation),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
        ];
        let config = self.kafka.client(defaults, &[&shared, required].concat());
        config.create_with_context(Reports).map_err(Error::Client)
    }
}

impl TaskContext {
    pub(crate) fn of<'a>(&self, stage: &'a Stage) -> StageContext<'a> {
        StageContext { stage, task: self.task, partitions: self.engine.partitions }
    }
}

impl StageContext<'_> {
    /// The topics and partitions that the stage reads, in the order that settles ties.
    pub(crate) fn input_partitions(self) -> Vec<(Topic, i32)> {
        let partitions = if self.stage.single_task { 0..self.partitions } else { self.task..self.task + 1 };
        partitions
            .flat_map(|partition| self.stage.inputs.iter().map(move |input| (input.topic.clone(), partition)))
            .collect()
    }
}

/// Closing a consumer takes a tenth of a second, and blocks while Kafka is away.
pub(crate) fn close_in_background(client: impl Send + 'static) {
    // Without a thread, it is closed here.
    let _ = thread::Builder::new().spawn(move || drop(client));
}
