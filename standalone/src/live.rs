//! The gateway, the stages, the Sinks and the console, joined by a log in memory, on the wall clock.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use swale_console::Console;
use swale_crds::{Kind, ResourceSummary, SiteFacts, Stage};
use swale_events::Timestamp;
use swale_log::{Backlog, MemoryLog, Overflow};
use swale_runtime::{MemoryRuntime, MemoryTask, SinkOptions};
use swale_service::Service;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::simulator::Greenhouse;
use crate::sinks::{SinkOutcome, Sinks};
use crate::site_alerts;

const CHECK_EVERY: Duration = Duration::from_millis(500);
/// How long the Sinks get to deliver their backlogs, once the run is told to stop.
const SINK_DRAIN_TIME: Duration = Duration::from_secs(5);

/// Why a live run has ended early.
#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error(transparent)]
    Log(#[from] swale_log::LogError),
    #[error(transparent)]
    Runtime(#[from] swale_runtime::Error),
    #[error(transparent)]
    Panic(#[from] tokio::task::JoinError),
}

pub struct Live {
    pub stages: Vec<Stage>,
    /// Subscribe to the topics that you want before the run starts.
    pub log: MemoryLog,
    pub gateway: swale_gateway::Listeners,
    pub console: Console,
    pub console_listeners: swale_console::Listeners,
    /// Without them, Sinks write to no store.
    pub sink_options: Option<SinkOptions>,
    pub simulate: bool,
}

impl Live {
    /// Takes telemetry until `service` is told to stop, and then deals with all that was accepted. The outcome has the
    /// counts of all stages.
    pub async fn run(self, service: Service) -> Result<SinkOutcome, LiveError> {
        let Self { stages, log, gateway, console, console_listeners, sink_options, simulate } = self;
        let runtime = MemoryRuntime::new(&log, &service);
        let is_shown = |sink: &str| log.has_subscribers(sink);
        let sinks = Sinks::start(&runtime, &stages, sink_options.as_ref(), Overflow::DropOldest, is_shown)?;
        log.append(vec![sinks.plan()]);
        console.listen(Arc::new(log.clone()), &service)?;
        let followed = swale_gateway::Followed::start(&log)?;
        // The log keeps nothing for a reader that comes late.
        while !followed.has_begun() || !console.has_caught_up() {
            sleep(Duration::from_millis(1)).await;
        }
        let (house, history) = simulate.then(|| Greenhouse::with_past(&stages)).unzip();
        let computing = stages.into_iter().filter(|stage| stage.id.kind != Kind::Sink).collect();
        let engine = runtime.start_stages(computing, history.unwrap_or_default())?;

        let shared = Arc::new(log.clone());
        house.map(|house| house.start(shared.clone(), &service.stop)).transpose()?;
        let (facts, watched_facts) = watch::channel(SiteFacts::default());
        let (served, ..) = tokio::join!(
            swale_gateway::serve(gateway, shared.clone(), followed, service.clone()),
            swale_console::serve(console, console_listeners, Some(shared), service.stop.clone()),
            supervise(&engine, &sinks, &log, facts, &service),
            service.stop.run_until_cancelled(site_alerts::write(&log, watched_facts)),
        );
        served?;
        let finish = move || {
            let counts = engine.finish()?;
            let mut outcome = sinks.finish(SINK_DRAIN_TIME)?;
            outcome.counts.splice(..0, counts);
            Ok(outcome)
        };
        spawn_blocking(finish).await?
    }
}

/// Shows each Sink's condition in the console and in the metrics, gathers the `facts` for the health alerts, and ends the run if the stages have panicked.
async fn supervise(
    engine: &MemoryTask,
    sinks: &Sinks,
    log: &MemoryLog,
    facts: watch::Sender<SiteFacts>,
    service: &Service,
) {
    let dropped: Counter = service.metric(
        "sink_events_dropped",
        "Events that a Sink's full backlog has dropped",
        Counter::default(),
    );
    let mut published = Vec::new();
    while !engine.has_finished() && service.stop.run_until_cancelled(sleep(CHECK_EVERY)).await.is_some() {
        dropped.inc_by(sinks.dropped() - dropped.get());
        facts.send_replace(facts_of(engine.backlog(), sinks.resources(), Timestamp::now()));
        let plan = sinks.plan();
        if plan.payload != published {
            published.clone_from(&plan.payload);
            log.append(vec![plan]);
        }
    }
    service.stop.cancel();
}

/// The stages share one backlog, so they are all behind by as long as its first record has waited.
fn facts_of(backlog: &Backlog, resources: Vec<ResourceSummary>, now: Timestamp) -> SiteFacts {
    let delay = backlog.oldest().map_or(0, |oldest| now - oldest);
    let stages = resources.iter().filter(|resource| resource.gives.is_some());
    let delays = stages.map(|stage| (stage.id.clone(), delay)).collect();
    SiteFacts { resources, delays, ..SiteFacts::default() }
}

#[test]
fn stages_that_leave_a_reading_waiting_for_five_minutes_have_a_health_alert_until_they_take_it() {
    let log = MemoryLog::default();
    let readings = log.subscribe(["readings"], 1 << 20, Overflow::BackPressure);
    log.append(vec![swale_log::Record::of("readings", "", Timestamp(0), &())]);
    let gives = Some(swale_crds::Gives::Measurements);
    let ingestion = ResourceSummary { id: "Ingestion/site".into(), ready: true, gives, ..Default::default() };
    let mut alerts = swale_crds::SiteAlerts::default();
    let mut firing_at = |minute: i64| {
        let now = Timestamp(minute * 60_000);
        alerts.update(&facts_of(&readings.backlog(), vec![ingestion.clone()], now), now);
        alerts.firing().count()
    };
    assert_eq!([3, 4, 5, 6].map(&mut firing_at), [0, 0, 0, 1]);
    readings.take(1);
    assert_eq!([7, 8].map(&mut firing_at), [1, 0]);
}
