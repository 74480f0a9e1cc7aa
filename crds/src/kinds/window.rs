//! The `window` of the windowed kinds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calendar::{Length, Since, time_of_day};
use crate::problem::Problems;
use crate::{Duration, schema};

const DEFAULT_GRACE: Duration = Duration::from_seconds(5);
const MAX_OVERLAP: i64 = 1_440;
const MAX_DAYS: i32 = 366;
const MAX_WEEKS: i32 = 52;
const MAX_MONTHS: i32 = 12;
const DAY: i64 = 86_400;

const ONE_LENGTH: &str = "needs one of `size`, `days`, `weeks`, `months` and `gap`";
const HOP_ALONE: &str = "a hop goes with a size, and not with sliding";
const SLIDING_SIZE: &str = "sliding needs a size";
const ZONE_DAYS: &str = "a timeZone goes with days, weeks or months";
const NO_CORRECTIONS: &str = "sliding windows are never corrected; raise grace in place of lateness";
const SINCE_DAY: &str = "`since` goes with `days: 1`";
const STARTS_DAYS: &str = "`startsAt` goes with days, weeks or months";
const CLOSED_GRID: &str = "sliding and gap windows are placed by their readings; leave `closed` out";
const RULES: [(&str, &str); 10] = [
    ("!has(self.since) || self.?days.orValue(0) == 1", SINCE_DAY),
    ("!has(self.startsAt) || has(self.days) || has(self.weeks) || has(self.months)", STARTS_DAYS),
    (
        "self.?closed.orValue('Start') == 'Start' || !has(self.gap) && !self.?sliding.orValue(false)",
        CLOSED_GRID,
    ),
    (
        "(has(self.size) ? 1 : 0) + (has(self.days) ? 1 : 0) + (has(self.weeks) ? 1 : 0) + (has(self.months) ? 1 : 0) + (has(self.gap) ? 1 : 0) == 1",
        ONE_LENGTH,
    ),
    ("!has(self.hop) || has(self.size) && !self.?sliding.orValue(false)", HOP_ALONE),
    ("!self.?sliding.orValue(false) || has(self.size)", SLIDING_SIZE),
    ("!has(self.timeZone) || has(self.days) || has(self.weeks) || has(self.months)", ZONE_DAYS),
    (
        "!has(self.lateness) || duration(self.lateness) == duration('0s') || !self.?sliding.orValue(false)",
        NO_CORRECTIONS,
    ),
    (
        "!has(self.hop) || !has(self.size) || duration(self.hop) <= duration(self.size)",
        "the hop is longer than the size; shorten it",
    ),
    (
        "!has(self.hop) || !has(self.size) || duration(self.size).getSeconds() <= 1440 * duration(self.hop).getSeconds()",
        "the hop puts a reading in over 1440 windows; lengthen it",
    ),
];

/// The spans of time to compute over. It needs one of `size`, `days`, `weeks`, `months` and `gap`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(super) struct WindowSpec {
    /// The length of a window, in whole seconds. Windows are counted from 1970-01-01 in UTC, so one of 1h starts on
    /// UTC's full hour.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    size: Option<String>,
    /// The time from one window's start to the next, in whole seconds. It is at most the size, and at least 1/1,440 of
    /// it. By default the size.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    hop: Option<String>,
    /// Gives a result at each reading, for the `size` that ends with that reading. By default false.
    sliding: Option<bool>,
    /// The length of a window in calendar days, from midnight to midnight.
    #[schemars(range(min = 1, max = MAX_DAYS))]
    days: Option<i32>,
    /// The length of a window in calendar weeks, from Monday to Sunday.
    #[schemars(range(min = 1, max = MAX_WEEKS))]
    weeks: Option<i32>,
    /// The length of a window in calendar months. With 3 the windows are quarters, and with 12 years.
    #[schemars(range(min = 1, max = MAX_MONTHS))]
    months: Option<i32>,
    /// The time zone of `days`, `weeks` or `months`, such as Europe/Athens. By default UTC.
    #[schemars(with = "Option<schema::Text>")]
    time_zone: Option<String>,
    /// The local time at which each day starts, such as "09:00". By default midnight.
    #[schemars(regex(pattern = "^([01]?[0-9]|2[0-3]):[0-5][0-9]$"))]
    starts_at: Option<String>,
    /// Each day's result covers all from this local date, such as "2026-03-15". "03-15" starts again each year.
    #[schemars(regex(pattern = "^([0-9]{4}-)?[0-9]{2}-[0-9]{2}$"))]
    since: Option<String>,
    /// Whether a window holds the reading at its very `Start` or the one at its very `End`. Use `End` for loggers that
    /// stamp an interval at its end. Not for sliding or gap windows. By default Start.
    closed: Option<Closed>,
    /// A window lasts until the readings pause for this long, in whole seconds.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    gap: Option<String>,
    /// How long after its end a window waits for readings. By default 5s.
    #[schemars(with = "Option<schema::Duration>")]
    grace: Option<String>,
    /// How long after its grace a window can still be corrected. With 0s it never is. By default no limit.
    #[schemars(with = "Option<schema::Duration>")]
    lateness: Option<String>,
    /// `Event` places a reading by its timestamp. `Ingestion` places it by the time at which it arrived, for devices
    /// with poor clocks. By default Event.
    time: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Time {
    #[default]
    Event,
    Ingestion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Closed {
    #[default]
    Start,
    End,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    #[serde(flatten)]
    pub shape: Shape,
    pub grace: Duration,
    /// None is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lateness: Option<Duration>,
    pub time: Time,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub closed: Closed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Shape {
    Hopping {
        size: Duration,
        hop: Duration,
    },
    /// `sliding` is always true, and there for the JSON.
    Sliding {
        size: Duration,
        sliding: bool,
    },
    /// Whole local days, which weeks and months are too.
    Days {
        #[serde(flatten)]
        length: Length,
        time_zone: String,
        #[serde(default, skip_serializing_if = "crate::is_default")]
        starts_at: jiff::civil::Time,
        #[serde(skip_serializing_if = "Option::is_none")]
        since: Option<Since>,
    },
    Gap {
        gap: Duration,
    },
}

impl WindowSpec {
    pub(super) fn resolve(&self, problems: &mut Problems) -> Option<Window> {
        let grace = problems.duration("spec.window.grace", &self.grace, DEFAULT_GRACE);
        let lateness =
            self.lateness.as_ref().and_then(|text| problems.check("spec.window.lateness", text.parse()));
        let sliding = self.sliding == Some(true);
        problems.require(self.hop.is_none() || self.size.is_some() && !sliding, "spec.window.hop", HOP_ALONE);
        problems.require(!sliding || self.size.is_some(), "spec.window.sliding", SLIDING_SIZE);
        let lengths =
            [self.days.map(Length::Days), self.weeks.map(Length::Weeks), self.months.map(Length::Months)];
        let lengths = Vec::from_iter(lengths.into_iter().flatten());
        problems.require(self.time_zone.is_none() || !lengths.is_empty(), "spec.window.timeZone", ZONE_DAYS);
        let is_aligned = !sliding && self.gap.is_none();
        problems.require(
            lateness <= Some(Duration::ZERO) || !sliding,
            "spec.window.lateness",
            NO_CORRECTIONS,
        );
        problems.require(self.since.is_none() || self.days == Some(1), "spec.window.since", SINCE_DAY);
        problems.require(
            self.starts_at.is_none() || !lengths.is_empty(),
            "spec.window.startsAt",
            STARTS_DAYS,
        );
        let closed = self.closed.unwrap_or_default();
        problems.require(closed == Closed::Start || is_aligned, "spec.window.closed", CLOSED_GRID);
        let mut seconds = |field: &str, text: &String| {
            problems.check(format!("spec.window.{field}"), Duration::whole_seconds(text))
        };
        let shape = match (&self.size, &lengths[..], &self.gap) {
            (Some(size), [], None) if sliding => Shape::Sliding { size: seconds("size", size)?, sliding },
            (Some(size), [], None) => {
                let size = seconds("size", size);
                let hop = self.hop.as_ref().map_or(size, |hop| seconds("hop", hop));
                hopping(size?, hop?, problems)
            }
            (None, &[length], None) => {
                check_length(length, problems);
                let starts_at = self.starts_at.as_deref().map(time_of_day).transpose();
                let starts_at =
                    problems.check("spec.window.startsAt", starts_at).flatten().unwrap_or_default();
                let since =
                    self.since.as_ref().and_then(|text| problems.check("spec.window.since", text.parse()));
                let time_zone = problems.time_zone("spec.window.timeZone", &self.time_zone)?;
                Shape::Days { length, time_zone, starts_at, since }
            }
            (None, [], Some(gap)) => Shape::Gap { gap: seconds("gap", gap)? },
            _ => return problems.check("spec.window", Err(ONE_LENGTH.into())),
        };
        Some(Window { shape, grace, lateness, time: self.time.unwrap_or_default(), closed })
    }
}

fn check_length(length: Length, problems: &mut Problems) {
    let most = match length {
        Length::Days(_) => MAX_DAYS,
        Length::Weeks(_) => MAX_WEEKS,
        Length::Months(_) => MAX_MONTHS,
    };
    let (field, count) = length.field();
    if !(1..=most).contains(&count) {
        problems.invalid(format!("spec.window.{field}"), format!("use 1 to {most}"));
    }
}

fn hopping(size: Duration, hop: Duration, problems: &mut Problems) -> Shape {
    if hop > size {
        problems.invalid(
            "spec.window.hop",
            format!("{hop} is longer than the window ({size}); use {size} or less"),
        );
    }
    if size.seconds() > hop.seconds() * MAX_OVERLAP {
        let least = Duration::from_seconds((size.seconds() + MAX_OVERLAP - 1) / MAX_OVERLAP);
        let message = format!("{hop} puts a reading in over {MAX_OVERLAP} windows; use {least} or more");
        problems.invalid("spec.window.hop", message);
    }
    Shape::Hopping { size, hop }
}

impl Window {
    /// The size and the hop, or what stands for them.
    pub(crate) fn seconds(&self) -> (i64, i64) {
        match self.shape {
            Shape::Hopping { size, hop } => (size.seconds(), hop.seconds()),
            Shape::Sliding { size: length, .. } | Shape::Gap { gap: length } => {
                (length.seconds(), length.seconds())
            }
            Shape::Days { length, .. } => (length.most_days() * DAY, length.most_days() * DAY),
        }
    }

    /// How long a window stays open after its first value, if no other follows.
    pub fn closes_within_millis(&self) -> i64 {
        self.seconds().0 * 1_000 + self.grace.millis()
    }

    pub fn since(&self) -> Option<Since> {
        if let Shape::Days { since, .. } = self.shape { since } else { None }
    }

    /// For an ID: what [`Self::seconds`] leaves out, each with its default.
    pub(super) fn others(&self) -> [(&'static str, Value, Value); 7] {
        let midnight = jiff::civil::Time::midnight();
        let starts_at = if let Shape::Days { starts_at, .. } = self.shape { starts_at } else { midnight };
        let shape = match &self.shape {
            Shape::Hopping { .. } => Value::Null,
            Shape::Sliding { .. } => json!("sliding"),
            Shape::Days { length, time_zone, .. } => json!({length.field().0: time_zone}),
            Shape::Gap { .. } => json!("gap"),
        };
        [
            ("shape", shape, Value::Null),
            ("grace", json!(self.grace.millis()), json!(DEFAULT_GRACE.millis())),
            ("lateness", json!(self.lateness.map_or(0, Duration::millis)), json!(0)),
            ("time", json!(self.time), json!(Time::default())),
            ("startsAt", json!(starts_at), json!(midnight)),
            ("since", json!(self.since()), Value::Null),
            ("closed", json!(self.closed), json!(Closed::default())),
        ]
    }

    /// A window falls due later by as much as its newest reading was delayed, so allow for a delay as long again.
    /// Nothing bounds a window that ends in a gap, so that gets a day more.
    pub(super) fn history(&self) -> i64 {
        let open_ended = match (&self.shape, self.since()) {
            (_, Some(Since { year: Some(_), .. })) => return i64::MAX,
            (_, Some(_)) => i64::from(MAX_DAYS) * DAY,
            (Shape::Gap { .. }, _) => DAY,
            _ => 0,
        };
        (2 * self.seconds().0 + open_ended) * 1_000 + 2 * self.grace.millis()
    }

    /// When a window closes, and what it holds.
    pub(super) fn describe(&self) -> (String, String) {
        let last = |size: &Duration| format!("in the last {}", size.in_words());
        let (when, span) = match &self.shape {
            Shape::Hopping { size, hop } => (format!("Every {}", hop.in_words()), last(size)),
            Shape::Sliding { size, .. } => ("At each reading".into(), last(size)),
            Shape::Days { length, time_zone, starts_at, since } => {
                let at = Some(starts_at).filter(|time| !crate::is_default(*time));
                let at = at.map(|time| format!(" at {}", time.strftime("%H:%M")));
                let at = at.unwrap_or_default();
                let (unit, count) = length.field();
                let when = match *length {
                    Length::DAY if at.is_empty() => "Every midnight".into(),
                    Length::DAY => format!("Every day{at}"),
                    Length::Weeks(1) => format!("Every Monday{at}"),
                    Length::Months(1) => format!("On the first of every month{at}"),
                    _ => format!("Every {count} {unit}{at}"),
                };
                let span = match since {
                    Some(since @ Since { year: None, .. }) => format!("since each {since}"),
                    Some(since) => format!("since {since}"),
                    None if count == 1 => format!("in the {}", unit.trim_end_matches('s')),
                    None => format!("in those {unit}"),
                };
                (when, format!("{span} in {time_zone}"))
            }
            Shape::Gap { gap } => (format!("After each pause of {gap}"), "since the pause before".into()),
        };
        (when, span + if self.closed == Closed::End { ", up to and with its end" } else { "" })
    }
}
