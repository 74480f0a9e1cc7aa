//! Compares what each device reports with the command that it should be following. A device that differs is told again,
//! and after `confirmWithin` an alert fires.

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_events::{Command, Name, Report, Timestamp};

use super::commands::Device;
use super::faults::Fault;
use crate::key::Key;
use crate::output::Outbox;
use crate::state::{Stored, Table, Tag};

/// The least time from a command to its repeat, since a report that was already on its way says nothing of that command.
const MIN_RETELLING_MILLIS: i64 = 1_000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Confirmation {
    reported: Option<Name>,
    /// A person's command, and when it expires.
    manual: Option<(Name, Timestamp)>,
    differs_since: Option<Timestamp>,
    fault: Option<Fault>,
}

pub(super) struct Confirmations {
    devices: Table<Key, Confirmation>,
    /// When a device that has reported another state is to be told its command again.
    retellings: Table<Key, Timestamp>,
}

impl Confirmations {
    pub(super) fn new() -> Self {
        Self { devices: Table::new(Tag::Confirmations), retellings: Table::new(Tag::Retellings) }
    }

    pub(super) fn on_report(
        &mut self,
        group: &Key,
        report: &Report,
        device: Option<&Device>,
        now: Timestamp,
    ) {
        let state = self.devices.edit(group, Confirmation::default);
        state.reported = Some(report.state.clone());
        let is_held = state.manual.as_ref().is_some_and(|(_, expiry)| *expiry > now);
        match device.and_then(|device| device.command().zip(device.last_sent())) {
            Some((command, sent)) if !is_held && !Report::confirms(&report.state, command) => {
                // A stuck relay answers each command, so the pause doubles for as long as the device differs.
                let pause = state.differs_since.map_or(0, |since| sent - since).max(MIN_RETELLING_MILLIS);
                self.retellings.insert(group, sent + pause);
            }
            _ => drop(self.retellings.remove(group)),
        }
    }

    /// Whether the device is to be told its command again now.
    pub(super) fn take_retelling(&mut self, group: &Key, now: Timestamp) -> bool {
        self.retellings.get(group).is_some_and(|due| *due <= now) && self.retellings.remove(group).is_some()
    }

    pub(super) fn on_override(&mut self, group: &Key, command: &Command) {
        self.devices.edit(group, Confirmation::default).manual =
            Some((command.command.clone(), command.expires_at));
    }

    /// Fires or resolves the device's alert, and gives the time at which to look again.
    pub(super) fn check(
        &mut self,
        (group, name): (&Key, &str),
        automatic: Option<&Name>,
        given: &Parameters,
        out: &mut Outbox<'_>,
    ) -> Option<Timestamp> {
        let Some(within) = given.confirm_within else {
            self.abandon(group, out);
            return None;
        };
        let before = self.devices.get(group).cloned().unwrap_or_default();
        let mut state = before.clone();
        state.manual.take_if(|(_, expiry)| *expiry <= out.now);
        let commanded = state.manual.as_ref().map(|(command, _)| command).or(automatic);
        let unmet = commanded
            .filter(|command| !state.reported.as_ref().is_some_and(|one| Report::confirms(one, command)));
        state.differs_since = unmet.and(state.differs_since.or(Some(out.now)));
        let deadline = state.differs_since.map(|since| since + within.millis());
        match (unmet.zip(state.differs_since), state.fault.take()) {
            (None, Some(fault)) => {
                fault.resolve(&format!("the {} no longer differs from its command", given.device), out)
            }
            (Some((command, since)), None) if deadline <= Some(out.now) => {
                let last = state.reported.as_ref().map_or("nothing".into(), |state| format!("`{state}`"));
                let words = format!(
                    "the {} was told `{command}`, and after {within} has reported {last}",
                    given.device
                );
                state.fault = Some(Fault::fire("Unconfirmed", name, since, &words, given, out));
            }
            (_, fault) => state.fault = fault,
        }
        let due = deadline
            .filter(|_| state.fault.is_none())
            .into_iter()
            .chain(state.manual.as_ref().map(|manual| manual.1))
            .chain(self.retellings.get(group).copied())
            .min();
        if state != before {
            self.devices.insert(group, state);
        }
        due
    }

    pub(super) fn abandon(&mut self, group: &Key, out: &mut Outbox<'_>) {
        self.retellings.remove(group);
        if let Some(fault) = self.devices.remove(group).and_then(|state| state.fault) {
            fault.resolve(super::UNWATCHED, out);
        }
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.retellings.remove_range(..);
        self.devices.edit_all(|state| {
            state.differs_since = state.differs_since.min(Some(now));
            state.manual.take_if(|(_, expiry)| *expiry - now > Command::MAX_TTL);
        });
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.devices, &mut self.retellings]
    }
}
