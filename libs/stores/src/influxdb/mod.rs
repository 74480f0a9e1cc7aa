//! A database of InfluxDB 1 or a bucket of InfluxDB 2, written in the line protocol. docs/reference/stores.md has the schema.

mod deleting;

use std::fmt::Write;
use std::io::Read;

use serde_json::Value;
use swale_events::EventType;
use ureq::Agent;
use ureq::http::Response;

use crate::halving::Halving;
use crate::revisions::independent;
use crate::{Document, Login, Outage, Store, WriteOutcome, http};

const TEXT: &str = "text/plain; charset=utf-8";
const TAGS: [(&str, &str); 6] = [
    ("check", "check"),
    ("device", "device"),
    ("group", "nodeGroupId"),
    ("node", "nodeId"),
    ("severity", "severity"),
    ("unit", "unit"),
];
/// Each is always a float, so that none can clash with the type that it had before.
const NUMBERS: [(&str, &str); 11] = [
    ("value", "/value"),
    ("revision", "/revision"),
    ("contributingNodes", "/contributingNodes"),
    ("coverage", "/coverage"),
    ("lower", "/bounds/lower"),
    ("upper", "/bounds/upper"),
    ("forecastFor", "/forecastFor"),
    ("windowStart", "/window/start"),
    ("incompleteBefore", "/incompleteBefore"),
    ("since", "/since"),
    ("expiresAt", "/expiresAt"),
];
const TEXTS: [&str; 7] = ["state", "id", "message", "command", "by", "reason", "original"];
/// InfluxDB takes 64 KiB.
const MAX_TEXT_BYTES: usize = 60_000;
/// An answer may quote every line. Its cause is within this much.
const MAX_ANSWER_BYTES: u64 = 65_536;
const MAX_QUOTED_BYTES: usize = 500;
/// In an answer to points that are too old for the database, which each version gives with another status.
const TOO_OLD: [&str; 3] = ["beyond retention policy", "retention period", "retention window"];
/// In an answer to points that it will never take, even if their own text has one of [`SETUP`].
const BAD_POINTS: [&str; 7] = [
    "partial write",
    "unable to parse",
    "parse failed",
    "parsing error",
    "parsing failed",
    "line protocol",
    "conflict",
];
/// In an answer to a request that is wrong whatever its points, so that they must wait until that is mended.
const SETUP: [&str; 8] =
    ["bucket", "database", "db name", "namespace", "org", "retention policy", "token", "authoriz"];

pub struct InfluxDb {
    server: Server,
    halving: Halving,
}

struct Server {
    client: Agent,
    url: String,
    /// Only version 2 has one.
    organization: Option<String>,
    /// Or the bucket.
    database: String,
    authorization: Option<String>,
    /// Until it has refused to.
    may_delete: bool,
}

impl InfluxDb {
    pub fn open(url: &str, organization: Option<&str>, database: &str, login: &Login) -> Self {
        let server = Server {
            client: http::client(login.authorities.as_deref()),
            url: url.trim_end_matches('/').into(),
            organization: organization.map(Into::into),
            database: database.into(),
            authorization: login.authorization("Token"),
            may_delete: true,
        };
        Self { server, halving: Halving::default() }
    }
}

impl Server {
    fn post(
        &self,
        path: &str,
        query: &[(&str, &str)],
        media_type: &str,
        body: &str,
    ) -> Result<Response<String>, Outage> {
        let request = self.client.post([&self.url, path].concat()).query_pairs(query.iter().copied());
        let request =
            self.authorization.iter().fold(request, |request, value| request.header("Authorization", value));
        let (head, body) = request.content_type(media_type).send(body)?.into_parts();
        let mut said = Vec::new();
        // The status counts even if the rest of the answer is lost.
        let _ = body.into_reader().take(MAX_ANSWER_BYTES).read_to_end(&mut said);
        Ok(Response::from_parts(head, String::from_utf8_lossy(&said).trim().to_owned()))
    }

    fn send(&mut self, documents: &[Document]) -> Result<Option<String>, Outage> {
        let marks = self.delete_replaced(documents)?;
        let lines = marks + &String::from_iter(documents.iter().map(line));
        let write = || match &self.organization {
            Some(organization) => {
                self.post("/api/v2/write", &[("org", organization), ("bucket", &self.database)], TEXT, &lines)
            }
            None => self.post("/write", &[("db", &self.database)], TEXT, &lines),
        };
        let mut answer = write()?;
        if self.organization.is_none() && answer.body().contains("database not found") {
            self.post("/query", &[("q", &format!("CREATE DATABASE \"{}\"", self.database))], TEXT, "")?;
            answer = write()?;
        }
        let said = answer.body();
        let why = format!(
            "InfluxDB answered {}: {}",
            answer.status(),
            &said[..said.floor_char_boundary(MAX_QUOTED_BYTES)]
        );
        match answer.status().as_u16() {
            204 => Ok(None),
            status if is_for_content(status, said) => Ok(Some(why)),
            _ => Err(Outage::of_answer(&answer, why)),
        }
    }
}

/// Whether an answer refuses some points for what they are, so that trying them again would block the Sink for ever.
fn is_for_content(status: u16, said: &str) -> bool {
    let said = said.to_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    match status {
        413 => true,
        // Versions word their refusals differently. What is not JSON is a proxy's answer.
        400 | 422 => has(&TOO_OLD) || has(&BAD_POINTS) || said.starts_with('{') && !has(&SETUP),
        403 | 500 => has(&TOO_OLD),
        _ => false,
    }
}

impl Store for InfluxDb {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        self.halving.write(deleting::one_request(independent(documents)), |batch| self.server.send(batch))
    }
}

/// What identifies a point. One that is written again has the same, and gets the new fields.
struct Point<'a> {
    measurement: &'a str,
    tags: Vec<(&'static str, &'a str)>,
    /// Since the epoch.
    nanoseconds: i128,
}

impl Point<'_> {
    fn line(&self, fields: &str) -> String {
        let mut line = escaped(self.measurement, ", ");
        for (tag, value) in &self.tags {
            let _ = write!(line, ",{tag}={}", escaped(value, ",= "));
        }
        format!("{line} {fields} {}\n", self.nanoseconds)
    }
}

fn point(document: &Document) -> Point<'_> {
    // Several alerts of one millisecond must not replace each other, so each has a part of its ID in the nanoseconds.
    let apart = || u32::from_str_radix(&document.id[..8], 16).unwrap_or(0) % 1_000_000;
    let (measurement, source, nanoseconds) = match document.event_type {
        EventType::Measurement => (document.text("name"), None, 0),
        EventType::Result => (document.text("source"), None, 0),
        EventType::Alert => (Some("swale.alerts"), document.text("source"), apart()),
        EventType::Command => (Some("swale.commands"), document.text("source"), apart()),
        EventType::DeadLetter => (Some("swale.dead_letters"), document.text("source"), apart()),
    };
    let quality = document.quality().filter(|_| document.event_type == EventType::Measurement);
    let tags = TAGS.iter().map(|(tag, field)| (*tag, document.text(field)));
    let tags = tags.chain([("quality", quality), ("source", source)]);
    Point {
        measurement: measurement.unwrap_or_default(),
        tags: tags.filter_map(|(tag, value)| Some((tag, value.filter(|value| !value.is_empty())?))).collect(),
        nanoseconds: i128::from(document.time.0) * 1_000_000 + i128::from(nanoseconds),
    }
}

fn line(document: &Document) -> String {
    if document.is_withdrawal() && document.event_type == EventType::Result {
        return point(document).line(&format!("revision={},withdrawn=1", document.revision()));
    }
    let flags = [
        document.is_correction().then_some("withdrawn=0"),
        (document.event.get("past") == Some(&Value::Bool(true))).then_some("past=1"),
    ];
    let numbers = NUMBERS.iter().filter_map(|(name, pointer)| {
        let mut path = pointer.split('/').skip(1);
        let outer = document.event.get(path.next()?);
        Some(format!("{name}={:?}", path.try_fold(outer?, Value::get)?.as_f64()?))
    });
    let texts = TEXTS.iter().filter_map(|name| {
        let text = document.text(name)?;
        let text = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace(char::is_control, " ");
        Some(format!("{name}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")))
    });
    let fields = numbers.chain(texts).chain(flags.into_iter().flatten().map(String::from));
    point(document).line(&Vec::from_iter(fields).join(","))
}

/// The protocol has no escape for a line break or a last backslash in a name, so those are written as in a URL.
fn escaped(name: &str, special: &str) -> String {
    let mut escaped = String::new();
    for character in name.chars() {
        match character {
            '\\' | '\0'..='\x1f' => _ = write!(escaped, "%{:02X}", u32::from(character)),
            _ if special.contains(character) => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
