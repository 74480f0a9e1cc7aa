//! Pages and workbooks as records: deflated, cut into parts, and each part in Base64 within JSON.

use std::io::Read;
use std::ops::ControlFlow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use serde::{Deserialize, Serialize};
use swale_events::Timestamp;
use swale_log::{Isolation, LogError, Producer, Route, Scanner};

use crate::{Error, index};

/// It fits Kafka's default limit on a record, and a data folder takes it without keeping readings waiting.
const PART_BYTES: usize = 192 << 10;

/// Where a file is, in partition 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    /// Without the prefix.
    topic: String,
    offsets: Vec<i64>,
    /// Of the deflated bytes. A topic that was deleted and made again has other records at the same offsets.
    crc: u32,
}

#[derive(Serialize, Deserialize)]
struct Part {
    data: String,
}

pub(crate) struct Deflated(Vec<u8>);

impl Deflated {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        let mut deflated = Vec::new();
        DeflateEncoder::new(bytes, Compression::fast())
            .read_to_end(&mut deflated)
            .expect("memory can be read");
        Self(deflated)
    }

    /// Each part is a commit of its own. After a crash in between, nothing refers to them, and they do no harm.
    pub(crate) fn store(
        &self,
        producer: &mut dyn Producer,
        prefix: &str,
        topic: &str,
        now: Timestamp,
    ) -> Result<File, LogError> {
        let route = Route { number: 0, topic: &[prefix, topic].concat(), partition: 0 };
        let mut offsets = Vec::new();
        for part in self.0.chunks(PART_BYTES) {
            producer.write(route, None, now, &index::encode(&Part { data: BASE64_STANDARD.encode(part) }))?;
            let delivered = producer.flush()?.remove(&route.number).unwrap_or_default();
            offsets.extend(delivered.runs.into_iter().flatten());
            producer.commit(Vec::new(), true)?;
        }
        Ok(File { topic: topic.into(), offsets, crc: crc32fast::hash(&self.0) })
    }
}

impl File {
    /// None if the log has deleted it.
    pub(crate) fn fetch(&self, scanner: &dyn Scanner, prefix: &str) -> Result<Option<Vec<u8>>, Error> {
        // The parts were committed before the index named them, so another Report's open transaction needn't be awaited.
        let (topic, isolation) = ([prefix, &self.topic].concat(), Isolation::Uncommitted);
        let extent = scanner.extent(&topic, 0, isolation)?;
        let Some((first, last)) = self.offsets.first().zip(self.offsets.last()) else { return Ok(None) };
        if !extent.contains(first) || !extent.contains(last) {
            return Ok(None);
        }
        let mut deflated = Vec::new();
        scanner.read(&topic, 0, *first..last + 1, isolation, &mut |record| {
            if self.offsets.contains(&record.offset)
                && let Ok(Part { data }) = index::decode(record.payload)
            {
                deflated.extend(BASE64_STANDARD.decode(data).unwrap_or_default());
            }
            ControlFlow::Continue(())
        })?;
        let mut bytes = Vec::new();
        let is_whole = crc32fast::hash(&deflated) == self.crc
            && DeflateDecoder::new(&deflated[..]).read_to_end(&mut bytes).is_ok();
        Ok(is_whole.then_some(bytes))
    }
}
