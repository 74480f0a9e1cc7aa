//! Reading series back from what a Sink has written to MongoDB.

use mongodb::bson::{DateTime, doc};
use serde::Deserialize;
use swale_events::{Name, Timestamp};

use crate::{MongoDb, Outage, TIMEOUT};

/// Which documents, and how finely. Each value is matched as text.
pub struct Question<'a> {
    pub fields: Vec<(&'static str, &'a str)>,
    /// Only these groups' nodes, unless it is empty.
    pub keys: Vec<(Option<Name>, Option<Name>)>,
    pub from: Timestamp,
    pub until: Timestamp,
    /// In milliseconds, counted from the epoch.
    pub step: i64,
    pub most_buckets: usize,
}

/// One key's values in one step.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub node_group_id: Option<Name>,
    pub node_id: Option<Name>,
    pub unit: Option<Name>,
    /// Of the last value.
    pub time: Timestamp,
    pub mean: f64,
    pub min: f64,
    pub max: f64,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub count: u32,
}

impl MongoDb {
    /// In order of key and time.
    pub fn buckets(&self, question: &Question<'_>) -> Result<Vec<Bucket>, Outage> {
        let [from, until] = [question.from, question.until].map(|time| DateTime::from_millis(time.0));
        let mut wanted = doc! {"time": {"$gte": from, "$lt": until}};
        wanted.extend(question.fields.iter().map(|(field, value)| (field.to_string(), (*value).into())));
        if !question.keys.is_empty() {
            let keys = question.keys.iter();
            let keys =
                keys.map(|(group, node)| doc! {"nodeGroupId": group.as_deref(), "nodeId": node.as_deref()});
            wanted.insert("$or", keys.collect::<Vec<_>>());
        }
        let step = doc! {"$floor": {"$divide": ["$timestamp", question.step]}};
        let stages = [
            doc! {"$match": wanted},
            doc! {"$group": {
                "_id": {"group": "$nodeGroupId", "node": "$nodeId", "step": step},
                "nodeGroupId": {"$first": "$nodeGroupId"},
                "nodeId": {"$first": "$nodeId"},
                "unit": {"$last": "$unit"},
                "time": {"$max": "$timestamp"},
                "mean": {"$avg": "$value"},
                "min": {"$min": "$value"},
                "max": {"$max": "$value"},
                "lower": {"$min": "$bounds.lower"},
                "upper": {"$max": "$bounds.upper"},
                "count": {"$sum": 1},
            }},
            doc! {"$sort": {"nodeGroupId": 1, "nodeId": 1, "time": 1}},
            doc! {"$limit": question.most_buckets as i64},
        ];
        Ok(self
            .collection
            .aggregate(stages)
            .max_time(TIMEOUT)
            .with_type::<Bucket>()
            .run()?
            .collect::<Result<_, _>>()?)
    }
}
