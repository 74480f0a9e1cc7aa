//! The ways into a release from outside its cluster.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread;

use crate::{Gateway, Reader, Release};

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

    /// Through a node port, which unlike a forward outlives the pods.
    pub fn gateway(&self) -> Gateway {
        let node = self.each("nodes", ".status.addresses[0].address").remove(0);
        let port = self.get("service swale-gateway")["spec"]["ports"][0]["nodePort"].take();
        let token = self.kubectl("get secret swale-tokens --output=go-template={{.data.token|base64decode}}");
        Gateway { address: format!("{node}:{port}"), token }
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
