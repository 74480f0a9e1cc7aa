use std::io::{self, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use swale_crds::ResourceId;
use swale_events::{Alert, Timestamp};
use swale_standalone::{ConsoleClient, ConsoleError, Tailed};

use crate::Misuse;
use crate::print::{ExtraColumns, Format, LabelOf, Printer, remark};
use crate::site_folder::SiteFolder;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The resource, such as WindowedAverage/temperature-majority, or Health/site for the site's own alerts
    #[arg(value_name = "KIND/NAME", value_parser = source)]
    resource: String,
    #[command(flatten)]
    console: ConsoleAddress,
    /// How to print it
    #[arg(long, short, default_value = "table")]
    output: Format,
}

/// A resource, or the site itself, which is the source of some health alerts.
pub(crate) fn source(text: &str) -> Result<String, String> {
    if text == Alert::SITE { Ok(text.into()) } else { text.parse::<ResourceId>().map(|id| id.to_string()) }
}

/// The flags by which a subcommand reaches a running console.
#[derive(clap::Args)]
pub(crate) struct ConsoleAddress {
    /// The console's address; by default that of this machine's site, or else http://127.0.0.1:8081
    #[arg(long, env = "SWALE_CONSOLE_URL", value_name = "URL")]
    from: Option<String>,
    /// A file that holds one of the console's tokens, or a folder of such files
    #[arg(long, env = "SWALE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl ConsoleAddress {
    pub(crate) fn client(&self) -> Result<ConsoleClient, Misuse> {
        let read =
            |path: &PathBuf| read_token(path).map_err(|error| Misuse(format!("{}: {error}", path.display())));
        let mut token = self.token_file.as_ref().map(read).transpose()?;
        // The site's token goes to the site's console, and to no other.
        let mut url = self.from.clone();
        if url.is_none() {
            // A console that asks for no token answers a user who can't read the folder, too.
            let warn = |error: anyhow::Error| remark(format!("warning: {error:#}"));
            if let Ok(Some(site)) = SiteFolder::find().map_err(warn) {
                url = Some(site.console_url());
                token = token.or_else(|| site.console_token().map_err(warn).ok().flatten());
            }
        }
        Ok(ConsoleClient::new(
            url.as_deref().unwrap_or("http://127.0.0.1:8081"),
            token.as_deref().map(str::trim),
        ))
    }

    /// A GET or, with a `body`, a POST.
    pub(crate) fn ask(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> anyhow::Result<serde_json::Value> {
        self.request(|client| client.ask(path, body))
    }

    pub(crate) fn request<T>(
        &self,
        send: impl FnOnce(&ConsoleClient) -> Result<T, ConsoleError>,
    ) -> anyhow::Result<T> {
        send(&self.client()?).map_err(|error| match error {
            ConsoleError::Answered(400 | 404, message) => Misuse(message).into(),
            error => error.into(),
        })
    }
}

/// Of a folder, such as a mounted Secret, it takes the first token by name.
pub(crate) fn read_token(path: &Path) -> io::Result<String> {
    if !path.is_dir() {
        return fs::read_to_string(path);
    }
    let first = swale_service::tokens_in(path)?.into_iter().min_by_key(|(name, _)| name.clone());
    let (_, token) = first
        .ok_or_else(|| io::Error::other("holds no token yet; a new Secret takes a minute to reach a pod"))?;
    token
}

/// An older console has none.
fn labels_of(client: &ConsoleClient) -> LabelOf {
    let labels = client.ask("labels", None).unwrap_or_default();
    Box::new(move |group, node| {
        let label =
            |name: &str| Some(format!("{}{}", labels["groups"][group][name].as_str()?, &node[name.len()..]));
        swale_crds::node_and_owners(node).find_map(label).map(Into::into)
    })
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (client, id) = (self.console.client()?, self.resource);
        let mut printer = None;
        loop {
            let outcome = client.tail(&id, |tailed| {
                match (tailed, &mut printer) {
                    (Tailed::Connected, None) => {
                        let forecast_for = id.starts_with("Forecast/");
                        let extra = ExtraColumns { forecast_for, ..ExtraColumns::default() };
                        let started = printer.insert(Printer::start(self.output, id.len(), extra, stdout())?);
                        started.label_of = labels_of(&client);
                    }
                    (Tailed::Connected, Some(_)) => {
                        remark("Connected again; what came meanwhile is not shown.".into())
                    }
                    (Tailed::Missed(count), _) => remark(format!("{count} events came too fast to show.")),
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
                Err(ConsoleError::Unreachable(_) | ConsoleError::Answered(404 | 500.., _))
                    if printer.is_some() => {}
                Err(ConsoleError::Output(error)) => return Err(error.into()),
                Err(ConsoleError::Answered(404, message)) => return Err(Misuse(message).into()),
                Err(error) => return Err(error.into()),
            }
            thread::sleep(Duration::from_secs(1));
        }
    }
}
