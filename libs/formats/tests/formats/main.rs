//! Messages and files in the forms that devices, loggers and people give them.
#![allow(clippy::unwrap_used)]

mod files;
mod headers;
mod message_sensors;
mod messages;
mod samples;
mod sensors;
mod times;
mod units;
#[path = "../../fuzz/src/workbook.rs"]
mod workbook;

use std::io::Cursor;
use std::rc::Rc;

use swale_events::Timestamp;
use swale_formats::{Decoder, Entry, FileOptions, FileReader, Refusal};

const NOW: Timestamp = Timestamp(1_780_308_000_000);

/// Each reading as `group/node name=value unit @time`, and each refusal with its line.
fn show(entries: Result<Vec<Entry>, Refusal>) -> Vec<String> {
    let show = |Entry { line, event }| match event {
        Err(refusal) => vec![format!("line {line}: {refusal}")],
        Ok(event) => {
            let group = event.node_group_id.map(|group| format!("{group}/")).unwrap_or_default();
            let time = event.timestamp.map(|time| format!(" @{time}")).unwrap_or_default();
            let show = |reading: &swale_events::Reading| {
                let unit = reading.unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
                let quality =
                    if reading.quality.is_good() { String::new() } else { format!(" {:?}", reading.quality) };
                format!("{group}{} {}={}{unit}{quality}{time}", event.node_id, reading.name, reading.value)
            };
            event.measurements.iter().map(show).collect()
        }
    };
    entries.map_or_else(
        |refusal| vec![refusal.to_string()],
        |entries| entries.into_iter().flat_map(show).collect(),
    )
}

/// Each state as `name=word`.
fn states(entries: Result<Vec<Entry>, Refusal>) -> Vec<String> {
    let states = entries.unwrap().into_iter().flat_map(|entry| entry.event.unwrap().states);
    states.map(|state| format!("{}={}", state.name, state.word)).collect()
}

fn message(options: serde_json::Value, bytes: impl AsRef<[u8]>) -> Vec<String> {
    show(serde_json::from_value::<Decoder>(options).unwrap().decode(bytes.as_ref(), NOW))
}

fn entries(bytes: impl AsRef<[u8]>, flags: &str) -> Result<Vec<Entry>, Refusal> {
    open(bytes, flags)?.entries()?.collect()
}

/// `flags` are as on the command line, but `name=value` and separated by `|`.
fn open(bytes: impl AsRef<[u8]>, flags: &str) -> Result<FileReader, Refusal> {
    let mut options = FileOptions { node: "f".into(), ..Default::default() };
    for (flag, value) in flags.split('|').filter_map(|flag| flag.split_once('=')) {
        match flag {
            "columns" => options.columns = Some(value.split(',').map(String::from).collect()),
            "time-column" => options.time_column = Some(value.into()),
            "node-column" => options.node_column = Some(value.into()),
            "time-format" => options.time_format = Some(value.into()),
            "timezone" => options.timezone = Some(value.parse().unwrap()),
            "decimal" => options.decimal = Some(value.parse().unwrap()),
            "encoding" => options.encoding = Some(value.parse().unwrap()),
            "sheet" => options.sheet = Some(value.into()),
            _ => panic!("no flag {flag}"),
        }
    }
    let bytes = bytes.as_ref().to_vec();
    FileReader::open(Rc::new(move || Ok(Box::new(Cursor::new(bytes.clone())))), &options)
}
