//! The parts of a time that may have columns of their own: what they are called, and what their cells mean.

use crate::file::layout::plain;
use crate::file::words::is_among;
use crate::number::{Decimal, Number};
use crate::time::{Clock, DAY_MILLIS, HOUR_MILLIS, full_year, month_named};

/// Words that a name may have beside the part's own, as in `Hour (UTC)` or `Year_RTM`.
const QUALIFIERS: &str =
    "utc gmt lst ldt local standard std rtm obs of the ending beginning est edt cst mst pst cet";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    /// A whole date, which may have its time of day too.
    Date,
    Year,
    Month,
    Day,
    DayOfYear,
    /// As in `14:05`.
    Clock,
    /// As in `14:00-15:00`, of which the start counts.
    Interval,
    /// As in `14.05` or `14h05`.
    DottedClock,
    /// From 0 to 24, perhaps with a fraction.
    Hour,
    /// As in `1405`.
    HourMinute,
    /// As in `140500`.
    HourMinuteSecond,
    SecondOfDay,
    /// A spreadsheet's time of day, from 0 to 1.
    FractionOfDay,
    Minute,
    Second,
    Millisecond,
    /// AM or PM.
    Half,
}

/// How surely a name is a part's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Naming {
    Sure,
    /// A reading might have the name too, as a humidity has `H` and a rainfall `mm`.
    Possible,
}

impl Part {
    /// Plain names: the sure ones, and the possible ones.
    fn names(self) -> [&'static str; 2] {
        match self {
            Self::Year => [
                "year yyyy yy yr jahr jjjj jaar année annee año ano anno år vuosi rok aaaa 年",
                "y yyy yea an aa jj ar",
            ],
            Self::Month => {
                ["month mon mth mnth monat maand mois mes mês mese måned månad kuukausi 月", "mm mo m mn kk"]
            }
            Self::Day => {
                ["day dd dy dom daymonth tag dag jour dia día giorno päivä 日", "d da date tt jj pv"]
            }
            Self::DayOfYear => [
                "doy dayyear yday yearday jday julday julianday julian ddd day dayno daynumber",
                "jd jul juliandate dy d",
            ],
            Self::Hour => [
                "hour hh hh24 hourday stunde uur heure hora ora godzina tunti 時 时",
                "h hr hrs hours he std hod",
            ],
            Self::HourMinute => ["hhmm hhmn hrmn hrmin hourmin hourminute hhmi timehhmm", "hm"],
            Self::HourMinuteSecond => ["hhmmss timehhmmss", "hms"],
            Self::SecondOfDay => ["secondday secondsday", "sod seconds sec secs"],
            Self::Clock => ["time timeday tod clock uhrzeit zeit tid tijd klo aika czas", ""],
            Self::Minute => ["minute minutes minuto minuut minuten 分", "min mins mm mi mn m"],
            Self::Second => ["second seconds sec secs ss sekunde seconde segundo 秒", "s"],
            Self::Millisecond => ["millisecond milliseconds msec", "ms"],
            _ => ["", ""],
        }
    }

    pub(super) fn naming(self, name: &PartName) -> Option<Naming> {
        let [sure, possible] = self.names();
        let is_among = |names: &str, name: &str| !name.is_empty() && is_among(names, name);
        if is_among(sure, &name.whole) {
            Some(Naming::Sure)
        } else if is_among(possible, &name.whole) || is_among(sure, &name.last_word) {
            Some(Naming::Possible)
        } else {
            None
        }
    }

    /// The number of a part of the date, or the milliseconds that a part of the time of day adds.
    pub(super) fn read(self, cell: &str) -> Option<i64> {
        let in_range = |first: i64, last: i64| whole(cell).filter(|number| (first..=last).contains(number));
        let scaled = |most: f64, millis: i64| {
            let number = fractional(cell).filter(|number| (0.0..=most).contains(number))?;
            Some(number * millis as f64)
        };
        let to_the_second = |millis: f64| (millis / 1e3).round() as i64 * 1_000;
        match self {
            Self::Date => None,
            Self::Year => full_year(whole(cell)?.try_into().ok()?).map(i64::from),
            Self::Month => in_range(1, 12).or_else(|| month_named(cell).map(i64::from)),
            Self::Day => in_range(1, 31),
            Self::DayOfYear => in_range(1, 366),
            Self::Clock => clock(cell).map(|clock| clock.millis),
            Self::Interval => {
                let (start, end) = cell.split_once(['-', '–'])?;
                clock(end.trim()).and(clock(start.trim())).map(|start| start.millis)
            }
            Self::DottedClock => {
                let colons = cell.replacen(['.', 'h', '-'], ":", 2);
                clock(&colons).map(|clock| clock.millis)
            }
            Self::Hour => scaled(24.0, HOUR_MILLIS).map(to_the_second),
            Self::HourMinute => packed(whole(cell)?.checked_mul(100)?),
            Self::HourMinuteSecond => {
                let number = fractional(cell)?;
                Some(packed(number as i64)? + (number.fract() * 1e3).round() as i64)
            }
            Self::SecondOfDay => scaled(86_400.0, 1_000).map(|millis| millis.round() as i64),
            Self::FractionOfDay => scaled(1.0, DAY_MILLIS).map(to_the_second),
            Self::Minute => in_range(0, 60).map(|minutes| minutes * 60_000),
            Self::Second => scaled(60.999, 1_000).map(|millis| millis.round() as i64),
            Self::Millisecond => in_range(0, 999),
            Self::Half => match &*plain(cell) {
                "am" | "a" => Some(0),
                "pm" | "p" => Some(12 * HOUR_MILLIS),
                _ => None,
            },
        }
    }

    /// The parts that may come next, the likeliest first.
    pub(super) fn finer(self) -> &'static [Self] {
        match self {
            Self::Year => &[Self::Month, Self::DayOfYear],
            Self::Month => &[Self::Day],
            Self::Date | Self::Day | Self::DayOfYear => {
                &[Self::Clock, Self::HourMinuteSecond, Self::HourMinute, Self::Hour, Self::SecondOfDay]
            }
            Self::Hour => &[Self::Minute],
            Self::Minute | Self::HourMinute => &[Self::Second],
            Self::Clock | Self::Second | Self::HourMinuteSecond => &[Self::Millisecond],
            _ => &[],
        }
    }

    /// How a column of times of day writes them, judged by some of its `cells`.
    pub(super) fn of_times_of_day(cells: &[&str]) -> Option<Self> {
        let undamaged =
            || cells.iter().copied().filter(|cell| cell.starts_with(|sign: char| sign.is_ascii_digit()));
        let all = |test: &dyn Fn(&str) -> bool| undamaged().all(test);
        let nearly_all =
            |part: Self| undamaged().filter(|cell| part.read(cell).is_none()).count() * 20 <= cells.len();
        let fits = |part: Self| part.reads_most(cells);
        // `14:00-01:00` has an offset, which would be the same in most rows.
        let end = |cell: &str| cell.rsplit('-').next().map(str::to_owned);
        let ends_move = cells.windows(2).take(2).all(|pair| end(pair[0]) != end(pair[1])) && cells.len() > 1;
        if fits(Self::Interval) && (ends_move || !fits(Self::Clock)) {
            return Some(Self::Interval);
        }
        let is_quarters = all(&|cell| [".00", ".25", ".50", ".75"].iter().any(|end| cell.ends_with(end)));
        let is_fraction = |cell: &str| fractional(cell).is_some_and(|number| number < 1.0);
        let is_finely_divided = cells.iter().any(|cell| cell.len() > 5);
        let mut lengths: Vec<_> = undamaged().map(|cell| digits_of(cell).len()).collect();
        lengths.sort_unstable();
        // The longest may be an error value, such as 9999.
        let digits = *lengths.get(lengths.len().checked_sub(1 + lengths.len() / 20)?)?;
        [
            (Self::Clock, true),
            (Self::FractionOfDay, all(&is_fraction) && is_finely_divided),
            (Self::DottedClock, !is_quarters && all(&|cell| Self::DottedClock.read(cell).is_some())),
            (Self::Hour, digits <= 2),
            (Self::HourMinute, digits <= 4 && nearly_all(Self::HourMinute)),
            (Self::HourMinuteSecond, digits > 4 && nearly_all(Self::HourMinuteSecond)),
            (Self::SecondOfDay, digits == 5),
        ]
        .into_iter()
        .find_map(|(part, is_likely)| (is_likely && fits(part)).then_some(part))
    }

    /// A few cells may be damaged.
    pub(super) fn reads_most(self, cells: &[&str]) -> bool {
        let read = cells.iter().filter(|cell| self.read(cell).is_some()).count();
        read > 0 && read * 3 >= cells.len() * 2
    }
}

/// A column's name, without what is in brackets and without [`QUALIFIERS`].
pub(super) struct PartName {
    pub(super) whole: String,
    last_word: String,
}

impl PartName {
    pub(super) fn new(name: &str) -> Self {
        let name = name.split(['(', '[']).next().unwrap_or_default().to_lowercase();
        let is_own = |word: &&str| !word.is_empty() && !is_among(QUALIFIERS, word);
        let words: Vec<_> = name.split(|sign: char| !sign.is_alphanumeric()).filter(is_own).collect();
        let whole = match words.concat() {
            whole if whole.is_empty() => plain(&name),
            whole => whole.trim_end_matches("utc").replace("ofyear", "year").replace("ofday", "day"),
        };
        Self { whole, last_word: words.last().map(|word| (*word).to_owned()).unwrap_or_default() }
    }
}

/// A spreadsheet may put a date of its own, from 1899 to 1904, in front of a time of day.
pub(super) fn clock(cell: &str) -> Option<Clock> {
    let (clock, [before, after]) = Clock::find(cell)?;
    let is_dummy_date = ["1899", "1900", "1904"].iter().any(|year| before.contains(year));
    (after.is_empty() && (before.is_empty() || is_dummy_date)).then_some(clock)
}

/// The digits before any fraction.
fn digits_of(cell: &str) -> &str {
    cell.split(|sign: char| !sign.is_ascii_digit()).next().unwrap_or_default()
}

/// No part of a time has marks between thousands. Some write `0300 UTC`.
fn fractional(cell: &str) -> Option<f64> {
    let mark = if cell.contains(',') { Decimal::Comma } else { Decimal::Point };
    Number::of(cell.trim_end_matches(" UTC")).value(mark).filter(|number| *number >= 0.0)
}

fn whole(cell: &str) -> Option<i64> {
    fractional(cell).filter(|number| number.fract() == 0.0).map(|number| number as i64)
}

/// From HHMMSS to milliseconds.
fn packed(number: i64) -> Option<i64> {
    let (hour, minute, second) = (number / 10_000, number / 100 % 100, number % 100);
    (minute < 60 && second < 60 && number <= 240_000).then(|| ((hour * 60 + minute) * 60 + second) * 1_000)
}
