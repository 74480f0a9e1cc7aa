//! Each group of nodes, such as a house, with its climate, set points, devices and alerts.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use alphanumeric_sort::compare_str;
use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::ResourceSummary;
use swale_events::{Alert, Name, ScheduleChange, Silence};

use super::alerts::{by_severity, severity};
use super::device_states::{Device, devices};
use super::extract::{Limit, Query};
use super::failure::{Failure, blocking};
use super::schedules::{Scheduled, scheduled};
use crate::app_state::AppState;
use crate::key::Search;
use crate::memory::Memory;
use crate::nodes::{Climate, SensorCount, Spread};

const MAX_ALERTS: usize = 3;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GroupsQuery {
    /// Only this nodeGroupId.
    group: Option<Name>,
    /// Part of a nodeGroupId, in any letter case.
    #[serde(default)]
    search: Search,
    /// How many groups to skip.
    #[serde(default)]
    offset: usize,
    /// How many groups to give.
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Groups {
    /// How many match.
    total: usize,
    /// Of the whole site.
    sensors: SensorCount,
    /// Of the whole site.
    device_count: usize,
    /// How many of those are not as commanded, or in their fail-safe.
    troubled_devices: usize,
    /// In natural order. If there are more than `limit`, those in the worst trouble come first.
    groups: Vec<Group>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Group {
    node_group_id: Name,
    sensors: SensorCount,
    /// The quantities that rules watch come first.
    climate: Vec<Spread>,
    /// Its own Schedules' values, and those of the Schedules that have no groups.
    schedules: Vec<Scheduled>,
    /// The set point of each Controller that has a fixed one, and has given a result for this group.
    fixed_set_points: BTreeMap<String, f64>,
    devices: Vec<Device>,
    firing_count: usize,
    /// The three most severe.
    firing: Vec<Alert>,
    /// The silences of the whole group, in force or planned.
    silences: Vec<Silence>,
}

/// What is known of a group, before it is known whether the page has it.
#[derive(Default)]
struct Gathered<'a> {
    climate: Climate,
    devices: Vec<Device>,
    firing: Vec<&'a Alert>,
}

pub(super) async fn list(
    State(AppState { console, .. }): State<AppState>,
    Query(query): Query<GroupsQuery>,
) -> Result<Json<Groups>, Failure> {
    blocking(move || Json(query.answer(&console.memory()))).await
}

fn gather(memory: &Memory) -> BTreeMap<Name, Gathered<'_>> {
    let mut all = BTreeMap::<Name, Gathered>::new();
    for (group, climate) in memory.nodes.climates(memory.now(), &memory.findings()) {
        all.entry(group).or_default().climate = climate;
    }
    for device in devices(memory) {
        all.entry(device.node_group_id.clone()).or_default().devices.push(device);
    }
    for alert in memory.firing() {
        if let Some(group) = &alert.node_group_id {
            all.entry(group.clone()).or_default().firing.push(alert);
        }
    }
    let schedules = memory.parts.iter().filter_map(|part| part.schedule.as_ref());
    for group in schedules.flat_map(|schedule| schedule.defaults.keys()) {
        if group != ScheduleChange::NO_GROUP {
            all.entry(group.into()).or_default();
        }
    }
    all
}

impl GroupsQuery {
    fn answer(&self, memory: &Memory) -> Groups {
        let mut all = Vec::from_iter(gather(memory));
        let mut sensors = SensorCount::default();
        let (mut device_count, mut troubled_devices) = (0, 0);
        for (_, gathered) in &all {
            sensors.total += gathered.climate.sensors.total;
            sensors.well += gathered.climate.sensors.well;
            device_count += gathered.devices.len();
            troubled_devices += gathered.troubled_devices();
        }
        all.retain(|(name, _)| {
            self.group.as_ref().is_none_or(|wanted| wanted == name) && self.search.finds([name].into_iter())
        });
        all.sort_by(|(name, _), (other, _)| compare_str(name, other));
        let (total, Limit(limit)) = (all.len(), self.limit);
        if total > limit {
            all.sort_by_cached_key(|(_, gathered)| {
                let worst_alert = gathered.firing.iter().filter_map(|alert| severity(alert)).max();
                let SensorCount { total, well } = gathered.climate.sensors;
                Reverse((worst_alert, gathered.troubled_devices() > 0, well < total))
            });
        }
        let page = all.into_iter().skip(self.offset).take(limit);
        let groups = page.map(|(name, gathered)| Group::new(name, gathered, memory)).collect();
        Groups { total, sensors, device_count, troubled_devices, groups }
    }
}

impl Gathered<'_> {
    fn troubled_devices(&self) -> usize {
        self.devices.iter().filter(|device| device.state.is_trouble()).count()
    }
}

impl Group {
    fn new(name: Name, Gathered { climate, devices, firing }: Gathered, memory: &Memory) -> Self {
        let mut quantities = climate.quantities;
        let is_watched = |quantity: &Name| {
            let mut rules = memory.parts.iter().filter(|part| part.severity.is_some());
            rules.any(|rule| rule.quantities.iter().any(|own| own == quantity))
        };
        quantities.sort_by_cached_key(|spread| (!is_watched(&spread.name), spread.name.clone()));
        let fixed_set_point = |part: &ResourceSummary| {
            let set_point = part.limits.first().filter(|_| part.id.starts_with("Controller/"))?;
            memory.latest(&part.id, &(Some(name.clone()), None))?;
            Some((part.id.clone(), *set_point))
        };
        let silences = memory.journal.responses.unended(memory.now()).filter(|Silence { scope, .. }| {
            scope.node_group_id.as_ref() == Some(&name) && scope.source.is_none() && scope.node_id.is_none()
        });
        Self {
            sensors: climate.sensors,
            climate: quantities,
            schedules: scheduled(&memory.parts, &memory.schedule_changes, memory.now(), Some(&name)),
            fixed_set_points: memory.parts.iter().filter_map(fixed_set_point).collect(),
            devices,
            firing_count: firing.len(),
            firing: by_severity(firing.into_iter()).into_iter().take(MAX_ALERTS).cloned().collect(),
            silences: silences.cloned().collect(),
            node_group_id: name,
        }
    }
}
