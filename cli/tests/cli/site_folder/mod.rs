//! `swale setup`, `backup` and `restore`, and the commands that find a site by its folder. tests/package has them under systemd.

mod backups;
mod setup;

use std::collections::BTreeMap;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::live_run::wait_for;
use crate::{Ran, SITE, resource, write};

/// A machine whose site is in the folder `site`.
struct Machine(TempDir);

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Machine {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With a site that has a Schedule, and takes the quantity `t`.
    fn set_up() -> Self {
        let machine = Self::new();
        machine.swale("setup --listen=127.0.0.1:0 --console-listen=127.0.0.1:0").says(0, &[]);
        let schedule = resource("Schedule/heating", "{default: 12, range: {min: 5, max: 20}}");
        machine.write("site/manifests/site.yaml", &format!("{SITE}{schedule}"));
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    fn write(&self, name: &str, text: &str) {
        write(self.0.path(), &[(name, text)]);
    }

    /// With a umask that would keep the site from reading its own files.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"umask 077 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_swale")])
            .args(arguments.split(' '));
        command
            .current_dir(&self.0)
            .env("SWALE_SITE", self.path("site"))
            .env("SWALE_METRICS_LISTEN", "127.0.0.1:0");
        command
    }

    fn swale(&self, arguments: &str) -> Ran {
        let ran = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: ran.status.code().unwrap(), out: text(ran.stdout), err: text(ran.stderr) }
    }

    /// Starts `swale run` with no flag, on ports that its settings name. If another test takes one first, it tries others.
    fn start(&self) -> Running {
        for _ in 0..10 {
            let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let [gateway, console] = listeners.map(|listener| listener.local_addr().unwrap());
            self.swale(&format!("setup --listen={gateway} --console-listen={console}")).says(0, &[]);
            let mut site = Running(self.command("run").stdout(Stdio::null()).spawn().unwrap());
            wait_for(|| site.0.try_wait().unwrap().is_some() || TcpStream::connect(console).is_ok());
            if site.0.try_wait().unwrap().is_none() {
                return site;
            }
        }
        panic!("the site doesn't start");
    }

    fn feed(&self, value: f64) {
        self.write("reading.jsonl", &format!(r#"{{"nodeId": "a", "timestamp": 1780000000000, "measurements": [{{"name": "t", "value": {value}}}]}}"#));
        self.swale("feed reading.jsonl --as-live").says(0, &[]);
    }

    /// Each file of the site but its data, with its mode and its text, in which the machine's own folder is `MACHINE`.
    fn files(&self) -> BTreeMap<String, (u32, String)> {
        let site = self.path("site");
        let walk = walkdir::WalkDir::new(&site).min_depth(1).into_iter();
        let describe = |path: &Path| {
            let text = fs::read_to_string(path)
                .unwrap_or_default()
                .replace(self.0.path().to_str().unwrap(), "MACHINE");
            let name = path.strip_prefix(&site).unwrap().display().to_string();
            (name, (path.metadata().unwrap().permissions().mode() & 0o777, text))
        };
        walk.filter_entry(|entry| entry.file_name() != "data")
            .map(|entry| describe(entry.unwrap().path()))
            .collect()
    }
}

#[test]
fn commands_find_the_site_its_addresses_and_its_tokens_with_no_flags() {
    let machine = Machine::set_up();
    let _site = machine.start();
    machine.swale("plan").says(0, &["Schedule/heating"]);
    machine.feed(21.5);
    machine.swale("export").says(0, &["21.5"]);
    wait_for(|| machine.swale("set Schedule/heating 16").status == 0);
    wait_for(|| machine.swale("set").out.contains("is 16, set by admin"));
    machine.swale("token create --group yard --node pump").says(0, &["site/tokens/devices"]);
    machine.swale("token list").says(0, &["pump"]);
    machine.swale("run --simulate").says(2, &["made-up readings"]);
}

#[test]
fn the_sites_tokens_go_to_no_address_that_a_flag_names() {
    let machine = Machine::set_up();
    let _site = machine.start();
    machine.feed(1.0);
    let settings = machine.read("site/site.env");
    let address = |name| settings.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    machine.swale(&format!("set --from=http://{}", address("SWALE_CONSOLE_LISTEN="))).says(1, &["401"]);
    machine
        .swale(&format!("feed reading.jsonl --to=http://{}", address("SWALE_LISTEN=")))
        .says(1, &["token"]);
}

#[test]
fn a_new_site_runs_before_it_has_a_manifest_and_takes_the_first_one() {
    let machine = Machine::new();
    let _site = machine.start();
    wait_for(|| machine.swale("set").err.contains("There is no Schedule"));
    machine.write(
        "site/manifests/a.yaml",
        &resource("Schedule/heating", "{default: 12, range: {min: 5, max: 20}}"),
    );
    wait_for(|| machine.swale("set").out.contains("Schedule/heating is 12"));
}

#[test]
fn without_a_site_each_command_says_what_to_give() {
    let machine = Machine::new();
    let cures = [
        ("run", "name a manifest"),
        ("plan", "name a manifest"),
        ("feed x", "--to"),
        ("token list", "--tokens"),
        ("export", "--data"),
        ("backup x", "--data"),
    ];
    for (command, cure) in cures {
        machine.swale(command).says(2, &["there is no site in", cure, "swale setup"]);
    }
}

#[test]
fn a_bad_setting_names_its_file_and_a_flag_comes_before_a_setting() {
    let machine = Machine::set_up();
    machine.write("site/site.env", "SWALE_KEEP_MIB=lots\nSWALE_LISEN=1\nSWALE_LISTEN = \"0.0.0.0:0\"\n");
    machine.swale("run").says(2, &["site.env: invalid value 'lots'", "SWALE_LISEN is no setting"]);
    machine.swale("run --keep-mib=9").says(2, &["anyone could post to 0.0.0.0:0"]);
}

#[test]
fn settings_of_a_newer_format_are_refused_and_left_as_they_are() {
    let machine = Machine::set_up();
    machine.write("site/site.env", "SWALE_SITE_FORMAT=2\n");
    for command in ["run", "setup", "backup copy"] {
        machine.swale(command).says(2, &["has format 2, and this program knows up to 1"]);
    }
    assert_eq!(machine.read("site/site.env"), "SWALE_SITE_FORMAT=2\n");
}
