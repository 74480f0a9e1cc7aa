//! Which command a device should have, and until when `onSilence` and `maxOn` allow it.
//!
//! A command expires no later than that. So a device that heeds the expiry keeps to both limits while Swale is away.

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_events::{Name, Timestamp};

use super::faults::Fault;

/// One device's. An Actuator with neither limit keeps none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Safety {
    /// The receive time of the group's last live value.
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
}

pub(super) struct Wanted {
    pub(super) command: Name,
    /// Whether a limit calls for it, so that `minInterval` can't delay it.
    pub(super) is_forced: bool,
    /// Whether the device needs it even if it has had no command yet.
    pub(super) is_needed: bool,
}

impl Safety {
    /// When the group has no key left.
    pub(super) fn silent_from(&self, given: &Parameters) -> Option<Timestamp> {
        Some(self.heard? + given.on_silence.as_ref()?.after.millis())
    }

    fn spent_from(&self, given: &Parameters) -> Option<Timestamp> {
        Some(self.active_since? + given.max_on?.millis())
    }

    /// The command of `onSilence`, unless that is the active one and `maxOn` is spent.
    fn in_silence<'a>(&self, given: &'a Parameters) -> Option<&'a str> {
        let command = given.on_silence.as_ref()?.command.as_str();
        let spent = given.switch().filter(|(active, _)| self.is_spent && command == *active);
        Some(spent.map_or(command, |(_, resolved)| resolved))
    }

    pub(super) fn decide(&mut self, demand: Demand, given: &Parameters, now: Timestamp) -> Option<Wanted> {
        let has_passed = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        let silent = given.on_silence.as_ref().filter(|_| has_passed(self.silent_from(given)));
        let is_over = has_passed(self.spent_from(given));
        self.is_pulsing &= silent.is_none() && !is_over && given.max_on.is_some();
        // Silence is not the rule's resolving, so a sensor that dies and returns gives no second `maxOn`.
        self.is_spent = (self.is_spent || is_over)
            && given.max_on.is_some()
            && (silent.is_some() || demand.until.is_some() || demand.has_lapsed);
        let is_active = !self.is_spent && !is_over && (demand.until.is_some() || self.is_pulsing);
        let command = match (silent.and(self.in_silence(given)), given.switch()) {
            (Some(command), _) => command,
            (None, Some((active, resolved))) => {
                if is_active {
                    active
                } else {
                    resolved
                }
            }
            (None, None) => &self.target.as_ref()?.1,
        };
        let is_forced = silent.is_some() || is_over || demand.has_lapsed && !is_active;
        Some(Wanted {
            command: command.into(),
            is_forced,
            is_needed: is_active || silent.is_some() || given.switch().is_none(),
        })
    }

    /// The time from which the device may no longer have `command`, as far as is known now.
    pub(super) fn limit(&self, command: &str, demand: Demand, given: &Parameters) -> Timestamp {
        let is_active =
            given.switch().is_some_and(|(active, resolved)| command == active && command != resolved);
        let needs_values = self.in_silence(given).is_some_and(|silent| silent != command);
        let of_values =
            demand.until.filter(|_| is_active).or(self.silent_from(given)).filter(|_| needs_values);
        of_values
            .into_iter()
            .chain(self.spent_from(given).filter(|_| is_active))
            .min()
            .unwrap_or(Timestamp::MAX)
    }

    /// Whether a device that has no command now is to get one, though it isn't active. It has had one before, or it is
    /// known to an Actuator without these limits, which knows of a device only once its rule has fired.
    pub(super) fn is_started(&self, given: &Parameters) -> bool {
        self.expires_at.is_some() || given.on_silence.is_none() && given.confirm_within.is_none()
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        (self.heard, self.active_since) = (self.heard.min(Some(now)), self.active_since.min(Some(now)));
    }
}
