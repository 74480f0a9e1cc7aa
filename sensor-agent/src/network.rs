//! The address of a device on the network.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use anyhow::Context;

/// `address` is a host, with or without a port. It is looked up for each connection, since a name may move.
pub(crate) fn resolve(address: &str, default_port: u16) -> anyhow::Result<SocketAddr> {
    let found = if address.contains(':') && address.parse::<IpAddr>().is_err() {
        address.to_socket_addrs()
    } else {
        (address, default_port).to_socket_addrs()
    };
    // Devices that have both sorts of address mostly listen on IPv4 alone.
    let first = found.context("can't look the `address` up")?.min_by_key(SocketAddr::is_ipv6);
    first.context("the `address` names no host")
}

#[test]
fn the_port_may_be_left_out() {
    for (address, found) in
        [("10.0.0.7", "10.0.0.7:502"), ("10.0.0.7:8502", "10.0.0.7:8502"), ("::1", "[::1]:502")]
    {
        assert_eq!(resolve(address, 502).unwrap().to_string(), found);
    }
}
