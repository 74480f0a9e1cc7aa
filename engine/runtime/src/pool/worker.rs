//! The thread that runs one task for as long as this process has it, and starts it again after a failure.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;
use std::time::Duration;

use swale_crds::RunState;

use crate::commit_loop::CommitLoop;
use crate::error::{Error, Failure};
use crate::resource::Resources;
use crate::roster::Roster;
use crate::session::Session;
use crate::task::TaskContext;

/// Long enough for a replica that was fenced to learn that the task is no longer its own, before it fences back.
const RETRY_AFTER: Duration = Duration::from_millis(1_500);
/// For a task that has no member yet.
const WAIT_FOR_MEMBERS: Duration = Duration::from_millis(100);

pub(super) struct Worker {
    pub(super) task: Arc<TaskContext>,
    waker: Waker,
    /// Its thread sends how it has ended, unless that was by a panic.
    outcome: Receiver<Result<(), Error>>,
}

impl Worker {
    /// The task begins after `delay`.
    pub(super) fn start(task: TaskContext, delay: Duration) -> Result<Self, Error> {
        let task = Arc::new(task);
        let (on_end, outcome) = mpsc::channel();
        let context = task.clone();
        let work = move || {
            context.sleep(delay);
            let _ = on_end.send(supervise(&context));
        };
        let waker = task.environment.clock.spawn(format!("task {}", task.number), Box::new(work))?;
        Ok(Self { task, waker, outcome })
    }

    /// Has it run these resources. With none, it gives up those that it has, and ends.
    pub(super) fn assign(&self, resources: Resources) {
        let mut assigned = self.task.assigned.lock();
        if !assigned.iter().map(Arc::as_ptr).eq(resources.iter().map(Arc::as_ptr)) {
            *assigned = resources;
            self.waker.wake_by_ref();
        }
    }

    /// Asks it to commit what it has, and end.
    pub(super) fn stop(&self) {
        self.task.stop.cancel();
        self.waker.wake_by_ref();
    }

    /// None while it runs. Drop the worker once it has ended.
    pub(super) fn take_outcome(&self) -> Option<Result<(), Error>> {
        match self.outcome.try_recv() {
            Ok(outcome) => Some(outcome),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(Error::Panicked(self.task.number))),
        }
    }
}

/// After a failure memory may be ahead of the log, so each session restores its graphs anew.
fn supervise(context: &TaskContext) -> Result<(), Error> {
    let task = context.number;
    let mut roster = Roster::default();
    while context.check_cancelled().is_ok() {
        match run_session(context, &mut roster) {
            Ok(()) => break,
            Err(Failure::Fatal(error)) => return Err(error),
            Err(cause) if context.stop.is_cancelled() => tracing::debug!(task, %cause, "broke off"),
            Err(cause) => {
                tracing::warn!(task, %cause, "the task will start again from its last commit");
                context.probe.set_ready(false);
                for resource in roster.resources.iter() {
                    resource.metrics.restarts.inc();
                    resource.set_condition(
                        task,
                        RunState::RollingOut.because(format!("task {task} starts again: {cause}")),
                    );
                }
                context.sleep(RETRY_AFTER);
            }
        }
    }
    roster.resources.iter().for_each(|resource| resource.drop_task(task));
    tracing::info!(task, "gave up the task");
    Ok(())
}

fn run_session(context: &TaskContext, roster: &mut Roster) -> Result<(), Failure> {
    let mut session = Session::open(context, roster)?;
    while context.check_cancelled().is_ok() && session.update()? {
        if session.members.is_empty() {
            context.sleep(WAIT_FOR_MEMBERS);
            continue;
        }
        let outcome = CommitLoop::new(context, &mut session).run();
        session.keep_clock_guards();
        outcome?;
    }
    Ok(())
}
