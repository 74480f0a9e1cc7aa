//! The text of the manifests.

use std::collections::BTreeMap;

use serde_json::json;
use swale_events::DEFAULT_GROUP;

use super::device::Relay;
use super::existing::Existing;
use super::survey::{Quantity, Sensors, Survey, free_name};
use super::yaml::{flow, resource, text};

pub(super) const FROST: &str = "frost";
/// Zigbee's sensors report an unchanged value about once an hour.
const NUMBER_HOLD: &str = "2h";
/// A door may stay shut for days.
const STATE_HOLD: &str = "168h";
/// A battery's or the mains' daily mean tells nobody anything.
const WITHOUT_FIGURE: [&str; 4] = ["battery", "battery_low", "current", "voltage"];
const MAX_NAMED_SENSORS: usize = 12;

/// The Ingestion, the Splitter, the Inventories and the daily figures. Empty if the site lacks nothing.
pub(super) fn sensors(survey: &Survey, existing: &Existing, name: &str, zone: &str) -> String {
    let mut yaml = String::new();
    let quantities = Vec::from_iter(survey.new_quantities());
    if !quantities.is_empty() {
        let line = |(name, Quantity { unit, states, .. }, _): &(&String, &Quantity, Sensors)| {
            let states = states.map(|[on, off]| json!({on: 1, off: 0}));
            format!("\n    - {}", flow(&json!({"name": name, "unit": unit, "states": states})))
        };
        let spec = format!("\n  quantities:{}", String::from_iter(quantities.iter().map(line)));
        let comment = "What the sensors measure. Change a unit, and its readings are converted.";
        yaml += &resource(comment, "Ingestion", name, &spec);
        let names = Vec::from_iter(quantities.iter().map(|(name, ..)| name));
        let comment = "Gives each quantity a stream of its own, for rules to read.";
        yaml += &resource(comment, "Splitter", name, &format!("\n  quantities: {}", flow(&json!(names))));
    }
    yaml += &inventories(survey, existing, name);
    for (name, quantity, sensors) in quantities {
        yaml += &daily_figure(name, quantity, sensors, zone, existing).unwrap_or_default();
    }
    yaml
}

fn inventories(survey: &Survey, existing: &Existing, name: &str) -> String {
    let listed = existing.listed_nodes();
    let mut groups = BTreeMap::<_, String>::new();
    for ((group, id), node) in &survey.nodes {
        // An Inventory takes a device of the default group into its own, and knows a part by its device or its probe.
        let names = id.split('/').chain([id.as_str()]);
        let mut groups_that_list = names.filter_map(|name| listed.get(&name.to_lowercase())).flatten();
        if groups_that_list.any(|its| its == group || group == DEFAULT_GROUP) {
            continue;
        }
        let promised = node.promised_seconds.iter().copied().collect::<Option<Vec<_>>>();
        let longest =
            promised.and_then(|all| all.into_iter().max()).filter(|one| (60..=604_800).contains(one));
        let silent_after = longest.map(|seconds| format!("{seconds}s"));
        let entry = json!({"id": id, "label": node.label, "silentAfter": silent_after});
        *groups.entry(group).or_default() += &format!("\n    - {}", flow(&entry));
    }
    let comment = "The sensors that the site should have. Swale tells you of one that it never hears.\n\
        Give each a `label`, which is the name that people see.";
    let mut yaml = String::new();
    for (nth, (group, nodes)) in groups.into_iter().enumerate() {
        let name = if nth == 0 { name.into() } else { format!("{name}-group-{}", nth + 1) };
        yaml +=
            &resource(comment, "Inventory", &name, &format!("\n  group: {}\n  nodes:{nodes}", text(group)));
    }
    yaml
}

/// A plain mean of a sensor that reports on change would count its restless hours most.
fn daily_figure(
    name: &str,
    quantity: &Quantity,
    sensors: Sensors,
    zone: &str,
    existing: &Existing,
) -> Option<String> {
    let (word, statistic, hold, comment) = match (quantity.states, quantity.unit.as_deref()) {
        _ if WITHOUT_FIGURE.contains(&name) => return None,
        (Some([on, _]), _) => {
            ("share", "TimeMean", Some(STATE_HOLD), format!("share of time with {name} {on}"))
        }
        _ if name == "energy" || sensors.counters == sensors.count => {
            ("increase", "Increase", None, format!("rise of {name}"))
        }
        // An angle, a code or a mix with counters has no mean.
        (None, None | Some("°")) => return None,
        _ if sensors.counters > 0 => return None,
        _ if sensors.on_change > 0 => ("mean", "TimeMean", Some(NUMBER_HOLD), format!("mean {name}")),
        _ => ("mean", "Mean", None, format!("mean {name}")),
    };
    let mut comment = format!("Each day's {comment}, for each node.");
    let mut spec = format!("\n  quantity: {}\n  statistic: {statistic}", text(name));
    if let Some(hold) = hold {
        comment += "\nSome report only on change, so a value counts until the next, and for `hold` at most.";
        spec += &format!("\n  hold: {hold}");
    }
    spec += &format!("\n  window: {{days: 1, timeZone: {}}}", text(zone));
    let wanted = format!("{}-{word}", name.replace('_', "-"));
    let name = free_name(&wanted, '-', |name| !existing.has("WindowedStatistic", name));
    Some(resource(&comment, "WindowedStatistic", &name, &spec))
}

pub(super) fn frost(survey: &Survey) -> String {
    let mut comment =
        "A frost alarm. It fires when any temperature is below 2 °C, and ends at 3 °C.".to_owned();
    let nodes = survey.nodes.iter().filter(|(_, node)| node.quantities.contains("temperature"));
    let ids = Vec::from_iter(nodes.map(|((_, id), _)| id.as_str()));
    if (1..=MAX_NAMED_SENSORS).contains(&ids.len()) {
        comment += &format!("\nThe sensors so far: {}.", ids.join(", "));
    }
    comment += "\nLeave out one that is outdoors or in a freezer with `where: {excludeNodes: [ITS-ID]}`.";
    let mut spec = "\n  quantity: temperature\n  below: 2\n  hysteresis: 1\n  severity: Critical".to_owned();
    let temperature = survey.quantities.get("temperature");
    if let Some(unit) = temperature.and_then(|quantity| quantity.unit.as_deref())
        && let Some(conversion) = swale_units::Converter::to(unit).from("celsius")
    {
        // The site may keep its temperatures in Fahrenheit.
        let [limit, margin] =
            [conversion.apply(2.0), conversion.scale()].map(|value| (value * 100.0).round() / 100.0);
        spec = spec.replace("below: 2", &format!("below: {limit}"));
        spec = spec.replace("hysteresis: 1", &format!("hysteresis: {margin}"));
    }
    // With `hold`, a heater would wait that long for a dead sensor that reports steadily too.
    match temperature.and_then(|quantity| quantity.sensors) {
        Some(Sensors { on_change: 0, .. }) | None => {}
        Some(Sensors { count, on_change, .. }) if on_change == count => {
            spec += &format!("\n  hold: {NUMBER_HOLD}")
        }
        Some(_) => {
            comment +=
                &format!("\nSome report only on change. So if you add `for`, add `hold: {NUMBER_HOLD}` too.")
        }
    }
    resource(&comment, "Threshold", FROST, &spec)
}

pub(super) fn actuator(name: &str, group: &str, relay: &Relay) -> String {
    let mut comment = format!(
        "The relay {name}, as a heater: it is on while Threshold/{FROST} fires. Name another rule in `from` for another job.\n"
    );
    if relay.has_timer {
        comment += "Each ON sets the relay's own timer, so it goes off within 10 minutes if Swale stops.\n";
    }
    comment += relay.advice;
    let [on, off] = relay.commands.each_ref().map(|command| text(command));
    let mut spec = format!("\n  from: Threshold/{FROST}");
    // An Inventory may yet move the default group's sensors into another, and the relay must go on following them.
    if group != DEFAULT_GROUP {
        spec += &format!("\n  where: {{groups: [{}]}}", text(group));
    }
    spec += &format!("\n  device: {}\n  onFiring: {on}\n  onResolved: {off}\n  mqtt:", text(name));
    let mqtt = json!(relay.mqtt);
    for key in
        ["topic", "body", "stateTopic", "state", "query"].into_iter().filter(|key| !mqtt[key].is_null())
    {
        spec += &format!("\n    {key}: {}", flow(&mqtt[key]));
    }
    resource(&comment, "Actuator", name, &spec)
}
