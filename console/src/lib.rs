//! The people's side: an API over what the pipeline has written, and the dashboard that reads it.
//!
//! `listener` feeds the log's events to `memory`, which keeps what is recent in `series`, `nodes` and `journal`, each of
//! bounded size. `console` shares that memory, and says where a subject's series are. `chart` and `peaks` read those,
//! and `api` answers from all of them. Each module imports only from those that it is built on.

mod activity;
mod api;
mod app_state;
mod cache;
mod chart;
mod chart_request;
mod clock_lag;
mod console;
mod dashboard;
mod devices;
mod eviction;
mod head;
mod in_force;
mod journal;
mod key;
mod layout;
mod listener;
mod memory;
mod nodes;
mod peaks;
mod problems;
mod replay;
mod responses;
mod schedule_changes;
mod series;
mod server;
mod settings;
mod stream;
mod trial;
mod watches;

pub use console::Console;
pub use server::{Listeners, serve};
pub use settings::Settings;
pub use trial::Replay;
