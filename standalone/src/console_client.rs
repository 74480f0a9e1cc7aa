//! A client of a running console's API.

use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use ureq::http::{Method, Request};
use ureq::{Agent, Body};

/// What the stream has brought.
pub enum Tailed<'a> {
    Connected,
    /// Its type, and its JSON.
    Event(&'a str, &'a str),
    /// How many events the console left out, because they were read too slowly.
    Missed(&'a str),
}

#[derive(Debug, thiserror::Error)]
pub enum ConsoleError {
    #[error("can't reach the console")]
    Unreachable(#[from] ureq::Error),
    #[error("the console answered {0}: {1}")]
    Answered(u16, String),
    #[error(transparent)]
    Output(#[from] io::Error),
}

pub struct ConsoleClient {
    client: Agent,
    url: String,
    token: Option<String>,
}

impl ConsoleClient {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        let (config, timeout) = (
            Agent::config_builder().http_status_as_error(false).max_redirects(0),
            Some(Duration::from_secs(10)),
        );
        let client = config.timeout_connect(timeout).build().into();
        Self { client, url: url.trim_end_matches('/').into(), token: token.map(String::from) }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A GET of what follows `/api/v1/` or, with a `body`, a POST.
    pub fn ask(&self, path: &str, body: Option<&Value>) -> Result<Value, ConsoleError> {
        parse(self.send(if body.is_some() { Method::POST } else { Method::GET }, path, body)?)
    }

    /// Commands a device for `length`, such as `2h`, and gives the command as the console has sent it.
    pub fn put_override(
        &self,
        group: &str,
        device: &str,
        command: &str,
        length: Option<swale_crds::Duration>,
    ) -> Result<Value, ConsoleError> {
        let [group, device] = [group, device].map(|name| utf8_percent_encode(name, NON_ALPHANUMERIC));
        let body = json!({"command": command, "for": length});
        parse(self.send(Method::PUT, &format!("actuators/{group}/{device}/override"), Some(&body))?)
    }

    /// Sets a group's value of the Schedule `name` for `length`, and gives the change as the console has written it.
    pub fn put_schedule(
        &self,
        name: &str,
        group: &str,
        value: f64,
        length: &str,
    ) -> Result<Value, ConsoleError> {
        let [name, group] = [name, group].map(|name| utf8_percent_encode(name, NON_ALPHANUMERIC));
        let body = json!({"value": value, "for": length});
        parse(self.send(Method::PUT, &format!("schedules/{name}/{group}"), Some(&body))?)
    }

    fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Body, ConsoleError> {
        let request = Request::builder().method(method).uri(format!("{}/api/v1/{path}", self.url));
        let request = self
            .token
            .iter()
            .fold(request, |request, token| request.header("Authorization", format!("Bearer {token}")));
        let answer = match body {
            Some(body) => {
                let request = request.header("Content-Type", "application/json");
                self.client.run(request.body(body.to_string()).map_err(ureq::Error::from)?)
            }
            None => self.client.run(request.body(()).map_err(ureq::Error::from)?),
        };
        let (head, mut body) = answer?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let answer: Value = serde_json::from_reader(body.as_reader()).unwrap_or_default();
        Err(ConsoleError::Answered(
            head.status.as_u16(),
            answer["message"].as_str().unwrap_or("is this a console?").into(),
        ))
    }

    /// Follows one resource. Returns when the console ends the stream, or the connection breaks.
    pub fn tail(
        &self,
        resource: &str,
        mut on_event: impl FnMut(Tailed<'_>) -> io::Result<()>,
    ) -> Result<(), ConsoleError> {
        let body = self.send(Method::GET, &format!("stream?source={resource}"), None)?;
        on_event(Tailed::Connected)?;
        let mut event_type = String::new();
        for line in BufReader::new(body.into_reader()).lines().map_while(Result::ok) {
            match line.split_once(": ") {
                Some(("event", name)) => name.clone_into(&mut event_type),
                Some(("data", count)) if event_type == "missed" => on_event(Tailed::Missed(count))?,
                Some(("data", json)) => on_event(Tailed::Event(&event_type, json))?,
                _ => {}
            }
        }
        Ok(())
    }
}

fn parse(body: Body) -> Result<Value, ConsoleError> {
    Ok(serde_json::from_reader(body.into_reader()).map_err(io::Error::from)?)
}
