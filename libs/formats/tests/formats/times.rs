//! The ways in which files give their rows a time.

use crate::{entries, open, show};

fn read(text: &str, flags: &str) -> Vec<String> {
    show(entries(text, flags))
}

/// The time of each reading, without its year's first digits and its `Z`.
fn times(text: &str, flags: &str) -> Vec<String> {
    let time =
        |line: &String| line.split_once(" @20").map_or(line.clone(), |(_, time)| time.replace('Z', ""));
    read(text, flags).iter().map(time).collect()
}

#[test]
fn a_file_with_times_outside_the_season_of_its_initials_is_refused_unless_its_zone_is_given() {
    let into_summer = "time (EST),t\n2023-01-05 07:00,1\n2023-07-05 08:00,1\n2023-12-05 07:00,1";
    for (text, line, zone) in [
        (into_summer, "line 3", "America/New_York"),
        ("time (EST),t\n01/13/2023 07:00,1\n07/01/2023 08:00,1", "line 3", "America/New_York"),
        ("Zeit (MESZ);t\n2023-01-05 14:00;1", "line 2", "Europe/Berlin"),
        ("time_aest,t\n2023-01-05 14:00,1", "line 2", "Australia/Sydney"),
        ("All times are in CET\ntime,t\n2023-07-05 14:00,1", "line 3", "Europe/Berlin"),
    ] {
        let refusal = open(text, "").err().expect(text).to_string();
        assert!([line, "--timezone", zone].iter().all(|part| refusal.contains(part)), "{refusal}");
    }
    assert_eq!(times(into_summer, "timezone=America/New_York")[1], "23-07-05T12:00:00");
    assert_eq!(times(into_summer, "timezone=UTC-05")[1], "23-07-05T13:00:00");
}

#[test]
fn a_file_that_stays_in_the_season_of_its_initials_is_read() {
    // With the day first, its second row would be in July.
    let winter = "time (EST),t\n01/13/2023 07:00,1\n02/07/2023 07:00,1";
    assert_eq!(times(winter, ""), ["23-01-13T12:00:00", "23-02-07T12:00:00"]);
    for text in ["Zeit (MESZ);t\n2023-07-05 14:00;1", "time_jst,t\n2023-07-05 21:00,1"] {
        assert_eq!(times(text, ""), ["23-07-05T12:00:00"], "{text}");
    }
}

#[test]
fn a_time_that_is_spread_over_columns_is_put_together() {
    for text in [
        "year,month,day,hour,minute,t\n2023,2,28,23,30,1\n2023,3,1,0,0,2",
        "t;Minute;Stunde;Tag;Monat;Jahr\n1;30;23;28;2;23\n2;0;0;1;3;23",
        "#YY  MM DD hh mm t\n2023 02 28 23 30 1\n2023 03 01 00 00 2",
        "# yr mo dy hr mn t\n2023 02 28 23 30 1\n2023 03 01 00 00 2",
        "Year,Month,Date,Time,t\n2023,Feb,28,23:30,1\n2023,March,1,00:00,2",
        "Year_RTM,Day_RTM,Hour_Minute_RTM,t\n2023,59,2330,1\n2023,59,2400,2",
        "Year,DoY,Hour,t\n2023,59,23.5,1\n2023,60,0,2",
        "year,day of year,seconds of day,t\n2023,59,84600,1\n2023,60,0,2",
        "Date,Hour,Min,Sec,t\n28/02/2023,23,30,0,1\n28/02/2023,24,0,0,2",
        "Date,Time,t\n20230228,2330,1\n20230301,0,2",
        "Date,Time,t\n280223,233000,1\n010323,000000,2\n",
        "Date,Time,t\n28.2.2023,23.30,1\n1.3.2023,0.00,2",
        "Date,Time,t\n44985,0.979166667,1\n44986,0,2",
        "Data;Hora UTC;t\n2023/02/28;2330 UTC;1\n2023/03/01;0000 UTC;2",
        "Date,Time,AM/PM,t\n2/28/2023,11:30,PM,1\n3/1/2023,12:00,AM,2",
        "Timestamp t\n2/28/2023 11:30 PM 1\n3/1/2023 12:00 AM 2",
        "Date,Time,t\n2023-02-28 00:00:00,1899-12-30 23:30:00,1\n2023-03-01 00:00:00,1899-12-30 00:00:00,2",
        "date,period,t\n2023-02-28,23:30-00:00,1\n2023-03-01,00:00-00:30,2",
    ] {
        let flags = if text.contains("280223") { "time-format=%d%m%y" } else { "" };
        assert_eq!(
            read(text, flags),
            ["f t=1 @2023-02-28T23:30:00Z", "f t=2 @2023-03-01T00:00:00Z"],
            "{text}"
        );
    }
}

#[test]
fn hour_24_ends_its_day_with_or_without_flags() {
    let text = "site,YYYYMMDD,H,t\n5,20231231,23,1\n5,20231231,24,2\n";
    for flags in [
        "",
        "time-column=YYYYMMDD",
        "time-column=2,3",
        "time-format=%Y%m%d",
        "columns=,date,time,t|time-format=%Y%m%d %H",
    ] {
        let mut times = times(text, flags);
        times.dedup();
        assert_eq!(times, ["23-12-31T23:00:00", "24-01-01T00:00:00"], "{flags}");
    }
}

#[test]
fn a_month_alone_is_its_first_day() {
    for (text, flags) in [
        ("Made up, 12 m high\n  yyyy  mm     t\n  2021  11   1.0\n  2021  12   2.0*  Provisional", ""),
        ("Made up, at 12 or 13 m\n2021  11   1.0\n2021  12   2.0", "columns=year,month,t"),
        ("month,t\n2021-11,1\n2021-12,2", ""),
        ("period,t\nNov 2021,1\nDec 2021,2", ""),
        ("AAAAMM;t\n202111;1\n202112;2", ""),
    ] {
        assert_eq!(
            read(text, flags),
            ["f t=1 @2021-11-01T00:00:00Z", "f t=2 @2021-12-01T00:00:00Z"],
            "{text}"
        );
    }
}

#[test]
fn a_reading_with_a_name_like_a_part_of_the_time_stays_a_reading() {
    for (text, wanted) in [
        ("date,H\n2023-05-01,20\n2023-05-02,22", "f H=20 @2023-05-01T00:00:00Z"),
        ("date,hours\n2023-05-01,7\n2023-05-02,9", "f hours=7 @2023-05-01T00:00:00Z"),
        ("date,hour,min,max\n2023-05-01,6,12,14\n2023-05-01,7,13,15", "f min=12 @2023-05-01T06:00:00Z"),
        ("date,hour,mm\n2023-05-01,6,2\n2023-05-01,7,0", "f mm=2 @2023-05-01T06:00:00Z"),
        ("time,hour\n2023-05-01 06:10,3\n2023-05-01 06:20,4", "f hour=3 @2023-05-01T06:10:00Z"),
    ] {
        assert_eq!(read(text, "")[0], wanted);
    }
}

#[test]
fn a_days_rows_are_not_put_at_one_moment_and_the_advice_works() {
    let rows: String = (0..48).map(|nth| format!("2023-05-0{},{},{nth}\n", 1 + nth / 24, nth % 24)).collect();
    let text = format!("date,óra,t\n{rows}");
    assert!(read(&text, "")[0].contains("give --time-column 'date,óra'"), "{:?}", read(&text, ""));
    assert_eq!(read(&text, "time-column=date,óra")[30], "f t=30 @2023-05-02T06:00:00Z");
    assert!(read("month,day,t\n5,1,20", "")[0].contains("no column has the year"));
    assert_eq!(read("year,month,day,t\n", ""), [""; 0]);
    assert!(read("time,t\n14:00,20", "")[0].contains("no column has the date"));
    assert_eq!(times("a,b,c,t\n2023,5,2,1", "time-column=a,b,c"), ["23-05-02T00:00:00"]);
}

#[test]
fn a_reading_of_times_that_puts_the_recording_in_the_future_is_not_taken() {
    for text in [
        "when,t\n2022110523,1",
        "id;DATUM;t\n;2022110523;1",
        "timestamp,t\n2211052300,1",
        "{\"time\": 2022110523, \"t\": 1}",
        "{\"time\": \"2022110523\", \"t\": 1}",
    ] {
        assert_eq!(times(text, ""), ["22-11-05T23:00:00"], "{text}");
    }
    assert_eq!(times("date,t\n31-12-21,1", ""), ["21-12-31T00:00:00"]);
    assert_eq!(times("time,t\n1703141000,1", ""), ["23-12-21T06:43:20"]);
    let since_1904 = "time,t\n3790000000,1";
    assert!(read(since_1904, "")[0].contains("in the future"));
    assert_eq!(times(since_1904, "time-format=%s"), ["90-02-05T17:46:40"]);
}

#[test]
fn twin_columns_of_times_each_have_their_own_readings() {
    for header in ["time1,a,time2,b", "Time,a,Time,b", "time a,a,time b,b", "Date/Time,a,Date/Time.1,b"] {
        let text = format!("{header}\n2023-05-01 10:00,1,2023-05-01 10:07,2\n2023-05-01 11:00,3,,\n");
        let wanted =
            ["f a=1 @2023-05-01T10:00:00Z", "f b=2 @2023-05-01T10:07:00Z", "f a=3 @2023-05-01T11:00:00Z"];
        assert_eq!(read(&text, ""), wanted, "{header}");
    }
    let wanted = ["10:00", "10:07"].map(|time| format!("23-05-01T{time}:00"));
    assert_eq!(times("date,time1,a,time2,b\n2023-05-01,10:00,1,10:07,2", ""), wanted);
    assert_eq!(times("a,a time,b,b time\n1,2023-05-01 10:00,2,2023-05-01 10:07", ""), wanted);
    let unplugged = "time1,a,time2,b\n2023-05-01 10:00,1,2023-05-01 10:07,";
    assert_eq!(read(unplugged, ""), ["f a=1 @2023-05-01T10:00:00Z"]);
    let peak = "time,max,time of max,rain\n2023-05-01 10:00,1,2023-05-01 09:12,2";
    assert_eq!(times(peak, ""), ["23-05-01T10:00:00"; 2]);
}

#[test]
fn of_two_columns_with_one_moment_that_with_a_zone_counts() {
    for text in [
        "time,time_utc,t\n2023-05-01 12:00,2023-05-01 10:00,1",
        "Local time,Unix time,t\n01/05/2023 12:00,1682935200,1",
        "Date Local,Time Local,Date GMT,Time GMT,t\n2023-05-01,05:00,2023-05-01,10:00,1",
        "LST_DATE LST_TIME UTC_DATE UTC_TIME t\n20230501 0400 20230501 1000 1",
        "Stamp Date,Stamp Date,t\n2023-05-01 10:00:00,45047.4166666667,1",
    ] {
        assert_eq!(read(text, ""), ["f t=1 @2023-05-01T10:00:00Z"], "{text}");
    }
}

#[test]
fn a_column_or_a_title_gives_the_zone() {
    for (name, summer, winter) in [
        ("tz_cd", "CDT", "CST"),
        ("TZ", "cdt", "MDT"),
        ("zone", "America/Chicago", "America/Chicago"),
        ("utc_offset", "-5", "-6"),
        ("UTC offset (min)", "-300", "-360"),
        ("timezone", "-18000", "-21600"),
        ("tz", "-0500", "-0600"),
        ("x", "UTC-05:00", "-06:00"),
    ] {
        let text = format!("time,{name},t\n2023-11-05 01:30,{summer},1\n2023-11-05 01:30,{winter},2\n");
        assert_eq!(read(&text, ""), ["f t=1 @2023-11-05T06:30:00Z", "f t=2 @2023-11-05T07:30:00Z"], "{name}");
    }
    assert!(read("time,t\n2023-01-05 12:00 CST,1", "")[0].contains("`CST`, which stands for several zones"));
    let doubtful = "time,tz,t\n2023-01-05 12:00,CST,1";
    assert!(read(doubtful, "")[0].contains("`CST` stands for several zones; give --timezone"));
    assert_eq!(times(doubtful, "timezone=Asia/Shanghai"), ["23-01-05T04:00:00"]);
    assert_eq!(times(doubtful, "timezone=America/Chicago"), ["23-01-05T18:00:00"]);
    assert!(read("time,tz,t\n2023-01-05 12:00,Mars,1", "")[0].contains("`Mars` is no time zone"));
    assert_eq!(times("time,leaf,t\n2023-01-05 12:00,WEST,1", ""), ["23-01-05T12:00:00"]);
    assert_eq!(times("time (UTC),timezone,t\n2023-01-05 12:00,Asia/Tokyo,1", ""), ["23-01-05T12:00:00"]);
    for title in ["# Time zone: UTC+2", "Timezone,Europe/Athens", "height,utc_offset_seconds\n12,7200\n"] {
        let text = format!("{title}\ntime,t\n2023-01-05 12:00,1");
        assert_eq!(times(&text, ""), ["23-01-05T10:00:00"], "{title}");
        assert_eq!(times(&format!("{text}\ntime,u\n2023-01-05 13:00,1"), "")[1], "23-01-05T11:00:00");
        assert!(open(&text, "").unwrap().warnings[0].contains("--timezone overrides it"));
    }
}

/// The values count the half hours from midnight UTC.
fn assert_in_order(text: &str, count: usize) {
    let entries = entries(text, "timezone=Europe/Paris").unwrap();
    assert_eq!(entries.len(), count, "{text}");
    let midnight: swale_events::Timestamp = "2023-10-29T00:00:00Z".parse().unwrap();
    for event in entries.into_iter().map(|entry| entry.event.unwrap()) {
        assert_eq!(
            event.timestamp,
            Some(midnight + event.measurements[0].value as i64 * 1_800_000),
            "{text}"
        );
    }
}

#[test]
fn the_repeated_hour_is_told_apart_for_each_node_in_every_form_of_file() {
    let half_hourly = [(-1, "01:30"), (0, "02:00"), (1, "02:30"), (2, "02:00"), (3, "02:30"), (4, "03:00")];
    let hourly = [(-2, "01:00"), (0, "02:00"), (2, "02:00"), (4, "03:00")];
    for (series, nodes) in [
        (&half_hourly[..], ["a", "b"]),
        (&hourly, ["a", "b"]),
        (&half_hourly, ["a", "a"]),
        (&hourly, ["a", "a"]),
    ] {
        let mut rows: Vec<_> = series.iter().flat_map(|row| nodes.map(|node| (node, row.0, row.1))).collect();
        for _ in 0..2 {
            let each = |write: &dyn Fn(&str, i32, String) -> String| -> Vec<_> {
                rows.iter()
                    .map(|(node, value, time)| write(node, *value, format!("2023-10-29T{time}:00")))
                    .collect()
            };
            let objects =
                each(&|node, value, time| format!(r#"{{"node": "{node}", "time": "{time}", "t": {value}}}"#));
            assert_in_order(&objects.join("\n"), rows.len());
            assert_in_order(&format!("[\n{}\n]", objects.join(",\n")), rows.len());
            assert_in_order(
                &each(&|node, value, time| format!("{node}t,{time},{value},GOOD")).join("\n"),
                rows.len(),
            );
            let table = each(&|node, value, time| format!("{time},{node},{value}")).join("\n");
            assert_in_order(&format!("time,node,t\n{table}"), rows.len());
            rows.reverse();
        }
    }
}

#[test]
fn jitter_does_not_hide_or_fake_the_second_pass_and_a_rare_sender_follows_the_others() {
    for (rows, wanted) in [
        ("a,01:00:04 a,02:00:03 a,02:00:07 a,03:00:01", "23:00:04 00:00:03 01:00:07 02:00:01"),
        ("a,01:50:00 a,02:10:05 a,02:10:01 a,02:20:00", "23:50:00 00:10:05 00:10:01 00:20:00"),
        ("a,02:40:00 a,02:10:00 door,02:15:00 a,03:10:00", "00:40:00 01:10:00 01:15:00 02:10:00"),
    ] {
        let rows: String = rows.split(' ').map(|row| row.replace(',', ",1,2023-10-29 ") + "\n").collect();
        let times = times(&format!("node,t,time\n{rows}"), "timezone=Europe/Paris");
        assert_eq!(times.iter().map(|time| &time[9..]).collect::<Vec<_>>().join(" "), wanted);
    }
}

#[test]
fn an_hour_that_cannot_be_read_costs_its_row_and_no_other() {
    let rows: String = (1..=25).map(|hour| format!("2023-05-01,{hour},{hour}\n")).collect();
    let read = read(&format!("date,hour,t\n{rows}"), "");
    assert_eq!(read[2], "f t=3 @2023-05-01T03:00:00Z");
    assert!(read[24].contains("`2023-05-01 25` is not a time"), "{read:?}");
    assert!(times("date,hour,t\n2023-05-01,first,1\n2023-05-01,second,2", "")[0].contains("is not a time"));
}

#[test]
fn times_with_an_offset_of_their_own_are_never_moved_in_the_repeated_hour() {
    let line = |(value, time)| format!(r#"{{"time": "2023-10-29T{time}:00Z", "t": {value}}}"#);
    assert_in_order(&[(1, "00:30"), (0, "00:00"), (3, "01:30"), (2, "01:00")].map(line).join("\n"), 4);
}

#[test]
fn a_live_message_in_the_repeated_hour_is_in_the_pass_that_it_arrives_in() {
    let decoder: swale_formats::Decoder =
        serde_json::from_value(serde_json::json!({"node": "a", "timezone": "Europe/Paris"})).unwrap();
    let utc = |time: &str| format!("2023-10-29T{time}:00Z").parse::<swale_events::Timestamp>().unwrap();
    for (written, arrival, wanted) in [
        ("02:30:00", "00:30", "00:30"),
        ("02:30:00", "01:30", "01:30"),
        ("02:59:00", "01:00", "00:59"),
        ("02:59:00", "02:01", "01:59"),
        ("02:30:00+02:00", "01:30", "00:30"),
        ("03:05:00", "02:05", "02:05"),
    ] {
        let message = format!(r#"{{"Time": "2023-10-29T{written}", "t": 1}}"#);
        let event = decoder.decode(message.as_bytes(), utc(arrival)).unwrap().remove(0).event.unwrap();
        assert_eq!(event.timestamp, Some(utc(wanted)), "{written} at {arrival}");
    }
}

#[test]
fn initials_in_a_header_and_a_zone_in_a_sentence_are_taken_with_a_warning() {
    for text in [
        "Date,Hour (PST),t\n2023-01-05,4,1",
        "Zeit (MEZ);t\n2023-01-05 13:00;1",
        "time_jst,t\n2023-01-05 21:00,1",
        "All times are in UTC+2.\ntime,t\n2023-01-05 14:00,1",
    ] {
        assert_eq!(times(text, ""), ["23-01-05T12:00:00"], "{text}");
        assert!(open(text, "").unwrap().warnings.concat().contains("--timezone"), "{text}");
    }
    assert_eq!(
        times("Date,Hour (PST),t\n2023-07-05,5,1", "timezone=America/Los_Angeles"),
        ["23-07-05T12:00:00"]
    );
    for text in ["time_cst,t\n2023-01-05T06:00-06:00,1", "time,flag,t\n2023-01-05 12:00,EST,1"] {
        assert_eq!(times(text, ""), ["23-01-05T12:00:00"], "{text}");
    }
}

#[test]
fn a_time_that_is_spread_over_an_objects_keys_is_put_together() {
    for (keys, flags) in [
        (r#""date": "2023-01-05", "time": "12:00:00""#, ""),
        (r#""Date": "2023-01-05", "Time": "14:00""#, "timezone=Europe/Athens"),
        (r#""date": "2023-01-05", "hour": 12"#, "time-column=date"),
        (r#""year": 2023, "month": 1, "day": 5, "hour": 12, "minute": 0"#, ""),
        (r#""time": "2023-01-05 14:00:00", "tz": "Europe/Athens""#, ""),
        (r#""datetime": "2023-01-05 12:00", "date": "2023-01-05""#, ""),
    ] {
        assert_eq!(read(&format!("{{{keys}, \"t\": 1}}"), flags), ["f t=1 @2023-01-05T12:00:00Z"], "{keys}");
    }
    assert_eq!(read(r#"{"date": "2023-01-05", "time": "noon", "t": 1}"#, ""), ["f t=1"]);
}
