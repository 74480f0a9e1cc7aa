//! The log: the topics through which Swale's parts talk. It is Kafka or, when everything runs in one process, a
//! folder on the disk. Tests also have a simulated one.
//!
//! The gateway and the console use only the [`Log`] trait, and stages only [`TransactionalLog`], so each is the same in
//! every placement.

mod clock;
#[cfg(feature = "disk")]
pub mod disk;
mod follow;
mod history;
#[cfg(feature = "kafka")]
pub mod kafka;
mod log;
mod lookback;
mod reach;
#[cfg(feature = "simulated")]
pub mod simulated;
mod transactional;

pub use clock::{Clock, SystemClock};
pub use follow::{FollowEvent, follow};
pub use history::{History, Series, SeriesQuery, Subject};
pub use log::{Caveats, Follower, Log, LogError, Progress, Record, Settling};
pub use lookback::Lookback;
pub use reach::{REACH_RECORDS, reach};
pub use transactional::{
    Consumer, Delivered, Fingerprint, GroupCommit, GroupOffset, Isolation, Membership, Message, PartitionEnd,
    Producer, Properties, Route, Scanner, Source, TransactionalLog, Visit, VisitState, Watch,
};
