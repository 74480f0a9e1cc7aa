//! Creating topics.
