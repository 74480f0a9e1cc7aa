//! Events as they come, for whoever listens.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::response::sse::Event;
use futures::Stream;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use swale_crds::{Gives, ResourceSummary};
use swale_events::Name;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::head::{EventType, Head};
use crate::key::fits;

const MAX_SUBSCRIBERS: usize = 32;
/// What may wait for one subscriber. A slower one misses events, and is told how many.
const WAITING_BYTES: usize = 1 << 20;

/// Which events a subscriber wants. Each field that is given narrows them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Interest {
    /// Only events of this type. Silences have the type `acknowledgement`.
    #[serde(rename = "type")]
    event_type: Option<EventType>,
    /// Only this resource's, as `Kind/name`.
    pub(crate) source: Option<Name>,
    /// Only events with this name.
    quantity: Option<Name>,
    /// Only this nodeGroupId.
    group: Option<Name>,
    /// Only this nodeId.
    node: Option<Name>,
}

/// What waits for a subscriber to read it.
enum Queued {
    /// It takes up room until it is read.
    Event { event: Event, _room: Option<OwnedSemaphorePermit> },
    /// Stands where events were left out. Its count grows until it is read, and is 0 again after that.
    Gap(Arc<AtomicU64>),
}

struct Subscriber {
    interest: Interest,
    /// The resource that the interest's `source` names. Measurements don't say which resource gives them.
    part: Option<ResourceSummary>,
    events: UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    /// The count of the gap after the last event queued, if any was left out there.
    missed: Option<Arc<AtomicU64>>,
}

#[derive(Default)]
pub(crate) struct Subscribers(Vec<Subscriber>);

impl Subscribers {
    /// None if there are too many already.
    pub(crate) fn add(
        &mut self,
        interest: Interest,
        part: Option<ResourceSummary>,
    ) -> Option<impl Stream<Item = Event> + use<>> {
        self.0.retain(|subscriber| !subscriber.events.is_closed());
        if self.0.len() >= MAX_SUBSCRIBERS {
            return None;
        }
        let (events, mut receiver) = unbounded_channel();
        // A first comment makes the answer's head go out at once.
        let _ = events.send(Queued::Event { event: Event::default().comment("listening"), _room: None });
        let room = Arc::new(Semaphore::new(WAITING_BYTES));
        self.0.push(Subscriber { interest, part, events, room, missed: None });
        Some(futures::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|next| next.map(Queued::into_event))
        }))
    }

    pub(crate) fn tell(&mut self, event_type: EventType, head: &Head, payload: &[u8]) {
        self.0.retain(|subscriber| !subscriber.events.is_closed());
        for subscriber in self.0.iter_mut().filter(|subscriber| subscriber.wants(event_type, head)) {
            // The `head` is not all of it, and a subscriber is promised JSON.
            let Ok(json) = serde_json::from_slice::<&RawValue>(payload).map(RawValue::get) else { return };
            let Ok(permit) = subscriber.room.clone().try_acquire_many_owned(payload.len() as u32) else {
                subscriber.miss();
                continue;
            };
            subscriber.missed = None;
            // In JSON a line break can only be white space.
            let json = json.replace(['\r', '\n'], " ");
            let event = Event::default().event(<&str>::from(event_type)).data(json);
            let _ = subscriber.events.send(Queued::Event { event, _room: Some(permit) });
        }
    }
}

impl Queued {
    fn into_event(self) -> Event {
        match self {
            Self::Event { event, .. } => event,
            Self::Gap(count) => {
                Event::default().event("missed").data(count.swap(0, Ordering::Relaxed).to_string())
            }
        }
    }
}

impl Subscriber {
    fn miss(&mut self) {
        let count = self.missed.get_or_insert_default();
        if count.fetch_add(1, Ordering::Relaxed) == 0 {
            let _ = self.events.send(Queued::Gap(count.clone()));
        }
    }

    fn wants(&self, event_type: EventType, head: &Head) -> bool {
        let Interest { source, quantity, group, node, .. } = &self.interest;
        let gives_it = |part: &ResourceSummary| {
            (part.gives == Some(Gives::Measurements)
                || part.gives == Some(Gives::GoodMeasurements) && head.quality.is_good())
                && part.quantities.iter().any(|quantity| head.name.as_deref() == Some(quantity))
        };
        self.interest.event_type.is_none_or(|wanted| wanted == event_type)
            && (fits(source, &head.source)
                || event_type == EventType::Measurement && self.part.as_ref().is_some_and(gives_it))
            && fits(quantity, &head.name)
            && fits(group, &head.node_group_id)
            && fits(node, &head.node_id)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use axum::response::{IntoResponse, Sse};
    use futures::{FutureExt, StreamExt};

    use super::*;

    #[test]
    fn a_slow_reader_is_told_what_it_missed_where_it_missed_it_without_a_further_event() {
        let (mut subscribers, head) =
            (Subscribers::default(), serde_json::from_str::<Head>(r#"{"receivedAt": 0}"#).unwrap());
        let events = subscribers.add(serde_json::from_str("{}").unwrap(), None).unwrap();
        let mut body =
            Sse::new(events.map(Ok::<_, Infallible>)).into_response().into_body().into_data_stream();
        let mut tell_and_read = |sizes: &[usize]| -> Vec<String> {
            sizes.iter().for_each(|&bytes| subscribers.tell(EventType::Alert, &head, &vec![b'7'; bytes]));
            let frames = std::iter::from_fn(|| body.next().now_or_never().flatten());
            let texts = frames.map(|frame| String::from_utf8(frame.unwrap().into()).unwrap());
            texts
                .map(|text| text.replace("event: ", "").replace("\ndata:", "").replace('7', "").trim().into())
                .collect()
        };
        let large = WAITING_BYTES * 2 / 3;
        assert_eq!(tell_and_read(&[large, large, large]), [": listening", "alert", "missed 2"]);
        assert_eq!(
            tell_and_read(&[large, large, 1, large, large]),
            ["alert", "missed 1", "alert", "missed 2"]
        );
        assert_eq!(tell_and_read(&[WAITING_BYTES + 1]), ["missed 1"]);
        assert_eq!(tell_and_read(&[1]), ["alert"]);
    }

    #[test]
    fn an_event_that_is_not_utf_8_is_not_streamed() {
        let mut subscribers = Subscribers::default();
        let mut events = Box::pin(subscribers.add(serde_json::from_str("{}").unwrap(), None).unwrap());
        let payload = b"{\"receivedAt\": 0, \"by\": \"k\xFChl\"}";
        subscribers.tell(EventType::Command, &Head::read(payload).unwrap(), payload);
        let waiting = std::iter::from_fn(|| events.next().now_or_never().flatten());
        assert_eq!(waiting.count(), 1, "only the first comment");
    }
}
