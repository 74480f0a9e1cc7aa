//! What each device has been told, and whether it does that.

use swale_events::{Command, Name, Orders, Report, Timestamp};

/// A device gets so long to report a new command's state, as it does by default from an Actuator.
const GRACE_MILLIS: i64 = 30_000;

#[derive(Default)]
pub(crate) struct Device {
    pub(crate) orders: Orders,
    pub(crate) report: Option<Report>,
    /// When its automatic command was first given. A renewal has a new timestamp.
    pub(crate) automatic_since: Timestamp,
    /// The command that held when its last report came.
    answered: Option<Name>,
}

impl Device {
    pub(crate) fn on_command(&mut self, command: Command) {
        let is_renewal = self.orders.automatic.as_ref().is_some_and(|before| before.id == command.id);
        if command.source != Command::OVERRIDE && !is_renewal {
            self.automatic_since = command.timestamp;
        }
        self.orders.take(command);
    }

    pub(crate) fn on_report(&mut self, report: Report) {
        let held = self.present(report.received_at).filter(|(_, given_at)| *given_at <= report.received_at);
        self.answered = held.map(|(command, _)| command.command.clone());
        self.report = Some(report);
    }

    /// The command that holds, and when the device got it.
    fn present(&self, now: Timestamp) -> Option<(&Command, Timestamp)> {
        let present = self.orders.present(now)?;
        let given_at = match &self.orders.manual {
            Some(manual) if manual == present => manual.timestamp,
            // The device got the automatic command again when the override ended.
            Some(manual) => self.automatic_since.max(manual.expires_at),
            None => self.automatic_since,
        };
        Some((present, given_at))
    }

    /// Whether its last report is of another state than its present command's, and it has had time to follow.
    pub(crate) fn contradicts(&self, now: Timestamp) -> bool {
        let Some((report, (present, given_at))) = self.report.as_ref().zip(self.present(now)) else {
            return false;
        };
        let is_answer = report.received_at >= given_at
            || report.id.as_ref() == Some(&present.id)
            || self.answered.as_ref() == Some(&present.command);
        (is_answer || now - given_at >= GRACE_MILLIS) && !Report::confirms(&report.state, &present.command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn automatic(word: &str, time: Timestamp) -> Command {
        Command { source: "Actuator/a".into(), id: word.into(), by: None, ..manual(word, time, 600_000) }
    }

    fn manual(word: &str, time: Timestamp, millis: i64) -> Command {
        let command = Command::manual("g", "vent", word, millis, "night").unwrap();
        Command { timestamp: time, received_at: time, expires_at: time + millis, ..command }
    }

    fn report(state: &str, received_at: Timestamp) -> Report {
        Report {
            node_group_id: "g".into(),
            device: "vent".into(),
            state: state.into(),
            id: None,
            received_at,
        }
    }

    const START: Timestamp = Timestamp(1_000_000);

    #[test]
    fn a_report_contradicts_a_command_through_its_renewals_and_a_later_one_after_a_while() {
        let mut device = Device::default();
        device.on_command(automatic("open", START));
        device.on_report(report("jammed", START + 1));
        device.on_command(automatic("open", START + 2));
        assert!(device.contradicts(START + 3));
        device.on_command(automatic("close", START + 4));
        assert!(!device.contradicts(START + 5));
        assert!(device.contradicts(START + 4 + GRACE_MILLIS));
    }

    #[test]
    fn the_end_of_an_override_does_not_excuse_a_vent_that_stays_open() {
        for (held, takes) in [("close", 0), ("open", GRACE_MILLIS)] {
            let mut device = Device::default();
            device.on_command(automatic("close", START));
            device.on_command(manual(held, START + 1, 60_000));
            device.on_report(report("open", START + 2));
            device.on_command(manual("resume", START + 3, 0));
            assert!(device.contradicts(START + 3 + takes), "{held}");
            device.on_report(report("close", START + 4 + takes));
            assert!(!device.contradicts(START + 5 + GRACE_MILLIS), "{held}");
        }
    }
}
