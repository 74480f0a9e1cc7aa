//! Sinks at work in `swale run`: a thread each, behind a short queue.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use swale_crds::{Stage, Topic};
use swale_runtime::{Access, Courier, Undelivered};
use swale_stages::Event;

use crate::print::remark;

const WAITING: usize = 1_024;
/// Nothing here outlives the process, so an outage can't be sat out as it is on Kafka.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Deliveries(Vec<Delivery>);

struct Delivery {
    outlet: Topic,
    queue: SyncSender<Vec<u8>>,
    thread: JoinHandle<io::Result<()>>,
}

impl Deliveries {
    pub(crate) fn start(stages: &[Stage], access: &Access) -> Self {
        let start = |courier: Courier| {
            let (queue, events) = sync_channel(WAITING);
            Delivery {
                outlet: courier.outlet.clone(),
                queue,
                thread: thread::spawn(move || deliver(courier, &events)),
            }
        };
        Self(stages.iter().filter_map(|stage| Courier::new(stage, 0, access)).map(start).collect())
    }

    pub(crate) fn take(&mut self, event: Event<'_>) -> io::Result<()> {
        match self.0.iter().find(|delivery| delivery.outlet == *event.topic) {
            Some(delivery) if delivery.queue.send(event.payload.into()).is_err() => self.finish(),
            _ => Ok(()),
        }
    }

    /// Waits until all is delivered.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        // Every queue closes before the first wait.
        let threads: Vec<_> = self.0.drain(..).map(|delivery| delivery.thread).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| io::Error::other("a Sink panicked"))?)
    }
}

fn deliver(mut courier: Courier, events: &Receiver<Vec<u8>>) -> io::Result<()> {
    let name = courier.outlet.clone();
    for first in events {
        courier.add(&first);
        while let Some(Ok(next)) = (!courier.is_full()).then(|| events.try_recv()) {
            courier.add(&next);
        }
        let mut last_success = Instant::now();
        let undelivered = courier.deliver(|outage, pause| {
            match outage {
                None => last_success = Instant::now(),
                Some(cause) if last_success.elapsed() + pause > PATIENCE => {
                    return Err(io::Error::other(format!("{name}: {cause}")));
                }
                Some(cause) => remark(format!("{name}: {cause}; trying again")),
            }
            thread::sleep(pause);
            Ok(())
        })?;
        undelivered
            .into_iter()
            .for_each(|Undelivered { reason, message, .. }| remark(format!("{name}: {reason}: {message}")));
    }
    Ok(())
}
