use std::fs;
use std::process::Command;

use serde_json::json;
use swale_tests::{
    Brokers, Chart, Process, Site, column, eventually, free_port, program, reading, scratch, self_signed,
};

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

/// The system's OpenSSL finds the authorities unaided, and the vendored one doesn't. So this asks librdkafka which it loaded.
#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn tls_trusts_the_systems_authorities_wherever_openssl_was_built_to_look_unless_others_are_named() {
    let [authority, _] = self_signed("127.0.0.1");
    let own = scratch("authority").join("own.pem");
    fs::write(&own, &authority).unwrap();
    let own = own.to_str().unwrap();
    let found = |properties: &[(&str, &str)], variables: &[(&str, &str)]| {
        let folder = scratch("authority-properties");
        for (name, value) in [("security.protocol", "SSL"), ("debug", "security")].iter().chain(properties) {
            fs::write(folder.join(name), value).unwrap();
        }
        let mut gateway = program("swale");
        gateway.args([
            "gateway",
            "--listen=127.0.0.1:0",
            "--metrics-listen=127.0.0.1:0",
            "--log-format=json",
        ]);
        gateway.args(["--log-level=debug", &format!("--kafka-bootstrap-servers=127.0.0.1:{}", free_port())]);
        gateway.env_remove("SSL_CERT_FILE").env_remove("SSL_CERT_DIR").envs(variables.iter().copied());
        let gateway = Process::start(gateway.env("SWALE_KAFKA_PROPERTIES", &folder), folder.join(".log"));
        let log =
            eventually("a try to connect", || Some(gateway.log()).filter(|log| log.contains("refused")));
        let (_, rest) = log.split_once(r#"Setting default CA certificate location for kafka to \""#)?;
        Some(rest.split('\\').next()?.to_owned())
    };
    let bundle = found(&[], &[]).expect("librdkafka looked for the system's authorities");
    assert!(fs::read_to_string(bundle).unwrap().contains("BEGIN CERTIFICATE"));
    assert_eq!(found(&[("ssl.ca.pem", &authority)], &[]), None);
    assert_eq!(found(&[("ssl.ca.location", own)], &[]), None);
    assert_eq!(found(&[], &[("SSL_CERT_FILE", own)]), None);
}

#[test]
#[ignore = "needs Helm: tests/run kafka"]
fn the_chart_turns_tls_on_with_or_without_a_secret() {
    let sasl = json!({"username": "swale", "passwordSecret": "swale"});
    for (mut kafka, protocol) in [
        (json!({"sasl": sasl}), "SASL_PLAINTEXT"),
        (json!({"sasl": sasl, "tls": {"enabled": true}}), "SASL_SSL"),
        (json!({"tls": {"enabled": true}}), "SSL"),
        (json!({"tls": {"caSecret": "ca"}}), "SSL"),
    ] {
        kafka["bootstrapServers"] = json!("kafka.invalid:9093");
        let chart = Chart::render(&json!({"kafka": kafka}));
        assert_eq!(chart.object("ConfigMap", "swale-kafka-client")["data"]["security.protocol"], protocol);
    }
}

#[test]
#[ignore = "needs Helm: tests/run kafka"]
fn the_chart_refuses_half_a_login_and_tls_for_its_own_broker() {
    for (kafka, cause) in [
        (
            json!({"bootstrapServers": "kafka.invalid:9093", "sasl": {"username": "swale"}}),
            "passwordSecret must go with",
        ),
        (json!({"tls": {"enabled": true}}), "set kafka.bootstrapServers"),
    ] {
        assert!(
            Chart::try_render(&json!({"kafka": kafka})).is_err_and(|said| said.contains(cause)),
            "{kafka}"
        );
    }
}
