use std::fs;
use std::io::Write;
use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;
use swale_events::Timestamp;

use crate::harness::{Pi, Request, eventually};

#[test]
fn readings_are_kept_through_any_answer_but_a_receipt_and_a_new_token_is_picked_up() {
    let pi = Pi::new();
    for (status, body) in [(401, ""), (503, ""), (400, "not TLS"), (202, "<h1>Log in</h1>"), (302, "")] {
        fs::write(pi.disk.path().join("token"), "old-secret\n").unwrap();
        let agent = pi.start("--simulate --token-file token");
        assert!(pi.request().accept("")[0].measurements.is_empty());
        let request = pi.request();
        assert!(request.head.contains("authorization: Bearer old-secret"));
        fs::write(pi.disk.path().join("token"), "new-secret").unwrap();
        let first = request.answer(status, "", body).remove(0);
        let again = pi.request();
        assert!(again.head.contains("Bearer new-secret"));
        assert_eq!((&again.events[0].boot_id, again.events[0].sequence), (&first.boot_id, Some(0)));
        assert!(agent.log().contains(&format!("answered {status}")) && !agent.log().contains("secret"));
    }
}

#[test]
fn what_is_refused_for_good_does_not_block_the_rest_and_a_large_request_is_halved() {
    let pi = Pi::new();
    let agent = pi.start("--simulate");
    eventually(|| agent.metric("spool_events") >= 4.0);
    pi.request().accept("");
    let all = pi.request().answer(413, "", "");
    let older = pi.request();
    let half = older.events.len();
    older.answer(
        400,
        "",
        &json!({"accepted": 0, "refused": half, "errors": [{"message": "is wrong"}]}).to_string(),
    );
    assert_eq!(pi.request().accept(""), all[half..]);
    assert_eq!(pi.take(1)[0].sequence, Some(all.len() as u64));
    assert_eq!(agent.metric(r#"dropped_events_total{reason="Refused"}"#), half as f64);
    agent.says("is wrong");
}

#[test]
fn a_client_that_never_finishes_its_request_for_the_metrics_is_cut_off() {
    let pi = Pi::new();
    let agent = pi.start("--simulate");
    eventually(|| agent.metric("spool_events") >= 1.0);
    let mut slow = std::net::TcpStream::connect(&agent.metrics).unwrap();
    slow.write_all(b"GET /").unwrap();
    eventually(|| slow.write_all(b"a").is_err());
    assert!(agent.metric("spool_events") >= 1.0);
}

#[test]
fn readings_taken_by_a_wrong_clock_get_their_right_time_even_after_a_restart() {
    // To the agent, a gateway that is a month ahead is the same as its own clock a month behind.
    const MONTH: i64 = 30 * 86_400_000;
    let (pi, began) = (Pi::new(), Timestamp::now());
    let first = pi.start("--simulate");
    pi.request();
    eventually(|| first.metric("spool_events") >= 3.0);
    first.stop();

    let pi = Pi { gateway: Pi::new().gateway, ..pi };
    let _second = pi.start("--simulate");
    let mut events = Vec::<swale_events::Telemetry>::new();
    // After the first, which only asks the time, until both runs have been heard from.
    while events.len() < 20 || events[1].boot_id == events[events.len() - 1].boot_id {
        let request = pi.request();
        let date = (Timestamp::now() + MONTH).civil().unwrap().strftime("date: %a, %d %b %Y %T GMT\r\n");
        events.extend(request.accept(&date.to_string()));
    }
    let possible = began + MONTH - 2_000..Timestamp::now() + MONTH;
    assert!(events[1..].iter().all(|event| possible.contains(&event.timestamp.unwrap())), "{events:?}");
}

#[test]
fn while_a_certificate_is_not_yet_valid_readings_are_spooled() {
    let pi = Pi::new();
    let server = |year| {
        let (key, mut parameters) =
            (KeyPair::generate().unwrap(), CertificateParams::new(["127.0.0.1".into()]).unwrap());
        parameters.not_before = date_time_ymd(year, 1, 1);
        let certificate = parameters.self_signed(&key).unwrap();
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        #[expect(deprecated, reason = "the provider that the programs use")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key);
        (certificate.pem(), Arc::new(config.unwrap()))
    };
    let ((early_pem, early), (valid_pem, valid)) = (server(2900), server(2000));
    fs::write(pi.disk.path().join("ca.pem"), early_pem + &valid_pem).unwrap();
    let address = pi.gateway.local_addr().unwrap();
    let agent =
        pi.start(&format!("--simulate --flush-after 50ms --ca-file ca.pem --gateway https://{address}"));
    assert!(ServerConnection::new(early).unwrap().complete_io(&mut pi.connection()).is_err());
    agent.says("not valid yet");
    agent.says("spooled");
    let accept = || {
        Request::read(StreamOwned::new(ServerConnection::new(valid.clone()).unwrap(), pi.connection()))
            .accept("")
    };
    accept();
    assert_eq!(accept()[0].sequence, Some(0));
}
