//! What a report makes of events.
#![allow(clippy::unwrap_used)]

mod excursions;
mod figures;
mod gaps;
mod output;

use std::ops::Range;

use jiff::civil::date;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use swale_crds::{Filter, GroupBy, Inventories, Resource};
use swale_events::{Timestamp, Window};
use swale_report::{Content, Definition, Draft, Every, Input, Limits, Period, Report};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// Monday 19 October 2026, 00:00 in Amsterdam. Summer time ends on that week's Sunday.
const MONDAY: i64 = 1_792_360_800_000;
const WEEK: i64 = 7 * DAY + HOUR;

/// A topic, and an event on it.
type Event = (&'static str, Value);

fn definition() -> Definition {
    let input =
        |title: &str, topic: &str, content| Input { title: title.into(), topic: topic.into(), content };
    let limits =
        Limits { watches: "t".into(), above: Some(8.0), below: Some(2.0), filter: Filter::default() };
    Definition {
        name: "cold".into(),
        every: Every::Week,
        zone: TimeZone::get("Europe/Amsterdam").unwrap(),
        inputs: vec![
            input("t", "readings", Content::Readings),
            input("Formula/f", "results", Content::Results(GroupBy::Node)),
            input("Threshold/warm", "alerts", Content::Alerts(Some(limits))),
        ],
        filter: Filter { groups: ["g".into()].into(), ..Filter::default() },
        inventories: Inventories::default(),
        calibrations: Vec::new(),
        exclusions: Vec::new(),
        acknowledgements: Some("acknowledgements".into()),
    }
}

fn with_inventory(nodes: Value) -> Definition {
    let resource = |kind: &str, spec: Value| {
        let manifest = json!({"apiVersion": "swale.dev/v1alpha1", "kind": kind, "metadata": {"name": "g"}, "spec": spec});
        Resource::decode(&manifest).unwrap()
    };
    let resources = [
        resource("Ingestion", json!({"quantities": [{"name": "t"}]})),
        resource("Inventory", json!({"nodes": nodes})),
    ];
    let stages =
        Vec::from_iter(swale_crds::plan(&resources, "").into_iter().filter_map(|one| one.outcome.ok()));
    Definition { inventories: Inventories::of(&stages), ..definition() }
}

/// All times in these tests are counted from `MONDAY`.
fn at(time: i64) -> Timestamp {
    Timestamp(MONDAY + time)
}

fn span(times: Range<i64>) -> Window {
    Window { start: at(times.start), end: at(times.end) }
}

fn reading(node: &str, time: i64, value: f64) -> Event {
    let event = json!({"name": "t", "value": value, "unit": "celsius", "nodeId": node, "nodeGroupId": "g",
        "timestamp": at(time), "receivedAt": at(time + 80)});
    ("readings", event)
}

/// A reading of 5 every ten minutes.
fn steady(node: &str, times: Range<i64>) -> Vec<Event> {
    times.step_by(10 * MINUTE as usize).map(|time| reading(node, time, 5.0)).collect()
}

fn result(times: Range<i64>, value: f64) -> Event {
    let (_, event) = with(reading("a", times.end, value), json!({"window": span(times), "revision": 0}));
    ("results", event)
}

fn alert(node: &str, state: &str, times: Range<i64>) -> Event {
    let event = json!({"id": format!("{node}{}", times.start), "source": "Threshold/warm", "microserviceId": "m",
        "state": state, "severity": "Critical", "name": "t", "value": 8.5, "unit": "celsius", "nodeId": node,
        "nodeGroupId": "g", "message": "", "since": at(times.start), "timestamp": at(times.end), "receivedAt": at(times.end)});
    ("alerts", event)
}

fn acknowledgement(node: &str, since: i64, by: &str, time: i64) -> Event {
    let event = json!({"type": "Acknowledgement", "id": format!("{node}{since}"), "source": "Threshold/warm", "by": by,
        "receivedAt": at(time)});
    ("acknowledgements", event)
}

fn with((topic, mut event): Event, fields: Value) -> Event {
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    (topic, event)
}

fn draft(definition: &Definition, events: &[Event], now: i64) -> Draft {
    let period = Period::holding(definition.every, &definition.zone, date(2026, 10, 21)).unwrap();
    let mut draft = Draft::new(definition, &period, at(now), &std::env::temp_dir());
    for (topic, event) in events {
        draft.add(topic, event.to_string().as_bytes()).unwrap();
    }
    draft
}

fn report_of(definition: &Definition, events: &[Event]) -> Report {
    draft(definition, events, WEEK + DAY).finish().unwrap()
}

fn report(events: &[Event]) -> Report {
    report_of(&definition(), events)
}
