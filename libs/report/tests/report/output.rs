use std::io::Cursor;

use calamine::{Data, Reader, Xlsx};

use super::*;

fn workbook(report: &Report, with_readings: bool) -> Xlsx<Cursor<Vec<u8>>> {
    let mut bytes = Cursor::new(Vec::new());
    report.write_xlsx(&mut bytes, with_readings).unwrap();
    Xlsx::new(bytes).unwrap()
}

#[test]
fn a_devices_text_stays_text_on_the_page_and_in_the_workbook() {
    let text = "=1+1\"><script>";
    let hostile = |event| with(event, json!({"unit": text, "nodeGroupId": "default"}));
    let events = [
        hostile(reading(text, 0, 5.0)),
        hostile(alert(text, "Firing", 0..0)),
        acknowledgement(text, 0, text, 0),
    ];
    let report = report_of(&Definition { filter: Filter::default(), ..definition() }, &events);
    let page = report.html();
    assert!(page.contains("=1+1&quot;&gt;&lt;script&gt;") && !page.contains("<script"));
    let mut workbook = workbook(&report, true);
    assert_eq!(workbook.worksheet_range("t").unwrap()[(1, 0)], Data::String(text.into()));
    for name in workbook.sheet_names() {
        assert!(workbook.worksheet_formula(&name).unwrap().is_empty(), "{name}");
    }
}

#[test]
fn a_chart_keeps_a_single_spike_and_breaks_at_a_gap() {
    let events = [steady("a", 0..DAY), steady("a", 2 * DAY..WEEK), vec![reading("a", 3 * DAY + 1, 20.0)]];
    let page = report(&events.concat()).html();
    let path = page.split("<path d=\"").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(path.matches('M').count(), 2);
    let across = 2_000 * 3 * DAY / WEEK;
    assert!(path.contains(&format!(" {across},0 ")), "{path}");
}

#[test]
fn extreme_values_give_a_page_of_finite_figures() {
    for values in
        [[f64::MAX, f64::MAX], [f64::MIN, f64::MAX], [0.0, 5e-324], [1e15, 1e15 + 0.125], [0.0, 0.0]]
    {
        let page = report(&[result(0..DAY, values[0]), result(DAY..2 * DAY, values[1])]).html();
        assert!(!page.contains("NaN") && page.len() < 20_000, "{values:?}");
    }
}

#[test]
fn the_hour_that_comes_twice_says_which_it_is() {
    let report = report(&[reading("a", 6 * DAY + 2 * HOUR, 1.0), reading("a", 6 * DAY + 3 * HOUR, 2.0)]);
    let page = report.html();
    assert!(
        page.contains(">1</strong> <small>02:00 UTC+02</small>")
            && page.contains("<td>2 <small>02:00 UTC+01</small>")
    );
    let readings = workbook(&report, true).worksheet_range("t").unwrap();
    assert_eq!([1, 2].map(|row| readings[(row, 3)].to_string()), ["UTC+02", "UTC+01"]);
}

#[test]
fn the_page_lists_the_calibrations_and_exclusions_of_its_own_period_and_nodes() {
    let entry = |node: &str, times: Range<i64>| json!({"nodeId": node, "quantity": "t", "offset": -0.5, "from": at(times.start), "until": at(times.end)});
    let entries = json!([
        entry("early", -DAY..0),
        entry("within", -DAY..HOUR),
        entry("other", 0..DAY),
        entry("late", WEEK..WEEK + DAY)
    ]);
    let calibrations = serde_json::from_value(entries.clone()).unwrap();
    let exclusions = serde_json::from_value(entries).unwrap();
    let readings = ["early", "fridge", "late"].map(|node| reading(node, 0, 5.0));
    let definition = with_inventory(json!([{"id": "fridge", "devices": [{"id": "within"}]}]));
    let page = report_of(&Definition { calibrations, exclusions, ..definition }, &readings).html();
    assert_eq!(
        ["<td>early", "<td>within", "<td>other", "<td>late"].map(|cell| page.matches(cell).count()),
        [0, 2, 0, 0]
    );
    assert!(page.contains("<td>offset -0.5</td><td>from 18 Oct 2026 00:00 until 19 Oct 2026 01:00</td>"));
}

#[test]
fn a_revision_and_a_workbook_without_readings_say_what_they_are() {
    let mut report = report(&steady("a", 0..DAY));
    assert!(!report.html().contains("Revised"));
    report.revision = 2;
    assert!(report.html().contains("Revised (revision 2)"));
    let mut workbook = workbook(&report, false);
    let about = format!("{:?}", workbook.worksheet_range("Report").unwrap());
    assert!(about.contains("Revised (revision 2)") && about.contains("leaves out the 144 values"), "{about}");
    assert!(workbook.worksheet_range("t").is_err());
}

#[test]
fn a_large_sites_page_still_has_every_node_and_the_days_of_those_in_trouble() {
    let mut events = Vec::from_iter((0..1_002).map(|node| reading(&format!("n{node}"), 0, 5.0)));
    events.push(alert("n1001", "Firing", 0..0));
    let page = report(&events).html();
    assert!(
        page.contains("<td>g/n1000</td>")
            && page.contains("<h3>g/n1001")
            && page.contains("the days of 2 nodes")
    );
}
