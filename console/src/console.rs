//! The handle that the listener and the routes share.

use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use swale_crds::SiteFacts;
use swale_log::Lookback;
use tokio::sync::watch;

use crate::api::Shelf;
use crate::memory::Memory;
use crate::series::{Archive, InFolder, InMemory, Narrowing, Source};
use crate::settings::Settings;
use crate::trial::{Replay, Trials};

#[derive(Clone)]
pub struct Console {
    memory: Arc<Mutex<Memory>>,
    pub(crate) archive: Arc<Archive>,
    /// How many milliseconds back it reads the log.
    pub(crate) history: i64,
    pub(crate) trials: Arc<Trials>,
    /// Not in a replay.
    pub(crate) reports: Arc<OnceLock<Shelf>>,
    /// Only where the site runs in this process.
    pub(crate) site_facts: Arc<OnceLock<watch::Receiver<SiteFacts>>>,
}

impl Console {
    pub fn new(settings: &Settings) -> Self {
        Self {
            memory: Arc::new(Mutex::new(Memory::new(settings))),
            archive: Arc::new(Archive::new(&settings.secrets)),
            history: settings.history,
            trials: Arc::default(),
            reports: Arc::default(),
            site_facts: Arc::default(),
        }
    }

    /// Lets it try a Threshold on the past.
    pub fn with_replay(self, replay: Replay) -> Self {
        self.trials.replay.get_or_init(|| replay);
        self
    }

    /// Gives it the past of a recording, which has no log.
    pub fn look_back_on(&self, kept: Arc<dyn Lookback>) {
        self.trials.kept.get_or_init(|| kept);
    }

    /// Lets it list the stored reports, and make others.
    pub fn serve_reports(&self, environment: swale_reporter::Environment) {
        self.reports.get_or_init(|| Shelf::new(swale_reporter::Library(environment)));
    }

    /// Lets it say how the data folder's disk is.
    pub fn watch_site(&self, facts: watch::Receiver<SiteFacts>) {
        self.site_facts.get_or_init(|| facts);
    }

    /// Whether it has read all that the log held when it started to listen.
    pub fn has_caught_up(&self) -> bool {
        self.memory().has_caught_up
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }

    /// The series of a quantity, of a resource's `Kind/name`, or of a Controller's input. The source may hold the lock
    /// on the memory, so drop it before asking for that.
    pub(crate) fn source(&self, subject: &str) -> Box<dyn Source + '_> {
        let memory = self.memory();
        match memory.stored.clone() {
            Some(history) => {
                let resource = memory.part(subject.split_once('#').map_or(subject, |(id, _)| id)).cloned();
                Box::new(InFolder { history, subject: subject.into(), resource })
            }
            None => {
                let recent = MutexGuard::map(memory, |memory| &mut memory.recent);
                Box::new(InMemory { recent, subject: subject.into() })
            }
        }
    }

    /// Where to look for what is too old for [`Self::source`]. A data folder has its whole history itself.
    pub(crate) fn archived_source(&self, subject: &str, narrowing: Narrowing) -> Option<impl Source> {
        let memory = self.memory();
        if memory.stored.is_some() {
            return None;
        }
        self.archive.source(&memory.parts, subject, narrowing)
    }
}
