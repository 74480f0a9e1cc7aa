//! The faults, and how often each comes.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use swale_events::Timestamp;
use swale_tests::every_kind::{INGESTION, OVERALL, after_ingestion};
use swale_tests::{PARTITIONS, Snapshot};

use crate::farm::{Farm, GATEWAYS, POOLS, Repair};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    KillEngine,
    StopEngine,
    FreezeEngine,
    ScaleEngine,
    MoveResource,
    KillGateway,
    GatewayClockAhead,
    RestartMosquitto,
    KillBroker,
    StopBroker,
    LoseInputTail,
    LoseStateTail,
    LoseOutputTail,
}

/// Out of 230. Those that restart the broker take ten times as long as the others.
const WEIGHTS: [(Fault, usize); 13] = [
    (Fault::KillEngine, 70),
    (Fault::StopEngine, 24),
    (Fault::FreezeEngine, 26),
    (Fault::ScaleEngine, 24),
    (Fault::MoveResource, 30),
    (Fault::KillGateway, 24),
    (Fault::GatewayClockAhead, 8),
    (Fault::RestartMosquitto, 10),
    (Fault::KillBroker, 3),
    (Fault::StopBroker, 2),
    (Fault::LoseInputTail, 3),
    (Fault::LoseStateTail, 4),
    (Fault::LoseOutputTail, 2),
];
const MAX_REPLICAS: usize = 3;

fn up_to(seconds: u64, random: &mut Rng) -> Duration {
    Duration::from_millis(random.u64(..seconds * 1_000))
}

impl Fault {
    pub(crate) fn choose(random: &mut Rng) -> Self {
        let faults: Vec<_> = WEIGHTS.iter().flat_map(|&(fault, weight)| vec![fault; weight]).collect();
        random.choice(faults).unwrap()
    }

    pub(crate) fn inflict(self, farm: &mut Farm, random: &mut Rng) {
        farm.make_due_repairs();
        let engines = [vec![INGESTION], after_ingestion()].concat();
        let target = match self {
            Self::KillEngine | Self::StopEngine | Self::FreezeEngine | Self::ScaleEngine => {
                farm.host(random.choice(engines).unwrap())
            }
            Self::MoveResource => random.choice(engines).unwrap(),
            Self::KillGateway => random.choice(GATEWAYS).unwrap(),
            Self::LoseInputTail => INGESTION,
            // An Ingestion that computes its state again may repeat a reading whose receive time it had raised.
            Self::LoseStateTail => random.choice(after_ingestion()).unwrap(),
            // The stages behind a lost output would miss it, if they had not read it yet.
            Self::LoseOutputTail => OVERALL,
            _ => "",
        };
        println!("{} {self:?} {target}", Timestamp::now());
        match self {
            Self::KillEngine | Self::KillGateway => farm.end_replica(target, "KILL", up_to(3, random)),
            Self::StopEngine => farm.end_replica(target, "TERM", up_to(8, random)),
            Self::FreezeEngine => {
                farm.replicas(target).iter().take(1).for_each(|replica| replica.signal("STOP"));
                // The group's timeout is 6 s, and a transaction's 10 s.
                farm.repair_after(up_to(14, random), Repair::Thaw(target));
            }
            Self::ScaleEngine => farm.scale(target, random.usize(1..=MAX_REPLICAS)),
            Self::MoveResource => {
                farm.move_resource(target, POOLS.get(random.usize(..=POOLS.len())).copied())
            }
            Self::GatewayClockAhead => {
                // Kafka 4 itself refuses a record that is over an hour ahead.
                farm.gateway_clock.set_ahead(random.i64(400..3_500));
                thread::sleep(up_to(2, random));
                farm.gateway_clock.set_ahead(0);
            }
            Self::RestartMosquitto => farm.mosquitto().restart(|| thread::sleep(up_to(2, random))),
            Self::KillBroker => {
                farm.brokers.kill(0);
                farm.brokers.revive(0);
            }
            Self::StopBroker => {
                farm.brokers.stop(0);
                farm.brokers.revive(0);
            }
            Self::LoseInputTail | Self::LoseStateTail | Self::LoseOutputTail => {
                self.lose_tail(farm, target, random);
            }
        }
    }

    /// A power cut takes the last seconds of one of a stage's topics.
    fn lose_tail(self, farm: &mut Farm, id: &'static str, random: &mut Rng) {
        farm.make_all_repairs();
        farm.site.wait_until_complete(id, Timestamp::now());
        let (site, since) = (&farm.site, farm.site.complete_through(id).unwrap());
        let topic = match self {
            Self::LoseInputTail => site.stage(id).inputs[0].topic.to_string(),
            Self::LoseStateTail => site.stage(id).state_topic.to_string(),
            _ => site.output(id).to_owned(),
        };
        let snapshots: Vec<Snapshot> =
            (0..PARTITIONS).map(|partition| farm.brokers.snapshot(&topic, partition)).collect();
        thread::sleep(up_to(3, random));
        // Long enough for every topic to get a record.
        site.wait_until_complete(id, Timestamp::now() + 1_500);
        // The broker may share its machine with all the rest, or with none of it.
        farm.cut_power(&snapshots, self == Self::LoseInputTail, random.bool());
        if self == Self::LoseOutputTail {
            farm.lost_results.push(since.0..=Timestamp::now().0);
        }
        farm.wait_for_report(id, &topic, since);
    }
}
