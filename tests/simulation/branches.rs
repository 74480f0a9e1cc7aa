//! Counts the rare branches that the faults are meant to reach. The runtime's are known by what it logs there, or by the
//! dead letter that it writes.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use swale_log::simulated::{Incident, Process};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Each branch, and a part of what is logged there.
const LOGGED: [(&str, &str); 10] = [
    ("a job fails", "can't compute stale results again"),
    ("a stage goes on without its job", "goes on while its job runs"),
    ("a task starts again", "will start again from its last commit"),
    ("a pool gives a resource up", "gave up the resource"),
    ("a stale pool is refused a resource", "has been claimed by"),
    ("a task marks its own state", "left the last commit unmarked"),
    ("an edit replaces a task", "an edit has replaced the task"),
    ("receive time goes back", "receive time goes back"),
    ("a delivery is tried again", "can't write to the store"),
    ("a task is stopped while it restores", "broke off"),
];

/// Each branch, and a part of its dead letter.
pub(crate) const REPORTED: [(&str, &str); 4] = [
    ("an input's tail is lost", "They were read up to"),
    ("an output's tail is lost", "They were written up to"),
    ("lost state is computed again", "is computed again"),
    ("a record from the future is refused", "is from a server's clock that was far ahead"),
];

/// Those that the cluster and the checks count.
const SEEN: [&str; 6] = [
    "a result is corrected",
    "a past episode is found",
    "a leftover pod gives way",
    "an alarm is delivered twice",
    "maxOn rests a device",
    "silence rests a device",
];

const INCIDENTS: [Incident; 11] = [
    Incident::FencedWriterRefused,
    Incident::OpenTransactionFenced,
    Incident::TransactionTimedOut,
    Incident::CommitUnanswered,
    Incident::MarkerSkipped,
    Incident::MarkerRepaired,
    Incident::ConsumerTruncated,
    Incident::BacklogRead,
    Incident::MemberExpired,
    Incident::PartitionRevoked,
    Incident::LocalCommitLost,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Branch {
    Runtime(&'static str),
    Log(Incident),
}

pub(crate) fn all() -> impl Iterator<Item = Branch> {
    let named = LOGGED.into_iter().chain(REPORTED).map(|(name, _)| name).chain(SEEN);
    named.map(Branch::Runtime).chain(INCIDENTS.map(Branch::Log))
}

/// It is the subscriber of all that a run logs.
#[derive(Clone)]
pub(crate) struct Branches {
    pub(crate) counts: Arc<Mutex<BTreeMap<Branch, u64>>>,
    /// Whose clock dates the lines, if they are to be printed.
    printer: Option<Process>,
}

impl Branches {
    pub(crate) fn new(printer: Option<Process>) -> Self {
        Self { counts: Arc::default(), printer }
    }

    pub(crate) fn prints(&self) -> bool {
        self.printer.is_some()
    }

    pub(crate) fn count(&self, name: &'static str) {
        *self.counts.lock().entry(Branch::Runtime(name)).or_default() += 1;
    }
}

impl Subscriber for Branches {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => write!(line, "{value:?}").unwrap(),
            name if self.printer.is_some() || name == "error" => write!(line, " {name}={value:?}").unwrap(),
            _ => {}
        });
        if let Some(printer) = &self.printer {
            println!("{} {:5} {line}", printer.true_time(), event.metadata().level());
        }
        let has_failed = *event.metadata().level() == Level::ERROR && line.starts_with("the task has failed");
        assert!(!has_failed, "{line}");
        LOGGED.iter().filter(|(_, part)| line.contains(part)).for_each(|(name, _)| self.count(name));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
