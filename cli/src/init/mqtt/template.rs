//! Finds what a value template of Home Assistant's takes from a message. It runs nothing: a template is
//! understood only if it is one value, multiplied by or added to constants.

use std::iter::Peekable;
use std::sync::LazyLock;
use std::vec::IntoIter;

use regex::Regex;

use super::device::Place;

/// This also bounds the depth of brackets.
const MAX_BYTES: usize = 300;
/// They change a value's type or its precision, or stand in for one that is missing.
const HARMLESS_FILTERS: [&str; 8] = ["float", "int", "round", "default", "d", "is_defined", "string", "trim"];

static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"'[^'\\]*'|"[^"\\]*"|[0-9]+(?:\.[0-9]+)?|\w+|\S"#).ok());
static CHOICES: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
    let statement = r"^\{% if (?<test>.+?) %\}\s*(?<yes>\w+)\s*\{% else %\}\s*(?<no>\w+)\s*\{% endif %\}$";
    let expression = r#"^\{\{\s*['"](?<yes>\w+)['"] if (?<test>.+?) else ['"](?<no>\w+)['"]\s*\}\}$"#;
    Some([Regex::new(statement).ok()?, Regex::new(expression).ok()?])
});

/// Without a template, the value is the whole message.
pub(super) fn place(template: Option<&str>) -> Option<Place> {
    let Some(template) = template else { return Some(Place::default()) };
    expression(template.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim_matches('-'))
}

/// For a template that gives one of two words by a true or false field: the field, and the word for true and for false.
pub(super) fn choice(template: &str) -> Option<(Place, [String; 2])> {
    let found = CHOICES.as_ref()?.iter().find_map(|pattern| pattern.captures(template.trim()))?;
    let place = expression(&found["test"]).filter(|place| place.pointer.is_some())?;
    Some((place, [found["yes"].into(), found["no"].into()]))
}

fn expression(text: &str) -> Option<Place> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let tokens = Vec::from_iter(TOKEN.as_ref()?.find_iter(text).map(|token| token.as_str()));
    let mut parser = Parser(tokens.into_iter().peekable());
    let Linear { path, scale, offset } = parser.sum()?;
    if parser.0.next().is_some() || !scale.is_normal() || !offset.is_finite() {
        return None;
    }
    let (scale, offset) = ((scale != 1.0).then_some(scale), (offset != 0.0).then_some(offset));
    Some(Place { scale, offset, ..Place::at(&path?) })
}

/// The value at `path` times `scale`, plus `offset`. A constant has no path.
struct Linear<'a> {
    path: Option<Vec<&'a str>>,
    scale: f64,
    offset: f64,
}

impl Linear<'_> {
    fn constant(&self) -> Option<f64> {
        self.path.is_none().then_some(self.offset)
    }

    fn times(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, offset: self.offset * factor, ..self }
    }
}

struct Parser<'a>(Peekable<IntoIter<&'a str>>);

impl<'a> Parser<'a> {
    fn takes(&mut self, token: &str) -> bool {
        self.0.next_if_eq(&token).is_some()
    }

    fn sum(&mut self) -> Option<Linear<'a>> {
        let mut left = self.product()?;
        while let Some(sign) = self.0.next_if(|token| ["+", "-"].contains(token)) {
            let right = self.product()?.times(if sign == "-" { -1.0 } else { 1.0 });
            if left.path.is_some() && right.path.is_some() {
                return None;
            }
            let (scale, offset) = (left.scale + right.scale, left.offset + right.offset);
            left = Linear { path: left.path.or(right.path), scale, offset };
        }
        Some(left)
    }

    fn product(&mut self) -> Option<Linear<'a>> {
        let mut left = self.filtered()?;
        while let Some(sign) = self.0.next_if(|token| ["*", "/"].contains(token)) {
            let right = self.filtered()?;
            left = match (sign, right.constant()) {
                ("*", Some(factor)) => left.times(factor),
                ("*", None) => right.times(left.constant()?),
                (_, divisor) => left.times(1.0 / divisor?),
            };
        }
        Some(left)
    }

    fn filtered(&mut self) -> Option<Linear<'a>> {
        let mut value = self.operand()?;
        while self.takes("|") {
            let filter = self.0.next()?;
            let mut arguments = Vec::new();
            if self.takes("(") {
                while !self.takes(")") {
                    arguments.push(self.0.next().filter(|token| *token != "(")?);
                }
            }
            match (filter, &arguments[..]) {
                ("multiply", [factor]) => value = value.times(factor.parse().ok()?),
                // A second argument of `int` is a base.
                ("int", [_, _, ..]) => return None,
                _ if HARMLESS_FILTERS.contains(&filter) => {}
                _ => return None,
            }
        }
        Some(value)
    }

    fn operand(&mut self) -> Option<Linear<'a>> {
        let at = |path| Linear { path: Some(path), scale: 1.0, offset: 0.0 };
        match self.0.next()? {
            "(" => self.sum().filter(|_| self.takes(")")),
            "float" | "int" if self.takes("(") => self.sum().filter(|_| self.takes(")")),
            "-" => Some(self.operand()?.times(-1.0)),
            "value" => Some(at(Vec::new())),
            "value_json" => self.path().map(at),
            number if number.starts_with(|first: char| first.is_ascii_digit()) => {
                Some(Linear { path: None, scale: 0.0, offset: number.parse().ok()? })
            }
            _ => None,
        }
    }

    fn path(&mut self) -> Option<Vec<&'a str>> {
        let mut path = Vec::new();
        loop {
            if self.takes(".") {
                path.push(
                    self.0.next().filter(|key| key.chars().all(|one| one.is_alphanumeric() || one == '_'))?,
                );
            } else if self.takes("[") {
                let key = self.0.next().filter(|_| self.takes("]"))?;
                let quoted = key.strip_prefix(['\'', '"']).and_then(|rest| rest.strip_suffix(['\'', '"']));
                path.push(quoted.or(key.parse::<usize>().is_ok().then_some(key))?);
            } else {
                return Some(path);
            }
        }
    }
}

#[test]
fn a_template_of_one_value_and_constants_gives_its_pointer_scale_and_offset() {
    for (template, pointer, scale, offset) in [
        ("{{ value }}", None, None, None),
        ("{{value_json.a.b | is_defined}}", Some("/a/b"), None, None),
        (r#"{{ value_json['a/b']["c"][0] | float(0) | round(1) }}"#, Some("/a~1b/c/0"), None, None),
        ("{{ (value_json.t | float / 4) - 40 }}", Some("/t"), Some(0.25), Some(-40.0)),
        ("{{ 100 - 2 * float(value) }}", None, Some(-2.0), Some(100.0)),
        ("{{ value | multiply(0.5) }}", None, Some(0.5), None),
    ] {
        let wanted = Place { pointer: pointer.map(String::from), scale, offset, ..Place::default() };
        assert_eq!(place(Some(template)), Some(wanted), "{template}");
    }
}

#[test]
fn a_template_that_does_anything_else_is_not_guessed_at() {
    for template in [
        "{{ value_json.a - value_json.b }}",
        "{{ value_json.a | abs }}",
        "{{ value_json.a ** 2 }}",
        "{{ value_json.a // 10 }}",
        "{{ 1 / value }}",
        "{{ value / 0 }}",
        "{{ value | int(0, 16) }}",
        "{{ value.split(',')[0] }}",
        "{{ value_json[key] }}",
        "{{ value_json.a if value_json.ok else 0 }}",
        "{{ value }}{{ value }}",
        "{{ 21 }}",
    ] {
        assert_eq!(place(Some(template)), None, "{template}");
    }
}
