//! What setup asks a person at a terminal who has given no flag. Each answer stands for a flag.

use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::{bail, ensure};
use console::Term;

use super::Arguments;
use super::alarms::{self, AlarmFlags};
use super::broker::BrokerFlags;
use crate::site_folder::SiteFolder;

pub(super) fn can_ask() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

pub(super) fn ask(site: &SiteFolder, is_new: bool, answers: &mut Arguments) -> anyhow::Result<()> {
    if is_new || !site.has_mosquitto() && agrees("Change the site's MQTT broker?", false)? {
        ask_for_broker(site, is_new, &mut answers.broker)?;
    }
    ask_for_mail(is_new, &mut answers.alarms)?;
    Ok(writeln!(stderr())?)
}

fn ask_for_broker(site: &SiteFolder, is_new: bool, answers: &mut BrokerFlags) -> anyhow::Result<()> {
    match site.check_mosquitto() {
        Ok(()) => answers.mosquitto = agrees("Run an MQTT broker on this machine, for your devices?", true)?,
        Err(cause) => writeln!(stderr(), "Swale can't run an MQTT broker here: {cause}.")?,
    }
    if answers.mosquitto {
        return Ok(());
    }
    answers.mqtt = optional(&format!("Your broker, such as mqtt://localhost ({}):", on_enter(is_new)))?;
    answers.no_mqtt = is_new && answers.mqtt.is_none();
    if answers.mqtt.is_some() {
        answers.mqtt_user = optional("User at the broker (Enter for none):")?;
        answers.typed_password = answers.mqtt_user.as_ref().map(|_| password()).transpose()?;
    }
    Ok(())
}

fn ask_for_mail(is_new: bool, answers: &mut AlarmFlags) -> anyhow::Result<()> {
    answers.email = checked(&format!("E-mail addresses for alarms ({}):", on_enter(is_new)), |text| {
        text.split([',', ' ']).filter(|word| !word.is_empty()).map(alarms::address).collect()
    })?;
    if answers.email.is_empty() {
        return Ok(());
    }
    answers.smtp = Some(checked("Mail server, such as smtp.example.org:", alarms::server)?);
    answers.smtp_user = optional("User at the mail server (Enter for none):")?;
    match &answers.smtp_user {
        Some(user) => {
            answers.typed_password = Some(password()?);
            if !user.contains('@') {
                answers.email_from = Some(checked("Sender's address:", alarms::address)?);
            }
        }
        None if agrees("Does the server encrypt, with TLS?", true)? => {}
        None => answers.smtp_tls = Some("none".into()),
    }
    Ok(())
}

fn on_enter(is_new: bool) -> &'static str {
    if is_new { "Enter for none" } else { "Enter changes nothing" }
}

fn line(question: &str) -> anyhow::Result<String> {
    write!(stderr(), "{question} ")?;
    let mut answer = String::new();
    if stdin().read_line(&mut answer)? == 0 {
        bail!("a question got no answer, so nothing was changed");
    }
    Ok(answer.trim().into())
}

fn optional(question: &str) -> anyhow::Result<Option<String>> {
    Ok(Some(line(question)?).filter(|answer| !answer.is_empty()))
}

/// Asks until `parse` takes the answer.
fn checked<T>(question: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> anyhow::Result<T> {
    loop {
        match parse(&line(question)?) {
            Ok(answer) => return Ok(answer),
            Err(advice) => writeln!(stderr(), "Please {advice}.")?,
        }
    }
}

fn agrees(question: &str, on_enter: bool) -> anyhow::Result<bool> {
    let choices = if on_enter { "[Y/n]" } else { "[y/N]" };
    checked(&format!("{question} {choices}"), |answer| match answer.to_lowercase().as_str() {
        "" => Ok(on_enter),
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("answer y or n"),
    })
}

fn password() -> anyhow::Result<String> {
    write!(stderr(), "Password (it isn't shown): ")?;
    let password = Term::stderr().read_secure_line()?;
    ensure!(!password.is_empty(), "no password was given, so nothing was changed");
    Ok(password)
}
