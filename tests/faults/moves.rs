//! Faults of pools, and moves between them.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use swale_tests::{Fleet, Server, Site, eventually};

use crate::faults::{A_WHILE, Servers};

pub(crate) const POOLS: [&str; 2] = ["p", "q"];
const MOVES: usize = 60;

/// From one replica to three, of which one is frozen until the others have its tasks; and then to one.
pub(crate) fn scale_and_freeze(site: &Site, servers: &mut Servers, fleet: &Fleet) {
    let host = format!("pool/{}", POOLS[0]);
    let (first, second, third) = (servers.remove(&host).unwrap(), site.server(&host), site.server(&host));
    let share = |replicas: &[&Server]| {
        let tasks =
            |replica: &&Server| replica.samples(r#"swale_state_entries{swale_dev_kind="Splitter""#).len();
        eventually("the replicas to share the tasks", || {
            let tasks: Vec<_> = replicas.iter().map(tasks).collect();
            (!tasks.contains(&0) && tasks.iter().sum::<usize>() == site.partitions as usize).then_some(())
        });
        fleet.wait_for_more(A_WHILE);
    };
    share(&[&first, &second, &third]);
    second.signal("STOP");
    share(&[&first, &third]);
    second.signal("CONT");
    share(&[&first, &second, &third]);
    [first, third].into_iter().for_each(Server::stop);
    share(&[&second]);
    servers.insert(host, second);
}

/// The engine that a resource leaves may be told at once or late, and may be frozen or killed meanwhile.
pub(crate) fn move_at_random(site: &mut Site, servers: &mut Servers, random: &mut Rng) {
    site.publish_pool(POOLS[1]);
    servers.insert(format!("pool/{}", POOLS[1]), site.pool(POOLS[1]));
    for _ in 0..MOVES {
        let id = random.choice(site.ids()).unwrap();
        let (from, to) = (site.host(&id), random.choice([None, Some(POOLS[0]), Some(POOLS[1])]).unwrap());
        let fault = random.choice(["STOP", "KILL", "CONT", "CONT", "CONT", "CONT"]).unwrap();
        servers[&from].signal(fault);
        site.place(&id, to);
        match to {
            Some(pool) => site.publish_pool(pool),
            None => {
                servers.remove(&id);
                servers.insert(id.clone(), site.engine(&id));
            }
        }
        thread::sleep(Duration::from_millis(random.u64(..2_500)));
        match from.strip_prefix("pool/") {
            Some(pool) if fault == "KILL" => {
                site.publish_pool(pool);
                servers.insert(from.clone(), site.pool(pool));
            }
            Some(pool) => {
                servers[&from].signal("CONT");
                site.publish_pool(pool);
            }
            None if to.is_some() => drop(servers.remove(&from)),
            None => {}
        }
    }
    servers.values_mut().for_each(|server| server.assert_running());
}
