//! A run's resources, and what the operator makes of their edits and moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_crds::{API_VERSION, PoolPlan, Resource, Stage};
use swale_events::Timestamp;
use swale_log::simulated::Model;

pub(crate) const INGESTION: &str = "Ingestion/site";
pub(crate) const SPLITTER: &str = "Splitter/site";
pub(crate) const RULE: &str = "Threshold/hot";
pub(crate) const ACTUATOR: &str = "Actuator/fan";
pub(crate) const ALARMS: &str = "Sink/alarms";
pub(crate) const HISTORY: &str = "Sink/history";
/// Each edit starts it afresh. No stage reads it.
pub(crate) const OVERALL: &str = "WindowedAverage/overall";
/// Each edit moves its keys to other tasks.
pub(crate) const REGROUPED: &str = "Threshold/regrouped";
/// Each edit of these two has its history computed again. No stage reads them.
pub(crate) const SUM: &str = "WindowedStatistic/sum";
pub(crate) const GAP: &str = "Formula/gap";
pub(crate) const POOLS: [&str; 2] = ["p", "q"];

/// The Actuator's limits, in milliseconds.
pub(crate) const TTL: i64 = 6_000;
pub(crate) const MAX_ON: i64 = 12_000;
pub(crate) const SILENCE: i64 = 8_000;

/// Each resource's ID, its spec, and the words that an edit puts in place of each other for `EDIT`. Apart from those of
/// [`OVERALL`], [`REGROUPED`], [`SUM`] and [`GAP`], an edit changes no output.
type Manifest = (&'static str, &'static str, &'static [&'static str]);

const ALWAYS: [Manifest; 5] = [
    (INGESTION, "{quantities: [{name: t}, {name: u}], maxClockSkew: EDIT}", &["3m", "4m"]),
    (SPLITTER, "quantities: EDIT", &["[t]", "[t, u]"]),
    (RULE, "{quantity: t, above: 25}", &[]),
    (
        ACTUATOR,
        "{from: Threshold/hot, device: fan, onFiring: 'on', onResolved: 'off', minInterval: 1s, ttl: 6s, maxOn: 12s,
          onSilence: {after: 8s, command: 'off'}}",
        &[],
    ),
    (ALARMS, "{inputs: [{alerts: Warning}], webhook: {url: 'http://EDIT.example/'}}", &["one", "other"]),
];

/// A run has each of these groups, or hasn't.
const SOMETIMES: [&[Manifest]; 6] = [
    &[(
        HISTORY,
        "{inputs: [{quantity: t}], elasticsearch: {url: 'http://EDIT.example/'}}",
        &["one", "other"],
    )],
    &[(OVERALL, "{quantity: t, window: {size: EDIT, time: Ingestion, hop: 2s, grace: 1s}}", &["4s", "6s"])],
    &[(REGROUPED, "{quantity: t, above: 25, groupBy: EDIT}", &["Group", "All"])],
    &[
        ("WindowedAverage/by-group", "{quantity: t, groupBy: Group, window: {size: 4s, grace: 1s}}", &[]),
        ("WindowedStatistic/median", "{quantity: t, statistic: Median, window: {size: 4s, grace: 1s}}", &[]),
        (
            GAP,
            "{name: gap, inputs: {m: {from: WindowedStatistic/median}, a: {from: WindowedAverage/by-group}},
              expression: a EDIT m}",
            &["-", "+"],
        ),
    ],
    &[(
        SUM,
        "{quantity: t, statistic: Sum, of: value * EDIT, groupBy: Group, window: {size: 6s, hop: 3s, grace: 1s}}",
        &["2", "3"],
    )],
    &[("Pattern/silent", "{quantity: t, groupBy: Group, silentFor: 6s}", &[])],
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Setup {
    /// The chart's defaults: a lone broker that syncs every record.
    Bundled,
    /// A lone broker that a power cut takes the ends of topics from.
    Unsynced,
    /// Brokers with TLS, on which a task can mark only its own state.
    Secured,
    /// A data folder.
    Local,
}

/// Seeds take them in turn.
pub(crate) const SETUPS: [Setup; 4] = [Setup::Bundled, Setup::Unsynced, Setup::Secured, Setup::Local];

impl Setup {
    pub(crate) fn model(self, partitions: i32) -> Model {
        match self {
            Self::Local => Model::Local,
            _ => Model::Kafka { partitions, repairs_markers: self != Self::Secured },
        }
    }
}

fn versions((id, spec, words): &Manifest) -> Vec<Resource> {
    let (kind, name) = id.split_once('/').unwrap();
    let decode = |word: &&str| {
        let spec: Value = serde_yaml::from_str(&spec.replace("EDIT", word)).unwrap();
        let object =
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
        Resource::decode(&object).unwrap()
    };
    if words.is_empty() { vec![decode(&"")] } else { words.iter().map(decode).collect() }
}

pub(crate) struct Site {
    /// Each resource's versions, and the number of its edits.
    manifests: Vec<(Vec<Resource>, usize)>,
    pub(crate) stages: BTreeMap<String, Arc<Stage>>,
    /// The computations of [`OVERALL`] that edits have ended.
    pub(crate) ended: Vec<Arc<Stage>>,
}

impl Site {
    pub(crate) fn new(setup: Setup, now: Timestamp, random: &mut Rng) -> Self {
        let chosen = SOMETIMES.into_iter().filter(|_| random.bool()).flatten();
        let manifests = ALWAYS.iter().chain(chosen).map(|manifest| (versions(manifest), 0)).collect();
        let mut site = Self { manifests, stages: BTreeMap::new(), ended: Vec::new() };
        let places = match random.u8(..3) {
            _ if setup == Setup::Local => vec![Some(POOLS[0])],
            0 => vec![Some(POOLS[0])],
            1 => vec![None],
            _ => vec![None, Some(POOLS[0]), Some(POOLS[1])],
        };
        for mut stage in site.plan() {
            // Early enough that no wrong clock dates a reading before it.
            stage.start_time = Some(now - 3_600_000);
            stage.pool = random.choice(&places).unwrap().map(Into::into);
            site.stages.insert(stage.id.to_string(), Arc::new(stage));
        }
        site
    }

    fn plan(&self) -> Vec<Stage> {
        let resources =
            self.manifests.iter().map(|(versions, edits)| versions[edits % versions.len()].clone());
        let planned = swale_crds::plan(&Vec::from_iter(resources), "");
        planned.into_iter().map(|planned| planned.outcome.unwrap()).collect()
    }

    pub(crate) fn editable(&self) -> Vec<String> {
        let editable = self.manifests.iter().filter(|(versions, _)| versions.len() > 1);
        editable.map(|(versions, _)| versions[0].id.to_string()).collect()
    }

    pub(crate) fn edit(&mut self, id: &str, now: Timestamp) {
        let is_edited = |(versions, _): &&mut (Vec<Resource>, usize)| versions[0].id.to_string() == id;
        let (_, edits) = self.manifests.iter_mut().find(is_edited).unwrap();
        *edits += 1;
        for mut stage in self.plan() {
            let before = self.stages.get_mut(&stage.id.to_string()).unwrap();
            let inputs = before.inputs.iter().map(|input| input.topic.as_str());
            let carries_on = stage.carries_on(&before.microservice_id, inputs);
            stage.start_time = Some(swale_crds::start_time(before.start_time.zip(Some(carries_on)), now));
            stage.pool.clone_from(&before.pool);
            stage.move_time = before.move_time;
            stage.history_from = before.history_from;
            if stage.id.to_string() == id && [SUM, GAP].contains(&id) {
                stage.history_from = Some(Timestamp::EARLIEST_PLAUSIBLE);
            } else if !carries_on {
                assert_eq!(stage.id.to_string(), OVERALL);
                self.ended.push(before.clone());
            }
            if stage != **before {
                *before = Arc::new(stage);
            }
        }
    }

    pub(crate) fn move_to(&mut self, id: &str, pool: Option<&str>, now: Timestamp) {
        let stage = Arc::make_mut(self.stages.get_mut(id).unwrap());
        stage.move_time = stage.epoch().map(|before| before + 1).max(Some(now));
        stage.pool = pool.map(Into::into);
    }

    /// Each comes after those that it reads.
    pub(crate) fn members(&self, pool: &str) -> Vec<Stage> {
        let members = self.stages.values().filter(|stage| stage.pool.as_deref() == Some(pool));
        PoolPlan::new(pool, "", members.map(|stage| Stage::clone(stage)).collect()).stages
    }
}
