//! Hands events to something outside: which events here, and to what in `destination`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::topics;

use super::database::{Elasticsearch, InfluxDb, MongoDb, PostgreSql};
pub use super::destination::{Destination, SecretKey};
use super::destination::{Mqtt, Webhook};
use super::device::Devices;
use super::notification::{Alertmanager, Email, Heartbeat};
use super::rule::Severity;
use crate::input::in_words;
use crate::plan::{Draft, Upstreams};
use crate::problem::{Cause, Problems};
use crate::{
    Duration, Filter, Identity, Input, Kind, MicroserviceId, Quantity, ResourceId, Runtime, Stage, schema,
};

const MAX_INPUTS: usize = 50;
const ONE_DESTINATION: &str = "needs exactly one of `mongodb`, `elasticsearch`, `postgresql`, `influxdb`, `webhook`, `mqtt`, `email`, `alertmanager` and `heartbeat`";
const NEEDS_INPUTS: &str = "name at least one input, or none for a heartbeat, which watches every resource";
const FOR_MESSAGES: &str = "`after` and `repeat` go with `webhook`, `mqtt`, `email` or `alertmanager`";
const FOR_VALUES: &str =
    "`corrections` goes with `webhook`, `email` or an `mqtt` topic; a database gets them all";
const RULES: [(&str, &str); 4] = [
    (
        "[has(self.mongodb), has(self.elasticsearch), has(self.postgresql), has(self.influxdb), has(self.webhook), \
         has(self.mqtt), has(self.email), has(self.alertmanager), has(self.heartbeat)].exists_one(x, x)",
        ONE_DESTINATION,
    ),
    ("has(self.inputs) != has(self.heartbeat)", NEEDS_INPUTS),
    (
        "!has(self.after) && !has(self.repeat) || has(self.webhook) || has(self.mqtt) || has(self.email) || has(self.alertmanager)",
        FOR_MESSAGES,
    ),
    (
        "!has(self.corrections) || has(self.webhook) || has(self.email) || has(self.mqtt) && has(self.mqtt.topic)",
        FOR_VALUES,
    ),
];
const ONE_SOURCE: &str = "needs exactly one of `quantity`, `from`, `alerts` and `deadLetters: true`";
const INPUT_RULES: [(&str, &str); 1] = [(
    "[has(self.quantity), has(self.from), has(self.alerts), has(self.deadLetters) && self.deadLetters].exists_one(x, x)",
    ONE_SOURCE,
)];

/// What to write, and where.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Sink",
        shortname = "snk",
        namespaced,
        status = "crate::Status",
        doc = "Writes events to a database, a webhook, MQTT, Home Assistant, e-mail or Alertmanager."
    )
)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// What to write. Each entry has one of the four fields below.
    #[schemars(length(min = 1, max = MAX_INPUTS))]
    inputs: Option<Vec<Listed>>,
    /// An alert is sent only if it is still firing, and unacknowledged, after this long. By default 0s.
    #[schemars(with = "Option<schema::Duration>")]
    after: Option<String>,
    /// An alert is sent again at this interval, until it is acknowledged or resolved. By default never.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    repeat: Option<String>,
    /// Whether a webhook, an MQTT topic or e-mail gets corrections of past values too. By default only those of a
    /// window that has a `lateness`.
    corrections: Option<bool>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    mongodb: Option<MongoDb>,
    elasticsearch: Option<Elasticsearch>,
    postgresql: Option<PostgreSql>,
    influxdb: Option<InfluxDb>,
    webhook: Option<Webhook>,
    mqtt: Option<Mqtt>,
    email: Option<Email>,
    alertmanager: Option<Alertmanager>,
    heartbeat: Option<Heartbeat>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&INPUT_RULES)))]
struct Listed {
    /// All readings of an Ingestion's quantity, those of bad quality included.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// A resource's results, alerts or commands, as Kind/name. Of a SensorCheck, these are its trusted readings.
    #[schemars(with = "Option<schema::Origin>")]
    from: Option<String>,
    /// Every resource's alerts of this severity or more, and Swale's own health alerts.
    alerts: Option<Severity>,
    /// Every resource's dead letters.
    dead_letters: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub quantities: BTreeSet<Quantity>,
    pub sources: BTreeSet<ResourceId>,
    pub dead_letters: bool,
    #[serde(rename = "where")]
    pub filter: Filter,
    pub destination: Destination,
    /// It takes every alert of this severity or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerts: Option<Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alarms: Option<Alarms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrections: Option<bool>,
    /// Those of each Actuator among its sources, whose overrides it takes too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, Devices>,
    /// The indexes of the inputs that it reads from their beginning, to know what is firing and what is silenced.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    whole_inputs: BTreeSet<usize>,
    /// Its stage's, which are filled in for the store.
    #[serde(skip)]
    pub inventories: crate::Inventories,
}

/// For a Sink that sends alerts as messages, and so keeps track of what is firing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alarms {
    pub after: Duration,
    pub repeat: Option<Duration>,
    /// Every resource whose alerts it may get. One that has been deleted never resolves its own.
    pub sources: BTreeSet<String>,
    /// Of those that are rules. An edit that raises one raises that of its firing alerts too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub severities: BTreeMap<String, Severity>,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let listed = self.inputs.as_deref().unwrap_or_default();
        problems.require(listed.is_empty() == self.heartbeat.is_some(), "spec.inputs", NEEDS_INPUTS);
        problems.at_most("spec.inputs", listed.len(), MAX_INPUTS);
        let mut parameters = Parameters {
            inventories: crate::Inventories::default(),
            quantities: BTreeSet::new(),
            sources: BTreeSet::new(),
            dead_letters: false,
            filter: self.filter.clone().unwrap_or_default(),
            destination: self.destination(problems)?,
            alerts: listed.iter().filter_map(|one| one.alerts).min(),
            alarms: None,
            corrections: self.corrections,
            devices: BTreeMap::new(),
            whole_inputs: BTreeSet::new(),
        };
        let may_choose = matches!(
            parameters.destination,
            Destination::Webhook { .. } | Destination::Email { .. } | Destination::Mqtt { .. }
        );
        problems.require(may_choose || self.corrections.is_none(), "spec", FOR_VALUES);
        let mut inputs: Vec<_> = (0..)
            .zip(listed)
            .filter_map(|(nth, one)| parameters.add(&format!("spec.inputs[{nth}]"), one, upstreams, problems))
            .collect();
        if self.heartbeat.is_some() {
            inputs = heartbeat_inputs(upstreams, problems);
        }
        parameters.alarms = self.alarms(&parameters, upstreams, problems);
        let can_be_silenced = parameters.destination.notifies() && parameters.takes_alerts();
        inputs.extend(can_be_silenced.then(|| upstreams.shared_input(topics::ACKNOWLEDGEMENTS)));
        inputs.extend(parameters.takes_health().then(|| upstreams.shared_input(topics::HEALTH_ALERTS)));
        // The topics of no one stage last, since they have no place in a drawing of the pipeline.
        inputs.sort_by_key(|input| (input.upstream.is_none(), input.topic.clone()));
        inputs.dedup_by(|one, other| one.topic == other.topic);
        let is_whole = |input: &Input| {
            let has_alerts = [topics::ALERTS, topics::HEALTH_ALERTS]
                .iter()
                .any(|topic| *input == upstreams.shared_input(topic))
                || input.upstream.as_ref().is_some_and(|up| up.id.kind.is_rule());
            *input == upstreams.shared_input(topics::ACKNOWLEDGEMENTS)
                || has_alerts && parameters.alarms.is_some()
        };
        parameters.whole_inputs = (0..inputs.len()).filter(|nth| is_whole(&inputs[*nth])).collect();
        let Alarms { after, repeat, .. } = parameters.alarms.clone().unwrap_or_default();
        let id = [
            (
                "inputs",
                json!([parameters.quantities, parameters.sources, parameters.dead_letters]),
                Value::Null,
            ),
            ("where", json!(parameters.filter), json!({})),
            ("destination", json!(parameters.destination), Value::Null),
            ("alerts", json!(parameters.alerts), Value::Null),
            ("after", json!(after.millis()), json!(0)),
            ("repeat", json!(repeat), Value::Null),
            ("corrections", json!(self.corrections), Value::Null),
        ];
        let has_last_will = matches!(parameters.destination, Destination::HomeAssistant { .. });
        Some(Draft {
            microservice_id: MicroserviceId::new(
                format!("sink_{}", parameters.destination.facts().word),
                &id,
            ),
            parameters: super::Parameters::Sink(parameters),
            inputs,
            routes: vec![vec![topics::HEALTH_ALERTS.into()]],
            gives_notices: false,
            // A silence, and a message about many alerts, span the partitions.
            single_task: can_be_silenced || self.heartbeat.is_some() || has_last_will,
            identity: Identity::Name,
        })
    }
}

/// The readings, and the output of each stage that nothing but Sinks reads.
fn heartbeat_inputs(upstreams: &Upstreams<'_>, problems: &mut Problems) -> Vec<Input> {
    let stages = || upstreams.running().filter(|stage| stage.id.kind != Kind::Sink);
    let is_read = |stage: &Stage| {
        stages()
            .flat_map(|reader| &reader.inputs)
            .flat_map(|input| &input.upstream)
            .any(|up| up.id == stage.id)
    };
    let watched = stages().filter(|stage| stage.id.kind == Kind::Ingestion || !is_read(stage));
    let inputs: Vec<_> =
        watched.map(|stage| stage.as_input(&stage.routes[stage.routes.len() - 1][0])).collect();
    if inputs.is_empty() {
        let field = "spec.heartbeat";
        match upstreams.of_kind(Kind::Ingestion).find_map(|ingestion| upstreams.root_cause(&ingestion.id)) {
            Some(root) => problems.add_waiting(Cause::QuantityMissing, field, root),
            None => problems.add(
                Cause::QuantityMissing,
                field,
                "there are no readings to watch; apply an Ingestion",
            ),
        }
    }
    inputs
}

impl Spec {
    fn destination(&self, problems: &mut Problems) -> Option<Destination> {
        let given = [
            self.mongodb.as_ref().map(|given| given.check(problems)),
            self.elasticsearch.as_ref().map(|given| given.check(problems)),
            self.postgresql.as_ref().map(|given| given.check(problems)),
            self.influxdb.as_ref().map(|given| given.check(problems)),
            self.webhook.as_ref().map(|given| given.check(problems)),
            self.mqtt.as_ref().map(|given| given.check(problems)),
            self.email.as_ref().map(|given| given.check(problems)),
            self.alertmanager.as_ref().map(|given| given.check(problems)),
            self.heartbeat.as_ref().map(|given| given.check(problems)),
        ];
        let one = <[Destination; 1]>::try_from(Vec::from_iter(given.into_iter().flatten()));
        problems.check("spec", one.map(|[destination]| destination).map_err(|_| ONE_DESTINATION.into()))
    }

    /// None for a Sink that sends no alerts as messages.
    fn alarms(
        &self,
        parameters: &Parameters,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Alarms> {
        let after = problems.duration("spec.after", &self.after, Duration::ZERO);
        let repeat = self
            .repeat
            .as_ref()
            .and_then(|text| problems.check("spec.repeat", Duration::whole_seconds(text)));
        let is_timed = after > Duration::ZERO || self.repeat.is_some();
        let sends_messages = parameters.destination.notifies() && self.heartbeat.is_none();
        problems.require(
            sends_messages || self.after.is_none() && self.repeat.is_none(),
            "spec",
            FOR_MESSAGES,
        );
        let advice = "`after` and `repeat` are for alerts; add a rule, or `alerts`";
        problems.require(!is_timed || !sends_messages || parameters.takes_alerts(), "spec.inputs", advice);
        let has_others = parameters.dead_letters
            || !parameters.quantities.is_empty()
            || parameters.sources.iter().any(|id| !id.kind.is_rule());
        problems.require(
            self.alertmanager.is_none() || !has_others,
            "spec.inputs",
            "Alertmanager takes alerts alone; name rules, or `alerts`",
        );
        let is_home_assistant = matches!(parameters.destination, Destination::HomeAssistant { .. });
        problems.require(
            !is_home_assistant || !parameters.dead_letters,
            "spec.inputs",
            "Home Assistant takes no dead letters",
        );
        // The plan offers each Ingestion a HealthCheck, and drops it if it has nothing to watch.
        let is_health_check = |id: &ResourceId| id.kind == Kind::HealthCheck && upstreams.stage(id).is_some();
        let is_source = |id: &&ResourceId| {
            parameters.sources.contains(id)
                || parameters.alerts.is_some() && (id.kind.is_rule() || id.kind.has_side_alerts())
                || parameters.takes_health()
                    && (matches!(id.kind, Kind::Sink | Kind::Report) || is_health_check(id))
        };
        let sources = upstreams.ids().filter(is_source).map(ResourceId::to_string).collect();
        let severity =
            |stage: &Stage| Some((stage.id.to_string(), stage.parameters.computation().severity()?));
        let severities =
            upstreams.running().filter(|stage| is_source(&&stage.id)).filter_map(severity).collect();
        (sends_messages && parameters.takes_alerts()).then_some(Alarms { after, repeat, sources, severities })
    }
}

impl Parameters {
    pub fn takes_alerts(&self) -> bool {
        self.alerts.is_some() || self.sources.iter().any(|id| id.kind.is_rule())
    }

    fn takes_health(&self) -> bool {
        self.alerts.is_some() || self.takes_alerts() && self.destination.takes_health_of_rules()
    }

    fn add(
        &mut self,
        at: &str,
        listed: &Listed,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Input> {
        let stage =
            match (&listed.quantity, &listed.from, listed.alerts, listed.dead_letters.unwrap_or(false)) {
                (Some(name), None, None, false) => {
                    let field = format!("{at}.quantity");
                    self.quantities.insert(problems.check(&field, name.parse())?);
                    let ingestions = upstreams.running().filter(|stage| stage.id.kind == Kind::Ingestion);
                    let mut givers = ingestions.filter(|stage| {
                        stage.parameters.computation().claimed_quantities().contains(&**name)
                    });
                    let giver = givers.next();
                    if giver.is_none() {
                        upstreams.lack_quantity(Kind::Ingestion, name, &field, problems);
                    }
                    giver?
                }
                (None, Some(id), None, false) => {
                    let field = format!("{at}.from");
                    let id: ResourceId = problems.check(&field, id.parse())?;
                    if !id.kind.signs_its_events() {
                        return problems.check(
                            field,
                            Err(format!("{id} gives no results, alerts or commands; use `quantity`")),
                        );
                    }
                    self.sources.insert(id.clone());
                    upstreams.source(&id, &field, problems)?
                }
                (None, None, Some(_), false) => return Some(upstreams.shared_input(topics::ALERTS)),
                (None, None, None, true) => {
                    self.dead_letters = true;
                    return Some(upstreams.shared_input(topics::DEAD_LETTERS));
                }
                _ => return problems.check(at, Err(ONE_SOURCE.into())),
            };
        if let super::Parameters::Actuator(given) = &stage.parameters {
            self.devices.insert(stage.id.to_string(), given.devices());
        }
        // The topic of all alerts has the rule's too.
        (self.alerts.is_none() || !stage.id.kind.is_rule()).then(|| stage.as_input(&stage.routes[0][0]))
    }
}

impl super::Computation for Parameters {
    fn summarize(&self, _: &Stage, summary: &mut crate::ResourceSummary) {
        summary.reads.extend(self.sources.iter().map(ResourceId::to_string));
        summary.archive = matches!(self.destination, Destination::MongoDb { .. }).then(|| self.clone());
        let channel = match self.destination {
            Destination::Email { .. } | Destination::Alertmanager { .. } => crate::Channel::Alarm,
            Destination::Webhook { .. } => crate::Channel::Webhook,
            Destination::Mqtt { .. } | Destination::HomeAssistant { .. } => crate::Channel::Mqtt,
            Destination::Heartbeat { .. } => crate::Channel::Heartbeat,
            _ => return,
        };
        summary.notifier =
            Some(crate::Notifier { channel, alerts: self.alerts, filter: self.filter.clone() });
    }

    fn warnings(&self) -> Vec<String> {
        let is_for_people =
            matches!(self.destination, Destination::Email { .. } | Destination::Webhook { .. });
        let checks = self
            .sources
            .iter()
            .filter(|id| is_for_people && id.kind.has_side_alerts() && id.kind.gives_results());
        let warn =
            |id| format!("`from: {id}` sends each trusted reading; for its alerts, use `alerts: Warning`");
        checks.map(warn).collect()
    }

    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn history(&self, input: usize) -> i64 {
        if self.whole_inputs.contains(&input) { i64::MAX } else { 0 }
    }

    fn describe(&self) -> String {
        if let Destination::Heartbeat { every, .. } = self.destination {
            return format!(
                "Calls a watchdog every {every}, while readings are being processed to the end{}.",
                self.filter.describe()
            );
        }
        let named = self
            .quantities
            .iter()
            .map(Quantity::to_string)
            .chain(self.sources.iter().map(ResourceId::to_string));
        let alerts = self.alerts.map(|severity| format!("the alerts of {severity:?} or more"));
        let inputs =
            in_words(named.chain(alerts).chain(self.dead_letters.then(|| "the dead letters".into())));
        let Alarms { after, repeat, .. } = self.alarms.clone().unwrap_or_default();
        let after =
            (after > Duration::ZERO).then(|| format!(", once an alert has fired unacknowledged for {after}"));
        let timing: String =
            after.into_iter().chain(repeat.map(|repeat| format!(", and again every {repeat}"))).collect();
        format!("Writes {inputs} to {}{}{timing}.", self.destination.facts().place, self.filter.describe())
    }
}
