//! Asks the console, the gateway and this machine. A part that hangs counts as one that gave no answer.

use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use swale_events::{Alert, Timestamp};
use swale_gateway::{BrokerState, STATUS_PATH, Status};
use swale_standalone::{ConsoleClient, ConsoleError};

use crate::site_folder::SiteFolder;
use crate::tail::ConsoleAddress;

const MAX_WAIT: Duration = Duration::from_secs(20);
/// The console looks up how far each stage has come only once it has been asked.
const MAX_WAIT_FOR_PROGRESS: Duration = Duration::from_secs(10);
const USUAL_CONSOLE: &str = "http://127.0.0.1:8081";
const USUAL_GATEWAY: &str = "http://127.0.0.1:8080";

pub(super) struct Facts {
    pub(super) console_url: String,
    pub(super) answers: Result<Answers, NoAnswer>,
    /// None if its address is unknown. An error is the address that gave no status.
    pub(super) gateway: Option<Result<BrokerState, String>>,
    /// Whether this machine's clock follows a time server. None if it doesn't say.
    pub(super) is_synchronized: Option<bool>,
}

pub(super) enum NoAnswer {
    Down,
    Hung,
    /// With the status and the message.
    Refused(u16, String),
}

/// The console's, by their routes.
pub(super) struct Answers {
    pub(super) pipeline: Value,
    pub(super) safeguards: Value,
    pub(super) nodes: Value,
    pub(super) problems: Value,
    pub(super) actuators: Value,
    pub(super) silences: Value,
    /// Those of the site, of HealthChecks, of Sinks and of Actuators that are firing.
    pub(super) alerts: Vec<Value>,
    /// By how many milliseconds the console's clock is ahead of this machine's, at least.
    pub(super) clock_ahead: i64,
}

impl Facts {
    pub(super) fn gather(console: &ConsoleAddress, gateway: Option<String>) -> anyhow::Result<Self> {
        let client = console.client()?;
        let console_url = client.url().to_owned();
        let own_site = SiteFolder::find().ok().flatten().filter(|site| site.console_url() == console_url);
        let usual = (console_url == USUAL_CONSOLE).then(|| USUAL_GATEWAY.into());
        let gateway_url = gateway.or(own_site.map(|site| site.gateway_url())).or(usual);
        let gateway_url = gateway_url
            .map(|url| url.split("/api/v1").next().unwrap_or_default().trim_end_matches('/').to_owned());

        let answers = in_time(move || ask(&client));
        let broker = gateway_url.clone().map(|url| in_time(move || broker_state(&url)));
        let is_synchronized = in_time(is_synchronized);
        let answers = match answers() {
            Some(Ok(answers)) => Ok(answers),
            Some(Err(ConsoleError::Answered(status, message))) => Err(NoAnswer::Refused(status, message)),
            Some(Err(ConsoleError::Output(_))) => Err(NoAnswer::Refused(200, "it is no console".into())),
            Some(Err(ConsoleError::Unreachable(_))) => Err(NoAnswer::Down),
            None => Err(NoAnswer::Hung),
        };
        let gateway = broker.zip(gateway_url).map(|(state, url)| state().flatten().ok_or(url));
        Ok(Self { console_url, answers, gateway, is_synchronized: is_synchronized().flatten() })
    }
}

/// Starts the `work`, and gives a function that waits for its outcome until its time is up.
fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> Option<T> {
    let (sender, outcome) = mpsc::channel();
    let deadline = Instant::now() + MAX_WAIT;
    thread::spawn(move || sender.send(work()).is_ok());
    move || outcome.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
}

fn ask(client: &ConsoleClient) -> Result<Answers, ConsoleError> {
    let get = |path: &str| client.ask(path, None);
    let start = Instant::now();
    let (pipeline, clock_ahead) = loop {
        let asked = Timestamp::now();
        let pipeline = get("pipeline")?;
        let now = Timestamp(pipeline["now"].as_i64().unwrap_or_default());
        let clock_ahead = now - now.clamp(asked, Timestamp::now().max(asked));
        let has_progress =
            items(&pipeline["resources"]).all(|one| one["ready"] == false || !lacks_progress(one));
        if pipeline["catchingUp"] == false && has_progress || start.elapsed() > MAX_WAIT_FOR_PROGRESS {
            break (pipeline, clock_ahead);
        }
        thread::sleep(Duration::from_millis(200));
    };
    // A rule's thousand alerts must not hide the one about the site, so each source is asked for by name.
    let counts = get("alerts?limit=1")?;
    let mut sources = Vec::from_iter(items(&counts["rules"]).filter_map(|count| count["source"].as_str()));
    sources.retain(|source| Alert::is_health_source(source) || source.starts_with("Actuator/"));
    sources.sort_unstable();
    sources.dedup();
    let mut alerts = Vec::new();
    for source in sources {
        alerts.extend(items(&get(&format!("alerts?source={source}&limit=1000"))?["firing"]).cloned());
    }
    Ok(Answers {
        pipeline,
        safeguards: get("safeguards")?,
        nodes: get("nodes?limit=1000")?,
        problems: get("problems?limit=1000")?,
        actuators: get("actuators")?,
        silences: get("silences")?,
        alerts,
        clock_ahead,
    })
}

/// Whether the console has yet to find how far a resource has read.
pub(super) fn lacks_progress(resource: &Value) -> bool {
    resource["lag"].is_null() && items(&resource["inputTopics"]).next().is_some()
}

fn broker_state(gateway: &str) -> Option<BrokerState> {
    let json = ureq::get(format!("{gateway}{STATUS_PATH}")).call().ok()?.body_mut().read_to_vec().ok()?;
    serde_json::from_slice::<Status>(&json).ok().map(|status| status.broker)
}

/// This is the kernel's own flag, so it holds for chrony and ntpd too.
fn is_synchronized() -> Option<bool> {
    let output =
        Command::new("timedatectl").args(["show", "--property=NTPSynchronized", "--value"]).output().ok()?;
    match output.stdout.trim_ascii() {
        b"yes" => Some(true),
        b"no" => Some(false),
        _ => None,
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn texts(list: &Value) -> Vec<String> {
    items(list).map(|item| text(item).into()).collect()
}

impl Answers {
    pub(super) fn now(&self) -> i64 {
        self.pipeline["now"].as_i64().unwrap_or_default()
    }

    pub(super) fn resources(&self) -> impl Iterator<Item = &Value> {
        items(&self.pipeline["resources"])
    }

    /// The alerts of that `check` that are firing.
    pub(super) fn firing<'a>(&'a self, check: &'a str) -> impl Iterator<Item = &'a Value> {
        self.alerts.iter().filter(move |alert| alert["check"] == check)
    }
}

/// The node of a row or an alert, with its group unless that is the default.
pub(super) fn node_of(row: &Value) -> String {
    let id = row["nodeId"].as_str().or(row["device"].as_str()).or(row["sender"].as_str());
    let group =
        row["nodeGroupId"].as_str().filter(|group| *group != swale_events::DEFAULT_GROUP || id.is_none());
    let name = Vec::from_iter(group.into_iter().chain(id)).join("/");
    row["label"].as_str().map_or(name.clone(), |label| format!("{label} ({name})"))
}
