use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

/// What `helm template` makes of the chart, for the namespace `farm`.
pub struct Chart(Vec<Value>);

impl Chart {
    pub fn render(values: &Value) -> Self {
        Self::try_render(values).unwrap_or_else(|cause| panic!("helm refused {values}: {cause}"))
    }

    /// Fails with what Helm has said.
    pub fn try_render(values: &Value) -> Result<Self, String> {
        let mut helm = Command::new("helm");
        helm.args(["template", "swale", concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/swale")]);
        helm.args(["--namespace=farm", "--set=crds.install=false", "--values=-"]);
        let mut helm =
            helm.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        helm.stdin.take().unwrap().write_all(values.to_string().as_bytes()).unwrap();
        let output = helm.wait_with_output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let text = String::from_utf8(output.stdout).unwrap();
        Ok(Self(text.split("\n---\n").map(|document| serde_yaml::from_str(document).unwrap()).collect()))
    }

    /// The first of that kind whose name starts with `name`.
    pub fn object(&self, kind: &str, name: &str) -> &Value {
        let is_named = |object: &Value| object["metadata"]["name"].as_str().unwrap().starts_with(name);
        self.0.iter().find(|object| object["kind"] == kind && is_named(object)).unwrap()
    }

    pub fn exact_object(&self, kind: &str, name: &str) -> &Value {
        self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    }

    /// The configuration of the gateway that connects to the MQTT broker.
    pub fn mqtt_gateway(&self) -> Value {
        let file = &self.object("ConfigMap", "swale-gateway")["data"]["gateway-mqtt.json"];
        serde_json::from_str(file.as_str().unwrap()).unwrap()
    }
}
