//! Events as a table, JSON Lines or CSV. Each is written as it comes, so a live run prints like a replay.

use std::io::{self, Write};

use serde::Deserialize;
use swale_crds::Inventories;
use swale_events::{Bounds, Name, Timestamp, Window};
use swale_stages::Interest;

const CSV_HEADER: &str = "topic,time,source,name,value,unit,nodeGroupId,nodeId,windowStart,windowEnd,\
    contributingNodes,revision,quality,reason,message,state,device,command,lower,upper";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    /// For people
    Table,
    /// A line an event: {"topic": …, "event": …}
    Json,
    /// For spreadsheets
    Csv,
}

impl Format {
    /// How much of an event it shows.
    pub(crate) fn interest(self) -> Interest {
        match self {
            Self::Table | Self::Csv => Interest::Summaries,
            Self::Json => Interest::Everything,
        }
    }
}

/// What the table and the CSV show of any event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    timestamp: Option<Timestamp>,
    source: String,
    name: String,
    value: Option<f64>,
    unit: String,
    node_group_id: String,
    node_id: String,
    window: Option<Window>,
    contributing_nodes: Option<u64>,
    expected_nodes: Option<u64>,
    minimum_nodes: Option<u64>,
    revision: Option<u64>,
    quality: String,
    reason: String,
    message: String,
    state: String,
    device: String,
    command: String,
    forecast_for: Option<Timestamp>,
    bounds: Option<Bounds>,
    coverage: Option<f64>,
    peak: Option<f64>,
    input: Option<String>,
    past: bool,
    incomplete_before: Option<Timestamp>,
}

/// The columns that a CSV has at its end, if its events may need them.
#[derive(Clone, Copy, Default)]
pub(crate) struct ExtraColumns {
    pub(crate) coverage: bool,
    pub(crate) forecast_for: bool,
}

/// Gives the label of a group's node.
pub(crate) type LabelOf = Box<dyn Fn(&str, &str) -> Option<Name> + Send>;

pub(crate) fn labels_in(inventories: Inventories) -> LabelOf {
    Box::new(move |group, node| inventories.label(Some(group), Some(node)))
}

pub(crate) struct Printer<W> {
    /// Only the table shows labels.
    pub(crate) label_of: LabelOf,
    format: Format,
    source_width: usize,
    extra: ExtraColumns,
    out: W,
}

impl<W: Write> Printer<W> {
    pub(crate) fn start(
        format: Format,
        source_width: usize,
        extra: ExtraColumns,
        mut out: W,
    ) -> io::Result<Self> {
        match format {
            Format::Table => {
                writeln!(out, "{:20}  {:source_width$}  {:>9}  DETAILS", "TIME", "SOURCE", "VALUE")?
            }
            Format::Csv => {
                let coverage = if extra.coverage { ",coverage" } else { "" };
                let forecast_for = if extra.forecast_for { ",forecastFor" } else { "" };
                writeln!(out, "{CSV_HEADER}{coverage}{forecast_for}")?
            }
            Format::Json => {}
        }
        Ok(Self { label_of: Box::new(|_, _| None), format, source_width, extra, out })
    }

    pub(crate) fn print(&mut self, topic: &str, received_at: Timestamp, json: &[u8]) -> io::Result<()> {
        match self.format {
            Format::Table => writeln!(self.out, "{}", self.table_row(received_at, json)?),
            Format::Csv => self.out.write_all(&csv_row(topic, received_at, json, self.extra)?),
            Format::Json => {
                // A topic's name has nothing to escape.
                write!(self.out, r#"{{"topic":"{topic}","event":"#)?;
                write_json(json, &mut self.out)?;
                writeln!(self.out, "}}")
            }
        }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub(crate) fn table_row(&self, received_at: Timestamp, json: &[u8]) -> io::Result<String> {
        let fields: Fields = serde_json::from_slice(json)?;
        let lack = fields.lack();
        let mark = fields.mark().map(str::to_lowercase);
        let to_the_second = |time: Timestamp| Timestamp(time.0.div_euclid(1_000) * 1_000).to_string();
        let second = to_the_second(fields.time(received_at));
        let forecast_for = fields.forecast_for.map(|time| format!("for {}", to_the_second(time)));
        let node = joined("/", [&fields.node_group_id, &fields.node_id]);
        let (source, node) = match (self.label_of)(&fields.node_group_id, &fields.node_id) {
            label if fields.source.is_empty() => (node, label.unwrap_or_default().into()),
            Some(label) => (fields.source, format!("{label} ({node})")),
            None => (fields.source, node),
        };
        let nodes = match (fields.contributing_nodes, fields.minimum_nodes.or(fields.expected_nodes)) {
            _ if fields.coverage.is_some() || fields.input.is_some() => String::new(),
            (Some(nodes), Some(needed)) => format!("{nodes} of {needed} nodes"),
            (Some(1), None) => "1 node".into(),
            (Some(nodes), None) => format!("{nodes} nodes"),
            (None, _) => String::new(),
        };
        let revision = fields.revision.filter(|&nth| nth > 0).map(|nth| format!("correction {nth}"));
        let bounds =
            fields.bounds.map(|bounds| format!("{} to {}", rounded(bounds.lower), rounded(bounds.upper)));
        let coverage = fields.coverage.filter(|share| *share < 1.0 && fields.message.is_empty());
        let coverage = coverage.map(|share| format!("{}% covered", (share * 1e3).floor() / 10.0));
        let peak = fields.peak.map(|peak| format!("peak {}", rounded(peak)));
        let what = joined(" ", [&fields.unit, &fields.name]);
        let act = joined(" ", [&fields.state, &fields.command, &fields.device]);
        // An alert's message has the rest.
        let is_alert = !fields.state.is_empty() && !fields.message.is_empty();
        let details = if is_alert {
            vec![&act, &fields.message]
        } else {
            vec![&what, &act, &fields.reason, &node, &nodes, &fields.quality, &fields.message]
        };
        let details = joined(
            ", ",
            details.into_iter().chain(
                [&forecast_for, &bounds, &coverage, &peak, &lack, &mark, &revision].into_iter().flatten(),
            ),
        );
        let value = fields.value.map(rounded).unwrap_or_default();
        Ok(printable(&format!("{second:20}  {source:0$}  {value:>9}  {details}", self.source_width)))
    }
}

impl Fields {
    fn time(&self, received_at: Timestamp) -> Timestamp {
        self.timestamp.or(self.window.map(|window| window.end)).unwrap_or(received_at)
    }

    fn lack(&self) -> Option<String> {
        self.incomplete_before.map(|time| format!("incomplete before {time}"))
    }

    /// Why the event is not to be taken at its word.
    fn mark(&self) -> Option<&'static str> {
        let is_withdrawn = self.revision > Some(0) && !self.quality.is_empty();
        is_withdrawn.then_some("Withdrawn").or(self.past.then_some("Past"))
    }
}

fn joined<'a>(separator: &str, parts: impl IntoIterator<Item = &'a String>) -> String {
    let parts: Vec<_> = parts.into_iter().map(String::as_str).filter(|part| !part.is_empty()).collect();
    parts.join(separator)
}

fn rounded(value: f64) -> String {
    if value == 0.0 || (0.1..1e9).contains(&value.abs()) {
        format!("{value:.3}")
    } else {
        format!("{value:.2e}")
    }
}

fn csv_row(topic: &str, received_at: Timestamp, json: &[u8], extra: ExtraColumns) -> io::Result<Vec<u8>> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let text = spreadsheet_text;
    let fields: Fields = serde_json::from_slice(json)?;
    let mut row = csv::Writer::from_writer(Vec::new());
    row.write_record(
        [
            text(topic),
            fields.time(received_at).to_string(),
            text(&fields.source),
            text(&fields.name),
            cell(fields.value),
            text(&fields.unit),
            text(&fields.node_group_id),
            text(&fields.node_id),
            cell(fields.window.map(|window| window.start)),
            cell(fields.window.map(|window| window.end)),
            cell(fields.contributing_nodes),
            cell(fields.revision),
            text(&fields.quality),
            text(fields.mark().unwrap_or(&fields.reason)),
            text(fields.lack().as_ref().unwrap_or(&fields.message)),
            text(&fields.state),
            text(&fields.device),
            text(&fields.command),
            cell(fields.bounds.map(|bounds| bounds.lower)),
            cell(fields.bounds.map(|bounds| bounds.upper)),
        ]
        .into_iter()
        .chain(extra.coverage.then(|| cell(fields.coverage)))
        .chain(extra.forecast_for.then(|| cell(fields.forecast_for))),
    )?;
    row.into_inner().map_err(csv::IntoInnerError::into_error)
}

/// A spreadsheet would run text that starts like a formula.
pub(crate) fn spreadsheet_text(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    // A cell can hold a tab or a line feed, and neither can overwrite anything on a terminal.
    guard.to_owned() + &text.replace(|one| steers_a_terminal(one) && !matches!(one, '\t' | '\n'), "\u{fffd}")
}

/// Control characters, and those that change the direction in which the rest of a line is shown.
pub(crate) fn steers_a_terminal(one: char) -> bool {
    one.is_control() || matches!(one, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A device's text must not be able to steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(steers_a_terminal, "\u{fffd}")
}

/// JSON has escaped the characters below a space already. The others can only be in strings, so this changes no value.
pub(crate) fn write_json(json: &[u8], out: &mut impl Write) -> io::Result<()> {
    if json.is_ascii() && !json.contains(&0x7f) {
        return out.write_all(json);
    }
    let (text, mut written) = (String::from_utf8_lossy(json), 0);
    for (at, one) in text.char_indices().filter(|(_, one)| *one > ' ' && steers_a_terminal(*one)) {
        write!(out, "{}\\u{:04x}", &text[written..at], u32::from(one))?;
        written = at + one.len_utf8();
    }
    out.write_all(&text.as_bytes()[written..])
}

/// Writes a line to standard error, which may have no reader.
pub(crate) fn remark(line: String) {
    let _ = swale_service::Stderr.write_all((printable(&line) + "\n").as_bytes());
}

#[test]
fn the_table_and_the_csv_mark_a_withdrawal_a_past_alert_and_an_incomplete_total() {
    let events = [
        r#"{"source": "Formula/f", "name": "t", "value": 1, "revision": 2, "quality": "Bad"}"#,
        r#"{"source": "Threshold/frost", "state": "Firing", "message": "cold", "past": true}"#,
        r#"{"source": "Formula/f", "name": "t", "value": 1, "incompleteBefore": 86400000}"#,
    ];
    let printed = |format| {
        let mut printer = Printer::start(format, 0, ExtraColumns::default(), Vec::new()).unwrap();
        events.iter().for_each(|json| printer.print("topic", Timestamp(0), json.as_bytes()).unwrap());
        String::from_utf8(printer.out).unwrap()
    };
    let (table, csv) = (printed(Format::Table), printed(Format::Csv));
    assert!(table.contains("withdrawn, correction 2\n") && table.contains("Firing, cold, past\n"), "{table}");
    assert!([&table, &csv].iter().all(|text| text.contains("incomplete before 1970-01-02")), "{table}{csv}");
    assert!(csv.contains(",2,Bad,Withdrawn,") && csv.contains(",Past,cold,Firing,"), "{csv}");
}
