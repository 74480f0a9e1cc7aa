//! What Kubernetes does: it keeps each Deployment's pods running, and hands pools their plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use swale_crds::Stage;
use swale_events::{Timestamp, topics};
use swale_log::Clock;
use swale_log::simulated::{Connection, Process, SimulatedLog, Simulation};
use swale_runtime::{Downtime, Environment, Error};
use swale_service::{Service, Stop};

use crate::branches::Branches;
use crate::faults::Fault;
use crate::site::{POOLS, Setup, Site};
use crate::stores::Stores;

/// How long a pod that is told to stop has, before it is killed.
const GRACE_MILLIS: i64 = 30_000;

pub(crate) struct Pod {
    pub(crate) process: Process,
    pub(crate) connection: Connection,
    /// The fault that is to come at one of its next steps.
    pub(crate) planned: Option<Fault>,
    /// When it is thawed, and when its clock is set right.
    pub(crate) frozen_until: Option<Timestamp>,
    pub(crate) wrong_until: Option<Timestamp>,
    /// What it was started with, unless it is a pool's.
    stage: Option<Arc<Stage>>,
    /// A plan that it has yet to read.
    plan: Arc<Mutex<Option<Vec<Stage>>>>,
    /// When it is to learn that its configuration is out of date.
    news_at: Option<Timestamp>,
    stop: Stop,
    killed_at: Option<Timestamp>,
    error: Arc<Mutex<Option<Error>>>,
}

impl Pod {
    pub(crate) fn terminate(&mut self, now: Timestamp) {
        self.stop.cancel();
        self.killed_at.get_or_insert(now + GRACE_MILLIS);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.killed_at.is_some()
    }

    /// Whether it knows the latest plan, and can act on it.
    pub(crate) fn is_up_to_date(&self) -> bool {
        self.news_at.is_none()
            && self.plan.lock().is_none()
            && !self.is_stopping()
            && !self.process.is_frozen()
    }
}

pub(crate) struct Deployment {
    pub(crate) replicas: usize,
    pub(crate) pods: Vec<Pod>,
    /// No pod starts before then.
    pub(crate) paused_until: Timestamp,
}

pub(crate) struct Cluster {
    /// By the name of the pool, or the ID of the resource.
    pub(crate) deployments: BTreeMap<String, Deployment>,
    /// The faults that were planned for a step, and have come.
    pub(crate) inflicted: Vec<Fault>,
    setup: Setup,
    log: SimulatedLog,
    stores: Stores,
    branches: Branches,
    random: Rng,
}

impl Cluster {
    pub(crate) fn new(
        setup: Setup,
        site: &Site,
        log: SimulatedLog,
        stores: Stores,
        branches: Branches,
        random: Rng,
    ) -> Self {
        let hosts = match setup {
            Setup::Local => vec![POOLS[0]],
            _ => POOLS.into_iter().chain(site.stages.keys().map(String::as_str)).collect(),
        };
        let deployment = || Deployment { replicas: 1, pods: Vec::new(), paused_until: Timestamp::MIN };
        let deployments = hosts.into_iter().map(|host| (host.into(), deployment())).collect();
        Self { deployments, inflicted: Vec::new(), setup, log, stores, branches, random }
    }

    pub(crate) fn pods(&mut self) -> impl Iterator<Item = &mut Pod> {
        self.deployments.values_mut().flat_map(|deployment| &mut deployment.pods)
    }

    /// Each pod learns of a change by itself: most within seconds, and some too late to give a resource up in peace.
    pub(crate) fn announce(&mut self, site: &Site, now: Timestamp) {
        for (host, deployment) in &mut self.deployments {
            for pod in &mut deployment.pods {
                if pod.stage.is_none() || pod.stage.as_ref() != site.stages.get(host) {
                    let most = if self.random.u8(..8) == 0 { 15_000 } else { 2_000 };
                    pod.news_at.get_or_insert(now + self.random.i64(0..most));
                }
            }
        }
    }

    pub(crate) fn reconcile(&mut self, site: &Site, simulation: &Simulation) {
        let (now, mut deployments) = (simulation.now(), std::mem::take(&mut self.deployments));
        for (host, Deployment { replicas, pods, paused_until }) in &mut deployments {
            let stage = site.stages.get(host);
            pods.iter_mut().for_each(|pod| self.tend(pod, host, site, now));
            for pod in pods.extract_if(.., |pod| pod.process.is_dead()) {
                self.inflicted.extend(pod.planned.filter(|fault| *fault == Fault::Kill));
                *paused_until = (now + self.random.i64(0..2_000)).max(*paused_until);
                match pod.error.lock().take() {
                    Some(Error::Moved { .. } | Error::Superseded { .. }) if pod.stage.as_ref() != stage => {
                        self.branches.count("a leftover pod gives way");
                    }
                    Some(error) => panic!("{host} has ended: {error}"),
                    None => {}
                }
            }
            let mut running = pods.iter_mut().filter(|pod| !pod.is_stopping()).collect::<Vec<_>>();
            let count = running.len();
            running.drain(..count.saturating_sub(*replicas)).for_each(|pod| pod.terminate(now));
            // A resource's own Deployment stops all its pods before it starts those of another configuration.
            let may_start = stage.is_none_or(|stage| stage.pool.is_none())
                && pods.iter().all(|pod| pod.stage.as_ref() == stage)
                && (self.setup != Setup::Local || pods.is_empty());
            if may_start && count < *replicas && now >= *paused_until {
                pods.push(self.start(host, site, simulation));
            }
        }
        self.deployments = deployments;
    }

    fn tend(&mut self, pod: &mut Pod, host: &str, site: &Site, now: Timestamp) {
        if pod.process.is_frozen() && pod.frozen_until.is_none() {
            self.inflicted.extend(pod.planned.take_if(|fault| *fault == Fault::Freeze));
            // A group's timeout is 6 s, and a transaction's 10 s.
            pod.frozen_until = Some(now + self.random.i64(0..14_000));
        }
        if pod.frozen_until.take_if(|time| *time <= now).is_some() {
            pod.process.thaw();
        }
        if pod.wrong_until.take_if(|time| *time <= now).is_some() {
            pod.process.set_clock_error(0);
        }
        if pod.news_at.take_if(|time| *time <= now).is_some() {
            match pod.stage {
                Some(_) => pod.terminate(now),
                None => *pod.plan.lock() = Some(site.members(host)),
            }
        }
        if pod.killed_at.is_some_and(|time| time <= now) {
            pod.process.kill();
        }
    }

    /// A data folder tells its stages how long the site was stopped.
    fn downtime(&self, now: Timestamp) -> Downtime {
        if self.setup != Setup::Local {
            return Downtime::default();
        }
        let last = self.log.committed(topics::TELEMETRY, 0, 0).last().map(|record| record.timestamp);
        Downtime { stop: last.map(|last| last..now), ..Downtime::default() }
    }

    fn start(&mut self, host: &str, site: &Site, simulation: &Simulation) -> Pod {
        let process = simulation.process();
        process.set_drift(self.random.i64(-200..200));
        let stage = site.stages.get(host).cloned();
        let service = Service::default();
        let pod = Pod {
            connection: self.log.connect(&process),
            planned: None,
            frozen_until: None,
            wrong_until: None,
            plan: Arc::new(Mutex::new(stage.is_none().then(|| site.members(host)))),
            stage: stage.clone(),
            news_at: None,
            stop: service.stop.clone(),
            killed_at: None,
            error: Arc::default(),
            process: process.clone(),
        };
        let environment = Environment {
            log: Arc::new(pod.connection.clone()),
            clock: Arc::new(process.clone()),
            stores: self.stores.opener(&process),
            service,
            downtime: self.downtime(simulation.now()),
        };
        let (name, plan, error) = (host.to_owned(), pod.plan.clone(), pod.error.clone());
        let main = move || {
            let outcome = match stage {
                Some(stage) => swale_runtime::run(&stage, environment),
                None => swale_runtime::run_pool("", &name, environment, |pool| {
                    if let Some(stages) = plan.lock().take() {
                        pool.set_stages(stages);
                    }
                }),
            };
            *error.lock() = outcome.err();
            process.kill();
        };
        tracing::debug!(host, "a pod starts");
        pod.process.spawn(host.into(), Box::new(main)).unwrap();
        pod
    }
}
