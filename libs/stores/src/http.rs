//! What the stores that speak HTTP share.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::Agent;
use ureq::http::{Response, StatusCode, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use crate::{Outage, TIMEOUT};

/// It holds secrets, so it is not `Debug`.
#[derive(Default)]
pub struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
    pub api_key: Option<String>,
    /// In PEM.
    pub authorities: Option<String>,
}

impl Login {
    /// The value of that header. The API key goes first, under `key_scheme`.
    pub(crate) fn authorization(&self, key_scheme: &str) -> Option<String> {
        let password = self.password.as_deref().unwrap_or_default();
        let basic = |name| format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}")));
        self.api_key.as_ref().map(|key| format!("{key_scheme} {key}")).or(self.username.as_ref().map(basic))
    }
}

/// It follows no redirect, which could take credentials elsewhere. `authorities` replace the public ones.
pub(crate) fn client(authorities: Option<&str>) -> Agent {
    let certificates = authorities.map(|pem| {
        let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
        RootCerts::from(ureq::tls::parse_pem(pem.as_bytes()).filter_map(certificate))
    });
    let tls = TlsConfig::builder().root_certs(certificates.unwrap_or(RootCerts::WebPki)).build();
    let config = Agent::config_builder().http_status_as_error(false).max_redirects(0).user_agent("swale");
    config.timeout_global(Some(TIMEOUT)).tls_config(tls).build().into()
}

impl From<ureq::Error> for Outage {
    /// Some errors quote the URL, which is all the secret that a webhook has.
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
                Self::new("the URL or the credentials are malformed")
            }
            other => Self::new(other),
        }
    }
}

impl Outage {
    pub(crate) fn of_answer<B>(answer: &Response<B>, message: String) -> Self {
        let seconds =
            answer.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let seconds = seconds.or((answer.status() == StatusCode::TOO_MANY_REQUESTS).then_some(0));
        Self { retry_after: seconds.map(Duration::from_secs), ..Self::new(message) }
    }
}
