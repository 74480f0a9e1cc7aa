//! A Threshold with other settings, for a trial on past values: its stage, and its manifest.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::{Condition, Parameters};
use crate::inputs::Constants;
use crate::problem::Problems;
use crate::stage::FORMAT_VERSION;
use crate::{
    Identity, Input, Inventories, Kind, Problem, ResourceId, ResourceSummary, Stage, StartFrom, Topic,
};

/// What a trial must know of a Threshold besides the rest of its summary. A whole [`Stage`] would take thrice the room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub parameters: Parameters,
    /// Its `from`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) from: Option<String>,
    /// Its `copyTo`, without the topic prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) copy_to: Option<String>,
    /// It has judged no value that was received earlier.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

/// The fields of a Threshold that a trial can change. One that is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ThresholdSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub above: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hysteresis: Option<f64>,
    /// A duration, such as `5m`.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub lasting: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// An empty one stands for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolve_when: Option<String>,
    /// By name and then by place. The places that are left out keep their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constants: Option<Constants>,
}

impl Running {
    pub(super) fn of(parameters: &Parameters, stage: &Stage) -> Self {
        let source = stage.inputs[0].upstream.as_ref().map(|upstream| &upstream.id);
        // The copy comes after the rule's own topic and that of all alerts.
        let copy = stage.routes[0].get(2).and_then(|topic| topic.strip_prefix(stage.topic_prefix()));
        Self {
            parameters: parameters.clone(),
            from: source.filter(|id| id.kind != Kind::Splitter).map(ResourceId::to_string),
            copy_to: copy.map(String::from),
            since: stage.start_time.filter(|_| !stage.computes_its_past()),
        }
    }

    /// Each one that this form of Threshold has.
    pub fn settings(&self) -> ThresholdSettings {
        let Parameters { above, below, hysteresis, lasting, notify, condition, .. } = &self.parameters;
        let resolves = *notify == super::Notify::OnChange;
        let shared = ThresholdSettings { lasting: Some(lasting.to_string()), ..ThresholdSettings::default() };
        match condition {
            None => ThresholdSettings {
                above: *above,
                below: *below,
                hysteresis: resolves.then_some(*hysteresis),
                ..shared
            },
            Some(condition) => ThresholdSettings {
                condition: Some(condition.fires_when.clone()),
                resolve_when: resolves.then(|| condition.resolves_when.clone().unwrap_or_default()),
                constants: Some(condition.inputs.constants.clone()),
                ..shared
            },
        }
    }

    /// It refuses the settings that the plan would, and in the plan's words.
    pub fn with(&self, settings: &ThresholdSettings) -> Result<Self, Vec<Problem>> {
        let (mut changed, mut problems) = (self.clone(), Problems::default());
        let parameters = &mut changed.parameters;
        parameters.lasting = problems.duration("spec.for", &settings.lasting, parameters.lasting);
        if let Some(condition) = &mut parameters.condition {
            let has_no_limits = [settings.above, settings.below, settings.hysteresis] == [None; 3];
            problems.require(has_no_limits, "spec.condition", super::CONDITION_ALONE);
            change_condition(condition, settings, &mut problems);
            condition.check(parameters.notify, &mut problems);
        } else {
            let has_no_condition = settings.condition.is_none()
                && settings.resolve_when.is_none()
                && settings.constants.is_none();
            problems.require(
                has_no_condition,
                "spec",
                "has no condition; try `above`, `below` or `hysteresis`",
            );
            parameters.above = settings.above.or(parameters.above);
            parameters.below = settings.below.or(parameters.below);
            parameters.hysteresis = settings.hysteresis.unwrap_or(parameters.hysteresis);
            super::check_limits(parameters.above, parameters.below, parameters.hysteresis, &mut problems);
        }
        problems.or(Some(changed))
    }

    /// A stage that stands alone, and reads what the Threshold of the `summary` does. Its first topic has its alerts.
    pub fn stage(&self, summary: &ResourceSummary, inventories: &Inventories) -> Stage {
        let topic = |name: &str| Topic::new("", name);
        let name = summary.id.split_once('/').map_or("", |(_, name)| name);
        let inputs = summary.inputs.iter().map(|name| Input { topic: topic(name), upstream: None });
        Stage {
            version: FORMAT_VERSION,
            id: ResourceId { kind: Kind::Threshold, name: name.into() },
            microservice_id: self.parameters.id(&[]),
            parameters: crate::Parameters::Threshold(self.parameters.clone()),
            inputs: inputs.collect(),
            routes: vec![vec![topic("alerts")], vec![topic("outcomes")]],
            notice_topic: None,
            dead_letter_topic: topic(swale_events::topics::DEAD_LETTERS),
            group: String::new(),
            state_topic: topic("state"),
            single_task: true,
            identity: Identity::Name,
            start_from: StartFrom::Earliest,
            start_time: None,
            pool: None,
            move_time: None,
            site_start: None,
            history_from: None,
            lineage: None,
            pasts: Vec::new(),
            inventories: inventories.clone(),
        }
    }
}

fn change_condition(condition: &mut Condition, settings: &ThresholdSettings, problems: &mut Problems) {
    if let Some(source) = &settings.condition {
        condition.fires_when = source.trim().into();
    }
    if let Some(source) = &settings.resolve_when {
        condition.resolves_when = Some(source.trim().to_owned()).filter(|source| !source.is_empty());
    }
    for (name, values) in settings.constants.iter().flatten() {
        let field = format!("spec.constants.{name}");
        match condition.inputs.constants.get_mut(name) {
            Some(present) => {
                present.extend(values.clone());
                crate::inputs::check_places(&field, present, problems);
            }
            None => problems.invalid(field, "the Threshold has no such constant; name one that it has"),
        }
    }
}
