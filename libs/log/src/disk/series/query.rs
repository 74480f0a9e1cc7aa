//! From the series and the tails to a chart.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use rusqlite::{Connection, params};
use serde_bytes::ByteBuf;
use swale_events::{Name, Timestamp, topics};

use super::fresh::{Fresh, Key, Kind, Origin};
use super::line::Line;
use super::subject_of;
use crate::LogError;
use crate::disk::contents::{Catalogue, Computation};
use crate::disk::database::decode;
use crate::disk::store::read_document;
use crate::disk::{Batch, Content, DiskError, DiskLog};
use crate::history::{History, Series, SeriesQuery, Subject};

/// A chart shows the results from before so many edits.
const MAX_FORMER: usize = 16;

/// A copy of a topic's tail.
struct Tail {
    content: Content,
    writers: Vec<Name>,
    records: Batch,
}

/// The series that make up a chart, each as its kind and subject.
struct Sources {
    values: (Kind, Name),
    gaps: Vec<(Kind, Name)>,
    /// The latest first.
    former: Vec<(Kind, Name)>,
    /// By topic.
    tails: BTreeMap<Name, Tail>,
}

impl DiskLog {
    fn sources(&self, subject: Subject<'_>) -> Sources {
        let shared = self.lock();
        let catalogue = &shared.contents.catalogue;
        let mut tails = BTreeMap::new();
        let mut copy_tail = |name: &str, content| {
            let topic = catalogue.topics.get(name);
            let tail = tails.entry(Name::from(name)).or_insert_with(|| Tail {
                content,
                writers: topic.map(|topic| topic.writers.clone()).unwrap_or_default(),
                records: topic.map(|topic| topic.tail.clone()).unwrap_or_default(),
            });
            tail.writers.clone()
        };
        match subject {
            Subject::Quantity(name) => {
                copy_tail(topics::MEASUREMENTS, Content::Measurements);
                Sources { values: (Kind::Readings, name.into()), gaps: Vec::new(), former: Vec::new(), tails }
            }
            Subject::ControllerInput { topic, input } => {
                copy_tail(topic, Content::Results);
                let values = (Kind::Results, input.subject(topic));
                Sources { values, gaps: Vec::new(), former: Vec::new(), tails }
            }
            Subject::Results { resource, topic, microservice_id } => {
                copy_tail(topics::NOTICES, Content::Notices);
                let present = subject_of(topic, &copy_tail(topic, Content::Results), microservice_id);
                let mut former = Vec::new();
                let computations = catalogue.computations.get(resource).into_iter().flatten();
                for Computation { topic, microservice_id } in computations.rev().take(MAX_FORMER + 1) {
                    let subject = subject_of(topic, &copy_tail(topic, Content::Results), microservice_id);
                    if subject != present {
                        former.push((Kind::Results, subject));
                    }
                }
                let gaps = vec![(Kind::Gaps, microservice_id.into()), (Kind::Gaps, present.clone())];
                Sources { values: (Kind::Results, present), gaps, former, tails }
            }
        }
    }
}

impl History for DiskLog {
    fn series(&self, query: &SeriesQuery<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, LogError> {
        // The tails are copied first, so a checkpoint in between can only have stored some of them.
        let sources = self.sources(query.subject);
        Ok(self.with_connection(|connection| answer(connection, &sources, query, each))?)
    }

    fn earliest(&self) -> Result<Option<Timestamp>, LogError> {
        let select = "SELECT min(earliest) FROM series";
        let stored: Option<i64> =
            self.with_connection(|connection| Ok(connection.query_row(select, [], |row| row.get(0))?))?;
        let of_tail = || {
            let tail = self.tail(topics::MEASUREMENTS);
            let origin = Origin { topic: topics::MEASUREMENTS, content: Content::Measurements, writers: &[] };
            Fresh::of(origin, tail.records(), |_| true).values().map(|fresh| fresh.times.0).min()
        };
        Ok(stored.or_else(of_tail).map(Timestamp))
    }

    fn last_measurements(&self, since: Timestamp) -> Result<Vec<Vec<u8>>, LogError> {
        let recent: Vec<Vec<ByteBuf>> = self.with_connection(|connection| {
            let mut select =
                connection.prepare("SELECT recent FROM series WHERE kind = 0 AND latest >= ?")?;
            select.query_and_then([since.0], |row| decode(row, 0))?.collect()
        })?;
        Ok(recent.into_iter().flatten().map(ByteBuf::into_vec).collect())
    }
}

fn answer(
    connection: &Connection,
    sources: &Sources,
    query: &SeriesQuery<'_>,
    each: &mut dyn FnMut(Series),
) -> Result<usize, DiskError> {
    let present = |name: &Name| Some(name.clone()).filter(|name| !name.is_empty());
    let start_of = |group: &Name, node: &Name| (query.start_of)(&(present(group), present(node)));
    let all = || [&sources.values].into_iter().chain(&sources.gaps).chain(&sources.former);

    let catalogue: Catalogue = read_document(connection, "log")?;
    let mut fresh = HashMap::default();
    for (topic, Tail { content, writers, records }) in &sources.tails {
        let stored_until = catalogue.topics.get(topic).map_or(0, |topic| topic.tail.offsets().end);
        let is_wanted = |key: &Key| {
            all().any(|(_, subject)| key.subject == subject) && start_of(&key.group, &key.node).is_some()
        };
        let origin = Origin { topic, content: *content, writers };
        fresh.extend(Fresh::of(origin, records.records_from(stored_until), is_wanted));
    }

    let mut keys = BTreeSet::from_iter(fresh.keys().map(|key| (key.group.clone(), key.node.clone())));
    let mut select = connection.prepare_cached(
        "SELECT node_group, node FROM series WHERE kind = ? AND subject = ? AND latest >= ?",
    )?;
    for (kind, subject) in all() {
        let mut rows = select.query(params![*kind as u8, &**subject, query.from.0])?;
        while let Some(row) = rows.next()? {
            let (group, node) = (row.get::<_, String>(0)?.into(), row.get::<_, String>(1)?.into());
            keys.extend(start_of(&group, &node).map(|_| (group, node)));
        }
    }

    let none = Fresh::default();
    for (group, node) in keys.iter().take(query.max_series) {
        let times = start_of(group, node).unwrap_or(query.from)..query.to;
        let line = |(kind, subject): &(Kind, Name)| {
            let key = Key { kind: *kind, subject: subject.clone(), group: group.clone(), node: node.clone() };
            Line::find(connection, &key, fresh.get(&key).unwrap_or(&none))
        };
        let values = line(&sources.values)?;
        let mut series = Series {
            group: present(group),
            node: present(node),
            unit: values.unit(),
            summaries: values.in_steps(&times, query.step)?,
            ..Series::default()
        };
        for gaps in &sources.gaps {
            series.gaps.extend(line(gaps)?.gaps_in(&values, &times, query.step)?);
        }
        series.gaps.sort_unstable();
        series.gaps.dedup_by_key(|gap| gap.0.div_euclid(query.step));
        for former in &sources.former {
            let former = line(former)?;
            series.fill_holes(former.in_steps(&times, query.step)?, &times, query.step);
            series.unit = series.unit.or(former.unit());
        }
        each(series);
    }
    Ok(keys.len())
}
