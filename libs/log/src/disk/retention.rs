//! Deleting what is old, and what there is no room for.

use std::time::Duration;

use rusqlite::Connection;
use swale_events::Timestamp;

use super::database::used_bytes;
use super::series::{DAY, HOUR};
use super::{Content, DiskError, in_force};

/// A checkpoint stores records that no reader has seen yet. So for this long, want of room deletes no alert and no command.
const SPARED_MILLIS: i64 = 10_000;
/// The blocks of the tier `?1` that are not spared. `?2` is the uptime from which alerts and commands are.
const DELETABLE: &str = "blocks INDEXED BY blocks_by_age
    WHERE tier = ?1 AND NOT (uptime >= ?2 AND (tier = 2 OR topic = 'command_event'))";

/// How much a folder keeps.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// For how long it keeps raw records. Only the time in which the site runs counts, so no wrong clock deletes
    /// anything early.
    pub keep: Duration,
    /// The most that the database may hold.
    pub bytes: u64,
}

/// What is deleted together for want of room, in this order. The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tier {
    Raw = 0,
    Results = 1,
    /// And the hourly summaries.
    Alerts = 2,
    DailySummaries = 3,
}

impl Tier {
    pub(super) fn of(content: Content) -> Self {
        match content {
            Content::Measurements | Content::Other => Self::Raw,
            Content::Results | Content::Notices => Self::Results,
            Content::Alerts => Self::Alerts,
        }
    }

    /// The table and the condition that give the tier's rows of the series `s`.
    fn rows(self) -> &'static str {
        match self {
            Self::Raw => "points WHERE series = s.id AND s.kind = 0",
            Self::Results => "points WHERE series = s.id AND s.kind > 0",
            Self::Alerts => "summaries WHERE series = s.id AND hours = 1",
            Self::DailySummaries => "summaries WHERE series = s.id AND hours = 24",
        }
    }

    fn oldest(self, connection: &Connection, spared_from: i64) -> Result<Option<i64>, DiskError> {
        let select = format!(
            "SELECT min(time) FROM (SELECT min(latest) AS time FROM {DELETABLE}
             UNION ALL SELECT (SELECT min(start) FROM {}) FROM series AS s)",
            self.rows()
        );
        Ok(connection.query_row(&select, [self as i64, spared_from], |row| row.get(0))?)
    }

    /// Deletes the blocks whose records are all from before `time`, and which were written before `uptime`. Gives the latest
    /// receive time in them.
    fn delete_blocks(
        self,
        connection: &Connection,
        spared_from: i64,
        time: i64,
        uptime: i64,
    ) -> Result<Option<i64>, DiskError> {
        let blocks = format!("{DELETABLE} AND latest < ?3 AND uptime < ?4");
        let limits = [self as i64, spared_from, time, uptime];
        let mut select = connection
            .prepare_cached(&format!("SELECT topic, max(next), max(latest) FROM {blocks} GROUP BY topic"))?;
        let doomed: Vec<(String, i64, i64)> =
            select.query_map(limits, |row| row.try_into())?.collect::<Result<_, _>>()?;
        for topic in in_force::TOPICS {
            if let Some((_, end, _)) = doomed.iter().find(|(name, ..)| name == topic) {
                in_force::compact(connection, topic, *end, Timestamp::now())?;
            }
        }
        connection.prepare_cached(&format!("DELETE FROM {blocks}"))?.execute(limits)?;
        Ok(doomed.iter().map(|(.., latest)| *latest).max())
    }

    /// Deletes the series' rows that start before `time`.
    fn delete_rows(self, connection: &Connection, time: i64) -> Result<(), DiskError> {
        let delete = match self {
            Self::Raw => "points WHERE series IN (SELECT id FROM series WHERE kind = 0)",
            Self::Results => "points WHERE series IN (SELECT id FROM series WHERE kind > 0)",
            Self::Alerts => "summaries WHERE series IN (SELECT id FROM series) AND hours = 1",
            Self::DailySummaries => "summaries WHERE series IN (SELECT id FROM series) AND hours = 24",
        };
        connection.execute(&format!("DELETE FROM {delete} AND start < ?"), [time])?;
        if self == Self::DailySummaries {
            let is_empty = "NOT EXISTS (SELECT 1 FROM summaries WHERE series = id) AND NOT EXISTS (SELECT 1 FROM points WHERE series = id)";
            connection.execute(&format!("DELETE FROM series WHERE {is_empty}"), [])?;
            connection.execute("UPDATE series SET earliest = ?1 WHERE earliest < ?1", [time])?;
        }
        Ok(())
    }
}

impl Retention {
    /// Deletes the raw records that are older than `keep`.
    pub(super) fn expire(&self, connection: &Connection, uptime: i64) -> Result<(), DiskError> {
        let (now, keep) = (Timestamp::now().0, self.keep.as_millis() as i64);
        if let Some(latest) = Tier::Raw.delete_blocks(connection, i64::MAX, now - keep, uptime - keep)? {
            Tier::Raw.delete_rows(connection, latest - HOUR)?;
        }
        Ok(())
    }
}

/// How much the database may hold.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// By `--keep-mib`.
    pub(super) keep: u64,
    pub(super) disk: u64,
    /// What is below this is left to later transactions.
    pub(super) floor: u64,
}

impl Limits {
    /// The last day goes only after all else, since Sinks may not have read it.
    pub(super) fn make_room(self, connection: &Connection, uptime: i64) -> Result<(), DiskError> {
        let (now, spared_from, bytes) =
            (Timestamp::now().0, uptime - SPARED_MILLIS, self.keep.min(self.disk));
        if used_bytes(connection)? <= bytes {
            return Ok(());
        }
        let cause =
            if self.disk < self.keep { "disk is nearly full" } else { "data folder is at its --keep-mib" };
        let tiers = [Tier::Raw, Tier::Results, Tier::Alerts, Tier::DailySummaries];
        let steps = tiers.map(|tier| (tier, now - DAY)).into_iter().chain(tiers.map(|tier| (tier, i64::MAX)));
        for (tier, limit) in steps {
            let mut deleted_before = None;
            // A little more than is needed, so that this is seldom done.
            while used_bytes(connection)? > self.floor.max(bytes - bytes / 16)
                && let Some(oldest) = tier.oldest(connection, spared_from)?.filter(|oldest| *oldest < limit)
            {
                let time = (oldest + ((now - oldest).abs() / 32).max(1_000)).min(limit);
                tier.delete_blocks(connection, spared_from, time, i64::MAX)?;
                tier.delete_rows(connection, time)?;
                deleted_before = Some(Timestamp(time));
            }
            if let Some(time) = deleted_before {
                let what = ["raw readings", "results", "alerts and hourly summaries", "daily summaries"]
                    [tier as usize];
                tracing::warn!("the {cause}, so {what} from before {time} are deleted");
            }
        }
        Ok(())
    }
}
