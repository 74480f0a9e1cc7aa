//! The stages, each driven through a `Task` as the runtimes drive it.
#![allow(clippy::unwrap_used)]

mod actuator;
mod alarms;
mod anomalies;
mod average;
mod bounds;
mod calibrations;
mod clocks;
mod closed_loop;
mod conditions;
mod controller;
mod counters;
mod cycles;
mod extremes;
mod fail_safe;
mod formula;
mod harness;
mod health;
mod ingestion;
mod large_windows;
mod model;
mod properties;
mod restart_fuzz;
mod revisions;
mod rules;
mod safe_defaults;
mod sensor_check;
mod sensors;
mod sink_corrections;
mod state;
mod statistics;
mod unaligned;
mod units;
mod whole_site;
