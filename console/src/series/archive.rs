//! What MongoDB Sinks have kept, for ranges that reach further back than memory does.

use std::cmp::Reverse;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use moka::sync::Cache;
use swale_crds::ResourceSummary;
use swale_crds::sink::{Destination, Parameters};
use swale_events::{Name, Timestamp};
use swale_log::Series;
use swale_stores::{Bucket, MongoDb, Outage};

use super::source::{Query, Source, Unreadable};
use crate::key::Key;

const MAX_OPEN: u64 = 8;
/// Of one answer from MongoDB: twice what the largest chart draws, as a search may leave some keys out.
const MAX_BUCKETS: usize = 16 << 10;

pub(crate) struct Archive {
    secrets: PathBuf,
    open: Cache<Place, Arc<MongoDb>>,
}

/// Where a Sink writes.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    uri: String,
    database: String,
    collection: String,
}

/// The keys that are wanted, in a form by which MongoDB can search its index.
pub(crate) struct Narrowing {
    pub(crate) group: Option<Name>,
    pub(crate) node: Option<Name>,
    /// An empty list stands for all keys.
    pub(crate) keys: Vec<Key>,
}

/// The documents of one subject in a collection.
pub(crate) struct InArchive<'a> {
    archive: &'a Archive,
    place: Place,
    /// The values that tell these documents from the rest.
    fields: Vec<(&'static str, String)>,
    keys: Vec<Key>,
    /// Of a resource whose other microservice IDs are those of former results.
    microservice_id: Option<String>,
}

impl Archive {
    pub(crate) fn new(secrets: &Path) -> Self {
        Self { secrets: secrets.into(), open: Cache::new(MAX_OPEN) }
    }

    pub(crate) fn is_usable(&self, parts: &[ResourceSummary]) -> bool {
        parts.iter().flat_map(|part| &part.archive).any(|sink| self.place(sink).is_some())
    }

    /// None unless a Sink that can be read back keeps the subject.
    pub(crate) fn source(
        &self,
        parts: &[ResourceSummary],
        subject: &str,
        narrowing: Narrowing,
    ) -> Option<InArchive<'_>> {
        let sinks = parts.iter().flat_map(|part| &part.archive);
        let place = sinks.filter(|sink| keeps(sink, subject)).find_map(|sink| self.place(sink))?;
        let resource = parts.iter().find(|part| part.id == subject);
        let mut fields = match resource {
            Some(_) => vec![("source", subject), ("type", "result")],
            None => vec![("name", subject), ("type", "measurement"), ("quality", "Good")],
        };
        if let Some(group) = &narrowing.group {
            fields.push(("nodeGroupId", group));
        }
        if let Some(node) = &narrowing.node {
            fields.push(("nodeId", node));
        }
        let fields = fields.into_iter().map(|(field, value)| (field, value.into())).collect();
        let microservice_id =
            resource.filter(|part| part.has_former_results()).map(|part| part.microservice_id.clone());
        Some(InArchive { archive: self, place, fields, keys: narrowing.keys, microservice_id })
    }

    /// None for a Sink whose Secret the console was not given.
    fn place(&self, sink: &Parameters) -> Option<Place> {
        let Destination::MongoDb { uri_from, database, collection, .. } = &sink.destination else {
            return None;
        };
        let uri = fs::read_to_string(self.secrets.join(&uri_from.name).join(&uri_from.key)).ok()?;
        Some(Place { uri: uri.trim().into(), database: database.clone(), collection: collection.clone() })
    }

    fn open(&self, place: &Place) -> Result<Arc<MongoDb>, Outage> {
        let open = || MongoDb::open(&place.uri, &place.database, &place.collection).map(Arc::new);
        self.open.try_get_with_by_ref(place, open).map_err(Arc::unwrap_or_clone)
    }
}

fn keeps(sink: &Parameters, subject: &str) -> bool {
    sink.quantities.iter().any(|quantity| quantity.as_str() == subject)
        || sink.sources.iter().any(|source| source.to_string() == subject)
}

impl InArchive<'_> {
    fn buckets(&self, query: &Query<'_>) -> Result<Vec<Bucket>, Outage> {
        self.archive.open(&self.place)?.buckets(&swale_stores::Query {
            fields: self.fields.iter().map(|(field, value)| (*field, value.as_str())).collect(),
            keys: self.keys.clone(),
            by_computation: self.microservice_id.is_some(),
            from: query.from,
            until: query.to,
            step: query.step,
            most_buckets: MAX_BUCKETS,
        })
    }
}

impl Source for InArchive<'_> {
    fn read(&self, query: &Query<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, Unreadable> {
        let buckets = self.buckets(query).map_err(|outage| {
            tracing::warn!(%outage, "can't read the archive");
            Unreadable("MongoDB doesn't answer, so older values may be missing".into())
        })?;
        let key_of = |bucket: &Bucket| (bucket.node_group_id.clone(), bucket.node_id.clone());
        let mut total = 0;
        for buckets in buckets.chunk_by(|one, next| key_of(one) == key_of(next)) {
            let key = key_of(&buckets[0]);
            let Some(start) = (query.start_of)(&key) else { continue };
            total += 1;
            if total <= query.max_series {
                let (group, node) = key;
                let series = series(buckets, self.microservice_id.as_deref(), &(start..query.to), query.step);
                each(Series { group, node, ..series });
            }
        }
        Ok(total)
    }
}

/// `buckets` are one key's, in order of computation and time.
fn series(buckets: &[Bucket], microservice_id: Option<&str>, times: &Range<Timestamp>, step: i64) -> Series {
    let summaries = |buckets: &[Bucket], is_withdrawn: bool| {
        let wanted = buckets.iter().filter(|one| one.is_withdrawn == is_withdrawn);
        Vec::from_iter(wanted.map(|one| one.summary).filter(|summary| summary.time >= times.start))
    };
    let mut computations = Vec::from_iter(buckets.chunk_by(|one, next| one.computation == next.computation));
    computations.sort_by_key(|buckets| Reverse(buckets.iter().map(|one| one.received_at).max()));
    let is_present = |buckets: &[Bucket]| buckets[0].computation.as_deref() == microservice_id;
    let mut series = Series::default();
    if let Some(present) = computations.iter().find(|buckets| is_present(buckets)) {
        series.summaries = summaries(present, false);
        series.gaps = summaries(present, true).iter().map(|withdrawn| withdrawn.time).collect();
        series.unit = present[0].unit.clone();
    }
    for former in computations.iter().filter(|buckets| !is_present(buckets)) {
        series.fill_holes(summaries(former, false), times, step);
        series.unit = series.unit.or(former[0].unit.clone());
    }
    series
}

#[test]
fn the_present_computation_gives_values_and_gaps_and_the_latest_before_it_former_results() {
    let bucket = |(computation, received_at, time, is_withdrawn): (&str, i64, i64, bool)| Bucket {
        node_group_id: None,
        node_id: None,
        unit: None,
        computation: Some(computation.into()),
        is_withdrawn,
        received_at: Timestamp(received_at),
        summary: swale_events::Summary::of(Timestamp(time), received_at as f64, None),
    };
    let buckets = [
        ("a", 1, 0, false),
        ("a", 1, 1, false),
        ("b", 3, 2, false),
        ("b", 3, 3, true),
        ("c", 2, 1, false),
        ("c", 2, 2, false),
    ];
    let Series { summaries, gaps, former, .. } =
        series(&buckets.map(bucket), Some("b"), &(Timestamp(0)..Timestamp(4)), 1);
    let [present, former] = [summaries, former].map(|all| Vec::from_iter(all.iter().map(|one| one.mean)));
    assert_eq!((present, gaps, former), (vec![3.0], vec![Timestamp(3)], vec![1.0, 2.0]));
}
