//! A Helm release in a namespace of its own, driven with the tools that a user has.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};

/// The longest that anything but a window may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// The release with default values. Its CRDs and its Kafka serve the others too.
pub(crate) static FIRST: LazyLock<Release> = LazyLock::new(|| {
    // In a short test, optimizing hot code costs the JVM more than it saves.
    let mut bundled =
        json!({"localPort": *KAFKA_PORT, "javaOptions": ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]});
    if let Ok(image) = env::var("SWALE_TEST_KAFKA_IMAGE") {
        bundled["image"] = json!(image);
    }
    Release::install("swale", json!({"kafka": {"bundled": bundled}}))
});

/// The bundled broker names this port in its answers, so it must be the same in the pod and here.
pub(crate) static KAFKA_PORT: LazyLock<u16> =
    LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());

pub(crate) struct Release {
    namespace: &'static str,
}

/// A `kubectl port-forward`, for as long as this lives.
pub(crate) struct Forward {
    kubectl: Child,
    pub(crate) address: String,
}

impl Release {
    fn install(namespace: &'static str, mut values: Value) -> Self {
        let release = Self { namespace };
        let labels = json!({"swale.dev/test": "true", "pod-security.kubernetes.io/enforce": "restricted"});
        release.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}));
        values["image"] = json!({"tag": "test"});
        let install = ["install", namespace, "charts/swale", "--values=-", "--wait", "--timeout=5m"];
        release.run("helm", &install, &values.to_string());
        release
    }

    /// A release on the first one's Kafka, whose topics start with `<namespace>.`.
    pub(crate) fn beside_the_first(namespace: &'static str) -> Self {
        let brokers = format!("swale-kafka.{}.svc:9092", FIRST.namespace);
        let values = json!({
            "crds": {"install": false},
            "kafka": {"bootstrapServers": brokers},
            "topicPrefix": format!("{namespace}."),
            "agent": {"groups": []},
        });
        Self::install(namespace, values)
    }

    /// Runs kubectl with `arguments`, which are split at spaces, and gives what it prints.
    pub(crate) fn kubectl(&self, arguments: &str) -> String {
        self.run("kubectl", &arguments.split(' ').collect::<Vec<_>>(), "")
    }

    pub(crate) fn get(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {arguments} --output=json"))).unwrap()
    }

    pub(crate) fn apply(&self, manifest: &Value) {
        self.run("kubectl", &["apply", "--filename=-"], &manifest.to_string());
    }

    /// The pods that carry a microservice ID.
    pub(crate) fn pods_of(&self, id: &str) -> Vec<Value> {
        self.get(&format!("pods --selector=swale.dev/microservice-id={id}"))["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// `ports` is `LOCAL:REMOTE`, or `:REMOTE` for any free port.
    pub(crate) fn forward(&self, target: &str, ports: &str) -> Forward {
        let arguments = ["port-forward", "--address=127.0.0.1", target, ports];
        let mut kubectl = self.command("kubectl", &arguments).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(kubectl.stdout.take().unwrap()).lines();
        // "Forwarding from 127.0.0.1:40123 -> 8080"
        let address = lines.next().unwrap().unwrap().split(' ').nth(2).unwrap().to_owned();
        thread::spawn(move || lines.map_while(Result::ok).count());
        Forward { kubectl, address }
    }

    /// Asks again and again until `found` gives something.
    pub(crate) fn wait_for<T>(&self, what: &str, limit: Duration, mut found: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + limit;
        while Instant::now() < deadline {
            match found() {
                Some(value) => return value,
                None => thread::sleep(Duration::from_millis(500)),
            }
        }
        self.fail(&format!("waited {limit:?} for {what}"))
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        // Without the script's kubeconfig, these tests would change whatever cluster is current.
        let kubeconfig = concat!(env!("CARGO_MANIFEST_DIR"), "/.cache/kubeconfig");
        let mut command = Command::new(program);
        command.env("KUBECONFIG", kubeconfig).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        command.args(["--namespace", self.namespace]).args(arguments);
        command
    }

    fn run(&self, program: &str, arguments: &[&str], input: &str) -> String {
        let mut command = self.command(program, arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        if !output.status.success() {
            self.fail(&format!(
                "{program} {}: {}",
                arguments.join(" "),
                String::from_utf8_lossy(&output.stderr)
            ));
        }
        String::from_utf8(output.stdout).unwrap()
    }

    /// Shows the namespace first, since the cluster is gone by the time that someone reads the failure.
    fn fail(&self, message: &str) -> ! {
        for arguments in [
            "get pods",
            "get swale",
            "get events --field-selector=type=Warning",
            "logs --selector=app.kubernetes.io/name=swale --prefix --tail=30 --ignore-errors",
        ] {
            let output = self.command("kubectl", &arguments.split(' ').collect::<Vec<_>>()).output().unwrap();
            eprintln!(
                "$ kubectl {arguments}\n{}",
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
            );
        }
        panic!("{message}")
    }
}

impl Drop for Forward {
    fn drop(&mut self) {
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}
