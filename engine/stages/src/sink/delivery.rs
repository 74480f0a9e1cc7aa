//! Gets a Sink's events to its store, or has a person told. It does no I/O: the runtime asks it for letters, tries them, and
//! says what became of each.

use swale_crds::sink::Destination;
use swale_events::{Alert, Command, Reason, Timestamp};

use super::messages::{Message, Style};
use super::picker::Head;
use super::queue::{Entry, Failures, Queue};
use super::turns::{Letter, Turns};
use super::undelivered::{Trouble, Undelivered, is_worth_telling};
use crate::output::{Outbox, Port};
use crate::state::Stored;

/// The most events, and bytes of them, that wait before the Sink stops reading. Alarms for people are never too many.
const MAX_WAITING: usize = 1_000;
const MAX_WAITING_BYTES: usize = 1 << 20;
/// While a webhook or a mail server keeps up, so many wait at most.
const MESSAGE_BATCH: usize = 10;
const FIRST_PAUSE_MILLIS: i64 = 200;
const MAX_PAUSE_MILLIS: i64 = 10_000;
/// The longest pause that a store may ask for.
const MAX_RETRY_AFTER_MILLIS: i64 = 600_000;
/// After a failure that looks like an outage, no other event is tried for so long.
const PATIENCE_MILLIS: i64 = 30_000;
const AWAY_MILLIS: i64 = 300_000;
/// An event that is set aside is given up after so long, if the store takes others. So is the oldest of too many.
const GIVE_UP_MILLIS: i64 = 3_600_000;
const MAX_ASIDE: usize = 100;
const REVIEW_EVERY_MILLIS: i64 = 1_000;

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

pub(super) struct Delivery {
    sink: String,
    queue: Queue,
    /// None for a store that takes batches.
    turns: Option<Turns>,
    style: Style,
    batch: usize,
    /// A replay has nobody to tell, and must end.
    pub(super) is_live: bool,
    paused_until: Timestamp,
    pause: i64,
    /// The letter that has just failed, while another is tried.
    suspect: Option<Letter>,
    /// Why the last try failed.
    outage: Option<String>,
    /// Since when the store has taken nothing that is worth telling of.
    away_since: Option<Timestamp>,
    has_opened_store: bool,
    last_delivery: Timestamp,
    /// The latest loss of an alarm, until the store takes something.
    complaint: Option<String>,
    undelivered: Undelivered,
    reviewed: Timestamp,
    /// The causes of its dead letters, for the log.
    pub(super) rejections: Vec<(Reason, String)>,
}

impl Delivery {
    pub(super) fn new(sink: String, destination: &Destination) -> Self {
        let style = Style::of(destination);
        let sends_letters = matches!(destination, Destination::Webhook { .. } | Destination::Email { .. });
        Self {
            sink,
            queue: Queue::default(),
            turns: destination.takes_one_at_a_time().then(|| Turns::new(style)),
            style,
            batch: if sends_letters { MESSAGE_BATCH } else { MAX_WAITING },
            is_live: true,
            paused_until: Timestamp::MIN,
            pause: FIRST_PAUSE_MILLIS,
            suspect: None,
            outage: None,
            away_since: None,
            has_opened_store: false,
            last_delivery: Timestamp::MIN,
            complaint: None,
            undelivered: Undelivered::new(),
            reviewed: Timestamp::MIN,
            rejections: Vec::new(),
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.queue.len()
    }

    fn aside(&self) -> usize {
        self.turns.as_ref().map_or(0, |turns| turns.aside().len())
    }

    fn is_aside(&self, number: u64) -> bool {
        self.turns.as_ref().is_some_and(|turns| turns.is_aside(number))
    }

    /// In trouble it reads further ahead, to find an event that gets through.
    pub(super) fn is_full(&self) -> bool {
        let count = self.queue.len() - if self.style == Style::OneByOne { 0 } else { self.queue.alarms() };
        let most = if self.outage.is_some() || self.aside() > 0 { MAX_WAITING } else { self.batch };
        count >= most || self.queue.bytes() >= MAX_WAITING_BYTES
    }

    pub(super) fn push(&mut self, entry: Entry) {
        let number = self.queue.push(entry);
        if let Some(turns) = self.turns.as_mut().filter(|turns| turns.aside().len() > 0) {
            // Each gets another try before it is overtaken.
            let subject = |number| self.queue.get(number).and_then(Entry::subject);
            turns.wake(|aside| {
                aside != number && subject(aside).is_some() && subject(aside) == subject(number)
            });
            turns.tidy(&self.queue);
        }
    }

    /// Drops the repeats that wait, of the alerts that pass `test`.
    pub(super) fn drop_repeats(&mut self, test: impl Fn(&Alert) -> bool) {
        let is_unwanted = |one: &Message| one.repeat.is_some() && one.withdrawn.is_none() && test(&one.alert);
        let unwanted =
            self.queue.iter().filter(|(_, entry)| entry.message.as_deref().is_some_and(is_unwanted));
        self.take(&Vec::from_iter(unwanted.map(|(number, _)| number)));
    }

    pub(super) fn drop_commands(&mut self) {
        let is_command = |entry: &Entry| serde_json::from_slice::<Command>(entry.event.json()).is_ok();
        let commands = self.queue.iter().filter(|(_, entry)| is_command(entry));
        self.take(&Vec::from_iter(commands.map(|(number, _)| number)));
    }

    fn take(&mut self, numbers: &[u64]) -> Vec<Entry> {
        let entries = numbers.iter().filter_map(|number| self.queue.remove(*number)).collect();
        self.turns.iter_mut().for_each(|turns| turns.tidy(&self.queue));
        entries
    }

    pub(super) fn take_all(&mut self) -> Vec<Entry> {
        self.take(&Vec::from_iter(self.queue.iter().map(|(number, _)| number)))
    }

    pub(super) fn is_paused(&self, now: Timestamp) -> bool {
        now < self.paused_until
    }

    pub(super) fn has_letters(&self, now: Timestamp) -> bool {
        let has_any =
            self.turns.as_ref().map_or(self.queue.len() > 0, |turns| turns.first(&self.queue, now).is_some());
        has_any && !self.is_paused(now)
    }

    /// What to try next: a batch, or one letter.
    pub(super) fn letters(&mut self, out: &Outbox<'_>) -> Vec<Letter> {
        let Some(turns) = &self.turns else {
            return self.queue.iter().take(MAX_WAITING).map(Letter::of).collect();
        };
        let other = self.suspect.as_ref().and_then(|failed| turns.other_than(failed, &self.queue, out.now));
        self.suspect.take_if(|_| other.is_none());
        let number = other.or_else(|| turns.first(&self.queue, out.now));
        Vec::from_iter(number.and_then(|number| turns.letter(number, other.is_some(), &self.queue, out)))
    }

    pub(super) fn on_opening(&mut self, opened: Result<(), Failure>, now: Timestamp) {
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
    pub(super) fn settle(&mut self, letter: Letter, outcome: Outcome, out: &mut Outbox<'_>) {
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
                self.reject(reason, &cause, letter.event.json(), out);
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
            self.reject(Reason::Refused, &cause, letter.event.json(), out);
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
            let (cause, event) = (cause_of(entry).to_owned(), entry.event.clone());
            if !entry.is_refused {
                self.reject(Reason::Refused, &cause, event.json(), out);
            }
            self.lose(&[number], &cause, out.now);
        }
    }

    /// A Sink's dead letter is only counted. Another would be refused in its turn, without end.
    fn reject(&mut self, reason: Reason, cause: &str, json: &[u8], out: &mut Outbox<'_>) {
        let is_dead_letter_of_sink = serde_json::from_slice::<Head>(json).is_ok_and(|head| {
            head.severity.is_none() && head.source.is_some_and(|id| id.starts_with("Sink/"))
        });
        if is_dead_letter_of_sink {
            out.count(reason, 1)
        } else {
            out.reject(reason, cause, None, json)
        }
        self.rejections.push((reason, cause.into()));
    }

    fn lose(&mut self, numbers: &[u64], cause: &str, now: Timestamp) {
        let entries = self.take(numbers);
        let alerts =
            entries.iter().filter_map(Entry::alert).filter(|alert| is_worth_telling(alert, &self.sink));
        if let [first, ..] = &Vec::from_iter(alerts.clone())[..] {
            let words = format!(
                "has not delivered an alarm of {}, which is now a dead letter: {cause}",
                first.source
            );
            let trouble = Trouble::new(words.clone(), alerts);
            self.note_loss(trouble, Some(words), now);
        }
    }

    /// With a `complaint`, the Sink's status shows it too.
    pub(super) fn note_loss(&mut self, trouble: Trouble, complaint: Option<String>, now: Timestamp) {
        if self.is_live {
            self.undelivered.note_loss(trouble, now);
            self.complaint = complaint.map(|words| format!("it {words}")).or(self.complaint.take());
        }
    }

    fn entries<'a>(&'a self, letter: &'a Letter) -> impl Iterator<Item = &'a Entry> {
        letter.numbers.iter().filter_map(|number| self.queue.get(*number))
    }

    fn is_worth_telling(&self, entry: &Entry) -> bool {
        entry.alert().is_none_or(|alert| is_worth_telling(alert, &self.sink))
    }

    /// Why the Sink is not simply running.
    pub(super) fn trouble(&self) -> Option<&str> {
        let aside = || Some(cause_of(self.queue.get(self.turns.as_ref()?.aside().next()?)?));
        self.outage.as_deref().or_else(aside).or(self.complaint.as_deref())
    }

    pub(super) fn needs_review(&self, now: Timestamp) -> bool {
        (self.undelivered.is_active() || self.trouble().is_some())
            && now - self.reviewed >= REVIEW_EVERY_MILLIS
    }

    /// Fires or resolves `Undelivered`.
    pub(super) fn review(&mut self, out: &mut Outbox<'_>) {
        self.reviewed = out.now;
        if !self.is_live || !self.undelivered.is_active() && self.trouble().is_none() {
            return;
        }
        let is_late = |(number, entry): &(u64, &Entry)| {
            let is_old =
                out.now - entry.queued >= AWAY_MILLIS && (entry.alert().is_some() || !self.is_aside(*number));
            (entry.is_refused || is_old) && self.is_worth_telling(entry)
        };
        let late = Vec::from_iter(self.queue.iter().filter(is_late));
        let away_since = self.away_since.into_iter().chain(late.first().map(|(_, entry)| entry.queued)).min();
        let words = match (&self.outage, away_since, late.iter().find(|(number, _)| self.is_aside(*number))) {
            (Some(cause), Some(since), _) if out.now - since >= AWAY_MILLIS => {
                Some(format!("has been unable to deliver since {since}: {cause}"))
            }
            (.., Some((_, entry))) => {
                let rule = entry.alert().map_or("", |alert| &alert.source);
                Some(format!("can't deliver an alarm of {rule}: {}", cause_of(entry)))
            }
            _ => None,
        };
        let trouble =
            words.map(|words| Trouble::new(words, self.queue.iter().filter_map(|(_, entry)| entry.alert())));
        let is_well = self.has_opened_store && away_since.is_none();
        self.undelivered.update(trouble, self.queue.len(), is_well, out);
        self.complaint.take_if(|_| !self.undelivered.is_active());
    }

    /// The wall clock has gone back to `now`.
    pub(super) fn rewind(&mut self, now: Timestamp) {
        (self.paused_until, self.reviewed) = (Timestamp::MIN, Timestamp::MIN);
        self.away_since = self.away_since.map(|since| since.min(now));
        self.turns.iter_mut().for_each(|turns| turns.wake(|_| true));
        self.queue.rewind(now);
    }

    pub(super) fn retire(&mut self, out: &mut Outbox<'_>) {
        self.undelivered.retire(out);
    }

    /// What was refused is tried again at once, since an edit may have mended it.
    pub(super) fn resume(&mut self) {
        self.queue.resume();
        if let Some(turns) = &mut self.turns {
            let refused = self.queue.iter().filter(|(_, entry)| entry.is_refused);
            refused.for_each(|(number, _)| turns.set_aside(number, Timestamp::MIN));
            turns.wake(|_| true);
        }
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.queue, self.undelivered.state()]
    }
}

fn cause_of(entry: &Entry) -> &str {
    entry.failures.as_ref().map_or("the store has refused it", |failures| &failures.cause)
}
