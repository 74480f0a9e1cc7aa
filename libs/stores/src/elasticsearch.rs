use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use ureq::Agent;
use ureq::http::{Method, Request, StatusCode, header};

use crate::{Document, Fate, Outage, Store, http};

/// An index of Elasticsearch or OpenSearch.
pub struct Elasticsearch {
    client: Agent,
    /// Of the index.
    url: String,
    authorization: Option<String>,
}

/// It holds secrets, so it is not `Debug`.
#[derive(Default)]
pub struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
    pub api_key: Option<String>,
    /// In PEM.
    pub authorities: Option<String>,
}

#[derive(Deserialize)]
struct Bulk {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    index: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    #[serde(default)]
    error: Value,
}

impl Elasticsearch {
    /// Creates the index, unless it exists.
    pub fn open(url: &str, index: &str, login: Login) -> Result<Self, Outage> {
        let Login { username, password, api_key, authorities } = login;
        let basic =
            username.map(|name| BASE64_STANDARD.encode(format!("{name}:{}", password.unwrap_or_default())));
        let store = Self {
            client: http::client(authorities.as_deref()),
            url: format!("{}/{index}", url.trim_end_matches('/')),
            authorization: api_key
                .map(|key| format!("ApiKey {key}"))
                .or(basic.map(|pair| format!("Basic {pair}"))),
        };
        // Two tasks may both try to create it. The loser finds it the next time.
        store
            .ask(Method::HEAD, "", String::new())
            .or_else(|_| store.ask(Method::PUT, "", mapping().to_string()))?;
        Ok(store)
    }

    fn ask(&self, method: Method, path: &str, body: String) -> Result<String, Outage> {
        let media_type = if method == Method::POST { "application/x-ndjson" } else { "application/json" };
        let mut request = Request::builder().method(method).uri([&self.url, path].concat());
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request =
            request.header(header::CONTENT_TYPE, media_type).body(body).map_err(ureq::Error::from)?;
        let mut answer = self.client.run(request)?;
        let (status, text) = (answer.status(), answer.body_mut().read_to_string()?);
        if status.is_success() {
            return Ok(text);
        }
        let error = serde_json::from_str::<Value>(&text).unwrap_or_default()["error"].take();
        Err(Outage::of_answer(&answer, explain(status, &error)))
    }
}

fn explain(status: StatusCode, error: &Value) -> String {
    let [sort, reason] = ["type", "reason"].map(|field| error[field].as_str().unwrap_or_default());
    format!("Elasticsearch: {status} {sort} {reason}").trim_end().into()
}

/// Not dynamic, so that what devices put in `extraData` is kept, but can neither add fields nor clash.
fn mapping() -> Value {
    let of = |sort: &str, fields: &str| -> Map<_, _> {
        fields.split(' ').map(|field| (field.to_owned(), json!({"type": sort}))).collect()
    };
    let keywords = "type name unit nodeId nodeGroupId quality source microserviceId id state severity device command reason";
    let mut fields: Map<_, _> = [
        of("keyword", keywords),
        of("date", "@timestamp timestamp receivedAt since expiresAt"),
        of("double", "value expected score"),
        of("integer", "contributingNodes revision formatVersion"),
        of("text", "message"),
    ]
    .into_iter()
    .flatten()
    .collect();
    fields.insert("window".into(), json!({"properties": of("date", "start end")}));
    fields.insert("bounds".into(), json!({"properties": of("double", "lower upper confidence")}));
    json!({"mappings": {"dynamic": false, "properties": fields}})
}

impl Store for Elasticsearch {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<Fate>, Outage> {
        let lines = |document: &Document| {
            let mut stored = document.stored();
            stored.insert("@timestamp".into(), document.time.to_string().into());
            format!("{}\n{}\n", json!({"index": {"_id": document.id}}), Value::Object(stored))
        };
        let answer = self.ask(Method::POST, "/_bulk", documents.iter().map(lines).collect())?;
        let bulk =
            serde_json::from_str::<Bulk>(&answer).ok().filter(|bulk| bulk.items.len() == documents.len());
        let fate = |Item { index: Outcome { status, error } }| {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
            match explain(status, &error) {
                _ if status.is_success() => Fate::Written,
                // A 400 is also the answer for an index that is closed, or an alias with none to write to.
                why if http::is_refusal(status) && is_about_a_document(&error) => Fate::Refused(why),
                why => Fate::Postponed(Outage::new(why)),
            }
        };
        Ok(bulk
            .ok_or_else(|| Outage::new("the answer is not Elasticsearch's"))?
            .items
            .into_iter()
            .map(fate)
            .collect())
    }
}

fn is_about_a_document(error: &Value) -> bool {
    let reason = error["reason"].as_str().unwrap_or_default();
    error["type"] != "index_closed_exception" && !reason.contains("no write index")
}
