//! The people's side: an API over what the pipeline has written, and the dashboard that reads it.
//!
//! `memory` takes every event, and keeps what is recent in `series`, `nodes` and `journal`, each of bounded size.
//! `listener` feeds it from the log. `api` answers from there, from the `archive` for what is older, and from the `cache`.

mod api;
mod app_state;
mod archive;
mod cache;
mod chart;
mod console;
mod dashboard;
mod eviction;
mod head;
mod in_force;
mod journal;
mod layout;
mod lines;
mod listener;
mod memory;
mod nodes;
mod problems;
mod replay;
mod responses;
mod series;
mod server;
mod settings;
mod stream;
mod watches;

pub use console::Console;
pub use server::{Listeners, serve};
pub use settings::Settings;
