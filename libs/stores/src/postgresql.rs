//! A table of PostgreSQL or TimescaleDB, written by one upsert for each batch.

use std::error::Error;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::Serializer;
use serde_json::Value;
use swale_events::Timestamp;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Transaction};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::halving::Halving;
use crate::revisions::{self, Database, Row, Slot};
use crate::{Document, Outage, Store, TIMEOUT, WriteOutcome};

/// docs/reference/stores.md describes it. TimescaleDB needs the time in every unique index.
const CREATE: &str = "CREATE TABLE IF NOT EXISTS {table} (
    time timestamptz NOT NULL, id uuid NOT NULL, type text NOT NULL,
    source text, name text, node_group_id text, node_id text, unit text, quality text, state text,
    value double precision, revision integer NOT NULL, received_at timestamptz, details jsonb,
    format_version smallint NOT NULL DEFAULT 1,
    PRIMARY KEY (time, id))";

/// A repeat matches no `WHERE`, so it writes nothing, even after a correction.
const UPSERT: &str = "INSERT INTO {table} AS old
    (time, id, type, source, name, node_group_id, node_id, unit, quality, state, value, revision, received_at, details)
    SELECT unnest($1::timestamptz[]), unnest($2::text[])::uuid, unnest($3::text[]),
    unnest($4::text[]), unnest($5::text[]), unnest($6::text[]), unnest($7::text[]), unnest($8::text[]), unnest($9::text[]),
    unnest($10::text[]), unnest($11::float8[]), unnest($12::int4[]), unnest($13::timestamptz[]), unnest($14::text[])::jsonb
    ON CONFLICT (time, id) DO UPDATE
    SET (value, quality, revision, received_at, details)
      = (excluded.value, excluded.quality, excluded.revision, excluded.received_at, excluded.details)
    WHERE excluded.revision > old.revision
       OR excluded.revision = old.revision AND excluded.received_at >= old.received_at
      AND (excluded.value, excluded.details -> 'contributingNodes') IS DISTINCT FROM (old.value, old.details -> 'contributingNodes')";

/// The readings and results in some slots.
const FIND: &str = "SELECT replace(id::text, '-', ''), source, name, node_group_id, node_id, time, revision,
        details ->> 'microserviceId', received_at
    FROM {table} WHERE time = ANY($1) AND type IN ('measurement', 'result')
    AND (time, coalesce(source, name), coalesce(node_group_id, ''), coalesce(node_id, ''))
     IN (SELECT * FROM unnest($1, $2, $3, $4))";

const DELETE: &str = "DELETE FROM {table}";
/// In place of `DELETE`, for a role that lacks that privilege.
const BLANK: &str = "UPDATE {table} SET value = NULL, quality = 'Bad'";
const OF_ROWS: &str = " WHERE time = ANY($1) AND (time, id) IN (SELECT unnest($1), unnest($2)::uuid)";

/// The fields that have columns. The rest go into `details`.
const IN_COLUMNS: [&str; 11] = [
    "source",
    "name",
    "nodeGroupId",
    "nodeId",
    "unit",
    "quality",
    "state",
    "value",
    "revision",
    "timestamp",
    "receivedAt",
];

/// What psql's options for TLS files are replaced by.
const TLS_FILE_OPTIONS: [(&str, &str); 3] = [
    ("sslrootcert", "put the certificate in the Secret's key ca.crt instead"),
    ("sslcert", "a Sink logs in with a password"),
    ("sslkey", "a Sink logs in with a password"),
];

pub struct PostgreSql {
    session: Session,
    halving: Halving,
}

struct Session {
    client: Client,
    /// Quoted.
    table: String,
    may_delete: bool,
    runtime: Runtime,
}

impl PostgreSql {
    /// Creates `table`, which may have a schema before it, if it is absent. `authorities` replace the public ones.
    pub fn open(uri: &str, authorities: Option<&str>, table: &str) -> Result<Self, Outage> {
        // The client knows only `require`, but with this connector that verifies too.
        let uri = ["sslmode=verify-full", "sslmode=verify-ca"]
            .iter()
            .fold(uri.to_owned(), |uri, mode| uri.replace(mode, "sslmode=require"));
        let mut config: Config = uri.parse().map_err(|error| Outage::new(explain_uri(&uri, &error)))?;
        // Many a server that offers TLS has a certificate of its own making, which can't be verified.
        if config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(if authorities.is_some() { SslMode::Require } else { SslMode::Disable });
        }
        config.application_name("swale").keepalives_idle(Duration::from_secs(60));
        let table = Vec::from_iter(table.split('.').map(|part| format!("\"{}\"", part.replace('"', "\"\""))))
            .join(".");
        let connector = connector(authorities)?;
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Outage::new)?;
        let (client, may_delete) = within_timeout(&runtime, async {
            let (mut client, connection) = config.connect(connector).await?;
            tokio::spawn(connection);
            let transaction = begin(&mut client).await?;
            // A role that may only write to the table gets an error even for IF NOT EXISTS.
            let is_absent = transaction
                .query_typed_one("SELECT to_regclass($1) IS NULL", &[(&table, Type::TEXT)])
                .await?;
            if is_absent.try_get(0)? {
                transaction.batch_execute(&CREATE.replace("{table}", &table)).await?;
            }
            let privilege = "SELECT has_table_privilege($1, 'DELETE')";
            let may_delete =
                transaction.query_typed_one(privilege, &[(&table, Type::TEXT)]).await?.try_get(0)?;
            transaction.commit().await?;
            Ok((client, may_delete))
        })?
        .map_err(|error| Outage::new(explain(&error)))?;
        let mut session = Session { client, table, may_delete, runtime };
        // A table with other columns is an outage from the start, and not only once there is something to write.
        match session.upsert(&[])? {
            None => Ok(Self { session, halving: Halving::default() }),
            Some(cause) => Err(Outage::new(cause)),
        }
    }
}

/// Without a timeout the server would go on waiting for a lock, on one more connection for each try. It is set for the
/// transaction alone, or a pooler would pass it on to other clients.
async fn begin(client: &mut Client) -> Result<Transaction<'_>, tokio_postgres::Error> {
    let transaction = client.transaction().await?;
    transaction.batch_execute(&format!("SET LOCAL statement_timeout = {}", TIMEOUT.as_millis())).await?;
    Ok(transaction)
}

/// The parser's error may quote a part of the password as an option, so only what can't be that is repeated.
fn explain_uri(uri: &str, error: &tokio_postgres::Error) -> String {
    let cause = error.source().map(ToString::to_string).unwrap_or_default();
    let option = cause.split('`').nth(1).unwrap_or_default();
    if cause.starts_with("invalid value for option") {
        return format!(
            "PostgreSQL: the connection string's option {option} has a value that a Sink doesn't take"
        );
    }
    if let Some((option, cure)) = TLS_FILE_OPTIONS.iter().find(|(name, _)| *name == option) {
        return format!("PostgreSQL: take the option {option} out of the connection string; {cure}");
    }
    let query = uri.rsplit_once('@').and_then(|(_, after_password)| after_password.split_once('?'));
    let is_in_query =
        query.is_some_and(|(_, query)| query.split('&').any(|pair| pair.split('=').next() == Some(option)));
    if cause.starts_with("unknown option") && is_in_query && !uri.contains("password=") {
        return format!(
            "PostgreSQL: take the option {option} out of the connection string; a Sink doesn't know it"
        );
    }
    "PostgreSQL: write the connection string like postgresql://USER:PASSWORD@HOST/DATABASE?sslmode=require"
        .into()
}

fn connector(authorities: Option<&str>) -> Result<MakeRustlsConnect, Outage> {
    let mut roots = RootCertStore::empty();
    match authorities {
        Some(pem) => {
            _ = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten())
        }
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    let provider =
        CryptoProvider::get_default().ok_or_else(|| Outage::new("no cryptography is installed"))?;
    let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    Ok(MakeRustlsConnect::new(
        config.map_err(Outage::new)?.with_root_certificates(roots).with_no_client_auth(),
    ))
}

fn within_timeout<T>(
    runtime: &Runtime,
    request: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<Result<T, tokio_postgres::Error>, Outage> {
    let answer =
        runtime.block_on(async { tokio::time::timeout(TIMEOUT + Duration::from_secs(1), request).await });
    answer.map_err(|_| Outage::new("PostgreSQL doesn't answer"))
}

fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => format!("PostgreSQL: {}", error.message()),
        (None, Some(cause)) => format!("PostgreSQL: {error}: {cause}"),
        (None, None) => format!("PostgreSQL: {error}"),
    }
}

/// Text that the database can't hold, or a check of the user's. A missing partition has a check's code, but names none.
/// A limit, such as TimescaleDB's on the rows that one transaction decompresses, may let a smaller batch through.
fn is_for_content(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        error.code().code().starts_with("22")
            || [SqlState::CONFIGURATION_LIMIT_EXCEEDED, SqlState::PROGRAM_LIMIT_EXCEEDED]
                .contains(error.code())
            || *error.code() == SqlState::CHECK_VIOLATION && error.constraint().is_some()
    })
}

fn details(document: &Document) -> Option<String> {
    let mut rest =
        document.event.iter().filter(|(field, _)| !IN_COLUMNS.contains(&field.as_str())).peekable();
    rest.peek()?;
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).collect_map(rest).ok()?;
    String::from_utf8(json).ok()
}

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

impl Session {
    /// The statement is sent each time, since a pooler such as PgBouncer may give each transaction another connection.
    fn run(
        &mut self,
        statement: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Result<Vec<tokio_postgres::Row>, tokio_postgres::Error>, Outage> {
        let statement = statement.replace("{table}", &self.table);
        within_timeout(&self.runtime, async {
            let transaction = begin(&mut self.client).await?;
            let rows = transaction.query_typed(&statement, parameters).await?;
            transaction.commit().await.map(|()| rows)
        })
    }

    fn upsert(&mut self, documents: &[Document]) -> Result<Option<String>, Outage> {
        fn column<'a, T>(documents: &'a [Document], value: impl Fn(&'a Document) -> T) -> Vec<T> {
            documents.iter().map(value).collect()
        }
        let texts = |field| column(documents, |one| one.text(field));
        let numbers = |field| column(documents, move |one| one.event.get(field).and_then(Value::as_i64));
        let received_at = numbers("receivedAt").into_iter().map(|millis| Timestamp(millis?).civil());
        let revisions = numbers("revision").into_iter().map(|revision| revision.unwrap_or(0) as i32);
        let columns: [Parameter<'_>; 14] = [
            (&column(documents, |one| one.time.civil()), Type::TIMESTAMPTZ_ARRAY),
            (&column(documents, |one| one.id.as_str()), Type::TEXT_ARRAY),
            (&column(documents, |document| document.event_type.name()), Type::TEXT_ARRAY),
            (&texts("source"), Type::TEXT_ARRAY),
            (&texts("name"), Type::TEXT_ARRAY),
            (&texts("nodeGroupId"), Type::TEXT_ARRAY),
            (&texts("nodeId"), Type::TEXT_ARRAY),
            (&texts("unit"), Type::TEXT_ARRAY),
            (&column(documents, Document::quality), Type::TEXT_ARRAY),
            (&texts("state"), Type::TEXT_ARRAY),
            (&column(documents, Document::value), Type::FLOAT8_ARRAY),
            (&Vec::from_iter(revisions), Type::INT4_ARRAY),
            (&Vec::from_iter(received_at), Type::TIMESTAMPTZ_ARRAY),
            (&column(documents, details), Type::TEXT_ARRAY),
        ];
        match self.run(UPSERT, &columns)? {
            Ok(_) => Ok(None),
            Err(error) if is_for_content(&error) => Ok(Some(explain(&error))),
            Err(error) => Err(Outage::new(explain(&error))),
        }
    }
}

impl Store for PostgreSql {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        revisions::write(self, documents)
    }
}

impl Database for PostgreSql {
    fn find(&mut self, slots: &[Slot<'_>]) -> Result<Vec<Row>, Outage> {
        // No row has a NUL, and one in a parameter would fail the search.
        let names =
            |slot: &Slot<'_>| [[slot.source, slot.quantity].concat(), slot.group.into(), slot.node.into()];
        let slots = Vec::from_iter(slots.iter().filter(|slot| !names(slot).concat().contains('\0')));
        let times = Vec::from_iter(slots.iter().map(|slot| Timestamp(slot.timestamp).civil()));
        let [subjects, groups, nodes] =
            [0, 1, 2].map(|nth| Vec::from_iter(slots.iter().map(|slot| names(slot)[nth].clone())));
        let parameters: [Parameter<'_>; 4] = [
            (&times, Type::TIMESTAMPTZ_ARRAY),
            (&subjects, Type::TEXT_ARRAY),
            (&groups, Type::TEXT_ARRAY),
            (&nodes, Type::TEXT_ARRAY),
        ];
        let found = self.session.run(FIND, &parameters)?;
        found
            .and_then(|rows| rows.iter().map(read_row).collect())
            .map_err(|error| Outage::new(explain(&error)))
    }

    fn upsert(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        self.halving.write(documents, |batch| self.session.upsert(batch))
    }

    fn delete(&mut self, rows: &[&Row]) -> Result<(), Outage> {
        let times = Vec::from_iter(rows.iter().map(|row| Timestamp(row.timestamp).civil()));
        let ids = Vec::from_iter(rows.iter().map(|row| row.id.as_str()));
        let statement = [if self.session.may_delete { DELETE } else { BLANK }, OF_ROWS].concat();
        let deleted =
            self.session.run(&statement, &[(&times, Type::TIMESTAMPTZ_ARRAY), (&ids, Type::TEXT_ARRAY)])?;
        deleted.map(drop).map_err(|error| Outage::new(explain(&error)))
    }
}

/// Of the columns that [`FIND`] gives.
fn read_row(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let millis = |column| {
        let time: Option<jiff::Timestamp> = row.try_get(column)?;
        Ok(time.map_or(0, |time| time.as_millisecond()))
    };
    Ok(Row {
        id: row.try_get(0)?,
        index: None,
        source: row.try_get(1)?,
        name: row.try_get(2)?,
        node_group_id: row.try_get(3)?,
        node_id: row.try_get(4)?,
        timestamp: millis(5_usize)?,
        revision: row.try_get::<_, i32>(6)?.unsigned_abs().into(),
        microservice_id: row.try_get(7)?,
        received_at: millis(8)?,
    })
}
