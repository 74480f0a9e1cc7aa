//! What the runtime relies on in a log. Each check is written once, and the macros make it a test of one log.

pub(crate) mod kafka;
pub(crate) mod reading;
pub(crate) mod writing;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use swale_events::Timestamp;
use swale_log::{Clock, Consumer, GroupCommit, Isolation, LogError, Producer, Route, TransactionalLog};

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) type Check = fn(&Subject);
/// Writes a record to partition 0 of a topic, outside any transaction.
pub(crate) type Publish = dyn Fn(&str, Timestamp, &[u8]);

/// A log with empty topics. The checks use partition 0.
pub(crate) struct Subject {
    pub(crate) log: Arc<dyn TransactionalLog>,
    pub(crate) clock: Arc<dyn Clock>,
    /// Three of events, and one of state.
    pub(crate) topics: [String; 4],
    pub(crate) publish: Box<Publish>,
}

/// A record's offset and payload.
type Read = (i64, String);

impl Subject {
    fn input(&self) -> &str {
        &self.topics[0]
    }

    fn output(&self) -> &str {
        &self.topics[1]
    }

    fn other(&self) -> &str {
        &self.topics[2]
    }

    fn state(&self) -> &str {
        &self.topics[3]
    }

    /// A group or a transactional ID that no other check has.
    fn name(&self, name: &str) -> String {
        format!("{}_{name}", self.state())
    }

    fn open(&self, name: &str) -> Box<dyn Producer> {
        let written = [(self.output(), 0), (self.state(), 0)];
        self.eventually("a producer", || self.log.open(&self.name(name), &written, Box::new(|| {})).ok())
    }

    /// Adds events for the output topic, on route 0.
    fn write(&self, producer: &mut dyn Producer, payloads: &[&str]) -> Result<(), LogError> {
        let route = Route { number: 0, topic: self.output(), partition: 0 };
        payloads
            .iter()
            .try_for_each(|text| producer.write(route, Some("key"), self.clock.now(), text.as_bytes()))
    }

    fn commit(&self, producer: &mut dyn Producer, payloads: &[&str]) -> Result<(), LogError> {
        self.write(producer, payloads)?;
        producer.flush()?;
        producer.commit(Vec::new(), true).map(drop)
    }

    /// The group `group` has read the input up to `offset`.
    fn progress(&self, offset: i64, watermark: Timestamp) -> Vec<GroupCommit> {
        vec![GroupCommit {
            group: self.name("group"),
            offsets: vec![(self.input().into(), 0, offset)],
            watermark,
            caveats: Default::default(),
        }]
    }

    #[track_caller]
    fn eventually<T>(&self, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
        let mut found = None;
        self.clock.wait_until(PATIENCE, Duration::from_millis(50), &mut || {
            found = attempt();
            found.is_some()
        });
        found.unwrap_or_else(|| panic!("waited in vain for {what}"))
    }

    fn end(&self, topic: &str, isolation: Isolation) -> i64 {
        self.log.scanner().unwrap().extent(topic, 0, isolation).unwrap().end
    }

    /// Waits for the markers of the transactions on a topic.
    #[track_caller]
    fn settle(&self, topic: &str) {
        self.eventually("the markers", || {
            (self.end(topic, Isolation::Uncommitted) == self.end(topic, Isolation::Committed)).then_some(())
        });
    }

    /// The committed records that a topic has now.
    fn scan(&self, topic: &str) -> Vec<Read> {
        let (scanner, mut found) = (self.log.scanner().unwrap(), Vec::new());
        let extent = scanner.extent(topic, 0, Isolation::Committed).unwrap();
        scanner.read(topic, 0, extent, Isolation::Committed, &mut collect(&mut found)).unwrap();
        found
    }

    /// Polls until so many records have come.
    #[track_caller]
    fn consume(&self, consumer: &mut dyn Consumer, number: usize, count: usize) -> Vec<Read> {
        let mut found = Vec::new();
        self.eventually("the consumer's records", || {
            assert_eq!(consumer.check().unwrap(), []);
            consumer.poll(number, &mut collect(&mut found)).unwrap();
            (found.len() >= count).then_some(())
        });
        found
    }
}

fn collect(found: &mut Vec<Read>) -> impl FnMut(swale_log::Message<'_>) -> ControlFlow<()> {
    |message| {
        found.push((message.offset, str::from_utf8(message.payload).unwrap().into()));
        ControlFlow::Continue(())
    }
}

fn payloads(records: &[Read]) -> Vec<&str> {
    records.iter().map(|(_, payload)| payload.as_str()).collect()
}

/// A test for each named check, which calls `run` with the check's name and the check.
macro_rules! tests {
    ($run:expr $(, #[$attribute:meta])?; $module:ident: $first:ident $(, $rest:ident)*) => {
        #[test]
        $(#[$attribute])?
        fn $first() {
            let run: fn(&str, crate::suite::Check) = $run;
            run(stringify!($first), crate::suite::$module::$first);
        }
        crate::suite::tests!($run $(, #[$attribute])?; $module: $($rest),*);
    };
    ($run:expr $(, #[$attribute:meta])?; $module:ident:) => {};
}

macro_rules! for_every_log {
    ($run:expr $(, #[$attribute:meta])?) => {
        crate::suite::tests!($run $(, #[$attribute])?; writing:
            a_commit_shows_its_events_state_and_offsets_and_nothing_shows_before,
            a_flush_gives_the_offsets_that_readers_see,
            writers_that_share_a_partition_each_get_their_own_offsets,
            what_a_dropped_producer_has_flushed_is_never_read,
            state_has_each_keys_last_value_and_can_be_read_on
        );
        crate::suite::tests!($run $(, #[$attribute])?; reading:
            a_scanner_reads_the_offsets_that_it_is_given_until_it_is_stopped,
            a_time_leads_to_the_first_record_that_is_as_late,
            a_consumer_reads_each_partition_at_its_own_pace,
            a_commit_wakes_a_consumer_whose_position_then_reaches_the_end,
            a_watch_gives_a_watermark_with_an_end_that_covers_its_outputs,
            the_watermark_of_a_gateways_topic_follows_the_clock_and_never_passes_it,
            a_lone_member_gets_every_partition
        );
    };
}

macro_rules! for_kafka {
    ($run:expr $(, #[$attribute:meta])?) => {
        crate::suite::tests!($run $(, #[$attribute])?; kafka:
            each_transaction_ends_with_a_marker_that_takes_an_offset,
            an_open_transaction_hides_all_that_follows_it_until_it_is_fenced,
            a_producer_whose_id_is_taken_over_commits_nothing_more,
            the_time_that_a_reader_waits_for_is_requested_of_its_source,
            the_state_of_an_open_transaction_can_be_read_uncommitted,
            a_transaction_that_stays_open_times_out,
            members_share_the_partitions_and_one_takes_over_when_the_other_leaves
        );
    };
}

pub(crate) use {for_every_log, for_kafka, tests};
