//! The job that passes on the corrections of exactly those readings which the check has passed on. It judges nothing.

use std::collections::BTreeMap;
use std::io;

use swale_events::{Measurement, Timestamp};

use crate::key::Key;
use crate::settle::{Piece, Reader, Revises, Source, Versions, counting};

pub(super) struct Passed;

impl Revises for Passed {
    fn revise(&self, piece: &mut Piece<'_>, reader: &mut Reader<'_>) -> io::Result<()> {
        let stale = piece.stale;
        let decode = |source, json: &[u8]| {
            let reading = Measurement::from_json(json).ok()?;
            let is_stale = stale.get(&Key::of(&reading))?.values.holds(reading.timestamp);
            is_stale.then(|| (source, Box::new(reading)))
        };
        let mut all = BTreeMap::<(Timestamp, Key), (Versions, Versions)>::new();
        for (time, (source, reading)) in piece.chunks.next(reader, decode)?.unwrap_or_default() {
            let (input, output) = all.entry((time, Key::of(&reading))).or_default();
            if source == Source::Output { output.add(*reading) } else { input.add(*reading) }
        }
        for (input, output) in all.into_values() {
            if !input.corrections.is_empty() && !output.originals.is_empty() {
                piece.corrections.extend(output.correct_to(wanted(&input, &output.originals)));
            }
        }
        Ok(())
    }
}

/// What the readings that were `passed` at one timestamp have become. Nearly always there is just one.
fn wanted(input: &Versions, passed: &[Measurement]) -> Vec<Measurement> {
    let corrected_at = input.corrections[0].received_at;
    let (later, earlier): (Vec<_>, Vec<_>) = passed.iter().partition(|one| one.received_at > corrected_at);
    let judged = counting(input.originals[..input.replaced].iter());
    let was_passed = |reading: &Measurement| earlier.iter().any(|one| one.value == reading.value);
    // An Ingestion corrects the readings of one timestamp in their order.
    let mut wanted: Vec<_> = if earlier.is_empty() {
        Vec::new()
    } else if judged.len() == input.corrections.len() {
        input
            .corrections
            .iter()
            .zip(judged)
            .filter(|(_, reading)| was_passed(reading))
            .map(|(one, _)| one)
            .collect()
    } else {
        input.corrections.iter().take(earlier.len()).collect()
    };
    wanted.extend(later);
    wanted.into_iter().cloned().collect()
}
