//! The stages and the task that drives them, with no I/O.
