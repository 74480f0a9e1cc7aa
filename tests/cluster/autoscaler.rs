//! The HorizontalPodAutoscaler of docs/guides/pools.md, with a stand-in for Prometheus and its adapter.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{Process, Release, free_port, scratch, self_signed};

const API: &str = "v1beta1.external.metrics.k8s.io";
/// Serves the number in the file `lag` as the external metric.
const ADAPTER: &str = "
import http.server, json, ssl, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        version = 'external.metrics.k8s.io/v1beta1'
        if self.path.split('?')[0] == '/apis/' + version:
            metric = dict(name='swale_lag_seconds', singularName='', namespaced=True, kind='ExternalMetricValueList', verbs=['get'])
            answer = dict(kind='APIResourceList', apiVersion='v1', groupVersion=version, resources=[metric])
        elif '/swale_lag_seconds?labelSelector=swale_dev_pool%3Dsite' in self.path:
            item = dict(metricName='swale_lag_seconds', timestamp=time.strftime('%FT%TZ', time.gmtime()), value=open('lag').read())
            answer = dict(kind='ExternalMetricValueList', apiVersion=version, metadata={}, items=[item])
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header('Content-Type', 'application/json')
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())
server = http.server.ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler)
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain('keys.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
";

pub(crate) fn scales_the_pool_to_two(release: &Release, pods: &str) {
    let (folder, port) = (scratch("adapter"), free_port());
    fs::write(folder.join("keys.pem"), self_signed("adapter").concat()).unwrap();
    fs::write(folder.join("lag"), "0").unwrap();
    // This machine's address on the network of kind's nodes.
    let node = release.node_address();
    let socket = std::net::UdpSocket::bind("0.0.0.0:0").unwrap();
    let address = socket.connect((node, 9)).and_then(|()| socket.local_addr()).unwrap().ip().to_string();
    let mut python = Command::new("python3");
    python.args(["-c", ADAPTER, &address, &port.to_string()]).current_dir(&folder);
    let _adapter = Process::start(&mut python, folder.join("log"));
    register(release, &address, port);

    let docs = include_str!("../../docs/guides/pools.md");
    let manifest =
        docs.split("```yaml\n").find(|block| block.contains("kind: HorizontalPodAutoscaler")).unwrap();
    release.apply(&serde_yaml::from_str::<Value>(manifest.split("```").next().unwrap()).unwrap());
    let pod = release.each(pods, ".metadata.name").remove(0);
    release.wait_until("the autoscaler to add a replica", || {
        let page = release.kubectl(&format!(
            "get --raw=/api/v1/namespaces/{}/pods/{pod}:9090/proxy/metrics",
            release.namespace
        ));
        let lags = page.lines().filter(|line| line.starts_with("swale_lag_seconds{"));
        let most = lags.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).fold(0.0, f64::max);
        fs::write(folder.join("lag"), most.round().to_string()).unwrap();
        release.get("deployment pool-site")["status"]["readyReplicas"] == 2
    });
    assert_eq!(release.status_when("ingestion/site", "Running")["replicas"], 2);
    // While it doesn't answer, no namespace could be deleted.
    release.kubectl(&format!("delete horizontalpodautoscaler/pool-site apiservice/{API}"));
}

fn register(release: &Release, address: &str, port: u16) {
    let metadata = json!({"name": "adapter", "labels": {"kubernetes.io/service-name": "adapter"}});
    release.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 443}]}}));
    release.apply(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata,
        "addressType": "IPv4", "ports": [{"name": "", "port": port}], "endpoints": [{"addresses": [address], "conditions": {"ready": true}}],
    }));
    let spec = json!({
        "group": "external.metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": release.namespace, "name": "adapter"}, "insecureSkipTLSVerify": true,
    });
    release.apply(&json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": API}, "spec": spec}));
}
