//! Alerts come once, and reach their receiver.

use std::collections::BTreeMap;

use swale_events::{Alert, AlertState, topics};

use super::{decode, text};
use crate::run::{LAST_GROUP, Run};
use crate::site::{ALARMS, HISTORY, REGROUPED, RULE, SPLITTER};

/// All sensors are cool in the end. This holds through the edits that move a rule's keys, for which there is no replay.
pub(super) fn each_alert_fires_once_and_resolves(run: &Run) {
    for stage in [RULE, REGROUPED].iter().filter_map(|id| run.site.stages.get(*id)) {
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        let alerts =
            Vec::from_iter(run.read(&stage.routes[0][0]).iter().map(|record| decode::<Alert>(record)));
        alerts.iter().for_each(|alert| by_id.entry(&alert.id).or_default().push(alert));
        // A key that fires twice at one timestamp has the same ID twice, but no two readings have the same value.
        for (id, events) in by_id {
            let mut values = Vec::new();
            for pair in events.chunks(2) {
                let states = Vec::from_iter(pair.iter().map(|alert| alert.state));
                assert_eq!(
                    states,
                    [AlertState::Firing, AlertState::Resolved],
                    "{}: the alert {id}",
                    stage.id
                );
                assert!(!values.contains(&pair[0].value), "{}: the alert {id} fires twice", stage.id);
                values.push(pair[0].value);
            }
        }
        let has_resumed = alerts.iter().any(|alert| alert.node_group_id.as_deref() == Some(LAST_GROUP));
        assert!(has_resumed || stage.single_task, "{} gives no alert after the faults", stage.id);
    }
}

/// The webhook gets each alert, unless the Sink has given it up and told a person so. The database gets each reading.
pub(super) fn each_event_is_delivered(run: &mut Run) {
    let mut alerts = run.read(topics::ALERTS);
    let mut readings = match run.site.stages.contains_key(HISTORY) {
        true => run.read(&run.site.stages[SPLITTER].routes[0][0]),
        false => Vec::new(),
    };
    let source = format!(r#""source":"{ALARMS}""#);
    let undelivered = |run: &mut Run| {
        let is_reported = run.read(topics::HEALTH_ALERTS).iter().any(|alert| text(alert).contains(&source));
        let mut given_up = if is_reported { run.read(topics::DEAD_LETTERS) } else { Vec::new() };
        given_up.retain(|letter| text(letter).contains(&source));
        alerts.retain(|record| {
            !run.stores.webhook.lock().got.contains(text(record).as_bytes())
                && !given_up.iter().any(|letter| text(letter).contains(decode::<Alert>(record).id.as_str()))
        });
        readings.retain(|record| !run.stores.database.lock().got.contains(text(record).as_bytes()));
        alerts.iter().chain(&readings).next().map(|record| format!("the delivery of {}", text(record)))
    };
    run.wait_while(undelivered);
    if run.stores.webhook.lock().repeats > 0 {
        run.branches.count("an alarm is delivered twice");
    }
}
