//! The certificate's flags, which the gateway and the console share.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use swale_service::Tls;
use tokio::net::TcpListener;

use crate::Misuse;

#[derive(clap::Args)]
pub(crate) struct TlsFlags {
    /// The certificate chain, in PEM, for the HTTPS ports. A renewed one is served within a second
    #[arg(long, env = "SWALE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "SWALE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl TlsFlags {
    /// `flag` is the one that gave `address`.
    pub(crate) async fn open(
        &self,
        address: Option<SocketAddr>,
        flag: &str,
    ) -> anyhow::Result<Option<(TcpListener, Tls)>> {
        let Some(address) = address else { return Ok(None) };
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        let (chain, key) = files.ok_or_else(|| Misuse(format!("{flag} needs --tls-cert and --tls-key")))?;
        let tls = Tls::new(chain, key).map_err(|error| Misuse(error.to_string()))?;
        let taken = || format!("can't listen on {address}, so choose another {flag}");
        Ok(Some((TcpListener::bind(address).await.with_context(taken)?, tls)))
    }

    /// Whoever gives a certificate must not be left believing that the plain ports use it.
    pub(crate) fn check_use(&self, addresses: &[Option<SocketAddr>]) -> Result<(), Misuse> {
        if self.tls_cert.is_some() && addresses.iter().all(Option::is_none) {
            return Err(Misuse(
                "HTTPS has ports of its own; give --tls-listen or --console-tls-listen".into(),
            ));
        }
        Ok(())
    }
}
