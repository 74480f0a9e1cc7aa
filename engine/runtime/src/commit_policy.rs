//! How much work goes into one transaction.
//!
//! One that Kafka can't take within its timeout is aborted, and would be built just as large again. So the
//! allowance starts small, grows while commits are quick, and shrinks when they are not.

use std::time::{Duration, Instant};

/// The time between commits behind a backlog. Each commit saves every entry of state that has changed, however often it has.
const BACKLOG_INTERVAL: Duration = Duration::from_millis(2_000);
/// These are well above what a busy broker takes for an empty commit, or the allowance would stay too small to catch up.
const QUICK: Duration = Duration::from_millis(2_400);
const SLOW: Duration = Duration::from_secs(5);
const FIRST_ALLOWANCE: usize = 16;

pub(crate) struct CommitPolicy {
    /// The least time from one commit to the next, and so about the most that a stage adds to a result's delay.
    interval: Duration,
    /// How many steps may go into one commit.
    allowance: usize,
    steps: usize,
    committed: Instant,
}

impl CommitPolicy {
    pub(crate) fn new(interval: Duration, now: Instant) -> Self {
        Self { interval, allowance: FIRST_ALLOWANCE, steps: 0, committed: now }
    }

    pub(crate) fn count_step(&mut self) {
        self.steps += 1;
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.steps >= self.allowance
    }

    pub(crate) fn is_due(&self, now: Instant, is_behind: impl FnOnce() -> bool) -> bool {
        let since = now - self.committed;
        since >= BACKLOG_INTERVAL || since >= self.interval && !is_behind()
    }

    /// How long until the next commit may come. None if it may now.
    pub(crate) fn time_to_commit(&self, now: Instant) -> Option<Duration> {
        self.interval.checked_sub(now - self.committed).filter(|time| !time.is_zero())
    }

    /// Notes a commit of a transaction that was `open_for` so long.
    pub(crate) fn committed(&mut self, open_for: Duration, now: Instant) {
        if open_for > SLOW {
            self.allowance = (self.steps / 2).max(1);
        } else if open_for < QUICK && self.is_spent() {
            self.allowance *= 2;
        }
        self.steps = 0;
        self.committed = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transactions_settle_at_a_size_that_kafka_takes_in_time() {
        let mut policy = CommitPolicy::new(Duration::ZERO, Instant::now());
        for millis_a_step in [1, 5, 200, 1] {
            for _ in 0..20 {
                policy.steps = policy.allowance;
                policy.committed(Duration::from_millis(policy.steps as u64 * millis_a_step), Instant::now());
            }
            assert!((QUICK..=SLOW).contains(&Duration::from_millis(policy.allowance as u64 * millis_a_step)));
        }
    }

    #[test]
    fn transactions_grow_again_while_every_commit_takes_two_seconds() {
        let mut policy = CommitPolicy::new(Duration::ZERO, Instant::now());
        policy.committed(Duration::from_secs(8), Instant::now());
        for _ in 0..12 {
            policy.steps = policy.allowance;
            policy.committed(
                Duration::from_secs(2) + Duration::from_micros(20) * policy.steps as u32,
                Instant::now(),
            );
        }
        assert_eq!(policy.allowance, 4_096);
    }
}
