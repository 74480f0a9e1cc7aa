//! Tables whose headers and rows are not one plain grid.

use crate::{entries, open, show, states, workbook};

/// Each reading as `node name=value unit`.
fn read(text: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
    show(entries(text, flags)).iter().map(|line| line.split(" @").next().unwrap().into()).collect()
}

fn warnings(text: &str) -> String {
    open(text, "").unwrap().warnings.join("\n")
}

#[test]
fn columns_of_one_name_are_told_apart_by_another_row_or_by_a_number() {
    let spaced = "                 Soil   Air   Air\n    Date   Time  Temp  Temp   Hum\n---------------\n21/06/26  14:00  11.5  19.5    70\n";
    assert_eq!(read(spaced, ""), ["f Soil Temp=11.5", "f Air Temp=19.5", "f Air Hum=70"]);
    let merged = ",North,,South,\ntime,t,rh,t,rh\n1782050400,1,2,3,4\n";
    assert_eq!(read(merged, ""), ["f North t=1", "f North rh=2", "f South t=3", "f South rh=4"]);
    let ports =
        "box-7,Port 3,Port 4\nRows: 1,Probe,Probe\nTimestamp,°F Soil,°F Soil\n2026-06-21 14:00,30,31\n";
    assert_eq!(read(ports, ""), ["f:Port 3 °F Soil=30 °F", "f:Port 4 °F Soil=31 °F"]);
    let plain = "time,t,T\n1782050400,1,2\n";
    assert_eq!(read(plain, ""), ["f t=1", "f T #2=2"]);
    assert!(warnings(plain).contains("column 3 is read as `T #2`"));
}

#[test]
fn each_block_of_rows_is_read_by_its_own_header() {
    let text = "time,a,b\n1782050400,1,2\n\ntime,c,b,a\n1782050401,5,4,3\n";
    assert_eq!(read(text, ""), ["f a=1", "f b=2", "f c=5", "f b=4", "f a=3"]);
    assert!(warnings(text).contains("line 4 is another header"));
    assert!(read(text, "columns=time,x")[0].contains("--columns fits only one"));
    let units = "time,t\n,°C\n1782050400,20\ntime,t\n,°F\n1782050401,68\n";
    assert_eq!(read(units, ""), ["f t=20 °C", "f t=68 °F"]);
}

#[test]
fn rows_that_are_passed_over_are_counted() {
    let text =
        "# made by a logger\nSite: north\ntime,t\n1782050400,1\n# battery changed\ntime,t\n1782050401,2\n";
    assert_eq!(
        (read(text, ""), open(text, "").unwrap().rows_passed_over()),
        (vec!["f t=1".into(), "f t=2".into()], 4)
    );
    let annotated = "#group,false,false,true\n#datatype,dateTime:RFC3339,double,string\n#default,,,\n,_time,_value,_field\n,2026-06-21T14:00:00Z,20,t\n";
    assert_eq!(read(annotated, ""), ["f t=20"]);
}

#[test]
fn a_short_row_lacks_its_last_readings_unless_the_file_stops_in_it() {
    let text = "time,a,b\n1782050400,1,2\n1782050401,3\n1782050402,4,5\n1782050403,6";
    assert_eq!(read(text, ""), ["f a=1", "f b=2", "f a=3", "f a=4", "f b=5", "f a=6"]);
    assert!(warnings(text).contains("short of cells: 2, from line 3"));
    assert!(read("time,a,b\n1782050400,10,2\n1782050401,1", "")[2].contains("stops in the middle"));
    assert!(
        read("time a b\n1782050400 1 2\n1782050400 1 2\n1782050401 3\n", "")[4]
            .contains("2 cells, for 3 columns")
    );
}

#[test]
fn a_stray_quote_never_hides_rows() {
    let read = read("time,note,t\n1782050400,,1\n1782050401,\"wet,2\n1782050402,,3\n1782050403,,4\n", "");
    assert!(read.len() == 1 && read[0].starts_with("line 3: a stray quote"), "{read:?}");
}

#[test]
fn a_setting_that_names_a_time_is_no_header() {
    let text = "time offset,-3\nheight,2\nslope,0\ntime,t\n2026-06-21 14:00,1\n";
    assert_eq!((read(text, ""), warnings(text)), (vec!["f t=1".into()], String::new()));
}

#[test]
fn the_header_may_state_the_order_of_a_date() {
    for (order, day) in [("dd/mm/yyyy", "02-01"), ("MM/DD/YYYY", "01-02")] {
        let read = show(entries(format!("Date ({order}),t\n01/02/2026,1\n"), ""));
        assert_eq!(read, [format!("f t=1 @2026-{day}T00:00:00Z")]);
    }
}

#[test]
fn words_are_states_in_wide_and_long_tables() {
    assert_eq!(states(entries("time,door,t\n1782050400,Open,1\n1782050401,,2\n", "")), ["door=Open"]);
    let long =
        "entity_id,state,last_changed\nt,20,1782050400\nleak,on,1782050401\nleak,unavailable,1782050402\n";
    assert_eq!(states(entries(long, "")), ["leak=on"]);
}

#[test]
fn a_workbook_reads_as_its_table() {
    let rows = br#"<row r="2"><c r="A2" t="inlineStr"><is><t>When</t></is></c><c r="C2" t="inlineStr"><is><t>t, "in" (K)</t></is></c></row>
        <row r="3"><c r="A3" s="1"><v>46194.59375</v></c><c r="C3"><v>290.125</v></c></row>"#;
    let bytes = workbook::with_rows(rows).unwrap();
    for flags in ["", "sheet=log", "sheet=2"] {
        assert_eq!(show(entries(&bytes, flags)), [r#"f t, "in" (K)=290.125 K @2026-06-21T14:15:00Z"#]);
    }
    assert!(read(&bytes, "sheet=Data")[0].contains("no such sheet among `Notes`, `Log`"));
    assert!(read(&bytes, "sheet=Notes")[0].contains("is empty"));
    assert!(read(&bytes[..bytes.len() / 2], "")[0].contains("damaged workbook"));
}
