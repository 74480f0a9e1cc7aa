mod buckets;

use std::time::Duration;

use mongodb::IndexModel;
use mongodb::bson::{self, DateTime, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use mongodb::options::{ClientOptions, IndexOptions};
use mongodb::sync::{Client, Collection, Database};

use crate::{Document, Outage, Store, TIMEOUT, WriteOutcome};

const TIME_INDEX: &str = "swale_time";
/// The codes for content that can't be stored: BadValue, Overflow, DollarPrefixedFieldName, DocumentValidationFailure
/// and BSONObjectTooLarge.
const UNSTORABLE: [i32; 5] = [2, 15, 52, 121, 10_334];
/// The codes for a value that an index of the user's can't take: parallel arrays, no point in a 2d or a 2dsphere index,
/// an array in a hashed one, and no language in a text index.
const UNINDEXABLE: [i32; 6] = [171, 13_027, 16_755, 16_766, 17_261, 17_262];
const DUPLICATE_KEY: i32 = 11_000;

/// A collection.
pub struct MongoDb {
    database: Database,
    pub(crate) collection: Collection<bson::Document>,
}

impl From<mongodb::error::Error> for Outage {
    fn from(error: mongodb::error::Error) -> Self {
        Self::new(format!("MongoDB: {}", error.kind))
    }
}

impl MongoDb {
    pub fn open(uri: &str, database: &str, collection: &str) -> Result<Self, Outage> {
        // The driver's message may quote the password.
        let unusable = |_| Outage::new("the MongoDB URI is malformed, or its host can't be looked up");
        let mut options = ClientOptions::parse(uri).run().map_err(unusable)?;
        options.server_selection_timeout.get_or_insert(TIMEOUT / 2);
        let database = Client::with_options(options)?.database(database);
        Ok(Self { collection: database.collection(collection), database })
    }

    /// Makes the indexes, and has documents expire so long after their time.
    pub fn prepare(&self, expire_after: Option<Duration>) -> Result<(), Outage> {
        for first in ["source", "name"] {
            let keys = doc! {first: 1, "nodeGroupId": 1, "nodeId": 1, "time": 1};
            self.collection.create_index(IndexModel::builder().keys(keys).build()).run()?;
        }
        for index in self.collection.list_indexes().run()? {
            let options = index?.options.unwrap_or_default();
            if options.name.as_deref() == Some(TIME_INDEX) && options.expire_after != expire_after {
                self.collection.drop_index(TIME_INDEX).run()?;
            }
        }
        let options = IndexOptions::builder().name(TIME_INDEX.to_owned()).expire_after(expire_after).build();
        self.collection
            .create_index(IndexModel::builder().keys(doc! {"time": 1}).options(options).build())
            .run()?;
        Ok(())
    }

    /// What makes the server answer only once a write would outlast a crash. A standalone server answers `majority`
    /// before its journal is on disk, even with `j`, though its manual says otherwise (seen in 8.3).
    fn write_concern(&self) -> Result<RawDocumentBuf, Outage> {
        let server = self.database.run_command(doc! {"hello": 1}).run()?;
        let is_router = server.get_str("msg").is_ok_and(|role| role == "isdbgrid");
        Ok(if is_router || server.contains_key("setName") {
            rawdoc! {"w": "majority", "wtimeout": TIMEOUT.as_millis() as i64}
        } else {
            rawdoc! {"w": 1, "j": true}
        })
    }
}

fn upsert(document: &Document) -> bson::error::Result<RawDocumentBuf> {
    let mut stored = document.stored();
    // In a replacement, such a field would be an operator.
    stored.retain(|field, _| !field.starts_with('$'));
    let mut stored = bson::serialize_to_document(&stored)?;
    stored.insert("time", DateTime::from_millis(document.time.0));
    Ok(rawdoc! {"q": {"_id": document.id.as_str()}, "u": RawDocumentBuf::try_from(&stored)?, "upsert": true})
}

impl Store for MongoDb {
    /// As a command, because the driver's own bulk write needs MongoDB 8.
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let (mut updates, mut outcomes) = (RawArrayBuf::new(), Vec::new());
        for document in documents {
            match upsert(document) {
                Ok(update) => updates.push(update),
                Err(error) if outcomes.is_empty() => {
                    return Ok(vec![WriteOutcome::Refused(format!("not BSON: {error}"))]);
                }
                Err(_) => break,
            }
            outcomes.push(WriteOutcome::Written);
        }
        let command = rawdoc! {
            "update": self.collection.name(),
            "updates": updates,
            "ordered": false,
            "writeConcern": self.write_concern()?,
        };
        let answer = self.database.run_raw_command(command).run()?;
        if let Ok(error) = answer.get_document("writeConcernError") {
            return Err(Outage::new(format!("MongoDB: {}", error.get_str("errmsg").unwrap_or_default())));
        }
        for error in
            answer.get_array("writeErrors").into_iter().flatten().filter_map(|error| error.as_document())
        {
            let message = format!("MongoDB: {}", error.get_str("errmsg").unwrap_or_default());
            let fate = error.get_i32("index").ok().and_then(|index| outcomes.get_mut(index as usize));
            *fate.ok_or_else(|| Outage::new(&message))? = if is_caused_by_the_document(error) {
                WriteOutcome::Refused(message.clone())
            } else {
                WriteOutcome::Postponed(Outage::new(&message))
            };
        }
        Ok(outcomes)
    }
}

fn is_caused_by_the_document(error: &bson::Document) -> bool {
    match error.get_i32("code") {
        // A clash on `_id` is a race between two writers, and one on nulls is an index of fields that events lack.
        Ok(DUPLICATE_KEY) => error
            .get_document("keyValue")
            .ok()
            .is_none_or(|key| key.iter().any(|(field, value)| field != "_id" && *value != bson::Bson::Null)),
        code => code.is_ok_and(|code| UNSTORABLE.contains(&code) || UNINDEXABLE.contains(&code)),
    }
}
