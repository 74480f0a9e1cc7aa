//! The worked timeline of docs/guides/time.md.

use serde_json::json;

use crate::{SITE, average, swale};

const READINGS: &str = "\
receivedAt,time,node,t
2026-06-01T12:00:20Z,2026-06-01T12:00:15Z,a,20
2026-06-01T12:01:05Z,2026-06-01T12:01:00Z,a,30
2026-06-01T12:01:08Z,2026-06-01T12:00:50Z,b,22
2026-06-01T12:01:30Z,2026-06-01T12:00:55Z,c,27
";

#[test]
fn the_worked_timeline_holds() {
    let at = |seconds: &[i64]| {
        json!(Vec::from_iter(seconds.iter().map(|past_noon| (1_780_315_200 + past_noon) * 1_000)))
    };
    let run = |lateness: &str, flags: &str| {
        let spec = format!("{{quantity: t, window: {{size: 1m, grace: 10s{lateness}}}}}");
        let files = [("site.yaml", &*format!("{SITE}{}", average("a", &spec))), ("a.csv", READINGS)];
        swale(&files, &format!("run site.yaml --input a.csv --output json{flags}"))
    };
    let results = run(", lateness: 0s", "");
    assert_eq!(
        (results.column("value"), results.column("receivedAt")),
        (json!([21.0, 30.0]), at(&[75, 135]))
    );
    assert_eq!(run(", lateness: 0s", " --topic dead_letter_event").column("reason"), json!(["Late"]));
    let results = run("", "");
    assert_eq!(
        (results.column("value"), results.column("receivedAt")),
        (json!([21.0, 23.0, 30.0]), at(&[75, 91, 135]))
    );
}
