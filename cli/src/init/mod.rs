//! `swale init`: first manifests for a file of readings, or for the devices on an MQTT broker.

mod error_values;
mod meaning;
mod mqtt;
mod profile;
mod quantities;

use std::io::{self, Write, stdout};
use std::path::PathBuf;

use anyhow::bail;
use jiff::tz::TimeZone;
use serde_json::json;
use swale_crds::API_VERSION;

use self::meaning::Meaning;
use self::mqtt::MqttFlags;
use self::quantities::{Quantity, Values};
use crate::files::FileFlags;
use crate::print::{remark, steers_a_terminal};
use crate::{Misuse, summary};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file of readings; `-` is standard input
    #[arg(required_unless_present = "mqtt", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reading: FileFlags,
    #[command(flatten)]
    devices: MqttFlags,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let zone = self.reading.timezone.as_ref().map(|zone| zone_name(&zone.0)).transpose()?;
        if self.devices.mqtt.is_some() {
            let zone = zone.or_else(|| TimeZone::system().iana_name().map(String::from));
            return self.devices.run(self.reading.group.as_deref(), zone.as_deref().unwrap_or("UTC"));
        }
        let zone = zone.unwrap_or_else(|| "UTC".into());
        let recording = self.reading.read(&self.files)?;
        recording.check_times()?;
        let quantities = quantities::of(&recording.columns, &profile::of(&recording)?);
        let taken: Vec<_> = quantities.iter().filter(|one| one.is_taken()).collect();
        summary::of_files(&recording, &format!("found {} quantities", taken.len()));
        if taken.is_empty() {
            bail!(Misuse("no column holds measured numbers, or on and off; check the header, or name the columns with --columns".into()));
        }
        if recording.columns.is_cut_short {
            remark(
                "warning: an Ingestion has no room for the further columns; pick some with --columns".into(),
            );
        }

        let mut out = stdout().lock();
        start(
            &mut out,
            "Says which columns to take, and in which units. Change a unit, and its readings are converted.",
            "Ingestion",
            "site",
        )?;
        writeln!(out, "spec:\n  quantities:")?;
        quantities.iter().try_for_each(|quantity| write_quantity(&mut out, quantity))?;
        start(
            &mut out,
            "Gives each quantity a stream of its own, for the resources below to read.",
            "Splitter",
            "site",
        )?;
        writeln!(out, "spec:\n  quantities: {}", json!(Vec::from_iter(taken.iter().map(|one| &one.name))))?;
        for quantity in taken {
            for (statistic, word) in quantity.statistics() {
                let (name, resource) = (
                    &quantity.name,
                    format!(
                        "{}-{}",
                        quantity.name.replace('_', "-"),
                        statistic.trim_start_matches("Circular").to_lowercase()
                    ),
                );
                start(
                    &mut out,
                    &format!("Each day's {word} {name}, for each node."),
                    "WindowedStatistic",
                    &resource,
                )?;
                writeln!(
                    out,
                    "spec: {{quantity: {}, statistic: {statistic}, window: {{days: 1, timeZone: {zone}}}}}",
                    json!(name)
                )?;
            }
        }
        if self.reading.timezone.is_none() {
            remark("Days end at midnight in UTC, which is also the zone of times that name none; --timezone changes both.".into());
        }
        remark("Save this as site.yaml. Then, with the same flags: swale run site.yaml --input FILE --output wide".into());
        Ok(())
    }
}

/// A window of days needs a zone with a name. An offset of whole hours has one, with the opposite sign.
fn zone_name(zone: &TimeZone) -> Result<String, Misuse> {
    let seconds = zone.to_fixed_offset().ok().map(|offset| offset.seconds());
    let by_offset = seconds
        .filter(|seconds| seconds % 3_600 == 0)
        .map(|seconds| format!("Etc/GMT{:+}", -seconds / 3_600));
    let name = zone.iana_name().map(String::from).or(by_offset);
    name.ok_or_else(|| Misuse("--timezone: for days, name the zone, such as Asia/Kolkata".into()))
}

fn start(out: &mut impl Write, comment: &str, kind: &str, name: &str) -> io::Result<()> {
    writeln!(out, "---\n# {comment}\napiVersion: {API_VERSION}\nkind: {kind}\nmetadata: {{name: {name}}}")
}

fn write_quantity(out: &mut impl Write, quantity: &Quantity) -> io::Result<()> {
    let Quantity { name, alias, unit, values } = quantity;
    let mut lines = vec![format!("- name: {}", quoted(name))];
    lines.extend(alias.iter().map(|alias| format!("  aliases: [{}]", quoted(alias))));
    match (values, unit) {
        (Values::Numbers { meaning: Meaning::Label, .. }, _) => {
            lines.insert(0, "This column numbers the rows, or is an ID. To take it, uncomment it.".into());
            lines.iter_mut().for_each(|line| line.insert_str(0, "# "));
        }
        (Values::Numbers { .. }, Some(unit)) => lines.push(format!("  unit: {}", quoted(unit))),
        (Values::Numbers { .. }, None) => lines.push("  # unit: the file names none that Swale knows".into()),
        (Values::OnAndOff, _) => lines.push("  # true and on are 1; false and off are 0".into()),
        (Values::Words(words), _) => {
            let states: Vec<_> =
                words.iter().enumerate().map(|(nth, word)| format!("{}: {nth}", quoted(word))).collect();
            lines.push(format!("  states: {{{}}}", states.join(", ")));
            lines.insert(
                0,
                "This column holds words. To take it, uncomment it, and give each word its number.".into(),
            );
            lines.iter_mut().for_each(|line| line.insert_str(0, "# "));
        }
    }
    if let Values::Numbers { missing, .. } = values
        && !missing.is_empty()
        && quantity.is_taken()
    {
        let numbers = missing
            .iter()
            .map(|value| if value.abs() < 1e15 { value.to_string() } else { format!("{value:e}") });
        let list = Vec::from_iter(numbers).join(", ");
        lines.push(format!("  missingValues: [{list}]  # it looks like the logger's mark for no reading"));
    }
    lines.iter().try_for_each(|line| writeln!(out, "    {line}"))
}

/// A JSON string is YAML too, but YAML takes these characters for line breaks, or refuses them.
fn quoted(text: &str) -> String {
    let is_plain = |one: char| !steers_a_terminal(one) && !"\u{2028}\u{2029}\u{fffe}\u{ffff}".contains(one);
    let escape =
        |one: char| if is_plain(one) { one.to_string() } else { format!("\\u{:04x}", u32::from(one)) };
    json!(text).to_string().chars().map(escape).collect()
}
