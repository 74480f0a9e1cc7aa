//! Standard error, for which a server never waits: its reader may be a pager, a paused terminal or a stalled journal.
//!
//! A command writes straight to it, in order with its other output. Once a server has called [`queue_stderr`], lines go
//! to a bounded queue, and one thread of their own waits for the reader.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;
use std::{mem, panic, thread};

use parking_lot::{Condvar, Mutex};

const MAX_QUEUED_BYTES: usize = 4 << 20;
/// A reader that takes nothing for this long is not waited for at the end.
const STALLED_AFTER: Duration = Duration::from_secs(3);

static QUEUE: Queue = Queue::new();
static IS_QUEUED: OnceLock<bool> = OnceLock::new();

/// Each write is to be whole lines. It never fails, since nobody could be told.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if IS_QUEUED.get() == Some(&true) {
            QUEUE.push(lines);
        } else {
            let _ = io::stderr().write_all(lines);
        }
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// From now on no write to [`Stderr`] waits. The process must call [`drain_stderr`] before it ends.
pub fn queue_stderr() {
    IS_QUEUED.get_or_init(|| {
        panic::set_hook(Box::new(report_panic));
        let write = || {
            loop {
                let dropped = QUEUE.write_next(&mut io::stderr());
                if dropped > 0 {
                    tracing::warn!("{dropped} lines were dropped, because standard error wasn't being read");
                }
            }
        };
        thread::Builder::new().name("standard error".into()).spawn(write).is_ok()
    });
}

/// Returns once all that is queued has been written, or the reader has stalled.
pub fn drain_stderr() {
    QUEUE.drain(STALLED_AFTER);
}

/// The standard hook would wait for the reader.
fn report_panic(panic: &panic::PanicHookInfo<'_>) {
    let mut report = format!("thread '{}' {panic}\n", thread::current().name().unwrap_or("<unnamed>"));
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        report += &backtrace.to_string();
    }
    let _ = Stderr.write_all(report.as_bytes());
}

struct Queue {
    state: Mutex<State>,
    added: Condvar,
    written: Condvar,
}

struct State {
    lines: VecDeque<Box<[u8]>>,
    bytes: usize,
    dropped: usize,
    /// Whether a line has left the queue, and the writer has not come back for the next.
    is_writing: bool,
}

impl Queue {
    const fn new() -> Self {
        let state = State { lines: VecDeque::new(), bytes: 0, dropped: 0, is_writing: false };
        Self { state: Mutex::new(state), added: Condvar::new(), written: Condvar::new() }
    }

    /// The oldest lines make way, since the last ones say why a process has ended.
    fn push(&self, line: &[u8]) {
        let mut state = self.state.lock();
        while state.bytes + line.len() > MAX_QUEUED_BYTES
            && let Some(oldest) = state.lines.pop_front()
        {
            state.bytes -= oldest.len();
            state.dropped += 1;
        }
        state.bytes += line.len();
        state.lines.push_back(line.into());
        self.added.notify_one();
    }

    /// Waits for a line, and writes it. Once the reader has caught up, it gives the number of lines that were dropped.
    fn write_next(&self, out: &mut impl Write) -> usize {
        let mut state = self.state.lock();
        state.is_writing = false;
        self.written.notify_all();
        self.added.wait_while(&mut state, |state| state.lines.is_empty());
        let line = state.lines.pop_front().unwrap_or_default();
        state.bytes -= line.len();
        state.is_writing = true;
        let dropped = if state.lines.is_empty() { mem::take(&mut state.dropped) } else { 0 };
        drop(state);
        let _ = out.write_all(&line);
        dropped
    }

    fn drain(&self, patience: Duration) {
        let mut state = self.state.lock();
        while state.is_writing || !state.lines.is_empty() {
            if self.written.wait_for(&mut state, patience).timed_out() {
                return;
            }
        }
    }
}

#[test]
fn a_full_queue_drops_its_oldest_lines_and_counts_them() {
    let queue = Queue::new();
    (0..6).for_each(|nth| queue.push(&vec![nth; MAX_QUEUED_BYTES / 4]));
    queue.drain(Duration::ZERO);
    let mut written = Vec::new();
    let dropped = [(); 4].map(|()| queue.write_next(&mut written));
    written.dedup();
    assert_eq!((written, dropped), (vec![2, 3, 4, 5], [0, 0, 0, 2]));
}
