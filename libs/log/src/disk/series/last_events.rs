//! The few readings of a series from which a console that starts learns the node's present value and its pace.

use serde_bytes::{ByteBuf, Bytes};
use swale_events::{Measurement, Timestamp};

#[derive(Default)]
pub(super) struct LastEvents<'a> {
    /// The last two that are no corrections. They show when the node was heard.
    heard: [&'a [u8]; 2],
    /// The one with the latest timestamp. After a backlog or an import it is neither of those.
    newest: Option<(Timestamp, &'a [u8])>,
    /// The correction with the latest timestamp.
    correction: Option<(Timestamp, &'a [u8])>,
}

impl<'a> LastEvents<'a> {
    pub(super) fn add(&mut self, event: &Measurement, json: &'a [u8]) {
        let latest = if event.is_correction() {
            &mut self.correction
        } else {
            self.heard = [self.heard[1], json];
            &mut self.newest
        };
        if latest.is_none_or(|(time, _)| time <= event.timestamp) {
            *latest = Some((event.timestamp, json));
        }
    }

    /// What to keep of the `stored` events and its own, in the order in which they came.
    pub(super) fn after<'b>(&'b self, stored: &'b [ByteBuf]) -> Vec<&'b Bytes> {
        let mut all = LastEvents::default();
        for json in stored.iter().map(|json| &json[..]).chain(self.in_order()) {
            if let Ok(event) = Measurement::from_json(json) {
                all.add(&event, json);
            }
        }
        all.correction.take_if(|(corrected, _)| all.newest.is_none_or(|(newest, _)| newest != *corrected));
        all.in_order().map(Bytes::new).collect()
    }

    fn in_order(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let newest = self.newest.map(|(_, json)| json).filter(|json| !self.heard.contains(json));
        let correction = self.correction.map(|(_, json)| json);
        newest.into_iter().chain(self.heard).chain(correction).filter(|json| !json.is_empty())
    }
}
