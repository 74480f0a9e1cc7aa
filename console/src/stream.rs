//! Events as they come, for whoever listens.

use std::sync::Arc;

use axum::response::sse::Event;
use futures::Stream;
use serde::{Deserialize, Serialize};
use swale_crds::{Gives, Part};
use swale_events::Name;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::memory::Head;

const MOST_SUBSCRIBERS: usize = 32;
/// For each. A slower one misses events, and is told how many.
const WAITING_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(crate) enum Sort {
    Measurement,
    Result,
    Alert,
    Command,
    Report,
    Notice,
    DeadLetter,
}

/// Each field that is given narrows it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Interest {
    #[serde(rename = "type")]
    sort: Option<Sort>,
    pub(crate) source: Option<Name>,
    quantity: Option<Name>,
    group: Option<Name>,
    node: Option<Name>,
}

struct Subscriber {
    interest: Interest,
    /// Of `source`. Measurements don't name the resource that gives them.
    part: Option<Part>,
    events: UnboundedSender<(Event, Option<OwnedSemaphorePermit>)>,
    room: Arc<Semaphore>,
    missed: u64,
}

#[derive(Default)]
pub(crate) struct Subscribers(Vec<Subscriber>);

impl Subscribers {
    /// None if there are too many already.
    pub(crate) fn add(
        &mut self,
        interest: Interest,
        part: Option<Part>,
    ) -> Option<impl Stream<Item = Event> + use<>> {
        self.0.retain(|subscriber| !subscriber.events.is_closed());
        (self.0.len() < MOST_SUBSCRIBERS).then(|| {
            let (events, mut receiver) = unbounded_channel();
            // So that the answer's head goes out at once.
            let _ = events.send((Event::default().comment("listening"), None));
            self.0.push(Subscriber {
                interest,
                part,
                events,
                room: Arc::new(Semaphore::new(WAITING_BYTES)),
                missed: 0,
            });
            futures::stream::poll_fn(move |context| {
                receiver.poll_recv(context).map(|next| next.map(|(event, _)| event))
            })
        })
    }

    pub(crate) fn tell(&mut self, sort: Sort, head: &Head, payload: &[u8]) {
        self.0.retain(|subscriber| !subscriber.events.is_closed());
        for subscriber in self.0.iter_mut().filter(|subscriber| subscriber.wants(sort, head)) {
            let Ok(permit) = subscriber.room.clone().try_acquire_many_owned(payload.len() as u32) else {
                subscriber.missed += 1;
                continue;
            };
            if let missed @ 1.. = std::mem::take(&mut subscriber.missed) {
                let _ =
                    subscriber.events.send((Event::default().event("missed").data(missed.to_string()), None));
            }
            // In JSON a line break can only be white space.
            let json = String::from_utf8_lossy(payload).replace(['\r', '\n'], " ");
            let _ =
                subscriber.events.send((Event::default().event(<&str>::from(sort)).data(json), Some(permit)));
        }
    }
}

impl Subscriber {
    fn wants(&self, sort: Sort, head: &Head) -> bool {
        let Interest { source, quantity, group, node, .. } = &self.interest;
        let fits = |wanted: &Option<Name>, found: &Option<Name>| wanted.is_none() || wanted == found;
        let gives_it = |part: &Part| {
            (part.gives == Some(Gives::Measurements)
                || part.gives == Some(Gives::GoodMeasurements) && head.quality.is_good())
                && part.quantities.iter().any(|quantity| head.name.as_deref() == Some(quantity))
        };
        self.interest.sort.is_none_or(|wanted| wanted == sort)
            && (fits(source, &head.source)
                || sort == Sort::Measurement && self.part.as_ref().is_some_and(gives_it))
            && fits(quantity, &head.name)
            && fits(group, &head.node_group_id)
            && fits(node, &head.node_id)
    }
}
