//! What the gateway tells `swale check`. It needs no token, so it names no address and quotes no error.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use swale_mqtt::client::ConnectionError;
use swale_mqtt::packets::ConnectReturnCode;

/// It is outside `/api/v1`, so that an Ingress doesn't show it.
pub const STATUS_PATH: &str = "/status";

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub broker: BrokerState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum BrokerState {
    /// The gateway's configuration names none.
    Unused,
    Connected,
    Unreachable,
    LoginRefused,
    /// A file of the login can't be read, or TLS fails.
    Misconfigured,
}

impl BrokerState {
    pub(crate) fn after(error: &ConnectionError) -> Self {
        match error {
            ConnectionError::ConnectionRefused(
                ConnectReturnCode::NotAuthorized | ConnectReturnCode::BadUserNamePassword,
            ) => Self::LoginRefused,
            ConnectionError::Tls(_) => Self::Misconfigured,
            _ => Self::Unreachable,
        }
    }
}

pub(crate) struct SharedBrokerState(Mutex<BrokerState>);

impl SharedBrokerState {
    pub(crate) fn new(has_broker: bool) -> Self {
        Self(Mutex::new(if has_broker { BrokerState::Unreachable } else { BrokerState::Unused }))
    }

    pub(crate) fn set(&self, state: BrokerState) {
        *self.0.lock() = state;
    }

    /// A connection has ended, or a try has failed and left its own cause.
    pub(crate) fn hang_up(&self) {
        let mut state = self.0.lock();
        if *state == BrokerState::Connected {
            *state = BrokerState::Unreachable;
        }
    }

    pub(crate) fn status(&self) -> Status {
        Status { broker: *self.0.lock() }
    }
}
