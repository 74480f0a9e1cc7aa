use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::{eventually, free_port, scratch};

const LOGGING: &str = "appender.out.type=Console\nappender.out.name=out\nappender.out.layout.type=PatternLayout\n\
    appender.out.layout.pattern=%d %p %c{1} %m%n\nrootLogger.level=WARN\nrootLogger.appenderRef.out.ref=out\n\
    logger.groups.name=org.apache.kafka.coordinator\nlogger.groups.level=INFO\n";

/// Runs a command until standard input closes, so a broker can't outlive its test, however that ends.
/// A line of input is a signal to send it.
const TETHER: &str =
    r#"exec 3<&0; "$@" & while read -r signal <&3; do kill -"$signal" $!; done; kill -KILL $!; wait"#;

/// An Apache Kafka cluster in KRaft mode. Every topic is on every broker.
pub struct Brokers {
    folder: PathBuf,
    ports: Vec<u16>,
    running: Vec<Option<Child>>,
}

/// A partition's files at some moment.
pub struct Snapshot {
    folder: PathBuf,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Snapshot {
    /// Drops the last `count` record batches, which a transaction's marker counts as.
    pub fn without_last_batches(mut self, count: usize) -> Self {
        let segments =
            self.files.iter_mut().filter(|(file, _)| file.extension().is_some_and(|end| end == "log"));
        let (_, log) = segments.max().unwrap();
        // A batch starts with its offset in 8 bytes, and the length of the rest in 4.
        let next = |at: &usize| {
            Some(at + 12 + u32::from_be_bytes(log.get(at + 8..at + 12)?.try_into().ok()?) as usize)
        };
        let starts: Vec<_> =
            std::iter::successors(Some(0), next).filter(|start| *start <= log.len()).collect();
        log.truncate(starts[starts.len() - 1 - count]);
        self
    }
}

impl Brokers {
    pub fn start(name: &str, count: usize) -> Self {
        Self::start_with(name, count, "", "", &[])
    }

    /// With more `listeners` (after a comma), `properties`, and arguments for formatting the storage.
    pub fn start_with(name: &str, count: usize, listeners: &str, properties: &str, format: &[&str]) -> Self {
        let ports = |_| (0..count).map(|_| free_port()).collect::<Vec<_>>();
        let [ports, controllers] = [0, 1].map(ports);
        let voters: Vec<_> =
            controllers.iter().enumerate().map(|(id, port)| format!("{id}@127.0.0.1:{port}")).collect();
        let mut brokers = Self { folder: scratch(name), ports, running: (0..count).map(|_| None).collect() };
        fs::write(brokers.folder.join("log4j2.properties"), LOGGING).unwrap();
        for (id, controller) in controllers.iter().enumerate() {
            let (port, voters, in_sync) = (brokers.ports[id], voters.join(","), count / 2 + 1);
            let config = format!(
                "process.roles=broker,controller\nnode.id={id}\ncontroller.quorum.voters={voters}\n\
                 controller.listener.names=CONTROLLER\nlog.dirs=data-{id}\nauto.create.topics.enable=false\n\
                 listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}{listeners}\n\
                 advertised.listeners=PLAINTEXT://127.0.0.1:{port}{listeners}\n\
                 default.replication.factor={count}\nmin.insync.replicas={in_sync}\n\
                 offsets.topic.replication.factor={count}\noffsets.topic.num.partitions=2\n\
                 transaction.state.log.replication.factor={count}\ntransaction.state.log.min.isr={in_sync}\n\
                 transaction.state.log.num.partitions=2\ngroup.initial.rebalance.delay.ms=0\n\
                 log.cleaner.dedupe.buffer.size=33554432\nlog.index.size.max.bytes=262144\n{properties}"
            );
            let file = format!("server-{id}.properties");
            fs::write(brokers.folder.join(&file), config).unwrap();
            let mut formatter = Command::new("java");
            formatter.args(java_options()).current_dir(&brokers.folder).arg("kafka.tools.StorageTool");
            formatter
                .args(["format", "--cluster-id", "c3dhbGUtdGVzdC1rYWZrYQ", "--config", &file])
                .args(format);
            let formatted = formatter.output().unwrap();
            assert!(formatted.status.success(), "{}", String::from_utf8_lossy(&formatted.stderr));
        }
        (0..count).for_each(|id| brokers.launch(id));
        brokers.wait_for_all();
        brokers
    }

    pub fn servers(&self) -> String {
        self.ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    /// With SIGKILL.
    pub fn kill(&mut self, id: usize) {
        // Waiting closes the tether's input first.
        self.running[id].take().map(|mut tether| tether.wait().unwrap());
    }

    /// With SIGTERM, so that it first gives up its partitions.
    pub fn stop(&mut self, id: usize) {
        writeln!(self.running[id].as_ref().unwrap().stdin.as_ref().unwrap(), "TERM").unwrap();
        eventually("the broker to stop", || {
            std::net::TcpStream::connect(("127.0.0.1", self.ports[id])).err()
        });
        self.kill(id);
    }

    /// With SIGSTOP, so that its connections stay open and nothing is answered.
    pub fn freeze(&self, id: usize) {
        let mut tether = self.running[id].as_ref().unwrap().stdin.as_ref().unwrap();
        writeln!(tether, "STOP").unwrap();
    }

    /// How much of its files a broker has given the kernel to write to the disk, in whole pages. Linux only.
    pub fn bytes_written(&self, id: usize) -> u64 {
        let tether = self.running[id].as_ref().unwrap().id();
        let java = fs::read_to_string(format!("/proc/{tether}/task/{tether}/children")).unwrap();
        let counts = fs::read_to_string(format!("/proc/{}/io", java.trim())).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("write_bytes: ")).unwrap().parse().unwrap()
    }

    /// Copies a partition's folder on a lone broker, as it is now.
    pub fn snapshot(&self, topic: &str, partition: i32) -> Snapshot {
        let folder = self.folder.join("data-0").join(format!("{topic}-{partition}"));
        let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        // A file may be renamed or deleted meanwhile.
        Snapshot {
            files: files.filter_map(|file| Some((file.clone(), fs::read(file).ok()?))).collect(),
            folder,
        }
    }

    /// Kills a lone broker, whose disk then has no more of some partitions than their `snapshots`.
    pub fn cut_power(&mut self, snapshots: &[Snapshot]) {
        self.kill(0);
        for Snapshot { folder, files } in snapshots {
            fs::remove_dir_all(folder).and_then(|()| fs::create_dir(folder)).unwrap();
            files.iter().for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
        }
    }

    /// Starts a killed broker again, on its old data.
    pub fn revive(&mut self, id: usize) {
        self.launch(id);
        self.wait_for_all();
    }

    fn launch(&mut self, id: usize) {
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.folder.join(format!("broker-{id}.log")))
            .unwrap();
        let mut tether = Command::new("sh");
        tether.args(["-c", TETHER, "tether", "java"]).args(java_options()).current_dir(&self.folder);
        tether.args(["kafka.Kafka", &format!("server-{id}.properties")]);
        self.running[id] =
            Some(tether.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    fn wait_for_all(&self) {
        let client: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", self.servers())
            .set("reconnect.backoff.max.ms", "500")
            .create()
            .unwrap();
        eventually(&format!("the brokers in {}", self.folder.display()), || {
            let metadata = client.fetch_metadata(None, Duration::from_secs(1)).ok()?;
            (metadata.brokers().len() == self.ports.len()).then_some(())
        });
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        (0..self.ports.len()).for_each(|id| self.kill(id));
    }
}

fn java_options() -> Vec<String> {
    let jars = env::var("SWALE_TEST_KAFKA_LIBS").expect("SWALE_TEST_KAFKA_LIBS is not set; use tests/run");
    let options = ["-Xmx512m", "-XX:+UseSerialGC", "-Dlog4j2.configurationFile=log4j2.properties"];
    // Without the optimising compiler a broker starts in half the CPU time. A benchmark needs it.
    let quick = cfg!(debug_assertions).then_some("-XX:TieredStopAtLevel=1");
    options.into_iter().chain(quick).map(String::from).chain(["-cp".into(), format!("{jars}/*")]).collect()
}
