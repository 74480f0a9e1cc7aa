//! Requests over CoAP.

use std::net::UdpSocket;
use std::time::Duration;

use coap_lite::{CoapOption, CoapRequest, Packet, RequestType};
use swale_gateway::TELEMETRY_PATH;

use crate::{Gateway, event};

/// The answer's code, and how many events were stored.
pub(crate) fn post(
    gateway: &Gateway,
    socket: &UdpSocket,
    option: Option<(CoapOption, &[u8])>,
    body: &str,
) -> (String, usize) {
    let mut request = CoapRequest::<()>::new();
    request.set_method(RequestType::Post);
    request.set_path(TELEMETRY_PATH);
    option.into_iter().for_each(|(option, value)| request.message.add_option(option, value.into()));
    request.message.payload = body.into();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.send_to(&request.message.to_bytes().unwrap(), gateway.coap_address).unwrap();
    let mut answer = [0; 512];
    let length = socket.recv(&mut answer).unwrap();
    (Packet::from_bytes(&answer[..length]).unwrap().header.get_code(), gateway.published().len())
}

#[test]
fn a_coap_retransmission_gets_the_same_answer_and_counts_once() {
    let (gateway, socket) = (Gateway::start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let exchange = |node: &str| post(&gateway, &socket, None, &event(node).to_string());
    // The last is a device that starts its message IDs again on waking.
    assert_eq!(["a", "a", "b"].map(exchange), [("2.04".into(), 1), ("2.04".into(), 0), ("2.04".into(), 1)]);
}

#[test]
fn a_number_in_a_coap_option_may_have_leading_zeros() {
    let (gateway, socket) = (Gateway::start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (json, senml) = (&*event("a").to_string(), r#"[{"n": "a:t", "v": 1}]"#);
    for (option, value, body, code) in [
        (CoapOption::ContentFormat, &[0, 50][..], json, "2.04"),
        (CoapOption::ContentFormat, &[0, 0], json, "2.04"),
        (CoapOption::ContentFormat, &[0, 110], senml, "2.04"),
        (CoapOption::ContentFormat, &[0, 110], json, "4.00"),
        (CoapOption::ContentFormat, &[1, 50], json, "4.15"),
        (CoapOption::ContentFormat, &[1, 0, 0, 0, 50], json, "4.15"),
        // The only block; the first of several; and a later one.
        (CoapOption::Block1, &[0, 0, 0x06], json, "2.04"),
        (CoapOption::Block1, &[0, 0x0E], json, "4.13"),
        (CoapOption::Block1, &[1, 0x06], json, "4.13"),
    ] {
        let wanted = (code.into(), usize::from(code == "2.04"));
        assert_eq!(post(&gateway, &socket, Some((option, value)), body), wanted, "{option:?} {value:?}");
    }
}

#[test]
fn a_node_that_is_not_utf_8_is_refused() {
    let (gateway, socket) = (Gateway::start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let exchange = |query: &[u8]| post(&gateway, &socket, Some((CoapOption::UriQuery, query)), "t,1");
    assert_eq!(exchange(b"node=k\xfchl"), ("4.00".into(), 0));
    assert_eq!(exchange("node=kühl".as_bytes()), ("2.04".into(), 1));
}
