//! Runs one rule by itself over past values.

use swale_crds::{Stage, Topic};
use swale_events::{Alert, Measurement, Timestamp};

use crate::event::FromEvent;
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
    let mut latest = Timestamp::MIN;
    for (count, (input, value)) in (1_usize..).zip(values) {
        latest = value.received_at;
        graph.push(input, latest, Event::from_measurement(value));
        if count.is_multiple_of(BATCH_VALUES) {
            (0..rule.inputs.len()).for_each(|input| graph.advance_watermark(input, latest));
            step_all(&mut graph);
        }
    }
    graph.end_at(end.max(latest));
    step_all(&mut graph);
}
