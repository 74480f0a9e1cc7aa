//! The events that travel between Swale's parts, as they are on the wire: JSON, camelCase, with times in
//! Unix milliseconds. Readers ignore unknown fields. docs/reference/events.md describes each.

mod acknowledgement;
mod alert;
mod command;
mod controller_input;
mod effect;
mod event_type;
pub mod limits;
mod measurement;
mod pace;
mod plain;
mod reach;
mod rejection;
mod report;
mod schedule_change;
mod summary;
mod telemetry;
mod time;
pub mod topics;
mod wording;

pub use acknowledgement::{Acknowledgement, Response, Scope, Silence};
pub use alert::{Alert, AlertState, AlertSubject};
pub use command::{Command, Orders, Report};
pub use controller_input::ControllerInput;
pub use effect::Effect;
pub use event_type::EventType;
pub use measurement::{Bounds, Contribution, Measurement, Quality, Window, WindowResult};
pub use pace::Pace;
pub use plain::Plain;
pub use reach::{FirstValue, Reach};
pub use rejection::{Cause, Device, Rejection, Tally};
pub use report::{DeadLetter, Notice, Reason};
pub use schedule_change::ScheduleChange;
pub use summary::Summary;
pub use telemetry::{DEFAULT_GROUP, Evidence, Frame, InvalidTelemetry, Reading, SensorKey, State, Telemetry};
pub use time::{InvalidTimestamp, Timestamp};
pub use wording::in_plain_words;

/// A name, ID or unit. Up to 24 bytes it needs no allocation.
pub type Name = compact_str::CompactString;

/// Whatever a device wants handed on with its measurements.
pub type ExtraData = serde_json::Map<String, serde_json::Value>;
