//! What the page shows is what `--output wide` prints: on a data folder and on Kafka, and after a restart of each.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;
use swale_tests::{Brokers, Browser, Console, DataSite, Gateway, Site};

use crate::month::{
    self, DAILY, END, HOURLY, RESOURCES, Sample, at, download, figures, local, open_chart, pieces, rows_of,
};
use crate::sign_in;

const NODES: [&str; 2] = ["a", "b"];
/// Athens is the windows' zone. Summer time ends in Santiago within the month, at midnight.
const ZONES_BEFORE: [&str; 2] = ["Europe/Athens", "Pacific/Honolulu"];
const ZONES_AFTER: [&str; 2] = ["America/Santiago", "Pacific/Kiritimati"];
const READINGS: &str = "t";
/// A subject, a range on the browser's clock, and in how many pieces the line of `b` is.
const VIEWS: [(&str, &str, &str, u64); 7] = [
    (DAILY, "2024-04-14T00:00", "2025-04-14T00:00", 2),
    (DAILY, "2025-03-18T00:00", "2025-03-31T00:00", 2),
    (DAILY, "2025-03-30T00:00", "2025-04-08T00:00", 1),
    (HOURLY, "2025-03-14T00:00", "2025-04-13T00:00", 2),
    (HOURLY, "2025-03-29T00:00", "2025-04-07T00:00", 1),
    (READINGS, "2024-10-01T00:00", "2025-04-13T00:00", 2),
    (READINGS, "2025-03-29T12:00", "2025-03-31T12:00", 1),
];

/// The values of each subject. A daily result's time is its date.
type Truth = BTreeMap<&'static str, Vec<Sample>>;

/// A resource's wide output for the month, from a replay of all the readings in their order.
fn replayed(site: &DataSite, resource: &str) -> String {
    let lines = month::readings().into_iter().map(|sample| format!("{}\n", sample.event()));
    fs::write(site.folder.join("in.jsonl"), String::from_iter(lines)).unwrap();
    let all = site.printed(&format!("run site.yaml --input=in.jsonl --output=wide --topic={resource}"));
    // The last reading of each node is in a window that a site still has open.
    let lines = Vec::from_iter(all.lines());
    lines[..lines.len() - NODES.len()].join("\n") + "\n"
}

fn truth(site: &DataSite) -> Truth {
    let mut truth = Truth::from([(READINGS, month::readings())]);
    for resource in [DAILY, HOURLY] {
        let sample = |row: &Value| Sample {
            node: NODES.into_iter().find(|node| row["node"] == *node).unwrap(),
            time: row["date"]
                .as_str()
                .map_or_else(|| at(&format!("{}Z", text(&row["end"]).replace(' ', "T"))), at),
            value: number(&row[name_of(resource)]),
        };
        truth.insert(resource, rows_of(&replayed(site, resource)).iter().map(sample).collect());
    }
    truth
}

fn name_of(subject: &str) -> &str {
    subject.rsplit('/').next().unwrap()
}

fn text(cell: &Value) -> &str {
    cell.as_str().unwrap()
}

fn number(cell: &Value) -> f64 {
    text(cell).parse().unwrap()
}

fn query_of(subject: &str) -> String {
    format!("{}={subject}", if subject == READINGS { "quantity" } else { "source" })
}

/// Waits until the console has, for each subject, as many values as it should, with the right sum.
fn wait_until_settled(console: &Console, truth: &Truth) {
    for (subject, samples) in truth {
        let sum: f64 = samples.iter().map(|sample| sample.value).sum();
        console.get_when(&format!("series?{}&from={}", query_of(subject), at("2025-03-01")), |chart| {
            let lines = chart["series"].as_array().unwrap();
            let points = || lines.iter().flat_map(|line| line["points"].as_array().unwrap());
            let count = |point: &Value| point["count"].as_f64().unwrap();
            let shown: f64 = points().map(|point| count(point) * point["value"].as_f64().unwrap()).sum();
            points().map(count).sum::<f64>() == samples.len() as f64 && (shown - sum).abs() < 1e-4
        });
    }
}

/// The late readings come once the results without them are there.
fn feed(gateway: &Gateway, console: &Console, truth: &Truth) {
    let (late, timely): (Vec<_>, Vec<_>) = month::readings().into_iter().partition(Sample::is_late);
    for some in timely.chunks(500) {
        gateway.post(&Vec::from_iter(some.iter().map(Sample::event)));
    }
    for resource in [DAILY, HOURLY] {
        let last = format!("series?source={resource}&node=a&from={}", at(END));
        console.get_when(&last, |chart| chart["series"][0]["points"][0].is_object());
    }
    gateway.post(&Vec::from_iter(late.iter().map(Sample::event)));
    wait_until_settled(console, truth);
}

/// The first of the lowest, and the first of the highest.
fn extremes(samples: &[Sample]) -> [(&'static str, Sample); 2] {
    let first = |is_beyond: fn(&f64, &f64) -> bool| {
        samples
            .iter()
            .copied()
            .reduce(|best, one| if is_beyond(&one.value, &best.value) { one } else { best })
    };
    [("min", first(f64::lt).unwrap()), ("max", first(f64::gt).unwrap())]
}

fn mean(samples: &[Sample]) -> f64 {
    samples.iter().map(|sample| sample.value).sum::<f64>() / samples.len() as f64
}

fn check_readout(shown: &Value, samples: &[Sample], view: &str) {
    assert!((number(&shown["value"]) - mean(samples)).abs() < 0.005_1, "{view}: {shown}");
    for (side, wanted) in extremes(samples) {
        let [figure, label, time] = [0, 1, 2].map(|nth| &shown[side][nth]);
        assert!((number(figure) - wanted.value).abs() < 0.005, "{view}: {shown}, {wanted:?}");
        assert_eq!(at(text(time)), wanted.time, "{view}: {shown}");
        let (day, clock) = (text(time)[8..10].trim_start_matches('0'), text(time).get(11..16).unwrap_or(""));
        assert!(
            text(label).starts_with(&format!("{day} ")) && text(label).contains(clock),
            "{view}: {shown}"
        );
    }
}

/// Each row sums up just the values of its span, and each value is in one row.
fn check_csv(rows: &[&Value], samples: &[Sample], view: &str) {
    let mut rest = samples;
    for row in rows {
        let columns = if row["date"].is_null() { ["first", "time"] } else { ["date", "lastDate"] };
        let (within, later) = rest.split_at(number(&row["count"]) as usize);
        let span = [within[0].time, within[within.len() - 1].time];
        assert_eq!(columns.map(|name| at(text(&row[name]))), span, "{view}: {row}");
        assert!((number(&row["mean"]) - mean(within)).abs() < 1e-9, "{view}: {row}");
        for (side, wanted) in extremes(within) {
            let shown = (number(&row[side]), at(text(&row[format!("{side}At")])));
            assert_eq!(shown, (wanted.value, wanted.time), "{view}: {row}");
        }
        rest = later;
    }
    assert!(rest.is_empty(), "{view} lacks {rest:?}");
}

fn check_charts(browser: &Browser, downloads: &Path, zones: [&str; 2], truth: &Truth) {
    for zone in zones {
        for (subject, first, last, pieces_of_b) in VIEWS {
            let view = format!("{subject} from {first} in {zone}");
            let [from, to] = [first, last].map(|time| local(browser, zone, time));
            open_chart(browser, zone, &format!("{}&from={from}&to={to}", query_of(subject)));
            assert_eq!([0, 1].map(|nth| pieces(browser, nth)), [1, pieces_of_b], "{view}");
            let times = if subject == DAILY { at(&first[..10])..at(&last[..10]) } else { from..to };
            let rows = download(browser, downloads, name_of(subject));
            for node in NODES {
                let is_shown = |sample: &Sample| sample.node == node && times.contains(&sample.time);
                let samples = Vec::from_iter(truth[subject].iter().copied().filter(is_shown));
                check_readout(&figures(browser, node), &samples, &view);
                check_csv(&Vec::from_iter(rows.iter().filter(|row| row["node"] == node)), &samples, &view);
            }
        }
    }
}

/// The month is long past, so the range holds nothing.
fn check_headline(browser: &Browser, truth: &Truth) {
    open_chart(browser, "Pacific/Honolulu", &format!("source={DAILY}&node=a&range=6h"));
    let last = truth[DAILY].iter().rfind(|sample| sample.node == "a").unwrap();
    assert_eq!(browser.texts(".headline .figure"), [last.value.to_string()]);
    browser.sees(".headline small", "14 Apr 2025");
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn the_charts_and_the_export_of_a_data_folder_agree_with_wide_output_before_and_after_a_restart() {
    let site = DataSite::new("browser-agreement-folder", &RESOURCES);
    let (truth, browser, server) = (truth(&site), Browser::start(&site.folder), site.start());
    feed(&site.gateway, &site.console, &truth);
    browser.open(&site.console.url);
    check_charts(&browser, &site.folder, ZONES_BEFORE, &truth);

    server.stop();
    let _server = site.start();
    site.console.wait_until_caught_up();
    check_charts(&browser, &site.folder, ZONES_AFTER, &truth);
    check_headline(&browser, &truth);

    let exported = |flags: &str| site.printed(&format!("export --data=data --output=wide {flags}"));
    for resource in [DAILY, HOURLY] {
        assert_eq!(exported(&format!("--topic={resource}")), replayed(&site, resource));
    }
    for zone in ["UTC", "Pacific/Kiritimati"] {
        let days = exported(&format!("--topic={DAILY} --from=2025-03-21 --to=2025-03-23 --timezone={zone}"));
        let keys = Vec::from_iter(days.lines().filter_map(|line| Some(line.rsplit_once(',')?.0)));
        assert_eq!(keys, ["date,group,node", "2025-03-21,g,a", "2025-03-21,g,b", "2025-03-22,g,a"]);
    }
    let hour = exported(&format!(
        "--topic={HOURLY} --from=2025-03-30T02:00 --to=2025-03-30T04:00 --timezone=Europe/Athens"
    ));
    assert!(
        hour.lines().count() == 3 && hour.contains("2025-03-30 02:00:00,2025-03-30 04:00:00,g,a,"),
        "{hour}"
    );
    assert!(site.printed(&format!("export --data=data --topic={DAILY}")).contains(r#""value":41.125"#));
    let mistaken = site.run("export --data=data --topic=Formula/high");
    assert!(String::from_utf8_lossy(&mistaken.stderr).contains(DAILY) && mistaken.status.code() == Some(2));
}

#[test]
#[ignore = "needs Chromium and Kafka: tests/run browser"]
fn the_charts_on_kafka_agree_with_wide_output_before_and_after_a_restart() {
    let brokers = Brokers::start("browser-agreement-broker", 1);
    let files = DataSite::new("browser-agreement-kafka", &RESOURCES);
    let mut site = Site::with_partitions(&brokers, "agreement", &RESOURCES, 1);
    site.pool_all("all");
    let hundred_days = ["--history=2400h"];
    let (_servers, (server, console)) = (site.start(), site.console(&hundred_days));
    let (truth, browser) = (truth(&files), Browser::start(&files.folder));
    feed(&site.door(), &console, &truth);
    browser.open(&console.url);
    sign_in(&browser, "read");
    browser.sees("header [role=status]", "Live");
    check_charts(&browser, &files.folder, ZONES_BEFORE, &truth);

    drop(server);
    let _server = site.console_at(console.url.trim_start_matches("http://"), &hundred_days);
    console.wait_until_caught_up();
    check_charts(&browser, &files.folder, ZONES_AFTER, &truth);
    check_headline(&browser, &truth);
}
