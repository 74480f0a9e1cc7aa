//! An alert when readings come in a given order, or stop coming.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_expressions::{Compiled, Names};

use super::rule::{self, Rule, Severity};
use crate::delay::Delay;
use crate::input::Source;
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{Duration, Filter, Flow, GroupBy, Runtime, schema};

const MAX_STEPS: usize = 8;
const MAX_TIMES: i32 = 100;
/// What the default `grace` allows beyond the windows' delay.
const GRACE_MARGIN: Duration = Duration::from_seconds(5);

const ONE_FORM: &str = "needs either `steps` with `within`, or `silentFor` with `quantity` or `from`";
const FIRST_PRESENT: &str = "the first step can't be absent; for a node that stops reporting, use silentFor";
const ABSENT_ONCE: &str = "an absent step has no `times`";
const NAMED_APART: &str = "two steps have one name; rename one";
const RULES: [(&str, &str); 3] = [
    (
        "has(self.steps) ? has(self.within) && !has(self.silentFor) && !has(self.quantity) && !has(self.from) \
         : has(self.silentFor) && has(self.quantity) != has(self.from) && !has(self.within) && !has(self.grace)",
        ONE_FORM,
    ),
    ("!has(self.steps) || size(self.steps) == 0 || !self.steps[0].?absent.orValue(false)", FIRST_PRESENT),
    ("!has(self.steps) || self.steps.all(a, self.steps.exists_one(b, a.name == b.name))", NAMED_APART),
];
const STEP_RULES: [(&str, &str); 3] = [
    schema::QUANTITY_OR_FROM,
    ("!self.?absent.orValue(false) || !has(self.times)", ABSENT_ONCE),
    ("self.name.matches('^[A-Za-z_][A-Za-z0-9_]*$')", schema::VARIABLE),
];

/// The steps to look for, or the silence.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Pattern",
        namespaced,
        status = "crate::Status",
        doc = "An alert when readings come in a given order, or stop coming."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// What must happen, in the order of the timestamps.
    #[schemars(length(min = 1, max = MAX_STEPS))]
    steps: Option<Vec<StepSpec>>,
    /// The longest time from a match's first reading to its end, in whole seconds.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    within: Option<String>,
    /// How long a reading waits for earlier ones that are still on their way. By default the slowest source's delay
    /// plus 5s.
    #[schemars(with = "Option<schema::Duration>")]
    grace: Option<String>,
    /// In place of `steps`: the Pattern fires when a node that was heard sends nothing for this long, in whole seconds.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    silent_for: Option<String>,
    /// The quantity to read, which a Splitter must give. Use this or `from`.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// Another resource whose results to read, as Kind/name. Use this or `quantity`.
    #[schemars(with = "Option<schema::Results>")]
    from: Option<String>,
    /// The severity of its alerts. By default Warning.
    severity: Option<Severity>,
    /// Whether to watch `All` nodes as one, each `Group`, or each `Node`. By default `Node`, or as the source in
    /// `from`.
    group_by: Option<GroupBy>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the alerts.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&STEP_RULES)))]
struct StepSpec {
    /// The name by which later conditions refer to this step's last reading, as in `hot.value`.
    #[schemars(length(max = 40))]
    name: String,
    /// The quantity to read, which a Splitter must give. Use this or `from`.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// Another resource whose results to read, as Kind/name. Use this or `quantity`.
    #[schemars(with = "Option<schema::Results>")]
    from: Option<String>,
    /// An expression of `value`, `timestamp` (in ms), `nodeId` and `nodeGroupId`, and of the same of earlier steps. By
    /// default true.
    #[schemars(with = "Option<schema::Expression>")]
    condition: Option<String>,
    /// How many such readings the step takes. Other readings may come between them. By default 1.
    #[schemars(range(min = 1, max = MAX_TIMES))]
    times: Option<i32>,
    /// Turns the step around: no such reading may come before the next step or, in the last step, before `within` is
    /// over. The first step can't be absent. By default false.
    absent: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub rule: Rule,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Sequence { steps: Vec<Step>, within: Duration, grace: Duration },
    Silence(Duration),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    /// Its place among the stage's inputs.
    pub input: usize,
    condition: String,
    /// 0 if it must be absent.
    pub times: usize,
}

impl Step {
    /// The numbers are `value` and `timestamp`, and the texts `nodeId` and `nodeGroupId`: first of the reading at
    /// hand, and then of each of the steps `before` that is not absent.
    pub fn compile(&self, before: &[Self]) -> Result<Compiled<bool>, String> {
        let earlier = before.iter().filter(|step| step.times > 0).map(|step| format!("{}.", step.name));
        let owners: Vec<_> = [String::new()].into_iter().chain(earlier).collect();
        let all = |fields: [&str; 2]| {
            owners.iter().flat_map(|owner| fields.map(|field| format!("{owner}{field}"))).collect()
        };
        Names {
            numbers: all(["value", "timestamp"]),
            texts: all(["nodeId", "nodeGroupId"]),
            ..Names::default()
        }
        .condition(&self.condition)
    }
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let routes = rule::routes(&self.copy_to, problems);
        let mut inputs = Vec::new();
        let (form, sources) = match (&self.steps, &self.within, &self.silent_for) {
            (Some(steps), Some(within), None) if self.quantity.is_none() && self.from.is_none() => {
                self.sequence(steps, within, &mut inputs, upstreams, problems)?
            }
            (None, None, Some(silence)) if self.grace.is_none() => {
                let silence = problems.check("spec.silentFor", Duration::whole_seconds(silence));
                let source = Source::find("spec", (&self.quantity, &self.from), upstreams, problems)?;
                source.place_in(&mut inputs);
                (Form::Silence(silence?), vec![source])
            }
            _ => return problems.check("spec", Err(ONE_FORM.into())),
        };
        let coarsest = &sources.iter().min_by_key(|source| source.flow.group_by)?.flow;
        let flow = Flow { quantity: sources[0].flow.quantity.clone(), ..coarsest.clone() };
        let rule = Rule::new(&flow, (self.group_by, &self.filter, self.severity), problems);
        let (word, length, steps, grace) = match &form {
            Form::Silence(length) => ("silent", length, Vec::new(), 0),
            Form::Sequence { steps, within, grace } => {
                let steps = steps.iter().map(|step| json!([step.name, step.condition, step.times]));
                let default_in_id = delay(&sources).last_grace.millis() + GRACE_MARGIN.millis();
                let grace = if self.grace.is_some() { grace.millis() } else { default_in_id };
                ("pattern", within, steps.collect(), grace)
            }
        };
        let others = [
            ("sources", sources.iter().map(Source::id).collect(), json!([rule.flow.quantity])),
            ("seconds", json!(length.seconds()), json!(null)),
            ("steps", json!(steps), json!([])),
            ("grace", json!(grace), json!(0)),
        ];
        rule::draft(
            rule.id(word, &others),
            super::Parameters::Pattern(Parameters { rule, form }),
            inputs,
            routes,
        )
    }

    fn sources(&self) -> Vec<&String> {
        self.steps.iter().flatten().flat_map(|step| &step.from).chain(&self.from).collect()
    }
}

impl Spec {
    fn sequence(
        &self,
        given: &[StepSpec],
        within: &str,
        inputs: &mut Vec<crate::Input>,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<(Form, Vec<Source>)> {
        let within = problems.check("spec.within", Duration::whole_seconds(within));
        problems.require((1..=MAX_STEPS).contains(&given.len()), "spec.steps", "give 1 to 8");
        let (mut steps, mut sources) = (Vec::<Step>::new(), Vec::new());
        for (index, spec) in given.iter().take(MAX_STEPS).enumerate() {
            let (at, is_absent) = (format!("spec.steps[{index}]"), spec.absent == Some(true));
            let field = |name: &str| format!("{at}.{name}");
            problems.require(
                schema::is_variable(&spec.name) && spec.name.len() <= 40,
                field("name"),
                schema::VARIABLE,
            );
            problems.require(steps.iter().all(|step| step.name != spec.name), field("name"), NAMED_APART);
            problems.require(index > 0 || !is_absent, field("absent"), FIRST_PRESENT);
            problems.require(!is_absent || spec.times.is_none(), field("times"), ABSENT_ONCE);
            let times = spec.times.unwrap_or(1);
            problems.require((1..=MAX_TIMES).contains(&times), field("times"), "use 1 to 100");
            let source = Source::find(&at, (&spec.quantity, &spec.from), upstreams, problems);
            let step = Step {
                name: spec.name.clone(),
                input: source.as_ref().map_or(0, |source| source.place_in(inputs)),
                condition: spec.condition.as_deref().unwrap_or("true").trim().into(),
                times: if is_absent { 0 } else { times as usize },
            };
            problems.check(field("condition"), step.compile(&steps));
            steps.push(step);
            sources.extend(source);
        }
        let default_grace = delay(&sources).total.saturating_add(GRACE_MARGIN);
        let grace = problems.duration("spec.grace", &self.grace, default_grace);
        Some((Form::Sequence { steps, within: within?, grace }, sources))
    }
}

fn delay(sources: &[Source]) -> Delay {
    Delay::longest(sources.iter().map(|source| source.delay))
}

impl super::Computation for Parameters {
    fn rule(&self) -> Option<&Rule> {
        Some(&self.rule)
    }

    fn history(&self, _: usize) -> i64 {
        match &self.form {
            Form::Sequence { within, grace, .. } => within.millis() + 2 * grace.millis(),
            // Any more, and a node could fall silent before the start, and be resolved without having fired.
            Form::Silence(length) => length.millis(),
        }
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.rule.flow.clone())
    }

    fn describe(&self) -> String {
        let when = match &self.form {
            Form::Silence(length) => format!("while no {} has come for {length}", self.rule.flow.quantity),
            Form::Sequence { steps, within, .. } => {
                let given = steps.iter().filter(|step| step.condition != "true");
                let conditions = given.map(|step| {
                    format!(", where {} is `{}`", step.name, crate::input::on_one_line(&step.condition))
                });
                format!("at {}, within {within}{}", in_order(steps), String::from_iter(conditions))
            }
        };
        format!("Alerts {when}{}.", self.rule.describe())
    }
}

/// `hot 2 times, then no cooler`.
pub fn in_order(steps: &[Step]) -> String {
    let words = steps.iter().map(|Step { name, times, .. }| match times {
        0 => format!("no {name}"),
        1 => name.clone(),
        _ => format!("{name} {times} times"),
    });
    words.collect::<Vec<_>>().join(", then ")
}
