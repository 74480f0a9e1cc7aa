//! The pipeline behind a gateway, on the wall clock.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use swale_bus::{Publisher, Record};
use swale_crds::{Stage, Topic};
use swale_events::{Timestamp, topics};
use swale_gateway::Doors;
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
    Gateway(#[from] swale_bus::PublishError),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// Takes telemetry at `doors` until `service` is told to stop, and then deals with all that was accepted.
pub async fn run_live(
    stages: &[Stage],
    doors: Doors,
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
    let served = swale_gateway::serve(doors, publisher, service).await;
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
                for Record { topic, key, received_at, payload } in &batch {
                    match *topic {
                        topics::TELEMETRY => pipeline.push_json(*received_at, payload, sink)?,
                        topic => sink(Event {
                            topic: &Topic::new("", topic),
                            key: Some(key),
                            received_at: *received_at,
                            payload,
                        })?,
                    }
                }
            }
            // Only when nothing waits, or time would pass readings that are still in the queue.
            Err(RecvTimeoutError::Timeout) => pipeline.reach(now - GATEWAY_MARGIN, sink)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
