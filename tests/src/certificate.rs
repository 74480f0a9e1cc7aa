use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A new certificate for `host` and its key, in PEM.
pub fn self_signed(host: &str) -> [String; 2] {
    let rcgen::CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed([host.into()]).unwrap();
    [cert.pem(), signing_key.serialize_pem()]
}

/// A client that trusts this certificate alone.
pub fn trusting(certificate: &str) -> ureq::Agent {
    let roots = RootCerts::from([Certificate::from_pem(certificate.as_bytes()).unwrap()]);
    let tls = TlsConfig::builder().root_certs(roots);
    #[expect(deprecated, reason = "the programs use ring too")]
    let tls = tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = ureq::Agent::config_builder().proxy(None).max_idle_connections(0);
    config.tls_config(tls.build()).build().into()
}
