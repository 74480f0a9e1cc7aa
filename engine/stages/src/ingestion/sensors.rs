//! One node has one value of a quantity at one moment. The same value again is a duplicate, and a value under another
//! name is another sensor's, which gets a node of its own.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use swale_events::{Name, Reason, Timestamp};
use swale_units::split_label;

use crate::key::{Key, is_same_name};
use crate::output::Outbox;
use crate::state::{HashTable, Stored, Tag, idlest, inline};

/// So many of a sensor's latest readings are remembered.
const REMEMBERED: usize = 8;
/// A coarse clock gives many readings the newest timestamp. All are remembered, up to this many.
const MAX_AT_ONE_MOMENT: usize = 256;
/// While a sensor's pace is unknown, an alias that comes this many milliseconds after it is taken for its new name.
const FIRST_PAUSE: i64 = 60_000;
/// A device takes at least this many milliseconds to start with new firmware.
const RESTART: i64 = 10_000;
/// A name that returns within this many milliseconds of being replaced was never replaced.
const RETURNS_WITHIN: i64 = 86_400_000;

/// Another name's value is near a sensor's if it is within so many times the spread of its latest values, within this
/// share of its last, or within this much.
const NEAR_SPREADS: f64 = 4.0;
const NEAR_SHARE: f64 = 0.25;
const NEAR_DIFFERENCE: f64 = 2.0;

/// A node and a quantity.
pub(super) type Place = (Key, Name);

/// One good or bad reading, as far as it bears on whose it is.
pub(super) struct Sighting<'a> {
    /// As the device sent it.
    pub(super) name: &'a Name,
    pub(super) is_by_pattern: bool,
    /// Its own timestamp, or else when it was received.
    pub(super) time: Timestamp,
    pub(super) value: f64,
    pub(super) is_good: bool,
    /// Only a good reading with a timestamp of its own can be known again.
    pub(super) can_repeat: bool,
}

/// What a reading's event and the catalogue say of its name. It is asked only about a name that is new or another.
pub(super) trait Kin {
    /// Whether the event has another sensor's name for the same place.
    fn has_rival(&self) -> bool;
    /// Whether `name` is the reading's own, in another unit, or in or out of a series.
    fn is_same(&self, name: &str) -> bool;
    /// Whether the event has the reading in another unit too, and that one counts: it is `own`, or else the first.
    fn yields_to_twin(&self, own: Option<&str>) -> bool;
    /// Whether an edit has left `name` without this quantity.
    fn has_outlived(&self, name: &str) -> bool;
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    New,
    Duplicate,
    /// The node has several sensors of the quantity, and this is not the one that stands for the node.
    Apart,
}

pub(super) struct Sensors(HashTable<Place, Sensor>);

#[derive(Serialize, Deserialize)]
struct Sensor {
    /// The name of the readings that count as the node's own. None if its first event had several.
    name: Option<Name>,
    company: Company,
    /// Times and values, in order of time.
    #[serde(with = "inline")]
    latest: SmallVec<[(Timestamp, f64); REMEMBERED]>,
}

/// What is known of the other names that the node has for the quantity.
#[derive(Serialize, Deserialize)]
enum Company {
    None,
    /// The sensor had this name until that time.
    Former(Box<(Name, Timestamp)>),
    /// Each other name is another sensor.
    Several,
    /// As `Several`, where none stands for the node. These are the first two names.
    Parts(Vec<Name>),
}

impl Sensors {
    pub(super) fn new() -> Self {
        Self(HashTable::new(Tag::Sensors))
    }

    /// Notes a reading.
    pub(super) fn see(&mut self, place: &Place, seen: &Sighting<'_>, kin: &impl Kin) -> Verdict {
        let sensor = self.0.edit(place, || {
            let (name, company) = if kin.has_rival() {
                (None, Company::Parts(Vec::new()))
            } else {
                (Some(seen.name.clone()), Company::None)
            };
            Sensor { name, company, latest: SmallVec::new() }
        });
        let is_own = |name: &Name| is_same_name(name, seen.name) || name.eq_ignore_ascii_case(seen.name);
        if !sensor.name.as_ref().is_some_and(is_own) {
            if kin.yields_to_twin(sensor.name.as_deref()) {
                return Verdict::Duplicate;
            }
            let is_same = sensor.name.as_ref().is_some_and(|name| kin.is_same(name));
            if !is_same && !sensor.inherits(seen, kin) && !sensor.adopts(seen, kin) {
                sensor.note_part(seen);
                return Verdict::Apart;
            }
        }
        if sensor.has(seen) {
            return Verdict::Duplicate;
        }
        sensor.remember(seen);
        Verdict::New
    }

    /// The places whose sensors have been kept apart.
    pub(super) fn parted(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().filter(|(_, sensor)| sensor.has_parts()).map(|(place, _)| place)
    }

    pub(super) fn keep_to_limit(&mut self, out: &mut Outbox<'_>) {
        for place in idlest(self.0.iter().map(|(place, sensor)| (sensor.newest(), place))) {
            self.0.remove(&place);
            out.count(Reason::Forgotten, 1);
        }
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.0.edit_all(|sensor| sensor.latest.retain(|(time, _)| *time <= now));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}

impl Sensor {
    fn newest(&self) -> Timestamp {
        self.latest.last().map_or(Timestamp::MIN, |(time, _)| *time)
    }

    fn has_parts(&self) -> bool {
        matches!(self.company, Company::Several | Company::Parts(_))
    }

    fn note_part(&mut self, seen: &Sighting<'_>) {
        match &mut self.company {
            Company::Parts(names) if names.len() < 2 && !names.contains(seen.name) => {
                names.push(seen.name.clone())
            }
            Company::Parts(_) => {}
            company => *company = Company::Several,
        }
        // Its time is kept, so that a node whose sensors are all apart doesn't look idle.
        if self.name.is_none() {
            self.latest = SmallVec::from_slice(&[(seen.time.max(self.newest()), f64::NAN)]);
        }
    }

    /// Whether the reading's sensor gets the node, because an edit of the aliases has left it alone there.
    fn inherits(&mut self, seen: &Sighting<'_>, kin: &impl Kin) -> bool {
        let names = match &self.company {
            Company::Parts(names) => names.as_slice(),
            _ => self.name.as_slice(),
        };
        let mut others = names.iter().filter(|name| *name != seen.name).peekable();
        let is_alone =
            others.peek().is_some() && others.all(|name| kin.has_outlived(name)) && !kin.has_rival();
        if is_alone {
            (self.name, self.company) = (Some(seen.name.clone()), Company::None);
        }
        is_alone
    }

    /// Whether a value could be its next. A chip's 44 °C doesn't follow a probe's 1 °C.
    fn is_near(&self, value: f64) -> bool {
        let values = self.latest.iter().map(|(_, value)| *value).filter(|value| !value.is_nan());
        let Some(last) = values.clone().next_back() else { return true };
        let spread = values.clone().fold(last, f64::max) - values.fold(last, f64::min);
        (value - last).abs() <= NEAR_DIFFERENCE.max(NEAR_SPREADS * spread).max(NEAR_SHARE * last.abs())
    }

    fn has(&self, seen: &Sighting<'_>) -> bool {
        seen.can_repeat && seen.time <= self.newest() && self.latest.contains(&(seen.time, seen.value))
    }

    /// Whether a reading is from long before all that are remembered, as those of an old file are.
    fn is_history(&self, seen: &Sighting<'_>) -> bool {
        self.latest.first().is_some_and(|(oldest, _)| *oldest - seen.time > RETURNS_WITHIN)
    }

    fn remember(&mut self, seen: &Sighting<'_>) {
        // Or the rest of an old file would no longer look old, and would be taken for another sensor's.
        if self.is_history(seen) {
            return;
        }
        let point = (seen.time, if seen.is_good { seen.value } else { f64::NAN });
        let newest = self.newest().max(seen.time);
        let before = self.latest.iter().rposition(|(time, _)| *time <= seen.time).map_or(0, |last| last + 1);
        let most = if seen.can_repeat { MAX_AT_ONE_MOMENT } else { REMEMBERED };
        let excess = (self.latest.len() + 1).saturating_sub(REMEMBERED);
        let older = self.latest.iter().take(excess).take_while(|(time, _)| *time < newest).count();
        let dropped = older.max((self.latest.len() + 1).saturating_sub(most));
        if dropped > before {
            return;
        }
        self.latest.copy_within(dropped.., 0);
        self.latest.truncate(self.latest.len() - dropped);
        self.latest.insert(before - dropped, point);
    }

    /// Whether a reading with another name is this sensor's all the same, as after an update of its firmware or in a
    /// download with another header. Such a reading takes the sensor's turn, where another sensor's comes between its turns.
    fn adopts(&mut self, seen: &Sighting<'_>, kin: &impl Kin) -> bool {
        let Some(name) = self.name.clone().filter(|_| !self.has_parts()) else {
            return false;
        };
        if kin.has_rival() {
            return false;
        }
        // Readings that are only a little older are another sensor's, in an upload that has one after the other.
        if self.is_history(seen) || self.has(seen) {
            return true;
        }
        if let Company::Former(former) = &self.company
            && former.0.eq_ignore_ascii_case(seen.name)
            && seen.time - former.1 < RETURNS_WITHIN
        {
            // The node goes back to its first sensor, unless the second has had it for more than a reading.
            let goes_back = former.1 == self.newest();
            self.company = Company::Several;
            self.name = Some(if goes_back { seen.name.clone() } else { name });
            return goes_back;
        }
        let newest = self.newest();
        let wait = seen.time - newest;
        let is_near = self.is_near(seen.value);
        let is_its_turn = match self.latest.iter().rfind(|(time, _)| *time < newest) {
            Some((before, _)) => {
                // New firmware reports as soon as it starts, so a plain alias with a near value may come early.
                let is_due = wait >= (newest - *before) - (newest - *before) / 10;
                if seen.is_by_pattern { is_due && is_near } else { is_due || is_near && wait >= RESTART }
            }
            None if without_unit(&name).eq_ignore_ascii_case(without_unit(seen.name)) => wait > 0,
            None => !seen.is_by_pattern && is_near && wait >= FIRST_PAUSE,
        };
        if is_its_turn && wait > 0 {
            (self.name, self.company) = (Some(seen.name.clone()), Company::Former((name, seen.time).into()));
        }
        is_its_turn && wait > 0
    }
}

fn without_unit(name: &str) -> &str {
    split_label(name).map_or(name, |(name, _)| name)
}
