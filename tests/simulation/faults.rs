//! The faults, how often each comes, and where each can.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use swale_crds::{Kind, Stage};
use swale_events::{Timestamp, topics};
use swale_log::simulated::Mishap;

use crate::cluster::Pod;
use crate::run::Run;
use crate::site::{HISTORY, INGESTION, OVERALL, POOLS, REGROUPED, Setup};
use crate::stores::TROUBLES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Kill,
    Freeze,
    Terminate,
    LoseAnswer,
    CutNetwork,
    Scale,
    Move,
    Edit,
    FailStore,
    StepClock,
    /// By more than five minutes. A replay's results are then not promised.
    LeapClock,
    StepGatewayClock,
    RestartBroker,
    CutPower,
    LoseInputTail,
    LoseStateTail,
    LoseOutputTail,
}

const WEIGHTS: [(Fault, usize); 17] = [
    (Fault::Kill, 24),
    (Fault::Freeze, 10),
    (Fault::Terminate, 5),
    (Fault::LoseAnswer, 12),
    (Fault::CutNetwork, 4),
    (Fault::Scale, 6),
    (Fault::Move, 12),
    (Fault::Edit, 6),
    (Fault::FailStore, 4),
    (Fault::StepClock, 4),
    (Fault::LeapClock, 4),
    (Fault::StepGatewayClock, 2),
    (Fault::RestartBroker, 2),
    (Fault::CutPower, 2),
    (Fault::LoseInputTail, 2),
    (Fault::LoseStateTail, 3),
    (Fault::LoseOutputTail, 6),
];
const MAX_REPLICAS: usize = 3;
/// How much of a topic a power cut takes at most.
const UNSYNCED: Duration = Duration::from_secs(4);

pub(crate) fn all() -> impl Iterator<Item = Fault> {
    WEIGHTS.into_iter().map(|(fault, _)| fault)
}

/// The faults of one run, each as often as it is to come. A run lacks some, so that the others get further.
pub(crate) fn choose(setup: Setup, random: &mut Rng) -> Vec<Fault> {
    let mut chosen = vec![Fault::Kill];
    for (fault, weight) in WEIGHTS {
        let odds = match fault {
            Fault::LeapClock => 2,
            Fault::StepClock => 5,
            _ => 8,
        };
        if fault.can_come(setup) && random.u8(..10) < odds {
            chosen.extend(vec![fault; weight]);
        }
    }
    chosen
}

impl Fault {
    fn can_come(self, setup: Setup) -> bool {
        match self {
            Self::LoseInputTail | Self::LoseStateTail | Self::LoseOutputTail => setup == Setup::Unsynced,
            // After a lost tail, records are told apart by their times.
            Self::LeapClock => setup != Setup::Unsynced,
            Self::StepGatewayClock => matches!(setup, Setup::Bundled | Setup::Secured),
            Self::CutNetwork | Self::Scale | Self::Move | Self::RestartBroker => setup != Setup::Local,
            _ => true,
        }
    }

    /// Says whether it has come. One that waits for a pod's later step is counted by the cluster.
    pub(crate) fn inflict(self, run: &mut Run) -> bool {
        let (now, mut random) = (run.simulation.now(), run.random.fork());
        if matches!(self, Self::RestartBroker | Self::CutPower) && run.setup != Setup::Local {
            // By chance it would hardly ever come during a commit.
            while !run.log.has_markers_to_write() && run.simulation.now() < now + 500 {
                run.simulation.run_for(Duration::from_millis(5));
            }
        }
        match self {
            Self::Kill | Self::Freeze | Self::Terminate | Self::LoseAnswer | Self::CutNetwork => {
                busy_pod(run, &mut random).is_some_and(|pod| self.strike(pod, now, &mut random))
            }
            Self::StepClock | Self::LeapClock => {
                let millis = match (self, random.u8(..4)) {
                    (Self::LeapClock, 0) => -1_800_000,
                    (Self::LeapClock, _) => random.i64(1_200_000..3_000_000),
                    (_, 0) => random.i64(-30_000..30_000),
                    _ => random.i64(-3_000..3_000),
                };
                run.has_stepped = true;
                run.has_leapt |= self == Self::LeapClock;
                let Some(pod) = busy_pod(run, &mut random) else { return false };
                tracing::debug!(millis, "a clock is wrong");
                pod.process.set_clock_error(millis);
                pod.wrong_until = Some(now + random.i64(0..15_000));
                true
            }
            Self::StepGatewayClock => {
                let millis = if random.u8(..4) == 0 { 1_800_000 } else { random.i64(-8_000..8_000) };
                run.gateway_error = Some((millis, now + random.i64(0..5_000)));
                true
            }
            Self::Scale => {
                let host = busy_host(run, &mut random);
                let replicas = &mut run.cluster.deployments.get_mut(&host).unwrap().replicas;
                *replicas = 1 + (*replicas + random.usize(..MAX_REPLICAS - 1)) % MAX_REPLICAS;
                true
            }
            Self::Move => {
                let (id, stage) = random.choice(&run.site.stages).unwrap();
                let places = [None, Some(POOLS[0]), Some(POOLS[1])];
                let others =
                    Vec::from_iter(places.into_iter().filter(|place| *place != stage.pool.as_deref()));
                let (id, place) = (id.clone(), random.choice(others).unwrap());
                tracing::debug!(id, place, "a resource moves");
                run.site.move_to(&id, place, now);
                run.cluster.announce(&run.site, now);
                true
            }
            Self::Edit => {
                let id = random.choice(run.site.editable()).unwrap();
                if id == OVERALL && !has_ended_cleanly(run, now) {
                    return false;
                }
                tracing::debug!(id, "a resource is edited");
                run.site.edit(&id, now);
                run.cluster.announce(&run.site, now);
                true
            }
            Self::FailStore => {
                let has_database = run.site.stages.contains_key(HISTORY);
                let store =
                    if has_database && random.bool() { &run.stores.database } else { &run.stores.webhook };
                store.lock().trouble = Some((random.choice(TROUBLES).unwrap(), now + random.i64(0..20_000)));
                true
            }
            Self::RestartBroker => restart_broker(run, &mut random),
            Self::CutPower => {
                run.cluster.pods().for_each(|pod| {
                    pod.planned = None;
                    pod.process.kill();
                });
                if Self::StepGatewayClock.can_come(run.setup) && random.bool() {
                    // The gateway comes back with its clock in the past, and dates readings before the last watermark.
                    run.gateway_error = Some((-20_000, now + random.i64(0..15_000)));
                }
                run.setup == Setup::Local || restart_broker(run, &mut random)
            }
            Self::LoseInputTail => {
                run.lost.extend(run.log.lose_tail(topics::TELEMETRY, UNSYNCED));
                restart_broker(run, &mut random)
            }
            Self::LoseStateTail => {
                let stage = random.choice(recomputable(run)).unwrap();
                tracing::debug!(id = %stage.id, "a state's tail is lost");
                run.log.lose_tail(&stage.state_topic, UNSYNCED);
                restart_broker(run, &mut random)
            }
            Self::LoseOutputTail => {
                // The stages behind a lost output would miss it, if they had not read it yet.
                let Some(stage) = run.site.stages.get(OVERALL) else { return false };
                run.lost.extend(run.log.lose_tail(&stage.routes[0][0], UNSYNCED));
                restart_broker(run, &mut random)
            }
        }
    }

    fn strike(self, pod: &mut Pod, now: Timestamp, random: &mut Rng) -> bool {
        // A commit takes about six steps, and a restore some dozens.
        let steps = if random.bool() { random.u32(..12) } else { random.u32(..120) };
        match self {
            Self::Kill | Self::Freeze => {
                pod.process
                    .after_steps(steps, if self == Self::Kill { Mishap::Kill } else { Mishap::Freeze });
                pod.planned = Some(self);
                return false;
            }
            Self::Terminate => pod.terminate(now),
            Self::LoseAnswer => pod.connection.lose_answer(u64::from(steps) / 2 + 1),
            _ => pod.connection.cut(Duration::from_millis(random.u64(..14_000))),
        }
        true
    }
}

/// The Deployment of any resource.
fn busy_host(run: &Run, random: &mut Rng) -> String {
    let (id, stage) = random.choice(&run.site.stages).unwrap();
    stage.pool.as_ref().unwrap_or(id).clone()
}

/// A pod that has work, and that no other fault is about to stop.
fn busy_pod<'a>(run: &'a mut Run, random: &mut Rng) -> Option<&'a mut Pod> {
    let host = busy_host(run, random);
    tracing::debug!(host, "the target");
    let pods = run.cluster.deployments.get_mut(&host)?.pods.iter_mut();
    let is_free =
        |pod: &&mut Pod| pod.planned.is_none() && !pod.process.is_dead() && !pod.process.is_frozen();
    random.choice(Vec::from_iter(pods.filter(is_free)))
}

/// Whether the window's earlier computations have stopped, and have written nothing for a later time than `now`. The checks
/// tell a revert's results from theirs by that time.
fn has_ended_cleanly(run: &mut Run, now: Timestamp) -> bool {
    let last = run.site.ended.last().and_then(|stage| run.read(&stage.routes[0][0]).pop());
    (run.has_leapt || last.is_none_or(|result| result.timestamp < now))
        && run.cluster.pods().all(|pod| pod.is_up_to_date())
}

/// The stages that get the same outputs again when they have lost state. An Ingestion may raise other receive times, a Sink
/// goes by the wall clock, and an edit in between changes what the others compute.
fn recomputable(run: &Run) -> Vec<Arc<Stage>> {
    let stages = run.site.stages.iter().filter(|(id, stage)| {
        ![INGESTION, OVERALL, REGROUPED].contains(&id.as_str()) && stage.id.kind != Kind::Sink
    });
    stages.map(|(_, stage)| stage.clone()).collect()
}

/// It skips the markers of the commits under way. With TLS a task can mark only its state, and loses that commit if the
/// marking is aborted. No more is promised.
fn restart_broker(run: &mut Run, random: &mut Rng) -> bool {
    let stages = recomputable(run);
    let is_state = |topic: &str| stages.iter().any(|stage| stage.state_topic.as_str() == topic);
    run.log.skip_markers(|topic| run.setup != Setup::Secured || is_state(topic));
    run.log.set_away(true);
    let most = if random.u8(..4) == 0 { 12_000 } else { 2_000 };
    run.away_until = Some(run.simulation.now() + random.i64(0..most));
    true
}
