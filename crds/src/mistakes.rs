//! A plan's problems as a person needs them: each cause once, with what else it stops.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::input::in_words;
use crate::{Cause, Planned, Problem, ResourceId};

const MAX_NAMED: usize = 3;

/// One thing to mend.
#[derive(Debug)]
pub struct Mistake<'a> {
    pub id: &'a ResourceId,
    pub problem: &'a Problem,
    /// The other resources that lack the same quantity or source.
    others: BTreeSet<&'a ResourceId>,
    /// How many resources can't run only because this one, or one of the others, can't.
    stopped: usize,
}

/// Empty only if every resource can run.
pub fn mistakes(plan: &[Planned]) -> Vec<Mistake<'_>> {
    let all = || {
        plan.iter().flat_map(|one| {
            one.outcome.as_ref().err().into_iter().flatten().map(|problem| (&one.id, problem))
        })
    };
    let mut mistakes: Vec<Mistake<'_>> = Vec::new();
    let mut by_lack = BTreeMap::new();
    let mut first_of = BTreeMap::new();
    for (id, problem) in all().filter(|(_, problem)| problem.waits_for.is_none()) {
        let place = match problem.cause {
            Cause::QuantityMissing | Cause::SourceMissing => {
                *by_lack.entry(&problem.message).or_insert(mistakes.len())
            }
            _ => mistakes.len(),
        };
        first_of.entry(id).or_insert(place);
        match mistakes.get_mut(place) {
            Some(same) => same.others.extend((same.id != id).then_some(id)),
            None => mistakes.push(Mistake { id, problem, others: BTreeSet::new(), stopped: 0 }),
        }
    }
    let mut counted = BTreeSet::new();
    for (id, problem) in all() {
        let Some(awaited) = &problem.waits_for else { continue };
        match first_of.get(awaited) {
            Some(place) => mistakes[*place].stopped += usize::from(counted.insert((*place, id))),
            None => mistakes.push(Mistake { id, problem, others: BTreeSet::new(), stopped: 0 }),
        }
    }
    mistakes
}

impl fmt::Display for Mistake<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.problem)?;
        if !self.others.is_empty() {
            let named = self.others.iter().take(MAX_NAMED).map(|id| id.to_string());
            let rest =
                (self.others.len() > MAX_NAMED).then(|| format!("{} more", self.others.len() - MAX_NAMED));
            write!(f, " (the same in {})", in_words(named.chain(rest)))?;
        }
        match self.stopped {
            0 => Ok(()),
            1 => write!(f, " (1 other resource waits for this)"),
            count => write!(f, " ({count} other resources wait for this)"),
        }
    }
}
