//! Turns a rule's alerts, or a stream of results, into commands.
//!
//! An alert about old readings changes what the rule says of a key, but moves nothing. It takes effect when the key's
//! next live value shows that the rule says so of the present, which is why the stage reads the rule's input too.
//! `hearing` takes in what the inputs say, `keys` knows which keys count,
//! `safety` decides on a device's command, `commands` sends it, and `confirmations` checks that it is followed.
//! `cycle` turns a percentage into pulses, each of which counts as a key that is firing.

mod catch_up;
mod commands;
mod confirmations;
mod cycle;
mod faults;
mod hearing;
mod keys;
mod lasting;
mod news;
mod safety;

use swale_crds::actuator::{Mode, Parameters};
use swale_crds::{Duration, GroupBy, Inventories, Stage};
use swale_events::{Name, Timestamp};
use swale_templates::{Syntax, Template};

use self::catch_up::CatchUp;
use self::commands::Device;
use self::confirmations::Confirmations;
use self::cycle::Cycles;
use self::faults::Fault;
use self::keys::{Firing, Keys};
use self::lasting::LastResult;
use self::news::Scope;
use self::safety::{Demand, Safety};
use crate::event::Event;
use crate::key::Key;
use crate::kinds::Start;
use crate::output::Outbox;
use crate::state::{Stored, Table, Tag};
use crate::task::{Arrival, Context, Drive, Driver, Incoming, Logic, Restart, Timer, Timers, reschedule};

const UNWATCHED: &str = "the Actuator no longer checks this";

pub(crate) struct Actuator {
    parameters: Parameters,
    scope: Scope,
    /// Behind results: the command, and the deadband.
    template: Option<(Template, f64)>,
    cycles: Cycles,
    keys: Keys,
    /// By group, as is `safety`.
    devices: Table<Key, Device>,
    safety: Table<Key, Safety>,
    confirmations: Confirmations,
    /// The rule that `keys` are of.
    followed: Table<(), String>,
    /// When the site last started from a backup. Nothing that was received earlier is live.
    restored_at: Table<(), Timestamp>,
    catch_up: CatchUp,
    last_results: Table<Key, LastResult>,
}

impl Actuator {
    pub(crate) fn new(parameters: &Parameters, inventories: &Inventories) -> Self {
        let template = match &parameters.mode {
            Mode::Proportional { command, deadband } => {
                Some((Template::new(command, Syntax::Command).expect("the plan has compiled it"), *deadband))
            }
            Mode::Switched { .. } | Mode::Cycled { .. } => None,
        };
        Self {
            parameters: parameters.clone(),
            scope: Scope::new(parameters),
            template,
            cycles: Cycles::new(parameters),
            keys: Keys::new(parameters, inventories),
            devices: Table::new(Tag::Devices),
            safety: Table::new(Tag::Safety),
            confirmations: Confirmations::new(),
            followed: Table::new(Tag::Followed),
            restored_at: Table::new(Tag::RestoredAt),
            catch_up: CatchUp::default(),
            last_results: Table::new(Tag::LastResults),
        }
    }

    /// `heard` is the group's [`Safety::heard`].
    fn demand(&self, group: &Key, heard: Option<Timestamp>, now: Timestamp) -> Demand {
        let [of_others, of_firing] = [false, true].map(|is_firing| self.keys.last_deadline(group, is_firing));
        let until = of_firing.filter(|until| *until > now);
        let pulse_until = of_others.filter(|until| *until > now && self.cycles.is_in_pulse(group));
        // A group that has had no live value since `heard` has as long as a key that is new.
        let silent_from = heard.zip(self.parameters.silence_limit(None)).map(|(heard, limit)| {
            of_others.max(of_firing).filter(|last| *last > heard).unwrap_or(heard + limit)
        });
        Demand {
            until: until.or(pulse_until),
            has_lapsed: until != of_firing,
            silent_from,
            is_judged: of_others.or(of_firing).is_some(),
        }
    }

    /// The name of the group whose device a key drives.
    fn name_of<'a>(&'a self, group: &'a Key) -> Option<&'a str> {
        self.parameters.group.as_deref().xor(group.group.as_deref())
    }

    /// Sends the command that the group's device is due, if any, and sets its timer.
    fn drive(&mut self, group: &Key, context: &mut Context<'_>) {
        let before = self.devices.get(group).cloned().unwrap_or_default();
        let name = self.name_of(group).map(Name::from);
        // A device that its rule no longer covers is put to rest first.
        let is_active = self.safety.get(group).is_some_and(|safety| safety.active_since.is_some());
        let is_covered =
            name.as_ref().is_some_and(|name| self.scope.driven.has(name, &self.parameters.device));
        let is_ours = self.scope.selection.has(group.group.as_deref(), None) && (is_covered || is_active);
        let Some(name) = name.filter(|_| is_ours) else {
            self.abandon(group, &mut context.out);
            return reschedule(context.timers, group, before.due, None);
        };
        let mut device = before.clone();
        device.due =
            self.waits_until(&context.out).or_else(|| self.command((group, &name), &mut device, context));
        reschedule(context.timers, group, before.due, device.due);
        if device != before {
            self.devices.insert(group, device);
        }
    }

    /// The receive time until which it only learns how things stand: its start, or the end of its catching up.
    fn waits_until(&mut self, out: &Outbox<'_>) -> Option<Timestamp> {
        if out.is_history() { Some(out.sender.discard_before) } else { self.catch_up.waits_until(out.now) }
    }

    /// Gives the time at which the device needs looking at again.
    fn command(
        &mut self,
        (group, name): (&Key, &str),
        device: &mut Device,
        context: &mut Context<'_>,
    ) -> Option<Timestamp> {
        let now = context.out.now;
        let mut safety = self.safety.get(group).cloned().unwrap_or_default();
        if device.command().is_some() && !self.demand(group, None, now).is_judged {
            self.date_firing_keys(group, device, &mut safety, context);
        }
        if self.parameters.cycle().is_some() && !self.has_live_value(group, now) {
            self.cycles.stop(group);
        }
        let turns_at = self.cycles.advance(group, now, context.watermark.min(context.end));
        let (given, demand) = (&self.parameters, self.demand(group, safety.heard, now));
        if self.confirmations.take_retelling(group, now) {
            device.send_again();
        }
        let wanted = safety.decide(demand, given, now);
        let sends_at =
            wanted.map(|wanted| device.send((name, &wanted), (&mut safety, demand), given, context));

        let out = &mut context.out;
        match (safety.heard.filter(|_| demand.is_silent(now)), safety.silence.take()) {
            (Some(since), None) => {
                let command = device.command().map_or(given.silence_command(), Name::as_str);
                let wait = Duration::from_millis(demand.silent_from.map_or(0, |from| from - since));
                let words = format!(
                    "{} has had no live value for {wait}, so the {} gets `{command}`",
                    given.from, given.device
                );
                safety.silence = Some(Fault::fire("Silence", name, since, &words, given, out));
            }
            (None, Some(fault)) => {
                fault.resolve(&format!("the {} follows {} again", given.device, given.from), out)
            }
            (_, fault) => safety.silence = fault,
        }
        let checks_at = self.confirmations.check((group, name), device.command(), given, out);
        if self.safety.get(group) != Some(&safety) {
            self.safety.insert(group, safety);
        }
        let lapses = [demand.silent_from, demand.until]
            .into_iter()
            .flatten()
            .filter(|time| (now + 1..Timestamp::MAX - 1).contains(time));
        lapses.chain(turns_at).chain(sends_at).chain(checks_at).min()
    }

    /// State that release 4add413 or an earlier one stored has no paces. With `onSilence` it has each key's last live value
    /// in the key's clock. Without, every key that is firing gets its whole limit of silence from now.
    fn date_firing_keys(&mut self, group: &Key, device: &Device, safety: &mut Safety, context: &Context<'_>) {
        let unknown = safety.heard.is_none().then_some(context.out.now);
        for key in self.keys.firing_in(group) {
            if let Some(time) = context.clock(&key).map(|clock| clock.arrived).or(unknown) {
                self.keys.hear(&key, time, time, true);
            }
        }
        safety.heard = safety.heard.or(unknown);
        safety.expires_at = safety.expires_at.or(device.expiry(&self.parameters));
    }

    /// Starts the silence of a group that has had no live value yet. False if that has started already.
    fn expect(&mut self, group: &Key, since: Timestamp) -> bool {
        let is_new = self.safety.get(group).is_none_or(|safety| safety.heard.is_none())
            && self.devices.get(group).is_none_or(|device| device.command().is_none());
        if is_new {
            self.safety.edit(group, Safety::default).heard = Some(since);
        }
        is_new
    }

    /// Forgets a device, and resolves its alerts.
    fn abandon(&mut self, group: &Key, out: &mut Outbox<'_>) {
        self.devices.remove(group);
        self.cycles.stop(group);
        self.confirmations.abandon(group, out);
        if let Some(fault) = self.safety.remove(group).and_then(|safety| safety.silence) {
            fault.resolve(UNWATCHED, out);
        }
    }
}

impl Start for Parameters {
    fn start(&self, stage: &Stage, partitions: usize) -> Box<dyn Drive> {
        Driver::boxed(Actuator::new(self, &stage.inventories), stage, partitions)
    }
}

impl Logic for Actuator {
    type Input = Event;
    const QUOTES_INPUT: bool = false;
    const HEEDS_RESTARTS: bool = true;
    const HEEDS_DEPARTURES: bool = true;

    fn select<'a>(&self, input: usize, event: &'a Event, _: Timestamp) -> Result<Option<Arrival>, &'a str> {
        Ok(self.scope.news(input, event, &self.parameters)?.map(|(_, arrival, _)| arrival))
    }

    fn receive(&mut self, event: &Event, incoming: Incoming<'_>, context: &mut Context<'_>) {
        let Ok(Some((key, arrival, news))) = self.scope.news(incoming.input, event, &self.parameters) else {
            return;
        };
        if self.take_in(&key, arrival, news, context) {
            self.drive(&key.under(GroupBy::Group), context);
        }
    }

    /// A Schedule tends to change just as a cycle ends. The next must not start a pulse by the old percentage.
    fn wakes_after_events(&self) -> bool {
        self.parameters.cycle().is_some()
    }

    fn wake(&mut self, timer: &Timer, context: &mut Context<'_>) {
        let group = &timer.key;
        if context.out.now > context.end {
            return;
        }
        if !timer.is_start() {
            return self.drive(group, context);
        }
        if let Some(start) = context.start().filter(|_| context.out.sender.owns(group))
            && self.expect(group, start)
        {
            self.drive(group, context);
        }
    }

    fn see_wall_clock(&mut self, now: Timestamp) {
        if self.parameters.follows_schedule {
            self.catch_up.see_wall_clock(now);
        }
    }

    fn forget(&mut self, key: &Key, _: &mut Timers) {
        self.keys.forget(key);
    }

    /// A node that has left stops counting at once. If it was its group's last, the device gets its command for silence
    /// now, and doesn't follow the rule's Resolved until the node's limit has passed.
    fn release(&mut self, context: &mut Context<'_>) {
        let mut departed = context.departed();
        departed.retain(|key| self.keys.silence(key, context.out.now));
        let mut groups = Vec::from_iter(departed.iter().map(|key| key.under(GroupBy::Group)));
        groups.dedup();
        groups.iter().for_each(|group| self.drive(group, context));
    }

    /// What a backup says of a house may be long untrue. And silence during a stop says nothing of the sensors, so it
    /// must make no device active. In both cases a device rests until a live value comes, or its limit has passed anew.
    fn restart(&mut self, restart: Restart, now: Timestamp) {
        let given = &self.parameters;
        if given.is_lasting {
            // No value may come for months, and the source catches up by itself. Only the backup's commands are void.
            if restart == Restart::FromBackup {
                self.devices.edit_all(|device| *device = Device::default());
            }
            return;
        }
        let fails_active = given.switch().is_some_and(|(active, _)| given.silence_command() == active);
        let mut groups = self.safety.keys_where(|group, safety| match restart {
            Restart::FromBackup => true,
            Restart::AfterStop => {
                fails_active
                    && safety.silence.is_none()
                    && self.demand(group, safety.heard, now).is_silent(now)
            }
        });
        if restart == Restart::FromBackup {
            self.restored_at.insert(&(), now);
            // In state from release 4add413 or an earlier one, a device without `onSilence` has no `safety`.
            groups.extend(self.devices.keys_where(|group, _| self.safety.get(group).is_none()));
        }
        for group in groups {
            for key in self.keys.firing_in(&group) {
                self.keys.set_firing(&key, Firing { counts: false, ..self.keys.firing(&key) });
            }
            self.cycles.stop(&group);
            // The expiry shows that the device has had a command, and so needs one that rests it.
            let expiry = self.devices.get(&group).and_then(|device| device.expiry(given));
            self.devices.insert(&group, Device::default());
            let safety = self.safety.edit(&group, Safety::default);
            safety.expires_at = safety.expires_at.or(expiry);
            safety.rest(given, now);
        }
    }

    /// An alert with a wrong date is taken as one from a backlog. Without it, the rule would seem to fire for ever.
    fn redate(&self, _: Timestamp) -> Option<Timestamp> {
        Some(Timestamp::MIN)
    }

    /// Silence and activity stay as long as they were, or a device would get its limits a second time.
    fn set_back(&mut self, millis: i64) {
        self.safety.edit_all(|safety| safety.set_back(millis));
        self.keys.set_back(millis);
        self.cycles.set_back(millis);
    }

    /// The commands that were sent have wrong dates, so each device is sent a new one.
    fn rewind(&mut self, context: &mut Context<'_>) {
        self.devices.edit_all(|device| *device = Device::default());
        self.confirmations.rewind(context.out.now);
        self.keys.rewind(context.out.now);
        self.restored_at.edit_all(|time| *time = context.out.now.min(*time));
    }

    fn retire(&mut self, context: &mut Context<'_>) {
        self.devices.keys_where(|_, _| true).iter().for_each(|group| self.abandon(group, &mut context.out));
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        let own: [&mut dyn Stored; 6] = [
            &mut self.devices,
            &mut self.followed,
            &mut self.safety,
            &mut self.restored_at,
            &mut self.last_results,
            self.cycles.state(),
        ];
        own.into_iter().chain(self.keys.state()).chain(self.confirmations.state()).collect()
    }

    /// Every device is looked at straight away, since the resource may have been edited.
    fn resume(&mut self, timers: &mut Timers) {
        let has_new_source = self.followed.get(&()).is_some_and(|rule| *rule != self.parameters.from);
        if has_new_source {
            self.followed.remove(&());
            self.keys.forget_what_the_rule_said();
            self.cycles.stop_all();
        }
        if self.parameters.cycle().is_none() {
            self.cycles.stop_all();
        } else {
            // After a later edit back to `command`, it would be sent again.
            self.safety.edit_all(|safety| safety.target = None);
        }
        self.resume_last_results(has_new_source);
        self.keys.resume();
        for name in self.parameters.named_groups() {
            let group = self.parameters.group.is_none().then(|| name.into());
            timers.insert(Timer::at_start(Key { group, node: None }));
        }
        for (group, device) in self.devices.iter() {
            timers.extend(device.due.into_iter().chain([Timestamp::MIN]).map(|due| Timer::of(group, due)));
        }
    }
}
