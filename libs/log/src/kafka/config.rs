use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

/// The flags that say how to reach Kafka.
#[derive(Clone, Debug, clap::Args)]
pub struct KafkaOptions {
    /// The brokers, as HOST:PORT, separated by commas
    #[arg(long, env = "SWALE_KAFKA_BOOTSTRAP_SERVERS", value_name = "BROKERS")]
    pub kafka_bootstrap_servers: String,
    /// A folder, such as a mounted Secret, with a file for each librdkafka property, named after it
    #[arg(long, env = "SWALE_KAFKA_PROPERTIES", value_name = "DIR")]
    pub kafka_properties: Option<PathBuf>,
}

/// Why the user's Kafka properties can't be used. It never shows a value, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("can't read the Kafka properties in {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path}: librdkafka has no such property, or refuses its value; see docs/guides/kafka.md")]
    Refused { path: PathBuf },
}

/// How to reach one Kafka cluster. It holds secrets, so it is not `Debug`.
#[derive(Clone)]
pub struct Kafka {
    properties: BTreeMap<String, String>,
}

impl Kafka {
    pub fn new(options: &KafkaOptions) -> Result<Self, ConfigError> {
        // Started by librdkafka, OpenSSL would free its memory at the exit, under the threads that still use it.
        openssl_sys::init();
        let mut properties = match &options.kafka_properties {
            Some(folder) => read_properties(folder)?,
            None => BTreeMap::new(),
        };
        properties.insert("bootstrap.servers".into(), options.kafka_bootstrap_servers.clone());
        // The vendored OpenSSL looks for authorities in /usr/local/ssl, where no system has them. With `probe`, librdkafka
        // tries the usual places unless it has `ssl.ca.pem`, but it would then pass over OpenSSL's own variables.
        if ["SSL_CERT_FILE", "SSL_CERT_DIR"]
            .iter()
            .all(|name| env::var_os(name).is_none_or(|path| path.is_empty()))
        {
            properties.entry("ssl.ca.location".into()).or_insert_with(|| "probe".into());
        }
        Ok(Self { properties })
    }

    /// Whether the brokers are reached without TLS and SASL.
    pub fn is_plaintext(&self) -> bool {
        self.properties
            .get("security.protocol")
            .is_none_or(|protocol| protocol.eq_ignore_ascii_case("plaintext"))
    }

    /// One client's configuration. The user's properties override `defaults`, but not `required`, on which
    /// Swale's guarantees rest.
    pub fn client(&self, defaults: &[(&str, &str)], required: &[(&str, &str)]) -> ClientConfig {
        let shared = [("client.id", "swale"), ("reconnect.backoff.max.ms", "1000")];
        let users = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        for (name, value) in
            shared.iter().chain(defaults).copied().chain(users).chain(required.iter().copied())
        {
            config.set(name, value);
        }
        config.set("allow.auto.create.topics", "false");
        config
    }
}

fn read_properties(folder: &Path) -> Result<BTreeMap<String, String>, ConfigError> {
    let unreadable = |path: &Path, cause| ConfigError::Unreadable { path: path.into(), cause };
    let mut properties = BTreeMap::new();
    for entry in fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))? {
        let entry = entry.map_err(|cause| unreadable(folder, cause))?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        // Kubernetes keeps a mounted Secret's versions in entries such as `..data`.
        if name.starts_with('.') {
            continue;
        }
        let text = fs::read_to_string(&path).map_err(|cause| unreadable(&path, cause))?;
        let value = text.trim_end_matches(['\r', '\n']);
        // Tried here, because the error that a client would give later quotes the value.
        if let Err(KafkaError::ClientConfig(..) | KafkaError::Nul(_)) =
            ClientConfig::new().set(&name, value).create_native_config()
        {
            return Err(ConfigError::Refused { path });
        }
        properties.insert(name, value.to_owned());
    }
    Ok(properties)
}
