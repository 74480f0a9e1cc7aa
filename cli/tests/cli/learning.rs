use std::collections::HashMap;

use serde_json::Value;

use crate::{SITE, real_data, resource, swale};

const CONFIDENCES: [f64; 3] = [0.95, 0.9, 0.8];
const LEARN: &str = "learn m.yaml --for WindowedStatistic/a0 --input log.csv";

/// A mean of ten values at each confidence, and one with no bounds.
fn manifest(step: &str) -> String {
    let mean = |name: String, more: String| {
        resource(
            &format!("WindowedStatistic/{name}"),
            &format!("{{quantity: t, statistic: Mean, window: {{size: {step}, sliding: true}}, {more}}}"),
        )
    };
    let bounded = (0..3).map(|nth| {
        mean(format!("a{nth}"), format!("errorBounds: {{model: a0, confidence: {}}}", CONFIDENCES[nth]))
    });
    SITE.to_owned() + &bounded.collect::<String>()
}

fn table<'a>(rows: impl IntoIterator<Item = &'a &'a str>) -> String {
    rows.into_iter().fold("time,t\n".into(), |text, row| text + row + "\n")
}

fn results(manifest: &str, csv: &str) -> Vec<Value> {
    let ran = swale(&[("m.yaml", manifest), ("log.csv", csv)], "run m.yaml -i log.csv -o json");
    assert_eq!(ran.status, 0, "{}", ran.err);
    ran.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take()).collect()
}

fn width(result: &Value) -> f64 {
    result["bounds"]["upper"].as_f64().unwrap() - result["value"].as_f64().unwrap()
}

#[test]
fn a_model_is_seeded_widens_with_loss_and_fits_only_its_own_parameters() {
    let mut random = fastrand::Rng::with_seed(1);
    let rows: Vec<_> = (0..700).map(|nth| format!("{},{:.2}", 1_780_300_800 + nth, random.f64())).collect();
    let (rows, manifest): (Vec<_>, _) = (rows.iter().map(String::as_str).collect(), manifest("10s"));
    let learn = |rows: &[&str], flags: &str| {
        swale(&[("m.yaml", &manifest), ("log.csv", &table(rows))], &format!("{LEARN}{flags}"))
    };
    learn(&rows[..200], "").says(2, &["too short", "needs 300"]);
    let learned = learn(&rows, "");
    learned.says(0, &["kind: ErrorModel", "with 10 readings", "95% bounds cover"]);
    assert!(learned.out == learn(&rows, "").out && learned.out != learn(&rows, " --seed 2").out);

    let whole = format!("{manifest}---\n{}", learned.out);
    let widths = [0.0, 0.3, 0.6].map(|loss| {
        let results = results(&whole, &table(rows.iter().filter(|_| random.f64() >= loss)));
        results.iter().map(width).sum::<f64>() / results.len() as f64
    });
    assert!(widths[0] < widths[1] && widths[1] < widths[2], "{widths:?}");
    swale(&[("m.yaml", &whole.replace("size: 10s", "size: 20s"))], "plan .")
        .says(2, &["was learned for w_mean_t_10_10_1"]);
    swale(&[("m.yaml", &manifest)], "plan .").says(2, &["there is no ErrorModel/a0"]);
}

/// Prints the table of docs/how-it-works/error-bounds.md.
#[test]
#[ignore = "needs ../shared/data: tests/run unit"]
fn learned_on_the_first_half_of_real_data_bounds_cover_the_second_as_they_say() {
    let series = [
        ("series/greenhouse-air", "50m"),
        ("series/greenhouse-co2", "50m"),
        ("series/machine", "50m"),
        ("series/soil-air", "150m"),
        ("series/heartbeat", "10s"),
        // The method was not tuned on these two.
        ("nab/ambient_temperature_system_failure", "10h"),
        ("nab-half/realKnownCause/nyc_taxi", "5h"),
    ];
    let trial = |(name, size)| {
        let csv = real_data(&format!("{name}.csv"));
        let (rows, manifest): (Vec<_>, _) = (csv.lines().skip(1).collect(), manifest(size));
        let (first, second) = rows.split_at(rows.len() / 2);
        let learned =
            swale(&[("m.yaml", &manifest), ("log.csv", &table(first))], &format!("{LEARN} --loss 0.5"));
        let plain = resource(
            "WindowedStatistic/a",
            &format!("{{quantity: t, statistic: Mean, window: {{size: {size}, sliding: true}}}}"),
        );
        let truth: HashMap<_, _> = results(&format!("{SITE}{plain}"), &table(second))
            .iter()
            .map(|one| (one["timestamp"].as_i64(), one["value"].as_f64().unwrap()))
            .collect();
        let mut random = fastrand::Rng::with_seed(7);
        // Neighbouring windows share their losses, so one draw of them would be a point out either way.
        let draw = |_| {
            results(
                &format!("{manifest}---\n{}", learned.out),
                &table(second.iter().filter(|_| random.bool())),
            )
        };
        let tried: Vec<_> = (0..3).flat_map(draw).collect();
        let error =
            |result: &Value| (result["value"].as_f64().unwrap() - truth[&result["timestamp"].as_i64()]).abs();
        let at =
            |confidence: f64| tried.iter().filter(move |result| result["bounds"]["confidence"] == confidence);
        let count = at(0.95).count();
        let coverage = CONFIDENCES.map(|level| {
            100.0 * at(level).filter(|one| error(one) <= width(one)).count() as f64 / count as f64
        });
        let mut errors: Vec<_> = at(0.95).map(error).collect();
        errors.sort_by(f64::total_cmp);
        let ratio = at(0.95).map(width).sum::<f64>() / count as f64 / errors[count * 95 / 100];
        println!("| {name} | {:.1} | {:.1} | {:.1} | {ratio:.2} |", coverage[0], coverage[1], coverage[2]);
        ((0..3).map(|nth| (coverage[nth] - 100.0 * CONFIDENCES[nth]).abs()).fold(0.0, f64::max), ratio)
    };
    let trials = std::thread::scope(|scope| {
        series.map(|one| scope.spawn(move || trial(one))).map(|thread| thread.join().unwrap())
    });
    assert!(trials[..5].iter().all(|(miss, _)| *miss <= 1.5), "{trials:?}");
    assert!(trials.iter().all(|(miss, ratio)| *miss <= 3.0 && *ratio < 1.0), "{trials:?}");
}
