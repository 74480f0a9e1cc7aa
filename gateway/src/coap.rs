//! POST over CoAP (RFC 7252), a datagram a request.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use coap_lite::{CoapOption, CoapResponse, MessageClass, MessageType, Packet, RequestType, ResponseType};
use swale_formats::Decoder;
use swale_service::Stop;
use tokio::net::UdpSocket;
use tokio::task::JoinSet;

use crate::TELEMETRY_PATH;
use crate::answer::{self, Answer, RETRY_AFTER_SECONDS};
use crate::devices::{Access, Rights};
use crate::intake::Intake;

/// EXCHANGE_LIFETIME: after it, a sender may use a message ID again.
const REMEMBERED_FOR: Duration = Duration::from_secs(247);
const MAX_REMEMBERED: usize = 65_536;
const MAX_AT_ONCE: usize = 512;
const TOKEN: &[u8] = b"token=";

/// A sender, its message ID, and a checksum: a device that wakes from sleep may start at the same ID each time.
type Exchange = (SocketAddr, u16, u32);

/// The requests taken lately, each with its answer once there is one.
#[derive(Default)]
struct Exchanges {
    answers: HashMap<Exchange, Option<Vec<u8>>>,
    oldest_first: VecDeque<(Instant, Exchange)>,
}

impl Exchanges {
    fn forget_old(&mut self) {
        let is_full = self.oldest_first.len() >= MAX_REMEMBERED;
        let old = self.oldest_first.partition_point(|(began, _)| began.elapsed() > REMEMBERED_FOR);
        for (_, exchange) in self.oldest_first.drain(..old.max(is_full.into())) {
            self.answers.remove(&exchange);
        }
    }
}

pub(crate) async fn serve(socket: UdpSocket, intake: Intake, stop: Stop) {
    let (mut exchanges, mut working, mut buffer) = (Exchanges::default(), JoinSet::new(), vec![0; 1 << 16]);
    while !stop.is_cancelled() || !working.is_empty() {
        let (datagram, peer) = tokio::select! {
            Ok((length, peer)) = socket.recv_from(&mut buffer), if working.len() < MAX_AT_ONCE && !stop.is_cancelled() => {
                (&buffer[..length], peer)
            }
            Some(Ok((exchange, reply))) = working.join_next() => {
                let (exchange, reply): (Exchange, Vec<u8>) = (exchange, reply);
                let _ = socket.send_to(&reply, exchange.0).await;
                exchanges.answers.entry(exchange).and_modify(|answer| *answer = Some(reply));
                continue;
            }
            () = stop.cancelled(), if working.is_empty() => break,
            else => continue,
        };
        let Ok(request) = Packet::from_bytes(datagram) else { continue };
        let Some(CoapResponse { message: mut blank }) = CoapResponse::new(&request) else { continue };
        let exchange = (peer, request.header.message_id, crc32fast::hash(datagram));
        exchanges.forget_old();
        let reply = match (exchanges.answers.get(&exchange), admit(&request, &intake.access)) {
            (Some(answer), _) => answer.clone(),
            // A ping.
            _ if request.header.code == MessageClass::Empty => {
                blank.header.set_type(MessageType::Reset);
                blank.header.code = MessageClass::Empty;
                blank.to_bytes().ok()
            }
            (None, Err(refusal)) => {
                // A sender whose token wasn't accepted leaves no trace in the log.
                if !matches!(refusal.status, StatusCode::UNAUTHORIZED | StatusCode::SERVICE_UNAVAILABLE) {
                    intake.refusals.add_request(peer.ip(), &refusal);
                }
                Some(encode(blank, &refusal))
            }
            (None, Ok((rights, decoder))) => {
                exchanges.answers.insert(exchange, None);
                exchanges.oldest_first.push_back((Instant::now(), exchange));
                let intake = intake.clone();
                working.spawn(async move {
                    let taken = answer::take(&intake, (peer.ip(), &rights), decoder, &request.payload).await;
                    let (Ok(answer) | Err(answer)) = taken.and_then(|receipt| receipt.unless_all_refused());
                    (exchange, encode(blank, &answer))
                });
                None
            }
        };
        if let Some(reply) = reply {
            let _ = socket.send_to(&reply, peer).await;
        }
    }
}

fn admit(request: &Packet, access: &Access) -> Result<(Rights, Decoder), Answer> {
    let values = |option| request.get_option(option).into_iter().flatten();
    let (tokens, query): (Vec<_>, Vec<_>) =
        values(CoapOption::UriQuery).partition(|pair| pair.starts_with(TOKEN));
    // Whoever forges an address must not get much more sent to it than they sent, so this one is terse.
    let rights = access.admit(tokens.first().and_then(|pair| pair.strip_prefix(TOKEN)));
    let rights = rights.map_err(|denial| denial.answer("?token="))?;
    let query = query.into_iter().map(|pair| str::from_utf8(pair)).collect::<Result<Vec<_>, _>>();
    let query = query.map_err(|_| Answer::bad_request("the query is not UTF-8"))?;
    let query =
        query.iter().filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name.into(), value.into()));
    if !values(CoapOption::UriPath)
        .map(Vec::as_slice)
        .eq(TELEMETRY_PATH.split('/').skip(1).map(str::as_bytes))
    {
        return Err(Answer::failure(StatusCode::NOT_FOUND, TELEMETRY_PATH));
    }
    if request.header.code != MessageClass::Request(RequestType::Post) {
        return Err(Answer::failure(StatusCode::METHOD_NOT_ALLOWED, "use POST"));
    }
    // All but its lowest three bits say that there are other blocks.
    if uint(request, CoapOption::Block1) > Some(7) {
        return Err(Answer::failure(StatusCode::PAYLOAD_TOO_LARGE, "send each message in one datagram"));
    }
    let media_type = match uint(request, CoapOption::ContentFormat) {
        None | Some(0 | 50) => "",
        Some(110) => "application/senml+json",
        Some(42) => "application/protobuf",
        Some(_) => "this content format",
    };
    Ok((rights, answer::decoder(query, media_type)?))
}

/// An option that is a number, which a sender may pad with leading zeros (section 3.2).
fn uint(request: &Packet, option: CoapOption) -> Option<u32> {
    let digits = request.get_first_option(option)?.iter();
    Some(digits.fold(0, |number: u32, byte| number.saturating_mul(256).saturating_add((*byte).into())))
}

fn encode(mut reply: Packet, answer: &Answer) -> Vec<u8> {
    reply.header.code = MessageClass::Response(match answer.status {
        StatusCode::ACCEPTED => ResponseType::Changed,
        StatusCode::UNAUTHORIZED => ResponseType::Unauthorized,
        StatusCode::FORBIDDEN => ResponseType::Forbidden,
        StatusCode::NOT_FOUND => ResponseType::NotFound,
        StatusCode::METHOD_NOT_ALLOWED => ResponseType::MethodNotAllowed,
        StatusCode::PAYLOAD_TOO_LARGE => ResponseType::RequestEntityTooLarge,
        StatusCode::UNSUPPORTED_MEDIA_TYPE => ResponseType::UnsupportedContentFormat,
        StatusCode::SERVICE_UNAVAILABLE => {
            reply.add_option(CoapOption::MaxAge, vec![RETRY_AFTER_SECONDS]);
            ResponseType::ServiceUnavailable
        }
        _ => ResponseType::BadRequest,
    });
    let text = answer.receipt.summary().or(answer.message.clone()).unwrap_or_default();
    reply.payload = text[..text.floor_char_boundary(256)].into();
    reply.to_bytes().unwrap_or_default()
}
