//! The ways into a release from outside its cluster.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread;

use crate::{Console, Gateway, Reader, Release};

/// A `kubectl port-forward` to the bundled Kafka. A release can have one at a time.
pub struct KafkaForward {
    kubectl: Child,
    address: String,
}

impl Release {
    pub fn kafka(&self) -> KafkaForward {
        let arguments = format!("port-forward --address=127.0.0.1 pod/swale-kafka-0 {}", self.kafka_port);
        let mut kubectl = self.command("kubectl", &arguments).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(kubectl.stdout.take().unwrap()).lines();
        assert!(lines.next().unwrap().unwrap().starts_with("Forwarding"));
        thread::spawn(move || lines.map_while(Result::ok).count());
        KafkaForward { kubectl, address: format!("127.0.0.1:{}", self.kafka_port) }
    }

    pub fn gateway(&self) -> Gateway {
        Gateway { address: self.node_port("swale-gateway"), token: self.token("swale-tokens") }
    }

    /// `access` is `read` or `command`.
    pub fn console(&self, access: &str) -> Console {
        Console {
            url: format!("http://{}", self.node_port("swale-console")),
            token: self.token(&format!("swale-console-{access}")),
        }
    }

    pub fn node_address(&self) -> String {
        self.each("nodes", ".status.addresses[0].address").remove(0)
    }

    /// Unlike a forward, it outlives the pods.
    pub fn node_port(&self, service: &str) -> String {
        let node = self.node_address();
        format!("{node}:{}", self.get(&format!("service {service}"))["spec"]["ports"][0]["nodePort"])
    }

    fn token(&self, secret: &str) -> String {
        self.kubectl(&format!("get secret {secret} --output=go-template={{{{.data.token|base64decode}}}}"))
    }
}

impl KafkaForward {
    pub fn reader(&self, topic: &str) -> Reader {
        Reader::new(&self.address, topic)
    }
}

impl Drop for KafkaForward {
    fn drop(&mut self) {
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}
