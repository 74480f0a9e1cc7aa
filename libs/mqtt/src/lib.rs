//! Connecting to the user's MQTT broker. Callers use version 5 of the protocol, whichever the broker has.

mod connection;
mod v3;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
pub use rumqttc::v5 as client;
pub use rumqttc::v5::mqttbytes::{QoS, v5 as packets};
use rumqttc::{TlsConfiguration, Transport};
use serde::Deserialize;

pub use self::connection::{Accepted, Connection};

/// Where a broker is, and how to log in. Secrets are in files, which are read for each connection.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Broker {
    url: String,
    username: Option<String>,
    password_file: Option<PathBuf>,
    /// Without it, the system's authorities are trusted.
    ca_file: Option<PathBuf>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

impl Broker {
    /// An error says what to mend, and holds no secret.
    pub fn options(&self, client_id: &str) -> Result<client::MqttOptions, String> {
        let url = self.url.parse::<Uri>().ok().filter(|_| !self.url.contains('@'));
        let (host, port, is_tls) = match url
            .as_ref()
            .map(|url| (url.scheme_str(), url.host(), url.port_u16()))
        {
            Some((Some("mqtt"), Some(host), port)) => (host, port.unwrap_or(1883), false),
            Some((Some("mqtts"), Some(host), port)) => (host, port.unwrap_or(8883), true),
            _ => return Err("the MQTT broker's url is not mqtt://HOST[:PORT] or mqtts://HOST[:PORT]".into()),
        };
        let read = |file: &Option<PathBuf>| {
            let read =
                |file: &PathBuf| fs::read(file).map_err(|error| format!("{}: {error}", file.display()));
            file.as_ref().map(read).transpose()
        };
        let mut options = client::MqttOptions::new(client_id, host, port);
        let mut network = options.network_options();
        network.set_tcp_nodelay(true);
        options.set_keep_alive(Duration::from_secs(15)).set_network_options(network);
        if let Some(username) = &self.username {
            let password = read(&self.password_file)?.unwrap_or_default();
            let password = str::from_utf8(password.trim_ascii())
                .map_err(|_| "the MQTT broker's passwordFile is not UTF-8; a password is text")?;
            options.set_credentials(username, password);
        }
        let client_auth = read(&self.certificate_file)?.zip(read(&self.key_file)?);
        let tls = match (is_tls, read(&self.ca_file)?) {
            (true, Some(ca)) => TlsConfiguration::Simple { ca, alpn: None, client_auth },
            (true, None) if client_auth.is_none() => TlsConfiguration::default(),
            (false, None) if client_auth.is_none() => return Ok(options),
            _ => {
                return Err("MQTT over TLS needs an mqtts:// url, and with a certificate a caFile too".into());
            }
        };
        options.set_transport(Transport::Tls(tls));
        Ok(options)
    }
}

#[test]
fn a_password_that_is_not_utf_8_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, b"secret\xff").unwrap();
    let broker = Broker {
        url: "mqtt://broker.invalid".into(),
        username: Some("swale".into()),
        password_file: Some(file.path().into()),
        ..Broker::default()
    };
    let cause = broker.options("swale").err().unwrap();
    assert!(cause.contains("not UTF-8") && !cause.contains("secret"), "{cause}");
}
