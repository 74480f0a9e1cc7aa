//! What an edit of a resource does to its position and state.

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{column, reading};

use crate::{AVERAGE, site};

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn after_an_edit_and_after_its_revert_the_first_result_is_whole() {
    let spec = |seconds| format!("{{quantity: t, window: {{size: {seconds}s, hop: 1s, grace: 1s}}}}");
    let mut site = site("warm-up", &[(AVERAGE, &spec(600))]);
    let mut servers = site.start();
    let mut nodes = 0;
    for seconds in [900, 600] {
        // Posted while no average runs, so that only the history can bring it.
        let known = site.read(site.output(AVERAGE)).len();
        site.post(&[reading("g", &format!("seen-{seconds}"), 1.0, None)]);
        site.wait_for(site.output(AVERAGE), known + 1);
        servers.remove(AVERAGE).unwrap().stop();
        site.post(&[reading("g", &format!("unseen-{seconds}"), 1.0, None)]);
        site.wait_until_complete("Splitter/site", Timestamp::now() + 2_000);
        nodes += 2;

        site.apply(&[(AVERAGE, &spec(seconds))]);
        let earlier = site.read(site.output(AVERAGE)).len();
        servers.insert(AVERAGE.into(), site.engine(AVERAGE));
        let first = site.wait_for(site.output(AVERAGE), earlier + 1)[earlier].clone();
        assert_eq!(first.event()["contributingNodes"], nodes);
        let since_start = Timestamp(first.timestamp) - site.stage(AVERAGE).start_time.unwrap();
        assert!((0..=1_000).contains(&since_start), "it fell due {since_start} ms after the start");
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_edited_ingestion_carries_on_and_still_knows_a_resent_event() {
    let mut site = site("resend", &[]);
    let event = |sequence: u64| json!({"nodeId": "a", "bootId": "b", "sequence": sequence, "measurements": [{"name": "t", "value": sequence}]});
    let mut servers = site.start();
    site.post(&[0, 2, 2].map(event));
    site.wait_for(site.output("Splitter/site"), 2);
    servers.remove("Ingestion/site");
    site.post(&[0, 1, 2, 3].map(event));

    site.apply(&[("Ingestion/site", "quantities: [{name: t}, {name: u}]")]);
    let _edited = site.engine("Ingestion/site");
    assert_eq!(column(&site.wait_for(site.output("Splitter/site"), 4), "value"), json!([0.0, 2.0, 1.0, 3.0]));
}
