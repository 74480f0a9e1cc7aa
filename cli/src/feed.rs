use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use swale_standalone::{ConsoleClient, Feed, FeedOutcome, FeedWatch, Nodes, Pace, Sending, Unused};

use crate::files::FileFlags;
use crate::print::{printable, remark};
use crate::site_folder::SiteFolder;
use crate::tail::read_token;
use crate::{Misuse, summary};

const CONSOLE_PORT: u16 = 8081;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file of readings; `-` is standard input. Several are merged by time
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The gateway, such as http://127.0.0.1:8080; by default that of this machine's site
    #[arg(long, env = "SWALE_GATEWAY", value_name = "URL", value_parser = url, hide_env_values = true)]
    to: Option<String>,
    /// A file that holds the gateway's bearer token
    #[arg(long, env = "SWALE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Send N times as fast as the readings were taken, instead of at full speed
    #[arg(long, value_name = "N", value_parser = speed)]
    speed: Option<f64>,
    /// Send the rows of one timestamp at each such interval, such as 10s
    #[arg(long, value_name = "DURATION", conflicts_with = "speed")]
    every: Option<swale_crds::Duration>,
    /// Leave the timestamps out, so that the readings count as taken when they arrive
    #[arg(long)]
    as_live: bool,
    /// Wait until every figure has settled, list what was not used, and fail if anything was
    #[arg(long)]
    wait: bool,
    /// The console that --wait asks; without it, the site's, or port 8081 of the gateway's host
    #[arg(long, env = "SWALE_CONSOLE_URL", value_name = "URL", value_parser = url, hide_env_values = true)]
    console: Option<String>,
    /// A file that holds one of the console's tokens
    #[arg(long, value_name = "FILE", requires = "wait")]
    console_token_file: Option<PathBuf>,
    #[command(flatten)]
    reading: FileFlags,
}

impl Arguments {
    pub(crate) fn run(mut self) -> anyhow::Result<()> {
        // The site's tokens go to the site, and to no other server.
        let (gateway, site) = match &self.to {
            Some(url) => (url.clone(), None),
            None => {
                SiteFolder::needed("name a gateway with --to").map(|site| (site.gateway_url(), Some(site)))?
            }
        };
        let token = match (token(self.token_file.clone())?, &site) {
            (None, Some(site)) => site.gateway_token()?,
            (given, _) => given,
        };
        // Such a feed uses the dates for nothing but the order.
        self.reading.keep_far_dates |= self.as_live && self.speed.is_none();
        let recording = self.reading.read(&self.files)?;
        let every = self.every.map(|step| Pace::Every(Duration::from_millis(step.millis() as u64)));
        let pace = every.or(self.speed.map(Pace::Speed)).unwrap_or(Pace::AtOnce);
        let watch = self.wait.then(|| self.watch_console(&gateway, site.as_ref())).transpose()?;
        let feed = Feed { gateway, token, pace, as_live: self.as_live };
        let bar = ProgressBar::new(recording.events as u64)
            .with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left")?);
        let (mut accepted, mut refused) = (0, 0);
        let mut has_paused = false;
        let sent = feed.send(&recording, |sending| match sending {
            Sending::Taken(receipt) => {
                bar.inc((receipt.accepted + receipt.refused) as u64);
                accepted += receipt.accepted;
                refused += receipt.refused;
                if let Some(error) = receipt.errors.first() {
                    bar.suspend(|| remark(format!("refused: {error}")));
                }
            }
            Sending::Paused(cause) => {
                if !std::mem::replace(&mut has_paused, true) {
                    bar.suspend(|| {
                        remark(format!("The gateway is busy, so the feed keeps to its pace: {cause}"))
                    });
                }
            }
        });
        bar.finish_and_clear();
        summary::of_files(&recording, &format!("the gateway took {accepted} rows"));
        let nodes = sent.context("stopped early")?;
        let outcome = watch.filter(|_| accepted > 0).map(|watch| wait(&watch, &nodes)).transpose()?;
        match &outcome {
            Some(outcome) => report(outcome),
            None if accepted > 0 => {
                remark("Whether the stages could use them isn't known; --wait finds out.".into())
            }
            None => {}
        }
        ensure!(refused == 0, "the gateway refused {refused} rows");
        ensure!(accepted > 0, "there was nothing to feed");
        if let Some(outcome) = outcome {
            ensure!(outcome.is_whole() && recording.skipped == 0, "not all of the feed is in the figures");
        }
        Ok(())
    }

    fn watch_console(&self, gateway: &str, site: Option<&SiteFolder>) -> anyhow::Result<FeedWatch> {
        let site = site.filter(|_| self.console.is_none());
        let url = self
            .console
            .clone()
            .or(site.map(SiteFolder::console_url))
            .unwrap_or_else(|| console_beside(gateway));
        let read =
            |file: &PathBuf| read_token(file).map_err(|error| Misuse(format!("{}: {error}", file.display())));
        let token = match (&self.console_token_file, site) {
            (None, Some(site)) => site.console_token()?,
            (file, _) => file.as_ref().map(read).transpose()?,
        };
        FeedWatch::start(ConsoleClient::new(&url, token.as_deref().map(str::trim)))
            .context("nothing was sent, as --wait needs a console; check --console and --console-token-file")
    }
}

fn console_beside(gateway: &str) -> String {
    let (scheme, rest) = gateway.split_once("://").unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    let has_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
    let host = authority.rsplit_once(':').filter(has_port).map_or(authority, |(host, _)| host);
    format!("{scheme}://{host}:{CONSOLE_PORT}")
}

fn wait(watch: &FeedWatch, nodes: &Nodes) -> anyhow::Result<FeedOutcome> {
    let spinner =
        ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {wide_msg}")?);
    let outcome = watch.wait(nodes, |awaited| {
        spinner.set_message(printable(&awaited));
        spinner.tick();
    });
    spinner.finish_and_clear();
    outcome.context("the readings are sent, but what became of them isn't known")
}

fn report(outcome: &FeedOutcome) {
    let FeedOutcome { unused, stopped, has_ingestion } = outcome;
    if !has_ingestion {
        remark("No Ingestion is running, so no reading was used.".into());
    } else if stopped.is_empty() {
        let all_used = if unused.is_empty() { ", and no stage has refused a reading" } else { "" };
        remark(format!("The figures have settled{all_used}."));
    }
    for (id, cause) in stopped {
        remark(format!("{id} has not read the feed: {cause}."));
    }
    if !unused.is_empty() {
        remark("Not used, at least:".into());
    }
    for (reason, Unused { count, sources, names, message }) in unused {
        let names = if names.is_empty() { String::new() } else { format!(" ({})", names.iter().join(", ")) };
        let message = message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        remark(format!("  {count} {reason}{names}, by {}{message}", sources.iter().join(", ")));
    }
}

pub(crate) fn token(file: Option<PathBuf>) -> Result<Option<String>, Misuse> {
    file.map(|file| fs::read_to_string(&file).map_err(|error| Misuse(format!("{}: {error}", file.display()))))
        .transpose()
}

pub(crate) fn url(text: &str) -> Result<String, &'static str> {
    let is_http = ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme));
    is_http.then(|| text.into()).ok_or("start it with http:// or https://")
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('x').parse().ok().filter(|speed| *speed > 0.0).ok_or("use a number above 0")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_console_is_looked_for_on_the_gateways_host() {
        let gateways = ["http://127.0.0.1:8080/v1/telemetry", "https://pi.example", "http://[::1]"];
        let consoles = ["http://127.0.0.1:8081", "https://pi.example:8081", "http://[::1]:8081"];
        assert_eq!(gateways.map(super::console_beside), consoles);
    }
}
