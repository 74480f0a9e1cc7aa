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
pub(crate) struct Deliveries(Vec<(Topic, SyncSender<Vec<u8>>, JoinHandle<io::Result<()>>)>);

impl Deliveries {
    pub(crate) fn start(stages: &[Stage], access: &Access) -> Self {
        let start = |courier: Courier| {
            let (sender, events) = sync_channel(WAITING);
            (courier.outlet.clone(), sender, thread::spawn(move || deliver(courier, &events)))
        };
        Self(stages.iter().filter_map(|stage| Courier::new(stage, 0, access)).map(start).collect())
    }

    pub(crate) fn take(&mut self, event: Event<'_>) -> io::Result<()> {
        match self.0.iter().find(|(outlet, ..)| outlet == event.topic) {
            Some((_, sender, _)) if sender.send(event.payload.into()).is_err() => self.finish(),
            _ => Ok(()),
        }
    }

    /// Waits until all is delivered.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        let threads: Vec<_> = self.0.drain(..).map(|(_, _, thread)| thread).collect();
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
