//! What Kafka does, and a local log need not.

use swale_log::{Isolation, Source};

use super::writing::{group_offset, state};
use super::{Subject, collect, payloads};

pub(crate) fn each_transaction_ends_with_a_marker_that_takes_an_offset(subject: &Subject) {
    let mut producer = subject.open("task");
    subject.commit(&mut *producer, &["a", "b"]).unwrap();
    subject.commit(&mut *producer, &["c"]).unwrap();
    subject.settle(subject.output());
    assert_eq!(subject.scan(subject.output()), [(0, "a".into()), (1, "b".into()), (3, "c".into())]);
    assert_eq!(subject.end(subject.output(), Isolation::Committed), 5);

    let (scanner, mut at_marker) = (subject.log.scanner().unwrap(), Vec::new());
    scanner.read(subject.output(), 0, 2..3, Isolation::Uncommitted, &mut collect(&mut at_marker)).unwrap();
    assert_eq!(at_marker, []);
}

pub(crate) fn an_open_transaction_hides_all_that_follows_it_until_it_is_fenced(subject: &Subject) {
    let (topic, mut slow, mut quick) = (subject.output(), subject.open("slow"), subject.open("quick"));
    let time = subject.clock.now();
    subject.write(&mut *slow, &["open"]).unwrap();
    slow.flush().unwrap();
    subject.commit(&mut *quick, &["committed"]).unwrap();
    assert_eq!(subject.end(topic, Isolation::Committed), 0);
    let scanner = subject.log.scanner().unwrap();
    assert_eq!(scanner.offset_at(topic, 0, time, Isolation::Committed).unwrap(), None);

    let _new = subject.open("slow");
    subject.settle(topic);
    assert!(slow.commit(Vec::new(), true).is_err());
    assert_eq!(payloads(&subject.scan(topic)), ["committed"]);
    let mut all = Vec::new();
    scanner.read(topic, 0, 0..2, Isolation::Uncommitted, &mut collect(&mut all)).unwrap();
    assert_eq!(payloads(&all), ["open", "committed"]);
    assert_eq!(scanner.offset_at(topic, 0, time, Isolation::Committed).unwrap(), Some(0));
}

pub(crate) fn a_transaction_that_stays_open_times_out(subject: &Subject) {
    let mut producer = subject.open("task");
    subject.write(&mut *producer, &["late"]).unwrap();
    producer.flush().unwrap();
    subject.settle(subject.output());
    assert!(producer.commit(Vec::new(), true).is_err());
    assert_eq!(subject.scan(subject.output()), []);
}

pub(crate) fn members_share_the_partitions_and_one_takes_over_when_the_other_leaves(subject: &Subject) {
    let all = Vec::from_iter(0..subject.log.partitions(subject.input()).unwrap());
    let join = || subject.log.join(&subject.name("group"), subject.input()).unwrap();
    let (mut first, mut second) = (join(), join());
    subject.eventually("equal shares", || {
        let shares = [first.poll().unwrap().unwrap_or_default(), second.poll().unwrap().unwrap_or_default()];
        let mut both = shares.concat();
        both.sort();
        (both == all && shares[0].len() == shares[1].len()).then_some(())
    });
    drop(first);
    subject.eventually("the takeover", || second.poll().unwrap().filter(|own| own.len() == all.len()));
}

pub(crate) fn a_producer_whose_id_is_taken_over_commits_nothing_more(subject: &Subject) {
    let mut old = subject.open("task");
    subject.commit(&mut *old, &["kept"]).unwrap();
    subject.write(&mut *old, &["fenced"]).unwrap();
    old.write_state(subject.state(), 0, b"fenced", Some(b"1")).unwrap();

    let mut new = subject.open("task");
    let outcome = old.flush().and_then(|_| old.commit(subject.progress(7, subject.clock.now()), true));
    assert!(outcome.is_err());
    drop(old);
    subject.commit(&mut *new, &["new"]).unwrap();
    subject.settle(subject.output());
    assert_eq!(payloads(&subject.scan(subject.output())), ["kept", "new"]);
    assert_eq!((state(subject), group_offset(subject)), Default::default());
}

pub(crate) fn the_time_that_a_reader_waits_for_is_requested_of_its_source(subject: &Subject) {
    let (group, time) = (subject.name("group"), subject.clock.now());
    let _member = subject.log.join(&subject.name("members"), subject.input()).unwrap();
    let source = Source { group: &group, topic: subject.input() };
    let watch = subject.log.watch(subject.output(), Some(source), subject.clock.waker()).unwrap();
    assert_eq!(subject.log.requested(&group, time - 1), None);
    let requested = subject.eventually("the request", || {
        watch.wait_for(0, time);
        subject.log.requested(&group, time - 1)
    });
    assert_eq!(requested, time);
    assert_eq!(subject.log.requested(&group, time), None);
}

pub(crate) fn the_state_of_an_open_transaction_can_be_read_uncommitted(subject: &Subject) {
    let (mut producer, scanner) = (subject.open("task"), subject.log.scanner().unwrap());
    producer.write_state(subject.state(), 0, b"claim", Some(b"1")).unwrap();
    producer.flush().unwrap();
    for (isolation, expected) in [(Isolation::Committed, 0), (Isolation::Uncommitted, 1)] {
        let mut count = 0;
        let end = scanner.read_state(subject.state(), 0, 0, isolation, &mut |_, _| count += 1).unwrap();
        assert_eq!((count, end), (expected, expected));
    }
}
