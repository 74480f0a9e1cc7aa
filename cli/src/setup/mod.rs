//! `swale setup`: makes a site's folder, or changes what its flags name, and starts the site.

mod access;
mod alarms;
mod broker;
mod questions;

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::bail;

use self::access::AccessFlags;
pub(crate) use self::access::describe as describe_access;
use self::alarms::AlarmFlags;
use self::broker::BrokerFlags;
use crate::Misuse;
use crate::site_folder::{AtPath, Readers, SETTINGS_FILE, SiteFolder, present_user};

#[derive(clap::Args, Default, PartialEq)]
pub(crate) struct Arguments {
    /// Write the folder, and leave the start to the next boot
    #[arg(long)]
    no_start: bool,
    #[command(flatten, next_help_heading = "Alarms")]
    alarms: AlarmFlags,
    #[command(flatten, next_help_heading = "MQTT")]
    broker: BrokerFlags,
    #[command(flatten, next_help_heading = "Addresses")]
    access: AccessFlags,
}

/// What setup is to write. All of it is gathered and checked first, so that a bad flag changes nothing.
#[derive(Default)]
struct Changes {
    folders: Vec<(Readers, PathBuf)>,
    files: Vec<(Readers, PathBuf, String)>,
    removals: Vec<PathBuf>,
}

impl Changes {
    fn write(&mut self, readers: Readers, file: PathBuf, text: String) {
        self.folders.extend(file.parent().map(|folder| (readers, folder.into())));
        self.files.push((readers, file, text));
    }

    /// Says whether anything has changed.
    fn apply(self, site: &SiteFolder) -> anyhow::Result<bool> {
        let mut has_changed = false;
        for (readers, folder) in self.folders {
            site.make_folder(readers, &folder)?;
        }
        for file in self.removals.iter().filter(|file| file.exists()) {
            fs::remove_file(file).at(file)?;
            has_changed = true;
        }
        for (readers, file, text) in self.files {
            has_changed |= site.write_for(readers, &file, &text)?;
        }
        Ok(has_changed)
    }
}

impl Arguments {
    pub(crate) fn run(mut self) -> anyhow::Result<()> {
        swale_service::log_warnings();
        let mut site = SiteFolder::open()?;
        site.account()?;
        if site.is_packaged() && present_user() != Some(0) {
            bail!(Misuse("only root can set up the site; run `sudo swale setup`".into()));
        }
        let settings_file = site.path().join(SETTINGS_FILE);
        let is_new = !settings_file.exists() && !site.has_data()?;
        if self == Self::default() && questions::can_ask() {
            questions::ask(&site, is_new, &mut self)?;
        }

        let mut changes = Changes::default();
        changes.folders.push((Readers::Everyone, site.manifests()));
        changes.folders.push((Readers::Site, site.secrets()));
        site.settings.set_format();
        let folder = site.path().display().to_string();
        site.settings.set("SWALE_SITE", &folder);
        if !site.is_packaged() && site.setting("SWALE_SECRETS").is_none() {
            let secrets = site.secrets().display().to_string();
            site.settings.set("SWALE_SECRETS", &secrets);
        }
        self.access.prepare(&mut site, is_new, &mut changes)?;
        self.broker.prepare(&mut site, is_new, &mut changes)?;
        self.alarms.prepare(&site, &mut changes)?;
        // Last, so that a first setup that is cut off is still a first setup.
        changes.write(Readers::Everyone, settings_file, site.settings.text());
        let has_changed = changes.apply(&site)?;

        let is_starting = site.is_managed() && !self.no_start;
        if is_starting && has_changed {
            site.stop()?;
        }
        site.enable(is_starting)?;
        let state =
            if is_starting { "It is running, and starts at each boot.".into() } else { site.how_to_start() };
        writeln!(stdout(), "The site is in {folder}. {state}\n\n{}", describe_access(&site)?)?;

        let outcomes = [self.broker.test(&site, is_starting), self.alarms.test(&site)];
        let failures =
            Vec::from_iter(outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
        if !failures.is_empty() {
            bail!(failures.join("\n"));
        }
        if is_new && site.broker()?.is_some() {
            writeln!(
                stdout(),
                "Once your devices have the broker's login, `sudo swale init --mqtt` finds them."
            )?;
        }
        Ok(())
    }
}

/// A password comes from a question or from a file, and never from a flag, which every user of the machine can see.
fn password(typed: &Option<String>, file: &Option<PathBuf>) -> Result<Option<String>, Misuse> {
    Ok(typed.clone().or(file.as_deref().map(read).transpose()?))
}

fn read(file: &Path) -> Result<String, Misuse> {
    fs::read_to_string(file).map_err(|error| Misuse(format!("{}: {error}", file.display())))
}

/// As a scalar of YAML, which no text can break out of.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
