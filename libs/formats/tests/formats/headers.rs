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
fn between_spaces_a_remark_may_follow_the_readings_but_a_unit_is_no_remark() {
    let read = read("time t\n1782050400 1\n1782050401 2 Provisional\n1782050402 68 F\n1782050403 4\n", "");
    assert_eq!(read[..2], ["f t=1", "f t=2"]);
    assert!(read[2].contains("3 cells, for 2 columns"), "{read:?}");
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

#[test]
fn the_header_is_the_row_that_best_names_the_columns() {
    let long_legend = "# about the station, and its 3 probes\n".repeat(400);
    for top in [
        "air = shade (0=none, 1=at the time, 2=late)\nsoil = 10 cm\n\n# date,air,soil\n",
        "date = the day, as text, in UTC\ndate,air,soil",
        "Column,Meaning,Unit\nair,in the shade,none\n\nwhen,air,soil",
        "Exported,2023-07-01,3\nby,me,myself\n// when,air,soil",
        &format!("{long_legend}date,air,soil"),
        ",Box 7,Box 7\n,0042,0042\n,Mk 2,Mk 2\n,air,soil\n,Analog,Analog",
        "Device,Box,Box\nName,air,soil\nType,float,float",
        "date,air,soil\n10d,8n,8n",
        "date,air,soil\ndate,ch1,ch2",
        "date,No.1,No.2\ndate,air,soil",
        "date,air,soil\n,Kitchen,Garage",
        "date,air,soil\n,shed,roof",
        "date,air,soil\n,Min,Avg",
        "date,air,soil\nThe day,Air in the shade,Soil at the gate",
    ] {
        assert_eq!(
            read(format!("{top}\n2023-06-21,1,2\n2023-06-22,3,4\n"), "")[..2],
            ["f air=1", "f soil=2"],
            "{top}"
        );
    }
}

#[test]
fn the_row_of_units_is_found_among_the_other_rows_of_a_header() {
    for top in [
        "time,air,soil\ntime,ch1,ch2\n,kW,V",
        "time,air,soil\n,101,102\n,kW,V\n,Avg,Avg",
        ",Box,Box\n,air,soil\n,Analog,Analog\nDD.MM.YYYY hh:mm,[kW],[V]",
        ",air,soil\nTime,kW,V",
        "Name,air,soil\nUnit,kW,V\nTime,,",
        "Unit,kW,V\nType,float,float\ntime,air,soil",
    ] {
        assert_eq!(read(format!("{top}\n21.06.2023 10:00,1,2\n"), ""), ["f air=1 kW", "f soil=2 V"], "{top}");
    }
    let spaced = "time               air soil\n                          V\n2023-06-21 10:00     1    2\n";
    assert_eq!(read(spaced, ""), ["f air=1", "f soil=2 V"]);
    assert_eq!(
        read("time,air,soil\n,Grad Farenheit,NTU\n1782050400,1,2", ""),
        ["f air=1 Grad Farenheit", "f soil=2 NTU"]
    );
}
