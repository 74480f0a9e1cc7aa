//! Reads a stage's topics back by event time, though they are in order of receive time.
//!
//! No event is received before its timestamp, so a search starts at that receive time. From there on an index in memory
//! says which timestamps each segment of the topic has. It is built as far as jobs need it, and costs the live path nothing.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use smallvec::SmallVec;
use swale_crds::{Stage, Topic};
use swale_events::{Timestamp, Window};

use super::rerun::Snapshot;
use crate::key::Key;

const RECORDS_A_SEGMENT: usize = if cfg!(test) { 8 } else { 1_024 };
/// A search reads a whole segment, however little of it it wants.
const BYTES_A_SEGMENT: usize = 192 << 10;
/// A segment's timestamps are kept as so many spans at most, since a backlog and live readings may share it.
const SPANS_A_SEGMENT: usize = 6;
/// So many segments are read in one request.
const SEGMENTS_A_READ: usize = 16;
/// A chunk that reaches so many events is shortened.
const MAX_CHUNK_EVENTS: usize = if cfg!(test) { 32 } else { 8_192 };

/// A partition that a job reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// One of the task's input partitions, by its number.
    Input(usize),
    /// The task's partition of the stage's own topic.
    Output,
}

impl Source {
    pub fn topic(self, stage: &Stage) -> &Topic {
        match self {
            Self::Input(partition) => &stage.inputs[partition % stage.inputs.len()].topic,
            Self::Output => &stage.routes[0][0],
        }
    }
}

/// Takes a record's offset, receive time and payload, until it breaks.
pub type Visit<'a> = dyn FnMut(i64, Timestamp, &[u8]) -> ControlFlow<()> + 'a;

/// A stage's topics as they were when a job was taken: the input that the stage had dealt with, and all that it had written.
pub trait Archive {
    /// The offsets that are kept. They start at 0 unless records have been deleted.
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>>;

    /// The offset of the first record that was received at `time` or later.
    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>>;

    fn read(&mut self, source: Source, offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()>;
}

/// What jobs have learned of one task's topics. It holds for as long as their offsets do.
#[derive(Default)]
pub struct Index {
    segments: BTreeMap<Source, Segments>,
    checkpoints: Checkpoints,
}

/// For each key of a running total, a rerun that has had the values before a timestamp. A job for an earlier time drops it.
pub(super) type Checkpoints = BTreeMap<Key, (Timestamp, Snapshot)>;

#[derive(Default)]
struct Segments {
    offsets: Range<i64>,
    all: Vec<Segment>,
}

struct Segment {
    offsets: Range<i64>,
    records: usize,
    bytes: usize,
    /// In order, and apart.
    spans: SmallVec<[Window; 2]>,
}

impl Segment {
    fn is_full(&self) -> bool {
        self.records == RECORDS_A_SEGMENT || self.bytes >= BYTES_A_SEGMENT
    }

    fn add(&mut self, offset: i64, time: Timestamp, bytes: usize) {
        self.offsets.end = offset + 1;
        self.records += 1;
        self.bytes += bytes;
        let at = self.spans.partition_point(|span| span.end <= time);
        if self.spans.get(at).is_some_and(|span| span.start <= time) {
            return;
        }
        self.spans.insert(at, Window::at(time));
        if self.spans.len() > SPANS_A_SEGMENT {
            let gap_before = |nth: &usize| self.spans[*nth].start - self.spans[*nth - 1].end;
            let nearest = (1..self.spans.len()).min_by_key(gap_before).unwrap_or(1);
            self.spans[nearest - 1].end = self.spans.remove(nearest).end;
        }
    }

    fn may_have(&self, times: Window) -> bool {
        self.spans.iter().any(|span| span.overlaps(times))
    }
}

/// Finds an event's `timestamp` without decoding it. In all that Swale writes, the event's own comes first,
/// but telemetry may have none, and one in its `extraData`.
fn timestamp_of(json: &[u8]) -> Option<Timestamp> {
    const FIELD: &[u8] = br#","timestamp":"#;
    static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(FIELD));
    #[derive(Deserialize)]
    struct Dated {
        timestamp: Timestamp,
    }
    let quickly = || {
        let (before, rest) = json.split_at(FINDER.find(json)?);
        // An object within the event has begun.
        if memchr::memchr(b'{', before.get(1..)?).is_some() {
            return None;
        }
        let rest = &rest[FIELD.len()..];
        let digits = &rest[..rest.iter().position(|byte| b",}".contains(byte))?];
        str::from_utf8(digits).ok()?.parse().ok().map(Timestamp)
    };
    quickly().or_else(|| Some(serde_json::from_slice::<Dated>(json).ok()?.timestamp))
}

pub struct Reader<'a> {
    archive: &'a mut dyn Archive,
    index: &'a mut Index,
}

impl<'a> Reader<'a> {
    pub fn new(archive: &'a mut dyn Archive, index: &'a mut Index) -> Self {
        Self { archive, index }
    }

    pub(super) fn checkpoints(&mut self) -> &mut Checkpoints {
        &mut self.index.checkpoints
    }

    /// If records have been deleted: the receive time of the first that is kept, or `now` if none is.
    pub(crate) fn kept_since(&mut self, source: Source, now: Timestamp) -> io::Result<Option<Timestamp>> {
        let extent = self.archive.extent(source)?;
        if extent.start == 0 {
            return Ok(None);
        }
        let mut first = now;
        self.archive.read(source, extent, &mut |_, received_at, _| {
            first = received_at;
            ControlFlow::Break(())
        })?;
        Ok(Some(first))
    }

    /// Has the index cover every record that can have a timestamp from `time` on.
    fn cover(&mut self, source: Source, time: Timestamp) -> io::Result<()> {
        let extent = self.archive.extent(source)?;
        let segments = self.index.segments.entry(source).or_default();
        let is_whole = segments.offsets.start <= extent.start && extent.start < segments.offsets.end;
        let from = match is_whole {
            true => extent.start,
            false => self.archive.offset_at(source, time)?.map_or(extent.end, |found| found.min(extent.end)),
        };
        if segments.offsets.is_empty() || from > segments.offsets.end {
            *segments = Segments { offsets: from..from, all: Vec::new() };
        }
        segments.all.drain(..segments.all.partition_point(|segment| segment.offsets.end <= extent.start));
        let mut earlier = Vec::new();
        scan(self.archive, source, from..segments.offsets.start, &mut earlier)?;
        segments.all.splice(..0, earlier);
        segments.offsets.start = segments.offsets.start.min(from);
        // After an error the last segment may have records past this end, and taking them twice does no harm.
        scan(self.archive, source, segments.offsets.end.max(extent.start)..extent.end, &mut segments.all)?;
        segments.offsets.end = segments.offsets.end.max(extent.end);
        Ok(())
    }

    /// Hands `take` each event with a timestamp within the span that it last gave, and at first within `times`.
    fn search(
        &mut self,
        source: Source,
        mut times: Window,
        take: &mut dyn FnMut(Timestamp, &[u8]) -> Window,
    ) -> io::Result<()> {
        self.cover(source, times.start)?;
        let kept = self.archive.extent(source)?;
        let mut unread = self.index.segments.get(&source).map_or(&[][..], |segments| &segments.all);
        while let Some(first) = unread.iter().position(|segment| segment.may_have(times)) {
            unread = &unread[first..];
            let count = unread.iter().take(SEGMENTS_A_READ).take_while(|one| one.may_have(times)).count();
            let offsets =
                unread[0].offsets.start.max(kept.start)..unread[count - 1].offsets.end.min(kept.end);
            let (mut current, mut read) = (0, count);
            self.archive.read(source, offsets, &mut |offset, received_at, json| {
                while offset >= unread[current].offsets.end {
                    current += 1;
                    // The span may have shrunk since the request was made.
                    if !unread[current].may_have(times) {
                        read = current;
                        return ControlFlow::Break(());
                    }
                }
                let time = timestamp_of(json).unwrap_or(received_at);
                if times.holds(time) {
                    times = take(time, json);
                }
                ControlFlow::Continue(())
            })?;
            unread = &unread[read..];
        }
        Ok(())
    }
}

/// Adds some records to the end of `segments`.
fn scan(
    archive: &mut dyn Archive,
    source: Source,
    offsets: Range<i64>,
    segments: &mut Vec<Segment>,
) -> io::Result<()> {
    if offsets.is_empty() {
        return Ok(());
    }
    archive.read(source, offsets, &mut |offset, received_at, json| {
        if segments.last().is_some_and(|last| offset < last.offsets.end) {
            return ControlFlow::Continue(());
        }
        if segments.last().is_none_or(Segment::is_full) {
            segments.push(Segment { offsets: offset..offset, records: 0, bytes: 0, spans: SmallVec::new() });
        }
        if let Some(last) = segments.last_mut() {
            last.add(offset, timestamp_of(json).unwrap_or(received_at), json.len());
        }
        ControlFlow::Continue(())
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Back,
}

/// Goes through a span of event time in chunks that fit in memory.
pub(crate) struct Chunks {
    sources: Vec<Source>,
    /// What is still to be read.
    pub(crate) rest: Window,
    direction: Direction,
    /// How many milliseconds the next chunk tries to cover.
    width: i64,
}

impl Chunks {
    pub(crate) fn over(sources: Vec<Source>, span: Window) -> Self {
        Self { sources, rest: span, direction: Direction::Forward, width: i64::MAX }
    }

    /// For a search that will likely end near its start.
    pub(crate) fn outward(sources: Vec<Source>, span: Window, direction: Direction) -> Self {
        Self { sources, rest: span, direction, width: 60_000 }
    }

    /// What `decode` makes of the next chunk's events, each with its timestamp. A source's events keep their order.
    pub(crate) fn next<T>(
        &mut self,
        reader: &mut Reader<'_>,
        mut decode: impl FnMut(Source, &[u8]) -> Option<T>,
    ) -> io::Result<Option<Vec<(Timestamp, T)>>> {
        let (rest, direction) = (self.rest, self.direction);
        if rest.is_empty() {
            return Ok(None);
        }
        let mut span = match direction {
            Direction::Forward if self.width == i64::MAX => rest,
            Direction::Forward => Window { end: rest.end.min(rest.start + self.width), ..rest },
            Direction::Back => Window { start: rest.start.max(rest.end - self.width), ..rest },
        };
        let (mut found, mut limit) = (Vec::new(), MAX_CHUNK_EVENTS);
        for &source in &self.sources {
            reader.search(source, span, &mut |time, json| {
                found.extend(decode(source, json).map(|event| (time, event)));
                if found.len() >= limit {
                    span = shorten(span, direction, &mut found);
                    // Events with one timestamp can't be parted.
                    limit = limit.max(found.len() + found.len() / 4);
                }
                span
            })?;
        }
        let growth = match found.len() {
            0 => 16,
            count if count < MAX_CHUNK_EVENTS / 8 => 4,
            _ => 1,
        };
        self.width = (span.end - span.start).saturating_mul(growth);
        self.rest = match direction {
            Direction::Forward => Window { start: span.end, ..rest },
            Direction::Back => Window { end: span.start, ..rest },
        };
        Ok(Some(found))
    }
}

/// Drops the quarter of the events that lies furthest on, and gives the span of the others.
fn shorten<T>(span: Window, direction: Direction, events: &mut Vec<(Timestamp, T)>) -> Window {
    let mut times: Vec<_> = events.iter().map(|(time, _)| *time).collect();
    let quarter = events.len() / 4;
    let kept = match direction {
        Direction::Forward => Window { end: *times.select_nth_unstable(3 * quarter).1 + 1, ..span },
        Direction::Back => Window { start: *times.select_nth_unstable(quarter).1, ..span },
    };
    events.retain(|(time, _)| kept.holds(*time));
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record's receive time and timestamp, and how many records have been read.
    struct Counted(Vec<(i64, i64)>, usize);

    impl Archive for Counted {
        fn extent(&mut self, _: Source) -> io::Result<Range<i64>> {
            Ok(0..self.0.len() as i64)
        }

        fn offset_at(&mut self, _: Source, time: Timestamp) -> io::Result<Option<i64>> {
            Ok(self.0.iter().position(|(received_at, _)| *received_at >= time.0).map(|at| at as i64))
        }

        fn read(&mut self, _: Source, offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
            for offset in offsets {
                let (received_at, time) = self.0[offset as usize];
                self.1 += 1;
                let json = format!(r#"{{"a":1,"timestamp":{time}}}"#);
                if visit(offset, Timestamp(received_at), json.as_bytes()).is_break() {
                    break;
                }
            }
            Ok(())
        }
    }

    fn find(archive: &mut Counted, index: &mut Index, times: Range<i64>, direction: Direction) -> Vec<i64> {
        let span = Window { start: Timestamp(times.start), end: Timestamp(times.end) };
        let (mut chunks, mut found) = (Chunks::outward(vec![Source::Output], span, direction), Vec::new());
        while let Some(chunk) = chunks.next(&mut Reader::new(archive, index), |_, _| Some(())).unwrap() {
            assert!(chunk.len() < 2 * MAX_CHUNK_EVENTS);
            found.extend(chunk.iter().map(|(time, ())| time.0));
        }
        found.sort_unstable();
        found
    }

    #[test]
    fn each_event_of_a_span_is_found_once_however_late_it_came() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut archive, mut index) = (Counted(Vec::new(), 0), Index::default());
        for now in (0..600).map(|nth| nth * 1_000) {
            archive.0.push((now, if random.bool() { now } else { random.i64(0..=now) }));
            let start = random.i64(0..=now);
            let times = start..start + random.i64(1..200_000);
            let mut wanted =
                Vec::from_iter(archive.0.iter().map(|one| one.1).filter(|one| times.contains(one)));
            wanted.sort_unstable();
            let direction = if random.bool() { Direction::Forward } else { Direction::Back };
            assert_eq!(find(&mut archive, &mut index, times, direction), wanted, "at {now}");
        }
    }

    #[test]
    fn a_recent_span_is_found_without_reading_the_history_before_it() {
        let mut archive = Counted(Vec::from_iter((0..10_000).map(|time| (time, time))), 0);
        assert_eq!(find(&mut archive, &mut Index::default(), 9_980..9_990, Direction::Forward).len(), 10);
        assert!(archive.1 <= 40, "{} records were read", archive.1);
    }

    #[test]
    fn an_import_among_live_readings_is_found_without_reading_all_of_it_again() {
        let live_or_old = |nth: i64| (1_000_000 + nth, if nth % 2 == 0 { 1_000_000 + nth } else { nth });
        let (mut archive, mut index) =
            (Counted(Vec::from_iter((0..10_000).map(live_or_old)), 0), Index::default());
        find(&mut archive, &mut index, 0..20, Direction::Forward);
        archive.1 = 0;
        assert_eq!(find(&mut archive, &mut index, 9_000..9_020, Direction::Forward).len(), 10);
        assert!(archive.1 <= 40, "{} records were read", archive.1);
    }
}
