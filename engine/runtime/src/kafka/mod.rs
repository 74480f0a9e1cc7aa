//! Runs resources' stages on Kafka, exactly once: one resource, or a `pool` of them.
//!
//! A `replica` is in a consumer group, which only hands out partitions (`membership`). Each task is a thread (`worker`)
//! with a `session`, whose `member`s commit in one `transaction`. To open a member, the session claims its state
//! (`claims`), restores it (`restore`), and compares its position with what Kafka still has (`input_start`, `outputs`).
//! Members' `inputs` read from `feeds`, which Kafka or another member fills (`wiring`). After any failure a task begins again.
//! `upstream` reads the watermarks by which time moves through silence, and `requests` asks for them.

mod best_effort;
mod checkpoint;
mod claims;
mod context;
mod feed;
mod feeds;
mod fingerprint;
mod input_start;
mod inputs;
mod member;
mod membership;
mod outputs;
mod pool;
mod position;
mod replica;
mod requests;
mod resource;
mod restore;
mod roster;
mod scanner;
mod session;
mod transaction;
mod upstream;
mod wiring;
mod worker;

pub use pool::run_pool;
pub use replica::run;
