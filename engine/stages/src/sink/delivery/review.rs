//! Whether a Sink is in trouble, for its status and for the health alert `Undelivered`.

use swale_events::Timestamp;

use super::{Delivery, cause_of};
use crate::output::Outbox;
use crate::sink::queue::Entry;
use crate::sink::undelivered::{Trouble, is_worth_telling};

/// A person is told once a store has been away, or an event has waited, for so long.
const AWAY_MILLIS: i64 = 300_000;
const REVIEW_EVERY_MILLIS: i64 = 1_000;

impl Delivery {
    /// With a `complaint`, the Sink's status shows it too.
    pub(in crate::sink) fn note_loss(&mut self, trouble: Trouble, complaint: Option<String>, now: Timestamp) {
        if self.is_live {
            self.undelivered.note_loss(trouble, now);
            self.complaint = complaint.map(|words| format!("it {words}")).or(self.complaint.take());
        }
    }

    pub(super) fn is_worth_telling(&self, entry: &Entry) -> bool {
        entry.alert().is_none_or(|alert| is_worth_telling(alert, &self.sink))
    }

    /// Why the Sink is not simply running.
    pub(in crate::sink) fn trouble(&self) -> Option<&str> {
        let aside = || Some(cause_of(self.queue.get(self.turns.as_ref()?.aside().next()?)?));
        self.outage.as_deref().or_else(aside).or(self.complaint.as_deref())
    }

    pub(in crate::sink) fn needs_review(&self, now: Timestamp) -> bool {
        (self.undelivered.is_active() || self.trouble().is_some())
            && now - self.reviewed >= REVIEW_EVERY_MILLIS
    }

    /// Fires or resolves `Undelivered`.
    pub(in crate::sink) fn review(&mut self, out: &mut Outbox<'_>) {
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
        self.undelivered.update(trouble, away_since, self.queue.len(), is_well, out);
        self.complaint.take_if(|_| !self.undelivered.is_active());
    }
}
