use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

use crate::{Stderr, queue_stderr};

/// How a server logs, to standard error.
#[derive(Clone, Debug, clap::Args)]
pub struct LogOptions {
    /// What to log: a level such as `debug`, or a list such as `info,librdkafka=debug`
    #[arg(long, env = "SWALE_LOG_LEVEL", default_value = "info", value_parser = checked_filter)]
    log_level: String,
    /// How to write each line
    #[arg(long, env = "SWALE_LOG_FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn checked_filter(text: &str) -> Result<String, tracing_subscriber::filter::ParseError> {
    EnvFilter::try_new(text).map(|_| text.to_owned())
}

impl LogOptions {
    /// Starts logging, [through a queue](queue_stderr). Call it once.
    pub fn install(&self) {
        queue_stderr();
        // rumqttc warns of every request to unsubscribe that finds no subscription, which is the usual case.
        let filter = EnvFilter::new(format!("rumqttc::v5::state=error,{}", self.log_level));
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(|| Stderr)
            .with_ansi(stderr().is_terminal());
        match self.log_format {
            Format::Text => logs.init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
    }
}

/// For a person at a terminal: shows only warnings and errors, plainly. Call it once.
pub fn log_warnings() {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new("rumqttc::v5::state=error,warn"))
        .with_writer(|| Stderr)
        .with_ansi(false)
        .with_target(false)
        .without_time()
        .init();
}
