//! The flags of a data folder, which `swale run` and `swale site` share.

use std::path::PathBuf;

use swale_crds::Duration;
use swale_log::disk::Retention;
use swale_runtime::SinkOptions;
use swale_service::Service;
use swale_standalone::{PlanSource, Site, SiteError, TemporaryFolder};

/// The most that a temporary folder keeps, since it may well be in RAM.
const TEMPORARY_MIB: u32 = 64;

#[derive(clap::Args)]
pub(crate) struct DataFlags {
    /// Keep readings, state and history in this folder, carry on from it, and let Sinks write
    #[arg(long, value_name = "DIR")]
    pub(crate) data: Option<PathBuf>,
    /// For how long raw readings are kept; without it, while there is room
    #[arg(long, env = "SWALE_KEEP", value_name = "DURATION", value_parser = keep)]
    keep: Option<std::time::Duration>,
    /// The most that the folder holds; past it, or before the disk is full, history goes, raw readings first
    #[arg(long, env = "SWALE_KEEP_MIB", value_name = "MIB", default_value_t = 4_096)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    keep_mib: u32,
}

/// Also in days, as in `30d`.
fn keep(text: &str) -> Result<std::time::Duration, String> {
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u32>().ok());
    let millis =
        days.map_or_else(|| text.parse().map(Duration::millis), |days| Ok(i64::from(days) * 86_400_000))?;
    let time = std::time::Duration::from_millis(millis.unsigned_abs());
    Some(time)
        .filter(|time| time.as_secs() > 0)
        .ok_or("readings would be deleted at once; use 1s or more".into())
}

impl DataFlags {
    /// Opens the site on the `temporary` folder, or else on that of `--data`.
    pub(crate) fn open(
        &self,
        temporary: Option<&TemporaryFolder>,
        source: PlanSource,
        sinks: &SinkOptions,
        service: &Service,
    ) -> anyhow::Result<Site> {
        let (folder, mib) = match temporary {
            Some(folder) => (folder.path(), self.keep_mib.min(TEMPORARY_MIB)),
            None => (self.data.clone().unwrap_or_default(), self.keep_mib),
        };
        let retention = Retention { keep: self.keep, bytes: u64::from(mib) << 20 };
        let site =
            tokio::task::block_in_place(|| Site::open(folder, retention, source, sinks.clone(), service));
        site.map_err(|error| match error {
            SiteError::Plan(invalid) => invalid.into(),
            error => error.into(),
        })
    }
}
