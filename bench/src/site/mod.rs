//! `swale run --data`: a whole site in one process.

mod greenhouse;
mod history;
mod late;
mod latency;
mod mqtt;
mod stalls;

use std::path::Path;
use std::thread;

pub(crate) use self::greenhouse::on_kind;
pub(crate) use self::stalls::Options as StallsOptions;
use crate::figures::Figures;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Part {
    Idle,
    Writes,
    Mqtt,
    Latency,
    History,
    Late,
    Stalls,
}

/// No `parts` means all.
pub(crate) fn run(parts: &[Part], stalls: &StallsOptions, other_build: Option<&Path>, figures: &mut Figures) {
    let has = |part| parts.is_empty() || parts.contains(&part);
    // It takes ten minutes, and next to no CPU.
    let writes = has(Part::Writes).then(|| thread::spawn(greenhouse::mebibytes_a_day));
    if has(Part::Idle) {
        greenhouse::idle(figures);
    }
    if has(Part::Mqtt) {
        mqtt::run(other_build, figures);
    }
    if has(Part::Latency) {
        latency::run(figures);
    }
    if has(Part::History) {
        history::run(figures);
    }
    if has(Part::Late) {
        late::run(figures);
    }
    if has(Part::Stalls) {
        stalls::run(stalls, figures);
    }
    if let Some(writes) = writes {
        figures.add("Six sensors every 10 s", "MiB written a day", [writes.join().unwrap()]);
    }
}
