//! Where the site listens, and the tokens that let people and devices in.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Changes;
use crate::Misuse;
use crate::site_folder::{AtPath, OWN_TOKEN, Readers, SiteFolder};

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct AccessFlags {
    /// Where the site takes readings over HTTP; for a new site, 0.0.0.0:8080, or another port if that is taken
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Where the dashboard is; for a new site, 0.0.0.0:8081, or another port if that is taken
    #[arg(long, value_name = "ADDRESS")]
    console_listen: Option<SocketAddr>,
}

impl AccessFlags {
    /// A site that is there already keeps its addresses and its tokens, or its lack of them, unless a flag moves it.
    pub(super) fn prepare(
        &self,
        site: &mut SiteFolder,
        is_new: bool,
        changes: &mut Changes,
    ) -> anyhow::Result<()> {
        let gateway = choose(site, self.listen, is_new, site.gateway_address())?;
        let console = choose(site, self.console_listen, is_new, site.console_address())?;
        if let Some(address) = gateway {
            site.settings.set("SWALE_LISTEN", &address.to_string());
            ask_for_tokens(site, "SWALE_TOKENS", "devices", "sensors", changes)?;
        }
        if let Some(address) = console {
            site.settings.set("SWALE_CONSOLE_LISTEN", &address.to_string());
            if site.setting("SWALE_READ_TOKENS").is_none() {
                ask_for_tokens(site, "SWALE_READ_TOKENS", "people", "admin", changes)?;
                ask_for_tokens(site, "SWALE_COMMAND_TOKENS", "people", "admin", changes)?;
            }
        }
        Ok(())
    }
}

/// The address to move a server to, if any. `present` is where it is, or for a new site where it would be by default.
fn choose(
    site: &SiteFolder,
    given: Option<SocketAddr>,
    is_new: bool,
    present: SocketAddr,
) -> Result<Option<SocketAddr>, Misuse> {
    // Only the package's site is started here and now.
    let try_out = |address| if site.is_packaged() { TcpListener::bind(address).map(drop) } else { Ok(()) };
    if let Some(address) = given {
        if is_new || address.port() != present.port() {
            try_out(address).map_err(|error| {
                Misuse(format!("can't listen on {address}: {error}; nothing was changed"))
            })?;
        }
        return Ok(Some(address));
    }
    // Zigbee2MQTT's own pages are on port 8080 too.
    let mut choices =
        (0..10).map(|step| SocketAddr::from((Ipv4Addr::UNSPECIFIED, present.port() + 10 * step)));
    let usual = SocketAddr::from((Ipv4Addr::UNSPECIFIED, present.port()));
    Ok(is_new.then(|| choices.find(|address| try_out(*address).is_ok()).unwrap_or(usual)))
}

/// Has `setting` name a folder of tokens, unless it does so already. An empty folder gets the token `first`.
fn ask_for_tokens(
    site: &mut SiteFolder,
    setting: &str,
    folder: &str,
    first: &str,
    changes: &mut Changes,
) -> anyhow::Result<()> {
    if site.setting(setting).is_some() {
        return Ok(());
    }
    let folder = site.path().join("tokens").join(folder);
    site.settings.set(setting, &folder.display().to_string());
    if tokens(&folder)?.is_empty() {
        add_token(folder.join(first), changes);
    }
    Ok(())
}

/// Makes the token `file`, unless it is there.
pub(super) fn add_token(file: PathBuf, changes: &mut Changes) {
    if !file.exists() && !changes.files.iter().any(|(_, planned, _)| *planned == file) {
        // 32 characters, the most that Tasmota takes as a password.
        changes.write(Readers::Site, file, format!("{:032x}\n", rand::random::<u128>()));
    }
}

/// The names and the tokens that a person may hand out, by name.
fn tokens(folder: &Path) -> anyhow::Result<Vec<(String, String)>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let all = swale_service::tokens_in(folder).at(folder)?.into_iter();
    let readable = all.filter_map(|(name, token)| Some((name, token.ok()?)));
    Ok(readable.filter(|(name, _)| name != OWN_TOKEN).sorted().collect())
}

/// The addresses, and how to sign in at each.
pub(crate) fn describe(site: &SiteFolder) -> anyhow::Result<String> {
    let first = |folder: Option<&Path>| {
        anyhow::Ok(folder.map(tokens).transpose()?.and_then(|all| all.into_iter().next()))
    };
    let (person, device) =
        (first(site.console_tokens())?, first(site.setting("SWALE_TOKENS").map(Path::new))?);
    let urls = |address: SocketAddr| {
        hosts(address).iter().map(|host| format!("http://{host}:{}", address.port())).join(" or ")
    };

    let mut lines = vec![format!("Dashboard    {}", urls(site.console_address()))];
    lines.extend(person.map(|(_, token)| format!("  Sign in with the token {token}")));
    if site.console_address().ip().is_loopback() {
        lines.push("  Only this machine can open it. `sudo swale setup --console-listen 0.0.0.0:8081` lets others in.".into());
    }
    if site.has_mosquitto() {
        lines.push(format!(
            "MQTT broker  {}, port 1883",
            hosts((Ipv4Addr::UNSPECIFIED, 0).into()).join(" or ")
        ));
        lines.extend(
            device
                .iter()
                .map(|(name, token)| format!("  Devices log in as {name}, with the password {token}")),
        );
    }
    lines.push(format!("HTTP intake  {}", urls(site.gateway_address())));
    lines.extend(device.map(|(_, token)| format!("  Devices post with the token {token}")));
    Ok(lines.iter().flat_map(|line| [line, "\n"]).collect())
}

/// The names by which others reach a server that listens at `address`.
fn hosts(address: SocketAddr) -> Vec<String> {
    if !address.ip().is_unspecified() {
        return vec![if address.is_ipv6() {
            format!("[{}]", address.ip())
        } else {
            address.ip().to_string()
        }];
    }
    let name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "localhost".into());
    let name = name.trim();
    // Avahi, which Raspberry Pi OS has, announces the name under .local.
    let is_announced = Path::new("/run/avahi-daemon/pid").exists() && !name.contains('.');
    let mut hosts = vec![if is_announced { format!("{name}.local") } else { name.into() }];
    let addresses = std::process::Command::new("hostname").arg("-I").output().map(|ran| ran.stdout);
    let addresses = String::from_utf8_lossy(&addresses.unwrap_or_default()).into_owned();
    hosts
        .extend(addresses.split_whitespace().find(|word| word.parse::<Ipv4Addr>().is_ok()).map(String::from));
    hosts
}
