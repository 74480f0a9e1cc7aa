//! The connections of all the process's listeners, which share one limit.
//!
//! Each connection takes a file, and the log, the Sinks and the tokens need files too. At the limit, a new connection
//! takes the place of the one that has been idle for longest, so those that send nothing keep nobody out.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// Bounds the memory, where the process may open more files than this.
const MAX_CONNECTIONS: u64 = 12_000;
const MIN_RESERVED_FILES: u64 = 64;
/// What a process may open, unless the system says otherwise.
const USUAL_FILES: u64 = 1_024;
/// The time that a client has to begin its request, however many others wait.
const IDLE_GRACE: Duration = Duration::from_secs(1);
/// Longer than a request waits for the log, so only a long poll, a stream or a slow client is ever cut off.
const BUSY_GRACE: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

static CONNECTIONS: LazyLock<Connections> = LazyLock::new(Connections::within_file_limit);

struct Connections {
    limit: usize,
    free: Semaphore,
    open: Mutex<HashMap<u64, Arc<Activity>>>,
    next_id: AtomicU64,
    warning: Once,
}

struct Activity {
    state: Mutex<State>,
    evicted: Notify,
}

#[derive(Clone, Copy)]
struct State {
    /// Those that have been read, and whose answer has not been written whole.
    requests: usize,
    since: Instant,
}

/// A connection's place among the open ones. Dropping it frees the place.
pub(crate) struct Slot {
    id: u64,
    activity: Arc<Activity>,
    _permit: SemaphorePermit<'static>,
}

/// Marks a connection as busy for as long as it lives.
pub(crate) struct Busy(Arc<Activity>);

impl Connections {
    fn within_file_limit() -> Self {
        // systemd's soft limit of 1,024 is for programs that use `select`, and others are meant to raise it.
        let files = rlimit::increase_nofile_limit(2 * MAX_CONNECTIONS).unwrap_or(USUAL_FILES);
        let reserved = (files / 4).max(MIN_RESERVED_FILES).min(files / 2);
        let limit = (files - reserved).min(MAX_CONNECTIONS) as usize;
        let (open, next_id) = Default::default();
        Self { limit, free: Semaphore::new(limit), open, next_id, warning: Once::new() }
    }

    /// Closes the connection that is least likely to be missed, unless each is still within its grace.
    fn evict_one(&self) {
        let mut open = self.open.lock();
        let states = Vec::from_iter(open.iter().map(|(id, activity)| (*id, *activity.state.lock())));
        let idle = states.iter().filter(|(_, state)| state.requests == 0).count();
        let oldest = |is_idle: bool, grace: Duration| {
            let alike = states.iter().filter(|(_, state)| (state.requests == 0) == is_idle);
            alike.min_by_key(|(_, state)| state.since).filter(|(_, state)| state.since.elapsed() > grace)
        };
        // While many are idle, one of those will soon be past its grace.
        let may_end_a_request = idle < self.limit / 4;
        let chosen = oldest(true, IDLE_GRACE).or(oldest(false, BUSY_GRACE).filter(|_| may_end_a_request));
        if let Some(activity) = chosen.and_then(|(id, _)| open.remove(id)) {
            activity.evicted.notify_one();
        }
    }
}

impl Slot {
    /// Waits for a place, and makes one if there is none.
    pub(crate) async fn take() -> Self {
        let connections = &*CONNECTIONS;
        let permit = loop {
            if let Ok(permit) = connections.free.try_acquire() {
                break permit;
            }
            connections.warning.call_once(|| {
                tracing::warn!(
                    limit = connections.limit,
                    "as many connections are open as the process can hold, so new ones replace the longest idle"
                );
            });
            connections.evict_one();
            if let Ok(Ok(permit)) = timeout(LOOK_AGAIN, connections.free.acquire()).await {
                break permit;
            }
        };
        let state = Mutex::new(State { requests: 0, since: Instant::now() });
        let activity = Arc::new(Activity { state, evicted: Notify::new() });
        let id = connections.next_id.fetch_add(1, Ordering::Relaxed);
        connections.open.lock().insert(id, activity.clone());
        Self { id, activity, _permit: permit }
    }

    /// Returns once the connection has to make way for another.
    pub(crate) async fn evicted(&self) {
        self.activity.evicted.notified().await;
    }

    pub(crate) fn busy(&self) -> Busy {
        let mut state = self.activity.state.lock();
        *state = State { requests: state.requests + 1, since: Instant::now() };
        Busy(self.activity.clone())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        CONNECTIONS.open.lock().remove(&self.id);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        *state = State { requests: state.requests - 1, since: Instant::now() };
    }
}
