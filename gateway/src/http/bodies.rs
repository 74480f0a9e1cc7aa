//! The memory that the bodies of all requests share.
//!
//! A body takes its share at once if it declares its length, or else as its bytes arrive, and keeps it until it is
//! dropped. When there is no room, an unfinished upload that is larger or slow makes way; if there is none, the
//! newcomer is refused. Nothing waits for room, since a connection that waits holds a buffer too.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;
use swale_events::limits;
use swale_service::Stop;
use tokio::time::Instant;

use crate::answer::Answer;

/// The allocator keeps up to as much again, so this is small beside the 256 MiB that the chart gives a gateway.
const MAX_SHARED_BYTES: usize = 32 << 20;
/// Only one body at a time grows beyond this, so the rest of it needs no share.
const MAX_SHARE_BYTES: usize = 3 * limits::MESSAGE_BYTES;
/// A body of this size needs no share, so a reading always gets in. The limit on connections bounds these.
const UNSHARED_BYTES: usize = 8 << 10;
/// A connection's buffer grows to this while a larger body comes.
const BUFFER_BYTES: usize = 64 << 10;
const SLOW_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Bodies {
    pub(super) read_timeout: Duration,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    shares: HashMap<u64, Entry>,
    bytes: usize,
    last_id: u64,
}

struct Entry {
    bytes: usize,
    /// None once the body is whole.
    upload: Option<Upload>,
}

struct Upload {
    since: Instant,
    /// Kept here so that it is freed when it makes way, and not only when its task next runs.
    received: Vec<u8>,
    evicted: Stop,
}

/// One body's part of the memory. Dropping it frees that.
pub(super) struct Share {
    ledger: Arc<Mutex<Ledger>>,
    /// Its ID in the ledger, and its signal to make way. None while it is small.
    place: Option<(u64, Stop)>,
    /// What has come, while it has no place.
    received: Vec<u8>,
}

impl Bodies {
    pub(super) fn new(read_timeout: Duration) -> Self {
        Self { read_timeout, ledger: Arc::default() }
    }

    pub(super) fn share(&self) -> Share {
        Share { ledger: self.ledger.clone(), place: None, received: Vec::new() }
    }
}

impl Share {
    /// Makes room for a body that says how many `bytes` it has. Then one that finds no room has taken no memory at all,
    /// and the others leave no smaller buffers behind.
    pub(super) fn reserve(&mut self, bytes: usize) -> Result<(), Answer> {
        self.grow_to(bytes)?;
        self.with_received(|received| received.reserve_exact(bytes))
    }

    /// Adds a `part`, for which it has [grown](Self::grow_to).
    pub(super) fn append(&mut self, part: &[u8]) -> Result<(), Answer> {
        self.with_received(|received| received.extend_from_slice(part))
    }

    /// Gives all that has come. That keeps its room.
    pub(super) fn take_received(&mut self) -> Result<Vec<u8>, Answer> {
        self.with_received(mem::take)
    }

    fn with_received<T>(&mut self, change: impl FnOnce(&mut Vec<u8>) -> T) -> Result<T, Answer> {
        let Some((id, _)) = &self.place else { return Ok(change(&mut self.received)) };
        let mut ledger = self.ledger.lock();
        let upload = ledger.shares.get_mut(id).and_then(|entry| entry.upload.as_mut());
        Ok(change(&mut upload.ok_or_else(no_room)?.received))
    }

    /// Makes room for a body that now has so many `bytes`.
    pub(super) fn grow_to(&mut self, bytes: usize) -> Result<(), Answer> {
        if bytes <= UNSHARED_BYTES {
            return Ok(());
        }
        let mut ledger = self.ledger.lock();
        let (id, _) = self.place.get_or_insert_with(|| ledger.open(mem::take(&mut self.received)));
        ledger.resize(*id, bytes.min(MAX_SHARE_BYTES) + BUFFER_BYTES).ok_or_else(no_room)
    }

    /// Waits for `work`, unless this body has to make way first.
    pub(super) async fn unless_evicted<T>(&self, work: impl Future<Output = T>) -> Result<T, Answer> {
        match &self.place {
            Some((_, evicted)) => evicted.run_until_cancelled(work).await.ok_or_else(no_room),
            None => Ok(work.await),
        }
    }

    /// The body is whole, and no longer makes way for others.
    pub(super) fn finish(&self) -> Result<(), Answer> {
        if let Some((id, _)) = &self.place {
            self.ledger.lock().shares.get_mut(id).ok_or_else(no_room)?.upload = None;
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.place.is_none()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some((id, _)) = &self.place {
            self.ledger.lock().remove(*id);
        }
    }
}

impl Ledger {
    fn open(&mut self, received: Vec<u8>) -> (u64, Stop) {
        let evicted = Stop::new();
        let upload = Upload { since: Instant::now(), received, evicted: evicted.clone() };
        self.last_id += 1;
        self.shares.insert(self.last_id, Entry { bytes: 0, upload: Some(upload) });
        (self.last_id, evicted)
    }

    /// None if there is no room, or the body has had to make way itself.
    fn resize(&mut self, id: u64, bytes: usize) -> Option<()> {
        let before = self.shares.get(&id)?.bytes;
        while self.bytes - before + bytes > MAX_SHARED_BYTES {
            let now = Instant::now();
            let makes_way = |entry: &Entry| {
                entry
                    .upload
                    .as_ref()
                    .is_some_and(|upload| entry.bytes > bytes || now > upload.since + SLOW_AFTER)
            };
            let others = self.shares.iter().filter(|(other, entry)| **other != id && makes_way(entry));
            let (&largest, _) = others.max_by_key(|(_, entry)| entry.bytes)?;
            self.remove(largest)?.upload?.evicted.cancel();
        }
        self.shares.get_mut(&id)?.bytes = bytes;
        self.bytes = self.bytes - before + bytes;
        Some(())
    }

    fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.shares.remove(&id)?;
        self.bytes -= entry.bytes;
        Some(entry)
    }
}

fn no_room() -> Answer {
    Answer::failure(StatusCode::SERVICE_UNAVAILABLE, "too many uploads are under way; send it again")
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = (1 << 20) - BUFFER_BYTES;

    fn take(bodies: &Bodies, bytes: usize) -> Option<Share> {
        let mut share = bodies.share();
        share.grow_to(bytes).ok().map(|()| share)
    }

    fn filled() -> (Bodies, Vec<Share>) {
        let bodies = Bodies::new(Duration::ZERO);
        let shares = Vec::from_iter((0..100).map_while(|_| take(&bodies, LARGE)));
        assert_eq!(shares.len(), 32);
        (bodies, shares)
    }

    fn count_evicted(shares: &[Share]) -> usize {
        shares.iter().filter(|share| share.finish().is_err()).count()
    }

    #[test]
    fn an_unfinished_upload_makes_way_for_a_smaller_one() {
        let (bodies, shares) = filled();
        assert!(take(&bodies, LARGE / 2).is_some());
        assert_eq!(count_evicted(&shares), 1);
    }

    #[test]
    fn slow_uploads_make_way_for_a_larger_one() {
        let (bodies, shares) = filled();
        for upload in bodies.ledger.lock().shares.values_mut().filter_map(|entry| entry.upload.as_mut()) {
            upload.since -= 2 * SLOW_AFTER;
        }
        assert!(take(&bodies, 3 * LARGE).is_some());
        assert_eq!(count_evicted(&shares), 3);
    }

    #[test]
    fn whole_bodies_keep_their_room_until_they_are_dropped_and_a_reading_needs_none() {
        let (bodies, shares) = filled();
        assert_eq!(count_evicted(&shares), 0);
        assert!(take(&bodies, LARGE / 2).is_none() && take(&bodies, UNSHARED_BYTES).is_some());
        drop(shares);
        assert!(take(&bodies, 50_000_000).is_some());
    }
}
