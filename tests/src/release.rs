//! A Helm release in a namespace of its own, driven with the tools that a user has.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};

use crate::free_port;

/// The longest that anything but a window may take.
pub const PATIENCE: Duration = Duration::from_secs(240);
pub const CHART: &str = "charts/swale";
/// Without the script's own, these tests would change whatever cluster is current.
const KUBECONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.cache/kubeconfig");

/// It is named after its namespace, on the cluster that `tests/cluster/with-cluster` provides.
pub struct Release {
    pub namespace: &'static str,
    /// The bundled broker names this port in its answers, so it must be the same in the pod and here.
    pub(crate) kafka_port: u16,
    values: Value,
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": swale_crds::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

impl Release {
    /// Makes the namespace, which allows only `restricted` pods.
    pub fn new(namespace: &'static str, mut values: Value) -> Self {
        let kafka_port = free_port();
        values["image"] = json!({"tag": "test"});
        // In a short test, optimizing hot code costs the JVM more than it saves.
        let java = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];
        values["kafka"]["bundled"] = json!({"localPort": kafka_port, "javaOptions": java});
        if let Ok(image) = env::var("SWALE_TEST_KAFKA_IMAGE") {
            values["kafka"]["bundled"]["image"] = json!(image);
        }
        if let Ok(image) = env::var("SWALE_TEST_MOSQUITTO_IMAGE") {
            values["mosquitto"]["image"] = json!(image);
        }
        let release = Self { namespace, kafka_port, values };
        release.make_namespace(namespace, "restricted");
        release
    }

    pub fn installed(namespace: &'static str, values: Value) -> Self {
        let release = Self::new(namespace, values);
        release.upgrade(CHART, "--wait");
        release
    }

    pub fn make_namespace(&self, name: &str, security: &str) {
        let labels = json!({"swale.dev/test": "true", "pod-security.kubernetes.io/enforce": security});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}),
        );
    }

    /// Installs or upgrades, with the release's values and then `flags`.
    pub fn upgrade(&self, chart: &str, flags: &str) {
        self.try_upgrade(chart, flags)
            .unwrap_or_else(|complaint| self.fail(&format!("helm upgrade: {complaint}")));
    }

    /// As [`Self::upgrade`], but gives Helm's complaint.
    pub fn try_upgrade(&self, chart: &str, flags: &str) -> Result<String, String> {
        let arguments =
            format!("upgrade --install {} {chart} --values=- --timeout=6m {flags}", self.namespace);
        self.try_run("helm", &arguments, &self.values.to_string())
    }

    pub fn helm(&self, command: &str) -> String {
        self.run("helm", &format!("{command} {}", self.namespace), "")
    }

    /// Runs kubectl with `arguments`, which are split at spaces, and gives what it prints.
    pub fn kubectl(&self, arguments: &str) -> String {
        self.run("kubectl", arguments, "")
    }

    /// Runs a subcommand of `swale` that takes `--namespace`, and gives what it prints.
    pub fn swale(&self, arguments: &str) -> String {
        let mut swale = crate::program("swale");
        swale.env("KUBECONFIG", KUBECONFIG).args(arguments.split(' ')).args(["--namespace", self.namespace]);
        let output = swale.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn get(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {arguments} --output=json"))).unwrap()
    }

    /// One field of each object that `arguments` name, by a JSONPath such as `.metadata.name`.
    pub fn each(&self, arguments: &str, field: &str) -> Vec<String> {
        let text = self.kubectl(&format!("get {arguments} --output=jsonpath={{.items[*]{field}}}"));
        text.split_whitespace().map(String::from).collect()
    }

    pub fn apply(&self, manifest: &Value) {
        self.run("kubectl", "apply --filename=-", &manifest.to_string());
    }

    /// The names of the pods that carry a microservice ID.
    pub fn pods_of(&self, id: &str) -> Vec<String> {
        self.each(&format!("pods --selector=swale.dev/microservice-id={id}"), ".metadata.name")
    }

    /// Waits until a resource's Ready condition has `reason` for its present spec, and gives its status.
    pub fn status_when(&self, id: &str, reason: &str) -> Value {
        self.wait_for(&format!("{id} to be {reason}"), PATIENCE, || {
            let resource = self.get(id);
            let status = &resource["status"];
            let is_current = status["observedGeneration"] == resource["metadata"]["generation"];
            (is_current && status["conditions"][0]["reason"] == reason).then(|| status.clone())
        })
    }

    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.wait_for(what, PATIENCE, || holds().then_some(()));
    }

    /// Asks again and again until `found` gives something.
    pub fn wait_for<T>(&self, what: &str, limit: Duration, mut found: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + limit;
        while Instant::now() < deadline {
            match found() {
                Some(value) => return value,
                None => thread::sleep(Duration::from_secs(1)),
            }
        }
        self.fail(&format!("waited {limit:?} for {what}"))
    }

    pub(crate) fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", KUBECONFIG).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        command.args(["--namespace", self.namespace]).args(arguments.split_whitespace());
        command
    }

    /// What it prints, or else its complaint.
    pub fn try_run(&self, program: &str, arguments: &str, input: &str) -> Result<String, String> {
        let mut command = self.command(program, arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text([output.stdout, output.stderr].concat()))
        }
    }

    fn run(&self, program: &str, arguments: &str, input: &str) -> String {
        let outcome = self.try_run(program, arguments, input);
        outcome.unwrap_or_else(|complaint| self.fail(&format!("{program} {arguments}: {complaint}")))
    }

    /// Shows the namespace first, since the cluster is gone by the time that someone reads the failure.
    fn fail(&self, message: &str) -> ! {
        for arguments in [
            "get pods",
            "get swale",
            "get events --field-selector=type=Warning",
            "logs --selector=app.kubernetes.io/name=swale --prefix --tail=20 --ignore-errors",
        ] {
            let (Ok(text) | Err(text)) = self.try_run("kubectl", arguments, "");
            eprintln!("$ kubectl {arguments}\n{text}");
        }
        panic!("{message}")
    }
}
