//! Ends the transactions that a lone broker has left without markers.
//!
//! A broker that restarts during a commit completes it while its partitions have no leader, and Kafka 4 then skips
//! the commit markers. Readers of those partitions wait until the same producer commits there again, which on a topic
//! of alerts may be weeks later. An empty transaction over the partitions writes the markers. librdkafka can't make
//! one, so the three requests are sent from here, and only to a broker without TLS or SASL.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, ApiKey, EndTxnRequest, EndTxnResponse,
    InitProducerIdRequest, InitProducerIdResponse, RequestHeader, ResponseHeader, TopicName, TransactionalId,
};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

const TIMEOUT: Duration = Duration::from_secs(10);
/// While the coordinator is busy, a request is sent again for about as long as the [`TIMEOUT`].
const RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(200);
/// Of each request. Every broker takes it.
const VERSION: i16 = 0;

/// Fences `transactional_id`, and commits an empty transaction on the `partitions` of these topics.
pub fn commit_markers(
    broker: (&str, u16),
    transactional_id: &str,
    partitions: &[(&str, i32)],
) -> io::Result<()> {
    let address = broker.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let id = TransactionalId(StrBytes::from_string(transactional_id.into()));

    let init = InitProducerIdRequest::default()
        .with_transactional_id(Some(id.clone()))
        .with_transaction_timeout_ms(TIMEOUT.as_millis() as i32);
    let producer =
        call(&stream, ApiKey::InitProducerId, &init, |answer: &InitProducerIdResponse| answer.error_code)?;
    for (topic, partition) in partitions {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(TopicName(StrBytes::from_string((*topic).into())))
            .with_partitions(vec![*partition]);
        let add = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id.clone())
            .with_v3_and_below_producer_id(producer.producer_id)
            .with_v3_and_below_producer_epoch(producer.producer_epoch)
            .with_v3_and_below_topics(vec![topic]);
        call(&stream, ApiKey::AddPartitionsToTxn, &add, |answer: &AddPartitionsToTxnResponse| {
            let mut results =
                answer.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
            results.next().map_or(answer.error_code, |result| result.partition_error_code)
        })?;
    }
    let end = EndTxnRequest::default()
        .with_transactional_id(id)
        .with_producer_id(producer.producer_id)
        .with_producer_epoch(producer.producer_epoch)
        .with_committed(true);
    call(&stream, ApiKey::EndTxn, &end, |answer: &EndTxnResponse| answer.error_code).map(drop)
}

/// Sends a request until the coordinator is ready for it.
fn call<Answer: Decodable>(
    stream: &TcpStream,
    key: ApiKey,
    request: &impl Encodable,
    error_code: fn(&Answer) -> i16,
) -> io::Result<Answer> {
    let attempt = || {
        let answer = exchange(stream, (key, VERSION), request)?;
        match ResponseError::try_from_code(error_code(&answer)) {
            Some(error) => Err(io::Error::other(error)),
            None => Ok(answer),
        }
    };
    let is_busy = |error: &io::Error| {
        let answered = error.get_ref().and_then(|cause| cause.downcast_ref());
        matches!(
            answered,
            Some(ResponseError::ConcurrentTransactions | ResponseError::CoordinatorLoadInProgress)
        )
    };
    attempt.retry(RETRIES).sleep(thread::sleep).when(is_busy).call()
}

/// On the wire, each message follows its length.
pub(super) fn exchange<Answer: Decodable>(
    mut stream: &TcpStream,
    (key, version): (ApiKey, i16),
    request: &impl Encodable,
) -> io::Result<Answer> {
    let header = RequestHeader::default()
        .with_request_api_key(key as i16)
        .with_request_api_version(version)
        .with_client_id(Some(StrBytes::from_static_str("swale")));
    let mut sent = Vec::new();
    header.encode(&mut sent, key.request_header_version(version)).map_err(io::Error::other)?;
    request.encode(&mut sent, version).map_err(io::Error::other)?;
    stream.write_all(&[&(sent.len() as u32).to_be_bytes(), &sent[..]].concat())?;

    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut answer = Vec::new();
    stream.take(u32::from_be_bytes(length).into()).read_to_end(&mut answer)?;
    let answer = &mut &answer[..];
    ResponseHeader::decode(answer, key.response_header_version(version)).map_err(io::Error::other)?;
    Answer::decode(answer, version).map_err(io::Error::other)
}
