//! How likely a column is to name sensors, going by its name and its words.

use swale_events::Name;
use swale_units::{Converter, split_label};

use crate::file::words::{Kind, is_among, words};
use crate::number::Number;

/// No reading has such a name.
const SOURCES: &str = "site station stn location loc place plot host hostname device dev node logger entity serial \
    sn mac eui deveui imei standort messstelle gerät sitio estación estacion";
/// With numbers below it, such a name may be that of a reading: `room`, beside `outside`.
const THINGS: &str = "sensor probe room meter tank well borehole machine asset equipment unit zone area building city house \
    greenhouse field bed hive freezer fridge inverter turbine pump monitor thermometer instrument raum zimmer \
    fühler sonde capteur pièce sala";
/// These tell sensors apart in some tables, and in others vary for one sensor, as a radio's channel does.
const PARTS: &str = "channel ch chan port address addr depth height phase position floor circuit input tag topic \
    source measurement kanal tiefe";
const ID_WORDS: &str = "id uid uuid identifier no nr num number name index idx code key label ref title";
const FLAGS: &str =
    "status flag flags quality qc qa qualifier alarm alert error gateway tz timezone dst weekday";
/// Remarks, and what counts rows or messages.
const REMARKS: &str = "event note notes comment comments remark remarks message msg description condition conditions \
    weather seq sequence sample record row line count counter fcnt entry packet frame millis msec";
const MACHINES: &str = "boiler chiller cooler heater compressor fan main master spare indoor outdoor kitchen north \
    south east west";
const STATE_WORDS: &str = "ok good bad warn warning error fault fail failed alarm normal valid invalid true false yes \
    no on off open opened closed start stop started stopped running idle active inactive heating cooling charging \
    discharging wet dry high low estimated actual auto manual full empty occupied vacant run standby defrost";

/// The likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Naming {
    /// `site_no`, `Location`, `sensor_index`
    Source,
    /// `Room`, `probe`
    Thing,
    /// `id` or `name` alone, which may also be a row's.
    Id,
    /// `channel`, `Depth (cm)`, `hive_box_id`
    Part,
    Unknown,
    /// Most likely a state or a remark: `pump` is `on` or `off`, but `probe` may be `wet` or `dry`.
    State,
    /// Named as a reading, a flag or a row's number: `pressure_level`, `status`, `line`.
    Other,
}

impl Naming {
    /// `values` are the column's first few.
    pub(crate) fn of(name: &str, values: &[Name]) -> Self {
        let (name, unit) = split_label(name).map_or((name, None), |(name, unit)| (name, Some(unit)));
        let mut words = words(name);
        let count = words.len();
        let is_bare_id = count == 1 && is_among("id uid name", &words[0]);
        while words.last().is_some_and(|word| is_among(ID_WORDS, word)) {
            words.pop();
        }
        let has_id = words.len() < count || name.ends_with('#');
        let last = words.last().map_or("", String::as_str);
        let joined = ["id", "name", "no"].iter().find_map(|end| last.strip_suffix(end));
        let is_thing = |word: &str| is_among(SOURCES, word) || is_among(THINGS, word);
        let is_state = |value: &Name| is_among(STATE_WORDS, value);
        let is_length = |unit| Converter::to("m").from(unit).is_some();
        let has_word_of = |list: &str| words.iter().any(|word| is_among(list, word));
        let is_a_reading = Kind::named_in(name).is_some();
        // Over numbers, `temp_logger` and `people_on_site` are readings.
        let has_numbers = values.iter().any(|value| Number::of(value).is_some());
        let is_qualified = has_numbers && !has_id && !words.iter().all(|word| is_thing(word));
        let naming = if !unit.is_none_or(is_length) || has_word_of("time") || is_qualified && is_a_reading {
            Self::Other
        } else if is_among(SOURCES, last) && !is_qualified
            || has_id && is_thing(last)
            || joined.is_some_and(is_thing)
        {
            Self::Source
        } else if is_thing(last) {
            Self::Thing
        } else if is_bare_id {
            Self::Id
        } else if has_word_of(FLAGS) {
            Self::Other
        } else if has_word_of(REMARKS) || is_a_reading {
            // `Sample point` and `Battery` may have sensors' names below them.
            let is_words = !has_numbers && !values.iter().all(is_state);
            if is_words { Self::State } else { Self::Other }
        } else if is_among(PARTS, last) || has_id && !words.is_empty() {
            Self::Part
        } else {
            Self::Unknown
        };
        let is_a_switch = values.len() == 2 && values.iter().all(|value| is_among("0 1 100", value));
        match naming {
            Self::Unknown if !values.is_empty() && values.iter().all(is_state) => Self::Other,
            Self::Thing if is_a_switch => Self::State,
            Self::Part if is_a_switch && is_among("position input", last) => Self::State,
            // A tracker's `location` changes with every row.
            Self::Source | Self::Thing
                if !values.is_empty() && values.iter().all(|value| is_position(value)) =>
            {
                Self::Unknown
            }
            Self::Thing | Self::Part
                if 2 * values.iter().filter(|value| is_state(value)).count() >= values.len().max(1) =>
            {
                Self::State
            }
            _ => naming,
        }
    }
}

/// A latitude and a longitude, as in `51.5, -0.12` or `POINT (4.9 52.4)`.
fn is_position(value: &str) -> bool {
    let parts = value.split([' ', ',', ';', '(', ')', '[', ']']);
    parts.filter(|part| part.contains('.') && part.parse::<f64>().is_ok()).count() >= 2
}

/// Whether a word under `Unit` is a machine's name, such as `Freezer`.
pub(crate) fn names_a_machine(word: &str) -> bool {
    [SOURCES, THINGS, MACHINES].iter().any(|list| is_among(list, word))
}
