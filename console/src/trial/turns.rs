//! Keeps trials from slowing the site: they run one at a time, at a low priority, and only while somebody waits for them.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use swale_log::{Log, LogError, Lookback};
use swale_service::Stop;
use tokio::sync::{Mutex, oneshot};

use super::{Refusal, Replay, Trial, TrialOutcome, Watchdog};

/// A trial waits so long for its turn, since the one before may be one that its own asker has just given up.
const WAIT_FOR_TURN: Duration = Duration::from_secs(2);

/// What the program has handed the console for trials.
#[derive(Default)]
pub(crate) struct Trials {
    pub(crate) replay: OnceLock<Replay>,
    /// What a recording has in place of a log.
    pub(crate) kept: OnceLock<Arc<dyn Lookback>>,
    /// Whoever holds it may run a trial.
    turn: Arc<Mutex<()>>,
}

impl Trials {
    /// Dropping the future cancels the trial. The server does so when the asker's connection closes.
    pub(crate) async fn run(
        &self,
        trial: Trial,
        log: Option<Arc<dyn Log>>,
        stop: &Stop,
    ) -> Result<TrialOutcome, Refusal> {
        let replay = *self.replay.get().ok_or_else(|| Refusal::Failed("it has no engine".into()))?;
        let turn = tokio::time::timeout(WAIT_FOR_TURN, self.turn.clone().lock_owned()).await;
        let turn = turn.map_err(|_| Refusal::Busy)?;
        let (kept, cancel) = (self.kept.get().cloned(), stop.child_token());
        let _cancel_on_drop = cancel.clone().drop_guard();
        let (sender, receiver) = oneshot::channel();
        let work = move || {
            let _turn = turn;
            lower_priority();
            // The answer goes out before the log is closed, which takes Kafka's client a moment.
            match lookback(kept, log) {
                Ok(log) => drop(sender.send(trial.run(&*log, replay, &Watchdog::new(cancel)))),
                Err(error) => drop(sender.send(Err(error.into()))),
            }
        };
        // A thread can't raise its priority again, so none of a pool will do.
        let spawned = thread::Builder::new().name("trial".into()).spawn(work);
        spawned.map_err(|error| Refusal::Failed(error.to_string()))?;
        receiver.await.map_err(|_| Refusal::Failed("its thread has stopped".into()))?
    }
}

fn lookback(
    kept: Option<Arc<dyn Lookback>>,
    log: Option<Arc<dyn Log>>,
) -> Result<Arc<dyn Lookback>, LogError> {
    match (kept, log) {
        (Some(kept), _) => Ok(kept),
        (None, Some(log)) => log.lookback(),
        (None, None) => Err(LogError::Unusable("the recording was not kept".into())),
    }
}

/// Only Linux gives a thread a priority of its own. It is not the lowest, since a trial holds a data folder's lock now
/// and then, and the site would wait while it starved.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::warn!(%error, "a trial runs at the site's own priority");
    }
}
