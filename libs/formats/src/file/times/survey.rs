//! What only all of a table's times can settle: the order of a date's parts, and the table's direction.

use std::collections::VecDeque;

use crate::time::{DateOrder, Stamp, Zone};
use crate::{FileOptions, Refusal};

/// So many rows at each end decide a table's direction, so that one with a wrong date doesn't.
const END_ROWS: usize = 5;

/// What the rows have shown of the order of a date's parts.
#[derive(Clone, Default)]
pub(crate) struct Dates {
    /// How many rows each of [`DateOrder::ALL`] can read.
    readable: [usize; 3],
    /// The first time on which they differ, with its line.
    disputed: Option<(usize, String)>,
}

#[derive(Default)]
pub(crate) struct TimeSurvey {
    pub(crate) dates: Dates,
    /// The first and the last few times, as text. In a short table they overlap.
    first_times: Vec<String>,
    last_times: VecDeque<String>,
    pub(crate) times: usize,
}

impl TimeSurvey {
    pub(crate) fn take(&mut self, line: usize, time: &str) {
        // A year in front leaves nothing open.
        let has_year_first = time.bytes().take_while(u8::is_ascii_digit).count() >= 4;
        let stamps = DateOrder::ALL.map(|order| if has_year_first { None } else { Stamp::read(time, order) });
        self.dates
            .readable
            .iter_mut()
            .zip(stamps)
            .for_each(|(count, stamp)| *count += usize::from(stamp.is_some()));
        if stamps.iter().flatten().any(|one| stamps.iter().flatten().any(|other| one != other)) {
            self.dates.disputed.get_or_insert_with(|| (line, time.into()));
        }
        if has_year_first || stamps.iter().any(Option::is_some) {
            self.note_time(time);
        }
    }

    fn note_time(&mut self, time: &str) {
        if self.first_times.len() < END_ROWS {
            self.first_times.push(time.into());
            self.last_times.push_back(time.into());
        } else if let Some(mut reused) = self.last_times.pop_front() {
            reused.replace_range(.., time);
            self.last_times.push_back(reused);
        }
        self.times += 1;
    }

    pub(crate) fn is_newest_first(&self, read: impl Fn(&str) -> Option<Stamp>) -> bool {
        let moment = |text| read(text)?.in_zone(Zone::UTC);
        let pairs = self.first_times.iter().zip(self.last_times.iter().rev()).take(self.times / 2);
        let votes = pairs.filter_map(|(first, last)| Some(moment(first)?.cmp(&moment(last)?) as i32));
        votes.sum::<i32>() > 0
    }
}

impl Dates {
    pub(crate) fn and(mut self, other: &Self) -> Self {
        self.readable.iter_mut().zip(other.readable).for_each(|(count, more)| *count += more);
        Self { disputed: self.disputed.or_else(|| other.disputed.clone()), ..self }
    }

    /// The order that reads the most rows. The one that the header has `stated` settles a tie.
    pub(crate) fn order(
        &self,
        stated: Option<DateOrder>,
        options: &FileOptions,
    ) -> Result<DateOrder, Refusal> {
        let most = self.readable.iter().max();
        let best = DateOrder::ALL.into_iter().zip(&self.readable).filter(|(_, count)| Some(*count) == most);
        let best: Vec<_> = best.map(|(order, _)| order).collect();
        match (stated, &self.disputed, &best[..]) {
            (Some(stated), ..) if stated == DateOrder::StatedYmd || best.contains(&stated) => Ok(stated),
            (_, Some((line, time)), [first, second, ..]) if options.time_format.is_none() => {
                let [one, other] = [first, second].map(|order| format_of(time, *order));
                Err(Refusal::new(format!(
                    "line {line}: `{time}` could be two dates; give --time-format '{one}' or '{other}'"
                )))
            }
            _ => Ok(best.first().copied().unwrap_or(DateOrder::Dmy)),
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
