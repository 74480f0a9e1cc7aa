//! The files that anyone may have. They hold no data.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),*) => { [$((concat!("/", $name), include_str!(concat!("../dashboard/", $name)))),*] };
}

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let named = files![
        "style.css",
        "icon.svg",
        "main.js",
        "api.js",
        "dom.js",
        "format.js",
        "chart.js",
        "views/overview.js",
        "views/pipeline.js",
        "views/sensors.js",
        "views/alerts.js",
        "views/actuators.js",
        "views/rejected.js",
        "views/parts.js"
    ];
    let others = [
        ("/", include_str!("../dashboard/index.html")),
        ("/api/v1/openapi.json", include_str!("../openapi.json")),
    ];
    named.into_iter().chain(others).fold(Router::new(), |routes, (path, text)| {
        let media_type = match path.rsplit('.').next() {
            Some("css") => "text/css",
            Some("js") => "text/javascript",
            Some("json") => "application/json",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        routes.route(path, get(([(CONTENT_TYPE, media_type)], text)))
    })
}
