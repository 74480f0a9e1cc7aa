//! One SMTP server. It is spoken to step by step, since what a refusal means depends on the step.

use std::time::Duration;

use lettre::Address;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{Certificate, SmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Ehlo, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, MailParameter};

use crate::{Outage, TIMEOUT};

#[derive(PartialEq)]
enum Tls {
    /// By STARTTLS.
    Upgraded,
    Implicit,
    None,
}

pub(crate) struct Server {
    address: (String, u16),
    tls: Tls,
    parameters: TlsParameters,
    login: Option<Credentials>,
    /// The longest wait for the answer to a message.
    time_to_accept: Duration,
}

pub(crate) enum Delivery {
    /// It went to every recipient but these, who may be all of them.
    Except(Vec<(Address, Error)>),
    /// For its content.
    Refused(Error),
    /// For now, once the server had seen its content.
    PutOff(Error),
}

impl Server {
    /// `secret` gives the value of a key of the server's Secret. Nothing goes in the clear unless that says so.
    pub(crate) fn new(secret: impl Fn(&str) -> Option<String>) -> Result<Self, Outage> {
        let host = secret("host").ok_or(Outage::new("the SMTP server's Secret has no `host`"))?;
        let port = secret("port").map(|port| port.parse::<u16>()).transpose();
        let port = port.map_err(|_| Outage::new("the `port` in the SMTP server's Secret is no number"))?;
        let mut parameters = TlsParameters::builder(host.clone());
        if let Some(pem) = secret("ca.crt") {
            parameters =
                parameters.add_root_certificate(Certificate::from_pem(pem.as_bytes()).map_err(Outage::new)?);
        }
        let usual = if port == Some(465) { "implicit" } else { "starttls" };
        let (tls, usual_port) = match secret("tls").map_or(usual.into(), |word| word.to_lowercase()).as_str()
        {
            "starttls" => (Tls::Upgraded, 587),
            "implicit" => (Tls::Implicit, 465),
            "none" => (Tls::None, 25),
            _ => {
                return Err(Outage::new(
                    "the `tls` in the SMTP server's Secret is not starttls, implicit or none",
                ));
            }
        };
        Ok(Self {
            address: (host, port.unwrap_or(usual_port)),
            tls,
            parameters: parameters.build_rustls().map_err(Outage::new)?,
            time_to_accept: TIMEOUT,
            login: secret("username")
                .map(|name| Credentials::new(name, secret("password").unwrap_or_default())),
        })
    }

    pub(crate) fn with_time_to_accept(self, time_to_accept: Duration) -> Self {
        Self { time_to_accept, ..self }
    }

    /// The most bytes that a message may have, if the server says. Some servers hang up on a larger one, which would
    /// look like an outage.
    pub(crate) fn size_limit(&self) -> Result<Option<usize>, Error> {
        let mut connection = self.greet()?;
        // The library keeps only the extensions that it knows.
        let answer = connection.command(Ehlo::new(ClientId::default()))?;
        drop(connection.quit());
        let limit =
            answer.message().find_map(|line| line.to_uppercase().strip_prefix("SIZE ")?.trim().parse().ok());
        Ok(limit.filter(|bytes| *bytes > 0))
    }

    fn greet(&self) -> Result<SmtpConnection, Error> {
        let (name, implicit) =
            (ClientId::default(), Some(&self.parameters).filter(|_| self.tls == Tls::Implicit));
        let mut connection = SmtpConnection::connect(&self.address, Some(TIMEOUT), &name, implicit, None)?;
        if self.tls == Tls::Upgraded {
            connection.starttls(&self.parameters, &name)?;
        }
        Ok(connection)
    }

    fn connect(&self) -> Result<SmtpConnection, Error> {
        let mut connection = self.greet()?;
        if let Some(login) = &self.login {
            connection.auth(DEFAULT_MECHANISMS, login)?;
        }
        Ok(connection)
    }

    /// After an error, nobody has the message.
    pub(crate) fn send(&self, from: &Address, to: &[Address], message: &[u8]) -> Result<Delivery, Error> {
        let (mut connection, mut left_out) = (self.connect()?, Vec::new());
        let is_ascii = to.iter().chain([from]).all(|address| address.to_string().is_ascii());
        connection.command(Mail::new(
            Some(from.clone()),
            Vec::from_iter((!is_ascii).then_some(MailParameter::SmtpUtfEight)),
        ))?;
        for address in to {
            match connection.command(Rcpt::new(address.clone(), Vec::new())) {
                Err(why) if why.status().is_some() => left_out.push((address.clone(), why)),
                other => drop(other?),
            }
        }
        if left_out.len() < to.len() {
            connection.command(Data)?;
            // If this fails, the usual timeout stays.
            drop(connection.set_timeout(Some(self.time_to_accept)));
            match connection.message(message) {
                Err(why) if why.is_permanent() => return Ok(Delivery::Refused(why)),
                Err(why) if why.is_transient() => return Ok(Delivery::PutOff(why)),
                other => drop(other?),
            }
        }
        // The server has the message, however it says goodbye.
        drop(connection.quit());
        Ok(Delivery::Except(left_out))
    }
}
