//! The live stage's side of a job: hands it out, and then writes what has come of it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use swale_crds::{Identity, Kind, Stage};
use swale_events::{Alert, Measurement, Reason, Timestamp, Window};

use super::job::{Action, Job, Recomputed, TOO_LATE, Work};
use super::kind::Settles;
use super::marks::{Marks, Stale};
use super::rerun::{Rerun, Snapshot};
use super::results::Correction;
use super::scope::Request;
use super::values::served_by;
use crate::Event;
use crate::event::{FromEvent, Origin};
use crate::key::Key;
use crate::output::Port;
use crate::state::{Stored, Table, Tag};
use crate::task::Context;

/// A job has a rerun in memory for each of its keys.
const MAX_KEYS: usize = if cfg!(test) { 3 } else { 1_024 };
/// So many live values are kept while a job runs. Past that its state is of no use, and another job takes its place.
const MAX_MEANWHILE: usize = 100_000;
/// So many milliseconds after an edit, the stages before this one have mostly given their histories.
const SWEEP_AFTER: i64 = 5_000;
const ACTIONS_A_STEP: usize = 8;

/// That a task has outputs to compute again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settling {
    /// The receive time of the oldest late value or correction that it has yet to settle.
    pub since: Timestamp,
    /// How much of the work is done, from 0 to 1.
    pub share: f64,
}

pub(crate) struct Settler {
    /// None unless somebody runs its jobs.
    stage: Option<Arc<Stage>>,
    /// The microservice ID under which the stage's history was last surveyed, and from when.
    surveyed: Table<(), (String, Option<Timestamp>)>,
    is_survey_due: bool,
    /// While the stage's topic is to be swept: the receive time from which that is due, and the timestamp to go on from.
    sweep: Table<(), (Timestamp, Timestamp)>,
    /// Before this timestamp the readings are gone, so the results from before an edit stay.
    pub(crate) whole_from: Timestamp,
    phase: Phase,
    /// Whether the live stage waits for the job, and so gives what a replay would.
    is_holding: bool,
    /// The length of the spans that jobs have dealt with since none was stale.
    finished: f64,
}

enum Phase {
    Idle,
    /// A job is to be taken.
    Wanted,
    Taken(Box<Taken>),
}

#[derive(Default)]
struct Taken {
    is_survey: bool,
    keys: BTreeMap<Key, Watched>,
    /// How many values the keys have had since.
    meanwhile: usize,
    done: Arc<AtomicU32>,
    /// What is still to be done, once the job has run.
    actions: Option<VecDeque<Action>>,
    left: Vec<(Key, Stale, Option<Timestamp>)>,
    swept_until: Option<Timestamp>,
}

/// One of a job's keys.
struct Watched {
    stale: Stale,
    /// When the job was taken: the key's frontier, and the time after which the live state held its values.
    frontier: Timestamp,
    head: Timestamp,
    /// The values that have come in time since then, each with its input and its lag.
    values: Vec<(usize, Rc<Event>, i64)>,
}

impl Settler {
    pub(crate) fn new() -> Self {
        let surveyed = Table::new(Tag::Surveyed);
        Self {
            stage: None,
            surveyed,
            is_survey_due: false,
            sweep: Table::new(Tag::Sweep),
            whole_from: Timestamp::MIN,
            phase: Phase::Idle,
            is_holding: false,
            finished: 0.0,
        }
    }

    pub(crate) fn serve(&mut self, stage: &Stage) {
        self.stage = Some(Arc::new(stage.clone()));
        self.resume();
    }

    pub(crate) fn resume(&mut self) {
        self.is_survey_due = self.stage.as_ref().is_some_and(|stage| {
            stage.history_from.is_some()
                && self
                    .surveyed
                    .get(&())
                    .is_none_or(|(id, from)| **id != *stage.microservice_id || stage.history_from < *from)
        });
        // If the edit is undone before its survey is over, the results in between must still be computed again.
        if self.is_survey_due {
            self.surveyed.remove(&());
        }
    }

    pub(crate) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.surveyed, &mut self.sweep]
    }

    /// False for nearly every step. A job's spans stay marked until it is finished.
    #[inline]
    pub(crate) fn has_work(&self, marks: &Marks) -> bool {
        (self.is_survey_due || !self.sweep.is_empty() || marks.due().is_some()) && self.stage.is_some()
    }

    /// The receive time from which it should be woken.
    pub(crate) fn due(&self, marks: &Marks) -> Option<Timestamp> {
        let due = match self.is_survey_due {
            true => Some(Timestamp::MIN),
            false => marks.due().into_iter().chain(self.sweep_due()).min(),
        };
        due.filter(|_| self.stage.is_some() && matches!(self.phase, Phase::Idle))
    }

    /// The receive time from which a sweep is due. The spans that are ready go first, as their jobs replace most old results.
    fn sweep_due(&self) -> Option<Timestamp> {
        self.sweep.get(&()).map(|(due, _)| *due)
    }

    pub(crate) fn wake(&mut self, context: &mut Context<'_>) {
        let is_sweep_due = self.sweep_due().is_some_and(|due| due <= context.out.now);
        if context.marks.ripen(context.out.now) || self.is_survey_due || is_sweep_due {
            (self.phase, self.is_holding) = (Phase::Wanted, true);
            context.out.output.wants_job = true;
        }
    }

    /// After a clock was set back, a sweep must not wait for the time that it showed.
    pub(crate) fn rewind(&mut self, now: Timestamp) {
        self.sweep.edit_all(|(due, _)| *due = now.min(*due));
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.is_holding
    }

    pub(crate) fn release(&mut self) -> bool {
        std::mem::take(&mut self.is_holding)
    }

    pub(crate) fn take_job(
        &mut self,
        kind: &dyn Settles,
        partitions: usize,
        context: &Context<'_>,
    ) -> Option<Job> {
        let stage = self.stage.clone().filter(|_| matches!(self.phase, Phase::Wanted))?;
        let mut taken = Taken { is_survey: self.is_survey_due, ..Taken::default() };
        let work = match (stage.history_from.filter(|_| taken.is_survey), kind.reviser()) {
            (Some(from), _) => Work::Survey(from),
            (None, Some(reviser)) => {
                // Live readings don't depend on the job, so they don't wait for it.
                self.is_holding = false;
                let batch = BTreeMap::from_iter(context.marks.next_batch(MAX_KEYS));
                for (key, stale) in &batch {
                    let (frontier, head) = Default::default();
                    taken
                        .keys
                        .insert(key.clone(), Watched { stale: *stale, frontier, head, values: Vec::new() });
                }
                Work::Revise(reviser, batch)
            }
            (None, None) if context.marks.next_batch(1).is_empty() => Work::Sweep(
                self.sweep.get(&()).map_or(Timestamp::MAX, |(_, from)| self.whole_from.max(*from)),
            ),
            (None, None) => {
                let mut requests = Vec::new();
                for (key, stale) in context.marks.next_batch(MAX_KEYS) {
                    // A key that the stage has forgotten gets no request, and so loses its mark.
                    let request = request(kind, &key, stale, context);
                    let (frontier, head) =
                        request.as_ref().map(|one| (one.standing.frontier, one.head())).unwrap_or_default();
                    taken.keys.insert(key, Watched { stale, frontier, head, values: Vec::new() });
                    requests.extend(request);
                }
                Work::Recompute(requests)
            }
        };
        let job = Job { stage, partitions, now: context.out.now, work, done: taken.done.clone() };
        self.phase = Phase::Taken(Box::new(taken));
        Some(job)
    }

    /// With nothing, the job has failed, and its spans are still stale.
    pub(crate) fn finish_job(&mut self, recomputed: Option<Recomputed>) {
        match (&mut self.phase, recomputed) {
            (Phase::Taken(taken), Some(Recomputed(actions))) => taken.actions = Some(actions),
            _ => (self.phase, self.is_holding) = (Phase::Idle, false),
        }
    }

    /// Keeps a value that the live stage has taken, since the job's reruns don't have it. One that `has_marked` a span gets
    /// a job of its own, and is kept only if it has joined a window that is still open.
    pub(crate) fn note(&mut self, kind: &dyn Settles, (input, event): (usize, &Rc<Event>), has_marked: bool) {
        let Phase::Taken(taken) = &mut self.phase else { return };
        let value = Measurement::from_event(event).ok().filter(|value| !value.is_correction());
        let Some(placed) = value.and_then(|value| kind.place(input, value)) else { return };
        let is_in_state =
            |watched: &Watched| !has_marked || kind.joins_open_window(placed.time, watched.frontier);
        let watching = served_by(&mut taken.keys, &placed.owner);
        for watched in watching.filter(|watched| watched.stale.adopts && is_in_state(watched)) {
            taken.meanwhile += 1;
            if taken.meanwhile <= MAX_MEANWHILE {
                watched.values.push((input, event.clone(), placed.lag));
            }
        }
    }

    /// Does some of what a job has found, and says whether there was anything to do.
    pub(crate) fn write(&mut self, kind: &mut dyn Settles, context: &mut Context<'_>) -> bool {
        let (Phase::Taken(taken), Some(stage)) = (&mut self.phase, &self.stage) else { return false };
        for _ in 0..ACTIONS_A_STEP {
            match taken.actions.as_mut().map(VecDeque::pop_front) {
                None => return false,
                Some(Some(action)) => taken.act(action, kind, stage, context),
                Some(None) => {
                    self.conclude(context);
                    break;
                }
            }
        }
        true
    }

    fn conclude(&mut self, context: &mut Context<'_>) {
        let Phase::Taken(taken) = std::mem::replace(&mut self.phase, Phase::Idle) else { return };
        self.is_holding = false;
        if let Some(stage) = self.stage.as_ref().filter(|_| taken.is_survey) {
            self.surveyed.insert(&(), (stage.microservice_id.to_string(), stage.history_from));
            self.is_survey_due = false;
            if let Some(from) = stage.history_from.filter(|_| stage.identity == Identity::Name) {
                self.sweep.insert(&(), (context.out.now + SWEEP_AFTER, from));
            }
        }
        match taken.swept_until {
            Some(Timestamp::MAX) => _ = self.sweep.remove(&()),
            Some(until) => self.sweep.insert(&(), (context.out.now, until)),
            None => {}
        }
        for (key, watched) in &taken.keys {
            context.marks.finish(key, watched.stale);
            self.finished += watched.stale.length();
        }
        for (key, stale, due) in taken.left {
            self.finished = (self.finished - stale.length()).max(0.0);
            match due {
                Some(due) => context.marks.add_for_later(&key, stale, due),
                None => context.marks.add_ready(&key, stale),
            }
        }
        if context.marks.pending(context.out.now).next().is_none() {
            self.finished = 0.0;
        }
    }

    pub(crate) fn settling(&self, marks: &Marks, now: Timestamp) -> Option<Settling> {
        let stage = self.stage.as_ref().filter(|_| self.has_work(marks))?;
        if self.is_survey_due {
            return Some(Settling {
                since: stage.start_time.map_or(now, |start| start.min(now)),
                share: 0.0,
            });
        }
        let Some(since) = marks.pending(now).map(|stale| stale.since).min() else {
            return self.sweep_due().map(|due| Settling { since: now.min(due - SWEEP_AFTER), share: 1.0 });
        };
        let under_way = match &self.phase {
            Phase::Taken(taken) => {
                let share = f64::from(f32::from_bits(taken.done.load(Ordering::Relaxed)));
                share * taken.keys.values().map(|watched| watched.stale.length()).sum::<f64>()
            }
            _ => 0.0,
        };
        let all = self.finished + marks.pending(now).map(Stale::length).sum::<f64>();
        Some(Settling { since, share: (self.finished + under_way) / all })
    }
}

fn request(kind: &dyn Settles, key: &Key, stale: Stale, context: &Context<'_>) -> Option<Request> {
    let (now, clock) = (context.out.now, context.leading_clock(key)?);
    let standing = kind.standing(key, clock, now);
    Some(Request {
        key: key.clone(),
        stale,
        standing,
        newest: clock.newest,
        clock: clock.at(now.min(context.end)),
    })
}

impl Taken {
    fn act(&mut self, action: Action, kind: &mut dyn Settles, stage: &Stage, context: &mut Context<'_>) {
        let out = &mut context.out;
        match action {
            Action::Correct(correction) => {
                let Correction { measurement, details, withdraws } = *correction;
                if withdraws.is_none() {
                    kind.note_correction(&Key::of(&measurement), measurement.timestamp);
                }
                let group = measurement.node_group_id.clone();
                // A rerun passes its inputs' marks on, and knows nothing of the live stage's gap.
                let of_gap = measurement.window.and_then(|window| out.sender.incomplete.of_gap(window));
                let incomplete_before = measurement.incomplete_before.max(of_gap);
                let result = Measurement { received_at: out.now, incomplete_before, ..measurement };
                let own = &out.sender.origin;
                let origin = withdraws
                    .map(|id| Rc::new(Origin { source: own.source.clone(), microservice_id: id.into() }));
                out.emit_keyed(
                    Port::Main,
                    group,
                    Event::from_result(result, origin.as_ref().unwrap_or(own), details),
                );
            }
            Action::PassOn(reading) => {
                let group = reading.node_group_id.clone();
                let reading = Measurement { received_at: out.now, ..*reading };
                let event = match stage.id.kind {
                    Kind::Ingestion => Event::from_measurement(reading),
                    _ => Event::from_result(reading, &out.sender.origin, None),
                };
                out.emit_keyed(Port::Main, group, event);
            }
            Action::Tell(key, message) => {
                let node = serde_json::json!({"nodeGroupId": key.group, "nodeId": key.node}).to_string();
                out.reject(Reason::Late, &message, key.group.as_deref(), node.as_bytes());
            }
            Action::Report(alerts) => {
                let Some(first) = alerts.first() else { return };
                let id =
                    out.id(&("past", &first.node_group_id, &first.node_id, first.since, first.timestamp));
                for alert in alerts {
                    let alert = Alert { id: id.clone(), past: true, received_at: out.now, ..alert };
                    out.emit_keyed(Port::Main, alert.node_group_id.clone(), Event::from_alert(alert));
                }
            }
            Action::Refuse(value) => {
                out.reject(Reason::Late, TOO_LATE, value.node_group_id.as_deref(), &value.to_json());
            }
            Action::Count(reason, count) => out.count(reason, count),
            Action::Adopt(key, snapshot) => self.adopt(&key, *snapshot, kind, stage, context),
            Action::Revise(owner, values) => kind.revise(&owner, values, context),
            Action::Leave(key, stale, due) => self.left.push((key, stale, due)),
            Action::Swept(until) => self.swept_until = Some(until),
        }
    }

    fn adopt(
        &mut self,
        key: &Key,
        snapshot: Snapshot,
        kind: &mut dyn Settles,
        stage: &Stage,
        context: &mut Context<'_>,
    ) {
        let Some(Watched { stale, frontier, head, values }) = self.keys.get(key) else { return };
        let Some(present) = request(kind, key, *stale, context) else { return };
        if self.meanwhile > MAX_MEANWHILE {
            return self.left.push((key.clone(), stale.after(*head), None));
        }
        let mut rerun = Rerun::new(stage, key, snapshot);
        for (input, event, lag) in values {
            Measurement::from_event(event)
                .into_iter()
                .for_each(|value| rerun.feed(*input, value.clone(), *lag));
        }
        kind.adopt(key, &mut rerun, context);
        // What the live stage has given while the job ran came from its old state.
        if !values.is_empty() || present.standing.frontier != *frontier {
            let values = Window { start: *head, end: present.newest.max(*head) + 1 };
            self.left.push((key.clone(), Stale { values, adopts: false, ..*stale }.after(*head), None));
        }
    }
}
