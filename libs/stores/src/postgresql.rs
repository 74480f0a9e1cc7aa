//! A table of PostgreSQL or TimescaleDB, written by one upsert for each batch.

use std::error::Error;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::Serializer;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::halving::Halving;
use crate::{Document, Outage, Store, TIMEOUT, WriteOutcome};

/// docs/stores.md describes it. TimescaleDB needs the time in every unique index.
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
    SET (value, revision, received_at, details) = (excluded.value, excluded.revision, excluded.received_at, excluded.details)
    WHERE excluded.revision > old.revision
       OR (excluded.received_at, excluded.revision) >= (old.received_at, old.revision)
      AND (excluded.value, excluded.details -> 'contributingNodes') IS DISTINCT FROM (old.value, old.details -> 'contributingNodes')";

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

pub struct PostgreSql {
    session: Session,
    halving: Halving,
}

struct Session {
    client: Client,
    upsert: Statement,
    runtime: Runtime,
}

impl PostgreSql {
    /// Creates `table`, which may have a schema before it, if it is absent. `authorities` replace the public ones.
    pub fn open(uri: &str, authorities: Option<&str>, table: &str) -> Result<Self, Outage> {
        // The client knows only `require`, but with this connector that verifies too.
        let uri = ["sslmode=verify-full", "sslmode=verify-ca"]
            .iter()
            .fold(uri.to_owned(), |uri, mode| uri.replace(mode, "sslmode=require"));
        // The parser's error may quote the password.
        let advice = "PostgreSQL: write the connection string like postgresql://USER:PASSWORD@HOST/DATABASE?sslmode=require";
        let mut config: Config = uri.parse().map_err(|_| Outage::new(advice))?;
        // Many a server that offers TLS has a certificate of its own making, which can't be verified.
        if config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(if authorities.is_some() { SslMode::Require } else { SslMode::Disable });
        }
        config.application_name("swale").keepalives_idle(Duration::from_secs(60));
        let table = Vec::from_iter(table.split('.').map(|part| format!("\"{}\"", part.replace('"', "\"\""))))
            .join(".");
        let connector = connector(authorities)?;
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Outage::new)?;
        let (client, upsert) = within_timeout(&runtime, async {
            let (client, connection) = config.connect(connector).await?;
            tokio::spawn(connection);
            // Or the server would go on waiting for a lock, on one more connection for each try.
            client.batch_execute(&format!("SET statement_timeout = {}", TIMEOUT.as_millis())).await?;
            // A role that may only write to the table gets an error even for IF NOT EXISTS.
            if client.query_one("SELECT to_regclass($1) IS NULL", &[&table]).await?.try_get(0)? {
                client.batch_execute(&CREATE.replace("{table}", &table)).await?;
            }
            let upsert = client.prepare(&UPSERT.replace("{table}", &table)).await?;
            Ok((client, upsert))
        })?
        .map_err(|error| Outage::new(explain(&error)))?;
        Ok(Self { session: Session { client, upsert, runtime }, halving: Halving::default() })
    }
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
fn is_for_content(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        error.code().code().starts_with("22")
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

impl Session {
    fn upsert(&self, documents: &[Document]) -> Result<Option<String>, Outage> {
        fn column<'a, T>(documents: &'a [Document], value: impl Fn(&'a Document) -> T) -> Vec<T> {
            documents.iter().map(value).collect()
        }
        let texts = |field| column(documents, |one| one.text(field));
        let numbers = |field| column(documents, move |one| one.event.get(field).and_then(Value::as_i64));
        let received_at =
            numbers("receivedAt").into_iter().map(|millis| swale_events::Timestamp(millis?).civil());
        let revisions = numbers("revision").into_iter().map(|revision| revision.unwrap_or(0) as i32);
        let columns: [&(dyn tokio_postgres::types::ToSql + Sync); 14] = [
            &column(documents, |one| one.time.civil()),
            &column(documents, |one| one.id.as_str()),
            &column(documents, Document::sort),
            &texts("source"),
            &texts("name"),
            &texts("nodeGroupId"),
            &texts("nodeId"),
            &texts("unit"),
            &column(documents, Document::quality),
            &texts("state"),
            &column(documents, Document::value),
            &Vec::from_iter(revisions),
            &Vec::from_iter(received_at),
            &column(documents, details),
        ];
        match within_timeout(&self.runtime, self.client.execute(&self.upsert, &columns))? {
            Ok(_) => Ok(None),
            Err(error) if is_for_content(&error) => Ok(Some(explain(&error))),
            Err(error) => Err(Outage::new(explain(&error))),
        }
    }
}

impl Store for PostgreSql {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        self.halving.write(documents, |batch| self.session.upsert(batch))
    }
}
