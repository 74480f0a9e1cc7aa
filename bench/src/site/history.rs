//! A restart and charts, with a year of 100 nodes and with ten.
//!
//! The nodes report hourly, which gives the summaries that any faster rate would, and in the last two days every 10 s.

use std::time::Instant;

use swale_events::Timestamp;
use swale_tests::{DataSite, eventually};

use crate::figures::Figures;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
const RESOURCES: [(&str, &str); 2] = [
    ("WindowedAverage/hourly", "{quantity: t, groupBy: Group, window: {size: 1h}}"),
    ("Threshold/hot", "{quantity: t, above: 29.95}"),
];

pub(super) fn run(figures: &mut Figures) {
    for years in [1, 10] {
        let (site, name, now) =
            (DataSite::new("bench-site-history", &RESOURCES), format!("{years} years"), Timestamp::now().0);
        let (mut server, mut random) = (site.start(), fastrand::Rng::with_seed(1));
        let hourly = (now - years * 365 * DAY..now - 2 * DAY).step_by(HOUR as usize);
        let times: Vec<_> = hourly.chain((now - 2 * DAY..now).step_by(10_000)).collect();
        for times in times.chunks(40) {
            let events = times.iter().flat_map(|time| (0..100).map(move |node| (time, node))).map(|(time, node)| {
                let (group, value) = (node % 10, f64::from(random.u32(1_500..3_000)) / 100.0);
                format!(r#"{{"nodeId":"node-{node}","nodeGroupId":"site-{group}","timestamp":{time},"measurements":[{{"name":"t","value":{value:?}}}]}}"#)
            });
            assert!(site.gateway.accepts(&events.collect::<Vec<_>>().join("\n")));
        }
        let mut restarts = Vec::new();
        for _ in 0..3 {
            drop(server);
            let began = Instant::now();
            server = site.launch(|_| {});
            eventually("the gateway", || {
                site.gateway.accepts(r#"{"nodeId":"a","measurements":[]}"#).then_some(())
            });
            site.console.wait_until_caught_up();
            restarts.push(began.elapsed().as_secs_f64());
        }
        figures.add(&format!("{name}: from SIGKILL until the console has caught up"), "s", restarts);
        figures.add(&format!("{name}: after that restart"), "MiB at the peak", [server.peak_memory()]);
        let mut charts = Vec::new();
        for subject in ["quantity=t", "quantity=t&node=node-77", "source=WindowedAverage/hourly"] {
            for (length, points) in [HOUR, DAY, 12 * DAY, 41 * DAY, 299 * DAY, years * 365 * DAY]
                .into_iter()
                .flat_map(|length| [(length, 300), (length, 1_000)])
            {
                let (url, began) = (
                    format!(
                        "{}/api/v1/series?{subject}&from={}&points={points}",
                        site.console.url,
                        now - length
                    ),
                    Instant::now(),
                );
                let chart = swale_tests::http().get(url).call().unwrap().body_mut().read_to_string().unwrap();
                charts.push(began.elapsed().as_secs_f64() * 1e3);
                assert!(length == HOUR || chart.contains(r#""count""#), "{chart}");
            }
        }
        figures.add(&format!("{name}: a chart"), "ms", charts);
        figures.add(&format!("{name}: after the charts"), "MiB at the peak", [server.peak_memory()]);
        let bytes = std::fs::metadata(site.data().join("swale.db")).unwrap().len();
        figures.add(
            &format!("{name}: the folder"),
            "bytes a reading",
            [bytes as f64 / (times.len() * 100) as f64],
        );
    }
}
