//! The people's side: an API over what the pipeline has written, and the dashboard that reads it.
//!
//! `memory` takes every event, and keeps what is recent in `series`, `nodes` and `journal`, each of bounded size. On
//! Kafka `listener` feeds it. `api` answers from there, from the `archive` for what is older, and from the `cache`.

mod api;
mod archive;
mod cache;
mod chart;
mod dashboard;
mod doors;
mod journal;
mod listener;
mod memory;
mod nodes;
mod series;
mod stream;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use doors::{Doors, serve};
use swale_crds::Outline;

use crate::archive::Archive;
use crate::memory::Memory;

/// How much the console keeps.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How many milliseconds a series reaches back from its newest value.
    pub history: i64,
    /// For all series together.
    pub history_bytes: usize,
    /// Where the Secrets of MongoDB Sinks are.
    pub secrets: PathBuf,
}

#[derive(Clone)]
pub struct Console {
    memory: Arc<Mutex<Memory>>,
    archive: Arc<Archive>,
}

impl Console {
    pub fn new(settings: &Settings) -> Self {
        Self {
            memory: Arc::new(Mutex::new(Memory::new(settings))),
            archive: Arc::new(Archive::new(&settings.secrets)),
        }
    }

    /// For a pipeline in this process, whose events come through [`Self::hear`]. In a replay, the present is the
    /// last reading.
    pub fn show(&self, outline: Outline, is_replay: bool) {
        let mut memory = self.memory();
        memory.adopt(outline);
        (memory.is_replay, memory.has_caught_up) = (is_replay, true);
    }

    /// Takes an event of any topic.
    pub fn hear(&self, topic: &str, payload: &[u8]) {
        self.memory().hear(topic, payload);
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
