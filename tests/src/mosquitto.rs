use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;

use serde_json::{Value, json};

use crate::{Chart, Process, eventually, free_port, program, scratch, self_signed};

const USER: &str = "token";
const PASSWORD: &str = "correct-horse";

/// A real Mosquitto with a password.
pub struct Mosquitto {
    processes: Vec<Process>,
    /// The shell script of each.
    scripts: Vec<String>,
    /// Without TLS, for the tests' own clients.
    pub port: u16,
    broker: Value,
    /// The user and the password of the tests' own clients.
    login: [String; 2],
    pub folder: PathBuf,
}

impl Mosquitto {
    /// Swale reaches this one by TLS.
    pub fn start(name: &str) -> Self {
        let (folder, port, tls_port) = (scratch(name), free_port(), free_port());
        let [certificate, key] = self_signed("127.0.0.1");
        let config = format!(
            "user root\npassword_file passwords\nmax_queued_messages 0\npersistence true\nlistener {port} 127.0.0.1\n\
             listener {tls_port} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\n"
        );
        for (file, text) in
            [("cert.pem", certificate), ("key.pem", key), ("password", PASSWORD.into()), ("conf", config)]
        {
            fs::write(folder.join(file), text).unwrap();
        }
        let passwords = Command::new("mosquitto_passwd")
            .args(["-c", "-b", "passwords", USER, PASSWORD])
            .current_dir(&folder)
            .status();
        assert!(passwords.unwrap().success());
        let broker = json!({
            "url": format!("mqtts://127.0.0.1:{tls_port}"), "username": USER,
            "passwordFile": folder.join("password"), "caFile": folder.join("cert.pem"),
        });
        let mut mosquitto = Self {
            processes: Vec::new(),
            scripts: vec!["exec mosquitto -c conf".into()],
            port,
            broker,
            login: [USER, PASSWORD].map(String::from),
            folder,
        };
        mosquitto.launch();
        mosquitto
    }

    /// One that something else runs, on the usual port.
    pub fn running(user: &str, password: &str) -> Self {
        let login = [user, password].map(String::from);
        Self {
            processes: Vec::new(),
            scripts: Vec::new(),
            port: 1883,
            broker: Value::Null,
            login,
            folder: PathBuf::new(),
        }
    }

    /// The bundled one: its pod's own scripts, with their folders and port moved.
    pub fn of_chart(name: &str, chart: &Chart) -> Self {
        let (folder, port) = (scratch(name), free_port());
        ["data", "tokens"].iter().for_each(|volume| fs::create_dir(folder.join(volume)).unwrap());
        fs::write(folder.join("tokens").join(USER), PASSWORD).unwrap();
        fs::write(folder.join("gateway-mqtt.json"), chart.mqtt_gateway().to_string()).unwrap();
        let moves = [
            ("/etc/swale/gateway", "."),
            ("/tmp", "."),
            ("/data", "data"),
            ("/etc/swale/tokens", "tokens"),
            ("listener 1883", "listener 1883 127.0.0.1"),
            ("1883", &port.to_string()),
            // Or, run by root, it would become a user who can't read these files.
            ("persistence true", "persistence true\nuser root"),
        ];
        let script = |container: &Value| {
            let moved =
                |script: String| moves.iter().fold(script, |script, (from, to)| script.replace(from, to));
            match &Vec::from_iter(container["command"].as_array().unwrap().iter().flat_map(Value::as_str))[..]
            {
                ["swale", arguments @ ..] => {
                    format!("exec {:?} {}", program("swale").get_program(), moved(arguments.join(" ")))
                }
                shell => moved(shell[2].into()),
            }
        };
        let pod = &chart.object("StatefulSet", "swale-mosquitto")["spec"]["template"]["spec"];
        let scripts = pod["containers"].as_array().unwrap().iter().map(script).collect();
        let url = format!("mqtt://127.0.0.1:{port}");
        let broker = json!({"url": url, "username": USER, "passwordFile": folder.join("tokens").join(USER)});
        let mut mosquitto = Self {
            processes: Vec::new(),
            scripts,
            port,
            broker,
            login: [USER, PASSWORD].map(String::from),
            folder,
        };
        mosquitto.launch();
        mosquitto
    }

    fn launch(&mut self) {
        self.launch_processes();
        self.wait_for_copies();
    }

    fn launch_processes(&mut self) {
        let start = |(nth, script): (usize, &String)| {
            let mut shell = Command::new("sh");
            Process::start(
                shell.args(["-euc", script]).current_dir(&self.folder),
                self.folder.join(format!("{nth}.log")),
            )
        };
        self.processes = self.scripts.iter().enumerate().map(start).collect();
        eventually("Mosquitto", || TcpStream::connect(("127.0.0.1", self.port)).ok());
    }

    /// Waits until the bundled one has copied what it has been sent so far.
    pub fn wait_for_copies(&self) {
        if self.processes.len() > 1 {
            let mut echo = self.client("mosquitto_rr", "echo");
            echo.args(["-m", "x", "-e", "$swale/qos1/echo", "-W", "2"]);
            eventually("a copy", || (echo.output().unwrap().stdout == b"x\n").then_some(()));
        }
    }

    /// Holds up the bundled one's copies for the while.
    pub fn without_copies(&self, meanwhile: impl FnOnce()) {
        self.processes[1].signal("STOP");
        meanwhile();
        self.processes[1].signal("CONT");
    }

    /// Stops it, does something meanwhile, and starts it again.
    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.stop();
        meanwhile();
        self.launch();
    }

    fn stop(&mut self) {
        self.processes.iter().for_each(|process| process.signal("TERM"));
        for process in &mut self.processes {
            process.wait_for_exit();
        }
    }

    /// Kills it, as a power cut would, and starts it again.
    pub fn crash(&mut self) {
        self.processes.clear();
        self.launch();
    }

    /// Starts the bundled one again, and its copier only once `meanwhile` has been done.
    pub fn restart_with_late_copies(&mut self, meanwhile: impl FnOnce(&Self)) {
        let (script, held) = (self.scripts[1].clone(), self.folder.join("held"));
        self.scripts[1] = format!("while [ -e held ]; do sleep 1; done\n{script}");
        self.stop();
        fs::write(&held, "").unwrap();
        self.launch_processes();
        meanwhile(self);
        fs::remove_file(held).unwrap();
        self.wait_for_copies();
    }

    /// Whether the bundled one's disk has this text.
    pub fn has_saved(&self, text: &str) -> bool {
        let saved = fs::read(self.folder.join("data/mosquitto.db")).unwrap_or_default();
        saved.windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }

    /// How often the bundled one, or its copier, has written to the disk.
    pub fn saves(&self) -> usize {
        self.processes.iter().map(|process| process.log().matches("Saving in-memory database").count()).sum()
    }

    /// Whether it lets this user in.
    pub fn admits(&self, user: &str, password: &str) -> bool {
        let mut publish = Command::new("mosquitto_pub");
        publish.args([
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.to_string(),
            "-u",
            user,
            "-P",
            password,
            "-t",
            "x",
            "-n",
        ]);
        publish.output().unwrap().status.success()
    }

    /// From now on, Swale finds a broker that announces it has no shared subscriptions, and hangs up on any.
    pub fn hide_shared_subscriptions(&mut self) {
        const NONE_AVAILABLE: [u8; 2] = [0x2A, 0];
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.port);
        self.broker["url"] = json!(format!("mqtt://{}", listener.local_addr().unwrap()));
        self.broker["caFile"].take();
        let downstream = |mut broker: TcpStream, mut client: TcpStream| {
            // A CONNACK: its type, length, flags, reason, and the length of its properties.
            let mut head = [0; 5];
            broker.read_exact(&mut head)?;
            (head[1], head[4]) = (head[1] + 2, head[4] + 2);
            client.write_all(&[&head[..], &NONE_AVAILABLE].concat())?;
            io::copy(&mut broker, &mut client)?;
            client.shutdown(Shutdown::Both)
        };
        let upstream = |mut client: TcpStream, mut broker: TcpStream| {
            let mut buffer = [0; 4_096];
            while let Ok(length @ 1..) = client.read(&mut buffer)
                && !buffer[..length].windows(7).any(|bytes| bytes == b"$share/")
            {
                broker.write_all(&buffer[..length])?;
            }
            broker.shutdown(Shutdown::Both)
        };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let broker = TcpStream::connect(("127.0.0.1", port)).unwrap();
                let (from, to) = (broker.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || downstream(from, to));
                thread::spawn(move || upstream(client, broker));
            }
        });
    }

    /// From now on, Swale finds a broker of MQTT 3.1.1, which meets a later version with `refusal`, and hangs up.
    pub fn hide_version_5(&mut self, refusal: &'static [u8]) {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.port);
        self.broker["url"] = json!(format!("mqtt://{}", listener.local_addr().unwrap()));
        self.broker["caFile"].take();
        let relay = |mut from: TcpStream, mut to: TcpStream| {
            let _ = io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Both)
        };
        let serve = move |mut client: TcpStream| {
            let mut connect = [0; 1_024];
            let length = client.read(&mut connect)?;
            if !connect[..length].windows(5).any(|bytes| bytes == b"MQTT\x04") {
                return client.write_all(refusal);
            }
            let mut broker = TcpStream::connect(("127.0.0.1", port))?;
            broker.write_all(&connect[..length])?;
            let (from, to) = (broker.try_clone()?, client.try_clone()?);
            thread::spawn(move || relay(from, to));
            relay(client, broker)
        };
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || serve(client))))
        });
    }

    /// For the gateway's configuration.
    pub fn broker(&self) -> Value {
        self.broker.clone()
    }

    /// One of Mosquitto's clients, such as `mosquitto_sub`, logged in, at QoS 1.
    pub fn client(&self, program: &str, topic: &str) -> Command {
        let mut command = Command::new(program);
        command.args([
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.to_string(),
            "-u",
            &self.login[0],
            "-P",
            &self.login[1],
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
