//! Turns a rule's alerts into commands for a device.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_events::{Command, topics};
use wildmatch::WildMatchPattern;

use super::pattern::Form;
use super::threshold::Notify;
use crate::input::{Source, route};
use crate::plan::{Draft, Upstreams};
use crate::problem::{Cause, Problems, check_text};
use crate::{Duration, Filter, GroupBy, Identity, MicroserviceId, ResourceId, Runtime, Stage, schema};

const DEFAULT_TTL: Duration = Duration::from_seconds(600);
/// What the default `maxAge` allows beyond the windows' delay.
const AGE_MARGIN: Duration = Duration::from_seconds(60);
const TTL_RANGE: &str = "use a ttl of 2s to 24h";
const RULES: [(&str, &str); 1] = [(
    "!has(self.ttl) || duration(self.ttl) >= duration('2s') && duration(self.ttl) <= duration('24h')",
    TTL_RANGE,
)];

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
        doc = "Turns a rule's Firing and Resolved into commands for a device."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// The rule, as Kind/name: a Threshold that notifies OnChange, or a Pattern with silentFor.
    #[schemars(with = "schema::Rule")]
    from: String,
    /// The device's name. Each group that the rule covers has one, active while any of the group's keys fires.
    #[schemars(with = "schema::Plain")]
    device: String,
    /// The device's group. Needed, and allowed, only when the rule groups by All.
    #[schemars(with = "Option<schema::Text>")]
    group: Option<String>,
    /// The command while the rule fires.
    #[schemars(with = "schema::Text")]
    on_firing: String,
    /// The command once it has resolved.
    #[schemars(with = "schema::Text")]
    on_resolved: String,
    /// The least time from one change of command to the next. By default 0s.
    #[schemars(with = "Option<schema::Duration>")]
    min_interval: Option<String>,
    /// A command is void after this, and is renewed while it holds. By default 10m.
    #[schemars(with = "Option<schema::Duration>")]
    ttl: Option<String>,
    /// An alert about older readings is of a backlog, and moves nothing. By default 1m more than all the graces before it.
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

/// The stage's first input is the rule's alerts, and its second the values that the rule reads or, for a
/// condition, its outcomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub from: String,
    pub device: String,
    pub group: Option<String>,
    pub on_firing: String,
    pub on_resolved: String,
    pub min_interval: Duration,
    pub ttl: Duration,
    pub max_age: Duration,
    /// The rule's.
    pub group_by: GroupBy,
    #[serde(rename = "where")]
    pub filter: Filter,
    /// The patterns of the groups whose devices it may drive.
    groups: BTreeSet<String>,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        problems.require(schema::is_plain(&self.device), "spec.device", schema::PLAIN);
        check_text("spec.group".into(), self.group.as_deref(), problems);
        check_text("spec.onFiring".into(), Some(&self.on_firing), problems);
        check_text("spec.onResolved".into(), Some(&self.on_resolved), problems);
        let min_interval = problems.duration("spec.minInterval", &self.min_interval, Duration::ZERO);
        let ttl = problems.duration("spec.ttl", &self.ttl, DEFAULT_TTL);
        problems.require((2_000..=Command::MAX_TTL).contains(&ttl.millis()), "spec.ttl", TTL_RANGE);
        let routes = route(&[topics::COMMANDS], &self.copy_to, problems);
        let rule = self.rule(upstreams, problems)?;

        let (source, filter) = (Source::of_stage(rule, upstreams)?, self.filter.clone().unwrap_or_default());
        let flow = source.flow.narrowed(None, &filter, problems);
        let default_age = source.delay.total.saturating_add(AGE_MARGIN);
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
                problems.add(Cause::SourceUnusable, "spec.group", format!("{} {advice}", rule.id));
                return None;
            }
        };
        let others = [
            ("from", json!(source.from), json!(null)),
            ("group", json!(self.group), json!(null)),
            ("commands", json!([self.on_firing, self.on_resolved]), json!(null)),
            ("minInterval", json!(min_interval.millis()), json!(0)),
            ("ttl", json!(ttl.millis()), json!(DEFAULT_TTL.millis())),
            ("maxAge", json!(age_in_id), json!(default_in_id)),
            ("where", json!(filter), json!({})),
        ];
        let judged =
            rule.routes.get(1).map_or_else(|| rule.inputs[0].clone(), |route| rule.as_input(&route[0]));
        let Self { from, device, group, on_firing, on_resolved, .. } = self.clone();
        let group_by = flow.group_by;
        let parameters = Parameters {
            from,
            device,
            group,
            on_firing,
            on_resolved,
            min_interval,
            ttl,
            max_age,
            group_by,
            filter,
            groups,
        };
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("actuator_{}", self.device), &others),
            parameters: super::Parameters::Actuator(parameters),
            inputs: vec![source.input, judged],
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

impl Spec {
    fn rule<'a>(&self, upstreams: &'a Upstreams<'_>, problems: &mut Problems) -> Option<&'a Stage> {
        let id: ResourceId = problems.check("spec.from", self.from.parse())?;
        let id = problems.check(
            "spec.from",
            Some(id).filter(|id| id.kind.can_fire()).ok_or("name a Threshold or a Pattern".into()),
        )?;
        let stage =
            upstreams.stage(&id).map_err(|(cause, why)| problems.add(cause, "spec.from", why)).ok()?;
        match &stage.parameters {
            super::Parameters::Threshold(threshold) if threshold.notify == Notify::OnChange => Some(stage),
            super::Parameters::Pattern(pattern) if matches!(pattern.form, Form::Silence(_)) => Some(stage),
            _ => {
                let message = format!(
                    "{id} never resolves; use a Threshold with notify: OnChange, or a Pattern with silentFor"
                );
                problems.add(Cause::SourceUnusable, "spec.from", message);
                None
            }
        }
    }
}

impl Parameters {
    /// Whether the two could command one device.
    pub(crate) fn could_meet(&self, other: &Self) -> bool {
        let overlap = |one: &str, other: &str| match (one.split_once('*'), other.split_once('*')) {
            (Some((start, _)), Some((other_start, _))) => {
                let [end, other_end] =
                    [one, other].map(|pattern| pattern.rsplit('*').next().unwrap_or_default());
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
            (Some(_), None) => WildMatchPattern::<'*', '\0'>::new(one).matches(other),
            (None, _) => WildMatchPattern::<'*', '\0'>::new(other).matches(one),
        };
        self.device == other.device
            && self.groups.iter().any(|one| other.groups.iter().any(|other| overlap(one, other)))
    }
}

impl super::Computation for Parameters {
    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    /// The rule may have been firing since its first alert.
    fn history(&self, input: usize) -> i64 {
        if input == 0 { i64::MAX } else { 0 }
    }

    fn describe(&self) -> String {
        let Self { from, device, on_firing, on_resolved, .. } = self;
        let whose = self.group.as_deref().unwrap_or("each group");
        format!(
            "Tells the {device} of {whose} `{on_firing}` while {from} fires, and then `{on_resolved}`{}.",
            self.filter.describe()
        )
    }
}
