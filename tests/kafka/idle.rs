//! Watermarks are committed when something waits for them, and otherwise seldom.

use swale_events::{Timestamp, topics};
use swale_tests::{Server, column, eventually, reading};

use crate::{AVERAGE, site};

const SPLITTER: &str = "Splitter/site";

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_idle_stage_commits_once_a_tick_saves_nothing_and_is_asked_for_the_time_at_which_a_window_closes() {
    let site = site("idle", &[(AVERAGE, "{quantity: t, window: {size: 10s, grace: 3s}}")]);
    let servers = site.start();
    let next_tick = || {
        let tick = Timestamp(Timestamp::now().0 / 10_000 * 10_000 + 10_000);
        eventually("a tick", || (site.complete_through(AVERAGE)? >= tick).then_some(tick))
    };
    let (commits, state) = (
        || Server::metric(&servers[SPLITTER], "swale_commit_seconds_count"),
        &site.stage(SPLITTER).state_topic,
    );
    let (first, commits_before, state_before) = (next_tick(), commits(), site.read(state).len());
    next_tick();
    let ticks = (Timestamp::now() - first) / 10_000 + 1;
    assert!(
        commits() - commits_before <= 4.0 * ticks as f64,
        "{} in {ticks} ticks",
        commits() - commits_before
    );
    assert_eq!(site.read(state).len(), state_before);
    let requests = site.topic(topics::WATERMARK_REQUESTS);
    assert_eq!(site.read(&requests), []);

    site.post(&[reading("g", "a", 7.0, None)]);
    let results = site.wait_for(site.output(AVERAGE), 1);
    assert_eq!(column(&results, "value"), serde_json::json!([7.0]));
    for id in [SPLITTER, "Ingestion/site"] {
        let is_asked = |request: &swale_tests::Record| {
            request.key.as_ref() == Some(&site.stage(id).group)
                && request.event()["times"][0] == results[0].timestamp
        };
        assert!(site.read(&requests).iter().any(is_asked), "{id}");
    }
}
