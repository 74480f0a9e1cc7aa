use lettre::address::Envelope;
use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{Address, Message, SmtpTransport, Transport};
use swale_templates::{Syntax, Template};

use crate::{Document, Outage, Store, TIMEOUT, WriteOutcome};

const MAX_SUBJECT_CHARACTERS: usize = 200;
const SUBJECT: &str = "{% if severity %}[{{ severity }}] {{ 'Still firing' if repeat else state }}{% else %}{{ reason or source or nodeId }}{% endif %}: \
    {{ message or command or name ~ ' is ' ~ value ~ ' ' ~ unit }}";
const BODY: &str = "{{ message or command or name ~ ' is ' ~ value ~ ' ' ~ unit }}

{% for label, text in [('From', source), ('Group', nodeGroupId), ('Node', nodeId), ('Device', device), ('State', state), ('Peak', peak)] -%}
{% if text or text == 0 %}{{ label }}: {{ text }}
{% endif %}{% endfor -%}
{% if since %}Since: {{ since | time }}
{% endif %}Time: {{ (timestamp or receivedAt) | time }}
{% if keys %}
{{ keys | join('\n') }}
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

/// An SMTP server, which gets a message for each event and recipient.
pub struct Email {
    server: SmtpTransport,
    /// Tells its messages from another Sink's about the same event, which a mailbox would take for copies.
    sink: String,
    from: Address,
    to: Vec<Address>,
    subject: Template,
    body: Template,
}

impl Email {
    /// `secret` gives the value of a key of the server's Secret.
    pub fn open(letter: &Letter<'_>, secret: impl Fn(&str) -> Option<String>) -> Result<Self, Outage> {
        let address = |text: &str| {
            text.parse::<Address>().map_err(|why| Outage::new(format!("`{text}` is no address: {why}")))
        };
        let host = secret("host").ok_or(Outage::new("the SMTP server's Secret has no `host`"))?;
        let from = letter
            .from
            .map(String::from)
            .or_else(|| secret("from"))
            .or_else(|| secret("username").filter(|name| name.contains('@')));
        Ok(Self {
            sink: letter.sink.into(),
            server: server(&host, &secret)?,
            from: address(&from.unwrap_or_else(|| {
                format!("swale@{}", letter.to[0].rsplit('@').next().unwrap_or_default())
            }))?,
            to: letter.to.iter().map(|one| address(one)).collect::<Result<_, _>>()?,
            subject: Template::new(letter.subject.unwrap_or(SUBJECT), Syntax::OneLine)
                .map_err(Outage::new)?,
            body: Template::new(letter.body.unwrap_or(BODY), Syntax::Plain).map_err(Outage::new)?,
        })
    }

    fn message(&self, document: &Document) -> Result<Vec<u8>, String> {
        let subject = self.subject.render(&document.event)?.replace(char::is_control, " ");
        let head = Message::builder()
            .from(self.from.clone().into())
            .subject(String::from_iter(subject.trim().chars().take(MAX_SUBJECT_CHARACTERS)))
            .message_id(Some(format!("<{}.{}@swale>", document.message_id(), self.sink)))
            .header(ContentType::TEXT_PLAIN);
        let head = self.to.iter().fold(head, |head, to| head.to(to.clone().into()));
        Ok(head.body(self.body.render(&document.event)?).map_err(|why| why.to_string())?.formatted())
    }
}

/// Nothing goes in the clear unless the Secret says so.
fn server(host: &str, secret: impl Fn(&str) -> Option<String>) -> Result<SmtpTransport, Outage> {
    let port = secret("port").map(|port| port.parse::<u16>()).transpose();
    let port = port.map_err(|_| Outage::new("the `port` in the SMTP server's Secret is no number"))?;
    let mut parameters = TlsParameters::builder(host.into());
    if let Some(pem) = secret("ca.crt") {
        parameters =
            parameters.add_root_certificate(Certificate::from_pem(pem.as_bytes()).map_err(Outage::new)?);
    }
    let parameters = parameters.build_rustls().map_err(Outage::new)?;
    let usual = if port == Some(465) { "implicit" } else { "starttls" };
    let (tls, usual_port) = match secret("tls").map_or(usual.into(), |word| word.to_lowercase()).as_str() {
        "starttls" => (Tls::Required(parameters), 587),
        "implicit" => (Tls::Wrapper(parameters), 465),
        "none" => (Tls::None, 25),
        _ => {
            return Err(Outage::new(
                "the `tls` in the SMTP server's Secret is not starttls, implicit or none",
            ));
        }
    };
    let builder = SmtpTransport::builder_dangerous(host)
        .port(port.unwrap_or(usual_port))
        .tls(tls)
        .timeout(Some(TIMEOUT));
    let login = secret("username").map(|name| Credentials::new(name, secret("password").unwrap_or_default()));
    Ok(login.into_iter().fold(builder, |builder, login| builder.credentials(login)).build())
}

impl Store for Email {
    /// Each recipient has an envelope of their own, so that one bad address keeps the message from nobody else.
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let message = match self.message(&documents[0]) {
            Ok(message) => message,
            Err(why) => return Ok(vec![WriteOutcome::Refused(why)]),
        };
        let mut failures = Vec::new();
        for (nth, to) in self.to.iter().enumerate() {
            let envelope = Envelope::new(Some(self.from.clone()), vec![to.clone()]).map_err(Outage::new)?;
            match self.server.send_raw(&envelope, &message) {
                Ok(_) => {}
                // The server is away, and nobody has had the message yet.
                Err(why) if why.status().is_none() && failures.len() == nth => {
                    return Err(Outage::new(format!("SMTP: {why}")));
                }
                Err(why) => failures.push(format!("SMTP, for {to}: {why}")),
            }
        }
        match failures.len() {
            0 => Ok(vec![WriteOutcome::Written]),
            count if count == self.to.len() => Err(Outage::new(&failures[0])),
            _ => Ok(vec![WriteOutcome::Refused(failures.join("; "))]),
        }
    }
}
