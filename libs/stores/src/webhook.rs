use ureq::Agent;

use crate::template::Template;
use crate::{Document, Fate, Outage, Store, http};

/// A URL that gets a POST for each event.
pub struct Webhook {
    client: Agent,
    url: String,
    /// Without it, the body is the event.
    body: Option<Template>,
    is_json: bool,
}

impl Webhook {
    pub fn open(url: &str, body: Option<&str>) -> Result<Self, Outage> {
        let is_json = body.is_none_or(|body| {
            body.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
        });
        let escape = if is_json { within_json_text } else { str::to_owned };
        let body = body.map(|body| Template::new(body, escape)).transpose()?;
        Ok(Self { client: http::client(None), url: url.into(), body, is_json })
    }

    fn body(&self, document: &Document) -> Result<Vec<u8>, String> {
        self.body
            .as_ref()
            .map_or(Ok(document.json.clone()), |body| body.render(document).map(String::into_bytes))
    }
}

fn within_json_text(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

impl Store for Webhook {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<Fate>, Outage> {
        let body = match self.body(&documents[0]) {
            Ok(body) => body,
            Err(why) => return Ok(vec![Fate::Refused(why)]),
        };
        // A correction has its result's ID, but is news.
        let revision = documents[0].event.get("revision").and_then(|nth| nth.as_u64()).unwrap_or(0);
        let request =
            self.client.post(&self.url).header("Idempotency-Key", format!("{}-{revision}", documents[0].id));
        let media_type = if self.is_json { "application/json" } else { "text/plain; charset=utf-8" };
        let mut answer = request.content_type(media_type).send(body)?;
        // Reading it frees the connection for the next. It is not quoted, as it may repeat the URL.
        let _ = answer.body_mut().with_config().limit(64 << 10).read_to_vec();
        let why = format!("the webhook answered {}", answer.status());
        match answer.status() {
            status if status.is_success() => Ok(vec![Fate::Written]),
            status if http::is_refusal(status) => Ok(vec![Fate::Refused(why)]),
            _ => Err(Outage::of_answer(&answer, why)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn body(template: &str, message: &str) -> String {
        let event =
            json!({"message": message, "value": 28.64, "timestamp": 1_780_300_800_000_i64}).to_string();
        let hook = Webhook::open("http://unused", Some(template)).unwrap();
        String::from_utf8(hook.body(&Document::new(event.as_bytes()).unwrap()).unwrap()).unwrap()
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
