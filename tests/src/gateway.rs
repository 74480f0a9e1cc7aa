use serde_json::{Value, json};

use crate::server::http;

/// A gateway, as a device knows it.
#[derive(Clone)]
pub struct Gateway {
    pub address: String,
    pub token: String,
}

impl Gateway {
    /// The status, if it answers.
    pub fn try_post(&self, body: &str) -> Option<u16> {
        let request = http().post(format!("http://{}/api/v1/sensor-telemetry-events", self.address));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        Some(request.content_type("application/json").send(body).ok()?.status().as_u16())
    }

    #[track_caller]
    pub fn post(&self, events: &[Value]) {
        assert_eq!(self.try_post(&json!(events).to_string()), Some(202));
    }
}
