//! What the gateway has refused of requests with a good token, for the console. A flood adds to counts, and not to the log.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;
use swale_events::{Cause, Device, Name, Reason, Rejection, Tally, Timestamp};
use swale_formats::Decoder;
use swale_log::{Log, Record};

use crate::answer::Answer;

const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<Tally>>);

impl Refusals {
    /// Notes a request of which nothing could be read.
    pub(crate) fn add_request(&self, sender: IpAddr, answer: &Answer) {
        self.add(sender, &Decoder::default(), answer, b"");
    }

    /// `original` is what was refused, unless that may hold a secret.
    pub(crate) fn add(&self, sender: IpAddr, decoder: &Decoder, answer: &Answer, original: &[u8]) {
        let original = Some(Rejection::excerpt(original)).filter(|text| !text.is_empty());
        let mut device = original.as_deref().and_then(Device::named_in).unwrap_or_default();
        let within_limit =
            |name: &Option<Name>| name.clone().filter(|name| name.len() <= swale_events::limits::NAME_BYTES);
        device.node_group_id = device.node_group_id.or(within_limit(&decoder.group));
        device.node_id = device.node_id.or(within_limit(&decoder.node));
        device.sender = device.node_id.is_none().then(|| sender.to_canonical().to_string().into());
        let reason = if answer.status == StatusCode::PAYLOAD_TOO_LARGE {
            Reason::TooLarge
        } else {
            Reason::Undecodable
        };
        self.0.lock().add(Rejection {
            cause: Cause { source: "gateway".into(), reason: Name::const_new(reason.into()), device },
            count: answer.receipt.refused.max(1) as u64,
            message: answer.message.as_ref().map(|message| Rejection::excerpt(message.as_bytes())),
            original,
            received_at: Timestamp::now(),
            ..Rejection::default()
        });
    }

    /// Never returns.
    pub(crate) async fn report(&self, log: &dyn Log) {
        loop {
            tokio::time::sleep(REPORT_EVERY).await;
            let records =
                Vec::from_iter(self.0.lock().take_due(Timestamp::now()).iter().map(Record::of_rejection));
            if !records.is_empty()
                && let Err(error) = log.publish(records).await
            {
                tracing::debug!(%error, "can't report refusals");
            }
        }
    }
}
