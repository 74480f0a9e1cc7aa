//! A seeded month of two sensors, with a gap, spikes, late readings and the start of summer time, and ways to chart it.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Browser, eventually, reading};

use crate::liveness::MINUTE;

pub(crate) const DAILY: &str = "WindowedStatistic/high";
pub(crate) const HOURLY: &str = "WindowedStatistic/hourly";
pub(crate) const RESOURCES: [(&str, &str); 2] = [
    (DAILY, "{quantity: t, statistic: Max, groupBy: Node, window: {days: 1, timeZone: Europe/Athens}}"),
    (HOURLY, "{quantity: t, statistic: Mean, groupBy: Node, window: {size: 1h}}"),
];
/// The windows up to this time are closed by the last readings.
pub(crate) const END: &str = "2025-04-15T00:00:00+03:00";
/// Of the node `a`. They fall on other dates in most other zones.
pub(crate) const PEAK: (&str, f64) = ("2025-03-30T23:47:00+03:00", 41.125);
pub(crate) const LOW: (&str, f64) = ("2025-03-19T00:07:00+02:00", -3.5);
/// The node `b` is off on 22 and 23 March.
const OFF: [&str; 2] = ["2025-03-22T00:00:00+02:00", "2025-03-24T00:00:00+02:00"];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) node: &'static str,
    pub(crate) time: i64,
    pub(crate) value: f64,
}

impl Sample {
    pub(crate) fn event(&self) -> Value {
        reading("g", self.node, self.value, Some(self.time))
    }

    /// On a site these come after all others, and so correct results.
    pub(crate) fn is_late(&self) -> bool {
        self.node == "a" && [PEAK.0, LOW.0].iter().any(|spike| (self.time - at(spike)).abs() <= 60 * MINUTE)
    }
}

/// Milliseconds, from RFC 3339. A date alone stands for its midnight in UTC.
pub(crate) fn at(text: &str) -> i64 {
    let text = if text.len() == 10 { format!("{text}T00:00:00Z") } else { text.into() };
    text.parse::<Timestamp>().unwrap().0
}

/// One every 20 minutes from each node, in order of time.
pub(crate) fn readings() -> Vec<Sample> {
    let mut random = fastrand::Rng::with_seed(35);
    let mut all = Vec::new();
    for time in (at("2025-03-15T00:07:00+02:00")..at(END) + 20 * MINUTE).step_by(20 * MINUTE as usize) {
        let mut usual = || f64::from(random.i32(18_000..24_000)) / 1_000.0;
        let spike = [PEAK, LOW].into_iter().find(|(when, _)| at(when) == time);
        all.push(Sample { node: "a", time, value: spike.map_or_else(&mut usual, |(_, value)| value) });
        if !(at(OFF[0])..at(OFF[1])).contains(&time) {
            all.push(Sample { node: "b", time, value: usual() });
        }
    }
    all
}

/// Opens a large chart in a browser of this zone, and waits until it is drawn.
pub(crate) fn open_chart(browser: &Browser, zone: &str, query: &str) {
    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": zone}));
    browser.evaluate(&format!("window.isOld = true, location.hash = 'chart?{query}', location.reload()"));
    browser.waits_until("!window.isOld && document.querySelector('.large[aria-busy=false]') !== null");
}

/// The milliseconds of a date and time on the zone's clocks.
pub(crate) fn local(browser: &Browser, zone: &str, time: &str) -> i64 {
    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": zone}));
    browser.evaluate(&format!("new Date('{time}').getTime()")).as_i64().unwrap()
}

/// Downloads the chart into `folder`. Each row has its cells by their headings.
pub(crate) fn download(browser: &Browser, folder: &Path, name: &str) -> Vec<Value> {
    let file = folder.join(format!("{name}.csv"));
    browser.evaluate("document.querySelector('button[name=csv]').click()");
    let text = eventually("the file", || fs::read_to_string(&file).ok().filter(|text| text.ends_with('\n')));
    fs::remove_file(file).unwrap();
    rows_of(text.trim_start_matches('\u{feff}'))
}

/// Of a CSV with no comma in any cell.
pub(crate) fn rows_of(csv: &str) -> Vec<Value> {
    let mut lines =
        csv.lines().map(|line| Vec::from_iter(line.split(',').map(|cell| cell.trim_matches('"'))));
    let headings = lines.next().unwrap();
    lines.map(|cells| Value::from_iter(headings.iter().copied().zip(cells))).collect()
}

/// A node's row of the readout: its first figure, then `min` and `max`, each as its figure, its time as text, and that time in full.
pub(crate) fn figures(browser: &Browser, node: &str) -> Value {
    browser.evaluate(&format!(
        "(() => {{
          const row = [...document.querySelectorAll('.readout tbody tr')].find((one) => one.querySelector('bdi').textContent === 'g / {node}');
          const extreme = ({{ children: [figure, time] }}) => figure ? [figure.textContent, time.textContent, time.dateTime] : null;
          return row && {{ value: row.cells[1].textContent, min: extreme(row.cells[2]), max: extreme(row.cells[3]) }};
        }})()"
    ))
}

/// In how many pieces the line with this number is drawn.
pub(crate) fn pieces(browser: &Browser, nth: usize) -> u64 {
    let paths = format!("[...document.querySelectorAll('.plot .line-{nth} :is(.line, .dot)')]");
    let count = format!("{paths}.map((path) => path.getAttribute('d')).join('').split('M').length - 1");
    browser.evaluate(&count).as_u64().unwrap()
}
