//! `swale backup`.

use std::path::PathBuf;

use anyhow::Context;

use crate::print::remark;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The site's folder. The site may be running
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// A folder that is new or empty. To restore it, give it to `swale run --data`
    copy: PathBuf,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        swale_service::log_warnings();
        let (data, copy) = (self.data.display(), self.copy.display());
        let bytes = swale_log::disk::backup(&self.data, &self.copy)
            .with_context(|| format!("can't copy {data} to {copy}"))?;
        remark(format!("Copied {:.1} MiB to {copy}.", bytes as f64 / f64::from(1 << 20)));
        Ok(())
    }
}
