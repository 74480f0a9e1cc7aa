use std::thread;
use std::time::Duration;

use lettre::message::header::ContentType;
use lettre::{Address, Message};
use swale_templates::{Syntax, Template};

use crate::smtp::{Delivery, Server};
use crate::{Document, Outage, Store, WriteOutcome};

/// Before each further try for the recipients whom the server has put off. Later alarms wait meanwhile.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];
const MAX_SUBJECT_CHARACTERS: usize = 200;
const SUBJECT: &str = "{% if severity %}[{{ severity }}] {{ 'In the past' if past else 'Still firing' if repeat else state }}{% else %}{{ reason or source or nodeLabel or nodeId }}{% endif %}: \
    {% if revision %}{{ 'Withdrawn' if quality else 'Corrected' }}, for {{ timestamp | time }}: {% endif %}\
    {{ message or command or name ~ (' is forecast at ' if forecastFor else ' is ') ~ value ~ ' ' ~ unit }}";
const BODY: &str = "{{ message or command or name ~ (' is forecast at ' if forecastFor else ' is ') ~ value ~ ' ' ~ unit }}

{% for label, text in [('From', source), ('Group', nodeGroupId), ('Node', nodeLabel ~ ' (' ~ nodeId ~ ')' if nodeLabel else nodeId), ('Device', device), ('State', state), ('Peak', peak)] -%}
{% if text or text == 0 %}{{ label }}: {{ text }}
{% endif %}{% endfor -%}
{% if since %}Since: {{ since | time }}
{% endif %}Time: {{ (timestamp or receivedAt) | time }}
{% if forecastFor %}For: {{ forecastFor | time }}
{% endif %}{% if bounds %}Bounds: {{ bounds.lower }} to {{ bounds.upper }}
{% endif %}{% if keys %}
{{ (missed or labels or keys) | join('\n') }}
{% endif %}{% if state == 'Firing' %}
To stop its repeats, acknowledge it in the console, or run: swale acknowledge {{ source if count else id }}
{% endif %}";

/// What the Sink's spec says of its messages.
pub struct Letter<'a> {
    /// Names the Sink.
    pub sink: &'a str,
    pub to: &'a [String],
    pub from: Option<&'a str>,
    pub subject: Option<&'a str>,
    pub body: Option<&'a str>,
}

/// An SMTP server, which gets a message for each event.
pub struct Email {
    server: Server,
    /// Tells its messages from another Sink's about the same event, which a mailbox would take for copies.
    sink: String,
    from: Address,
    to: Vec<Address>,
    subject: Template,
    body: Template,
}

pub(crate) fn address(text: &str) -> Result<Address, Outage> {
    text.parse().map_err(|why| Outage::new(format!("`{text}` is no address: {why}")))
}

/// The sender that the spec has `given`, or else the Secret's, or else `swale` at the first recipient's domain.
pub(crate) fn sender(
    given: Option<&str>,
    to: &[String],
    secret: impl Fn(&str) -> Option<String>,
) -> Result<Address, Outage> {
    let from = given
        .map(String::from)
        .or_else(|| secret("from"))
        .or_else(|| secret("username").filter(|name| name.contains('@')));
    let domain = to.first().and_then(|first| first.rsplit('@').next()).unwrap_or_default();
    address(&from.unwrap_or_else(|| format!("swale@{domain}")))
}

impl Email {
    /// `secret` gives the value of a key of the server's Secret.
    pub fn open(letter: &Letter<'_>, secret: impl Fn(&str) -> Option<String>) -> Result<Self, Outage> {
        Ok(Self {
            sink: letter.sink.into(),
            server: Server::new(&secret)?,
            from: sender(letter.from, letter.to, &secret)?,
            to: letter.to.iter().map(|one| address(one)).collect::<Result<_, _>>()?,
            subject: Template::new(letter.subject.unwrap_or(SUBJECT), Syntax::OneLine)
                .map_err(Outage::new)?,
            body: Template::new(letter.body.unwrap_or(BODY), Syntax::Plain).map_err(Outage::new)?,
        })
    }

    fn message(&self, document: &Document) -> Result<Vec<u8>, String> {
        let subject = document.words(&self.subject).replace(char::is_control, " ");
        let head = Message::builder()
            .from(self.from.clone().into())
            .subject(String::from_iter(subject.trim().chars().take(MAX_SUBJECT_CHARACTERS)))
            .message_id(Some(format!("<{}.{}@swale>", document.message_id(), self.sink)))
            .header(ContentType::TEXT_PLAIN);
        let head = self.to.iter().fold(head, |head, to| head.to(to.clone().into()));
        Ok(head.body(document.words(&self.body)).map_err(|why| why.to_string())?.formatted())
    }
}

impl Store for Email {
    /// Once one recipient has the message it is no outage, which would send it to that one again and again.
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let message = match self.message(&documents[0]) {
            Ok(message) => message,
            Err(why) => return Ok(vec![WriteOutcome::Refused(why)]),
        };
        let send = |to: &[Address]| self.server.send(&self.from, to, &message);
        let mut left_out = match send(&self.to).map_err(|why| Outage::new(format!("SMTP: {why}")))? {
            Delivery::Refused(why) => return Ok(vec![WriteOutcome::Refused(format!("SMTP: {why}"))]),
            Delivery::PutOff(why) => {
                return Ok(vec![WriteOutcome::Postponed(Outage::new(format!("SMTP: {why}")))]);
            }
            Delivery::Except(left_out) => left_out,
        };
        let describe = |(to, why): &(Address, _)| format!("SMTP, for {to}: {why}");
        if left_out.len() == self.to.len() {
            return Err(Outage::new(describe(&left_out[0])));
        }
        for pause in PAUSES {
            let put_off = Vec::from_iter(
                left_out.iter().filter(|(_, why)| why.is_transient()).map(|(to, _)| to.clone()),
            );
            if !put_off.is_empty() {
                thread::sleep(pause);
                if let Ok(Delivery::Except(still)) = send(&put_off) {
                    left_out.retain(|(to, _)| !put_off.contains(to));
                    left_out.extend(still);
                }
            }
        }
        let refusals = Vec::from_iter(left_out.iter().map(describe)).join("; ");
        Ok(vec![if refusals.is_empty() {
            WriteOutcome::Written
        } else {
            WriteOutcome::PartlyWritten(refusals)
        }])
    }
}

#[test]
fn a_forecast_is_not_told_as_a_present_value() {
    let result = serde_json::json!({"name": "t", "value": 1.5, "unit": "celsius", "timestamp": 1_000, "forecastFor": 7_200_000,
        "bounds": {"lower": 0.5, "upper": 2.5}});
    let body = Template::new(BODY, Syntax::Plain).unwrap().render(&result).unwrap();
    assert!(body.starts_with("t is forecast at 1.5 celsius\n"), "{body}");
    assert!(body.ends_with("\nFor: 1970-01-01T02:00:00Z\nBounds: 0.5 to 2.5\n"), "{body}");
}

#[test]
fn a_message_names_a_node_by_its_label() {
    let json = br#"{"name":"t","value":1,"nodeGroupId":"h","nodeId":"a","timestamp":1000}"#;
    let mut document = Document::new(swale_events::EventType::Measurement, json).unwrap();
    document.add_label(|_, node| Some(format!("{{{{ \"North\" }}}} {}", node?).into()));
    let body = document.words(&Template::new(BODY, Syntax::Plain).unwrap());
    assert!(body.contains("\nNode: {{ \"North\" }} a (a)\n"), "{body}");
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&document.json).unwrap()["nodeLabel"],
        "{{ \"North\" }} a"
    );
}
