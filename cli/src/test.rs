use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{bail, ensure};

use crate::Misuse;
use crate::print::printable;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A case's folder
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (mut failed, mut invalid) = (0, 0);
        for folder in &self.folders {
            let (verdict, details) = match swale_standalone::run_case(folder) {
                Ok(differences) if differences.is_empty() => ("ok", String::new()),
                Ok(differences) => {
                    failed += 1;
                    ("FAILED", differences.join("\n"))
                }
                Err(problems) => {
                    invalid += 1;
                    ("INVALID", problems.to_string())
                }
            };
            let details: String = details.lines().map(|line| format!("\n  {}", printable(line))).collect();
            // The exit status is the verdict, so a reader that has gone must not end the run.
            let _ = writeln!(stdout(), "{verdict:7} {}{details}", folder.display());
        }
        let cases = self.folders.len();
        if invalid > 0 {
            bail!(Misuse(format!("{invalid} of {cases} cases can't be run, and {failed} failed")));
        }
        ensure!(failed == 0, "{failed} of {cases} cases failed");
        Ok(())
    }
}
