//! Each route's path, handler and description.

use axum::Router;
use axum::http::{Method, StatusCode};
use swale_openapi::{Operation, Route};

use super::failure::MayFail;
use super::{
    activity, actuators, alerts, events, groups, health, metrics, nodes, pipeline, reports, responses,
    safeguards, schedules, series, trials,
};
use crate::app_state::AppState;

const OVERRIDE: &str = "/api/v1/actuators/{group}/{device}/override";
const SCHEDULE: &str = "/api/v1/schedules/{name}/{group}";
const NO_SCHEDULE: &str = "There is no such Schedule, or it has no such group";
const NO_RESOURCE: &str = "There is no such resource";
const CANNOT_RUN: &str = "The resource can't run";
const NO_DEVICE: &str = "The path names no device";

pub(crate) fn router() -> Router<AppState> {
    routes().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler))
}

fn routes() -> Vec<Route<AppState>> {
    vec![
        Route::new(
            get("/api/v1/pipeline", "getPipeline", "The resources, with each one's health and lag"),
            pipeline::get,
        ),
        Route::new(
            get("/api/v1/pipeline/layout", "getLayout", "A drawing of the pipeline"),
            pipeline::layout,
        ),
        Route::new(
            get(
                "/api/v1/safeguards",
                "getSafeguards",
                "Whom alerts reach, the heartbeat, and the disk's room",
            ),
            safeguards::get,
        ),
        Route::new(
            get(
                "/api/v1/health",
                "getHealth",
                "Whether alarms get out, and the health alerts that are firing",
            ),
            health::get,
        ),
        Route::new(
            get("/api/v1/groups", "listGroups", "Each group's climate, set points, devices and alerts"),
            groups::list,
        ),
        Route::new(
            get(
                "/api/v1/activity",
                "listActivity",
                "Who has acknowledged, silenced, overridden and set what",
            ),
            activity::list,
        ),
        Route::new(get("/api/v1/nodes", "listNodes", "Each node's latest readings"), nodes::list),
        Route::new(get("/api/v1/labels", "listLabels", "What the Inventories call the nodes"), nodes::labels),
        Route::new(
            get("/api/v1/problems", "listProblems", "What was refused or discarded, by device and cause"),
            nodes::problems,
        ),
        Route::new(
            get("/api/v1/metrics", "getMetrics", "The latest values and the firing alerts, for Prometheus"),
            metrics::page,
        ),
        Route::new(
            get(
                "/api/v1/series",
                "getSeries",
                "A resource's results, or a quantity's good readings, in steps",
            )
            .may_fail(StatusCode::NOT_FOUND, NO_RESOURCE),
            series::get,
        ),
        Route::new(
            get("/api/v1/alerts", "listAlerts", "The alerts that are firing, and the latest of any state"),
            alerts::list,
        ),
        Route::new(
            post("/api/v1/acknowledgements", "acknowledge", "Acknowledge firing alerts")
                .may_fail(StatusCode::NOT_FOUND, "No such alert is firing"),
            responses::acknowledge,
        ),
        Route::new(
            get("/api/v1/silences", "listSilences", "The silences in force, and those planned"),
            responses::silences,
        ),
        Route::new(
            post(
                "/api/v1/silences",
                "silence",
                "Stop the messages of a source, a group or a node for a time",
            )
            .may_fail(StatusCode::NOT_FOUND, NO_RESOURCE),
            responses::silence,
        ),
        Route::new(
            get("/api/v1/thresholds/{name}", "getThreshold", "The settings of a Threshold that can be tried")
                .may_fail(StatusCode::NOT_FOUND, NO_RESOURCE)
                .may_fail(StatusCode::CONFLICT, CANNOT_RUN),
            trials::get,
        ),
        Route::new(
            post(
                "/api/v1/thresholds/{name}/trial",
                "tryThreshold",
                "The alerts that other settings would have given",
            )
            .description("It changes nothing, and a read token will do. It reads at most 10,000,000 values.")
            .may_fail(StatusCode::NOT_FOUND, NO_RESOURCE)
            .may_fail(StatusCode::CONFLICT, CANNOT_RUN)
            .may_fail(StatusCode::TOO_MANY_REQUESTS, "Another trial is running"),
            trials::run,
        ),
        Route::new(
            get("/api/v1/reports", "listReports", "Each Report's latest stored reports"),
            reports::list,
        ),
        Route::new(
            get(
                "/api/v1/reports/{name}",
                "getReport",
                "The page or the workbook of the period that holds a date",
            )
            .may_fail(StatusCode::NOT_FOUND, "There is no such Report, or nothing of that period"),
            reports::get,
        ),
        Route::new(get("/api/v1/notices", "listNotices", "The latest notices"), events::notices),
        Route::new(
            get(
                "/api/v1/dead-letters",
                "listDeadLetters",
                "The latest dead letters, with `original` cut at 2 KiB",
            ),
            events::dead_letters,
        ),
        Route::new(
            get("/api/v1/stream", "stream", "Server-sent events from now on, each named by its type")
                .description("An event named `missed` counts those that were left out for a slow reader.")
                .may_fail(StatusCode::NOT_FOUND, NO_RESOURCE),
            events::stream,
        ),
        Route::new(
            get("/api/v1/actuators", "listDevices", "Each device's command and report"),
            actuators::list,
        ),
        Route::new(
            operation(Method::PUT, OVERRIDE, "beginOverride", "Command a device for a time")
                .may_fail(StatusCode::NOT_FOUND, NO_DEVICE),
            actuators::begin_override,
        ),
        Route::new(
            operation(Method::DELETE, OVERRIDE, "endOverride", "End an override, so that automation resumes")
                .may_fail(StatusCode::NOT_FOUND, NO_DEVICE),
            actuators::end_override,
        ),
        Route::new(
            post("/api/v1/overrides", "override", "Begin or end an override of a device that the body names"),
            actuators::post_override,
        ),
        Route::new(
            post(
                "/api/v1/schedule-changes",
                "change",
                "Begin or end a change of a Schedule that the body names",
            )
            .may_fail(StatusCode::NOT_FOUND, NO_SCHEDULE),
            schedules::post_change,
        ),
        Route::new(
            get("/api/v1/schedules", "listSchedules", "Each Schedule's present and next value, by group"),
            schedules::list,
        ),
        Route::new(
            operation(Method::PUT, SCHEDULE, "beginChange", "Set a Schedule's value for a time")
                .may_fail(StatusCode::NOT_FOUND, NO_SCHEDULE),
            schedules::begin_change,
        ),
        Route::new(
            operation(
                Method::DELETE,
                SCHEDULE,
                "endChange",
                "End a change, so that the Schedule's own value is back",
            )
            .may_fail(StatusCode::NOT_FOUND, NO_SCHEDULE),
            schedules::end_change,
        ),
    ]
}

fn get(path: &'static str, id: &'static str, summary: &'static str) -> Operation {
    operation(Method::GET, path, id, summary)
}

fn post(path: &'static str, id: &'static str, summary: &'static str) -> Operation {
    operation(Method::POST, path, id, summary)
}

/// With the failures that every route may have.
fn operation(method: Method, path: &'static str, id: &'static str, summary: &'static str) -> Operation {
    Operation::new(method, path, id, summary)
        .may_fail(StatusCode::UNAUTHORIZED, "The token is missing or wrong")
        .may_fail(StatusCode::FORBIDDEN, "The token may not do this, or the request has a stranger's Host")
        .may_fail(StatusCode::SERVICE_UNAVAILABLE, "The console can't answer just now; try again")
}

#[test]
fn the_openapi_document_and_the_dashboards_types_are_current() {
    use swale_openapi::{assert_current, document, typescript};

    let info = serde_json::json!({
        "title": "Swale console",
        "version": "1",
        "description": "Times are Unix milliseconds. Events are as on their topics; docs/reference/events.md describes them.",
    });
    let document = document(info, routes().into_iter().map(|route| route.operation));
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    assert_current(&folder.join("openapi.json"), &format!("{document:#}\n"));
    let heading = "// Generated from console/src. To renew: SWALE_UPDATE=1 cargo test -p swale-console";
    assert_current(&folder.join("dashboard/types.d.ts"), &format!("{heading}\n\n{}", typescript(&document)));
}
