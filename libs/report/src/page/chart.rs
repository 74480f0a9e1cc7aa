//! One node's chart, in SVG. The line is stretched to any width, while the text is placed in percent and keeps its size.

use std::ops::RangeInclusive;

use swale_events::{Timestamp, Window};

use super::html::{Html, escaped};
use crate::trace::{Trace, joined};
use crate::words::exact;
use crate::{Every, Report, Series};

/// The width and the height of the plot, in its own units.
const WIDTH: f64 = 2_000.0;
const HEIGHT: f64 = 500.0;
/// About how many steps the axis of values has.
const TICKS: f64 = 4.0;

/// The values from the bottom of a chart to its top.
struct Scale {
    step: f64,
    /// In steps.
    ticks: RangeInclusive<i64>,
}

impl Scale {
    fn around(low: f64, high: f64) -> Self {
        // Each is divided first, since their difference may overflow.
        let spread = high / TICKS - low / TICKS;
        let least = high.abs().max(low.abs()) * 1e-12;
        let rough = if spread > 0.0 { spread.max(least).max(1e-300) } else { least.max(1.0) };
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|times| times * power).into_iter().find(|step| *step >= rough);
        let step = step.unwrap_or(10.0 * power);
        let (first, last) = ((low / step).floor() as i64, (high / step).ceil() as i64);
        Self { step, ticks: if first == last { first - 1..=last + 1 } else { first..=last } }
    }

    /// From 0 at the top to 1 at the bottom.
    fn depth(&self, value: f64) -> f64 {
        (*self.ticks.end() as f64 - value / self.step) / (self.ticks.end() - self.ticks.start()) as f64
    }
}

impl Report {
    /// It is empty for a node that has no values.
    pub(super) fn chart(&self, series: &Series, trace: &Trace) -> Html {
        let (Some(min), Some(max)) = (series.whole.min, series.whole.max) else { return Html::new() };
        let limits = self.limits_of(series).into_iter().flat_map(|limits| [limits.above, limits.below]);
        let limits = Vec::from_iter(limits.flatten());
        let low = limits.iter().copied().fold(min.value, f64::min);
        let scale = Scale::around(low, limits.iter().copied().fold(max.value, f64::max));
        let period = self.record.period.window;
        let across = |time: Timestamp| {
            ((time - period.start) as f64 / (period.end - period.start) as f64).clamp(0.0, 1.0)
        };

        let mut parts = Html::new();
        let excursions = self.excursions_of(series.input, &series.key).into_iter();
        let excursions =
            excursions.map(|place| self.excursions[place].span().intersection(self.record.so_far()));
        for (class, spans) in [("gap", &trace.gaps), ("excursion", &joined(excursions, period))] {
            for Window { start, end } in spans {
                let (left, width) = (100.0 * across(*start), 100.0 * (across(*end) - across(*start)));
                let width = width.max(0.2);
                parts +=
                    &format!(r#"<rect class="{class}" x="{left:.2}%" width="{width:.2}%" height="100%"/>"#);
            }
        }
        for (time, label) in self.time_ticks() {
            let x = 100.0 * across(time);
            parts += &format!(r#"<line x1="{x:.2}%" x2="{x:.2}%" y2="100%"/>"#);
            parts += &format!(r#"<text x="{x:.2}%" y="100%" dx="2" dy="14">{label}</text>"#);
        }
        let mut longest_label = 0;
        for value in scale.ticks.clone().map(|tick| tick as f64 * scale.step) {
            let (y, label) = (100.0 * scale.depth(value), exact(value));
            longest_label = longest_label.max(label.len());
            parts += &format!(r#"<line x2="100%" y1="{y:.1}%" y2="{y:.1}%"/>"#);
            parts += &format!(r#"<text class="value" x="-5" y="{y:.1}%" dy="4">{label}</text>"#);
        }
        for limit in limits {
            let y = 100.0 * scale.depth(limit);
            parts += &format!(r#"<line class="limit" x2="100%" y1="{y:.1}%" y2="{y:.1}%"/>"#);
        }

        let (mut lines, mut dots) = (String::new(), String::new());
        for run in &trace.runs {
            let path = if run.len() == 1 { &mut dots } else { &mut lines };
            for (nth, (time, value)) in run.iter().enumerate() {
                let (x, y) = ((WIDTH * across(*time)) as i64, (HEIGHT * scale.depth(*value)).round() as i64);
                *path += &format!("{}{x},{y}", if nth == 0 { 'M' } else { ' ' });
            }
            // A path that only moves is not drawn.
            *path += "h0";
        }
        let class = if longest_label > 5 { "chart long-values" } else { "chart" };
        let name = escaped(&format!("Chart of {} for {}", self.title_of(series.input), series.key.path()));
        format!(
            r#"<div class="{class}"><svg role="img" aria-label="{name}" width="100%" height="100%">{parts}<svg viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio="none"><path d="{lines}"/><path class="dots" d="{dots}"/></svg></svg></div>"#
        )
    }

    /// So few that their labels fit on a phone.
    fn time_ticks(&self) -> Vec<(Timestamp, String)> {
        let period = &self.record.period;
        let days = period.days();
        match period.every {
            Every::Day => {
                let tick = |hour| {
                    let time = period.zone.to_timestamp(period.first_day.at(hour, 0, 0, 0)).ok()?;
                    Some((time.into(), format!("{hour:02}:00")))
                };
                (0..24).step_by(4).filter_map(tick).collect()
            }
            Every::Week => days.map(|(date, day)| (day.start, date.strftime("%a").to_string())).collect(),
            Every::Month => days.step_by(3).map(|(date, day)| (day.start, date.day().to_string())).collect(),
        }
    }
}
