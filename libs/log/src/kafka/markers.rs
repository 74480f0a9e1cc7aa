//! Ends the transactions that a lone broker has left without markers.
//!
//! A broker that restarts during a commit completes it while its partitions have no leader, and Kafka 4 then skips
//! the commit markers. Such a transaction *hangs*: its partitions have it open, and its coordinator is done with it. Their
//! readers wait until the same producer commits there again, which a stage that was edited, moved or deleted never does.
//!
//! Any engine writes those markers, for all of the site's writers. librdkafka can't, so the requests are sent from here, and
//! only to a broker without TLS or SASL.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ConstantBuilder};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, DescribeProducersRequest, DescribeProducersResponse,
    DescribeTransactionsRequest, DescribeTransactionsResponse, InitProducerIdRequest, InitProducerIdResponse,
    ListTransactionsRequest, ListTransactionsResponse, MetadataRequest, MetadataResponse, RequestHeader,
    ResponseHeader, TopicName, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use swale_service::Stop;

const TIMEOUT: Duration = Duration::from_secs(5);
/// While the coordinator is busy, a request is sent again for about as long as the [`TIMEOUT`].
const RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(100);
/// The time between two looks at the broker.
pub(super) const WATCH_INTERVAL: Duration = Duration::from_secs(10);
/// A broker skips markers only as it stops or starts, so no more are looked for once a connection is so old.
const TIME_TO_START: Duration = Duration::from_secs(120);

/// A connection to a cluster's only broker.
pub(super) struct LoneBroker {
    stream: TcpStream,
    topic_prefix: String,
}

/// A transaction as one partition sees it.
struct OpenTransaction {
    topic: TopicName,
    partition: i32,
    producer: ProducerState,
}

impl OpenTransaction {
    fn is(&self, other: &Self) -> bool {
        (&self.topic, self.partition, self.producer.current_txn_start_offset)
            == (&other.topic, other.partition, other.producer.current_txn_start_offset)
    }

    fn is_part_of(&self, transaction: &TransactionState) -> bool {
        transaction
            .topics
            .iter()
            .any(|one| one.topic == self.topic && one.partitions.contains(&self.partition))
    }
}

impl LoneBroker {
    /// None for a broker before Kafka 3, which can't tell of its transactions.
    pub(super) fn connect(address: (&str, u16), topic_prefix: &str) -> io::Result<Option<Self>> {
        let address = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let broker = Self { stream, topic_prefix: topic_prefix.into() };
        let known = broker.versions()?.api_keys;
        let needed = [ApiKey::DescribeProducers, ApiKey::ListTransactions, ApiKey::WriteTxnMarkers];
        let is_able = needed.iter().all(|key| known.iter().any(|api| api.api_key == *key as i16));
        Ok(is_able.then_some(broker))
    }

    /// Writes the markers that the broker has skipped, or is about to. Fails once it has gone away.
    pub(super) fn watch(&self, stop: &Stop) -> io::Result<()> {
        let began = Instant::now();
        while !stop.is_cancelled() {
            if began.elapsed() < TIME_TO_START {
                self.repair_markers(&[])?;
            } else {
                self.versions()?;
            }
            thread::sleep(WATCH_INTERVAL);
        }
        Ok(())
    }

    /// Commits the site's hanging transactions. Fails if one of the `required` partitions can't be looked at yet.
    pub(super) fn repair_markers(&self, required: &[(&str, i32)]) -> io::Result<()> {
        let topics = self.topics()?;
        let open = self.open_transactions(&topics, required)?;
        if open.is_empty() {
            return Ok(());
        }
        let writers = self.writers_of(&open)?;
        let mut suspects = Vec::new();
        for open in &open {
            let writer = writers.iter().find(|writer| writer.producer_id == open.producer.producer_id);
            if let Some(writer) = writer.filter(|writer| !open.is_part_of(writer)) {
                suspects.push((open, writer));
            }
        }
        if suspects.is_empty() {
            return Ok(());
        }
        // Most have just ended as usual, between the two questions.
        let still_open = self.open_transactions(&topics, required)?;
        suspects.retain(|(open, _)| still_open.iter().any(|still| still.is(open)));
        suspects.into_iter().try_for_each(|(open, writer)| self.commit(open, writer))
    }

    fn versions(&self) -> io::Result<ApiVersionsResponse> {
        exchange(&self.stream, (ApiKey::ApiVersions, 0), &ApiVersionsRequest::default())
    }

    /// The site's, each with all its partitions.
    fn topics(&self) -> io::Result<DescribeProducersRequest> {
        let all = MetadataRequest::default().with_topics(None);
        let metadata: MetadataResponse = exchange(&self.stream, (ApiKey::Metadata, 4), &all)?;
        let mut request = DescribeProducersRequest::default();
        for topic in metadata.topics.into_iter().filter(|topic| !topic.is_internal) {
            if let Some(name) = topic.name.filter(|name| name.starts_with(&self.topic_prefix)) {
                let numbers = topic.partitions.iter().map(|partition| partition.partition_index).collect();
                request.topics.push(TopicRequest::default().with_name(name).with_partition_indexes(numbers));
            }
        }
        Ok(request)
    }

    fn open_transactions(
        &self,
        topics: &DescribeProducersRequest,
        required: &[(&str, i32)],
    ) -> io::Result<Vec<OpenTransaction>> {
        let answer: DescribeProducersResponse =
            exchange(&self.stream, (ApiKey::DescribeProducers, 0), topics)?;
        let mut open = Vec::new();
        for topic in answer.topics {
            for described in topic.partitions {
                let partition = described.partition_index;
                if required.contains(&(topic.name.as_str(), partition)) {
                    check(described.error_code)?;
                }
                for producer in described.active_producers {
                    if producer.current_txn_start_offset >= 0 {
                        open.push(OpenTransaction { topic: topic.name.clone(), partition, producer });
                    }
                }
            }
        }
        Ok(open)
    }

    /// What the coordinator knows of their producers, but for those of other applications.
    fn writers_of(&self, open: &[OpenTransaction]) -> io::Result<Vec<TransactionState>> {
        let producers = open.iter().map(|open| open.producer.producer_id).collect();
        let list = ListTransactionsRequest::default().with_producer_id_filters(producers);
        let listed = self
            .call(ApiKey::ListTransactions, &list, |answer: &ListTransactionsResponse| answer.error_code)?;
        let own = format!("{}swale_", self.topic_prefix);
        let ids = listed.transaction_states.into_iter().map(|listed| listed.transactional_id);
        let describe = DescribeTransactionsRequest::default()
            .with_transactional_ids(ids.filter(|id| id.starts_with(&own)).collect());
        let first_error = |answer: &DescribeTransactionsResponse| {
            let mut codes = answer.transaction_states.iter().map(|state| state.error_code);
            codes.find(|code| *code != 0).unwrap_or(0)
        };
        Ok(self.call(ApiKey::DescribeTransactions, &describe, first_error)?.transaction_states)
    }

    /// Several engines may do so at once. That is why it writes the marker itself: if it made an empty transaction, the next
    /// engine's fencing would abort that, and the hanging records with it.
    fn commit(&self, open: &OpenTransaction, writer: &TransactionState) -> io::Result<()> {
        let OpenTransaction { topic, partition, producer } = open;
        let (id, epoch) = (&writer.transactional_id, producer.producer_epoch as i16);
        tracing::warn!(
            topic = topic.as_str(),
            partition,
            writer = id.as_str(),
            "Kafka has skipped a marker; writing it"
        );
        // A writer that is not fenced could begin its next transaction, which the marker would then cut in two.
        if writer.producer_epoch <= epoch {
            let fence = InitProducerIdRequest::default()
                .with_transactional_id(Some(id.clone()))
                .with_transaction_timeout_ms(writer.transaction_timeout_ms);
            self.call(ApiKey::InitProducerId, &fence, |answer: &InitProducerIdResponse| answer.error_code)?;
        }
        let topic = WritableTxnMarkerTopic::default()
            .with_name(topic.clone())
            .with_partition_indexes(vec![*partition]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(producer.producer_id)
            .with_producer_epoch(epoch)
            .with_coordinator_epoch(producer.coordinator_epoch.max(0))
            .with_transaction_result(true)
            .with_topics(vec![topic]);
        let write = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        let answer: WriteTxnMarkersResponse = exchange(&self.stream, (ApiKey::WriteTxnMarkers, 1), &write)?;
        let topics = answer.markers.iter().flat_map(|marker| &marker.topics);
        let codes = topics.flat_map(|topic| &topic.partitions).map(|partition| partition.error_code);
        // That error means that another engine was first, and a later epoch has written there since.
        codes.filter(|code| *code != ResponseError::InvalidProducerEpoch.code()).try_for_each(check)
    }

    /// Sends a request of version 0 until the coordinator is ready for it.
    fn call<Answer: Decodable>(
        &self,
        key: ApiKey,
        request: &impl Encodable,
        error_code: fn(&Answer) -> i16,
    ) -> io::Result<Answer> {
        let attempt = || {
            let answer = exchange(&self.stream, (key, 0), request)?;
            check(error_code(&answer)).map(|()| answer)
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

fn check(error_code: i16) -> io::Result<()> {
    ResponseError::try_from_code(error_code).map_or(Ok(()), |error| Err(io::Error::other(error)))
}
