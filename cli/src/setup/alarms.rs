//! The Sinks by which a person hears of trouble, and the test alarm.

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::bail;
use itertools::Itertools;
use serde_json::json;
use swale_crds::Stage;
use swale_crds::sink::Destination;
use swale_events::{EventType, Timestamp};
use swale_runtime::SinkOptions;
use swale_standalone::{ManifestFiles, load_manifests};
use swale_stores::{Document, WriteOutcome};

use super::{Changes, password, quoted, read};
use crate::Misuse;
use crate::site_folder::{AtPath, Readers, SiteFolder};

const MAIL_SINK: &str = "\
# Mails the alerts of every rule, and tells you when a sensor falls silent. The mail server is the secret `smtp`.
apiVersion: swale.dev/v1alpha1
kind: Sink
metadata: {name: alarms}
spec:
  inputs: [{alerts: Warning}]
  email:
    to: []
    serverFrom: {name: smtp}
";
const RECIPIENTS: &str = "    to: [";
const HEARTBEAT_SINK: &str = "\
# Calls a watchdog while readings pass through the site. The watchdog tells you when the calls stop.
apiVersion: swale.dev/v1alpha1
kind: Sink
metadata: {name: heartbeat}
spec:
  heartbeat: {urlFrom: {name: heartbeat, key: url}, every: 1m}
";

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct AlarmFlags {
    /// Who gets the alarms, in place of those who do now. Give it again for each further address
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = address)]
    pub(super) email: Vec<String>,
    /// The mail server that sends them, such as smtp.example.org or smtp.example.org:465
    #[arg(long, value_name = "HOST[:PORT]", value_parser = server)]
    pub(super) smtp: Option<MailServer>,
    /// The user at the mail server
    #[arg(long, value_name = "USER", requires_all = ["smtp", "smtp_password_file"])]
    pub(super) smtp_user: Option<String>,
    /// A file that holds that user's password
    #[arg(long, value_name = "FILE", requires = "smtp_user")]
    smtp_password_file: Option<PathBuf>,
    /// How the connection is encrypted; by default starttls, and on port 465 implicit
    #[arg(long, value_name = "MODE", requires = "smtp", value_parser = ["starttls", "implicit", "none"])]
    pub(super) smtp_tls: Option<String>,
    /// The authority, in PEM, of a mail server whose certificate no public one has signed
    #[arg(long, value_name = "FILE", requires = "smtp")]
    smtp_ca_file: Option<PathBuf>,
    /// The sender; by default the user, if that is an address
    #[arg(long, value_name = "ADDRESS", requires = "smtp", value_parser = address)]
    pub(super) email_from: Option<String>,
    /// Send a test alarm through each e-mail Sink, as --email and --smtp do too
    #[arg(long)]
    test_alarm: bool,
    /// A watchdog to call each minute while readings come, which tells you when the site is down
    #[arg(long, value_name = "URL", value_parser = crate::feed::url)]
    heartbeat: Option<String>,
    #[arg(skip)]
    pub(super) typed_password: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct MailServer {
    host: String,
    port: Option<u16>,
}

pub(super) fn server(text: &str) -> Result<MailServer, &'static str> {
    let advice = "give the server's name, and a port if it isn't 587, like smtp.example.org:465";
    let (host, port) = match text.split_once(':') {
        Some((host, port)) => (host, Some(port.parse().map_err(|_| advice)?)),
        None => (text, None),
    };
    let is_name =
        !host.is_empty() && host.chars().all(|one| one.is_ascii_alphanumeric() || ".-_".contains(one));
    is_name.then(|| MailServer { host: host.into(), port }).ok_or(advice)
}

pub(super) fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let has_parts = text.split('@').map(str::is_empty).eq([false, false]);
    let is_plain = !text.contains(|one: char| one.is_whitespace() || "<>\",".contains(one));
    (has_parts && is_plain).then(|| text.into()).ok_or("give an e-mail address, like grower@example.org")
}

impl AlarmFlags {
    pub(super) fn prepare(&self, site: &SiteFolder, changes: &mut Changes) -> anyhow::Result<()> {
        let secret = site.secrets().join("smtp");
        if let Some(server) = &self.smtp {
            self.prepare_secret(server, &secret, changes)?;
        }
        if !self.email.is_empty() {
            if self.smtp.is_none() && !secret.join("host").exists() {
                bail!(Misuse("--email needs a mail server; give --smtp too".into()));
            }
            let file = site.manifests().join("alarms.yaml");
            let text = self.mail_sink(&file)?;
            check_manifest(site, &file, &text)?;
            changes.write(Readers::Everyone, file, text);
        }
        if let Some(url) = &self.heartbeat {
            changes.write(Readers::Site, site.secrets().join("heartbeat/url"), url.clone());
            let file = site.manifests().join("heartbeat.yaml");
            if !file.exists() {
                check_manifest(site, &file, HEARTBEAT_SINK)?;
                changes.write(Readers::Everyone, file, HEARTBEAT_SINK.into());
            }
        }
        Ok(())
    }

    fn prepare_secret(
        &self,
        server: &MailServer,
        folder: &Path,
        changes: &mut Changes,
    ) -> anyhow::Result<()> {
        let keys = [
            ("host", Some(server.host.clone())),
            ("port", server.port.map(|port| port.to_string())),
            ("tls", self.smtp_tls.clone()),
            ("username", self.smtp_user.clone()),
            ("password", password(&self.typed_password, &self.smtp_password_file)?),
            ("from", self.email_from.clone()),
        ];
        // The former server's login must not go to this one.
        for (key, value) in keys {
            match value {
                Some(value) => changes.write(Readers::Site, folder.join(key), value),
                None => changes.removals.push(folder.join(key)),
            }
        }
        if let Some(file) = &self.smtp_ca_file {
            changes.write(Readers::Site, folder.join("ca.crt"), read(file)?);
        }
        Ok(())
    }

    /// Only the recipients change, so that a person's edits stay.
    fn mail_sink(&self, file: &Path) -> anyhow::Result<String> {
        let present = if file.exists() { fs::read_to_string(file).at(file)? } else { MAIL_SINK.into() };
        let is_list = |line: &&str| line.starts_with(RECIPIENTS) && line.ends_with(']');
        if present.lines().filter(is_list).count() != 1 {
            bail!(Misuse(format!("{} has been edited; change its recipients there", file.display())));
        }
        let list = format!("{RECIPIENTS}{}]", self.email.iter().map(|address| quoted(address)).join(", "));
        Ok(present.lines().flat_map(|line| [if is_list(&line) { &list } else { line }, "\n"]).collect())
    }

    pub(super) fn test(&self, site: &SiteFolder) -> anyhow::Result<()> {
        if !self.test_alarm && self.email.is_empty() && self.smtp.is_none() {
            if manifests(site)?.is_empty() {
                writeln!(
                    stdout(),
                    "Alarms reach nobody yet. `sudo swale setup --email ADDRESS --smtp HOST` has them mailed."
                )?;
            }
            return Ok(());
        }
        let files = manifests(site)?;
        let stages = if files.is_empty() {
            Vec::new()
        } else {
            load_manifests(&ManifestFiles::find(&files, false)?, "")?
        };
        let outcomes = Vec::from_iter(stages.iter().filter_map(|stage| send_test_alarm(site, stage)));
        if outcomes.is_empty() {
            bail!(Misuse("no Sink sends e-mail, so there is nothing to test; give --email".into()));
        }
        let (sent, failures): (Vec<_>, Vec<_>) = outcomes.into_iter().partition_result();
        for recipients in sent {
            writeln!(
                stdout(),
                "The mail server has taken a test alarm for {recipients}. See that it arrives, and not as spam."
            )?;
        }
        if !failures.is_empty() {
            bail!(
                "{}\nthe settings are saved; mend them with `sudo swale setup`, or try again with --test-alarm",
                failures.join("\n")
            );
        }
        Ok(())
    }
}

fn manifests(site: &SiteFolder) -> anyhow::Result<Vec<PathBuf>> {
    let folder = Vec::from_iter(Some(site.manifests()).filter(|folder| folder.exists()));
    Ok(ManifestFiles::find(&folder, false)?.into_files())
}

/// One bad manifest would hold back every later edit of the site.
fn check_manifest(site: &SiteFolder, file: &Path, text: &str) -> anyhow::Result<()> {
    let draft = tempfile::Builder::new().suffix(".yaml").tempfile()?;
    fs::write(&draft, text)?;
    let mut files = manifests(site)?;
    files.retain(|other| other != file);
    files.push(draft.path().into());
    if let Err(invalid) = load_manifests(&ManifestFiles::find(&files, false)?, "") {
        let cause =
            invalid.to_string().replace(&draft.path().display().to_string(), &file.display().to_string());
        bail!(Misuse(format!("{cause}\nnothing was changed")));
    }
    Ok(())
}

/// Goes the way of a real alarm from the Sink on. Gives the recipients, or what went wrong. None if `stage` sends no e-mail.
fn send_test_alarm(site: &SiteFolder, stage: &Stage) -> Option<Result<String, String>> {
    let sink = stage.parameters.sink()?;
    let Destination::Email { to, .. } = &sink.destination else { return None };
    let alert = json!({
        "id": "test", "source": "swale setup", "severity": "Warning", "state": "Occurred", "timestamp": Timestamp::now().0,
        "message": "This is a test alarm from Swale. Nothing is wrong.",
    });
    let send = || {
        let document = Document::new(EventType::Alert, alert.to_string().as_bytes())?;
        let open = SinkOptions { secrets: site.secrets(), mqtt_broker: None }.into_opener();
        let outcomes = open(sink, &stage.id.name).and_then(|mut store| store.write(&[document]));
        match outcomes.map_err(|outage| outage.message)?.pop() {
            Some(WriteOutcome::Refused(cause) | WriteOutcome::PartlyWritten(cause)) => Err(cause),
            Some(WriteOutcome::Postponed(outage)) => Err(outage.message),
            Some(WriteOutcome::Written) | None => Ok(to.join(", ")),
        }
    };
    Some(send().map_err(|cause| format!("the test alarm of {} failed: {cause}{}", stage.id, cure(&cause))))
}

/// What the usual failures of SMTP mean.
fn cure(cause: &str) -> &'static str {
    let cause = cause.to_lowercase();
    let cures: [(&[&str], _); 6] = [
        (
            &["(535)", "(534)"],
            "\nthe server refused the user or the password; many providers want an app password here",
        ),
        (&["(530)"], "\nthe server wants a login, or encryption"),
        (
            &["certificate"],
            "\ncheck the server's name and this machine's clock; for an authority of your own, give --smtp-ca-file",
        ),
        (
            &["starttls"],
            "\nthe server offers no encryption on this port; try port 465, or for one on your own network --smtp-tls none",
        ),
        (&["lookup", "resolve"], "\nno machine has that name, or this one has no network"),
        (
            &["connection refused", "timed out", "unreachable", "temporarily unavailable"],
            "\nno mail server answers there; check its name and its port, which is usually 587 or 465",
        ),
    ];
    cures.iter().find(|(signs, _)| signs.iter().any(|sign| cause.contains(sign))).map_or("", |(_, cure)| cure)
}
