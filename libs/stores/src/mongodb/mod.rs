mod buckets;

use std::time::Duration;

use mongodb::IndexModel;
use mongodb::bson::raw::cstr;
use mongodb::bson::{self, DateTime, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use mongodb::options::{ClientOptions, IndexOptions, ReadPreference};
use mongodb::sync::{Client, Collection, Database};

use crate::revisions::{self, Row, Slot};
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

    /// A command, because the driver's own bulk write needs MongoDB 8.
    fn run_write(&self, mut command: RawDocumentBuf) -> Result<bson::Document, Outage> {
        command.append(cstr!("writeConcern"), self.write_concern()?);
        let answer = self.database.run_raw_command(command).run()?;
        match answer.get_document("writeConcernError") {
            Ok(error) => Err(Outage::new(explain(error))),
            Err(_) => Ok(answer),
        }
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
    // A higher revision doesn't match, and so the insertion clashes with it.
    let filter =
        rawdoc! {"_id": document.id.as_str(), "revision": {"$not": {"$gt": document.revision() as i64}}};
    Ok(rawdoc! {"q": filter, "u": RawDocumentBuf::try_from(&stored)?, "upsert": true})
}

impl Store for MongoDb {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        revisions::write(self, documents)
    }
}

impl revisions::Database for MongoDb {
    fn find(&mut self, slots: &[Slot<'_>]) -> Result<Vec<Row>, Outage> {
        let series = revisions::by_series(slots).into_iter().map(|(series, timestamps)| {
            let [group, node] =
                [series.group, series.node].map(|name| Some(name).filter(|name| !name.is_empty()));
            let times = Vec::from_iter(timestamps.into_iter().map(DateTime::from_millis));
            let mut filter = match series.source {
                "" => doc! {"name": series.quantity, "type": "measurement"},
                source => doc! {"source": source, "type": "result"},
            };
            filter.extend(doc! {"nodeGroupId": group, "nodeId": node, "time": {"$in": times}});
            filter
        });
        let fields = bson::Document::from_iter(Row::FIELDS.map(|field| (field.to_owned(), 1.into())));
        let rows = self.collection.clone_with_type::<Row>();
        let search = rows.find(doc! {"$or": Vec::from_iter(series)}).projection(fields).max_time(TIMEOUT);
        // A secondary may lack what has just been written.
        let search = search.selection_criteria(ReadPreference::Primary.into());
        Ok(search.run()?.collect::<Result<_, _>>()?)
    }

    fn delete(&mut self, rows: &[&Row]) -> Result<(), Outage> {
        let ids = RawArrayBuf::from_iter(rows.iter().map(|row| row.id.as_str()));
        let answer = self.run_write(rawdoc! {
            "delete": self.collection.name(),
            "deletes": [{"q": {"_id": {"$in": ids}}, "limit": 0}],
        })?;
        write_errors(&answer).next().map_or(Ok(()), |error| Err(Outage::new(explain(error))))
    }

    fn upsert(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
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
        let answer =
            self.run_write(rawdoc! {"update": self.collection.name(), "updates": updates, "ordered": false})?;
        for error in write_errors(&answer) {
            let message = explain(error);
            let fate = error.get_i32("index").ok().and_then(|index| outcomes.get_mut(index as usize));
            *fate.ok_or_else(|| Outage::new(&message))? = if is_stored_already(error) {
                WriteOutcome::Written
            } else if is_caused_by_the_document(error) {
                WriteOutcome::Refused(message.clone())
            } else {
                WriteOutcome::Postponed(Outage::new(&message))
            };
        }
        Ok(outcomes)
    }
}

fn write_errors(answer: &bson::Document) -> impl Iterator<Item = &bson::Document> {
    answer.get_array("writeErrors").into_iter().flatten().filter_map(|error| error.as_document())
}

fn explain(error: &bson::Document) -> String {
    format!("MongoDB: {}", error.get_str("errmsg").unwrap_or_default())
}

/// With a higher revision, or by another Sink in the same moment.
fn is_stored_already(error: &bson::Document) -> bool {
    error.get_i32("code").is_ok_and(|code| code == DUPLICATE_KEY)
        && error.get_str("errmsg").is_ok_and(|message| message.contains(" index: _id_ "))
}

fn is_caused_by_the_document(error: &bson::Document) -> bool {
    match error.get_i32("code") {
        // A clash on nulls is an index of fields that events lack.
        Ok(DUPLICATE_KEY) => error
            .get_document("keyValue")
            .ok()
            .is_none_or(|key| key.iter().any(|(_, value)| *value != bson::Bson::Null)),
        code => code.is_ok_and(|code| UNSTORABLE.contains(&code) || UNINDEXABLE.contains(&code)),
    }
}
