//! `swale run` with no path: this machine's site, whose settings stand for flags.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;

use anyhow::bail;
use clap::parser::ValueSource;
use clap::{Args, FromArgMatches};

use super::Arguments;
use crate::Misuse;
use crate::print::remark;
use crate::site_folder::{SETTINGS_FILE, SiteFolder, present_user};

/// The settings that are for the folder and its Mosquitto, and no flag of `swale run`.
const OTHER_SETTINGS: [&str; 2] = ["SWALE_SITE", "SWALE_MOSQUITTO"];

impl Arguments {
    /// The command line again, with the site's settings wherever no flag and no variable says otherwise.
    pub(super) fn of_site(self) -> anyhow::Result<Self> {
        let site = SiteFolder::needed("name a manifest or a folder of them")?;
        if self.simulate {
            bail!(Misuse(
                "--simulate would put made-up readings into this machine's site; name the manifests to try"
                    .into()
            ));
        }
        let command = Self::augment_args(clap::Command::new("swale run"));
        let mut words: Vec<OsString> = env::args_os().skip(1).collect();
        let given = command.clone().try_get_matches_from(&words)?;
        let mut unknown = Vec::from_iter(site.settings.all().map(|(name, _)| name));
        for flag in command.get_arguments() {
            let Some((variable, long)) = flag.get_env().and_then(|name| name.to_str()).zip(flag.get_long())
            else {
                continue;
            };
            unknown.retain(|name| *name != variable);
            let is_given = given
                .value_source(flag.get_id().as_str())
                .is_some_and(|source| source != ValueSource::DefaultValue);
            if let Some(value) = site.setting(variable).filter(|_| !is_given) {
                words.push(format!("--{long}={value}").into());
            }
        }
        let file = site.path().join(SETTINGS_FILE);
        for name in unknown {
            if name.starts_with("SWALE_") && !OTHER_SETTINGS.iter().any(|other| name.starts_with(other)) {
                remark(format!(
                    "warning: {}: {name} is no setting; `swale run --help` names them",
                    file.display()
                ));
            }
        }
        let matches = command.try_get_matches_from(words).map_err(|error| {
            let cause = error.to_string();
            Misuse(format!(
                "{}: {}",
                file.display(),
                cause.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ")
            ))
        })?;

        let mut arguments = Self::from_arg_matches(&matches)?;
        if arguments.data.data.is_none() {
            check_user(&site)?;
            arguments.data.data = Some(site.data());
        }
        if arguments.sink_options.mqtt_broker.is_none() {
            arguments.sink_options.mqtt_broker = site.broker()?;
        }
        Ok(arguments)
    }
}

/// Files that root made in the data folder would keep the unit from starting.
fn check_user(site: &SiteFolder) -> Result<(), Misuse> {
    if site.is_packaged() && !site.data().metadata().is_ok_and(|folder| Some(folder.uid()) == present_user())
    {
        return Err(Misuse("systemd runs this machine's site, so use `sudo systemctl start swale`; to try other manifests, name them".into()));
    }
    Ok(())
}
