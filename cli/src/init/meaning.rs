//! What a column's numbers stand for. Its heading suggests that, and its values must bear it out.

use swale_units::{Conversion, Converter};

use super::profile::Profile;

/// Words of headings. One that ends in `*` stands for all that start with it.
const IDS: &[&str] =
    &["id", "uid", "uuid", "eui", "deveui", "imei", "mac", "serial", "sn", "fcnt", "nodeid", "deviceid"];
const NUMBERINGS: &[&str] = &[
    "no", "nr", "n", "num", "number", "code", "index", "idx", "row*", "rec", "recno", "recnum", "record*",
    "seq*", "line", "sample", "scan", "entry", "unnamed", "column", "msg", "message", "frame", "packet",
    "obs", "pk",
];
/// Over a number that never changes, each is that of a place.
const PLACES: &[&str] = &["stn", "station", "site", "wban"];
const TOTALS: &[&str] = &[
    "total*",
    "tot",
    "counter",
    "cum*",
    "acc",
    "accum*",
    "meter",
    "odometer",
    "lifetime",
    "today",
    "daily*",
    "weeklyrain*",
    "monthlyrain*",
    "yearlyrain*",
    "zahler*",
    "zaehler*",
    "uptime",
    "meterstand*",
    "compteur",
    "contador",
    "register",
];
const AMOUNTS: &[&str] = &[
    "energ*",
    "kwh",
    "wh",
    "consum*",
    "usage",
    "yield",
    "import*",
    "export*",
    "delivered",
    "volume",
    "bezug",
    "rain*",
    "precip*",
    "regen*",
    "pulse*",
    "count*",
    "tips",
    "steps",
    "runtime",
    "hours",
    "betriebsstunden",
    "bytes",
];
/// These name an amount only at the end: `cold water` does, and `gas resistance` doesn't.
const MEDIA: &[&str] = &["water", "gas", "reading", "stand", "sum"];
const RATES: &[&str] = &["rate", "rainrate*", "intensity", "power", "flow", "speed", "current", "per"];
const TEMPERATURES: &[&str] = &["temp*", "ds18*", "tmp", "degc", "celsius"];
const LEVELS: &[&str] = &[
    "hum*", "rh", "moist*", "batt*", "soc", "percent*", "pct", "level", "depth", "height", "pressure",
    "volt*", "co2", "lux", "weight", "rssi", "load", "cloud*", "spo2", "db", "noise", "resist*", "stage",
    "solids", "voc", "tvoc", "uv",
];
const DIRECTIONS: &[&str] = &[
    "dir",
    "direc*",
    "direz*",
    "winddir*",
    "wdir",
    "wd",
    "dd",
    "drct",
    "vane",
    "bearing",
    "heading",
    "azimuth",
    "course",
    "compass",
    "richtung",
    "windricht*",
];
/// Angles that don't go round.
const TILTS: &[&str] = &[
    "lat*", "lon*", "lng", "elev*", "alt*", "zenith", "tilt", "pitch", "roll", "slope", "std*", "sd", "sigma",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    /// A value of the moment, such as a temperature.
    Gauge,
    Counter,
    Direction,
    /// A row's number, or an ID.
    Label,
}

/// A column's name, and its unit if Swale knows that.
pub(super) struct Heading<'a> {
    /// In lower case.
    words: Vec<String>,
    pub(super) unit: Option<&'a str>,
}

impl<'a> Heading<'a> {
    /// Words end at signs, at digits and where a capital follows a small letter.
    pub(super) fn new(name: &str, unit: Option<&'a str>) -> Self {
        let words = name.split(' ').map(|word| if word.eq_ignore_ascii_case("n°") { "no" } else { word });
        let name = Vec::from_iter(words).join(" ");
        let mut spaced = String::new();
        for letter in deunicode::deunicode(&name).replace('#', " no ").chars() {
            if letter.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
                spaced.push(' ');
            }
            spaced.push(letter);
        }
        let words = spaced.split(|one: char| !one.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        Self { words: words.map(str::to_lowercase).collect(), unit }
    }

    pub(super) fn has(&self, patterns: &[&str]) -> bool {
        self.words.iter().any(|word| is_one_of(word, patterns))
    }

    fn ends_with(&self, patterns: &[&str]) -> bool {
        let last = self.words.iter().rfind(|word| word.parse::<u32>().is_err());
        last.is_none_or(|word| is_one_of(word, patterns))
    }

    pub(super) fn is_in(&self, unit: &str) -> bool {
        self.unit.and_then(|own| Converter::to(unit).from(own)) == Some(Conversion::NONE)
    }

    fn converts_to(&self, units: &[&str]) -> bool {
        self.unit.is_some_and(|own| units.iter().any(|unit| Converter::to(unit).from(own).is_some()))
    }

    pub(super) fn is_temperature(&self) -> bool {
        // In `energy_t1`, the `t` is a tariff.
        let is_named = self.has(TEMPERATURES) || self.has(&["t"]) && !self.has(AMOUNTS) && !self.has(TOTALS);
        self.converts_to(&["celsius"]) || self.unit.is_none() && is_named && !self.is_level()
    }

    pub(super) fn is_named_as_a_direction(&self) -> bool {
        self.has(DIRECTIONS) && !self.has(&["direct", "speed"])
            || self.has(&["wind"]) && self.has(&["deg*", "angle"])
    }

    /// `Index` is French for a meter's reading, but a `heat index` is none.
    fn is_named_as_an_amount(&self) -> bool {
        self.has(AMOUNTS)
            || self.has(MEDIA) && (self.ends_with(MEDIA) || self.has(&["m3", "l", "in", "out"]))
            || self.has(&["index"]) && !self.has(&["heat", "air", "quality", "comfort"])
    }

    /// Whether its name is that of a gauge other than a thermometer.
    pub(super) fn is_level(&self) -> bool {
        self.has(LEVELS)
    }
}

/// A number after a word, as in `T1`, makes no difference.
fn is_one_of(word: &str, patterns: &[&str]) -> bool {
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => word.starts_with(start),
        None => word == *pattern || word.trim_end_matches(|one: char| one.is_ascii_digit()) == *pattern,
    };
    patterns.iter().any(matches)
}

impl Meaning {
    pub(super) fn of(heading: &Heading<'_>, profile: &Profile) -> Self {
        if is_label(heading, profile) {
            Self::Label
        } else if is_direction(heading, profile) {
            Self::Direction
        } else if is_counter(heading, profile) {
            Self::Counter
        } else {
            Self::Gauge
        }
    }
}

fn is_label(heading: &Heading<'_>, profile: &Profile) -> bool {
    let (Some((least, most)), steps) = (profile.range, &profile.steps) else { return false };
    if heading.unit.is_some() || profile.has_fractions || least < 0.0 {
        return false;
    }
    let is_mostly = |count: usize, of: usize| of > 0 && count * 10 >= of * 9;
    let spans_the_rows = (most - least) * 2.0 >= profile.readings as f64;
    let counts_rows = is_mostly(steps.rises_of_one, steps.all)
        || is_mostly(profile.in_sequence, profile.readings - 1) && spans_the_rows;
    if heading.ends_with(IDS) && !heading.words.is_empty() {
        return true;
    }
    let never_changes = steps.rises + steps.falls() == 0 && least > 0.0;
    if never_changes && heading.words.len() == 1 && heading.has(PLACES) {
        return true;
    }
    // `NO` is also a gas, and an index may be of UV or of a meter.
    if heading.ends_with(NUMBERINGS) {
        let is_an_index = heading.has(&["index"]) && !heading.has(&["sensor", "device"]);
        return counts_rows || never_changes && heading.words.len() > 1 && !is_an_index;
    }
    let is_measured = heading.is_temperature()
        || [TOTALS, AMOUNTS, MEDIA, RATES, LEVELS, DIRECTIONS].iter().any(|words| heading.has(words));
    counts_rows && !is_measured && profile.readings >= if least <= 1.0 { 5 } else { 10 }
}

fn is_direction(heading: &Heading<'_>, profile: &Profile) -> bool {
    let (least, most) = profile.range.unwrap_or_default();
    if heading.has(TILTS) || heading.has(TEMPERATURES) || heading.is_temperature() {
        return false;
    }
    if heading.unit.is_some() {
        // `Outside (deg)` is a temperature.
        let is_wide = least >= 0.0 && (most > 120.0 || heading.is_in("rad") || heading.has(&["wind"]));
        return heading.converts_to(&["rad"]) && (is_wide || heading.has(DIRECTIONS));
    }
    // Up to 16 it is the number of a sector, or of a way to turn.
    let is_in_degrees = least >= 0.0 && most > 16.0 && most <= 360.0;
    let goes_round = least <= 15.0 && most >= 345.0 && profile.steps.across_north >= 2;
    let is_other = [TOTALS, AMOUNTS, MEDIA, RATES, LEVELS].iter().any(|words| heading.has(words));
    is_in_degrees && (heading.is_named_as_a_direction() || goes_round && !is_other)
}

fn is_counter(heading: &Heading<'_>, profile: &Profile) -> bool {
    let steps = &profile.steps;
    let is_of_an_amount = heading.converts_to(&["Wh", "L"]);
    let can_add_up = heading.unit.is_none() || is_of_an_amount || heading.converts_to(&["m", "g", "s"]);
    if !can_add_up || heading.is_temperature() || heading.is_level() {
        return false;
    }
    // A total starts again once a day at most, and an amount for each interval falls as often as it rises.
    let (falls, chances) = (steps.falls(), steps.all - steps.from_zero);
    let falls_seldom = falls as f64 <= 2.0 * steps.days + 2.0 || falls * 50 <= steps.all;
    let is_total = heading.has(TOTALS);
    // With a row for each day, a day's total is an amount like any other.
    if heading.has(&["daily*", "today"]) && steps.days >= 0.9 * steps.all as f64 {
        return false;
    }
    let is_summed = heading.has(&["cum*", "accum*"]) || is_total && heading.has(&["flow"]) && falls == 0;
    let is_a_rate = heading.has(RATES) && !is_of_an_amount && !is_summed;
    if is_a_rate || !(is_total || is_of_an_amount || heading.is_named_as_an_amount()) {
        // With nothing but the values to go by, there must be many of them.
        return heading.unit.is_none()
            && steps.rises >= 10
            && steps.dips * 50 <= steps.rises
            && falls * 10 <= steps.rises;
    }
    let only_resets = steps.dips == 0 && falls * 3 <= chances && (is_total || steps.rises >= 2 * falls + 2);
    let moves = steps.rises > 0 || is_total && falls == 0;
    // A meter that is exchanged or set back falls by far more than it ever rises at a step.
    let is_set_back =
        steps.rises >= 2 * falls && steps.least_fall.is_some_and(|fall| fall > 5.0 * steps.greatest_rise);
    moves && falls_seldom && (falls * 5 <= chances || only_resets || is_set_back)
}

#[cfg(test)]
mod tests {
    use swale_events::Timestamp;

    use super::super::error_values;
    use super::*;

    /// Of hourly values.
    fn profile(values: &str) -> Profile {
        let mut profile = Profile::default();
        for (hour, value) in (0..).zip(values.split(' ')) {
            profile.add(&("h".into(), "a".into()), Some(Timestamp(hour * 3_600_000)), value.parse().unwrap());
        }
        profile
    }

    #[test]
    fn a_columns_values_must_bear_out_what_its_name_suggests() {
        use Meaning::*;
        let cases = [
            ("Energy", Some("kWh"), "640 640.5 0 641.5 642", Counter),
            ("Energy", Some("kWh"), "640 642 700 646 648", Counter),
            ("Energy", Some("kWh"), "0.4 0.6 0.3 0.5 0.2 0.7", Gauge),
            ("Energy", Some("kWh"), "640 641 530 531 532", Counter),
            ("Energy", Some("kWh"), "640 641 2 3 4", Counter),
            ("energy_import_t1", None, "70.5 70.9 71.4", Counter),
            ("Total flow", None, "70.5 70.9 71.4", Counter),
            ("gas_resistance", None, "9100 9200 9350", Gauge),
            ("heat_index", None, "30.1 30.5 31.2", Gauge),
            ("Outside", Some("deg"), "20.5 21 22", Gauge),
            ("WindDir", None, "350 990 10", Direction),
            ("STN", None, "344 344 344", Label),
            ("sensor_index", None, "4711 4711 4711", Label),
            ("packet", None, "1 2 3", Label),
            ("TotalPower", Some("W"), "100 120 130 180", Gauge),
            ("dailyrainin", None, "0 0.1 0.3 0.3 0 0 0.2 0.2", Counter),
            ("rain", Some("mm"), "0 0.2 0.4 0 0 0.2 0 0.6 0.2 0", Gauge),
            ("rain", Some("mm"), "31.2 31.2 31.4 31.4 31.4", Counter),
            ("water level", Some("m"), "1.1 1.2 1.3 1.4", Gauge),
            ("ch3", None, "5 8 9 14 20 21 25 31 38 40 44 49", Counter),
            ("temp", None, "1 2 3 4 5 6 7 8 9 10 11 12", Gauge),
            ("pulses", None, "1 2 3 4 5 6", Counter),
            ("WindDir", None, "350 10 999 20", Direction),
            ("ch4", None, "340 355 5 12 358 3", Direction),
            ("wind", Some("°"), "200 210", Direction),
            ("latitude", Some("°"), "-33.9 -33.9", Gauge),
            ("direct", None, "0 120 300", Gauge),
            ("RECORD", None, "4711 4712 4713", Label),
            ("#", None, "1 2 3", Label),
            ("N°", None, "1 2 3", Label),
            ("k", None, "0 1 2 3 4 5", Label),
            ("sensorId", None, "17 17 17", Label),
            ("station_no", None, "260 260 260", Label),
            ("NO", None, "12 9 14 30", Gauge),
            ("uv_index", None, "1 2 3 2 1 2 3 4", Gauge),
        ];
        for (name, unit, values, meaning) in cases {
            assert_eq!(Meaning::of(&Heading::new(name, unit), &profile(values)), meaning, "{name}: {values}");
        }
    }

    #[test]
    fn a_days_total_is_no_counter_where_each_day_has_one_row() {
        let mut profile = Profile::default();
        for (day, value) in (0..).zip([11.0, 12.0, 14.0, 9.0, 15.0, 16.0, 17.0]) {
            profile.add(&("h".into(), "a".into()), Some(Timestamp(day * 86_400_000)), value);
        }
        assert_eq!(Meaning::of(&Heading::new("Daily yield", Some("kWh")), &profile), Meaning::Gauge);
    }

    #[test]
    fn an_error_value_is_one_only_where_it_stands_apart() {
        let cases: [(_, _, _, &[f64]); 19] = [
            ("temp", Some("°C"), "3.5 85 3.6 -127 3.4", &[85.0, -127.0]),
            ("freezer", None, "-18.5 85 -18.25", &[85.0]),
            ("temp", Some("°F"), "40.1 185 -196.6 40.3", &[185.0, -196.6]),
            ("temp", Some("°F"), "40.1 85 41", &[]),
            ("boiler temp", Some("°C"), "20 55 78 85 70", &[]),
            ("humidity", None, "40.5 85 41.5 99.9", &[]),
            ("probe2", None, "20 85 21", &[85.0]),
            ("temp", None, "20.5 -273.15 -242.02 988.79 21", &[-273.15, -242.02, 988.79]),
            ("level", None, "20 -888 -7777 -99999.99 888", &[-888.0, -7_777.0, -99_999.99]),
            ("wind_dir", None, "350 990 10", &[990.0]),
            ("lux", None, "3 255 990 20", &[]),
            ("valve", Some("%"), "0 85 0", &[]),
            ("rssi", None, "-60 -127 -99", &[]),
            ("humidity", Some("%"), "40 6553.5 255 41", &[6_553.5, 255.0]),
            ("co2", None, "420 65535 32767 -999 -9999", &[65_535.0, 32_767.0, -999.0, -9_999.0]),
            ("pressure", Some("hPa"), "1003 999.9 999 1001", &[]),
            ("pulses", None, "65530 65535 3", &[]),
            ("spare", None, "-999 -999", &[-999.0]),
            ("volts", None, "1.5 9.9e37", &[9.9e37]),
        ];
        for (name, unit, values, missing) in cases {
            assert_eq!(
                error_values::of(&Heading::new(name, unit), &profile(values)),
                missing,
                "{name}: {values}"
            );
        }
    }
}
