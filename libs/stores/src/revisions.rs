//! Leaves a database with settled values.
//!
//! A correction overwrites the document with its ID. But a reading's ID has its value in it, and a result's its
//! microservice ID, so a correction must also delete what else has its [`Slot`]. That takes a search, which only a batch
//! with corrections pays for.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::{Document, Outage, WriteOutcome};

/// What a correction replaces: the values of one source or quantity, key and timestamp. An absent name is empty.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slot<'a> {
    /// Empty for a reading.
    pub(crate) source: &'a str,
    /// Empty for a result, since an edit may change its name.
    pub(crate) quantity: &'a str,
    pub(crate) group: &'a str,
    pub(crate) node: &'a str,
    pub(crate) timestamp: i64,
}

/// As much of a stored reading or result as says whether it still stands.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Row {
    #[serde(rename = "_id")]
    pub(crate) id: String,
    /// Only in Elasticsearch.
    #[serde(skip)]
    pub(crate) index: Option<String>,
    pub(crate) source: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) node_group_id: Option<String>,
    pub(crate) node_id: Option<String>,
    pub(crate) timestamp: i64,
    pub(crate) revision: u64,
    pub(crate) microservice_id: Option<String>,
    pub(crate) received_at: i64,
}

/// A database that can be searched.
pub(crate) trait Database {
    /// At least the readings and results that have the `slots`.
    fn find(&mut self, slots: &[Slot<'_>]) -> Result<Vec<Row>, Outage>;

    /// As [`Store::write`](crate::Store::write). No document overwrites a higher revision of itself.
    fn upsert(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage>;

    fn delete(&mut self, rows: &[&Row]) -> Result<(), Outage>;
}

impl<'a> Slot<'a> {
    pub(crate) fn new([source, name, group, node]: [Option<&'a str>; 4], timestamp: i64) -> Self {
        let quantity = name.filter(|_| source.is_none());
        let [source, quantity, group, node] = [source, quantity, group, node].map(Option::unwrap_or_default);
        Self { source, quantity, group, node, timestamp }
    }
}

impl Row {
    /// The fields of a document that make a row.
    pub(crate) const FIELDS: [&str; 8] =
        ["source", "name", "nodeGroupId", "nodeId", "timestamp", "revision", "microserviceId", "receivedAt"];

    fn slot(&self) -> Slot<'_> {
        let names = [&self.source, &self.name, &self.node_group_id, &self.node_id];
        Slot::new(names.map(Option::as_deref), self.timestamp)
    }

    /// Whether it is to stand rather than a `correction` of its slot. Revisions count anew after an edit.
    fn outranks(&self, correction: &Document) -> bool {
        if self.is_of_same_computation(correction) {
            self.revision > correction.revision()
        } else {
            Some(self.received_at) > correction.event.get("receivedAt").and_then(|time| time.as_i64())
        }
    }

    /// Corrected readings with one revision stand side by side.
    fn is_replaced_by(&self, correction: &Document) -> bool {
        self.id != correction.id
            && (self.revision < correction.revision() || !self.is_of_same_computation(correction))
    }

    fn is_of_same_computation(&self, correction: &Document) -> bool {
        self.microservice_id.as_deref() == correction.text("microserviceId")
    }
}

/// The first of the `documents` that may be written in any order: no correction shares its slot with another of them.
pub(crate) fn independent(documents: &[Document]) -> &[Document] {
    if !documents.iter().any(Document::is_correction) {
        return documents;
    }
    let mut has_correction = HashMap::new();
    for (nth, document) in documents.iter().enumerate() {
        let earlier = document.slot().and_then(|slot| has_correction.insert(slot, document.is_correction()));
        if earlier.is_some_and(|is_correction| is_correction || document.is_correction()) {
            return &documents[..nth];
        }
    }
    documents
}

/// As [`Store::write`](crate::Store::write). What is replaced goes last, so a correction that is refused costs no value.
pub(crate) fn write(
    database: &mut impl Database,
    documents: &[Document],
) -> Result<Vec<WriteOutcome>, Outage> {
    let documents = independent(documents);
    let slots = HashSet::<Slot<'_>>::from_iter(documents.iter().filter_map(Document::corrected_slot));
    if slots.is_empty() {
        return database.upsert(documents);
    }
    let found = database.find(&Vec::from_iter(slots))?;
    let mut by_slot = HashMap::<Slot<'_>, Vec<&Row>>::new();
    for row in &found {
        by_slot.entry(row.slot()).or_default().push(row);
    }
    let rivals = |document: &Document| -> Vec<&Row> {
        document.corrected_slot().and_then(|slot| by_slot.get(&slot).cloned()).unwrap_or_default()
    };
    let is_outdated = |document: &Document| rivals(document).iter().any(|row| row.outranks(document));

    let outdated = documents.iter().take_while(|document| is_outdated(document));
    let passed_over = Vec::from_iter(outdated.map(|_| WriteOutcome::Written));
    if !passed_over.is_empty() {
        return Ok(passed_over);
    }
    let documents = &documents[..documents.iter().position(is_outdated).unwrap_or(documents.len())];
    let outcomes = database.upsert(documents)?;
    let mut replaced = Vec::new();
    for (document, outcome) in documents.iter().zip(&outcomes) {
        if matches!(outcome, WriteOutcome::Written) {
            replaced.extend(rivals(document).into_iter().filter(|row| row.is_replaced_by(document)));
        }
    }
    if !replaced.is_empty() {
        database.delete(&replaced)?;
    }
    Ok(outcomes)
}

/// The `slots` by series, for a search. Each series is a slot whose timestamp is 0.
pub(crate) fn by_series<'a>(slots: &[Slot<'a>]) -> HashMap<Slot<'a>, Vec<i64>> {
    let mut series = HashMap::<_, Vec<_>>::new();
    for slot in slots {
        series.entry(Slot { timestamp: 0, ..*slot }).or_default().push(slot.timestamp);
    }
    series
}
