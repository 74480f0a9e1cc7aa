//! What the gateway has refused of requests with a good token, for the console. A flood adds to counts, and not to the log.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use swale_events::{Cause, Device, Name, Reason, Rejection, Tally, Timestamp, limits};
use swale_formats::Decoder;
use swale_log::{Log, Record};

use crate::answer::Answer;
use crate::intake::{Receipt, RefusedEvent};

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Text with one of these may hold a credential, as a weather station's form does, and is not kept.
const SECRET_WORDS: [&str; 4] = ["key", "pass", "token", "secret"];

#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<Tally>>);

impl Refusals {
    /// Notes a request that was refused before its body was decoded.
    pub(crate) fn add_request(&self, sender: IpAddr, answer: &Answer) {
        self.add_message(sender, &Decoder::default(), answer, b"");
    }

    /// Notes a message of which nothing could be read.
    pub(crate) fn add_message(&self, sender: IpAddr, decoder: &Decoder, answer: &Answer, body: &[u8]) {
        let is_too_large = answer.status == StatusCode::PAYLOAD_TOO_LARGE;
        let reason = if is_too_large { Reason::TooLarge } else { Reason::Undecodable };
        let message = answer.message.as_deref().unwrap_or_default();
        self.0.lock().add(rejection(sender, decoder, reason, message, body));
    }

    /// Notes the events that the `receipt` of a message lists as refused, each under its own node.
    pub(crate) fn add_events(&self, sender: IpAddr, decoder: &Decoder, receipt: &Receipt, body: &[u8]) {
        if receipt.errors.is_empty() {
            return;
        }
        let items: Vec<&RawValue> = serde_json::from_slice(body).unwrap_or_default();
        let (mut lines, mut line) = ((1..).zip(body.split(|byte| *byte == b'\n')), (0, &[][..]));
        for (nth, RefusedEvent { index, line: number, field, message }) in (1..).zip(&receipt.errors) {
            let original = match items.get(*index) {
                Some(item) => item.get().as_bytes(),
                None if receipt.accepted + receipt.refused == 1 => body,
                None if line.0 >= *number => &[],
                None => {
                    line = lines.find(|(other, _)| other == number).unwrap_or((usize::MAX, &[]));
                    line.1
                }
            };
            let message = field.as_ref().map_or(message.clone(), |field| format!("{field}: {message}"));
            let mut one = rejection(sender, decoder, Reason::Undecodable, &message, original);
            // The last that is listed stands for the rest.
            one.count += if nth == receipt.errors.len() { (receipt.refused - nth) as u64 } else { 0 };
            self.0.lock().add(one);
        }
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

fn rejection(sender: IpAddr, decoder: &Decoder, reason: Reason, message: &str, original: &[u8]) -> Rejection {
    let mut device = str::from_utf8(original).ok().and_then(Device::named_in).unwrap_or_default();
    let within_limit = |name: &Option<Name>| name.clone().filter(|name| name.len() <= limits::NAME_BYTES);
    device.node_group_id = device.node_group_id.or(within_limit(&decoder.group));
    device.node_id = device.node_id.or(within_limit(&decoder.node));
    device.sender = device.node_id.is_none().then(|| sender.to_canonical().to_string().into());
    let may_be_shown = |text: &String| {
        let lower = text.to_ascii_lowercase();
        !text.is_empty() && !SECRET_WORDS.iter().any(|word| lower.contains(word))
    };
    Rejection {
        message: Some(Rejection::excerpt(message.as_bytes())),
        original: Some(Rejection::excerpt(original)).filter(may_be_shown),
        ..Rejection::once(
            Cause { source: "gateway".into(), reason: Name::const_new(reason.into()), device },
            Timestamp::now(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refused_event_counts_for_its_own_node_and_no_credential_is_kept() {
        let events = [r#"{"nodeId":"a"}"#, r#"{"nodeId":"good"}"#, r#"{"nodeId":"b","apiKey":"x"}"#];
        for (body, lines) in [(events.join("\n"), [1, 3]), (format!("[{}]", events.join(",")), [1, 1])] {
            let error = |(index, line)| RefusedEvent { index, line, field: None, message: "bad".into() };
            let receipt = Receipt {
                accepted: 1,
                forbidden: 0,
                refused: 2,
                errors: [0, 2].into_iter().zip(lines).map(error).collect(),
            };
            let refusals = Refusals::default();
            refusals.add_events([127, 0, 0, 1].into(), &Decoder::default(), &receipt, body.as_bytes());
            let all = refusals.0.lock().take_all().into_iter();
            let mut all = Vec::from_iter(all.map(|one| (one.cause.device.node_id, one.count, one.original)));
            all.sort();
            assert_eq!(all, [(Some("a".into()), 1, Some(events[0].into())), (Some("b".into()), 1, None)]);
        }
    }
}
