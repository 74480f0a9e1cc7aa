//! Quantities, topics and microservice IDs. Users' programs depend on how these are derived, so that never changes.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Every stage's notices, before the topic prefix.
pub const NOTICE_TOPIC: &str = "notice_event";
/// Every stage's dead letters, before the topic prefix.
pub const DEAD_LETTER_TOPIC: &str = "dead_letter_event";

/// The topics that stages of many kinds write to, before the topic prefix.
pub const SHARED_TOPICS: [&str; 4] = [NOTICE_TOPIC, DEAD_LETTER_TOPIC, "alert_event", "command_event"];

/// The longest value of a Kubernetes label.
pub(crate) const LABEL_LENGTH: usize = 63;

/// Where the gateway writes what devices send.
pub fn telemetry_topic(prefix: &str) -> Topic {
    Topic::new(prefix, "sensor_telemetry_event")
}

macro_rules! text_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

text_type! {
    /// The name of something measured, fit to be part of a topic's name.
    Quantity
}
text_type! {
    /// A Kafka topic's whole name, with the release's prefix.
    Topic
}
text_type! {
    /// Names a computation by its parameters alone. It fits a Kubernetes label.
    MicroserviceId
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fits = text.len() <= 40
            && text.starts_with(|first: char| first.is_ascii_lowercase())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        fits.then(|| Self(text.into())).ok_or_else(|| {
            format!("`{text}` can't name a quantity; use up to 40 of a-z, 0-9 and _, starting with a letter")
        })
    }
}

impl Topic {
    pub(crate) fn new(prefix: &str, name: &str) -> Self {
        Self(format!("{prefix}{name}"))
    }

    /// Checks the name of a topic that a user chose. Writing to one of Swale's own could feed a stage its output.
    pub(crate) fn check_users(name: &str) -> Result<(), String> {
        let legal = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.len() <= 200
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if !legal {
            return Err(format!(
                "`{name}` can't name a topic; use up to 200 letters, digits, `.`, `_` and `-`, \
                 starting with a letter or digit"
            ));
        }
        // Kafka takes `.` and `_` for the same when it looks for a clash.
        let plain = name.replace('.', "_");
        let beginnings = ["sensor_telemetry_", "windowed_", "swale_"];
        let kinds = ["formula_", "threshold_", "pattern_", "anomaly_detector_", "actuator_"];
        let ours = beginnings.iter().any(|start| plain.starts_with(start))
            || kinds.iter().any(|kind| plain.starts_with(kind) && plain.ends_with("_event"))
            || SHARED_TOPICS.contains(&plain.as_str());
        if ours {
            Err(format!("`{name}` is named like Swale's own topics; choose another name"))
        } else {
            Ok(())
        }
    }
}

impl MicroserviceId {
    /// `readable`, then a hash of those `others` that differ from their defaults. Each of `others` is a
    /// parameter's name, its value and its default; so a parameter added later leaves old IDs as they are.
    pub(crate) fn new(readable: String, others: &[(&str, Value, Value)]) -> Self {
        let differing = others.iter().filter(|(_, value, default)| value != default);
        let mut differing: Value = differing.map(|(name, value, _)| (*name, value.clone())).collect();
        differing.sort_all_objects();
        let mut id = match differing.to_string().as_str() {
            "{}" => readable,
            json => format!("{readable}_{}", short_hash(json)),
        };
        // A label can't end in `_`, as a quantity may.
        if id.len() > LABEL_LENGTH || id.ends_with('_') {
            let hash = short_hash(&id);
            id.truncate(LABEL_LENGTH - hash.len() - 1);
            id = format!("{id}_{hash}");
        }
        Self(id)
    }
}

fn short_hash(text: &str) -> String {
    Sha256::digest(text)[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}
