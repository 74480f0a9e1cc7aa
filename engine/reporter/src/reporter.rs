//! One Report's work, a step at a time. It is told the time, and never sleeps.
//!
//! A report is in the index before it is mailed, and is noted as sent afterwards. So no crash loses a mail, and only
//! one between the server's answer and that note repeats it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use swale_crds::report::Email;
use swale_events::{Alert, Timestamp, topics};
use swale_log::{Producer, Route, Scanner};
use swale_report::Period;

use crate::Error;
use crate::files::Deflated;
use crate::health::{self, Trouble};
use crate::index::{self, Days, Entry, Index, Mailing, Progress, days_of};
use crate::mail::{Contents, Post};
use crate::maker::{Made, Maker, workbook};
use crate::schedule::Schedule;

/// In Base64, and with a page, this is about what fits the 10 MB that most mail servers take.
const MAX_WORKBOOK_BYTES: usize = 7_000_000;
/// More values fit no such workbook, so none is written.
const MAX_WORKBOOK_VALUES: u64 = 1_000_000;
/// No more periods are made up for, so that a clock which leaps ahead fills no mailbox.
const MAX_MISSED_PERIODS: usize = 60;
/// A Report that comes back, as after it could not run, makes up for the periods that ended in this time before.
const MAX_ABSENCE_MILLIS: i64 = 31 * 24 * 3_600_000;
/// Marks that have merely moved on are saved no more often. After a crash, their records are only read again.
const SAVE_MARKS_MILLIS: i64 = 600_000;

pub(crate) struct Reporter {
    maker: Arc<Maker>,
    post: Arc<Post>,
    schedule: Schedule,
    producer: Box<dyn Producer>,
    progress: Progress,
    entries: BTreeMap<Days, Entry>,
    /// The entries that differ from the index's.
    changed: BTreeSet<Days>,
    saved_at: Option<Timestamp>,
    making: Option<Trouble>,
    mailing: Option<Trouble>,
}

/// A report as it is stored.
struct Rendered {
    digest: String,
    kept_from: Option<Timestamp>,
    summary: String,
    warnings: Vec<String>,
    page: Deflated,
    figures: Deflated,
    workbook: Option<Deflated>,
}

enum Outcome {
    New(Rendered),
    Unchanged,
    /// The log no longer has all that the stored report was made from.
    TooLate,
}

impl Reporter {
    /// The `index` must have been read after the `producer` was opened, which ends any earlier reporter's writing.
    pub(crate) fn new(
        maker: Arc<Maker>,
        post: Arc<Post>,
        producer: Box<dyn Producer>,
        index: Index,
        firing: Option<Alert>,
        now: Timestamp,
    ) -> Self {
        let began = maker.stage.start_time.unwrap_or(now);
        let mut progress = index.progress.unwrap_or_else(|| Progress {
            began,
            next: began,
            end_seen: None,
            last_late: None,
            marks: Default::default(),
            alert: None,
        });
        progress.alert = firing.or(progress.alert);
        Self {
            schedule: Schedule::new(&maker.parameters),
            maker,
            post,
            producer,
            progress,
            entries: index.entries,
            changed: BTreeSet::new(),
            saved_at: None,
            making: None,
            mailing: None,
        }
    }

    /// After an error, drop it and open another.
    pub(crate) fn step(&mut self, now: Timestamp) -> Result<(), Error> {
        self.follow_clock(now);
        if self.may_try(&self.making, now) {
            let outcome = self.watch(now).and_then(|()| self.make_what_is_due(now));
            let words = self.words_for(outcome, "can't make a report")?;
            self.making = Trouble::after(self.making.take(), words, now);
        }
        if self.may_try(&self.mailing, now) {
            let outcome = self.mail_what_is_due(now);
            let words = self.words_for(outcome, "can't read a report to mail it")?;
            self.mailing = Trouble::after(self.mailing.take(), words, now);
        }
        self.tell_health(now)?;
        if !self.changed.is_empty()
            || self.saved_at.is_none_or(|time| (now - time).abs() >= SAVE_MARKS_MILLIS)
        {
            self.save(now)?;
        }
        Ok(())
    }

    fn may_try(&self, trouble: &Option<Trouble>, now: Timestamp) -> bool {
        trouble.as_ref().is_none_or(|trouble| {
            (now - trouble.last_tried).abs() >= self.schedule.pause_after(trouble.failures)
        })
    }

    /// Any failure but one to write is a trouble to tell of.
    fn words_for(
        &self,
        outcome: Result<Option<String>, Error>,
        failure: &str,
    ) -> Result<Option<String>, Error> {
        self.maker.check_stop()?;
        match outcome {
            Err(error @ Error::Write(_)) => Err(error),
            Err(error) => Ok(Some(format!("{failure}: {error}"))),
            Ok(words) => Ok(words),
        }
    }

    /// After a clock was set back, periods end a second time. Their reports are then mailed only if they differ.
    fn follow_clock(&mut self, now: Timestamp) {
        let Progress { began, next, end_seen, last_late, .. } = &mut self.progress;
        let earliest =
            self.maker.stage.start_time.map_or(*began, |start| (start - MAX_ABSENCE_MILLIS).max(*began));
        *next = now.min(*next).max(earliest);
        for time in [end_seen, last_late].into_iter().flatten() {
            *time = now.min(*time);
        }
    }

    fn watch(&mut self, now: Timestamp) -> Result<(), Error> {
        let (maker, marks) = (&*self.maker, &self.progress.marks);
        let (marks, late) = maker.in_background(|scanner| marks.advance(maker, scanner, now))?;
        self.progress.marks = marks;
        self.progress.last_late = self.progress.last_late.max(late.last_received);
        for days in late.periods {
            if let Some(entry) = self.entries.get_mut(&days)
                && entry.stale_since.is_none()
                && entry.microservice_id == *maker.stage.microservice_id
            {
                entry.stale_since = Some(now);
                self.changed.insert(days);
            }
        }
        Ok(())
    }

    /// Gives the words of a trouble, if the sources have held a report up for long.
    fn make_what_is_due(&mut self, now: Timestamp) -> Result<Option<String>, Error> {
        let mut due = Vec::new();
        let mut period = self.next_period(now)?;
        if period.window.end <= now && self.progress.end_seen.is_none() {
            self.progress.end_seen = Some(now);
            self.save(now)?;
        }
        while period.window.end <= now {
            let next = period.next()?;
            due.push((self.schedule.first(period.window.end, &self.progress), period, true));
            period = next;
        }
        for entry in
            self.entries.values().filter(|entry| entry.microservice_id == *self.maker.stage.microservice_id)
        {
            if let Some(time) = self.schedule.revision(entry, &self.progress) {
                due.push((time, self.maker.period_at(entry.window.start)?, false));
            }
        }
        due.retain(|(time, ..)| *time <= now);
        if due.is_empty() {
            return Ok(None);
        }

        let (watermark, slowest) = self.slowest_source()?;
        let mut trouble = None;
        for (time, period, is_first) in due {
            if watermark < time {
                if now - time >= self.schedule.patience_with_sources() {
                    trouble = Some(format!(
                        "can't make the report of {period}, because {slowest} is stopped or behind"
                    ));
                }
                continue;
            }
            self.make(&period, now)?;
            if is_first {
                self.progress.next = period.window.end;
                if period.next()?.window.end > now {
                    self.progress.end_seen = None;
                }
            }
            self.save(now)?;
        }
        Ok(trouble)
    }

    fn next_period(&self, now: Timestamp) -> Result<Period, Error> {
        let next = self.maker.period_at(self.progress.next)?;
        let mut oldest = self.maker.period_at(now)?;
        for _ in 0..MAX_MISSED_PERIODS {
            if oldest.window.start <= next.window.start {
                return Ok(next);
            }
            oldest = oldest.previous()?;
        }
        Ok(oldest)
    }

    /// The receive time before which all inputs are complete, and the resource that is the last to get there.
    fn slowest_source(&self) -> Result<(Timestamp, String), Error> {
        let log = &self.maker.environment.log;
        let scanner = log.scanner()?;
        let mut slowest = (Timestamp::MAX, String::new());
        for source in self.maker.parameters.inputs.iter().filter_map(|input| input.upstream.as_ref()) {
            let partitions =
                Vec::from_iter((0..log.partitions(&source.topic)?).map(|nth| (source.topic.as_str(), nth)));
            for committed in scanner.group_offsets(&source.group, &partitions)? {
                slowest = slowest.min((committed.watermark.unwrap_or(Timestamp::MIN), source.id.to_string()));
            }
        }
        Ok(slowest)
    }

    /// Stores the period's report, or a revision if it has one that differs.
    fn make(&mut self, period: &Period, now: Timestamp) -> Result<(), Error> {
        let (maker, marks, days) = (&*self.maker, &self.progress.marks, days_of(period));
        let stored = self.entries.get(&days);
        // After an edit of the time zone, a period with the same days may end again.
        if stored.is_some_and(|stored| stored.microservice_id != *maker.stage.microservice_id) {
            return Ok(());
        }
        let revision = stored.map_or(0, |stored| stored.revision + 1);
        let outcome = maker.in_background(|scanner| {
            let Made { mut report, kept_from } = maker.make(scanner, period, marks, now)?;
            match stored {
                Some(stored) if stored.digest == report.digest() => return Ok(Outcome::Unchanged),
                Some(stored) if stored.kept_from < kept_from => return Ok(Outcome::TooLate),
                _ => report.revision = revision,
            }
            let summary = report.summary();
            let whole =
                (summary.values <= MAX_WORKBOOK_VALUES).then(|| workbook(&report, true)).transpose()?;
            Ok(Outcome::New(Rendered {
                digest: report.digest().into(),
                kept_from,
                summary: summary.to_string(),
                warnings: report.warnings(),
                page: Deflated::new(report.html().as_bytes()),
                figures: Deflated::new(&workbook(&report, false)?),
                workbook: whole
                    .filter(|bytes| bytes.len() <= MAX_WORKBOOK_BYTES)
                    .map(|bytes| Deflated::new(&bytes)),
            }))
        })?;
        self.changed.insert(days);
        let Outcome::New(rendered) = outcome else {
            if let Some(stored) = self.entries.get_mut(&days) {
                let is_stale = stored.stale_since.take().is_some();
                stored.lacks_late_readings |= is_stale && matches!(outcome, Outcome::TooLate);
            }
            return Ok(());
        };
        let mut store = |file: &Deflated, topic| {
            file.store(&mut *self.producer, maker.stage.topic_prefix(), topic, now).map_err(Error::Write)
        };
        let entry = Entry {
            first_day: period.first_day,
            last_day: period.last_day,
            window: period.window,
            period: period.to_string(),
            microservice_id: maker.stage.microservice_id.to_string(),
            revision,
            made_at: now,
            page: store(&rendered.page, topics::REPORTS_PAGES)?,
            figures: store(&rendered.figures, topics::REPORTS_PAGES)?,
            workbook: rendered.workbook.map(|file| store(&file, topics::REPORTS_WORKBOOKS)).transpose()?,
            digest: rendered.digest,
            kept_from: rendered.kept_from,
            summary: rendered.summary,
            warnings: rendered.warnings,
            mailing: match maker.parameters.email {
                Some(_) => Mailing::Due { reached: Vec::new() },
                None => Mailing::Unwanted,
            },
            stale_since: None,
            lacks_late_readings: false,
        };
        tracing::info!(revision, "made the report of {period}");
        self.entries.insert(days, entry);
        Ok(())
    }

    fn unmailed(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| matches!(entry.mailing, Mailing::Due { .. }))
    }

    /// Gives the words of a trouble, if some recipient still lacks a report.
    fn mail_what_is_due(&mut self, now: Timestamp) -> Result<Option<String>, Error> {
        let due = Vec::from_iter(self.unmailed().cloned());
        if due.is_empty() {
            return Ok(None);
        }
        let maker = self.maker.clone();
        let scanner = maker.environment.log.scanner()?;
        let mut trouble = None;
        for mut entry in due {
            maker.check_stop()?;
            // A reporter that another has replaced fails here, and so sends nothing.
            self.save(now)?;
            let failure = match &maker.parameters.email {
                Some(email) => self.mail(&mut entry, email, &*scanner, now)?,
                None => {
                    entry.mailing = Mailing::Unwanted;
                    None
                }
            };
            let is_outage = failure.as_ref().is_some_and(|failure| failure.is_outage);
            trouble = trouble.or(failure
                .map(|failure| format!("can't mail the report of {}: {}", entry.period, failure.cause)));
            if is_outage {
                break;
            }
            self.changed.insert(entry.days());
            self.entries.insert(entry.days(), entry);
            self.save(now)?;
        }
        Ok(trouble)
    }

    fn mail(
        &self,
        entry: &mut Entry,
        email: &Email,
        scanner: &dyn Scanner,
        now: Timestamp,
    ) -> Result<Option<Failure>, Error> {
        let Mailing::Due { mut reached } = entry.mailing.clone() else { return Ok(None) };
        let to = Vec::from_iter(email.to.iter().filter(|address| !reached.contains(address)).cloned());
        if to.is_empty() || !reached.is_empty() && now >= self.schedule.give_up_at(entry) {
            entry.mailing = Mailing::Sent { missed: to };
            return Ok(None);
        }
        let contents = Contents::fetch(entry, scanner, self.maker.stage.topic_prefix())?;
        let receipt = match (self.post)(email, &to, &contents.parcels(&self.maker, entry)) {
            Ok(receipt) => receipt,
            Err(outage) => return Ok(Some(Failure { cause: outage.message, is_outage: true })),
        };
        reached.extend(receipt.reached);
        entry.mailing = match receipt.refusal {
            Some(_) => Mailing::Due { reached },
            None => Mailing::Sent { missed: Vec::new() },
        };
        Ok(receipt.refusal.map(|cause| Failure { cause, is_outage: false }))
    }

    fn tell_health(&mut self, now: Timestamp) -> Result<(), Error> {
        let troubles = || self.mailing.iter().chain(&self.making);
        let lasting = troubles().find(|trouble| now - trouble.since >= self.schedule.patience());
        let alert = match (&self.progress.alert, lasting) {
            (None, Some(trouble)) => trouble.firing(&self.maker.stage, self.unmailed().count(), now),
            (Some(firing), _) if troubles().next().is_none() => health::resolved(firing.clone(), now),
            _ => return Ok(()),
        };
        let topic = [self.maker.stage.topic_prefix(), topics::HEALTH_ALERTS].concat();
        let route = Route { number: 1, topic: &topic, partition: 0 };
        self.producer
            .write(route, Some(&alert.source), now, &serde_json::to_vec(&alert)?)
            .map_err(Error::Write)?;
        self.progress.alert = self.progress.alert.is_none().then_some(alert);
        self.save(now)
    }

    fn save(&mut self, now: Timestamp) -> Result<(), Error> {
        let stage = &self.maker.stage;
        let changed = std::mem::take(&mut self.changed);
        let entries = changed.iter().filter_map(|days| self.entries.get(days));
        self.producer.flush().map_err(Error::Write)?;
        index::write(&mut *self.producer, stage.topic_prefix(), &stage.id.name, &self.progress, entries)?;
        self.producer.commit(Vec::new(), true).map_err(Error::Write)?;
        self.saved_at = Some(now);
        Ok(())
    }
}

/// Why a mail has not reached all of its recipients.
struct Failure {
    cause: String,
    /// Whether the server would take no other mail either.
    is_outage: bool,
}
