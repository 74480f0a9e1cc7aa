//! A request with readings and its answer, which are the same over HTTP and CoAP.

use std::net::IpAddr;

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};
use swale_events::Timestamp;
use swale_events::in_plain_words;
use swale_formats::{DecodeError, Decoder, Format};

use crate::devices::Rights;
use crate::intake::{Intake, Receipt};
use crate::new_nodes::Source;

pub(crate) const RETRY_AFTER_SECONDS: u8 = 5;

/// What became of a request's events. If the request has failed, `message` says why.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Answer {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
    #[serde(flatten)]
    pub(crate) receipt: Receipt,
}

impl Answer {
    pub(crate) fn failure(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: Some(message.to_string()), receipt: Receipt::default() }
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::failure(StatusCode::BAD_REQUEST, message)
    }
}

/// How to read a body, from the request's query and its media type.
pub(crate) fn decoder(
    query: impl Iterator<Item = (String, String)>,
    media_type: &str,
) -> Result<Decoder, Answer> {
    // ChirpStack adds `event` to any URL that it is given.
    let query: Map<_, _> =
        query.filter(|(name, _)| name != "event").map(|(name, value)| (name, value.into())).collect();
    let mut decoder: Decoder = serde_json::from_value(Value::Object(query))
        .map_err(|error| Answer::bad_request(format!("the query: {}", in_plain_words(&error.to_string()))))?;
    let media_type = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    let implied = match media_type.as_str() {
        "application/protobuf" | "application/x-protobuf" => Some(Format::Protobuf),
        "application/senml+json" => Some(Format::Senml),
        // What curl says when it isn't told.
        "" | "application/x-www-form-urlencoded" | "text/plain" => None,
        json if json.contains("json") => None,
        _ if decoder.format.is_some() => None,
        other => {
            let message =
                format!("can't read {}; send JSON or text, or say `?format=`", other.escape_debug());
            return Err(Answer::failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
    };
    decoder.format = decoder.format.or(implied);
    Ok(decoder)
}

/// Returns once the log has the good events of `body`.
pub(crate) async fn take(
    intake: &Intake,
    (sender, rights): (IpAddr, &Rights),
    mut decoder: Decoder,
    body: &[u8],
) -> Result<Receipt, Answer> {
    decoder.node = decoder.node.take().or_else(|| rights.node().cloned());
    let decoder = &decoder;
    let source = Source::of_request(sender, rights);
    let sorted =
        intake.sort(decoder, body, Timestamp::now(), None, (source, rights)).map_err(|error| match error {
            DecodeError::TooLarge(_) => Answer::failure(StatusCode::PAYLOAD_TOO_LARGE, error),
            DecodeError::Unreadable(_) => Answer::bad_request(error),
        });
    let (receipt, records) =
        sorted.inspect_err(|answer| intake.refusals.add_message(sender, decoder, answer, body))?;
    intake.refusals.add_events(sender, decoder, &receipt, body);
    // Not 400, after which a device would drop readings that the right token could still deliver.
    if receipt.accepted == 0 && receipt.forbidden > 0 {
        let cause = receipt.summary().unwrap_or_default();
        return Err(Answer { receipt, ..Answer::failure(StatusCode::FORBIDDEN, cause) });
    }
    intake.publish(records).await.map_err(|error| {
        tracing::warn!(%error, "a request's events were not stored");
        Answer::failure(StatusCode::SERVICE_UNAVAILABLE, format!("{error}; send the request again"))
    })?;
    Ok(receipt)
}

impl Receipt {
    pub(crate) fn unless_all_refused(self) -> Result<Answer, Answer> {
        if self.accepted == 0 && self.refused > 0 {
            return Err(Answer {
                receipt: self,
                ..Answer::bad_request("every event was refused; see `errors`")
            });
        }
        Ok(Answer { status: StatusCode::ACCEPTED, message: None, receipt: self })
    }
}
