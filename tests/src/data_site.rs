//! `swale run --data`, on ports of its own, in a folder with its manifests and its data.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

use serde_json::Value;

use crate::{Console, Gateway, Server, eventually, free_port, program, scratch};

pub struct DataSite {
    pub folder: PathBuf,
    pub gateway: Gateway,
    pub console: Console,
    /// For each start.
    pub flags: Vec<String>,
}

impl DataSite {
    /// With `Ingestion/site` and `Splitter/site` of the quantity `t`, and then `more`.
    pub fn new(name: &str, more: &[(&str, &str)]) -> Self {
        let [gateway, console] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let site = Self {
            folder: scratch(name),
            flags: vec![format!("--listen={gateway}"), format!("--console-listen={console}")],
            gateway: Gateway { address: gateway, token: String::new() },
            console: Console { url: format!("http://{console}"), token: String::new() },
        };
        site.write_manifests(more);
        site
    }

    pub fn write_manifests(&self, more: &[(&str, &str)]) {
        let first = [("Ingestion/site", "{quantities: [{name: t}]}"), ("Splitter/site", "{quantities: [t]}")];
        let first = first.iter().filter(|(id, _)| more.iter().all(|(other, _)| other != id));
        let documents = first.chain(more).map(|(id, spec)| {
            let (kind, name) = id.split_once('/').unwrap();
            format!("---\n{{apiVersion: swale.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n")
        });
        fs::write(self.folder.join("site.yaml"), documents.collect::<String>()).unwrap();
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// `SWALE_TEST_PROGRAM` replaces the built `swale`, as with another machine's and its emulator.
    fn swale(&self) -> Command {
        let other = env::var("SWALE_TEST_PROGRAM").unwrap_or_default();
        let mut words = other.split_whitespace();
        let mut command = words.next().map_or_else(|| program("swale"), Command::new);
        command.args(words).current_dir(&self.folder);
        command
    }

    /// Starts it, after `prepare` has had its command, and doesn't wait.
    pub fn launch(&self, prepare: impl FnOnce(&mut Command)) -> Server {
        let mut command = self.swale();
        prepare(
            command
                .args(["run", "site.yaml", "--data=data", "--output=json", "--secrets=."])
                .args(&self.flags),
        );
        Server::start(command, &self.folder, "site")
    }

    pub fn start(&self) -> Server {
        self.start_with(|_| {})
    }

    pub fn start_with(&self, prepare: impl FnOnce(&mut Command)) -> Server {
        let mut server = self.launch(prepare);
        eventually("the site to be ready", || {
            server.assert_running();
            (server.status("/readyz")? == 200).then_some(())
        });
        server
    }

    /// A live run on a temporary folder, whose Sinks write.
    pub fn start_without_data(&self) -> Server {
        let mut command = self.swale();
        command.args(["run", "site.yaml", "--sinks", "--topic=alert_event", "--secrets=."]).args(&self.flags);
        let server = Server::start(command, &self.folder, "site");
        server.wait_until_ready();
        server
    }

    /// Another subcommand in the folder. The `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.swale();
        command.args(arguments.split(' '));
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// What a subcommand prints, which must succeed.
    #[track_caller]
    pub fn printed(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.run(arguments);
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// The events that the folder has on the topics that match.
    #[track_caller]
    pub fn events(&self, glob: &str) -> Vec<Value> {
        let lines = self.printed(&format!("export --data=data --all-revisions --topic={glob}"));
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take()).collect()
    }

    /// Waits until there are at least so many.
    #[track_caller]
    pub fn wait_for(&self, glob: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} events on {glob}"), || {
            Some(self.events(glob)).filter(|events| events.len() >= count)
        })
    }
}
