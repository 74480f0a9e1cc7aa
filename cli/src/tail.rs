use std::io::stdout;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use swale_crds::ResourceId;
use swale_events::Timestamp;
use swale_standalone::{TailError, Tailed};

use crate::Misuse;
use crate::print::{Format, Printer, remark};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Such as WindowedAverage/temperature-majority
    #[arg(value_name = "KIND/NAME")]
    resource: ResourceId,
    /// The console
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8081")]
    from: String,
    /// A file that holds one of the console's tokens
    #[arg(long, env = "SWALE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[arg(long, short, default_value = "table")]
    output: Format,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let read = |file: &PathBuf| {
            fs::read_to_string(file).map_err(|error| Misuse(format!("{}: {error}", file.display())))
        };
        let (token, id) = (self.token_file.as_ref().map(read).transpose()?, self.resource.to_string());
        let mut printer = None;
        loop {
            let outcome =
                swale_standalone::tail(&self.from, token.as_deref().map(str::trim), &id, |tailed| {
                    match (tailed, &mut printer) {
                        (Tailed::Connected, None) => {
                            printer = Some(Printer::start(self.output, id.len(), false, stdout())?)
                        }
                        (Tailed::Connected, Some(_)) => {
                            remark("Connected again; what came meanwhile is not shown.".into())
                        }
                        (Tailed::Missed(count), _) => {
                            remark(format!("{count} events came too fast to show."))
                        }
                        (Tailed::Event(event_type, json), Some(printer)) => {
                            printer.print(event_type, Timestamp::now(), json.as_bytes())?
                        }
                        (Tailed::Event(..), None) => {}
                    }
                    Ok(())
                });
            match outcome {
                Ok(()) => remark("The console has gone; trying again.".into()),
                // One that has just started knows no resource yet.
                Err(TailError::Unreachable(_) | TailError::Answered(404 | 500.., _)) if printer.is_some() => {
                }
                Err(TailError::Output(error)) => return Err(error.into()),
                Err(TailError::Answered(404, message)) => return Err(Misuse(message).into()),
                Err(error) => return Err(error.into()),
            }
            thread::sleep(Duration::from_secs(1));
        }
    }
}
