//! The jobs of the stages that pass readings on, and so have nothing to compute but which corrections to write.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use swale_crds::Stage;
use swale_events::{Measurement, Timestamp, Window};

use super::archive::{Chunks, Reader, Source};
use super::job::Action;
use super::kind::{Outputs, Placed, Settles, Standing};
use super::marks::Stale;
use crate::key::Key;
use crate::task::{Clock, Context};

pub(crate) trait PassesReadings {
    fn reviser(&self) -> Box<dyn Revises>;
}

/// Each output stands for one reading, so nothing is placed in a rerun, and no span is widened.
impl<Kind: PassesReadings> Settles for Kind {
    fn outputs(&self) -> Outputs {
        Outputs::Results
    }

    fn reviser(&self) -> Option<Box<dyn Revises>> {
        Some(PassesReadings::reviser(self))
    }

    fn place(&self, _: usize, _: &Measurement) -> Option<Placed> {
        None
    }

    fn affected(&self, values: Window) -> Window {
        values
    }

    fn needed(&self, outputs: Window) -> Window {
        outputs
    }

    fn standing(&self, _: &Key, _: Clock, now: Timestamp) -> Standing {
        Standing::at(now)
    }

    fn revise(&mut self, owner: &Key, values: Window, context: &mut Context<'_>) {
        context.mark(owner, values, Timestamp::MIN);
    }
}

/// What such a stage gives to a job.
pub(crate) trait Revises: Send {
    /// Goes over one chunk of the `piece`.
    fn revise(&self, piece: &mut Piece<'_>, reader: &mut Reader<'_>) -> io::Result<()>;
}

/// One job's share of the work.
pub(crate) struct Piece<'a> {
    pub(crate) stage: &'a Stage,
    /// The stage goes on meanwhile, so its topic may have later readings than its input.
    pub(crate) now: Timestamp,
    pub(crate) stale: &'a BTreeMap<Key, Stale>,
    /// Of the stage's own topic and its input, over all that is stale.
    pub(crate) chunks: Chunks,
    pub(crate) corrections: Vec<Measurement>,
    /// The messages of dead letters, about readings that can't be corrected.
    pub(crate) losses: Vec<(Key, String)>,
}

pub(super) fn revise(
    reviser: &dyn Revises,
    stale: &BTreeMap<Key, Stale>,
    (stage, now): (&Stage, Timestamp),
    reader: &mut Reader<'_>,
) -> io::Result<VecDeque<Action>> {
    let span = stale.values().map(|stale| stale.values).fold(Window::NEVER, Window::union);
    let chunks = Chunks::over(vec![Source::Output, Source::Input(0)], span);
    let mut piece = Piece { stage, now, stale, chunks, corrections: Vec::new(), losses: Vec::new() };
    reviser.revise(&mut piece, reader)?;
    let mut actions = VecDeque::from_iter(piece.corrections.into_iter().map(Box::new).map(Action::PassOn));
    actions.extend(piece.losses.into_iter().map(|(key, message)| Action::Tell(key, message)));
    for (key, stale) in stale {
        let values = stale.values.intersection(piece.chunks.rest);
        if !values.is_empty() {
            actions.push_back(Action::Leave(key.clone(), Stale { values, is_new: false, ..*stale }, None));
        }
    }
    Ok(actions)
}

/// What a topic has of one node and quantity at one timestamp.
#[derive(Default)]
pub(crate) struct Versions {
    /// The readings as they first came, in order.
    pub(crate) originals: Vec<Measurement>,
    /// Those of the highest revision.
    pub(crate) corrections: Vec<Measurement>,
    /// How many of the originals those replace.
    pub(crate) replaced: usize,
}

impl Versions {
    /// In the order of the topic.
    pub(crate) fn add(&mut self, reading: Measurement) {
        let (revision, highest) = (reading.revision.unwrap_or(0), self.revision());
        if revision == 0 {
            return self.originals.push(reading);
        }
        if revision > highest {
            (self.corrections, self.replaced) = (Vec::new(), self.originals.len());
        }
        if revision >= highest {
            self.corrections.push(reading);
        }
    }

    fn revision(&self) -> u32 {
        self.corrections.first().and_then(|correction| correction.revision).unwrap_or(0)
    }

    /// The corrections after which the `wanted` readings are the ones that count. None if they already are.
    pub(crate) fn correct_to(&self, wanted: Vec<Measurement>) -> Vec<Measurement> {
        let standing = counting(self.corrections.iter().chain(&self.originals[self.replaced..]));
        let mut good = counting(wanted.iter());
        if good.len() == standing.len()
            && good.iter().all(|one| standing.iter().any(|other| is_same(one, other)))
        {
            return Vec::new();
        }
        // One that isn't good withdraws them all.
        if good.is_empty() {
            good.extend(wanted.first());
        }
        let revision = Some(self.revision().saturating_add(1));
        good.into_iter().map(|reading| Measurement { revision, ..reading.clone() }).collect()
    }
}

fn is_same(one: &Measurement, other: &Measurement) -> bool {
    one.value == other.value && one.unit == other.unit
}

/// The good readings, without their repeats.
pub(crate) fn counting<'a>(readings: impl Iterator<Item = &'a Measurement>) -> Vec<&'a Measurement> {
    let mut kept = Vec::<&Measurement>::new();
    for reading in readings.filter(|reading| reading.quality.is_good()) {
        let can_repeat = !reading.is_correction() && reading.timestamp < reading.received_at;
        if !can_repeat || !kept.iter().any(|earlier| is_same(earlier, reading)) {
            kept.push(reading);
        }
    }
    kept
}
