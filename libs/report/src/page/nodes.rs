//! The page's figures: a table of all nodes for each input, and then each node's chart, days and gaps.

use swale_events::Timestamp;

use super::html::{Html, bad, cell, escaped, small, table};
use crate::words::{counted, exact, length, local_time, percent, rounded, symbol};
use crate::{Extreme, Figures, Limits, Report, Series};

impl Report {
    /// Each with its place among all series, which its anchor has.
    fn by_input(&self) -> Vec<Vec<(usize, &Series)>> {
        let all = Vec::from_iter(self.series.iter().enumerate());
        all.chunk_by(|(_, one), (_, other)| one.input == other.input).map(Vec::from).collect()
    }

    pub(super) fn overviews(&self) -> Html {
        let sections = self.by_input().into_iter().map(|all| {
            let mut units =
                all.iter().filter(|(_, series)| series.whole.count > 0).map(|(_, series)| &series.unit);
            let first_unit = units.next();
            let has_one_unit = units.all(|unit| Some(unit) == first_unit);
            let rows = all.iter().map(|(place, series)| {
                let mut name = self.name(&series.key);
                if series.trace.is_some() {
                    name = format!("<a href=\"#node-{place}\">{name}</a>");
                }
                if !has_one_unit {
                    name += &small(&in_unit(series.unit.as_deref()));
                }
                let figures = figure_cells(&series.whole, &self.limits_of(series), |time| {
                    if self.ends_a_day(series, time) {
                        local_time(time - 1, &self.record.period.zone, "%a\u{a0}%-d\u{a0}%b 24:00")
                    } else {
                        self.day_and_time(time)
                    }
                });
                cell(name) + &figures + &cell(series.gap_count.to_string())
            });
            let unit = in_unit(first_unit.filter(|_| has_one_unit).and_then(|unit| unit.as_deref()));
            format!(
                "<section>\n<h2>{}{}</h2>\n{}</section>\n",
                escaped(self.title_of(all[0].1.input)),
                small(&unit),
                table(&["Node", "Min", "Mean", "Max", "Covered", "Gaps"], "figures", rows, ""),
            )
        });
        sections.collect()
    }

    pub(super) fn details(&self) -> Html {
        let sections = self.by_input().into_iter().map(|all| {
            let title = escaped(self.title_of(all[0].1.input));
            let articles = String::from_iter(all.iter().filter_map(|(place, series)| self.detail(*place, series)));
            let left_out = match all.iter().filter(|(_, series)| series.trace.is_none()).count() {
                0 => Html::new(),
                count => format!(
                    "<p class=\"warning\">This page has no room for the days of {}. The workbook has them.</p>\n",
                    counted(count, "node")
                ),
            };
            format!(
                "<section class=\"days\">\n<h2>{title}, day by day</h2>\n<p class=\"quiet\">In a chart, a grey band is a gap, a red band is an excursion, and a dashed line is a rule's present limit. A figure in red is past that limit.</p>\n{left_out}{articles}</section>\n"
            )
        });
        sections.collect()
    }

    fn detail(&self, place: usize, series: &Series) -> Option<Html> {
        let chart = self.chart(series, series.trace.as_ref()?);
        let zone = &self.record.period.zone;
        let limits = self.limits_of(series);
        let rows = series.days.iter().map(|day| {
            let time_of_day = |time| {
                if self.ends_a_day(series, time) { "24:00".into() } else { local_time(time, zone, "%H:%M") }
            };
            let date = day.date.strftime("%a\u{a0}%-d\u{a0}%b").to_string();
            cell(date)
                + &figure_cells(&day.figures, &limits, time_of_day)
                + &cell(day.figures.count.to_string())
        });
        Some(format!(
            "<article id=\"node-{place}\">\n<h3>{}{}</h3>\n<div>{chart}{}</div>\n{}</article>\n",
            self.name(&series.key),
            small(format!("{} {}", self.title_of(series.input), in_unit(series.unit.as_deref())).trim_end()),
            self.gaps(series),
            table(&["Day", "Min", "Mean", "Max", "Covered", "Values"], "figures", rows, ""),
        ))
    }

    /// A window that ends at midnight counts for the day before, and its time is written as 24:00.
    fn ends_a_day(&self, series: &Series, time: Timestamp) -> bool {
        let date =
            |time: Timestamp| time.civil().map(|time| self.record.period.zone.to_datetime(time).date());
        series.has_windows() && date(time - 1) != date(time)
    }

    pub(super) fn limits_of(&self, series: &Series) -> Vec<&Limits> {
        let all = self.record.definition.inputs.iter().filter_map(|input| input.limits());
        all.filter(|limits| limits.watches == self.title_of(series.input) && limits.are_for(&series.key))
            .collect()
    }

    fn gaps(&self, series: &Series) -> Html {
        let listed = series.longest_gaps.iter().map(|gap| {
            let (start, end) = (self.day_and_time(gap.start), self.day_and_time(gap.end));
            format!("<li>Gap of {}: {start} to {end}</li>\n", length(gap.end - gap.start))
        });
        let mut items = String::from_iter(listed);
        if series.gap_count > series.longest_gaps.len() {
            let rest = counted(series.gap_count - series.longest_gaps.len(), "more gap");
            items += &format!("<li>The workbook has {rest}, none of them longer.</li>\n");
        }
        let rule =
            series.max_pause.map(|pause| format!("A pause of over {} counts as a gap.", length(pause)));
        let rule = rule.unwrap_or_default();
        if items.is_empty() {
            return format!("<p class=\"quiet\">No gaps. {rule}</p>");
        }
        format!("<ul class=\"gaps\">\n{items}</ul><p class=\"quiet\">{rule}</p>")
    }
}

fn in_unit(unit: Option<&str>) -> String {
    unit.map(|unit| format!("in {}", symbol(unit))).unwrap_or_default()
}

/// The cells Min, Mean, Max and Covered. A value past a limit is marked, since it may be from before its rule, and so
/// have no excursion.
fn figure_cells(figures: &Figures, limits: &[&Limits], when: impl Fn(Timestamp) -> String) -> Html {
    let covered = match figures.covered {
        Some(share) if share < 1.0 => bad(&percent(share)),
        Some(share) => percent(share),
        None => "–".into(),
    };
    let (Some(min), Some(mean), Some(max)) = (figures.min, figures.mean, figures.max) else {
        let why = if figures.covered.is_some() { "No values" } else { "Not in use" };
        return format!("<td colspan=\"3\" class=\"none\">{why}</td>{}", cell(covered));
    };
    let extreme = |Extreme { value, time }| {
        let is_past_limit = limits.iter().any(|limits| limits.excess(value) > 0.0);
        let number = if is_past_limit { bad(&exact(value)) } else { exact(value) };
        number + &small(&when(time))
    };
    let mean = if min.value == max.value { exact(mean) } else { rounded(mean) };
    [extreme(min), mean, extreme(max), covered].map(cell).concat()
}
