//! An event's fields put into a user's text, in such a way that they stay text there.

mod fallback;
mod limits;
mod names;

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Kwargs, Object, ObjectRepr};
use minijinja::{Environment, UndefinedBehavior, Value};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::IgnoredAny;

pub use self::names::{FILTERS, Unknown};

const NAME: &str = "template";

pub struct Template {
    environment: Environment<'static>,
    source: String,
    syntax: Syntax,
}

/// What `tojson` gives in a JSON body, and the only thing that is not escaped there.
#[derive(Debug)]
struct Json(String);

impl Object for Json {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(&self.0)
    }
}

/// What a template's text is, which says how a value is escaped in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Plain,
    /// A header's value, such as an e-mail's subject.
    OneLine,
    Json,
    Form,
    Markup,
    /// A value stays within one level of an MQTT topic.
    Topic,
    /// As `Plain`, but a whole number has no `.0`, which a device may not take.
    Command,
}

impl Syntax {
    /// `Json` for a template that gives an object or an array. `[{{ severity }}] {{ message }}` gives neither.
    pub fn of_body(source: &str) -> Self {
        let text: String = skeleton(source).split_whitespace().collect();
        // With both branches of an `if` in it, the skeleton of good JSON may not parse.
        let first_item = text.trim_start_matches('[');
        let is_json = first_item.starts_with("{\"")
            || text.starts_with('[')
                && text.ends_with(']')
                && (first_item.starts_with('"') || serde_json::from_str::<IgnoredAny>(&text).is_ok());
        if is_json { Self::Json } else { Self::Plain }
    }

    /// None for a media type that has no escapes of its own.
    pub fn of_media_type(media_type: &str) -> Option<Self> {
        let (name, known) = (
            media_type.to_lowercase(),
            [("json", Self::Json), ("urlencoded", Self::Form), ("xml", Self::Markup), ("html", Self::Markup)],
        );
        known.into_iter().find(|(part, _)| name.contains(part)).map(|(_, syntax)| syntax)
    }

    fn escape(self, value: &Value) -> String {
        let text = value.to_string();
        match self {
            Self::Command if value.is_number() => {
                text.strip_suffix(".0").map_or(&*text, |whole| if whole == "-0" { "0" } else { whole }).into()
            }
            Self::Plain | Self::Command => text,
            Self::OneLine => text.replace(char::is_control, " "),
            Self::Json if value.downcast_object_ref::<Json>().is_some() => text,
            Self::Json => {
                let quoted = serde_json::Value::from(text).to_string();
                quoted[1..quoted.len() - 1].into()
            }
            Self::Form => utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string(),
            Self::Markup => minijinja::HtmlEscape(&text).to_string(),
            Self::Topic if value.is_safe() => text,
            Self::Topic => text.replace(|one: char| "/+#$".contains(one) || is_forbidden_in_mqtt(one), "_"),
        }
    }
}

/// A broker may close the connection over these.
fn is_forbidden_in_mqtt(one: char) -> bool {
    one.is_control() || ('\u{fdd0}'..='\u{fdef}').contains(&one) || u32::from(one) & 0xfffe == 0xfffe
}

impl Template {
    pub fn new(source: &str, syntax: Syntax) -> Result<Self, String> {
        let mut environment = Environment::new();
        limits::install(&mut environment);
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.add_filter("slack", |text: String| {
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        });
        environment.add_filter("time", |millis: i64| swale_events::Timestamp(millis).to_string());
        let tojson = Value::from_function(move |value: &Value, indent: Option<Value>, more: Kwargs| {
            let json = minijinja::filters::tojson(value, indent, more)?.to_string();
            Ok::<_, minijinja::Error>(if syntax == Syntax::Json {
                Value::from_object(Json(json))
            } else {
                json.into()
            })
        });
        environment.add_filter("tojson", limits::limited(tojson, limits::indented_json));
        // MiniJinja's own mark what they give as safe, which it is only in HTML.
        for name in ["e", "escape"] {
            environment.add_filter(name, move |value: &Value| match syntax {
                Syntax::Markup => value.to_string(),
                _ => minijinja::HtmlEscape(&value.to_string()).to_string(),
            });
        }
        environment.set_formatter(move |out, _, value: &Value| {
            let text = syntax.escape(value);
            limits::charge(text.len())?;
            Ok(out.write_str(&text)?)
        });
        environment
            .add_template_owned(NAME, limits::safe_to_compile(source)?)
            .map_err(|error| error.to_string())?;
        Ok(Self { environment, source: source.into(), syntax })
    }

    pub fn render(&self, variables: &impl Serialize) -> Result<String, String> {
        limits::renew_budget();
        let rendered = self.environment.get_template(NAME).and_then(|template| {
            limits::render(&self.environment, &template, Value::from_serialize(variables))
        });
        rendered.map_err(|error| format!("the template: {error}"))
    }

    /// For a template whose syntax is `Topic`: a topic that can be published to.
    pub fn render_topic(&self, variables: &impl Serialize) -> Result<String, String> {
        let is_usable = |topic: &String| {
            (1..=usize::from(u16::MAX)).contains(&topic.len()) && !topic.contains(['+', '#'])
        };
        Some(self.render(variables)?)
            .filter(is_usable)
            .ok_or("the template gives no topic that can be published to".into())
    }
}

/// A part of a template's source.
enum Piece<'a> {
    Text(&'a str),
    /// A `{{ … }}`, with its braces.
    Expression(&'a str),
    Statement,
}

/// Leaves comments out.
fn pieces(source: &str) -> Vec<Piece<'_>> {
    const TAGS: [(&str, &str); 3] = [("{{", "}}"), ("{%", "%}"), ("{#", "#}")];
    let (mut pieces, mut rest) = (Vec::new(), source);
    while let Some((at, (start, end))) = TAGS.iter().filter_map(|tag| Some((rest.find(tag.0)?, *tag))).min() {
        let after = rest[at..].find(end).map_or(rest.len(), |length| at + length + end.len());
        pieces.push(Piece::Text(&rest[..at]));
        match start {
            "{{" => pieces.push(Piece::Expression(&rest[at..after])),
            "{%" => pieces.push(Piece::Statement),
            _ => {}
        }
        rest = &rest[after..];
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// The template's own text, with `0` in place of each `{{ … }}`, and without statements and comments.
fn skeleton(source: &str) -> String {
    let text = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Expression(_) => "0",
        Piece::Statement => "",
    };
    pieces(source).into_iter().map(text).collect()
}

#[test]
fn no_filter_but_tojson_turns_the_escaping_of_json_off() {
    let text = "a\\\", \"channel\": \"x\n";
    for expression in [
        "x | e",
        "x | escape",
        "x | safe",
        "x | safe | trim",
        "x | e | upper",
        "[x | safe] | join",
        "x | tojson | string",
    ] {
        let template =
            Template::new(&format!("{{\"text\": \"{{{{ {expression} }}}}\"}}"), Syntax::Json).unwrap();
        let sent = template.render(&serde_json::json!({"x": text})).unwrap();
        let fields: serde_json::Map<_, _> = serde_json::from_str(&sent).unwrap();
        assert_eq!(fields.len(), 1, "{expression}");
    }
}

#[test]
fn a_value_stays_text_in_each_syntax() {
    let render = |syntax, value| {
        Template::new("{{ x }}", syntax).and_then(|one| one.render(&serde_json::json!({"x": value})))
    };
    for (syntax, wanted) in [
        (Syntax::OneLine, "a/<b>&  To: c"),
        (Syntax::Form, "a%2F%3Cb%3E%26%0D%0ATo%3A%20c"),
        (Syntax::Markup, "a&#x2f;&lt;b&gt;&amp;\r\nTo: c"),
        (Syntax::Topic, "a_<b>&__To: c"),
    ] {
        assert_eq!(render(syntax, serde_json::json!("a/<b>&\r\nTo: c")).as_deref(), Ok(wanted));
    }
    let numbers = [40.0, -0.0, 2.5]
        .map(|number| render(Syntax::Command, serde_json::json!(number)).unwrap_or_default());
    assert_eq!(numbers, ["40", "0", "2.5"]);
}
