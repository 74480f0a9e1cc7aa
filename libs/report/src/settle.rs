//! Applies corrections and withdrawals to one node's values, and drops repeats.

use std::collections::BTreeSet;

use swale_events::Effect;

use crate::spool::Value;

/// Takes values in the order of their topic, and gives those that stand in order of time.
///
/// The last correction counts and not the highest, since revisions count anew after an edit. Corrected readings with one
/// revision stand side by side, while a timestamp has only one corrected result.
pub(crate) fn settle(mut values: Vec<Value>, are_results: bool) -> Vec<Value> {
    values.sort_by_key(|value| value.time);
    let mut settled = Vec::with_capacity(values.len());
    for rivals in values.chunk_by(|one, other| one.time == other.time) {
        match rivals {
            [only] if only.effect.is_withdrawal() => {}
            [only] => settled.push(*only),
            _ => settled.extend(standing(rivals, are_results)),
        }
    }
    settled
}

/// Of values with one timestamp. They are sorted, so that the order of their arrival changes no digest.
fn standing(rivals: &[Value], are_results: bool) -> Vec<Value> {
    let mut standing = Vec::new();
    let mut numbers = BTreeSet::new();
    let mut revision = 0;
    for value in rivals {
        let replaces_all = match value.effect {
            Effect::Replaces if revision > 0 => continue,
            Effect::Replaces => true,
            Effect::Corrects(own) | Effect::Withdraws(own) => {
                let is_new = own != revision;
                revision = own;
                is_new || are_results
            }
            Effect::Adds | Effect::AddsOnce => false,
        };
        if replaces_all {
            standing.clear();
            numbers.clear();
        }
        if value.effect.is_withdrawal() {
            continue;
        }
        let is_repeat = !numbers.insert(value.number.to_bits()) && value.effect == Effect::AddsOnce;
        if !is_repeat {
            standing.push(*value);
        }
    }
    standing.sort_by(|one, other| one.number.total_cmp(&other.number));
    standing
}
