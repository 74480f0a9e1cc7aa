//! `swale acknowledge`, `swale silence` and `swale override`, which go through a console.

use std::io::{Write, stdout};

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use swale_crds::Duration;
use swale_events::Timestamp;

use crate::Misuse;
use crate::print::{printable, remark};
use crate::tail::{ConsoleAddress, source};

#[derive(clap::Args)]
pub(crate) struct Acknowledge {
    /// An alert's ID, or a rule such as Threshold/frost for all of its alerts. With nothing named, it lists what is firing
    #[arg(value_name = "ID|KIND/NAME")]
    alerts: Option<String>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    console: ConsoleAddress,
}

#[derive(clap::Args)]
pub(crate) struct Silence {
    /// A rule such as Threshold/frost, or another source of alerts. With nothing named, it lists the silences
    #[arg(value_name = "KIND/NAME", value_parser = source)]
    rule: Option<String>,
    #[command(flatten)]
    place: Place,
    /// When it is to begin, such as 2026-06-01T08:00 by this machine's clock. By default it begins now
    #[arg(long, value_name = "TIME", value_parser = local_time)]
    at: Option<Timestamp>,
    /// For how long, up to 720h. 0s ends the silence of the same rule, group and node
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<Duration>,
    #[command(flatten)]
    console: ConsoleAddress,
}

#[derive(clap::Args)]
pub(crate) struct Override {
    /// The group that the device belongs to
    group: String,
    /// The device, as its Actuator names it
    device: String,
    /// What it should do: one of its Actuator's commands, in any letter case
    command: String,
    /// Until automation resumes: up to 24h. 0s ends an override. By default 1h, or the Actuator's maxOn if that is shorter and limits the command
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<Duration>,
    #[command(flatten)]
    console: ConsoleAddress,
}

#[derive(clap::Args)]
struct Place {
    /// Only this group's alerts
    #[arg(long)]
    group: Option<String>,
    /// Only this node's alerts
    #[arg(long)]
    node: Option<String>,
}

impl Place {
    /// None if nothing at all is named.
    fn request(&self, id: Option<String>, source: Option<String>) -> Option<Value> {
        let is_named = [&id, &source, &self.group, &self.node].iter().any(|name| name.is_some());
        is_named.then(|| json!({"id": id, "source": source, "nodeGroupId": self.group, "nodeId": self.node}))
    }
}

fn local_time(text: &str) -> Result<Timestamp, String> {
    let by_this_clock = || TimeZone::system().to_timestamp(text.parse().ok()?).ok().map(Timestamp::from);
    let time = text.parse().ok().or_else(by_this_clock);
    time.ok_or("write it like 2026-06-01T08:00 or 2026-06-01T08:00+02:00".into())
}

pub(crate) fn time(millis: &Value) -> Timestamp {
    Timestamp(millis.as_i64().unwrap_or_default() / 1_000 * 1_000)
}

/// A line for each of `items`.
pub(crate) fn print(items: &Value, line: impl Fn(&Value) -> String, otherwise: &str) -> anyhow::Result<()> {
    let items = items.as_array().map_or(&[][..], Vec::as_slice);
    if items.is_empty() {
        remark(otherwise.into());
    }
    Ok(items.iter().try_for_each(|item| writeln!(stdout(), "{}", printable(&line(item))))?)
}

impl Acknowledge {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (source, id) = self
            .alerts
            .map(|name| if name.contains('/') { (Some(name), None) } else { (None, Some(name)) })
            .unwrap_or_default();
        let Some(request) = self.place.request(id, source) else {
            let line = |alert: &Value| {
                let [id, source, message] =
                    ["id", "source", "message"].map(|field| alert[field].as_str().unwrap_or_default());
                let by = alert["acknowledgedBy"].as_str().map(|by| format!(" (acknowledged by {by})"));
                format!("{id}  {}  {source}  {message}{}", time(&alert["since"]), by.unwrap_or_default())
            };
            return print(
                &self.console.ask("alerts?limit=1000", None)?["firing"],
                line,
                "Nothing is firing.",
            );
        };
        let answer = self.console.ask("acknowledgements", Some(&request))?;
        remark(match answer["acknowledgements"].as_array().map_or(0, Vec::len) {
            1 => "Acknowledged 1 alert.".into(),
            count => format!("Acknowledged {count} alerts."),
        });
        Ok(())
    }
}

impl Silence {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let line = |silence: &Value| {
            let parts = [("", "source"), ("group ", "nodeGroupId"), ("node ", "nodeId")];
            let parts =
                parts.iter().filter_map(|(word, field)| Some(format!("{word}{}", silence[field].as_str()?)));
            let from = silence.get("from").map(|from| format!(" from {}", time(from)));
            format!(
                "{} is silenced{} until {}, by {}",
                Vec::from_iter(parts).join(", "),
                from.unwrap_or_default(),
                time(&silence["until"]),
                silence["by"].as_str().unwrap_or_default()
            )
        };
        match (self.place.request(None, self.rule), self.length) {
            (None, None) if self.at.is_none() => {
                let answer = self.console.ask("silences", None)?;
                let all = ["silences", "planned"].into_iter().filter_map(|list| answer[list].as_array());
                print(&all.flatten().cloned().collect(), line, "Nothing is silenced.")
            }
            (None, _) => Err(Misuse("name a rule, a --group or a --node to silence".into()).into()),
            (Some(mut request), length) => {
                request["for"] = json!(length);
                if let Some(at) = self.at {
                    request["from"] = json!(at);
                }
                let silence = self.console.ask("silences", Some(&request))?;
                remark(if length == Some(Duration::ZERO) {
                    "The silence has ended.".into()
                } else {
                    line(&silence) + "."
                });
                Ok(())
            }
        }
    }
}

impl Override {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Self { group, device, command, length, console } = self;
        if group.is_empty() || device.is_empty() {
            return Err(Misuse("name a group and a device".into()).into());
        }
        let sent = console.request(|client| client.put_override(&group, &device, &command, length))?;
        if sent["actuator"].is_null() {
            remark(format!("warning: no Actuator drives the {device} of {group}; check both names"));
        }
        remark(if length == Some(Duration::ZERO) {
            "The override has ended.".into()
        } else {
            let command = sent["command"].as_str().unwrap_or_default();
            format!(
                "The {device} of {group} is told {command}. Automation resumes at {}.",
                time(&sent["expiresAt"])
            )
        });
        Ok(())
    }
}
