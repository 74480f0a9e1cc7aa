//! How much a folder keeps, and deleting what is too old. `room` deletes what doesn't fit.

use std::time::Duration;

use rusqlite::Connection;
use swale_events::{Timestamp, topics};

use super::series::{HOUR, pruning};
use super::{Content, DiskError, in_force};

/// How much a folder keeps.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// For how long it keeps raw records, if not for as long as there is room. Only the time in which the site runs
    /// counts, so no wrong clock deletes anything early.
    pub keep: Option<Duration>,
    /// The most that the database may hold, unless what can't be deleted takes more than a quarter of it.
    pub bytes: u64,
}

/// What is deleted together for want of room, in this order. The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tier {
    /// Telemetry, measurements and the Splitters' topics go in one order of age, so that figures and calibrations can be
    /// computed again equally far back.
    Raw = 0,
    /// And the workbooks of reports.
    Results = 1,
    /// And the hourly summaries, and what Schedules have given.
    Alerts = 2,
    /// And the pages of reports.
    DailySummaries = 3,
}

impl Tier {
    pub(super) fn of(topic: &str, content: Content) -> Self {
        match content {
            _ if topics::is_of_schedules(topic) => Self::Alerts,
            _ if topic == topics::REPORTS_PAGES => Self::DailySummaries,
            _ if topic == topics::REPORTS_WORKBOOKS => Self::Results,
            Content::Measurements | Content::Other => Self::Raw,
            Content::Results | Content::Notices => Self::Results,
            Content::Alerts => Self::Alerts,
        }
    }
}

impl Retention {
    /// Deletes the raw records that are older than `keep`.
    pub(super) fn expire(&self, connection: &Connection, uptime: i64) -> Result<(), DiskError> {
        const EXPIRED: &str = "blocks INDEXED BY blocks_by_age WHERE tier = ? AND latest < ? AND uptime < ?";
        let Some(keep) = self.keep else { return Ok(()) };
        let (now, keep) = (Timestamp::now(), keep.as_millis() as i64);
        let limits = [Tier::Raw as i64, now.0 - keep, uptime - keep];
        let mut select = connection
            .prepare_cached(&format!("SELECT topic, max(next), max(latest) FROM {EXPIRED} GROUP BY topic"))?;
        let expired: Vec<(String, i64, i64)> =
            select.query_map(limits, |row| row.try_into())?.collect::<Result<_, _>>()?;
        let Some(latest) = expired.iter().map(|(.., latest)| *latest).max() else { return Ok(()) };
        for topic in in_force::TOPICS {
            if let Some((_, end, _)) = expired.iter().find(|(name, ..)| name == topic) {
                in_force::compact(connection, topic, *end, now)?;
            }
        }
        connection.prepare_cached(&format!("DELETE FROM {EXPIRED}"))?.execute(limits)?;
        pruning::expire_readings(connection, latest - HOUR, uptime - keep)
    }
}
