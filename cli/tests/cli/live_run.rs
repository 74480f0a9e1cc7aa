//! A live `swale run` on ports of its own.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::NamedTempFile;

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(50);

pub(crate) struct Live {
    child: Child,
    pub(crate) gateway: String,
    pub(crate) console: String,
    pub(crate) health: String,
    out: Receiver<String>,
    err: Receiver<String>,
}

/// Reads at most `ahead` lines more than are asked for.
fn lines_of(pipe: impl Read + Send + 'static, ahead: usize) -> Receiver<String> {
    let (sender, lines) = sync_channel(ahead);
    thread::spawn(move || BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.unwrap())));
    lines
}

pub(crate) fn client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

#[track_caller]
pub(crate) fn wait_for(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < TIMEOUT, "gave up waiting");
        thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn get(url: String) -> (u16, String) {
    let mut answer = client().get(url).call().unwrap();
    (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
}

impl Live {
    pub(crate) fn start(arguments: &[&str]) -> Self {
        Self::start_in(Path::new(env!("CARGO_TARGET_TMPDIR")), arguments)
    }

    /// `temporary` is its `TMPDIR`.
    pub(crate) fn start_in(temporary: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_swale"));
        command.args(["run", "--output=json"]).args(arguments).env("TMPDIR", temporary);
        command
            .args(["listen", "console-listen", "metrics-listen"].map(|flag| format!("--{flag}=127.0.0.1:0")));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (out, err) =
            (lines_of(child.stdout.take().unwrap(), 0), lines_of(child.stderr.take().unwrap(), 100_000));
        let [gateway, console, health] = [(); 3].map(|()| {
            let line = err.iter().find(|line| !line.starts_with("warning: Actuator/")).unwrap();
            line.split([' ', '\n'])
                .find(|word| word.starts_with("http"))
                .expect(&line)
                .split("/api")
                .next()
                .unwrap()
                .into()
        });
        Self { child, gateway, console, health, out, err }
    }

    pub(crate) fn of(manifests: &str, flags: &[&str]) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, manifests).unwrap();
        Self::start(&[&[file.path().to_str().unwrap()], flags].concat())
    }

    /// Tries again while the gateway is busy. `route` follows `/api/v1/`.
    #[track_caller]
    pub(crate) fn post(&self, route: &str, body: &Value) {
        wait_for(|| {
            let answer =
                client().post(format!("{}/api/v1/{route}", self.gateway)).send(body.to_string()).unwrap();
            assert!(answer.status().is_success() || answer.status() == 503, "{}", answer.status());
            answer.status().is_success()
        });
    }

    #[track_caller]
    pub(crate) fn next_event(&self) -> Value {
        serde_json::from_str::<Value>(&self.out.recv_timeout(TIMEOUT).unwrap()).unwrap()["event"].take()
    }

    /// The next line of standard error that has `phrase`.
    #[track_caller]
    pub(crate) fn says(&self, phrase: &str) -> String {
        std::iter::from_fn(|| self.err.recv_timeout(TIMEOUT).ok())
            .find(|line| line.contains(phrase))
            .expect(phrase)
    }

    /// Sends SIGTERM, and checks that the run ends well.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap();
        wait_for(|| self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
