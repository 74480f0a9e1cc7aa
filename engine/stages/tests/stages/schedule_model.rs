//! Schedules against a model that walks through the minutes and reads the wall clock, and has a sun of its own.
//!
//! Seeded: a failure names its seed.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::civil::{Date, DateTime, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ToSpan};
use serde_json::{Value, json};
use swale_events::Timestamp;

use crate::harness::{Harness, stages};
use crate::restart_fuzz::pick;
use crate::whole_site::{HOUR, MINUTE};

const DAY: i64 = 24 * HOUR;
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
/// A zone, and a day on which its clocks or its year change. Santiago's change at midnight, and Lord Howe's by half an hour.
const OCCASIONS: [(&str, Date); 8] = [
    ("Europe/Amsterdam", date(2026, 3, 29)),
    ("Europe/Amsterdam", date(2026, 10, 25)),
    ("America/Santiago", date(2026, 4, 5)),
    ("America/Santiago", date(2026, 9, 6)),
    ("Australia/Lord_Howe", date(2026, 4, 5)),
    ("Australia/Lord_Howe", date(2026, 10, 4)),
    ("Pacific/Kiritimati", date(2027, 1, 1)),
    ("UTC", date(2028, 2, 29)),
];

struct Period {
    /// In minutes of the day, as is `until`.
    from: i64,
    until: Option<i64>,
    minutes: i64,
    days: Vec<usize>,
    dates: Option<(Date, Date)>,
    value: f64,
    ramp: i64,
}

impl Period {
    fn random(random: &mut Rng, occasion: Date) -> Self {
        // Most times are near midnight, and in the hours that summer time skips or repeats.
        let minute = |random: &mut Rng| match random.u8(..4) {
            0 => random.i64(0..1_440),
            _ => random.i64(-6..20).rem_euclid(144) * 10,
        };
        let day = |random: &mut Rng, days| occasion + random.i64(days).days();
        Self {
            from: minute(random),
            until: random.bool().then(|| minute(random)),
            minutes: pick(random, &[4, 45, 90, 600, 2_000]),
            days: if random.u8(..3) == 0 { (0..7).filter(|_| random.bool()).collect() } else { Vec::new() },
            dates: (random.u8(..4) == 0).then(|| (day(random, -2..=0), day(random, 0..=1))),
            value: random.i8(-9..9).into(),
            ramp: pick(random, &[0, 0, 30, 100]),
        }
    }

    fn spec(&self) -> Value {
        let clock = |minute: i64| format!("{:02}:{:02}", minute / 60, minute % 60);
        let mut spec = json!({"from": clock(self.from), "value": self.value, "ramp": format!("{}m", self.ramp),
                              "days": Vec::from_iter(self.days.iter().map(|day| WEEKDAYS[*day]))});
        match self.until {
            Some(until) => spec["until"] = json!(clock(until)),
            None => spec["for"] = json!(format!("{}m", self.minutes)),
        }
        if let Some((first, last)) = self.dates {
            spec["dates"] = json!({"from": first.to_string()[5..], "until": last.to_string()[5..]});
        }
        spec
    }

    fn is_for(&self, day: Date) -> bool {
        (self.days.is_empty() || self.days.contains(&(day.weekday().to_monday_zero_offset() as usize)))
            && self.dates.is_none_or(|(first, last)| (first..=last).contains(&day))
    }
}

/// A period that has begun. It ends when the clock shows `until`, or else at the minute `last`.
struct Running {
    period: usize,
    began: i64,
    until: Option<DateTime>,
    last: i64,
}

/// The value at each minute from `start` on. Whatever the clock shows for the first time, or has jumped over, happens.
fn model(periods: &[Period], default: f64, zone: &TimeZone, start: i64, minutes: i64) -> Vec<f64> {
    let shown = |minute| zone.to_datetime(Timestamp(start + minute * MINUTE).civil().unwrap());
    let warm_up = -4 * 1_440;
    let (mut reached, mut running) = (shown(warm_up), Vec::<Running>::new());
    let (mut ruling, mut value, mut values) = (None::<usize>, default, Vec::new());
    let (mut ramp_from, mut ramp_start, mut ramp_length) = (default, 0, 0);
    for minute in warm_up..minutes {
        while reached < shown(minute) {
            reached += SignedDuration::from_mins(1);
            let of_day = i64::from(reached.hour()) * 60 + i64::from(reached.minute());
            for (nth, period) in periods.iter().enumerate() {
                if period.from == of_day && period.is_for(reached.date()) {
                    let length = |until: i64| (until - period.from - 1).rem_euclid(1_440) + 1;
                    let until = period.until.map(|until| reached + SignedDuration::from_mins(length(until)));
                    running.push(Running {
                        period: nth,
                        began: minute,
                        until,
                        last: minute + period.minutes - 1,
                    });
                }
            }
        }
        running.retain(|one| one.until.map_or(minute <= one.last, |until| reached < until));
        let target = |ruling: Option<usize>| ruling.map_or(default, |nth| periods[nth].value);
        let on_ramp = |from: f64, to: f64, elapsed: i64, length: i64| {
            if elapsed >= length { to } else { from + (to - from) * elapsed as f64 / length as f64 }
        };
        let winner = running.iter().max_by_key(|one| one.period);
        let next = winner.map(|one| one.period);
        if minute > warm_up {
            value = on_ramp(ramp_from, target(ruling), minute - ramp_start, ramp_length);
        }
        if target(next) != target(ruling) {
            let cause = winner.filter(|one| one.began == minute).map(|one| one.period).or(ruling);
            (ramp_from, ramp_start, ramp_length) = (value, minute, periods[cause.unwrap()].ramp);
        } else if minute == warm_up {
            ramp_start = minute;
        }
        ruling = next;
        values.extend(
            (minute >= 0).then(|| on_ramp(ramp_from, target(ruling), minute - ramp_start, ramp_length)),
        );
    }
    values
}

/// Runs a Schedule for some days, with restarts and with a person's `changes`, and gives each result's time and value.
fn run(spec: &Value, (start, days): (i64, i64), changes: &[Value], random: &mut Rng) -> Vec<(i64, f64)> {
    let stage = stages(&[("Schedule/s", &spec.to_string())]).remove(0);
    let (mut harness, mut now, mut changes) = (Harness::new(&stage), start, changes.iter().peekable());
    while now < start + (days + 1) * DAY {
        while let Some(change) = changes.next_if(|change| change["receivedAt"].as_i64() <= Some(now)) {
            harness.feed(change);
        }
        harness.advance_watermark(Timestamp(now));
        if random.u8(..4) == 0 {
            harness.restart();
        }
        now += pick(random, &[1, MINUTE, 10 * MINUTE, HOUR, 9 * HOUR]);
    }
    let results = harness.results();
    assert!(results.iter().all(|result| result["timestamp"] == result["receivedAt"]));
    let results =
        results.iter().map(|one| (one["timestamp"].as_i64().unwrap(), one["value"].as_f64().unwrap()));
    let results = Vec::from_iter(results);
    assert!(
        results.is_sorted_by(|one, next| one.0 < next.0 && one.1 != next.1),
        "{spec}: a result is no change"
    );
    results
}

fn value_at(results: &[(i64, f64)], time: i64) -> f64 {
    results[results.partition_point(|(timestamp, _)| *timestamp <= time) - 1].1
}

fn start_of(day: Date) -> i64 {
    day.to_zoned(TimeZone::UTC).unwrap().timestamp().as_millisecond()
}

#[test]
fn a_schedule_equals_a_model_through_summer_time_midnight_changes_and_restarts() {
    for seed in 0..96 {
        let random = &mut Rng::with_seed(seed);
        let (zone, occasion) = OCCASIONS[seed as usize % OCCASIONS.len()];
        let periods = Vec::from_iter((0..random.u8(1..5)).map(|_| Period::random(random, occasion)));
        let spec = json!({"groups": ["h"], "default": {"*": 50, "h": 1}, "timeZone": zone,
                          "periods": Vec::from_iter(periods.iter().map(Period::spec))});
        let (start, minutes) = (start_of(occasion) - 2 * DAY, 4 * 1_440);
        let mut expected = model(&periods, 1.0, &TimeZone::get(zone).unwrap(), start, minutes);

        let (from, length) = (random.i64(1..minutes), random.i64(0..1_440));
        let change = json!({"schedule": "Schedule/s", "nodeGroupId": "h", "value": 99, "by": "anna",
                            "receivedAt": start + from * MINUTE - 500, "until": start + (from + length) * MINUTE});
        expected.iter_mut().skip(from as usize).take(length as usize).for_each(|value| *value = 99.0);

        let results = run(&spec, (start, 4), &[change], random);
        for (minute, expected) in (0..).zip(expected) {
            let time = start + minute * MINUTE;
            let found = value_at(&results, time);
            assert!(
                (found - expected).abs() < 1e-6,
                "seed {seed}: {found} at {}, not {expected}: {spec}",
                Timestamp(time)
            );
        }
    }
}

/// The sun's elevation in degrees, by the almanac's short formulas, which are good to about 0.02°.
fn elevation((latitude, longitude): (f64, f64), time: i64) -> f64 {
    let days = time as f64 / DAY as f64 - 10_957.5;
    let anomaly = (357.528 + 0.985_600_3 * days).to_radians();
    let mean = 280.46 + 0.985_647_4 * days;
    let ecliptic = (mean + 1.915 * anomaly.sin() + 0.02 * (2.0 * anomaly).sin()).to_radians();
    let tilt = 23.436_f64.to_radians();
    let declination = (tilt.sin() * ecliptic.sin()).asin();
    let ascension = (tilt.cos() * ecliptic.sin()).atan2(ecliptic.cos());
    let hour_angle = (280.460_618 + 360.985_647_366 * days + longitude).to_radians() - ascension;
    let latitude = latitude.to_radians();
    (latitude.sin() * declination.sin() + latitude.cos() * declination.cos() * hour_angle.cos())
        .asin()
        .to_degrees()
}

#[test]
fn periods_by_the_sun_equal_a_model_into_and_out_of_polar_days_and_nights() {
    let tromso = ("Europe/Oslo", (69.65, 18.96));
    let places = [
        (tromso, date(2026, 5, 13)),
        (tromso, date(2026, 7, 21)),
        (tromso, date(2026, 11, 23)),
        (tromso, date(2027, 1, 11)),
        (("Antarctica/McMurdo", (-77.85, 166.67)), date(2026, 10, 19)),
        (("Europe/Amsterdam", (52.0, 4.3)), date(2026, 3, 25)),
        (("Pacific/Kiritimati", (1.87, -157.4)), date(2026, 12, 28)),
        (("UTC", (-36.8, 174.8)), date(2026, 6, 1)),
    ];
    let mut kinds_of_day = BTreeSet::new();
    for (seed, ((zone, place), first_day)) in (0..).zip(places) {
        let (random, start) = (&mut Rng::with_seed(seed), start_of(first_day));
        let offset = pick(random, &[-90, 0, 45]);
        let moment = |event: &str| format!("{event}{offset:+}m");
        let spec = json!({"default": -1, "timeZone": zone, "location": {"latitude": place.0, "longitude": place.1},
            "periods": [{"from": moment("sunset"), "until": moment("sunrise"), "value": 0},
                        {"from": moment("sunrise"), "until": moment("sunset"), "value": 1}]});
        let results = run(&spec, (start, 9), &[], random);
        assert!(results.iter().all(|(_, value)| *value >= 0.0), "{spec}: day and night leave a gap");
        for day in 0..9 {
            let mut values = BTreeSet::new();
            for time in (start + day * DAY..start + (day + 1) * DAY).step_by(MINUTE as usize) {
                let height = elevation(place, time - offset * MINUTE) + 0.833;
                let is_day = value_at(&results, time) == 1.0;
                assert!(
                    height.abs() < 0.03 || is_day == (height > 0.0),
                    "{spec}: wrong at {}",
                    Timestamp(time)
                );
                values.insert(is_day);
            }
            kinds_of_day.insert(values);
        }
    }
    assert_eq!(kinds_of_day.len(), 3, "the days must include a polar day, a polar night and a usual one");
}
