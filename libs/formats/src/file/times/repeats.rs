//! The hour that comes twice where summer time ends. Only the order of a series' rows shows which pass each is in.

use std::collections::HashMap;

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp as Instant};
use swale_events::{Name, Telemetry, Timestamp};

use crate::time::Zone;
use crate::{Entry, Refusal};

type Decoded = Result<Entry, Refusal>;

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Times that are closer count as one, since messages overtake each other and hourly ones are never quite on time.
const JITTER: SignedDuration = SignedDuration::from_mins(2);

/// What a series has shown in the repeated hour, and in the hour on each side of it.
struct Series {
    last: DateTime,
    /// How many rows in a row have had the `last` time.
    rows_at_last: usize,
    /// How many had the time before that, and how long before it was.
    earlier: Option<(usize, SignedDuration)>,
    has_stepped_back: bool,
}

/// It stays empty in a file that is nowhere near such an hour.
#[derive(Default)]
pub(crate) struct Repeats {
    /// For each node, group and name.
    series: HashMap<[Name; 3], Series>,
    /// The time of the last row, if its series has stepped back.
    in_second_pass: Option<DateTime>,
}

impl Repeats {
    pub(crate) fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// The offset of a series' next time. None for one in the hour that the clocks skip.
    pub(crate) fn offset(
        &mut self,
        key: [Option<&str>; 3],
        local: DateTime,
        zone: &Zone,
        is_newest_first: bool,
    ) -> Option<Offset> {
        if zone.0 == TimeZone::UTC {
            return Some(Offset::UTC);
        }
        let offsets = |local| zone.0.to_ambiguous_timestamp(local).offset();
        let since = |last: DateTime| local.duration_since(last) * if is_newest_first { -1 } else { 1 };
        let in_second_pass = self.in_second_pass.take();
        match offsets(local) {
            AmbiguousOffset::Gap { .. } => None,
            AmbiguousOffset::Unambiguous { offset } => {
                let is_repeated =
                    |step| matches!(offsets(local.saturating_add(step)), AmbiguousOffset::Fold { .. });
                if is_repeated(HOUR) || is_repeated(-HOUR) {
                    self.step(key, local, since).has_stepped_back = false;
                }
                Some(offset)
            }
            AmbiguousOffset::Fold { before, after } => {
                let series = self.step(key, local, since);
                // A series with few rows may show nothing itself, but follows on from the others in the file.
                series.has_stepped_back |=
                    in_second_pass.is_some_and(|last| (-JITTER..=HOUR / 2).contains(&since(last)));
                // A time that comes again is the second pass only in a series with no finer steps, and only once it has
                // come more often than the time before it, since some devices send each message twice.
                let is_repeated = match series.earlier {
                    Some((rows, step)) => step >= HOUR - JITTER && series.rows_at_last > rows,
                    None => series.rows_at_last > 1 && series.last == local,
                };
                let has_stepped_back = series.has_stepped_back;
                self.in_second_pass = has_stepped_back.then_some(local);
                let is_second = has_stepped_back || is_repeated;
                Some(if is_second == is_newest_first { before } else { after })
            }
        }
    }

    fn step(
        &mut self,
        key: [Option<&str>; 3],
        local: DateTime,
        since: impl Fn(DateTime) -> SignedDuration,
    ) -> &mut Series {
        let fresh = || Series { last: local, rows_at_last: 0, earlier: None, has_stepped_back: false };
        let series = self.series.entry(key.map(|part| part.unwrap_or_default().into())).or_insert_with(fresh);
        let step = since(series.last);
        if step.abs() > HOUR * 2 {
            *series = fresh();
        } else if step.abs() > JITTER {
            series.has_stepped_back |= step.is_negative();
            series.earlier = Some((series.rows_at_last, step));
            (series.last, series.rows_at_last) = (local, 0);
        }
        series.rows_at_last += 1;
        series
    }
}

/// The same for a file of messages, whose decoder takes each local time for the first pass.
pub(crate) struct MessageRepeats {
    zone: Zone,
    repeats: Repeats,
    last: Option<Timestamp>,
    /// How many more steps have gone forward than back.
    trend: i64,
}

impl MessageRepeats {
    /// None for a zone with no summer time.
    pub(crate) fn new(zone: Option<&Zone>) -> Option<Self> {
        let zone = zone.filter(|zone| zone.0.to_fixed_offset().is_err())?.clone();
        Some(Self { zone, repeats: Repeats::default(), last: None, trend: 0 })
    }

    /// Moves the entries that are in the second pass. `decode_in` gives the same entries with local times read in
    /// another zone, which leaves those that have an offset of their own where they are.
    pub(crate) fn mend(&mut self, entries: &mut [Decoded], decode_in: impl Fn(Zone) -> Vec<Decoded>) {
        let mut others = HashMap::new();
        for (nth, entry) in entries.iter_mut().enumerate() {
            let Ok(Entry { event: Ok(event), line }) = entry else { continue };
            let Some(offset) = self.later_offset(event) else { continue };
            let others = others.entry(offset).or_insert_with(|| decode_in(Zone::fixed(offset)));
            if let Some(Ok(Entry { event: Ok(other), line: other_line })) = others.get(nth)
                && other_line == line
            {
                event.timestamp = other.timestamp;
            }
        }
    }

    /// The offset of the event's time, if that is not the one by which it was read.
    fn later_offset(&mut self, event: &Telemetry) -> Option<Offset> {
        let time = event.timestamp?;
        self.trend += self.last.replace(time).map_or(0, |last| (time - last).signum());
        let instant = Instant::from_millisecond(time.0).ok()?;
        let read_by = self.zone.0.to_offset(instant);
        let name = event.measurements.first().map(|reading| &*reading.name);
        let key = [Some(&*event.node_id), event.node_group_id.as_deref(), name];
        let offset = self.repeats.offset(key, read_by.to_datetime(instant), &self.zone, self.trend < 0)?;
        (offset != read_by).then_some(offset)
    }
}
