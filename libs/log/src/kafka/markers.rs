//! Ends the transactions that a lone broker has left without markers.
//!
//! A broker that restarts during a commit completes it while its partitions have no leader, and Kafka 4 then skips
//! the commit markers. Readers of those partitions wait until the same producer commits there again, which on a topic
//! of alerts may be weeks later. An empty transaction over the partitions writes the markers. librdkafka can't make
//! one, so the three requests are written here, in the protocol's version 0, and only for a broker without TLS or SASL.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode::{self, ConcurrentTransactions, CoordinatorLoadInProgress};

const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_millis(50);
const INIT_PRODUCER_ID: i16 = 22;
const ADD_PARTITIONS_TO_TXN: i16 = 24;
const END_TXN: i16 = 26;
/// In each answer, after the correlation ID and the throttle time.
const BODY: usize = 8;

/// Fences `transactional_id`, and commits an empty transaction on the `partitions` of these topics.
pub fn commit_markers(
    broker: (&str, u16),
    transactional_id: &str,
    partitions: &[(&str, i32)],
) -> io::Result<()> {
    let address = broker.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let (id, timeout) = (string(transactional_id), (TIMEOUT.as_millis() as i32).to_be_bytes());
    let answer = call(&mut stream, INIT_PRODUCER_ID, &[&id, &timeout], |_| BODY)?;
    let id_and_epoch = answer.get(BODY + 2..BODY + 12).ok_or(io::ErrorKind::InvalidData)?;
    let one = 1_i32.to_be_bytes();
    for (topic, partition) in partitions {
        let request = [&id, id_and_epoch, &one, &string(topic), &one, &partition.to_be_bytes()];
        call(&mut stream, ADD_PARTITIONS_TO_TXN, &request, |length| length.saturating_sub(2))?;
    }
    call(&mut stream, END_TXN, &[&id, id_and_epoch, &[u8::from(true)]], |_| BODY).map(drop)
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// Sends a request until the coordinator is ready for it. `error_at` finds the error code from the answer's length.
fn call(
    stream: &mut TcpStream,
    api: i16,
    fields: &[&[u8]],
    error_at: fn(usize) -> usize,
) -> io::Result<Vec<u8>> {
    let (version_and_correlation_id, began) = ([0; 6], Instant::now());
    let request =
        [&api.to_be_bytes()[..], &version_and_correlation_id, &string("swale"), &fields.concat()].concat();
    loop {
        stream.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat())?;
        let (mut length, mut answer) = ([0; 4], Vec::new());
        stream.read_exact(&mut length)?;
        stream.take(u32::from_be_bytes(length).into()).read_to_end(&mut answer)?;
        let code = answer.get(error_at(answer.len())..).and_then(<[u8]>::first_chunk);
        let code = i32::from(i16::from_be_bytes(*code.ok_or(io::ErrorKind::InvalidData)?));
        let is_busy =
            [ConcurrentTransactions, CoordinatorLoadInProgress].iter().any(|busy| *busy as i32 == code);
        if code == RDKafkaErrorCode::NoError as i32 {
            return Ok(answer);
        } else if !is_busy || began.elapsed() > TIMEOUT {
            return Err(io::Error::other(format!("Kafka answered request {api} with error {code}")));
        }
        thread::sleep(RETRY_AFTER);
    }
}
