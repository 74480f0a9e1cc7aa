//! Works out which of a key's outputs a job compares, and which values it must read for them.

use std::collections::BTreeMap;
use std::io;

use swale_events::{Timestamp, Window};

use super::archive::{Chunks, Direction, Reader};
use super::kind::{Margin, Margins, Settles, Standing};
use super::marks::Stale;
use super::rerun::Snapshot;
use super::values::{Inputs, Value, served_by, serves_any};
use crate::key::Key;

/// One key's part in a job, as the live stage sees it.
pub(super) struct Request {
    pub(super) key: Key,
    pub(super) stale: Stale,
    pub(super) standing: Standing,
    /// The newest timestamp of the values that serve the key, and what the key's clock shows.
    pub(super) newest: Timestamp,
    pub(super) clock: Timestamp,
}

impl Request {
    /// The live state holds what lies after this time.
    pub(super) fn head(&self) -> Timestamp {
        self.standing.frontier.min(self.newest)
    }
}

pub(super) struct Scope {
    pub(super) request: Request,
    /// The timestamps of the outputs that may have changed, some of which the live stage may have yet to give.
    pub(super) affected: Window,
    /// Those of them that the job compares.
    pub(super) compared: Window,
    /// The timestamps of the values that the key's rerun gets.
    pub(super) fed: Window,
    /// Whether the live stage is to adopt the rerun's state.
    pub(super) is_adopted: bool,
    /// The marked values have changed nothing of a rerun's state before this timestamp.
    pub(super) unchanged_until: Timestamp,
    /// For a rerun that doesn't start anew: its state once it has had all values before those that it is fed.
    pub(super) checkpoint: Option<Snapshot>,
}

pub(super) type Scopes = BTreeMap<Key, Scope>;

/// `lost` are the timestamps of the outputs that can't be computed again.
pub(super) fn find(
    requests: Vec<Request>,
    lost: Window,
    inputs: Inputs<'_>,
    reader: &mut Reader<'_>,
) -> io::Result<Scopes> {
    let begin = |request: Request| {
        let (fed, affected, compared) = (request.stale.values, Window::NEVER, Window::NEVER);
        (
            request.key.clone(),
            Scope {
                request,
                affected,
                compared,
                fed,
                is_adopted: false,
                unchanged_until: Timestamp::MIN,
                checkpoint: None,
            },
        )
    };
    let mut scopes: Scopes = requests.into_iter().map(begin).collect();
    widen(&mut scopes, inputs.kind.influence(), inputs, reader)?;
    for scope in scopes.values_mut() {
        let (request, head) = (&scope.request, scope.request.head());
        let Stale { outputs: allowed, adopts, .. } = request.stale;
        let affected = inputs.kind.affected(scope.fed);
        scope.affected = affected.intersection(allowed);
        scope.compared = scope.affected.intersection(Window::until(request.standing.frontier + 1));
        if lost.holds(scope.compared.start) {
            scope.compared.start = lost.end;
        }
        let open = inputs.kind.affected(Window { start: head, end: request.newest + 1 });
        // An alert that is firing may rest on the old values, however long ago those were.
        let live_from = request.standing.firing.as_ref().map_or(head, |(since, _)| head.min(*since));
        scope.is_adopted = adopts && affected.end > live_from && !lost.overlaps(open);
        scope.unchanged_until = scope.fed.start.min(head);
        scope.fed = match (scope.compared.is_empty(), scope.is_adopted) {
            (true, false) => Window::NEVER,
            (false, false) => inputs.kind.needed(scope.compared),
            (true, true) => Window::since(inputs.kind.needed(open).start),
            (false, true) => Window::since(inputs.kind.needed(scope.compared.union(open)).start),
        };
        let checkpoint = reader.checkpoints().remove(&request.key);
        let is_usable = |until: &Timestamp| (scope.fed.start..=scope.unchanged_until).contains(until);
        if let Some((until, snapshot)) = checkpoint.filter(|(until, _)| is_usable(until)) {
            (scope.fed.start, scope.checkpoint) = (until, Some(snapshot));
        }
    }
    widen(&mut scopes, inputs.kind.warm_up(), inputs, reader)?;
    Ok(scopes)
}

/// An end of a key's span that is moving outward.
struct Edge<'a> {
    scope: &'a mut Scope,
    /// The values from here outward lie beyond the span as it was.
    from: Timestamp,
    wanted: Vec<Margin>,
}

impl Edge<'_> {
    /// How far beyond the span's outermost moment a time lies.
    fn distance(&self, time: Timestamp, direction: Direction) -> i64 {
        match direction {
            Direction::Forward => time - (self.scope.fed.end - 1),
            Direction::Back => self.scope.fed.start - time,
        }
    }

    /// Takes the next value outward into the span, if a margin reaches it.
    fn offer(&mut self, value: &Value, direction: Direction, kind: &dyn Settles) {
        let time = value.placed.time;
        if value.is_repeat
            || (if direction == Direction::Forward { time < self.from } else { time > self.from })
        {
            return;
        }
        let (distance, mut is_taken) = (self.distance(time, direction), false);
        let counts_for =
            |variable| kind.counts_for(variable, &self.scope.request.key, value.input, &value.measurement);
        for margin in &mut self.wanted {
            match margin {
                Margin::Values { variable, count } if *count > 0 && variable.is_none_or(counts_for) => {
                    *count -= 1;
                    is_taken = true;
                }
                Margin::Values { .. } => {}
                Margin::Pause(length) => is_taken |= distance < *length,
                Margin::Episode => {
                    is_taken = true;
                    // A rerun takes an episode that is still firing from the live stage, however long ago that began.
                    let is_firing =
                        self.scope.request.standing.firing.as_ref().is_some_and(|(since, _)| *since < time);
                    if is_firing || !kind.is_in_episode(&value.measurement) {
                        *margin = Margin::values(0);
                    }
                }
            }
        }
        if is_taken {
            let own = Window { start: time, end: value.measurement.timestamp + 1 };
            self.scope.fed = self.scope.fed.union(own);
        }
    }

    /// Whether it could take a value from the span that is still unread.
    fn wants_more(&self, unread: Window, direction: Direction) -> bool {
        let nearest = if direction == Direction::Forward { unread.start - 1 } else { unread.end - 1 };
        let reaches = |margin: &Margin| match *margin {
            Margin::Values { count, .. } => count > 0,
            Margin::Pause(length) => self.distance(nearest, direction) < length,
            Margin::Episode => true,
        };
        let has_more = direction == Direction::Back || nearest.max(self.from) <= self.scope.request.newest;
        has_more && self.wanted.iter().any(reaches)
    }
}

/// Widens what each key's rerun is fed.
fn widen(
    scopes: &mut Scopes,
    margins: Margins,
    inputs: Inputs<'_>,
    reader: &mut Reader<'_>,
) -> io::Result<()> {
    for (wanted, direction) in [(margins.before, Direction::Back), (margins.after, Direction::Forward)] {
        let mut edges = BTreeMap::new();
        let can_move = |scope: &Scope| {
            !scope.fed.is_empty() && (direction == Direction::Forward || scope.checkpoint.is_none())
        };
        for (key, scope) in scopes.iter_mut().filter(|(_, scope)| can_move(scope)) {
            let from = if direction == Direction::Forward { scope.fed.end } else { scope.fed.start - 1 };
            edges.insert(key.clone(), Edge { scope, from, wanted: wanted.clone() });
        }
        let froms = edges.values().map(|edge| edge.from);
        let span = match direction {
            Direction::Forward => Window::since(froms.min().unwrap_or(Timestamp::MAX)),
            // A closing result lies 1 ms before its timestamp.
            Direction::Back => Window { start: Timestamp(0), end: froms.max().unwrap_or_default() + 2 },
        };
        let mut chunks = Chunks::outward(inputs.sources(), span, direction);
        loop {
            edges.retain(|_, edge| edge.wants_more(chunks.rest, direction));
            if edges.is_empty() {
                break;
            }
            let Some(mut values) = inputs.read(&mut chunks, reader, |owner| serves_any(&edges, owner))?
            else {
                break;
            };
            values.sort_by_key(|value| value.placed.time);
            if direction == Direction::Back {
                values.reverse();
            }
            for value in &values {
                served_by(&mut edges, &value.placed.owner)
                    .for_each(|edge| edge.offer(value, direction, inputs.kind));
            }
        }
    }
    Ok(())
}
