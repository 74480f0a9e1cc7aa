//! A thread for each Report whose task this process has.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use swale_crds::{ResourceId, Stage};
use swale_events::{Timestamp, topics};
use swale_log::{Clock, Isolation, Record, SystemClock};
use swale_service::Stop;

use crate::health::{self, Trouble};
use crate::mail::{self, Post};
use crate::maker::Maker;
use crate::reporter::Reporter;
use crate::schedule::Schedule;
use crate::{Environment, Error, index};

const RETRY_AFTER: Duration = Duration::from_secs(3);
/// How long a stop waits, so that a mail which is on its way is noted as sent.
const TIME_TO_FINISH: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Dropping it ends the threads.
pub struct Reporters {
    environment: Environment,
    post: Arc<Post>,
    workers: BTreeMap<ResourceId, Worker>,
}

struct Worker {
    stage: Stage,
    stop: Stop,
    thread: JoinHandle<()>,
}

impl Reporters {
    /// `secrets` has a folder for each Secret.
    pub fn new(environment: Environment, secrets: PathBuf) -> Self {
        Self { environment, post: mail::by_smtp(secrets), workers: BTreeMap::new() }
    }

    /// Has the Reports among `stages` run, and no others. It never waits, so call it a few times a second.
    pub fn tend<'a>(&mut self, stages: impl Iterator<Item = &'a Stage>) {
        let wanted = Vec::from_iter(stages.filter(|stage| stage.parameters.report().is_some()));
        for worker in self.workers.values().filter(|worker| !wanted.contains(&&worker.stage)) {
            worker.stop.cancel();
            worker.thread.thread().unpark();
        }
        // A data folder fences no writer, so an edited Report starts only once its old thread has ended.
        self.workers.retain(|_, worker| !worker.thread.is_finished());
        for stage in wanted {
            if self.workers.contains_key(&stage.id) {
                continue;
            }
            let stop = Stop::new();
            let (environment, its_stage, post, its_stop) =
                (self.environment.clone(), stage.clone(), self.post.clone(), stop.clone());
            match thread::Builder::new()
                .name("reporter".into())
                .spawn(move || supervise(&environment, &its_stage, &post, &its_stop))
            {
                Ok(thread) => {
                    _ = self.workers.insert(stage.id.clone(), Worker { stage: stage.clone(), stop, thread })
                }
                Err(error) => tracing::warn!(%error, "can't start a thread for {}", stage.id),
            }
        }
    }
}

impl Drop for Reporters {
    fn drop(&mut self) {
        SystemClock.wait_until(TIME_TO_FINISH, LOOK_EVERY, &mut || {
            self.tend([].into_iter());
            self.workers.is_empty()
        });
    }
}

/// After a failure memory may be ahead of the log, so each session reads the index anew.
fn supervise(environment: &Environment, stage: &Stage, post: &Arc<Post>, stop: &Stop) {
    let _entered = tracing::error_span!("", "{}", stage.id).entered();
    let Some(schedule) = stage.parameters.report().map(Schedule::new) else { return };
    let session = |trouble: &mut Option<Trouble>| -> Result<(), Error> {
        let maker = Maker::new(environment, stage, stop.clone())?;
        let mut reporter = open(maker, post.clone(), Timestamp::now())?;
        while !stop.is_cancelled() {
            reporter.step(Timestamp::now())?;
            *trouble = None;
            pause(stop, Duration::from_millis(schedule.step().unsigned_abs()));
        }
        Ok(())
    };
    // The start of the trouble that was last told of.
    let (mut trouble, mut told) = (None, None);
    while let Err(error) = session(&mut trouble)
        && !stop.is_cancelled()
    {
        let now = Timestamp::now();
        trouble = Trouble::after(trouble, Some(format!("can't store its reports: {error}")), now);
        if let Some(trouble) = trouble.as_ref().filter(|trouble| now - trouble.since >= schedule.patience())
            && told.replace(trouble.since) != Some(trouble.since)
        {
            // No transaction can be had. The next session finds the alert, and resolves it.
            environment.log.send(Record::of_health_alert(&trouble.firing(stage, 0, now)));
        }
        pause(stop, RETRY_AFTER);
    }
}

/// Whoever cancels `stop` unparks the thread.
fn pause(stop: &Stop, length: Duration) {
    if !stop.is_cancelled() {
        thread::park_timeout(length);
    }
}

pub(crate) fn open(maker: Maker, post: Arc<Post>, now: Timestamp) -> Result<Reporter, Error> {
    let (log, stage) = (&maker.environment.log, &maker.stage);
    let prefix = stage.topic_prefix();
    let written =
        [topics::REPORTS_INDEX, topics::REPORTS_PAGES, topics::REPORTS_WORKBOOKS, topics::HEALTH_ALERTS]
            .map(|topic| [prefix, topic].concat());
    let id = format!("{}reports", stage.transactional_id_prefix());
    let producer = log.open(&id, &written.each_ref().map(|topic| (topic.as_str(), 0)), Box::new(|| {}))?;

    // A transaction that another Report has left open hides the commits after it, and a hidden one may say "sent".
    let (scanner, topic) = (log.scanner()?, index::topic(prefix));
    let end = scanner.extent(&topic, 0, Isolation::Uncommitted)?.end;
    while scanner.extent(&topic, 0, Isolation::Committed)?.end < end {
        maker.check_stop()?;
        pause(&maker.stop, 10 * LOOK_EVERY);
    }
    let index = index::read(&*scanner, prefix, &stage.id.name)?;
    let firing = health::recall(&**log, &*scanner, stage)?;
    Ok(Reporter::new(Arc::new(maker), post, producer, index, firing, now))
}
