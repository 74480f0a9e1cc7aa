//! The log as its writer sees it: what the last checkpoint stored, and the tails since.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swale_events::{Name, Timestamp, topics};

use super::database::{self, checked, with_checksum};
use super::{Batch, DiskError, JournalEntry, blocks, journal};

/// The next offset to read, by consumer group and topic.
pub(super) type Offsets = BTreeMap<String, BTreeMap<Name, i64>>;

/// What a topic holds, which decides how long it is kept, and whether it can be charted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Measurements,
    Results,
    Notices,
    Alerts,
    /// Telemetry, copies of other topics, commands and dead letters.
    #[default]
    Other,
}

/// The document `log`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    /// How many there have been.
    pub(super) checkpoints: i64,
    /// The milliseconds for which the site has run, in all.
    pub(super) uptime: i64,
    pub(super) topics: BTreeMap<Name, Topic>,
    pub(super) offsets: Offsets,
    /// The commands before this offset came with a backup, and followers get none of them.
    #[serde(default)]
    pub(super) first_valid_command: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Topic {
    pub(super) content: Content,
    /// Stored as its end, since a checkpoint leaves it empty.
    #[serde(rename = "end", serialize_with = "store_end", deserialize_with = "empty_at_end")]
    pub(super) tail: Batch,
}

fn store_end<S: serde::Serializer>(tail: &Batch, to: S) -> Result<S::Ok, S::Error> {
    tail.offsets().end.serialize(to)
}

fn empty_at_end<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Batch, D::Error> {
    i64::deserialize(from).map(Batch::empty_at)
}

/// An owner, a key, and its value unless the entry is gone.
pub(super) type StateChange = (String, Vec<u8>, Option<Vec<u8>>);

pub struct Store {
    pub(super) connection: Connection,
    pub(super) catalogue: Catalogue,
    /// Of all tails together.
    pub(super) tail_bytes: usize,
    /// What the journal has of the Sinks' state, for the next checkpoint.
    pub(super) sink_state: Vec<StateChange>,
}

impl Store {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, catalogue: Catalogue::default(), tail_bytes: 0, sink_state: Vec::new() }
    }

    /// A view of a folder as of one commit, whether or not its site is running. It can write nothing to the disk.
    /// While it lasts the site's write-ahead log only grows, so don't wait with it; [`scan`](Self::scan) may.
    pub fn snapshot(folder: &Path) -> Result<Self, DiskError> {
        let connection = database::open_for_reading(folder)?;
        connection.execute_batch("BEGIN")?;
        Ok(Self::new(connection))
    }

    /// Goes back to the last checkpoint. Gives the engine's document, and the journal to [`apply`](Self::apply).
    pub fn load<Document: DeserializeOwned + Default>(
        &mut self,
    ) -> Result<(Document, Vec<JournalEntry>), DiskError> {
        (self.catalogue, self.tail_bytes) = (read_document(&self.connection, "log")?, 0);
        self.sink_state.clear();
        for (topic, content) in [
            (topics::MEASUREMENTS, Content::Measurements),
            (topics::NOTICES, Content::Notices),
            (topics::ALERTS, Content::Alerts),
            (topics::HEALTH_ALERTS, Content::Alerts),
            (topics::ACKNOWLEDGEMENTS, Content::Alerts),
        ] {
            self.set_content(topic, content);
        }
        Ok((read_document(&self.connection, "engine")?, journal::read(&self.connection)?))
    }

    pub fn apply(&mut self, entry: &JournalEntry) {
        match entry {
            JournalEntry::Watermark(_) => {}
            JournalEntry::SinkState(changes) => self.sink_state.extend_from_slice(changes),
            JournalEntry::Published(records) => {
                records.iter().for_each(|(topic, time, payload)| self.append(topic, *time, payload));
            }
            JournalEntry::Offsets(groups) => {
                for (group, offsets) in groups {
                    self.catalogue.offsets.entry(group.clone()).or_default().extend(offsets.clone());
                }
            }
        }
    }

    pub fn set_content(&mut self, topic: &str, content: Content) {
        self.catalogue.topics.entry(topic.into()).or_default().content = content;
    }

    pub fn append(&mut self, topic: &str, received_at: Timestamp, payload: &[u8]) {
        self.tail_bytes += payload.len();
        match self.catalogue.topics.get_mut(topic) {
            Some(topic) => topic.tail.push(received_at, payload),
            None => self.catalogue.topics.entry(topic.into()).or_default().tail.push(received_at, payload),
        }
    }

    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.catalogue.topics.keys().map(Name::as_str)
    }

    /// The offsets of the records that no checkpoint has yet. The topic ends where they do.
    pub fn tail_offsets(&self, topic: &str) -> Range<i64> {
        self.tail(topic).map_or(0..0, Batch::offsets)
    }

    pub(super) fn tail(&self, topic: &str) -> Option<&Batch> {
        self.catalogue.topics.get(topic).map(|topic| &topic.tail)
    }

    pub fn offset(&self, group: &str, topic: &str) -> Option<i64> {
        self.catalogue.offsets.get(group)?.get(topic).copied()
    }

    /// The offset of the first record that was received at `time` or later, or else the end.
    pub fn offset_at(&self, topic: &str, time: Timestamp) -> Result<i64, DiskError> {
        let stored = blocks::offset_at(&self.connection, topic, time)?;
        Ok(stored.unwrap_or_else(|| self.tail(topic).map_or(0, |tail| tail.offset_at(time))))
    }

    /// Some records around `offset`, or after it if that one is gone. None are left at the end.
    pub fn read(&self, topic: &str, offset: i64) -> Result<Batch, DiskError> {
        let is_stored = offset < self.tail_offsets(topic).start;
        let stored = if is_stored { blocks::read_from(&self.connection, topic, offset)? } else { None };
        Ok(stored.or_else(|| self.tail(topic).map(|tail| tail.part_from(offset))).unwrap_or_default())
    }

    /// The keys and values of a stage's state.
    pub fn state(&self, owner: &str) -> Result<Vec<[Vec<u8>; 2]>, DiskError> {
        read_state(&self.connection, owner)
    }
}

pub(super) fn read_state(connection: &Connection, owner: &str) -> Result<Vec<[Vec<u8>; 2]>, DiskError> {
    let mut select = connection.prepare_cached("SELECT key, data FROM state WHERE owner = ?")?;
    select.query_and_then([owner], |row| Ok([row.get(0)?, checked(row, 1)?.into()]))?.collect()
}

/// As [`read_state`], with an empty value for each row that is damaged.
pub(super) fn salvage_state(connection: &Connection, owner: &str) -> Result<Vec<[Vec<u8>; 2]>, DiskError> {
    let mut select = connection.prepare_cached("SELECT key, data FROM state WHERE owner = ?")?;
    select
        .query_and_then([owner], |row| Ok([row.get(0)?, checked(row, 1).unwrap_or_default().into()]))?
        .collect()
}

pub(super) fn read_document<T: DeserializeOwned + Default>(
    connection: &Connection,
    name: &str,
) -> Result<T, DiskError> {
    let mut select = connection.prepare_cached("SELECT data FROM documents WHERE name = ?")?;
    let mut rows = select.query([name])?;
    rows.next()?
        .map_or(Ok(T::default()), |row| serde_json::from_slice(checked(row, 0)?).map_err(DiskError::damaged))
}

pub(super) fn write_document(
    connection: &Connection,
    name: &str,
    document: &impl Serialize,
) -> Result<(), DiskError> {
    let data = with_checksum(serde_json::to_vec(document).expect("documents have text keys"));
    let upsert = "INSERT INTO documents VALUES (?1, ?2) ON CONFLICT DO UPDATE SET data = ?2";
    connection.prepare_cached(upsert)?.execute(params![name, data])?;
    Ok(())
}
