//! The topics that every release has, before its topic prefix.

/// Where the gateway writes what devices send.
pub const TELEMETRY: &str = "sensor_telemetry_event";
/// Every Ingestion's measurements, of any quality.
pub const MEASUREMENTS: &str = "sensor_telemetry_measurement_event";
pub const NOTICES: &str = "notice_event";
pub const DEAD_LETTERS: &str = "dead_letter_event";
pub const ALERTS: &str = "alert_event";
/// Swale's alerts about what keeps it from doing its job. Know them by this topic, and not by their `source`, which is a
/// HealthCheck, a Sink, a Report or the site.
pub const HEALTH_ALERTS: &str = "swale_health_alert_event";
pub const COMMANDS: &str = "command_event";
pub const REPORTS: &str = "command_report_event";
/// What people have acknowledged and silenced.
pub const ACKNOWLEDGEMENTS: &str = "swale_acknowledgement_event";
/// What people have set Schedules to. A site has it once it has a Schedule.
pub const SCHEDULE_CHANGES: &str = "swale_schedule_change_event";
/// Counts of what went no further and left no dead letter, for the console.
pub const REJECTIONS: &str = "swale_rejection_event";
/// Compacted, and internal: the times for which engines on Kafka wait, each with the stage that is to reach it.
pub const WATERMARK_REQUESTS: &str = "swale_watermark_request";
/// Compacted, and internal: what each gateway with an MQTT broker must know after a restart.
pub const GATEWAY_STATE: &str = "swale_gateway_state";
/// Compacted, and internal: the console's copy of what it must know after a restart, and may no longer find on the other
/// topics.
pub const IN_FORCE: &str = "swale_in_force";
/// Compacted, and internal: a summary of the plan, for the console.
pub const PLAN: &str = "swale_plan";
/// The key of that topic's one record.
pub const PLAN_KEY: &str = "outline";
/// Compacted, and internal: which reports have been made and mailed. A site has it, and the next two, once it has a Report.
pub const REPORTS_INDEX: &str = "swale_reports_index";
/// Internal: the pages of past reports, and their workbooks without the readings. It has no limit of age.
pub const REPORTS_PAGES: &str = "swale_reports_pages";
/// Internal: their workbooks with the readings. It has no limit of age.
pub const REPORTS_WORKBOOKS: &str = "swale_reports_workbooks";

/// Whether a topic, with any prefix, has a Schedule's results or people's changes. Its last record counts however old it is.
pub fn is_of_schedules(topic: &str) -> bool {
    // A resource's name has no `_`.
    let before_name = topic.strip_suffix("_event").and_then(|owner| owner.rsplit_once('_'));
    before_name.is_some_and(|(kind, _)| kind.ends_with("schedule")) && !topic.contains("sensor_telemetry_")
}
