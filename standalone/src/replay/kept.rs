//! Stands in for a log behind the console of a replay, so that a limit can be tried there too.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use parking_lot::Mutex;
use swale_crds::{Kind, Stage, Topic};
use swale_events::Timestamp;
use swale_log::{LogError, Lookback, Visit};
use swale_stages::Record;

use super::archive::Topics;

/// The inputs and the alerts of every Threshold, in a temporary file.
pub struct KeptTopics {
    names: BTreeMap<String, Topic>,
    topics: Mutex<Topics>,
}

impl KeptTopics {
    pub fn new(stages: &[Stage]) -> io::Result<Self> {
        let thresholds = stages.iter().filter(|stage| stage.id.kind == Kind::Threshold);
        let kept = thresholds.flat_map(|stage| stage.input_topics().into_iter().chain([&stage.routes[0][0]]));
        let names = BTreeMap::from_iter(kept.map(|topic| (topic.to_string(), topic.clone())));
        Ok(Self { topics: Topics::new(names.values().cloned())?.into(), names })
    }

    pub fn keeps(&self, topic: &str) -> bool {
        self.names.contains_key(topic)
    }

    /// It passes over the records of other topics.
    pub fn append(&self, record: Record<'_>) -> io::Result<()> {
        self.topics.lock().append(record)
    }

    fn with<T>(
        &self,
        name: &str,
        act: impl FnOnce(&mut Topics, &Topic) -> io::Result<T>,
    ) -> Result<T, LogError> {
        let topic = self.names.get(name).ok_or_else(|| LogError::Unusable(format!("{name} was not kept")))?;
        act(&mut self.topics.lock(), topic)
            .map_err(|error| LogError::Disk(format!("can't read the replay's temporary file: {error}")))
    }
}

impl Lookback for KeptTopics {
    fn extents(&self, topic: &str) -> Result<Vec<Range<i64>>, LogError> {
        let extent = 0..self.with(topic, Topics::end)?;
        Ok(vec![extent])
    }

    fn offsets_at(&self, topic: &str, time: Timestamp) -> Result<Vec<Option<i64>>, LogError> {
        self.with(topic, |topics, topic| {
            let (offset, end) = (topics.offset_at(topic, time)?, topics.end(topic)?);
            Ok(vec![(offset < end).then_some(offset)])
        })
    }

    fn read_records(
        &self,
        topic: &str,
        _: i32,
        offsets: Range<i64>,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        self.with(topic, |topics, topic| topics.read(topic, offsets, visit))
    }
}
