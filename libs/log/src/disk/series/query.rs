//! From the series and the tails to a chart.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use rusqlite::{Connection, params};
use serde_bytes::ByteBuf;
use swale_events::{Name, Timestamp, topics};

use super::fresh::{Fresh, Key, Kind};
use super::stored::{Stored, Summaries};
use super::{DAY, HOUR, start_of};
use crate::LogError;
use crate::disk::contents::Catalogue;
use crate::disk::database::decode;
use crate::disk::store::read_document;
use crate::disk::{Batch, Content, DiskError, DiskLog};
use crate::history::{History, Series, SeriesQuery, Subject, Summary};

/// Where the values of one kind and subject are.
struct Source<'a> {
    kind: Kind,
    subject: &'a str,
    topic: &'a str,
    content: Content,
    tail: Batch,
}

impl History for DiskLog {
    fn series(&self, query: &SeriesQuery<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, LogError> {
        let source =
            |kind, subject, topic, content| Source { kind, subject, topic, content, tail: self.tail(topic) };
        // The tails are copied first, so a checkpoint in between can only have stored some of them.
        let sources = match query.subject {
            Subject::Quantity(name) => {
                vec![source(Kind::Readings, name, topics::MEASUREMENTS, Content::Measurements)]
            }
            Subject::Results { topic, microservice_id } => vec![
                source(Kind::Results, topic, topic, Content::Results),
                source(Kind::Gaps, microservice_id, topics::NOTICES, Content::Notices),
            ],
        };
        Ok(self.with_connection(|connection| answer(connection, &sources, query, each))?)
    }

    fn earliest(&self) -> Result<Option<Timestamp>, LogError> {
        let select = "SELECT min(earliest) FROM series";
        let stored: Option<i64> =
            self.with_connection(|connection| Ok(connection.query_row(select, [], |row| row.get(0))?))?;
        let of_tail = || {
            let tail = self.tail(topics::MEASUREMENTS);
            Fresh::of("", Content::Measurements, tail.records(), |_| true)
                .values()
                .map(|fresh| fresh.times.0)
                .min()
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
    sources: &[Source<'_>],
    query: &SeriesQuery<'_>,
    each: &mut dyn FnMut(Series),
) -> Result<usize, DiskError> {
    let present = |name: &Name| Some(name.clone()).filter(|name| !name.is_empty());
    let start_of = |group: &Name, node: &Name| (query.start_of)(&(present(group), present(node)));
    let catalogue: Catalogue = read_document(connection, "log")?;
    let (mut fresh, mut keys) = (HashMap::default(), BTreeSet::<(Name, Name)>::new());
    for Source { kind, subject, topic, content, tail } in sources {
        let stored_until = catalogue.topics.get(*topic).map_or(0, |topic| topic.tail.offsets().end);
        let is_wanted = |key: &Key| key.subject == subject && start_of(&key.group, &key.node).is_some();
        fresh.extend(Fresh::of(topic, *content, tail.records_from(stored_until), is_wanted));
        let mut select = connection.prepare_cached(
            "SELECT node_group, node FROM series WHERE kind = ? AND subject = ? AND latest >= ?",
        )?;
        let mut rows = select.query(params![*kind as u8, subject, query.from.0])?;
        while let Some(row) = rows.next()? {
            let (group, node) = (row.get::<_, String>(0)?.into(), row.get::<_, String>(1)?.into());
            keys.extend(start_of(&group, &node).map(|_| (group, node)));
        }
    }
    keys.extend(fresh.keys().map(|key| (key.group.clone(), key.node.clone())));
    for (group, node) in keys.iter().take(query.max_series) {
        let from = start_of(group, node).unwrap_or(query.from);
        let mut series = Series { group: present(group), node: present(node), ..Series::default() };
        for source in sources {
            let key = Key {
                kind: source.kind,
                subject: source.subject.into(),
                group: group.clone(),
                node: node.clone(),
            };
            let (stored, none) = (Stored::find(connection, &key)?, Fresh::default());
            let fresh = fresh.get(&key).unwrap_or(&none);
            let mut line = Line {
                newer: stored.summaries_with(fresh)?,
                stored: &stored,
                fresh,
                step: query.step,
                steps: Vec::new(),
            };
            line.add(from.0..query.to.0, [DAY, HOUR].into_iter().find(|width| *width <= query.step))?;
            if source.kind == Kind::Gaps {
                let is_corrected = |time: &Timestamp| {
                    series.summaries.binary_search_by_key(time, |summary| summary.time).is_ok()
                };
                series.gaps =
                    line.steps.iter().map(|gap| gap.time).filter(|time| !is_corrected(time)).collect();
            } else {
                (series.summaries, series.unit) = (line.steps, fresh.unit.clone().or(stored.unit.clone()));
            }
        }
        each(series);
    }
    Ok(keys.len())
}

/// Sums up one series in steps.
struct Line<'a> {
    stored: &'a Stored<'a>,
    fresh: &'a Fresh<'a>,
    newer: Summaries,
    step: i64,
    steps: Vec<Summary>,
}

impl Line<'_> {
    /// Takes the summaries of `width` that lie wholly within `times`, and finer ones for the rest.
    fn add(&mut self, times: Range<i64>, width: Option<i64>) -> Result<(), DiskError> {
        let Some(width) = width else { return self.add_points(times) };
        let (whole, finer) = (
            start_of(times.start + width - 1, width)..start_of(times.end, width),
            (width == DAY).then_some(HOUR),
        );
        if whole.is_empty() {
            return self.add(times, finer);
        }
        self.add(times.start..whole.start, finer)?;
        self.stored
            .summaries(width, whole.clone(), &self.newer)?
            .into_values()
            .for_each(|summary| self.push(summary));
        self.add(whole.end..times.end, finer)
    }

    /// Where an hour's values have been deleted, its summary stands in for them.
    fn add_points(&mut self, times: Range<i64>) -> Result<(), DiskError> {
        for (hour, summary) in
            self.stored.summaries(HOUR, start_of(times.start, HOUR)..times.end, &self.newer)?
        {
            let points = self.stored.points(hour, self.fresh)?;
            let stand_in = (points.len() < summary.count as usize).then_some(summary);
            let values = points.iter().filter(|_| stand_in.is_none()).map(|point| point.summary(hour));
            values.chain(stand_in).filter(|one| times.contains(&one.time.0)).for_each(|one| self.push(one));
        }
        Ok(())
    }

    fn push(&mut self, summary: Summary) {
        let start = start_of(summary.time.0, self.step);
        match self.steps.last_mut().filter(|last| last.time.0 >= start) {
            Some(last) => *last = last.merge(summary),
            None => self.steps.push(summary),
        }
    }
}
