//! The site itself, its clock, its disk and its broker.

use swale_gateway::BrokerState;

use super::facts::{Answers, Facts, NoAnswer, items, lacks_progress, node_of, text};
use super::verdict::{Verdict, sentence};

const SEE_THE_LOG: &str =
    "The log says more: `journalctl -u swale`, or on a cluster `kubectl -n swale logs`.";
/// The same as for the health alert `Site`.
const MAX_DELAY_MILLIS: i64 = 300_000;
/// Half of what an Ingestion and an Actuator allow by default.
const MAX_CLOCK_ERROR_MILLIS: i64 = 30_000;

pub(super) fn site(facts: &Facts) -> Verdict {
    let url = &facts.console_url;
    let answers = match &facts.answers {
        Ok(answers) => answers,
        Err(NoAnswer::Down) => {
            let cure = "Run `sudo systemctl start swale`, or on a cluster look at its pods. If it is elsewhere, give --from.";
            return Verdict::fault(format!("The site is down: nothing answers at {url}."), cure);
        }
        Err(NoAnswer::Hung) => {
            let cure = "Run `sudo systemctl restart swale`, or on a cluster restart the console's pod.";
            return Verdict::fault(format!("The site is stuck: {url} gives no answer in time."), cure);
        }
        Err(NoAnswer::Refused(401 | 403, _)) => {
            return Verdict::unknown("The console wants one of its tokens. Use sudo, or give --token-file.");
        }
        Err(NoAnswer::Refused(status, message)) => {
            let cure = "See that --from names a console, of the same version as this program.";
            return Verdict::fault(format!("{url} answers {status}: {}", sentence(message)), cure);
        }
    };
    let mut verdict =
        Verdict::unless_faults(format!("Each resource is running, {} in all.", answers.resources().count()));
    if answers.pipeline["replay"] == true {
        verdict.add_fault("This is a replay of a file, and no live site.", "Run the site without --input.");
    }
    if let Some(Err(url)) = &facts.gateway {
        let cause = format!("The gateway gives no answer at {url}, so it may take no readings.");
        verdict.add_fault(cause, "Start it, or give its address with --gateway.");
    }
    let troubles = items(&answers.pipeline["problems"]).map(text).chain(answers.pipeline["trouble"].as_str());
    troubles.for_each(|trouble| verdict.add_fault(sentence(trouble), SEE_THE_LOG));
    resources(answers, &mut verdict);
    if answers.pipeline["catchingUp"] == true {
        verdict.add_unknown(
            "The console is still reading the past, so all below may be out of date. Try again.",
        );
    }
    verdict
}

fn resources(answers: &Answers, verdict: &mut Verdict) {
    let (mut suspended, mut behind, mut unmeasured) = (Vec::new(), Vec::new(), Vec::new());
    for resource in answers.resources() {
        let id = text(&resource["id"]);
        let delay = resource["completeThrough"].as_i64().map(|time| answers.now().saturating_sub(time));
        match text(&resource["reason"]) {
            "Suspended" | "SourceSuspended" => suspended.push(id.into()),
            _ if resource["ready"] == false => {
                let cause = format!("{id} is not ready: {}", sentence(text(&resource["message"])));
                verdict.add_fault(cause, "Mend that, or wait if it is only starting.");
            }
            _ if lacks_progress(resource) => unmeasured.push(id.into()),
            _ if delay > Some(MAX_DELAY_MILLIS) => behind.push(id.into()),
            _ => {}
        }
    }
    verdict.add_fault_of(
        suspended,
        "Suspended, or waiting for one that is",
        "Take `runtime.suspend` out, or delete it.",
    );
    verdict.add_fault_of(behind, "Over five minutes behind", SEE_THE_LOG);
    verdict.add_unknown_of(unmeasured, "The console doesn't know yet whether these keep up");
}

pub(super) fn clock(facts: &Facts) -> Verdict {
    let Ok(answers) = &facts.answers else {
        return Verdict::unknown("Not checked, as the console gave no answer.");
    };
    let mut verdict = Verdict::unless_faults("It agrees with a time server.");
    let set_it = "Run `sudo timedatectl set-ntp true`, and let the machine reach a time server.";
    if answers.clock_ahead.abs() > MAX_CLOCK_ERROR_MILLIS {
        let side = if answers.clock_ahead > 0 { "ahead of" } else { "behind" };
        let cause =
            format!("The site's clock is {} s {side} this machine's.", answers.clock_ahead.abs() / 1_000);
        verdict.add_fault(cause, set_it);
    } else {
        match facts.is_synchronized {
            Some(true) => {}
            Some(false) => {
                verdict.add_fault("This machine's clock follows no time server, so it may be wrong.", set_it)
            }
            None => verdict.add_unknown("This machine doesn't say whether its clock follows a time server."),
        }
    }
    verdict.add_fault_of(
        answers.firing("Clock").map(node_of).collect(),
        "Rules pass over the readings of sensors whose clocks are wrong",
        "Set their clocks and their time zones.",
    );
    verdict
}

pub(super) fn disk(answers: &Answers) -> Verdict {
    let disk = &answers.safeguards["disk"];
    if let Some(failure) = disk["failure"].as_str() {
        let cause = format!("Nothing is stored and no rule runs, because {}", sentence(failure));
        return Verdict::fault(cause, "Make room on the disk, or replace it.");
    }
    match disk["availableBytes"].as_u64().zip(disk["reserveBytes"].as_u64()) {
        Some((available, reserve)) if available < reserve => Verdict::fault(
            format!("The data folder's disk is nearly full, with {} MiB left.", available >> 20),
            "Make room on it, or lower --keep-mib.",
        ),
        Some((available, _)) => Verdict::unless_faults(format!("{} MiB are free.", available >> 20)),
        None if disk.is_null() => {
            Verdict::unknown("Swale can't see Kafka's disks. Watch them with your cluster's monitoring.")
        }
        None => Verdict::unknown("The disk's size is not known."),
    }
}

pub(super) fn broker(facts: &Facts) -> Verdict {
    let state = match &facts.gateway {
        Some(Ok(state)) => state,
        Some(Err(_)) => return Verdict::unknown("Not checked, as the gateway gave no answer."),
        None => return Verdict::unknown("Only the gateway knows. Give its address with --gateway."),
    };
    let needs_one = facts.answers.as_ref().is_ok_and(|answers| answers.safeguards["needsBroker"] == true);
    match state {
        BrokerState::Connected => Verdict::unless_faults("The gateway is connected to it."),
        BrokerState::Unused if needs_one => Verdict::unknown(
            "Relays need a broker, and the gateway's configuration names none that it could check.",
        ),
        BrokerState::Unused => Verdict::unless_faults("The gateway uses none."),
        BrokerState::Unreachable => Verdict::fault(
            "The gateway can't reach the broker, so MQTT brings no readings and takes no commands.",
            "Start the broker, as with `sudo systemctl start swale-mosquitto`, or mend its url in gateway.yaml.",
        ),
        BrokerState::LoginRefused => Verdict::fault(
            "The broker refuses the gateway's login.",
            "Mend the username and the password file in gateway.yaml, or the broker's users.",
        ),
        BrokerState::Misconfigured => Verdict::fault(
            "The gateway can't use its password file or its certificates for the broker.",
            SEE_THE_LOG,
        ),
    }
}
