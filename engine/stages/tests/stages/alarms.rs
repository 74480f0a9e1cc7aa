//! When a Sink sends an alert: `after`, `repeat`, acknowledgements, silences, storms and backlogs. And its heartbeat.

use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::{Timestamp, topics};

use crate::harness::{self, Harness, T0, column, measurement};

const WEBHOOK: &str = "webhook: {url: 'http://pager', body: '{{ message }}'}";
const PROGRAM: &str = "webhook: {url: 'http://pager'}";
const MAIL: &str = "email: {to: [night@example.org], serverFrom: {name: smtp}}";

fn stage(spec: &str) -> Stage {
    stage_of("Info", "{alerts: Warning}", spec)
}

/// A Sink with this `input`, of a site whose rule has this `severity`.
fn stage_of(severity: &str, input: &str, spec: &str) -> Stage {
    let rule = format!("{{quantity: t, below: 2, severity: {severity}}}");
    let stages = harness::pipeline(&[
        ("Threshold/frost", &rule),
        ("Sink/a", &format!("{{inputs: [{input}], {spec}}}")),
    ]);
    stages.into_iter().find(|stage| stage.outlet().is_some()).unwrap()
}

/// Times are seconds after `T0`, here and below.
fn alert(node: &str, state: &str, second: i64) -> Value {
    let time = T0 + second * 1_000;
    json!({"id": node, "source": "Threshold/frost", "microserviceId": "x", "state": state, "severity": "Critical", "name": "t",
           "value": 1.0, "nodeGroupId": "h", "nodeId": node, "message": format!("{node} is cold"), "since": T0, "timestamp": time, "receivedAt": time})
}

fn acknowledgement(id: &str, second: i64) -> Value {
    json!({"type": "Acknowledgement", "id": id, "source": "Threshold/frost", "by": "night", "receivedAt": T0 + second * 1_000})
}

fn silence(node: &str, second: i64, until: i64) -> Value {
    json!({"type": "Silence", "nodeId": node, "until": T0 + until * 1_000, "by": "night", "receivedAt": T0 + second * 1_000})
}

fn with(mut event: Value, fields: Value) -> Value {
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event
}

fn deliver(sink: &mut Harness, event: &Value) {
    let topic = match (&event["type"], &event["check"]) {
        (Value::String(_), _) => topics::ACKNOWLEDGEMENTS,
        (_, Value::String(_)) => topics::HEALTH_ALERTS,
        _ => topics::ALERTS,
    };
    sink.deliver(topic, event);
}

/// Runs on a wall clock, with a restart every second. Gives each message with the second at which it was sent.
fn messages(sink: &mut Harness, events: &[Value], seconds: std::ops::Range<i64>) -> Vec<(i64, Value)> {
    let (mut events, mut sent) = (events.iter().peekable(), Vec::new());
    for second in seconds {
        let now = Timestamp(T0 + second * 1_000);
        sink.task.set_wall_clock(now);
        while let Some(event) = events.next_if(|event| event["receivedAt"].as_i64() <= Some(now.0)) {
            deliver(sink, event);
        }
        sink.advance_watermark(now);
        sent.extend(sink.take().into_iter().map(|message| (second, message)));
        sink.restart();
    }
    sent
}

fn story(sent: &[(i64, Value)]) -> Vec<String> {
    let line = |(second, message): &(i64, Value)| {
        let fields = ["nodeId", "count", "state", "withdrawn"].map(|field| &message[field]);
        let words =
            fields.iter().filter(|field| !field.is_null()).map(|field| field.to_string().replace('"', ""));
        format!("{second} {}", Vec::from_iter(words).join(" "))
    };
    sent.iter().map(line).collect()
}

fn run(spec: &str, events: &[Value], end: i64) -> Vec<String> {
    story(&messages(&mut Harness::of_all_inputs(&stage(spec)), events, 0..end))
}

#[test]
fn an_alarm_repeats_until_it_is_acknowledged_and_its_end_is_still_told() {
    let events = [alert("a", "Firing", 0), acknowledgement("a", 25), alert("a", "Resolved", 50)];
    assert_eq!(
        run(&format!("repeat: 10s, {WEBHOOK}"), &events, 70),
        ["2 a Firing", "12 a Firing", "22 a Firing", "52 a Resolved"]
    );
}

#[test]
fn only_what_is_still_firing_and_unacknowledged_is_escalated() {
    let mut events = Vec::from(["a", "b", "c"].map(|node| alert(node, "Firing", 0)));
    events.extend([
        alert("d", "Occurred", 0),
        acknowledgement("a", 5),
        alert("b", "Resolved", 6),
        alert("a", "Resolved", 30),
        alert("c", "Resolved", 30),
    ]);
    assert_eq!(run(&format!("after: 20s, {WEBHOOK}"), &events, 60), ["20 c Firing", "32 c Resolved"]);
}

#[test]
fn a_silence_holds_back_its_nodes_alerts_and_what_still_fires_at_its_end_is_sent() {
    let mut events = vec![silence("a", 0, 20), silence("b", 0, 20)];
    events.extend(["a", "b", "c"].map(|node| alert(node, "Firing", 1)));
    events.push(alert("b", "Resolved", 9));
    assert_eq!(run(WEBHOOK, &events, 40), ["3 c Firing", "20 a Firing"]);
    assert_eq!(run("mongodb: {uriFrom: {name: db, key: uri}}", &events[2..], 40).len(), 4);
}

#[test]
fn whoever_was_sent_an_alert_is_told_of_its_end_in_a_silence_too() {
    let events = [alert("a", "Firing", 0), silence("a", 5, 60), alert("a", "Resolved", 20)];
    assert_eq!(run(&format!("repeat: 10s, {WEBHOOK}"), &events, 70), ["2 a Firing", "22 a Resolved"]);
}

#[test]
fn an_alarm_ends_though_an_edit_has_left_its_group_out_or_lowered_its_severity() {
    let mut lesser = alert("a", "Resolved", 5);
    lesser["severity"] = "Info".into();
    for (filter, end) in [("where: {groups: [other]},", alert("a", "Resolved", 5)), ("", lesser)] {
        let mut sink = Harness::of_all_inputs(&stage(&format!("repeat: 10s, {WEBHOOK}")));
        messages(&mut sink, &[alert("a", "Firing", 0)], 0..5);
        sink.edit(&stage(&format!("repeat: 10s, {filter} {WEBHOOK}")));
        assert_eq!(story(&messages(&mut sink, &[end], 5..40)), ["7 a Resolved"]);
    }
}

#[test]
fn an_alarm_rests_while_its_rule_is_deleted_and_repeats_once_that_is_back() {
    let spec = format!("repeat: 10s, {WEBHOOK}");
    let mut sink = Harness::of_all_inputs(&stage(&spec));
    messages(&mut sink, &[alert("a", "Firing", 0)], 0..5);
    sink.edit(&harness::stage("Sink/a", &format!("{{inputs: [{{alerts: Warning}}], {spec}}}")));
    assert_eq!(story(&messages(&mut sink, &[], 5..40)), [""; 0]);
    sink.edit(&stage(&spec));
    assert_eq!(story(&messages(&mut sink, &[], 40..55)), ["40 a Firing", "50 a Firing"]);
}

#[test]
fn a_lesser_severity_is_not_sent() {
    let mut lesser = alert("a", "Firing", 0);
    lesser["severity"] = "Info".into();
    assert_eq!(run(WEBHOOK, &[lesser, alert("b", "Firing", 0)], 9), ["2 b Firing"]);
}

#[test]
fn five_hundred_sensors_that_fall_silent_at_once_give_one_message_and_so_does_their_return() {
    // They fall silent as they last reported, over half a minute.
    let all =
        |state, start: i64| (0..500).map(move |nth| alert(&format!("n{nth}"), state, start + nth * 30 / 500));
    let events = Vec::from_iter(all("Firing", 0).chain(all("Resolved", 40)));
    let sent = messages(&mut Harness::of_all_inputs(&stage(WEBHOOK)), &events, 0..80);
    assert_eq!(story(&sent), ["31 500 Firing", "71 500 Resolved"]);
    assert!(
        sent[0].1["message"]
            .as_str()
            .unwrap()
            .starts_with("500 alerts of Threshold/frost are firing, such as n0 is cold")
    );
}

#[test]
fn a_backlog_gives_one_summary_of_what_has_ended_and_one_alarm_about_what_has_not() {
    let events = [alert("a", "Firing", 0), alert("b", "Firing", 5), alert("a", "Resolved", 900)];
    let mut sink = Harness::of_all_inputs(&stage(&format!("repeat: 1m, {WEBHOOK}")));
    sink.task.set_wall_clock(Timestamp(T0 + 7_200_000));
    events.iter().for_each(|event| deliver(&mut sink, event));
    sink.advance_watermark(Timestamp(T0 + 7_200_000));
    assert_eq!(sink.rejected(), []);
    assert_eq!(
        story(&messages(&mut sink, &[], 7_200..7_270)),
        ["7200 a 1 Resolved", "7200 b Firing", "7260 b Firing"]
    );

    // A logger that uploads its night gives alerts that are received now.
    let uploaded = |mut alert: Value, second: i64| {
        alert["receivedAt"] = json!(T0 + second * 1_000);
        alert
    };
    let night =
        [("Firing", -9_000, 0), ("Resolved", -8_000, 4), ("Firing", -7_000, 4), ("Resolved", -3_600, 5)];
    let events = Vec::from_iter(night.iter().enumerate().map(|(nth, (state, taken, second))| {
        let episode = json!({"id": (nth / 2).to_string(), "since": T0 + night[nth / 2 * 2].1 * 1_000});
        uploaded(with(alert("a", state, *taken), episode), *second)
    }));
    let sent = messages(&mut Harness::of_all_inputs(&stage(MAIL)), &events, 0..30);
    assert_eq!(story(&sent), ["7 2 Resolved"]);
    assert_eq!(
        sent[0].1["missed"],
        json!([
            "a is cold, from 2026-06-01T05:30:00Z until 2026-06-01T05:46:40Z",
            "a is cold, from 2026-06-01T06:03:20Z until 2026-06-01T07:00:00Z"
        ])
    );
    // Only the second lasted long enough to be escalated.
    let escalated =
        messages(&mut Harness::of_all_inputs(&stage(&format!("after: 30m, {MAIL}"))), &events, 0..30);
    assert_eq!((escalated.len(), &escalated[0].1["id"]), (1, &json!("1")));
    assert_eq!(run(PROGRAM, &events, 30), ["0 a Firing", "4 a Resolved", "4 a Firing", "5 a Resolved"]);
}

#[test]
fn a_raised_severity_is_news_though_the_lower_was_acknowledged_or_not_selected() {
    let warning = with(alert("a", "Firing", 0), json!({"severity": "Warning"}));
    for (input, former) in [("{alerts: Warning}", json!("Warning")), ("{alerts: Critical}", Value::Null)] {
        for is_by_edit in [true, false] {
            let mut sink = Harness::of_all_inputs(&stage_of("Warning", input, MAIL));
            messages(&mut sink, &[warning.clone(), acknowledgement("a", 5)], 0..10);
            sink.edit(&stage_of(if is_by_edit { "Critical" } else { "Warning" }, input, MAIL));
            let again = Vec::from_iter((!is_by_edit).then(|| alert("a", "Firing", 10)));
            let sent =
                Vec::from_iter(messages(&mut sink, &again, 10..30).into_iter().map(|(_, message)| message));
            assert_eq!(
                (column(&sent, "severity"), &sent[0]["formerSeverity"]),
                (json!(["Critical"]), &former)
            );
            assert_eq!(story(&messages(&mut sink, &[alert("a", "Resolved", 30)], 30..40)), ["32 a Resolved"]);
        }
    }
}

#[test]
fn a_health_alert_reaches_its_severitys_sinks_and_the_mail_of_a_rule_that_it_affects_and_repeats_until_acknowledged()
 {
    let silent = |node, rule| {
        let fields = json!({"source": "HealthCheck/site", "check": "Silence", "severity": "Warning", "affects": [rule]});
        with(alert(node, "Firing", 0), fields)
    };
    let answer = with(acknowledgement("a", 15), json!({"source": "HealthCheck/site"}));
    let events = [
        silence("b", 0, 60),
        silent("a", "Threshold/frost"),
        silent("b", "Threshold/frost"),
        silent("c", "Threshold/other"),
        answer,
    ];
    let sent = |input, spec: &str| {
        story(&messages(&mut Harness::of_all_inputs(&stage_of("Info", input, spec)), &events, 0..25))
    };
    assert_eq!(
        sent("{from: Threshold/frost}", &format!("repeat: 10s, {MAIL}")),
        ["2 a Firing", "12 a Firing"]
    );
    assert_eq!(
        sent("{from: Threshold/frost}", "alertmanager: {url: 'http://a'}"),
        ["0 a Firing", "15 a Firing acknowledged by night"]
    );
    assert_eq!(sent("{alerts: Warning}", PROGRAM), ["0 a Firing", "0 c Firing"]);
    assert_eq!(sent("{alerts: Warning}", &format!("after: 20s, {MAIL}")), ["20 c Firing"]);
    assert_eq!(sent("{alerts: Critical}", MAIL), [""; 0]);
    let webhook = stage_of("Info", "{from: Threshold/frost}", WEBHOOK);
    assert!(webhook.inputs.iter().all(|input| &*input.topic != topics::HEALTH_ALERTS));
}

#[test]
fn a_sink_that_gains_an_input_of_alerts_sends_what_is_firing_and_not_the_inputs_past() {
    let mut sink = Harness::of_all_inputs(&stage_of("Info", "{quantity: t}", PROGRAM));
    let mut edited = stage_of("Info", "{quantity: t}, {alerts: Warning}", PROGRAM);
    edited.start_time = Some(Timestamp(T0 + 10_000));
    sink.edit(&edited);
    let events = [
        alert("a", "Firing", 0),
        alert("b", "Firing", 1),
        alert("a", "Resolved", 2),
        alert("c", "Firing", 12),
    ];
    assert_eq!(story(&messages(&mut sink, &events, 10..15)), ["10 b Firing", "12 c Firing"]);
}

#[test]
fn alertmanager_is_reminded_of_an_alert_until_an_acknowledgement_withdraws_it() {
    let events = [alert("a", "Firing", 0), acknowledgement("a", 70)];
    assert_eq!(
        run("alertmanager: {url: 'http://alertmanager'}", &events, 200),
        ["0 a Firing", "60 a Firing", "70 a Firing acknowledged by night"]
    );
}

#[test]
fn a_program_gets_every_alert_one_by_one_also_with_repeats() {
    let stage = |more: &str| stage_of("Info", "{from: Threshold/frost}", &format!("{more} {PROGRAM}"));
    let all = |state, count| (0..count).map(move |nth| alert(&format!("n{nth}"), state, 0));
    let (mut sink, alerts) =
        (Harness::of_all_inputs(&stage("")), Vec::from_iter(all("Firing", 9).chain(all("Resolved", 8))));
    sink.task.set_wall_clock(Timestamp(T0 + 7_200_000));
    alerts.iter().for_each(|alert| sink.deliver("threshold_frost_event", alert));
    sink.advance_watermark(Timestamp(T0 + 7_200_000));
    assert_eq!(sink.take(), alerts);
    sink.edit(&stage("repeat: 10s,"));
    assert_eq!(story(&messages(&mut sink, &[], 7_200..7_215)), ["7200 n8 Firing", "7210 n8 Firing"]);
    for spec in [
        PROGRAM,
        "webhook: {url: 'http://pager', body: '{{ id }}: {{ message }}'}",
        "webhook: {url: 'http://pager', body: '{{ nodeId }}'}",
    ] {
        assert_eq!(run(&format!("repeat: 1m, {spec}"), &alerts, 9).len(), 17, "{spec}");
    }
    assert_eq!(
        run("webhook: {url: 'http://pager', summarize: true}", &alerts, 9),
        ["2 8 Resolved", "2 n8 Firing"]
    );
}

#[test]
fn a_heartbeat_needs_a_fresh_reading_that_every_stage_has_passed() {
    let heartbeat = ("Sink/a", "{heartbeat: {url: 'http://watchdog', every: 10s}}");
    let stages = harness::pipeline(&[("Threshold/frost", "{quantity: t, below: 2}"), heartbeat]);
    let stage = stages.iter().find(|stage| stage.id.name == "a").unwrap();
    let (mut sink, mut beats) = (Harness::of_all_inputs(stage), Vec::new());
    // The rule is stuck from 25 s to 200 s, and the readings end at 225 s.
    for second in 0..300 {
        let now = Timestamp(T0 + second * 1_000);
        sink.task.set_wall_clock(now);
        if second < 225 {
            sink.deliver(topics::MEASUREMENTS, &measurement("h", "a", 5.0, second * 1_000, second * 1_000));
        }
        for (nth, input) in stage.inputs.iter().enumerate() {
            if &*input.topic == topics::MEASUREMENTS || !(25..200).contains(&second) {
                sink.task.advance_watermark(nth, now);
            }
        }
        sink.settle();
        beats.extend(sink.take());
    }
    assert_eq!(
        column(&beats, "receivedAt"),
        json!([0, 10, 20, 200, 201, 210, 220].map(|second| T0 + second * 1_000))
    );
}

/// The fixture has an alert that was sent, one that was acknowledged, an acknowledgement before its alert, and a silence.
#[test]
fn an_alarm_sinks_state_of_format_1_opens() {
    let stage = stage(&format!("repeat: 10s, {PROGRAM}"));
    let mut unbroken = Harness::of_all_inputs(&stage);
    let before = [
        alert("a", "Firing", 0),
        alert("b", "Firing", 0),
        acknowledgement("b", 3),
        acknowledgement("c", 3),
        silence("d", 3, 17),
    ];
    messages(&mut unbroken, &before, 0..5);
    let (stored, state) = crate::state::stored("alarms", &stage, &unbroken.store);
    let after = [alert("c", "Firing", 5), alert("d", "Firing", 5)];
    let sent = messages(&mut Harness::restored(&stored, stored.inputs.len(), state), &after, 5..20);
    assert_eq!(story(&sent), ["5 c Firing", "12 a Firing", "17 d Firing"]);
}

fn planned(node: &str, second: i64, from: i64, until: i64) -> Value {
    with(silence(node, second, until), json!({"from": T0 + from * 1_000}))
}

#[test]
fn a_planned_silence_holds_only_in_its_time_and_ends_no_other() {
    let events = [
        planned("a", 0, 15, 45),
        silence("b", 0, 10),
        planned("b", 0, 15, 45),
        planned("c", 0, 15, 45),
        planned("c", 0, 15, 0),
        alert("a", "Firing", 0),
        alert("b", "Firing", 1),
        alert("c", "Firing", 30),
    ];
    assert_eq!(
        run(&format!("repeat: 30s, {PROGRAM}"), &events, 50),
        ["0 a Firing", "10 b Firing", "30 c Firing", "45 a Firing", "45 b Firing"]
    );
}

#[test]
fn a_stored_planned_silence_of_format_1_opens() {
    let stage = stage(PROGRAM);
    let mut unbroken = Harness::of_all_inputs(&stage);
    messages(&mut unbroken, &[planned("a", 0, 10, 17)], 0..5);
    let (stored, state) = crate::state::stored("planned-silence", &stage, &unbroken.store);
    let after = [alert("a", "Firing", 12)];
    let sent = messages(&mut Harness::restored(&stored, stored.inputs.len(), state), &after, 5..20);
    assert_eq!(story(&sent), ["17 a Firing"]);
}

/// The Firing and the Resolved of an episode that ended `days` ago, and comes to light at this second.
fn past_episode(id: i64, days: i64, second: i64) -> [Value; 2] {
    let end = T0 - days * 86_400_000 - id * 1_000;
    [("Firing", end - 500), ("Resolved", end)].map(|(state, time)| {
        let fields = json!({"id": id.to_string(), "past": true, "since": end - 500, "timestamp": time, "message": state});
        with(alert("a", state, second), fields)
    })
}

#[test]
fn an_imports_past_alerts_are_one_message_that_leaves_the_live_alarm_of_their_key_alone() {
    let mut events = vec![alert("a", "Firing", 0)];
    events.extend((0..300).flat_map(|id| past_episode(id, 300, 5 + id / 100 * 30)));
    let sent =
        messages(&mut Harness::of_all_inputs(&stage(&format!("repeat: 100s, {MAIL}"))), &events, 0..220);
    assert_eq!(story(&sent), ["2 a Firing", "102 a Firing", "110 a 300 Resolved", "202 a Firing"]);
    let summary = &sent[2].1;
    assert_eq!(json!([summary["past"], summary["keys"]]), json!([true, ["h/a"]]));
    assert!(summary["missed"][299].as_str().unwrap().starts_with("Firing, from "));
    assert!(summary["message"].as_str().unwrap().contains("; and 290 more, until "));
}

#[test]
fn a_past_alert_goes_to_programs_as_it_is_and_is_never_escalated_or_shown_as_the_present() {
    let events = past_episode(1, 0, 5);
    for program in [&format!("repeat: 10s, {PROGRAM}"), "mongodb: {uriFrom: {name: db, key: uri}}"] {
        assert_eq!(run(program, &events, 40), ["5 a Firing", "5 a Resolved"]);
    }
    // Alertmanager's store gives such a summary labels of its own.
    assert_eq!(run("alertmanager: {url: 'http://manager'}", &events, 90), ["15 a 1 Resolved"]);
    assert_eq!(run("mqtt: {homeAssistant: {}}", &events, 90), [""; 0]);
    assert_eq!(run(&format!("after: 1s, {MAIL}"), &events, 90), [""; 0]);
    assert_eq!(run(MAIL, &[&[silence("a", 0, 60)], &events[..]].concat(), 90), [""; 0]);
}

#[test]
fn past_alerts_that_wait_in_format_1_are_told() {
    let mut sink = Harness::of_all_inputs(&stage(MAIL));
    messages(&mut sink, &past_episode(1, 0, 0), 0..2);
    let (stage, state) = crate::state::stored("past-alerts", &sink.stage, &sink.store);
    let mut sink = Harness::restored(&stage, stage.inputs.len(), state);
    assert_eq!(story(&messages(&mut sink, &[], 2..20)), ["10 a 1 Resolved"]);
}
