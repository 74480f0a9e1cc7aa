use std::io::Read;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use crate::{eventually, http};

/// A console, as an application knows it.
#[derive(Clone)]
pub struct Console {
    pub url: String,
    pub token: String,
}

impl Console {
    /// The status, the headers and the body, if it answers. `path` follows `/api/v1/`.
    pub fn ask(&self, method: &str, path: &str, body: &str) -> Option<(u16, HeaderMap, Value)> {
        let request = Request::builder().method(method).uri(format!("{}/api/v1/{path}", self.url));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        let (head, body) = http()
            .run(request.header("Content-Type", "application/json").body(body).unwrap())
            .ok()?
            .into_parts();
        Some((head.status.as_u16(), head.headers, serde_json::from_reader(body.into_reader()).unwrap()))
    }

    /// The status and the body of a report. `path` follows `/api/v1/reports/`.
    pub fn report(&self, path: &str) -> (u16, Vec<u8>) {
        let request = http().get(format!("{}/api/v1/reports/{path}", self.url));
        let answer = request.header("Authorization", format!("Bearer {}", self.token)).call().unwrap();
        let (status, mut body) = (answer.status().as_u16(), Vec::new());
        answer.into_body().into_reader().read_to_end(&mut body).unwrap();
        (status, body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.get_when(path, |_| true)
    }

    /// The first good answer that is `wanted`.
    #[track_caller]
    pub fn get_when(&self, path: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut last = None;
        eventually(path, || {
            let (status, _, body) = self.ask("GET", path, "")?;
            if status == 200 && wanted(&body) {
                return Some(body);
            }
            if last.replace(status) != Some(status) {
                println!("{path}: {status} {body}");
            }
            None
        })
    }

    pub fn wait_until_caught_up(&self) {
        self.get_when("pipeline", |pipeline| pipeline["catchingUp"] == false);
    }
}
