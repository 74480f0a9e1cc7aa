//! The chart, the operator and the built programs on a kind cluster, which `with-cluster` provides.
#![allow(clippy::unwrap_used)]

mod bus;
mod greenhouse;
mod operator;
mod release;
