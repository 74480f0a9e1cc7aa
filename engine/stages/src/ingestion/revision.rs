//! The job that brings stored readings into line with the dated calibrations and the exclusions.
//!
//! A reading that no entry has touched is restored from the measurement topic, so a later edit of the undated
//! calibrations never leaks into its past.

use std::collections::BTreeMap;
use std::io;

use foldhash::{HashMap, HashSet};
use swale_crds::Parameters;
use swale_events::{Measurement, Name, Quality, Telemetry, Timestamp, Window};

use super::edits::Entry;
use super::group_units::{FirstUnits, GroupUnits};
use super::sensors::Place;
use super::sent::{MAX_DELAY, Measured, Sent};
use crate::key::Key;
use crate::settle::{Chunks, Piece, Reader, Revises, Source, Stale, Versions};

pub(super) struct Revision {
    /// By their nodes.
    entries: HashMap<Name, Vec<Entry>>,
    units: FirstUnits,
}

enum Record {
    Stored(Box<Measurement>),
    Sent(Box<Telemetry>),
}

/// A part's ID begins with its node's.
fn node_and_wholes(node: &str) -> impl Iterator<Item = &str> {
    node.match_indices('/').map(|(at, _)| &node[..at]).chain([node])
}

fn root(node: &str) -> &str {
    node.split('/').next().unwrap_or(node)
}

/// The key under which a reading is stale.
fn stale_key(stale: &BTreeMap<Key, Stale>, reading: &Measurement) -> Option<Key> {
    let keys = node_and_wholes(reading.node_id.as_deref()?).flat_map(|node| {
        [reading.node_group_id.clone(), None].map(|group| Key { group, node: Some(node.into()) })
    });
    keys.into_iter().find(|key| stale.get(key).is_some_and(|stale| stale.values.holds(reading.timestamp)))
}

impl Revision {
    pub(super) fn new(all: Vec<Entry>, units: FirstUnits) -> Self {
        let mut entries = HashMap::<_, Vec<_>>::default();
        for entry in all {
            entries.entry(entry.key.node.clone().unwrap_or_default()).or_default().push(entry);
        }
        Self { entries, units }
    }

    /// The entries whose node, quantity and span have the reading, whether or not they are still in force.
    fn entries_of<'a>(&'a self, reading: &'a Measurement) -> impl Iterator<Item = &'a Entry> {
        let nodes = node_and_wholes(reading.node_id.as_deref().unwrap_or_default());
        nodes.flat_map(|node| self.entries.get(node)).flatten().filter(|entry| {
            (entry.key.group.is_none() || entry.key.group == reading.node_group_id)
                && entry.quantity.as_ref().is_none_or(|only| *only == reading.name)
                && entry.span.holds(reading.timestamp)
        })
    }

    /// What a stored reading should be. `sent` is what its telemetry comes to. None if that is needed, and gone.
    fn wanted(&self, stored: &Measurement, sent: Option<Option<Measured>>) -> Option<Measurement> {
        let (mut needs_value, mut needs_quality, mut is_excluded) = (stored.is_correction(), false, false);
        for entry in self.entries_of(stored) {
            if entry.is_exclusion {
                needs_quality |= entry.received.holds(stored.received_at);
                is_excluded |= entry.is_in_force();
            } else {
                needs_value |= entry.is_in_force() || entry.received.holds(stored.received_at);
            }
        }
        let stored = stored.clone();
        Some(match sent {
            Some(Some(Measured { value, unit, quality })) if needs_value => {
                Measurement { value, unit, quality, ..stored }
            }
            Some(Some(Measured { quality, .. })) if needs_quality || is_excluded => {
                Measurement { quality, ..stored }
            }
            _ if is_excluded => Measurement { quality: Quality::Bad, ..stored },
            // Without its calibration it is refused.
            Some(None) if needs_value => Measurement { quality: Quality::Bad, ..stored },
            _ if needs_value || needs_quality => return None,
            _ => stored,
        })
    }
}

impl Revises for Revision {
    fn revise(&self, piece: &mut Piece<'_>, reader: &mut Reader<'_>) -> io::Result<()> {
        let Parameters::Ingestion(parameters) = &piece.stage.parameters else { return Ok(()) };
        tell_of_what_is_gone(piece, reader)?;
        let mut sent = Sent::new(parameters, &piece.stage.inventories, GroupUnits::with(&self.units));
        let roots = HashSet::from_iter(piece.stale.keys().flat_map(|key| key.node.as_deref()).map(root));
        let is_wanted = |node: &str| roots.contains(root(node));
        let now = piece.now;
        let decode = |sent: &Sent, source, json: &[u8]| match source {
            Source::Output => {
                let reading = Measurement::from_json(json).ok()?;
                // Another Ingestion's quantities share the topic.
                let is_ours = || parameters.quantities.iter().any(|quantity| quantity.name == reading.name);
                let is_in_time = reading.received_at < now || reading.is_correction();
                (is_wanted(reading.node_id.as_deref()?) && is_in_time && is_ours())
                    .then(|| Record::Stored(reading.into()))
            }
            Source::Input(_) => {
                let event = Telemetry::from_json(str::from_utf8(json).ok()?).ok()?;
                sent.concerns(&event, is_wanted).then(|| Record::Sent(event.into()))
            }
        };

        let start = piece.chunks.rest.start;
        let chunk =
            piece.chunks.next(reader, |source, json| decode(&sent, source, json))?.unwrap_or_default();
        let span = Window { start, end: piece.chunks.rest.start };
        let mut stored = Stored::new();
        for (_, record) in chunk {
            match record {
                Record::Stored(reading) => versions_of(&mut stored, &reading).add(*reading),
                Record::Sent(event) => sent.add(&event, is_wanted),
            }
        }
        // A measurement's timestamp may be a little later than its telemetry's, or earlier if the device's clock is ahead.
        let ahead = Window { start: span.end, end: span.end + parameters.max_clock_skew.millis() };
        for margin in [Window { start: start - MAX_DELAY, end: start }, ahead] {
            let mut chunks = Chunks::over(vec![Source::Input(0)], margin);
            while let Some(chunk) = chunks.next(reader, |source, json| decode(&sent, source, json))? {
                for (time, record) in chunk {
                    if let Record::Sent(event) = record
                        && (time < start || event.received_at < Some(span.end))
                    {
                        sent.add(&event, is_wanted);
                    }
                }
            }
        }
        sent.sort();
        self.compare(stored, sent, span, piece);
        Ok(())
    }
}

type Stored = BTreeMap<Place, BTreeMap<Timestamp, Versions>>;

fn versions_of<'a>(stored: &'a mut Stored, reading: &Measurement) -> &'a mut Versions {
    stored.entry((Key::of(reading), reading.name.clone())).or_default().entry(reading.timestamp).or_default()
}

impl Revision {
    fn compare(&self, mut stored: Stored, mut sent: Sent, span: Window, piece: &mut Piece<'_>) {
        let mut wanted = BTreeMap::<(Place, Timestamp), Vec<Measurement>>::new();
        let mut lost = BTreeMap::<Key, (usize, Window)>::new();
        // Backwards, so that parts come before their nodes.
        for (place, all) in stored.iter().rev() {
            for (time, versions) in all {
                // A reading that was at first refused has only corrections, as has one whose original is gone.
                let readings =
                    if versions.originals.is_empty() { &versions.corrections } else { &versions.originals };
                let each = Vec::from_iter(readings.iter().map(|one| self.wanted(one, sent.take(place, one))));
                let Some(key) = stale_key(piece.stale, &readings[0]) else { continue };
                match each.into_iter().collect() {
                    Some(readings) => drop(wanted.insert((place.clone(), *time), readings)),
                    None => {
                        let (count, times) = lost.entry(key).or_insert((0, Window::NEVER));
                        (*count, *times) = (*count + readings.len(), times.union(Window::at(*time)));
                    }
                }
            }
        }
        for reading in sent.newly_understood() {
            if span.holds(reading.timestamp) && stale_key(piece.stale, &reading).is_some() {
                let place = (Key::of(&reading), reading.name.clone());
                wanted.entry((place, reading.timestamp)).or_default().push(reading);
            }
        }
        for readings in wanted.into_values() {
            piece.corrections.extend(versions_of(&mut stored, &readings[0]).correct_to(readings));
        }
        // In order of time, the next stages settle a span in one go.
        piece.corrections.sort_by_key(|correction| correction.timestamp);
        for (key, (count, times)) in lost {
            let message = format!(
                "{count} readings of {} from {} to {} stay as they are, since they are no longer kept as they were sent",
                key.path(),
                times.start,
                times.end - 1
            );
            piece.losses.push((key, message));
        }
    }
}

/// Once for each edit, if its span reaches back to where even the measurements have been deleted.
fn tell_of_what_is_gone(piece: &mut Piece<'_>, reader: &mut Reader<'_>) -> io::Result<()> {
    let Some(end) = reader.kept_since(Source::Output, piece.now)? else { return Ok(()) };
    let gone = Window { start: piece.stage.site_start.unwrap_or(Timestamp::MIN), end };
    for (key, _) in piece.stale.iter().filter(|(_, stale)| stale.is_new && stale.values.overlaps(gone)) {
        let message = format!(
            "the readings of {} from before {end} are no longer kept, so the figures of that time stay as they are",
            key.path()
        );
        piece.losses.push((key.clone(), message));
    }
    Ok(())
}
