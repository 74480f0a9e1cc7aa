//! Generates `openapi.json`. The handlers read raw requests, to bound their size and time, so their signatures
//! don't tell what they take. Each operation therefore names the types here.

use std::path::Path;

use axum::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde_json::json;
use swale_events::{Command, Telemetry, limits};
use swale_formats::Decoder;
use swale_openapi::{Answer, Content, Operation, assert_current, document};

use super::COMMANDS_PATH;
use crate::commands::{MAX_WAIT, Said};
use crate::{TELEMETRY_PATH, answer};

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Events {
    One(Box<Telemetry>),
    Many(Vec<Telemetry>),
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct DevicePath {
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    group: String,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    device: String,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct PollQuery {
    /// Seconds to wait for a change. A longer wait is cut to the maximum.
    #[schemars(range(max = MAX_WAIT))]
    wait: Option<u64>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct PollHeaders {
    /// The ETag of the command that the device has.
    #[schemars(rename = "If-None-Match")]
    if_none_match: Option<String>,
}

fn receipt(description: &'static str) -> Answer {
    Answer::new(description, Content::json::<answer::Answer>())
}

fn post_telemetry() -> Operation {
    Operation::new(Method::POST, TELEMETRY_PATH, "postTelemetry", "Store readings")
        .description(
            "The body has at most 1 MiB, before and after Content-Encoding: gzip, and at most 65,536 events.",
        )
        .query::<Decoder>()
        .body(Content::json::<Events>())
        .body(Content::of::<String>("text/plain"))
        .body(Content::of::<Vec<serde_json::Map<String, serde_json::Value>>>("application/senml+json"))
        .body(Content::binary("application/x-protobuf"))
        .answer(StatusCode::ACCEPTED, receipt("The log has the good events; `errors` lists any others"))
        .answer(StatusCode::BAD_REQUEST, receipt("The request can't be read, or every event was refused"))
        .answer(StatusCode::REQUEST_TIMEOUT, receipt("The body came too slowly"))
        .answer(StatusCode::PAYLOAD_TOO_LARGE, receipt("The body is too large, or holds too much"))
        .answer(StatusCode::UNSUPPORTED_MEDIA_TYPE, receipt("The media type or the encoding is unknown"))
}

fn get_command() -> Operation {
    let command = Answer::new("A new or renewed command", Content::json::<Command>());
    Operation::new(Method::GET, COMMANDS_PATH, "getCommand", "A device's present command")
        .path::<DevicePath>()
        .query::<PollQuery>()
        .headers::<PollHeaders>()
        .answer(StatusCode::OK, command.header::<String>("ETag"))
        .answer(StatusCode::NO_CONTENT, Answer::empty("No command holds"))
        .answer(StatusCode::NOT_MODIFIED, Answer::empty("The device has the present command"))
        .answer(StatusCode::BAD_REQUEST, receipt("The request can't be read"))
}

fn post_report() -> Operation {
    Operation::new(Method::POST, COMMANDS_PATH, "postReport", "Report what a device did")
        .path::<DevicePath>()
        .body(Content::json::<Said>())
        .answer(StatusCode::ACCEPTED, Answer::empty("The log has the report"))
        .answer(StatusCode::BAD_REQUEST, receipt("The request can't be read"))
}

/// Adds the answers that every route may give.
fn with_refusals(operation: Operation) -> Operation {
    let unauthorized = receipt("The token is missing or wrong");
    let forbidden = receipt(
        "The token is for other devices; or the gateway has no tokens, and the request has an Origin or a stranger's Host",
    );
    let unavailable = receipt("The log can't be used just now, or the tokens can't be read; try again");
    operation
        .answer(StatusCode::UNAUTHORIZED, unauthorized.header::<String>("WWW-Authenticate"))
        .answer(StatusCode::FORBIDDEN, forbidden)
        .answer(StatusCode::SERVICE_UNAVAILABLE, unavailable.header::<u32>("Retry-After"))
}

#[test]
fn the_openapi_document_is_current() {
    let license = json!({"name": "Apache-2.0", "identifier": "Apache-2.0"});
    let info = json!({"title": "Swale gateway", "version": "1", "license": license});
    let document = document(info, [post_telemetry(), get_command(), post_report()].map(with_refusals));
    assert_current(&Path::new(env!("CARGO_MANIFEST_DIR")).join("openapi.json"), &format!("{document:#}\n"));
}
