//! Publishing to one topic.
