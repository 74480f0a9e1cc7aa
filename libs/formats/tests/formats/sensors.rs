//! Tables that hold several sensors' readings.

use std::collections::BTreeSet;

use crate::entries;

/// A table whose rows are given as seconds and the other cells.
fn table(header: &str, rows: impl IntoIterator<Item = (usize, String)>) -> String {
    let rows = rows.into_iter().map(|(second, cells)| format!("{},{cells}\n", 1_782_050_400 + second));
    format!("time,{header}\n{}", rows.collect::<String>())
}

/// Twelve readings of each sensor, ten minutes apart. Each sensor reports `offset` seconds after the one before it.
fn rounds(labels: &[&str], offset: usize) -> Vec<(usize, String)> {
    let row = |round: usize, nth: usize| {
        (600 * round + offset * nth, format!("{},{}.{}", labels[nth], 10 * (nth + 1), round * 7 % 10))
    };
    (0..12).flat_map(|round| (0..labels.len()).map(move |nth| row(round, nth))).collect()
}

/// The nodes, or the refusal.
fn nodes(text: &str, flags: &str) -> String {
    match entries(text, flags) {
        Ok(entries) => {
            let nodes: BTreeSet<_> = entries.into_iter().map(|entry| entry.event.unwrap().node_id).collect();
            Vec::from_iter(nodes).join(" ")
        }
        Err(refusal) => refusal.to_string(),
    }
}

#[test]
fn a_column_that_names_sensors_keeps_them_apart_in_any_order_of_rows() {
    for (name, labels, wanted) in [
        ("Room", &["attic", "hall"][..], "attic hall"),
        ("gauge_site_no", &["00417", "00952"], "00417 00952"),
        ("sensorIndex", &["48211", "9917"], "48211 9917"),
        ("id", &["7", "9"], "f/7 f/9"),
        ("Probe", &["1", "2", "3"], "f/1 f/2 f/3"),
        ("Unit", &["AHU-1", "AHU-2"], "AHU-1 AHU-2"),
        ("Unit", &["A", "B", "C"], "A B C"),
        ("Depth (m)", &["0.1", "0.5"], "f/0.1 f/0.5"),
        ("Kasvihuone", &["itä", "länsi"], "f/itä f/länsi"),
    ] {
        for offset in [0, 4] {
            let mut rows = rounds(labels, offset);
            let header = format!("{name},t");
            assert_eq!(nodes(&table(&header, rows.clone()), ""), wanted, "{name}, {offset} s");
            rows.sort_by_key(|(second, cells)| (cells.split(',').next().map(String::from), *second));
            assert_eq!(nodes(&table(&header, rows), ""), wanted, "{name} in blocks, {offset} s");
        }
    }
}

#[test]
fn words_that_share_out_every_moment_name_sensors_under_an_unlikely_name_too() {
    for name in ["Description", "Sample point", "Battery", "Direction", ""] {
        let text = table(&format!("{name},t"), rounds(&["supply", "return"], 0));
        assert_eq!(nodes(&text, ""), "f/return f/supply", "{name}");
    }
    assert_eq!(nodes(&table("rom,t", rounds(&["28:ff:01", "28:ff:02"], 0)), ""), "f/28:ff:01 f/28:ff:02");
}

#[test]
fn blocks_are_told_apart_in_a_table_that_is_too_long_to_hold() {
    let block =
        |label: &'static str, value| (0..40_000).map(move |nth| (60 * nth, format!("{label},{value}")));
    assert_eq!(nodes(&table("Lohko,t", block("x", 1).chain(block("y", 2))), ""), "f/x f/y");
    assert_eq!(
        nodes(&table("room,t", block("x", 1).chain(block("x", 1)).chain(block("y", 2).take(1))), ""),
        "x y"
    );
}

#[test]
fn several_columns_tell_sensors_apart_together() {
    let rows = rounds(&["a,top", "a,foot", "b,top", "b,foot"], 0);
    assert_eq!(nodes(&table("node,shelf,t", rows.clone()), ""), "a/foot a/top b/foot b/top");
    assert_eq!(nodes(&table("site,shelf,t", rows), ""), "a/foot a/top b/foot b/top");
    let rows = rounds(&["1,attic", "0,hall", "0,porch"], 0);
    assert_eq!(nodes(&table("floor,room,t", rows), ""), "attic hall porch");
    let long = rounds(&["t,attic", "rh,attic", "t,hall"], 0);
    assert_eq!(nodes(&table("quantity,room,value", long), ""), "attic hall");
}

#[test]
fn numbers_that_only_may_name_sensors_are_refused_with_advice_that_works() {
    let text = table("node,k,t", rounds(&["a,4", "a,8"], 0));
    let refusal = nodes(&text, "");
    assert!(refusal.contains("`k` tells apart (4 on line 2, 8 on line 3)"), "{refusal}");
    assert!(refusal.contains("--node-column 'node,k'"), "{refusal}");
    assert_eq!(nodes(&text, "node-column=node,k"), "a/4 a/8");
    assert_eq!(nodes(&text, "columns=time,node,,t"), "a");
    let evenly_spaced = table("Lohko,t", rounds(&["x", "y"], 300));
    assert!(nodes(&evenly_spaced, "").contains("--node-column 'Lohko'"));
}

#[test]
fn a_name_that_stands_only_on_a_blocks_first_row_is_refused() {
    let text = "time,room,t\n1782050400,attic,1\n1782050460,,2\n1782050400,hall,7\n1782050460,,8\n";
    assert!(nodes(text, "").contains("is empty on lines 3 and 5"));
}

#[test]
fn a_row_number_a_flag_or_a_reading_tells_nothing_apart() {
    let mut random = fastrand::Rng::with_seed(3);
    for rows_a_moment in [1, 2, 6, 60] {
        let rows = (0..240).map(|nth| {
            let (status, wind) = (["OK", "CHECK"][nth % 2], ["N", "NE", "E"][random.usize(..3)]);
            let (level, relay, radio) = (random.u8(50..53), random.u8(..2), random.u8(..8));
            let value = random.u8(..);
            (60 * (nth / rows_a_moment), format!("{nth},{status},{wind},{level},{relay},{radio},{value}"))
        });
        let text = table("id,status,from,tank,relay,channel,t", rows);
        assert_eq!(nodes(&text, ""), "f", "{rows_a_moment} rows a moment");
    }
}

#[test]
fn exact_repeats_and_a_node_that_moves_are_one_sensor() {
    let twice = (0..6).chain(3..9).map(|nth| (60 * nth, format!("{nth},{}", nth * nth)));
    assert_eq!(nodes(&table("id,t", twice), ""), "f");
    let moved = (0..20).map(|nth| (60 * nth, format!("a,{},{nth}", ["shed", "barn"][nth / 10])));
    assert_eq!(nodes(&table("node,location,t", moved), ""), "a");
    let autumn = "time,sky,t\n2026-10-25 03:00,rain,1\n2026-10-25 03:30,rain,2\n2026-10-25 03:00,fog,3\n2026-10-25 03:30,fog,4\n";
    assert_eq!(nodes(autumn, "timezone=Europe/Athens"), "f");
}

#[test]
fn units_tell_sensors_apart_only_where_they_measure_the_same() {
    assert_eq!(nodes(&table("Unit,t", rounds(&["°C", "°F"], 0)), ""), "f/°C f/°F");
    assert_eq!(nodes(&table("Unit,gas", rounds(&["m³", "kWh"], 0)), ""), "f");
}

#[test]
fn sensors_that_share_only_some_moments_are_not_merged() {
    let block = |label: &'static str, rounds: std::ops::Range<usize>| {
        rounds.map(move |nth| (60 * nth, format!("{label},{}", nth + label.len())))
    };
    let text = table("Lohko,t", block("x", 0..20).chain(block("yy", 18..40)));
    assert!(nodes(&text, "").contains("--node-column 'Lohko'"));
    assert_eq!(nodes(&text, "node-column=Lohko"), "x yy");
}

#[test]
fn titles_tell_apart_the_tables_of_one_file() {
    let file = |titles: [&str; 2], gap: usize| {
        let rows = |nth: usize| (0..3).map(move |row| (nth * gap + 60 * row, nth.to_string()));
        format!("{}\n{}\n{}\n{}", titles[0], table("t", rows(0)), titles[1], table("t", rows(1)))
    };
    assert_eq!(nodes(&file(["Serial number: 40117", "Serial number: 40252"], 7), ""), "40117 40252");
    assert_eq!(nodes(&file(["Channel,1", "Channel,2"], 0), ""), "f/1 f/2");
    assert_eq!(nodes(&file(["Attic", "Hall"], 0), ""), "Attic Hall");
    assert_eq!(nodes(&file(["Morning", "Evening"], 36_000), ""), "f");
    assert_eq!(nodes(&file(["# Exported by: Ann", "# Exported by: Bo"], 60), ""), "f");
    let tags = "time,entity_id,t\n1782050400,attic,1\n\ntime,domain,entity_id,t\n1782050400,sensor,hall,2\n";
    assert_eq!(nodes(tags, ""), "attic hall");
}

#[test]
fn a_reading_or_a_state_that_is_named_like_a_sensor_stays_a_reading() {
    for (name, values) in [
        ("temp_logger", ["20", "23"]),
        ("people_on_site", ["4", "7"]),
        ("room", ["20", "21"]),
        ("pump", ["0", "1"]),
        ("machine", ["Run", "Jammed"]),
    ] {
        let rows = (0..8).map(|nth| (600 * nth, format!("{},{nth}", values[nth % 2])));
        assert_eq!(nodes(&table(&format!("{name},t"), rows), ""), "f", "{name}");
    }
    assert_eq!(nodes(&table("probe,t", rounds(&["wet", "dry"], 0)), ""), "f/dry f/wet");
}

#[test]
fn numbered_sensors_are_noticed_though_many_of_their_rows_are_lost() {
    let mut random = fastrand::Rng::with_seed(5);
    let rows = (0..400).filter_map(|nth| {
        let value = random.bool().then(|| random.u8(..))?;
        Some((60 * (nth / 8), format!("{},{value}", 30 + 3 * (nth % 8))))
    });
    assert!(nodes(&table("k,t", rows), "").contains("--node-column 'k'"));
}

#[test]
fn a_column_that_parts_each_moments_readings_is_named_whatever_it_is_called() {
    for (name, labels) in [
        ("temp_sensor", ["1", "2"]),
        ("pressure_level", ["850", "500"]),
        ("line", ["1", "2"]),
        ("indoors", ["true", "false"]),
        ("status", ["rack1", "rack2"]),
    ] {
        let refusal = nodes(&table(&format!("{name},t"), rounds(&labels, 0)), "");
        assert!(refusal.contains(&format!("--node-column '{name}'")), "{refusal}");
    }
    assert_eq!(nodes(&table("gateway,rssi", rounds(&["roof", "mast"], 0)), ""), "f");
}

#[test]
fn a_serial_row_number_a_track_or_a_valves_position_names_no_sensors() {
    let file = |name: &str, cell: fn(usize) -> String| {
        table(&format!("{name},t"), (0..20).map(|nth| (600 * nth, format!("{},{}", cell(nth), nth % 7))))
    };
    assert_eq!(nodes(&file("SN", |nth| (nth + 1).to_string()), ""), "f");
    assert_eq!(nodes(&file("location", |nth| format!("\"60.1{nth}, 24.9{nth}\"")), ""), "f");
    assert_eq!(nodes(&file("position", |nth| (nth % 2 * 100).to_string()), ""), "f");
}
