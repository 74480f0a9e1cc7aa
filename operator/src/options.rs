use std::time::Duration;

use clap::{ArgAction, value_parser};
use swale_log::kafka::TopicLayout;

use crate::workload::{EnginePod, magnitude};

/// On brokers whose room is unknown. It holds a whole month for its Report, and over a week for late readings.
const DEFAULT_RETENTION: Duration = Duration::from_secs(960 * 3_600);

/// The operator's own flags.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "operator")]
pub struct Options {
    /// The namespace to serve; without it, the pod's own, or that of kubectl's context
    #[arg(long, env = "SWALE_NAMESPACE")]
    pub(crate) namespace: Option<String>,
    /// The pod template for engines, as JSON, whose first container runs `swale`; the Helm chart writes it
    #[arg(long, env = "SWALE_ENGINE_POD", value_name = "JSON", hide_env_values = true)]
    pub(crate) engine_pod: EnginePod,
    /// What goes before every topic, group and transactional ID
    #[arg(long, env = "SWALE_TOPIC_PREFIX", value_name = "PREFIX", default_value = "")]
    pub(crate) topic_prefix: String,
    /// The pool of the resources that name none; if empty, each has a Deployment of its own
    #[arg(long, env = "SWALE_ENGINE_POOL", value_name = "NAME", default_value = "", value_parser = pool_name)]
    pub(crate) engine_pool: String,
    /// Create this Secret, with a random `token`, whenever it is absent. Repeat it for more
    #[arg(long, value_name = "NAME")]
    pub(crate) create_secret: Vec<String>,
    /// Keep the tokens of sensor agents, with their Secrets in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    pub(crate) agent_namespace: Option<String>,
    /// Give this group of agents a token for that group alone, in the Secret swale-agent-GROUP-token. Repeat it for more
    #[arg(long, value_name = "GROUP", requires = "agent_namespace")]
    pub(crate) agent_group: Vec<String>,
    /// Hash the tokens in the Secret swale-device-tokens, if it holds them as they are
    #[arg(long)]
    pub(crate) hash_device_tokens: bool,
    /// Let a Sink mount only the Secrets that have the label swale.dev/sink=true
    #[arg(long)]
    pub(crate) labelled_secrets_only: bool,
    /// Whether to create missing topics, or only report them
    #[arg(long, env = "SWALE_TOPICS_CREATE", value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    topics_create: bool,
    /// How many partitions every topic has
    #[arg(long, env = "SWALE_TOPICS_PARTITIONS", value_name = "COUNT", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    topics_partitions: u16,
    /// How many brokers keep a new topic; without it, as many as the brokers choose
    #[arg(long, env = "SWALE_TOPICS_REPLICAS", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    topics_replicas: Option<u16>,
    /// How long a new topic keeps events; without it 960h, or with --topics-volume while there is room
    #[arg(long, env = "SWALE_TOPICS_RETENTION", value_name = "DURATION", value_parser = retention)]
    topics_retention: Option<Duration>,
    /// The size of a lone broker's volume, such as 8Gi. The oldest events go before it is full
    #[arg(long, env = "SWALE_TOPICS_VOLUME", value_name = "SIZE", value_parser = volume)]
    topics_volume: Option<u64>,
    /// Have the brokers put each event on their disks before they acknowledge it, on existing topics too
    #[arg(long, env = "SWALE_TOPICS_SYNC")]
    topics_sync: bool,
}

impl Options {
    pub(crate) fn topic_layout(&self) -> TopicLayout {
        TopicLayout {
            create: self.topics_create,
            partitions: self.topics_partitions,
            replicas: self.topics_replicas,
            retention: self.topics_retention.or(self.topics_volume.is_none().then_some(DEFAULT_RETENTION)),
            volume: self.topics_volume,
            sync: self.topics_sync,
        }
    }
}

fn retention(text: &str) -> Result<Duration, String> {
    match text.parse::<swale_crds::Duration>()?.millis().unsigned_abs() {
        0 => Err("Kafka would delete every event at once; use a longer time".into()),
        millis => Ok(Duration::from_millis(millis)),
    }
}

fn volume(text: &str) -> Result<u64, String> {
    let bytes = magnitude(text);
    if !bytes.is_finite() || bytes < 1e6 {
        return Err("give a size as Kubernetes writes it, such as 8Gi or 500M".into());
    }
    Ok(bytes as u64)
}

fn pool_name(text: &str) -> Result<String, String> {
    swale_crds::check_pool_name(text).map(|()| text.into())
}
