//! What follows from a store's answer: a pause, a letter that is set aside, or one that is given up.

use swale_events::{EventType, Reason, Timestamp};

use super::{Delivery, FIRST_PAUSE_MILLIS, cause_of};
use crate::output::{Outbox, Port};
use crate::sink::picker::Head;
use crate::sink::queue::{Entry, Failures};
use crate::sink::turns::{Letter, Turns};
use crate::sink::undelivered::{Trouble, is_worth_telling};

const MAX_PAUSE_MILLIS: i64 = 10_000;
/// The longest pause that a store may ask for.
const MAX_RETRY_AFTER_MILLIS: i64 = 600_000;
/// After a failure that looks like an outage, no other event is tried for so long.
const PATIENCE_MILLIS: i64 = 30_000;
/// An event that is set aside is given up after so long, if the store takes others. So is the oldest of too many.
const GIVE_UP_MILLIS: i64 = 3_600_000;
const MAX_ASIDE: usize = 100;

/// What became of one letter.
pub enum Outcome {
    Delivered,
    /// For its content. An alarm is tried again, since the store or the template may be mended.
    Refused(String),
    /// Trying again would do harm, or nothing.
    Dropped(Reason, String),
    Failed(Failure),
}

#[derive(Clone)]
pub struct Failure {
    pub cause: String,
    /// The pause that the store has asked for, in milliseconds.
    pub retry_after: Option<i64>,
    /// Whether the store's answer could be about this letter alone, as a 500 could.
    pub may_be_its_own: bool,
}

impl Delivery {
    pub(in crate::sink) fn on_opening(&mut self, opened: Result<(), Failure>, now: Timestamp) {
        match opened {
            Ok(()) => {
                self.has_opened_store = true;
                if self.queue.len() == self.aside() {
                    self.end_outage();
                }
            }
            Err(failure) => {
                self.away_since.get_or_insert(now);
                self.back_off(&failure, now);
            }
        }
    }

    fn end_outage(&mut self) {
        (self.outage, self.away_since, self.pause) = (None, None, FIRST_PAUSE_MILLIS);
    }

    fn back_off(&mut self, failure: &Failure, now: Timestamp) {
        self.paused_until =
            now + failure.retry_after.unwrap_or(0).min(MAX_RETRY_AFTER_MILLIS).max(self.pause);
        (self.outage, self.pause) = (Some(failure.cause.clone()), MAX_PAUSE_MILLIS.min(2 * self.pause));
    }

    /// Of a batch, settle only the first letter that failed, and after the others.
    pub(in crate::sink) fn settle(&mut self, letter: Letter, outcome: Outcome, out: &mut Outbox<'_>) {
        match outcome {
            Outcome::Delivered => {
                (self.last_delivery, self.complaint) = (out.now, None);
                self.give_up_overtaken(&letter, out);
                self.take(&letter.numbers);
                self.turns
                    .iter_mut()
                    .for_each(|turns| turns.summary_limit = turns.summary_limit.saturating_mul(2));
                self.on_answer();
                Outbox { sender: out.sender, now: letter.fell_due, output: out.output }.emit(
                    Port::Main,
                    None,
                    letter.event,
                );
            }
            Outcome::Refused(cause) => {
                self.on_answer();
                self.on_refusal(&letter, cause, out);
            }
            Outcome::Dropped(reason, cause) => {
                self.reject(reason, &cause, &letter, out);
                self.lose(&letter.numbers, &cause, out.now);
            }
            Outcome::Failed(failure) => self.on_failure(letter, &failure, out),
        }
    }

    /// The store is there, so the letter that failed before may be to blame.
    fn on_answer(&mut self) {
        self.end_outage();
        let (Some(suspect), Some(turns)) = (self.suspect.take(), &mut self.turns) else { return };
        if suspect.alerts > 1 {
            turns.summary_limit = suspect.alerts / 2;
            return;
        }
        for number in suspect.numbers {
            if let Some(Some(failures)) = self.queue.failures_mut(number) {
                failures.is_suspected = true;
            }
        }
    }

    fn on_refusal(&mut self, letter: &Letter, cause: String, out: &mut Outbox<'_>) {
        if let Some(turns) = self.turns.as_mut().filter(|_| letter.alerts > 1) {
            turns.summary_limit = letter.alerts / 2;
            return;
        }
        if self.entries(letter).any(|entry| !entry.is_refused) {
            self.reject(Reason::Refused, &cause, letter, out);
        }
        let is_alarm =
            self.entries(letter).any(|entry| entry.message.is_some() && self.is_worth_telling(entry));
        if !is_alarm || self.turns.is_none() {
            return self.lose(&letter.numbers, &cause, out.now);
        }
        letter.numbers.iter().for_each(|number| self.queue.set_refused(*number));
        self.count_failure(letter, &Failure { cause, retry_after: None, may_be_its_own: true }, out.now);
        self.set_aside(letter, out);
    }

    fn on_failure(&mut self, letter: Letter, failure: &Failure, out: &mut Outbox<'_>) {
        let (now, is_busy) = (out.now, failure.retry_after.is_some() && !failure.may_be_its_own);
        if self.turns.is_some() && !is_busy {
            self.count_failure(&letter, failure, now);
        }
        let failures = self.entries(&letter).next().and_then(|entry| entry.failures.as_ref());
        let is_suspected = failures.is_some_and(|failures| failures.is_suspected) && letter.alerts == 1;
        let has_had_its_tries = failures.is_some_and(|failures| {
            failure.may_be_its_own && failures.count > 1 || now - failures.since >= PATIENCE_MILLIS
        });
        if !is_busy && (is_suspected || self.is_aside(letter.numbers[0])) {
            return self.set_aside(&letter, out);
        }
        if self.entries(&letter).any(|entry| self.is_worth_telling(entry)) {
            self.away_since.get_or_insert(now);
        }
        let has_other = |turns: &Turns| turns.other_than(&letter, &self.queue, now).is_some();
        // A store that is busy gets the same letter next, or the one that is to blame could take its every turn.
        if is_busy
            || self.suspect.take().is_some()
            || !has_had_its_tries
            || !self.turns.as_ref().is_some_and(has_other)
        {
            return self.back_off(failure, now);
        }
        self.paused_until = now + failure.retry_after.unwrap_or(0).min(MAX_RETRY_AFTER_MILLIS);
        (self.outage, self.suspect) = (Some(failure.cause.clone()), Some(letter));
    }

    fn count_failure(&mut self, letter: &Letter, failure: &Failure, now: Timestamp) {
        for number in &letter.numbers {
            let Some(failures) = self.queue.failures_mut(*number) else { continue };
            let (count, since, is_suspected) = failures
                .as_ref()
                .map_or((0, now, false), |known| (known.count, known.since, known.is_suspected));
            let (cause, may_be_its_own) =
                (failure.cause.clone(), failure.may_be_its_own && letter.alerts == 1);
            *failures = Some(Failures { count: count + 1, since, cause, may_be_its_own, is_suspected });
        }
    }

    fn set_aside(&mut self, letter: &Letter, out: &mut Outbox<'_>) {
        let since = self.entries(letter).filter_map(|entry| Some(entry.failures.as_ref()?.since)).min();
        if since.is_some_and(|since| out.now - since >= GIVE_UP_MILLIS && self.last_delivery > since) {
            return self.give_up(&letter.numbers, out);
        }
        let Some(turns) = &mut self.turns else { return };
        letter.numbers.iter().for_each(|number| turns.set_aside(*number, out.now));
        let oldest = Vec::from_iter(turns.aside().take(turns.aside().len().saturating_sub(MAX_ASIDE)));
        self.give_up(&oldest, out);
    }

    /// Sent after the letter, they would leave its receiver with a state that is over.
    fn give_up_overtaken(&mut self, letter: &Letter, out: &mut Outbox<'_>) {
        let (Some(turns), Some(&last)) = (&self.turns, letter.numbers.iter().max()) else { return };
        let is_overtaken = |(number, entry): &(u64, &Entry)| {
            let is_later = |later: &u64| {
                later > number && self.queue.get(*later).and_then(Entry::subject) == entry.subject()
            };
            // Any other is only behind a summary, which went first.
            (turns.is_aside(*number) || self.suspect.is_some())
                && turns.may_be_overtaken((*number, entry), out.now)
                && entry.subject().is_some()
                && !letter.numbers.contains(number)
                && letter.numbers.iter().any(is_later)
        };
        let earlier = self.queue.iter().take_while(|(number, _)| *number < last);
        let overtaken = Vec::from_iter(earlier.filter(is_overtaken).map(|(number, _)| number));
        self.give_up(&overtaken, out);
    }

    fn give_up(&mut self, numbers: &[u64], out: &mut Outbox<'_>) {
        for &number in numbers {
            let Some(entry) = self.queue.get(number) else { continue };
            let cause = cause_of(entry).to_owned();
            if !entry.is_refused {
                self.reject(Reason::Refused, &cause, &Letter::of((number, entry)), out);
            }
            self.lose(&[number], &cause, out.now);
        }
    }

    /// A Sink's dead letter is only counted. Another would be refused in its turn, without end.
    fn reject(&mut self, reason: Reason, cause: &str, letter: &Letter, out: &mut Outbox<'_>) {
        let json = letter.event.json();
        let is_of_a_sink = |head: Head| head.source.is_some_and(|id| id.starts_with("Sink/"));
        let is_dead_letter_of_sink = letter.event_type == EventType::DeadLetter
            && serde_json::from_slice(json).is_ok_and(is_of_a_sink);
        if is_dead_letter_of_sink {
            out.count(reason, 1)
        } else {
            out.reject(reason, cause, None, json)
        }
        self.rejections.push((reason, cause.into()));
    }

    fn lose(&mut self, numbers: &[u64], cause: &str, now: Timestamp) {
        let entries = self.take(numbers);
        // A webhook's `maxAge` drops past alerts, which is what it is for.
        let alerts = entries.iter().filter_map(Entry::alert);
        let alerts = alerts.filter(|alert| !alert.past && is_worth_telling(alert, &self.sink));
        if let [first, ..] = &Vec::from_iter(alerts.clone())[..] {
            let words = format!(
                "has not delivered an alarm of {}, which is now a dead letter: {cause}",
                first.source
            );
            let trouble = Trouble::new(words.clone(), alerts);
            self.note_loss(trouble, Some(words), now);
        }
    }

    fn entries<'a>(&'a self, letter: &'a Letter) -> impl Iterator<Item = &'a Entry> {
        letter.numbers.iter().filter_map(|number| self.queue.get(*number))
    }
}
