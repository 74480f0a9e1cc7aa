//! Quantities, topics and microservice IDs. Users' programs depend on how these are derived, so that never changes.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use swale_events::topics;

use crate::Kind;

/// The topics that many parts write to, before the topic prefix.
pub const SHARED_TOPICS: [&str; 6] = [
    topics::NOTICES,
    topics::DEAD_LETTERS,
    topics::ALERTS,
    topics::HEALTH_ALERTS,
    topics::COMMANDS,
    topics::REPORTS,
];

/// Swale's other topics start with one of these, or are named `<kind>_<resource name>_event`.
pub(crate) const OWN_BEGINNINGS: [&str; 3] = ["sensor_telemetry_", "windowed_", "swale_"];

/// The longest value of a Kubernetes label.
pub(crate) const LABEL_LENGTH: usize = 63;

/// Where the gateway writes what devices send.
pub fn telemetry_topic(prefix: &str) -> Topic {
    Topic::new(prefix, topics::TELEMETRY)
}

/// The topics that a release needs even when it has no resources.
pub fn standing_topics(prefix: &str) -> Vec<Topic> {
    [topics::TELEMETRY, topics::MEASUREMENTS, topics::ACKNOWLEDGEMENTS, topics::REJECTIONS]
        .iter()
        .chain(&SHARED_TOPICS)
        .map(|name| Topic::new(prefix, name))
        .collect()
}

/// `owner` is a microservice ID, or a [resource's own name](crate::ResourceId::as_owner).
pub fn group_and_state_topic(prefix: &str, owner: &str) -> (String, Topic) {
    (format!("{prefix}swale_{owner}"), Topic::new(prefix, &format!("swale_{owner}_state")))
}

/// Whether some resource's consumer group could have this name, after the topic prefix.
pub fn is_one_resources_group(name: &str) -> bool {
    let owners = Kind::ALL.iter().map(|kind| kind.in_snake_case()).chain(["w".into()]);
    owners.into_iter().any(|owner| name.starts_with(&format!("swale_{owner}_")))
}

/// Whether a topic of this name, after the topic prefix, is there for some resources only, and not for every release.
pub fn is_one_resources_topic(name: &str) -> bool {
    let between = |start: &str, end: &str| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
    name.strip_suffix("_state").is_some_and(is_one_resources_group)
        || between("sensor_telemetry_", "_measurement_event")
        || ["windowed_average_", "windowed_statistic_"].iter().any(|start| {
            name.strip_prefix(start).is_some_and(|rest| rest.contains("_measurement_value_event"))
        })
        || Kind::with_named_topics().any(|kind| between(&format!("{kind}_"), "_event"))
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
    pub fn new(prefix: &str, name: &str) -> Self {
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
        let ours = OWN_BEGINNINGS.iter().any(|start| plain.starts_with(start))
            || Kind::with_named_topics()
                .any(|kind| plain.starts_with(&format!("{kind}_")) && plain.ends_with("_event"))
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
    hex::encode(&Sha256::digest(text)[..4])
}
