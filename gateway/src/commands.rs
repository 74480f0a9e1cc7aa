//! Commands to devices, and their reports: over HTTP, and as MQTT topics.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use swale_events::{Command, Name, Report, Timestamp, limits, topics};
use swale_log::Record;
use swale_mqtt::QoS;
use swale_mqtt::client::AsyncClient;
use swale_mqtt::packets::PublishProperties;
use swale_service::{Stop, bearer};
use tokio::time::{Instant, sleep, timeout_at};

use crate::answer::Answer;
use crate::command_store::{CommandStore, Device};
use crate::intake::Intake;

pub(crate) const COMMAND_TOPICS: &str = "swale/commands/";
pub(crate) const REPORT_TOPICS: &str = "swale/reports/";
const NOT_IN_A_LEVEL: &AsciiSet = &CONTROLS.add(b'/').add(b'+').add(b'#').add(b'%');
pub(crate) const MAX_WAIT: u64 = 60;

#[derive(Clone)]
pub(crate) struct AppState {
    pub(crate) command_store: Arc<CommandStore>,
    pub(crate) intake: Intake,
    pub(crate) stop: Stop,
}

type DevicePath = Result<Path<Device>, PathRejection>;

pub(crate) fn route(state: AppState) -> MethodRouter<Intake> {
    get(poll).post(take_report).with_state(state)
}

/// Asks each time, as a token may be revoked while its request waits.
fn admit(state: &AppState, headers: &HeaderMap, (group, device): &Device) -> Result<(), Answer> {
    let rights = state.intake.access.admit(bearer(headers));
    let rights = rights.map_err(|denial| denial.answer("the token has been revoked"))?;
    rights.check(group, device).map_err(|cause| Answer::failure(StatusCode::FORBIDDEN, cause))
}

/// A command's ETag. A renewal or a repeat gets a new one, so that the device is handed it.
fn tag(command: &Command) -> String {
    let id = crc32fast::hash(command.id.as_bytes());
    format!("\"{id:08x}-{}.{}\"", command.expires_at.0, command.received_at.0)
}

/// Whether a device with the ETag `known` has the command. Each replica times its repeats of an override itself, so a
/// later repeat will do, or a device would be answered at once whenever it met another replica.
fn has(known: &str, command: &Command) -> bool {
    let told_at = known.rsplit_once('.').and_then(|(_, time)| time.trim_end_matches('"').parse().ok());
    told_at.map(Timestamp).is_some_and(|told_at| {
        told_at >= command.received_at && known == tag(&Command { received_at: told_at, ..command.clone() })
    })
}

async fn poll(
    State(state): State<AppState>,
    device: DevicePath,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Response, Answer> {
    let query = query.unwrap_or_default();
    let wait = form_urlencoded::parse(query.as_bytes())
        .find(|(name, _)| name == "wait")
        .map_or(Ok(0), |(_, wait)| wait.parse::<u64>());
    let wait = wait.map_err(|_| Answer::bad_request("`wait` is a whole number of seconds"))?;
    let deadline = Instant::now() + Duration::from_secs(wait.min(MAX_WAIT));
    let unread = || {
        Answer::failure(StatusCode::SERVICE_UNAVAILABLE, "the commands have not been read from the log yet")
    };
    let Path(device) = device.map_err(Answer::bad_request)?;
    admit(&state, &headers, &device)?;
    let mut orders = state.command_store.watch(device.clone()).ok_or_else(unread)?;
    let known = headers
        .get(header::IF_NONE_MATCH)
        .and_then(|tag| tag.to_str().ok())
        .map(|tag| tag.trim_start_matches("W/"));
    loop {
        let present = orders.borrow_and_update().present(Timestamp::now()).cloned();
        let is_news = match (&present, known) {
            (Some(command), Some(known)) => !has(known, command),
            (present, known) => present.is_some() || known.is_some(),
        };
        match present {
            _ if !is_news && Instant::now() < deadline && !state.stop.is_cancelled() => {}
            Some(_) if !is_news => return Ok(StatusCode::NOT_MODIFIED.into_response()),
            Some(command) => {
                let headers = [(header::ETAG, tag(&command)), (header::CACHE_CONTROL, "no-store".into())];
                return Ok((headers, Json(command)).into_response());
            }
            None => return Ok(StatusCode::NO_CONTENT.into_response()),
        }
        let lapse = present.map(|command| {
            Instant::now()
                + Duration::from_millis((command.expires_at - Timestamp::now()).clamp(1, 60_000) as u64)
        });
        state
            .stop
            .run_until_cancelled(timeout_at(deadline.min(lapse.unwrap_or(deadline)), orders.changed()))
            .await;
        admit(&state, &headers, &device)?;
    }
}

async fn take_report(
    State(state): State<AppState>,
    device: DevicePath,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<StatusCode, Answer> {
    let body = body.map_err(|rejection| Answer::failure(rejection.status(), rejection.body_text()))?;
    let Path(device) = device.map_err(Answer::bad_request)?;
    admit(&state, &headers, &device)?;
    let record = report(device, &body, Timestamp::now()).map_err(Answer::bad_request)?;
    let published = state.intake.publish(vec![record]).await;
    published
        .map(|()| StatusCode::ACCEPTED)
        .map_err(|error| Answer::failure(StatusCode::SERVICE_UNAVAILABLE, error))
}

/// What a device reports.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Said {
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    state: Name,
    /// The ID of the command that the device has followed.
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    id: Option<Name>,
}

/// `said` is `{"state": "open", "id": "…"}`, or the state alone.
pub(crate) fn report(
    (node_group_id, device): Device,
    said: &[u8],
    received_at: Timestamp,
) -> Result<Record, String> {
    let Said { state, id } = match str::from_utf8(said.trim_ascii()) {
        Ok(word) if !word.starts_with('{') => Said { state: word.into(), id: None },
        _ => serde_json::from_slice(said).map_err(|error| format!("not a report: {error}"))?,
    };
    if [&node_group_id, &device, &state]
        .into_iter()
        .chain(&id)
        .any(|name| !(1..=limits::NAME_BYTES).contains(&name.len()))
    {
        return Err(format!("a report's group, device, state and id have 1 to {} bytes", limits::NAME_BYTES));
    }
    Ok(Record::of(
        topics::REPORTS,
        &node_group_id.clone(),
        received_at,
        &Report { node_group_id, device, state, id, received_at },
    ))
}

/// A group or a device, as a level of a topic.
pub(crate) fn level(name: &str) -> String {
    utf8_percent_encode(name, NOT_IN_A_LEVEL).to_string()
}

/// `levels` are the rest of the topic.
pub(crate) fn mqtt_report(levels: &str, said: &[u8], received_at: Timestamp) -> Result<Record, String> {
    let (group, device) = levels.split_once('/').ok_or("the topic names no device")?;
    let name = |level| {
        let name = percent_decode_str(level).decode_utf8();
        name.map(Name::from).map_err(|_| format!("`{level}` in the topic is not UTF-8 once it is decoded"))
    };
    report((name(group)?, name(device)?), said, received_at)
}

/// Keeps the broker's retained messages equal to the store, for the life of a connection. They go at QoS 0, which a
/// broker doesn't queue, so a device that was away gets the present command and no older one.
pub(crate) async fn announce(command_store: &CommandStore, client: &AsyncClient) {
    let mut announced = HashMap::<Device, Option<Command>>::new();
    loop {
        let (known, present) = command_store.devices().unwrap_or_default();
        // Every known device, since a broker of MQTT 3.1.1 still has a command that lapsed while the gateway was away.
        for device in known.into_keys() {
            let command = present.get(&device);
            if announced.get(&device).is_some_and(|last| last.as_ref() == command) {
                continue;
            }
            announced.insert(device.clone(), command.cloned());
            let [group, device] = [device.0, device.1].map(|name| level(&name));
            let payload = command.and_then(|command| serde_json::to_vec(command).ok()).unwrap_or_default();
            let seconds = command.map(|command| {
                ((command.expires_at - Timestamp::now()) / 1_000).clamp(1, u32::MAX.into()) as u32
            });
            let properties = PublishProperties { message_expiry_interval: seconds, ..Default::default() };
            let topic = format!("{COMMAND_TOPICS}{group}/{device}");
            let _ = client.publish_with_properties(topic, QoS::AtMostOnce, true, payload, properties).await;
        }
        sleep(Duration::from_millis(200)).await;
    }
}

#[test]
fn a_report_for_a_device_whose_name_is_not_utf_8_is_refused() {
    assert!(mqtt_report("north/k%FChl", b"open", Timestamp(0)).is_err_and(|cause| cause.contains("UTF-8")));
    assert!(mqtt_report("north/k%C3%BChl", b"open", Timestamp(0)).is_ok());
}
