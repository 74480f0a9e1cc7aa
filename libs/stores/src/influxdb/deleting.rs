//! Deleting the points that a correction can't overwrite: a result that is withdrawn, since no write takes a field away,
//! and a reading whose quality changes, since that is a tag.

use serde_json::json;
use swale_events::EventType;
use ureq::http::{Response, StatusCode};

use super::{Point, Server, TEXT, escaped, point};
use crate::{Document, Outage};

/// Each is a request, and takes the server some milliseconds.
const MAX_DELETIONS: usize = 50;
const KEY_TAGS: [&str; 2] = ["group", "node"];

/// The point that must go before the document is written.
fn replaced(document: &Document) -> Option<Point<'_>> {
    let former_quality = match document.event_type {
        EventType::Result if document.is_withdrawal() => None,
        EventType::Measurement if document.is_withdrawal() => Some("Good"),
        // It may undo an exclusion.
        EventType::Measurement if document.is_correction() => Some("Bad"),
        _ => return None,
    };
    let mut replaced = point(document);
    replaced.tags.retain(|(tag, _)| *tag != "quality");
    replaced.tags.extend(former_quality.map(|quality| ("quality", quality)));
    Some(replaced)
}

/// The first of the `documents` that don't need too many deletions.
pub(super) fn one_request(documents: &[Document]) -> &[Document] {
    let mut deleting = (0..documents.len()).filter(|nth| replaced(&documents[*nth]).is_some());
    &documents[..deleting.nth(MAX_DELETIONS).unwrap_or(documents.len())]
}

/// A name as it is stored, which has no backslash, between two of this `quote`.
fn quoted(name: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", escaped(name, quote))
}

impl Server {
    /// From a server that doesn't delete, as version 3 doesn't, it gives lines that mark the withdrawn readings instead.
    pub(super) fn delete_replaced(&mut self, documents: &[Document]) -> Result<String, Outage> {
        let mut marks = String::new();
        for document in documents {
            let Some(point) = replaced(document) else { continue };
            if self.may_delete {
                self.may_delete = self.delete(&point)?;
            }
            if !self.may_delete && document.is_withdrawal() {
                marks += &point.line("withdrawn=1");
            }
        }
        Ok(marks)
    }

    /// Says whether the server deletes at all.
    fn delete(&self, point: &Point<'_>) -> Result<bool, Outage> {
        let answer = match &self.organization {
            Some(organization) => self.delete_in_version_2(organization, point)?,
            None => self.delete_in_version_1(point)?,
        };
        match answer.status() {
            status if status.is_success() => {
                Ok(!answer.body().contains(r#""error""#) || answer.body().contains("not found"))
            }
            StatusCode::NOT_IMPLEMENTED => Ok(false),
            status if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => Ok(false),
            status => Err(Outage::of_answer(&answer, format!("InfluxDB answered {status} to a deletion"))),
        }
    }

    fn delete_in_version_1(&self, point: &Point<'_>) -> Result<Response<String>, Outage> {
        let mut statement =
            format!("DELETE FROM {} WHERE time = {}", quoted(point.measurement, "\""), point.nanoseconds);
        let absent = KEY_TAGS.into_iter().filter(|key| point.tags.iter().all(|(tag, _)| tag != key));
        for (tag, value) in point.tags.iter().copied().chain(absent.map(|tag| (tag, ""))) {
            statement += &format!(" AND \"{tag}\" = {}", quoted(value, "'"));
        }
        self.post("/query", &[("db", &self.database), ("q", &statement)], TEXT, "")
    }

    fn delete_in_version_2(&self, organization: &str, point: &Point<'_>) -> Result<Response<String>, Outage> {
        let mut predicate = format!("_measurement={}", quoted(point.measurement, "\""));
        for (tag, value) in &point.tags {
            predicate += &format!(" AND \"{tag}\"={}", quoted(value, "\""));
        }
        let time = |nanoseconds| {
            jiff::Timestamp::from_nanosecond(nanoseconds).map(|time| time.to_string()).map_err(Outage::new)
        };
        let body = json!({"start": time(point.nanoseconds)?, "stop": time(point.nanoseconds + 1)?, "predicate": predicate});
        let query = [("org", organization), ("bucket", &self.database)];
        self.post("/api/v2/delete", &query, "application/json", &body.to_string())
    }
}
