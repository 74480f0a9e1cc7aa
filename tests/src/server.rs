use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use crate::{PARTITIONS, eventually, free_port};

/// A running `swale engine` or `swale gateway`. Dropping it sends SIGKILL.
pub struct Server {
    child: Child,
    port: u16,
    log: PathBuf,
}

pub(crate) fn http() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(Duration::from_secs(30))).build().into()
}

/// Waits until every one of an engine's `replicas` is at work, and each partition is with one of them.
pub fn wait_until_shared(replicas: &[&Server]) {
    eventually("the replicas to share the tasks", || {
        let tasks: Vec<_> = replicas.iter().map(|replica| replica.tasks()).collect();
        let fair = tasks.iter().max()? - tasks.iter().min()? <= 1;
        let ready = replicas.iter().all(|replica| replica.status("/readyz") == Some(200));
        (fair && ready && tasks.iter().sum::<usize>() == PARTITIONS as usize).then_some(())
    });
}

impl Server {
    pub(crate) fn start(mut command: Command, folder: &Path, name: &str) -> Self {
        let port = free_port();
        let log = folder.join(format!("{name}-{port}.log"));
        command
            .args(["--metrics-listen", &format!("127.0.0.1:{port}")])
            .stderr(fs::File::create(&log).unwrap());
        Self { child: command.spawn().unwrap(), port, log }
    }

    /// The status of a GET, if it answers.
    pub fn status(&self, route: &str) -> Option<u16> {
        Some(http().get(format!("http://127.0.0.1:{}{route}", self.port)).call().ok()?.status().as_u16())
    }

    pub fn wait_until_ready(&self) {
        eventually(&format!("{} to be ready", self.log.display()), || {
            (self.status("/readyz")? == 200).then_some(())
        });
    }

    pub fn metrics(&self) -> String {
        let answer = http().get(format!("http://127.0.0.1:{}/metrics", self.port)).call();
        answer.and_then(|mut answer| answer.body_mut().read_to_string()).unwrap_or_default()
    }

    /// The values of the series that start with `series`.
    pub fn samples(&self, series: &str) -> Vec<f64> {
        let metrics = self.metrics();
        let lines = metrics.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    pub fn metric(&self, series: &str) -> f64 {
        self.samples(series).iter().sum()
    }

    /// How many tasks an engine is at work on.
    pub fn tasks(&self) -> usize {
        self.samples("swale_state_entries").len()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Sends a signal, such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually(&format!("{} to exit", self.log.display()), || self.child.try_wait().unwrap())
    }

    /// Stops it as Kubernetes would, and checks that it ends well.
    pub fn stop(mut self) {
        self.signal("TERM");
        assert!(self.wait_for_exit().success(), "{}", self.log());
    }

    /// The most memory that it has had resident, in MiB. Linux only.
    pub fn peak_memory(&self) -> f64 {
        peak_memory(&fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap())
    }
}

/// In MiB, from the text of a process's `/proc/PID/status`.
pub fn peak_memory(status: &str) -> f64 {
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    kib.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1_024.0
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
