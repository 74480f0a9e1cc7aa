use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use swale_crds::Stage;
use swale_events::Timestamp;
use swale_stages::{Archive, Event, Index, Output, Reader, Source, Task, Visit};

use crate::{PARTITIONS, Record};

/// What a task has dealt with and has written, with receive times, for its jobs.
#[derive(Default)]
struct Log {
    records: BTreeMap<Source, Vec<(Timestamp, Vec<u8>)>>,
    /// The input partitions whose last record the task still holds.
    held: Vec<usize>,
}

impl Archive for Log {
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>> {
        let is_held = matches!(source, Source::Input(number) if self.held.contains(&number));
        Ok(0..self.records.entry(source).or_default().len() as i64 - i64::from(is_held))
    }

    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>> {
        Ok(Some(self.records[&source].partition_point(|(received_at, _)| *received_at < time) as i64))
    }

    fn read(&mut self, source: Source, mut offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
        let records = &self.records[&source];
        _ = offsets.try_for_each(|at| visit(at, records[at as usize].0, &records[at as usize].1));
        Ok(())
    }
}

/// What `stage` writes to each topic when it reads its `inputs` in this process, with nothing going wrong. Silence
/// and renewals stop at `end`.
pub fn replay(stage: &Stage, inputs: &[&[Record]], end: Timestamp) -> BTreeMap<String, Vec<Record>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    let partitions: Vec<i32> = (0..PARTITIONS).collect();
    for partitions in partitions.chunks(if stage.single_task { partitions.len() } else { 1 }) {
        let of = |partition: i32| {
            inputs.iter().map(move |input| input.iter().filter(move |record| record.partition == partition))
        };
        let mut queues: Vec<_> = partitions.iter().copied().flat_map(of).collect();
        let (mut task, mut output, mut busy) = (Task::new(stage, queues.len()), Output::default(), true);
        let (mut log, mut index) = (Log::default(), Index::default());
        task.end_at(end);
        task.serve_jobs(stage);
        while std::mem::take(&mut busy) {
            for (number, queue) in queues.iter_mut().enumerate() {
                while task.wants(number) {
                    let Some(record) = queue.next() else {
                        task.advance_watermark(number, Timestamp::MAX);
                        break;
                    };
                    let logged = (Timestamp(record.timestamp), record.text.clone().into());
                    log.records.entry(Source::Input(number)).or_default().push(logged);
                    task.offer(
                        number,
                        Timestamp(record.timestamp),
                        Event::from_json(record.text.as_bytes()),
                        &mut output,
                    );
                }
            }
            let mut written = Output::default();
            busy = task.step(&mut written);
            let own = written.records().filter(|record| record.topic == Source::Output.topic(stage));
            let own = own.map(|record| (record.received_at, record.event.json().into()));
            log.records.entry(Source::Output).or_default().extend(own);
            output.append(&mut written);
            if let Some(job) = task.take_job() {
                log.held = Vec::from_iter((0..queues.len()).filter(|number| !task.wants(*number)));
                task.finish_job(Some(job.run(&mut Reader::new(&mut log, &mut index)).unwrap()));
            }
        }
        for event in output.records() {
            topics.entry(event.topic.to_string()).or_default().push(Record {
                partition: partitions[0],
                key: event.key.map(Into::into),
                timestamp: event.received_at.0,
                text: String::from_utf8_lossy(event.event.json()).into(),
            });
        }
    }
    topics
}
