//! Files of one name in different folders. They give one node, which is right for two downloads of one sensor, and
//! wrong for `attic/log.csv` and `hall/log.csv`.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use swale_events::{Name, Telemetry};
use swale_formats::{FileReader, Refusal};

use crate::Invalid;

/// Each file is judged by so many of its moments: those with the lowest hashes, so that the files pick the same.
const MAX_MOMENTS: usize = 2_000;
const MAX_NAMES: usize = 1_000;
const MAX_VALUES_A_MOMENT: usize = 16;

/// A reading's name and its values at one moment of one node, by the hash of all three.
type Sample = BTreeMap<u64, (Name, Vec<f64>)>;

/// Refuses files that are named alike, and that disagree at most of the moments which they share.
pub(super) fn check(files: &[PathBuf], readers: &[FileReader]) -> Result<(), Invalid> {
    let by_name = files.iter().zip(readers).into_group_map_by(|(file, _)| file.file_stem());
    for (_, namesakes) in
        by_name.into_iter().filter(|(_, files)| files.len() > 1).sorted_by_key(|(name, _)| *name)
    {
        let mut earlier: BTreeMap<u64, (&PathBuf, Vec<f64>)> = BTreeMap::new();
        for (file, reader) in namesakes {
            let own = sample(file, reader).map_err(|refusal| Invalid::new(file, refusal))?;
            let shared: Vec<_> =
                own.iter().filter_map(|(key, (_, values))| Some((earlier.get(key)?, values))).collect();
            let disputed = shared
                .iter()
                .filter(|((_, others), values)| !values.iter().any(|value| others.contains(value)));
            let disputed: Vec<_> = disputed.map(|((other, _), _)| *other).collect();
            if disputed.len() > 1 && 3 * disputed.len() > shared.len() {
                let cause = format!(
                    "{} has the same name, and so the same node, but other readings at the same times; to name each \
                     node after its folder, give --node-from-path '([^/]+)/[^/]+$'",
                    disputed[0].display()
                );
                return Err(Invalid::new(file, cause));
            }
            earlier.extend(own.into_iter().map(|(key, (_, values))| (key, (file, values))));
        }
    }
    Ok(())
}

fn sample(file: &Path, reader: &FileReader) -> Result<Sample, Refusal> {
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let is_named_after_it = |event: &Telemetry| event.node_id.split(['/', ':']).next() == Some(&name);
    let events = reader.entries()?.filter_map(|entry| entry.ok()?.event.ok()).filter(is_named_after_it);
    let mut sample = Sample::new();
    // For each name: its last value, and how many more of its steps were by one than not.
    let mut steps: BTreeMap<Name, (f64, i64)> = BTreeMap::new();
    for event in events.filter(|event| event.timestamp.is_some()) {
        for reading in &event.measurements {
            if steps.len() < MAX_NAMES || steps.contains_key(&reading.name) {
                let (last, lead) = steps.entry(reading.name.clone()).or_insert((f64::NAN, 0));
                *lead += if (reading.value - *last).abs() == 1.0 { 1 } else { -1 };
                *last = reading.value;
            }
            let mut hasher = DefaultHasher::new();
            (event.group(), &event.node_id, &reading.name, event.timestamp.map(|time| time.0))
                .hash(&mut hasher);
            let (_, values) =
                sample.entry(hasher.finish()).or_insert_with(|| (reading.name.clone(), Vec::new()));
            if values.len() < MAX_VALUES_A_MOMENT {
                values.push(reading.value);
            }
            if sample.len() > MAX_MOMENTS {
                sample.pop_last();
            }
        }
    }
    // Each download numbers its rows anew.
    sample.retain(|_, (name, _)| steps.get(name).is_none_or(|(_, lead)| *lead <= 0));
    Ok(sample)
}
