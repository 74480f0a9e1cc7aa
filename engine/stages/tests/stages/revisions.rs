//! What an edit of dated calibrations and exclusions does to the readings that are stored.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::Timestamp;
use swale_stages::{Archive, Index, Reader, Source, Visit};

use crate::harness::{self, Harness, T0, column, measurement};
use crate::whole_site::{HOUR, MINUTE};

/// A stage's input and its own topic. Each has its first offset that is kept.
#[derive(Default)]
struct Topics(BTreeMap<Source, (i64, Vec<Value>)>);

impl Archive for Topics {
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>> {
        let (first, events) = self.0.entry(source).or_default();
        Ok(*first..events.len() as i64)
    }

    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>> {
        let is_due = |offset: &i64, topics: &Self| {
            topics.0[&source].1[*offset as usize]["receivedAt"].as_i64() >= Some(time.0)
        };
        Ok(self.extent(source)?.find(|offset| is_due(offset, self)))
    }

    fn read(&mut self, source: Source, offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
        for offset in offsets {
            let event = &self.0[&source].1[offset as usize];
            let received_at = Timestamp(event["receivedAt"].as_i64().unwrap());
            if visit(offset, received_at, event.to_string().as_bytes()).is_break() {
                break;
            }
        }
        Ok(())
    }
}

struct Run {
    harness: Harness,
    topics: Topics,
    dead_letters: Vec<Value>,
    now: i64,
}

/// An Ingestion with these further fields.
fn ingestion(entries: &str) -> Stage {
    let spec = format!(
        "quantities: [{{name: t, unit: celsius, aliases: ['*.t', temp_c, temp_f, 'probe*'], range: {{max: 60}}}}]\n\
         tags: [{{tag: plc.flow, quantity: t, nodeId: boiler}}]\n{entries}"
    );
    harness::stages(&[("Ingestion/site", &spec)]).remove(0)
}

/// It is taken so many minutes after 08:00 on 1 June.
fn upload(node: &str, minute: i64, readings: &[(&str, f64)]) -> Value {
    let readings = Vec::from_iter(readings.iter().map(|(name, value)| json!({"name": name, "value": value})));
    json!({"nodeGroupId": "g", "nodeId": node, "timestamp": T0 + minute * MINUTE, "measurements": readings})
}

impl Run {
    fn new(stage: &Stage) -> Self {
        Self {
            harness: Harness::new(stage),
            topics: Topics::default(),
            dead_letters: Vec::new(),
            now: T0 + 1_000 * HOUR,
        }
    }

    fn feed(&mut self, mut event: Value) {
        self.now += 10;
        event["receivedAt"] = json!(self.now);
        self.harness.feed(&event);
        self.topics.0.entry(Source::Input(0)).or_default().1.push(event);
        self.commit();
    }

    fn commit(&mut self) -> Vec<Value> {
        let written = self.harness.results();
        self.dead_letters.extend(self.harness.dead_letters());
        self.harness.output.clear();
        self.topics.0.entry(Source::Output).or_default().1.extend(written.clone());
        written
    }

    /// The harness would run each job at once, and on topics that lose nothing.
    fn step_until_a_job(&mut self) {
        while self.harness.task.step(&mut self.harness.output) {}
    }

    /// Runs at most so many jobs, and gives what they wrote. Before each, one is lost in a crash.
    fn jobs(&mut self, most: usize) -> Vec<Value> {
        let mut written = Vec::new();
        for nth in 0..2 * most {
            self.harness.restart();
            self.now += MINUTE;
            self.harness.task.advance_watermark(0, Timestamp(self.now));
            self.step_until_a_job();
            let Some(job) = self.harness.task.take_job() else { break };
            if nth % 2 == 1 {
                let recomputed = job.run(&mut Reader::new(&mut self.topics, &mut Index::default())).unwrap();
                self.harness.task.finish_job(Some(recomputed));
                self.step_until_a_job();
                written.extend(self.commit());
            }
        }
        written
    }

    fn edit(&mut self, entries: &str) -> Vec<String> {
        self.harness.edit(&ingestion(entries));
        in_brief(&self.jobs(9))
    }
}

fn in_brief(readings: &[Value]) -> Vec<String> {
    let one = |reading: &Value| {
        let value = reading["quality"].as_str().map_or(reading["value"].to_string(), String::from);
        format!("{} {value} #{}", reading["nodeId"].as_str().unwrap(), reading["revision"])
    };
    readings.iter().map(one).collect()
}

const SECOND_AND_THIRD: &str = "from: '2026-06-01T08:01', until: '2026-06-01T08:03'";

#[test]
fn an_edit_corrects_the_readings_of_its_span_and_undoing_it_restores_them_whatever_else_has_changed() {
    let mut run = Run::new(&ingestion(""));
    for (minute, value) in [(0, 10.0), (1, 61.0), (2, 12.0), (3, 13.0)] {
        ["a", "b"].into_iter().for_each(|node| run.feed(upload(node, minute, &[("t", value)])));
    }
    let dated = format!("calibrations: [{{nodeId: a, quantity: t, offset: -2, {SECOND_AND_THIRD}}}]");
    assert_eq!(run.edit(&dated), ["a 59.0 #1", "a 10.0 #1"]);
    assert_eq!(run.edit(&dated), [""; 0]);
    assert_eq!(
        run.edit(&format!("{dated}\nexclusions: [{{nodeId: a, from: '2026-06-01T08:02'}}]")),
        ["a Bad #2", "a Bad #1"]
    );
    let undated = "calibrations: [{nodeId: a, quantity: t, offset: 5}]";
    assert_eq!(run.edit(undated), ["a OutOfRange #2", "a 12.0 #3", "a 13.0 #2"]);
    assert_eq!(run.edit(""), [""; 0]);
    assert_eq!(run.dead_letters, [] as [Value; 0]);
}

#[test]
fn readings_that_came_under_an_entry_are_measured_again_once_it_is_gone() {
    let mut run = Run::new(&ingestion(
        "calibrations: [{nodeId: a, quantity: t, scale: 2, from: 2026-06-01}]\nexclusions: [{nodeId: b}]",
    ));
    ["a", "b"].into_iter().for_each(|node| run.feed(upload(node, 0, &[("t", 7.0)])));
    // Its only `timestamp` is none of its own.
    run.feed(json!({"nodeId": "a", "extraData": {"row": 1, "timestamp": 5}, "measurements": [{"name": "t", "value": 8}]}));
    assert_eq!(run.jobs(9), [] as [Value; 0]);
    let mut restored = run.edit("");
    restored.sort();
    assert_eq!(restored, ["a 7.0 #1", "a 8.0 #1", "b 7.0 #1"]);
}

#[test]
fn tags_parts_twins_repeats_and_raised_times_come_out_as_they_did_live() {
    let mut run = Run::new(&ingestion("dropRepeats: 90s"));
    run.feed(upload("plc", 0, &[("plc.flow", 40.0)]));
    // The first sensor keeps the node, which a fresh Ingestion wouldn't know.
    run.feed(upload("shed", -60, &[("x.t", 1.0)]));
    run.feed(upload("shed", 1, &[("y.t", 30.0), ("x.t", 2.0)]));
    run.feed(upload("twin", 2, &[("temp_c", 10.0), ("temp_f", 50.1)]));
    [3, 3, 4].into_iter().for_each(|minute| run.feed(upload("radio", minute, &[("t", 5.0)])));
    run.harness.advance_watermark(Timestamp(run.now + 500));
    run.feed(json!({"nodeId": "radio", "measurements": [{"name": "t", "value": 6}]}));
    let entry = |node| format!("{{nodeId: {node}, quantity: t, offset: 1, from: '2026-06-01T08:00'}}");
    let mut corrected =
        run.edit(&format!("calibrations: [{}]", ["boiler", "shed", "twin", "radio"].map(entry).join(",")));
    corrected.sort();
    let wanted =
        ["boiler 41.0 #1", "radio 6.0 #1", "radio 7.0 #1", "shed 3.0 #1", "shed/y.t 31.0 #1", "twin 11.0 #1"];
    assert_eq!(corrected, wanted);
}

#[test]
fn a_dated_unit_lets_in_readings_that_were_refused_and_removing_it_withdraws_them() {
    let mut run = Run::new(&ingestion(""));
    (0..2).for_each(|minute| run.feed(upload("a", minute, &[("probe_x10", 200.0)])));
    assert_eq!(column(&run.dead_letters, "reason"), json!(["UnknownUnit", "UnknownUnit"]));
    let dated = format!("calibrations: [{{nodeId: a, quantity: t, scale: 0.1, {SECOND_AND_THIRD}}}]");
    assert_eq!(run.edit(&dated), ["a 20.0 #1"]);
    assert_eq!(run.edit(""), ["a Bad #2"]);
    assert_eq!(run.edit(&dated), ["a 20.0 #3"]);
}

#[test]
fn a_long_span_is_corrected_in_pieces_and_a_second_edit_in_between_ends_right() {
    let mut run = Run::new(&ingestion(""));
    (0..20_000).for_each(|minute| run.feed(upload("a", minute, &[("t", 1.0)])));
    let offset = |by| {
        ingestion(&format!("calibrations: [{{nodeId: a, quantity: t, offset: {by}, from: 2026-01-01}}]"))
    };
    run.harness.edit(&offset(1));
    let first = run.jobs(1).len();
    assert!((1..20_000).contains(&first), "{first}");
    run.harness.edit(&offset(2));
    let second = run.jobs(9);
    assert_eq!(second.len(), 20_000);
    assert!(second.iter().all(|reading| reading["value"] == 3.0));
    assert_eq!(second.iter().filter(|reading| reading["revision"] == 2).count(), first);
}

#[test]
fn a_dead_letter_tells_of_the_part_of_a_span_that_is_no_longer_kept() {
    let mut run = Run::new(&ingestion(""));
    (0..4).for_each(|minute| run.feed(upload("a", minute, &[("t", minute as f64)])));
    run.topics.0.get_mut(&Source::Output).unwrap().0 = 1;
    run.topics.0.get_mut(&Source::Input(0)).unwrap().0 = 3;
    assert_eq!(
        run.edit("calibrations: [{nodeId: a, quantity: t, offset: 1, from: 2026-01-01}]"),
        ["a 4.0 #1"]
    );
    let messages = column(&run.dead_letters, "message");
    assert!(
        messages[0].as_str().unwrap().starts_with("the readings of a from before 2026-07-13"),
        "{messages}"
    );
    let two = "2 readings of a from 2026-06-01T08:01:00Z to 2026-06-01T08:02:00Z stay as they are";
    assert!(messages[1].as_str().unwrap().starts_with(two), "{messages}");
    // An exclusion needs no telemetry.
    assert_eq!(run.edit("exclusions: [{nodeId: a}]"), ["a Bad #1", "a Bad #1", "a Bad #2"]);
}

#[test]
fn a_sensor_check_passes_on_the_corrections_of_just_the_readings_that_it_passed_on_and_judges_none() {
    let mut run = Run::new(&harness::stage("SensorCheck/t", "{quantity: t, tolerance: 1}"));
    let values = [10.0, 10.1, 50.0, 10.2];
    (0..).zip(values).for_each(|(minute, value)| run.feed(measurement("g", "a", value, minute * MINUTE, 0)));
    let mut correct = |revision: u32, quality: &str, value: f64| {
        for minute in 1..5 {
            let mut correction = measurement("g", "a", value + minute as f64, minute * MINUTE, 0);
            (correction["revision"], correction["quality"]) = (json!(revision), json!(quality));
            run.feed(correction);
        }
        in_brief(&run.jobs(9))
    };
    assert_eq!(correct(1, "Good", 90.0), ["a 91.0 #1", "a 93.0 #1"]);
    assert_eq!(correct(2, "Bad", 90.0), ["a Bad #2", "a Bad #2"]);
    assert_eq!(correct(3, "Good", 9.0), ["a 10.0 #3", "a 12.0 #3"]);
}

/// In the fixture a reading has come under a calibration.
#[test]
fn the_applied_entries_of_format_1_open() {
    let mut run =
        Run::new(&ingestion("calibrations: [{nodeId: a, quantity: t, scale: 2, from: 2026-06-01}]"));
    run.feed(upload("a", 0, &[("t", 7.0)]));
    run.harness.save();
    let (stage, store) = crate::state::stored("calibrated", &run.harness.stage, &run.harness.store);
    run.harness = Harness::restored(&stage, 1, store);
    assert_eq!(run.edit(""), ["a 7.0 #1"]);
}
