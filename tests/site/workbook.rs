//! `swale report` on the data folder of a running site, with its workbook read by another program.

use std::process::Command;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, eventually, reading};

use crate::{DAY, HOT, HOUR, MINUTE, now};

const REPORT: (&str, &str) =
    ("Report/record", "{every: Day, inputs: [{quantity: t}, {from: Threshold/hot}]}");

/// Prints each sheet's rows below its headings. A formula would show as its value, which is none.
const READ_WORKBOOK: &str = "
import json, openpyxl
book = openpyxl.load_workbook('day.xlsx', data_only=True)
plain = lambda cell: int(cell) if isinstance(cell, float) and cell.is_integer() else cell
rows = lambda sheet: [[plain(cell) for cell in row] for row in sheet.values]
print(json.dumps({sheet.title: rows(sheet)[1:] for sheet in book}, default=str))";

#[test]
#[ignore = "needs the built programs and openpyxl: tests/run site"]
fn a_workbook_opens_in_openpyxl_with_the_right_figures() {
    let day = now() / DAY * DAY - 3 * DAY;
    let ingestion = format!(
        "{{quantities: [{{name: t}}], calibrations: [{{nodeId: '=1+1', quantity: t, offset: -2, from: '{}'}}]}}",
        Timestamp(day)
    );
    let inventory = ("Inventory/g", "{nodes: [{id: dead, label: Dead fridge}]}");
    let site = DataSite::new("site-workbook", &[HOT, REPORT, inventory, ("Ingestion/site", &ingestion)]);
    let _server = site.start();
    // The node `=1+1` has so many readings that its sheet goes through a temporary file.
    let often = (0..DAY).step_by(15_000).map(|time| reading("g", "=1+1", 6.0, Some(day + time)));
    site.gateway.post(&Vec::from_iter(often));
    let hourly = (0..24).filter(|hour| !(6..12).contains(hour)).map(|hour| {
        let value = match hour {
            3 => 2.0,
            22 => 38.0,
            23 => 30.0,
            _ => 20.0,
        };
        reading("g", "a", value, Some(day + hour * HOUR + 30 * MINUTE))
    });
    site.gateway.post(&Vec::from_iter(hourly));
    site.console.get_when("alerts", |alerts| alerts["firingCount"] == 1);
    assert_eq!(site.console.ask("POST", "acknowledgements", r#"{"nodeId": "a"}"#).unwrap().0, 200);
    site.wait_for("swale_acknowledgement_event", 1);

    let date = Timestamp(day).to_string()[..10].to_owned();
    let sheets = eventually("all readings in the workbook", || {
        site.printed(&format!("report --data=data --date={date} --output=day.xlsx"));
        let mut python = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.cache/python/bin/python"));
        let ran = python.args(["-c", READ_WORKBOOK]).current_dir(&site.folder).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        let sheets: Value = serde_json::from_slice(&ran.stdout).unwrap();
        (sheets["t"].as_array()?.len() == 5_760 + 18).then_some(sheets)
    });

    let at = |time: &str| format!("{date} {time}:00");
    let midnight = at("00:00");
    let mean = sheets["Days"][1][7].as_f64().unwrap();
    assert!((mean - 370.0 / 18.0).abs() < 1e-9, "{mean}");
    let days = json!([
        ["t", "g/=1+1", null, null, midnight, 4, midnight, 4, 4, midnight, 1, 5_760],
        ["t", "g/a", null, null, midnight, 2, at("03:30"), mean, 38, at("22:30"), 0.75, 18],
        ["t", "g/dead", "Dead fridge", null, midnight, null, null, null, null, null, 0, 0],
    ]);
    assert_eq!(sheets["Days"], days);
    assert_eq!(sheets["Gaps"][0], json!(["t", "g/a", null, null, at("06:30"), at("12:30"), "6:00:00"]));
    let excursion = [0, 1, 4, 5, 7, 9].map(|column| &sheets["Excursions"][0][column]);
    assert_eq!(json!(excursion), json!(["Threshold/hot", "g/a", at("22:30"), null, 38, "local"]));
    assert_eq!(sheets["Calibrations"], json!([["=1+1", "t", midnight, null, null, -2, null]]));
    assert_eq!(sheets["t"][5_777], json!(["g/a", at("23:30"), 30, null]));
}
