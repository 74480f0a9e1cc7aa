//! The health alerts `Site`: a stage has failed or is behind, an edit is held back, or the disk is nearly full.
//!
//! Whoever runs the site gathers the [`SiteFacts`], and writes the alerts that [`SiteAlerts`] makes of them. Each trouble has
//! an alert of its own, so that acknowledging one hides no other.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use swale_events::{Alert, AlertState, Name, Timestamp};

use crate::{Kind, ResourceId, ResourceSummary};

const MINUTE: i64 = 60_000;
/// How far a stage may be behind, and how long it may take to start.
const MAX_DELAY: i64 = 5 * MINUTE;
/// A trouble that passes sooner tells nobody, as when a typing error is mended, or resources are applied one by one.
const FIRES_AFTER: i64 = MINUTE;
/// A trouble that comes back sooner is the same trouble.
const RESOLVES_AFTER: i64 = 10_000;
const DISK: &str = "disk";
const MIB: u64 = 1 << 20;

/// How a site is doing. A placement leaves out what it doesn't have.
#[derive(Clone, Debug, Default)]
pub struct SiteFacts {
    /// Each with its condition.
    pub resources: Vec<ResourceSummary>,
    /// The resources that run their last good spec. Their conditions say what is wrong with the present one.
    pub held_back: BTreeSet<String>,
    /// By resource, how many milliseconds it is behind.
    pub delays: BTreeMap<String, i64>,
    /// Why none of an edit has taken effect, as a sentence.
    pub bad_edit: Option<String>,
    pub disk_space: Option<DiskSpace>,
    /// Why nothing can be stored.
    pub disk_failure: Option<String>,
}

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct DiskSpace {
    pub available: u64,
    pub total: u64,
}

impl DiskSpace {
    /// With less than this available, the disk is nearly full.
    pub fn reserve(self) -> u64 {
        (self.total / 20).clamp(32 * MIB, 1_024 * MIB)
    }
}

struct Trouble {
    /// What is in trouble. It is the alert's `name`.
    name: Name,
    message: String,
    affects: Vec<String>,
    fires_after: i64,
}

/// What a resource's condition means for its work.
#[derive(PartialEq)]
enum Standing {
    Working,
    Suspended,
    Starting,
    Failed,
}

impl SiteFacts {
    fn standing(&self, resource: &ResourceSummary) -> Standing {
        match resource.reason.as_str() {
            _ if resource.ready || self.held_back.contains(&resource.id) => Standing::Working,
            "Suspended" | "SourceSuspended" => Standing::Suspended,
            // A Sink is not ready while its store is away, and says so itself, with the alert `Undelivered`.
            "StoreUnavailable" => Standing::Working,
            "RollingOut" if kind(resource) == Some(Kind::Sink) => Standing::Working,
            "RollingOut" | "CatchingUp" | "Unschedulable" | "KafkaUnreachable" => Standing::Starting,
            _ => Standing::Failed,
        }
    }

    fn is_behind(&self, resource: &ResourceSummary) -> bool {
        self.delays.get(&resource.id).is_some_and(|delay| *delay >= MAX_DELAY)
    }

    /// The resources that read one, directly or through others.
    fn downstream<'a>(&'a self, id: &'a str) -> BTreeSet<&'a str> {
        let mut found = BTreeSet::new();
        let mut sources = vec![id];
        while let Some(source) = sources.pop() {
            let readers = self
                .resources
                .iter()
                .filter(|resource| resource.reads.contains(source) || resource.waits_for() == Some(source));
            sources.extend(readers.map(|reader| reader.id.as_str()).filter(|reader| found.insert(*reader)));
        }
        found
    }

    /// The rules and Actuators that a resource's trouble touches, or without one all of them.
    fn affected_by(&self, troubled: Option<&ResourceSummary>) -> Vec<String> {
        let touched = troubled.map(|troubled| {
            let sources = troubled.reads.iter().map(String::as_str);
            match kind(troubled) {
                // Nobody reads these two. They serve the rules whose alerts they send, or whose sensors they watch.
                Some(Kind::Sink) => sources.collect(),
                Some(Kind::HealthCheck) => sources.flat_map(|ingestion| self.downstream(ingestion)).collect(),
                _ => &self.downstream(&troubled.id) | &BTreeSet::from([troubled.id.as_str()]),
            }
        });
        let is_affected = |resource: &&ResourceSummary| {
            kind(resource).is_some_and(|kind| kind.is_rule() || kind.has_side_alerts())
                && touched.as_ref().is_none_or(|touched: &BTreeSet<_>| touched.contains(resource.id.as_str()))
        };
        self.resources.iter().filter(is_affected).map(|resource| resource.id.clone()).collect()
    }

    fn troubles(&self, is_disk_firing: bool) -> Vec<Trouble> {
        let trouble = |name: &str, troubled: Option<&ResourceSummary>, message: String| Trouble {
            name: name.into(),
            message,
            affects: self.affected_by(troubled),
            fires_after: FIRES_AFTER,
        };
        let mut troubles = Vec::new();
        troubles.extend(self.bad_edit.clone().map(|message| trouble("manifests", None, message)));
        troubles.extend(self.disk_trouble(is_disk_firing).map(|message| trouble(DISK, None, message)));

        // A stage that only waits for its source is no trouble of its own.
        let is_holding_up = |resource: &&ResourceSummary| {
            self.standing(resource) != Standing::Working || self.is_behind(resource)
        };
        let waiting: BTreeSet<_> = self
            .resources
            .iter()
            .filter(is_holding_up)
            .flat_map(|resource| self.downstream(&resource.id))
            .collect();
        for resource @ ResourceSummary { id, message, .. } in &self.resources {
            if self.held_back.contains(id) {
                let message = format!("An edit of {id} is held back: {message}");
                troubles.push(trouble(&format!("{id} edit"), Some(resource), message));
            }
            match self.standing(resource) {
                Standing::Failed if resource.waits_for().is_some() => {}
                Standing::Failed => {
                    troubles.push(trouble(id, Some(resource), format!("{id} has failed: {message}")))
                }
                _ if waiting.contains(id.as_str()) => {}
                Standing::Starting => {
                    let message = format!("{id} has not been ready for five minutes: {message}");
                    troubles.push(Trouble { fires_after: MAX_DELAY, ..trouble(id, Some(resource), message) });
                }
                Standing::Working if self.is_behind(resource) => {
                    let message = format!("{id} is {} minutes behind", self.delays[id] / MINUTE);
                    troubles.push(trouble(id, Some(resource), message));
                }
                Standing::Working | Standing::Suspended => {}
            }
        }
        troubles
    }

    fn disk_trouble(&self, is_firing: bool) -> Option<String> {
        if let Some(cause) = &self.disk_failure {
            return Some(format!("No reading is taken and no rule runs, because {cause}"));
        }
        let space = self.disk_space?;
        let (available, reserve) = (space.available, space.reserve());
        // The database's working files grow and shrink, which would otherwise resolve and fire it again and again.
        let needed = if is_firing { reserve + reserve / 2 } else { reserve };
        (available < needed).then(|| {
            format!(
                "The data folder's disk is nearly full, with {} MiB left; make room, or lower --keep-mib. Once it is full, no rule runs",
                available / MIB
            )
        })
    }
}

fn kind(resource: &ResourceSummary) -> Option<Kind> {
    resource.id.parse::<ResourceId>().ok().map(|id| id.kind)
}

/// Each map is by the trouble's name.
#[derive(Default)]
pub struct SiteAlerts {
    firing: BTreeMap<Name, Alert>,
    /// Since when each trouble that has no alert has lasted, and since when each that has one has been gone.
    changing: BTreeMap<Name, Timestamp>,
    unsent: Vec<Alert>,
}

impl SiteAlerts {
    /// Takes note of a health alert that an earlier process wrote, so that it is neither repeated nor left firing.
    pub fn recall(&mut self, alert: Alert) {
        match alert.state {
            _ if alert.source != Alert::SITE => None,
            AlertState::Firing => self.firing.insert(alert.name.clone(), alert),
            AlertState::Resolved | AlertState::Occurred => self.firing.remove(&alert.name),
        };
    }

    pub fn firing(&self) -> impl Iterator<Item = &Alert> {
        self.firing.values()
    }

    pub fn update(&mut self, facts: &SiteFacts, now: Timestamp) {
        let troubles = facts.troubles(self.firing.contains_key(DISK));
        let is_present = |name: &Name| troubles.iter().any(|trouble| trouble.name == *name);
        self.changing
            .retain(|name, since| *since <= now && is_present(name) != self.firing.contains_key(name));

        let is_over = |name: &Name, _: &mut Alert| {
            !is_present(name) && now - *self.changing.entry(name.clone()).or_insert(now) >= RESOLVES_AFTER
        };
        for (name, firing) in Vec::from_iter(self.firing.extract_if(.., is_over)) {
            self.changing.remove(&name);
            self.unsent.push(Alert {
                state: AlertState::Resolved,
                message: format!("This is over: {}", firing.message),
                value: seconds(now - firing.since),
                timestamp: now,
                ..firing
            });
        }
        for trouble in troubles {
            if self.firing.contains_key(&trouble.name) {
                continue;
            }
            let since = *self.changing.entry(trouble.name.clone()).or_insert(now);
            if now - since >= trouble.fires_after {
                self.changing.remove(&trouble.name);
                let alert = trouble.into_alert(since, now);
                self.firing.insert(alert.name.clone(), alert.clone());
                self.unsent.push(alert);
            }
        }
    }

    /// The alerts to be written, as received `now`. They stay until [`mark_sent`](Self::mark_sent), so that a trouble with the
    /// log itself is told once the log is back.
    pub fn unsent(&self, now: Timestamp) -> Vec<Alert> {
        self.unsent.iter().map(|alert| Alert { received_at: now, ..alert.clone() }).collect()
    }

    pub fn mark_sent(&mut self) {
        self.unsent.clear();
    }
}

fn seconds(millis: i64) -> f64 {
    millis as f64 / 1e3
}

impl Trouble {
    fn into_alert(self, since: Timestamp, now: Timestamp) -> Alert {
        let hash = Sha256::digest(format!("{} {} {}", Alert::SITE, self.name, since.0));
        Alert {
            id: hex::encode(&hash[..10]).into(),
            source: Alert::SITE.into(),
            microservice_id: "health_site".into(),
            state: AlertState::Firing,
            severity: "Warning".into(),
            name: self.name,
            value: seconds(now - since),
            unit: Some("s".into()),
            node_id: None,
            node_group_id: None,
            message: self.message,
            expected: None,
            score: None,
            peak: None,
            check: Some("Site".into()),
            affects: self.affects,
            past: false,
            since,
            timestamp: now,
            received_at: now,
        }
    }
}
