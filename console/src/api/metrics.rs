//! The latest values and the firing alerts, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use swale_events::Name;
use swale_openapi::{Content, Output};

use super::failure::{Failure, blocking};
use crate::app_state::AppState;
use crate::memory::Memory;
use crate::nodes::Nodes;

/// Of each metric. Devices choose their own names, and must not be able to fill a Prometheus.
const MAX_SERIES: usize = 20_000;

/// By the values of the metric's labels. They are sorted, so that a full metric leaves out the same series each time.
type Series = BTreeMap<[Option<Name>; 5], f64>;

#[derive(Debug)]
struct Gauge {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
    series: Series,
}

/// The gauges of one scrape.
#[derive(Debug)]
struct Snapshot(Vec<Gauge>);

pub(super) struct MetricsPage(String);

impl IntoResponse for MetricsPage {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}

impl Output for MetricsPage {
    fn content() -> Content {
        Content::of::<String>("text/plain")
    }
}

pub(super) async fn page(State(state): State<AppState>) -> Result<MetricsPage, Failure> {
    let write = move || {
        let snapshot = Snapshot::of(&state.console.memory())?;
        snapshot.into_text().map(MetricsPage).map_err(Failure::internal)
    };
    blocking(write).await?
}

impl Snapshot {
    /// A failed scrape shows as `up == 0`, while an empty one would resolve every alert that is built on it.
    fn of(memory: &Memory) -> Result<Self, Failure> {
        if let Some(trouble) = &memory.trouble {
            return Err(Failure::unavailable(trouble));
        }
        if !memory.has_caught_up {
            return Err(Failure::unavailable("the console is still reading the log"));
        }
        let latest_values = |nodes: &Nodes| {
            Series::from_iter(nodes.present(memory.now()).map(|((group, node), name, unit, value)| {
                ([Some(name.clone()), group.clone(), node.clone(), unit.cloned(), None], value)
            }))
        };
        let alerts = memory.firing().map(|alert| {
            let source = Some(Name::from(&alert.source));
            let severity = Some(alert.severity.clone());
            ([source, alert.node_group_id.clone(), alert.node_id.clone(), severity, alert.check.clone()], 1.0)
        });
        Ok(Self(vec![
            Gauge {
                name: "swale_reading",
                help: "A node's latest reading",
                labels: &["quantity", "group", "node", "unit"],
                series: latest_values(&memory.nodes),
            },
            Gauge {
                name: "swale_result",
                help: "A resource's latest result for a key",
                labels: &["source", "group", "node", "unit"],
                series: latest_values(&memory.results),
            },
            Gauge {
                name: "swale_alert_firing",
                help: "1 while the alert fires",
                labels: &["source", "group", "node", "severity", "check"],
                series: alerts.collect(),
            },
        ]))
    }

    fn into_text(self) -> Result<String, fmt::Error> {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for gauge in &self.0 {
            let mut metric = encoder.encode_descriptor(gauge.name, gauge.help, None, MetricType::Gauge)?;
            for (values, number) in gauge.series.iter().take(MAX_SERIES) {
                let labels = gauge.labels.iter().zip(values);
                let labels: Vec<_> =
                    labels.filter_map(|(label, value)| Some((*label, value.as_deref()?))).collect();
                metric.encode_family(&labels)?.encode_gauge(number)?;
            }
        }
        let help = "The series past a metric's limit";
        let mut omitted = encoder.encode_descriptor("swale_series_omitted", help, None, MetricType::Gauge)?;
        for gauge in &self.0 {
            let count = gauge.series.len().saturating_sub(MAX_SERIES);
            omitted.encode_family(&[("metric", gauge.name)])?.encode_gauge(&count)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page_of(nodes: impl Iterator<Item = String>) -> String {
        let series = nodes.map(|node| ([None, Some(node.into()), None, None, None], 21.5)).collect();
        let gauge = Gauge { name: "swale_reading", help: "A reading", labels: &["group", "node"], series };
        Snapshot(vec![gauge]).into_text().unwrap()
    }

    #[test]
    fn a_metric_past_its_limit_says_how_many_series_it_leaves_out() {
        let page = page_of((0..MAX_SERIES + 7).map(|node| node.to_string()));
        assert_eq!(page.lines().filter(|line| line.starts_with("swale_reading{")).count(), MAX_SERIES);
        assert!(page.contains("swale_series_omitted{metric=\"swale_reading\"} 7\n"));
    }

    #[test]
    fn a_name_is_escaped_and_a_label_without_a_value_is_left_out() {
        let page = page_of(["a\"b\\c\nd".to_owned()].into_iter());
        assert!(page.lines().any(|line| line == r#"swale_reading{node="a\"b\\c\nd"} 21.5"#), "{page}");
    }
}
