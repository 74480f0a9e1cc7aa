//! The one folder that has a site's settings, manifests, tokens and secrets, by which commands find the site with no flags.
//! docs/guides/one-machine.md describes it.

mod files;
mod settings;
mod units;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Context;
use swale_mqtt::Broker;

pub(crate) use self::files::{Account, Readers, present_user};
pub(crate) use self::settings::Settings;
use crate::Misuse;
use crate::tail::read_token;

/// Where the package's units look.
const PACKAGED_FOLDER: &str = "/etc/swale";
const PACKAGED_DATA: &str = "/var/lib/swale";
pub(crate) const SETTINGS_FILE: &str = "site.env";
/// The name of the token by which the site logs in at its Mosquitto, and `swale feed` at the site.
pub(crate) const OWN_TOKEN: &str = "swale";

pub(crate) struct SiteFolder {
    path: PathBuf,
    pub(crate) settings: Settings,
}

impl SiteFolder {
    /// The folder of this machine's site, which may be empty or missing.
    pub(crate) fn open() -> anyhow::Result<Self> {
        let mut site = Self::unread()?;
        site.settings = Settings::read(&site.path.join(SETTINGS_FILE))?;
        Ok(site)
    }

    /// As [`Self::open`], without its settings, which may be damaged.
    pub(crate) fn unread() -> anyhow::Result<Self> {
        let named = env::var_os("SWALE_SITE").filter(|path| !path.is_empty());
        let path = std::path::absolute(named.unwrap_or_else(|| PACKAGED_FOLDER.into()))?;
        Ok(Self { path: path.components().collect(), settings: Settings::default() })
    }

    /// None if this machine has no site.
    pub(crate) fn find() -> anyhow::Result<Option<Self>> {
        // The agent's files share the folder, so that alone is no site.
        Ok(Some(Self::open()?).filter(|site| site.manifests().exists()))
    }

    /// `otherwise` says how the command does without a site.
    pub(crate) fn needed(otherwise: &str) -> anyhow::Result<Self> {
        let folder = Self::unread()?.path;
        let advice =
            format!("there is no site in {}; {otherwise}, or run `sudo swale setup`", folder.display());
        Ok(Self::find()?.ok_or(Misuse(advice))?)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the package's units run it. A site in any other folder is run by its owner.
    pub(crate) fn is_packaged(&self) -> bool {
        self.path == Path::new(PACKAGED_FOLDER)
    }

    pub(crate) fn manifests(&self) -> PathBuf {
        self.path.join("manifests")
    }

    pub(crate) fn data(&self) -> PathBuf {
        if self.is_packaged() { PACKAGED_DATA.into() } else { self.path.join("data") }
    }

    /// The data folder, or the advice for a user who may not read it.
    pub(crate) fn readable_data(&self) -> anyhow::Result<PathBuf> {
        entries(&self.data()).map(|_| self.data())
    }

    pub(crate) fn secrets(&self) -> PathBuf {
        self.setting("SWALE_SECRETS").map_or_else(|| self.path.join("secrets"), PathBuf::from)
    }

    pub(crate) fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)
    }

    pub(crate) fn gateway_config(&self) -> Option<PathBuf> {
        self.setting("SWALE_GATEWAY_CONFIG").map(PathBuf::from)
    }

    pub(crate) fn gateway_address(&self) -> SocketAddr {
        self.address("SWALE_LISTEN", 8080)
    }

    pub(crate) fn console_address(&self) -> SocketAddr {
        self.address("SWALE_CONSOLE_LISTEN", 8081)
    }

    fn address(&self, setting: &str, usual_port: u16) -> SocketAddr {
        let given = self.setting(setting).and_then(|address| address.parse().ok());
        given.unwrap_or((Ipv4Addr::LOCALHOST, usual_port).into())
    }

    pub(crate) fn gateway_url(&self) -> String {
        local_url(self.gateway_address())
    }

    pub(crate) fn console_url(&self) -> String {
        local_url(self.console_address())
    }

    /// The folder of the tokens with the most rights at the console.
    pub(crate) fn console_tokens(&self) -> Option<&Path> {
        self.setting("SWALE_COMMAND_TOKENS").or(self.setting("SWALE_READ_TOKENS")).map(Path::new)
    }

    pub(crate) fn console_token(&self) -> anyhow::Result<Option<String>> {
        self.console_tokens().map(token_in).transpose()
    }

    pub(crate) fn gateway_token(&self) -> anyhow::Result<Option<String>> {
        let Some(folder) = self.setting("SWALE_TOKENS").map(Path::new) else { return Ok(None) };
        let own = folder.join(OWN_TOKEN);
        token_in(if own.exists() { &own } else { folder }).map(Some)
    }

    /// The gateway's broker, with the site's own login.
    pub(crate) fn broker(&self) -> anyhow::Result<Option<Broker>> {
        let Some(file) = self.gateway_config() else { return Ok(None) };
        Ok(swale_standalone::read_settings(&file)?.broker().cloned())
    }

    /// Whether a site has ever run on the data folder.
    pub(crate) fn has_data(&self) -> anyhow::Result<bool> {
        Ok(!database_files(&self.data())?.is_empty())
    }
}

/// The database in a data folder, and SQLite's files beside it.
pub(crate) fn database_files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_database = |file: &PathBuf| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"swale.db"))
    };
    Ok(entries(folder)?.into_iter().filter(is_database).collect())
}

/// A folder that is missing has none.
pub(crate) fn entries(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listing => listing.and_then(|all| all.map(|entry| Ok(entry?.path())).collect()).at(folder),
    }
}

fn token_in(path: &Path) -> anyhow::Result<String> {
    Ok(read_token(path).at(path)?.trim().into())
}

/// How this machine reaches a server that listens at `address`.
fn local_url(mut address: SocketAddr) -> String {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    format!("http://{address}")
}

/// Names the file in an error, and the usual cure for a refusal.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> anyhow::Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> anyhow::Result<T> {
        match self {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                anyhow::bail!("{}: permission denied; run the command with sudo", path.display())
            }
            outcome => outcome.with_context(|| path.display().to_string()),
        }
    }
}
