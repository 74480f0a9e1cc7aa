//! Scanners, consumers and watermarks, on any log.

use std::ops::ControlFlow;

use swale_log::{Isolation, Source};

use super::{PATIENCE, Subject, collect, payloads};

/// Publishes each payload to the input, a second after the one before.
fn publish(subject: &Subject, payloads: &[&str]) -> swale_events::Timestamp {
    let first = subject.clock.now() - 10_000;
    for (nth, payload) in (0..).zip(payloads) {
        (subject.publish)(subject.input(), first + nth * 1_000, payload.as_bytes());
    }
    first
}

pub(crate) fn a_scanner_reads_the_offsets_that_it_is_given_until_it_is_stopped(subject: &Subject) {
    let (scanner, topic) = (subject.log.scanner().unwrap(), subject.input());
    assert_eq!(scanner.extent(topic, 0, Isolation::Uncommitted).unwrap(), 0..0);
    let first = publish(subject, &["a", "b", "c", "d"]);
    for isolation in [Isolation::Committed, Isolation::Uncommitted] {
        assert_eq!(scanner.extent(topic, 0, isolation).unwrap(), 0..4);
        let mut found = Vec::new();
        scanner.read(topic, 0, 1..3, isolation, &mut collect(&mut found)).unwrap();
        scanner.read(topic, 0, 4..4, isolation, &mut collect(&mut found)).unwrap();
        assert_eq!(found, [(1, "b".into()), (2, "c".into())]);

        let mut times = Vec::new();
        let mut take_one = |message: swale_log::Message<'_>| {
            times.push(message.timestamp);
            ControlFlow::Break(())
        };
        scanner.read(topic, 0, 2..4, isolation, &mut take_one).unwrap();
        assert_eq!(times, [first + 2_000]);
    }
}

pub(crate) fn a_time_leads_to_the_first_record_that_is_as_late(subject: &Subject) {
    let (first, scanner) = (publish(subject, &["a", "b", "c"]), subject.log.scanner().unwrap());
    let offset_at = |time| scanner.offset_at(subject.input(), 0, time, Isolation::Committed).unwrap();
    let found = [-5_000, 0, 1, 2_000, 2_001].map(|after| offset_at(first + after));
    assert_eq!(found, [Some(0), Some(0), Some(1), Some(2), None]);
    assert_eq!(scanner.offset_at(subject.output(), 0, first, Isolation::Uncommitted).unwrap(), None);
}

pub(crate) fn a_consumer_reads_each_partition_at_its_own_pace(subject: &Subject) {
    publish(subject, &["a", "b", "c", "d"]);
    (subject.publish)(subject.other(), subject.clock.now(), b"x");
    let mut consumer = subject.log.consumer(true, subject.clock.waker()).unwrap();
    let input = consumer.assign(subject.input(), 0, 1).unwrap();
    let other = consumer.assign(subject.other(), 0, 0).unwrap();
    assert_eq!(subject.consume(&mut *consumer, other, 1), [(0, "x".into())]);
    assert!(consumer.position(input).unwrap() <= 1);

    let first = subject.eventually("a record", || {
        let mut offset = None;
        let mut take_one = |message: swale_log::Message<'_>| {
            offset = Some(message.offset);
            ControlFlow::Break(())
        };
        consumer.poll(input, &mut take_one).unwrap();
        offset
    });
    assert_eq!((first, consumer.position(input).unwrap()), (1, 2));
    assert_eq!(payloads(&subject.consume(&mut *consumer, input, 2)), ["c", "d"]);
}

pub(crate) fn a_commit_wakes_a_consumer_whose_position_then_reaches_the_end(subject: &Subject) {
    let mut producer = subject.open("task");
    let mut consumer = subject.log.consumer(false, subject.clock.waker()).unwrap();
    let number = consumer.assign(subject.output(), 0, 0).unwrap();
    subject.commit(&mut *producer, &["a"]).unwrap();
    subject.consume(&mut *consumer, number, 1);

    // Another thread commits, so that only the consumer's waker can end the wait in time.
    let (log, id, topic) = (subject.log.clone(), subject.name("other task"), subject.output().to_owned());
    let time = subject.clock.now();
    let commit = move || {
        let mut producer = log.open(&id, &[], Box::new(|| {})).unwrap();
        producer
            .write(swale_log::Route { number: 0, topic: &topic, partition: 0 }, None, time, b"b")
            .unwrap();
        producer.flush().and_then(|_| producer.commit(Vec::new(), false)).unwrap();
    };
    subject.clock.spawn("writer".into(), Box::new(commit)).unwrap();
    let (began, mut found) = (subject.clock.instant(), Vec::new());
    subject.clock.wait_until(PATIENCE, PATIENCE, &mut || {
        consumer.poll(number, &mut collect(&mut found)).unwrap();
        !found.is_empty()
    });
    assert!(subject.clock.since(began) < PATIENCE, "nothing woke the consumer");
    assert_eq!(payloads(&found), ["b"]);

    let end = subject.end(subject.output(), Isolation::Uncommitted);
    subject.eventually("the position to reach the end", || {
        consumer.poll(number, &mut |_| panic!("a record came twice")).unwrap();
        (consumer.position(number).unwrap() == end).then_some(())
    });
}

pub(crate) fn a_watch_gives_a_watermark_with_an_end_that_covers_its_outputs(subject: &Subject) {
    let (mut producer, group) = (subject.open("task"), subject.name("group"));
    let source = Source { group: &group, topic: subject.input() };
    let watch = subject.log.watch(subject.output(), Some(source), subject.clock.waker()).unwrap();
    assert_eq!(watch.end(0).and_then(|known| known.watermark), None);
    let first = subject.clock.now() - 10_000;
    // A watermark goes back when a clock that was far ahead is corrected.
    for watermark in [first, first + 1_000, first - 1_000] {
        subject.write(&mut *producer, &["a", "b"]).unwrap();
        let written = producer.flush().unwrap()[&0].runs.last().unwrap().end;
        producer.commit(subject.progress(0, watermark), false).unwrap();
        let known = subject.eventually("the watermark", || {
            watch.wait_for(0, watermark);
            watch.end(0).filter(|known| known.watermark == Some(watermark))
        });
        assert!(known.end >= written, "{known:?} leaves out records before {written}");
    }
}

pub(crate) fn the_watermark_of_a_gateways_topic_follows_the_clock_and_never_passes_it(subject: &Subject) {
    let watch = subject.log.watch(subject.input(), None, subject.clock.waker()).unwrap();
    let time = subject.clock.now();
    (subject.publish)(subject.input(), time, b"a");
    let known = subject.eventually("the watermark", || {
        watch.wait_for(0, time + 1);
        watch.end(0).filter(|known| known.watermark > Some(time))
    });
    assert_eq!(known.end, 1);
    assert!(known.watermark <= Some(subject.clock.now()));
}

pub(crate) fn a_lone_member_gets_every_partition(subject: &Subject) {
    let all = Vec::from_iter(0..subject.log.partitions(subject.input()).unwrap());
    let mut member = subject.log.join(&subject.name("group"), subject.input()).unwrap();
    let mut partitions =
        subject.eventually("the partitions", || member.poll().unwrap().filter(|own| !own.is_empty()));
    partitions.sort();
    assert_eq!(partitions, all);
}
