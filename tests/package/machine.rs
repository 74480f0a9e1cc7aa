//! A fresh Debian under its own systemd. It shares the tests' network, so only one runs at a time.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use swale_tests::{Process, eventually, scratch};

pub(crate) struct Machine {
    pub(crate) root: PathBuf,
    /// `unshare`, whose child is systemd.
    container: Option<Process>,
}

/// What a command has printed, and whether it succeeded.
pub(crate) struct Ran {
    pub(crate) is_success: bool,
    pub(crate) text: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn succeeds(self) -> String {
        assert!(self.is_success, "{}", self.text);
        self.text
    }

    #[track_caller]
    pub(crate) fn fails_with(self, phrase: &str) {
        assert!(!self.is_success && self.text.contains(phrase), "{}", self.text);
    }
}

fn named_file(variable: &str) -> PathBuf {
    env::var_os(variable).expect("use tests/run package").into()
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

impl Machine {
    /// With the package in the home folder of the user pi.
    pub(crate) fn start(name: &str) -> Self {
        let (root, package) = (scratch(name).join("root"), named_file("SWALE_TEST_PACKAGE"));
        fs::create_dir(&root).unwrap();
        run(Command::new("tar")
            .args(["--numeric-owner", "--exclude=./dev/*", "-xf"])
            .arg(named_file("SWALE_TEST_DEBIAN"))
            .current_dir(&root));
        fs::copy(&package, root.join("home/pi").join(package.file_name().unwrap())).unwrap();
        let mut machine = Self { root, container: None };
        machine.boot();
        if package.to_string_lossy().ends_with("_arm64.deb") && env::consts::ARCH != "aarch64" {
            // Only Swale and its libraries are emulated. apt would otherwise want a Mosquitto for arm64.
            machine.run("sudo apt-get install -y mosquitto mosquitto-clients");
            machine.write("etc/apt/apt.conf.d/emulated", "APT::Install-Recommends false;\n");
        }
        machine
    }

    fn boot(&mut self) {
        let mut boot = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("package/boot"));
        self.container = Some(Process::start(boot.arg(&self.root), self.root.with_file_name("boot.log")));
        eventually("systemd", || {
            self.container.as_mut().unwrap().assert_running();
            let is_there = Path::new(&format!("/proc/{}/root/run/systemd/private", self.init()?)).exists();
            let state =
                is_there.then(|| self.as_root("systemctl is-system-running").output().unwrap().stdout)?;
            (state == b"running\n" || state == b"degraded\n").then_some(())
        });
    }

    fn init(&self) -> Option<u32> {
        let id = self.container.as_ref()?.id();
        fs::read_to_string(format!("/proc/{id}/task/{id}/children")).ok()?.trim().parse().ok()
    }

    fn power_off(&mut self) {
        if self.init().is_some() {
            self.as_root("systemctl poweroff").output().unwrap();
            self.container.take().unwrap().wait_for_exit();
        }
    }

    pub(crate) fn reboot(&mut self) {
        self.power_off();
        self.boot();
    }

    fn as_root(&self, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.init().unwrap()));
        command.args(["--mount", "--uts", "--ipc", "--pid", "--root", "--wd"]);
        command.args(["env", "-i", "PATH=/usr/sbin:/usr/bin", "TERM=dumb", "sh", "-c", script]);
        command
    }

    /// Types `line` at a terminal as the user pi, and then the answer to each question that ends what has been printed.
    pub(crate) fn converse(&self, line: &str, answers: &[(&str, &str)]) -> Ran {
        let mut terminal = self.as_root(r#"cd /home/pi && exec timeout 10m runuser -u pi -- env PATH=/usr/local/bin:/usr/bin SYSTEMD_PAGER= script -qec "$0" /dev/null"#);
        let mut child = terminal.arg(line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut keyboard, mut screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (mut text, mut chunk) = (String::new(), [0; 4_096]);
        while let length @ 1.. = screen.read(&mut chunk).unwrap() {
            text += &String::from_utf8_lossy(&chunk[..length]).replace('\r', "");
            let last = text.rsplit('\n').next().unwrap();
            if let Some((question, answer)) =
                answers.iter().find(|(question, _)| last.contains(question) && last.ends_with(' '))
            {
                // A terminal drops what was typed before its echo went off.
                if question.starts_with("Password") {
                    let is_quiet = "for terminal in /dev/pts/[0-9]*; do stty -F $terminal; done | grep -v icanon | grep -qw -e -echo";
                    eventually("the echo to go off", || {
                        self.as_root(is_quiet).status().unwrap().success().then_some(())
                    });
                }
                writeln!(keyboard, "{answer}").unwrap();
            }
        }
        println!("$ {line}\n{text}");
        Ran { is_success: child.wait().unwrap().success(), text }
    }

    pub(crate) fn attempt(&self, line: &str) -> Ran {
        self.converse(line, &[("Do you want to continue?", "y"), ("Continue? [Y/n]", "y")])
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        self.attempt(line).succeeds()
    }

    /// Runs `line` until it prints `phrase`.
    #[track_caller]
    pub(crate) fn wait_for(&self, line: &str, phrase: &str) {
        let prints =
            || String::from_utf8_lossy(&self.as_root(line).output().unwrap().stdout).contains(phrase);
        eventually(&format!("`{line}` to print {phrase}"), || prints().then_some(()));
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        let file = self.root.join(file);
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, text)).unwrap();
    }

    /// Copies a folder as a stick with FAT would, which keeps no owners or modes.
    pub(crate) fn copy_out(&self, folder: &str, to: &Path) {
        run(Command::new("cp").args(["-rT", "--no-preserve=all"]).arg(self.root.join(folder)).arg(to));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if thread::panicking() && self.init().is_some() {
            let _ = self.as_root("journalctl --no-pager --lines=80").status();
        }
        self.power_off();
        if !thread::panicking() {
            fs::remove_dir_all(&self.root).unwrap();
        }
    }
}
