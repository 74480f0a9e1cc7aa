use swale_events::{Timestamp, Window};

/// Windows of one size, a hop apart. Window 0 starts at the Unix epoch, and the others count from it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hopping {
    pub(super) size: i64,
    pub(super) hop: i64,
}

impl Hopping {
    pub(super) fn window(self, number: i64) -> Window {
        let start = Timestamp(number * self.hop);
        Window { start, end: start + self.size }
    }

    /// The first window that ends after `time`, which is the first that holds it.
    pub(super) fn first_holding(self, time: Timestamp) -> i64 {
        (time - self.size).0.div_euclid(self.hop) + 1
    }

    /// The first window that starts after `time`.
    pub(super) fn first_after(self, time: Timestamp) -> i64 {
        time.0.div_euclid(self.hop) + 1
    }
}
