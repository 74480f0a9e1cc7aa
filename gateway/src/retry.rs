//! How the gateway waits for a log that is away.

use std::time::Duration;

use backon::ExponentialBuilder;

/// It never gives up, and notices within a second that the log is back.
pub(crate) const UNTIL_THE_LOG_IS_BACK: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();
