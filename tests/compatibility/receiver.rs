//! A webhook for a Sink that takes its URL from a Secret, so that no port is in a record.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::Value;
use swale_tests::block_on;

pub(crate) struct Receiver(Arc<Mutex<Vec<Value>>>);

impl Receiver {
    /// Writes its address to the key `url` of the `secret`, which is a new folder.
    pub(crate) fn start(secret: &Path) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        fs::create_dir(secret).unwrap();
        fs::write(secret.join("url"), format!("http://{}", listener.local_addr().unwrap())).unwrap();
        let events = Arc::new(Mutex::new(Vec::new()));
        let receiver = Self(events.clone());
        let keep =
            async move |body: String| events.lock().unwrap().push(serde_json::from_str(&body).unwrap());
        let routes = axum::Router::new().fallback(keep);
        thread::spawn(|| {
            block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
            })
        });
        receiver
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        self.0.lock().unwrap().clone()
    }
}
