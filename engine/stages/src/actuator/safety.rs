//! Which command a device should have, and until when `onSilence` and `maxOn` allow it.
//!
//! A command expires no later than that. So a device that heeds the expiry keeps to both limits while Swale is away.

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_events::{Name, Timestamp};

use super::faults::Fault;

/// One device's.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Safety {
    /// The receive time of the group's last live value, or since when one has been expected.
    pub(super) heard: Option<Timestamp>,
    pub(super) silence: Option<Fault>,
    /// Since when it has had `onFiring`.
    pub(super) active_since: Option<Timestamp>,
    /// Whether `maxOn` has ended its activity, and the rule has neither resolved nor fired anew since.
    pub(super) is_spent: bool,
    pub(super) is_pulsing: bool,
    /// Behind results: the value and command that it should have, and the value of the command that it has.
    pub(super) target: Option<(f64, Name)>,
    pub(super) sent_value: Option<f64>,
    /// Of the command that it has.
    pub(super) expires_at: Option<Timestamp>,
}

/// What the rule says of a device's group.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    /// Until when some key that is firing counts, unless it has a further value.
    pub(super) until: Option<Timestamp>,
    /// Whether a key that was firing has stopped counting.
    pub(super) has_lapsed: bool,
    /// When the group has no key left.
    pub(super) silent_from: Option<Timestamp>,
    /// Whether the rule has judged a live value of the group.
    pub(super) is_judged: bool,
}

impl Demand {
    pub(super) fn is_silent(self, now: Timestamp) -> bool {
        self.silent_from.is_some_and(|time| time <= now)
    }
}

pub(super) struct Wanted {
    pub(super) command: Name,
    /// Whether a limit calls for it, so that `minInterval` can't delay it.
    pub(super) is_forced: bool,
}

impl Safety {
    fn spent_from(&self, given: &Parameters) -> Option<Timestamp> {
        Some(self.active_since? + given.max_on?.millis())
    }

    /// The command of `onSilence`, unless that is the active one and `maxOn` is spent.
    fn in_silence<'a>(&self, given: &'a Parameters) -> &'a str {
        let command = given.silence_command();
        let spent = given.switch().filter(|(active, _)| self.is_spent && command == *active);
        spent.map_or(command, |(_, resolved)| resolved)
    }

    /// None for a device that has had no command, while nothing is known of its group yet.
    pub(super) fn decide(&mut self, demand: Demand, given: &Parameters, now: Timestamp) -> Option<Wanted> {
        let is_silent = demand.is_silent(now);
        let is_over = self.spent_from(given).is_some_and(|time| time <= now);
        self.is_pulsing &= !is_silent && !is_over && given.max_on.is_some();
        // Silence is not the rule's resolving, so a sensor that dies and returns gives no second `maxOn`.
        self.is_spent = (self.is_spent || is_over)
            && given.max_on.is_some()
            && (is_silent || demand.until.is_some() || demand.has_lapsed);
        let is_active = !self.is_spent && !is_over && (demand.until.is_some() || self.is_pulsing);
        let command = match given.switch() {
            _ if is_silent => self.in_silence(given),
            Some((active, _)) if is_active => active,
            Some((_, resolved)) => resolved,
            None => &self.target.as_ref()?.1,
        };
        let is_forced = is_silent || is_over || demand.has_lapsed && !is_active;
        let is_known = demand.is_judged || is_silent || self.target.is_some() || self.expires_at.is_some();
        is_known.then(|| Wanted { command: command.into(), is_forced })
    }

    /// The time from which the device may no longer have `command`, as far as is known now.
    pub(super) fn limit(&self, command: &str, demand: Demand, given: &Parameters) -> Timestamp {
        let is_active =
            given.switch().is_some_and(|(active, resolved)| command == active && command != resolved);
        let needs_values = self.in_silence(given) != command;
        let of_values = demand.until.filter(|_| is_active).or(demand.silent_from).filter(|_| needs_values);
        of_values
            .into_iter()
            .chain(self.spent_from(given).filter(|_| is_active))
            .min()
            .unwrap_or(Timestamp::MAX)
    }

    /// Ends whatever the device was doing. Unless its group is silent already, the wait for a value starts anew.
    pub(super) fn rest(&mut self, given: &Parameters, now: Timestamp) {
        (self.is_pulsing, self.sent_value) = (false, None);
        if let Some((_, command)) = &mut self.target {
            *command = given.silence_command().into();
        }
        if self.silence.is_none() {
            self.heard = Some(now);
        }
    }

    pub(super) fn set_back(&mut self, millis: i64) {
        self.heard = self.heard.map(|time| time - millis);
        self.active_since = self.active_since.map(|time| time - millis);
    }
}
