//! A plain message for when a template fails. It keeps the shape of a JSON body or a form, which its receiver may insist on.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{Piece, Syntax, Template, limits, pieces};

/// Stands for what can't be rendered. No syntax escapes it.
const HOLE: &str = "\u{e000}";

impl Template {
    /// What it gives, or else the `plain` message, which is given the cause.
    pub fn render_or(&self, variables: &impl Serialize, plain: impl Fn(&str) -> String) -> String {
        let is_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
        match (self.render(variables), self.syntax) {
            // A missing field leaves a gap. Text that doesn't parse without one either, such as JSON Lines, is meant so.
            (Ok(text), Syntax::Json) if !is_json(&text) => {
                self.json_with(variables, &plain("the template gives no valid JSON")).unwrap_or(text)
            }
            (Ok(text), _) => text,
            (Err(cause), Syntax::Json) => self
                .json_with(variables, &plain(&cause))
                .unwrap_or_else(|| json!({"text": plain(&cause)}).to_string()),
            (Err(cause), Syntax::Form) => {
                let message = self.syntax.escape(&plain(&cause).into());
                let field = |field: &str| match field.split_once('=') {
                    Some((name, value)) if value.contains(HOLE) => {
                        format!("{name}={message}").replace(HOLE, "")
                    }
                    _ => field.replace(HOLE, ""),
                };
                Vec::from_iter(self.with_holes(variables).split('&').map(field)).join("&")
            }
            (Err(cause), _) => self.syntax.escape(&plain(&cause).into()),
        }
    }

    /// Each string that has a hole becomes the `message`.
    fn json_with(&self, variables: &impl Serialize, message: &str) -> Option<String> {
        fn fill(value: &mut Value, message: &str) {
            match value {
                Value::String(text) if text.contains(HOLE) => *text = message.into(),
                Value::Array(items) => items.iter_mut().for_each(|item| fill(item, message)),
                Value::Object(fields) => fields.values_mut().for_each(|field| fill(field, message)),
                _ => {}
            }
        }
        let mut body = serde_json::from_str(&self.with_holes(variables)).ok()?;
        fill(&mut body, message);
        Some(body.to_string())
    }

    /// Renders each expression by itself. One that fails is a hole, as is a statement. Outside JSON's strings they are null
    /// and nothing.
    fn with_holes(&self, variables: &impl Serialize) -> String {
        let (mut text, mut is_text) = (String::new(), self.syntax != Syntax::Json);
        let variables = minijinja::Value::from_serialize(variables);
        let assigned = self.assigned_names();
        // One budget for them all, however many they are.
        limits::renew_budget();
        for piece in pieces(&self.source) {
            match piece {
                Piece::Text(own) => {
                    let quotes = own.replace("\\\\", "").replace("\\\"", "").matches('"').count();
                    is_text ^= self.syntax == Syntax::Json && quotes % 2 == 1;
                    text += own;
                }
                Piece::Expression(source) => match self.render_after(&text, source, &variables, &assigned) {
                    Some(value) if is_text && !(self.syntax == Syntax::Json && source.contains("tojson")) => {
                        text += &value
                    }
                    _ if is_text => text += HOLE,
                    Some(value) if serde_json::from_str::<IgnoredAny>(&value).is_ok() => text += &value,
                    None if source.contains("tojson") => text += &format!("\"{HOLE}\""),
                    _ => text += "null",
                },
                Piece::Statement if is_text => text += HOLE,
                Piece::Statement => {}
            }
        }
        text
    }

    /// What one `expression` gives, unless it fails, has no room after the text `before` it, or needs a name that a
    /// statement has `assigned`.
    fn render_after(
        &self,
        before: &str,
        expression: &str,
        variables: &minijinja::Value,
        assigned: &BTreeSet<String>,
    ) -> Option<String> {
        let source = limits::safe_to_compile(expression).ok()?;
        let template = self.environment.template_from_str(&source).ok()?;
        if template.undeclared_variables(false).iter().any(|name| assigned.contains(name)) {
            return None;
        }
        let text = limits::render(&self.environment, &template, variables.clone()).ok()?;
        limits::check_size(before.len() + text.len()).ok().map(|()| text)
    }
}

#[test]
fn a_template_that_fails_gives_the_plain_message_in_its_own_shape() {
    let sent = |source: &str, syntax| {
        Template::new(source, syntax).unwrap().render_or(&json!({"x": "a"}), |_| "it is \"cold\"".into())
    };
    let plain = "it is \"cold\"";
    for (source, wanted) in [
        (
            r#"{"chat": 7, "text": "{{ x }} \" {{ peak | round }}", "to": "{{ x }}"}"#,
            json!({"chat": 7, "text": plain, "to": "a"}),
        ),
        (r#"{"content": "{% if peak | round %}a{% else %}b{% endif %}"}"#, json!({"content": plain})),
        (r#"{"text": {{ (x ~ peak | round) | tojson }}}"#, json!({"text": plain})),
        (r#"{"text": {{ x | tojson }}, "peak": {{ peak }}}"#, json!({"text": "a", "peak": null})),
        (
            r#"{% set top = peak | round %}{"text": "{{ top }}", "to": "{{ x }}"}"#,
            json!({"text": plain, "to": "a"}),
        ),
        (r#"{"content": "{{ x | tojson }}"}"#, json!({"content": plain})),
        (r#"{% if peak | round %}{"a": 1}{% else %}{"b": 2}{% endif %}"#, json!({"text": plain})),
    ] {
        assert_eq!(serde_json::from_str::<Value>(&sent(source, Syntax::Json)).unwrap(), wanted, "{source}");
    }
    assert_eq!(sent("{\"a\": 1}\n{\"b\": \"{{ x }}\"}", Syntax::Json), "{\"a\": 1}\n{\"b\": \"a\"}");
    assert_eq!(sent("to={{ x }}&text=at {{ peak | round }}", Syntax::Form), "to=a&text=it%20is%20%22cold%22");
    assert_eq!(sent("{{ x }} {{ peak | round }}", Syntax::Plain), plain);
}
