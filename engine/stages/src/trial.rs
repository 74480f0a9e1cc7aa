//! Runs one rule by itself over past values.

use foldhash::HashSet;
use swale_crds::{Parameters, Stage, Topic};
use swale_events::{Alert, Measurement, Timestamp};

use crate::event::FromEvent;
use crate::key::Key;
use crate::rules::Threshold;
use crate::settle::{Placed, Settles};
use crate::{Event, Graph, Interest, Output};

/// So many values go into the graph at once.
const BATCH_VALUES: usize = 64;

/// Hands `take` the alerts that a new `rule` gives for the `values`, as in a recording that ends at `end`.
///
/// Each value comes with the number of its input. They must be in order of `receivedAt`, and none may be late or a correction.
pub fn replay_rule(
    rule: &Stage,
    values: &mut dyn Iterator<Item = (usize, Measurement)>,
    end: Timestamp,
    take: &mut dyn FnMut(&Alert),
) {
    let interest =
        |topic: &Topic| if *topic == rule.routes[0][0] { Interest::Everything } else { Interest::None };
    let mut graph = Graph::new(std::slice::from_ref(rule), interest);
    let mut output = Output::default();
    let mut step_all = |graph: &mut Graph| {
        while graph.step(&mut output) {
            if !output.is_blank() {
                output
                    .records()
                    .filter_map(|record| Alert::from_event(record.event).ok())
                    .for_each(&mut *take);
                output.clear();
            }
        }
    };
    let mut sieve = Sieve::of(rule);
    let (mut latest, mut pushed) = (Timestamp::MIN, 0_usize);
    for (input, value) in values {
        latest = value.received_at;
        if sieve.as_mut().is_some_and(|sieve| !sieve.passes(&value)) {
            continue;
        }
        graph.push(input, latest, Event::from_measurement(value));
        pushed += 1;
        if pushed.is_multiple_of(BATCH_VALUES) {
            (0..rule.inputs.len()).for_each(|input| graph.advance_watermark(input, latest));
            step_all(&mut graph);
        }
    }
    graph.end_at(end.max(latest));
    step_all(&mut graph);
}

/// Spares a Threshold with limits the values that change nothing, which are most. After one value that is back within
/// the limits and the hysteresis, a key is neither firing nor about to, and stays so at each further such value.
struct Sieve {
    /// It is only asked what it makes of a value.
    threshold: Threshold,
    /// The keys whose last value was beyond a limit, or within the hysteresis.
    troubled: HashSet<Key>,
}

impl Sieve {
    /// None for a rule that keeps its values, as one with a condition does, and one behind a Schedule.
    fn of(rule: &Stage) -> Option<Self> {
        let Parameters::Threshold(given) = &rule.parameters else { return None };
        let keeps_values = given.condition.is_some() || given.rule.flow.is_lasting;
        (!keeps_values).then(|| Self { threshold: Threshold::new(given, rule), troubled: HashSet::default() })
    }

    fn passes(&mut self, value: &Measurement) -> bool {
        let is_troubled = self.threshold.is_in_episode(value);
        if !is_troubled && self.troubled.is_empty() {
            return false;
        }
        let Some(Placed { owner, .. }) = self.threshold.place(0, value) else { return false };
        if is_troubled {
            self.troubled.insert(owner);
            return true;
        }
        self.troubled.remove(&owner)
    }
}
