//! What a reading costs a Forecast and a Controller, against a Threshold.
//!
//! The stages run in this process as they do in an engine: they parse each reading, encode all that they give, and save
//! their changed state after each round of the nodes. Nothing is sent anywhere.

use std::f64::consts::TAU;
use std::hint::black_box;
use std::time::Instant;

use serde_json::{Value, json};
use swale_crds::{Resource, Stage};
use swale_events::Timestamp;
use swale_stages::{Event, Graph, Interest, Output};
use swale_tests::resource;

use crate::figures::Figures;

const NODES: i64 = 100;
const READINGS_A_NODE: i64 = 1_500;
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 7 };
const START: i64 = 1_767_225_600_000;
const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    /// The one stage, on measurements.
    Alone,
    /// With the Ingestion, the Splitter and the HealthCheck that it needs, on telemetry.
    Pipeline,
}

fn stages(scope: Scope, (kind, spec): &(&str, Value)) -> Vec<Stage> {
    let resources = [
        resource("Ingestion", "site", json!({"quantities": [{"name": "t", "unit": "celsius"}]})),
        resource("Splitter", "site", json!({"quantities": ["t"]})),
        resource(kind, "a", spec.clone()),
    ];
    let plan = swale_crds::plan(&resources.map(|one| Resource::decode(&one).unwrap()), "");
    let all = plan.into_iter().map(|planned| planned.outcome.unwrap());
    all.filter(|stage| scope == Scope::Pipeline || stage.id.name == "a").collect()
}

/// A daily cycle from 13 to 23 °C, with noise.
fn readings(scope: Scope, times: impl Iterator<Item = i64>) -> Vec<(Timestamp, String)> {
    let mut random = fastrand::Rng::with_seed(1);
    let reading = |(time, node): (i64, i64)| {
        let value = 18.0 + 5.0 * (TAU * (time % DAY) as f64 / DAY as f64).sin() + 0.2 * random.f64();
        let what = format!(r#""name":"t","value":{value:.2},"unit":"celsius""#);
        let group = node % 10;
        let whose = format!(
            r#""nodeId":"node-{node}","nodeGroupId":"site-{group}","timestamp":{time},"receivedAt":{time}"#
        );
        let json = match scope {
            Scope::Alone => format!("{{{what},{whose}}}"),
            Scope::Pipeline => format!(r#"{{{whose},"measurements":[{{{what}}}]}}"#),
        };
        (Timestamp(time), json)
    };
    times.flat_map(|time| (0..NODES).map(move |node| (time, node))).map(reading).collect()
}

/// Gives the number of events on the topic `counted`.
fn feed(graph: &mut Graph, (input, counted): (&str, &str), readings: &[(Timestamp, String)]) -> usize {
    let (mut output, mut count) = (Output::default(), 0);
    for round in readings.chunks(NODES as usize) {
        for (time, json) in round {
            graph.push_to_topic(input, *time, &Event::from_json(json.as_bytes()));
        }
        (0..graph.inputs().len()).for_each(|input| graph.advance_watermark(input, round[0].0 + 1));
        while graph.step(&mut output) {}
        for record in output.records() {
            black_box(record.event.json());
            count += usize::from(record.topic.as_str() == counted);
        }
        output.clear();
        graph.save(|_, key, value| drop(black_box((key.to_vec(), value.map(<[u8]>::to_vec)))));
    }
    count
}

/// In nanoseconds, once the stages have had the `past`, from which a Forecast learns.
fn cost_of_a_reading(stages: &[Stage], past: &[(Timestamp, String)], live: &[(Timestamp, String)]) -> f64 {
    let mut graph = Graph::new(stages, |_| Interest::Everything);
    let own = stages.iter().find(|stage| stage.id.name == "a").unwrap();
    let topics = (stages[0].inputs[0].topic.as_str(), own.routes[0][0].as_str());
    feed(&mut graph, topics, past);
    let began = Instant::now();
    let count = feed(&mut graph, topics, live);
    assert!(count >= NODES as usize, "{} gave {count} events", own.id);
    began.elapsed().as_nanos() as f64 / live.len() as f64
}

pub(crate) fn run(figures: &mut Figures) {
    let kinds = [
        ("Threshold", json!({"quantity": "t", "above": 22, "hysteresis": 1})),
        ("Forecast", json!({"quantity": "t", "ahead": "2h"})),
        ("Controller", json!({"quantity": "t", "setPoint": {"value": 18}, "band": 4, "integralTime": "30m"})),
    ];
    for scope in [Scope::Alone, Scope::Pipeline] {
        let past = readings(scope, (-5 * 24..0).map(|hour| START + hour * HOUR));
        for seconds in [10, 60, 300] {
            let live = readings(scope, (0..READINGS_A_NODE).map(|nth| START + nth * seconds * 1_000));
            let cost = |kind| cost_of_a_reading(&stages(scope, kind), &past, &live);
            let rounds = [(); ROUNDS].map(|()| kinds.each_ref().map(cost));
            let case = format!("{scope:?}, a reading every {seconds} s");
            figures.add(&format!("Threshold, {case}"), "ns a reading", rounds.map(|costs| costs[0]));
            for (nth, (kind, _)) in kinds.iter().enumerate().skip(1) {
                let ratios = rounds.map(|costs| costs[nth] / costs[0]);
                figures.add(&format!("{kind}, {case}"), "times the cost", ratios);
            }
        }
    }
}
