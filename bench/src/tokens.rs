//! The gateway's cost for a POST with a token for each device, against one token for all.

use std::thread;

use swale_tests::{Brokers, Site, block_on, program, scratch};
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::figures::Figures;

const DEVICES: usize = 10_000;
const CONNECTIONS: usize = 250;
const POSTS: usize = 150_000;

pub(crate) fn run(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    let [shared, own] = ["shared", "own"].map(|name| {
        let folder = scratch(&format!("bench-tokens-{name}"));
        std::fs::write(folder.join("token"), "0123456789abcdef0123456789abcdef").unwrap();
        folder.display().to_string()
    });
    let mut create = program("swale");
    create.args(["token", "create", "--tokens", &own, "--group=north", "--each", "--node"]);
    let created = String::from_utf8(
        create.args((0..DEVICES).map(|nth| format!("node-{nth}"))).output().unwrap().stdout,
    )
    .unwrap();
    let tokens = Vec::from_iter(created.lines().map(|line| line.split('\t').nth(1).unwrap().to_owned()));
    let sites = [(&shared, "shared"), (&own, "own")].map(|(folder, name)| {
        let site = Site::new(&brokers, &format!("tokens-{name}"), &[]);
        let gateway = site.gateway_with(&["--tokens", folder]);
        gateway.wait_until_ready();
        (site, gateway, name == "own")
    });
    let cost = |(site, gateway, is_own): &(Site, swale_tests::Server, bool)| {
        let before = gateway.cpu_seconds();
        block_on(async {
            let mut load = JoinSet::new();
            for first in 0..CONNECTIONS {
                let posts = Vec::from_iter((first..DEVICES).step_by(CONNECTIONS).map(|nth| {
                    let body = swale_tests::reading("north", &format!("node-{nth}"), 21.5, None).to_string();
                    (
                        if *is_own { tokens[nth].clone() } else { "0123456789abcdef0123456789abcdef".into() },
                        body,
                    )
                }));
                let mut connection = Connection::open(site.door().address).await;
                load.spawn(async move {
                    for (token, body) in posts.iter().cycle().take(POSTS / CONNECTIONS) {
                        connection.post_with(&format!("Authorization: Bearer {token}\r\n"), body).await;
                    }
                });
            }
            load.join_all().await
        });
        (gateway.cpu_seconds() - before) / POSTS as f64 * 1e6
    };
    // Both at once, so that what else the machine does slows them alike.
    let round = |_| {
        thread::scope(|scope| {
            sites.each_ref().map(|site| scope.spawn(|| cost(site))).map(|load| load.join().unwrap())
        })
    };
    // The first warms the broker up.
    let rounds = Vec::from_iter((0..12).map(round).skip(1));
    figures.add("with one token", "CPU microseconds a POST", rounds.iter().map(|round| round[0]));
    figures.add("with 10,000 device tokens", "times that", rounds.iter().map(|round| round[1] / round[0]));
}
