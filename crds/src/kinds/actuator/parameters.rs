//! An Actuator's spec once it is checked, with its defaults filled in.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::{Command, Pace};

use super::DEFAULT_TTL;
use crate::kinds::Computation;
use crate::kinds::device::{Devices, Mqtt};
use crate::kinds::rule::Severity;
use crate::{Duration, Filter, GroupBy, ResourceSummary, Stage};

/// Without `onSilence`, a key stops counting after this long at most.
const MAX_DEFAULT_SILENCE: i64 = 3 * 3_600_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub from: String,
    pub device: String,
    pub group: Option<String>,
    #[serde(flatten)]
    pub mode: Mode,
    pub min_interval: Duration,
    pub ttl: Duration,
    /// Takes the place of `ttl` for the commands that don't rest the device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) active_ttl: Option<Duration>,
    pub max_age: Duration,
    /// The source's.
    pub group_by: GroupBy,
    #[serde(rename = "where")]
    pub filter: Filter,
    /// The patterns of the groups whose devices it may drive.
    pub(super) groups: BTreeSet<String>,
    /// As the user gave it. [`silence_limit`](Self::silence_limit) and [`silence_command`](Self::silence_command) fill in the default.
    pub(super) on_silence: Option<OnSilence>,
    pub max_on: Option<Duration>,
    pub confirm_within: Option<Duration>,
    pub mqtt: Option<Mqtt>,
    /// Of a Controller's output. A `deadband` never keeps a device from them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<[f64; 2]>,
    /// The rule's `where`. The values that it leaves out are no sign of life.
    #[serde(default)]
    pub judged: Filter,
    /// Of its own alerts.
    #[serde(default)]
    pub severity: Severity,
    /// Whether its rule is about silence, which then must not end what the rule has begun.
    #[serde(default)]
    pub(super) follows_silence: bool,
    /// For how long the rule takes a value to be in force.
    #[serde(default)]
    pub(super) hold: Option<Duration>,
    /// The rule's values are at least this far apart, since a window gives them.
    #[serde(default)]
    pub(super) step: Duration,
    /// Whether what its source last said stays true, so that no wait for more is silence.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_lasting: bool,
    /// Whether a Schedule has a part in what its source says.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub follows_schedule: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Mode {
    // It goes first, as its JSON would pass for that of `Switched`.
    Cycled { on_firing: String, on_resolved: String, cycle: Duration },
    Switched { on_firing: String, on_resolved: String },
    Proportional { command: String, deadband: f64 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OnSilence {
    pub(super) after: Duration,
    pub(super) command: String,
}

/// What one of the stage's inputs has.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    Alerts,
    /// Those that the rule reads, the outcomes of its condition, or the results that the command follows.
    Values,
    Reports,
    /// For the overrides among them.
    Commands,
}

/// For how many milliseconds a key counts after its last value, where the user has set no limit. Its values are `step` apart.
pub(crate) fn default_silence(hold: Option<Duration>, own_limit: Option<i64>, step: Duration) -> i64 {
    let limit =
        hold.map_or(own_limit.unwrap_or(Pace::FIRST_LIMIT), Duration::millis).min(MAX_DEFAULT_SILENCE);
    // The wait for a window's next result is no silence, however long the window is.
    limit.max(step.millis() + step.millis().min(Pace::FIRST_LIMIT))
}

impl Parameters {
    pub fn feed(&self, input: usize) -> Feed {
        let skipped = usize::from(self.follows_results());
        [Feed::Alerts, Feed::Values, Feed::Reports, Feed::Commands][input + skipped]
    }

    /// Whether it follows results, and not a rule's alerts.
    pub fn follows_results(&self) -> bool {
        !matches!(self.mode, Mode::Switched { .. })
    }

    pub fn cycle(&self) -> Option<Duration> {
        if let Mode::Cycled { cycle, .. } = self.mode { Some(cycle) } else { None }
    }

    /// `onSilence.after`, if the user gave it.
    pub(crate) fn silent_after(&self) -> Option<Duration> {
        self.on_silence.as_ref().map(|given| given.after)
    }

    /// `onFiring` and `onResolved`, behind a rule or with a `cycle`.
    pub fn switch(&self) -> Option<(&str, &str)> {
        if let Mode::Switched { on_firing, on_resolved } | Mode::Cycled { on_firing, on_resolved, .. } =
            &self.mode
        {
            Some((on_firing, on_resolved))
        } else {
            None
        }
    }

    /// For how many milliseconds a key counts after its last live value, given its own limit of silence if it has been heard. None if it
    /// counts for ever.
    pub fn silence_limit(&self, own_limit: Option<i64>) -> Option<i64> {
        if self.is_lasting {
            return None;
        }
        if let Some(given) = &self.on_silence {
            return Some(given.after.millis());
        }
        (!self.follows_silence).then(|| default_silence(self.hold, own_limit, self.step))
    }

    /// The command for a device whose group has no key left.
    pub fn silence_command(&self) -> &str {
        let given = self.on_silence.as_ref().map(|given| given.command.as_str());
        given.or(self.switch().map(|(_, resolved)| resolved)).unwrap_or_default()
    }

    /// For how long `command` holds, unless it is renewed.
    pub fn ttl_of(&self, command: &str) -> Duration {
        let resting = self.switch().map_or(self.silence_command(), |(_, resolved)| resolved);
        self.active_ttl.filter(|_| command != resting).unwrap_or(self.ttl)
    }

    /// The groups that it names in full.
    pub fn named_groups(&self) -> impl Iterator<Item = &str> {
        Filter::in_full(&self.groups)
    }

    pub fn devices(&self) -> Devices {
        let (active, resolved) = self.switch().unzip();
        // With nothing left to time it, a device must not be given the command that `maxOn` limits.
        let safe = Some(self.silence_command())
            .filter(|command| self.max_on.is_none() || Some(*command) != active)
            .or(resolved);
        Devices {
            name: self.device.clone(),
            groups: self.groups.clone(),
            idle: resolved.or(safe).unwrap_or_default().into(),
            safe: safe.unwrap_or_default().into(),
            ttl: self.ttl,
            mqtt: self.mqtt.clone(),
        }
    }

    /// For an ID, each with its default.
    pub(super) fn others(&self) -> [(&'static str, Value, Value); 8] {
        let commands = match &self.mode {
            Mode::Switched { on_firing, on_resolved } => json!([on_firing, on_resolved]),
            Mode::Cycled { on_firing, on_resolved, cycle } => json!([on_firing, on_resolved, cycle.millis()]),
            proportional => json!(proportional),
        };
        [
            ("group", json!(self.group), Value::Null),
            ("commands", commands, Value::Null),
            ("minInterval", json!(self.min_interval.millis()), json!(0)),
            ("ttl", json!(self.ttl.millis()), json!(DEFAULT_TTL.millis())),
            ("where", json!(self.filter), json!({})),
            ("onSilence", json!(self.on_silence), Value::Null),
            ("maxOn", json!(self.max_on), Value::Null),
            ("mqtt", json!(self.mqtt), Value::Null),
        ]
    }
}

impl Computation for Parameters {
    fn summarize(&self, stage: &Stage, summary: &mut ResourceSummary) {
        summary.reads = [self.from.clone()].into();
        summary.device = Some(self.device.clone());
        summary.devices = Some(self.devices());
        summary.max_on = self.max_on;
        summary.severity = Some(self.severity.max(Severity::Warning));
        summary.copy_to = stage.routes[0].get(1).map(ToString::to_string);
        if let Some((active, resolved)) = self.switch() {
            summary.commands = vec![active.into(), resolved.into()];
        }
        let silent = self.silence_command().to_owned();
        if !summary.commands.contains(&silent) {
            summary.commands.push(silent);
        }
        if let Mode::Proportional { command, .. } = &self.mode {
            summary.command_template = Some(command.clone());
        }
    }

    fn warnings(&self) -> Vec<String> {
        let is_mute = self.mqtt.as_ref().is_some_and(|mqtt| mqtt.state_topic.is_none());
        let warning = "without mqtt.stateTopic a stock relay confirms no command";
        Vec::from_iter((self.confirm_within.is_some() && is_mute).then(|| warning.into()))
    }

    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn history(&self, input: usize) -> i64 {
        match self.feed(input) {
            // The rule may have been firing since its first alert.
            Feed::Alerts => i64::MAX,
            Feed::Values if self.is_lasting => Duration::FOREVER.millis(),
            Feed::Values => self.silence_limit(None).unwrap_or(0),
            Feed::Reports | Feed::Commands => Command::MAX_TTL,
        }
    }

    fn describe(&self) -> String {
        let (Self { from, device, .. }, whose) = (self, self.group.as_deref().unwrap_or("each group"));
        let longest = self.max_on.map(|length| format!(", for {length} at most")).unwrap_or_default();
        let what = match &self.mode {
            Mode::Switched { on_firing, on_resolved } => {
                format!("`{on_firing}` while {from} fires{longest}, and then `{on_resolved}`")
            }
            Mode::Cycled { on_firing, on_resolved, cycle } => {
                format!(
                    "`{on_firing}` for the share of each {cycle} that {from} gives{longest}, and then `{on_resolved}`"
                )
            }
            Mode::Proportional { command, deadband } => {
                format!("`{command}` whenever {from} has moved by {deadband}")
            }
        };
        let command = self.silence_command();
        let silence = match &self.on_silence {
            _ if self.is_lasting => None,
            Some(given) => Some(format!(" After {} without a value it gets `{command}`.", given.after)),
            None => {
                (!self.follows_silence).then(|| format!(" When its sensors are silent it gets `{command}`."))
            }
        };
        let confirm = self.confirm_within.map(|length| format!(" It must confirm within {length}."));
        let more: String = silence.into_iter().chain(confirm).collect();
        format!("Tells the {device} of {whose} {what}{}.{more}", self.filter.describe())
    }
}
