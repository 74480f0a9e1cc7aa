//! What an alert, a value, a device's report or an override changes for an Actuator.

use serde_json::json;
use swale_crds::GroupBy;
use swale_events::{AlertState, Measurement, Name, Reason, Timestamp, limits};

use super::Actuator;
use super::keys::Firing;
use super::news::News;
use super::safety::Safety;
use crate::controller;
use crate::key::Key;
use crate::output::Outbox;
use crate::task::{Arrival, Context};

impl Actuator {
    /// Says whether the device of the key's group needs looking at.
    pub(super) fn take_in(
        &mut self,
        key: &Key,
        arrival: Arrival,
        news: News<'_>,
        context: &mut Context<'_>,
    ) -> bool {
        let timestamp = arrival.timestamp;
        if !matches!(news, News::Alert(AlertState::Resolved)) && context.out.has_left(key, timestamp) {
            return false;
        }
        // Not by when it was received: after an edit of `from`, the new rule's whole past comes now.
        let is_recent = context.out.now - timestamp <= self.parameters.max_age.millis()
            && self.restored_at.get(&()).is_none_or(|time| *time <= context.out.now);
        let still_holds = self.parameters.is_lasting && !matches!(news, News::Alert(AlertState::Occurred));
        let is_live = (is_recent || still_holds)
            && !timestamp.max(arrival.received_at).is_far_ahead_of(context.out.now);
        if self.followed.is_empty() {
            self.followed.insert(&(), self.parameters.from.clone());
        }
        let group = key.under(GroupBy::Group);
        let is_for_device = matches!(news, News::Alert(_))
            || matches!(news, News::Value(_)) && self.parameters.follows_results();
        context.out.count(Reason::Late, usize::from(is_for_device && !is_live));
        match news {
            News::Alert(AlertState::Occurred) if !is_live || self.waits_until(&context.out).is_some() => {
                false
            }
            News::Alert(AlertState::Occurred) => {
                self.hear(key, arrival, context);
                self.safety.edit(&group, Safety::default).is_pulsing = true;
                true
            }
            News::Alert(state) => self.follow(key, Some(state == AlertState::Firing), is_live, context),
            News::Value(value) if !value.quality.is_good() && !still_holds => {
                self.keys.silence(key, context.out.now)
            }
            News::Value(_) if !is_live => {
                self.keys.hear(key, timestamp, context.out.now, false);
                self.expect(&group, context.out.now)
            }
            // Whatever its timestamp: after a clock was set back, it may be dated before the last.
            News::Value(value) if still_holds && is_for_device => {
                self.hear(key, arrival, context);
                let last = (value.quality.is_good().then_some(value.value), value.unit.clone());
                self.last_results.insert(&group, last);
                if let Err(why) = self.follow_last_result(&group) {
                    refuse(value, &why, &mut context.out);
                }
                true
            }
            News::Value(value) if self.parameters.cycle().is_some() => {
                let is_heard = self.hear_value(key, value, arrival, context);
                if is_heard {
                    self.cycles.set_percentage(&group, value.value);
                }
                is_heard
            }
            News::Value(value) => match self.aim(&group, value) {
                None => {
                    let has_changed = self.follow(key, None, true, context);
                    // The windows that close after a recording's end renew no command.
                    let is_heard =
                        self.hear_value(key, value, arrival, context) && context.out.now <= context.end;
                    has_changed || is_heard && !self.is_at_rest(key, &group, context.out.now)
                }
                Some(Ok(target)) => {
                    let is_heard = self.hear_value(key, value, arrival, context);
                    if is_heard {
                        self.safety.edit(&group, Safety::default).target = Some(target);
                    }
                    is_heard
                }
                Some(Err(why)) => {
                    refuse(value, &why, &mut context.out);
                    false
                }
            },
            News::Report(report) => {
                self.expect(&group, context.out.now);
                self.confirmations.on_report(&group, &report, self.devices.get(&group), context.out.now);
                true
            }
            News::Override(command) => {
                self.confirmations.on_override(&group, &command);
                true
            }
        }
    }

    /// Notes what the rule says of a key. Says whether that has changed for the device.
    fn follow(&mut self, key: &Key, says: Option<bool>, is_live: bool, context: &Context<'_>) -> bool {
        let before = self.keys.firing(key);
        let says = says.unwrap_or(before.says);
        let firing = Firing { says, counts: if is_live { says } else { before.counts } };
        if firing.counts && !before.counts {
            let group = key.under(GroupBy::Group);
            let is_spent = self.safety.get(&group).is_some_and(|safety| safety.is_spent);
            // With no other key that counts, the rule fires anew, whatever a dead sensor last said.
            if is_spent && self.demand(&group, None, context.out.now).until.is_none() {
                self.safety.edit(&group, Safety::default).is_spent = false;
            }
        }
        if firing != before {
            self.keys.set_firing(key, firing);
        }
        firing.counts != before.counts
    }

    /// Notes a live value, unless the key has had a newer one, after which the rule ignores this one.
    fn hear(&mut self, key: &Key, arrival: Arrival, context: &mut Context<'_>) -> bool {
        let is_heard = context.observe(key, arrival.timestamp).arrived == context.out.now;
        if is_heard {
            // The two times differ only after a clock was ahead, and silence counts from the earlier.
            let time = arrival.received_at.min(context.out.now);
            self.keys.hear(key, arrival.timestamp, time, true);
            let safety = self.safety.edit(&key.under(GroupBy::Group), Safety::default);
            safety.heard = safety.heard.max(Some(time));
        }
        is_heard
    }

    /// As [`hear`](Self::hear). A result that only a set point has brought about counts while its group does, and no longer.
    fn hear_value(
        &mut self,
        key: &Key,
        value: &Measurement,
        arrival: Arrival,
        context: &mut Context<'_>,
    ) -> bool {
        if controller::is_repeated(value) {
            self.has_live_value(&key.under(GroupBy::Group), context.out.now)
        } else {
            self.hear(key, arrival, context)
        }
    }

    /// Whether any of a group's keys still counts.
    pub(super) fn has_live_value(&self, group: &Key, now: Timestamp) -> bool {
        [false, true].into_iter().any(|is_firing| self.keys.last_deadline(group, is_firing) > Some(now))
    }

    /// Whether a live value of the `key` leaves nothing to do: the key is fine, the device has the command that needs no
    /// values, and its timer is early enough. That is so for most values.
    fn is_at_rest(&self, key: &Key, group: &Key, now: Timestamp) -> bool {
        let Some(device) = self.devices.get(group) else { return false };
        !self.keys.firing(key).counts
            && device.command().is_some_and(|command| command == self.parameters.silence_command())
            && device.due.is_some_and(|due| self.keys.limit(key).is_none_or(|limit| due <= now + limit))
            && self.safety.get(group).is_some_and(|safety| safety.silence.is_none())
    }

    /// Behind results: the value and the command that a result calls for.
    pub(super) fn aim(&self, group: &Key, result: &Measurement) -> Option<Result<(f64, Name), String>> {
        let (template, deadband) = self.template.as_ref()?;
        let sent = self
            .safety
            .get(group)
            .filter(|safety| safety.silence.is_none())
            .and_then(|safety| safety.sent_value);
        let is_at_limit = self.parameters.limits.is_some_and(|limits| limits.contains(&result.value));
        let value = sent
            .filter(|sent| !is_at_limit && (result.value - sent).abs() < *deadband)
            .unwrap_or(result.value);
        let name = self.name_of(group);
        Some(template.render(&json!({"value": value, "unit": result.unit, "nodeGroupId": name})).and_then(
            |command| {
                let fits = (1..=limits::NAME_BYTES).contains(&command.len());
                fits.then(|| (value, command.into()))
                    .ok_or(format!("a command has 1 to {} bytes", limits::NAME_BYTES))
            },
        ))
    }
}

/// Writes a dead letter about a result for which the template gives no command.
fn refuse(result: &Measurement, why: &str, out: &mut Outbox<'_>) {
    let Measurement { node_group_id: group, value, timestamp, .. } = result;
    let original = json!({"nodeGroupId": group, "value": value, "timestamp": timestamp});
    out.reject(Reason::Refused, why, group.as_deref(), original.to_string().as_bytes());
}
