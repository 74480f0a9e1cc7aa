//! The whole system in one process, with no cluster and no broker. It replays files through a graph, runs a site on
//! a data folder, runs test cases, and learns error models.

mod case;
mod console_client;
mod feed;
mod learn;
mod manifests;
mod recording;
mod replay;
mod simulator;
mod sinks;
mod site;
mod site_alerts;
mod temporary_folder;
mod yaml;

pub use case::{CaseOutcome, find_cases, run_case};
pub use console_client::{ConsoleClient, ConsoleError, Tailed};
pub use feed::{Feed, FeedError, FeedOutcome, FeedWatch, Nodes, Pace, Sending, Unused};
pub use learn::{LearnError, Loss, Rate, learn};
pub use manifests::{
    Invalid, ManifestFiles, load_for_learning, load_manifests, load_settings, read_settings,
};
pub use recording::{Column, Columns, ReadOptions, Recording};
pub use replay::{Emit, KeptTopics, Replay, change_of_row, row_of_change};
pub use simulator::simulated_past;
pub use sinks::{IDLE_SINK, Sinks, idle_sink};
pub use site::{PlanSource, Site, SiteError, planned_stages, snapshot, wait_until_read};
pub use temporary_folder::TemporaryFolder;
pub use yaml::documents as yaml_documents;
