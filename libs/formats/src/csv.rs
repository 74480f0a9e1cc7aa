use std::collections::HashSet;
use std::ops::Range;

use csv::{ReaderBuilder, StringRecord, Trim};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use swale_events::{Name, Reading, Telemetry, Timestamp};

use crate::text::Lines;
use crate::{Entry, Refusal};

/// The years 1980 to 2099. A number outside them is more likely a spreadsheet's day count, or 20260601.
const PLAUSIBLE: Range<Timestamp> = Timestamp(315_532_800_000)..Timestamp(4_102_444_800_000);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Column {
    Time,
    ReceivedAt,
    Node,
    Group,
    Quantity(String),
    Unnamed,
}

impl Column {
    fn named(name: &str) -> Self {
        match name.to_lowercase().replace([' ', '_', '-'], "").as_str() {
            "" => Self::Unnamed,
            "time" | "timestamp" => Self::Time,
            "receivedat" => Self::ReceivedAt,
            "node" | "nodeid" => Self::Node,
            "group" | "nodegroupid" => Self::Group,
            _ => Self::Quantity(name.to_lowercase()),
        }
    }
}

/// Reads comma-separated rows under a header: `time`, perhaps `node` and `group`, and a column a quantity.
/// With no `node` column, every row is `default_node`'s.
pub fn read_csv(text: &str, default_node: &str) -> Result<impl Iterator<Item = Entry>, Refusal> {
    let reader =
        ReaderBuilder::new().has_headers(false).flexible(true).trim(Trim::All).from_reader(text.as_bytes());
    // Text in memory, in rows of any length, gives the reader nothing to fail on.
    let mut rows = reader.into_records().flatten().filter(|row| row.iter().any(|cell| !cell.is_empty()));
    let header = Header::new(rows.next().unwrap_or_default())?;
    let mut lines = Lines::new(text.as_bytes());
    Ok(rows.map(move |row| {
        let offset = row.position().map_or(0, |position| position.byte() as usize);
        Entry { line: lines.at(offset), event: header.event(&row, default_node) }
    }))
}

struct Header {
    names: StringRecord,
    columns: Vec<Column>,
}

impl Header {
    fn new(names: StringRecord) -> Result<Self, Refusal> {
        let columns: Vec<_> = names.iter().map(Column::named).collect();
        let advice = "start with a header such as `time,node,temperature`";
        if !columns.contains(&Column::Time) {
            let first = names.iter().collect::<Vec<_>>().join(",");
            let cause = if first.contains([';', '\t', '|']) {
                "is not separated by commas"
            } else {
                "has no `time` column"
            };
            return Err(Refusal::new(format!("the first row, `{first}`, {cause}; {advice}")));
        }
        if !columns.iter().any(|column| matches!(column, Column::Quantity(_))) {
            return Err(Refusal::new(format!("the header names no quantity; {advice}")));
        }
        let mut seen = HashSet::new();
        for (name, column) in names.iter().zip(&columns) {
            if *column != Column::Unnamed && !seen.insert(column) {
                return Err(Refusal::of(name, "the header has this column twice; rename or remove one"));
            }
        }
        Ok(Self { names, columns })
    }

    fn event(&self, row: &StringRecord, default_node: &str) -> Result<Telemetry, Refusal> {
        let needed =
            self.columns.iter().rposition(|column| *column != Column::Unnamed).map_or(0, |last| last + 1);
        // Even an empty cell too many may be what a decimal comma has pushed out.
        if !(needed..=self.columns.len()).contains(&row.len()) {
            let (cells, columns) = (row.len(), self.columns.len());
            let advice = "give each column one cell, and write decimals with a point";
            return Err(Refusal::new(format!(
                "the row has {cells} cells and the header {columns}; {advice}"
            )));
        }
        let mut event = Telemetry::new(default_node, Vec::new());
        for ((cell, column), name) in row.iter().zip(&self.columns).zip(&self.names) {
            let refused = |message| Refusal::of(name, message);
            match column {
                Column::Time => event.timestamp = Some(time(cell).map_err(refused)?),
                Column::ReceivedAt => event.received_at = Some(time(cell).map_err(refused)?),
                Column::Node => event.node_id = id(cell).map_err(refused)?,
                _ if cell.is_empty() => {}
                Column::Group => event.node_group_id = Some(id(cell).map_err(refused)?),
                Column::Quantity(_) => match cell.parse::<f64>() {
                    Ok(value) if value.is_finite() => {
                        event.measurements.push(Reading::new(name, value, None))
                    }
                    Ok(value) if value.is_nan() => {}
                    _ => {
                        let advice = "write one such as 21.5, or leave the cell empty";
                        return Err(refused(format!("`{cell}` is not a number; {advice}")));
                    }
                },
                Column::Unnamed => {
                    return Err(Refusal::new(format!(
                        "`{cell}` is in a column with no name; name it in the header"
                    )));
                }
            }
        }
        event.validate().map_err(|invalid| Refusal::of(&invalid.field, invalid.message))?;
        Ok(event)
    }
}

fn id(cell: &str) -> Result<Name, String> {
    match cell {
        "" => Err("is empty; fill it in on every row".into()),
        _ if cell.contains(['\r', '\n', '"']) => {
            Err(format!("`{cell}` has a stray quote or line break; remove it"))
        }
        _ => Ok(cell.into()),
    }
}

fn time(cell: &str) -> Result<Timestamp, String> {
    // An exponent is left out: a spreadsheet that shows 1.78E+12 has thrown the time away.
    let time = if cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        let whole = cell.parse().ok().map(Timestamp::from_epoch_integer);
        let number = whole.or_else(|| cell.parse().ok().map(Timestamp::from_epoch_float));
        number.and_then(Result::ok).filter(|time| PLAUSIBLE.contains(time))
    } else {
        cell.parse().ok().or_else(|| in_utc(cell))
    };
    let advice = "write 2026-06-01T10:00:00Z, 2026-06-01 10:00:00 (UTC) or a number since the Unix epoch";
    time.ok_or_else(|| format!("`{cell}` is not a time; {advice}"))
}

fn in_utc(cell: &str) -> Option<Timestamp> {
    // jiff would pass over a zone in brackets.
    let civil: DateTime = cell.parse().ok().filter(|_| !cell.contains('['))?;
    Offset::UTC.to_timestamp(civil).ok().map(Timestamp::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(text: &str) -> Vec<Telemetry> {
        read_csv(text, "file").unwrap().map(|entry| entry.event.unwrap()).collect()
    }

    #[test]
    fn a_row_is_an_event_and_an_empty_cell_is_no_reading() {
        let mut expected = Telemetry::new("007", vec![Reading::new("Tair", -1.5, None)]);
        expected.node_group_id = Some("north".into());
        expected.timestamp = Some(Timestamp(1_780_308_000_000));
        for text in [
            "time,node,group,rh,Tair\n1780308000,007,north,,-1.5",
            "\r\nTime, Node ID, Group, rh, Tair,\r\n,,,,,\r\n2026-06-01 10:00, 007, north, NaN, -1.5,\r\n",
            "Tair,group,node,timestamp\r\"-1.5\",north,\"007\",2026-06-01T12:00:00+02:00\r",
        ] {
            assert_eq!(events(text), [expected.clone()], "{text}");
        }
    }

    #[test]
    fn rows_with_no_node_column_belong_to_the_default_node() {
        assert_eq!(events("time,t\n1780308000000,1")[0].node_id, "file");
    }

    #[test]
    fn a_doubtful_row_is_refused_with_its_line() {
        for (row, cause) in [
            ("1780308000,21,5,a", "4 cells and the header 3"),
            ("1780308000,21", "2 cells and the header 3"),
            ("1780308000,\"21,5\",a", "t: `21,5` is not a number"),
            ("1780308000,inf,a", "t: `inf` is not a number"),
            ("1780308000,21,", "node: is empty"),
            ("1780308000,21,\"a\n1780308001,22,a", "stray quote"),
            ("01/06/2026 10:00,21,a", "is not a time"),
            ("46174.42,21,a", "is not a time"),
            ("20260601100000,21,a", "is not a time"),
            ("1.78031E+12,21,a", "is not a time"),
            (",21,a", "is not a time"),
        ] {
            let text = format!("time,t,node\r\n\r\n{row}\r\n");
            let Entry { line, event } = read_csv(&text, "file").unwrap().next().unwrap();
            let refusal = event.unwrap_err().to_string();
            assert!(line == 3 && refusal.contains(cause), "{row}: line {line}: {refusal}");
        }
    }

    #[test]
    fn a_doubtful_header_refuses_the_file() {
        for (header, cause) in [
            ("time;t", "is not separated by commas"),
            ("1780308000,21", "has no `time` column"),
            ("time,node", "names no quantity"),
            ("time,t,T", "twice"),
        ] {
            let refusal = read_csv(header, "file").err().unwrap().to_string();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
