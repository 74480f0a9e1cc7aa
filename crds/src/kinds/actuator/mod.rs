//! Turns a rule's alerts, or a stream of results, into commands for a device.

mod parameters;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::{Command, topics};

use self::parameters::OnSilence;
pub(super) use self::parameters::default_silence;
pub use self::parameters::{Feed, Mode, Parameters};
use super::device::Mqtt;
use super::rule::Severity;
use super::threshold::Notify;
use super::{schedule, template};
use crate::input::{Source, route};
use crate::plan::{Draft, OWN_TOPIC, Upstreams};
use crate::problem::{Cause, Problems, check_text};
use crate::{Duration, Filter, GroupBy, Identity, Kind, MicroserviceId, ResourceId, Runtime, Stage, schema};

const DEFAULT_TTL: Duration = Duration::from_seconds(600);
/// A shorter default would let commands lapse during a restart or a rebalance.
const SHORTEST_DEFAULT_TTL: Duration = Duration::from_seconds(60);
/// What the default `maxAge` allows beyond the windows' delay.
pub(super) const AGE_MARGIN: Duration = Duration::from_seconds(60);
/// For a device that has a `stateTopic`.
const DEFAULT_CONFIRM_WITHIN: Duration = Duration::from_seconds(30);
const TTL_RANGE: &str = "use a ttl of 2s to 24h";
const SWITCHED: &str =
    "behind a rule, give `onFiring` and `onResolved`, and no `command`, `deadband` or `cycle`";
const PROPORTIONAL: &str = "behind results, give `command` and `onSilence`, and no `onFiring`, `onResolved` or `maxOn`; \
    or for a relay give `cycle`";
const CYCLED: &str = "with `cycle`, give `onFiring` and `onResolved`, and no `command` or `deadband`";
const CYCLE_LENGTH: &str = "a cycle has a pulse and a pause, so use at least twice minInterval";
const VALUE_VARIABLES: &str = "value unit nodeGroupId";

fn rules() -> Value {
    let is_rule = format!("self.from.matches('^({})/')", schema::any_of_kinds(Kind::is_rule));
    let switches = "has(self.onFiring) && has(self.onResolved) && !has(self.command) && !has(self.deadband)";
    let follows = "has(self.command) && has(self.onSilence) && !has(self.onFiring) && !has(self.onResolved) && !has(self.maxOn)";
    schema::rules(&[
        (
            "!has(self.ttl) || duration(self.ttl) >= duration('2s') && duration(self.ttl) <= duration('24h')",
            TTL_RANGE,
        ),
        (&format!("!{is_rule} || {switches} && !has(self.cycle)"), SWITCHED),
        (&format!("{is_rule} || has(self.cycle) || {follows}"), PROPORTIONAL),
        (&format!("{is_rule} || !has(self.cycle) || {switches}"), CYCLED),
        (
            "!has(self.cycle) || !has(self.minInterval) \
             || duration(self.cycle) >= duration(self.minInterval) + duration(self.minInterval)",
            CYCLE_LENGTH,
        ),
    ])
}

/// Which device follows which rule.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Actuator",
        shortname = "act",
        namespaced,
        status = "crate::Status",
        doc = "Turns a rule's alerts, or a stream of results, into commands for a device."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub(crate) struct Spec {
    /// What the device follows, as Kind/name: a rule, or a resource that computes results.
    #[schemars(with = "schema::Driver")]
    from: String,
    /// The device's name, of letters, digits, `.`, `_` and `-`. Each group that the rule covers has one such device.
    #[schemars(with = "schema::Plain")]
    device: String,
    /// The device's group. It is needed, and allowed, only if the source groups by `All`.
    #[schemars(with = "Option<schema::Text>")]
    group: Option<String>,
    /// The command while the rule fires. Put `on` and `off` in quotes, or kubectl reads them as booleans.
    #[schemars(with = "Option<schema::Text>")]
    on_firing: Option<String>,
    /// The command while the rule doesn't fire. Make it the device's safe state.
    #[schemars(with = "Option<schema::Text>")]
    on_resolved: Option<String>,
    /// The command for a device that follows results, as a template of `value`, `unit` and `nodeGroupId`.
    #[schemars(length(min = 1, max = 1_024))]
    command: Option<String>,
    /// `command` changes only once the value has moved by this much from the one last sent. By default 0.
    #[schemars(range(min = 0))]
    deadband: Option<f64>,
    /// Turns results that are a percentage into pulses: the device gets `onFiring` for that share of each cycle of this
    /// length.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    cycle: Option<String>,
    on_silence: Option<SilenceSpec>,
    /// After this long active, the device gets `onResolved` until the rule has resolved and fired again. By default no
    /// limit.
    #[schemars(with = "Option<schema::Length>")]
    max_on: Option<String>,
    /// The alert `Unconfirmed` fires if the device hasn't reported the commanded state after this long. By default 30s
    /// with `mqtt.stateTopic`, and otherwise no check.
    #[schemars(with = "Option<schema::Length>")]
    confirm_within: Option<String>,
    mqtt: Option<Mqtt>,
    /// The least time from one change of command to the next. By default 0s.
    #[schemars(with = "Option<schema::Duration>")]
    min_interval: Option<String>,
    /// A command expires after this long, from 2s to 24h. While it holds, Swale renews it at half that time. By default
    /// 10m, or less for a device that is on for short times.
    #[schemars(with = "Option<schema::Duration>")]
    ttl: Option<String>,
    /// An alert about readings that are older than this moves no device. By default the source's delay plus 1m, or plus
    /// `onSilence.after` if that is shorter.
    #[schemars(with = "Option<schema::Duration>")]
    max_age: Option<String>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the commands.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

/// What to do when the sensors fall silent. By default `onResolved`, once they are unheard for longer than is normal
/// for them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct SilenceSpec {
    /// A node, or a group's result, counts as silent once it has had no value for this long.
    #[schemars(with = "schema::Length")]
    after: String,
    /// The command once all of the group is silent. The alert `Silence` fires too.
    #[schemars(with = "schema::Text")]
    command: String,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        problems.require(schema::is_plain(&self.device), "spec.device", schema::PLAIN);
        check_text("spec.group".into(), self.group.as_deref(), problems);
        let min_interval = problems.duration("spec.minInterval", &self.min_interval, Duration::ZERO);
        let ttl = problems.duration("spec.ttl", &self.ttl, DEFAULT_TTL);
        problems.require((2_000..=Command::MAX_TTL).contains(&ttl.millis()), "spec.ttl", TTL_RANGE);
        let on_silence = self.on_silence.as_ref().and_then(|SilenceSpec { after, command }| {
            check_text("spec.onSilence.command".into(), Some(command), problems);
            Some(OnSilence {
                after: problems.length("spec.onSilence.after", &Some(after.clone()))?,
                command: command.clone(),
            })
        });
        let max_on = problems.length("spec.maxOn", &self.max_on);
        let given_confirm_within = problems.length("spec.confirmWithin", &self.confirm_within);
        let reports = self.mqtt.as_ref().is_some_and(|mqtt| mqtt.state_topic.is_some());
        let confirm_within = given_confirm_within.or(reports.then_some(DEFAULT_CONFIRM_WITHIN));
        self.mqtt.iter().for_each(|mqtt| mqtt.check(problems));
        let mut routes = route(&[topics::COMMANDS], &self.copy_to, problems);
        let id: ResourceId = problems.check("spec.from", self.from.parse())?;
        let advice =
            "name a rule, or a resource that computes results, such as a Controller, a Formula or a window";
        problems.check("spec.from", id.kind.can_drive_a_device().then_some(()).ok_or(advice.into()))?;
        let mode = self.mode(&id, min_interval, problems);
        let stage = upstreams.source(&id, "spec.from", problems)?;

        let (source, filter) = (Source::of_stage(stage, upstreams)?, self.filter.clone().unwrap_or_default());
        let flow = source.flow.narrowed(None, &filter, problems);
        self.check_source(stage, flow.group_by, problems);
        let step = source.delay.step;
        if on_silence.as_ref().is_some_and(|given| given.after <= step) {
            let message = format!(
                "{id} has a value only every {step}, so each wait would count as silence; use more than that"
            );
            problems.add(Cause::SourceUnusable, "spec.onSilence.after", message);
        }
        // A value that is older than the limit of silence says nothing of the present.
        let margin = on_silence.as_ref().map_or(AGE_MARGIN, |given| given.after.min(AGE_MARGIN));
        let mut default_age = source.delay.total.saturating_add(margin);
        let controller = stage.parameters.controller();
        if let Some(raised) = controller
            .map(|given| given.measured.max_age)
            .filter(|age| *age > source.delay.total.saturating_add(AGE_MARGIN))
        {
            default_age = raised;
        }
        let max_age = problems.duration("spec.maxAge", &self.max_age, default_age);
        let default_in_id = source.delay.last_grace.millis() + AGE_MARGIN.millis();
        let age_in_id = if self.max_age.is_some() { max_age.millis() } else { default_in_id };
        let groups = match (&self.group, flow.group_by) {
            (Some(group), GroupBy::All) => [group.clone()].into(),
            (None, GroupBy::Group | GroupBy::Node) if flow.groups.is_empty() => ["*".into()].into(),
            (None, GroupBy::Group | GroupBy::Node) => flow.groups,
            (group, _) => {
                let advice = if group.is_none() {
                    "groups by All; name the device's group"
                } else {
                    "names each group itself; use `where.groups`"
                };
                problems.add(Cause::SourceUnusable, "spec.group", format!("{id} {advice}"));
                return None;
            }
        };
        let rule = stage.parameters.computation().rule();
        let severity = stage.parameters.computation().needs_readings();
        let mode = mode?;
        let schedules = upstreams.schedules_behind(&id);
        let active_ttl = active_ttl(&mode, &schedules, source.flow.is_lasting).filter(|_| self.ttl.is_none());
        let parameters = Parameters {
            from: self.from.clone(),
            device: self.device.clone(),
            group: self.group.clone(),
            mode,
            min_interval,
            ttl,
            active_ttl,
            max_age,
            group_by: flow.group_by,
            filter,
            groups,
            on_silence,
            max_on,
            confirm_within,
            mqtt: self.mqtt.clone(),
            limits: controller.map(|given| [given.output.min, given.output.max]),
            judged: rule.map(|rule| rule.filter.clone()).unwrap_or_default(),
            severity: severity.unwrap_or_default().max(Severity::Warning),
            follows_silence: stage.parameters.is_about_silence(),
            hold: hold_of(stage),
            is_lasting: source.flow.is_lasting,
            follows_schedule: !schedules.is_empty(),
            step,
        };
        let own = [
            ("from", json!(source.from), Value::Null),
            ("maxAge", json!(age_in_id), json!(default_in_id)),
            ("confirmWithin", json!(given_confirm_within), Value::Null),
        ];
        let microservice_id = MicroserviceId::new(
            format!("actuator_{}", self.device),
            &[&own[..], &parameters.others()].concat(),
        );
        let mut inputs = vec![source.input];
        if rule.is_some() {
            inputs.push(
                stage
                    .routes
                    .get(1)
                    .map_or_else(|| stage.inputs[0].clone(), |route| stage.as_input(&route[0])),
            );
        }
        if confirm_within.is_some() {
            inputs.extend([topics::REPORTS, topics::COMMANDS].map(|name| upstreams.shared_input(name)));
        }
        routes.push([OWN_TOPIC, topics::ALERTS].map(String::from).into());
        Some(Draft {
            microservice_id,
            parameters: super::Parameters::Actuator(parameters),
            inputs,
            routes,
            gives_notices: false,
            single_task: false,
            identity: Identity::Name,
        })
    }

    fn sources(&self) -> Vec<&String> {
        vec![&self.from]
    }
}

/// If Swale stops, a device keeps its command until that expires. Where a cycle or a Schedule's period is to end the
/// command, the expiry is a tenth of that time away, so that a short pulse doesn't become a long one.
fn active_ttl(mode: &Mode, schedules: &[&schedule::Parameters], is_lasting: bool) -> Option<Duration> {
    let cycle = match mode {
        Mode::Cycled { cycle, .. } => Some(*cycle),
        Mode::Switched { .. } | Mode::Proportional { .. } => None,
    };
    // A Schedule without periods is worked by hand. If no sensor has a say, a person's change is the pulse, of any length.
    let by_hand = is_lasting.then_some(Duration::ZERO);
    let periods = schedules.iter().filter_map(|schedule| schedule.shortest_period().or(by_hand));
    let tenth = Duration::from_millis(periods.chain(cycle).min()?.millis() / 10);
    Some(tenth.max(SHORTEST_DEFAULT_TTL)).filter(|ttl| *ttl < DEFAULT_TTL)
}

/// A condition has no outcome once any of its inputs is out of force, so its `hold` is their shortest.
fn hold_of(rule: &Stage) -> Option<Duration> {
    let super::Parameters::Threshold(given) = &rule.parameters else { return None };
    match &given.condition {
        Some(condition) => {
            let fallible = condition.inputs.variables.iter().filter(|variable| variable.can_be_missing());
            fallible.map(|variable| variable.hold).min().flatten()
        }
        None => given.hold,
    }
}

/// False for results that are known to have another unit or range.
fn may_give_percentages(source: &Stage) -> bool {
    let is_percent =
        |unit: &str| swale_units::Converter::to("percent").from(unit).is_some_and(|one| one.scale() == 1.0);
    match &source.parameters {
        super::Parameters::Controller(given) => {
            is_percent(&given.output.unit) && given.output.min >= 0.0 && given.output.max <= 100.0
        }
        super::Parameters::Formula(given) => given.unit.as_deref().is_none_or(is_percent),
        super::Parameters::Schedule(given) => given.unit.as_deref().is_none_or(is_percent),
        _ => true,
    }
}

impl Spec {
    fn mode(&self, from: &ResourceId, min_interval: Duration, problems: &mut Problems) -> Option<Mode> {
        check_text("spec.onFiring".into(), self.on_firing.as_deref(), problems);
        check_text("spec.onResolved".into(), self.on_resolved.as_deref(), problems);
        match (from.kind.is_rule(), self.on_firing.clone(), self.on_resolved.clone(), &self.command) {
            (is_rule, Some(on_firing), Some(on_resolved), None)
                if self.deadband.is_none() && is_rule == self.cycle.is_none() =>
            {
                let Some(cycle) = &self.cycle else { return Some(Mode::Switched { on_firing, on_resolved }) };
                let cycle = problems.check("spec.cycle", Duration::whole_seconds(cycle))?;
                problems.require(cycle.millis() >= 2 * min_interval.millis(), "spec.cycle", CYCLE_LENGTH);
                Some(Mode::Cycled { on_firing, on_resolved, cycle })
            }
            (false, ..) if self.cycle.is_some() => problems.check("spec", Err(CYCLED.into())),
            (false, None, None, Some(command)) if self.on_silence.is_some() && self.max_on.is_none() => {
                let deadband = self.deadband.unwrap_or(0.0);
                problems.require(deadband >= 0.0, "spec.deadband", "is negative; use 0 or more");
                template::require_known("spec.command", command, VALUE_VARIABLES, problems);
                Some(Mode::Proportional {
                    command: template::check("spec.command", command, problems),
                    deadband,
                })
            }
            (is_rule, ..) => {
                problems.check("spec", Err(if is_rule { SWITCHED } else { PROPORTIONAL }.into()))
            }
        }
    }

    fn check_source(&self, stage: &Stage, group_by: GroupBy, problems: &mut Problems) {
        let resolves = stage.parameters.is_about_silence()
            || matches!(&stage.parameters, super::Parameters::Threshold(given) if given.notify == Notify::OnChange);
        let trouble = match stage.id.kind.is_rule() {
            true if !resolves && self.max_on.is_none() => {
                "never resolves; give `maxOn`, and each of its alerts is a pulse of that length"
            }
            false if group_by == GroupBy::Node => {
                "gives a value for each node, and a device needs one; group it by Group or All"
            }
            false if self.cycle.is_some() && !may_give_percentages(stage) => {
                "gives no percentage, which `cycle` needs; have it give 0 to 100, with `unit: percent`"
            }
            _ => return,
        };
        problems.add(Cause::SourceUnusable, "spec.from", format!("{} {trouble}", stage.id));
    }
}
