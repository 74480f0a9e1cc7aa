//! `swale run` without `--input`: a site, on the folder of `--data` or on a temporary one.

use std::io::{BufWriter, stdout};
use std::time::Duration;
use std::{process, thread};

use swale_crds::{Kind, Parameters, SitePlan};
use swale_events::Timestamp;
use swale_service::{Service, Stop};
use swale_standalone::{IDLE_SINK, PlanSource, TemporaryFolder, idle_sink, load_manifests, simulated_past};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::printing::Printing;
use super::{Arguments, Run, matching};
use crate::print::remark;

/// How long the last events get to be printed, once the run has ended.
const PRINT_DRAIN_TIME: Duration = Duration::from_secs(2);
/// After a signal the process ends within this time, whatever it is waiting for.
const MAX_STOP_TIME: Duration = Duration::from_secs(45);

impl Arguments {
    pub(super) async fn live(self) -> anyhow::Result<()> {
        let service = Service::stopped_by_signal()?;
        let (source, temporary) = match self.data.data {
            Some(_) => (self.manifests.watched()?, None),
            None => (PlanSource::Trial(self.trial_plan()?), Some(TemporaryFolder::new()?)),
        };
        let site = self.data.open(temporary.as_ref(), source, &self.sink_options, &service)?;
        let (plan, log) = (site.plan(), site.log().clone());
        let stages: Vec<_> = plan.borrow().all_stages().cloned().collect();
        let run = Run { topics: matching(&stages, [], &self.topic)?, stages, arguments: self };
        let (gateway, console_listeners) = run.listen(&service).await?;
        let idle = plan.borrow().conditions.clone();
        for sink in idle.iter().filter(|resource| resource.message == IDLE_SINK) {
            remark(format!("{}: {IDLE_SINK}", sink.id));
        }

        let printing = Printing::new(&log, &run.arguments, run.printer(BufWriter::new(stdout()))?);
        let (ended, (on_printed, printed)) = (Stop::new(), oneshot::channel());
        let (has_ended, stop, is_trial) = (ended.clone(), service.stop.clone(), temporary.is_some());
        thread::spawn(move || {
            let mut outcome = printing.run(plan, &has_ended);
            if is_trial {
                stop.cancel();
            } else if let Err(error) = std::mem::replace(&mut outcome, Ok(())) {
                // A site that was left running must not end because nobody listens any more.
                remark(format!("Nothing more is printed: {error}"));
            }
            let _ = on_printed.send(outcome);
        });
        let console = Some((run.console(false), console_listeners));
        site.serve(gateway, console, run.arguments.simulate, service).await?;
        if let Some(folder) = &temporary {
            folder.undelivered(&run.stages)?.into_iter().for_each(remark);
        }

        ended.cancel();
        log.wake();
        match timeout(PRINT_DRAIN_TIME, printed).await {
            Ok(outcome) => outcome?,
            Err(_) => {
                remark("Standard output isn't being read, so the last events are not printed.".into());
                Ok(())
            }
        }
    }

    /// The plan of a run without `--data`.
    fn trial_plan(&self) -> anyhow::Result<SitePlan> {
        let mut stages = load_manifests(&self.manifests.find()?, "")?;
        if self.simulate {
            let start = Timestamp::now() - simulated_past(&stages);
            stages.iter_mut().for_each(|stage| stage.start_time = Some(start));
        }
        for stage in stages.iter_mut().filter(|_| !self.sinks) {
            if let Parameters::Report(report) = &mut stage.parameters
                && report.email.take().is_some()
            {
                remark(format!("{}: it mails nothing without --sinks", stage.id));
            }
        }
        let (idle, running): (Vec<_>, _) =
            stages.into_iter().partition(|stage| stage.id.kind == Kind::Sink && !self.sinks);
        let mut plan = SitePlan::new(running, &[]);
        // They are not among the paused stages, since the folder would keep all input for those.
        plan.conditions.extend(idle.iter().map(idle_sink));
        Ok(plan)
    }
}

impl Run {
    /// Opens every port, and says where they are.
    async fn listen(
        &self,
        service: &Service,
    ) -> anyhow::Result<(swale_gateway::Listeners, swale_console::Listeners)> {
        let Arguments { listen, console, tls, sink_options, metrics_listen, .. } = &self.arguments;
        let gateway = listen.open(tls, Some(sink_options)).await?;
        let console = console.open(tls).await?;
        let health = service.serve_at_or_near(*metrics_listen).await?;
        let url = gateway.http.urls(swale_gateway::TELEMETRY_PATH)?;
        remark(format!("Taking readings at {url} (Ctrl-C stops)"));
        remark(format!("The dashboard is at {}", console.ports.urls("")?));
        remark(format!("Health and metrics are at http://{health}"));
        tokio::spawn(exit_soon_after(service.stop.clone()));
        Ok((gateway, console))
    }
}

async fn exit_soon_after(stop: Stop) {
    stop.cancelled().await;
    thread::spawn(|| {
        thread::sleep(MAX_STOP_TIME);
        process::exit(1);
    });
}
