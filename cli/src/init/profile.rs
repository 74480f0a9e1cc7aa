//! How each column's numbers behave, from one pass over a recording.

use std::collections::HashMap;

use swale_events::{Name, Timestamp};
use swale_standalone::Recording;

use super::error_values::is_suspect;

/// A column's course is followed for so many of its nodes, which is enough to tell its kind.
const MAX_NODES: usize = 100;
const MAX_SUSPECTS: usize = 16;

/// By a column's name in lower case.
pub(super) type Profiles = HashMap<Name, Profile>;

#[derive(Default)]
pub(super) struct Profile {
    /// The values seen that some devices send for no reading. All else here leaves them out.
    pub(super) suspects: Vec<f64>,
    /// The least value and the greatest.
    pub(super) range: Option<(f64, f64)>,
    pub(super) has_fractions: bool,
    pub(super) readings: usize,
    /// How many values are one more or one less than that of the row before, whichever its node.
    pub(super) in_sequence: usize,
    pub(super) steps: Steps,
    previous: Option<f64>,
    nodes: HashMap<(Name, Name), Trail>,
}

/// How many steps of each sort there are, from a node's reading to its next.
#[derive(Default)]
pub(super) struct Steps {
    pub(super) all: usize,
    pub(super) rises: usize,
    pub(super) rises_of_one: usize,
    /// Falls to under half, as at a counter's reset.
    pub(super) drops: usize,
    /// Other falls. Neither counts the fall of a glitch, after which the values go on as before.
    pub(super) dips: usize,
    /// Steps that start at zero, where a counter and an amount for each interval look alike.
    pub(super) from_zero: usize,
    /// Steps between just under 360 and just over 0.
    pub(super) across_north: usize,
    pub(super) days: f64,
    pub(super) greatest_rise: f64,
    pub(super) least_fall: Option<f64>,
}

struct Trail {
    time: Option<Timestamp>,
    last: f64,
    /// The value before `last`, or before a run of equal ones.
    earlier: Option<f64>,
    /// Whether the step between the two was counted as a fall.
    has_fallen: bool,
}

pub(super) fn of(recording: &Recording) -> anyhow::Result<Profiles> {
    let mut profiles: Profiles = recording
        .columns
        .iter()
        .map(|column| (column.sample.name.to_lowercase(), Profile::default()))
        .collect();
    for event in recording.events() {
        let event = event?;
        let node = (Name::from(event.group()), event.node_id.clone());
        for reading in &event.measurements {
            if let Some(profile) = profiles.get_mut(&reading.name.to_lowercase()) {
                profile.add(&node, event.timestamp.or(event.received_at), reading.value);
            }
        }
    }
    Ok(profiles)
}

impl Profile {
    pub(super) fn add(&mut self, node: &(Name, Name), time: Option<Timestamp>, value: f64) {
        if is_suspect(value) {
            if self.suspects.len() < MAX_SUSPECTS && !self.suspects.contains(&value) {
                self.suspects.push(value);
            }
            return;
        }
        self.readings += 1;
        self.range =
            Some(self.range.map_or((value, value), |(least, most)| (least.min(value), most.max(value))));
        self.has_fractions |= value.fract() != 0.0;
        let previous = self.previous.replace(value);
        self.in_sequence += usize::from(previous.is_some_and(|previous| (value - previous).abs() == 1.0));
        if let Some(trail) = self.nodes.get_mut(node) {
            self.steps.add(trail, time, value);
        } else if self.nodes.len() < MAX_NODES {
            self.nodes.insert(node.clone(), Trail { time, last: value, earlier: None, has_fallen: false });
        }
    }
}

impl Steps {
    pub(super) fn falls(&self) -> usize {
        self.drops + self.dips
    }

    fn add(&mut self, trail: &mut Trail, time: Option<Timestamp>, value: f64) {
        let Trail { last, earlier, has_fallen, .. } = *trail;
        if let (Some(before), Some(now)) = (std::mem::replace(&mut trail.time, time), time) {
            self.days += (now - before) as f64 / 86_400_000.0;
        }
        self.all += 1;
        self.from_zero += usize::from(last == 0.0);
        if value == last {
            return;
        }
        self.rises += usize::from(value > last);
        self.rises_of_one += usize::from(value - last == 1.0);
        self.across_north += usize::from((value - last).abs() > 300.0 && value.min(last) > 0.0);

        let odd_size = earlier.map_or(0.0, |earlier| (last - earlier).abs());
        let ends_glitch = earlier.is_some_and(|earlier| value > earlier && value - earlier < odd_size / 10.0);
        let is_drop = |from: f64, to: f64| to < from / 2.0;
        trail.has_fallen = value < last && !ends_glitch;
        if value > last && !ends_glitch {
            self.greatest_rise = self.greatest_rise.max(value - last);
        }
        if trail.has_fallen {
            self.least_fall = Some(self.least_fall.unwrap_or(f64::MAX).min(last - value));
            *(if is_drop(last, value) { &mut self.drops } else { &mut self.dips }) += 1;
        } else if ends_glitch && has_fallen {
            let was_drop = earlier.is_some_and(|earlier| is_drop(earlier, last));
            *(if was_drop { &mut self.drops } else { &mut self.dips }) -= 1;
        }
        trail.earlier = Some(last);
        trail.last = value;
    }
}
