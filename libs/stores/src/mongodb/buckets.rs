use mongodb::bson::{Bson, DateTime, doc};

use super::MongoDb;
use crate::{Bucket, Outage, Query, TIMEOUT};

impl MongoDb {
    /// In order of key, computation and time.
    pub fn buckets(&self, query: &Query<'_>) -> Result<Vec<Bucket>, Outage> {
        let [from, until] = [query.from, query.until].map(|time| DateTime::from_millis(time.0));
        let mut wanted = doc! {"time": {"$gte": from, "$lt": until}};
        wanted.extend(query.fields.iter().map(|(field, value)| (field.to_string(), (*value).into())));
        if !query.keys.is_empty() {
            let keys = query.keys.iter();
            let keys =
                keys.map(|(group, node)| doc! {"nodeGroupId": group.as_deref(), "nodeId": node.as_deref()});
            wanted.insert("$or", keys.collect::<Vec<_>>());
        }
        let step = doc! {"$floor": {"$divide": ["$timestamp", query.step]}};
        let computation = if query.by_computation { Bson::from("$microserviceId") } else { Bson::Null };
        let is_withdrawn = doc! {"$eq": [{"$type": "$value"}, "missing"]};
        let value = doc! {"$ifNull": ["$value", 0.0]};
        let stages = [
            doc! {"$match": wanted},
            doc! {"$group": {
                "_id": {"group": "$nodeGroupId", "node": "$nodeId", "step": step,
                    "computation": &computation, "isWithdrawn": &is_withdrawn},
                "computation": {"$first": computation},
                "isWithdrawn": {"$first": is_withdrawn},
                "receivedAt": {"$max": "$receivedAt"},
                "nodeGroupId": {"$first": "$nodeGroupId"},
                "nodeId": {"$first": "$nodeId"},
                "unit": {"$last": "$unit"},
                "first": {"$min": "$timestamp"},
                "time": {"$max": "$timestamp"},
                "value": {"$avg": &value},
                "min": {"$min": &value},
                "max": {"$max": &value},
                // MongoDB compares documents field by field, so of equal values the earliest is the least.
                "lowest": {"$min": {"rank": &value, "at": "$timestamp"}},
                "highest": {"$min": {"rank": {"$multiply": [value, -1]}, "at": "$timestamp"}},
                "lower": {"$min": "$bounds.lower"},
                "upper": {"$max": "$bounds.upper"},
                "count": {"$sum": 1},
            }},
            doc! {"$sort": {"nodeGroupId": 1, "nodeId": 1, "computation": 1, "time": 1}},
            doc! {"$limit": query.most_buckets as i64},
            doc! {"$addFields": {"minAt": "$lowest.at", "maxAt": "$highest.at"}},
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
