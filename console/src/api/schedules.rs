//! What each Schedule gives its groups, and changing that for a while.

use alphanumeric_sort::compare_str;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::ResourceSummary;
use swale_crds::schedule::{Parameters, Range, Timetable};
use swale_events::{ScheduleChange, Timestamp, topics};
use swale_log::Record;

use super::extract::{Body, DEFAULT_LENGTH, Path, Writer, length_in_millis};
use super::failure::Failure;
use crate::app_state::AppState;
use crate::memory::Memory;
use crate::schedule_changes::ScheduleChanges;

#[derive(Serialize, JsonSchema)]
pub(super) struct Schedules {
    /// One for each group of each Schedule.
    schedules: Vec<Scheduled>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scheduled {
    /// As Schedule/name.
    schedule: String,
    /// `*` for a Schedule that has no groups.
    node_group_id: String,
    /// What it is to give now. It does so only while it runs.
    value: f64,
    unit: Option<String>,
    range: Option<Range>,
    /// The person's change that holds now.
    change: Option<ScheduleChange>,
    /// Null if the value stays as it is for over a year.
    next: Option<NextValue>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NextValue {
    /// When the value next changes, or when the ramp that is under way began.
    timestamp: Timestamp,
    /// What it changes to, at once or by a ramp.
    value: f64,
    /// When it is there: after `timestamp`, if a ramp leads to it.
    reached_at: Timestamp,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct GroupPath {
    /// The Schedule's name.
    name: String,
    /// One of its groups. `*` will do for a Schedule that has one group, or none.
    group: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ChangeRequest {
    /// Within the Schedule's range.
    value: f64,
    /// Up to 720h. 0s ends the change that holds.
    #[serde(rename = "for")]
    #[schemars(extend("default" = DEFAULT_LENGTH))]
    length: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct NamedChangeRequest {
    /// The Schedule's name.
    name: String,
    /// One of its groups. `*` will do for a Schedule that has one group, or none.
    node_group_id: String,
    /// Within the Schedule's range. Ending a change needs none.
    value: Option<f64>,
    /// Up to 720h. 0s ends the change that holds.
    #[serde(rename = "for")]
    #[schemars(extend("default" = DEFAULT_LENGTH))]
    length: Option<String>,
}

pub(super) async fn list(State(state): State<AppState>) -> Json<Schedules> {
    let (parts, changes, now) = {
        let memory = state.console.memory();
        let parts = memory.parts.iter().filter(|part| part.schedule.is_some()).cloned();
        (Vec::from_iter(parts), memory.schedule_changes.clone(), memory.now())
    };
    Json(Schedules { schedules: scheduled(&parts, &changes, now, None) })
}

/// In natural order. With `only_group`, those that apply to that group.
pub(super) fn scheduled(
    parts: &[ResourceSummary],
    changes: &ScheduleChanges,
    now: Timestamp,
    only_group: Option<&str>,
) -> Vec<Scheduled> {
    let applies =
        |group: &str| only_group.is_none_or(|only| group == only || group == ScheduleChange::NO_GROUP);
    let mut schedules = Vec::new();
    for ResourceSummary { id, schedule, .. } in parts {
        let Some(given) = schedule else { continue };
        let mut timetable = Timetable::new(given);
        for (group, default) in given.defaults.iter().filter(|(group, _)| applies(group)) {
            let change = changes.in_force(id, group, now).cloned();
            let (value, next) = outlook(given, &mut timetable, *default, change.as_ref(), now);
            schedules.push(Scheduled {
                schedule: id.clone(),
                node_group_id: group.clone(),
                value,
                unit: given.unit.clone(),
                range: given.range,
                change,
                next,
            });
        }
    }
    schedules.sort_by(|one, other| {
        compare_str(&one.schedule, &other.schedule)
            .then_with(|| compare_str(&one.node_group_id, &other.node_group_id))
    });
    schedules
}

/// A group's present value, and its next.
fn outlook(
    given: &Parameters,
    timetable: &mut Timetable,
    default: f64,
    change: Option<&ScheduleChange>,
    now: Timestamp,
) -> (f64, Option<NextValue>) {
    let Some(change) = change else {
        let next = timetable.next_change(now, default);
        let next = next.map(|step| NextValue {
            timestamp: step.ramp.start,
            value: step.target,
            reached_at: step.ramp.end,
        });
        return (timetable.at(now, default).value, next);
    };
    let value = given.within_range(change.value);
    let afterwards = timetable.at(change.until, default).value;
    let next = match afterwards == value {
        true => outlook(given, timetable, default, None, change.until).1,
        false => Some(NextValue { timestamp: change.until, value: afterwards, reached_at: change.until }),
    };
    (value, next)
}

pub(super) async fn begin_change(
    State(state): State<AppState>,
    writer: Writer,
    Path(path): Path<GroupPath>,
    Body(request): Body<ChangeRequest>,
) -> Result<Json<ScheduleChange>, Failure> {
    let millis = length_in_millis(request.length.as_deref())?;
    write_change(&state, &writer, &path, request.value, millis).await
}

/// A browser takes the name `..` in a path for a step up, so the dashboard names the group in the body.
pub(super) async fn post_change(
    State(state): State<AppState>,
    writer: Writer,
    Body(request): Body<NamedChangeRequest>,
) -> Result<Json<ScheduleChange>, Failure> {
    let NamedChangeRequest { name, node_group_id: group, value, length } = request;
    let millis = length_in_millis(length.as_deref())?;
    if value.is_none() && millis > 0 {
        return Err(Failure::bad_request("value: say what the Schedule should give"));
    }
    write_change(&state, &writer, &GroupPath { name, group }, value.unwrap_or_default(), millis).await
}

pub(super) async fn end_change(
    State(state): State<AppState>,
    writer: Writer,
    Path(path): Path<GroupPath>,
) -> Result<Json<ScheduleChange>, Failure> {
    write_change(&state, &writer, &path, 0.0, 0).await
}

/// A change that lasts no time ends the one before it, so its `value` needn't be within the range.
async fn write_change(
    state: &AppState,
    writer: &Writer,
    path: &GroupPath,
    value: f64,
    millis: i64,
) -> Result<Json<ScheduleChange>, Failure> {
    if millis > ScheduleChange::MAX_MILLIS {
        return Err(Failure::bad_request("for: a change lasts at most 720h; for longer, edit the Schedule"));
    }
    let id = format!("Schedule/{}", path.name);
    let (group, range) = find_group(&state.console.memory(), &id, &path.group)?;
    if let Some(Range { min, max }) =
        range.filter(|range| millis > 0 && !(range.min..=range.max).contains(&value))
    {
        return Err(Failure::bad_request(format!("value: {id} may be set from {min} to {max}")));
    }
    let now = Timestamp::now();
    let change = ScheduleChange {
        schedule: id.into(),
        node_group_id: group.into(),
        value,
        until: now + millis,
        by: writer.by.as_str().into(),
        received_at: now,
    };
    writer.publish(vec![Record::of(topics::SCHEDULE_CHANGES, &change.node_group_id, now, &change)]).await?;
    let ScheduleChange { schedule, node_group_id: group, until, .. } = &change;
    tracing::info!(%schedule, ?group, value, %until, by = writer.by, "change of a Schedule");
    Ok(Json(change))
}

/// The group that a path means, and what it may be set to.
fn find_group(memory: &Memory, id: &str, group: &str) -> Result<(String, Option<Range>), Failure> {
    let not_found = |message: String| Failure::new(StatusCode::NOT_FOUND, message);
    let Some(part) = memory.part(id) else {
        return Err(match memory.has_caught_up {
            true => not_found("there is no such Schedule; the console's Schedules page lists them".into()),
            false => Failure::unavailable("the console has yet to read which Schedules there are; try again"),
        });
    };
    let Some(given) = &part.schedule else {
        return Err(Failure::unavailable(format!("{id} can't run: {}", part.message)));
    };
    let is_any = group == ScheduleChange::NO_GROUP && given.defaults.len() == 1;
    let found = given.defaults.keys().find(|known| is_any || *known == group);
    let found = found.ok_or_else(|| {
        let some = Vec::from_iter(given.defaults.keys().take(10).map(String::as_str));
        not_found(format!("name one of the groups of {id}: {}", some.join(", ")))
    })?;
    Ok((found.clone(), given.range))
}
