//! What a check has found, and the screen that shows all of them.

use clap::ValueEnum;

use crate::print::printable;

/// Of one check, so that all of them fit a screen.
const MAX_FINDINGS: usize = 3;
const MAX_NAMES: usize = 3;
const MAX_QUOTED_BYTES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Subject {
    #[value(skip)]
    Site,
    Clock,
    Disk,
    Broker,
    Sensors,
    Devices,
    Alarms,
    Heartbeat,
}

#[derive(Default)]
pub(super) struct Verdict {
    /// Each with its cause and its cure.
    faults: Vec<[String; 2]>,
    /// What could not be checked.
    unknowns: Vec<String>,
    /// What holds, if there is neither.
    all_well: String,
}

impl Verdict {
    pub(super) fn unless_faults(all_well: impl Into<String>) -> Self {
        Self { all_well: all_well.into(), ..Self::default() }
    }

    pub(super) fn unknown(why: impl Into<String>) -> Self {
        Self { unknowns: vec![why.into()], ..Self::default() }
    }

    pub(super) fn fault(cause: impl Into<String>, cure: &str) -> Self {
        Self { faults: vec![[cause.into(), cure.into()]], ..Self::default() }
    }

    pub(super) fn add_fault(&mut self, cause: impl Into<String>, cure: &str) {
        self.faults.push([cause.into(), cure.into()]);
    }

    /// One fault for all the `names`, if there are any.
    pub(super) fn add_fault_of(&mut self, names: Vec<String>, cause: &str, cure: &str) {
        if !names.is_empty() {
            self.add_fault(format!("{cause}: {}.", some_of(&names, names.len())), cure);
        }
    }

    pub(super) fn add_unknown(&mut self, why: impl Into<String>) {
        self.unknowns.push(why.into());
    }

    pub(super) fn add_unknown_of(&mut self, names: Vec<String>, why: &str) {
        if !names.is_empty() {
            self.add_unknown(format!("{why}: {}.", some_of(&names, names.len())));
        }
    }
}

/// The first few `names`, of `count` in all.
pub(super) fn some_of(names: &[String], count: usize) -> String {
    let first = &names[..names.len().min(MAX_NAMES)];
    let more = count.saturating_sub(first.len());
    first.join(", ") + &if more == 0 { String::new() } else { format!(" and {more} more") }
}

/// Another part's message, as one sentence of bounded length.
pub(super) fn sentence(message: &str) -> String {
    let message = Vec::from_iter(message.split_whitespace()).join(" ");
    let kept = &message[..message.floor_char_boundary(MAX_QUOTED_BYTES)];
    format!("{}{}", kept.trim_end_matches('.'), if kept.len() < message.len() { "…" } else { "." })
}

/// The text, and the exit status.
pub(super) fn screen(verdicts: &[(Subject, Verdict)], skipped: &[Subject]) -> (String, u8) {
    let mut text = String::new();
    let (mut has_fault, mut has_unknown) = (false, false);
    for (subject, verdict) in verdicts {
        let name = format!("{subject:?}").to_lowercase();
        let mut line = |mark: &str, name: &str, words: &str| {
            text += &format!("{mark:<5}{name:<10} {}\n", printable(words))
        };
        if skipped.contains(subject) {
            line("-", &name, "Skipped.");
            continue;
        }
        for [cause, cure] in verdict.faults.iter().take(MAX_FINDINGS) {
            line("FAIL", &name, cause);
            line("", "", &format!("-> {cure}"));
        }
        if verdict.faults.len() > MAX_FINDINGS {
            line(
                "FAIL",
                &name,
                &format!(
                    "And {} more, which show once these are mended.",
                    verdict.faults.len() - MAX_FINDINGS
                ),
            );
        }
        verdict.unknowns.iter().for_each(|why| line("?", &name, why));
        if verdict.faults.is_empty() && verdict.unknowns.is_empty() {
            line("ok", &name, &verdict.all_well);
        }
        has_fault |= !verdict.faults.is_empty();
        has_unknown |= !verdict.unknowns.is_empty();
    }
    let (status, conclusion) = match (has_fault, has_unknown) {
        (true, _) => (1, "The site is not fit to be left alone."),
        (false, true) => (3, "No fault was found, but the lines with ? could not be checked."),
        (false, false) if skipped.is_empty() => (0, "The site is fit to be left alone."),
        (false, false) => (0, "The site is fit to be left alone, as far as it was checked."),
    };
    (format!("{text}\n{conclusion}\n"), status)
}
