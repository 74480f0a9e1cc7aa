//! Joins a task's members to each other and to the log: records pass downstream, and requests for watermarks upstream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use swale_crds::sink::Destination;
use swale_crds::{Input, Stage, Upstream};
use swale_events::Timestamp;
use swale_log::{Isolation, Scanner, Source};

use super::feeds::{Feeds, Filler};
use super::member::{Member, Route};
use crate::environment::Environment;
use crate::error::Failure;
use crate::task::TaskContext;

/// Gives the members new routes, numbered in their order, and new feeds. Call it between two commits.
pub(super) fn connect(
    task: &TaskContext,
    members: &mut [Member],
    scanner: &dyn Scanner,
    is_backlog: bool,
) -> Result<Feeds, Failure> {
    let Environment { log, clock, .. } = &task.environment;
    let mut numbers = 0..;
    for Member { resource, outputs, .. } in members.iter_mut() {
        let topics = resource.stage.output_topics().into_iter().cloned();
        *outputs =
            topics.zip(&mut numbers).map(|(topic, number)| Route { topic, number, feed: None }).collect();
    }

    // The inputs that share a leading feed, by its topic, its partition, and the member that fills it, if one does.
    let mut readers = BTreeMap::<_, Vec<_>>::new();
    for (nth, member) in members.iter().enumerate() {
        let planned = member.stage().inputs.iter().cycle();
        for (number, (input, planned)) in member.inputs.iter().zip(planned).enumerate() {
            let upstream = upstream_of(member.stage(), planned);
            let writer = members[..nth].iter().position(|writer| {
                upstream.is_some_and(|upstream| upstream.group == writer.stage().group)
                    && writer.outputs.iter().any(|route| route.topic == input.topic)
            });
            let source = upstream.map(|upstream| Source { group: &upstream.group, topic: &upstream.topic });
            let watch =
                writer.is_none().then(|| log.watch(&input.topic, source, clock.waker())).transpose()?;
            readers
                .entry((input.topic.clone(), input.partition, writer))
                .or_default()
                .push((nth, number, watch));
        }
    }

    let mut feeds = Feeds::new(&task.environment, is_backlog);
    for ((topic, partition, writer), readers) in readers {
        let feed = match writer {
            Some(writer) => {
                let end = scanner.extent(&topic, partition, Isolation::Uncommitted)?.end;
                let feed = feeds.add_written(&topic, partition, end, &members[writer].resource)?;
                // A single task reads every partition, and writes only its own.
                for route in &mut members[writer].outputs {
                    if route.topic == topic && partition == task.number {
                        route.feed = Some(feed);
                    }
                }
                feed
            }
            None => {
                let offsets =
                    readers.iter().filter_map(|(nth, number, _)| members[*nth].inputs[*number].next.offset());
                feeds.add_fetched(&topic, partition, offsets.max().unwrap_or_default())?
            }
        };
        for (nth, number, watch) in readers {
            members[nth].inputs[number].connect(feed, watch);
        }
    }
    Ok(feeds)
}

/// The stage whose watermark counts. A Sink's alarms must go on while a source is stopped, so its watermark only
/// says how far it has read. A heartbeat is there to notice just that stop.
fn upstream_of<'a>(stage: &Stage, input: &'a Input) -> Option<&'a Upstream> {
    let destination = stage.parameters.sink().map(|sink| &sink.destination);
    input.upstream.as_ref().filter(|_| matches!(destination, None | Some(Destination::Heartbeat { .. })))
}

/// Passes the time that each member waits for, or that is requested of it, on to its sources once that time has come.
/// Says how soon to look again, if the log won't wake the task.
pub(super) fn request_watermarks(
    environment: &Environment,
    members: &[Member],
    feeds: &Feeds,
) -> Option<Duration> {
    let now = environment.clock.now();
    let mut awaited = vec![Timestamp::MAX; members.len()];
    let mut soonest = None;
    for (nth, member) in members.iter().enumerate().rev() {
        let graph = &member.graph;
        let requested = environment.log.requested(&member.stage().group, graph.watermark());
        let time =
            [graph.task(0).awaited(), requested].into_iter().flatten().fold(awaited[nth], Timestamp::min);
        if time > now {
            continue;
        }
        for (_, input) in member.inputs.iter().enumerate().filter(|(number, _)| graph.has_consumed(*number)) {
            match (&input.watch, &feeds.leading[input.feed].filler) {
                (Some(watch), _) => {
                    soonest = soonest.into_iter().chain(watch.wait_for(input.partition, time)).min()
                }
                (None, Filler::Member { writer, watermark, .. }) if *watermark < time => {
                    if let Some(writer) =
                        members.iter().position(|member| Arc::ptr_eq(&member.resource, writer))
                    {
                        awaited[writer] = awaited[writer].min(time);
                    }
                }
                (None, _) => {}
            }
        }
    }
    soonest
}
