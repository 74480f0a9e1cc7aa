//! `swale run --data`. Printing reads the log like anything else, so a terminal that stalls stops no rule.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use swale_crds::{SitePlan, Topic};
use swale_events::Timestamp;
use swale_log::disk::{DiskLog, Reader};
use swale_service::{Service, Stop};
use tokio::sync::{oneshot, watch};
use wildmatch::WildMatch;

use super::live::{LivePrinter, PRINT_DRAIN_TIME};
use super::{Arguments, REMARKED, Run, ends, matching};
use crate::print::remark;

const IDLE_INTERVAL: Duration = Duration::from_secs(1);

impl Arguments {
    pub(super) async fn site(self) -> anyhow::Result<()> {
        let service = Service::stopped_by_signal()?;
        let site = self.data.open(self.manifests.watched(), &self.sink_options, &service)?;
        let (plan, log) = (site.plan(), site.log().clone());
        let stages: Vec<_> = plan.borrow().all_stages().cloned().collect();
        let run = Run { topics: matching(&stages, &self.topic)?, stages, arguments: self };
        let (gateway, console_listeners) = run.listen(&service).await?;

        let (ended, (on_printed, printed)) = (Stop::new(), oneshot::channel());
        let mut printing = Printing {
            reader: Reader::new(&log),
            log: log.clone(),
            globs: run.arguments.topic.iter().map(|glob| WildMatch::new(glob)).collect(),
            printer: run.live_printer()?,
            is_simulated: run.arguments.simulate,
            printed: BTreeSet::new(),
            known: BTreeSet::new(),
        };
        let has_ended = ended.clone();
        thread::spawn(move || {
            // A site that was left running must not end because nobody listens any more.
            if let Err(error) = printing.run(plan, &has_ended) {
                remark(format!("Nothing more is printed: {error}"));
            }
            let _ = on_printed.send(());
        });
        site.serve(gateway, Some((run.console(false), console_listeners)), run.arguments.simulate, service)
            .await?;
        ended.cancel();
        log.wake();
        let _ = tokio::time::timeout(PRINT_DRAIN_TIME, printed).await;
        Ok(())
    }
}

struct Printing {
    log: DiskLog,
    reader: Reader,
    globs: Vec<WildMatch>,
    printer: LivePrinter,
    is_simulated: bool,
    printed: BTreeSet<Topic>,
    /// The topics of all plans so far.
    known: BTreeSet<Topic>,
}

impl Printing {
    fn run(&mut self, mut plan: watch::Receiver<Arc<SitePlan>>, ended: &Stop) -> anyhow::Result<()> {
        // On a terminal, the addresses come before the header.
        swale_service::drain_stderr();
        self.printer.flush()?;
        plan.mark_changed();
        loop {
            let is_last = ended.is_cancelled();
            if plan.has_changed().unwrap_or(false) {
                let plan = plan.borrow_and_update().clone();
                self.follow(&plan)?;
            }
            while let Some((topic, time, json)) = self.reader.next_record()? {
                if self.printed.iter().any(|printed| printed.as_str() == topic) {
                    self.printer.print(topic, time, json)?;
                } else if REMARKED.contains(&topic) {
                    remark(self.printer.table_row(time, json).unwrap_or_default());
                }
            }
            self.printer.flush()?;
            if is_last {
                return Ok(());
            }
            self.reader.wait(IDLE_INTERVAL, || ended.is_cancelled());
        }
    }

    fn follow(&mut self, plan: &SitePlan) -> anyhow::Result<()> {
        if !self.known.is_empty() {
            remark(format!("The edit is in effect, and {} resources are running.", plan.stages.len()));
        }
        plan.stages.iter().for_each(crate::manifests::warn_of);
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
                let start = if self.known.contains(topic) {
                    i64::MAX
                } else {
                    self.log.offset_since(topic, Timestamp::MAX)?
                };
                self.reader.seek(topic, start);
            }
        }
        self.known.extend(written);
        Ok(())
    }
}
