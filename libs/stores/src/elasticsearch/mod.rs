//! Writes with the bulk API, by `index` operations where overwriting is allowed, and by `create` where it isn't.

mod errors;
mod replacing;

use std::io::ErrorKind;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use ureq::Agent;
use ureq::http::{Method, Request, Response, StatusCode, header};

use self::errors::Outcome;
use crate::revisions;
use crate::{Document, Login, Outage, Store, WriteOutcome, http};

/// A server that finds a body too large may hang up before it has all been sent, and then its 413 is never read. A
/// body up to this size fits the socket's buffers, so a hang-up has some other cause.
const MAX_BUFFERED_BYTES: usize = 64 << 10;
/// A document's version is this plus its revision, so that no lower revision overwrites it. It is above any that the
/// server has counted up to by itself.
const FIRST_VERSION: u64 = 1 << 32;

/// An index, alias or data stream of Elasticsearch or OpenSearch.
pub struct Elasticsearch {
    client: Agent,
    /// Of the index.
    url: String,
    authorization: Option<String>,
    /// Set once an overwrite has been forbidden. Asking beforehand would need a key that may read.
    is_append_only: bool,
    /// Set once a search has been forbidden. Without one, a corrected reading stays beside its correction.
    is_write_only: bool,
    /// Half of the last request that was too large.
    max_request_bytes: usize,
}

#[derive(Deserialize)]
struct Bulk {
    items: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Item {
    Index(ItemResult),
    Create(ItemResult),
    Delete(ItemResult),
}

#[derive(Deserialize)]
struct ItemResult {
    status: u16,
    #[serde(default)]
    error: Value,
}

impl Elasticsearch {
    /// Creates the index, unless it exists or the key may not.
    pub fn open(url: &str, index: &str, login: Login) -> Result<Self, Outage> {
        let store = Self {
            client: http::client(login.authorities.as_deref()),
            url: format!("{}/{index}", url.trim_end_matches('/')),
            authorization: login.authorization("ApiKey"),
            is_append_only: false,
            is_write_only: false,
            max_request_bytes: usize::MAX,
        };
        if store.ask(Method::HEAD, "", "")?.status().is_success() {
            return Ok(store);
        }
        let answer = store.ask(Method::PUT, "", &mapping().to_string())?;
        if answer.status().is_success() || outcome_of(&answer).leaves_writing_open() {
            return Ok(store);
        }
        Err(outage_of(&answer))
    }

    fn ask(&self, method: Method, path: &str, body: &str) -> Result<Response<String>, ureq::Error> {
        let media_type = if path == "/_bulk" { "application/x-ndjson" } else { "application/json" };
        let mut request = Request::builder().method(method).uri([&self.url, path].concat());
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.header(header::CONTENT_TYPE, media_type).body(body)?;
        let (head, mut body) = self.client.run(request)?.into_parts();
        Ok(Response::from_parts(head, body.read_to_string()?))
    }

    /// The body for the first of `documents` and as many more as fit, and their count.
    fn bulk_body(&self, documents: &[Document]) -> (String, usize) {
        let mut body = String::new();
        for (count, document) in documents.iter().enumerate() {
            let action = if self.is_append_only {
                json!({"create": {"_id": document.version_id()}})
            } else {
                let version = FIRST_VERSION + document.revision();
                json!({"index": {"_id": document.id, "version": version, "version_type": "external_gte"}})
            };
            let mut stored = document.stored();
            stored.insert("@timestamp".into(), document.time.to_string().into());
            let lines = format!("{action}\n{}\n", Value::Object(stored));
            if count > 0 && body.len() + lines.len() > self.max_request_bytes {
                return (body, count);
            }
            body += &lines;
        }
        (body, documents.len())
    }

    /// Sends fewer documents until a request is small enough, and gives the outcomes of those.
    fn bulk(&mut self, documents: &[Document]) -> Result<Vec<Outcome>, Outage> {
        loop {
            let (body, count) = self.bulk_body(documents);
            match self.ask(Method::POST, "/_bulk", &body) {
                Ok(answer) if answer.status().is_success() => return outcomes_of_items(answer.body(), count),
                Ok(answer) if answer.status() != StatusCode::PAYLOAD_TOO_LARGE => {
                    return Err(outage_of(&answer));
                }
                Ok(answer) if count == 1 => return Ok(vec![outcome_of(&answer)]),
                Ok(_) => {}
                Err(error) if count > 1 && body.len() > MAX_BUFFERED_BYTES && is_hang_up(&error) => {}
                Err(error) => return Err(error.into()),
            }
            self.max_request_bytes = body.len() / 2;
        }
    }

    fn put(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let mut outcomes = self.bulk(documents)?;
        if !self.is_append_only && outcomes.iter().any(Outcome::forbids_overwriting) {
            self.is_append_only = true;
            outcomes = self.bulk(documents)?;
        }
        Ok(outcomes.iter().zip(documents).map(|(outcome, document)| self.fate(outcome, document)).collect())
    }

    fn fate(&self, outcome: &Outcome, document: &Document) -> WriteOutcome {
        match outcome.status {
            status if status.is_success() => WriteOutcome::Written,
            // It is a repeat, or has been corrected.
            StatusCode::CONFLICT => WriteOutcome::Written,
            StatusCode::PAYLOAD_TOO_LARGE => WriteOutcome::Refused(outcome.explain()),
            _ if outcome.is_caused_by(document) => WriteOutcome::Refused(outcome.explain()),
            _ => WriteOutcome::Postponed(Outage::new(outcome.explain())),
        }
    }
}

impl Store for Elasticsearch {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        revisions::write(self, documents)
    }
}

fn is_hang_up(error: &ureq::Error) -> bool {
    matches!(error, ureq::Error::Io(cause) if matches!(cause.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset))
}

fn outcome_of(answer: &Response<String>) -> Outcome {
    let body = serde_json::from_str::<Value>(answer.body()).unwrap_or_default();
    Outcome { status: answer.status(), error: body["error"].clone() }
}

fn outage_of(answer: &Response<String>) -> Outage {
    Outage::of_answer(answer, outcome_of(answer).explain())
}

fn outcomes_of_items(answer: &str, count: usize) -> Result<Vec<Outcome>, Outage> {
    let bulk = serde_json::from_str::<Bulk>(answer).ok().filter(|bulk| bulk.items.len() == count);
    let outcome = |(Item::Index(result) | Item::Create(result) | Item::Delete(result)): Item| Outcome {
        status: StatusCode::from_u16(result.status).unwrap_or(StatusCode::BAD_GATEWAY),
        error: result.error,
    };
    Ok(bulk
        .ok_or_else(|| Outage::new("the answer is not Elasticsearch's"))?
        .items
        .into_iter()
        .map(outcome)
        .collect())
}

/// Not dynamic, so that what devices put in `extraData` is kept, but can neither add fields nor clash.
fn mapping() -> Value {
    let of = |sort: &str, fields: &str| -> Map<_, _> {
        fields.split(' ').map(|field| (field.to_owned(), json!({"type": sort}))).collect()
    };
    let keywords = "type name unit nodeId nodeGroupId quality source microserviceId id state severity device command reason";
    let mut fields: Map<_, _> = [
        of("keyword", keywords),
        of("date", "@timestamp timestamp receivedAt since expiresAt forecastFor"),
        of("double", "value expected score"),
        of("integer", "contributingNodes expectedNodes revision formatVersion"),
        of("boolean", "past"),
        of("text", "message"),
    ]
    .into_iter()
    .flatten()
    .collect();
    fields.insert("window".into(), json!({"properties": of("date", "start end")}));
    fields.insert("bounds".into(), json!({"properties": of("double", "lower upper confidence")}));
    json!({"mappings": {"dynamic": false, "properties": fields}})
}
