//! `swale check`: whether a running site is fit to be left alone.
//!
//! `facts` asks the site, and each of the other modules judges a part of the answers with no I/O.

mod alarms;
mod facts;
mod field;
mod machine;
mod verdict;

use std::io::{Write, stdout};
use std::process::ExitCode;

use self::facts::{Answers, Facts};
use self::verdict::{Subject, Verdict};
use crate::tail::ConsoleAddress;

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 if the site is fit, 1 if it is not, and 3 if something could not be checked."
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    console: ConsoleAddress,
    /// The gateway, which knows whether the broker answers [default: that of this machine's site]
    #[arg(long, env = "SWALE_GATEWAY", value_name = "URL", hide_env_values = true)]
    gateway: Option<String>,
    /// Leave out checks that you look after in another way, such as disk,clock on a cluster
    #[arg(long, value_name = "CHECKS", value_delimiter = ',')]
    skip: Vec<Subject>,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let facts = Facts::gather(&self.console, self.gateway)?;
        let (screen, status) = verdict::screen(&judge(&facts), &self.skip);
        // The status must tell, even if nobody reads the screen to its end.
        let _ = stdout().write_all(screen.as_bytes());
        Ok(ExitCode::from(status))
    }
}

fn judge(facts: &Facts) -> Vec<(Subject, Verdict)> {
    let of_answers = |judge: fn(&Answers) -> Verdict| match &facts.answers {
        Ok(answers) => judge(answers),
        Err(_) => Verdict::unknown("Not checked, as the console gave no answer."),
    };
    vec![
        (Subject::Site, machine::site(facts)),
        (Subject::Clock, machine::clock(facts)),
        (Subject::Disk, of_answers(machine::disk)),
        (Subject::Broker, machine::broker(facts)),
        (Subject::Sensors, of_answers(field::sensors)),
        (Subject::Devices, of_answers(field::devices)),
        (Subject::Alarms, of_answers(alarms::alarms)),
        (Subject::Heartbeat, of_answers(alarms::heartbeat)),
    ]
}
