//! Prints a live run's events. It reads the log like anything else, so a terminal that stalls stops no rule.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Stdout};
use std::sync::Arc;
use std::time::Duration;

use swale_crds::{SitePlan, Topic};
use swale_events::Timestamp;
use swale_log::disk::{DiskLog, Reader};
use swale_service::Stop;
use swale_standalone::wait_until_read;
use tokio::sync::watch;
use wildmatch::WildMatch;

use super::{Arguments, REMARKED, ends};
use crate::print::{Printer, labels_in, remark};

const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// The results of the simulator's past are held back until all stages have computed theirs, or for so long.
const TIME_FOR_THE_PAST: Duration = Duration::from_secs(3);
/// So many records are put in order together.
const BATCH_RECORDS: usize = 1_024;

/// Its header stays in the buffer until the printing thread flushes it, since only that thread may wait for a reader.
type LivePrinter = Printer<BufWriter<Stdout>>;

pub(super) struct Printing {
    log: DiskLog,
    reader: Reader,
    globs: Vec<WildMatch>,
    printer: LivePrinter,
    is_simulated: bool,
    printed: BTreeSet<Topic>,
    /// The topics of all plans so far, each with its first writer's place in the plan.
    known: BTreeMap<String, usize>,
}

impl Printing {
    pub(super) fn new(log: &DiskLog, arguments: &Arguments, printer: LivePrinter) -> Self {
        Self {
            log: log.clone(),
            reader: Reader::new(log),
            globs: arguments.topic.iter().map(|glob| WildMatch::new(glob)).collect(),
            printer,
            is_simulated: arguments.simulate,
            printed: BTreeSet::new(),
            known: BTreeMap::new(),
        }
    }

    /// Returns when the site has `ended` and all is printed.
    pub(super) fn run(
        mut self,
        mut plan: watch::Receiver<Arc<SitePlan>>,
        ended: &Stop,
    ) -> anyhow::Result<()> {
        // On a terminal, the addresses come before the header.
        swale_service::drain_stderr();
        self.printer.flush()?;
        if self.is_simulated {
            let first = plan.borrow().clone();
            wait_until_read(&self.log, &first.stages, TIME_FOR_THE_PAST);
        }
        plan.mark_changed();
        loop {
            let is_last = ended.is_cancelled();
            if plan.has_changed().unwrap_or(false) {
                let plan = plan.borrow_and_update().clone();
                self.follow(&plan)?;
            }
            while self.print_batch()? {}
            self.printer.flush()?;
            if is_last {
                return Ok(());
            }
            self.reader.wait(IDLE_INTERVAL, || ended.is_cancelled());
        }
    }

    /// Says whether there was any record.
    fn print_batch(&mut self) -> anyhow::Result<bool> {
        let mut batch = Vec::new();
        while batch.len() < BATCH_RECORDS
            && let Some((topic, time, json)) = self.reader.next_record()?
        {
            batch.push((topic.to_owned(), time, json.to_vec()));
        }
        // A result, its alert and its command have one receive time, and must be shown in that order.
        for moment in batch.chunk_by_mut(|(_, one, _), (_, other, _)| one == other) {
            moment.sort_by_key(|(topic, ..)| self.known.get(topic));
        }
        for (topic, time, json) in &batch {
            if self.printed.iter().any(|printed| printed.as_str() == topic) {
                self.printer.print(topic, *time, json)?;
            } else if REMARKED.contains(&topic.as_str()) {
                remark(self.printer.table_row(*time, json).unwrap_or_default());
            }
        }
        Ok(!batch.is_empty())
    }

    fn follow(&mut self, plan: &SitePlan) -> anyhow::Result<()> {
        if !self.known.is_empty() {
            remark(format!("The edit is in effect, and {} resources are running.", plan.stages.len()));
        }
        plan.stages.iter().for_each(crate::manifests::warn_of);
        self.printer.label_of = labels_in(swale_crds::Inventories::of(&plan.stages));
        let reports = REMARKED.map(|name| Topic::new("", name));
        let written: BTreeSet<_> =
            plan.stages.iter().flat_map(|stage| stage.output_topics()).chain(&reports).cloned().collect();
        let is_asked = |topic: &&Topic| self.globs.iter().any(|glob| glob.matches(topic));
        self.printed = if self.globs.is_empty() {
            ends(&plan.stages, self.is_simulated)
        } else {
            written.iter().filter(is_asked).cloned().collect()
        };
        for topic in self.printed.iter().chain(&reports) {
            if self.reader.offsets().all(|(read, _)| read != topic.as_str()) {
                // A topic that only now counts as an end of the pipeline is printed from now on.
                let start = if self.known.contains_key(topic.as_str()) {
                    i64::MAX
                } else {
                    self.log.offset_since(topic, Timestamp::MAX)?
                };
                self.reader.seek(topic, start);
            }
        }
        self.known.extend(reports.iter().map(|topic| (topic.to_string(), usize::MAX)));
        for (place, stage) in plan.stages.iter().enumerate().rev() {
            self.known.extend(stage.output_topics().iter().map(|topic| (topic.to_string(), place)));
        }
        Ok(())
    }
}
