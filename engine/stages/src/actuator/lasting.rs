//! Behind results that are always in force, as a Schedule's are, the next may be months away. So the Actuator keeps the
//! last, for an edit to act on, and a result that gives no command makes the device safe instead of leaving it as it was.

use swale_events::{Measurement, Name};

use super::Actuator;
use super::safety::Safety;
use crate::key::Key;

/// A group's last value and its unit. A result that isn't good has no value.
pub(super) type LastResult = (Option<f64>, Option<Name>);

impl Actuator {
    /// Has the group's device follow its last result. The error says why the template gives no command for that.
    pub(super) fn follow_last_result(&mut self, group: &Key) -> Result<(), String> {
        let Some((value, unit)) = self.last_results.get(group).cloned() else { return Ok(()) };
        if self.parameters.cycle().is_some() {
            self.cycles.set_percentage(group, value.unwrap_or(0.0));
            return Ok(());
        }
        let aimed =
            value.and_then(|value| self.aim(group, &Measurement { value, unit, ..Measurement::default() }));
        let target = aimed.clone().and_then(Result::ok);
        // No value is within the deadband of NaN, so the next one is sent.
        let safe = || (f64::NAN, self.parameters.silence_command().into());
        self.safety.edit(group, Safety::default).target = Some(target.unwrap_or_else(safe));
        aimed.transpose().map(drop)
    }

    /// For a restored Actuator, which may have been edited.
    pub(super) fn resume_last_results(&mut self, has_new_source: bool) {
        if has_new_source || !self.parameters.is_lasting {
            self.last_results.remove_range(..);
        }
        for group in self.last_results.keys_where(|_, _| true) {
            // A template that fails shows in the device's safe command, and in a dead letter at the next result.
            _ = self.follow_last_result(&group);
        }
    }
}
