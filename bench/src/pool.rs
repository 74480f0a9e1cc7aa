//! How a pool's cost grows with its resources.

use std::thread;
use std::time::{Duration, Instant};

use swale_events::Timestamp;
use swale_tests::{Brokers, Fleet, Site};

use crate::figures::Figures;

const READINGS_A_SECOND: u64 = 100;
const SPELL: Duration = Duration::from_secs(30);
const EDITED: &str = "Threshold/r1";

pub(crate) fn run(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    let [few, many] = [20, 200].map(|count| measure(&brokers, count, figures));
    for (nth, what) in ["memory", "CPU when idle", "CPU under load"].into_iter().enumerate() {
        figures.add(&format!("{what}, at ten times the resources"), "times", [many[nth] / few[nth]]);
    }
}

/// Besides the Ingestion and the Splitter, half are averages and half are Thresholds, and each reads every reading.
fn measure(brokers: &Brokers, count: usize, figures: &mut Figures) -> [f64; 3] {
    let resource = |nth| match nth % 2 {
        0 => (
            format!("WindowedAverage/r{nth}"),
            format!("{{quantity: t, groupBy: Group, window: {{size: {}s}}}}", 10 + nth),
        ),
        _ => (format!("Threshold/r{nth}"), format!("{{quantity: t, above: {}}}", 20 * nth)),
    };
    let resources: Vec<_> = (0..count - 2).map(resource).collect();
    let resources: Vec<_> = resources.iter().map(|(id, spec)| (id.as_str(), spec.as_str())).collect();
    let mut site = Site::new(brokers, &format!("pool-{count}"), &resources);
    site.pool_all("bench");
    let mut add = |what: &str, unit, value| figures.add(&format!("{count} resources: {what}"), unit, [value]);

    let began = Instant::now();
    let servers = site.start();
    add("from the first start until all run", "s", began.elapsed().as_secs_f64());
    let pool = &servers["pool/bench"];
    let millicores = || {
        let before = pool.cpu_seconds();
        thread::sleep(SPELL);
        (pool.cpu_seconds() - before) / SPELL.as_secs_f64() * 1e3
    };
    let idle = add("CPU when idle", "millicores", millicores());
    let fleet = Fleet::start(site.door(), READINGS_A_SECOND, 1);
    let loaded = add("CPU under load", "millicores", millicores());

    site.add(EDITED, "{quantity: t, above: 1}");
    let mut others = site.reader(site.output("Splitter/site"));
    let (mut seen, mut longest) = (others.records().len(), 0);
    site.move_to(EDITED, Some("bench"));
    let edited = Instant::now();
    while edited.elapsed() < SPELL / 6
        || !pool.member_status(site.stage(EDITED)).is_some_and(|status| status.condition.is_running())
    {
        let records = &others.records()[seen..];
        longest = records.iter().map(|record| Timestamp::now().0 - record.timestamp).fold(longest, i64::max);
        seen += records.len();
    }
    add("the longest delay of another's output during an edit", "s", longest as f64 / 1e3);
    fleet.stop();
    [add("peak memory", "MiB", pool.peak_memory()), idle, loaded]
}
