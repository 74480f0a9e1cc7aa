//! Tells the messages that waited in the broker from live ones, and dates them.
//!
//! MQTT says nothing of a message's age, or of where a queue ends. But a broker with a queue sends as many messages as
//! may be unacknowledged, and more as soon as those are acknowledged. So the gateway takes a backlog in rounds: it
//! acknowledges all that it has, sends a probe that the broker must answer, and counts the messages that come before
//! the answer. A round with none, or with fewer than an earlier one, is the last.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use serde::Deserialize;
use swale_events::{Timestamp, topics};
use swale_log::Log;
use swale_mqtt::QoS;
use swale_mqtt::client::{AsyncClient, ClientError};
use swale_mqtt::packets::Publish;

use crate::saved_state::newest;

/// For how long a message is taken to have waited when nothing says since when the gateway has been away.
const UNKNOWN_WAIT_MILLIS: i64 = 3_600_000;
/// Under steady traffic the time that is saved lies this far ahead, and so needs saving only this often.
const LEASE_MILLIS: i64 = 1_000;
/// No session has this filter, so to unsubscribe from it changes nothing, and takes no right on the broker.
const PROBE_FILTER: &str = "swale/gateways/probe";

#[derive(Default)]
pub(super) struct Backlog {
    /// The last moment at which the broker is known to have held nothing back.
    pub(super) empty_at: Option<Timestamp>,
    saved: Option<Timestamp>,
    /// While messages may be waiting.
    rounds: Option<Rounds>,
    /// By a hash of their topic, how many of the waiting messages have come.
    counts: HashMap<u32, i64>,
}

struct Rounds {
    /// What arrived before this had not waited.
    from: Timestamp,
    messages: usize,
    fullest: usize,
}

impl Backlog {
    pub(super) fn is_open(&self) -> bool {
        self.rounds.is_some()
    }

    /// Messages that arrive at `from` or later may have waited.
    pub(super) fn open(&mut self, from: Timestamp) {
        let from = self.rounds.as_ref().map_or(from, |rounds| rounds.from.min(from));
        self.rounds = Some(Rounds { from, messages: 0, fullest: 0 });
    }

    pub(super) fn close(&mut self, time: Timestamp) {
        self.rounds = None;
        self.counts = HashMap::new();
        self.empty_at = Some(time);
    }

    pub(super) fn on_sign_of_life(&mut self, time: Timestamp) {
        if !self.is_open() {
            self.empty_at = Some(time);
        }
    }

    pub(super) fn on_probe_answered(&mut self, time: Timestamp) {
        let Some(rounds) = &mut self.rounds else { return };
        if rounds.messages < rounds.fullest.max(1) {
            self.close(time);
        } else {
            rounds.fullest = std::mem::take(&mut rounds.messages);
        }
    }

    /// For a message that may have waited: the earliest time at which it can have been sent.
    pub(super) fn on_message(&mut self, message: &Publish, arrived: Timestamp) -> Option<Timestamp> {
        let Some(rounds) = &mut self.rounds else {
            self.empty_at = Some(arrived);
            return None;
        };
        // A broker's limit holds up only the messages that need an acknowledgement.
        let is_limited = message.qos != QoS::AtMostOnce;
        rounds.messages += usize::from(is_limited);
        if arrived < rounds.from {
            if is_limited {
                self.empty_at = Some(arrived);
            }
            return None;
        }
        // A millisecond apart, since rules and stores take a node's readings of one moment for the same reading.
        let count = self.counts.entry(crc32fast::hash(&message.topic)).or_default();
        *count += 1;
        let since = *self.empty_at.get_or_insert(arrived - UNKNOWN_WAIT_MILLIS);
        Some((since + *count).min(arrived))
    }

    /// The time to save along with the readings so far, if the one that is saved lies before them. After a crash, the
    /// messages that waited must be dated after those readings, or rules would pass over them.
    pub(super) fn take_time_to_save(&mut self) -> Option<Timestamp> {
        let time = self.empty_at.filter(|_| !self.is_open())?;
        let lead = match self.saved {
            Some(saved) if (0..=LEASE_MILLIS).contains(&(saved - time)) => return None,
            Some(saved) if (0..LEASE_MILLIS).contains(&(time - saved)) => LEASE_MILLIS,
            _ => 0,
        };
        self.saved = Some(time + lead);
        self.saved
    }
}

/// When the log last took a reading, for a gateway that has saved no time.
pub(super) fn last_reading(log: &dyn Log, until: Timestamp) -> Option<Timestamp> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Stamped {
        received_at: Timestamp,
    }
    newest(log, topics::TELEMETRY, until, |json| {
        let Stamped { received_at } = serde_json::from_slice(json).ok()?;
        Some((received_at, received_at))
    })
}

/// One connection's requests to unsubscribe, some of which are probes. The broker answers them in order.
pub(super) struct Unsubscriber<'a> {
    client: &'a AsyncClient,
    /// For each request that awaits its answer, whether it is a probe.
    unanswered: Mutex<VecDeque<bool>>,
}

impl<'a> Unsubscriber<'a> {
    pub(super) fn new(client: &'a AsyncClient) -> Self {
        Self { client, unanswered: Mutex::default() }
    }

    pub(super) async fn unsubscribe(&self, filter: String) -> Result<(), ClientError> {
        self.unanswered.lock().push_back(false);
        self.client.unsubscribe(filter).await
    }

    pub(super) async fn probe(&self) -> Result<(), ClientError> {
        self.unanswered.lock().push_back(true);
        self.client.unsubscribe(PROBE_FILTER).await
    }

    /// Takes an answer, and says whether it is to a probe.
    pub(super) fn on_answer(&self) -> bool {
        self.unanswered.lock().pop_front() == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The dates of a round's messages, which arrive at `time`.
    fn round(backlog: &mut Backlog, messages: usize, time: i64) -> Vec<Option<i64>> {
        let message = Publish::new("a", QoS::AtLeastOnce, "1", None);
        let dates = (0..messages).map(|_| backlog.on_message(&message, Timestamp(time)).map(|date| date.0));
        let dates = dates.collect();
        backlog.on_probe_answered(Timestamp(time));
        dates
    }

    #[test]
    fn a_backlog_lasts_until_a_round_is_short_and_through_a_lost_connection() {
        let mut backlog = Backlog::default();
        backlog.close(Timestamp(100));
        backlog.open(Timestamp::MIN);
        assert_eq!(round(&mut backlog, 2, 9_000), [Some(101), Some(102)]);
        backlog.on_sign_of_life(Timestamp(9_001));
        backlog.open(Timestamp::MIN);
        assert_eq!(round(&mut backlog, 2, 9_002), [Some(103), Some(104)]);
        assert_eq!(backlog.take_time_to_save(), None);
        assert_eq!(round(&mut backlog, 1, 9_003), [Some(105)]);
        assert_eq!(round(&mut backlog, 1, 9_004), [None]);
    }

    #[test]
    fn the_saved_time_is_never_before_a_stored_reading_and_is_written_about_once_a_second() {
        let mut backlog = Backlog::default();
        let saved = [0, 10_000, 10_100, 10_900, 11_100, 11_200, 30_000].map(|time| {
            round(&mut backlog, 1, time);
            backlog.take_time_to_save().map(|time| time.0)
        });
        assert_eq!(saved, [Some(0), Some(10_000), Some(11_100), None, None, Some(12_200), Some(30_000)]);
    }
}
