use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use mongodb::bson::{Document, doc};
use mongodb::sync::Client;
use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Process, eventually, free_port, reading, scratch};

use crate::corrections::{SOURCE, START, bad, check_corrections, check_older_revisions, result, write};
use crate::replay::{Replay, row};
use crate::{Database, PASSWORD, SINK, check_a_database, installed};

struct MongoDb {
    process: Process,
    folder: PathBuf,
    port: u16,
    flags: &'static [&'static str],
    database: mongodb::sync::Database,
    admin: mongodb::sync::Database,
}

impl MongoDb {
    fn start(name: &str, flags: &'static [&'static str]) -> Self {
        let (folder, port) = (scratch(name), free_port());
        let uri = format!("mongodb://127.0.0.1:{port}/?heartbeatFrequencyMS=500&directConnection=true");
        let client = Client::with_uri_str(uri).unwrap();
        let (database, admin) = (client.database("farm"), client.database("admin"));
        let server = Self { process: launch(&folder, port, flags), folder, port, flags, database, admin };
        server.administer(doc! {"ping": 1});
        server
    }

    /// Until it succeeds.
    #[track_caller]
    fn administer(&self, command: Document) -> Document {
        eventually(&format!("MongoDB to run {command}"), || {
            self.admin.run_command(command.clone()).run().ok()
        })
    }

    fn replay(&self, name: &str, collection: &str, rows: &[Value]) -> Replay {
        let to =
            json!({"uriFrom": {"name": "store", "key": "key"}, "database": "farm", "collection": collection});
        Replay::start(name, json!({"mongodb": to}), &format!("mongodb://127.0.0.1:{}/", self.port), rows)
    }
}

fn launch(folder: &Path, port: u16, flags: &[&str]) -> Process {
    let mut command = Command::new(installed("stores/bin/mongod"));
    command.args(["--port", &port.to_string(), "--nounixsocket", "--wiredTigerCacheSizeGB=0.25", "--dbpath"]);
    Process::start(command.arg(folder).args(flags), folder.join("log"))
}

impl Database for MongoDb {
    fn destination(&self) -> String {
        "mongodb: {uriFrom: {name: store, key: uri}, database: farm, expireAfter: 720h}".into()
    }

    fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.process.signal("KILL");
        self.process.wait_for_exit();
        meanwhile();
        self.process = launch(&self.folder, self.port, self.flags);
    }

    fn documents(&self) -> Vec<Value> {
        let found =
            || self.database.collection("events").find(doc! {}).projection(doc! {"time": 0}).run().ok();
        eventually("MongoDB's answer", || found()?.collect::<Result<_, _>>().ok())
    }

    fn forbid(&self) {
        self.database
            .run_command(doc! {"collMod": "events", "validator": {"value": {"$ne": -1.0}}})
            .run()
            .unwrap();
    }
}

#[test]
#[ignore = "needs MongoDB: tests/run stores"]
fn mongodb_gets_everything_once_through_an_outage_and_the_console_reads_it_back() {
    let mut mongodb = MongoDb::start("mongod", &[]);
    mongodb.administer(doc! {"createUser": "farm", "pwd": PASSWORD, "roles": ["readWriteAnyDatabase"]});
    let uri = format!("mongodb://farm:{PASSWORD}@127.0.0.1:{}/\n", mongodb.port);
    let (site, servers) = check_a_database("mongodb", &mut mongodb, &[("uri", &uri)]);
    let indexes = mongodb.database.collection::<Document>("events").list_indexes().run().unwrap();
    let expiries: Vec<_> = indexes.map(|index| index.unwrap().options.unwrap().expire_after).collect();
    assert_eq!(expiries, [None, None, None, Some(Duration::from_secs(720 * 3_600))]);

    // Ten days of a node, of which the console remembers only the last hour.
    let (now, day) = (Timestamp::now().0, 86_400_000);
    site.post(
        &(0..10)
            .map(|nth| reading("old", "$ne", nth as f64, Some(now - (9 - nth) * day)))
            .collect::<Vec<_>>(),
    );
    eventually("the old readings", || {
        (mongodb.documents().iter().filter(|document| document["nodeGroupId"] == "old").count() == 10)
            .then_some(())
    });
    let (_server, console) = site.console(&["--history=1h"]);
    console.wait_until_caught_up();
    let path = |days: i64| format!("series?quantity=t&group=old&node=$ne&from={}", now - days * day);
    let values = |chart: Value| -> Value {
        chart["series"][0]["points"].as_array().unwrap().iter().map(|point| point["value"].clone()).collect()
    };
    assert_eq!(values(console.get(&path(20))), json!([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]));
    mongodb.restart(|| {
        let chart = console.get(&path(19));
        assert!(chart["warning"].as_str().unwrap().contains("MongoDB"));
        assert_eq!(values(chart), json!([9.0]));
    });
    assert!(!servers[SINK].log().contains(PASSWORD));
}

#[test]
#[ignore = "needs MongoDB: tests/run stores"]
fn a_sink_waits_for_the_journal_of_a_standalone_mongodb_so_a_kill_loses_nothing() {
    let mut mongodb = MongoDb::start("mongod-journal", &["--setParameter=enableTestCommands=1"]);
    let pause_the_journal = |mode| {
        mongodb.administer(doc! {"configureFailPoint": "pauseJournalFlusherBeforeFlush", "mode": mode})
    };
    pause_the_journal("alwaysOn");
    let mut replay = mongodb.replay("mongodb-journal", "events", &[row(0, 1.0)]);
    eventually("the document in MongoDB's memory", || mongodb.documents().pop());
    // Time for a Sink that doesn't wait to end.
    thread::sleep(Duration::from_secs(2));
    replay.assert_running();
    pause_the_journal("off");
    assert!(replay.refusals().is_empty());
    mongodb.restart(|| ());
    assert_eq!(mongodb.documents().len(), 1);
}

#[test]
#[ignore = "needs MongoDB: tests/run stores"]
fn a_sink_waits_for_the_majority_of_a_replica_set() {
    let flags = &["--replSet=farm", "--setParameter=reportOpWriteConcernCountersInServerStatus=true"];
    let mongodb = MongoDb::start("mongod-set", flags);
    let member = doc! {"_id": 0, "host": format!("127.0.0.1:{}", mongodb.port)};
    mongodb.administer(doc! {"replSetInitiate": {"_id": "farm", "members": [member]}});
    assert!(mongodb.replay("mongodb-set", "events", &[row(0, 1.0), row(1, 2.0)]).refusals().is_empty());
    let status = json!(mongodb.administer(doc! {"serverStatus": 1}).get("opWriteConcernCounters"));
    assert_eq!((mongodb.documents().len(), &status["update"]["wmajority"]), (2, &json!(2)), "{status}");
}

#[test]
#[ignore = "needs MongoDB: tests/run stores"]
fn mongodb_refuses_a_document_for_its_own_values_and_not_for_an_index_that_fits_no_event() {
    let mongodb = MongoDb::start("mongod-indexes", &[]);
    let replay = |collection: &str, index: Document, extra: Value| {
        mongodb.database.run_command(doc! {"createIndexes": collection, "indexes": [index]}).run().unwrap();
        let mut rows = [row(0, 1.0), row(1, 1.0), row(2, 3.0)];
        rows[1]["extraData"] = extra;
        mongodb.replay(&format!("mongodb-{collection}"), collection, &rows)
    };
    let collection = |name| mongodb.database.collection::<Document>(name);
    let count = |name| collection(name).count_documents(doc! {}).run().unwrap();

    let mut waiting = replay("misfit", doc! {"name": "own", "key": {"email": 1}, "unique": true}, json!({}));
    waiting.wait_for_an_outage("duplicate key");
    collection("misfit").drop_index("own").run().unwrap();
    assert_eq!((waiting.refusals().len(), count("misfit")), (0, 3));

    for (name, key, extra) in [
        ("unique", doc! {"value": 1}, json!({})),
        ("arrays", doc! {"extraData.a": 1, "extraData.b": 1}, json!({"a": [1, 2], "b": [1, 2]})),
        ("flat", doc! {"extraData.a": "2d"}, json!({"a": [999, 999]})),
        ("sphere", doc! {"extraData.a": "2dsphere"}, json!({"a": "nowhere"})),
        ("hashed", doc! {"extraData.a": "hashed"}, json!({"a": [1]})),
        ("text", doc! {"$**": "text"}, json!({"a": "b", "language": "none of them"})),
    ] {
        let refusals =
            replay(name, doc! {"name": "own", "key": key, "unique": name == "unique"}, extra).refusals();
        assert_eq!((refusals.len(), count(name)), (1, 2), "{name}: {refusals:?}");
    }
}

#[test]
#[ignore = "needs MongoDB: tests/run stores"]
fn mongodb_holds_settled_values_and_tells_a_chart_of_withdrawals_and_edits() {
    let mongodb = MongoDb::start("mongod-settled", &[]);
    let uri = format!("mongodb://127.0.0.1:{}/", mongodb.port);
    let mut store = swale_stores::MongoDb::open(&uri, "farm", "events").unwrap();
    store.prepare(None).unwrap();
    check_corrections(&mongodb, &mut store);
    check_older_revisions(&mongodb, &mut store);

    write(&mut store, &[bad(result(1, 11.0, 2, "one"))]);
    let buckets = store.buckets(&swale_stores::Query {
        fields: vec![("source", SOURCE)],
        keys: Vec::new(),
        by_computation: true,
        from: Timestamp(START),
        until: Timestamp(START + 60_000),
        step: 60_000,
        most_buckets: 10,
    });
    let buckets = buckets.unwrap();
    let of_two = buckets[1].summary;
    let times = [Some(of_two.first), of_two.min_at, of_two.max_at];
    assert_eq!(times, [2, 2, 3].map(|second| Some(Timestamp(START + second * 1_000))));
    let figures = |one: &swale_stores::Bucket| json!([one.computation, one.is_withdrawn, one.summary.mean]);
    assert_eq!(
        Value::from_iter(buckets.iter().map(figures)),
        json!([["one", true, 0.0], ["one", false, 17.5], ["two", false, 14.0]])
    );
}
