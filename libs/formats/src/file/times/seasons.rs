//! Initials such as `EST` in a header or a title, which hold for only a part of the year.
//!
//! Some loggers keep that offset all year, and others follow summer time under the same initials. Nothing in a file says
//! which, so one with a time in the other season is refused.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use crate::Refusal;
use crate::time::sure_offset_of;

/// A zone whose clocks change, with its initials in both seasons.
const ZONES: &[(&str, &str)] = &[
    ("America/Adak", "HAST HADT HDT"),
    ("America/Anchorage", "AKST AKDT"),
    ("America/Los_Angeles", "PST PDT"),
    ("America/Denver", "MST MDT"),
    ("America/Chicago", "CDT"),
    ("America/New_York", "EST EDT"),
    ("America/Halifax", "ADT"),
    ("America/St_Johns", "NST NDT"),
    ("America/Santiago", "CLT CLST"),
    ("America/Sao_Paulo", "BRT"),
    ("Europe/London", "BST"),
    ("Europe/Lisbon", "WET WEST"),
    ("Europe/Berlin", "CET CEST MEZ MESZ MET MEST"),
    ("Europe/Athens", "EET EEST"),
    ("Europe/Moscow", "MSK"),
    ("Asia/Jerusalem", "IDT"),
    ("Australia/Adelaide", "ACST ACDT"),
    ("Australia/Sydney", "AEST AEDT"),
    ("Pacific/Auckland", "NZST NZDT"),
];

pub(super) struct Season {
    initials: String,
    offset: Offset,
    zone_name: &'static str,
    /// None on a machine that has no time zone database, where no time is sure to be in season.
    zone: Option<TimeZone>,
}

impl Season {
    /// None for initials that hold all year, and for any other text.
    pub(super) fn of(initials: &str) -> Option<Self> {
        let (zone_name, _) = ZONES.iter().find(|(_, all)| all.split(' ').any(|known| known == initials))?;
        let offset = sure_offset_of(initials)?;
        Some(Self { initials: initials.into(), offset, zone_name, zone: TimeZone::get(zone_name).ok() })
    }

    pub(super) fn has(&self, local: DateTime) -> bool {
        let Ok(instant) = self.offset.to_timestamp(local) else { return true };
        self.zone.as_ref().is_some_and(|zone| zone.to_offset(instant) == self.offset)
    }

    /// For a file whose `line` has a time that is out of season.
    pub(super) fn refusal(&self, line: usize) -> Refusal {
        let Self { initials, offset, zone_name, .. } = self;
        Refusal::new(format!(
            "the times are said to be in `{initials}`, but summer time makes line {line} doubtful by an hour; give \
             --timezone: a zone such as {zone_name} if the clock was changed with the seasons, or UTC{offset} if not"
        ))
    }
}
