use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use swale_crds::windowed_average::{Emit, Parameters, Time};
use swale_events::{Measurement, Name, Notice, Reason, Timestamp, WindowResult};

use super::corrections::Corrections;
use super::hopping::Hopping;
use super::latest::{Latest, Summary};
use crate::key::Key;
use crate::output::Outbox;
use crate::readings::Selection;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Clock, Context, Logic, Timer, Timers};

pub(crate) struct WindowedAverage {
    parameters: Parameters,
    parameters_json: Box<RawValue>,
    selection: Selection,
    windows: Hopping,
    keys: Table<Key, Progress>,
    latest: Latest,
    corrections: Corrections,
}

/// How far one key's windows have got. They close in order, so two numbers say it all.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// Earlier windows can no longer change. From here up to `open_from` they can be corrected.
    live_from: i64,
    open_from: i64,
    /// The receive time at which window `open_from` closes; none while it starts after the newest reading.
    closes_at: Option<Timestamp>,
    /// Of the newest reading.
    unit: Option<Name>,
}

impl Progress {
    fn timer(&self, key: &Key) -> Option<Timer> {
        self.closes_at.map(|due| Timer { due, key: key.clone(), window: self.open_from })
    }
}

impl WindowedAverage {
    pub(crate) fn new(parameters: &Parameters) -> Self {
        let windows = Hopping { size: parameters.window.size.millis(), hop: parameters.window.hop.millis() };
        Self {
            parameters: parameters.clone(),
            parameters_json: to_raw_value(parameters).expect("parameters have text keys"),
            selection: Selection::new(&parameters.filter),
            windows,
            keys: Table::new(Tag::Windows),
            latest: Latest::new(windows),
            corrections: Corrections::new(),
        }
    }

    fn grace(&self) -> i64 {
        self.parameters.window.grace.millis()
    }

    /// Brings a key's windows up to its clock: ends lateness, closes windows, and works out when the next closes.
    fn advance(&mut self, key: &Key, progress: &mut Progress, clock: Clock, out: &mut Outbox<'_>) {
        let (windows, grace) = (self.windows, self.grace());
        // A window that starts after the newest reading stays open, so that an outage's backlog is on time.
        let unreached = windows.first_after(clock.newest);
        let open_from =
            windows.first_holding(clock.at(out.now) - grace).min(unreached).max(progress.open_from);
        let live_from = match (self.parameters.emit, self.parameters.window.lateness.millis()) {
            (Emit::OnClose, lateness @ 1..) => windows.first_holding(clock.newest - grace - lateness),
            _ => open_from,
        };
        if self.parameters.emit == Emit::OnClose {
            self.close(key, progress, open_from, out);
        }
        if live_from > progress.live_from {
            let summary = |window| self.latest.summary(key, windows.window(window));
            self.corrections.expire(key, progress.live_from..live_from, summary);
            self.latest.drop_before(key, windows.window(live_from).start);
        }
        (progress.live_from, progress.open_from) = (live_from, open_from);
        progress.closes_at =
            (open_from < unreached).then(|| clock.reaches(windows.window(open_from).end + grace));
    }

    /// Gives a result or a notice for each open window before `until` that holds anything.
    fn close(&self, key: &Key, progress: &Progress, until: i64, out: &mut Outbox<'_>) {
        let mut number = progress.open_from;
        while number < until {
            let window = self.windows.window(number);
            let summary = self.latest.summary(key, window);
            if summary.nodes == 0 {
                // The clock may have jumped years.
                let next = self.latest.first_from(key, window.end);
                number = next.map_or(until, |time| self.windows.first_holding(time));
                continue;
            }
            if !self.report(key, progress, (number, window.end), &summary, 0, out) {
                let notice = Notice {
                    reason: Reason::QuorumNotMet,
                    node_id: key.node.as_deref(),
                    node_group_id: key.group.as_deref(),
                    window,
                    contributing_nodes: summary.nodes,
                    minimum_nodes: self.parameters.minimum_nodes,
                    source: &out.sender.source,
                    microservice_id: &out.sender.microservice_id,
                    received_at: out.now,
                };
                out.notify(notice.reason, key.group.as_deref(), &notice);
            }
            number += 1;
        }
    }

    /// Gives a window's value as of a timestamp, if the quorum is met, and says whether it was.
    fn report(
        &self,
        key: &Key,
        progress: &Progress,
        (window, timestamp): (i64, Timestamp),
        summary: &Summary,
        revision: u32,
        out: &mut Outbox<'_>,
    ) -> bool {
        if summary.nodes < self.parameters.minimum_nodes {
            return false;
        }
        let readings = summary.readings();
        let result = WindowResult {
            name: &self.parameters.quantity,
            value: summary.mean,
            unit: progress.unit.as_deref(),
            node_id: key.node.as_deref(),
            node_group_id: key.group.as_deref(),
            timestamp,
            received_at: out.now,
            source: &out.sender.source,
            microservice_id: &out.sender.microservice_id,
            window: self.windows.window(window),
            contributing_nodes: summary.nodes,
            revision,
            readings: readings.as_deref(),
            parameters: &self.parameters_json,
        };
        out.send(0, key.group.as_deref(), &result);
        true
    }

    fn correct(&mut self, key: &Key, progress: &Progress, number: i64, out: &mut Outbox<'_>) {
        let Some(correction) = self.corrections.take(key, number) else { return };
        let window = self.windows.window(number);
        let summary = correction.last_contents.unwrap_or_else(|| self.latest.summary(key, window));
        let revision = correction.revision + 1;
        if self.report(key, progress, (number, window.end), &summary, revision, out)
            && number >= progress.live_from
        {
            self.corrections.keep(key, number, revision);
        }
    }

    /// Stores a key's progress, and moves its timer to match.
    fn store(&mut self, key: &Key, progress: Progress, timers: &mut Timers) {
        let before = self.keys.get(key);
        if before != Some(&progress) {
            before.and_then(|before| before.timer(key)).map(|timer| timers.remove(&timer));
            timers.extend(progress.timer(key));
            self.keys.insert(key, progress);
        }
    }
}

impl Logic for WindowedAverage {
    type Input = Measurement;

    fn decode(&self, payload: &[u8], _: Timestamp) -> Result<Option<Arrival<Measurement>>, String> {
        let arrival = |input: Measurement| Arrival {
            received_at: input.received_at,
            timestamp: input.timestamp,
            input,
        };
        Ok(self.selection.decode(payload)?.map(arrival))
    }

    fn receive(&mut self, reading: Measurement, payload: &[u8], context: &mut Context<'_>) {
        let time = match self.parameters.window.time {
            Time::Event => reading.timestamp,
            Time::Ingestion => reading.received_at,
        };
        let node = Key { group: reading.node_group_id, node: reading.node_id };
        let key = node.under(self.parameters.group_by);
        let clock = context.observe(&key, time);
        let out = &mut context.out;
        let mut progress = self.keys.get(&key).cloned().unwrap_or_else(|| {
            let open_from = self.windows.first_holding(time - self.grace());
            Progress { live_from: open_from, open_from, closes_at: None, unit: None }
        });
        self.advance(&key, &mut progress, clock, out);
        if time == clock.newest {
            progress.unit = reading.unit;
        }

        let first = self.windows.first_holding(time).max(progress.live_from);
        if first < self.windows.first_after(time) {
            if let Some(until) = self.latest.insert(&node, time, reading.value, progress.live_from) {
                let changed = first..until.min(progress.open_from);
                self.corrections.schedule(&key, changed, out.now + self.grace(), context.timers);
            }
            if self.parameters.emit == Emit::OnReading {
                let summary = self.latest.summary(&key, self.windows.window(first));
                self.report(&key, &progress, (first, time), &summary, 0, out);
            }
            // Where a node is a key, the task keeps to the limit.
            if key != node {
                out.count(Reason::Forgotten, self.latest.forget_idlest());
            }
        } else {
            let message = format!(
                "every window that holds {time} had closed by {}; raise the window's grace or lateness",
                out.now
            );
            out.reject(Reason::Late, &message, node.group.as_deref(), payload);
        }
        self.store(&key, progress, context.timers);
    }

    fn wake(&mut self, Timer { key, window, .. }: &Timer, context: &mut Context<'_>) {
        let (Some(mut progress), Some(clock)) = (self.keys.get(key).cloned(), context.clock(key)) else {
            return;
        };
        if *window < progress.open_from {
            self.correct(key, &progress, *window, &mut context.out);
        } else {
            self.advance(key, &mut progress, clock, &mut context.out);
            self.store(key, progress, context.timers);
        }
    }

    fn forget(&mut self, key: &Key, timers: &mut Timers) {
        self.keys.remove(key).and_then(|progress| progress.timer(key)).map(|timer| timers.remove(&timer));
        self.corrections.forget(key, timers);
        self.latest.drop_before(key, Timestamp::MAX);
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![&mut self.keys, &mut self.latest, self.corrections.state()]
    }

    fn resume(&mut self, timers: &mut Timers) {
        timers.extend(self.keys.iter().filter_map(|(key, progress)| progress.timer(key)));
        self.corrections.resume(timers);
    }
}
