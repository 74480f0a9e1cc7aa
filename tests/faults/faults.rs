use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use swale_tests::every_kind::{BY_GROUP, INGESTION, OVERALL, SPLITTER, WINDOW_SECONDS};
use swale_tests::{Brokers, Fleet, Server, Site, eventually, wait_until_shared};

pub(crate) type Servers = BTreeMap<String, Server>;

const KILLS_AN_ENGINE: usize = 6;
/// Two seconds' worth.
pub(crate) const A_WHILE: u64 = 2 * crate::READINGS_A_SECOND;

/// Most kills come while an engine is at work, and every third while it is starting.
pub(crate) fn kill_each_engine_again_and_again(site: &Site, servers: &mut Servers, seed: u64) -> usize {
    let mut seeds = fastrand::Rng::with_seed(seed);
    thread::scope(|scope| {
        let engines = servers.iter_mut().filter(|(id, _)| *id != "gateway");
        let killers = engines.map(|(id, engine)| {
            let mut random = seeds.fork();
            scope.spawn(move || {
                for kill in 0..KILLS_AN_ENGINE {
                    if kill % 3 != 2 {
                        engine.wait_until_ready();
                    }
                    thread::sleep(Duration::from_millis(random.u64(0..3_000)));
                    engine.assert_running();
                    engine.signal("KILL");
                    *engine = site.server(id);
                }
                engine.wait_until_ready();
            })
        });
        killers.count() * KILLS_AN_ENGINE
    })
}

/// From one replica to three, of which one is frozen until the others have its tasks; and then to two.
pub(crate) fn scale_and_freeze(site: &Site, servers: &mut Servers, fleet: &Fleet) {
    let stages = [INGESTION, SPLITTER, BY_GROUP];
    let firsts = stages.map(|id| (id, servers.remove(id).unwrap()));
    let scale = |(id, first): (&str, Server)| {
        let (second, third) = (site.engine(id), site.engine(id));
        wait_until_shared(&[&first, &second, &third]);
        fleet.wait_for_more(A_WHILE);
        second.signal("STOP");
        wait_until_shared(&[&first, &third]);
        fleet.wait_for_more(A_WHILE);
        second.signal("CONT");
        wait_until_shared(&[&first, &second, &third]);
        fleet.wait_for_more(A_WHILE);
        first.stop();
        wait_until_shared(&[&second, &third]);
        [(id.to_owned(), second), (format!("{id} 2"), third)]
    };
    thread::scope(|scope| {
        let scaling = firsts.map(|first| scope.spawn(move || scale(first)));
        servers.extend(scaling.into_iter().flat_map(|thread| thread.join().unwrap()));
    });
}

pub(crate) fn restart_the_broker(brokers: &mut Brokers, fleet: &Fleet) {
    // A lone broker that stops in good order leaves some commits unmarked.
    for end in [Brokers::kill, Brokers::stop] {
        let before = fleet.unanswered();
        end(brokers, 0);
        eventually("the gateway to refuse", || (fleet.unanswered() > before).then_some(()));
        brokers.revive(0);
        fleet.wait_for_more(A_WHILE);
    }
}

pub(crate) fn kill_the_gateway(site: &Site, servers: &mut Servers, fleet: &Fleet) {
    for _ in 0..3 {
        let before = fleet.unanswered();
        servers.remove("gateway");
        eventually("a request to fail", || (fleet.unanswered() > before).then_some(()));
        servers.insert("gateway".into(), site.gateway());
        fleet.wait_for_more(A_WHILE);
    }
}

pub(crate) fn stop_ingestion_for_longer_than_a_window(site: &Site, servers: &mut Servers, fleet: &Fleet) {
    let delay = |servers: &Servers| servers[OVERALL].metric("swale_clock_delay_seconds");
    eventually("the pipeline to catch up", || {
        (0.001..WINDOW_SECONDS).contains(&delay(servers)).then_some(())
    });
    servers.extract_if(.., |id, _| id.starts_with(INGESTION)).for_each(|(_, replica)| replica.stop());
    eventually("time to fall behind", || (delay(servers) > 3.0 * WINDOW_SECONDS).then_some(()));
    servers.insert(INGESTION.into(), site.engine(INGESTION));
    fleet.wait_for_more(A_WHILE);
}
