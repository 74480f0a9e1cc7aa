use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::Reloaded;

/// A server's certificate, which may be renewed while it runs.
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor);

struct Renewable(Reloaded<CertifiedKey>);

impl Tls {
    /// Both files are PEM. A renewal writes one after the other, so the old pair stays until the new one fits.
    pub fn new(chain: PathBuf, key: PathBuf) -> io::Result<Self> {
        let provider =
            CryptoProvider::get_default().ok_or_else(|| io::Error::other("no cryptography is installed"))?;
        let config =
            ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let (config, files) = (config.map_err(io::Error::other)?, vec![chain.clone(), key.clone()]);
        let load = move || {
            let certificates =
                CertificateDer::pem_file_iter(&chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let certificates = certificates.map_err(|error| unusable(&chain, "certificate", error))?;
            let private =
                PrivateKeyDer::from_pem_file(&key).map_err(|error| unusable(&key, "private key", error))?;
            CertifiedKey::from_der(certificates, private, provider).map_err(|error| {
                io::Error::other(format!("{} and {} are no pair: {error}", chain.display(), key.display()))
            })
        };
        let resolver = Renewable(Reloaded::new(files, load, "serving the last certificate")?);
        Ok(Self(Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(resolver))).into()))
    }
}

/// The parser's own errors may quote the file.
fn unusable(file: &Path, what: &str, error: rustls::pki_types::pem::Error) -> io::Error {
    io::Error::other(match error {
        rustls::pki_types::pem::Error::Io(error) => format!("{}: {error}", file.display()),
        _ => format!("{} holds no {what} in PEM", file.display()),
    })
}

impl ResolvesServerCert for Renewable {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.last())
    }
}

impl fmt::Debug for Renewable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a certificate")
    }
}
