//! Reading a request's query, headers and body.

use std::borrow::Cow;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use flate2::read::MultiGzDecoder;
use futures::StreamExt;
use percent_encoding::percent_decode;
use swale_events::limits;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use super::bodies::{Bodies, Share};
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

pub(super) async fn body(request: Request, bodies: &Bodies) -> Result<Bytes, Answer> {
    body_within(request, bodies, &mut Allowance::default()).await
}

/// How large a body may be, zipped or unzipped. By default as large as any message.
#[derive(Default)]
pub(super) struct Allowance<'a> {
    /// A greater limit, and the turns that bodies take to use it, since only one such body fits in their memory.
    large: Option<(usize, &'a Semaphore)>,
    turn: Option<SemaphorePermit<'a>>,
}

impl<'a> Allowance<'a> {
    pub(super) fn large(max_bytes: usize, turns: &'a Semaphore) -> Self {
        Self { large: Some((max_bytes, turns)), turn: None }
    }

    async fn admit(&mut self, bytes: usize, patience: Duration) -> Result<(), Answer> {
        let max_bytes = self.large.map_or(limits::MESSAGE_BYTES, |(max_bytes, _)| max_bytes);
        if bytes > max_bytes {
            let message = format!("the body is over {max_bytes} bytes; send smaller batches");
            return Err(Answer::failure(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        if let Some((_, turns)) = self.large.filter(|_| bytes > limits::MESSAGE_BYTES && self.turn.is_none())
        {
            let busy = || {
                Answer::failure(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "other large writes are under way; send it again",
                )
            };
            self.turn =
                Some(timeout(patience, turns.acquire()).await.ok().and_then(Result::ok).ok_or_else(busy)?);
        }
        Ok(())
    }
}

/// A body, with its share of the memory.
struct HeldBody {
    bytes: Vec<u8>,
    _share: Share,
}

impl AsRef<[u8]> for HeldBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) async fn body_within(
    request: Request,
    bodies: &Bodies,
    allowance: &mut Allowance<'_>,
) -> Result<Bytes, Answer> {
    let is_gzip = match header_text(&request, header::CONTENT_ENCODING).to_lowercase().as_str() {
        "" | "identity" => false,
        "gzip" | "x-gzip" => true,
        _ => {
            let message = "this Content-Encoding is not supported; use gzip, or none";
            return Err(Answer::failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
    };
    let read_timeout = bodies.read_timeout;
    let too_slow = |_| {
        let message = format!("the body took over {read_timeout:?}; send smaller batches");
        Answer::failure(StatusCode::REQUEST_TIMEOUT, message)
    };
    let mut deadline = Instant::now() + read_timeout;
    let declared = request.body().size_hint().lower().min(limits::MESSAGE_BYTES as u64) as usize;
    let mut parts = request.into_body().into_data_stream();
    let (mut length, mut share) = (0, bodies.share());
    share.reserve(declared)?;
    while let Some(part) =
        share.unless_evicted(timeout_at(deadline, parts.next())).await?.map_err(too_slow)?
    {
        let part = part.map_err(|error| Answer::bad_request(format!("can't read the body: {error}")))?;
        length += part.len();
        share.grow_to(length.max(declared))?;
        // A wait for a turn is not the sender's fault.
        let start = Instant::now();
        share.unless_evicted(allowance.admit(length, read_timeout)).await??;
        deadline += start.elapsed();
        share.append(&part)?;
    }
    let mut bytes = share.take_received()?;
    if is_gzip {
        bytes = unzipped(&bytes, &mut share, allowance, read_timeout).await?;
    }
    share.finish()?;
    Ok(if share.is_empty() { bytes.into() } else { Bytes::from_owner(HeldBody { bytes, _share: share }) })
}

async fn unzipped(
    zipped: &[u8],
    share: &mut Share,
    allowance: &mut Allowance<'_>,
    patience: Duration,
) -> Result<Vec<u8>, Answer> {
    let (mut decoder, mut plain) = (MultiGzDecoder::new(zipped), Vec::new());
    loop {
        match decoder.by_ref().take(limits::MESSAGE_BYTES as u64 + 1).read_to_end(&mut plain) {
            Ok(0) => return Ok(plain),
            Ok(_) => {
                share.grow_to(zipped.len() + plain.len())?;
                share.unless_evicted(allowance.admit(plain.len(), patience)).await??;
            }
            Err(error) => return Err(Answer::bad_request(format!("the body is not gzip: {error}"))),
        }
    }
}
