use std::cell::Cell;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::context::{Engine, TaskContext};
use super::resource::Condition;
use super::roster::{Resources, Roster};
use super::session::TaskSession;
use super::transaction::FIRST_TIMEOUT;
use crate::commit_loop::CommitLoop;
use crate::control::TaskControl;
use crate::error::{Error, Failure};
use crate::sink_writer::SinkWriter;

/// Long enough for a replica that was fenced to learn that the task is no longer its own, before it fences back.
const RETRY_AFTER: Duration = Duration::from_millis(1_500);
/// For a task that has no member yet.
const WAIT_FOR_MEMBERS: Duration = Duration::from_millis(100);

/// The thread that runs one task for as long as this replica has it.
pub(crate) struct Worker {
    pub(crate) control: TaskControl,
    assigned: Arc<Mutex<Resources>>,
    thread: JoinHandle<Result<(), Error>>,
}

impl Worker {
    pub(crate) fn start(
        engine: &Arc<Engine>,
        transactional_id: &str,
        task: i32,
        resources: Resources,
    ) -> Result<Self, Error> {
        let (health, name) = (&engine.service.health, format!("task {task}"));
        // A pool tells the operator of each member's condition, so one that can't run stops no rollout.
        let probe =
            if engine.is_pool { health.liveness_probe(transactional_id) } else { health.probe(&name) };
        let (control, assigned) = (TaskControl::new(task, probe), Arc::new(Mutex::new(resources)));
        let context = TaskContext {
            engine: engine.clone(),
            task,
            transactional_id: transactional_id.into(),
            control: control.clone(),
            transaction_timeout: Cell::new(FIRST_TIMEOUT),
        };
        let mut roster = Roster::new(assigned.clone());
        let work = move || {
            context.engine.task_threads.lock().push(thread::current());
            let outcome = run(&context, &mut roster);
            context.engine.task_threads.lock().retain(|other| other.id() != thread::current().id());
            outcome
        };
        Ok(Self { control, assigned, thread: thread::Builder::new().name(name).spawn(work)? })
    }

    /// Has it run these resources. With none, it gives up those that it has, and ends.
    pub(crate) fn assign(&self, resources: Resources) {
        let mut assigned = self.assigned.lock();
        if !assigned.iter().map(Arc::as_ptr).eq(resources.iter().map(Arc::as_ptr)) {
            *assigned = resources;
            self.thread.thread().unpark();
        }
    }

    /// Asks it to commit what it has, and end.
    pub(crate) fn stop(&self) {
        self.control.stop.cancel();
        self.thread.thread().unpark();
    }

    pub(crate) fn has_finished(&self) -> bool {
        self.thread.is_finished()
    }

    pub(crate) fn join(self) -> Result<(), Error> {
        self.thread.join().map_err(|_| Error::Panicked(format!("task {}", self.control.number)))?
    }
}

/// After a failure memory may be ahead of the log, so each session restores its graphs anew.
fn run(context @ TaskContext { task, control, .. }: &TaskContext, roster: &mut Roster) -> Result<(), Error> {
    while control.check_cancelled().is_ok() {
        match run_session(context, roster) {
            Ok(()) => break,
            Err(Failure::Fatal(error)) => return Err(error),
            Err(cause) if control.stop.is_cancelled() => tracing::debug!(task, %cause, "broke off"),
            Err(cause) => {
                tracing::warn!(task, %cause, "the task will start again from its last commit");
                control.probe.set_ready(false);
                for resource in roster.resources.iter() {
                    resource.metrics.restarts.inc();
                    resource.set_condition(
                        *task,
                        Condition::Starting(format!("task {task} starts again: {cause}")),
                    );
                }
                control.sleep(RETRY_AFTER);
            }
        }
    }
    roster.resources.iter().for_each(|resource| resource.drop_task(*task));
    tracing::info!(task, "gave up the task");
    Ok(())
}

fn run_session(
    context @ TaskContext { engine, task, control, .. }: &TaskContext,
    roster: &mut Roster,
) -> Result<(), Failure> {
    let (mut session, mut graphs) = (TaskSession::open(context, roster)?, Vec::new());
    while control.check_cancelled().is_ok() && session.update(&mut graphs)? {
        let Some(first) = session.stage() else {
            control.sleep(WAIT_FOR_MEMBERS);
            continue;
        };
        let (sink_writer, metrics) = (SinkWriter::new(first, *task, &engine.options), session.metrics());
        let outcome = CommitLoop::new(&mut graphs, metrics, &mut session, control, sink_writer).run();
        session.keep_clock_guards(&mut graphs);
        outcome?;
    }
    Ok(())
}
