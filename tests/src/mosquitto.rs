use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::{eventually, free_port, scratch};

const PASSWORD: &str = "correct-horse";

/// A real Mosquitto with a password. The tests' clients use its plain port, and Swale the one with TLS.
pub struct Mosquitto {
    child: Child,
    port: u16,
    tls_port: u16,
    folder: PathBuf,
}

impl Mosquitto {
    pub fn start(name: &str) -> Self {
        let (folder, port, tls_port) = (scratch(name), free_port(), free_port());
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let config = format!(
            "user root\npassword_file passwords\nmax_queued_messages 0\npersistence true\nlistener {port} 127.0.0.1\n\
             listener {tls_port} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\n"
        );
        for (file, text) in [
            ("cert.pem", cert.pem()),
            ("key.pem", signing_key.serialize_pem()),
            ("password", PASSWORD.into()),
            ("conf", config),
        ] {
            fs::write(folder.join(file), text).unwrap();
        }
        let passwords = Command::new("mosquitto_passwd")
            .args(["-c", "-b", "passwords", "farm", PASSWORD])
            .current_dir(&folder)
            .status();
        assert!(passwords.unwrap().success());
        Self { child: launch(&folder, port), port, tls_port, folder }
    }

    /// Stops it, does something meanwhile, and starts it again.
    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap();
        self.child.wait().unwrap();
        meanwhile();
        self.child = launch(&self.folder, self.port);
    }

    /// For the gateway's configuration.
    pub fn broker(&self) -> Value {
        json!({
            "url": format!("mqtts://127.0.0.1:{}", self.tls_port), "username": "farm",
            "passwordFile": self.folder.join("password"), "caFile": self.folder.join("cert.pem"),
        })
    }

    /// `mosquitto_pub` or `mosquitto_sub`, logged in, at QoS 1.
    pub fn client(&self, program: &str, topic: &str) -> Command {
        let mut command = Command::new(program);
        command.args([
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.to_string(),
            "-u",
            "farm",
            "-P",
            PASSWORD,
            "-q",
            "1",
            "-t",
            topic,
        ]);
        command
    }

    /// `flags` say how to take `input`: `-s` as one message, `-l` as one a line.
    pub fn publish(&self, topic: &str, flags: &str, input: impl AsRef<[u8]>) {
        let mut child =
            self.client("mosquitto_pub", topic).args(flags.split(' ')).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        assert!(child.wait().unwrap().success());
    }
}

fn launch(folder: &std::path::Path, port: u16) -> Child {
    let log = fs::File::create(folder.join("log")).unwrap();
    let child =
        Command::new("mosquitto").args(["-c", "conf"]).current_dir(folder).stderr(log).spawn().unwrap();
    eventually("Mosquitto", || TcpStream::connect(("127.0.0.1", port)).ok());
    child
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
