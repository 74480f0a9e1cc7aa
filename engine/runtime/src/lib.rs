//! Drives a resource's tasks on Kafka.
