//! `swale run --input`: a recording goes straight through a graph, and on to the printer, the console and the Sinks.

use std::io::{BufWriter, stdout};
use std::sync::Arc;

use jiff::tz::TimeZone;
use swale_console::Console;
use swale_crds::{Kind, PlanSummary, ResourceSummary, Stage, Topic};
use swale_events::{Tally, topics};
use swale_stages::{Interest, Record};
use swale_standalone::{IDLE_SINK, KeptTopics, Replay, Sinks, idle_sink};

use super::wide::WideTable;
use super::{Output, REMARKED, Run};
use crate::print::remark;
use crate::progress::Progress;
use crate::runtime::block_on;
use crate::summary::{self, Written};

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
        let mut sinks = self.open_sinks(console);
        let kept = console.map(|console| self.keep_for_trials(console)).transpose()?;
        let is_passed_on = |topic: &&Topic| {
            let is_kept = kept.as_ref().is_some_and(|kept| kept.keeps(topic));
            sinks.read(topic) || is_kept || console.is_some_and(|it| it.shows(topic))
        };
        let passed_on =
            Vec::from_iter(self.stages.iter().flat_map(Stage::output_topics).filter(is_passed_on));
        let mut show = |record: Record<'_>| {
            if let Some(console) = console {
                console.show_event(record.topic, record.event.json());
            }
            kept.as_ref().map_or(Ok(()), |kept| kept.append(record))
        };
        let interest = |topic: &Topic| match self.topics.contains(topic) {
            _ if passed_on.contains(&topic) || REMARKED.contains(&topic.as_str()) => Interest::Everything,
            true => self.arguments.output.format().interest(),
            false => Interest::None,
        };

        let out = || BufWriter::with_capacity(64 << 10, stdout().lock());
        let mut printer = (!is_wide).then(|| self.printer(out())).transpose()?;
        let (mut written, mut discarded) = (Written::default(), Tally::default());
        let progress = Progress::rows(recording.events, true);
        let mut emit = |record: Record<'_>| {
            written.count(record.topic, record.event);
            if passed_on.contains(&record.topic) {
                show(record)?;
                sinks.push(record, &mut show)?;
            }
            if let Some(table) = &mut table {
                written.printed += usize::from(table.add(record.topic, record.event.json())?);
            } else if let Some(printer) = printer.as_mut().filter(|_| self.topics.contains(record.topic)) {
                written.printed += 1;
                printer.print(record.topic, record.received_at, record.event.json())?;
            }
            Ok(())
        };
        let input = (&recording, console.map(|_| &mut discarded));
        let mut counts =
            Replay::run(&self.stages, interest, input, |rows| progress.advance(rows), &mut emit)?;
        if let Some(console) = console {
            for rejection in discarded.take_all() {
                console.show_event(topics::REJECTIONS, &serde_json::to_vec(&rejection)?);
            }
        }
        drop(progress);
        printer.map(|mut printer| printer.flush()).transpose()?;
        table.map(|table| table.write(stdout().lock())).transpose()?;
        let of_sinks = sinks.finish(&mut show)?;
        counts.retain(|stage| of_sinks.iter().all(|sink| sink.id != stage.id));
        summary::of_replay(&recording, &self.stages, &[counts, of_sinks].concat(), &written);
        Ok(())
    }

    fn keep_for_trials(&self, console: &Console) -> anyhow::Result<Arc<KeptTopics>> {
        let kept = Arc::new(KeptTopics::new(&self.stages)?);
        console.look_back_on(kept.clone());
        Ok(kept)
    }

    /// Without `--sinks` it opens none, and says so. The console gets the plan, with each Sink's condition.
    fn open_sinks(&self, console: Option<&Console>) -> Sinks {
        let is_idle = |stage: &Stage| stage.id.kind == Kind::Sink && !self.arguments.sinks;
        if let Some(console) = console {
            let summary = |stage| if is_idle(stage) { idle_sink(stage) } else { ResourceSummary::of(stage) };
            console.show_plan(PlanSummary::new(self.stages.iter().map(summary)));
        }
        for stage in self.stages.iter().filter(|stage| is_idle(stage)) {
            remark(format!("{}: {IDLE_SINK}", stage.id));
        }
        if self.arguments.sinks {
            Sinks::open(&self.stages, &self.arguments.sink_options)
        } else {
            Sinks::default()
        }
    }
}
