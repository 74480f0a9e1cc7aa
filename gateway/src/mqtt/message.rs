//! From one MQTT message to records.

use swale_events::{DEFAULT_GROUP, DeadLetter, Reason, limits, topics};
use swale_formats::DecodeError;
use swale_log::Record;
use swale_mqtt::packets::Publish;

use super::Client;
use super::session::{GATEWAY_TOPICS, REPORTS_ID};
use crate::commands::{self, COMMAND_TOPICS, REPORT_TOPICS};
use crate::intake::Received;
use crate::metrics::Outcome;
use crate::new_nodes::Source;
use crate::subscription::Subscription;

impl Client {
    /// Adds the message's events to `records`, and a dead letter if any is refused.
    pub(super) fn read(&self, message: &Publish, received: Received, records: &mut Vec<Record>) {
        let received_at = received.at;
        let (topic, subscriptions) = (String::from_utf8_lossy(&message.topic), &self.settings.subscriptions);
        let topic = self
            .settings
            .copy_prefix
            .as_ref()
            .and_then(|prefix| topic.strip_prefix(prefix))
            .unwrap_or(&topic);
        if topic.starts_with(GATEWAY_TOPICS) {
            return;
        }
        let found =
            subscriptions.iter().find_map(|subscription| Some((subscription, subscription.decoder(topic)?)));
        // Where patterns overlap the broker sends a copy for each, and only the first pattern's counts.
        let ids = message.properties.as_ref().map_or(&[][..], |given| &given.subscription_identifiers);
        let is_for = |subscription: &Subscription| ids.contains(&subscription.id);
        let report = topic.strip_prefix(REPORT_TOPICS);
        let is_copy = match report {
            Some(_) => !ids.is_empty() && !ids.contains(&REPORTS_ID),
            None => {
                found.as_ref().is_some_and(|(first, _)| !is_for(first) && subscriptions.iter().any(is_for))
            }
        };
        // An empty message only clears a retained one.
        if message.retain || is_copy || message.payload.is_empty() || topic.starts_with(COMMAND_TOPICS) {
            return self.intake.metrics.count_events(Outcome::Ignored, 1);
        }
        let whole = |reason, cause: String| {
            self.intake.metrics.count_events(Outcome::Refused, 1);
            Some((reason, cause))
        };
        let refusal = match (report, &found) {
            _ if str::from_utf8(&message.topic).is_err() => {
                whole(Reason::Undecodable, "the topic is not UTF-8".into())
            }
            (Some(levels), _) => match commands::mqtt_report(levels, &message.payload, received_at) {
                Ok(record) => return records.push(record),
                Err(cause) => whole(Reason::Undecodable, cause),
            },
            (_, None) => whole(
                Reason::Undecodable,
                "no subscription has this topic; an older one is still on the broker".into(),
            ),
            _ if message.payload.len() > limits::MESSAGE_BYTES => {
                whole(Reason::TooLarge, format!("the message is over {} bytes", limits::MESSAGE_BYTES))
            }
            (_, Some((subscription, decoder))) => {
                let group = subscription.default_group.as_ref();
                let senders = subscriptions.iter().filter_map(|one| one.sender(topic, &self.intake.groups));
                let rights = self.intake.access.of_topic(senders);
                let source = Source::Subscription(&subscription.topic);
                match self.intake.sort(decoder, &message.payload, received, group, (source, &rights)) {
                    Ok((receipt, good)) => {
                        records.extend(good);
                        receipt.summary().map(|cause| (Reason::Undecodable, cause))
                    }
                    Err(DecodeError::TooLarge(cause)) => whole(Reason::TooLarge, cause),
                    Err(error) => whole(Reason::Undecodable, error.to_string()),
                }
            }
        };
        let Some((reason, cause)) = refusal else { return };
        let letter = DeadLetter {
            reason,
            message: &format!("{}: {cause}", &topic[..topic.floor_char_boundary(512)]),
            original: DeadLetter::excerpt(&message.payload),
            source: "gateway",
            microservice_id: "gateway",
            received_at,
        };
        records.push(Record::of(topics::DEAD_LETTERS, DEFAULT_GROUP, received_at, &letter));
    }
}
