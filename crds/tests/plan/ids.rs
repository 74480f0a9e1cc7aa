use crate::{beside_site, manifest, outcome, site};

/// Users' consumers depend on these, so a row is never changed.
#[test]
fn ids_are_as_published() {
    let average = |rest: &str| ("WindowedAverage/a", format!("{{quantity: temperature, {rest}}}"));
    let long = "a_quantity_with_a_name_of_forty_letters_";
    let table = [
        (average("window: {size: 5m, hop: 1m}, minimumNodes: 4"), "w_avg_temperature_300_60_4"),
        (average("window: {size: 300s, hop: 60s}, minimumNodes: 4"), "w_avg_temperature_300_60_4"),
        (average("window: {size: 1h30m}"), "w_avg_temperature_5400_5400_1"),
        (
            average(
                "window: {size: 5m, hop: 5m, grace: 5000ms, lateness: 0s, time: Event}, minimumNodes: 1, \
                 groupBy: All, emit: OnClose, where: {groups: []}, copyTo: mine, runtime: {replicas: 3}",
            ),
            "w_avg_temperature_300_300_1",
        ),
        (average("window: {size: 5m, grace: 10s}"), "w_avg_temperature_300_300_1_a9e84720"),
        (
            average("window: {size: 5m, lateness: 1h, time: Ingestion}, groupBy: Node, emit: OnReading"),
            "w_avg_temperature_300_300_1_43ceec9e",
        ),
        (average("window: {size: 5m}, where: {nodes: [a, b]}"), "w_avg_temperature_300_300_1_a7e9db8d"),
        (average("window: {size: 5m}, where: {nodes: [b, a, b]}"), "w_avg_temperature_300_300_1_a7e9db8d"),
        (
            ("WindowedAverage/a", "{from: WindowedAverage/house, window: {size: 1h}}".into()),
            "w_avg_temperature_3600_3600_1_f4aa53d4",
        ),
        (("Ingestion/a", "quantities: [{name: ph}, {name: level, range: {}}]".into()), "ingest_level_ph"),
        (
            ("Ingestion/a", "quantities: [{name: ph, aliases: [B, a], missingValues: [9, -1.5]}]".into()),
            "ingest_ph_f3faa73d",
        ),
        (("Schedule/a", "{groups: [g], periods: [{from: '06:00', for: 1h, value: 1}]}".into()), "schedule_6ac6810a"),
        (
            ("Schedule/a", "{groups: [g], default: {'*': 0}, timeZone: UTC, periods: [{from: '6:00', for: 60m, value: 1, ramp: 0s}]}".into()),
            "schedule_6ac6810a",
        ),
        (("Schedule/a", "{name: set_point, default: 12}".into()), "schedule_set_point_3bcd9226"),
        (("Sink/a", "{inputs: [{quantity: temperature}], mqtt: {topic: t}}".into()), "sink_mqtt_6374b992"),
        (("Report/a", "{every: Week, inputs: [{quantity: temperature}]}".into()), "report_week_7671bd4e"),
        (
            ("Report/a", "{every: Week, inputs: [{quantity: temperature}], timeZone: UTC, grace: 1h, email: {to: [a@b], serverFrom: {name: c}}}".into()),
            "report_week_7671bd4e",
        ),
        (("Ingestion/a", "quantities: [{name: ph_}]".into()), "ingest_ph__438ee3c6"),
        (
            ("Ingestion/a", format!("quantities: [{{name: {long}}}, {{name: and_one_more_of_some_length}}]")),
            "ingest_a_quantity_with_a_name_of_forty_letters__and_on_c98ce07f",
        ),
    ];
    for ((id, spec), wanted) in table {
        assert_eq!(beside_site(id, &spec).unwrap().microservice_id.as_str(), wanted, "{spec}");
    }
    let both = [site().remove(0), manifest("Splitter/a", "quantities: [temperature, humidity]")];
    assert_eq!(outcome(&both, "").unwrap().microservice_id.as_str(), "split_humidity_temperature");
}

/// As above, for the other kinds, and for those behind a chain of windows.
#[test]
fn ids_along_a_chain_are_as_published() {
    let steps = "steps: [{name: a, quantity: temperature}, {name: b, from: Formula/f}], within: 1h";
    let anomaly = "quantity: temperature, interval: 1h, period: 24h, history: 168h";
    let vent = "from: Threshold/hot, onFiring: open, onResolved: close";
    let table = [
        (
            "WindowedAverage/slow",
            "{quantity: temperature, groupBy: Group, window: {size: 1m, grace: 2m}}",
            "w_avg_temperature_60_60_1_0775d31a",
        ),
        (
            "WindowedStatistic/max",
            "{from: WindowedAverage/slow, statistic: Max, window: {size: 5m}}",
            "w_max_temperature_300_300_1_9c6afc65",
        ),
        (
            "WindowedStatistic/day",
            "{quantity: temperature, statistic: Median, window: {days: 1}}",
            "w_median_temperature_86400_86400_1_709bc37a",
        ),
        (
            "WindowedStatistic/gap",
            "{quantity: temperature, statistic: Sum, over: LatestPerNode, window: {gap: 1m}}",
            "w_sum_temperature_60_60_1_cf4b1b11",
        ),
        (
            "Formula/f",
            "{name: f, inputs: {c: {from: WindowedStatistic/max}}, expression: c * 1.8 + 32}",
            "formula_f_c208d272",
        ),
        ("Forecast/a", "{quantity: temperature, ahead: 2h}", "forecast_temperature_09f32193"),
        (
            "Forecast/b",
            "{quantity: temperature, ahead: 120m, confidence: 0.8, groupBy: Node}",
            "forecast_temperature_09f32193",
        ),
        ("Forecast/c", "{from: Formula/f, ahead: 2h, confidence: 0.9}", "forecast_f_401e1fe5"),
        ("Threshold/hot", "{from: Formula/f, above: 80}", "threshold_f_46561885"),
        (
            "Threshold/cold",
            "{quantity: temperature, below: 2, hysteresis: 1, for: 5m, severity: Critical}",
            "threshold_temperature_f1bca06e",
        ),
        ("Pattern/silent", "{quantity: temperature, silentFor: 10m}", "silent_temperature_0115e096"),
        ("Pattern/a", &format!("{{{steps}}}"), "pattern_temperature_c72d2dc8"),
        ("Pattern/b", &format!("{{{steps}, grace: 10s}}"), "pattern_temperature_c72d2dc8"),
        ("Pattern/c", &format!("{{{steps}, grace: 2m10s}}"), "pattern_temperature_6cf78818"),
        ("AnomalyDetector/a", &format!("{{{anomaly}}}"), "anomaly_temperature_6c135a93"),
        (
            "AnomalyDetector/b",
            &format!("{{{anomaly}, alpha: 0.01, direction: Up}}"),
            "anomaly_temperature_b08efafa",
        ),
        ("AnomalyDetector/c", "{quantity: temperature, sensitivity: Medium}", "anomaly_temperature"),
        ("AnomalyDetector/d", "{quantity: temperature, sensitivity: Low}", "anomaly_temperature_e252a166"),
        ("SensorCheck/a", "{quantity: temperature, tolerance: 1.5}", "check_temperature_3735a96b"),
        (
            "WindowedStatistic/heat",
            "{quantity: temperature, statistic: Integral, of: value - 10, hold: 1h, per: 1s, window: {days: 1, since: '03-15'}}",
            "w_integral_temperature_86400_86400_1_16aa5527",
        ),
        (
            "Threshold/when",
            "{inputs: {t: {quantity: temperature, hold: 60m}}, constants: {c: {'*': 1}}, timeZone: UTC, condition: t > c}",
            "threshold_temperature_83c4c5b7",
        ),
        ("Actuator/a", &format!("{{{vent}, device: a}}"), "actuator_a_76c210a5"),
        ("Actuator/b", &format!("{{{vent}, device: b, maxAge: 1m5s}}"), "actuator_b_76c210a5"),
        ("Actuator/c", &format!("{{{vent}, device: c, maxAge: 3m5s}}"), "actuator_c_92b440cb"),
        (
            "Controller/a",
            "{quantity: temperature, groupBy: Group, setPoint: {value: 18}, band: 4}",
            "controller_temperature_a91a541e",
        ),
        (
            "Controller/b",
            "{quantity: temperature, groupBy: Group, setPoint: {value: 18}, band: 4, action: Raise, integralTime: none, output: {max: 100}}",
            "controller_temperature_a91a541e",
        ),
        (
            "Controller/c",
            "{quantity: temperature, setPoint: {from: Formula/f}, band: 4, integralTime: 30m}",
            "controller_temperature_8636de63",
        ),
        (
            "Actuator/d",
            "{from: Controller/a, device: d, onFiring: a, onResolved: b, cycle: 10m}",
            "actuator_d_1cd7c726",
        ),
        (
            "Formula/g",
            "{name: g, inputs: {t: {quantity: temperature}}, let: {a: t + 1}, expression: a}",
            "formula_g_abe4a411",
        ),
    ];
    let mut manifests = site();
    for (id, spec, wanted) in table {
        manifests.push(manifest(id, spec));
        assert_eq!(outcome(&manifests, "").unwrap().microservice_id.as_str(), wanted, "{id}");
    }
}

#[test]
fn the_prefix_goes_before_every_topic_group_and_transactional_id() {
    let spec = "{quantity: temperature, window: {size: 5m, hop: 1m}, minimumNodes: 4, copyTo: mine}";
    let stage = outcome(&[site(), vec![manifest("WindowedAverage/a", spec)]].concat(), "farm.").unwrap();
    assert_eq!(stage.input_topics()[0].as_str(), "farm.sensor_telemetry_temperature_measurement_event");
    assert_eq!(
        stage.output_topics().iter().map(|topic| topic.as_str()).collect::<Vec<_>>(),
        [
            "farm.windowed_average_temperature_measurement_value_event_w_avg_temperature_300_60_4",
            "farm.windowed_average_temperature_measurement_value_event",
            "farm.windowed_average_measurement_value_event",
            "farm.mine",
            "farm.notice_event",
            "farm.dead_letter_event",
        ]
    );
    assert_eq!(stage.group, "farm.swale_w_avg_temperature_300_60_4");
    assert_eq!(stage.state_topic.as_str(), "farm.swale_w_avg_temperature_300_60_4_state");
    assert_eq!(stage.transactional_id(0), "farm.swale_w_avg_temperature_300_60_4_task_0");
    assert_eq!(stage.inputs[0].upstream.as_ref().unwrap().group, "farm.swale_splitter_site");
}

#[test]
fn an_average_of_results_keeps_their_grouping() {
    let stage =
        beside_site("WindowedAverage/a", "{from: WindowedAverage/house, window: {size: 1h}}").unwrap();
    assert!(!stage.single_task);
    assert_eq!(
        stage.describe(),
        "Every hour, averages the latest results of WindowedAverage/house in the last hour, for each group."
    );
}
