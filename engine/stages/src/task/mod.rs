//! The task: merges a stage's inputs, keeps its time, and tracks its state.

mod drive;
mod driver;
mod logic;
#[cfg(test)]
mod tests;
mod time;

use std::rc::Rc;

use swale_crds::Stage;
use swale_events::{Name, Reason, Timestamp, Window};

pub(crate) use self::drive::{Drive, Received};
pub(crate) use self::driver::Driver;
pub(crate) use self::logic::{Arrival, Context, Incoming, Logic, Restart};
pub(crate) use self::time::{Clock, Timer, Timers, reschedule, reschedule_nth};
use crate::output::{Outbox, Sender};
use crate::{Event, Job, Output, Recomputed, Settling, StateError};

/// One stage at work on some *input partitions*. They are numbered by partition, and within that by input.
///
/// [`offer`](Self::offer) it an event for each one that it [`wants`](Self::wants) an event from,
/// [`advance_watermark`](Self::advance_watermark) on those that are silent, and [`step`](Self::step) it until it must
/// wait. However those calls are interleaved, and wherever it is saved and restored, its results are the same.
pub struct Task(pub(crate) Box<dyn Drive>);

impl Task {
    pub(crate) fn sender(&mut self) -> &mut Sender {
        self.0.sender_mut()
    }

    pub(crate) fn input_partitions(&self) -> usize {
        self.0.input_partitions()
    }

    /// Whether it may put an event that it reads into one that it writes, and so needs all of that event.
    pub(crate) fn quotes_input(&self) -> bool {
        self.0.quotes_input()
    }

    /// The event that was offered on an input partition, and has not been dealt with yet.
    pub(crate) fn held(&self, partition: usize) -> Option<&Received> {
        self.0.held(partition)
    }

    pub fn discards_before(&self) -> Timestamp {
        self.0.sender().discard_before
    }

    /// Discards the outputs that fall due before `time`, so that history can be read first.
    pub fn discard_before(&mut self, time: Timestamp) {
        self.sender().discard_before = time;
    }

    /// Tells a running total that the readings of this time were gone when it began.
    pub fn set_gap(&mut self, gap: Window) {
        self.sender().incomplete.gap = gap;
    }

    /// Tells a Formula that its history can't be computed before this timestamp, so that its old results stay there.
    pub fn set_whole_from(&mut self, time: Timestamp) {
        self.0.settler().into_iter().for_each(|settler| settler.whole_from = time);
    }

    /// The `incompleteBefore` that its result for this window would have.
    pub fn incomplete_before(&self, window: Window) -> Option<Timestamp> {
        self.0.sender().incomplete.of_window(window)
    }

    /// Says that it is the task of one `partition` among `partitions`, and so sees only the groups that belong there.
    pub fn set_partition(&mut self, partition: u32, partitions: u32) {
        self.sender().share = (partition, partitions);
    }

    /// Says that the input is a recording which ends at `time`. Later, windows still close, but no node counts as
    /// silent and no command is renewed.
    pub fn end_at(&mut self, time: Timestamp) {
        self.0.end_at(time);
    }

    /// Each quantity and node whose several sensors an Ingestion keeps apart.
    pub fn parted_nodes(&self) -> Vec<[Name; 2]> {
        self.0.parted_nodes()
    }

    /// Tells a Sink or an Actuator what time it is. One that is never told takes its input for a recording.
    pub fn set_wall_clock(&mut self, now: Timestamp) {
        self.0.set_wall_clock(now);
    }

    /// Has a Sink take its input for a recording, whatever time it is told.
    pub fn set_recording(&mut self) {
        self.0.set_recording();
    }

    /// Whether it has dealt with every record offered on `partition`. One that it still holds is not in its state,
    /// and must be offered again after a restore.
    pub fn wants(&self, partition: usize) -> bool {
        self.held(partition).is_none()
    }

    /// Hands it the next event of an input partition that it [`wants`](Self::wants) one from. The record's `timestamp`
    /// stands in for a `receivedAt` that is missing or can't be read.
    pub fn offer(&mut self, partition: usize, timestamp: Timestamp, event: Rc<Event>, output: &mut Output) {
        self.0.offer(partition, Received { timestamp, event }, output);
    }

    /// Writes a dead letter about something that the runtime has found, such as input that was deleted unread.
    pub fn reject(
        &mut self,
        reason: Reason,
        message: &str,
        original: &[u8],
        now: Timestamp,
        output: &mut Output,
    ) {
        Outbox { sender: self.0.sender(), now, output }.reject(reason, message, None, original);
    }

    /// Says that no event still to be offered on `partition` was received before `time`.
    pub fn advance_watermark(&mut self, partition: usize, time: Timestamp) {
        self.0.advance_watermark(partition, time);
    }

    /// Deals with one timer or one record. False when it can do neither until it is given more.
    pub fn step(&mut self, output: &mut Output) -> bool {
        self.0.step(output)
    }

    /// Promises to run its jobs, and says whether it can have any. Without that its late values stay marked, and change no output.
    pub fn serve_jobs(&mut self, stage: &Stage) -> bool {
        self.0.settler().map(|settler| settler.serve(stage)).is_some()
    }

    /// A job to compute some of its outputs again, if it has one. It then waits, so that all it gives is what a replay
    /// would, until the job is finished or it is [released](Self::release).
    pub fn take_job(&mut self) -> Option<Job> {
        self.0.take_job()
    }

    /// Has it go on while its job runs. A first output that falls due meanwhile is corrected afterwards. Says whether it was waiting.
    pub fn release(&mut self) -> bool {
        self.0.settler().is_some_and(|settler| settler.release())
    }

    /// Takes what its job has found, and writes that in its next steps. With nothing, it hands the job out again.
    pub fn finish_job(&mut self, recomputed: Option<Recomputed>) {
        if let Some(settler) = self.0.settler() {
            settler.finish_job(recomputed);
        }
    }

    /// None while none of its outputs is stale.
    pub fn settling(&self) -> Option<Settling> {
        self.0.settling()
    }

    /// Says what time it is. A `receivedAt` or a watermark that is far ahead of it moves no time.
    pub(crate) fn set_present(&mut self, present: Timestamp, output: &mut Output) {
        self.0.set_present(present, output);
    }

    /// Keeps receive time from passing `horizon`. Later events and timers wait.
    pub(crate) fn set_horizon(&mut self, horizon: Timestamp) {
        self.0.set_horizon(horizon);
    }

    /// Takes receive time back to `time`, after a wrong clock has taken it ahead, and says so in a dead letter.
    pub(crate) fn rewind(&mut self, time: Timestamp, output: &mut Output) {
        let message = format!(
            "receive time has gone back from {} to {time}, because a server's clock was ahead; \
             events dated after {time} have wrong dates",
            self.receive_time()
        );
        self.0.rewind(time, output);
        self.reject(Reason::ClockSetBack, &message, b"", time, output);
    }

    /// Resolves every alert that is firing, for a task whose state is about to be discarded.
    pub fn retire(mut self, output: &mut Output) {
        self.0.retire(output);
    }

    /// No result still to come has an earlier `receivedAt`, so this is the watermark of its outputs.
    pub fn receive_time(&self) -> Timestamp {
        self.0.receive_time()
    }

    /// The earliest watermark that would let it fire a timer, or take an event that it holds.
    pub fn awaited(&self) -> Option<Timestamp> {
        self.0.awaited()
    }

    /// Hands `write` each entry of state that has changed since the last call. No value means that it is gone.
    pub fn save(&mut self, mut write: impl FnMut(&[u8], Option<&[u8]>)) {
        for part in self.0.parts() {
            part.save(&mut write);
        }
    }

    /// Gives a new task the last value saved under `key`. After the last entry, call [`resume`](Self::resume).
    pub fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        crate::state::read_entry(self.0.parts(), key, value).or_else(|error| match self.0.as_sink() {
            Some(sink) => sink.go_on_after(error, key, value),
            None => Err(error),
        })
    }

    /// Sets the timers that the restored state calls for.
    pub fn resume(&mut self) {
        self.0.resume();
    }

    /// How many entries of state it holds.
    pub fn state_entries(&mut self) -> usize {
        self.0.parts().iter().map(|part| part.entries()).sum()
    }
}
