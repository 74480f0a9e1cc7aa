use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, PostgreSql, Process, eventually, free_port, reading};

use crate::corrections::{check_corrections, check_older_revisions, install_cryptography, values};
use crate::replay::{Replay, row};
use crate::{AVERAGE, Database, check_a_database};

impl Database for PostgreSql {
    fn destination(&self) -> String {
        "postgresql: {uriFrom: {name: store, key: uri}}".into()
    }

    fn restart(&mut self, meanwhile: impl FnOnce()) {
        PostgreSql::restart(self, meanwhile);
    }

    fn documents(&self) -> Vec<Value> {
        let rows = self.run("SELECT coalesce(details, '{}') || jsonb_build_object('nodeId', node_id) || to_jsonb(e) FROM swale_events e");
        let document = |row: &str| {
            let mut document: Value = serde_json::from_str(row).unwrap();
            document["value"] = json!(document["value"].as_f64());
            document
        };
        rows.lines().map(document).collect()
    }

    fn forbid(&self) {
        self.run("ALTER TABLE swale_events ADD CHECK (value <> -1)");
    }
}

fn replay(name: &str, uri: &str, table: &str, rows: &[Value]) -> Replay {
    let to = json!({"uriFrom": {"name": "store", "key": "key"}, "table": table});
    Replay::start(
        name,
        json!({"inputs": [{"quantity": "t"}, {"from": AVERAGE}], "postgresql": to}),
        uri,
        rows,
    )
}

#[test]
#[ignore = "needs PostgreSQL: tests/run stores"]
fn postgresql_gets_everything_once_through_an_outage() {
    let mut server = PostgreSql::start("postgres");
    let uri = server.uri();
    check_a_database("postgresql", &mut server, &[("uri", &uri)]);
    let recipe = include_str!("../../docs/guides/stores.md")
        .split("```sql\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let query =
        recipe.replace("$__timeFilter(time)", "time > now() - interval '1 hour'").replace("temperature", "t");
    assert!(server.run(&query).lines().count() > 2_000);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run stores"]
fn a_table_of_format_1_takes_repeats_unchanged_from_a_role_that_cannot_create() {
    let server = PostgreSql::start("postgres-repeats");
    server.run(include_str!("../../libs/stores/tests/fixtures/table-v1.sql"));
    server.run("ALTER DATABASE farm OWNER TO admin; GRANT SELECT, INSERT, UPDATE ON swale_events TO farm");
    let mut late = row(1, 20.0);
    (late["nodeId"], late["receivedAt"]) = (json!("b'); --"), row(90, 0.0)["receivedAt"].take());
    let rows = [row(0, 10.0), row(70, 0.0), late];
    let versions = || {
        server.run("SELECT xmin, time, type, node_id, value, revision FROM swale_events ORDER BY time, id")
    };
    assert!(replay("pg-first", &server.uri(), "swale_events", &rows).refusals().is_empty());
    let first = versions();
    assert!(
        first.lines().count() == 5 && first.contains("|result||15|1") && first.contains("b'); --"),
        "{first}"
    );
    // The second has only the result from before the correction.
    for rows in [&rows[..], &rows[..2]] {
        assert!(replay("pg-again", &server.uri(), "swale_events", rows).refusals().is_empty());
        assert_eq!(versions(), first);
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run stores"]
fn postgresql_refuses_an_event_for_its_own_text_and_all_else_is_an_outage() {
    let server = PostgreSql::start("postgres-setups");
    let mut rows = Vec::from_iter((0..50).map(|second| row(second, 1.0)));
    rows[17]["nodeId"] = json!("a\0");
    let count = |table| server.run(&format!("SELECT count(*) FROM {table} WHERE type = 'measurement'"));

    let mut waiting = replay("pg-schema", &server.uri(), "Farm.my-events", &rows);
    waiting.wait_for_an_outage("does not exist");
    server.run(r#"CREATE SCHEMA "Farm" AUTHORIZATION farm"#);
    // The reading, and the result that lists it.
    assert_eq!((waiting.refusals().len(), count(r#""Farm"."my-events""#)), (2, "49".into()));

    server.run(r#"SET ROLE farm; CREATE TABLE parts (LIKE "Farm"."my-events" INCLUDING ALL) PARTITION BY RANGE (time)"#);
    let mut waiting = replay("pg-partitions", &server.uri(), "parts", &rows[..3]);
    waiting.wait_for_an_outage("no partition");
    server.run("CREATE TABLE part PARTITION OF parts DEFAULT");
    assert_eq!((waiting.refusals().len(), count("parts")), (0, "3".into()));

    let mut waiting =
        replay("pg-tls", &format!("{}?sslmode=verify-full", server.uri()), "secure", &rows[..3]);
    waiting.wait_for_an_outage("certificate");
    fs::copy(server.folder.join("ca.crt"), server.folder.join("../pg-tls/store/ca.crt")).unwrap();
    assert_eq!((waiting.refusals().len(), count("secure")), (0, "3".into()));

    replay("pg-password", &server.uri().replace("horse", "mule"), "t", &rows)
        .wait_for_an_outage("password authentication failed");
    replay("pg-uri", "farm:mule@host", "t", &rows).wait_for_an_outage("write the connection string like");
    for name in ["pg-password", "pg-uri"] {
        assert!(!fs::read_to_string(server.folder.join(format!("../{name}/log"))).unwrap().contains("mule"));
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: tests/run stores"]
fn a_sink_behind_a_pooler_leaves_nothing_on_the_connection_that_it_shares() {
    let (server, port) = (PostgreSql::start("postgres-pooled"), free_port());
    let config = format!(
        "[databases]\nfarm = host=127.0.0.1 port={} user=admin\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
        server.run("SHOW port")
    );
    fs::write(server.folder.join("pool.ini"), config).unwrap();
    let _pooler = Process::start(server.command("pgbouncer").arg("pool.ini"), server.folder.join("pool.log"));
    let uri = format!("postgresql://farm@127.0.0.1:{port}/farm");
    let left = || {
        let query = "SELECT current_setting('statement_timeout'), count(*) FROM pg_prepared_statements";
        let output = Command::new("psql").args([&uri, "-XAtq", "-c", query]).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    eventually("PgBouncer", left);
    assert!(replay("pg-pooled", &uri, "swale_events", &[row(0, 1.0), row(1, 2.0)]).refusals().is_empty());
    assert_eq!(server.run("SELECT count(*) FROM swale_events WHERE type = 'measurement'"), "2");
    assert_eq!(left().unwrap(), "0|0\n");
}

/// A trigger stands for TimescaleDB's limit on the rows that one transaction decompresses.
#[test]
#[ignore = "needs PostgreSQL: tests/run stores"]
fn a_batch_that_is_over_a_limit_of_the_server_is_halved() {
    let server = PostgreSql::start("postgres-limit");
    server.run(include_str!("../../libs/stores/tests/fixtures/table-v1.sql"));
    server.run(
        "TRUNCATE swale_events; GRANT ALL ON swale_events TO farm;
         CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF (SELECT count(*) FROM batch) > 3 THEN RAISE 'too many rows' USING ERRCODE = '53400'; END IF; RETURN NULL;
         END $$;
         CREATE TRIGGER cap AFTER INSERT ON swale_events REFERENCING NEW TABLE AS batch EXECUTE FUNCTION cap()",
    );
    let rows = Vec::from_iter((0..50).map(|second| row(second, 1.0)));
    assert!(replay("pg-limit", &server.uri(), "swale_events", &rows).refusals().is_empty());
    assert_eq!(server.run("SELECT count(*) FROM swale_events WHERE type = 'measurement'"), "50");
}

#[test]
#[ignore = "needs the program: tests/run stores"]
fn a_refused_option_of_a_connection_string_is_named_unless_it_may_be_of_the_password() {
    let uri = format!("postgresql://farm:mule@127.0.0.1:{}/farm", free_port());
    for (uri, advice) in [
        (
            format!("{uri}?sslmode=require&sslrootcert=/ca.pem"),
            "sslrootcert out of the connection string; put the",
        ),
        (format!("{uri}?pgbouncer=true"), "take the option pgbouncer out"),
        (format!("{uri}?sslmode=allow"), "option sslmode has a value"),
        ("host=127.0.0.1 password=old mule=1".into(), "write the connection string like"),
    ] {
        replay("pg-options", &uri, "t", &[row(0, 1.0)]).wait_for_an_outage(advice);
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run stores"]
fn postgresql_holds_settled_values_even_for_a_role_that_may_not_delete() {
    install_cryptography();
    let server = PostgreSql::start("postgres-settled");
    server.run(include_str!("../../libs/stores/tests/fixtures/table-v1.sql"));
    for (rights, readings) in [("SELECT, INSERT, UPDATE", "5"), ("DELETE", "3")] {
        server.run(&format!("TRUNCATE swale_events; GRANT {rights} ON swale_events TO farm"));
        let mut store = swale_stores::PostgreSql::open(&server.uri(), None, "swale_events").unwrap();
        check_corrections(&server, &mut store);
        check_older_revisions(&server, &mut store);
        assert_eq!(server.run("SELECT count(*) FROM swale_events WHERE type = 'measurement'"), readings);
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run stores"]
fn a_table_and_a_chart_follow_the_edits_of_a_window_and_their_undoing() {
    const MINUTE: i64 = 60_000;
    let (server, site) = (PostgreSql::start("postgres-edits"), DataSite::new("postgres-edits-site", &[]));
    fs::create_dir(site.folder.join("store")).unwrap();
    fs::write(site.folder.join("store/uri"), server.uri()).unwrap();
    let edit = |statistic: &str, size: &str| {
        let window = format!("{{quantity: t, statistic: {statistic}, window: {{size: {size}, grace: 0s}}}}");
        site.write_manifests(&[
            ("WindowedStatistic/s", &window),
            ("Formula/f", "{name: x, inputs: {s: {from: WindowedStatistic/s}}, expression: 10 * s}"),
            ("Sink/out", &format!("{{inputs: [{{from: WindowedStatistic/s}}], {}}}", server.destination())),
        ]);
    };
    let comes_to_hold = |expected: &[f64]| {
        eventually(&format!("the rows {expected:?}"), || {
            (values(&server, "result") == expected).then_some(())
        })
    };
    edit("Sum", "1m");
    let _site = site.start();
    eventually("the table", || {
        (server.run("SELECT to_regclass('swale_events')") == "swale_events").then_some(())
    });
    let start = (Timestamp::now().0 / (2 * MINUTE) - 30) * 2 * MINUTE;
    let at = |nth: i64| reading("g", "a", nth as f64, Some(start + nth * MINUTE / 2));
    site.gateway.post(&Vec::from_iter((0..8).map(at)));
    comes_to_hold(&[1.0, 5.0, 9.0, 13.0]);
    edit("Count", "1m");
    comes_to_hold(&[2.0; 4]);
    edit("Sum", "1m");
    comes_to_hold(&[1.0, 5.0, 9.0, 13.0]);

    // The Formula withdraws its result between the two new ones.
    edit("Sum", "2m");
    let path = format!("series?source=Formula/f&from={start}&to={}", start + 4 * MINUTE + 1);
    let chart = site.console.get_when(&path, |chart| chart["series"][0]["points"][1]["value"] == 220.0);
    assert_eq!(chart["series"][0]["gaps"], json!([]));
}
