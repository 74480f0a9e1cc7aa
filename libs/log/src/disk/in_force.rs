//! What outlasts its block: alerts that are firing, their acknowledgements, silences, commands that have yet to expire,
//! and what the gateway and the console must know after a restart.
//!
//! As `retention` or `room` deletes the start of such a topic, the records that nothing in that part has ended go to the table
//! `state`. A follower gets those first, and then the rest of the topic, and so comes to know all that is in force.

use std::collections::BTreeSet;

use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde_bytes::{ByteBuf, Bytes};
use serde_json::{Value, to_vec};
use swale_events::{Alert, AlertState, Command, Name, Response, Silence, Timestamp, topics};

use super::database::{decode, encode};
use super::{DiskError, blocks};

/// The acknowledgements are last, since which of those count depends on the alerts.
pub(super) const TOPICS: [&str; 6] = [
    topics::COMMANDS,
    topics::GATEWAY_STATE,
    topics::IN_FORCE,
    topics::ALERTS,
    topics::HEALTH_ALERTS,
    topics::ACKNOWLEDGEMENTS,
];

/// A record that has outlasted its block.
pub(super) struct Kept {
    key: Vec<u8>,
    pub(super) offset: i64,
    pub(super) payload: Vec<u8>,
}

/// No consumer group, which owns the other rows of `state`, has a `/` in its name.
fn owner(topic: &str) -> String {
    format!("in-force/{topic}")
}

pub(super) fn read(connection: &Connection, topic: &str) -> Result<Vec<Kept>, DiskError> {
    let mut select = connection.prepare_cached("SELECT key, data FROM state WHERE owner = ?")?;
    let rows = select.query_and_then([owner(topic)], |row| {
        let (offset, payload): (i64, ByteBuf) = decode(row, 1)?;
        Ok(Kept { key: row.get(0)?, offset, payload: payload.into_vec() })
    })?;
    rows.collect()
}

/// Deletes a topic's blocks up to the offset `end`, and keeps what is in force.
pub(super) fn compact(
    connection: &Connection,
    topic: &str,
    end: i64,
    now: Timestamp,
) -> Result<(), DiskError> {
    let mut upsert = connection
        .prepare_cached("INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET data = ?3")?;
    let mut delete = connection.prepare_cached("DELETE FROM state WHERE owner = ? AND key = ?")?;
    let owner = owner(topic);
    // Most blocks of commands are too old to need reading.
    let since = if topic == topics::COMMANDS { now - Command::MAX_TTL } else { Timestamp::MIN };
    let mut next = 0;
    while let Some(block) = blocks::read(connection, topic, next, &(since..Timestamp::MAX))? {
        next = block.as_ref().map_or_else(|(next, _)| *next, |block| block.offsets().end);
        if next > end {
            break;
        }
        let Ok(block) = block else { continue };
        for (offset, (_, payload)) in block.offsets().zip(block.records()) {
            match effect(topic, payload, now) {
                Some((key, true)) => {
                    upsert.execute(params![owner, key, encode(&(offset, Bytes::new(payload)))])?
                }
                Some((key, false)) => delete.execute(params![owner, key])?,
                None => 0,
            };
        }
    }
    connection.execute("DELETE FROM blocks WHERE topic = ? AND next <= ?", params![topic, end])?;

    let alerts = (topic == topics::ACKNOWLEDGEMENTS).then(|| KnownAlerts::read(connection)).transpose()?;
    for Kept { key, payload, .. } in read(connection, topic)? {
        let has_expired = effect(topic, &payload, now).is_none_or(|(_, is_in_force)| !is_in_force);
        if has_expired || alerts.as_ref().is_some_and(|alerts| alerts.lack_that_of(&payload)) {
            delete.execute(params![owner, key])?;
        }
    }
    Ok(())
}

fn parse<T: DeserializeOwned>(payload: &[u8]) -> Option<T> {
    serde_json::from_slice(payload).ok()
}

/// The key under which a record replaces earlier ones, and whether it is itself in force.
fn effect(topic: &str, payload: &[u8], now: Timestamp) -> Option<(Vec<u8>, bool)> {
    let (key, is_in_force) = match topic {
        topics::COMMANDS => {
            let Command { source, node_group_id, device, expires_at, .. } = parse(payload)?;
            (to_vec(&(node_group_id, device, source == Command::OVERRIDE)), now < expires_at)
        }
        topics::GATEWAY_STATE => (to_vec(parse::<Value>(payload)?.get("key")?), true),
        topics::IN_FORCE => {
            let entry = parse::<Value>(payload)?;
            (to_vec(entry.get("key")?), entry.get("event").is_some())
        }
        topics::ACKNOWLEDGEMENTS => match parse(payload)? {
            Response::Acknowledgement(acknowledgement) => (to_vec(&acknowledgement.id), true),
            Response::Silence(Silence { scope, from: None, until, .. }) => (to_vec(&scope), now < until),
            Response::Silence(Silence { scope, from, until, .. }) => (to_vec(&(scope, from)), now < until),
        },
        _ => {
            let alert = parse::<Alert>(payload)?;
            if alert.past || alert.state == AlertState::Occurred {
                return None;
            }
            (to_vec(&alert.subject(topic == topics::HEALTH_ALERTS)), alert.state == AlertState::Firing)
        }
    };
    Some((key.ok()?, is_in_force))
}

/// The alerts that the folder still has.
struct KnownAlerts {
    kept: BTreeSet<Name>,
    /// The earliest receive time of those in blocks.
    earliest: Timestamp,
}

impl KnownAlerts {
    fn read(connection: &Connection) -> Result<Self, DiskError> {
        let both = [topics::ALERTS, topics::HEALTH_ALERTS];
        let mut kept = BTreeSet::new();
        for topic in both {
            let alerts = read(connection, topic)?;
            kept.extend(alerts.iter().filter_map(|alert| Some(parse::<Alert>(&alert.payload)?.id)));
        }
        let select = "SELECT min(earliest) FROM blocks WHERE topic IN (?, ?)";
        let earliest: Option<i64> = connection.query_row(select, both, |row| row.get(0))?;
        Ok(Self { kept, earliest: earliest.map_or(Timestamp::MAX, Timestamp) })
    }

    /// Whether a response is the acknowledgement of an alert that is gone.
    fn lack_that_of(&self, response: &[u8]) -> bool {
        matches!(parse(response), Some(Response::Acknowledgement(one))
            if one.received_at < self.earliest && !self.kept.contains(&one.id))
    }
}

#[test]
fn a_past_alert_neither_begins_nor_ends_what_is_in_force() {
    let effect_of = |state: &str, past: bool| {
        let alert = serde_json::json!({"id": "a", "source": "Threshold/frost", "microserviceId": "x", "state": state,
            "severity": "Info", "name": "t", "value": 1, "message": "", "past": past, "since": 0, "timestamp": 0, "receivedAt": 0});
        effect(topics::ALERTS, alert.to_string().as_bytes(), Timestamp(0)).map(|(_, is_in_force)| is_in_force)
    };
    assert_eq!([effect_of("Firing", false), effect_of("Resolved", false)], [Some(true), Some(false)]);
    assert_eq!([effect_of("Firing", true), effect_of("Resolved", true)], [None, None]);
}

#[test]
fn a_planned_silence_replaces_no_other_and_the_consoles_copy_lasts_until_it_is_ended() {
    let effect_of = |topic, json: &str| effect(topic, json.as_bytes(), Timestamp(0)).unwrap();
    let silence = |more: &str| {
        let json =
            format!(r#"{{"type":"Silence","nodeGroupId":"g","until":9,"by":"a","receivedAt":0{more}}}"#);
        effect_of(topics::ACKNOWLEDGEMENTS, &json)
    };
    assert_ne!(silence("").0, silence(r#","from":5"#).0);
    assert!(silence(r#","from":5"#).1);
    let (key, is_in_force) = effect_of(topics::IN_FORCE, r#"{"key":"a","event":{}}"#);
    assert!(is_in_force);
    assert_eq!(effect_of(topics::IN_FORCE, r#"{"key":"a"}"#), (key, false));
}
