//! Subcommands and flags, from the programs' help.

use crate::recorded::{Facts, assert_kept, files_in, read, recording};
use crate::{in_repository, output};

/// The chart of the same release starts these, so only those of their flags that a written page names are promised.
const SERVERS: [&str; 5] = ["operator", "engine", "gateway", "console", "site"];

#[test]
fn released_subcommands_and_flags_keep_their_variables_and_defaults() {
    let mut facts = Facts::new();
    describe(&["swale"], &mut facts);
    describe(&["swale-sensor-agent"], &mut facts);
    facts.retain(|fact| word_after_server(fact) != Some("requires"));
    assert_kept("flags", |release| match recording() {
        Some(recorded) if recorded == release => promised(&facts),
        _ => facts.clone(),
    });
}

/// Of a fact about a server, which is mostly a flag.
fn word_after_server(fact: &str) -> Option<&str> {
    let mut words = fact.strip_prefix("swale ")?.split(' ');
    words.next().filter(|command| SERVERS.contains(command))?;
    words.next()
}

fn promised(facts: &Facts) -> Facts {
    let folders = ["getting-started", "guides", "reference", "reference/kinds", "how-it-works"];
    let files = folders.iter().flat_map(|folder| files_in(&in_repository(&format!("docs/{folder}"))));
    // The generated list has every flag, and says that it promises none of a server's.
    let generated = in_repository("docs/reference/flags.md");
    assert!(generated.exists());
    let pages = files.filter(|file| file.extension() == Some("md".as_ref()) && *file != generated);
    let docs: String = pages.map(|file| read(&file)).collect();
    let words: Vec<_> = docs.split(|letter: char| !letter.is_alphanumeric() && letter != '-').collect();
    facts
        .iter()
        .filter(|fact| word_after_server(fact).is_none_or(|flag| words.contains(&flag)))
        .cloned()
        .collect()
}

/// `words` are a program and its subcommands.
fn describe(words: &[&str], facts: &mut Facts) {
    let (command, help) = (words.join(" "), output(words[0], &[&words[1..], &["-h"]].concat()));
    facts.insert(command.clone());
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    let needed = usage.split(' ').filter(|word| word.starts_with("--"));
    facts.extend(needed.map(|flag| format!("{command} requires {flag}")));

    for entry in entries(&help, "Commands:") {
        let name = entry.split(' ').next().unwrap();
        if name != "help" {
            describe(&[words, &[name]].concat(), facts);
        }
    }
    for (number, entry) in (1..).zip(entries(&help, "Arguments:")) {
        let (subject, name) = (format!("{command} argument {number}"), entry.split(' ').next().unwrap());
        facts.extend(name.starts_with('<').then(|| format!("{command} requires argument-{number}")));
        facts.extend(name.ends_with("...").then(|| format!("{subject} repeats")));
        describe_notes(subject, &entry, facts);
    }
    for entry in entries(&help, "Options:") {
        let forms: Vec<_> = entry.split("  ").next().unwrap().split([' ', ',']).collect();
        let subject = format!("{command} {}", forms.iter().find(|form| form.starts_with("--")).unwrap());
        facts.extend((!forms[0].starts_with("--")).then(|| format!("{subject} is also {}", forms[0])));
        facts
            .insert(format!("{subject} takes {}", forms.iter().filter(|form| form.starts_with('<')).count()));
        describe_notes(subject, &entry, facts);
    }
}

/// The entries under a heading, each on one line, with two spaces before its description.
fn entries(help: &str, heading: &str) -> Vec<String> {
    const DESCRIPTION_INDENT: &str = "          ";
    let lines = help.lines().skip_while(|line| *line != heading).skip(1);
    let mut entries = Vec::<String>::new();
    for line in lines.take_while(|line| line.starts_with(' ')) {
        match entries.last_mut().filter(|_| line.starts_with(DESCRIPTION_INDENT)) {
            Some(entry) => *entry += line,
            None => entries.push(line.trim().into()),
        }
    }
    entries
}

/// What clap puts in brackets after a description.
fn describe_notes(subject: String, entry: &str, facts: &mut Facts) {
    let note = |name: &str| {
        let (_, rest) = entry.split_once(&format!("[{name}: "))?;
        rest.split_once("] [").map(|(note, _)| note).or_else(|| rest.trim_end().strip_suffix(']'))
    };
    facts.extend(note("env").map(|variable| format!("{subject} reads {}", variable.trim_end_matches('='))));
    facts.extend(note("default").map(|value| format!("{subject} defaults to {value}")));
    let values = note("possible values").into_iter().flat_map(|values| values.split(", "));
    facts.extend(values.map(|value| format!("{subject} may be {value}")));
    facts.insert(subject);
}
