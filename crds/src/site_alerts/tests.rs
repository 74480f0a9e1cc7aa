use super::*;

const CHAIN: [&str; 5] =
    ["Ingestion/site", "Splitter/site", "Threshold/frost", "Actuator/heater", "Sink/mail"];

/// A site in which each resource reads the one before it, and `Threshold/other` reads the Splitter.
struct Site {
    facts: SiteFacts,
    alerts: SiteAlerts,
    now: Timestamp,
}

impl Site {
    fn new() -> Self {
        let resource = |(id, source): (&str, &str)| ResourceSummary {
            id: id.into(),
            ready: true,
            reads: [source.into()].into(),
            ..ResourceSummary::default()
        };
        let links =
            CHAIN.into_iter().zip([""].into_iter().chain(CHAIN)).chain([("Threshold/other", CHAIN[1])]);
        let facts = SiteFacts { resources: links.map(resource).collect(), ..SiteFacts::default() };
        Self { facts, alerts: SiteAlerts::default(), now: Timestamp(0) }
    }

    fn set(&mut self, id: &str, reason: &str) {
        let resource = self.facts.resources.iter_mut().find(|resource| resource.id == id).unwrap();
        resource.set_not_ready(reason, "the cause");
        resource.ready = reason == "Running";
    }

    /// What it writes meanwhile.
    fn run(&mut self, seconds: i64) -> Vec<Alert> {
        for _ in 0..seconds {
            self.now = self.now + 1_000;
            self.alerts.update(&self.facts, self.now);
        }
        let alerts = self.alerts.unsent(self.now);
        self.alerts.mark_sent();
        alerts
    }

    fn briefly(&mut self, seconds: i64) -> Vec<String> {
        self.run(seconds).iter().map(|alert| format!("{:?} {}", alert.state, alert.name)).collect()
    }
}

#[test]
fn a_stage_that_keeps_crashing_is_one_alert_that_names_the_rules_which_depend_on_it() {
    let mut site = Site::new();
    site.set("Threshold/frost", "PodCrashing");
    let [firing] = site.run(61).try_into().unwrap();
    assert_eq!(firing.message, "Threshold/frost has failed: the cause");
    assert_eq!(firing.affects, ["Threshold/frost", "Actuator/heater"]);
    for (reason, seconds) in [("RollingOut", 40), ("Running", 5), ("PodCrashing", 3_600)] {
        site.set("Threshold/frost", reason);
        assert_eq!(site.run(seconds), []);
    }
    site.set("Threshold/frost", "Running");
    let [resolved] = site.run(3_600).try_into().unwrap();
    assert_eq!(
        (resolved.state, resolved.id, resolved.since),
        (AlertState::Resolved, firing.id, firing.since)
    );
}

#[test]
fn a_failed_sink_affects_the_rules_that_it_reads_and_a_failed_health_check_all_of_its_ingestions() {
    let mut site = Site::new();
    let reads = [CHAIN[0].into()].into();
    site.facts.resources.push(ResourceSummary { id: "HealthCheck/site".into(), reads, ..Default::default() });
    site.set("Sink/mail", "EngineFailed");
    site.set("HealthCheck/site", "EngineFailed");
    let affected = Vec::from_iter(site.run(61).into_iter().map(|alert| alert.affects.join(" ")));
    assert_eq!(affected, ["Actuator/heater", "Threshold/frost Actuator/heater Threshold/other"]);
}

#[test]
fn a_passing_trouble_a_rollout_a_suspension_and_a_sinks_outage_tell_nobody() {
    for (id, reason, seconds) in [
        ("Splitter/site", "InvalidSpec", 50),
        ("Splitter/site", "RollingOut", 290),
        ("Splitter/site", "Suspended", 3_600),
        ("Sink/mail", "StoreUnavailable", 3_600),
        ("Sink/mail", "RollingOut", 3_600),
    ] {
        let mut site = Site::new();
        site.set(id, reason);
        if reason == "Suspended" {
            site.facts.delays = CHAIN[1..].iter().map(|id| (id.to_string(), 60 * MINUTE)).collect();
        }
        assert_eq!(site.run(seconds), [], "{id} {reason}");
    }
}

#[test]
fn only_the_first_stage_that_is_five_minutes_behind_or_not_ready_has_an_alert() {
    let mut site = Site::new();
    site.facts.delays = CHAIN[1..4].iter().map(|id| (id.to_string(), MAX_DELAY - 1)).collect();
    assert_eq!(site.run(600), []);
    site.facts.delays.values_mut().for_each(|delay| *delay += 1);
    assert_eq!(site.briefly(600), ["Firing Splitter/site"]);
    site.facts.delays.clear();
    site.set("Threshold/other", "Unschedulable");
    assert_eq!(site.briefly(600), ["Resolved Splitter/site", "Firing Threshold/other"]);
}

#[test]
fn an_edit_that_is_held_back_hides_no_other_trouble() {
    let mut site = Site::new();
    site.set("Threshold/frost", "InvalidSpec");
    site.facts.held_back.insert("Threshold/frost".into());
    assert_eq!(site.briefly(600), ["Firing Threshold/frost edit"]);
    site.facts.delays.insert("Threshold/frost".into(), MAX_DELAY);
    assert_eq!(site.briefly(600), ["Firing Threshold/frost"]);
}

#[test]
fn a_disk_that_hovers_at_its_last_twentieth_is_one_alert() {
    let mut site = Site::new();
    let mut with = |available: u64| {
        site.facts.disk_space = Some(DiskSpace { available: available * MIB, total: 8_000 * MIB });
        site.briefly(600).join(", ")
    };
    assert_eq!([400, 399, 450, 399, 600].map(&mut with), ["", "Firing disk", "", "", "Resolved disk"]);
}

#[test]
fn after_a_restart_an_alert_is_not_repeated_and_resolves_once_its_trouble_is_gone() {
    let mut site = Site::new();
    site.facts.bad_edit = Some("it is bad".into());
    let [firing] = site.run(600).try_into().unwrap();
    assert_eq!(firing.affects.len(), 3);
    site.alerts = SiteAlerts::default();
    site.alerts.recall(firing.clone());
    site.alerts.recall(Alert { source: "Sink/mail".into(), name: "another".into(), ..firing.clone() });
    assert_eq!(site.run(600), []);
    site.facts.bad_edit = None;
    let [resolved] = site.run(600).try_into().unwrap();
    assert_eq!((resolved.state, resolved.id), (AlertState::Resolved, firing.id));
}

#[test]
fn resources_that_only_wait_for_a_broken_one_are_named_in_its_alert_and_have_none_of_their_own() {
    let mut site = Site::new();
    site.set("Splitter/site", "QuantityMissing");
    for resource in site.facts.resources.iter_mut().skip(2) {
        let message = "spec.from: Splitter/site can't run; mend that first".into();
        *resource = ResourceSummary::not_ready(&resource.id.parse().unwrap(), "SourceUnusable", message);
    }
    let [firing] = site.run(61).try_into().unwrap();
    assert_eq!(firing.name, "Splitter/site");
    assert_eq!(firing.affects, ["Threshold/frost", "Actuator/heater", "Threshold/other"]);
}
