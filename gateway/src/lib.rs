//! The devices' side: readings in.
