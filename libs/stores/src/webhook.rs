use swale_templates::{Syntax, Template};
use ureq::Agent;
use ureq::http::{Uri, header};

use crate::{Document, Outage, Store, WriteOutcome, http};

/// In the address that a redirect leads to, these show that the request was turned away.
const SIGN_IN_WORDS: [&str; 4] = ["login", "signin", "oauth", "authorize"];

/// A URL that gets a POST for each event.
pub struct Webhook {
    client: Agent,
    url: String,
    /// Without it, the body is the event.
    body: Option<Template>,
    media_type: String,
    headers: Vec<(String, String)>,
    redirect_is_delivery: bool,
}

impl Webhook {
    pub fn open(
        url: &str,
        body: Option<&str>,
        media_type: Option<&str>,
        headers: Vec<(String, String)>,
    ) -> Result<Self, Outage> {
        let syntax = media_type
            .and_then(Syntax::of_media_type)
            .unwrap_or_else(|| body.map_or(Syntax::Json, Syntax::of_body));
        let usual = if syntax == Syntax::Json { "application/json" } else { "text/plain; charset=utf-8" };
        let body = body.map(|body| Template::new(body, syntax)).transpose().map_err(Outage::new)?;
        Ok(Self {
            client: http::client(None),
            url: url.into(),
            body,
            media_type: media_type.unwrap_or(usual).into(),
            headers,
            redirect_is_delivery: false,
        })
    }

    /// Whether a 302 or 303 that leads to a result counts as a delivery.
    pub fn with_redirect_as_delivery(self, redirect_is_delivery: bool) -> Self {
        Self { redirect_is_delivery, ..self }
    }

    fn body(&self, document: &Document) -> Result<Vec<u8>, String> {
        document.payload(self.body.as_ref())
    }
}

/// Whether a 302 or 303 from `url` to `location` leads to the request's result. Servers also use them to ask for a
/// sign-in, and to send a client to the same path under another scheme or host, or with a `/` after it.
fn leads_to_a_result(url: &str, location: &str) -> bool {
    let location = location.split(['?', '#']).next().unwrap_or_default();
    let (Ok(from), Ok(to)) = (url.parse::<Uri>(), location.parse::<Uri>()) else {
        return !asks_to_sign_in(location);
    };
    if from.path().trim_end_matches('/') != to.path().trim_end_matches('/') {
        return !asks_to_sign_in(location);
    }
    let is_same_server =
        to.scheme().is_none() || (from.scheme(), from.authority()) == (to.scheme(), to.authority());
    is_same_server && from.path() == to.path()
}

fn asks_to_sign_in(location: &str) -> bool {
    let letters = location.to_lowercase().replace(['-', '_'], "");
    SIGN_IN_WORDS.iter().any(|word| letters.contains(word))
}

impl Store for Webhook {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let body = match self.body(&documents[0]) {
            Ok(body) => body,
            Err(why) => return Ok(vec![WriteOutcome::Refused(why)]),
        };
        let request = self.client.post(&self.url).header("Idempotency-Key", documents[0].message_id());
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut answer = request.content_type(&self.media_type).send(body)?;
        // Reading it frees the connection for the next. It is not quoted, as it may repeat the URL.
        let _ = answer.body_mut().with_config().limit(64 << 10).read_to_vec();
        let why = format!("the webhook answered {}", answer.status());
        let location = answer.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
        match answer.status().as_u16() {
            200..300 => Ok(vec![WriteOutcome::Written]),
            302 | 303 if leads_to_a_result(&self.url, location.unwrap_or_default()) => {
                let advice = "give a URL that takes the POST itself or, if this one has taken it, set `redirectIsDelivery: true`";
                let outage = Outage::of_answer(&answer, format!("{why}; {advice}"));
                self.redirect_is_delivery.then(|| vec![WriteOutcome::Written]).ok_or(outage)
            }
            300..400 => {
                let advice = "it has moved or wants a sign-in, so give a URL that takes the POST itself";
                Err(Outage::of_answer(&answer, format!("{why}; {advice}")))
            }
            // The content is to blame, and not the address, the credentials or the moment.
            400 | 409 | 413 | 422 => Ok(vec![WriteOutcome::Refused(why)]),
            // A fault in the receiver's code, or a firewall's rule, may be met by one message alone.
            403 | 500 => Ok(vec![WriteOutcome::Postponed(Outage::of_answer(&answer, why))]),
            _ => Err(Outage::of_answer(&answer, why)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use swale_events::EventType;

    use super::*;

    fn body(template: &str, message: &str) -> String {
        let event =
            json!({"message": message, "value": 28.64, "timestamp": 1_780_300_800_000_i64}).to_string();
        let hook = Webhook::open("http://unused", Some(template), None, Vec::new()).unwrap();
        String::from_utf8(hook.body(&Document::new(EventType::Alert, event.as_bytes()).unwrap()).unwrap())
            .unwrap()
    }

    #[test]
    fn a_devices_text_stays_text_in_a_json_body() {
        let message = "a\", \"channel\": \"#all\\\n{{ value }}";
        let sent = body(
            r#"{ "text": "{{ message }}", "again": {{ message | tojson }}, "n": {{ value }} }"#,
            message,
        );
        assert_eq!(
            serde_json::from_str::<Value>(&sent).unwrap(),
            json!({"text": message, "again": message, "n": 28.64})
        );
    }

    #[test]
    fn an_array_is_json_and_text_that_starts_with_a_bracket_is_not() {
        let message = "a\"], [\"b\\";
        for (template, wanted) in [
            (r#"[{"text": "{{ message }}"}]"#, json!([{"text": message}])),
            (r#" [ [ "{{ message }}" ] ] "#, json!([[message]])),
            (r#"[{{ value }}, "{{ message }}"]"#, json!([28.64, message])),
            (r#"[{% if value %}"{{ message }}"{% else %}"none"{% endif %}]"#, json!([message])),
            (r#"{# note #}{% set text = message %}{"text": "{{ text }}"}"#, json!({"text": message})),
        ] {
            assert_eq!(
                serde_json::from_str::<Value>(&body(template, message)).ok(),
                Some(wanted),
                "{template}"
            );
        }
        for template in
            ["[farm] {{ message }}", "[{{ value }}] {{ message }}", "[{{ value }}] [{{ message }}]"]
        {
            assert!(body(template, message).contains(message), "{template}");
        }
    }

    #[test]
    fn a_redirect_to_a_sign_in_or_to_the_same_path_elsewhere_is_no_result() {
        let is_result = |location| leads_to_a_result("http://a.example/hook?key=1", location);
        for location in
            ["https://b.example/echo?next=login", "/done", "done", "/hook", "http://a.example/hook", ""]
        {
            assert!(is_result(location), "{location}");
        }
        for location in [
            "https://a.example/hook?key=1",
            "http://www.a.example/hook",
            "/hook/",
            "https://accounts.example/ServiceLogin?continue=x",
            "/users/sign_in",
        ] {
            assert!(!is_result(location), "{location}");
        }
    }

    #[test]
    fn a_devices_text_can_mention_nobody_on_slack() {
        assert_eq!(
            body(r#"{"text": "{{ message | slack }}"}"#, "<!channel> &"),
            r#"{"text": "&lt;!channel&gt; &amp;"}"#
        );
    }

    #[test]
    fn a_plain_body_is_left_as_it_is_and_a_missing_field_is_empty() {
        let sent = body(
            "{{ message }}{{ window.start }} {{ value | round(1) }} at {{ timestamp | time }}",
            "\"hot\"",
        );
        assert_eq!(sent, "\"hot\" 28.6 at 2026-06-01T08:00:00Z");
    }
}
