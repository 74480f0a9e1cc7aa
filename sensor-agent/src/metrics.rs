//! What the agent counts, and the page that shows it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::backlog::Backlog;
use crate::log;

/// For a client to send its request, while others wait.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;

type CounterBy = Family<[(&'static str, String); 1], Counter>;

#[derive(Clone, Default)]
pub(crate) struct Metrics {
    pub(crate) delivered: Counter,
    pub(crate) failed_requests: Counter,
    reads: CounterBy,
    errors: CounterBy,
    dropped: CounterBy,
    skipped: Family<[(&'static str, String); 2], Counter>,
}

pub(crate) struct SourceCounts {
    pub(crate) reads: Counter,
    pub(crate) errors: Counter,
}

/// Why events never reach the gateway.
#[derive(Debug)]
pub(crate) enum Loss {
    SpoolFull,
    DiskFailed,
    Damaged,
    Refused,
}

impl Metrics {
    pub(crate) fn source(&self, name: &str) -> SourceCounts {
        let label = [sensor_label(name)];
        SourceCounts {
            reads: self.reads.get_or_create_owned(&label),
            errors: self.errors.get_or_create_owned(&label),
        }
    }

    pub(crate) fn skip(&self, port: &str, reason: &str) {
        self.skipped.get_or_create(&[sensor_label(port), ("reason", reason.into())]).inc();
    }

    pub(crate) fn lose(&self, loss: Loss, events: usize) {
        if events == 0 {
            return;
        }
        self.dropped.get_or_create(&[("reason", format!("{loss:?}"))]).inc_by(events as u64);
        let cause = match loss {
            Loss::SpoolFull => "the oldest, since the spool is full; raise --spool-mib",
            Loss::DiskFailed => "the oldest in memory, since the disk takes nothing",
            Loss::Damaged => "their part of the spool can't be read",
            Loss::Refused => "the gateway will never take them",
        };
        log(format!("dropped {events} events: {cause}"));
    }
}

/// The encoder writes a label's value as it is.
fn sensor_label(name: &str) -> (&'static str, String) {
    ("sensor", name.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// Answers every request with the metrics, one at a time. A server with a thread for each client could outgrow the
/// agent's memory limit.
pub(crate) fn serve(listener: TcpListener, backlog: &Backlog) {
    for client in listener.incoming().flatten() {
        let _ = answer(&client, backlog);
    }
}

fn answer(mut client: &TcpStream, backlog: &Backlog) -> anyhow::Result<()> {
    client.set_write_timeout(Some(REQUEST_TIMEOUT))?;
    read_request(client)?;
    let page = page(backlog)?;
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let head = format!("Content-Type: {content_type}\r\nContent-Length: {}\r\nConnection: close", page.len());
    Ok(client.write_all(format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{page}").as_bytes())?)
}

/// Fails unless the whole head of an HTTP request comes in time.
fn read_request(mut client: &TcpStream) -> anyhow::Result<()> {
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    let mut request = [0; MAX_REQUEST_BYTES];
    let mut length = 0;
    while httparse::Request::new(&mut [httparse::EMPTY_HEADER; MAX_HEADERS])
        .parse(&request[..length])?
        .is_partial()
    {
        // A timeout of zero is an error.
        client.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let count = client.read(&mut request[length..])?;
        anyhow::ensure!(count > 0, "the request is unfinished, or too long");
        length += count;
    }
    Ok(())
}

fn page(backlog: &Backlog) -> anyhow::Result<String> {
    let Metrics { delivered, failed_requests, reads, errors, dropped, skipped } = backlog.metrics.clone();
    let (depth, age) = backlog.depth_and_age();
    let mut all = Registry::with_prefix("swale_agent");
    all.register("reads", "Attempts to read a sensor, and lines from a port", reads);
    all.register("read_errors", "Those that failed, and failures of a port", errors);
    all.register("skipped_packets", "SWAP packets that gave no reading", skipped);
    all.register("delivered_events", "Events that the gateway took", delivered);
    all.register("dropped_events", "Events that it will never have", dropped);
    all.register("failed_requests", "Requests that must be made again", failed_requests);
    all.register("spool_events", "Events that wait, on disk or in memory", ConstGauge::new(depth as i64));
    all.register("spool_age_seconds", "The age of the oldest", ConstGauge::new(age.as_secs_f64()));
    let mut page = String::new();
    encode(&mut page, &all)?;
    Ok(page)
}
