//! The ways in which a table writes its times.

use fastrand::Rng;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// Each column's name and strftime format.
type Columns = &'static [(&'static str, &'static str)];

const WITH_SECONDS: [Columns; 7] = [
    &[("time", "%Y-%m-%d %H:%M:%S")],
    &[("Zeit", "%d.%m.%Y %H:%M:%S")],
    &[("Date", "%m/%d/%Y"), ("Time", "%I:%M:%S %p")],
    &[("timestamp", "%Y%m%d%H%M%S")],
    &[("datetime", "%Y%m%dT%H%M%S")],
    &[("date", "%Y%m%d"), ("time", "%H%M%S")],
    &[
        ("Year", "%Y"),
        ("Month", "%-m"),
        ("Day", "%-d"),
        ("Hour", "%-H"),
        ("Minute", "%-M"),
        ("Second", "%-S"),
    ],
];
const WHOLE_HOURS: [Columns; 6] = [
    &[("MESS_DATUM", "%Y%m%d%H")],
    &[("time", "%Y%m%d%H%M")],
    &[("YYYYMMDD", "%Y%m%d"), ("HH", "%-H")],
    &[("date", "%Y-%m-%d"), ("hour", "%-H")],
    &[("year", "%Y"), ("month", "%m"), ("day", "%d"), ("hour", "%H")],
    &[("Year", "%Y"), ("DOY", "%j"), ("Hour", "%-H")],
];

pub(super) struct Times {
    columns: Vec<(String, &'static str)>,
    zone: TimeZone,
    /// Whether midnight is hour 24 of the day before.
    has_hour_24: bool,
    pub(super) flags: &'static str,
    /// Whether only the rows' order tells the two passes of October's hour apart.
    pub(super) needs_order: bool,
}

impl Times {
    pub(super) fn new(random: &mut Rng, has_seconds: bool) -> Self {
        let is_hourly = !has_seconds && random.bool();
        let columns = *random.choice(if is_hourly { &WHOLE_HOURS[..] } else { &WITH_SECONDS }).unwrap();
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let mut times = Self {
            columns: columns.iter().map(|(name, format)| (name.to_string(), *format)).collect(),
            zone: TimeZone::UTC,
            has_hour_24: is_hourly && columns.len() > 1 && random.bool(),
            flags: "",
            needs_order: false,
        };
        match random.u8(..8) {
            0 => times.columns = vec![("ts".into(), "%s")],
            1 => (times.columns, times.zone) = (vec![("time".into(), "%Y-%m-%dT%H:%M:%S%:z")], berlin),
            2 => (times.zone, times.flags, times.needs_order) = (berlin, " --timezone Europe/Berlin", true),
            3 => {
                let (name, format) = random.choice([("tz_cd", "%Z"), ("utc_offset", "%:z")]).unwrap();
                times.columns.push((name.into(), format));
                times.zone = berlin;
            }
            4 if columns.len() == 1 => {
                times.columns[0].0.push_str(" (GMT-05:00)");
                times.zone = TimeZone::fixed(Offset::constant(-5));
            }
            _ => {}
        }
        times.has_hour_24 &= times.columns.len() > 1;
        times
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.columns.iter().map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn cells(&self, time: Timestamp) -> Vec<String> {
        let local = time.to_zoned(self.zone.clone());
        let is_hour_24 = self.has_hour_24 && local.hour() == 0;
        let day = if is_hour_24 { &local - SignedDuration::from_hours(1) } else { local };
        let cell = |format: &str| {
            if is_hour_24 && format.ends_with('H') { "24".into() } else { day.strftime(format).to_string() }
        };
        self.columns.iter().map(|(_, format)| cell(format)).collect()
    }
}
