use std::process::Command;

use serde_json::json;
use swale_tests::{Brokers, Site, column, eventually, free_port, reading, scratch};

const PASSWORD: &str = "correct-horse-battery";

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn tls_and_scram_come_from_one_folder_and_no_secret_reaches_a_log() {
    let store = scratch("certificate").join("broker.p12");
    let keytool = |arguments: &str| {
        let mut keytool = Command::new("keytool");
        keytool
            .args(arguments.split(' '))
            .args(["-alias", "broker", "-storepass", "changeit", "-keystore"])
            .arg(&store);
        String::from_utf8(keytool.output().unwrap().stdout).unwrap()
    };
    keytool("-genkeypair -keyalg EC -dname CN=broker -ext SAN=ip:127.0.0.1");
    let (authority, address) = (keytool("-exportcert -rfc"), format!("127.0.0.1:{}", free_port()));
    let properties = format!(
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL\n\
         ssl.keystore.location={}\nssl.keystore.password=changeit\nsasl.enabled.mechanisms=SCRAM-SHA-512\n\
         listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
         org.apache.kafka.common.security.scram.ScramLoginModule required;\n",
        store.display()
    );
    let user = ["--add-scram", &format!("SCRAM-SHA-512=[name=swale,password={PASSWORD}]")];
    let brokers =
        Brokers::start_with("secure-broker", 1, &format!(",SASL_SSL://{address}"), &properties, &user);
    let mut site = Site::new(&brokers, "secure", &[]);
    site.bootstrap_servers = address;
    let client = |password| {
        [
            ("security.protocol", "SASL_SSL"),
            ("sasl.mechanism", "SCRAM-SHA-512"),
            ("sasl.username", "swale"),
            ("sasl.password", password),
            ("ssl.ca.pem", authority.as_str()),
        ]
    };

    site.set_kafka_properties(&client("wrong-horse-battery"));
    for refused in [site.engine("Ingestion/site"), site.gateway()] {
        eventually("the cause in the log", || refused.log().contains("Authentication failed").then_some(()));
        assert_eq!((refused.status("/readyz"), refused.status("/healthz")), (Some(503), Some(200)));
        assert!(!refused.log().contains("horse"));
    }
    site.set_kafka_properties(&client(PASSWORD));
    let servers = site.start();
    site.post(&[reading("g", "a", 7.0, None)]);
    assert_eq!(column(&site.wait_for(site.output("Splitter/site"), 1), "value"), json!([7.0]));
    assert!(servers.values().all(|server| !server.log().contains("horse")));

    site.set_kafka_properties(&[("security.protocol", PASSWORD)]);
    let mut misconfigured = site.gateway();
    assert_eq!(misconfigured.wait_for_exit().code(), Some(2));
    assert!(misconfigured.log().contains("security.protocol") && !misconfigured.log().contains("horse"));
}
