//! Reading a request's query, headers and body.

use std::borrow::Cow;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use flate2::read::MultiGzDecoder;
use swale_events::limits;

use crate::answer::Answer;

pub(super) fn sender(request: &Request) -> IpAddr {
    request.extensions().get().map_or(Ipv4Addr::UNSPECIFIED.into(), SocketAddr::ip)
}

pub(super) fn query(request: &Request) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
}

pub(super) fn query_field<'a>(request: &'a Request, name: &str) -> Option<Cow<'a, str>> {
    query(request).find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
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
