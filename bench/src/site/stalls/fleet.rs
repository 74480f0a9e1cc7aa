//! 100,000 nodes: their readings, an edit, and a restart against that of 10,000.

use std::time::Instant;

use swale_tests::{DataSite, Server, reading};

use super::probe::{self, Probe};
use super::{Run, post, wait_for_pipeline};

const MAX_RESTART_RATIO: f64 = 12.0;
const RESOURCES: [(&str, &str); 3] = [
    ("WindowedAverage/groups", "{quantity: t, groupBy: Group, window: {size: 5m, hop: 1m}}"),
    ("WindowedStatistic/highest", "{quantity: t, statistic: Max, window: {size: 1h}}"),
    ("Threshold/hot", "{quantity: t, above: 28}"),
];

pub(super) fn run(run: &mut Run<'_>) {
    let site = run.site(&RESOURCES);
    let server = site.start();
    report(&site, run.scaled(10_000));
    let (few, server) = restart(&site, server);
    drop(server);

    let (site, nodes) = (run.site(&RESOURCES), run.scaled(100_000));
    let server = site.start();
    run.measure(&site, &server, || report(&site, nodes));

    let probe = Probe::start(&site.gateway, probe::PAUSE);
    let added = [("Threshold/added", "{quantity: t, above: 35}")];
    site.write_manifests(&[&probe::RESOURCES[..], &RESOURCES, &added].concat());
    wait_for_pipeline(&site, "Threshold/added");
    let longest = probe.finish();
    run.figures.add("fleet: an edit's pause of intake", "s", [longest.to_answer.as_secs_f64()]);
    run.check_delay("in an edit, from a reading to its command", longest);
    run.check_memory("memory after the edit", &server);

    let (many, server) = restart(&site, server);
    run.check_memory("memory after a restart", &server);
    let few = run.figures.add("fleet: a restart with a tenth of the nodes", "s", few);
    let many = run.figures.add("fleet: a restart", "s", many);
    run.check("a restart with ten times the nodes", (many / few, "times as long"), MAX_RESTART_RATIO);
}

/// Three readings of each node, as a bridge would bring them.
fn report(site: &DataSite, nodes: usize) {
    let event = |node| reading(&format!("site-{}", node % 100), &format!("node-{node}"), 20.5, None);
    for _ in 0..3 {
        for first in (0..nodes).step_by(1_000) {
            post(site, &Vec::from_iter((first..nodes.min(first + 1_000)).map(event)));
        }
    }
}

/// Three times, the seconds from a start until a reading has given its command.
fn restart(site: &DataSite, mut server: Server) -> (Vec<f64>, Server) {
    let mut seconds = Vec::new();
    for _ in 0..3 {
        probe::switch(&site.gateway, false);
        server.stop();
        let began = Instant::now();
        server = site.launch(|_| {});
        probe::switch(&site.gateway, true);
        seconds.push(began.elapsed().as_secs_f64());
        wait_for_pipeline(site, r#""catchingUp":false"#);
    }
    (seconds, server)
}
