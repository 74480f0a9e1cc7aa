//! Makes a period's report from what the log holds now.

use std::io::Cursor;
use std::ops::ControlFlow;
use std::thread;

use swale_crds::{Stage, report};
use swale_events::Timestamp;
use swale_log::{Isolation, Scanner};
use swale_report::{Definition, Draft, Period, Report};
use swale_service::Stop;

use crate::watch::Marks;
use crate::{Environment, Error};

pub(crate) struct Maker {
    pub(crate) environment: Environment,
    pub(crate) stage: Stage,
    pub(crate) parameters: report::Parameters,
    pub(crate) definition: Definition,
    pub(crate) stop: Stop,
}

pub(crate) struct Made {
    pub(crate) report: Report,
    /// None if the log had the whole period.
    pub(crate) kept_from: Option<Timestamp>,
}

impl Maker {
    pub(crate) fn new(environment: &Environment, stage: &Stage, stop: Stop) -> Result<Self, Error> {
        let (parameters, definition) = (stage.parameters.report().cloned().zip(Definition::of(stage)))
            .ok_or_else(|| {
                Error::NoSuchReport(format!("{} is no Report, or its time zone is unknown", stage.id))
            })?;
        Ok(Self { environment: environment.clone(), stage: stage.clone(), parameters, definition, stop })
    }

    pub(crate) fn period_at(&self, time: Timestamp) -> Result<Period, Error> {
        Ok(Period::at(self.definition.every, &self.definition.zone, time)?)
    }

    /// For a reader of records, which ends early when the work is to stop.
    pub(crate) fn flow(&self) -> ControlFlow<()> {
        if self.stop.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub(crate) fn check_stop(&self) -> Result<(), Error> {
        if self.stop.is_cancelled() { Err(Error::BrokenOff) } else { Ok(()) }
    }

    /// Does `work` on a thread of low priority, so that it takes only the time which the rules leave. Commits stay off
    /// that thread, since readings wait while a data folder takes one.
    pub(crate) fn in_background<T: Send>(
        &self,
        work: impl FnOnce(&dyn Scanner) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let work = || {
            lower_priority();
            work(&*self.environment.log.scanner()?)
        };
        thread::scope(|scope| {
            let worker = thread::Builder::new().name("report".into()).spawn_scoped(scope, work);
            worker.map_err(|_| Error::BrokenOff)?.join().map_err(|_| Error::BrokenOff)?
        })
    }

    pub(crate) fn make(
        &self,
        scanner: &dyn Scanner,
        period: &Period,
        marks: &Marks,
        now: Timestamp,
    ) -> Result<Made, Error> {
        let mut draft = Draft::new(&self.definition, period, now, &self.environment.scratch);
        for (topic, since) in self.definition.reads(period) {
            for partition in 0..self.environment.log.partitions(&topic)? {
                let mut offsets = scanner.extent(&topic, partition, Isolation::Committed)?;
                if since > Timestamp(0) {
                    let first = scanner.offset_at(&topic, partition, since, Isolation::Committed)?;
                    offsets.start = first.unwrap_or(offsets.end);
                }
                let mut outcome = Ok(());
                scanner.read(&topic, partition, offsets, Isolation::Committed, &mut |record| {
                    outcome = draft.add(&topic, record.payload);
                    if outcome.is_ok() { self.flow() } else { ControlFlow::Break(()) }
                })?;
                outcome?;
                self.check_stop()?;
            }
        }
        // After the reading, since retention goes on meanwhile.
        let kept_from = self.kept_from(scanner, period, marks, now)?;
        kept_from.into_iter().for_each(|time| draft.kept_from(time));
        Ok(Made { report: draft.finish()?, kept_from })
    }

    /// The receive time from which the log has all of the inputs' records, if that is after the period's start.
    pub(crate) fn kept_from(
        &self,
        scanner: &dyn Scanner,
        period: &Period,
        marks: &Marks,
        now: Timestamp,
    ) -> Result<Option<Timestamp>, Error> {
        let mut kept_from = None;
        for (topic, _) in self.definition.reads(period) {
            for partition in 0..self.environment.log.partitions(&topic)? {
                let extent = scanner.extent(&topic, partition, Isolation::Committed)?;
                if extent.start == 0 {
                    continue;
                }
                let (by_marks, mut by_first) = (marks.deleted_before(&topic, partition, extent.start), now);
                scanner.read(&topic, partition, extent, Isolation::Committed, &mut |record| {
                    by_first = record.timestamp;
                    ControlFlow::Break(())
                })?;
                kept_from = kept_from.max(Some(by_marks.map_or(by_first, |time| time.min(by_first))));
            }
        }
        Ok(kept_from.filter(|time| *time > period.window.start))
    }
}

pub(crate) fn workbook(report: &Report, with_readings: bool) -> Result<Vec<u8>, Error> {
    let mut bytes = Cursor::new(Vec::new());
    report.write_xlsx(&mut bytes, with_readings)?;
    Ok(bytes.into_inner())
}

/// Only Linux gives a thread a priority of its own. It is not the lowest, since the thread holds a data folder's lock
/// now and then, and the site would wait while it starved.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::debug!(%error, "a report is made at the site's own priority");
    }
}
