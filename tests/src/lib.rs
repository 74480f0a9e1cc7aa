//! Tests of the built programs against real servers.
