use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, Timestamp};

/// What a device should be doing until the command expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    /// A renewal keeps it.
    pub id: Name,
    /// An Actuator, or `override` for a person's command.
    pub source: Name,
    pub node_group_id: Name,
    pub device: Name,
    pub command: Name,
    pub timestamp: Timestamp,
    pub received_at: Timestamp,
    pub expires_at: Timestamp,
    /// Of an override: the name of the token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Name>,
}

/// What a device says that it has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub node_group_id: Name,
    pub device: Name,
    pub state: Name,
    /// Of the command that it followed; none if it acted by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Name>,
    pub received_at: Timestamp,
}

/// One device's newest commands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    pub automatic: Option<Command>,
    pub manual: Option<Command>,
}

impl Command {
    /// The source of a person's command.
    pub const OVERRIDE: &str = "override";
    /// No command lasts longer, in milliseconds, so whoever has read that far back knows every one that holds.
    pub const MAX_TTL: i64 = 24 * 3_600_000;

    /// A person's command. One that lasts no time ends the one before it.
    pub fn manual(group: &str, device: &str, command: &str, millis: i64, by: &str) -> Result<Self, String> {
        if [group, device, command].iter().any(|name| !(1..=crate::limits::NAME_BYTES).contains(&name.len()))
        {
            return Err(format!(
                "a group, a device and a command have 1 to {} bytes",
                crate::limits::NAME_BYTES
            ));
        }
        if !(0..=Self::MAX_TTL).contains(&millis) {
            return Err("an override lasts at most 24h".into());
        }
        let now = Timestamp::now();
        Ok(Self {
            id: format!("{}-{}", Self::OVERRIDE, now.0).into(),
            source: Self::OVERRIDE.into(),
            node_group_id: group.into(),
            device: device.into(),
            command: command.into(),
            timestamp: now,
            received_at: now,
            expires_at: now + millis,
            by: Some(by.into()),
        })
    }
}

impl Report {
    /// Whether the state is what a command asks for: in any letter case, or as the same number.
    pub fn confirms(state: &str, command: &str) -> bool {
        let number = |text: &str| text.parse::<f64>().ok();
        state.eq_ignore_ascii_case(command)
            || number(state).is_some_and(|state| Some(state) == number(command))
    }
}

impl Orders {
    /// Keeps `command` unless it has a newer one. One that is dated in the future is from a clock that was ahead, and is not newer.
    pub fn take(&mut self, command: Command) {
        let slot = self.slot_for(&command);
        if slot
            .as_ref()
            .is_none_or(|held| held.timestamp <= command.timestamp || held.timestamp > Timestamp::now())
        {
            *slot = Some(command);
        }
    }

    /// Where it keeps the commands from the same side as `command`: a person, or the automation.
    pub fn slot_for(&mut self, command: &Command) -> &mut Option<Command> {
        if command.source == Command::OVERRIDE { &mut self.manual } else { &mut self.automatic }
    }

    /// A person's command comes before the automation's, for as long as it lasts. One from a clock that was far
    /// ahead would last until that date, so it doesn't count.
    pub fn present(&self, now: Timestamp) -> Option<&Command> {
        self.manual
            .iter()
            .chain(&self.automatic)
            .find(|command| now < command.expires_at && !command.timestamp.is_far_ahead_of(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_from_before_the_clock_was_set_back_by_a_minute_blocks_no_later_one() {
        let right = Command::manual("north", "heater", "off", 60_000, "night").unwrap();
        let (now, mut orders) = (right.timestamp, Orders::default());
        let (timestamp, expires_at) = (now + 60_000, now + 120_000);
        orders.take(Command { command: "on".into(), timestamp, expires_at, ..right.clone() });
        orders.take(right.clone());
        assert_eq!(orders.present(now), Some(&right));
    }

    #[test]
    fn a_command_from_a_clock_that_was_far_ahead_holds_no_device_and_blocks_no_later_one() {
        let right = Command::manual("north", "heater", "off", 60_000, "night").unwrap();
        let (now, mut orders) = (right.timestamp, Orders::default());
        let timestamp = now + 30 * Command::MAX_TTL;
        orders.take(Command {
            command: "on".into(),
            timestamp,
            expires_at: timestamp + 60_000,
            ..right.clone()
        });
        assert_eq!(orders.present(now), None);
        orders.take(right.clone());
        assert_eq!(orders.present(now), Some(&right));
    }
}
