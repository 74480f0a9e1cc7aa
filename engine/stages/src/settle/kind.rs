//! What a kind must say of itself, for its outputs to be computed again.

use swale_events::{Measurement, Timestamp, Window};

use super::readings::Revises;
use super::rerun::Rerun;
use crate::key::Key;
use crate::state::Entries;
use crate::task::{Clock, Context};

/// A *value* is a reading or a result on one of the stage's inputs. All spans are of event time.
pub(crate) trait Settles {
    fn outputs(&self) -> Outputs;

    /// For a kind that passes readings on: its job, which takes the place of a rerun.
    fn reviser(&self) -> Option<Box<dyn Revises>> {
        None
    }

    /// None for a value that the stage doesn't read, whatever its quality and revision.
    fn place(&self, input: usize, value: &Measurement) -> Option<Placed>;

    /// The neighbours whose part in the outputs a value can change, however far away they are.
    fn influence(&self) -> Margins {
        Margins::default()
    }

    /// The timestamps of the outputs that some values can change.
    fn affected(&self, values: Window) -> Window;

    /// The timestamps of the values that go into some outputs.
    fn needed(&self, outputs: Window) -> Window;

    /// The further values without which a new stage would judge the needed ones otherwise.
    fn warm_up(&self) -> Margins {
        Margins::default()
    }

    /// The values from before those that still count, however long before.
    fn recalled(&self) -> Vec<Recalled> {
        Vec::new()
    }

    /// Whether it gives nothing for a time at which a Schedule has no value.
    fn needs_a_schedule(&self) -> bool {
        false
    }

    /// For a [`Margin`] that names a `variable`: whether a value on that input is one of it for this key.
    fn counts_for(&self, _variable: usize, _key: &Key, _input: usize, _value: &Measurement) -> bool {
        true
    }

    /// For [`Margin::Episode`]: whether an alert that is firing would go on through this value.
    fn is_in_episode(&self, _value: &Measurement) -> bool {
        false
    }

    /// Whether the live stage, at this [frontier](Standing::frontier), takes a late value of this `time` into its state.
    fn joins_open_window(&self, _time: Timestamp, _frontier: Timestamp) -> bool {
        false
    }

    /// Whether each result takes in all values since a distant start, so that a rerun is worth keeping for the next job.
    fn is_cumulative(&self) -> bool {
        false
    }

    /// Whether each result depends on which values the one before it has used.
    fn pairs_in_turn(&self) -> bool {
        false
    }

    /// For a rerun that [pairs in turn](Self::pairs_in_turn): a result is known to have used the key's present values.
    fn use_up(&mut self, _key: &Key) {}

    /// How far the live stage has got with a key.
    fn standing(&self, key: &Key, clock: Clock, now: Timestamp) -> Standing;

    /// Marks some of `owner`'s values as stale, which the live stage may never have seen.
    fn revise(&mut self, owner: &Key, values: Window, context: &mut Context<'_>);

    /// A correction with this timestamp goes out, so no first result must follow it there.
    fn note_correction(&mut self, _key: &Key, _timestamp: Timestamp) {}

    /// Takes over the key's state from a rerun that has had all its values, so that the next first output is right.
    fn adopt(&mut self, _key: &Key, _rerun: &mut Rerun, _context: &mut Context<'_>) {}
}

/// What a stage writes, which decides how a rerun's outputs are compared with those on record.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outputs {
    Results,
    /// A Firing and then a Resolved.
    Episodes,
    /// An Occurred for each of some values.
    Occurrences,
    /// An Occurred for some values together, from its `since`. No two overlap.
    Matches,
}

/// Whose a value is, and when.
pub(crate) struct Placed {
    /// A key, or a coarser one if the value serves every key that this covers.
    pub(crate) owner: Key,
    pub(crate) time: Timestamp,
    /// How many milliseconds after its timestamp it reaches the stage when nothing is late.
    pub(crate) lag: i64,
}

/// So many of the last values of one of a join's variables, which come on that `input`.
pub(crate) struct Recalled {
    pub(crate) variable: usize,
    pub(crate) input: usize,
    pub(crate) count: usize,
}

#[derive(Default)]
pub(crate) struct Margins {
    pub(crate) before: Vec<Margin>,
    pub(crate) after: Vec<Margin>,
}

/// How far a span reaches out over a key's values.
#[derive(Clone, Copy)]
pub(crate) enum Margin {
    /// Over so many of one of a join's variables, or of any.
    Values { variable: Option<usize>, count: usize },
    /// Up to a pause of so many milliseconds.
    Pause(i64),
    /// Up to a value that is [part of no episode](Settles::is_in_episode).
    Episode,
}

impl Margin {
    pub(crate) fn values(count: usize) -> Self {
        Self::Values { variable: None, count }
    }
}

pub(crate) struct Standing {
    /// The live stage gives no more first outputs up to this timestamp, so only those can be corrected.
    pub(crate) frontier: Timestamp,
    /// Its outputs after the frontier and before this timestamp gain nothing from an adoption, and are compared later.
    pub(crate) unmended_until: Timestamp,
    /// Of an alert that is firing: its `since`, and the state with which a rerun that starts later is firing too.
    pub(crate) firing: Option<(Timestamp, Entries)>,
}

impl Standing {
    pub(crate) fn at(frontier: Timestamp) -> Self {
        Self { frontier, unmended_until: Timestamp::MIN, firing: None }
    }
}
