//! Headless Chromium, through as much of WebDriver as the tests use. An uncaught error in a page fails its test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Process, eventually, free_port, http};

pub struct Browser {
    session: String,
    /// For downloads and screenshots.
    folder: PathBuf,
    _driver: Process,
}

impl Browser {
    /// Its language is British English, and its time zone UTC.
    pub fn start(folder: &Path) -> Self {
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
        let browser = Self {
            folder: folder.into(),
            session: format!("{url}/{}", session["sessionId"].as_str().expect("a browser")),
            _driver: driver,
        };
        browser.devtools("Emulation.setLocaleOverride", json!({"locale": "en-GB"}));
        browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": "UTC"}));
        browser.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
        browser.resize(1_280);
        browser
    }

    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.ask("goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    #[track_caller]
    fn ask(&self, path: &str, body: Value) -> Value {
        let answer = post(&format!("{}/{path}", self.session), body).unwrap();
        assert!(answer["error"].is_null(), "{}", answer["message"]);
        answer
    }

    pub fn open(&self, url: &str) {
        self.ask("url", json!({"url": url}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.ask("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let expression =
            format!("[...document.querySelectorAll({})].map((one) => one.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&expression)).unwrap()
    }

    /// Waits until an element that matches has `text` in it.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let mut last = Vec::new();
        eventually(&format!("`{text}` in {selector}"), || {
            let texts = self.texts(selector);
            let is_there = texts.iter().any(|one| one.contains(text));
            if !is_there && texts != last {
                println!("{selector}: {:.300}", format!("{texts:?}"));
                last = texts;
            }
            is_there.then_some(())
        });
    }

    #[track_caller]
    pub fn waits_until(&self, condition: &str) {
        eventually(condition, || (self.evaluate(condition) == true).then_some(()));
    }

    /// Focuses it, and types. `\u{e007}` is Enter.
    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.sees(selector, "");
        let found = self.ask("element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.ask(&format!("element/{id}/value"), json!({"text": keys}));
    }

    /// Under 500 pixels it is a phone.
    pub fn resize(&self, width: u32) {
        let metrics = json!({"width": width, "screenWidth": width, "screenHeight": 800, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
        self.devtools(
            "Emulation.setTouchEmulationEnabled",
            json!({"enabled": width < 500, "maxTouchPoints": 2}),
        );
    }

    /// Scrolls to it, and gives a way to name a place at a share of its width.
    #[track_caller]
    fn places(&self, selector: &str) -> impl Fn(f64) -> Value {
        self.sees(selector, "");
        let element = format!("document.querySelector({})", json!(selector));
        let frame = self.evaluate(&format!(
            "{element}.scrollIntoView({{block: 'center', inline: 'center'}}), {element}.getBoundingClientRect().toJSON()"
        ));
        let [x, y, width, height] = ["x", "y", "width", "height"].map(|side| frame[side].as_f64().unwrap());
        move |share| json!({"x": x + share * width, "y": y + height / 2.0})
    }

    #[track_caller]
    pub fn tap(&self, selector: &str) {
        self.stroke(selector, &[(0.5, 0.5)]);
    }

    /// Each finger moves from one share of the element's width to another. On a laptop, the mouse does as the first.
    #[track_caller]
    pub fn stroke(&self, selector: &str, fingers: &[(f64, f64)]) {
        let (place, is_phone) =
            (self.places(selector), self.evaluate("navigator.maxTouchPoints > 0") == true);
        let moves = if fingers[0].0 == fingers[0].1 { 0 } else { 4 };
        let mut phases = vec![("touchStart", "mousePressed", 0)];
        phases.extend((1..=moves).map(|nth| ("touchMove", "mouseMoved", nth)));
        phases.push(("touchEnd", "mouseReleased", moves));
        for (touch, mouse, nth) in phases {
            let at = |(from, to): &(f64, f64)| place(from + (to - from) * f64::from(nth) / 4.0);
            if is_phone {
                let points = Vec::from_iter(fingers.iter().filter(|_| touch != "touchEnd").map(at));
                self.devtools("Input.dispatchTouchEvent", json!({"type": touch, "touchPoints": points}));
            } else {
                let mut event = at(&fingers[0]);
                (event["type"], event["button"], event["clickCount"]) =
                    (json!(mouse), json!("left"), json!(1));
                self.devtools("Input.dispatchMouseEvent", event);
            }
        }
    }

    pub fn hover(&self, selector: &str) {
        let mut event = self.places(selector)(0.5);
        event["type"] = json!("mouseMoved");
        self.devtools("Input.dispatchMouseEvent", event);
    }

    /// Saves the page's top as `NAME.png`.
    pub fn screenshot(&self, name: &str, height: u32) {
        let clip =
            json!({"x": 0, "y": 0, "width": self.evaluate("innerWidth"), "height": height, "scale": 1});
        let picture =
            self.devtools("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}));
        let png = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        fs::write(self.folder.join(format!("{name}.png")), png).unwrap();
    }

    /// What has gone wrong in the page since the last call: exceptions, failed requests and breaches of its policy.
    fn errors(&self) -> Value {
        self.ask("se/log", json!({"type": "browser"}))
    }
}

fn post(url: &str, body: Value) -> Option<Value> {
    let answer = http().post(url).content_type("application/json").send(body.to_string()).ok()?;
    Some(serde_json::from_reader::<_, Value>(answer.into_body().into_reader()).unwrap()["value"].take())
}

impl Drop for Browser {
    fn drop(&mut self) {
        let mut uncaught =
            if thread::panicking() { Vec::new() } else { self.errors().as_array().unwrap().clone() };
        // A test may take the server away.
        uncaught.retain(|error| error["source"] != "network");
        let _ = http().delete(&self.session).call();
        assert_eq!(uncaught, [] as [Value; 0]);
    }
}
