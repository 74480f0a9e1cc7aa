//! `swale run --input`: a recording goes straight through a graph. A log is used only for the console and the Sinks.

use std::io::{self, BufWriter, stdout};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::tz::TimeZone;
use swale_console::Console;
use swale_crds::Topic;
use swale_events::Tally;
use swale_log::{MemoryLog, Overflow};
use swale_runtime::MemoryRuntime;
use swale_service::Service;
use swale_stages::{Interest, Record};
use swale_standalone::{Replay, Sinks};

use super::wide::WideTable;
use super::{Output, REMARKED, Run};
use crate::print::remark;
use crate::progress::Progress;
use crate::runtime::block_on;
use crate::summary::{self, Written};

/// So many rows pass between two looks at the Sinks and the progress bar.
const ROWS_A_CHECK: usize = 4_096;

impl Run {
    pub(super) fn replay_and_serve(&self) -> anyhow::Result<()> {
        block_on(async {
            let (console, listeners) =
                (self.console(true), self.arguments.console.open(&self.arguments.tls).await?);
            self.replay(Some(&console))?;
            swale_service::queue_stderr();
            let stop = swale_service::stop_on_signal()?;
            remark(format!("The dashboard is at {} (Ctrl-C stops)", listeners.ports.urls("")?));
            swale_console::serve(console, listeners, None, stop).await;
            Ok(())
        })
    }

    pub(super) fn replay(&self, console: Option<&Console>) -> anyhow::Result<()> {
        let zone = self.arguments.reading.timezone.clone().map_or(TimeZone::UTC, |zone| zone.0);
        let is_wide = self.arguments.output == Output::Wide;
        let mut table = is_wide.then(|| WideTable::new(&self.stages, &self.topics, zone)).transpose()?;
        let recording = self.arguments.reading.read(&self.arguments.input)?;
        recording.check_times()?;
        let (log, service) = (MemoryLog::default(), Service::default());
        let runtime = MemoryRuntime::new(&log, &service);
        let sinks =
            Sinks::start(&runtime, &self.stages, self.sink_options(), Overflow::BackPressure, |_| false)?;
        if let Some(console) = console {
            log.append(vec![sinks.plan()]);
            console.listen(Arc::new(log.clone()), &service)?;
            while !console.has_caught_up() {
                std::thread::yield_now();
            }
        }
        let logged: Vec<_> =
            self.written_topics().into_iter().filter(|topic| log.has_subscribers(topic)).collect();
        let interest = |topic: &Topic| match self.topics.contains(topic) {
            _ if logged.contains(topic) || REMARKED.contains(&topic.as_str()) => Interest::Everything,
            true => self.arguments.output.format().interest(),
            false => Interest::None,
        };

        let out = || BufWriter::with_capacity(64 << 10, stdout().lock());
        let mut printer = (!is_wide).then(|| self.printer(out())).transpose()?;
        let (mut replay, mut written) = (Replay::new(&self.stages, interest), Written::default());
        replay.tally = console.map(|_| Tally::default());
        let progress = Progress::rows(recording.events, true);
        let mut emit = |record: Record<'_>| {
            written.count(record.topic, record.event);
            if logged.contains(record.topic) {
                while !log.wait_for_room(record.topic, Duration::from_secs(1)) {
                    sinks.give_up_on_outages().map_or(Ok(()), |cause| Err(io::Error::other(cause)))?;
                }
                log.append(vec![MemoryRuntime::to_log(record)]);
            }
            if let Some(table) = &mut table {
                written.printed += usize::from(table.add(record.topic, record.event.json())?);
            } else if let Some(printer) = printer.as_mut().filter(|_| self.topics.contains(record.topic)) {
                written.printed += 1;
                printer.print(record.topic, record.received_at, record.event.json())?;
            }
            Ok(())
        };
        let mut events = recording.events().map(|event| event.map_err(io::Error::other));
        for _ in 0..recording.events.div_ceil(ROWS_A_CHECK) {
            replay.feed(events.by_ref().take(ROWS_A_CHECK), &mut emit)?;
            progress.advance(ROWS_A_CHECK);
            sinks.give_up_on_outages().map_or(Ok(()), |cause| Err(anyhow!(cause)))?;
        }
        let discarded = replay.tally.take().unwrap_or_default().take_all();
        log.append(discarded.iter().map(swale_log::Record::of_rejection).collect());
        let mut counts = replay.finish(&mut emit)?;
        drop(progress);
        printer.map(|mut printer| printer.flush()).transpose()?;
        table.map(|table| table.write(stdout().lock())).transpose()?;
        let outcome = sinks.finish(Duration::MAX)?;
        log.wait_until_read();
        service.stop.cancel();
        if !outcome.shortfalls.is_empty() {
            bail!(outcome.shortfalls.join("\n"));
        }
        counts.retain(|stage| outcome.counts.iter().all(|sink| sink.id != stage.id));
        summary::of_replay(&recording, &self.stages, &[counts, outcome.counts].concat(), &written);
        Ok(())
    }
}
