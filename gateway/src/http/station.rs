//! The addresses that weather stations upload to, by Ecowitt's protocol and Weather Underground's.

use axum::extract::{Request, State};
use axum::middleware::map_request_with_state;
use axum::routing::get;
use axum::{Extension, Router};
use swale_formats::{Decoder, Format};

use super::access;
use super::bodies::Bodies;
use super::request::{body, check_names, sender};
use crate::answer::{self, Answer};
use crate::devices::{Access, Rights};
use crate::intake::Intake;

pub(super) const ECOWITT_PATH: &str = "/data/report";

pub(super) fn routes(tokens: Access, bodies: &Bodies) -> Router<Intake> {
    let answering = |text: &'static str| {
        let bodies = bodies.clone();
        let handler = move |State(intake), Extension(rights), request| async move {
            upload(intake, rights, request, &bodies).await.map(|()| text)
        };
        get(handler.clone()).post(handler)
    };
    ["", "/", "/{*token}"]
        .iter()
        .fold(Router::new(), |routes, ending| {
            routes.route(&format!("{ECOWITT_PATH}{ending}"), answering("OK"))
        })
        .route("/weatherstation/updateweatherstation.php", answering("success"))
        .route_layer(map_request_with_state(tokens, access::as_station))
}

/// The fields are in the query, in the body, or in both.
async fn upload(intake: Intake, rights: Rights, request: Request, bodies: &Bodies) -> Result<(), Answer> {
    let query = request.uri().query().unwrap_or_default().to_owned();
    let sender = sender(&request);
    let body =
        body(request, bodies).await.inspect_err(|answer| intake.refusals.add_request(sender, answer))?;
    let form = [query.as_bytes(), b"&", body.trim_ascii()].concat();
    check_names(&form).inspect_err(|answer| intake.refusals.add_request(sender, answer))?;
    let mut decoder = Decoder::default();
    decoder.format = Some(Format::Form);
    answer::take(&intake, (sender, &rights), decoder, &form).await?.unless_all_refused().map(drop)
}
