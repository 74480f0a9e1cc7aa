use std::fs;

use swale_tests::{DataSite, eventually, free_port, self_signed, trusting};

/// Writes a new pair, of which `files` say which, and gives a client that trusts it alone.
fn renew(site: &DataSite, files: &[&str]) -> ureq::Agent {
    let pair = self_signed("127.0.0.1");
    for (file, pem) in files.iter().zip(&pair) {
        fs::write(site.folder.join(file), pem).unwrap();
    }
    trusting(&pair[0])
}

#[test]
#[ignore = "runs the built program: tests/run site"]
fn the_gateway_and_the_console_serve_https_and_take_up_a_renewed_certificate_once_it_is_whole() {
    let (mut site, [gateway, console]) = (DataSite::new("https", &[]), [(); 2].map(|()| free_port()));
    let first = renew(&site, &["cert.pem", "key.pem"]);
    let refusal =
        |flags: &str| String::from_utf8(site.run(&format!("run site.yaml {flags}")).stderr).unwrap();
    assert!(refusal("--tls-cert=cert.pem --tls-key=key.pem").contains("give --tls-listen"));
    assert!(
        refusal("--tls-cert=cert.pem --tls-key=cert.pem --tls-listen=127.0.0.1:0")
            .contains("holds no private key")
    );
    assert!(
        refusal("--tls-cert=cert.pem --tls-key=key.pem --tls-listen=0.0.0.0:0").contains("anyone could post")
    );

    let flags = format!(
        "--tls-cert=cert.pem --tls-key=key.pem --tls-listen=127.0.0.1:{gateway} --console-tls-listen=127.0.0.1:{console}"
    );
    site.flags.extend(flags.split(' ').map(String::from));
    let server = site.start();
    // A client that never finishes its handshake holds no other up.
    let _stalled = std::net::TcpStream::connect(("127.0.0.1", gateway)).unwrap();
    let works = |client: &ureq::Agent| {
        let posted = client
            .post(format!("https://127.0.0.1:{gateway}/api/v1/sensor-telemetry-events?node=a&name=t"))
            .send("1");
        [posted.is_ok(), client.get(format!("https://127.0.0.1:{console}/api/v1/nodes")).call().is_ok()]
    };
    assert_eq!(works(&first), [true; 2]);
    renew(&site, &["cert.pem"]);
    eventually("the half to be seen", || {
        assert_eq!(works(&first), [true; 2]);
        server.log().contains("are no pair").then_some(())
    });
    let second = renew(&site, &["cert.pem", "key.pem"]);
    eventually("the renewal", || (works(&second) == [true; 2]).then_some(()));
    server.stop();
}
