//! Compares a rerun's results with those on the stage's topic, and makes a correction for each that differs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use swale_events::{Measurement, Name, Quality, Timestamp, Window};

use super::archive::{Chunks, Reader, Source};
use super::loss::Loss;
use crate::Event;
use crate::event::WindowDetails;
use crate::key::Key;

/// A job reads about so many results back, and leaves the rest to the next.
const MAX_ON_RECORD: usize = if cfg!(test) { 100 } else { 6_000 };

/// As much of a result on the topic as a correction needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Given {
    name: Name,
    value: f64,
    unit: Option<Name>,
    node_id: Option<Name>,
    node_group_id: Option<Name>,
    /// Of its first revision that is kept.
    pub(super) received_at: Timestamp,
    /// The receive time of this revision.
    #[serde(skip)]
    revised_at: Timestamp,
    #[serde(default)]
    quality: Quality,
    pub(super) microservice_id: Name,
    pub(super) window: Option<Window>,
    contributing_nodes: Option<usize>,
    coverage: Option<f64>,
    #[serde(default)]
    pub(super) revision: u32,
    #[serde(default, deserialize_with = "to_share")]
    parameters: Option<Arc<RawValue>>,
}

fn to_share<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Arc<RawValue>>, D::Error> {
    Ok(Option::<Box<RawValue>>::deserialize(from)?.map(Arc::from))
}

/// Each key's settled results, by timestamp.
pub(super) type OnRecord = BTreeMap<Key, BTreeMap<Timestamp, Given>>;

pub(super) struct Correction {
    pub(super) measurement: Measurement,
    pub(super) details: Option<WindowDetails>,
    /// In a withdrawal, the microservice ID of its result. One from before an edit leaves no gap among the new results.
    pub(super) withdraws: Option<Name>,
}

/// Reads the results within each key's span. Also gives the timestamp before which it has read them all.
pub(super) fn read(
    spans: &BTreeMap<Key, Window>,
    reader: &mut Reader<'_>,
) -> io::Result<(OnRecord, Timestamp)> {
    let all = spans.values().copied().fold(Window::NEVER, Window::union);
    let (mut chunks, mut on_record, mut count) =
        (Chunks::over(vec![Source::Output], all), OnRecord::new(), 0);
    let mut last_parameters: Option<Arc<RawValue>> = None;
    let mut decode = |_, json: &[u8]| {
        let mut given: Given = serde_json::from_slice(json).ok()?;
        // The parameters are most of a result, and nearly always those of the last.
        if given.parameters.as_deref().map(RawValue::get) == last_parameters.as_deref().map(RawValue::get) {
            given.parameters.clone_from(&last_parameters);
        }
        last_parameters.clone_from(&given.parameters);
        let key = given.key();
        Some((*spans.get(&key)?, key, given))
    };
    while let Some(chunk) = chunks.next(reader, &mut decode)? {
        for (time, (_, key, mut given)) in chunk.into_iter().filter(|(time, (span, ..))| span.holds(*time)) {
            let results = on_record.entry(key).or_default();
            given.revised_at = given.received_at;
            match results.get(&time) {
                Some(earlier) if earlier.revision > given.revision => continue,
                Some(earlier) => given.received_at = earlier.received_at,
                None => count += 1,
            }
            results.insert(time, given);
        }
        if count >= MAX_ON_RECORD && !chunks.rest.is_empty() {
            return Ok((on_record, chunks.rest.start));
        }
    }
    Ok((on_record, Timestamp::MAX))
}

impl Given {
    pub(super) fn key(&self) -> Key {
        Key { group: self.node_group_id.clone(), node: self.node_id.clone() }
    }

    pub(super) fn stands(&self) -> bool {
        self.quality.is_good()
    }

    /// Neither its list of readings nor its bounds count: a reader has nothing to gain from a correction of those alone.
    fn equals(&self, result: &Measurement, details: Option<&WindowDetails>) -> bool {
        self.stands()
            && (self.value, &self.unit, self.window) == (result.value, &result.unit, result.window)
            && self.contributing_nodes == details.map(|details| details.contributing_nodes)
            && self.coverage == details.and_then(|details| details.coverage)
    }

    pub(super) fn withdrawal(&self, timestamp: Timestamp) -> Correction {
        let details = |(window, parameters): (Window, Arc<RawValue>)| WindowDetails {
            window,
            contributing_nodes: 0,
            expected_nodes: None,
            coverage: None,
            readings: Vec::new(),
            evidence: None,
            parameters,
        };
        Correction {
            measurement: Measurement {
                name: self.name.clone(),
                value: self.value,
                unit: self.unit.clone(),
                node_id: self.node_id.clone(),
                node_group_id: self.node_group_id.clone(),
                timestamp,
                quality: Quality::Bad,
                window: self.window,
                revision: Some(self.revision + 1),
                ..Measurement::default()
            },
            details: self.window.zip(self.parameters.clone()).map(details),
            withdraws: Some(self.microservice_id.clone()),
        }
    }
}

pub(super) struct Comparison<'a> {
    pub(super) microservice_id: &'a str,
    pub(super) loss: Loss,
    /// The [imported totals](Loss::imported_totals) that are left alone.
    pub(super) lost_totals: BTreeSet<(Key, Timestamp)>,
    /// A result that was written earlier is written again, even if it is right. A window whose edit is undone finds its
    /// results on its topic, but a database has those of the edit in their place.
    pub(super) rewrites_before: Timestamp,
}

impl Comparison<'_> {
    /// The corrections that make one key's results `on_record` those that were `computed`, in order of their timestamps.
    /// Also says whether it has left any out, as some of their imported readings may be gone. So it does within `doubted`.
    pub(super) fn corrections(
        &self,
        key: &Key,
        computed: &[Rc<Event>],
        doubted: Window,
        on_record: &BTreeMap<Timestamp, Given>,
        span: Window,
    ) -> (Vec<Correction>, bool) {
        let computed = computed.iter().filter_map(|event| event.as_result());
        let computed = computed.filter(|(result, _)| result.quality.is_good());
        let computed = BTreeMap::from_iter(computed.map(|result| (result.0.timestamp, result)));
        let first_and_last = computed.keys().next().zip(computed.keys().next_back());
        let (mut corrections, mut has_left_out) = (Vec::new(), false);
        for time in itertools::merge(computed.keys(), on_record.keys()).dedup() {
            let given = on_record.get(time);
            let window = computed.get(time).map_or(given.and_then(|one| one.window), |one| one.0.window);
            let had_more = given.is_some_and(|given| self.loss.may_have_had_more(*time, given))
                || *time < self.loss.outputs.start
                    && (doubted.holds(*time)
                        || window
                            .is_some_and(|window| self.lost_totals.contains(&(key.clone(), window.start))));
            has_left_out |= had_more && span.holds(*time) && computed.contains_key(time);
            if !span.holds(*time) || self.loss.outputs.holds(*time) || had_more {
                continue;
            }
            let is_ours = given.is_some_and(|given| given.microservice_id == self.microservice_id);
            let mut revision = given.map_or(0, |given| given.revision);
            let Some((result, details)) = computed.get(time).copied() else {
                // Outside the new results, the readings may be gone. A sweep sees to those from before an edit there.
                let is_outdated =
                    is_ours || first_and_last.is_some_and(|(first, last)| first < time && time < last);
                corrections
                    .extend(given.filter(|one| one.stands() && is_outdated).map(|one| one.withdrawal(*time)));
                continue;
            };
            match given {
                Some(given)
                    if is_ours
                        && given.revised_at >= self.rewrites_before
                        && given.equals(result, details) =>
                {
                    continue;
                }
                // To a reader that goes by its window, a session that has gained another start is another result.
                Some(given) if given.stands() && details.is_some() && given.window != result.window => {
                    corrections.push(given.withdrawal(*time));
                    revision += 1;
                }
                _ => {}
            }
            let measurement = Measurement { revision: Some(revision + 1), ..result.clone() };
            corrections.push(Correction { measurement, details: details.cloned(), withdraws: None });
        }
        (corrections, has_left_out)
    }
}
