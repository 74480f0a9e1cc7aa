//! The whole system in one process, with no cluster and no broker: the same plan and the same tasks, joined by
//! queues. It replays files, runs live behind a gateway, and runs test cases.

mod case;
mod feed;
mod live;
mod manifests;
mod pipeline;
mod recording;
mod simulator;
mod yaml;

pub use case::run_case;
pub use feed::{Feed, FeedError, Pace};
pub use live::{LiveError, run_live};
pub use manifests::{Invalid, load_manifests, load_settings};
pub use pipeline::{Pipeline, Rejection};
pub use recording::{Reading, Recording};
