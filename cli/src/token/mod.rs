//! `swale token`.

mod mosquitto;
mod place;

use std::io::{Write, stdout};

use swale_device_tokens::{Entry, NewToken, Scope};
use swale_gateway::devices::mosquitto::fits_a_topic;

use self::place::Place;
use crate::Misuse;
use crate::print::remark;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new token, which can post, fetch commands and report only as its own nodes
    Create {
        /// The group of its nodes
        #[arg(long)]
        group: String,
        /// A node, or a device that gets commands; * stands for any text. Give more for a device with several names
        #[arg(long, value_name = "PATTERN", required = true, num_args = 1..)]
        node: Vec<String>,
        /// Make a token for each --node, and print a line of user, token and node for each
        #[arg(long)]
        each: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Print each token's user, group and nodes
    List {
        #[command(flatten)]
        place: Place,
    },
    /// End tokens, within seconds
    Revoke {
        /// A token's user, as `create` and `list` show it
        #[arg(value_name = "USER", required = true)]
        users: Vec<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Hash the tokens of a list that still holds them as they are. They go on working
    Migrate {
        #[command(flatten)]
        place: Place,
    },
    /// Write the users and the access control list for a Mosquitto broker
    Mosquitto(mosquitto::Arguments),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Create { group, node, each, place } => create(&group, &node, each, &place.or_the_sites()?),
            Self::List { place } => {
                let in_force =
                    place.or_the_sites()?.read()?.entries.into_iter().filter(|entry| entry.hash.is_some());
                let line = |Entry { user, scope, .. }| {
                    format!("{user}\t{}\t{}\n", scope.group, scope.nodes.join("\t"))
                };
                Ok(stdout().write_all(String::from_iter(in_force.map(line)).as_bytes())?)
            }
            Self::Revoke { users, place } => {
                let place = place.or_the_sites()?;
                place.edit(|list| list.revoke(&users))?.map_err(Misuse)?;
                remark(format!("Revoked in {place}."));
                Ok(())
            }
            Self::Migrate { place } => {
                let place = place.or_the_sites()?;
                if place.read()?.is_stored_unhashed {
                    place.edit(|_| ())?;
                }
                remark(format!("No device token is stored unhashed in {place}."));
                Ok(())
            }
            Self::Mosquitto(arguments) => arguments.run(),
        }
    }
}

fn create(group: &str, nodes: &[String], each: bool, place: &Place) -> anyhow::Result<()> {
    let scopes = nodes.chunks(if each { 1 } else { nodes.len() }).map(|nodes| Scope::new(group, nodes));
    let scopes = scopes.collect::<Result<Vec<_>, _>>().map_err(Misuse)?;
    for NewToken { user, token, scope } in place.edit(|list| list.create(&scopes))? {
        if each {
            writeln!(stdout(), "{user}\t{token}\t{}", scope.nodes[0])?;
        } else {
            writeln!(stdout(), "{token}")?;
            remark(format!(
                "Only its hash is kept in {place}, so it can't be shown again. Its user, for MQTT and for `swale token revoke`, is {user}."
            ));
        }
    }
    if let Some(name) = nodes.iter().map(String::as_str).chain([group]).find(|name| !fits_a_topic(name)) {
        remark(format!(
            "`{name}` gets no MQTT topics, as no topic's level can match it. There, give whole names, or * alone."
        ));
    }
    Ok(())
}
