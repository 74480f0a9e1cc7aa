//! Whether a person would be told: of an alert, and of the site's own death.

use serde_json::Value;

use super::facts::{Answers, items, text, texts};
use super::verdict::{Verdict, sentence};

const ADD_A_SINK: &str =
    "Run `sudo swale setup --email ADDRESS --smtp HOST`, or add a Sink with `inputs: [{alerts: Warning}]`.";

pub(super) fn alarms(answers: &Answers) -> Verdict {
    // An Info rule that switches a device is a thermostat, and no alarm.
    let is_alarm = |source: &&Value| source["severity"] != "Info" || source["drivesADevice"] == false;
    let sources = Vec::from_iter(items(&answers.safeguards["alertSources"]).filter(is_alarm));
    let mut verdict = Verdict::unless_faults("Every rule's alerts go to e-mail, Alertmanager or a webhook.");
    if sources.is_empty() {
        verdict.add_fault(
            "The site has no rule, so nothing raises an alarm.",
            "Add one, as with `sudo swale init --mqtt --frost-alarm`.",
        );
    }
    let (mut unheard, mut on_mqtt, mut in_part) = (Vec::new(), Vec::new(), Vec::new());
    for source in sources {
        let id = text(&source["id"]);
        let has = |key: &str| items(&source[key]).next().is_some();
        match (has("sinks"), has("mqttSinks"), source["missedNode"].as_str()) {
            (true, _, None) => {}
            (true, _, Some(node)) => in_part.push(format!("{id} for {node}")),
            (false, true, _) => on_mqtt.push(id.into()),
            (false, false, _) => unheard.push(format!("{id} ({})", text(&source["severity"]))),
        }
    }
    if unheard.is_empty() && on_mqtt.is_empty() && answers.safeguards["reportsHealth"] == false {
        verdict.add_fault("Nobody is told of a silent sensor or a failed stage.", ADD_A_SINK);
    }
    verdict.add_fault_of(unheard, "These alerts reach nobody", ADD_A_SINK);
    verdict.add_fault_of(
        in_part,
        "Every Sink's `where` leaves out some alerts",
        "Widen a Sink's `where`, or add a Sink.",
    );
    for alert in answers.firing("Undelivered") {
        verdict.add_fault(
            sentence(text(&alert["message"])),
            "Mend the Sink's server or its Secret. It then sends what it has kept.",
        );
    }
    let scope = |silence: &Value| {
        let parts = Vec::from_iter(
            ["source", "nodeGroupId", "nodeId"].iter().filter_map(|key| silence[key].as_str()),
        );
        if parts.is_empty() { "everything".into() } else { parts.join(" ") }
    };
    verdict.add_fault_of(
        items(&answers.silences["silences"]).map(scope).collect(),
        "A silence stops the messages of",
        "End it on the dashboard's page Alerts, or with `swale silence` and `--for 0s`.",
    );
    let blind = items(&answers.safeguards["alertSources"]).filter(|source| source["lacksReadings"] == true);
    verdict.add_unknown_of(
        blind.map(|source| text(&source["id"]).into()).collect(),
        "No sensor has lately given these rules a reading, so they may be watching nothing",
    );
    verdict.add_unknown_of(on_mqtt, "These alerts go only to MQTT, and Swale can't see who listens there");
    verdict
}

pub(super) fn heartbeat(answers: &Answers) -> Verdict {
    let sinks = texts(&answers.safeguards["heartbeats"]);
    let is_calling =
        |id: &&String| answers.resources().any(|sink| sink["id"] == **id && sink["ready"] == true);
    match sinks.iter().find(is_calling) {
        Some(sink) => Verdict::unless_faults(format!("{sink} is set to call a watchdog.")),
        None if sinks.is_empty() => Verdict::fault(
            "The site has no heartbeat, so nobody is told if this machine, its power or its network fails.",
            "Have it call a watchdog elsewhere: run `sudo swale setup --heartbeat URL`, or add a Sink with `heartbeat`.",
        ),
        None => Verdict::fault(
            format!("{} doesn't reach its watchdog.", sinks.join(", ")),
            "Check its URL, and that this machine can reach it.",
        ),
    }
}
