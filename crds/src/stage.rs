use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use swale_events::{Timestamp, topics};

use crate::window::Shape;
use crate::{Inventories, Kind, Lineage, MicroserviceId, Parameters, ResourceId, StartFrom, Topic, windowed};

pub(crate) const FORMAT_VERSION: u32 = 1;

/// All that an engine needs to run one resource. As JSON, it is the file that the engine's pods are given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub(crate) version: u32,
    pub id: ResourceId,
    pub microservice_id: MicroserviceId,
    pub parameters: Parameters,
    pub inputs: Vec<Input>,
    /// The topics that each sort of output goes to, the stage's own first. A Splitter has a route a quantity,
    /// and a Sink only that of its health alerts.
    pub routes: Vec<Vec<Topic>>,
    pub notice_topic: Option<Topic>,
    pub dead_letter_topic: Topic,
    /// The consumer group.
    pub group: String,
    pub state_topic: Topic,
    /// One task reads every partition, and writes to partition 0.
    pub single_task: bool,
    pub identity: Identity,
    pub start_from: StartFrom,
    /// When the computation began. The plan has no clock, so the operator fills this in; without it a stage
    /// starts from the earliest event.
    pub start_time: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// When it last moved into or out of a pool. The operator fills this in too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub move_time: Option<Timestamp>,
    /// When the site's first resource started. It is filled in with the start times. No reading was received earlier,
    /// so retention has taken none from before then, but for imports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site_start: Option<Timestamp>,
    /// For a window or a Formula whose history is to be computed again, as after an edit: the timestamp from which.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_from: Option<Timestamp>,
    /// Of a running total or a Formula.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Lineage>,
    /// For a Sink that notifies: the resources that compute their pasts. They are filled in with the start times.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pasts: Vec<Past>,
    #[serde(default, skip_serializing_if = "Inventories::is_empty")]
    pub inventories: Inventories,
}

/// What a resource with `startFrom: Earliest` writes for the receive times before `end`. It pages nobody.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub source: Upstream,
    pub end: Timestamp,
}

/// Call it once all of a site's stages have their start times.
pub(crate) fn tell_sinks_of_pasts<'a>(stages: impl Iterator<Item = &'a mut Stage>) {
    let (sinks, others): (Vec<_>, Vec<_>) = stages.partition(|stage| stage.id.kind == Kind::Sink);
    let past_of = |stage: &&mut Stage| {
        let end = stage.start_time.filter(|_| stage.computes_its_past())?;
        Some(Past { source: stage.as_upstream()?, end })
    };
    let mut pasts: Vec<_> = others.iter().filter_map(past_of).collect();
    pasts.sort_by(|one, other| one.source.id.cmp(&other.source.id));
    for sink in sinks {
        if sink.parameters.sink().is_some_and(|sink| sink.destination.notifies()) {
            sink.pasts.clone_from(&pasts);
        }
    }
}

/// What a stage's position and state belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    /// To its parameters and start time: an edit, a revert or a re-creation is a new computation.
    Parameters,
    /// To the resource's name: an edit carries on.
    Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub topic: Topic,
    /// The stage that writes it; none for the gateway's topic.
    pub upstream: Option<Upstream>,
}

/// Where a stage says how far it has got: in the metadata of `group`'s offsets on `topic`, its first input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    pub id: ResourceId,
    pub group: String,
    pub topic: Topic,
}

/// Why an engine can't use its configuration.
#[derive(Debug, thiserror::Error)]
pub enum InvalidStage {
    #[error("not an engine's configuration: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(
        "the configuration has format {0}, and this program knows up to {FORMAT_VERSION}; run a newer one"
    )]
    Newer(u32),
}

pub(crate) fn check_version(json: &str) -> Result<(), InvalidStage> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_str::<Versioned>(json)?.version {
        ..=FORMAT_VERSION => Ok(()),
        newer => Err(InvalidStage::Newer(newer)),
    }
}

impl Stage {
    pub fn from_json(json: &str) -> Result<Self, InvalidStage> {
        check_version(json)?;
        Ok(serde_json::from_str(json)?)
    }

    /// Whether it keeps the start time of its resource's earlier computation, which had this ID and these inputs.
    ///
    /// A stage whose identity is its name keeps its position and state either way. Its new start time only says where an
    /// input that it has gained begins, which would otherwise be read from the resource's creation.
    pub fn carries_on<'a>(&self, microservice_id: &str, inputs: impl Iterator<Item = &'a str>) -> bool {
        (*self.microservice_id == *microservice_id || self.identity == Identity::Name)
            && inputs.into_iter().collect::<Vec<_>>()
                == Vec::from_iter(self.inputs.iter().map(|input| input.topic.as_str()))
    }

    /// Whether it writes for the times before its start. An Actuator never does, as such a command could reach a device.
    /// Nor does a Controller, whose integral would add up errors that no device has answered.
    pub fn computes_its_past(&self) -> bool {
        self.start_from == StartFrom::Earliest && ![Kind::Actuator, Kind::Controller].contains(&self.id.kind)
    }

    pub fn windowed(&self) -> Option<&windowed::Parameters> {
        match &self.parameters {
            Parameters::WindowedAverage(given) | Parameters::WindowedStatistic(given) => Some(given),
            _ => None,
        }
    }

    /// Whether it can compute its results afterwards. Those that go out at each reading say what was known at the time.
    pub fn can_compute_history(&self) -> bool {
        self.takes_all_corrections() && !self.windowed().is_some_and(windowed::Parameters::is_at_each_reading)
    }

    /// Whether it would take its sources' histories, which come as corrections.
    pub(crate) fn takes_all_corrections(&self) -> bool {
        self.windowed().map_or(self.id.kind == Kind::Formula, |given| {
            given.takes_corrections() && given.window.lateness.is_none()
        })
    }

    pub fn is_running_total(&self) -> bool {
        self.windowed().is_some_and(|given| given.window.since().is_some())
    }

    /// Of a running total: when the season that holds `time` began, or its only one begins.
    pub fn season_start(&self, time: Timestamp) -> Option<Timestamp> {
        let Shape::Days { time_zone, starts_at, since: Some(since), .. } = &self.windowed()?.window.shape
        else {
            return None;
        };
        let zone = TimeZone::get(time_zone).ok()?;
        let start_in = |year| {
            let day = Date::new(year, since.month, since.day).ok()?;
            Some(Timestamp::from(zone.to_timestamp(day.to_datetime(*starts_at)).ok()?))
        };
        if let Some(year) = since.year {
            return start_in(year);
        }
        let year = zone.to_datetime(time.civil()?).year();
        start_in(year).filter(|start| *start <= time).or_else(|| start_in(year - 1))
    }

    /// Changes with any part of it.
    pub fn revision(&self) -> String {
        let rest = Self { inventories: Inventories::default(), ..self.clone() };
        let text = serde_json::json!(rest).to_string() + self.inventories.digest();
        hex::encode(&Sha256::digest(text)[..5])
    }

    /// Of two engines that are given the same resource, the one with the later epoch runs it.
    pub fn epoch(&self) -> Option<Timestamp> {
        self.start_time.max(self.move_time)
    }

    pub fn topic_prefix(&self) -> &str {
        self.dead_letter_topic.strip_suffix(topics::DEAD_LETTERS).unwrap_or_default()
    }

    pub fn input_topics(&self) -> Vec<&Topic> {
        self.inputs.iter().map(|input| &input.topic).collect()
    }

    /// Every topic that it writes events to, its own first.
    pub fn output_topics(&self) -> Vec<&Topic> {
        self.routes.iter().flatten().chain(&self.notice_topic).chain([&self.dead_letter_topic]).collect()
    }

    /// Its own topic for each sort of output, but for a Threshold's outcomes of its condition.
    pub fn main_topics(&self) -> impl Iterator<Item = &Topic> {
        let is_main = |(nth, route): &(usize, &Vec<Topic>)| {
            *nth == 0 || self.id.kind == Kind::Splitter || route.len() > 1
        };
        let routes = self.routes.iter().filter(|_| !matches!(self.id.kind, Kind::Sink | Kind::Report));
        routes.enumerate().filter(is_main).map(|(_, route)| &route[0])
    }

    /// What stands for a topic in the events that a Sink hands on. No topic can have this name.
    pub fn outlet(&self) -> Option<Topic> {
        self.parameters.sink().map(|_| Topic::new("", &self.id.to_string()))
    }

    /// The task's, not the pod's, so that whoever takes a task over fences whoever had it.
    pub fn transactional_id(&self, task: i32) -> String {
        format!("{}{task}", self.transactional_id_prefix())
    }

    pub fn transactional_id_prefix(&self) -> String {
        format!("{}_task_", self.group)
    }

    /// What it computes, in a plain sentence.
    pub fn describe(&self) -> String {
        self.parameters.computation().describe()
    }

    /// How another stage reads `topic`, which this one writes.
    pub(crate) fn as_input(&self, topic: &Topic) -> Input {
        Input { topic: topic.clone(), upstream: self.as_upstream() }
    }

    fn as_upstream(&self) -> Option<Upstream> {
        let topic = self.inputs.first()?.topic.clone();
        Some(Upstream { id: self.id.clone(), group: self.group.clone(), topic })
    }
}
