use crate::{entries, show};

fn read(text: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
    show(entries(text, flags))
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for (text, flags) in [
        ("time,t\n2026-06-21T14:00:00Z,20.5\n2026-06-21T14:15:00Z,-1.25", ""),
        (
            "\u{feff}sep=;\r\nZeit;t;Notiz\r\n;;\r\n21.06.2026 14:00;20,5;\"a\r\nb\"\r\n21.06.2026 14:15;-1,25\r\n",
            "",
        ),
        (
            "Site: north\rExported,2026-07-01,3\r\rDate,Time,t\r6/21/26,2:00 PM,20.5\r6/21/26,2:15 PM,-1.25\r",
            "",
        ),
        ("t\t\"Time, GMT+02:00\"\n20.5\t2026/06/21 16:00\n-1.25\t2026/06/21 16:15\n", ""),
        ("time   t\n2026-06-21 14:00   20,5\n2026-06-21 14:15  -1,25\n", ""),
        ("t,LogTime,\n20.5,46194.5833333333,\nNaN,46194.59,\n-1.25,46194.59375,\n", ""),
        ("time, \"t\"\n1782050400, \"20.5\"\ntime, \"t\"\n1782051000, (na)\n1782051300, -1.25\n", ""),
        ("name,value,last_changed\nt,20.5,1782050400\nt,unavailable,1782050401\nt,-1.25,1782051300", ""),
        ("7;2026.06.21 17:00;20,5;0;\n8;2026.06.21 17:15;-1,25;0;", "columns=,time,t|timezone=Europe/Athens"),
        ("when,t\n172/2026 14h00,20.5\n172/2026 14h15,-1.25", "time-format=%j/%Y %Hh%M"),
        (
            "// shed\n{\"time\": \"2026-06-21 14:00\", \"t\": 20.5}\n\n{\"time\": 1782051300, \"t\": -1.25}",
            "",
        ),
        ("[\n {\"ts\": 1782050400, \"t\": 20.5},\n {\"ts\": 1782051300, \"t\": -1.25}\n]", ""),
        ("t,1782050400,20.5,GOOD\nt,1782051300,-1.25,good\n", ""),
        ("# air\nair t=20.5 1782050400000000000\nair t=-1.25 1782051300000000000\n", ""),
    ] {
        assert_eq!(
            read(text, flags),
            ["f t=20.5 @2026-06-21T14:00:00Z", "f t=-1.25 @2026-06-21T14:15:00Z"],
            "{text}"
        );
    }
}

#[test]
fn units_and_nodes_are_found() {
    let at = " @2026-06-21T14:00:00Z";
    for (text, flags, wanted) in [
        (
            &b"time,\"Air, \xb0F (S/N 7)\"\n1782050400,70"[..],
            "encoding=windows-1252",
            "f Air, °F (S/N 7)=70 °F",
        ),
        (b"LOG,x,45715,y\nTIMESTAMP,air\nTS,Deg C\n,Avg\n2026-06-21 14:00:00,20", "", "f air=20 Deg C"),
        (b"time,Device ID,group,t\n1782050400,007,north,20 degC", "", "north/007 t=20 degC"),
        (b"time,room,t\n1782050400,shed,20", "node-column=room", "shed t=20"),
        (b"time,node,quantity,value,unit,quality\n1782050400,a,t,20,K,bad", "", "a t=20 K Bad"),
        (b"time,co2,t\n1782050400,\"1,250\",NaN", "decimal=point", "f co2=1250"),
    ] {
        assert_eq!(read(text, flags), [format!("{wanted}{at}")]);
    }
}

#[test]
fn a_file_that_reads_two_ways_names_the_flag() {
    for (text, advice) in [
        (&b"time,t\n03.07.24 9:00 PM,1"[..], "--time-format '%d.%m.%y %I:%M %p' or '%m.%d.%y %I:%M %p'"),
        (b"time,t\n1782050400,\"1,250\"", "--decimal"),
        (b"time;t;co2\n1782050400;20,5;1.250", "--decimal"),
        (b"start time,end time,t\n1782050400,1782050460,1", "--time-column"),
        (b"Time (CST),t\n2026-06-21 14:00,1", "--timezone"),
        (b"2026-06-21,14:00,20.5", "--columns"),
        (b"a,b\n46194.5,20", "--time-column"),
        (b"time,t\nnoon,warm\nlater,cold", "none of the columns time, t holds readings"),
        (b"time,node,t,Node\n1782050400,a,1,b", "two columns"),
        (b"time,t\n1782050400,\"1\n1782050401,2\n1782050402,3\"\n", "line 2: a stray quote"),
        (b"time,t\r\n1782050400,1\r\n1782050401,1 \xb0C", "line 3 is not UTF-8; name the encoding"),
    ] {
        let refusal = entries(text, "").unwrap_err().to_string();
        assert!(refusal.contains(advice), "{refusal}");
    }
}

#[test]
fn a_date_far_down_the_file_settles_those_before_it() {
    let text = format!("time,t\n{}06/13/2026 10:00,2", "06/01/2026 10:00,1\n".repeat(20_000));
    assert_eq!(read(text, "")[0], "f t=1 @2026-06-01T10:00:00Z");
}

#[test]
fn the_hour_that_the_clocks_repeat_is_told_apart_for_each_node_in_either_direction() {
    let mut rows: Vec<_> = (0..8)
        .map(|nth| format!("2026-10-25 0{}:30,{},{}", [2, 3, 3, 4][nth / 2], nth % 2, nth / 2))
        .collect();
    for _ in 0..2 {
        let events = entries(format!("time,node,t\n{}", rows.join("\n")), "timezone=Europe/Athens").unwrap();
        assert_eq!(events.len(), 8);
        for event in events.into_iter().map(|entry| entry.event.unwrap()) {
            let hours = event.measurements[0].value as i64;
            assert_eq!(
                event.timestamp,
                Some("2026-10-24T23:30:00Z".parse::<swale_events::Timestamp>().unwrap() + hours * 3_600_000)
            );
        }
        rows.reverse();
    }
    assert!(read("time,t\n2026-03-29 03:30,1", "timezone=Europe/Athens")[0].contains("clocks skip"));
}

#[test]
fn a_wrong_date_at_one_end_does_not_turn_the_repeated_hour_around() {
    let rows =
        ["02:00", "02:30", "03:30", "03:30", "04:30"].map(|time| format!("2026-10-25 {time},1\n")).concat();
    let read = read(format!("time,t\n2099-01-01 00:00,1\n{rows}"), "timezone=Europe/Athens");
    assert_eq!(read[3..5], ["f t=1 @2026-10-25T00:30:00Z", "f t=1 @2026-10-25T01:30:00Z"]);
}

#[test]
fn a_doubtful_row_is_skipped_with_its_line_and_spoils_no_other() {
    for (row, cause) in [
        ("1782050401,a,21,5", "4 cells, for 3 columns"),
        ("1782050401,a,inf", "t: `inf` is not a number"),
        ("1782050401,,21", "node: is empty"),
        ("1782050401,\"a,21", "stray quote"),
        ("1.78031E+12,a,21", "is not a time"),
        ("Mean,a,21", "is not a time"),
    ] {
        let read = read(format!("time,node,t\r\n1782050400,a,20\r\n\r\n{row}\r\n"), "");
        assert!(read.len() == 2 && read[1].starts_with("line 4") && read[1].contains(cause), "{read:?}");
    }
    let read = read("time,t,u\n1782050400,1,2\n1782050401,ERR,3", "");
    assert!(read[2].starts_with("line 3: t: `ERR`") && read[3].starts_with("f u=3"), "{read:?}");
}

#[test]
fn a_weather_services_mark_for_a_missing_value_is_no_reading() {
    let text = "time,a,b\n1782050400,MM,MM\n1782050400,1,MM\n1782050400,M,MM\n";
    assert_eq!(read(text, ""), ["f a=1 @2026-06-21T14:00:00Z"]);
    assert_eq!(crate::states(crate::entries(text, "")), [""; 0]);
}
