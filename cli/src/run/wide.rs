//! `--output wide`: a CSV with a row for each window and key, and a column for each resource.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::Range;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::Deserialize;
use swale_crds::calendar::Length;
use swale_crds::window::Shape;
use swale_crds::{Parameters, Stage, Topic};
use swale_events::{Bounds, Measurement, Name, Timestamp, Window};

use crate::Misuse;
use crate::print::spreadsheet_text;

/// The rows that a correction may change, those with one end and key, lie side by side in this order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    end: Timestamp,
    group: Option<Name>,
    node: Option<Name>,
    start: Timestamp,
    /// The column whose calendar labels the row, if it is whole days.
    calendar: Option<usize>,
}

#[derive(Clone, Copy)]
struct Cell {
    value: f64,
    coverage: Option<f64>,
    /// Of a Forecast: the time that it is for, and its bounds.
    forecast: Option<(Timestamp, Bounds)>,
}

/// It is held until the replay ends, since a correction may change any row.
pub(crate) struct WideTable {
    columns: Vec<Column>,
    /// Each with its cells by column.
    rows: BTreeMap<RowKey, BTreeMap<usize, Cell>>,
    zone: TimeZone,
    /// A window that has no part in these times gets no row.
    pub(crate) times: Range<Timestamp>,
    inventories: swale_crds::Inventories,
}

struct Column {
    topic: Topic,
    title: String,
    units: BTreeSet<Name>,
    /// For windows of whole days: their length, and their zone.
    calendar: Option<(Length, TimeZone)>,
    /// For results that add up from a `since`: when each day starts, since a row is labelled by its last day alone.
    cumulative_from: Option<Time>,
}

#[derive(Deserialize)]
struct Covered {
    coverage: Option<f64>,
}

/// The own topic of each resource that gives results, or of those that write one of the `asked` topics. A topic that
/// several share would not tell their results apart.
pub(crate) fn result_topics(stages: &[Stage], asked: Option<BTreeSet<Topic>>) -> BTreeSet<Topic> {
    let is_asked = |topic| asked.as_ref().is_none_or(|asked| asked.contains(topic));
    let routes = stages.iter().filter(|stage| stage.id.kind.gives_results()).map(|stage| &stage.routes[0]);
    routes.filter(|route| route.iter().any(is_asked)).map(|route| route[0].clone()).collect()
}

impl WideTable {
    /// `topics` are from [`result_topics`].
    pub(crate) fn new(stages: &[Stage], topics: &BTreeSet<Topic>, zone: TimeZone) -> Result<Self, Misuse> {
        let is_shown = |stage: &&Stage| stage.routes.first().is_some_and(|route| topics.contains(&route[0]));
        let column = |stage: &Stage| {
            let has_namesake =
                stages.iter().filter(is_shown).filter(|other| other.id.name == stage.id.name).count() > 1;
            let days = days(stage, stages);
            Column {
                topic: stage.routes[0][0].clone(),
                title: if has_namesake { stage.id.to_string() } else { stage.id.name.to_string() },
                units: BTreeSet::new(),
                calendar: days.as_ref().map(|(length, zone, _)| (*length, zone.clone())),
                cumulative_from: days.and_then(|(.., from)| from),
            }
        };
        let columns: Vec<_> = stages.iter().filter(is_shown).map(column).collect();
        if columns.is_empty() {
            return Err(Misuse(
                "--output wide shows results, and no WindowedAverage, WindowedStatistic or Formula gives any"
                    .into(),
            ));
        }
        let inventories = swale_crds::Inventories::of(stages);
        Ok(Self { columns, rows: BTreeMap::new(), zone, times: Timestamp::MIN..Timestamp::MAX, inventories })
    }

    /// Whether the event is a result that it shows.
    pub(crate) fn add(&mut self, topic: &Topic, json: &[u8]) -> io::Result<bool> {
        let Some(nth) = self.columns.iter().position(|column| column.topic == *topic) else {
            return Ok(false);
        };
        let result: Measurement = serde_json::from_slice(json)?;
        let Covered { coverage } = serde_json::from_slice(json)?;
        let key = self.row_of(nth, &result);
        if result.is_correction() {
            self.clear(nth, &key);
        }
        if !self.is_within_times(&key) {
            return Ok(false);
        }
        if result.quality.is_good() {
            self.columns[nth].units.extend(result.unit);
            let forecast = result.forecast_for.zip(result.bounds);
            self.rows.entry(key).or_default().insert(nth, Cell { value: result.value, coverage, forecast });
        }
        Ok(true)
    }

    fn row_of(&self, nth: usize, result: &Measurement) -> RowKey {
        let column = &self.columns[nth];
        let Window { start, end } =
            result.window.unwrap_or(Window { start: result.timestamp, end: result.timestamp });
        let calendar = column.calendar.as_ref().filter(|_| result.window.is_some());
        let last_day = calendar.zip(column.cumulative_from);
        RowKey {
            end,
            group: result.node_group_id.clone(),
            node: result.node_id.clone(),
            start: last_day.and_then(|((_, zone), time)| day_before(end, time, zone)).unwrap_or(start),
            calendar: calendar
                .and_then(|own| self.columns.iter().position(|other| other.calendar.as_ref() == Some(own))),
        }
    }

    /// A window of days goes by its own dates, so that the range from the 18th starts with its 18th in any zone.
    fn is_within_times(&self, key: &RowKey) -> bool {
        let own_zone = key.calendar.and_then(|nth| self.columns[nth].calendar.as_ref()).map(|(_, zone)| zone);
        let midnight = |time: Timestamp| {
            let date = own_zone?.to_datetime(time.civil()?).date();
            self.zone.to_timestamp(date.to_datetime(Time::midnight())).ok().map(Timestamp::from)
        };
        let [start, end] = [key.start, key.end].map(|time| midnight(time).unwrap_or(time));
        start < self.times.end && (end > self.times.start || start >= self.times.start)
    }

    /// Empties a column in the rows with this end and key. A session that is corrected may have had another start.
    fn clear(&mut self, nth: usize, key: &RowKey) {
        let from_start = |start| RowKey { start, calendar: None, ..key.clone() };
        let rows = from_start(Timestamp::MIN)..from_start(Timestamp::MAX);
        self.rows
            .extract_if(rows, |_, cells| cells.remove(&nth).is_some() && cells.is_empty())
            .for_each(drop);
    }

    pub(crate) fn write(&self, mut out: impl Write) -> io::Result<()> {
        let calendar = |key: &RowKey| key.calendar.and_then(|nth| self.columns[nth].calendar.as_ref());
        let keys = || self.rows.keys();
        let is_daily = keys().all(|key| calendar(key).is_some_and(|(length, _)| *length == Length::DAY));
        let has_groups =
            keys().any(|key| key.group.as_ref().is_some_and(|group| group != swale_events::DEFAULT_GROUP));
        let label = |key: &RowKey| self.inventories.label(key.group.as_deref(), key.node.as_deref());
        let has_labels = keys().any(|key| label(key).is_some());
        let shown = [true, !is_daily, has_groups, keys().any(|key| key.node.is_some()), has_labels];
        let is_partial = |cell: &Cell| cell.coverage.is_some_and(|share| share < 1.0);
        let columns_with = |test: &dyn Fn(&Cell) -> bool| {
            BTreeSet::from_iter(
                self.rows.values().flatten().filter(|(_, cell)| test(cell)).map(|(nth, _)| *nth),
            )
        };
        let with_coverage = columns_with(&is_partial);
        let with_forecast = columns_with(&|cell| cell.forecast.is_some());
        let leading = |cells: [String; 5]| {
            cells.into_iter().zip(shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell))
        };

        // Not straight to `out`, since a CSV error would hide that a pipe was closed.
        let mut text = Vec::new();
        let mut table = csv::Writer::from_writer(&mut text);
        let titles = self.columns.iter().enumerate().flat_map(|(nth, column)| {
            let title = match &Vec::from_iter(column.units.iter().map(Name::as_str))[..] {
                [] => column.title.clone(),
                units => spreadsheet_text(&format!("{} ({})", column.title, units.join(" or "))),
            };
            let coverage = with_coverage.contains(&nth).then_some("coverage");
            let forecast = with_forecast.contains(&nth).then_some(["for", "lower", "upper"]);
            let further = coverage.into_iter().chain(forecast.into_iter().flatten());
            [title].into_iter().chain(further.map(|word| format!("{} {word}", column.title)))
        });
        let first = if is_daily { "date" } else { "start" };
        table.write_record(
            leading([first, "end", "group", "node", "label"].map(String::from)).chain(titles),
        )?;
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|(key, _)| (key.start, key.end, key.calendar));
        for (key @ RowKey { start, end, group, node, .. }, values) in rows {
            let [start, end] = match calendar(key) {
                Some((_, zone)) => [*start, *end - 1].map(|time| local(time, zone, "%F")),
                None => [*start, *end].map(|time| local(time, &self.zone, "%F %T%.f")),
            };
            let [group, node, label] =
                [group, node, &label(key)].map(|name| spreadsheet_text(name.as_deref().unwrap_or_default()));
            let cells = (0..self.columns.len()).flat_map(|nth| {
                let given = values.get(&nth);
                let mut cells = vec![given.map(|given| cell(given.value))];
                if with_coverage.contains(&nth) {
                    cells.push(given.and_then(|given| given.coverage).map(cell));
                }
                if with_forecast.contains(&nth) {
                    let (time, bounds) = given.and_then(|given| given.forecast).unzip();
                    cells.push(time.map(|time| local(time, &self.zone, "%F %T%.f")));
                    cells.push(bounds.map(|bounds| cell(bounds.lower)));
                    cells.push(bounds.map(|bounds| cell(bounds.upper)));
                }
                cells.into_iter().map(Option::unwrap_or_default)
            });
            table.write_record(leading([start, end, group, node, label]).chain(cells))?;
        }
        table.flush()?;
        drop(table);
        out.write_all(&text)
    }
}

/// The length of a window of whole days, its zone, and with `since` their start. A Formula's windows are those that it reads.
fn days(stage: &Stage, stages: &[Stage]) -> Option<(Length, TimeZone, Option<Time>)> {
    let (Parameters::WindowedAverage(windowed) | Parameters::WindowedStatistic(windowed)) = &stage.parameters
    else {
        let source = &stage.inputs.first()?.upstream.as_ref()?.id;
        return days(stages.iter().find(|other| other.id == *source)?, stages);
    };
    let Shape::Days { length, time_zone, starts_at, since } = &windowed.window.shape else { return None };
    Some((*length, TimeZone::get(time_zone).ok()?, since.map(|_| *starts_at)))
}

/// The start of the day that ends at `end`.
fn day_before(end: Timestamp, starts_at: Time, zone: &TimeZone) -> Option<Timestamp> {
    let day = zone.to_datetime(end.civil()?).date().yesterday().ok()?;
    zone.to_timestamp(day.to_datetime(starts_at)).ok().map(Timestamp::from)
}

fn local(time: Timestamp, zone: &TimeZone, format: &str) -> String {
    time.civil()
        .map_or_else(|| time.to_string(), |time| time.to_zoned(zone.clone()).strftime(format).to_string())
}

/// To 12 significant digits, which leaves out the noise of binary fractions. A large counter keeps three decimals.
fn cell(value: f64) -> String {
    let rounded = if value.abs() < 1e9 { format!("{value:.11e}") } else { format!("{value:.3}") };
    rounded.parse().unwrap_or(value).to_string()
}

#[test]
fn a_cell_loses_no_digit_of_a_counter() {
    assert_eq!([0.1 + 0.2, 1_234_567_890_123.5].map(cell), ["0.3", "1234567890123.5"]);
}

#[test]
fn a_withdrawn_result_has_no_row_and_a_correction_replaces_one_with_another_start() {
    let topic = Topic::new("", "t");
    let (units, title) = (BTreeSet::new(), "sum".into());
    let columns = vec![Column { topic: topic.clone(), title, units, calendar: None, cumulative_from: None }];
    let times = Timestamp::MIN..Timestamp::MAX;
    let mut table = WideTable {
        columns,
        rows: BTreeMap::new(),
        zone: TimeZone::UTC,
        times,
        inventories: Default::default(),
    };
    for (start, end, revision, quality) in
        [(1, 2, 0, "Good"), (4, 5, 0, "Good"), (1, 2, 1, "Bad"), (3, 5, 1, "Good")]
    {
        let result = serde_json::json!({"name": "t", "value": revision, "revision": revision, "quality": quality,
            "window": {"start": start * 1_000, "end": end * 1_000}, "timestamp": end * 1_000, "receivedAt": 0});
        assert!(table.add(&topic, result.to_string().as_bytes()).unwrap());
    }
    let mut text = Vec::new();
    table.write(&mut text).unwrap();
    assert_eq!(str::from_utf8(&text).unwrap(), "start,end,sum\n1970-01-01 00:00:03,1970-01-01 00:00:05,1\n");
}
