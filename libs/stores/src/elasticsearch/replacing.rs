//! Finding and deleting the documents that corrections replace.

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::{Method, StatusCode};

use super::{Elasticsearch, outage_of, outcomes_of_items};
use crate::revisions::{self, Database, Row, Slot};
use crate::{Document, Outage, WriteOutcome};

/// A query may have 1,024 clauses in all, and each series takes up to six.
const SERIES_A_SEARCH: usize = 150;
/// The most that a server gives by default.
const MAX_HITS: usize = 10_000;

#[derive(Deserialize)]
struct Found {
    hits: Hits,
}

#[derive(Deserialize)]
struct Hits {
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    #[serde(rename = "_id")]
    id: String,
    #[serde(rename = "_index")]
    index: String,
    #[serde(rename = "_source")]
    row: Row,
}

/// It may find too much, where a mapping of the user's has names as text.
fn query(series: &Slot<'_>, timestamps: &[i64]) -> Value {
    let event_type = if series.source.is_empty() { "measurement" } else { "result" };
    let names = [
        ("type", event_type),
        ("source", series.source),
        ("name", series.quantity),
        ("nodeGroupId", series.group),
        ("nodeId", series.node),
    ];
    let given = names.into_iter().filter(|(_, name)| !name.is_empty());
    let mut filters = Vec::from_iter(given.map(|(field, name)| json!({"match_phrase": {field: name}})));
    filters.push(json!({"terms": {"timestamp": timestamps}}));
    json!({"bool": {"filter": filters}})
}

impl Database for Elasticsearch {
    fn find(&mut self, slots: &[Slot<'_>]) -> Result<Vec<Row>, Outage> {
        if self.is_append_only || self.is_write_only {
            return Ok(Vec::new());
        }
        // A search misses the last second's documents. Refreshing takes a privilege that a key may lack.
        if !self.ask(Method::POST, "/_refresh", "")?.status().is_success() {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        let series = revisions::by_series(slots);
        let queries = Vec::from_iter(series.iter().map(|(series, timestamps)| query(series, timestamps)));
        let mut rows = Vec::new();
        for some in queries.chunks(SERIES_A_SEARCH) {
            let search =
                json!({"size": MAX_HITS, "_source": Row::FIELDS, "query": {"bool": {"should": some}}});
            let answer =
                self.ask(Method::POST, "/_search?allow_partial_search_results=false", &search.to_string())?;
            match answer.status() {
                status if status.is_success() => {}
                // The first document will create the index.
                StatusCode::NOT_FOUND => break,
                StatusCode::FORBIDDEN => {
                    self.is_write_only = true;
                    break;
                }
                _ => return Err(outage_of(&answer)),
            }
            let Found { hits } = serde_json::from_str(answer.body())
                .map_err(|_| Outage::new("the answer is not Elasticsearch's"))?;
            rows.extend(hits.hits.into_iter().map(|Hit { id, index, row }| Row {
                id,
                index: Some(index),
                ..row
            }));
        }
        Ok(rows)
    }

    fn upsert(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        self.put(documents)
    }

    fn delete(&mut self, rows: &[&Row]) -> Result<(), Outage> {
        if self.is_append_only {
            return Ok(());
        }
        // Behind an alias, a document may be in an index that no longer takes new ones.
        let line = |row: &&Row| format!("{}\n", json!({"delete": {"_id": row.id, "_index": row.index}}));
        let answer = self.ask(Method::POST, "/_bulk", &String::from_iter(rows.iter().map(line)))?;
        if !answer.status().is_success() {
            return Err(outage_of(&answer));
        }
        // What is forbidden, as in an index that has been made read-only, stays so however long the Sink waits.
        let outcomes = outcomes_of_items(answer.body(), rows.len())?;
        let may_pass =
            |status: StatusCode| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        outcomes
            .iter()
            .find(|outcome| may_pass(outcome.status))
            .map_or(Ok(()), |failed| Err(Outage::new(failed.explain())))
    }
}
