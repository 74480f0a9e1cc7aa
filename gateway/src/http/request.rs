//! Reading a request's query, headers and body.

use std::borrow::Cow;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use flate2::read::MultiGzDecoder;
use percent_encoding::percent_decode;
use swale_events::limits;

use crate::answer::Answer;

/// The fields of a query or a form that say whose readings these are, and of what.
const NAMING_FIELDS: [&str; 7] = ["node", "group", "name", "db", "bucket", "ID", "PASSKEY"];

pub(super) fn sender(request: &Request) -> IpAddr {
    request.extensions().get().map_or(Ipv4Addr::UNSPECIFIED.into(), SocketAddr::ip)
}

pub(super) fn query(request: &Request) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
}

pub(super) fn query_field<'a>(request: &'a Request, name: &str) -> Option<Cow<'a, str>> {
    query(request).find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
}

/// A field of the query as it was sent, whether or not it is UTF-8.
pub(super) fn query_bytes(request: &Request, name: &str) -> Option<Vec<u8>> {
    let mut fields = raw_fields(request.uri().query()?.as_bytes());
    fields.find(|(key, value)| key == name.as_bytes() && !value.is_empty()).map(|(_, value)| value)
}

/// Decoding a form replaces the bytes that aren't UTF-8, which would give two senders one name.
pub(super) fn check_names(form: &[u8]) -> Result<(), Answer> {
    for (key, value) in raw_fields(form) {
        let name = NAMING_FIELDS.iter().find(|name| name.as_bytes().eq_ignore_ascii_case(&key));
        if let Some(name) = name.filter(|_| str::from_utf8(&value).is_err()) {
            return Err(Answer::bad_request(format!("`{name}` is not UTF-8")));
        }
    }
    Ok(())
}

pub(super) fn check_names_in_query(request: &Request) -> Result<(), Answer> {
    check_names(request.uri().query().unwrap_or_default().as_bytes())
}

fn raw_fields(form: &[u8]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    let decode = |text: &[u8]| {
        let spaced = Vec::from_iter(text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }));
        percent_decode(&spaced).collect()
    };
    form.split(|byte| *byte == b'&').filter_map(move |field| {
        let equals = field.iter().position(|byte| *byte == b'=')?;
        Some((decode(&field[..equals]), decode(&field[equals + 1..])))
    })
}

pub(super) fn header_text(request: &Request, name: header::HeaderName) -> &str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap_or("?"))
}

pub(super) async fn body(request: Request, read_timeout: Duration) -> Result<Bytes, Answer> {
    let is_gzip = match header_text(&request, header::CONTENT_ENCODING).to_lowercase().as_str() {
        "" | "identity" => false,
        "gzip" | "x-gzip" => true,
        _ => {
            let message = "this Content-Encoding is not supported; use gzip, or none";
            return Err(Answer::failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
    };
    let too_large = || {
        let message = format!("the body is over {} bytes; send smaller batches", limits::MESSAGE_BYTES);
        Answer::failure(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    let body = tokio::time::timeout(read_timeout, Bytes::from_request(request, &())).await.map_err(|_| {
        Answer::failure(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body took over {read_timeout:?}; send smaller batches"),
        )
    })?;
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        status => Answer::failure(status, rejection.body_text()),
    })?;
    if !is_gzip {
        return Ok(body);
    }
    let mut plain = Vec::new();
    match MultiGzDecoder::new(&*body).take(limits::MESSAGE_BYTES as u64 + 1).read_to_end(&mut plain) {
        Ok(..=limits::MESSAGE_BYTES) => Ok(plain.into()),
        Ok(_) => Err(too_large()),
        Err(error) => Err(Answer::bad_request(format!("the body is not gzip: {error}"))),
    }
}
