//! `swale engine`: runs one resource, or a pool of them, on Kafka.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use swale_crds::{PoolPlan, Stage};
use swale_log::SystemClock;
use swale_log::kafka::{Kafka, KafkaTransactionalLog};
use swale_reporter::Reporters;
use swale_runtime::{Downtime, Environment, SinkOptions};
use swale_service::Service;

pub(super) struct KafkaEngine {
    pub(super) kafka: Kafka,
    pub(super) sinks: SinkOptions,
    pub(super) service: Service,
}

impl KafkaEngine {
    pub(super) fn run(self, stage: &Stage) -> anyhow::Result<()> {
        let (environment, mut reporters) = self.environment(stage.topic_prefix(), &stage.group)?;
        Ok(swale_runtime::run_tended(stage, environment, |pool| reporters.tend(pool.led_stages()))?)
    }

    /// Follows the plan at `path`, and tells the operator how each member is doing.
    pub(super) fn run_pool(self, path: &Path) -> anyhow::Result<()> {
        let mut read_as_of = modified(path);
        let PoolPlan { name, topic_prefix, stages, .. } = read_plan(path)?;
        let mut stages = Some(stages);
        let service = self.service.clone();
        let (environment, mut reporters) =
            self.environment(&topic_prefix, &swale_crds::pool_group(&topic_prefix, &name))?;
        let mut statuses = None;
        Ok(swale_runtime::run_pool(&topic_prefix, &name, environment, |pool| {
            let modified = modified(path);
            if std::mem::replace(&mut read_as_of, modified) != modified {
                match read_plan(path) {
                    Ok(plan) => stages = Some(plan.stages),
                    Err(error) => {
                        tracing::error!("can't use the new plan, so the last one stays in effect: {error:#}")
                    }
                }
            }
            if let Some(stages) = stages.take() {
                pool.set_stages(stages);
            }
            reporters.tend(pool.led_stages());
            let present = Some(pool.statuses());
            if present != statuses {
                service.set_status(serde_json::json!(present).to_string());
                statuses = present;
            }
        })?)
    }

    fn environment(self, topic_prefix: &str, group: &str) -> anyhow::Result<(Environment, Reporters)> {
        let log = Arc::new(KafkaTransactionalLog::new(&self.kafka, topic_prefix, group, &self.service)?);
        let of_reports = swale_reporter::Environment { log: log.clone(), scratch: std::env::temp_dir() };
        let reporters = Reporters::new(of_reports, self.sinks.secrets.clone());
        let environment = Environment {
            log,
            clock: Arc::new(SystemClock),
            stores: self.sinks.into_opener(),
            service: self.service,
            downtime: Downtime::default(),
        };
        Ok((environment, reporters))
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn read_plan(path: &Path) -> anyhow::Result<PoolPlan> {
    let read = || anyhow::Ok(PoolPlan::from_json(&fs::read_to_string(path)?)?);
    read().with_context(|| path.display().to_string())
}
