use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use swale_crds::{SiteStatus, Stage};

use crate::{PARTITIONS, Process, eventually, free_port};

/// One of Swale's servers, which has health and metrics.
pub struct Server {
    pub process: Process,
    port: u16,
}

pub fn http() -> ureq::Agent {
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
    pub fn start(mut command: Command, folder: &Path, name: &str) -> Self {
        let port = free_port();
        command.args(["--metrics-listen", &format!("127.0.0.1:{port}")]);
        Self { process: Process::start(&mut command, folder.join(format!("{name}-{port}.log"))), port }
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

    /// What a pool says of this very configuration of a member.
    pub fn member_status(&self, stage: &Stage) -> Option<SiteStatus> {
        let mut statuses: BTreeMap<String, SiteStatus> = serde_json::from_str(&self.get("/status")).ok()?;
        statuses.remove(&stage.id.to_string()).filter(|status| status.revision == stage.revision())
    }

    #[track_caller]
    pub fn wait_until(&self, member: &Stage, reason: &str) {
        eventually(&format!("{} to be {reason} in {}", member.id, self.log.display()), || {
            (<&str>::from(self.member_status(member)?.condition.reason) == reason).then_some(())
        });
    }

    pub fn metrics(&self) -> String {
        self.get("/metrics")
    }

    fn get(&self, route: &str) -> String {
        let answer = http().get(format!("http://127.0.0.1:{}{route}", self.port)).call();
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

    /// Stops it as Kubernetes would, and checks that it ends well.
    pub fn stop(mut self) {
        self.signal("TERM");
        assert!(self.wait_for_exit().success(), "{}", self.log());
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
