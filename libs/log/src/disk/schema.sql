-- Format 2 of a data folder. Times are Unix milliseconds. A blob ends in its CRC-32, except where it is a zstd frame.

-- JSON: `log` has the topics' ends and the groups' offsets, `engine` the plan, and `clock` what waits for the clock to be set.
CREATE TABLE documents (name TEXT PRIMARY KEY, data BLOB NOT NULL);

-- In order, the rows are one zstd stream of entries in postcard.
CREATE TABLE journal (id INTEGER PRIMARY KEY, data BLOB NOT NULL);

-- As on a state topic, with the consumer group as the owner. An owner `in-force/TOPIC` has the offsets and payloads of records that have outlasted their blocks.
CREATE TABLE state (owner TEXT, key BLOB, data BLOB NOT NULL, PRIMARY KEY (owner, key)) WITHOUT ROWID;

-- A topic's records from the offset `first` up to `next`, as a zstd frame. `earliest` and `latest` are receive times,
-- and `uptime` is how long the site had run when it wrote the block.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY, topic TEXT NOT NULL, first INTEGER NOT NULL, next INTEGER NOT NULL,
    earliest INTEGER NOT NULL, latest INTEGER NOT NULL, tier INTEGER NOT NULL, uptime INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE INDEX blocks_by_offset ON blocks (topic, next, latest, earliest);
CREATE INDEX blocks_by_age ON blocks (tier, latest, uptime);

-- One key's values. An absent group or node is ''. `recent` has the last two events of a series of readings,
-- and the one with the latest timestamp.
CREATE TABLE series (
    id INTEGER PRIMARY KEY, kind INTEGER NOT NULL, subject TEXT NOT NULL, node_group TEXT NOT NULL, node TEXT NOT NULL,
    unit TEXT, earliest INTEGER NOT NULL, latest INTEGER NOT NULL, recent BLOB NOT NULL,
    UNIQUE (kind, subject, node_group, node)
);

-- The values of the hour from `start` that one checkpoint has added, with their corrections. `checkpoint` is the site's
-- uptime plus the checkpoint's number; in format 1, the number alone. Where it is 0, `data` is the summary of the hour's
-- values that were deleted before the other rows came. An hour with a single reading may have only its summary.
CREATE TABLE points (
    series INTEGER, start INTEGER, checkpoint INTEGER, data BLOB NOT NULL, PRIMARY KEY (series, start, checkpoint)
) WITHOUT ROWID;

-- The count, mean and extremes of an hour or of a day in UTC, with their times.
CREATE TABLE summaries (
    series INTEGER, hours INTEGER, start INTEGER, data BLOB NOT NULL, PRIMARY KEY (series, hours, start)
) WITHOUT ROWID;
