//! The latest values and the firing alerts, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use swale_events::Name;

use super::Failure;
use crate::app_state::AppState;
use crate::memory::Memory;
use crate::nodes::Nodes;

/// Of each metric. Devices choose their own names, and must not be able to fill a Prometheus.
const MAX_SERIES: usize = 20_000;

/// By the labels' values. Sorted, so that a full metric leaves out the same series each time.
type Series = BTreeMap<[Option<Name>; 5], f64>;

pub(super) async fn page(State(state): State<AppState>) -> Result<impl IntoResponse, Failure> {
    let page = tokio::task::spawn_blocking(move || {
        let metrics = collect(&state.console.memory());
        metrics.map(write)
    });
    let page = page.await.map_err(Failure::bad_request)??;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page))
}

/// A failed scrape shows as `up == 0`, while an empty one would resolve every alert that is built on it.
fn collect(memory: &Memory) -> Result<[Series; 3], Failure> {
    let catching_up = (!memory.has_caught_up).then(|| "the console is still reading the log".into());
    if let Some(cause) = memory.trouble.clone().or(catching_up) {
        return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, cause));
    }
    let values = |nodes: &Nodes| {
        Series::from_iter(nodes.present(memory.now()).map(|((group, node), name, unit, value)| {
            ([Some(name.clone()), group.clone(), node.clone(), unit.cloned(), None], value)
        }))
    };
    let alerts = memory.firing().map(|alert| {
        let (source, severity) = (Some(Name::from(&alert.source)), Some(alert.severity.clone()));
        ([source, alert.node_group_id.clone(), alert.node_id.clone(), severity, alert.check.clone()], 1.0)
    });
    Ok([values(&memory.nodes), values(&memory.results), alerts.collect()])
}

fn write([readings, results, alerts]: [Series; 3]) -> String {
    let (mut page, mut omitted) = (String::new(), String::new());
    for (name, help, labels, series) in [
        ("swale_reading", "A node's latest reading", "quantity group node unit", readings),
        ("swale_result", "A resource's latest result for a key", "source group node unit", results),
        ("swale_alert_firing", "1 while the alert fires", "source group node severity check", alerts),
    ] {
        let _ = writeln!(page, "# HELP {name} {help}\n# TYPE {name} gauge");
        for (values, number) in series.iter().take(MAX_SERIES) {
            let pairs = labels.split(' ').zip(values).filter_map(|(label, value)| {
                let value = value.as_ref()?.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
                Some(format!("{label}=\"{value}\""))
            });
            let _ = writeln!(page, "{name}{{{}}} {number:?}", Vec::from_iter(pairs).join(","));
        }
        let _ = writeln!(
            omitted,
            "swale_series_omitted{{metric=\"{name}\"}} {}",
            series.len().saturating_sub(MAX_SERIES)
        );
    }
    format!(
        "{page}# HELP swale_series_omitted Those past a metric's limit\n# TYPE swale_series_omitted gauge\n{omitted}"
    )
}

#[test]
fn a_metric_past_its_limit_says_how_many_series_it_leaves_out() {
    let series = (0..MAX_SERIES + 7)
        .map(|nth| ([Some("t".into()), None, Some(nth.to_string().into()), None, None], 1.0));
    let page = write([series.collect(), Series::new(), Series::new()]);
    assert_eq!(page.lines().filter(|line| line.starts_with("swale_reading{")).count(), MAX_SERIES);
    assert!(page.contains("swale_series_omitted{metric=\"swale_reading\"} 7\n"));
}
