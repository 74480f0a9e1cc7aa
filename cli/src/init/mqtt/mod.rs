//! `swale init --mqtt`: manifests and subscriptions for the devices that describe themselves on a broker.
//!
//! Each kind of discovery gives `Device`s. The `Survey` names their nodes, quantities and relays, around what the
//! site has. All text from the network is written through `yaml`.

mod device;
mod existing;
mod home_assistant;
mod listen;
mod manifests;
mod meaning;
mod proposal;
mod subscriptions;
mod survey;
mod tasmota;
mod template;
mod yaml;
mod zigbee2mqtt;

use std::fs;
use std::io::{Write, stdout};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::{Value, json};
use swale_mqtt::Broker;

use self::existing::Existing;
use self::listen::Heard;
use self::proposal::Wishes;
use self::survey::Survey;
use crate::Misuse;
use crate::print::remark;
use crate::site_folder::SiteFolder;

/// Of a list in the summary.
const MAX_LISTED: usize = 40;
const MAX_EXAMPLES: usize = 4;

#[derive(clap::Args)]
#[command(next_help_heading = "Finding devices on MQTT")]
pub(super) struct MqttFlags {
    /// Listen to a broker, such as mqtt://hub.local, and print manifests for its devices. With no URL, listen to the broker of this machine's site, and add them to the site
    #[arg(long, value_name = "URL", num_args = 0..=1, conflicts_with_all = [
        "files", "columns", "time_column", "node_column", "time_format", "decimal", "node", "node_from_path",
        "encoding", "sheet", "format", "keep_far_dates",
    ])]
    pub(super) mqtt: Option<Option<String>>,
    /// How long to listen. Devices that describe themselves are found at once
    #[arg(long = "for", value_name = "DURATION", default_value = "5s", conflicts_with = "files")]
    length: swale_crds::Duration,
    /// The name with which to log in to the broker
    #[arg(long, value_name = "NAME", conflicts_with = "files")]
    username: Option<String>,
    /// A file that holds the password of --username
    #[arg(long, value_name = "FILE", requires = "username")]
    password_file: Option<PathBuf>,
    /// The certificate of the authority that an mqtts:// broker's is from [default: the system's authorities]
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    ca_file: Option<PathBuf>,
    /// Print nothing, and write manifests/ and gateway.yaml into this new folder
    #[arg(long, value_name = "DIR", conflicts_with = "files")]
    into: Option<PathBuf>,
    /// With --into: write the subscriptions as the Helm chart's values.yaml, in place of gateway.yaml
    #[arg(long, requires = "into")]
    chart: bool,
    /// Switch the frost alarm on. Without this, it is written as a comment
    #[arg(long, conflicts_with = "files")]
    frost_alarm: bool,
    /// Switch the frost alarm on, and have it drive this relay as a heater. A run without this flag lists the relays. May be repeated
    #[arg(long, value_name = "RELAY", conflicts_with = "files")]
    heater: Vec<String>,
}

impl MqttFlags {
    /// `zone` is the one in which days end.
    pub(super) fn run(&self, group: Option<&str>, zone: &str) -> anyhow::Result<()> {
        if group.is_some_and(|group| group != device::node_id(group)) {
            bail!(Misuse("--group: give a name of up to 60 bytes, with no / and no *".into()));
        }
        let has_frost_alarm = self.frost_alarm || !self.heater.is_empty();
        let wishes = Wishes { zone, has_frost_alarm, heaters: &self.heater };
        let Some(Some(url)) = &self.mqtt else { return self.add_to_site(group, &wishes) };
        if let Some(folder) = &self.into
            && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
        {
            bail!(Misuse(format!("--into: {} has files already; name a new folder", folder.display())));
        }
        let url = if url.contains("://") { url.clone() } else { format!("mqtt://{url}") };
        let absolute = |file: &Option<PathBuf>| file.as_ref().map(path::absolute).transpose();
        let broker = json!({
            "url": url,
            "username": self.username,
            "passwordFile": serde_json::to_value(absolute(&self.password_file)?)?,
            "caFile": serde_json::to_value(absolute(&self.ca_file)?)?,
        });
        let existing = Existing::default();
        let survey = self.survey(&serde_json::from_value(broker.clone())?, &existing, group)?;
        if survey.nodes.is_empty() {
            bail!(
                "no device reports a value that Swale can use; docs/guides/finding-sensors.md says how to add one by hand"
            );
        }
        let files = proposal::files(&survey, &existing, &wishes)?;
        match &self.into {
            Some(folder) => self.write_into(folder, &files, &survey, &broker),
            None => {
                let mut text = String::from_iter(files.into_iter().map(|(_, text)| text));
                text +=
                    &yaml::prose("The gateway's configuration, which --into writes as a file of its own.");
                text.extend(subscriptions::as_gateway_config(&survey, &broker).lines().map(yaml::prose));
                stdout().write_all(text.as_bytes())?;
                remark("The gateway needs the subscriptions at the end too. --into DIR writes all as files that are ready to run.".into());
                Ok(())
            }
        }
    }

    fn survey(&self, broker: &Broker, existing: &Existing, group: Option<&str>) -> anyhow::Result<Survey> {
        remark(format!("Listening for {}", self.length));
        let length = Duration::from_millis(self.length.millis().unsigned_abs());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let heard = runtime.block_on(listen::listen(broker, length))?;
        let survey = Survey::of(&heard, existing, group);
        summarize(&survey, &heard);
        if survey.described.is_empty() && survey.left_out.is_empty() {
            bail!(
                "no device has described itself; see that the devices use this broker, and that this login may read their topics"
            );
        }
        Ok(survey)
    }

    fn write_into(
        &self,
        folder: &Path,
        files: &[(String, String)],
        survey: &Survey,
        broker: &Value,
    ) -> anyhow::Result<()> {
        let manifests = folder.join("manifests");
        fs::create_dir_all(&manifests).with_context(|| manifests.display().to_string())?;
        let write =
            |file: &Path, text: &str| fs::write(file, text).with_context(|| file.display().to_string());
        files.iter().try_for_each(|(name, text)| write(&manifests.join(name), text))?;
        let settings = folder.join(if self.chart { "values.yaml" } else { "gateway.yaml" });
        let (manifests_at, settings_at) = (manifests.display(), settings.display());
        if self.chart {
            write(&settings, &subscriptions::as_chart_values(survey))?;
            remark(format!(
                "Next: give Helm `-f {settings_at}`, and then: kubectl -n swale apply -f {manifests_at}"
            ));
        } else {
            write(&settings, &subscriptions::as_gateway_config(survey, broker))?;
            remark(format!("Next: swale run {manifests_at} --gateway-config {settings_at}"));
        }
        Ok(())
    }

    fn add_to_site(&self, group: Option<&str>, wishes: &Wishes<'_>) -> anyhow::Result<()> {
        if self.into.is_some() || self.username.is_some() || self.ca_file.is_some() {
            bail!(Misuse(
                "--into, --username and --ca-file go with a URL, as in --mqtt mqtt://hub.local".into()
            ));
        }
        let site = SiteFolder::needed("give --mqtt a URL")?;
        let Some((broker, gateway)) = site.broker()?.zip(site.gateway_config()) else {
            bail!(Misuse(
                "the site has no broker; run `sudo swale setup --mosquitto`, or `--mqtt URL` for your own"
                    .into()
            ));
        };
        let existing = Existing::read(&site.manifests(), &gateway)?;
        let survey = self.survey(&broker, &existing, group)?;
        let settings = subscriptions::added_to(&gateway, &survey)?;
        let files = proposal::files(&survey, &existing, wishes)?;
        for (nth, (name, text)) in files.iter().enumerate() {
            let file = site.manifests().join(name);
            site.write(&file, text)?;
            let state = if text.contains("\n# kind: ") { ", commented out" } else { "" };
            if nth < MAX_LISTED {
                remark(format!("Wrote {}{state}", file.display()));
            }
        }
        if let Some(settings) = settings {
            site.write(&gateway, &settings)?;
            remark(format!("Added the subscriptions to {}", gateway.display()));
            site.restart()?;
        } else if files.is_empty() {
            remark("Nothing new was found.".into());
        }
        if !wishes.has_frost_alarm && !existing.has("Threshold", manifests::FROST) {
            remark("For a frost alarm, run this again with --frost-alarm. For a heater too, with --heater RELAY.".into());
        }
        for (name, (_, relay)) in survey.relays.iter().filter(|(name, _)| wishes.heaters.contains(name)) {
            remark(format!(
                "{name} is on while Threshold/frost fires for any sensor of its group, so leave out those outdoors."
            ));
            relay.advice.lines().for_each(|line| remark(line.into()));
        }
        Ok(())
    }
}

fn summarize(survey: &Survey, heard: &Heard) {
    let nodes = survey.nodes.iter().map(|((_, id), node)| {
        format!("{id}: {}", Vec::from_iter(node.quantities.iter().map(String::as_str)).join(", "))
    });
    list("Sensors", nodes);
    let relays = survey
        .relays
        .iter()
        .map(|(name, (_, relay))| format!("{name}{}", if relay.has_timer { "" } else { ": takes no timer" }));
    list("Relays", relays);
    list("Left out", survey.left_out.iter().map(|(cause, all)| format!("{}: {cause}", examples(all.iter()))));
    if !survey.known.is_empty() {
        remark(format!(
            "Left as they are, since a subscription takes them: {}",
            examples(survey.known.iter())
        ));
    }
    if survey.described.is_empty() && !heard.other_topics.is_empty() {
        remark(format!("Heard, with no description: {}", examples(heard.other_topics.iter())));
    }
    zigbee2mqtt::warnings(heard).into_iter().for_each(|warning| remark(format!("warning: {warning}")));
    if heard.is_cut_short {
        remark("warning: the broker has too many descriptions, so some were passed over".into());
    }
}

fn list(title: &str, lines: impl ExactSizeIterator<Item = String>) {
    let count = lines.len();
    if count > 0 {
        remark(format!("{title}:"));
    }
    lines.take(MAX_LISTED).for_each(|line| remark(format!("  {line}")));
    if count > MAX_LISTED {
        remark(format!("  and {} more", count - MAX_LISTED));
    }
}

fn examples<'a>(all: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = all.len().saturating_sub(MAX_EXAMPLES);
    let first = Vec::from_iter(all.take(MAX_EXAMPLES).map(String::as_str)).join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}
