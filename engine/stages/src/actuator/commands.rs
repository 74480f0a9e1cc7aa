//! When a device's command is changed, and when it is renewed.

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_events::{Command, Name, Timestamp};

use super::safety::{Demand, Safety, Wanted};
use crate::Event;
use crate::output::Port;
use crate::task::Context;

/// When time leaps over more renewals than this, they are not sent: all would have expired.
const MAX_RENEWALS_IN_A_LEAP: i64 = 10_000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Device {
    sent: Option<Sent>,
    pub(super) due: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sent {
    /// The group, the device and the command, any of which an edit may change.
    what: [Name; 3],
    first: Timestamp,
    last: Timestamp,
}

impl Device {
    pub(super) fn command(&self) -> Option<&Name> {
        self.sent.as_ref().map(|sent| &sent.what[2])
    }

    pub(super) fn last_sent(&self) -> Option<Timestamp> {
        self.sent.as_ref().map(|sent| sent.last)
    }

    /// When its command expires, if no limit has cut that short.
    pub(super) fn expiry(&self, given: &Parameters) -> Option<Timestamp> {
        Some(self.last_sent()? + given.ttl_of(self.command()?).millis())
    }

    /// Makes its command due again.
    pub(super) fn send_again(&mut self) {
        if let Some(sent) = &mut self.sent {
            sent.last = Timestamp::MIN;
        }
    }

    /// Sends what is due, and gives the time of the next change or renewal.
    pub(super) fn send(
        &mut self,
        (group, wanted): (&str, &Wanted),
        (safety, demand): (&mut Safety, Demand),
        given: &Parameters,
        context: &mut Context<'_>,
    ) -> Timestamp {
        let (out, watermark) = (&mut context.out, context.watermark.min(context.end));
        let now = out.now;
        let what = [group, &given.device, &wanted.command].map(Name::from);
        let wait = if wanted.is_forced { 0 } else { given.min_interval.millis() };
        let changes_at = |sent: &Sent, safety: &Safety| {
            (sent.what != what).then(|| (sent.first + wait).min(safety.limit(&sent.what[2], demand, given)))
        };
        // A first command that only puts the device to rest is no change, so `minInterval` delays nothing after it.
        let is_resting = given.switch().is_some_and(|(_, resolved)| wanted.command == resolved);
        let first = if self.sent.is_none() && is_resting { now - given.min_interval.millis() } else { now };
        self.sent.take_if(|sent| changes_at(sent, safety).is_some_and(|time| time <= now));
        let sent = self.sent.get_or_insert_with(|| Sent { what: what.clone(), first, last: Timestamp::MIN });
        let is_active = given.switch().is_some_and(|(active, _)| sent.what[2] == active);
        safety.active_since = safety.active_since.or(Some(sent.first)).filter(|_| is_active);
        if sent.what == what {
            safety.sent_value = safety.target.as_ref().map(|(value, _)| *value);
        }

        let (limit, ttl) = (safety.limit(&sent.what[2], demand, given), given.ttl_of(&sent.what[2]).millis());
        // A command is renewed half way to its expiry if it may then last longer, and at once if it may not last so long.
        let renews_at = |sent: &Sent, safety: &Safety| match safety.expires_at.unwrap_or(Timestamp::MIN) {
            expiry if sent.last == Timestamp::MIN || limit < expiry => Timestamp::MIN,
            expiry if limit == expiry => limit,
            expiry => sent.last + (expiry - sent.last + 1).min(ttl) / 2,
        };
        if renews_at(sent, safety) <= now && now < limit {
            let (expires_at, [node_group_id, device, command]) = (limit.min(now + ttl), sent.what.clone());
            (sent.last, safety.expires_at) = (now, Some(expires_at));
            let (id, source) = (out.id(&(&sent.what, sent.first)), Name::from(&out.sender.origin.source));
            let command = Command {
                id,
                source,
                node_group_id,
                device,
                command,
                timestamp: now,
                received_at: now,
                expires_at,
                by: None,
            };
            out.emit(Port::Main, Some(&command.node_group_id), Event::encoded(&command));
        }
        let is_leap = watermark < Timestamp::MAX && (watermark - now) / (ttl / 2) > MAX_RENEWALS_IN_A_LEAP;
        let renewal = if is_leap { watermark } else { renews_at(sent, safety) };
        changes_at(sent, safety).into_iter().fold(renewal.min(limit), Timestamp::min).max(now + 1)
    }
}
