//! The pipeline behind a gateway, on the wall clock.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use swale_bus::{Publisher, Record};
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_gateway::Door;
use swale_service::Service;
use swale_stages::Event;

use crate::Pipeline;
use crate::pipeline::Sink;
use crate::simulator::Greenhouse;

const WAITING_BATCHES: usize = 64;
const TICK: Duration = Duration::from_millis(100);
/// How many milliseconds a reading may take from the gateway's stamp to the pipeline and keep its `receivedAt`.
const GATEWAY_MARGIN: i64 = 500;
const LEAST_PAST: i64 = 30_000;

/// Why a live run has ended early.
#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error(transparent)]
    Gateway(#[from] swale_gateway::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// Takes telemetry at `door` until `service` is told to stop, and then deals with all that was accepted.
pub async fn run_live(
    stages: &[Stage],
    door: Door,
    simulate: bool,
    service: Service,
    mut sink: impl FnMut(Event<'_>) -> io::Result<()> + Send + 'static,
) -> Result<Pipeline, LiveError> {
    let (publisher, batches) = Publisher::memory(WAITING_BATCHES);
    let past = stages.iter().map(|stage| stage.parameters.history()).fold(LEAST_PAST, i64::max);
    let greenhouse = simulate.then(|| Greenhouse::new(Timestamp::now(), past));
    let (mut pipeline, stop_with_it) = (Pipeline::new(stages), service.stop.clone().drop_guard());
    let working = tokio::task::spawn_blocking(move || {
        let _stop_with_it = stop_with_it;
        work(&mut pipeline, &batches, greenhouse, &mut sink).map(|()| pipeline)
    });
    let served = swale_gateway::serve(door, publisher, service).await;
    let pipeline = working.await.map_err(io::Error::other)??;
    Ok(served.map(|()| pipeline)?)
}

fn work(
    pipeline: &mut Pipeline,
    batches: &Receiver<Vec<Record>>,
    mut greenhouse: Option<Greenhouse>,
    sink: &mut Sink<'_>,
) -> io::Result<()> {
    loop {
        let now = Timestamp::now();
        let mut simulated = greenhouse.iter_mut().flat_map(|house| house.until(now));
        simulated.try_for_each(|event| pipeline.push(&event, sink))?;
        match batches.recv_timeout(TICK) {
            Ok(batch) => {
                batch
                    .iter()
                    .try_for_each(|record| pipeline.push_json(record.received_at, &record.payload, sink))?;
            }
            // Only when nothing waits, or time would pass readings that are still in the queue.
            Err(RecvTimeoutError::Timeout) => pipeline.reach(now - GATEWAY_MARGIN, sink)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
