//! Computes some keys' stale outputs again. It needs nothing of the live stage, so any thread can run it.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use swale_crds::Stage;
use swale_events::{Alert, Measurement, Reason, Timestamp, Window};

use super::alerts::{self, Episode};
use super::archive::{Chunks, Reader};
use super::kind::Outputs;
use super::loss::Loss;
use super::marks::Stale;
use super::readings::{self, Revises};
use super::recall::recall;
use super::rerun::{Rerun, Snapshot};
use super::results::{self, Comparison, Correction};
use super::run::{Run, timestamp_of};
use super::scope::{self, Request, Scope, Scopes};
use super::sweep;
use super::values::{Inputs, Value, served_by, serves_any};
use crate::Task;
use crate::key::Key;

/// A job stops once its reruns have given so many outputs, and leaves the rest to the next.
const MAX_OUTPUTS: usize = if cfg!(test) { 50 } else { 5_000 };
/// Of the values that a job can't use, so many become dead letters. All are counted.
const MAX_DEAD_LETTERS: usize = 10_000;
/// A checkpoint lies so many milliseconds before its job's span, so that it serves a reading that is a little later still.
const CHECKPOINT_AGE: i64 = 2 * 86_400_000;
const MAX_CHECKPOINTS: usize = 10_000;
pub(super) const TOO_LATE: &str =
    "the readings around it are no longer kept, so the figures of that time stay as they are";

/// [`run`](Self::run) it on an archive, and give what comes of it to [`Task::finish_job`].
pub struct Job {
    pub(super) stage: Arc<Stage>,
    /// How many input partitions its task has.
    pub(super) partitions: usize,
    pub(super) now: Timestamp,
    pub(super) work: Work,
    /// How much of it is done, as the bits of an `f32`.
    pub(super) done: Arc<AtomicU32>,
}

pub(super) enum Work {
    /// Finds the keys that have values from this timestamp on, for a stage whose whole history is stale.
    Survey(Timestamp),
    /// Withdraws the results from before an edit, from this timestamp on.
    Sweep(Timestamp),
    Recompute(Vec<Request>),
    Revise(Box<dyn Revises>, BTreeMap<Key, Stale>),
}

/// What the live stage is to do, in this order.
pub struct Recomputed(pub(super) VecDeque<Action>);

pub(super) enum Action {
    Correct(Box<Correction>),
    /// Writes the correction of a reading.
    PassOn(Box<Measurement>),
    /// Writes a dead letter about some of a key's readings.
    Tell(Key, String),
    /// Writes the alerts of an episode that was missed.
    Report(Vec<Alert>),
    /// Writes a dead letter about a value whose neighbours are gone.
    Refuse(Box<Measurement>),
    Count(Reason, usize),
    Adopt(Key, Box<Snapshot>),
    /// Marks the values that a survey has found.
    Revise(Key, Window),
    /// Leaves a span to the next job, or to one at a later receive time.
    Leave(Key, Stale, Option<Timestamp>),
    /// Notes the timestamp up to which a sweep has got.
    Swept(Timestamp),
}

impl Job {
    /// The receive time before which its task had dealt with all of its input.
    pub fn receive_time(&self) -> Timestamp {
        self.now
    }

    /// Whether its stage should wait for it however large it is. A window with a `lateness` takes no reading once that is
    /// over, so what it settles on depends on when each of its jobs starts.
    pub fn must_be_awaited(&self) -> bool {
        self.stage.windowed().is_some_and(|given| given.window.lateness.is_some())
    }

    pub fn run(self, reader: &mut Reader<'_>) -> io::Result<Recomputed> {
        let Self { stage, partitions, now, work, done } = self;
        let mut model = Task::new(&stage, stage.inputs.len());
        let kind = model.0.settles().ok_or_else(|| io::Error::other("this kind is never computed again"))?;
        let inputs = Inputs { kind, count: stage.inputs.len(), partitions };
        let mut worker = Worker { stage: &stage, inputs, now, done: &done, actions: VecDeque::new() };
        match work {
            Work::Survey(from) => worker.survey(from, reader)?,
            Work::Sweep(from) => {
                worker.actions = sweep::withdraw_outdated(from, &stage.microservice_id, reader)?
            }
            Work::Recompute(requests) => worker.recompute(requests, reader)?,
            Work::Revise(reviser, stale) => {
                worker.actions = readings::revise(&*reviser, &stale, (&stage, now), reader)?
            }
        }
        Ok(Recomputed(worker.actions))
    }
}

struct Worker<'a> {
    stage: &'a Stage,
    inputs: Inputs<'a>,
    now: Timestamp,
    done: &'a AtomicU32,
    actions: VecDeque<Action>,
}

impl Worker<'_> {
    fn survey(&mut self, from: Timestamp, reader: &mut Reader<'_>) -> io::Result<()> {
        let mut spans = BTreeMap::<Key, Window>::new();
        let mut chunks = Chunks::over(self.inputs.sources(), Window::since(from));
        while let Some(values) = self.inputs.read(&mut chunks, reader, |_| true)? {
            for placed in values.into_iter().map(|value| value.placed) {
                let span = spans.entry(placed.owner).or_insert(Window::NEVER);
                *span = span.union(Window::at(placed.time));
            }
        }
        self.actions.extend(spans.into_iter().map(|(owner, span)| Action::Revise(owner, span)));
        Ok(())
    }

    fn recompute(&mut self, requests: Vec<Request>, reader: &mut Reader<'_>) -> io::Result<()> {
        let loss = Loss::find(self.stage, self.inputs, self.now, reader)?;
        self.tell_of_missing_schedule(&requests);
        let mut scopes = scope::find(requests, loss.outputs, self.inputs, reader)?;
        self.refuse_lost(&mut scopes, loss.outputs, reader)?;
        let mut runs = self.begin(scopes, &loss, reader)?;
        recall(&mut runs, self.inputs, reader)?;
        self.feed(&mut runs, reader)?;
        if self.inputs.kind.outputs() != Outputs::Results {
            return self.report(runs, loss.outputs, reader);
        }
        let compared = runs.values().map(|run| run.scope.compared).fold(Window::NEVER, Window::union);
        let comparison = Comparison {
            microservice_id: &self.stage.microservice_id,
            lost_totals: loss.imported_totals(compared, self.inputs.kind, reader)?,
            loss,
            rewrites_before: self.stage.history_from.and(self.stage.start_time).unwrap_or(Timestamp::MIN),
        };
        self.correct(runs, &comparison, reader)
    }

    /// Without it, imported values would give nothing, and nobody would know why.
    fn tell_of_missing_schedule(&mut self, requests: &[Request]) {
        let Some(site_start) = self.stage.site_start.filter(|_| self.inputs.kind.needs_a_schedule()) else {
            return;
        };
        let is_imported =
            |request: &&Request| request.stale.is_new && request.stale.values.start < site_start;
        for Request { key, .. } in requests.iter().filter(is_imported) {
            let message = format!(
                "its Schedule has no value before {site_start}, so older readings give nothing here; give that input an `otherwise`"
            );
            self.actions.push_back(Action::Tell(key.clone(), message));
        }
    }

    /// Reports the late values that would change outputs which are `lost`.
    fn refuse_lost(&mut self, scopes: &mut Scopes, lost: Window, reader: &mut Reader<'_>) -> io::Result<()> {
        let is_refused = |scope: &&Scope| scope.request.stale.is_new && scope.affected.overlaps(lost);
        let stale =
            scopes.values().filter(is_refused).map(|one| (one.request.key.clone(), one.request.stale));
        let mut stale = BTreeMap::from_iter(stale);
        let span = stale.values().map(|stale| stale.values).fold(Window::NEVER, Window::union);
        let mut chunks = Chunks::over(self.inputs.sources(), Window { end: span.end + 1, ..span });
        let mut count = 0;
        while let Some(values) = self.inputs.read(&mut chunks, reader, |owner| serves_any(&stale, owner))? {
            for value in values {
                let is_late =
                    served_by(&mut stale, &value.placed.owner).any(|stale| value.is_marked_by(stale));
                if is_late && self.inputs.kind.affected(Window::at(value.placed.time)).overlaps(lost) {
                    count += 1;
                    self.actions
                        .extend((count <= MAX_DEAD_LETTERS).then(|| Action::Refuse(value.measurement)));
                }
            }
        }
        self.actions.push_back(Action::Count(Reason::Late, count.saturating_sub(MAX_DEAD_LETTERS)));
        Ok(())
    }

    fn begin(&self, scopes: Scopes, loss: &Loss, reader: &mut Reader<'_>) -> io::Result<BTreeMap<Key, Run>> {
        let mut warm_ups = BTreeMap::new();
        if self.inputs.kind.pairs_in_turn() {
            for (key, scope) in scopes.iter().filter(|(_, scope)| !scope.fed.is_empty()) {
                let end = if scope.compared.is_empty() { scope.request.head() } else { scope.compared.start };
                warm_ups.insert(key.clone(), Window { start: scope.fed.start, end });
            }
        }
        let (on_record, _) = results::read(&warm_ups, reader)?;
        let begin = |(key, mut scope): (Key, Scope)| {
            let standing = on_record.get(&key).into_iter().flatten().filter(|(_, given)| given.stands());
            let anchor = standing.map(|(time, _)| *time).next_back();
            let firing = scope.request.standing.firing.clone().filter(|(since, _)| *since < scope.fed.start);
            let start = scope.checkpoint.take().or(firing.map(|(_, state)| state.into()));
            let run = Run {
                rerun: Rerun::new(self.stage, &key, start.unwrap_or_default()),
                anchor,
                outputs: Vec::new(),
                is_whole: false,
                snapshot: None,
                checkpoint_due: Some(scope.fed.start.max(scope.unchanged_until - CHECKPOINT_AGE))
                    .filter(|until| self.inputs.kind.is_cumulative() && *until <= scope.unchanged_until),
                checkpoint: None,
                doubts: loss.doubts(&scope.request.stale),
                scope,
            };
            (key, run)
        };
        Ok(scopes.into_iter().map(begin).collect())
    }

    /// Gives each rerun its values in order, until they have given as many outputs as a job may hold.
    fn feed(&mut self, runs: &mut BTreeMap<Key, Run>, reader: &mut Reader<'_>) -> io::Result<()> {
        let span = runs.values().map(|run| run.scope.fed).fold(Window::NEVER, Window::union);
        let newest = runs.values().map(|run| run.scope.request.newest).max().unwrap_or_default();
        let mut chunks = Chunks::over(self.inputs.sources(), span);
        let (mut waiting, mut outputs, mut repeats) = (Vec::<Value>::new(), 0, 0);
        while outputs < MAX_OUTPUTS
            && let Some(values) = self.inputs.read(&mut chunks, reader, |owner| serves_any(runs, owner))?
        {
            waiting.extend(values);
            waiting.sort_by(|one, other| one.order().cmp(&other.order()));
            // A value that lags may go after some of the next chunk's.
            let next = if chunks.rest.is_empty() { Timestamp::MAX } else { chunks.rest.start };
            let due = waiting.partition_point(|value| value.measurement.timestamp + value.placed.lag < next);
            for value in waiting.drain(..due) {
                if outputs >= MAX_OUTPUTS {
                    break;
                }
                for run in served_by(runs, &value.placed.owner) {
                    repeats += usize::from(value.is_repeat && value.is_marked_by(&run.scope.request.stale));
                    outputs += run.feed(&value);
                }
            }
            let share =
                (next.min(newest) - span.start) as f32 / (span.end.min(newest) - span.start).max(1) as f32;
            self.done.store(share.clamp(0.0, 1.0).to_bits(), Ordering::Relaxed);
        }
        for (key, run) in runs {
            if let Some(checkpoint) =
                run.checkpoint.take().filter(|_| reader.checkpoints().len() < MAX_CHECKPOINTS)
            {
                reader.checkpoints().insert(key.clone(), checkpoint);
            }
            if outputs < MAX_OUTPUTS || run.scope.fed.is_empty() {
                outputs += run.finish(self.inputs.kind);
            }
        }
        self.actions.push_back(Action::Count(Reason::Duplicate, repeats));
        Ok(())
    }

    fn correct(
        &mut self,
        runs: BTreeMap<Key, Run>,
        comparison: &Comparison<'_>,
        reader: &mut Reader<'_>,
    ) -> io::Result<()> {
        let spans = runs.iter().map(|(key, run)| (key.clone(), run.computed_span())).collect();
        let (mut on_record, read_until) = results::read(&spans, reader)?;
        let mut all = Vec::new();
        for (key, mut run) in runs {
            let span = spans[&key].intersection(Window::until(read_until));
            let (given, doubted) =
                (on_record.remove(&key).unwrap_or_default(), run.doubts.outputs(self.inputs.kind));
            let (corrections, has_left_out) =
                comparison.corrections(&key, &run.outputs, doubted, &given, span);
            let Scope { request, affected, .. } = &run.scope;
            // Nor does the live stage get a window that is open and may lack values.
            run.snapshot.take_if(|_| doubted.end > request.standing.frontier + 1);
            // Those that reach into the lost time have their dead letters already.
            if has_left_out && request.stale.is_new && !affected.overlaps(comparison.loss.outputs) {
                self.actions.push_back(Action::Tell(key.clone(), TOO_LATE.into()));
            }
            let last_corrected = corrections.last().map(|correction| correction.measurement.timestamp);
            all.extend(corrections.into_iter().map(Box::new));
            if !run.is_whole || read_until < run.scope.compared.end {
                self.leave_rest(key, &run, span);
                continue;
            }
            // If the last pair has changed, so may the next.
            let last = run.outputs.last().map(|event| timestamp_of(event));
            if self.inputs.kind.pairs_in_turn() && last.is_some() && last <= last_corrected {
                self.look_further(&key, &run, span.end - 1);
            }
            self.conclude(key, run);
        }
        // In order of time, the next stage's jobs find a moment's corrections in one place.
        all.sort_by_cached_key(|correction| correction.measurement.timestamp);
        all.into_iter().rev().for_each(|correction| self.actions.push_front(Action::Correct(correction)));
        Ok(())
    }

    fn report(&mut self, runs: BTreeMap<Key, Run>, lost: Window, reader: &mut Reader<'_>) -> io::Result<()> {
        let outputs = self.inputs.kind.outputs();
        let with_alerts = runs.values().filter(|run| !run.outputs.is_empty());
        let span = with_alerts.map(|run| run.scope.fed).fold(Window::NEVER, Window::union);
        // An episode on record may end at any later time, and a match once its time is up.
        let end =
            if outputs == Outputs::Episodes { Timestamp::MAX } else { self.inputs.kind.affected(span).end };
        let span = if span.is_empty() { span } else { Window { end, ..span } };
        let mut on_record = alerts::read(|key| runs.contains_key(key), span, reader)?;
        for (key, mut run) in runs {
            let mut known = on_record.remove(&key).unwrap_or_default();
            known
                .extend(run.scope.request.standing.firing.as_ref().map(|(since, _)| Episode::firing(*since)));
            let mut span = run.computed_span();
            let (missed, is_open_one_known) =
                alerts::missed(&run.outputs, known, (span, run.scope.fed.end), outputs);
            run.snapshot.iter_mut().for_each(|snapshot| snapshot.is_on_record = is_open_one_known);
            for (episode, alerts) in missed {
                if episode.ended < Timestamp::MAX {
                    self.actions.extend((!lost.holds(episode.since)).then_some(Action::Report(alerts)));
                } else if run.is_whole {
                    self.look_further(&key, &run, episode.since - 1);
                } else {
                    span.end = span.end.min(episode.since);
                }
            }
            if run.is_whole { self.conclude(key, run) } else { self.leave_rest(key, &run, span) }
        }
        Ok(())
    }

    /// Leaves the outputs after those that were `compared` to the next job.
    fn leave_rest(&mut self, key: Key, run: &Run, compared: Window) {
        let stale = Stale { is_new: false, ..run.scope.request.stale };
        let rest = if compared.is_empty() { stale } else { stale.after(compared.end - 1) };
        self.actions.push_back(Action::Leave(key, rest, None));
    }

    /// Has the next job go on after `done`, twice as far, unless this one has reached the key's newest value.
    fn look_further(&mut self, key: &Key, run: &Run, done: Timestamp) {
        let Scope { request, fed, is_adopted, .. } = &run.scope;
        if !is_adopted && request.stale.values.end <= request.newest {
            let values = Window {
                end: (fed.end + (fed.end - fed.start)).min(request.newest + 1),
                ..request.stale.values
            };
            self.actions.push_back(Action::Leave(
                key.clone(),
                Stale { values, ..request.stale }.after(done),
                None,
            ));
        }
    }

    /// Sees to the outputs that the live stage has yet to give.
    fn conclude(&mut self, key: Key, run: Run) {
        let Scope { request: Request { stale, standing, .. }, affected, .. } = run.scope;
        let unmended =
            affected.intersection(Window { start: standing.frontier + 1, end: standing.unmended_until });
        if !unmended.is_empty() {
            let later = Stale { outputs: unmended, adopts: false, ..stale.after(standing.frontier) };
            let due = self.now + (unmended.end - standing.frontier);
            self.actions.push_back(Action::Leave(key.clone(), later, Some(due)));
        }
        self.actions.extend(run.snapshot.map(|snapshot| Action::Adopt(key, Box::new(snapshot))));
    }
}
