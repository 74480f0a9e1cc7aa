//! The subcommands that need Kafka or Kubernetes, which the feature `cluster` builds.

mod engine;
mod prune;
mod servers;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the topics and groups that belong to no resource; delete them only if told to
    Prune(prune::Arguments),
    /// Serve a Kubernetes namespace (the Helm chart runs this)
    Operator(Box<servers::Operator>),
    /// Run one resource on Kafka (the operator runs this)
    Engine(servers::Engine),
    /// Take readings from devices, for Kafka (the Helm chart runs this)
    Gateway(servers::Gateway),
    /// Serve the API and the dashboard, from Kafka (the Helm chart runs this)
    Console(servers::Console),
    /// Run the gateway, the console and all resources on a data folder (the Helm chart runs this)
    Site(Box<servers::Site>),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Prune(arguments) => arguments.run(),
            Self::Operator(server) => server.run(),
            Self::Engine(server) => server.run(),
            Self::Gateway(server) => server.run(),
            Self::Console(server) => server.run(),
            Self::Site(server) => server.run(),
        }
    }
}
