//! Where the device tokens are kept: in a folder, or in a release's Secret.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::Context;
use swale_device_tokens::{DEVICES_FILE, DeviceList, edit_in_folder};

use crate::Misuse;
use crate::site_folder::{SiteFolder, entries};

#[derive(clap::Args)]
pub(crate) struct Place {
    /// On one machine, the gateway's folder of tokens; by default that of this machine's site
    #[arg(long, env = "SWALE_TOKENS", value_name = "DIR")]
    tokens: Option<PathBuf>,
    /// In place of that, the namespace of a release, in the cluster of kubectl's context
    #[arg(long, short)]
    namespace: Option<String>,
}

impl Place {
    /// Where no flag names a place, it is this machine's site.
    pub(super) fn or_the_sites(mut self) -> anyhow::Result<Self> {
        if self.tokens.is_none() && self.namespace.is_none() {
            let site = SiteFolder::needed("give --tokens or --namespace")?;
            let advice = "this machine's site asks for no tokens; `sudo swale setup --listen 0.0.0.0:8080` makes it do so";
            let folder = PathBuf::from(site.setting("SWALE_TOKENS").ok_or(Misuse(advice.into()))?);
            // For its advice to a user who may not read the folder.
            entries(&folder)?;
            self.tokens = Some(folder);
        }
        Ok(self)
    }

    pub(super) fn read(&self) -> anyhow::Result<DeviceList> {
        let list = match &self.namespace {
            Some(namespace) => read_in_cluster(namespace),
            None => fs::metadata(self.folder())
                .and_then(|_| DeviceList::read(self.folder(), DEVICES_FILE))
                .map_err(Into::into),
        };
        list.with_context(|| self.to_string())
    }

    /// `change` may be called again, if another program changes the list meanwhile.
    pub(super) fn edit<T>(&self, change: impl FnMut(&mut DeviceList) -> T) -> anyhow::Result<T> {
        let outcome = match &self.namespace {
            Some(namespace) => edit_in_cluster(namespace, change),
            None => fs::create_dir_all(self.folder())
                .and_then(|()| edit_in_folder(self.folder(), change))
                .map_err(Into::into),
        };
        outcome.with_context(|| self.to_string())
    }

    fn folder(&self) -> &Path {
        self.tokens.as_deref().unwrap_or(".".as_ref())
    }
}

#[cfg(feature = "cluster")]
fn read_in_cluster(namespace: &str) -> anyhow::Result<DeviceList> {
    crate::runtime::block_on(async { Ok(swale_operator::DeviceSecret::open(namespace).await?.read().await?) })
}

#[cfg(feature = "cluster")]
fn edit_in_cluster<T>(namespace: &str, change: impl FnMut(&mut DeviceList) -> T) -> anyhow::Result<T> {
    crate::runtime::block_on(async {
        let secret = swale_operator::DeviceSecret::open(namespace).await?;
        let edited = secret.edit(change).await?;
        if edited.has_changed
            && let Err(error) = secret.refresh_pods().await
        {
            crate::print::remark(format!(
                "The change takes a minute or two, as the pods can't be patched: {error}"
            ));
        }
        Ok(edited.outcome)
    })
}

#[cfg(not(feature = "cluster"))]
const NO_CLIENT: &str =
    "this build of swale has no Kubernetes client; use --tokens, or a build with the feature `cluster`";

#[cfg(not(feature = "cluster"))]
fn read_in_cluster(_: &str) -> anyhow::Result<DeviceList> {
    anyhow::bail!(NO_CLIENT)
}

#[cfg(not(feature = "cluster"))]
fn edit_in_cluster<T>(_: &str, _: impl FnMut(&mut DeviceList) -> T) -> anyhow::Result<T> {
    anyhow::bail!(NO_CLIENT)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "the namespace {namespace}"),
            None => self.folder().display().fmt(f),
        }
    }
}
