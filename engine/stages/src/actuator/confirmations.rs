//! `confirmWithin`: compares what each device reports with the command that it should be following.

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_events::{Command, Name, Report, Timestamp};

use super::faults::Fault;
use crate::key::Key;
use crate::output::Outbox;
use crate::state::{Stored, Table, Tag};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Confirmation {
    reported: Option<Name>,
    /// A person's command, and when it expires.
    manual: Option<(Name, Timestamp)>,
    differs_since: Option<Timestamp>,
    fault: Option<Fault>,
}

pub(super) struct Confirmations(Table<Key, Confirmation>);

impl Confirmations {
    pub(super) fn new() -> Self {
        Self(Table::new(Tag::Confirmations))
    }

    pub(super) fn on_report(&mut self, group: &Key, report: &Report) {
        self.0.edit(group, Confirmation::default).reported = Some(report.state.clone());
    }

    pub(super) fn on_override(&mut self, group: &Key, command: &Command) {
        self.0.edit(group, Confirmation::default).manual =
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
        let before = self.0.get(group).cloned().unwrap_or_default();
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
            .min();
        if state != before {
            self.0.insert(group, state);
        }
        due
    }

    pub(super) fn abandon(&mut self, group: &Key, out: &mut Outbox<'_>) {
        if let Some(fault) = self.0.remove(group).and_then(|state| state.fault) {
            fault.resolve(super::UNWATCHED, out);
        }
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.0.edit_all(|state| {
            state.differs_since = state.differs_since.min(Some(now));
            state.manual.take_if(|(_, expiry)| *expiry - now > Command::MAX_TTL);
        });
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}
