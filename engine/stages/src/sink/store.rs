//! What a runtime does with a Sink that has a store.

use std::collections::BTreeMap;

use swale_events::{EventType, Reason, Timestamp};

use super::Sink;
use super::alarms::Pasts;
use super::delivery::{Failure, Outcome};
use super::queue::Entry;
use super::turns::Letter;
use super::undelivered::Trouble;
use crate::output::{Outbox, Output};
use crate::state::{StateWriter, Stored, Tag};
use crate::{StateError, Task};

/// What a task leaves to the one that an edit has put in its place.
pub struct Handover {
    waiting: Vec<Entry>,
    input_starts: BTreeMap<String, Timestamp>,
}

/// The entries of state that could not be read. It deletes them at the next save.
#[derive(Default)]
pub(super) struct Damage {
    keys: Vec<Vec<u8>>,
    is_untold: bool,
}

impl Task {
    pub fn as_sink(&mut self) -> Option<&mut Sink> {
        self.0.as_sink()
    }
}

impl Sink {
    /// From now on its events wait in its state, and come out only once they are [delivered](Self::settle).
    pub fn attach_store(&mut self) {
        self.has_store = true;
    }

    pub fn set_pasts(&mut self, pasts: &Pasts) {
        self.alarms.set_pasts(pasts);
    }

    /// How many events wait for the store.
    pub fn waiting(&self) -> usize {
        self.delivery.waiting()
    }

    /// Whether a key of a Sink's state is that of an event which waits for the store.
    pub fn is_queue_key(key: &[u8]) -> bool {
        key.first() == Some(&(Tag::Queued as u8))
    }

    /// Whether it should be given no more input for now.
    pub fn is_full(&self) -> bool {
        self.delivery.is_full()
    }

    /// Whether the store is to be left alone for now.
    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.delivery.is_paused(now)
    }

    pub fn has_letters(&self, now: Timestamp) -> bool {
        self.delivery.has_letters(now)
    }

    /// Takes the outcome of opening the store.
    pub fn on_opening(&mut self, opened: Result<(), Failure>, now: Timestamp) {
        self.delivery.on_opening(opened, now);
    }

    /// What to try next: a batch, or one letter for a store that takes one at a time.
    pub fn letters(&mut self, now: Timestamp, output: &mut Output) -> Vec<Letter> {
        self.delivery.letters(&Outbox { sender: &self.sender, now, output })
    }

    /// Whether a letter is a command that has expired while it waited, and could leave its device in an unsafe state.
    pub fn is_expired_command(&self, letter: &Letter, now: Timestamp) -> bool {
        letter.event_type == EventType::Command
            && self.notifies
            && self.delivery.is_live
            && self.overrides.is_unsafe_to_send(&letter.event, now)
    }

    /// Takes what became of a letter. Of those in a batch that failed, settle only one, and last.
    pub fn settle(&mut self, letter: Letter, outcome: Outcome, now: Timestamp, output: &mut Output) {
        self.delivery.settle(letter, outcome, &mut Outbox { sender: &self.sender, now, output });
    }

    /// The cause of each dead letter that it has given for its store since the last call.
    pub fn take_rejections(&mut self) -> Vec<(Reason, String)> {
        std::mem::take(&mut self.delivery.rejections)
    }

    /// Says that some of its input was gone before it was read.
    pub fn on_input_lost(&mut self, loss: &str, now: Timestamp) {
        if self.takes_alerts {
            let words = format!("has lost input, which may have held alarms: {loss}");
            self.delivery.note_loss(Trouble::new(words, std::iter::empty()), None, now);
        }
    }

    pub fn needs_review(&self, now: Timestamp) -> bool {
        self.delivery.needs_review(now)
    }

    /// Fires or resolves its health alert. Call it after each round of letters, and when it [needs it](Self::needs_review).
    pub fn review(&mut self, now: Timestamp, output: &mut Output) {
        let out = &mut Outbox { sender: &self.sender, now, output };
        if std::mem::take(&mut self.damage.is_untold) {
            let words =
                "found some of its state damaged, and goes on without it, so alarms may have been lost";
            out.reject(Reason::InputLost, &format!("the Sink {words}"), None, b"");
            self.delivery.rejections.push((Reason::InputLost, format!("the Sink {words}")));
            self.delivery.note_loss(Trouble::new(words.into(), std::iter::empty()), Some(words.into()), now);
        }
        self.delivery.review(out);
    }

    /// Why it is not simply running.
    pub fn trouble(&self) -> Option<&str> {
        self.delivery.trouble()
    }

    pub fn hand_over(&mut self) -> Handover {
        let input_starts = self.input_starts.get(&()).cloned().unwrap_or_default();
        Handover { waiting: self.delivery.take_all(), input_starts }
    }

    pub fn take_over(&mut self, Handover { waiting, input_starts }: Handover) {
        waiting.into_iter().for_each(|entry| self.delivery.push(entry));
        self.delivery.resume();
        self.input_starts.insert(&(), input_starts);
    }

    /// A Sink that stopped for a damaged entry would send no alarm at all. One of a later release still stops it.
    /// A data folder gives an empty `value` for a wrong checksum.
    pub(crate) fn go_on_after(
        &mut self,
        error: StateError,
        key: &[u8],
        value: &[u8],
    ) -> Result<(), StateError> {
        if !matches!(error, StateError::Damaged(_)) && !value.is_empty() {
            return Err(error);
        }
        self.damage.keys.push(key.into());
        self.damage.is_untold = true;
        Ok(())
    }
}

impl Stored for Damage {
    fn tag(&self) -> Tag {
        Tag::Damaged
    }

    fn entries(&self) -> usize {
        0
    }

    fn save(&mut self, write: StateWriter<'_>) {
        self.keys.drain(..).for_each(|key| write(&key, None));
    }

    fn restore(&mut self, _: &[u8], _: &[u8]) -> postcard::Result<()> {
        Err(postcard::Error::DeserializeBadEncoding)
    }
}
