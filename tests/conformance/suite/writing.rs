//! Transactions, on any log.

use std::collections::BTreeMap;

use swale_log::{Fingerprint, GroupOffset, Isolation, Message, Route};

use super::{Subject, payloads};

type State = BTreeMap<Vec<u8>, Vec<u8>>;

/// Applies the changes from offset `from` on, and gives the offset after them.
fn read_state(subject: &Subject, from: i64, state: &mut State) -> i64 {
    let mut apply = |key: &[u8], value: Option<&[u8]>| {
        match value {
            Some(value) => state.insert(key.into(), value.into()),
            None => state.remove(key),
        };
    };
    subject
        .log
        .scanner()
        .unwrap()
        .read_state(subject.state(), 0, from, Isolation::Committed, &mut apply)
        .unwrap()
}

pub(super) fn state(subject: &Subject) -> State {
    let mut state = State::new();
    read_state(subject, 0, &mut state);
    state
}

fn state_of(entries: &[(&str, &str)]) -> State {
    entries.iter().map(|(key, value)| (key.as_bytes().into(), value.as_bytes().into())).collect()
}

pub(super) fn group_offset(subject: &Subject) -> GroupOffset {
    let (scanner, group) = (subject.log.scanner().unwrap(), subject.name("group"));
    subject
        .eventually("the group's coordinator", || scanner.group_offsets(&group, &[(subject.input(), 0)]).ok())
        [0]
}

pub(crate) fn a_commit_shows_its_events_state_and_offsets_and_nothing_shows_before(subject: &Subject) {
    let (mut producer, watermark) = (subject.open("task"), subject.clock.now());
    (subject.publish)(subject.input(), watermark, b"read");
    subject.write(&mut *producer, &["a", "b"]).unwrap();
    producer.flush().unwrap();
    producer.write_state(subject.state(), 0, b"sum", Some(b"2")).unwrap();
    assert_eq!(subject.scan(subject.output()), []);
    assert_eq!(state(subject), State::new());
    assert_eq!(group_offset(subject), GroupOffset::default());

    producer.commit(subject.progress(1, watermark), false).unwrap();
    subject.settle(subject.output());
    subject.settle(subject.state());
    assert_eq!(payloads(&subject.scan(subject.output())), ["a", "b"]);
    assert_eq!(state(subject), state_of(&[("sum", "2")]));
    let expected = GroupOffset { offset: Some(1), watermark: Some(watermark) };
    subject.eventually("the group's offset", || (group_offset(subject) == expected).then_some(()));
}

pub(crate) fn a_flush_gives_the_offsets_that_readers_see(subject: &Subject) {
    let (mut producer, time) = (subject.open("task"), subject.clock.now());
    // A commit needs no flush, and the next flush tells nothing of it.
    subject.write(&mut *producer, &["earlier"]).unwrap();
    producer.commit(Vec::new(), false).unwrap();
    let route = |number, topic| Route { number, topic, partition: 0 };
    for (number, topic, payload) in
        [(0, subject.output(), "a"), (3, subject.other(), "x"), (0, subject.output(), "b")]
    {
        producer.write(route(number, topic), None, time, payload.as_bytes()).unwrap();
    }
    let delivered = producer.flush().unwrap();
    producer.commit(Vec::new(), false).unwrap();

    assert_eq!(Vec::from_iter(delivered.keys()), [&0, &3]);
    for (number, topic, earlier) in [(0, subject.output(), 1), (3, subject.other(), 0)] {
        subject.settle(topic);
        let records = subject.scan(topic);
        let offsets: Vec<_> = records[earlier..].iter().map(|(offset, _)| *offset).collect();
        assert_eq!(Vec::from_iter(delivered[&number].runs.iter().cloned().flatten()), offsets);
        let (offset, payload) = records.last().unwrap();
        let last = Message { offset: *offset, timestamp: time, payload: payload.as_bytes() };
        assert_eq!(delivered[&number].last, Some(Fingerprint::of(last)));
    }
    assert!(producer.flush().unwrap().is_empty());
}

pub(crate) fn writers_that_share_a_partition_each_get_their_own_offsets(subject: &Subject) {
    let (mut first, mut second, mut expected) = (subject.open("first"), subject.open("second"), Vec::new());
    subject.write(&mut *first, &["a"]).unwrap();
    subject.write(&mut *second, &["b"]).unwrap();
    for (producer, payload) in [(&mut second, "b"), (&mut first, "a")] {
        expected.push((producer.flush().unwrap()[&0].runs[0].start, payload.to_owned()));
        producer.commit(Vec::new(), false).unwrap();
    }
    subject.settle(subject.output());
    expected.sort();
    assert_eq!(subject.scan(subject.output()), expected);
}

pub(crate) fn what_a_dropped_producer_has_flushed_is_never_read(subject: &Subject) {
    let mut old = subject.open("task");
    subject.write(&mut *old, &["given up"]).unwrap();
    old.flush().unwrap();
    old.write_state(subject.state(), 0, b"given up", Some(b"1")).unwrap();
    drop(old);

    subject.commit(&mut *subject.open("task"), &["new"]).unwrap();
    subject.settle(subject.output());
    assert_eq!(payloads(&subject.scan(subject.output())), ["new"]);
    assert_eq!(state(subject), State::new());
    let mut consumer = subject.log.consumer(false, subject.clock.waker()).unwrap();
    let number = consumer.assign(subject.output(), 0, 0).unwrap();
    assert_eq!(payloads(&subject.consume(&mut *consumer, number, 1)), ["new"]);
}

pub(crate) fn state_has_each_keys_last_value_and_can_be_read_on(subject: &Subject) {
    let mut producer = subject.open("task");
    let mut commit = |changes: &[(&str, Option<&str>)]| {
        for (key, value) in changes {
            producer.write_state(subject.state(), 0, key.as_bytes(), value.map(str::as_bytes)).unwrap();
        }
        producer.commit(Vec::new(), false).unwrap();
        subject.settle(subject.state());
    };
    commit(&[("a", Some("1")), ("b", Some("1")), ("c", Some("1")), ("a", Some("2"))]);
    commit(&[("b", None), ("never", None), ("empty", Some(""))]);
    let mut known = State::new();
    let end = read_state(subject, 0, &mut known);
    assert_eq!(known, state_of(&[("a", "2"), ("c", "1"), ("empty", "")]));

    commit(&[("b", Some("3")), ("a", Some("4"))]);
    read_state(subject, end, &mut known);
    assert_eq!(known, state_of(&[("a", "4"), ("b", "3"), ("c", "1"), ("empty", "")]));
    assert_eq!(state(subject), known);
}
