//! What a WindowedStatistic takes for a reading. The stage runs alone in this process, on events that it need not parse.

use std::rc::Rc;
use std::time::Instant;

use serde_json::{Value, json};
use swale_crds::{Resource, Stage};
use swale_events::Timestamp;
use swale_stages::{Event, Output, Task};
use swale_tests::resource;

use crate::figures::Figures;
use crate::workload::Workload;

/// A hundred days of 100 nodes, which report every ten minutes.
const WORKLOAD: Workload = Workload { interval: 600_000, ..Workload::new(100, 10, 1_440_000) };
const ROUNDS: usize = 5;

fn stage(spec: &Value, window: &Value) -> Stage {
    let mut spec = spec.clone();
    (spec["quantity"], spec["window"]) = (json!("t"), window.clone());
    let resources = [
        resource("Ingestion", "site", json!({"quantities": [{"name": "t"}]})),
        resource("Splitter", "site", json!({"quantities": ["t"]})),
        resource("WindowedStatistic", "a", spec),
    ];
    swale_crds::plan(&resources.map(|one| Resource::decode(&one).unwrap()), "").remove(2).outcome.unwrap()
}

/// In nanoseconds. An event keeps its typed form, so only the first run parses it.
fn cost_of_a_reading(stage: &Stage, events: &[Rc<Event>]) -> f64 {
    let (mut task, mut output, mut results, began) =
        (Task::new(stage, 1), Output::default(), 0, Instant::now());
    for event in events {
        task.offer(0, Timestamp::MIN, event.clone(), &mut output);
        while task.step(&mut output) {}
        results += output.records().count();
        output.clear();
    }
    assert!(results >= 9_000, "{results}");
    began.elapsed().as_nanos() as f64 / events.len() as f64
}

pub(crate) fn run(figures: &mut Figures) {
    let events: Vec<_> = WORKLOAD.readings().map(|reading| Event::from_json(reading.measurement())).collect();
    let windows =
        [json!({"size": "1h"}), json!({"days": 1, "timeZone": "Europe/Amsterdam", "since": "2026-01-01"})];
    let costs =
        |spec: &Value| windows.each_ref().map(|window| cost_of_a_reading(&stage(spec, window), &events));
    let mean = json!({"statistic": "Mean"});
    costs(&mean);
    for spec in [
        json!({"statistic": "Increase"}),
        json!({"statistic": "Integral", "hold": "30m", "of": "max(value - 10, 0)"}),
        json!({"statistic": "TimeMean", "hold": "30m"}),
        json!({"statistic": "CircularMean"}),
        json!({"statistic": "First"}),
        json!({"statistic": "Last"}),
    ] {
        let (rounds, name): (Vec<_>, _) =
            ((0..ROUNDS).map(|_| (costs(&spec), costs(&mean))).collect(), &spec["statistic"]);
        figures.add(&format!("{name}, an hour"), "ns a reading", rounds.iter().map(|(own, _)| own[0]));
        for (nth, window) in ["an hour", "a season"].into_iter().enumerate() {
            let ratios = rounds.iter().map(|(own, mean)| own[nth] / mean[nth]);
            figures.add(&format!("{name} against Mean, {window}"), "times the cost", ratios);
        }
        let ratios = rounds.iter().map(|(own, _)| own[1] / own[0]);
        figures.add(&format!("{name}, a season against an hour"), "times the cost", ratios);
    }
}
