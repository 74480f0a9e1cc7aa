//! Payloads and files, read as telemetry.
