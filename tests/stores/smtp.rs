//! A real SMTP server, aiosmtpd, which demands STARTTLS and a login. It refuses `spam` and `unknown`, and puts `busy` off
//! unless it is the first recipient.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use serde::Deserialize;
use swale_tests::{Process, eventually, free_port, scratch, self_signed};

use crate::installation::Installation;
use crate::{PASSWORD, installed};

const SERVER: &str = include_str!("../servers/smtp_server.py");

pub(crate) struct Smtp(Process);

#[derive(Debug, Deserialize)]
pub(crate) struct Mail {
    /// The envelope's.
    pub(crate) to: Vec<String>,
    pub(crate) headers: Vec<String>,
    pub(crate) subject: String,
    /// The HTML, if it has any.
    pub(crate) body: String,
    /// Each attachment's name and size.
    pub(crate) files: Vec<(String, usize)>,
}

impl Smtp {
    /// Gives the site the Secret `smtp`, which leads to it.
    pub(crate) fn start(site: &Installation) -> Self {
        Self::start_as(site, "smtp", 10_000_000)
    }

    /// With a Secret of another name, and a limit on the size of a message.
    pub(crate) fn start_as(site: &Installation, secret: &str, max_bytes: usize) -> Self {
        let port = free_port();
        let folder = scratch(&format!("smtp-{port}"));
        let [certificate, key] = self_signed("127.0.0.1");
        fs::write(folder.join("cert.pem"), &certificate).unwrap();
        fs::write(folder.join("key.pem"), key).unwrap();
        let mut python = Command::new(installed("python/bin/python"));
        python.args(["-c", SERVER, &port.to_string(), PASSWORD, &max_bytes.to_string()]).current_dir(&folder);
        let process = Process::start(&mut python, folder.join("log"));
        eventually("the SMTP server", || TcpStream::connect(("127.0.0.1", port)).ok());
        let keys = [
            ("host", "127.0.0.1"),
            ("port", &port.to_string()),
            ("username", "swale"),
            ("password", PASSWORD),
            ("ca.crt", &certificate),
        ];
        keys.iter().for_each(|(key, value)| drop(site.set_secret(secret, key, value)));
        Self(process)
    }

    /// Those to one person whose subject has `phrase`.
    pub(crate) fn mails(&self, person: &str, phrase: &str) -> Vec<Mail> {
        let all =
            self.0.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect::<Vec<Mail>>();
        all.into_iter()
            .filter(|mail| mail.to[0].starts_with(person) && mail.subject.contains(phrase))
            .collect()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, count: usize, person: &str, phrase: &str) -> Vec<Mail> {
        eventually(&format!("{count} mails to {person} with `{phrase}`"), || {
            Some(self.mails(person, phrase)).filter(|mails| mails.len() >= count)
        })
    }
}
