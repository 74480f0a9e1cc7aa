//! The fields of the Sinks that write to a database.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::destination::{Destination, Secret, SecretKey, duration, name, url};
use crate::problem::Problems;
use crate::schema;

const DEFAULT_NAME: &str = "swale";
const ONE_VERSION: &str = "give `org` and `bucket` for InfluxDB 2, or `database` for InfluxDB 1";
const INFLUXDB_RULES: [(&str, &str); 1] =
    [("has(self.org) == has(self.bucket) && !(has(self.bucket) && has(self.database))", ONE_VERSION)];

/// A collection of MongoDB.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct MongoDb {
    /// The Secret and the key that hold the connection string.
    uri_from: SecretKey,
    /// The database's name. By default swale.
    #[schemars(with = "Option<schema::Plain>")]
    database: Option<String>,
    /// The collection's name. By default events.
    #[schemars(with = "Option<schema::Plain>")]
    collection: Option<String>,
    /// MongoDB deletes a document this long after its time. That holds for the whole collection, so give all Sinks that
    /// share one the same. By default never.
    #[schemars(with = "Option<schema::WholeSeconds>")]
    expire_after: Option<String>,
}

/// An index of Elasticsearch or OpenSearch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Elasticsearch {
    /// The cluster's address, such as `https://search.example:9200`.
    #[schemars(with = "schema::Url")]
    url: String,
    /// An index, an alias or a data stream. If it is absent, Swale creates an index with a mapping for charts. By
    /// default swale.
    #[schemars(with = "Option<schema::Plain>")]
    index: Option<String>,
    /// A Secret with `username` and `password`, or `apiKey`; and with `ca.crt` for an authority of your own.
    credentials_from: Option<Secret>,
}

/// A table of PostgreSQL or TimescaleDB.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PostgreSql {
    /// The Secret and the key that hold the connection string. The same Secret may have `ca.crt`, for an authority of
    /// your own.
    uri_from: SecretKey,
    /// As TABLE or SCHEMA.TABLE. It is created if it is absent. By default swale_events.
    #[schemars(with = "Option<schema::Plain>")]
    table: Option<String>,
}

/// A database of InfluxDB 1, or a bucket of InfluxDB 2.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&INFLUXDB_RULES)))]
pub(super) struct InfluxDb {
    /// The server's address, such as `http://influxdb:8086`.
    #[schemars(with = "schema::Url")]
    url: String,
    /// For InfluxDB 1: the database, which is created if it is absent. By default swale.
    #[schemars(with = "Option<schema::Plain>")]
    database: Option<String>,
    /// For InfluxDB 2: the organisation that has the bucket.
    #[schemars(with = "Option<schema::Text>")]
    org: Option<String>,
    /// For InfluxDB 2: the bucket, which must exist.
    #[schemars(with = "Option<schema::Text>")]
    bucket: Option<String>,
    /// A Secret with `token`, or `username` and `password`; and with `ca.crt` for an authority of your own.
    credentials_from: Option<Secret>,
}

impl MongoDb {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        self.uri_from.check("spec.mongodb.uriFrom", problems);
        let database =
            name("spec.mongodb.database", self.database.as_deref().unwrap_or(DEFAULT_NAME), problems);
        problems.require(!database.contains('.'), "spec.mongodb.database", "can't have a `.`");
        let expire_after = duration("spec.mongodb.expireAfter", &self.expire_after, problems);
        let is_whole = expire_after.is_none_or(|time| time.millis() > 0 && time.millis() % 1_000 == 0);
        problems.require(is_whole, "spec.mongodb.expireAfter", "must be whole seconds, from 1s");
        let collection =
            name("spec.mongodb.collection", self.collection.as_deref().unwrap_or("events"), problems);
        Destination::MongoDb { uri_from: self.uri_from.clone(), database, collection, expire_after }
    }
}

impl Elasticsearch {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        let index = name("spec.elasticsearch.index", self.index.as_deref().unwrap_or(DEFAULT_NAME), problems);
        problems.require(index == index.to_lowercase(), "spec.elasticsearch.index", "must be in lower case");
        Destination::Elasticsearch {
            url: url("spec.elasticsearch.url", &self.url, problems),
            index,
            credentials_from: self
                .credentials_from
                .as_ref()
                .map(|secret| secret.check("spec.elasticsearch.credentialsFrom", problems)),
        }
    }
}

impl PostgreSql {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        self.uri_from.check("spec.postgresql.uriFrom", problems);
        let table = name("spec.postgresql.table", self.table.as_deref().unwrap_or("swale_events"), problems);
        let is_name = table.matches('.').count() <= 1 && !table.ends_with('.');
        problems.require(is_name, "spec.postgresql.table", "write it as TABLE or SCHEMA.TABLE");
        Destination::PostgreSql { uri_from: self.uri_from.clone(), table }
    }
}

impl InfluxDb {
    pub(super) fn check(&self, problems: &mut Problems) -> Destination {
        let is_one =
            self.org.is_some() == self.bucket.is_some() && (self.bucket.is_none() || self.database.is_none());
        problems.require(is_one, "spec.influxdb", ONE_VERSION);
        let database =
            name("spec.influxdb.database", self.database.as_deref().unwrap_or(DEFAULT_NAME), problems);
        let credentials_from = self.credentials_from.as_ref();
        Destination::InfluxDb {
            url: url("spec.influxdb.url", &self.url, problems),
            org: self.org.clone(),
            database: self.bucket.clone().unwrap_or(database),
            credentials_from: credentials_from
                .map(|secret| secret.check("spec.influxdb.credentialsFrom", problems)),
        }
    }
}
