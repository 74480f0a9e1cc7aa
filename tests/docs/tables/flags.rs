//! A section for each command of a program, from its `--help`.

use std::sync::LazyLock;

use regex::Regex;

use super::{assert_current, prose, table};
use crate::page::anchor;
use crate::program;

/// A command that shares this many flags with an earlier one links to them.
const MIN_SHARED: usize = 4;

/// A flag's or an argument's form, variable, default and meaning.
type Row = [String; 4];

#[test]
fn the_flags_of_swale_are_current() {
    assert_current(|region, _| (region.subject == "flags of swale").then(|| write("swale")));
}

#[test]
fn the_flags_of_the_agent_are_current() {
    assert_current(|region, _| {
        (region.subject == "flags of swale-sensor-agent").then(|| write("swale-sensor-agent"))
    });
}

#[test]
fn both_of_claps_layouts_give_the_same_row() {
    let short = "Does it\n\nUsage: a\n\nOptions:\n  -o, --out <F>  Where [env: OUT=] [default: []]\n  -h, --help  Help\n";
    let long = "Does it\n\nUsage: a\n\nOutput:\n  -o, --out <F>\n          Where\n          \n          \
        [env: OUT=]\n          [default: []]\n\nTo begin: a\n";
    for help in [short, long] {
        let rows = Vec::from_iter(Help::parse("a", help).rows.into_iter().map(|(_, row)| row));
        assert_eq!(rows, [["`-o, --out <F>`", "`OUT`", "`[]`", "Where"]]);
    }
}

fn write(name: &str) -> String {
    let mut commands = Vec::new();
    add_command(&[name], &mut commands);
    let mut text = String::new();
    let mut written = Vec::<Help>::new();
    for mut help in commands {
        let mut shared = String::new();
        for earlier in &written {
            let forms = Vec::from_iter(
                help.rows.iter().map(|(_, row)| row).filter(|row| earlier.has(row)).map(long_name),
            );
            if forms.len() >= MIN_SHARED {
                let (command, forms) = (&earlier.command, forms.join(", "));
                shared +=
                    &format!("It shares these flags with [`{command}`](#{}): {forms}.\n\n", anchor(command));
                help.rows.retain(|(_, row)| !earlier.has(row));
            }
        }
        let Help { command, about, usage, subcommands, rows } = &help;
        text += &format!("## {command}\n\n{}.\n\n```text\n{usage}\n```\n\n", about.trim_end_matches('.'));
        if !subcommands.is_empty() {
            let link = |name: &str| format!("[`{name}`](#{})", anchor(&format!("{command} {name}")));
            let listed = Vec::from_iter(subcommands.iter().map(|(name, about)| [link(name), about.clone()]));
            text += &(table(["Command", "What it does"], &listed) + "\n");
        }
        for section in rows.chunk_by(|(heading, _), (next, _)| heading == next) {
            if !section[0].0.is_empty() {
                text += &format!("**{}**\n\n", section[0].0);
            }
            let rows = Vec::from_iter(section.iter().map(|(_, row)| row.clone()));
            text += &(table(["Flag or argument", "Variable", "Default", "Meaning"], &rows) + "\n");
        }
        text += &shared;
        written.push(help);
    }
    text
}

/// `words` are a program and its subcommands.
fn add_command(words: &[&str], commands: &mut Vec<Help>) {
    let output = program(words[0]).args(&words[1..]).arg("--help").output().unwrap();
    assert!(output.status.success(), "{words:?} --help: {}", String::from_utf8_lossy(&output.stderr));
    let help = Help::parse(&words.join(" "), &String::from_utf8(output.stdout).unwrap());
    let subcommands = help.subcommands.clone();
    commands.push(help);
    for (name, _) in &subcommands {
        add_command(&[words, &[name]].concat(), commands);
    }
}

fn long_name(row: &Row) -> String {
    let form = row[0].trim_matches('`');
    format!("`{}`", form.split(' ').find(|word| word.starts_with("--")).unwrap_or(form))
}

struct Help {
    command: String,
    about: String,
    usage: String,
    /// Their names, and what they do.
    subcommands: Vec<(String, String)>,
    /// Each under the heading that the help gives it.
    rows: Vec<(String, Row)>,
}

impl Help {
    fn has(&self, row: &Row) -> bool {
        self.rows.iter().any(|(_, own)| own == row)
    }

    fn parse(command: &str, help: &str) -> Help {
        let (about, rest) = help.split_once("Usage: ").unwrap_or_else(|| panic!("{command} shows no usage"));
        let (usage, sections) = rest.split_once("\n\n").unwrap_or((rest, ""));
        let usage = Vec::from_iter(usage.lines().map(str::trim)).join("\n");
        let mut help =
            Help { command: command.into(), about: prose(about), usage, subcommands: vec![], rows: vec![] };
        for (section, entry) in entries(sections) {
            let (form, description) = entry.split_once("  ").unwrap_or((&entry, ""));
            if form == "help" || form.ends_with("--help") || form.ends_with("--version") {
                continue;
            }
            if section == "Commands:" {
                help.subcommands.push((form.into(), prose(description)));
            } else {
                let heading = if ["Arguments:", "Options:"].contains(&section) { "" } else { section };
                help.rows.push((heading.into(), row(form, description)));
            }
        }
        help
    }
}

/// Each entry with its section's heading. An entry is on one line, with two spaces before its description.
fn entries(sections: &str) -> Vec<(&str, String)> {
    const DESCRIPTION_INDENT: &str = "          ";
    let mut entries = Vec::<(&str, String)>::new();
    let mut section = "";
    for line in sections.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(' ') {
            section = line;
        } else if !section.ends_with(':') {
            // The line belongs to a closing remark.
        } else if let Some((_, entry)) = entries.last_mut().filter(|_| line.starts_with(DESCRIPTION_INDENT)) {
            *entry += line;
        } else {
            entries.push((section, line.trim().into()));
        }
    }
    entries
}

fn row(form: &str, description: &str) -> Row {
    // clap's notes follow the description, in brackets. A default may have brackets of its own.
    static OPENING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[(env|default|possible values|aliases): ").unwrap());
    let notes = Vec::from_iter(OPENING.captures_iter(description));
    let mut text = description;
    let (mut variable, mut default, mut choices) = (String::new(), String::new(), String::new());
    for note in notes.iter().rev() {
        let found = note.get(0).unwrap();
        let value = text[found.end()..].trim_end();
        let value = value.strip_suffix(']').unwrap_or(value);
        match &note[1] {
            "env" => variable = format!("`{}`", value.trim_end_matches('=')),
            // clap quotes a value that has a space, so without quotes these are a comment's own words.
            "default" if value.contains(' ') && !value.starts_with('"') => default = prose(value),
            "default" => default = format!("`{}`", unquoted(value)),
            "possible values" => choices = format!("One of `{}`", value.replace(", ", "`, `")),
            _ => {}
        }
        text = &text[..found.start()];
    }
    // In the long layout, each possible value has a line and a description.
    let (text, values) = text.split_once("Possible values:").unwrap_or((text, ""));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" {10}- ([\w-]+)").unwrap());
    let values = VALUE.replace_all(values, "; `$1`");
    let (text, default) = match text.rsplit_once("; by default") {
        Some((text, words)) if !words.contains(". ") => (text, prose(words.trim_start_matches(','))),
        _ => (text, default),
    };
    let parts = [prose(text), prose(values.trim_start_matches("; ")), choices];
    let sentences =
        Vec::from_iter(parts.iter().map(|part| part.trim_end_matches('.')).filter(|part| !part.is_empty()));
    [format!("`{form}`"), variable, default, sentences.join(". ")]
}

fn unquoted(value: &str) -> String {
    let text = serde_json::from_str::<String>(value).ok();
    text.filter(|text| !text.is_empty()).unwrap_or_else(|| value.into())
}
