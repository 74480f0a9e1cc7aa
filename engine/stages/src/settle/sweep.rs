//! Withdraws the results from before an edit that the new computation has not replaced.
//!
//! A Formula keeps its topic through an edit. If its results now have other timestamps or keys, as behind a window of
//! another size, the old ones would stand beside them, and a total would count both.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use swale_events::{Timestamp, Window};

use super::archive::{Chunks, Reader, Source};
use super::job::Action;
use super::results::Given;

/// A job withdraws about so many results, and leaves the rest to the next.
const MAX_WITHDRAWALS: usize = if cfg!(test) { 10 } else { 6_000 };

/// Goes through the results from the timestamp `from` on, and leaves those of `microservice_id`.
pub(super) fn withdraw_outdated(
    from: Timestamp,
    microservice_id: &str,
    reader: &mut Reader<'_>,
) -> io::Result<VecDeque<Action>> {
    let (mut chunks, mut actions) =
        (Chunks::over(vec![Source::Output], Window::since(from)), VecDeque::new());
    while actions.len() < MAX_WITHDRAWALS
        && let Some(chunk) = chunks.next(reader, |_, json| serde_json::from_slice::<Given>(json).ok())?
    {
        let mut settled = BTreeMap::new();
        for (time, given) in chunk {
            let place = (time, given.key());
            if settled.get(&place).is_none_or(|earlier: &Given| earlier.revision <= given.revision) {
                settled.insert(place, given);
            }
        }
        settled.retain(|_, given| given.stands() && given.microservice_id != microservice_id);
        actions
            .extend(settled.iter().map(|((time, _), given)| Action::Correct(given.withdrawal(*time).into())));
    }
    actions.push_back(Action::Swept(if chunks.rest.is_empty() { Timestamp::MAX } else { chunks.rest.start }));
    Ok(actions)
}
