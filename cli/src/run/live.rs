//! `swale run` without `--input` or `--data`. Printing reads the log like anything else, so a terminal that stalls stops no rule.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Stdout, stdout};
use std::time::Duration;
use std::{process, thread};

use swale_log::{MemoryLog, Overflow, Subscription};
use swale_service::{Service, Stop};
use swale_standalone::Live;

use super::{REMARKED, Run};
use crate::print::{Printer, remark};
use crate::summary::{self, Written};

const PRINT_BACKLOG_BYTES: usize = 16 << 20;
/// How long the last events get to be printed, once the run has ended.
pub(super) const PRINT_DRAIN_TIME: Duration = Duration::from_secs(2);
/// After a signal the process ends within this time, whatever it is waiting for.
const MAX_STOP_TIME: Duration = Duration::from_secs(45);

pub(super) type LivePrinter = Printer<BufWriter<Stdout>>;

impl Run {
    /// Opens every port, and says where they are.
    pub(super) async fn listen(
        &self,
        service: &Service,
    ) -> anyhow::Result<(swale_gateway::Listeners, swale_console::Listeners)> {
        let (gateway, console) = (
            self.arguments.listen.open(&self.arguments.tls, Some(&self.arguments.sink_options)).await?,
            self.arguments.console.open(&self.arguments.tls).await?,
        );
        let health = service.serve_at_or_near(self.arguments.metrics_listen).await?;
        let url = gateway.http.urls(swale_gateway::TELEMETRY_PATH)?;
        remark(format!("Taking readings at {url} (Ctrl-C stops)"));
        remark(format!("The dashboard is at {}", console.ports.urls("")?));
        remark(format!("Health and metrics are at http://{health}"));
        tokio::spawn(exit_soon_after(service.stop.clone()));
        Ok((gateway, console))
    }

    /// Its header stays in the buffer until the printing thread flushes it, since only that thread may wait for a reader.
    pub(super) fn live_printer(&self) -> io::Result<LivePrinter> {
        self.printer(BufWriter::new(stdout()))
    }

    pub(super) async fn live(self) -> anyhow::Result<()> {
        let service = Service::stopped_by_signal()?;
        let (gateway, console_listeners) = self.listen(&service).await?;

        let log = MemoryLog::default();
        let results = log.subscribe(
            self.topics.iter().map(|topic| topic.as_str()),
            PRINT_BACKLOG_BYTES,
            Overflow::DropOldest,
        );
        let reports = log.subscribe(REMARKED, PRINT_BACKLOG_BYTES, Overflow::DropOldest);
        let backlogs = [results.backlog(), reports.backlog()];
        let (printer, stop) = (self.live_printer()?, service.stop.clone());
        let printing = thread::spawn(move || print(&results, printer).inspect_err(|_| stop.cancel()));
        let unprinted =
            REMARKED.into_iter().filter(|name| self.topics.iter().all(|topic| topic.as_str() != *name));
        let (unprinted, formatter): (Vec<_>, _) = (unprinted.collect(), self.printer(io::sink())?);
        let reporting = thread::spawn(move || report(&reports, &unprinted, &formatter));

        let (console, sink_options) = (self.console(false), self.sink_options().cloned());
        let (stages, simulate) = (self.stages, self.arguments.simulate);
        let outcome = Live { stages, log, gateway, console, console_listeners, sink_options, simulate }
            .run(service)
            .await?;

        let [is_printed, is_reported] = backlogs.map(|backlog| {
            backlog.close();
            backlog.wait_until_read(PRINT_DRAIN_TIME)
        });
        if !is_printed {
            remark("Standard output isn't being read, so the last events are not printed.".into());
        } else if let Ok(Err(error)) = printing.join() {
            return Err(error.into());
        }
        if is_reported && let Ok(refusals) = reporting.join() {
            refusals.iter().for_each(|(reason, count)| remark(format!("  gateway: {count} {reason}")));
        }
        summary::of_rejections(&outcome.counts, &Written::default());
        outcome.shortfalls.into_iter().for_each(|shortfall| remark(format!("  {shortfall}")));
        Ok(())
    }
}

fn print(results: &Subscription, mut printer: LivePrinter) -> io::Result<()> {
    // On a terminal, the addresses come before the header.
    swale_service::drain_stderr();
    printer.flush()?;
    let (backlog, mut dropped) = (results.backlog(), 0);
    while let Some(records) = results.next_batch() {
        if backlog.dropped() > dropped {
            remark(format!("{} events came too fast to print.", backlog.dropped() - dropped));
            dropped = backlog.dropped();
        }
        records
            .iter()
            .try_for_each(|record| printer.print(&record.topic, record.received_at, &record.payload))?;
        printer.flush()?;
    }
    Ok(())
}

/// Shows the `unprinted` topics' records at once, since whoever is trying a device can't wait for the summary. Counts
/// the gateway's dead letters by reason, as no stage does.
fn report(
    reports: &Subscription,
    unprinted: &[&str],
    formatter: &Printer<io::Sink>,
) -> BTreeMap<String, u64> {
    let mut refusals = BTreeMap::new();
    for record in std::iter::from_fn(|| reports.next_batch()).flatten() {
        if unprinted.contains(&record.topic.as_str()) {
            remark(formatter.table_row(record.received_at, &record.payload).unwrap_or_default());
        }
        let [source, reason, _] = summary::cause(&record.payload);
        if source == "gateway" {
            *refusals.entry(reason).or_default() += 1;
        }
    }
    refusals
}

async fn exit_soon_after(stop: Stop) {
    stop.cancelled().await;
    thread::spawn(|| {
        thread::sleep(MAX_STOP_TIME);
        process::exit(1);
    });
}
