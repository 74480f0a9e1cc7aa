//! `swale init`, and `--output wide`.

use crate::{SITE, average, resource, swale};

#[test]
fn init_writes_manifests_that_run_whatever_the_columns_are_called() {
    let log = "time,Température (°F),Température (°C),2 m: wind [km/h],温度,no,valve,note\n\
               2026-06-01 23:30,50,10,5,1,-9999,on,a\n2026-06-02 00:30,68,20,7,2,4,off,b\n";
    let init = swale(&[("log.csv", log)], "init log.csv --timezone +09:00");
    init.says(0, &["missingValues: [-9999]", "# This column holds words"]);
    let ran = swale(
        &[("log.csv", log), ("site.yaml", &init.out)],
        "run site.yaml -i log.csv -o wide --timezone +09:00",
    );
    assert!(ran.status == 0 && !ran.err.contains("warning"), "{}", ran.err);
    let rows: Vec<Vec<_>> = ran.out.lines().map(|line| line.split(',').collect()).collect();
    let column = |title| {
        rows[1..]
            .iter()
            .map(|row| row[rows[0].iter().position(|one| *one == title).expect(&ran.out)])
            .collect::<Vec<_>>()
    };
    assert_eq!(column("date"), ["2026-06-01", "2026-06-02"]);
    assert_eq!(
        (column("temperature-min (°F)"), column("temperature-2-max (°C)")),
        (vec!["50", "68"], vec!["10", "20"])
    );
    assert_eq!((column("no-mean"), column("valve-max")), (vec!["", "4"], vec!["1", "0"]));
}

#[test]
fn init_gives_a_counter_its_rise_and_a_direction_its_mean_and_leaves_out_labels_and_error_values() {
    let log = "Record,time,Meter (kWh),Wind dir,Probe (°C),Humidity (%)\n\
               71,2026-06-01 01:00,640,350,3.5,40\n72,2026-06-01 02:00,641,10,85,85\n\
               73,2026-06-01 03:00,0,340,-127,6553.5\n74,2026-06-01 04:00,643,20,4.5,55\n";
    let init = swale(&[("log.csv", log)], "init log.csv");
    init.says(0, &["missingValues: [85, -127]", "missingValues: [6553.5]"]);
    let ran = swale(&[("log.csv", log), ("site.yaml", &init.out)], "run site.yaml -i log.csv -o wide");
    assert_eq!(
        ran.out,
        "date,node,humidity-max (%),humidity-mean (%),humidity-min (%),meter-increase (kWh),\
         probe-max (°C),probe-mean (°C),probe-min (°C),wind-dir-mean\n2026-06-01,log,85,60,40,3,4.5,4,3.5,0\n"
    );
    ran.says(0, &["1 Glitch"]);
}

#[test]
fn a_day_has_its_own_date_and_another_window_the_time_in_the_asked_zone() {
    let statistic = |name: &str, window: &str| {
        resource(
            &format!("WindowedStatistic/{name}"),
            &format!("{{quantity: t, statistic: Max, window: {window}}}"),
        )
    };
    let log = "time,node,t\n2026-06-01T12:10:00Z,=a,1\n2026-06-01T12:20:00Z,=a,3\n";
    let daily = SITE.to_owned() + &statistic("day", "{days: 1, timeZone: Pacific/Auckland}");
    let wide = |site: &str| {
        swale(&[("site.yaml", site), ("log", log)], "run site.yaml -i log -o wide --timezone America/Lima")
            .out
    };
    assert_eq!(wide(&daily), "date,node,day\n2026-06-02,'=a,3\n");
    assert_eq!(
        wide(&(daily + &statistic("hour", "{size: 1h}"))),
        "start,end,node,day,hour\n2026-06-01 07:00:00,2026-06-01 08:00:00,'=a,,3\n2026-06-02,2026-06-02,'=a,3,\n"
    );
}

#[test]
fn resources_that_share_the_asked_topic_keep_their_own_columns() {
    let of_node = |node: &str| {
        average(node, &format!("{{quantity: t, window: {{size: 1h}}, where: {{nodes: [{node}]}}}}"))
    };
    let (site, log) =
        (SITE.to_owned() + &of_node("a") + &of_node("b"), "time,node,t\n1782050400,a,1\n1782050401,b,2\n");
    let ran = swale(
        &[("site.yaml", &site), ("log", log)],
        "run site.yaml -i log -o wide -t windowed_average_measurement_value_event",
    );
    assert_eq!(ran.out, "start,end,a,b\n2026-06-21 14:00:00,2026-06-21 15:00:00,1,2\n");
}

#[test]
fn wide_output_needs_a_replay_and_a_result() {
    swale(&[("site.yaml", SITE)], "run site.yaml -o wide").says(2, &["needs --input"]);
    swale(&[("site.yaml", SITE), ("log", "")], "run site.yaml -i log -o wide").says(2, &["shows results"]);
}

#[test]
fn a_where_that_matches_nothing_is_in_the_summary() {
    let site =
        SITE.to_owned() + &average("a", "{quantity: t, window: {size: 1m}, where: {nodes: [pi-1, p1-2]}}");
    let ran = swale(
        &[("site.yaml", &site), ("log", "time,node,t\n1782050400,pi-1,1\n1782050401,pi-2,1\n")],
        "run site.yaml -i log",
    );
    ran.says(0, &["WindowedAverage/a: `p1-2` in where.nodes matched nothing", "`default/pi-2`"]);
    assert!(!ran.err.contains("`pi-1` in"));
}

#[test]
fn a_replay_tells_of_silence_in_its_summary_and_an_hourly_logger_has_none() {
    let manifest = format!("{SITE}{}", resource("Threshold/cold", "{quantity: t, below: 0}"));
    let replay = |hours: &[i64]| {
        let rows = hours.iter().map(|hour| format!("{},5\n", 1_782_050_400 + hour * 3_600));
        let csv = String::from_iter(["time,t\n".into()].into_iter().chain(rows));
        swale(&[("m.yaml", &manifest), ("a.csv", &csv)], "run . -i a.csv -o json")
    };
    let (steady, broken) = (replay(&[0, 1, 2, 3]), replay(&[0, 1, 2, 30]));
    assert!(!steady.err.contains("Silence"), "{}", steady.err);
    broken.says(0, &["health: 1 Silence"]);
    assert_eq!(broken.out, "");
}
