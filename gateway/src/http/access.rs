//! Who gets in, by each protocol's way of sending a token. A request that does has its `Rights` as an extension.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use swale_service::{Hosts, bearer};

use super::request::{header_text, query_bytes};
use super::station::ECOWITT_PATH;
use crate::answer::Answer;
use crate::devices::{Access, Denial};

/// For a gateway without tokens.
pub(super) async fn by_host(State(hosts): State<Hosts>, request: Request) -> Result<Request, Answer> {
    let checked = hosts.check(request.headers(), "--allow-host");
    checked.map(|()| request).map_err(|cause| Answer::failure(StatusCode::FORBIDDEN, cause))
}

pub(super) async fn by_bearer(State(access): State<Access>, request: Request) -> Result<Request, Answer> {
    let given = bearer(request.headers()).map(Vec::from);
    admit(&access, request, [given], "send `Authorization: Bearer TOKEN`, with one of the gateway's tokens")
}

pub(super) async fn as_influx(State(access): State<Access>, request: Request) -> Result<Request, Answer> {
    let after_colon = |login: &[u8]| Some(login[login.iter().position(|byte| *byte == b':')? + 1..].to_vec());
    let (scheme, credentials) =
        header_text(&request, header::AUTHORIZATION).split_once(' ').unwrap_or_default();
    let given = [
        match scheme.to_lowercase().as_str() {
            "basic" => BASE64_STANDARD.decode(credentials.trim()).ok().and_then(|login| after_colon(&login)),
            "token" | "bearer" => Some(credentials.into()),
            _ => None,
        },
        // A client of version 2 logs in to version 1 with `Token USER:PASSWORD`.
        after_colon(credentials.as_bytes()),
        query_bytes(&request, "p"),
    ];
    admit(&access, request, given, "give one of the gateway's tokens as the password, or as the API token")
}

pub(super) async fn as_station(State(access): State<Access>, request: Request) -> Result<Request, Answer> {
    // A page can have a browser GET an address, as an image, without an `Origin`.
    if access.admits_everyone() && header_text(&request, header::USER_AGENT).starts_with("Mozilla/5.0 (") {
        return Err(from_a_page());
    }
    let in_path = request.uri().path().strip_prefix(ECOWITT_PATH);
    let given = [
        in_path.map(|token| percent_decode_str(token.trim_matches('/')).collect()),
        query_bytes(&request, "PASSWORD"),
        bearer(request.headers()).map(Vec::from),
    ];
    let advice =
        format!("give one of the gateway's tokens as the station's key, or in the path {ECOWITT_PATH}/TOKEN");
    admit(&access, request, given, &advice)
}

fn admit(
    access: &Access,
    mut request: Request,
    given: impl IntoIterator<Item = Option<Vec<u8>>>,
    advice: &str,
) -> Result<Request, Answer> {
    // A browser posts for any page that its user has open, and then names the page. The gateway serves none of its own.
    if access.admits_everyone() && request.headers().contains_key(header::ORIGIN) {
        return Err(from_a_page());
    }
    let mut denial = Denial::Unknown;
    for token in given {
        match access.admit(token.as_deref()) {
            Ok(rights) => {
                request.extensions_mut().insert(rights);
                return Ok(request);
            }
            Err(Denial::Unreadable) => denial = Denial::Unreadable,
            Err(Denial::Unknown) => {}
        }
    }
    Err(denial.answer(advice))
}

fn from_a_page() -> Answer {
    let message =
        "without tokens, the gateway takes nothing from a web page; leave out `Origin`, or give it tokens";
    Answer::failure(StatusCode::FORBIDDEN, message)
}
