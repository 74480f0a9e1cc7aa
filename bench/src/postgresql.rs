//! A PostgreSQL Sink's writer against `COPY`, of the same rows into the same table.

use std::time::Instant;

use serde_json::json;
use swale_events::EventType;
use swale_stores::{Document, Store};
use swale_tests::PostgreSql;

use crate::figures::Figures;

const ROWS: usize = 300_000;
/// As a Sink's.
const BATCH: usize = 1_000;

pub(crate) fn run(figures: &mut Figures) {
    #[expect(deprecated, reason = "the programs use ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let server = PostgreSql::start("bench-postgres");
    let events = Vec::from_iter((0..ROWS).map(|nth| {
        let time = 1_780_300_800_000 + nth * 10;
        let event = json!({
            "name": "temperature", "value": 20.0 + (nth % 97) as f64 / 10.0, "unit": "celsius",
            "nodeId": format!("node-{}", nth % 1_000), "nodeGroupId": format!("house-{}", nth % 10), "timestamp": time, "receivedAt": time + 5,
        });
        event.to_string()
    }));
    let mut store = swale_stores::PostgreSql::open(&server.uri(), None, "events").unwrap();
    let rate = |write: &mut dyn FnMut()| {
        server.run("TRUNCATE events; CHECKPOINT");
        let began = Instant::now();
        write();
        let rate = ROWS as f64 / began.elapsed().as_secs_f64();
        assert_eq!(server.run("SELECT count(*) FROM events"), ROWS.to_string());
        rate
    };
    let mut round = || {
        let sink = rate(&mut || {
            for batch in events.chunks(BATCH) {
                let documents = Vec::from_iter(
                    batch
                        .iter()
                        .map(|event| Document::new(EventType::Measurement, event.as_bytes()).unwrap()),
                );
                store.write(&documents).unwrap();
            }
        });
        server.run(r"\copy events TO rows.bin (FORMAT binary)");
        (sink, rate(&mut || _ = server.run(r"\copy events FROM rows.bin (FORMAT binary)")))
    };
    let rounds = [(); 5].map(|()| round());
    figures.add("the Sink, from JSON", "rows a second", rounds.map(|(sink, _)| sink));
    figures.add("one binary COPY", "rows a second", rounds.map(|(_, copy)| copy));
    figures.add("the Sink against COPY", "times", rounds.map(|(sink, copy)| sink / copy));
}
