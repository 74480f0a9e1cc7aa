//! The devices' side: takes readings over HTTP, MQTT and CoAP, stamps them with the time of arrival, and
//! acknowledges them once the log has them. It hands them their commands.
//! It knows nothing of stages.

mod answer;
mod coap;
mod command_store;
mod commands;
pub mod devices;
mod http;
mod intake;
mod inventories;
mod metrics;
mod mqtt;
mod new_nodes;
mod refusals;
mod relays;
mod repeats;
mod retry;
mod saved_state;
mod separations;
mod server;
mod settings;
mod status;
mod subscription;

pub use devices::Access;
pub use server::{Followed, Listeners, TELEMETRY_PATH, serve};
pub use settings::Settings;
pub use status::{BrokerState, STATUS_PATH, Status};
