use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// As little of HTTP as will do, since the load shares the cores.
pub(crate) struct Connection(TcpStream);

impl Connection {
    pub(crate) async fn open(address: String) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    pub(crate) async fn post(&mut self, body: &str) {
        self.post_with("", body).await
    }

    /// Each of `headers` ends its line.
    pub(crate) async fn post_with(&mut self, headers: &str, body: &str) {
        let head = "POST /api/v1/sensor-telemetry-events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
        self.0
            .write_all(format!("{head}\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await
            .unwrap();
        let mut answer = Vec::with_capacity(512);
        while !answer.ends_with(b"}") {
            assert_ne!(self.0.read_buf(&mut answer).await.unwrap(), 0);
        }
        assert!(answer.starts_with(b"HTTP/1.1 202"), "{}", String::from_utf8_lossy(&answer));
    }
}
