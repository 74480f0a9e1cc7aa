//! The built agent, against a listener that plays the gateway.
#![allow(clippy::unwrap_used)]

mod delivery;
mod equipment;
mod harness;
mod modbus;
mod relay;
mod sensors;
mod snmp;
mod spool;
mod swap;
mod systemd;
