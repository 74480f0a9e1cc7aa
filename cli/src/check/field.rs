//! The sensors, and the devices that take commands.

use itertools::Itertools;
use serde_json::Value;

use super::facts::{Answers, items, node_of, text, texts};
use super::verdict::{Verdict, sentence, some_of};

/// Readings that were meant for a rule, and never got there. An unknown quantity is one that nobody has asked for.
const REFUSALS: [&str; 4] = ["Undecodable", "TooLarge", "UnknownUnit", "UnknownState"];
const RECENT_MILLIS: i64 = 15 * 60_000;

pub(super) fn sensors(answers: &Answers) -> Verdict {
    let count =
        |key: &str| answers.nodes[key].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0usize);
    // The console lists the unheard nodes first, then the silent ones, and then the faulty ones.
    let mut rows = items(&answers.nodes["nodes"]).map(node_of);
    let [unheard, silent, faulty] =
        ["unheard", "silent", "faulty"].map(|sort| Vec::from_iter(rows.by_ref().take(count(sort))));
    let mut verdict = Verdict::unless_faults(format!("Each is reporting, {} in all.", count("total")));
    if count("total") == 0 {
        verdict.add_fault(
            "No sensor has been heard.",
            "Find them with `sudo swale init --mqtt`, or wait for their next report.",
        );
    }
    let alerted = |check| {
        let alerts = answers.firing(check).filter(|alert| text(&alert["source"]).starts_with("HealthCheck/"));
        Vec::from_iter(alerts.map(node_of).unique())
    };
    // The console forgets a node that has long been silent, and its alert doesn't.
    let silent = if count("silent") + count("faulty") > 0 { silent } else { alerted("Silence") };
    if !silent.is_empty() {
        verdict.add_fault(
            format!("Silent: {}.", some_of(&silent, count("silent").max(silent.len()))),
            "Look at their batteries and their reception. Give one that is gone for good `retired` in an Inventory.",
        );
    }
    let unheard = if count("unheard") > 0 { unheard } else { alerted("NeverHeard") };
    if !unheard.is_empty() {
        verdict.add_fault(
            format!("Expected, and not heard: {}.", some_of(&unheard, count("unheard").max(unheard.len()))),
            "Wait for their next report. If none comes, see that they are on, and that their IDs are spelt as they send them.",
        );
    }
    if count("faulty") > 0 {
        verdict.add_fault(
            format!(
                "Heard, but with a reading that has stopped or is bad: {}.",
                some_of(&faulty, count("faulty"))
            ),
            "The dashboard's page Sensors shows which reading. Look at that probe and its cable.",
        );
    }
    let is_recent = |problem: &&Value| problem["last"].as_i64() > Some(answers.now() - RECENT_MILLIS);
    let refusals =
        items(&answers.problems["problems"]).filter(|one| REFUSALS.contains(&text(&one["reason"])));
    let refusals = Vec::from_iter(refusals.filter(is_recent).filter(|problem| problem["state"] != "Cured"));
    if let Some(first) = refusals.first() {
        let senders = Vec::from_iter(refusals.iter().map(|problem| node_of(problem)).unique());
        let (senders, why) = (some_of(&senders, senders.len()), sentence(text(&first["message"])));
        verdict.add_fault(
            format!("Readings were refused in the last 15 minutes, from {senders}: {why}"),
            "The dashboard's page Rejected has each message, and what is wrong with it.",
        );
    }
    verdict
}

pub(super) fn devices(answers: &Answers) -> Verdict {
    // An override with a mistyped group leaves a device that no rule drives.
    let is_driven = |device: &&Value| {
        device["actuator"].is_string() && !(device["automatic"].is_null() && device["present"].is_null())
    };
    let devices = Vec::from_iter(items(&answers.actuators["devices"]).filter(is_driven));
    let mut verdict = Verdict::unless_faults(match devices.len() {
        0 => "The site has no Actuator.".into(),
        count => format!("Each has confirmed its last change, {count} in all."),
    });
    let has_alert = |device: &Value, check| {
        let is_its = |alert: &Value| {
            alert["source"] == device["actuator"] && alert["nodeGroupId"] == device["nodeGroupId"]
        };
        answers.firing(check).any(is_its)
    };
    let mute = texts(&answers.safeguards["withoutReports"]);
    let (mut unconfirmed, mut blind, mut awaited, mut idle) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for device in &devices {
        let list = if device["contradicted"] == true || has_alert(device, "Unconfirmed") {
            &mut unconfirmed
        } else if has_alert(device, "Silence") {
            &mut blind
        } else if device["present"].is_null() {
            &mut idle
        } else if device["confirmed"] != true && !mute.iter().any(|actuator| device["actuator"] == *actuator)
        {
            &mut awaited
        } else {
            continue;
        };
        list.push(node_of(device));
    }
    let actuators = answers.resources().filter(|resource| text(&resource["id"]).starts_with("Actuator/"));
    let without_device =
        actuators.filter(|actuator| devices.iter().all(|device| device["actuator"] != actuator["id"]));
    idle.extend(without_device.map(|actuator| text(&actuator["id"]).to_owned()));
    verdict.add_fault_of(
        unconfirmed,
        "Not confirming their commands",
        "See that they have power and reach the broker, and that the Actuator has their topics.",
    );
    verdict.add_fault_of(
        mute,
        "Nothing tells whether these relays obey",
        "Give each Actuator an `mqtt.stateTopic`.",
    );
    verdict.add_fault_of(
        blind,
        "Held in their safe state, as their sensors are silent",
        "Mend those sensors.",
    );
    verdict.add_unknown_of(awaited, "No report of the present command yet");
    verdict.add_unknown_of(idle, "Untested, as they have had no command yet");
    verdict.add_unknown_of(
        texts(&answers.safeguards["withoutTimer"]),
        "These set no timer, so their relays stay on if Swale fails, unless they have a limit of their own",
    );
    verdict
}
