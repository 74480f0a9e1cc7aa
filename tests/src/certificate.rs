use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A new certificate for `host` and its key, in PEM, and a client that trusts it alone.
pub fn self_signed(host: &str) -> ([String; 2], ureq::Agent) {
    let rcgen::CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed([host.into()]).unwrap();
    let tls =
        TlsConfig::builder().root_certs(RootCerts::from([Certificate::from_der(cert.der()).to_owned()]));
    #[expect(deprecated, reason = "the programs use ring too")]
    let tls = tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = ureq::Agent::config_builder().proxy(None).max_idle_connections(0);
    ([cert.pem(), signing_key.serialize_pem()], config.tls_config(tls.build()).build().into())
}
