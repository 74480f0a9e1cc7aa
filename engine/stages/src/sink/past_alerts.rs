//! Gathers the episodes that late readings have brought to light, to tell a person of each rule's in one summary.
//!
//! They never become alarms, so they are neither repeated nor escalated, and leave a live alarm of their key alone.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_events::{Alert, AlertState, Name, Timestamp};

use super::messages::{AsJson, MAX_DATED, MAX_KEYS};
use super::picker::severity;
use crate::Event;
use crate::key::Key;
use crate::output::Outbox;
use crate::state::{Stored, Table, Tag};

/// A summary waits until its rule has had no more episodes for so long.
const QUIET_MILLIS: i64 = 10_000;
/// Episodes that are older than a day may be of an import, whose alerts come in bursts up to half a minute apart.
const IMPORT_AGE_MILLIS: i64 = 86_400_000;
const IMPORT_QUIET_MILLIS: i64 = 45_000;
const MAX_GATHERING_MILLIS: i64 = 900_000;
/// Of the lines of one summary, which must fit a record.
const MAX_LINE_BYTES: usize = 200_000;

/// One rule's episodes that nobody has been told of.
#[derive(Serialize, Deserialize)]
struct Untold {
    /// The first of the most severe, with the earliest `since` and the latest `timestamp`. It has a node, a group and a
    /// check only as far as all have the same.
    alert: Alert,
    count: usize,
    lines: Vec<String>,
    keys: BTreeSet<String>,
    /// By ID, the message of each Firing whose Resolved has yet to come.
    firing: BTreeMap<Name, String>,
    /// The receive times of the first alert and of the last.
    first: Timestamp,
    last: Timestamp,
}

pub(super) struct PastAlerts {
    /// By rule.
    untold: Table<Name, AsJson<Untold>>,
}

impl Untold {
    fn add(&mut self, alert: &Alert) {
        if alert.state == AlertState::Firing {
            if self.firing.len() < MAX_KEYS {
                self.firing.insert(alert.id.clone(), alert.message.clone());
            }
            return;
        }
        let message = self.firing.remove(&alert.id).unwrap_or_else(|| alert.message.clone());
        if self.lines.len() < MAX_KEYS && self.lines.iter().map(String::len).sum::<usize>() < MAX_LINE_BYTES {
            self.lines.push(match alert.state {
                AlertState::Occurred => format!("{message}, at {}", alert.timestamp),
                _ => format!("{message}, from {} until {}", alert.since, alert.timestamp),
            });
            self.keys.insert(Key { group: alert.node_group_id.clone(), node: alert.node_id.clone() }.path());
        }
        let known = &self.alert;
        let shared = |own: &Option<Name>, other: &Option<Name>| own.clone().filter(|_| own == other);
        let is_worst = self.count == 0 || severity(alert) > severity(known);
        self.alert = Alert {
            node_group_id: shared(&known.node_group_id, &alert.node_group_id),
            node_id: shared(&known.node_id, &alert.node_id)
                .filter(|_| known.node_group_id == alert.node_group_id),
            check: shared(&known.check, &alert.check),
            since: known.since.min(alert.since),
            timestamp: known.timestamp.max(alert.timestamp),
            ..if is_worst { alert } else { known }.clone()
        };
        self.count += 1;
    }

    fn due(&self) -> Timestamp {
        let may_be_import = self.last - self.alert.since > IMPORT_AGE_MILLIS;
        let quiet = if may_be_import { IMPORT_QUIET_MILLIS } else { QUIET_MILLIS };
        (self.last + quiet).min(self.first + MAX_GATHERING_MILLIS)
    }

    fn summary(self, out: &Outbox<'_>) -> Rc<Event> {
        let Self { mut alert, count, lines, keys, .. } = self;
        let dated = &lines[..lines.len().min(MAX_DATED)];
        let what = if count == 1 { "an alert".into() } else { format!("{count} alerts") };
        alert.message =
            format!("Late readings show {what} of {} in the past: {}", alert.source, dated.join("; "));
        if count > dated.len() {
            alert.message += &format!("; and {} more, until {}", count - dated.len(), alert.timestamp);
        }
        if count > 1 {
            (alert.id, alert.peak) = (out.id(&(&alert.id, count, alert.timestamp)), None);
        }
        let mut event = json!(alert);
        (event["count"], event["keys"], event["missed"]) = (json!(count), json!(keys), json!(lines));
        Event::encoded(&event)
    }
}

impl PastAlerts {
    pub(super) fn new() -> Self {
        Self { untold: Table::new(Tag::PastAlerts) }
    }

    /// `now` is its receive time.
    pub(super) fn add(&mut self, alert: &Alert, now: Timestamp) {
        let AsJson(untold) = self.untold.edit(&Name::from(&alert.source), || {
            AsJson(Untold {
                alert: alert.clone(),
                count: 0,
                lines: Vec::new(),
                keys: BTreeSet::new(),
                firing: BTreeMap::new(),
                first: now,
                last: now,
            })
        });
        untold.last = now;
        untold.add(alert);
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.untold.values().map(|AsJson(untold)| untold.due()).min()
    }

    /// The summaries that are due.
    pub(super) fn take_due(&mut self, out: &Outbox<'_>) -> Vec<Rc<Event>> {
        let rules = self.untold.keys_where(|_, AsJson(untold)| untold.due() <= out.now);
        let due = rules.iter().filter_map(|rule| self.untold.remove(rule));
        due.filter(|AsJson(untold)| untold.count > 0).map(|AsJson(untold)| untold.summary(out)).collect()
    }

    /// A clock that was far ahead has gone back to `now`.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.untold.edit_all(|AsJson(untold)| untold.first = untold.first.min(now));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.untold
    }
}
