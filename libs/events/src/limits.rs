//! Past any of these the answer is a refusal that names it.

/// Bytes in one request or message.
pub const MESSAGE_BYTES: usize = 1 << 20;
/// Bytes in one Kafka record, which leaves room under a broker's default limit of 1 MiB a batch.
pub const RECORD_BYTES: usize = 900_000;
/// Measurements in one telemetry event.
pub const MEASUREMENTS: usize = 1_000;
/// Bytes of `extraData`, as compact JSON.
pub const EXTRA_DATA_BYTES: usize = 4 << 10;
/// Bytes in a name, an ID or a unit.
pub const NAME_BYTES: usize = 128;
/// Bytes in a state, such as `open`. Longer text is passed over.
pub const WORD_BYTES: usize = 48;
/// Bytes of the refused text that a dead letter keeps.
pub const ORIGINAL_BYTES: usize = 64 << 10;
/// Milliseconds by which the servers' clocks may differ. A time further ahead comes from a wrong clock.
pub const CLOCK_TOLERANCE_MILLIS: i64 = 300_000;
