//! Keeps the past that a resource with `startFrom: Earliest` computes from paging anybody.
//!
//! A Sink holds the alerts of such a past until it has read all of it, since its end may resolve them.

use swale_crds::Stage;
use swale_events::Timestamp;
use swale_log::{Source, Watch};
use swale_stages::{Graph, Pasts};

use super::feed::Address;
use super::inputs::InputPartition;
use crate::environment::Environment;
use crate::error::Failure;
use crate::restore::Position;

#[derive(Default)]
pub(super) struct PastWatch {
    pasts: Pasts,
    /// For each past and each input that the Sink has yet to read to that past's end: the input's index, how far the
    /// past's resource has written there, and when the past ends.
    unread: Vec<(usize, Box<dyn Watch>, Timestamp)>,
}

impl PastWatch {
    /// For any stage but a Sink that notifies, it watches nothing.
    pub(super) fn new(
        environment: &Environment,
        stage: &Stage,
        position: &Position,
        inputs: &[InputPartition],
        graph: &mut Graph,
    ) -> Result<Self, Failure> {
        let mut watch = Self::default();
        if !stage.parameters.sink().is_some_and(|sink| sink.destination.notifies()) {
            return Ok(watch);
        }
        let own = position
            .start_time
            .filter(|_| position.discard_before.is_none())
            .map(|end| (&stage.id, None, end));
        let others = stage.pasts.iter().map(|past| {
            (&past.source.id, Some(Source { group: &past.source.group, topic: &past.source.topic }), past.end)
        });
        let now = environment.clock.now();
        // An end that is far ahead came from a wrong clock, and would hold every alarm until then.
        for (id, source, end) in others.chain(own).filter(|(.., end)| !end.is_far_ahead_of(now)) {
            watch.pasts.ends.insert(id.to_string(), end);
            for (number, input) in inputs.iter().enumerate() {
                watch.unread.push((
                    number,
                    environment.log.watch(&input.topic, source, environment.clock.waker())?,
                    end,
                ));
            }
        }
        watch.tell(graph);
        Ok(watch)
    }

    pub(super) fn update(&mut self, inputs: &[InputPartition], graph: &mut Graph) {
        if self.unread.is_empty() {
            return;
        }
        self.unread.retain(|(number, watch, end)| {
            let input = &inputs[*number];
            let written = watch.end(input.partition).filter(|known| known.watermark >= Some(*end));
            !(graph.has_consumed(*number)
                && written.is_some_and(|known| input.next >= Address::Offset(known.end)))
        });
        self.tell(graph);
    }

    fn tell(&mut self, graph: &mut Graph) {
        self.pasts.is_unfinished = !self.unread.is_empty();
        if let Some(sink) = graph.task_mut(0).as_sink() {
            sink.set_pasts(&self.pasts);
        }
    }
}
