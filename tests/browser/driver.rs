//! As much of WebDriver as the tests use.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{Process, eventually, free_port, http};

pub(crate) struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    pub(crate) fn start(folder: &Path) -> Self {
        let port = free_port();
        let driver = Process::start(
            Command::new("chromedriver").arg(format!("--port={port}")),
            folder.join("chromedriver.log"),
        );
        // It can look up no name, so it reaches nothing but the address that a test gives it.
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let session =
            eventually("ChromeDriver", || post(&url, json!({"capabilities": {"alwaysMatch": wanted}})));
        Self {
            session: format!("{url}/{}", session["sessionId"].as_str().expect("a browser")),
            _driver: driver,
        }
    }

    #[track_caller]
    fn ask(&self, path: &str, body: Value) -> Value {
        let answer = post(&format!("{}/{path}", self.session), body).unwrap();
        assert!(answer["error"].is_null(), "{}", answer["message"]);
        answer
    }

    pub(crate) fn open(&self, url: &str) {
        self.ask("url", json!({"url": url}));
    }

    #[track_caller]
    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.ask("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the first element that matches has `text` in it.
    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, text: &str) {
        let expression = format!("document.querySelector({})?.textContent", json!(selector));
        eventually(&format!("`{text}` in {selector}"), || {
            self.evaluate(&expression).as_str()?.contains(text).then_some(())
        });
    }

    /// Focuses it, and types. `\u{e007}` is Enter.
    #[track_caller]
    pub(crate) fn type_into(&self, selector: &str, keys: &str) {
        self.sees(selector, "");
        let found = self.ask("element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.ask(&format!("element/{id}/value"), json!({"text": keys}));
    }

    pub(crate) fn resize(&self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.ask("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}));
    }

    /// What has gone wrong in the page since the last call: exceptions, failed requests and breaches of its policy.
    pub(crate) fn errors(&self) -> Value {
        self.ask("se/log", json!({"type": "browser"}))
    }
}

fn post(url: &str, body: Value) -> Option<Value> {
    let answer = http().post(url).content_type("application/json").send(body.to_string()).ok()?;
    Some(serde_json::from_reader::<_, Value>(answer.into_body().into_reader()).unwrap()["value"].take())
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http().delete(&self.session).call();
    }
}
