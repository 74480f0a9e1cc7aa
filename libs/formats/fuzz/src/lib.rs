//! What must hold of any bytes: no panic, and whatever is accepted reads back from the telemetry topic unchanged.
//!
//! In `libs/formats`: `cargo +nightly fuzz run --features fuzz TARGET fuzz/corpus/TARGET fuzz/seeds/TARGET`, with the
//! first folder made empty. A finding joins the seeds, which `cargo test` replays.

mod workbook;

use std::io::Cursor;
use std::rc::Rc;

use swale_events::{Telemetry, Timestamp};
use swale_formats::{Decoder, Entry, FileOptions, FileReader, Format};
use swale_registers::swap::{Heard, Network};

pub fn message(format: Format, bytes: &[u8]) {
    let mut decoder = Decoder::default();
    (decoder.format, decoder.node, decoder.name) = (Some(format), Some("node".into()), Some("t".into()));
    decoder.decode(bytes, Timestamp(1_780_000_000_000)).into_iter().flatten().for_each(check);
}

pub fn file(bytes: &[u8]) {
    let options =
        FileOptions { node: "node".into(), timezone: "Europe/Athens".parse().ok(), ..Default::default() };
    let bytes = bytes.to_vec();
    let file = FileReader::open(Rc::new(move || Ok(Box::new(Cursor::new(bytes.clone())))), &options);
    file.and_then(|file| file.entries()).into_iter().flatten().map_while(Result::ok).for_each(check);
}

/// A change to a zipped file would only spoil its checksum, so `rows` is the XML inside a sheet.
pub fn sheet(rows: &[u8]) {
    workbook::with_rows(rows).iter().for_each(|bytes| file(bytes));
}

/// What a panStamp modem printed.
pub fn swap(bytes: &[u8]) {
    let listed = r#"[{"name": "level", "register": 13, "byte": 1, "type": "f32", "scale": 1e300}]"#;
    let mut network = Network::new(serde_json::from_str(listed).unwrap_or_default(), Default::default());
    for (line, second) in bytes.split(|byte| *byte == b'\n').zip(0..) {
        if let Ok(Heard::Readings { node, readings }) = network.hear(line, second * 1_000) {
            check_event(Telemetry::new(&node.to_string(), readings));
        }
    }
}

fn check(entry: Entry) {
    entry.event.into_iter().for_each(check_event);
}

fn check_event(mut event: Telemetry) {
    event.sensor_keys.clear();
    let again = serde_json::to_vec(&event).and_then(|json| serde_json::from_slice::<Telemetry>(&json));
    assert_eq!(event.validate(), Ok(()));
    assert_eq!(again.map_err(|error| error.to_string()), Ok(event));
}

#[test]
fn every_seed_holds() {
    let list =
        |folder: &std::path::Path| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for target in list(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds").as_ref()) {
        for bytes in list(&target).map(|seed| std::fs::read(seed).unwrap()) {
            match target.file_name().unwrap().to_str().unwrap().parse() {
                Ok(format) => message(format, &bytes),
                Err(_) if target.ends_with("sheet") => sheet(&bytes),
                Err(_) if target.ends_with("swap") => swap(&bytes),
                Err(_) => file(&bytes),
            }
        }
    }
}
