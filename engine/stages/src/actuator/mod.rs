//! Turns a rule's alerts, or a stream of results, into commands.
//!
//! An alert about old readings changes what the rule says of a key, but moves nothing. It takes effect when the key's
//! next live value shows that the rule says so of the present, which is why the stage reads the rule's input too.
//! `safety` decides on a device's command, `commands` sends it, and `confirmations` checks that it is followed.

mod commands;
mod confirmations;
mod faults;
mod safety;

use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_crds::actuator::{Feed, Mode, Parameters};
use swale_crds::device::Devices;
use swale_crds::{GroupBy, Selection};
use swale_events::{Alert, AlertState, Command, Measurement, Name, Reason, Report, Timestamp, limits};
use swale_templates::{Syntax, Template};

use self::commands::Device;
use self::confirmations::Confirmations;
use self::faults::Fault;
use self::safety::{Demand, Safety};
use crate::event::{Event, FromEvent};
use crate::key::Key;
use crate::output::Outbox;
use crate::readings;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Context, Incoming, Logic, Timer, Timers, reschedule};

const UNWATCHED: &str = "the Actuator no longer checks this";

pub(crate) struct Actuator {
    parameters: Parameters,
    driven: Devices,
    selection: Selection,
    judged: Selection,
    /// Behind results: the command, and the deadband.
    template: Option<(Template, f64)>,
    /// The keys that are firing, by the rule or for the device.
    keys: Table<Key, Firing>,
    /// By group, as is `safety`.
    devices: Table<Key, Device>,
    safety: Table<Key, Safety>,
    confirmations: Confirmations,
    /// The rule that `keys` are of.
    followed: Table<(), String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Firing {
    /// By the rule's last alert.
    says: bool,
    /// For the device: by the rule's last alert that a live reading has confirmed.
    counts: bool,
}

/// An event that concerns the stage.
enum News<'a> {
    Alert(AlertState),
    Value(&'a Measurement),
    Report(Report),
    Override(Command),
}

impl Actuator {
    pub(crate) fn new(parameters: &Parameters) -> Self {
        let template = match &parameters.mode {
            Mode::Proportional { command, deadband } => {
                Some((Template::new(command, Syntax::Command).expect("the plan has compiled it"), *deadband))
            }
            Mode::Switched { .. } => None,
        };
        Self {
            parameters: parameters.clone(),
            driven: parameters.devices(),
            selection: Selection::new(&parameters.filter),
            judged: Selection::new(&parameters.judged),
            template,
            keys: Table::new(Tag::Firing),
            devices: Table::new(Tag::Devices),
            safety: Table::new(Tag::Safety),
            confirmations: Confirmations::new(),
            followed: Table::new(Tag::Followed),
        }
    }

    /// With `onSilence`, a key's clock says when it last had a live value.
    fn demand(&self, group: &Key, context: &Context<'_>) -> Demand {
        let covered = self.keys.range(group..).take_while(|(key, _)| group.covers(key));
        let mut firing =
            covered.filter(|(key, firing)| firing.counts && self.selection.has(None, key.node.as_deref()));
        let Some(silence) = &self.parameters.on_silence else {
            return Demand { until: firing.next().map(|_| Timestamp::MAX), has_lapsed: false };
        };
        let last =
            firing.filter_map(|(key, _)| Some(context.clock(key)?.arrived + silence.after.millis())).max();
        let until = last.filter(|until| *until > context.out.now);
        Demand { until, has_lapsed: until != last }
    }

    /// Sends the command that the group's device is due, if any, and sets its timer.
    fn drive(&mut self, group: &Key, context: &mut Context<'_>) {
        let before = self.devices.get(group).cloned().unwrap_or_default();
        let is_ours = self.selection.has(group.group.as_deref(), None);
        let name = self.parameters.group.as_deref().xor(group.group.as_deref()).map(Name::from);
        let Some(name) = name.filter(|_| is_ours) else {
            self.abandon(group, &mut context.out);
            return reschedule(context.timers, group, before.due, None);
        };
        let mut device = before.clone();
        // History is read only to learn how things stand.
        device.due = match context.out.is_history() {
            true => Some(context.out.sender.discard_before),
            false => self.command((group, &name), &mut device, context),
        };
        reschedule(context.timers, group, before.due, device.due);
        if device != before {
            self.devices.insert(group, device);
        }
    }

    /// Gives the time at which the device needs looking at again.
    fn command(
        &mut self,
        (group, name): (&Key, &str),
        device: &mut Device,
        context: &mut Context<'_>,
    ) -> Option<Timestamp> {
        let (given, now) = (&self.parameters, context.out.now);
        let mut safety = self.safety.get(group).cloned().unwrap_or_default();
        if given.on_silence.is_none() {
            safety.heard = None;
        } else if safety.heard.is_none() && device.command().is_some() {
            // An edit has just set `onSilence`, so every key has that long from now.
            for (key, _) in self.keys.range(group..).take_while(|(key, _)| group.covers(key)) {
                context.observe(key, now - given.max_age.millis());
            }
            safety.heard = Some(now);
        }
        let demand = self.demand(group, context);
        let wanted = safety.decide(demand, given, now);
        // A device gets no command until it first needs one, unless a rewind or history has put its first off.
        let wanted = wanted
            .filter(|wanted| wanted.is_needed || device.command().is_some() || safety.is_started(given));
        let sends_at =
            wanted.map(|wanted| device.send((name, &wanted), (&mut safety, demand), given, context));

        let (silent_from, out) = (safety.silent_from(given), &mut context.out);
        match (
            given.on_silence.as_ref().zip(safety.heard).filter(|_| silent_from <= Some(now)),
            safety.silence.take(),
        ) {
            (Some((silence, since)), None) => {
                let command = device.command().map_or(&*silence.command, Name::as_str);
                let words = format!(
                    "{} has had no live value for {}, so the {} gets `{command}`",
                    given.from, silence.after, given.device
                );
                safety.silence = Some(Fault::fire("Silence", name, since, &words, given, out));
            }
            (None, Some(fault)) => {
                fault.resolve(&format!("the {} follows {} again", given.device, given.from), out)
            }
            (_, fault) => safety.silence = fault,
        }
        let checks_at = self.confirmations.check((group, name), device.command(), given, out);
        if given.on_silence.is_none() && given.max_on.is_none() {
            self.safety.remove(group);
        } else if self.safety.get(group) != Some(&safety) {
            self.safety.insert(group, safety);
        }
        let lapses = [silent_from, demand.until]
            .into_iter()
            .flatten()
            .filter(|time| (now + 1..Timestamp::MAX).contains(time));
        lapses.chain(sends_at).chain(checks_at).min()
    }

    /// Forgets a device, and resolves its alerts.
    fn abandon(&mut self, group: &Key, out: &mut Outbox<'_>) {
        self.devices.remove(group);
        self.confirmations.abandon(group, out);
        if let Some(fault) = self.safety.remove(group).and_then(|safety| safety.silence) {
            fault.resolve(UNWATCHED, out);
        }
    }

    fn news<'a>(&self, input: usize, event: &'a Event) -> Result<Option<(Key, Arrival, News<'a>)>, &'a str> {
        let of_device = |group: &Name, device: &Name, received_at, news| {
            let key = Key { group: self.parameters.group.is_none().then(|| group.clone()), node: None };
            self.driven.has(group, device).then_some((
                key,
                Arrival { received_at, timestamp: received_at },
                news,
            ))
        };
        Ok(match self.parameters.feed(input) {
            Feed::Alerts => {
                let alert = Alert::from_event(event)?;
                let key = Key { group: alert.node_group_id.clone(), node: alert.node_id.clone() };
                let is_wanted = (alert.state != AlertState::Occurred || self.parameters.max_on.is_some())
                    && self.selection.has(key.group.as_deref(), key.node.as_deref());
                // The alert goes before the value that it is about, wherever that lies.
                let arrival = Arrival { received_at: alert.received_at, timestamp: alert.timestamp - 1 };
                is_wanted.then_some((key, arrival, News::Alert(alert.state)))
            }
            // The rule has made the dead letter, if there is one to make.
            Feed::Values => Measurement::from_event(event).ok().and_then(|value| {
                let arrival =
                    readings::select(&self.selection, value).and(readings::select(&self.judged, value))?;
                Some((Key::of(value).under(self.parameters.group_by), arrival, News::Value(value)))
            }),
            Feed::Reports => serde_json::from_slice::<Report>(event.json()).ok().and_then(|report| {
                of_device(
                    &report.node_group_id,
                    &report.device,
                    report.received_at,
                    News::Report(report.clone()),
                )
            }),
            Feed::Commands => serde_json::from_slice::<Command>(event.json())
                .ok()
                .filter(|command| command.source == Command::OVERRIDE)
                .and_then(|one| {
                    of_device(&one.node_group_id, &one.device, one.received_at, News::Override(one.clone()))
                }),
        })
    }

    /// Notes what the rule says of a key. Says whether that has changed for the device.
    fn follow(&mut self, key: &Key, says: Option<bool>, is_live: bool, context: &Context<'_>) -> bool {
        let before = self.keys.get(key).copied().unwrap_or_default();
        let says = says.unwrap_or(before.says);
        let firing = Firing { says, counts: if is_live { says } else { before.counts } };
        if firing.counts && !before.counts {
            let group = key.under(GroupBy::Group);
            let is_spent = self.safety.get(&group).is_some_and(|safety| safety.is_spent);
            // With no other key that counts, the rule fires anew, whatever a dead sensor last said.
            if is_spent && self.demand(&group, context).until.is_none() {
                self.safety.edit(&group, Safety::default).is_spent = false;
            }
        }
        if firing == Firing::default() {
            self.keys.remove(key);
        } else if firing != before {
            self.keys.insert(key, firing);
        }
        firing.counts != before.counts
    }

    /// Notes a sign of life, unless the key has had a newer value, after which the rule ignores this one.
    fn hear(&mut self, key: &Key, timestamp: Timestamp, context: &mut Context<'_>) -> bool {
        let is_heard = self.parameters.on_silence.is_some()
            && context.observe(key, timestamp).arrived == context.out.now;
        if is_heard {
            self.safety.edit(&key.under(GroupBy::Group), Safety::default).heard = Some(context.out.now);
        }
        is_heard
    }

    /// Behind results: the value and the command that a result calls for.
    fn aim(&self, group: &Key, result: &Measurement) -> Option<Result<(f64, Name), String>> {
        let (template, deadband) = self.template.as_ref()?;
        let sent = self
            .safety
            .get(group)
            .filter(|safety| safety.silence.is_none())
            .and_then(|safety| safety.sent_value);
        let value = sent.filter(|sent| (result.value - sent).abs() < *deadband).unwrap_or(result.value);
        let name = self.parameters.group.as_deref().or(group.group.as_deref());
        Some(template.render(&json!({"value": value, "unit": result.unit, "nodeGroupId": name})).and_then(
            |command| {
                let fits = (1..=limits::NAME_BYTES).contains(&command.len());
                fits.then(|| (value, command.into()))
                    .ok_or(format!("a command has 1 to {} bytes", limits::NAME_BYTES))
            },
        ))
    }
}

impl Logic for Actuator {
    type Input = Event;
    const QUOTES_INPUT: bool = false;

    fn select<'a>(&self, input: usize, event: &'a Event, _: Timestamp) -> Result<Option<Arrival>, &'a str> {
        Ok(self.news(input, event)?.map(|(_, arrival, _)| arrival))
    }

    fn receive(&mut self, event: &Event, incoming: Incoming<'_>, context: &mut Context<'_>) {
        let Ok(Some((key, Arrival { timestamp, .. }, news))) = self.news(incoming.input, event) else {
            return;
        };
        // Not by when it was received: after an edit of `from`, the new rule's whole past comes now.
        let is_live = context.out.now - timestamp <= self.parameters.max_age.millis()
            && !timestamp.is_far_ahead_of(context.out.now);
        if self.followed.is_empty() {
            self.followed.insert(&(), self.parameters.from.clone());
        }
        let group = key.under(GroupBy::Group);
        let is_for_device =
            matches!(news, News::Alert(_)) || matches!(news, News::Value(_)) && self.template.is_some();
        context.out.count(Reason::Late, usize::from(is_for_device && !is_live));
        let has_changed = match news {
            News::Alert(AlertState::Occurred) if !is_live || context.out.is_history() => false,
            News::Alert(AlertState::Occurred) => {
                self.hear(&key, timestamp, context);
                self.safety.edit(&group, Safety::default).is_pulsing = true;
                true
            }
            News::Alert(state) => self.follow(&key, Some(state == AlertState::Firing), is_live, context),
            News::Value(_) if !is_live => false,
            News::Value(value) => match self.aim(&group, value) {
                None => self.follow(&key, None, true, context) | self.hear(&key, timestamp, context),
                Some(Ok(target)) => {
                    let is_heard = self.hear(&key, timestamp, context);
                    if is_heard {
                        self.safety.edit(&group, Safety::default).target = Some(target);
                    }
                    is_heard
                }
                Some(Err(why)) => {
                    let original =
                        json!({"nodeGroupId": key.group, "value": value.value, "timestamp": value.timestamp});
                    context.out.reject(
                        Reason::Refused,
                        &why,
                        key.group.as_deref(),
                        original.to_string().as_bytes(),
                    );
                    false
                }
            },
            News::Report(report) => {
                self.confirmations.on_report(&group, &report);
                true
            }
            News::Override(command) => {
                self.confirmations.on_override(&group, &command);
                true
            }
        };
        if has_changed {
            self.drive(&group, context);
        }
    }

    fn wake(&mut self, Timer { key, .. }: &Timer, context: &mut Context<'_>) {
        if context.out.now <= context.end {
            self.drive(key, context);
        }
    }

    /// An alert with a wrong date is taken as one from a backlog. Without it, the rule would seem to fire for ever.
    fn redate(&self, _: Timestamp) -> Option<Timestamp> {
        Some(Timestamp::MIN)
    }

    /// The commands that were sent have wrong dates, so each device is sent a new one.
    fn rewind(&mut self, context: &mut Context<'_>) {
        self.devices.edit_all(|device| *device = Device::default());
        self.safety.edit_all(|safety| safety.rewind(context.out.now));
        self.confirmations.rewind(context.out.now);
    }

    fn retire(&mut self, context: &mut Context<'_>) {
        self.devices.keys_where(|_, _| true).iter().for_each(|group| self.abandon(group, &mut context.out));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        vec![
            &mut self.keys,
            &mut self.devices,
            &mut self.followed,
            &mut self.safety,
            self.confirmations.state(),
        ]
    }

    /// Every device is looked at straight away, since the resource may have been edited.
    fn resume(&mut self, timers: &mut Timers) {
        if self.followed.get(&()).is_some_and(|rule| *rule != self.parameters.from) {
            self.followed.remove(&());
            self.keys.remove_range(..);
        }
        for (group, device) in self.devices.iter() {
            timers.extend(device.due.into_iter().chain([Timestamp::MIN]).map(|due| Timer::of(group, due)));
        }
    }
}
