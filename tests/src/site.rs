use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, TopicPartitionList};
use serde_json::{Value, json};
use swale_crds::{Earlier, PlanSummary, PoolPlan, Resource, ResourceId, ResourceSummary, Stage, Topic};
use swale_events::Timestamp;
use swale_log::kafka::{Kafka, KafkaOptions, TopicContent, TopicLayout, Topics};

use crate::records::{Reader, Record};
use crate::server::Server;
use crate::{
    Brokers, Console, FakeClock, Gateway, Mosquitto, block_on, eventually, free_port, program, resource,
    scratch,
};

pub const PARTITIONS: i32 = 4;
const TIMEOUT: Duration = Duration::from_secs(10);

/// One release's worth of Swale, under a topic prefix of its own. It does by hand what the operator would.
pub struct Site {
    /// Where Swale's programs reach Kafka. The test's own clients keep to the plain listener.
    pub bootstrap_servers: String,
    /// For Sinks.
    pub mqtt_broker: Option<Value>,
    /// The wall clock of the programs that start from now on.
    pub clock: Option<FakeClock>,
    /// As the operator's `--topics-sync`, from the next [`Self::apply`] on.
    pub sync: bool,
    /// As its `--topics-volume`, likewise.
    pub volume: Option<u64>,
    /// Another build of `swale`, for the programs that start from now on.
    pub other_build: Option<PathBuf>,
    /// Of the topics that [`Self::apply`] makes.
    pub partitions: i32,
    properties: Option<PathBuf>,
    servers: String,
    prefix: String,
    folder: PathBuf,
    gateway_port: u16,
    stages: BTreeMap<String, Stage>,
}

/// Telemetry with one reading of the quantity `t`.
pub fn reading(group: &str, node: &str, value: f64, timestamp: Option<i64>) -> Value {
    json!({"nodeGroupId": group, "nodeId": node, "timestamp": timestamp, "measurements": [{"name": "t", "value": value}]})
}

impl Site {
    /// With `Ingestion/site` and `Splitter/site` of the quantity `t`, and then `more`.
    pub fn new(brokers: &Brokers, name: &str, more: &[(&str, &str)]) -> Self {
        Self::with_partitions(brokers, name, more, PARTITIONS)
    }

    pub fn with_partitions(brokers: &Brokers, name: &str, more: &[(&str, &str)], partitions: i32) -> Self {
        let mut site = Self {
            partitions,
            bootstrap_servers: brokers.servers(),
            mqtt_broker: None,
            clock: None,
            sync: false,
            volume: None,
            other_build: None,
            properties: None,
            servers: brokers.servers(),
            prefix: format!("{name}."),
            folder: scratch(name),
            gateway_port: free_port(),
            stages: BTreeMap::new(),
        };
        site.apply(more);
        site
    }

    /// Plans `Kind/name` and spec pairs, and makes their topics. Engines started from now on begin their
    /// computation now, unless they carry on from a stored position.
    pub fn apply(&mut self, more: &[(&str, &str)]) {
        let first = [("Ingestion/site", "quantities: [{name: t}]"), ("Splitter/site", "quantities: [t]")];
        let specs: BTreeMap<_, _> = first.iter().chain(more).copied().collect();
        let decode = |(id, spec): (&str, &str)| {
            let ((kind, name), spec) =
                (id.split_once('/').unwrap(), serde_yaml::from_str::<Value>(spec).unwrap());
            Resource::decode(&resource(kind, name, spec))
        };
        let resources: Vec<_> = specs.into_iter().map(|resource| decode(resource).unwrap()).collect();
        let standing = swale_crds::standing_topics(&self.prefix);
        let mut topics: BTreeMap<_, _> =
            standing.iter().map(|topic| (topic.to_string(), TopicContent::Events)).collect();
        topics.insert(self.topic(swale_events::topics::PLAN), TopicContent::State);
        topics.insert(self.topic(swale_events::topics::IN_FORCE), TopicContent::State);
        topics.insert(self.topic(swale_events::topics::WATERMARK_REQUESTS), TopicContent::State);
        topics.insert(self.topic(swale_events::topics::GATEWAY_STATE), TopicContent::State);
        for planned in swale_crds::plan(&resources, &self.prefix) {
            let mut stage = planned.outcome.unwrap();
            stage.start_time = Some(Timestamp::now());
            let events = [stage.input_topics(), stage.output_topics()].concat();
            topics.extend(events.iter().map(|topic| (topic.to_string(), TopicContent::Events)));
            topics.insert(stage.state_topic.to_string(), TopicContent::State);
            if stage.parameters.report().is_some() {
                topics.insert(self.topic(swale_events::topics::REPORTS_INDEX), TopicContent::State);
                topics.insert(self.topic(swale_events::topics::REPORTS_PAGES), TopicContent::Events);
                topics.insert(self.topic(swale_events::topics::REPORTS_WORKBOOKS), TopicContent::Events);
            }
            self.stages.insert(stage.id.to_string(), stage);
        }
        let options = KafkaOptions { kafka_bootstrap_servers: self.servers.clone(), kafka_properties: None };
        let retention = self.volume.is_none().then_some(Duration::from_secs(86_400));
        let layout = TopicLayout {
            create: true,
            partitions: self.partitions as u16,
            replicas: None,
            retention,
            volume: self.volume,
            sync: self.sync,
        };
        let mut admin = Topics::new(&Kafka::new(&options).unwrap(), layout).unwrap();
        assert_eq!(eventually("topics", || block_on(admin.ensure(&topics)).ok()), BTreeMap::new());
    }

    /// As [`Self::apply`] for one resource that reads only the Splitter. It leaves the others as they are.
    pub fn add(&mut self, id: &str, spec: &str) {
        let mut others = self.stages.clone();
        others.remove(id);
        self.apply(&[(id, spec)]);
        self.stages.extend(others);
    }

    /// As [`Self::apply`], with the times that the operator gives an edit.
    pub fn edit(&mut self, more: &[(&str, &str)]) {
        let before = self.stages.clone();
        self.apply(more);
        let earlier = |id: &ResourceId| Earlier::of(before.get(&id.to_string())?);
        swale_crds::fill_in_times(self.stages.values_mut(), earlier, None, Timestamp::now());
    }

    pub fn stage(&self, id: &str) -> &Stage {
        &self.stages[id]
    }

    /// Has a resource read all of another site's topic, in place of its own input.
    pub fn redirect(&mut self, id: &str, topic: &str) {
        let stage = self.stages.get_mut(id).unwrap();
        (stage.inputs[0].topic, stage.start_time) = (Topic::new("", topic), None);
    }

    /// As the operator keeps it through an edit.
    pub fn set_start_time(&mut self, id: &str, time: Option<Timestamp>) {
        self.stages.get_mut(id).unwrap().start_time = time;
    }

    /// A shared topic's whole name.
    pub fn topic(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The topic of a resource's own.
    pub fn output(&self, id: &str) -> &str {
        &self.stage(id).routes[0][0]
    }

    /// For the programs that start from now on.
    pub fn set_kafka_properties(&mut self, properties: &[(&str, &str)]) {
        let folder = self.properties.insert(scratch(&format!("{}properties-{}", self.prefix, free_port())));
        properties.iter().for_each(|(name, value)| fs::write(folder.join(name), value).unwrap());
    }

    fn command(&self, server: &str) -> Command {
        let mut command = self.other_build.as_ref().map_or_else(|| program("swale"), Command::new);
        command.args([server, "--kafka-bootstrap-servers", &self.bootstrap_servers]);
        command.envs(self.properties.iter().map(|folder| ("SWALE_KAFKA_PROPERTIES", folder)));
        self.clock.iter().for_each(|clock| clock.give_to(&mut command));
        command
    }

    /// Of an engine or a pool. An earlier release needs every window to state its `lateness`.
    fn configuration(&self, json: Value) -> String {
        let text = json.to_string();
        if self.other_build.is_none() || text.contains(r#""lateness":"#) {
            return text;
        }
        text.replace(r#""grace":"#, r#""lateness":"0s","grace":"#)
    }

    /// Starts a replica, and doesn't wait for it.
    pub fn engine(&self, id: &str) -> Server {
        let name = id.replace('/', "-");
        let config = self.folder.join(format!("{name}-{}.json", free_port()));
        fs::write(&config, self.configuration(json!(self.stage(id)))).unwrap();
        self.engine_with("--config", config, &name)
    }

    /// Starts a replica of a pool, and doesn't wait for it. It runs what was last [published](Self::publish_pool).
    pub fn pool(&self, name: &str) -> Server {
        self.engine_with("--pool", self.folder.join(format!("pool-{name}.json")), &format!("pool-{name}"))
    }

    /// A replica of `pool/NAME`, or of the resource `Kind/name`.
    pub fn server(&self, id: &str) -> Server {
        id.strip_prefix("pool/").map_or_else(|| self.engine(id), |name| self.pool(name))
    }

    /// What runs a resource, as [`Self::server`] names it.
    pub fn host(&self, id: &str) -> String {
        self.stage(id).pool.as_ref().map_or(id.into(), |name| format!("pool/{name}"))
    }

    fn engine_with(&self, flag: &str, config: PathBuf, name: &str) -> Server {
        let mut command = self.command("engine");
        command.arg(flag).arg(config).arg("--secrets").arg(self.folder.join("secrets"));
        command.envs(self.mqtt_broker.iter().map(|broker| ("SWALE_MQTT_BROKER", broker.to_string())));
        Server::start(command, &self.folder, name)
    }

    pub fn ids(&self) -> Vec<String> {
        self.stages.keys().cloned().collect()
    }

    /// Places a resource in a pool or in none, and tells no pool yet.
    pub fn place(&mut self, id: &str, pool: Option<&str>) {
        let stage = self.stages.get_mut(id).unwrap();
        let later = stage.epoch().map(|before| before + 1).max(Some(Timestamp::now()));
        (stage.pool, stage.move_time) = (pool.map(Into::into), later);
    }

    /// Gives a pool's replicas its present members.
    pub fn publish_pool(&self, name: &str) {
        let members = self.stages.values().filter(|stage| stage.pool.as_deref() == Some(name));
        let (plan, new) =
            (PoolPlan::new(name, &self.prefix, members.cloned().collect()), self.folder.join("new.json"));
        fs::write(&new, self.configuration(json!(plan))).unwrap();
        fs::rename(new, self.folder.join(format!("pool-{name}.json"))).unwrap();
    }

    /// Moves a resource, and tells the pools that it leaves and joins.
    pub fn move_to(&mut self, id: &str, pool: Option<&str>) {
        let before = self.stage(id).pool.clone();
        self.place(id, pool);
        before.as_deref().into_iter().chain(pool).for_each(|name| self.publish_pool(name));
    }

    /// Moves every resource into a pool.
    pub fn pool_all(&mut self, name: &str) {
        self.ids().iter().for_each(|id| self.place(id, Some(name)));
        self.publish_pool(name);
    }

    /// Gives its folder.
    pub fn set_secret(&self, name: &str, key: &str, value: &str) -> PathBuf {
        let folder = self.folder.join("secrets").join(name);
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(key), value)).unwrap();
        folder
    }

    /// Publishes the plan, and starts a console whose tokens are `read` and `command`.
    pub fn console(&self, flags: &[&str]) -> (Server, Console) {
        self.console_at(&format!("127.0.0.1:{}", free_port()), flags)
    }

    pub fn console_at(&self, address: &str, flags: &[&str]) -> (Server, Console) {
        let outline =
            serde_json::to_vec(&PlanSummary::new(self.stages.values().map(ResourceSummary::of))).unwrap();
        self.produce(&self.topic(swale_events::topics::PLAN), 0, b"outline", &outline);
        let mut command = self.command("console");
        command.args(["--console-listen", address, "--topic-prefix", &self.prefix]).args(flags);
        for token in ["read", "command"] {
            command.arg(format!("--{token}-tokens")).arg(self.set_secret(token, "token", token));
        }
        command.arg("--secrets").arg(self.folder.join("secrets"));
        let console = Console { url: format!("http://{address}"), token: "read".into() };
        (Server::start(command, &self.folder, "console"), console)
    }

    pub fn gateway(&self) -> Server {
        self.gateway_with(&[])
    }

    pub fn gateway_with(&self, flags: &[&str]) -> Server {
        self.gateway_at(self.gateway_port, flags)
    }

    /// A gateway that is a client of `mosquitto`, once it has connected.
    pub fn mqtt_gateway(&self, mosquitto: &Mosquitto, client_id: &str, mut settings: Value) -> Server {
        settings["mqtt"]["broker"] = mosquitto.broker();
        let file = self.folder.join("gateway.json");
        fs::write(&file, settings.to_string()).unwrap();
        let gateway =
            self.gateway_at(0, &["--mqtt-client-id", client_id, "--gateway-config", file.to_str().unwrap()]);
        eventually("the MQTT connection", || {
            (gateway.metric("swale_gateway_mqtt_connected") == 1.0).then_some(())
        });
        gateway
    }

    fn gateway_at(&self, port: u16, flags: &[&str]) -> Server {
        let mut command = self.command("gateway");
        command.args(["--listen", &format!("127.0.0.1:{port}"), "--topic-prefix", &self.prefix]).args(flags);
        Server::start(command, &self.folder, "gateway")
    }

    /// The gateway, as `gateway`, a replica of each pool, as `pool/NAME`, and one of each other resource, by its
    /// `Kind/name`; all ready.
    pub fn start(&self) -> BTreeMap<String, Server> {
        let mut servers = BTreeMap::from([("gateway".into(), self.gateway())]);
        for id in self.stages.keys() {
            servers.entry(self.host(id)).or_insert_with_key(|host| self.server(host));
        }
        servers.values().for_each(Server::wait_until_ready);
        for (id, stage) in self.stages.iter().filter(|(_, stage)| stage.pool.is_some()) {
            servers[&self.host(id)].wait_until(stage, "Running");
        }
        servers
    }

    pub fn door(&self) -> Gateway {
        Gateway { address: format!("127.0.0.1:{}", self.gateway_port), token: String::new() }
    }

    #[track_caller]
    pub fn post(&self, events: &[Value]) {
        self.door().post(events);
    }

    /// For a client of the test's own.
    pub fn client_config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.servers).clone()
    }

    /// Writes to a topic, past the gateway.
    pub fn produce(&self, topic: &str, partition: i32, key: &[u8], payload: &[u8]) {
        self.produce_all(topic, [(partition, key.to_vec(), payload.to_vec())]);
    }

    /// Each record is a partition, a key and a payload.
    pub fn produce_all(&self, topic: &str, records: impl IntoIterator<Item = (i32, Vec<u8>, Vec<u8>)>) {
        let producer: FutureProducer = self.client_config().set("linger.ms", "0").create().unwrap();
        for (partition, key, payload) in records {
            block_on(
                producer.send(FutureRecord::to(topic).partition(partition).key(&key).payload(&payload), None),
            )
            .unwrap();
        }
    }

    /// All that is committed on a topic by now, partition by partition.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        self.wait_for(topic, 0)
    }

    /// As [`Self::read`], once there are at least `count` records.
    #[track_caller]
    pub fn wait_for(&self, topic: &str, count: usize) -> Vec<Record> {
        let mut reader = self.reader(topic);
        eventually(&format!("{count} records on {topic}"), || {
            (reader.records().len() >= count).then_some(())
        });
        reader.into_records()
    }

    /// As retention would.
    pub fn delete_all_records(&self, topic: &str) {
        let mut ends = rdkafka::TopicPartitionList::new();
        ends.add_partition_range(topic, 0, self.partitions - 1);
        ends.set_all_offsets(rdkafka::Offset::End).unwrap();
        let admin: rdkafka::admin::AdminClient<_> = self.client_config().create().unwrap();
        let deleted = block_on(admin.delete_records(&ends, &rdkafka::admin::AdminOptions::new())).unwrap();
        deleted.elements().iter().for_each(|partition| partition.error().unwrap());
    }

    pub fn reader(&self, topic: &str) -> Reader {
        Reader::new(&self.servers, topic)
    }

    /// The broker that leads a partition.
    pub fn leader(&self, topic: &str, partition: usize) -> usize {
        let client: BaseConsumer = self.client_config().create().unwrap();
        client.fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0].partitions()[partition].leader()
            as usize
    }

    /// A resource's watermark: the receive time before which all its outputs are written.
    pub fn complete_through(&self, id: &str) -> Option<Timestamp> {
        self.watermarks(id)?.into_iter().min()
    }

    /// As [`Self::complete_through`], of the task that is furthest ahead.
    pub fn latest_watermark(&self, id: &str) -> Option<Timestamp> {
        self.watermarks(id)?.into_iter().max()
    }

    fn watermarks(&self, id: &str) -> Option<Vec<Timestamp>> {
        let stage = self.stage(id);
        let client: BaseConsumer = self
            .client_config()
            .set("group.id", &stage.group)
            .set("isolation.level", "read_uncommitted")
            .create()
            .unwrap();
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&stage.inputs[0].topic, 0, self.partitions - 1);
        let offsets = client.committed_offsets(partitions, TIMEOUT).ok()?;
        let watermark =
            |metadata: &str| serde_json::from_str::<Value>(metadata).ok()?["completeThrough"].as_i64();
        offsets.elements().iter().map(|offset| watermark(offset.metadata()).map(Timestamp)).collect()
    }

    #[track_caller]
    pub fn wait_until_complete(&self, id: &str, time: Timestamp) {
        let requests: FutureProducer = self.client_config().create().unwrap();
        eventually(&format!("{id} to reach {time}"), || {
            // As a stage would ask, so that the wait ends before the next tick.
            let (topic, group) =
                (self.topic(swale_events::topics::WATERMARK_REQUESTS), &self.stage(id).group);
            let request = json!({"version": 1, "group": group, "times": [time]}).to_string();
            drop(requests.send_result(FutureRecord::to(&topic).key(group).payload(&request)));
            std::thread::sleep(Duration::from_millis(200));
            (self.complete_through(id)? >= time).then_some(())
        });
    }
}
