//! Joins a task's members to each other and to Kafka: records pass downstream, and requests for watermarks upstream.

use std::collections::BTreeMap;

use swale_crds::sink::Destination;
use swale_crds::{Input, Stage, Upstream};
use swale_events::Timestamp;
use swale_stages::Graph;

use super::context::TaskContext;
use super::feeds::{Feeds, Filler};
use super::member::{Member, Route};
use super::scanner::Scanners;
use super::upstream::Watched;
use crate::error::Failure;

/// Gives the members new routes, numbered in their order, and new feeds. Call it between two commits.
pub(crate) fn connect(
    context: &TaskContext,
    members: &mut [Member],
    scanners: &Scanners<'_>,
    is_backlog: bool,
) -> Result<Feeds, Failure> {
    let mut numbers = 0..;
    for Member { resource, outputs, .. } in members.iter_mut() {
        let topics = resource.stage.output_topics().into_iter().cloned();
        *outputs =
            topics.zip(&mut numbers).map(|(topic, number)| Route { topic, number, feed: None }).collect();
    }

    // The inputs that share a leading feed, by its topic, its partition, and the member that fills it, if one does.
    let mut readers = BTreeMap::<_, Vec<_>>::new();
    for (nth, member) in members.iter().enumerate() {
        for (number, (input, planned)) in
            member.inputs.iter().zip(member.stage().inputs.iter().cycle()).enumerate()
        {
            let upstream = upstream_of(member.stage(), planned);
            let writer = members[..nth].iter().position(|writer| {
                upstream.is_some_and(|upstream| upstream.group == writer.stage().group)
                    && writer.outputs.iter().any(|route| route.topic == input.topic)
            });
            let watched = writer
                .is_none()
                .then(|| Watched::new(&context.engine, &input.topic, upstream))
                .transpose()?;
            readers
                .entry((input.topic.clone(), input.partition, writer))
                .or_default()
                .push((nth, number, watched));
        }
    }

    let mut feeds = Feeds::new(&context.engine);
    for ((topic, partition, writer), readers) in readers {
        let feed = match writer {
            Some(writer) => {
                let end = scanners.uncommitted.extent(&topic, partition)?.end;
                let feed = feeds.add_written((&topic, partition), end, writer)?;
                // A single task reads every partition, and writes only its own.
                let is_feeding = |route: &&mut Route| route.topic == topic && partition == context.task;
                members[writer]
                    .outputs
                    .iter_mut()
                    .filter(is_feeding)
                    .for_each(|route| route.feed = Some(feed));
                feed
            }
            None => {
                let offsets =
                    readers.iter().filter_map(|(nth, number, _)| members[*nth].inputs[*number].next.offset());
                feeds.add_fetched((&topic, partition), offsets.max().unwrap_or_default(), is_backlog)?
            }
        };
        for (nth, number, watched) in readers {
            members[nth].inputs[number].connect(feed, watched);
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
pub(crate) fn request_watermarks(members: &[Member], graphs: &[Graph], feeds: &Feeds) {
    let (now, mut awaited) = (Timestamp::now(), vec![Timestamp::MAX; graphs.len()]);
    for (nth, (member, graph)) in members.iter().zip(graphs).enumerate().rev() {
        let own = [graph.task(0).awaited(), member.resource.requested.first_after(graph.watermark())];
        let time = own.into_iter().flatten().fold(awaited[nth], Timestamp::min);
        let silent =
            member.inputs.iter().enumerate().filter(|(number, _)| time <= now && graph.has_consumed(*number));
        for (_, input) in silent {
            match (&input.watched, &feeds.leading[input.feed].filler) {
                (Some(watched), _) => watched.wait_for(input.partition, time),
                (None, &Filler::Member(writer, watermark, _)) if watermark < time => {
                    awaited[writer] = awaited[writer].min(time);
                }
                (None, _) => {}
            }
        }
    }
}
