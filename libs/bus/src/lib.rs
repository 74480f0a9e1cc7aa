//! The bus: Kafka, or a channel in memory.
