//! All that the console knows, and what each event changes in it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use swale_crds::{Gives, Inventories, PlanSummary, ResourceSummary};
use swale_events::{
    Alert, AlertSubject, ControllerInput, Measurement, Name, Reason, Rejection, ScheduleChange, Timestamp,
    topics,
};
use swale_log::Progress;

use crate::activity::Act;
use crate::cache::Cache;
use crate::head::{EventType, Head};
use crate::journal::Journal;
use crate::key::{Key, key_of};
use crate::nodes::{Distrust, Findings, Latest, Nodes};
use crate::problems::is_reason;
use crate::schedule_changes::ScheduleChanges;
use crate::series::{Point, Recent};
use crate::settings::Settings;
use crate::stream::Subscribers;
use crate::watches::Watches;

/// Of one key, the latest values of so many are kept.
const MAX_QUANTITIES: usize = 64;
const MAX_RESOURCES: usize = 256;

pub(crate) struct Memory {
    /// The resources of the plan.
    pub(crate) parts: Vec<ResourceSummary>,
    /// What each topic of interest holds. For results, the name is that of their resource.
    pub(crate) topics: HashMap<String, (EventType, Name)>,
    pub(crate) prefix: String,
    pub(crate) recent: Recent,
    /// The series of a log that keeps them. `recent` then stays empty.
    pub(crate) stored: Option<Arc<dyn swale_log::History>>,
    /// What the plan says is wrong with the site as a whole.
    pub(crate) problems: Vec<String>,
    /// By resource, for those that are not ready.
    pub(crate) unready: HashMap<String, Unready>,
    pub(crate) watches: Arc<Watches>,
    pub(crate) inventories: Inventories,
    pub(crate) nodes: Nodes,
    pub(crate) results: Nodes,
    pub(crate) journal: Journal,
    pub(crate) schedule_changes: ScheduleChanges,
    pub(crate) cache: Cache,
    pub(crate) subscribers: Subscribers,
    pub(crate) is_replay: bool,
    pub(crate) has_caught_up: bool,
    /// Why the log can't be read just now.
    pub(crate) trouble: Option<String>,
    /// By resource. It is looked up only while somebody asks.
    pub(crate) progress: HashMap<String, Progress>,
    pub(crate) asked_for_progress: Option<Instant>,
    last_reading: Timestamp,
    /// In a replay, by resource: the end of its last window, which may lie after the last reading.
    pub(crate) last_results: HashMap<Name, Timestamp>,
}

/// When the console first saw that a resource was not ready.
#[derive(Clone, Copy)]
pub(crate) struct Unready {
    pub(crate) since: Timestamp,
    /// Whether that was at the console's start.
    pub(crate) or_earlier: bool,
}

impl Memory {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            parts: Vec::new(),
            topics: HashMap::default(),
            prefix: String::new(),
            recent: Recent::new(settings),
            stored: None,
            problems: Vec::new(),
            unready: HashMap::default(),
            watches: Arc::default(),
            inventories: Inventories::default(),
            nodes: Nodes::of_readings(MAX_QUANTITIES),
            results: Nodes::new(MAX_RESOURCES),
            journal: Journal::default(),
            schedule_changes: ScheduleChanges::default(),
            cache: Cache::default(),
            subscribers: Subscribers::default(),
            is_replay: settings.is_replay,
            has_caught_up: false,
            trouble: None,
            progress: HashMap::default(),
            asked_for_progress: None,
            last_reading: Timestamp::default(),
            last_results: HashMap::default(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        if self.is_replay { self.last_reading } else { Timestamp::now() }
    }

    pub(crate) fn part(&self, id: &str) -> Option<&ResourceSummary> {
        self.parts.iter().find(|part| part.id == id)
    }

    /// `subject` is a quantity, or a resource's `Kind/name`.
    pub(crate) fn latest(&self, subject: &str, key: &Key) -> Option<Latest> {
        [&self.nodes, &self.results].iter().find_map(|all| all.latest(key, subject, self.now()))
    }

    /// Whether the ID is a resource's, or that of the site itself, which has health alerts.
    pub(crate) fn is_source(&self, id: &str) -> bool {
        id == Alert::SITE || self.part(id).is_some()
    }

    /// A resource that was deleted never resolves its alerts, so those are left out.
    pub(crate) fn firing_by_subject(&self) -> impl Iterator<Item = (&AlertSubject, &Alert)> {
        self.journal.firing.iter().filter(|(subject, _)| self.is_source(&subject.source))
    }

    pub(crate) fn firing(&self) -> impl Iterator<Item = &Alert> {
        self.firing_by_subject().map(|(_, alert)| alert)
    }

    pub(crate) fn findings(&self) -> Findings<'_> {
        let mut findings = Findings::default();
        for (subject, alert) in self.firing_by_subject() {
            let Alert { source, check: Some(check), message, since, .. } = alert else { continue };
            if subject.health.is_some() {
                if matches!(check.as_str(), "Silence" | "Clock") {
                    findings.alerts.insert(key_of(alert), alert);
                }
            } else if self.part(source).is_some_and(|part| part.gives == Some(Gives::Results)) {
                // A resource that gives results, and yet has alerts with a `check`, is checking the nodes that they name.
                let distrust = Distrust {
                    source: source.clone(),
                    check: check.clone(),
                    message: message.clone(),
                    since: *since,
                };
                findings.distrusts.entry(key_of(alert)).or_default().insert(alert.name.clone(), distrust);
            }
        }
        findings
    }

    pub(crate) fn adopt(&mut self, plan: PlanSummary) {
        let topics = self.topics_of(&plan.parts);
        let has_results = |part: &&ResourceSummary| part.gives == Some(Gives::Results);
        for before in self.parts.iter().filter(has_results) {
            match plan.parts.iter().filter(has_results).find(|part| part.id == before.id) {
                Some(part) if part.is_its_computation(&before.microservice_id) => continue,
                Some(_) => self.recent.retire(&before.id),
                None => self.recent.forget(&before.id),
            }
            self.results.forget(&before.id);
        }
        if !plan.parts.iter().any(is_stalled_ingestion) {
            for gone in quantities(&self.parts).difference(&quantities(&plan.parts)) {
                self.nodes.forget(gone);
            }
        }
        self.topics = topics;
        self.watches = Arc::new(Watches::new(&plan.parts));
        self.nodes.inventories = plan.inventories.clone();
        self.results.inventories = plan.inventories.clone();
        self.inventories = plan.inventories;
        self.problems = plan.problems;
        self.journal.problems.adopt(&plan.parts);
        self.parts = plan.parts;
        self.cache = Cache::default();
        self.note_unready();
    }

    fn note_unready(&mut self) {
        let new = Unready { since: self.now(), or_earlier: !self.has_caught_up };
        let ids = self.parts.iter().filter(|part| !part.ready).map(|part| &part.id);
        self.unready = ids.map(|id| (id.clone(), self.unready.get(id).copied().unwrap_or(new))).collect();
    }

    /// Forgets the recalled readings of quantities that the site no longer has, which would be silent for ever.
    pub(crate) fn forget_former_quantities(&mut self) {
        let known = quantities(&self.parts);
        if !known.is_empty() && !self.parts.iter().any(is_stalled_ingestion) {
            self.nodes.retain(|name| known.contains(name));
        }
    }

    fn topics_of(&self, parts: &[ResourceSummary]) -> HashMap<String, (EventType, Name)> {
        let shared = [
            (topics::MEASUREMENTS, EventType::Measurement),
            (topics::ALERTS, EventType::Alert),
            (topics::HEALTH_ALERTS, EventType::HealthAlert),
            (topics::COMMANDS, EventType::Command),
            (topics::REPORTS, EventType::Report),
            (topics::ACKNOWLEDGEMENTS, EventType::Acknowledgement),
            (topics::NOTICES, EventType::Notice),
            (topics::DEAD_LETTERS, EventType::DeadLetter),
            (topics::REJECTIONS, EventType::Rejection),
        ];
        let mut topics = HashMap::default();
        for (name, event_type) in shared {
            topics.insert([&self.prefix, name].concat(), (event_type, Name::default()));
        }
        if parts.iter().any(|part| part.schedule.is_some()) {
            let changes = [&self.prefix, topics::SCHEDULE_CHANGES].concat();
            topics.insert(changes, (EventType::ScheduleChange, Name::default()));
        }
        for part in parts.iter().filter(|part| part.gives == Some(Gives::Results)) {
            if let Some(topic) = part.outputs.first() {
                topics.insert(topic.clone(), (EventType::Result, Name::from(&part.id)));
            }
        }
        topics
    }

    pub(crate) fn on_event(&mut self, topic: &str, payload: &[u8]) {
        let Some((event_type, owner)) = self.topics.get(topic).cloned() else { return };
        let Some(head) = Head::read(payload) else { return };
        // What is dated far ahead of this came from a clock that has since been corrected, and would hide all that follows.
        let present = self.now().max(head.received_at);
        match (event_type, head.timestamp.zip(head.value), &head.name) {
            (EventType::Measurement, Some((time, value)), Some(quantity)) => {
                self.last_reading = self.last_reading.max(head.received_at);
                self.nodes.on_event(quantity, &head, 0, present);
                self.record(quantity, &head, Point::reading(time, value), present);
            }
            (EventType::Result, Some((time, value)), _) => {
                self.on_result(&owner, &head, Point::result(time, value, head.bounds), present);
                if owner.starts_with("Controller/") {
                    self.record_inputs(&owner, payload, present);
                }
            }
            (EventType::ScheduleChange, ..) => return self.on_schedule_change(payload),
            (EventType::Rejection, ..) => return self.on_rejection(&head, payload),
            _ => self.journal.on_event(event_type, &head, payload, present).unwrap_or_default(),
        }
        if let (EventType::Notice, Some(source), Some(window)) = (event_type, &head.source, head.window)
            && self
                .part(source)
                .is_some_and(|part| head.microservice_id.as_deref() == Some(&part.microservice_id))
        {
            self.record(source, &head, Point::gap(window.end), present);
        }
        if self.has_caught_up {
            let event_type = if event_type == EventType::HealthAlert { EventType::Alert } else { event_type };
            self.subscribers.tell(event_type, &head, payload);
        }
    }

    fn on_result(&mut self, resource: &Name, head: &Head, point: Point, present: Timestamp) {
        // A Formula's topic also has the results from before its edits.
        let is_former = (self.part(resource).zip(head.microservice_id.as_ref()))
            .is_some_and(|(part, id)| !part.is_its_computation(id));
        if is_former {
            self.cache.outdate(resource, point.time, head.is_correction());
            if self.stored.is_none() {
                self.recent.add(&Recent::former(resource), head, point, present);
            }
            return;
        }
        let interval = head.window.map_or(0, |window| window.end - window.start);
        self.results.on_event(resource, head, interval, present);
        if self.part(resource).is_some_and(|part| part.is_lasting) {
            self.results.keep_in_force(&head.key(), resource);
        }
        self.record(resource, head, point, present);
    }

    /// Keeps a Controller's value and set point as series of their own. The result's unit is the output's alone.
    fn record_inputs(&mut self, controller: &str, payload: &[u8], present: Timestamp) {
        let (Some(mut head), Ok(result)) = (Head::read(payload), Measurement::from_json(payload)) else {
            return;
        };
        head.unit = None;
        for input in ControllerInput::ALL {
            if let Some(value) = input.of(&result) {
                self.record(
                    &input.subject(controller),
                    &head,
                    Point::result(result.timestamp, value, None),
                    present,
                );
            }
        }
    }

    fn on_schedule_change(&mut self, payload: &[u8]) {
        let Ok(change) = serde_json::from_slice::<ScheduleChange>(payload) else { return };
        self.journal.activity.add(Act::of_change(&change));
        self.schedule_changes.add(change, self.now());
    }

    fn on_rejection(&mut self, head: &Head, payload: &[u8]) {
        let Ok(rejection) = serde_json::from_slice::<Rejection>(payload) else { return };
        if is_reason(&rejection.cause.reason, Reason::MissingValue) {
            for (name, time) in &rejection.names {
                self.nodes.on_missing_value(&head.key(), name, *time);
            }
        }
        self.journal.problems.add(rejection);
    }

    fn record(&mut self, subject: &Name, head: &Head, point: Point, present: Timestamp) {
        if self.is_replay && point.is_result {
            let last = self.last_results.entry(subject.clone()).or_insert(point.time);
            *last = point.time.max(*last);
        }
        self.cache.outdate(subject, point.time, head.is_correction());
        if self.stored.is_none() {
            self.recent.add(subject, head, point, present);
        }
    }
}

/// An Ingestion that can't run lists no quantities, though it may soon have them again.
fn is_stalled_ingestion(part: &ResourceSummary) -> bool {
    part.gives.is_none() && part.id.starts_with("Ingestion/")
}

/// The quantities that the Ingestions know.
fn quantities(parts: &[ResourceSummary]) -> BTreeSet<&str> {
    let ingestions = parts.iter().filter(|part| part.gives == Some(Gives::Measurements));
    ingestions.flat_map(|part| &part.quantities).map(String::as_str).collect()
}
