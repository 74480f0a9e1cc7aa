//! The `swale` binary: arguments, printing and wiring.

mod backup;
mod check;
#[cfg(feature = "cluster")]
mod cluster;
mod console;
mod data;
mod export;
mod feed;
mod files;
mod gateway;
mod init;
mod learn;
mod manifests;
mod plan;
mod print;
mod progress;
mod report;
mod respond;
mod run;
mod runtime;
mod set;
mod setup;
mod site_folder;
mod summary;
mod tail;
mod test;
mod tls;
mod token;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Complex event processing for sensor networks
#[derive(Parser)]
#[command(name = "swale", version, after_help = "To begin: swale run scenarios/greenhouse --simulate")]
enum Command {
    /// Run manifests on this machine, against files, live, or as a site with a data folder
    Run(Box<run::Arguments>),
    /// Set up this machine's site, or change its broker or its alarms, and start it
    Setup(Box<setup::Arguments>),
    /// Make first manifests: for a file of readings, or for the devices that it finds on an MQTT broker
    Init(Box<init::Arguments>),
    /// Check manifests, and show what each resource computes
    Plan(plan::Arguments),
    /// Run test cases: folders with resources.yaml, input.jsonl and expected.jsonl
    Test(test::Arguments),
    /// Replay files of readings to a gateway
    Feed(Box<feed::Arguments>),
    /// Tell whether a running site is fit to be left alone
    Check(check::Arguments),
    /// Follow one resource of a running pipeline, through its console
    Tail(tail::Arguments),
    /// Say that an alert is in hand, which stops its repeats and its escalation
    Acknowledge(respond::Acknowledge),
    /// Stop the notifications of a rule, a group or a node for a time
    Silence(respond::Silence),
    /// Command a device for a time, after which automation resumes
    Override(respond::Override),
    /// Change a Schedule's value for a time, or list the values
    Set(set::Arguments),
    /// Create, list and revoke tokens that speak for one device alone
    #[command(subcommand)]
    Token(token::Command),
    /// Print a site's readings, as a file that --input reads back, or its results
    Export(export::Arguments),
    /// Write a Report's page and workbook, from a site's data or from files
    Report(Box<report::Arguments>),
    /// Copy a site's data, settings, manifests and secrets, even while it runs
    Backup(backup::Arguments),
    /// Make a backup this machine's site, and start it
    Restore(backup::restore::Arguments),
    /// Learn from a log how wrong lost readings make a windowed result, and print an ErrorModel
    Learn(Box<learn::Arguments>),
    /// Print a JSON Schema of the manifests, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    Cluster(Box<cluster::Command>),
}

/// A flag, or a file that a flag names, can't be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Misuse(String);

/// Lets a server's last lines reach standard error, after a panic too.
struct DrainAtExit;

impl Drop for DrainAtExit {
    fn drop(&mut self) {
        swale_service::drain_stderr();
    }
}

fn main() -> ExitCode {
    let _drain = DrainAtExit;
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far smaller than the alternative"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = match Command::parse() {
        Command::Run(arguments) => arguments.run(),
        Command::Setup(arguments) => arguments.run(),
        Command::Init(arguments) => arguments.run(),
        Command::Plan(arguments) => arguments.run(),
        Command::Test(arguments) => arguments.run(),
        Command::Feed(arguments) => arguments.run(),
        Command::Check(arguments) => match arguments.run() {
            Ok(status) => return status,
            Err(error) => Err(error),
        },
        Command::Tail(arguments) => arguments.run(),
        Command::Acknowledge(arguments) => arguments.run(),
        Command::Silence(arguments) => arguments.run(),
        Command::Override(arguments) => arguments.run(),
        Command::Set(arguments) => arguments.run(),
        Command::Token(command) => command.run(),
        Command::Export(arguments) => arguments.run(),
        Command::Report(arguments) => arguments.run(),
        Command::Backup(arguments) => arguments.run(),
        Command::Restore(arguments) => arguments.run(),
        Command::Learn(arguments) => arguments.run(),
        Command::Schema => writeln!(io::stdout(), "{:#}", swale_crds::editor_schema()).map_err(Into::into),
        Command::Completions { shell } => completions(shell),
        #[cfg(feature = "cluster")]
        Command::Cluster(command) => command.run(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // As after `| head`: the reader has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    format!("{error:#}").lines().for_each(|line| print::remark(format!("error: {line}")));
    ExitCode::from(if error.is::<Misuse>() || error.is::<swale_standalone::Invalid>() { 2 } else { 1 })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "swale", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
