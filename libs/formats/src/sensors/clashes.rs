//! Finds a key of unknown name that tells sensors apart: it differs whenever two events of one moment do.
//!
//! With a coarse clock, one sensor has several values at a moment too. Then no key takes the same few values, one for
//! each event, at moment after moment.

use swale_events::{Evidence, Name, Telemetry};

use super::keys::{is_housekeeping, is_passing};
use super::series::{Moment, Verdict, common_name};
use crate::payload::tells_of_a_quantity;

/// Of an event, which bounds the cost of comparing two.
const MAX_VALUES: usize = 48;
const MAX_SENSORS: usize = 256;
/// So many moments in a row with a clash are no accident.
const MIN_MOMENTS: usize = 3;

#[derive(Clone, PartialEq)]
pub(super) enum Value {
    Number(f64),
    Word(Name),
}

impl Value {
    pub(super) fn text(&self) -> Name {
        match self {
            Self::Number(number) => number.to_string().into(),
            Self::Word(word) => word.clone(),
        }
    }
}

pub(super) fn values(event: &Telemetry) -> impl Iterator<Item = (Name, Value)> {
    let words =
        event.states.iter().map(|one| (common_name(&one.name, &one.label), Value::Word(one.word.clone())));
    let numbers =
        event.measurements.iter().map(|one| (common_name(&one.name, &one.label), Value::Number(one.value)));
    let keys = event.sensor_keys.iter().filter(|key| key.evidence == Evidence::Clash);
    let tags = keys.filter(|key| event.extra_data.as_ref().is_some_and(|tags| tags.contains_key(&*key.name)));
    tags.map(|tag| (tag.name.clone(), Value::Word(tag.value.clone()))).chain(numbers).chain(words)
}

#[derive(Clone, Default)]
struct Snapshot {
    moment: Moment,
    values: Vec<(Name, Value)>,
}

impl Snapshot {
    fn get(&self, name: &Name) -> Option<&Value> {
        self.values.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// Each name that both have with different values, and those values.
    fn changes<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = (&'a Name, [&'a Value; 2])> {
        let both = self.values.iter().filter_map(|(name, value)| Some((name, [value, later.get(name)?])));
        both.filter(|(_, [one, other])| one != other)
    }
}

/// A key that has differed at each clash.
struct Suspect {
    key: Name,
    values: Vec<Value>,
}

/// Moments in a row that have each had several events.
#[derive(Default)]
struct Streak {
    suspects: Vec<Suspect>,
    moments: usize,
    most_events: usize,
    /// Whether two things have differed at once, so that one may be the key and the other a reading.
    has_clash: bool,
}

#[derive(Default)]
pub(super) struct Clashes {
    first: Option<Snapshot>,
    last: Snapshot,
    /// Kept for its memory.
    spare: Snapshot,
    /// How many different events the last moment has had.
    events: usize,
    moments: usize,
    streak: Streak,
}

type Found = (Verdict, Name, [Name; 2]);

impl Clashes {
    pub(super) fn size(&self) -> usize {
        let suspects: usize = self.streak.suspects.iter().map(|suspect| suspect.values.len()).sum();
        3 * self.last.values.capacity() + suspects
    }

    pub(super) fn see(&mut self, event: &Telemetry, moment: Moment) -> Option<Found> {
        event.timestamp.filter(|time| !time.is_unset())?;
        let mut now = std::mem::take(&mut self.spare);
        now.moment = moment;
        now.values.clear();
        now.values.extend(values(event).take(MAX_VALUES));

        let mut found = None;
        if now.moment.time == self.last.moment.time {
            self.compare_with_last(&now);
        } else {
            found = self.second_start(&now);
            // A sensor may miss a turn, which is no reason to doubt what many moments have shown.
            if self.events < 2 && self.moments > 2 * self.streak.moments {
                self.streak = Streak::default();
                self.moments = 0;
            }
            self.moments += 1;
            self.events = 1;
        }
        self.first.get_or_insert_with(|| now.clone());
        self.spare = std::mem::replace(&mut self.last, now);
        found.or_else(|| self.verdict())
    }

    fn compare_with_last(&mut self, now: &Snapshot) {
        let changes = Vec::from_iter(self.last.changes(now));
        if changes.is_empty() {
            return;
        }
        let streak = &mut self.streak;
        if streak.moments == 0 {
            let keys =
                changes.iter().filter(|(name, values)| values.iter().all(|value| may_be_a_key(name, value)));
            streak.suspects =
                keys.map(|(name, _)| Suspect { key: (*name).clone(), values: Vec::new() }).collect();
        }
        streak.suspects.retain_mut(|suspect| {
            let Some((name, values)) = changes.iter().find(|(name, _)| **name == suspect.key) else {
                return false;
            };
            for value in values {
                if !suspect.values.contains(value) {
                    suspect.values.push((*value).clone());
                }
            }
            suspect.values.len() <= MAX_SENSORS && may_be_a_key(name, values[1])
        });
        self.events += 1;
        streak.moments += usize::from(self.events == 2);
        streak.most_events = streak.most_events.max(self.events);
        streak.has_clash |= changes.len() > 1;
    }

    fn verdict(&self) -> Option<Found> {
        let Streak { suspects, moments, most_events, has_clash } = &self.streak;
        let is_word = |suspect: &&Suspect| matches!(suspect.values[0], Value::Word(_));
        let mut left = suspects.iter().filter(|suspect| *has_clash && suspect.values.len() <= *most_events);
        let suspect = left.clone().find(is_word).or_else(|| left.next())?;
        let is_whole_batch = self
            .first
            .as_ref()
            .is_some_and(|first| first.moment.batch == self.last.moment.batch && 2 * moments >= self.moments);
        let verdict = match is_word(&suspect) {
            _ if *moments >= MIN_MOMENTS => Verdict::Sure,
            true if is_whole_batch => Verdict::SoFar,
            _ => return None,
        };
        Some((verdict, suspect.key.clone(), [suspect.values[0].text(), suspect.values[1].text()]))
    }

    /// A file that has one sensor after another goes back to its first moment, with a word that had never changed.
    fn second_start(&self, now: &Snapshot) -> Option<Found> {
        let first = self.first.as_ref().filter(|first| first.moment == now.moment)?;
        let (key, values) = first.changes(now).find(|(name, [old, new])| {
            matches!(new, Value::Word(_)) && may_be_a_key(name, new) && self.last.get(name) == Some(old)
        })?;
        Some((Verdict::Sure, key.clone(), values.map(Value::text)))
    }
}

fn may_be_a_key(name: &str, value: &Value) -> bool {
    match value {
        Value::Word(word) => !is_passing(name, word) && !word.contains(':'),
        Value::Number(number) => {
            let is_reading = is_housekeeping(name) || tells_of_a_quantity(name) || name == "value";
            number.fract() == 0.0 && *number >= 0.0 && name.len() > 1 && !is_reading
        }
    }
}
