//! What MongoDB Sinks have kept, for ranges that reach further back than memory does.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use moka::sync::Cache;
use swale_crds::ResourceSummary;
use swale_crds::sink::{Destination, Parameters};
use swale_stores::{MongoDb, Outage, Query};

use crate::chart::{Chart, MAX_LINES, Request};

const MAX_OPEN: u64 = 8;

pub(crate) struct Archive {
    secrets: PathBuf,
    /// By connection string, database and collection.
    open: Cache<[String; 3], Arc<MongoDb>>,
}

/// A collection that has a subject, and the fields that tell it from the rest.
pub(crate) struct ArchiveSource {
    place: [String; 3],
    fields: Vec<(&'static str, String)>,
}

impl Archive {
    pub(crate) fn new(secrets: &Path) -> Self {
        Self { secrets: secrets.into(), open: Cache::new(MAX_OPEN) }
    }

    /// A Sink whose Secret the console was not given doesn't count.
    fn place(&self, sink: &Parameters) -> Option<[String; 3]> {
        let Destination::MongoDb { uri_from, database, collection, .. } = &sink.destination else {
            return None;
        };
        let uri = fs::read_to_string(self.secrets.join(&uri_from.name).join(&uri_from.key)).ok()?;
        Some([uri.trim(), database, collection].map(String::from))
    }

    pub(crate) fn is_usable(&self, parts: &[ResourceSummary]) -> bool {
        parts.iter().flat_map(|part| &part.archive).any(|sink| self.place(sink).is_some())
    }

    pub(crate) fn find(&self, parts: &[ResourceSummary], subject: &str) -> Option<ArchiveSource> {
        let has_it = |sink: &&Parameters| {
            sink.quantities.iter().any(|quantity| quantity.as_str() == subject)
                || sink.sources.iter().any(|source| source.to_string() == subject)
        };
        let place =
            parts.iter().flat_map(|part| &part.archive).filter(has_it).find_map(|sink| self.place(sink))?;
        let fields = match parts.iter().find(|part| part.id == subject) {
            Some(part) if part.starts_anew => {
                vec![("source", subject), ("microserviceId", &part.microservice_id)]
            }
            Some(_) => vec![("source", subject)],
            None => vec![("name", subject), ("type", "measurement"), ("quality", "Good")],
        };
        Some(ArchiveSource {
            place,
            fields: fields.into_iter().map(|(field, value)| (field, value.into())).collect(),
        })
    }

    /// Blocks.
    pub(crate) fn complete(
        &self,
        chart: &mut Chart,
        source: &ArchiveSource,
        request: &Request,
    ) -> Result<(), Outage> {
        let asked = [("nodeGroupId", &request.group), ("nodeId", &request.node)];
        let asked = asked.into_iter().filter_map(|(field, value)| Some((field, value.as_deref()?)));
        let query = Query {
            fields: source
                .fields
                .iter()
                .map(|(field, value)| (*field, value.as_str()))
                .chain(asked)
                .collect(),
            keys: if request.keys.is_empty() {
                chart.chosen_keys()
            } else {
                request.keys.iter().cloned().collect()
            },
            from: request.from,
            until: chart.remembered_from,
            step: request.step,
            most_buckets: 2 * MAX_LINES * ((request.to - request.from) / request.step + 2) as usize,
        };
        let mut buckets = self.open(&source.place)?.buckets(&query)?;
        buckets.retain(|bucket| request.covers(&(bucket.node_group_id.clone(), bucket.node_id.clone())));
        chart.extend(buckets);
        Ok(())
    }

    fn open(&self, place @ [uri, database, collection]: &[String; 3]) -> Result<Arc<MongoDb>, Outage> {
        let open = || MongoDb::open(uri, database, collection).map(Arc::new);
        self.open.try_get_with_by_ref(place, open).map_err(Arc::unwrap_or_clone)
    }
}
