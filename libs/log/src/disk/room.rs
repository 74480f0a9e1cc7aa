//! Deleting what there is no room for.
//!
//! What a faulty device can make without end has a share of the room, and beyond that it costs the past nothing: series
//! that were hardly heard, the last day's records, alerts, and what can't be deleted. All else goes by tier and age.

use std::collections::BTreeMap;

use rusqlite::{Connection, params};
use swale_events::{Timestamp, topics};

use super::database::used_bytes;
use super::retention::Tier;
use super::series::DAY;
use super::series::pruning::{self, OldestRows, Suspects};
use super::space::MIB;
use super::{DiskError, in_force};

/// A checkpoint stores records that no follower has seen yet. So for this long, no alert and no command is deleted.
const SPARED_MILLIS: i64 = 10_000;
/// A sixteenth of the room is freed beyond what is needed, so that this is seldom done, but no more than this, so that it
/// is soon done.
const MAX_SLACK: u64 = 4 * MIB;
/// A transaction deletes from the series only so many times, since readings wait for it. The next ones do the rest.
const MAX_CUTS: usize = 40_000;
/// That bound doubles for each so many bytes, or each share if that is less, by which the folder has fallen behind.
const ARREARS_TO_DOUBLE: u64 = 8 * MIB;
/// About what a series with a few values takes.
const SMALL_SERIES_BYTES: u64 = 1_024;
/// About what a block takes besides its data.
const BLOCK_ROW_BYTES: i64 = 128;

/// How much the database may hold, and what it must.
pub(super) struct Limits {
    /// By `--keep-mib`.
    pub(super) keep: u64,
    pub(super) disk: u64,
    /// Going below this is left to later transactions.
    pub(super) floor: u64,
    /// By topic, the first offset that some Sink has yet to deliver.
    pub(super) undelivered: BTreeMap<String, i64>,
}

/// Something to delete, oldest first, for as long as room is needed.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// All but the last day, and of that what is beyond the tier's share.
    Beyond(Tier),
    /// The alerts beyond their share, without the summaries of their tier.
    SurplusAlerts,
    AllButLastDay(Tier),
    All(Tier),
    /// What Sinks wait for, apart from commands. Only a disk that would fill, and stop every rule, comes to this.
    Undelivered(Tier),
}

const STEPS_THAT_LEAVE_SUMMARIES: [Step; 3] =
    [Step::Beyond(Tier::Raw), Step::Beyond(Tier::Results), Step::SurplusAlerts];
const LAST_STEPS: [Step; 8] = [
    Step::AllButLastDay(Tier::Alerts),
    Step::AllButLastDay(Tier::DailySummaries),
    Step::All(Tier::Raw),
    Step::All(Tier::Results),
    Step::All(Tier::Alerts),
    Step::All(Tier::DailySummaries),
    Step::Undelivered(Tier::Raw),
    Step::Undelivered(Tier::Results),
];

impl Step {
    fn tier(self) -> Tier {
        match self {
            Self::Beyond(tier) | Self::AllButLastDay(tier) | Self::All(tier) | Self::Undelivered(tier) => {
                tier
            }
            Self::SurplusAlerts => Tier::Alerts,
        }
    }

    fn what(self) -> &'static str {
        match (self, self.tier()) {
            (Self::SurplusAlerts, _) => "alerts",
            (Self::Undelivered(_), _) => "readings and results that a Sink has yet to deliver",
            (_, Tier::Raw) => "raw readings",
            (_, Tier::Results) => "results",
            (_, Tier::Alerts) => "alerts and hourly summaries",
            (_, Tier::DailySummaries) => "daily summaries and reports",
        }
    }
}

struct Block {
    id: i64,
    topic: String,
    next: i64,
    latest: i64,
    uptime: i64,
    bytes: i64,
}

struct Room<'a> {
    connection: &'a Connection,
    limits: &'a Limits,
    now: i64,
    /// The uptime from which alerts and commands are spared.
    spared_from: i64,
    /// The most that the database may hold, by both limits.
    limit: u64,
    /// By tier, once a step has needed them. So the series are gone over once for each tier, and not for each step.
    rows: [Option<OldestRows<'a>>; 4],
    /// How many more times this transaction may delete from the series.
    cuts_left: usize,
}

impl Limits {
    pub(super) fn make_room(&self, connection: &Connection, uptime: i64) -> Result<(), DiskError> {
        let (used, limit) = (used_bytes(connection)?, self.keep.min(self.disk));
        if used <= limit {
            return Ok(());
        }
        let (now, spared_from) = (Timestamp::now().0, uptime - SPARED_MILLIS);
        let mut room = Room {
            connection,
            limits: self,
            now,
            spared_from,
            limit,
            rows: Default::default(),
            cuts_left: MAX_CUTS,
        };
        room.allow_for_what_must_stay()?;
        if used <= room.limit {
            return Ok(());
        }
        let doublings = (used - room.limit) / ARREARS_TO_DOUBLE.min(room.share()).max(1);
        room.cuts_left <<= doublings.min(10);
        room.delete_hardly_heard(Suspects::Silent, room.share() / 2)?;
        STEPS_THAT_LEAVE_SUMMARIES.into_iter().try_for_each(|step| room.take(step))?;
        room.delete_hardly_heard(Suspects::All, room.share() * 2)?;
        LAST_STEPS.into_iter().try_for_each(|step| room.take(step))
    }
}

impl Room<'_> {
    /// The stages' state and the spared blocks count for at most a quarter of `--keep-mib`. The rest of them comes on top.
    fn allow_for_what_must_stay(&mut self) -> Result<(), DiskError> {
        let sum = |select: &str, values: &[&dyn rusqlite::ToSql]| {
            let bytes: Option<i64> = self.connection.query_row(select, values, |row| row.get(0))?;
            Ok::<_, DiskError>(bytes.unwrap_or(0).unsigned_abs())
        };
        let mut bytes = sum("SELECT pgsize FROM dbstat WHERE name = 'state' AND aggregate = TRUE", &[])?;
        bytes += sum(
            "SELECT sum(length(data)) FROM blocks INDEXED BY blocks_by_age WHERE tier = ? AND uptime >= ?",
            params![Tier::Alerts as i64, self.spared_from],
        )?;
        for (topic, offset) in &self.limits.undelivered {
            bytes += sum(
                "SELECT sum(length(data) + ?) FROM blocks INDEXED BY blocks_by_offset WHERE topic = ? AND next > ?",
                params![BLOCK_ROW_BYTES, topic, offset],
            )?;
        }
        let Limits { keep, disk, .. } = *self.limits;
        self.limit = disk.min(keep + bytes.saturating_sub(keep / 4));
        Ok(())
    }

    /// An eighth of the room.
    fn share(&self) -> u64 {
        self.limits.keep.min(self.limits.disk) / 8
    }

    fn half_slack(&self) -> u64 {
        MAX_SLACK.min(self.share() / 2) / 2
    }

    fn enough(&self) -> u64 {
        self.limits.floor.max(self.limit - self.half_slack())
    }

    fn is_needed(&self) -> Result<bool, DiskError> {
        Ok(self.cuts_left > 0 && used_bytes(self.connection)? > self.enough())
    }

    /// Lower than `enough`, since what a block frees is known only roughly before it is deleted.
    fn target(&self) -> u64 {
        self.enough().saturating_sub(self.half_slack())
    }

    fn cause(&self) -> &'static str {
        if self.limit == self.limits.disk {
            "the disk is nearly full"
        } else {
            "the data folder is at its --keep-mib"
        }
    }

    /// Some are spared, or a new sensor that seldom reports would never get a past in a full folder.
    fn delete_hardly_heard(&mut self, suspects: Suspects, spared_bytes: u64) -> Result<(), DiskError> {
        if !self.is_needed()? {
            return Ok(());
        }
        let spared = (spared_bytes / SMALL_SERIES_BYTES) as usize;
        let mut count = 0;
        for some in pruning::hardly_heard(self.connection, suspects, self.now, spared)?.chunks(16) {
            if self.cuts_left == 0 || used_bytes(self.connection)? <= self.target() {
                break;
            }
            some.iter().try_for_each(|id| pruning::delete_series(self.connection, *id))?;
            count += some.len();
            // A whole series takes about as long as two cuts.
            self.cuts_left = self.cuts_left.saturating_sub(2 * some.len());
        }
        if count > 0 {
            self.rows = Default::default();
            tracing::warn!(
                "{}, so {count} series that were hardly heard are deleted; look for a device that makes up node IDs",
                self.cause()
            );
        }
        Ok(())
    }

    fn take(&mut self, step: Step) -> Result<(), DiskError> {
        if !self.is_needed()? || matches!(step, Step::Undelivered(_)) && self.limit < self.limits.disk {
            return Ok(());
        }
        let before = match step {
            Step::Beyond(tier) => self.start_of_share(tier)?.max(self.now - DAY),
            Step::SurplusAlerts => self.start_of_share(Tier::Alerts)?,
            Step::AllButLastDay(_) => self.now - DAY,
            Step::All(_) | Step::Undelivered(_) => i64::MAX,
        };
        let mut rows = match self.rows[step.tier() as usize].take() {
            _ if step == Step::SurplusAlerts => None,
            Some(rows) => Some(rows),
            None => Some(OldestRows::find(self.connection, step.tier())?),
        };
        let mut deleted_before = None;
        while self.is_needed()?
            && let Some(time) = self.delete_oldest(step, before, rows.as_mut())?
        {
            deleted_before = deleted_before.max(Some(Timestamp(time)));
            // The alerts that are firing have moved to the state.
            if step.tier() == Tier::Alerts {
                self.allow_for_what_must_stay()?;
            }
        }
        self.rows[step.tier() as usize] = rows;
        if let Some(time) = deleted_before {
            tracing::warn!("{}, so {} from before {time} are deleted", self.cause(), step.what());
        }
        Ok(())
    }

    /// The receive time from which the tier's blocks fit in a share.
    fn start_of_share(&self, tier: Tier) -> Result<i64, DiskError> {
        let mut select = self.connection.prepare_cached(
            "SELECT latest, length(data) + ? FROM blocks INDEXED BY blocks_by_age WHERE tier = ? ORDER BY latest DESC",
        )?;
        let (mut rows, mut bytes) = (select.query([BLOCK_ROW_BYTES, tier as i64])?, 0);
        while let Some(row) = rows.next()? {
            bytes += row.get::<_, i64>(1)?.unsigned_abs();
            if bytes > self.share() {
                return Ok(row.get::<_, i64>(0)? + 1);
            }
        }
        Ok(i64::MIN)
    }

    fn is_spared(&self, block: &Block, step: Step) -> bool {
        let is_undelivered =
            self.limits.undelivered.get(&block.topic).is_some_and(|offset| block.next > *offset);
        if step.tier() == Tier::Alerts || block.topic == topics::COMMANDS {
            is_undelivered || block.uptime >= self.spared_from
        } else {
            is_undelivered && !matches!(step, Step::Undelivered(_))
        }
    }

    /// Deletes the step's blocks and the series' rows from `before` that time, in one order of age, until the target is
    /// met. Gives the time that it came to, unless there was nothing to delete.
    fn delete_oldest(
        &mut self,
        step: Step,
        before: i64,
        mut rows: Option<&mut OldestRows<'_>>,
    ) -> Result<Option<i64>, DiskError> {
        let mut select = self.connection.prepare_cached(
            "SELECT id, topic, next, latest, uptime, length(data) + ? FROM blocks INDEXED BY blocks_by_age
             WHERE tier = ? AND latest < ? ORDER BY latest",
        )?;
        let mut blocks = select
            .query_map([BLOCK_ROW_BYTES, step.tier() as i64, before], |row| {
                let (id, topic, next, latest, uptime, bytes) = row.try_into()?;
                Ok(Block { id, topic, next, latest, uptime, bytes })
            })?
            .filter(|block| !block.as_ref().is_ok_and(|block| self.is_spared(block, step)));
        let mut cuts_left = self.cuts_left;
        let (mut doomed, mut doomed_bytes, mut deleted_before) = (Vec::new(), 0, None);
        let mut next_block = blocks.next().transpose()?;
        while cuts_left > 0 && used_bytes(self.connection)?.saturating_sub(doomed_bytes) > self.target() {
            let next_row = rows.as_ref().and_then(|rows| rows.next_start()).filter(|start| *start < before);
            let time = if let Some(block) =
                next_block.take_if(|block| next_row.is_none_or(|row| block.latest < row))
            {
                let end = block.latest + 1;
                doomed_bytes += block.bytes.unsigned_abs();
                doomed.push(block);
                next_block = blocks.next().transpose()?;
                end
            } else if let (Some(_), Some(rows)) = (next_row, &mut rows) {
                let until = next_block.as_ref().map_or(before, |block| block.latest + 1);
                let (cuts, gone_before) = rows.cut_next(until, before, self.now)?;
                cuts_left = cuts_left.saturating_sub(cuts);
                gone_before
            } else {
                break;
            };
            deleted_before = deleted_before.max(Some(time));
        }
        drop(blocks);
        self.cuts_left = cuts_left;
        self.delete_blocks(&doomed)?;
        Ok(deleted_before)
    }

    fn delete_blocks(&self, blocks: &[Block]) -> Result<(), DiskError> {
        for topic in in_force::TOPICS {
            if let Some(end) =
                blocks.iter().filter(|block| block.topic == topic).map(|block| block.next).max()
            {
                in_force::compact(self.connection, topic, end, Timestamp(self.now))?;
            }
        }
        let mut delete = self.connection.prepare_cached("DELETE FROM blocks WHERE id = ?")?;
        for block in blocks {
            delete.execute([block.id])?;
        }
        Ok(())
    }
}
