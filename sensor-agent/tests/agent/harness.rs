use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::json;
use swale_events::Telemetry;
use tempfile::TempDir;

/// Under an emulator, the agent needs it too.
pub(crate) fn program() -> Command {
    let (agent, emulator) =
        (env!("CARGO_BIN_EXE_swale-sensor-agent"), env::var("SWALE_TEST_EMULATOR").unwrap_or_default());
    let mut words = emulator.split_whitespace().chain([agent]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env_clear().env("PATH", env::var("PATH").unwrap());
    command
}

/// The exit status of `check`, and all that it printed.
pub(crate) fn check(flags: &[&str]) -> (i32, String) {
    let output = program().args(["check", "--node-id", "pi"]).args(flags).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(20));
    }
}

/// A machine with a disk, and the address of a gateway, which answers only when told to.
pub(crate) struct Pi {
    pub(crate) disk: TempDir,
    pub(crate) gateway: TcpListener,
}

pub(crate) struct Agent {
    child: Child,
    log: PathBuf,
    pub(crate) metrics: String,
}

pub(crate) struct Request<S> {
    stream: S,
    pub(crate) head: String,
    pub(crate) events: Vec<Telemetry>,
}

impl Pi {
    pub(crate) fn new() -> Self {
        let pi = Self { disk: TempDir::new().unwrap(), gateway: TcpListener::bind("127.0.0.1:0").unwrap() };
        pi.gateway.set_nonblocking(true).unwrap();
        fs::create_dir(pi.spool()).unwrap();
        pi
    }

    pub(crate) fn spool(&self) -> PathBuf {
        self.disk.path().join("spool")
    }

    /// `flags` are split at spaces, and override the variables here.
    pub(crate) fn start(&self, flags: &str) -> Agent {
        let metrics = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let log = self.disk.path().join(format!("{metrics}.log"));
        let mut command = program();
        command.env("SWALE_GATEWAY", format!("http://{}/", self.gateway.local_addr().unwrap()));
        command.envs([
            ("SWALE_NODE_ID", "pi"),
            ("SWALE_INTERVAL", "20ms"),
            ("SWALE_METRICS_LISTEN", &metrics),
        ]);
        command.env("SWALE_SPOOL", self.spool()).current_dir(self.disk.path()).args(flags.split_whitespace());
        command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        Agent { child: command.spawn().unwrap(), log, metrics }
    }

    pub(crate) fn connection(&self) -> std::net::TcpStream {
        let mut accepted = None;
        eventually(|| {
            accepted = self.gateway.accept().ok();
            accepted.is_some()
        });
        let (stream, _) = accepted.unwrap();
        stream.set_nonblocking(false).unwrap();
        stream
    }

    pub(crate) fn request(&self) -> Request<std::net::TcpStream> {
        Request::read(self.connection())
    }

    /// Accepts requests until they have brought `count` events with measurements.
    pub(crate) fn take(&self, count: usize) -> Vec<Telemetry> {
        let mut events = Vec::new();
        while events.len() < count {
            events
                .extend(self.request().accept("").into_iter().filter(|event| !event.measurements.is_empty()));
        }
        events
    }

    pub(crate) fn fill_spool_from(&self, folder: &Path) {
        for file in fs::read_dir(folder).unwrap().flatten() {
            fs::copy(file.path(), self.spool().join(file.file_name())).unwrap();
        }
    }
}

impl<S: Read + Write> Request<S> {
    pub(crate) fn read(mut stream: S) -> Self {
        let mut reader = BufReader::new(&mut stream);
        let head: Vec<_> =
            reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], "POST /api/v1/sensor-telemetry-events HTTP/1.1");
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let events = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
        Self { stream, head: head.join("\n"), events }
    }

    pub(crate) fn accept(self, headers: &str) -> Vec<Telemetry> {
        let receipt = json!({"accepted": self.events.len(), "refused": 0, "errors": []});
        self.answer(202, headers, &receipt.to_string())
    }

    pub(crate) fn answer(mut self, status: u16, headers: &str, body: &str) -> Vec<Telemetry> {
        let head =
            format!("HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {}", body.len());
        self.stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        self.events
    }
}

impl Agent {
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub(crate) fn says(&self, words: &str) {
        eventually(|| self.log().contains(words));
    }

    /// 0 until it has the series.
    pub(crate) fn metric(&self, series: &str) -> f64 {
        let answer = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build())
            .get(format!("http://{}/metrics", self.metrics))
            .call();
        let page = answer.and_then(|mut answer| answer.body_mut().read_to_string()).unwrap_or_default();
        let series = format!("swale_agent_{series} ");
        page.lines().find_map(|line| line.strip_prefix(&series)).map_or(0.0, |value| value.parse().unwrap())
    }

    pub(crate) fn stop(mut self) {
        Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]).status().unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
