//! Units that a table states outside its header.

use crate::{entries, show, workbook};

/// Each reading as `node name=value unit`. `@` in the text stands for a time.
fn read(text: &str) -> String {
    without_times(show(entries(text.replace('@', "2026-06-21 14:00"), "")))
}

fn without_times(lines: Vec<String>) -> String {
    let readings = lines.iter().map(|line| line.split(" @").next().unwrap().trim_start_matches("f "));
    readings.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_column_of_units_is_for_the_readings_that_it_belongs_to() {
    for (text, wanted) in [
        ("time,air,Unit\n@,77,°F", "air=77 °F"),
        ("time,Einheit,air\n@,F,77", "air=77 F"),
        ("time,haze,Units\n@,3,NTU", "haze=3 NTU"),
        ("time,temp,humidity,Unit\n@,77,40,F", "temp=77 F, humidity=40"),
        ("time,usage,unit,cost\n@,2,kWh,9", "usage=2 kWh, cost=9"),
        ("time,low,high,unit\n@,2,9,°F", "low=2 °F, high=9 °F"),
        ("time,a,b,b_unit,a_unit\n@,1,2,mm,psi", "a=1 psi, b=2 mm"),
        (
            "time,Ch1_Value,Ch1_Unit,Ch2_Value,Ch2_unit\n@,1,DEGREE F,2,%RH",
            "Ch1_Value=1 DEGREE F, Ch2_Value=2 %RH",
        ),
        ("time,a,Unit,b,Unit\n@,1,V,2,mA", "a=1 V, b=2 mA"),
        ("time,Unit,a,Unit,b\n@,V,1,mA,2", "a=1 V, b=2 mA"),
        ("time,temp,,rh\n@,77,F,40", "temp=77 F, rh=40"),
        ("time,temp,fmt\n@,77,F", "temp=77 F"),
        ("time,temp,flag\n@,77,F", "temp=77"),
        ("time,air,Unit\n@,8,Reaumur", "air=8 Reaumur"),
        ("time,air,Unit\n@,77,°F\n@,78,", "air=77 °F, air=78 °F"),
        ("time,air,Scale\n@,77,F", "air=77 F"),
        ("time,air,Mértékegység\n@,77,°F", "air=77 °F"),
        ("time,air,Unit\n@,20,AHU-1", "air=20"),
        ("time,air,Unit\n@,20,Freezer", "air=20"),
    ] {
        assert_eq!(read(text), wanted, "{text}");
    }
    let renamed = show(entries("time,air,Unit\n1782050400,77,°F", "columns=time,t"));
    assert_eq!(without_times(renamed), "t=77 °F");
    let paired = show(entries("time,a,b,b_unit,a_unit\n1782050400,1,2,mm,psi", "columns=time,x,y"));
    assert_eq!(without_times(paired), "x=1 psi, y=2 mm");
    let by_unit = show(entries("time,air,Unit\n1782050400,77,°F", "node-column=Unit"));
    assert_eq!(without_times(by_unit), "°F air=77 °F");
}

#[test]
fn a_measurement_that_is_named_after_a_unit_gives_it_to_its_value() {
    let flux = ",table,_time,_value,_field,_measurement,entity_id\n,0,@,50,value,°F,shed\n,1,@,80,battery,°F,shed\n\
        ,2,@,7,value,W,pump\n,3,@,1,value,state,gate\n";
    assert_eq!(read(flux), "shed value=50 °F, shed battery=80, pump value=7 W, gate value=1");
    assert_eq!(read("name,time,entity_id,value\n°F,@,shed,50\n°F,@,barn,41"), "shed °F=50 °F, barn °F=41 °F");
}

#[test]
fn a_title_gives_its_unit_to_the_columns_that_it_speaks_of() {
    for (title, header, wanted) in [
        ("Unit: °F", "a,b", "a=1 °F, b=2 °F"),
        ("Logger: 5, Units: deg F, Interval: 10 min", "a,b", "a=1 deg F, b=2 deg F"),
        ("Units,F", "temp,humidity", "temp=1 F, humidity=2"),
        ("# All temperatures in degrees Fahrenheit.", "temp,b", "temp=1 degrees Fahrenheit, b=2"),
        ("Water use (gallons),,", "a,b (mm)", "a=1 gallons, b (mm)=2 mm"),
        ("Cold room log °F", "a,rh", "a=1 °F, rh=2"),
        ("Temperature in °F, wind in mph", "AirTemp,gust", "AirTemp=1 °F, gust=2 mph"),
        (
            "# Q: discharge, cubic feet per second\n# H = stage (ft)",
            "Q,H",
            "Q=1 cubic feet per second, H=2 ft",
        ),
        ("# TX : highest (in 0.1 degrees Celsius)", "TX,b", "TX=1 0.1 degrees Celsius, b=2"),
        ("Oil use (bbl)", "oil,b", "oil=1 bbl, b=2"),
        ("Units: imperial", "a,b (mm)", "a=1 imperial, b (mm)=2 mm"),
        ("Unit: °C\nUnit: °F", "a,rh", "a=1 °C or °F, rh=2"),
    ] {
        assert_eq!(read(&format!("{title}\ntime,{header}\n@,1,2\n")), wanted, "{title}");
    }
}

#[test]
fn a_legend_counts_for_a_column_that_is_renamed() {
    let text = "# H: stage (ft)\ntime,Q,H\n1782050400,1,2\n";
    assert_eq!(without_times(show(entries(text, "columns=time,flow,level"))), "flow=1, level=2 ft");
}

#[test]
fn a_title_counts_below_the_header_and_for_the_names_of_a_long_table() {
    assert_eq!(read("time,temp\nUnit: °F\n@,77\n"), "temp=77 °F");
    assert_eq!(read("Units: °F\ntime,name,value\n@,temp,77\n@,rh,40\n"), "temp=77 °F, rh=40");
}

#[test]
fn joined_files_each_keep_the_unit_of_their_title() {
    assert_eq!(read("Unit: °C\ntime,t\n@,20\nUnit: °F\ntime,t\n@,68\n"), "t=20 °C, t=68 °F");
}

#[test]
fn a_setting_or_a_name_above_the_header_is_no_unit() {
    for title in [
        "High alarm: 8 °C",
        "Elevation: 120 m",
        "Height (m): 2",
        "Probe depth (cm): top",
        "Temperature log (csv)",
        "Elevation units: m",
        "Interval (min)",
        "Greenhouse (A)",
        "State: MI",
        "Unit: 12",
        "Unit ID: K",
        "Units: metric",
        "Logged in Bar Harbor",
        "Battery: 80%",
    ] {
        assert_eq!(read(&format!("{title}\ntime,a,temp\n@,1,2\n")), "a=1, temp=2", "{title}");
    }
}

#[test]
fn a_workbooks_number_formats_give_units() {
    let name = |name: &str| format!(r#"<c t="inlineStr"><is><t>{name}</t></is></c>"#);
    let cell = |(style, value): (u8, f64)| format!(r#"<c s="{style}"><v>{value}</v></c>"#);
    let names = ["time", "a", "b", "c", "d", "e", "g"].map(name).concat();
    let cells = [(1, 46194.5), (2, 0.55), (3, -4.25), (4, 55.0), (5, 1_500.0), (6, 3.0), (0, 0.55)].map(cell);
    let bytes = workbook::with_rows(format!("<row>{names}</row><row>{}</row>", cells.concat()).as_bytes());
    assert_eq!(
        without_times(show(entries(bytes.unwrap(), ""))),
        "a=55 %, b=-4.25 °F, c=55 %, d=1.5 kW, e=3 mm, g=0.55"
    );
}

#[test]
fn a_row_without_a_unit_takes_that_of_the_others_only_if_they_agree() {
    for (text, wanted) in [
        ("time,air,Unit\n@,20,°C\n@,68,°F\n@,70,", "air=70 °C or °F"),
        ("time,air,air_unit\n@,68,°F\n@,69,degF\n@,70,", "air=70 °F"),
        ("time,name,value,unit\n@,air,68,°F\n@,rh,40,%\n@,air,70,", "air=70 °F"),
        ("time,name,value,unit\n@,air,68,°F\n@,ph,7,", "ph=7"),
        ("time,air\n@,68 °F\n@,70", "air=70 °F"),
        ("time,air\n@,68 E\n@,70", "air=70"),
    ] {
        assert_eq!(read(text).rsplit(", ").next(), Some(wanted), "{text}");
    }
    let late = format!("time,air,Unit\n@,70,\n{}@,68,°F\n", "@,20,°C\n".repeat(500));
    assert!(read(&late).starts_with("air=70 °C or °F, "));
}

#[test]
fn an_unknown_word_in_the_row_of_units_is_kept_as_the_unit() {
    assert_eq!(read("time,depth\n,fathoms\n@,2\n"), "depth=2 fathoms");
}

#[test]
fn a_legends_entry_gives_its_unit_to_its_own_column_alone() {
    for (legend, header, wanted) in [
        ("# U : relative humidity (%)\n# RH : rainfall (mm)", "U,RH", "U=1 %, RH=2 mm"),
        ("# STN LON(east) LAT(north) ALT(m) NAME", "STN,b", "STN=1, b=2"),
        ("# A = air, RH = relative humidity", "A,RH", "A=1, RH=2"),
        ("# A = inlet (°F)", "A,Q", "A=1 °F, Q=2"),
        ("# A = level (ft)\n# B = flow below A (cfs)", "A,B", "A=1 ft, B=2 cfs"),
    ] {
        assert_eq!(read(&format!("{legend}\ntime,{header}\n@,1,2\n")), wanted, "{legend}");
    }
}
