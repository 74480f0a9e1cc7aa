//! What only all of a table's times can settle: the order of a date's parts, its zones, and the table's direction.

use std::collections::{BTreeSet, VecDeque};

use swale_events::{Name, Timestamp};

use crate::file::rows::Row;
use crate::time::{DateOrder, Stamp, Zone, is_future};
use crate::{FileOptions, Refusal};

/// More than there are zones, so that a column of something else can't fill the memory.
const MAX_ZONES: usize = 1_000;
/// So many rows at each end decide a table's direction, so that one with a wrong date doesn't.
const END_ROWS: usize = 5;

/// What the rows have shown of the order of a date's parts.
#[derive(Clone, Default)]
pub(crate) struct Dates {
    /// How many rows each of [`DateOrder::ALL`] can read.
    readable: [usize; 3],
    /// The earliest time that each of them reads.
    earliest: [Option<Timestamp>; 3],
    /// The first time on which they differ, with its line.
    disputed: Option<(usize, String)>,
}

#[derive(Default)]
pub(crate) struct TimeSurvey {
    pub(crate) dates: Dates,
    /// The different cells of the zone's column.
    pub(super) zones: BTreeSet<Name>,
    /// For each order of a date's parts, the first line that it puts outside the season of the table's initials.
    pub(super) out_of_season: Vec<(DateOrder, usize)>,
    /// The first and the last few rows that have a time. In a short table they overlap.
    first_rows: Vec<Row>,
    last_rows: VecDeque<Row>,
    /// How many rows have a time.
    pub(crate) times: usize,
}

impl TimeSurvey {
    pub(super) fn note_zone(&mut self, cell: &str) {
        if self.zones.len() < MAX_ZONES && !self.zones.contains(cell) {
            self.zones.insert(cell.into());
        }
    }

    pub(super) fn line_out_of_season(&self, order: DateOrder) -> Option<usize> {
        self.out_of_season.iter().find(|(known, _)| *known == order).map(|(_, line)| *line)
    }

    pub(super) fn note_timed(&mut self, row: Row) {
        if self.first_rows.len() < END_ROWS {
            self.first_rows.push(row.clone());
        } else {
            self.last_rows.pop_front();
        }
        self.last_rows.push_back(row);
        self.times += 1;
    }

    pub(super) fn is_newest_first(&self, read: impl Fn(&Row) -> Option<Stamp>) -> bool {
        let moment = |row| read(row)?.in_zone(Zone::UTC);
        let pairs = self.first_rows.iter().zip(self.last_rows.iter().rev()).take(self.times / 2);
        let votes = pairs.filter_map(|(first, last)| Some(moment(first)?.cmp(&moment(last)?) as i32));
        votes.sum::<i32>() > 0
    }
}

impl Dates {
    /// Returns whether `date` is one, in any order.
    pub(super) fn take(&mut self, line: usize, date: &str) -> bool {
        // A year in front leaves nothing open.
        if date.bytes().take_while(u8::is_ascii_digit).count() >= 4 {
            return true;
        }
        let times = DateOrder::ALL.map(|order| Stamp::read(date, order)?.in_zone(Zone::UTC));
        for (nth, time) in times.into_iter().enumerate() {
            self.readable[nth] += usize::from(time.is_some());
            self.earliest[nth] = self.earliest[nth].into_iter().chain(time).min();
        }
        if times.iter().flatten().min() != times.iter().flatten().max() {
            self.disputed.get_or_insert_with(|| (line, date.into()));
        }
        times.iter().any(Option::is_some)
    }

    pub(crate) fn and(mut self, other: &Self) -> Self {
        for nth in 0..DateOrder::ALL.len() {
            self.readable[nth] += other.readable[nth];
            self.earliest[nth] = self.earliest[nth].into_iter().chain(other.earliest[nth]).min();
        }
        Self { disputed: self.disputed.or_else(|| other.disputed.clone()), ..self }
    }

    /// The order that reads the most rows. A tie is settled by the one that the header has `stated`, or else against
    /// those that put every row in the future.
    pub(super) fn order(
        &self,
        stated: Option<DateOrder>,
        options: &FileOptions,
    ) -> Result<DateOrder, Refusal> {
        let most = self.readable.iter().max();
        let mut best: Vec<_> =
            (0..DateOrder::ALL.len()).filter(|nth| Some(&self.readable[*nth]) == most).collect();
        if let Some(stated) = stated
            && (stated == DateOrder::StatedYmd || best.iter().any(|nth| DateOrder::ALL[*nth] == stated))
        {
            return Ok(stated);
        }
        let is_past = |nth: &usize| !self.earliest[*nth].is_some_and(is_future);
        if best.iter().any(is_past) {
            best.retain(is_past);
        }
        match (&self.disputed, &best[..]) {
            (Some((line, date)), [first, second, ..]) if options.time_format.is_none() => {
                let [one, other] = [first, second].map(|nth| format_of(date, DateOrder::ALL[*nth]));
                Err(Refusal::new(format!(
                    "line {line}: `{date}` could be two dates; give --time-format '{one}' or '{other}'"
                )))
            }
            _ => Ok(best.first().map_or(DateOrder::Dmy, |nth| DateOrder::ALL[*nth])),
        }
    }
}

/// The strftime format that reads `time` in `order`.
fn format_of(time: &str, order: DateOrder) -> String {
    let date = match order {
        DateOrder::Dmy => ["%d", "%m", "%y"],
        DateOrder::Mdy => ["%m", "%d", "%y"],
        DateOrder::Ymd | DateOrder::StatedYmd => ["%y", "%m", "%d"],
    };
    let has_half = time.to_uppercase().ends_with('M');
    let mut fields = date.into_iter().chain([if has_half { "%I" } else { "%H" }, "%M", "%S", "%f"]);
    let runs = time.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let runs = runs.map(|run| match (run[0].is_ascii_digit().then(|| fields.next()).flatten(), run.len()) {
        (Some("%y"), 4) => "%Y".into(),
        (Some(field), _) => field.into(),
        (None, _) => ["AM", "PM", "am", "pm"]
            .iter()
            .fold(String::from_utf8_lossy(run).into_owned(), |text, half| text.replace(half, "%p")),
    });
    runs.collect()
}
