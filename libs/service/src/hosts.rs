//! The names at which a server without tokens answers.
//!
//! A web page can have its own name lead to any address (DNS rebinding), and its visitor's browser then lets it use the
//! server there. Such a request still has the page's name as its `Host`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};

use crate::Ports;

/// Nobody can register a name under these, so only the local network says where it leads.
const LOCAL_DOMAINS: [&str; 5] = [".local", ".lan", ".internal", ".home.arpa", ".svc"];

/// Any IP address, `localhost`, this machine's name and those that the user gives. Beyond loopback, the local network's
/// names too: whoever controls those can reach the server anyway.
#[derive(Clone)]
pub struct Hosts {
    names: Arc<[String]>,
    is_on_network: bool,
}

impl Hosts {
    pub fn new(ports: &Ports, given: &[String]) -> Self {
        let machine = rustix::system::uname().nodename().to_str().unwrap_or("localhost").to_owned();
        let short = machine.split('.').next().unwrap_or_default();
        let own = ["localhost".into(), short.into(), format!("{short}.local"), machine.clone()];
        let names = own.iter().chain(given).map(|name| normalized(name)).collect();
        Self { names, is_on_network: !ports.is_loopback() }
    }

    /// The error names the `flag` that allows a host.
    pub fn check(&self, headers: &HeaderMap, flag: &str) -> Result<(), String> {
        // A browser always names a host, and a small device may not.
        if headers.get(header::HOST).is_none_or(|host| host.is_empty()) {
            return Ok(());
        }
        let host = host(headers).ok_or("the header `Host` is no name or address")?;
        let is_local = !host.contains('.') || LOCAL_DOMAINS.iter().any(|domain| host.ends_with(domain));
        if host.parse::<IpAddr>().is_ok() || self.names.contains(&host) || self.is_on_network && is_local {
            return Ok(());
        }
        Err(format!(
            "without tokens, Swale doesn't answer at the name {host}; use its address, or start it with {flag} {host}"
        ))
    }
}

/// Whether the request was made to `localhost`, by that name or its address.
pub fn names_loopback(headers: &HeaderMap) -> bool {
    host(headers).is_some_and(|host| {
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

/// Reads a host that the user allows, as a flag's value.
pub fn host_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.contains('*') && text.parse::<Authority>().is_ok_and(|parsed| parsed.host() == text);
    is_name
        .then(|| text.into())
        .ok_or("give a whole name without a scheme or a port, such as swale.example.org")
}

fn host(headers: &HeaderMap) -> Option<String> {
    Some(normalized(Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok()?.host()))
}

fn normalized(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}
