//! The reports that have been made, and any period's report as a file.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_openapi::{Content, Output};
use swale_reporter::{Document, Entry, Error, Library, Mailing};
use swale_service::Stop;
use tokio::sync::{Mutex, Semaphore};

use super::extract::{Path, Query};
use super::failure::{Failure, blocking};
use crate::app_state::AppState;

/// Of each Report. Older ones are asked for by their dates.
const MAX_LISTED: usize = 62;
/// Every open page asks for the list every two seconds, and on Kafka reading it takes a new client.
const LIST_LASTS: Duration = Duration::from_secs(3);
/// A report's page has its styles within it, and nothing else that is active.
const PAGE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

/// What the routes share.
pub(crate) struct Shelf {
    library: Library,
    listed: Arc<Mutex<Option<(Instant, Reports)>>>,
    /// One report is made at a time, however many people ask.
    turn: Arc<Semaphore>,
}

impl Shelf {
    pub(crate) fn new(library: Library) -> Self {
        Self { library, listed: Arc::default(), turn: Arc::new(Semaphore::new(1)) }
    }
}

#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct Reports {
    /// One for each Report.
    reports: Vec<ReportHistory>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct ReportHistory {
    name: String,
    /// How many periods have a stored report.
    total: usize,
    /// The last 62 of them, the latest first.
    periods: Vec<PastReport>,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PastReport {
    /// In the Report's time zone.
    first_day: Date,
    last_day: Date,
    /// The period in words.
    period: String,
    /// How often late readings have changed it.
    revision: u32,
    made_at: Timestamp,
    /// In a sentence or two.
    summary: String,
    /// Null if it covers the whole period. Otherwise the records from before this time had been deleted.
    kept_from: Option<Timestamp>,
    /// Whether late readings came when it could no longer be revised.
    lacks_late_readings: bool,
    mail: MailState,
    /// The recipients whom the mail server has refused, and who are given up.
    missed: Vec<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
enum MailState {
    Unwanted,
    Waiting,
    Sent,
}

impl From<Entry> for PastReport {
    fn from(entry: Entry) -> Self {
        let (mail, missed) = match entry.mailing {
            Mailing::Unwanted => (MailState::Unwanted, Vec::new()),
            Mailing::Due { .. } => (MailState::Waiting, Vec::new()),
            Mailing::Sent { missed } => (MailState::Sent, missed),
        };
        let Entry {
            first_day,
            last_day,
            period,
            revision,
            made_at,
            summary,
            kept_from,
            lacks_late_readings,
            ..
        } = entry;
        Self {
            first_day,
            last_day,
            period,
            revision,
            made_at,
            summary,
            kept_from,
            lacks_late_readings,
            mail,
            missed,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReportPath {
    /// The Report's name.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReportQuery {
    /// Any day of the period, in the Report's time zone, such as 2026-06-01.
    date: String,
    /// By default html.
    format: Option<ReportFormat>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ReportFormat {
    Html,
    Xlsx,
}

pub(super) struct ReportFile(swale_reporter::Format, Document);

impl IntoResponse for ReportFile {
    fn into_response(self) -> Response {
        let Self(format, Document { file_name, bytes }) = self;
        let headers = [
            (header::CONTENT_TYPE, format.media_type().into()),
            (header::CONTENT_DISPOSITION, format!("inline; filename=\"{file_name}\"")),
            (header::CONTENT_SECURITY_POLICY, PAGE_POLICY.into()),
        ];
        (headers, bytes).into_response()
    }
}

impl Output for ReportFile {
    fn content() -> Content {
        Content::binary("*/*")
    }
}

fn shelf(state: &AppState) -> Result<&Shelf, Failure> {
    let advice = "a replay keeps no reports; make one from the same files with `swale report`";
    state.console.reports.get().ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, advice))
}

fn failure(error: Error) -> Failure {
    match error {
        Error::NoSuchReport(_) => Failure::new(StatusCode::NOT_FOUND, error),
        _ => Failure::unavailable(error),
    }
}

pub(super) async fn list(State(state): State<AppState>) -> Result<Json<Reports>, Failure> {
    let Ok(shelf) = shelf(&state) else { return Ok(Json(Reports { reports: Vec::new() })) };
    let (prefix, names) = {
        let memory = state.console.memory();
        let names = memory.parts.iter().filter_map(|part| part.id.strip_prefix("Report/"));
        (memory.prefix.clone(), Vec::from_iter(names.map(String::from)))
    };
    let (library, mut listed) = (shelf.library.clone(), shelf.listed.clone().lock_owned().await);
    if let Some((_, reports)) = listed.as_ref().filter(|(read, _)| read.elapsed() < LIST_LASTS) {
        return Ok(Json(reports.clone()));
    }
    let read = move || {
        let mut reports = Vec::new();
        for name in names {
            let entries = library.list(&prefix, &name).map_err(failure)?;
            let total = entries.len();
            let periods = entries.into_iter().take(MAX_LISTED).map(PastReport::from).collect();
            reports.push(ReportHistory { name, total, periods });
        }
        reports.sort_by(|one, other| alphanumeric_sort::compare_str(&one.name, &other.name));
        let (_, reports) = listed.insert((Instant::now(), Reports { reports }));
        Ok(Json(reports.clone()))
    };
    blocking(read).await?
}

pub(super) async fn get(
    State(state): State<AppState>,
    Path(ReportPath { name }): Path<ReportPath>,
    Query(ReportQuery { date, format }): Query<ReportQuery>,
) -> Result<ReportFile, Failure> {
    let date = Date::strptime("%Y-%m-%d", &date).ok().filter(|date| (1970..=9000).contains(&date.year()));
    let date = date.ok_or_else(|| Failure::bad_request("date: write a day from 1970 on, like 2026-06-01"))?;
    let format = match format {
        Some(ReportFormat::Xlsx) => swale_reporter::Format::Xlsx,
        Some(ReportFormat::Html) | None => swale_reporter::Format::Html,
    };
    let (shelf, id) = (shelf(&state)?, format!("Report/{name}"));
    let (prefix, stage, is_planned) = {
        let memory = state.console.memory();
        let mut stage = memory.part(&id).and_then(|part| part.report.as_deref().cloned());
        stage.iter_mut().for_each(|stage| stage.inventories = memory.inventories.clone());
        (memory.prefix.clone(), stage, memory.part(&id).is_some())
    };

    let (library, can_be_made) = (shelf.library.clone(), stage.is_some());
    let stored = blocking(move || match library.stored(&prefix, &name, date, format) {
        Ok(None) if format == swale_reporter::Format::Xlsx && !can_be_made => {
            library.figures(&prefix, &name, date)
        }
        stored => stored,
    });
    let document = match (stored.await?, stage) {
        (Ok(Some(document)), _) => document,
        _ if !is_planned => return Err(Failure::no_resource(&id)),
        (Err(error), _) => return Err(failure(error)),
        (Ok(None), Some(stage)) => make(shelf, stage, date, format).await?,
        (Ok(None), None) => {
            let message = format!("no report for {date} is stored, and {id} can't run; Pipeline says why");
            return Err(Failure::new(StatusCode::NOT_FOUND, message));
        }
    };
    Ok(ReportFile(format, document))
}

async fn make(
    shelf: &Shelf,
    stage: Stage,
    date: Date,
    format: swale_reporter::Format,
) -> Result<Document, Failure> {
    let turn = shelf.turn.clone().acquire_owned().await.map_err(Failure::internal)?;
    let (library, stop) = (shelf.library.clone(), Stop::new());
    // The work ends if its client goes away.
    let _stops = stop.clone().drop_guard();
    let make = move || {
        let _turn = turn;
        library.make(&stage, date, format, Timestamp::now(), stop)
    };
    blocking(make).await?.map_err(failure)
}
