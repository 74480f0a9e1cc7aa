//! What librdkafka has to say. In an outage every client says it several times a second.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

const QUIET_FOR: Duration = Duration::from_secs(10);

/// A client's context that logs each sort of error once in a while, however many clients the process has. It holds
/// what the client's other callbacks need.
#[derive(Clone, Default)]
pub(super) struct Reports<T = ()>(pub(super) T);

impl<T: Send + Sync> ClientContext for Reports<T> {
    /// Whatever matters here also comes as an error.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // An event that a consumer has asked for.
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::PartitionEOF) {
            return;
        }
        static RECENT: Mutex<Vec<(Option<RDKafkaErrorCode>, Instant)>> = Mutex::new(Vec::new());
        let (code, mut recent) = (error.rdkafka_error_code(), RECENT.lock());
        recent.retain(|(_, logged)| logged.elapsed() < QUIET_FOR);
        if recent.iter().all(|(other, _)| *other != code) {
            recent.push((code, Instant::now()));
            tracing::warn!(target: "librdkafka", "{reason}");
        }
    }
}

impl ConsumerContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}
