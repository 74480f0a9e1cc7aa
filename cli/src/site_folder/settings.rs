//! `site.env`: a line `NAME=value` for each variable of `swale run`. systemd reads the same file, as an EnvironmentFile.

use std::path::Path;
use std::{fs, io};

use anyhow::bail;

use super::AtPath;
use crate::Misuse;

const FORMAT: &str = "SWALE_SITE_FORMAT";
/// A file without a version was written by hand, and has the same form.
const FORMAT_VERSION: u32 = 1;
const HEADING: &str = "\
# This site's settings: a variable for each flag of `swale run`, as `swale run --help` names them.
# After an edit, run `sudo systemctl restart swale`.";

/// The file's lines, so that a change keeps all comments.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Settings(Vec<String>);

impl Settings {
    /// A file that is missing has no settings.
    pub(crate) fn read(file: &Path) -> anyhow::Result<Self> {
        let text = match fs::read_to_string(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            outcome => outcome.at(file)?,
        };
        let settings = Self(text.lines().map(String::from).collect());
        if let Some(found) = settings.get(FORMAT)
            && !found.parse().is_ok_and(|version: u32| version <= FORMAT_VERSION)
        {
            bail!(Misuse(format!(
                "{} has format {found}, and this program knows up to {FORMAT_VERSION}; run the release that wrote it, or a later one",
                file.display()
            )));
        }
        Ok(settings)
    }

    /// As for systemd, the last line of a name counts.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let (_, value) =
            self.0.iter().rev().filter_map(|line| assignment(line)).find(|(one, _)| *one == name)?;
        Some(value).filter(|value| !value.is_empty())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|line| assignment(line))
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        if self.get(name) == Some(value) {
            return;
        }
        let is_plain = |letter: char| letter.is_alphanumeric() || "/.:_-[]".contains(letter);
        let quote = if value.chars().all(is_plain) { "" } else { "'" };
        let line = format!("{name}={quote}{value}{quote}");
        match self.0.iter().rposition(|line| assigns(line, name)) {
            Some(place) => self.0[place] = line,
            None => self.0.push(line),
        }
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.retain(|line| !assigns(line, name));
    }

    /// Gives the file the present format's version.
    pub(crate) fn set_format(&mut self) {
        if self.0.is_empty() {
            self.0.extend(HEADING.lines().map(String::from));
        }
        self.set(FORMAT, &FORMAT_VERSION.to_string());
    }

    pub(crate) fn text(&self) -> String {
        self.0.iter().flat_map(|line| [line, "\n"]).collect()
    }
}

fn assigns(line: &str, name: &str) -> bool {
    assignment(line).is_some_and(|(one, _)| one == name)
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = Some(line.trim()).filter(|line| !line.starts_with(['#', ';']))?;
    let (name, value) = line.split_once('=')?;
    let value = value.trim();
    let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    Some((name.trim(), unquoted.unwrap_or(value)))
}
