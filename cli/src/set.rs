//! `swale set`, which goes through a console.

use serde_json::Value;
use swale_crds::Duration;
use swale_events::ScheduleChange;

use crate::Misuse;
use crate::print::{printable, remark};
use crate::respond::{print, time};
use crate::tail::ConsoleAddress;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Such as Schedule/heating. With nothing named, it lists each Schedule's values
    #[arg(value_name = "SCHEDULE/NAME", value_parser = schedule_name)]
    schedule: Option<String>,
    /// The new value, within the Schedule's range
    #[arg(allow_negative_numbers = true, value_parser = finite)]
    value: Option<f64>,
    /// Whose value to change. Needed if the Schedule has several groups
    #[arg(long, requires = "schedule", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Until the Schedule's own value is back: up to 720h. 0s ends a change, and needs no value
    #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
    length: Duration,
    #[command(flatten)]
    console: ConsoleAddress,
}

fn schedule_name(text: &str) -> Result<String, String> {
    let name = text.strip_prefix("Schedule/").filter(|name| !name.is_empty());
    name.map(String::from).ok_or("name a Schedule, like Schedule/heating".into())
}

fn finite(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("give a number, like 16 or 0.5".into())
}

/// `Schedule/heating in house-1`.
fn subject(row: &Value) -> String {
    let [schedule, group] = ["schedule", "nodeGroupId"].map(|field| row[field].as_str().unwrap_or_default());
    if group == ScheduleChange::NO_GROUP { schedule.into() } else { format!("{schedule} in {group}") }
}

fn line(row: &Value) -> String {
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    let mut line = format!("{} is {}", subject(row), number(&row["value"]));
    if let Some(by) = row["change"]["by"].as_str() {
        line += &format!(", set by {by} until {}", time(&row["change"]["until"]));
    }
    if row["next"].is_object() {
        line += &format!("; {} at {}", number(&row["next"]["value"]), time(&row["next"]["reachedAt"]));
    }
    line
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Self { schedule, value, group, length, console } = self;
        let Some(name) = schedule else {
            return print(&console.ask("schedules", None)?["schedules"], line, "There is no Schedule.");
        };
        let is_end = length == Duration::ZERO;
        let Some(value) = value.or(is_end.then_some(0.0)) else {
            return Err(Misuse("give a value, or --for 0s to end a change".into()).into());
        };
        let group = group.as_deref().unwrap_or(ScheduleChange::NO_GROUP);
        let change =
            console.request(|client| client.put_schedule(&name, group, value, &length.to_string()))?;
        let subject = printable(&subject(&change));
        remark(if is_end {
            format!("{subject} has its own value again.")
        } else {
            format!("{subject} is {value} until {}.", time(&change["until"]))
        });
        Ok(())
    }
}
