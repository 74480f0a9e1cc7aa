//! `swale report`, on files.

use std::fs;

use tempfile::TempDir;

use crate::{SITE, real_data, resource, swale, swale_in, write};

const WEEKLY: &str =
    "{every: Week, timeZone: Europe/Amsterdam, inputs: [{quantity: t}, {from: Threshold/warm}]}";

fn manifests(report: &str, limit: u32) -> String {
    let rule = resource("Threshold/warm", &format!("{{quantity: t, above: {limit}}}"));
    [SITE, &rule, &resource("Report/cold", report)].concat()
}

/// Hourly from Monday 1 June to the next Monday at 00:00, in Amsterdam. It is 11.5 on Tuesday at 12:00.
fn week() -> String {
    let rows = (0..=168).map(|hour| {
        format!(
            "2026-06-{:02}T{:02}:00:00+02:00,{}\n",
            1 + hour / 24,
            hour % 24,
            if hour == 36 { 11.5 } else { 5.0 }
        )
    });
    "time,t\n".to_owned() + &String::from_iter(rows)
}

#[test]
fn a_file_gives_the_page_and_the_workbook_of_the_week_that_it_holds() {
    let folder = TempDir::new().unwrap();
    write(folder.path(), &[("site.yaml", &manifests(WEEKLY, 8)), ("fridge.csv", &week())]);
    let summary = "cold, 1 to 7 June 2026. It has 168 values of 1 node, with no gaps. There was 1 excursion";
    swale_in(folder.path(), "report site.yaml -i fridge.csv").says(0, &[summary, "cold-2026-06-01.xlsx"]);
    let page = fs::read_to_string(folder.path().join("cold-2026-06-01.html")).unwrap();
    assert!(page.contains("11.5</strong> <small>12:00</small>"), "{page}");

    let later = swale_in(folder.path(), "report site.yaml -i fridge.csv --date 2026-06-15 -o later.html");
    later.says(0, &["no values of t", "1 node gave no value"]);
}

#[test]
fn a_mistake_in_the_command_is_named_with_its_cure() {
    let two = manifests(WEEKLY, 8) + &resource("Report/other", WEEKLY);
    let files = [("two.yaml", &*two), ("none.yaml", SITE), ("log.xlsx", &week()), ("log.csv", &week())];
    for (arguments, cure) in [
        ("none.yaml -i log.csv", "have no Report"),
        ("two.yaml -i log.csv", "--name with one of the Reports: cold, other"),
        ("two.yaml -i log.csv --name warm", "--name with one of the Reports: cold, other"),
        ("two.yaml -i log.csv --date 1/6/26", "like 2026-06-01"),
        ("two.yaml -i log.csv -o week.pdf", "print the page"),
        ("two.yaml -i log.xlsx -o ./log.xlsx", "is an input"),
    ] {
        swale(&files, &format!("report {arguments}")).says(2, &[cure]);
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn real_data_of_a_greenhouse_gives_the_daily_highs_and_the_excursions_that_python_found() {
    let manifests =
        manifests(&WEEKLY.replace("Week", "Month"), 28).replace("{name: t}", "{name: t, aliases: [Tair]}");
    let folder = TempDir::new().unwrap();
    let readings = real_data("greenhouse-agc-2018/Greenhouse_climate.csv");
    // Its other ten columns would take most of the time.
    let rows = readings.lines().map(|line| Vec::from_iter(line.split(',')));
    let readings = String::from_iter(rows.map(|cells| format!("{},{}\n", cells[4], cells[9])));
    write(folder.path(), &[("site.yaml", &manifests), ("house.csv", &readings)]);
    let (mut highs, mut excursions) = (Vec::new(), 0);
    for month in 8..=12 {
        let command = format!(
            "report site.yaml -i house.csv --time-column GHtime --date 2018-{month:02}-01 -o month.html"
        );
        swale_in(folder.path(), &command).says(0, &[]);
        let page = fs::read_to_string(folder.path().join("month.html")).unwrap();
        excursions += page.matches("<small>Threshold/warm").count();
        let days = page.split("<article").nth(1).unwrap().lines();
        for row in days.filter(|line| line.starts_with("<tr>") && !line.contains("No values")) {
            let high = row.split("<td>").nth(4).unwrap().trim_start_matches("<strong class=\"bad\">");
            let high = high.split([' ', '<']).next().unwrap();
            highs.push(high.parse::<f64>().unwrap());
        }
    }
    assert_eq!((highs.len(), excursions), (116, 23));
    assert!((highs.iter().sum::<f64>() - 3_034.70).abs() < 0.005);
}
