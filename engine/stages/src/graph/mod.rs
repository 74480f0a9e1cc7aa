//! Stages joined in memory. One stage is a graph too.
//!
//! A stage's input is *internal* if a stage of the graph writes it, and is then a queue of typed events. The other
//! inputs are the graph's own, which its caller fills from a log or a file. Each event from outside is taken through
//! every stage before the next, so the order of outputs doesn't depend on how the events were batched.

mod checkpoint;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use swale_crds::{Input, Kind, ResourceId, Stage, Topic};
use swale_events::{Name, Reason, Timestamp};

use crate::output::Topics;
use crate::task::Received;
use crate::{ClockGuard, Event, Output, Sink, Task};

/// [`push`](Self::push) it events, [`advance_watermark`](Self::advance_watermark) on inputs that are silent, and
/// [`step`](Self::step) it until it must wait.
pub struct Graph {
    /// Each comes after those that it reads.
    nodes: Vec<Node>,
    inputs: Vec<GraphInput>,
    /// The node that is at work.
    current: usize,
    /// What that node has just written.
    written: Output,
    steps: u64,
}

/// One partition of a topic that a stage reads from outside the graph.
pub struct GraphInput {
    pub topic: Topic,
    node: usize,
    queue: usize,
}

/// How much of a topic's events is read outside the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    None,
    /// All but the `readings` of results.
    Summaries,
    Everything,
}

/// What has become of one stage's events so far.
#[derive(Clone, Debug)]
pub struct StageCounts {
    pub id: ResourceId,
    /// On its first output.
    pub written: u64,
    pub rejected: BTreeMap<Reason, u64>,
    /// How often each of its inputs, by name, kept a key from getting a result.
    pub missing_inputs: BTreeMap<String, u64>,
    /// At the end of a replay: its task's [`Task::parted_nodes`].
    pub parted_nodes: Vec<[Name; 2]>,
}

struct Node {
    task: Task,
    guard: ClockGuard,
    queues: Vec<Queue>,
    /// For each of the stage's outputs.
    routes: Vec<Route>,
    counts: StageCounts,
}

struct Queue {
    topic: Topic,
    events: VecDeque<Received>,
    is_internal: bool,
    /// The node whose receive time is this queue's watermark.
    upstream: Option<usize>,
    /// Of an external queue: no event still to be pushed was received earlier.
    watermark: Option<Timestamp>,
    /// Whether this external queue has had its event for the present pass over the nodes.
    has_had_turn: bool,
}

struct Route {
    /// The nodes, and their queues, that read it.
    readers: Vec<(usize, usize)>,
    /// Those of its topics that are read outside.
    exported: Topics,
}

impl Graph {
    /// New stages on one partition, in the order of the plan.
    pub fn new(stages: &[Stage], interest: impl Fn(&Topic) -> Interest) -> Self {
        Self::of_tasks(stages.iter().map(|stage| (stage, Task::new(stage, stage.inputs.len()))), interest)
    }

    /// The graph's inputs are those of the tasks, in their order.
    pub fn of_tasks<'a>(
        tasks: impl IntoIterator<Item = (&'a Stage, Task)>,
        interest: impl Fn(&Topic) -> Interest,
    ) -> Self {
        let mut graph =
            Self { nodes: Vec::new(), inputs: Vec::new(), current: 0, written: Output::default(), steps: 0 };
        for (stage, mut task) in tasks {
            let route = |topics: &Topics| Route {
                readers: Vec::new(),
                exported: topics.iter().filter(|topic| interest(topic) > Interest::None).cloned().collect(),
            };
            let sender = task.sender();
            let routes = sender.routes.iter().map(route).collect();
            sender.lists_readings =
                sender.routes[0].iter().any(|topic| interest(topic) == Interest::Everything);
            let inputs = stage.inputs.iter().cycle().take(task.input_partitions()).enumerate();
            let queues = inputs.map(|(queue, input)| graph.connect(stage, &task, input, queue)).collect();
            let counts = StageCounts {
                id: stage.id.clone(),
                written: 0,
                rejected: BTreeMap::new(),
                missing_inputs: BTreeMap::new(),
                parted_nodes: Vec::new(),
            };
            graph.nodes.push(Node { task, guard: ClockGuard::default(), queues, routes, counts });
        }
        graph
    }

    /// Joins an input of the node that is about to be added to the nodes that write it.
    fn connect(&mut self, stage: &Stage, task: &Task, input: &Input, queue: usize) -> Queue {
        let reader = self.nodes.len();
        let is_upstream = |node: &Node| input.upstream.as_ref().is_some_and(|up| up.id == node.counts.id);
        let mut connected = Queue {
            topic: input.topic.clone(),
            events: VecDeque::new(),
            is_internal: false,
            upstream: self.nodes.iter().position(is_upstream),
            watermark: None,
            has_had_turn: false,
        };
        // A Sink has one input for a topic, whoever writes it.
        for writer in self.nodes.iter_mut().filter(|node| stage.id.kind == Kind::Sink || is_upstream(node)) {
            let sender = writer.task.sender();
            if let Some(route) = sender.routes.iter().position(|topics| topics.contains(&input.topic)) {
                writer.routes[route].readers.push((reader, queue));
                sender.lists_readings |= route == 0 && task.quotes_input();
                connected.is_internal = true;
            }
        }
        if !connected.is_internal {
            self.inputs.push(GraphInput { topic: input.topic.clone(), node: reader, queue });
        }
        connected
    }

    pub fn inputs(&self) -> &[GraphInput] {
        &self.inputs
    }

    /// Queues an event on an input. `timestamp` is its record's, and stands in for a `receivedAt` that can't be read.
    pub fn push(&mut self, input: usize, timestamp: Timestamp, event: Rc<Event>) {
        let GraphInput { node, queue, .. } = self.inputs[input];
        self.nodes[node].queues[queue].events.push_back(Received { timestamp, event });
    }

    /// Queues an event on every input that reads `topic`.
    pub fn push_to_topic(&mut self, topic: &str, timestamp: Timestamp, event: &Rc<Event>) {
        for input in self.inputs.iter().filter(|input| input.topic.as_str() == topic) {
            self.nodes[input.node].queues[input.queue].offer(timestamp, event);
        }
    }

    /// How many steps it has taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Whether it has dealt with every event pushed on an input. Any other is not in its saved state.
    pub fn has_consumed(&self, input: usize) -> bool {
        let GraphInput { node, queue, .. } = self.inputs[input];
        self.nodes[node].queues[queue].events.is_empty() && self.nodes[node].task.wants(queue)
    }

    /// Says that no event still to be pushed on an input was received before `time`.
    pub fn advance_watermark(&mut self, input: usize, time: Timestamp) {
        let GraphInput { node, queue, .. } = self.inputs[input];
        let queue = &mut self.nodes[node].queues[queue];
        queue.watermark = queue.watermark.max(Some(time));
    }

    /// Advances the watermark of every input that reads `topic`.
    pub fn advance_topic(&mut self, topic: &str, time: Timestamp) {
        for input in 0..self.inputs.len() {
            if self.inputs[input].topic.as_str() == topic {
                self.advance_watermark(input, time);
            }
        }
    }

    /// Says that nothing will come on any but these topics, as in a recording, which has no reports or overrides.
    pub fn close_inputs_except(&mut self, topics: &[&str]) {
        for input in 0..self.inputs.len() {
            if !topics.contains(&self.inputs[input].topic.as_str()) {
                self.advance_watermark(input, Timestamp::MAX);
            }
        }
    }

    /// Says that the input is a recording which ends at `time`: every window closes, and no silence follows.
    pub fn end_at(&mut self, time: Timestamp) {
        self.nodes.iter_mut().for_each(|node| node.task.end_at(time));
        (0..self.inputs.len()).for_each(|input| self.advance_watermark(input, Timestamp::MAX));
    }

    /// Has some stage deal with one event or timer. False when none can until the graph is given more.
    pub fn step(&mut self, output: &mut Output) -> bool {
        // The rest of this pass over the nodes, and a whole one, since a watermark gets through only from the first node on.
        for _ in self.current..2 * self.nodes.len() {
            let (before, rest) = self.nodes.split_at_mut(self.current);
            let Some(node) = rest.first_mut() else { break };
            if node.step(before, &mut self.written) {
                if !self.written.is_blank() {
                    self.deliver(self.current, output);
                }
                self.steps += 1;
                return true;
            }
            node.queues.iter_mut().for_each(|queue| queue.has_had_turn = false);
            self.current = if self.current + 1 == self.nodes.len() { 0 } else { self.current + 1 };
        }
        false
    }

    /// Hands what a node has just written to its readers.
    fn deliver(&mut self, writer: usize, output: &mut Output) {
        let (before, after) = self.nodes.split_at_mut(writer + 1);
        let node = &mut before[writer];
        for mut entry in self.written.entries.drain(..) {
            let Route { readers, exported } = &node.routes[entry.route];
            node.counts.written += u64::from(entry.route == 0);
            for (reader, queue) in readers {
                after[reader - writer - 1].queues[*queue].offer(entry.received_at, &entry.event);
            }
            if !exported.is_empty() {
                entry.topics = exported.clone();
                output.entries.push(entry);
            }
        }
        if self.written.is_blank() {
            return;
        }
        output.wants_job |= std::mem::take(&mut self.written.wants_job);
        output.discarded.append(&mut self.written.discarded);
        while let Some((reason, count)) = self.written.rejected.pop_first() {
            for counts in [&mut node.counts.rejected, &mut output.rejected] {
                *counts.entry(reason).or_default() += count;
            }
        }
        while let Some((input, count)) = self.written.missing.pop_first() {
            *node.counts.missing_inputs.entry(input.1.clone()).or_default() += count;
            *output.missing.entry(input).or_default() += count;
        }
    }

    /// Takes receive time back if a clock that was far ahead has been corrected, and says whether it has.
    /// `upstream` gives the latest watermark of whoever writes an input, where that is known.
    pub fn check_clock(
        &mut self,
        now: Timestamp,
        upstream: impl Fn(usize) -> Option<Timestamp>,
        output: &mut Output,
    ) -> bool {
        let mut has_rewound = false;
        for index in 0..self.nodes.len() {
            let external = self.inputs.iter().enumerate().filter(|(_, input)| input.node == index);
            let (before, rest) = self.nodes.split_at_mut(index);
            let Node { task, guard, queues, counts, .. } = &mut rest[0];
            let internal = queues.iter().filter_map(|queue| queue.upstream);
            let watermarks = internal.map(|node| Some(before[node].task.receive_time()));
            let watermarks = watermarks.chain(external.map(|(input, _)| upstream(input)));
            task.set_wall_clock(now);
            has_rewound |= match counts.id.kind {
                Kind::Ingestion | Kind::Schedule => guard.check_wall_clock(task, now, &mut self.written),
                Kind::Actuator => ClockGuard::check_actuator(task, now, watermarks, &mut self.written),
                _ => ClockGuard::check_upstream(task, now, watermarks, &mut self.written),
            };
            // The operator's clock was far ahead when it chose the start time, and all would be discarded until then.
            if task.discards_before().is_far_ahead_of(now.max(task.receive_time())) {
                task.discard_before(now);
            }
            self.deliver(index, output);
        }
        has_rewound
    }

    /// Has the first stage write a dead letter about something that its runtime has found, such as lost input.
    pub fn reject(
        &mut self,
        reason: Reason,
        message: &str,
        original: &[u8],
        now: Timestamp,
        output: &mut Output,
    ) {
        self.nodes[0].task.reject(reason, message, original, now, &mut self.written);
        self.deliver(0, output);
    }

    /// Hands `act` its first stage, if that is a Sink, with where that writes.
    pub fn with_sink(&mut self, output: &mut Output, act: impl FnOnce(&mut Sink, &mut Output)) {
        let Some(sink) = self.nodes.first_mut().and_then(|node| node.task.as_sink()) else { return };
        act(sink, &mut self.written);
        self.steps += u64::from(!self.written.is_empty() || !self.written.rejected.is_empty());
        self.deliver(0, output);
    }

    /// No output still to come has an earlier `receivedAt`.
    pub fn watermark(&self) -> Timestamp {
        let times = self.nodes.iter().filter(|node| node.counts.id.kind != Kind::Sink);
        times.map(|node| node.task.receive_time()).min().unwrap_or(Timestamp::MIN)
    }

    pub fn counts(&self) -> impl Iterator<Item = &StageCounts> {
        self.nodes.iter().map(|node| &node.counts)
    }

    pub fn state_entries(&mut self) -> usize {
        self.nodes.iter_mut().map(|node| node.task.state_entries()).sum()
    }

    /// How many events wait for a stage on one of its inputs.
    pub fn waiting(&self, stage: usize, input: usize) -> usize {
        let Node { task, queues, .. } = &self.nodes[stage];
        queues[input].events.len() + usize::from(!task.wants(input))
    }

    pub fn task(&self, stage: usize) -> &Task {
        &self.nodes[stage].task
    }

    pub fn task_mut(&mut self, stage: usize) -> &mut Task {
        &mut self.nodes[stage].task
    }

    pub fn clock_guard(&mut self, stage: usize) -> &mut ClockGuard {
        &mut self.nodes[stage].guard
    }
}

impl Queue {
    fn offer(&mut self, timestamp: Timestamp, event: &Rc<Event>) {
        self.events.push_back(Received { timestamp, event: event.clone() });
    }
}

impl Node {
    /// Gives the task an event or a watermark for each queue that it waits on, and one step. `before` are the nodes
    /// before this one, which have done all that they can.
    fn step(&mut self, before: &[Self], output: &mut Output) -> bool {
        let mut has_offered = false;
        for (number, queue) in self.queues.iter_mut().enumerate() {
            if queue.events.is_empty() {
                let upstream = queue.upstream.map(|node| before[node].task.receive_time());
                // A Sink's topic that all stages write to is complete as far as they all are.
                let upstream = upstream.or_else(|| {
                    (queue.is_internal && queue.upstream.is_none()).then_some(())?;
                    before
                        .iter()
                        .filter(|node| node.counts.id.kind != Kind::Sink)
                        .map(|node| node.task.receive_time())
                        .min()
                });
                if let Some(time) = upstream.or_else(|| queue.watermark.take()) {
                    self.task.advance_watermark(number, time);
                }
            } else if !queue.has_had_turn
                && self.task.wants(number)
                && let Some(Received { timestamp, event }) = queue.events.pop_front()
            {
                self.task.offer(number, timestamp, event, output);
                (has_offered, queue.has_had_turn) = (true, !queue.is_internal);
            }
        }
        self.task.step(output) || has_offered
    }
}
