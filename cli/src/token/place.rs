//! Where the device tokens are kept: in a folder, or in a release's Secret.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use swale_gateway::devices::list::{DeviceList, FILE};

#[derive(clap::Args)]
pub(crate) struct Place {
    /// On one machine, the gateway's folder of tokens
    #[arg(long, env = "SWALE_TOKENS", value_name = "DIR", required_unless_present = "namespace")]
    tokens: Option<PathBuf>,
    /// In place of that, the namespace of a release, in the cluster of kubectl's context
    #[arg(long, short)]
    namespace: Option<String>,
}

impl Place {
    pub(super) fn read(&self) -> anyhow::Result<DeviceList> {
        let list = match &self.namespace {
            Some(namespace) => in_cluster(namespace, |list| DeviceList { entries: list.entries.clone() }),
            None => {
                fs::metadata(self.folder()).and_then(|_| DeviceList::read(self.folder())).map_err(Into::into)
            }
        };
        list.with_context(|| self.to_string())
    }

    /// `change` may be called again, if another program changes the list meanwhile.
    pub(super) fn edit<T>(&self, change: impl FnMut(&mut DeviceList) -> T) -> anyhow::Result<T> {
        let outcome = match &self.namespace {
            Some(namespace) => in_cluster(namespace, change),
            None => in_folder(self.folder(), change).map_err(Into::into),
        };
        outcome.with_context(|| self.to_string())
    }

    fn folder(&self) -> &Path {
        self.tokens.as_deref().unwrap_or(".".as_ref())
    }
}

fn in_folder<T>(folder: &Path, mut change: impl FnMut(&mut DeviceList) -> T) -> io::Result<T> {
    fs::create_dir_all(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    let mut list = DeviceList::read(folder)?;
    let outcome = change(&mut list);
    replace(&folder.join(FILE), &list.to_string())?;
    lock.sync_all()?;
    Ok(outcome)
}

/// Writes a file of secrets, whole or not at all. It gets its folder's owner and group, so that a server that may read
/// the folder can read what root wrote there.
pub(super) fn replace(file: &Path, text: &str) -> io::Result<()> {
    let (draft, folder) = (file.with_added_extension("new"), fs::metadata(file.with_file_name("."))?);
    let mut written = File::options().write(true).create(true).truncate(true).mode(0o640).open(&draft)?;
    // Only root may give a file away, and anyone else's is readable as it is.
    let _ = fchown(&written, Some(folder.uid()), Some(folder.gid()));
    written.write_all(text.as_bytes())?;
    written.sync_all()?;
    fs::rename(draft, file)
}

#[cfg(feature = "cluster")]
fn in_cluster<T>(namespace: &str, mut change: impl FnMut(&mut DeviceList) -> T) -> anyhow::Result<T> {
    crate::runtime::block_on(async {
        let secret = swale_operator::DeviceSecret::open(namespace, FILE).await?;
        loop {
            let stored = secret.read().await?;
            let mut list: DeviceList = stored.text.parse().map_err(anyhow::Error::msg)?;
            let before = list.to_string();
            let outcome = change(&mut list);
            if list.to_string() == before {
                return Ok(outcome);
            }
            if secret.replace(stored, list.to_string()).await? {
                if let Err(error) = secret.refresh_pods().await {
                    crate::print::remark(format!(
                        "The change takes a minute or two, as the pods can't be patched: {error}"
                    ));
                }
                return Ok(outcome);
            }
        }
    })
}

#[cfg(not(feature = "cluster"))]
fn in_cluster<T>(_: &str, _: impl FnMut(&mut DeviceList) -> T) -> anyhow::Result<T> {
    anyhow::bail!(
        "this build of swale has no Kubernetes client; use --tokens, or a build with the feature `cluster`"
    )
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "the namespace {namespace}"),
            None => self.folder().display().fmt(f),
        }
    }
}
