//! A report as one HTML page, with no script and nothing to fetch.

mod chart;
mod html;
mod nodes;

use swale_events::Timestamp;

use self::html::{Html, bad, cell, escaped, small, table};
use crate::words::{adjustment, counted, exact, length, local_time, sensor, symbol};
use crate::{Every, Excursion, Key, Report};

const STYLE: &str = include_str!("page.css");
/// The workbook has the rest.
const MAX_LISTED_EXCURSIONS: usize = 2_000;

impl Report {
    pub fn html(&self) -> String {
        let period = &self.record.period;
        let sort = match period.every {
            Every::Day => "Daily",
            Every::Week => "Weekly",
            Every::Month => "Monthly",
        };
        let title = escaped(&self.title());
        let zone = escaped(period.zone.iana_name().unwrap_or("UTC"));
        let warnings = String::from_iter(
            self.warnings().iter().map(|text| format!("<p class=\"warning\">{}</p>\n", escaped(text))),
        );
        format!(
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{STYLE}</style>
</head>
<body>
<header>
<h1>{title}</h1>
<p class="quiet">{sort} report, made by Swale on {made}. Times are in {zone}. Digest {digest}.</p>
{warnings}<p>{summary}</p>
</header>
<main>
{excursions}{overviews}{adjustments}{details}</main>
</body>
</html>
"#,
            made = self.when(self.record.now),
            digest = &self.digest()[..12],
            summary = self.summary(),
            excursions = self.excursions_section(),
            overviews = self.overviews(),
            adjustments = self.adjustments_section(),
            details = self.details(),
        )
    }

    fn excursions_section(&self) -> Html {
        let rules = self.record.definition.inputs.iter().filter(|input| input.has_alerts());
        let rules = Vec::from_iter(rules.map(|rule| {
            let limits = rule.limits().into_iter().flat_map(|it| [("below", it.below), ("above", it.above)]);
            let limits =
                Vec::from_iter(limits.filter_map(|(side, limit)| Some(format!("{side} {}", limit?))));
            let limits =
                if limits.is_empty() { String::new() } else { format!(" (now {})", limits.join(" or ")) };
            escaped(&format!("{}{limits}", rule.title))
        }));
        if rules.is_empty() {
            return Html::new();
        }
        let rows = self.excursions.iter().take(MAX_LISTED_EXCURSIONS).map(|one| self.excursion_row(one));
        let mut body = table(&["Node", "Start", "Length", "Peak", "Acknowledged"], "words", rows, "None.");
        if self.excursions.len() > MAX_LISTED_EXCURSIONS {
            let rest = counted(self.excursions.len() - MAX_LISTED_EXCURSIONS, "later excursion");
            body += &format!("<p class=\"warning\">The workbook also has {rest}.</p>\n");
        }
        let rules = rules.join(", ");
        format!(
            "<section id=\"excursions\">\n<h2>Excursions</h2>\n<p class=\"quiet\">The alerts of {rules}.</p>\n{body}</section>\n"
        )
    }

    fn excursion_row(&self, excursion: &Excursion) -> Html {
        let period = self.record.period.window;
        let rule = small(&format!("{}, {}", self.title_of(excursion.input), excursion.severity));
        let mut start = self.day_and_time(excursion.start);
        if excursion.start < period.start {
            start += &small("before this period");
        }
        let lasted = match excursion.end {
            Some(end) if end <= excursion.start => "–".into(),
            Some(end) if end > period.end => {
                length(end - excursion.start)
                    + &small(&format!("until {}, after this period", self.day_and_time(end)))
            }
            Some(end) => length(end - excursion.start) + &small(&format!("until {}", self.day_and_time(end))),
            None => length(self.length_of(excursion)) + &small("and more: it has not ended"),
        };
        let unit = escaped(symbol(excursion.unit.as_deref().unwrap_or_default()));
        let peak = excursion.peak.value().map_or("–".into(), |peak| format!("{}\u{a0}{unit}", exact(peak)));
        let peak = peak + &excursion.peak.remark().map(small).unwrap_or_default();
        let acknowledged = match &excursion.acknowledged {
            Some((by, time)) => escaped(by) + &small(&self.day_and_time(*time)),
            None if excursion.is_past => format!("No{}", small("late readings showed it afterwards")),
            None => bad("No"),
        };
        [self.name(&excursion.key) + &rule, start, lasted, peak, acknowledged].map(cell).concat()
    }

    fn adjustments_section(&self) -> Html {
        let dates = |from: Option<Timestamp>, until: Option<Timestamp>| {
            let ends = [("from", from), ("until", until)].into_iter();
            Vec::from_iter(ends.filter_map(|(word, time)| Some(format!("{word} {}", self.when(time?)))))
                .join(" ")
        };
        let calibrations = self.calibrations().into_iter().map(|one| {
            let in_force =
                if one.is_dated() { dates(one.from, one.until) } else { "no dates: since it was set".into() };
            let name = self.name(&sensor(&one.node_group_id, &one.node_id));
            [name, escaped(&one.quantity), escaped(&adjustment(one)), in_force].map(cell).concat()
        });
        let exclusions = self.exclusions().into_iter().map(|one| {
            let in_force = Some(dates(one.from, one.until)).filter(|text| !text.is_empty());
            let name = self.name(&sensor(&one.node_group_id, &one.node_id));
            let quantity = escaped(one.quantity.as_deref().unwrap_or("all"));
            [name, quantity, in_force.unwrap_or("always".into())].map(cell).concat()
        });
        format!(
            "<section id=\"calibrations\">\n<h2>Calibrations</h2>\n{}</section>\n<section id=\"exclusions\">\n<h2>Exclusions</h2>\n{}</section>\n",
            table(&["Node", "Quantity", "Adjustment", "In force"], "words", calibrations, "None in force."),
            table(&["Node", "Quantity", "Readings left out"], "words", exclusions, "None in force."),
        )
    }

    /// A node's label, and its ID.
    fn name(&self, key: &Key) -> Html {
        match self.label(key) {
            Some(label) => escaped(&label) + &small(&key.path()),
            None => escaped(&key.path()),
        }
    }

    /// With its year, unless that is the period's.
    fn day_and_time(&self, time: Timestamp) -> String {
        let period = &self.record.period;
        let year = time.civil().map(|time| period.zone.to_datetime(time).year());
        if year == Some(period.first_day.year()) {
            local_time(time, &period.zone, "%a\u{a0}%-d\u{a0}%b %H:%M")
        } else {
            self.when(time)
        }
    }
}
