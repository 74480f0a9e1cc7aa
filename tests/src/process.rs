use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use crate::eventually;

/// A running program, with its output in a log. Dropping it sends SIGKILL.
pub struct Process {
    child: Child,
    pub(crate) log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = fs::File::options().create(true).append(true).open(&log).unwrap();
        Self { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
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

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            panic!("it ended by itself, with {status}; {} says:\n{}", self.log.display(), self.log());
        }
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually(&format!("{} to exit", self.log.display()), || self.child.try_wait().unwrap())
    }

    /// The most memory that it has had resident, in MiB. Linux only, as are the next four.
    pub fn peak_memory(&self) -> f64 {
        peak_memory(&self.proc_file("status"))
    }

    /// What is resident now, in MiB.
    pub fn memory(&self) -> f64 {
        mebibytes(&self.proc_file("status"), "VmRSS:")
    }

    /// The part of that which is its own, and not pages of files that other processes share.
    pub fn private_memory(&self) -> f64 {
        mebibytes(&self.proc_file("status"), "RssAnon:")
    }

    /// Of all its threads, in the kernel too.
    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(&self.proc_file("stat"))
    }

    /// What it has had Linux write to disks.
    pub fn bytes_written(&self) -> f64 {
        let io = self.proc_file("io");
        io.lines().find_map(|line| line.strip_prefix("write_bytes: ")).unwrap().parse().unwrap()
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.id())).unwrap()
    }
}

/// From the text of a process's `/proc/PID/stat`.
pub fn cpu_seconds(stat: &str) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let after_name = stat.rsplit(") ").next().unwrap().split(' ');
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

/// In MiB, from the text of a process's `/proc/PID/status`.
pub fn peak_memory(status: &str) -> f64 {
    mebibytes(status, "VmHWM:")
}

fn mebibytes(status: &str, field: &str) -> f64 {
    let kib = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    kib.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1_024.0
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
