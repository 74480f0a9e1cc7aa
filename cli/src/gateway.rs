//! The gateway's flags, which `swale run` and `swale gateway` share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use swale_gateway::{Access, Listeners};
use swale_runtime::SinkOptions;
use swale_service::{Ports, host_name};
use tokio::net::{TcpListener, UdpSocket};

use crate::Misuse;
use crate::tls::TlsFlags;

#[derive(clap::Args)]
pub(crate) struct Listen {
    /// Where the gateway takes readings
    #[arg(long, env = "SWALE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Where it also takes them over HTTPS, such as 0.0.0.0:8443
    #[arg(long, env = "SWALE_TLS_LISTEN", value_name = "ADDRESS")]
    pub(crate) tls_listen: Option<SocketAddr>,
    /// A folder, such as a mounted Secret, in which each file holds a bearer token that the gateway accepts. `swale token` keeps its list there too
    #[arg(long, env = "SWALE_TOKENS", value_name = "DIR")]
    tokens: Option<PathBuf>,
    /// Take readings from anyone, even beyond loopback
    #[arg(long, conflicts_with = "tokens")]
    allow_anonymous: bool,
    /// A further name at which it takes readings without tokens. Addresses and this machine's name need none
    #[arg(long, env = "SWALE_ALLOW_HOST", value_name = "NAME", value_delimiter = ',', value_parser = host_name)]
    allow_host: Vec<String>,
    /// Where the gateway also takes readings over CoAP, such as 127.0.0.1:5683
    #[arg(long, env = "SWALE_COAP_LISTEN", value_name = "ADDRESS")]
    coap_listen: Option<SocketAddr>,
    /// A YAML file with the gateway's MQTT broker and subscriptions, and the groups of nodes
    #[arg(long, env = "SWALE_GATEWAY_CONFIG", value_name = "FILE")]
    gateway_config: Option<PathBuf>,
    /// Names the session that the MQTT broker keeps; each replica needs its own, and must keep it
    #[arg(long, env = "SWALE_MQTT_CLIENT_ID", value_name = "ID", default_value = "swale")]
    mqtt_client_id: String,
}

impl Listen {
    /// Where the gateway's configuration names no broker, devices are reached through that of the `sinks`.
    pub(crate) async fn open(
        &self,
        tls: &TlsFlags,
        sinks: Option<&SinkOptions>,
    ) -> anyhow::Result<Listeners> {
        let exposed = self
            .coap_listen
            .into_iter()
            .chain([self.listen])
            .chain(self.tls_listen)
            .find(|address| !address.ip().is_loopback());
        let access = match (&self.tokens, exposed) {
            (Some(folder), _) => {
                Access::in_folder(folder).map_err(|error| Misuse(format!("{}: {error}", folder.display())))?
            }
            (None, Some(address)) if !self.allow_anonymous => {
                bail!(Misuse(format!("anyone could post to {address}; pass --tokens, or --allow-anonymous")))
            }
            (None, _) => Access::default(),
        };
        let settings = self.gateway_config.as_deref().map(swale_standalone::load_settings).transpose()?;
        let taken = |address, flag| format!("can't listen on {address}, so choose another {flag}");
        let coap = match self.coap_listen {
            Some(address) => {
                Some(UdpSocket::bind(address).await.with_context(|| taken(address, "--coap-listen"))?)
            }
            None => None,
        };
        Ok(Listeners {
            http: Ports {
                http: TcpListener::bind(self.listen).await.with_context(|| taken(self.listen, "--listen"))?,
                https: tls.open(self.tls_listen, "--tls-listen").await?,
            },
            coap,
            access,
            allowed_hosts: self.allow_host.clone(),
            read_timeout: Duration::from_secs(30),
            settings: settings.unwrap_or_default(),
            mqtt_client_id: self.mqtt_client_id.clone(),
            spare_broker: sinks.and_then(|sinks| sinks.mqtt_broker.clone()),
        })
    }
}
