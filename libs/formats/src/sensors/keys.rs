//! What the name and the value of a key or a tag say of whether it tells sensors apart.

use std::sync::LazyLock;

use foldhash::HashMap;
use swale_events::{Evidence, Name, SensorKey};

use super::within_limit;
use crate::number::Number;

/// Stands for the name of a line's measurement, as in InfluxDB's own queries.
pub(crate) const MEASUREMENT: &str = "_measurement";

// These lists are spelled as `plain` spells a key. Of two keys that differ together, the earlier names the node.
const DEVICES: &str =
    "node host hostname entity deveui device dev mac macaddress ieeeaddr serial station logger";
const SERIALS: &str = "id idx uid uuid address addr slave channel ch index";
const PLACES: &str =
    "sensor probe meter unit room zone location loc place area site name friendlyname alias topic";
/// May follow a word of those lists.
const ENDINGS: [&str; 7] = ["id", "name", "number", "num", "no", "nr", "index"];
/// What a device says of itself or of its message, whichever sensor that is from.
const HOUSEKEEPING: &str = "battery batt bat batteryok batterylevel batteryvoltage vbat vcc rssi snr noise signal \
    linkquality uptime heap freeheap millis seq sequence counter fcnt time timestamp ts date datetime interval \
    version firmware fw ip ssid bssid gateway model type status quality error lat latitude lon lng longitude";
/// Further tags that may change while the sensor stays the same.
const PASSING_TAGS: &str = "state mode result reason level severity trend alarm event action weather condition \
    description tariff day month year hour weekday season session boot msg message port fport sf dr datarate frequency freq \
    winddir winddirection";
/// Under a key such as `sensor` or `zone`, these are its state.
const STATES: &str =
    "on off true false ok error fault online offline open closed occupied vacant home away unknown";

/// In lower case, and with only its letters and digits.
pub(crate) fn plain(key: &str) -> Name {
    key.chars().filter(|sign| sign.is_alphanumeric()).map(|sign| sign.to_ascii_lowercase()).collect()
}

pub(crate) fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn last_part(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// What a key's name says that it holds. Each has its place in its list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Device(usize),
    Serial(usize),
    /// With whether an ending such as `_id` rules out a reading.
    Place(usize, bool),
    Other,
    Measurement,
}

fn sort(key: &str) -> Sort {
    static SORTS: LazyLock<HashMap<String, Sort>> = LazyLock::new(|| {
        let mut sorts = HashMap::default();
        for ending in ENDINGS.into_iter().chain([""]) {
            let words = |list: &'static str| list.split(' ').map(|word| format!("{word}{ending}")).zip(0..);
            sorts.extend(words(DEVICES).map(|(word, nth)| (word, Sort::Device(nth))));
            sorts.extend(words(SERIALS).map(|(word, nth)| (word, Sort::Serial(nth))));
            sorts.extend(words(PLACES).map(|(word, nth)| (word, Sort::Place(nth, !ending.is_empty()))));
        }
        sorts
    });
    match key {
        MEASUREMENT => Sort::Measurement,
        _ => SORTS.get(plain(last_part(key)).as_str()).copied().unwrap_or(Sort::Other),
    }
}

/// The order in which keys are preferred, and in which their values follow a node's name.
pub(super) fn rank(key: &str) -> impl Ord + use<> {
    (key.matches('.').count(), sort(key), Name::from(key))
}

/// Whether its value names a device anywhere, and not just a part of one.
pub(super) fn names_a_device(key: &str) -> bool {
    matches!(sort(key), Sort::Device(_))
}

/// Whether its value changes when a device is exchanged, or as with rtl_433's `id`, when its battery is.
pub(super) fn names_hardware(key: &str) -> bool {
    key == "id" || names_a_device(key) && !plain(last_part(key)).starts_with("entity")
}

/// Whether it holds a device's name or number, and so no reading.
pub(crate) fn identifies_a_device(key: &str) -> bool {
    matches!(sort(key), Sort::Device(_) | Sort::Serial(_) | Sort::Place(_, true))
}

pub(crate) fn may_name_a_sensor(key: &str) -> bool {
    sort(key) != Sort::Other
}

pub(crate) fn is_housekeeping(name: &str) -> bool {
    is_among(HOUSEKEEPING, &plain(last_part(name))) || matches!(sort(name), Sort::Device(_) | Sort::Serial(_))
}

/// Whether the words under this name are a sensor's changing state.
pub(super) fn is_passing(name: &str, word: &str) -> bool {
    is_among(PASSING_TAGS, &plain(last_part(name))) || is_among(STATES, word)
}

/// A field of an object, a line or a form, if its name says that it may tell sensors apart.
pub(crate) fn of_field(key: &str, value: &str) -> Option<SensorKey> {
    let is_number = || Number::with_unit(value).0 != Number::Text || is_coordinates(value);
    let evidence = match sort(key) {
        Sort::Other | Sort::Measurement => return None,
        _ if key.eq_ignore_ascii_case("unit") && swale_units::is_known(value) => return None,
        _ if is_among(STATES, value) || value.trim().is_empty() => return None,
        Sort::Serial(_) if plain(last_part(key)).ends_with("id") || plain(key).contains("index") => {
            if may_count_messages(value) {
                Evidence::Return
            } else {
                Evidence::Change
            }
        }
        // `"sensor": 2` may be a sensor's number, but `"room": 21` is the temperature there.
        Sort::Place(_, false) if matches!(value.as_bytes(), [b'1'..=b'9']) => Evidence::Return,
        Sort::Place(_, false) if is_number() => Evidence::Clash,
        _ => Evidence::Change,
    };
    Some(sensor_key(key, value, evidence))
}

/// In the line protocol, tags are what sets one series apart from another, so an unknown one counts too.
pub(crate) fn of_tag(tag: &str, value: &str) -> SensorKey {
    let name = plain(tag);
    let bare = name.strip_suffix("id").unwrap_or(&name);
    let evidence = match sort(tag) {
        Sort::Other if is_among(HOUSEKEEPING, bare) && bare != "type" && bare != "model" => Evidence::Clash,
        Sort::Other if is_passing(bare, value) || name.ends_with("version") || is_coordinates(value) => {
            Evidence::Clash
        }
        Sort::Other | Sort::Serial(_) if may_count_messages(value) && name != "channel" => Evidence::Return,
        _ => Evidence::Change,
    };
    sensor_key(tag, value, evidence)
}

pub(crate) fn sensor_key(name: &str, value: &str, evidence: Evidence) -> SensorKey {
    SensorKey { name: within_limit(name.into()), value: within_limit(value.into()), evidence }
}

/// Whether a value may be new in each message: a running number, a time or a UUID.
fn may_count_messages(value: &str) -> bool {
    const MIN_RANDOM_BYTES: usize = 20;
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    digits == value.len() || digits >= 4 && value.len() >= MIN_RANDOM_BYTES
}

fn is_coordinates(value: &str) -> bool {
    value.contains('.') && value.bytes().all(|byte| byte.is_ascii_digit() || b"-., ".contains(&byte))
}
