use std::fs;

use serde_json::{Value, json};
use swale_tests::PostgreSql;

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
    let recipe =
        include_str!("../../docs/stores.md").split("```sql\n").nth(1).unwrap().split("```").next().unwrap();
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
