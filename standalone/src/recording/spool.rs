//! Events in a compact form, in a temporary file. A recording is checked before it is replayed, and reading these
//! back costs a fraction of parsing its text again.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use swale_events::{Name, Quality, Reading, State, Telemetry, Timestamp};
use tempfile::SpooledTempFile;

/// A smaller spool stays in memory.
const MEMORY_BYTES: usize = 4 << 20;
/// Files are merged with one block of each in memory.
const BLOCK_BYTES: usize = 16 << 10;
/// So many different names are stored as numbers. Further ones are spelled out each time.
const MAX_LISTED: usize = 50_000;
/// A quality is stored as its place here.
const QUALITIES: [Quality; 4] = [Quality::Good, Quality::Bad, Quality::Unknown, Quality::OutOfRange];

pub(super) struct Spool {
    file: RefCell<SpooledTempFile>,
    /// The block that is being filled.
    block: Vec<u8>,
    names: Names,
}

#[derive(Default)]
struct Names(IndexSet<Name, RandomState>);

#[derive(Serialize, Deserialize)]
enum Text<'a> {
    Listed(usize),
    Spelled(&'a str),
}

impl Names {
    fn text<'a>(&mut self, name: &'a Name) -> Text<'a> {
        match self.0.get_index_of(name) {
            Some(place) => Text::Listed(place),
            None if self.0.len() < MAX_LISTED => Text::Listed(self.0.insert_full(name.clone()).0),
            None => Text::Spelled(name),
        }
    }

    fn optional<'a>(&mut self, name: &'a Option<Name>) -> Option<Text<'a>> {
        name.as_ref().map(|name| self.text(name))
    }

    #[inline]
    fn name(&self, text: Text<'_>) -> Name {
        match text {
            Text::Listed(place) => self.0[place].clone(),
            Text::Spelled(name) => name.into(),
        }
    }
}

/// Where one file's events are: the offset and the length of each block.
#[derive(Default)]
pub(super) struct Blocks(Vec<(u64, usize)>);

/// It is followed by its readings and states. Postcard can't write `Telemetry` itself, which leaves out the fields that are empty.
#[derive(Serialize, Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    node: Text<'a>,
    group: Option<Text<'a>>,
    times: [Option<FixedWidth>; 2],
    boot: Option<&'a str>,
    sequence: Option<u64>,
    extra_json: Option<Vec<u8>>,
    readings: usize,
    states: usize,
}

/// A time is quicker to write and to read so than as a number of varying length.
#[derive(Serialize, Deserialize)]
struct FixedWidth(#[serde(with = "postcard::fixint::le")] i64);

impl Default for Spool {
    fn default() -> Self {
        Self { file: SpooledTempFile::new(MEMORY_BYTES).into(), block: Vec::new(), names: Names::default() }
    }
}

impl Spool {
    /// An event with no `receivedAt` comes back as received at its timestamp.
    pub(super) fn push(&mut self, event: &Telemetry, blocks: &mut Blocks) -> io::Result<()> {
        let Telemetry {
            node_id,
            node_group_id,
            timestamp,
            received_at,
            measurements,
            states,
            extra_data,
            boot_id,
            sequence,
            sensor_keys: _,
        } = event;
        let names = &mut self.names;
        let head = Head {
            node: names.text(node_id),
            group: names.optional(node_group_id),
            times: [*timestamp, received_at.or(*timestamp)].map(|time| time.map(|time| FixedWidth(time.0))),
            boot: boot_id.as_deref(),
            sequence: *sequence,
            extra_json: extra_data.as_ref().map(serde_json::to_vec).transpose()?,
            readings: measurements.len(),
            states: states.len(),
        };
        postcard::to_io(&head, &mut self.block).map_err(io::Error::other)?;
        let place = |quality: &Quality| QUALITIES.iter().position(|one| one == quality).unwrap_or_default();
        for Reading { name, value, unit, quality, label } in measurements {
            let fields =
                (names.text(name), value, names.optional(unit), place(quality), names.optional(label));
            postcard::to_io(&fields, &mut self.block).map_err(io::Error::other)?;
        }
        for State { name, word, quality, label } in states {
            let fields = (names.text(name), word.as_str(), place(quality), names.optional(label));
            postcard::to_io(&fields, &mut self.block).map_err(io::Error::other)?;
        }
        if self.block.len() < BLOCK_BYTES { Ok(()) } else { self.end_block(blocks) }
    }

    /// Call it after a file's last event.
    pub(super) fn end_block(&mut self, blocks: &mut Blocks) -> io::Result<()> {
        let file = self.file.get_mut();
        blocks.0.push((file.seek(SeekFrom::End(0))?, self.block.len()));
        file.write_all(&self.block).map_err(|error| {
            io::Error::other(format!(
                "can't write a temporary copy: {error}; set TMPDIR to a folder with room"
            ))
        })?;
        self.block.clear();
        Ok(())
    }

    pub(super) fn events<'a>(
        &'a self,
        blocks: &'a Blocks,
    ) -> impl Iterator<Item = io::Result<Telemetry>> + 'a {
        let (mut blocks, mut block, mut unread) = (blocks.0.iter(), Vec::new(), 0);
        let mut next = move || {
            while unread == 0 {
                let (Some((offset, length)), mut file) = (blocks.next(), self.file.borrow_mut()) else {
                    return Ok(None);
                };
                block.resize(*length, 0);
                file.seek(SeekFrom::Start(*offset))?;
                file.read_exact(&mut block)?;
                unread = *length;
            }
            let (event, rest) =
                decode(&block[block.len() - unread..], &self.names).map_err(io::Error::other)?;
            unread = rest.len();
            Ok(Some(event))
        };
        std::iter::from_fn(move || next().transpose())
    }
}

#[inline]
fn decode<'a>(bytes: &'a [u8], names: &Names) -> postcard::Result<(Telemetry, &'a [u8])> {
    let optional = |text: Option<Text<'_>>| text.map(|text| names.name(text));
    let mut from = postcard::Deserializer::from_bytes(bytes);
    let Head { node, group, times, boot, sequence, extra_json, readings, states } =
        Head::deserialize(&mut from)?;
    let [timestamp, received_at] = times.map(|time| time.map(|FixedWidth(time)| Timestamp(time)));
    let mut measurements = Vec::with_capacity(readings);
    for _ in 0..readings {
        let (name, value, unit, quality, label): (_, _, _, usize, _) = Deserialize::deserialize(&mut from)?;
        let (name, quality) = (names.name(name), QUALITIES[quality]);
        measurements.push(Reading { name, value, unit: optional(unit), quality, label: optional(label) });
    }
    let states = (0..states).map(|_| {
        let (name, word, quality, label): (_, &str, usize, _) = Deserialize::deserialize(&mut from)?;
        Ok(State {
            name: names.name(name),
            word: word.into(),
            quality: QUALITIES[quality],
            label: optional(label),
        })
    });
    let states = states.collect::<postcard::Result<_>>()?;
    let extra_data = extra_json.map(|json| serde_json::from_slice(&json)).transpose();
    let event = Telemetry {
        node_id: names.name(node),
        node_group_id: optional(group),
        timestamp,
        received_at,
        measurements,
        states,
        extra_data: extra_data.map_err(|_| postcard::Error::DeserializeBadEncoding)?,
        boot_id: boot.map(Name::from),
        sequence,
        sensor_keys: Vec::new(),
    };
    Ok((event, from.finalize()?))
}

#[test]
fn every_field_comes_back_from_a_spool_that_has_outgrown_memory() {
    let json = r#"{"nodeId":"a","nodeGroupId":"g","timestamp":1780300802250,"receivedAt":1780300803000,"bootId":"b",
        "extraData":{"x":[1.5]},"measurements":[{"name":"t","value":0.1,"unit":"C","quality":"Bad"},{"name":"u","value":2,"label":"v"}],
        "states":[{"name":"door","word":"open","quality":"Bad","label":"gate"}]}"#;
    let full: Telemetry = serde_json::from_str(json).unwrap();
    let many: Vec<_> = (0..120_000)
        .map(|number| Telemetry {
            sequence: Some(number),
            node_id: number.to_string().into(),
            ..full.clone()
        })
        .collect();
    let (files, mut spool) = ([many, vec![], vec![Telemetry::new("bare", vec![])]], Spool::default());
    let blocks = files.each_ref().map(|events| {
        let mut blocks = Blocks::default();
        events.iter().for_each(|event| spool.push(event, &mut blocks).unwrap());
        spool.end_block(&mut blocks).unwrap();
        blocks
    });
    assert!(spool.file.borrow().is_rolled());
    assert!(
        blocks.each_ref().map(|blocks| spool.events(blocks).map(Result::unwrap).collect::<Vec<_>>()) == files
    );
}
