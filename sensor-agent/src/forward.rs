//! From the backlog to the gateway.

use std::thread;

use swale_events::Telemetry;

use crate::backlog::Backlog;
use crate::clock::Now;
use crate::gateway::{Answer, Gateway};
use crate::log;
use crate::metrics::Loss;
use crate::trouble::Trouble;

pub(crate) fn run(gateway: &Gateway, backlog: &Backlog) {
    let mut trouble = Trouble::new("the gateway");
    let mut persist = |attempt: &dyn Fn() -> anyhow::Result<()>| {
        while let Err(error) = attempt() {
            backlog.metrics.failed_requests.inc();
            backlog.on_failed_request();
            thread::sleep(trouble.failed(&error));
        }
        trouble.worked();
    };
    // An event with no measurements has no effect, and its answer tells the time.
    persist(&|| deliver(gateway, backlog, &[Telemetry::new("swale-sensor-agent", Vec::new())]).map(drop));
    loop {
        persist(&|| {
            let parcel = backlog.oldest();
            let refused = deliver(gateway, backlog, &parcel.events)?;
            backlog.confirm(&parcel);
            backlog.metrics.delivered.inc_by(parcel.events.len().saturating_sub(refused) as u64);
            backlog.metrics.lose(Loss::Refused, refused);
            Ok(())
        });
    }
}

/// Gives how many of `events` the gateway will never take.
fn deliver(gateway: &Gateway, backlog: &Backlog, events: &[Telemetry]) -> anyhow::Result<usize> {
    if events.is_empty() {
        return Ok(0);
    }
    let asked = Now::read();
    match gateway.post(events)? {
        Answer::Receipt { date, refused, first_error } => {
            backlog.on_server_date(date, asked);
            first_error.into_iter().for_each(|error| log(format!("the gateway refused an event: {error}")));
            Ok(refused)
        }
        Answer::TooLarge if events.len() == 1 => Ok(1),
        // A proxy on the way may allow less than the gateway does.
        Answer::TooLarge => {
            let (older, newer) = events.split_at(events.len() / 2);
            Ok(deliver(gateway, backlog, older)? + deliver(gateway, backlog, newer)?)
        }
    }
}
