//! One seed's run: faults for some minutes of simulated time, then peace, and then the checks.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use swale_crds::Kind;
use swale_events::{Timestamp, topics};
use swale_log::Clock;
use swale_log::simulated::{SimulatedLog, Simulation, StoredRecord};

use crate::branches::{Branch, Branches, REPORTED};
use crate::checks;
use crate::cluster::Cluster;
use crate::faults::{self, Fault};
use crate::sensors::Sensors;
use crate::site::{SETUPS, Setup, Site};
use crate::stores::Stores;

const FAULTS_A_RUN: u64 = 150;
const MAX_TICK_MICROS: u64 = 400_000;
/// How long a site may take to recover once all is mended. A stage that a clock has taken up to five minutes ahead doesn't go
/// back, but waits.
const RECOVERY_MILLIS: i64 = 360_000;
const TIME_TO_SETTLE_MILLIS: i64 = 20_000;
/// The group that is first heard after all the faults.
pub(crate) const LAST_GROUP: &str = "last";

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) faults: BTreeMap<Fault, u64>,
    pub(crate) branches: BTreeMap<Branch, u64>,
    pub(crate) seconds: i64,
    /// Of all the events with their offsets, the counts, and the time at which it ended.
    pub(crate) digest: u64,
}

pub(crate) struct Run {
    pub(crate) setup: Setup,
    pub(crate) partitions: i32,
    pub(crate) simulation: Simulation,
    pub(crate) log: SimulatedLog,
    pub(crate) site: Site,
    pub(crate) cluster: Cluster,
    pub(crate) sensors: Sensors,
    pub(crate) stores: Stores,
    pub(crate) branches: Branches,
    pub(crate) random: Rng,
    /// When the broker is back.
    pub(crate) away_until: Option<Timestamp>,
    /// How far the gateway's clock is ahead, and until when.
    pub(crate) gateway_error: Option<(i64, Timestamp)>,
    /// Whether an engine's clock has been wrong, and whether by more than five minutes.
    pub(crate) has_stepped: bool,
    pub(crate) has_leapt: bool,
    /// The events that a lost tail has taken, or may have.
    pub(crate) lost: Vec<Arc<StoredRecord>>,
    /// By topic, what readers could see until a local log lost it.
    pub(crate) shown: BTreeMap<String, Vec<Arc<StoredRecord>>>,
    faults: BTreeMap<Fault, u64>,
}

pub(crate) fn run(seed: u64) -> Report {
    run_with(SETUPS[seed as usize % SETUPS.len()], seed, Run::suffer)
}

/// A run whose faults are those that `inflict` brings.
pub(crate) fn run_with(setup: Setup, seed: u64, inflict: impl FnOnce(&mut Run)) -> Report {
    let mut run = Run::new(setup, seed);
    let began = run.simulation.now();
    tracing::subscriber::with_default(run.branches.clone(), move || {
        inflict(&mut run);
        let end = run.recover();
        if run.branches.prints() {
            run.print_topics();
        }
        checks::check(&mut run, end);
        run.report(began)
    })
}

impl Run {
    pub(crate) fn new(setup: Setup, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let simulation = Simulation::new(random.u64(..));
        let partitions = if setup == Setup::Local { 1 } else { random.choice([1, 2, 2, 3]).unwrap() };
        let log = SimulatedLog::new(&simulation, setup.model(partitions));
        let site = Site::new(setup, simulation.now(), &mut random);
        let is_traced = std::env::var_os("SWALE_SIMULATION_TRACE").is_some();
        let (stores, branches) = (Stores::default(), Branches::new(is_traced.then(|| simulation.process())));
        Self {
            cluster: Cluster::new(setup, &site, log.clone(), stores.clone(), branches.clone(), random.fork()),
            sensors: Sensors::new(partitions, random.fork()),
            setup,
            partitions,
            simulation,
            log,
            site,
            stores,
            branches,
            random,
            away_until: None,
            gateway_error: None,
            has_stepped: false,
            has_leapt: false,
            lost: Vec::new(),
            shown: BTreeMap::new(),
            faults: BTreeMap::new(),
        }
    }

    fn suffer(&mut self) {
        let faults = faults::choose(self.setup, &mut self.random);
        // In a storm faults strike recoveries, and otherwise tasks that are at work.
        let percent = self.random.choice([20, 40, 90]).unwrap();
        tracing::debug!(setup = ?self.setup, self.partitions, percent, "the run begins");
        while self.faults.values().sum::<u64>() < FAULTS_A_RUN {
            if self.random.u8(..3) == 0 {
                self.sensors.read_any(self.simulation.now());
            }
            self.tick();
            if self.random.u8(..100) < percent {
                let fault = *self.random.choice(&faults).unwrap();
                tracing::debug!(?fault, "next");
                if fault.inflict(self) {
                    *self.faults.entry(fault).or_default() += 1;
                }
            }
        }
    }

    /// Mends what is due, and lets a moment pass.
    fn tick(&mut self) {
        let now = self.simulation.now();
        if self.away_until.take_if(|time| *time <= now).is_some() {
            self.log.set_away(false);
        }
        self.gateway_error.take_if(|(_, time)| *time <= now);
        self.stores.mend_until(now);
        if self.setup == Setup::Local && self.cluster.pods().any(|pod| pod.process.is_dead()) {
            // The process's threads unwind first.
            self.simulation.run_for(Duration::from_millis(1));
            for (topic, lost) in self.log.lose_commits() {
                self.shown.entry(topic).or_default().extend(lost);
            }
        }
        self.cluster.reconcile(&self.site, &self.simulation);
        for fault in self.cluster.inflicted.drain(..) {
            *self.faults.entry(fault).or_default() += 1;
        }
        if let Some(stamp) = self.gateway_clock() {
            self.sensors.send(&self.log, stamp);
        }
        self.simulation.run_for(Duration::from_micros(self.random.u64(..MAX_TICK_MICROS)));
    }

    /// None while there is no gateway. That of a data folder is in the engine's process.
    fn gateway_clock(&mut self) -> Option<Timestamp> {
        if self.setup != Setup::Local {
            return Some(self.simulation.now() + self.gateway_error.map_or(0, |(millis, _)| millis));
        }
        let process = &self.cluster.pods().next()?.process;
        (!process.is_dead() && !process.is_frozen()).then(|| process.now())
    }

    /// Waits for the site to work again, and gives it some last readings. Gives a time before which all is complete.
    fn recover(&mut self) -> Timestamp {
        tracing::debug!("the faults are over");
        for pod in self.cluster.pods() {
            pod.planned = None;
            pod.process.thaw();
            pod.process.set_clock_error(0);
            pod.connection.lose_answer(0);
        }
        self.gateway_error = None;
        self.wait_for("the pods to have their plans", |run| {
            run.cluster.pods().all(|pod| pod.is_up_to_date())
        });
        self.wait_until_complete(self.simulation.now());
        self.wait_for("receive time to be the present", |run| {
            run.watermarks().all(|(_, watermark)| watermark <= Some(run.simulation.now()))
        });
        self.sensors.add_hot(LAST_GROUP, self.simulation.now());
        let later = self.simulation.now() + 2_000;
        self.wait_for("two seconds", |run| run.simulation.now() > later);
        self.sensors.cool_all(self.simulation.now());
        self.wait_for("the readings to be taken", |run| run.sensors.has_sent_all());
        // By then the last windows have closed, and the jobs have ended.
        self.wait_until_complete(self.simulation.now() + TIME_TO_SETTLE_MILLIS);
        let end = self.simulation.now() + 1_000;
        self.wait_until_complete(end);
        end
    }

    /// Each partition's watermark, of each stage that has one.
    fn watermarks(&self) -> impl Iterator<Item = (&str, Option<Timestamp>)> {
        let stages = self.site.stages.iter().filter(|(_, stage)| stage.id.kind != Kind::Sink);
        stages.flat_map(move |(id, stage)| {
            let input = &stage.inputs[0].topic;
            (0..self.partitions)
                .map(move |nth| (id.as_str(), self.log.group_offset(&stage.group, input, nth).watermark))
        })
    }

    pub(crate) fn wait_until_complete(&mut self, time: Timestamp) {
        for (id, stage) in self.site.stages.clone() {
            self.wait_for(&format!("{id} to reach {time}"), |run| {
                run.watermarks().all(|(other, watermark)| other != id || watermark > Some(time))
            });
            for topic in stage.output_topics() {
                self.wait_for(&format!("the markers on {topic}"), |run| {
                    (0..run.partitions).all(|partition| !run.log.has_unmarked(topic, partition))
                });
            }
        }
    }

    pub(crate) fn wait_for(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        self.wait_while(|run| (!is_done(run)).then(|| what.into()));
    }

    /// Lets time pass for as long as `lack` names something.
    pub(crate) fn wait_while(&mut self, mut lack: impl FnMut(&mut Self) -> Option<String>) {
        let deadline = self.simulation.now() + RECOVERY_MILLIS;
        while let Some(what) = lack(self) {
            assert!(self.simulation.now() < deadline, "waited in vain for {what}");
            self.tick();
        }
    }

    /// A topic's committed records, partition after partition.
    pub(crate) fn read(&self, topic: &str) -> Vec<Arc<StoredRecord>> {
        (0..self.partitions).flat_map(|partition| self.log.committed(topic, partition, 0)).collect()
    }

    fn print_topics(&self) {
        let stages = self.site.stages.values();
        let topics = stages.flat_map(|stage| [stage.input_topics(), stage.output_topics()].concat());
        for topic in BTreeSet::from_iter(topics) {
            self.read(topic)
                .iter()
                .for_each(|record| println!("{topic} {} {}", record.offset, checks::text(record)));
        }
    }

    fn report(self, began: Timestamp) -> Report {
        for letter in self.read(topics::DEAD_LETTERS) {
            let reported = REPORTED.iter().filter(|(_, part)| checks::text(&letter).contains(part));
            reported.for_each(|(name, _)| self.branches.count(name));
        }
        let mut branches = self.branches.counts.lock().clone();
        branches
            .extend(self.log.incidents().into_iter().map(|(incident, count)| (Branch::Log(incident), count)));
        let mut hasher = DefaultHasher::new();
        for topic in self.site.stages.values().flat_map(|stage| &stage.routes).flatten() {
            self.read(topic).iter().for_each(|record| (record.offset, &record.value).hash(&mut hasher));
        }
        let end = self.simulation.now();
        (end.0, Vec::from_iter(self.faults.values().chain(branches.values()))).hash(&mut hasher);
        Report { faults: self.faults, branches, seconds: (end - began) / 1_000, digest: hasher.finish() }
    }
}
