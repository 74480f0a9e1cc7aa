//! A quick look at whether a run could find anything, since most runs don't, and STL takes nearly all of their time.
//!
//! It goes through STL's own rounds on a coarser trend, and allows for the difference. It never raises an alert itself.

use super::esd::{MEDIAN_TO_SIGMA, Test, median};

/// STL's first pass, and its robust ones.
const ROUNDS: usize = 16;
/// The trend is fitted to sums of so many bins to a period, and looks three quarters of a period to each side.
const BINS: usize = 12;
/// A reading's distance from the estimate counts so many times over.
const ALLOWANCE: f64 = 1.1;

/// `filled` is what STL would be given. `residuals` are each reading's place in the period, and what is left of it
/// without its level. Those from `first_new` on are to be judged.
pub(super) fn could_alert(
    (filled, period): (&[f64], usize),
    (residuals, first_new): (&[(usize, f64)], usize),
    test: &Test,
    minimum_deviation: f64,
) -> bool {
    // A test that may remove more than a quarter can end far from where it began.
    let estimate = (4 * test.most <= residuals.len()).then(|| estimate_season(filled, period));
    let Some((season, doubt)) = estimate.flatten() else { return true };
    let residual = |(place, value): &(usize, f64)| value - season[*place];
    let mut sorted: Vec<_> = residuals.iter().map(residual).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    // Whatever the test removes, its centre stays between these, and its spread reaches over half of what it keeps.
    let kept = sorted.len() - test.most;
    let centres = [median(&sorted[..kept]), median(&sorted[test.most..])];
    let half = sorted
        .windows(kept.div_ceil(2))
        .map(|half| half[half.len() - 1] - half[0])
        .fold(f64::INFINITY, f64::min);
    let limit = (test.critical(kept) * MEDIAN_TO_SIGMA * half / 2.0).max(minimum_deviation);
    residuals[first_new..].iter().any(|reading| {
        let distance = centres.iter().map(|centre| (residual(reading) - centre).abs()).fold(0.0, f64::max);
        let reach = ALLOWANCE * distance + doubt[reading.0];
        reach >= limit || (reach + residual(reading)).is_nan()
    })
}

/// For each place in the period: the season, and how far STL's may be from it. None where that can't be told.
fn estimate_season(series: &[f64], period: usize) -> Option<(Vec<f64>, Vec<f64>)> {
    let count = series.len();
    if count < 6 * period || period < 2 * BINS {
        return None;
    }
    let (mut trend, mut weights, mut errors) = (vec![0.0; count], vec![1.0; count], vec![0.0; count]);
    let (mut season, mut unweighted, mut doubt) = (vec![0.0; period], None, Vec::new());
    for round in 0..ROUNDS {
        let (next, totals) = mean_at_each_place(series, &trend, &weights, period);
        let changes = Vec::from_iter(next.iter().zip(&season).map(|(next, last)| (next - last).abs()));
        season = next;
        let unweighted = unweighted.get_or_insert_with(|| season.clone());
        for (errors, values) in errors.chunks_mut(period).zip(series.chunks(period)) {
            errors
                .iter_mut()
                .zip(values.iter().zip(&season))
                .for_each(|(error, (value, season))| *error = value - season);
        }
        smooth(&errors, &weights, period, &mut trend);
        errors.iter_mut().zip(&trend).for_each(|(error, trend)| *error = (*error - trend).abs());
        weights.copy_from_slice(&errors);
        let usual = *weights.select_nth_unstable_by_key(count / 2, |error| error.to_bits()).1;
        // Where most readings fit all but exactly, rounding decides STL's weights.
        (usual > 0.1 * errors.iter().sum::<f64>() / count as f64).then_some(())?;
        let of_place = |place: usize| {
            // A place where many readings are weighed down may have two seasons that fit.
            let moved = (season[place] - unweighted[place]).abs() + changes[place] * (ROUNDS - round) as f64;
            if totals[place] > 0.6 * (count / period) as f64 { 0.4 * usual + moved } else { f64::INFINITY }
        };
        doubt = (0..period).map(of_place).collect();
        if round >= 2 && changes.iter().all(|change| *change < 0.1 * usual) {
            break;
        }
        let inverse = 1.0 / (6.0 * usual);
        weights
            .iter_mut()
            .zip(&errors)
            .for_each(|(weight, error)| *weight = (1.0 - (error * inverse).powi(2)).max(0.0).powi(2));
    }
    Some((season, doubt))
}

/// The weighted means of what the trend leaves, less their own mean; and the sum of each one's weights.
fn mean_at_each_place(series: &[f64], trend: &[f64], weights: &[f64], period: usize) -> (Vec<f64>, Vec<f64>) {
    let (mut means, mut totals) = (vec![0.0; period], vec![0.0; period]);
    for ((values, trends), weights) in
        series.chunks(period).zip(trend.chunks(period)).zip(weights.chunks(period))
    {
        let readings = values.iter().zip(trends).zip(weights);
        for ((sum, total), ((value, trend), weight)) in means.iter_mut().zip(&mut totals).zip(readings) {
            (*sum, *total) = (*sum + weight * (value - trend), *total + weight);
        }
    }
    means.iter_mut().zip(&totals).for_each(|(sum, total)| *sum /= total);
    let mean = means.iter().sum::<f64>() / period as f64;
    (means.iter().map(|one| one - mean).collect(), totals)
}

/// A weighted local line through `values`, as STL's trend is.
fn smooth(values: &[f64], weights: &[f64], period: usize, trend: &mut [f64]) {
    let (width, reach, last) = (period / BINS, 0.75 * period as f64, (values.len() - 1) as f64);
    let bin = |(nth, (values, weights)): (usize, (&[f64], &[f64]))| {
        let sum = values.iter().zip(weights).map(|(value, weight)| value * weight).sum::<f64>();
        ((nth * width) as f64 + (values.len() - 1) as f64 / 2.0, weights.iter().sum::<f64>(), sum)
    };
    let bins = Vec::from_iter(values.chunks(width).zip(weights.chunks(width)).enumerate().map(bin));
    let fit = |at: f64| {
        // At an end it looks further to the other side.
        let reach = reach.max(2.0 * reach - at.min(last - at));
        let near = ((at - reach) / width as f64) as usize
            ..bins.len().min(((at + reach) / width as f64) as usize + 1);
        let ([mut total, mut x, mut xx, mut y, mut xy], inverse) = ([0.0; 5], 1.0 / reach);
        for (middle, weight, sum) in &bins[near] {
            let (offset, kernel) =
                (middle - at, (1.0 - ((middle - at) * inverse).abs().powi(3)).max(0.0).powi(3));
            (total, x, xx) = (
                total + kernel * weight,
                x + kernel * weight * offset,
                xx + kernel * weight * offset * offset,
            );
            (y, xy) = (y + kernel * sum, xy + kernel * sum * offset);
        }
        (y * xx - xy * x) / (total * xx - x * x)
    };
    let (step, mut from) = (2 * width, fit(0.0));
    for (nth, piece) in trend.chunks_mut(step).enumerate() {
        let (start, end) = ((nth * step) as f64, (((nth + 1) * step) as f64).min(last));
        let to = fit(end);
        let slope = (to - from) / (end - start).max(1.0);
        (0..).zip(piece).for_each(|(offset, value): (i32, _)| *value = from + slope * f64::from(offset));
        from = to;
    }
}

/// Of each anomaly that STL's own season gives, as if it were the newest reading.
#[test]
fn it_passes_over_no_anomaly_and_most_usual_readings() {
    use swale_crds::anomaly_detector::Direction;

    let (mut random, mut anomalies, mut passed_over) = (fastrand::Rng::with_seed(1), 0, 0);
    for trial in 0..60 {
        let (period, count, tail) = (24, 240, [1, 3, 9][trial % 3]);
        let mut value = |slot: usize| {
            let noise = (random.f64() + random.f64() - 1.0).powi(tail);
            (slot as f64 * std::f64::consts::TAU / 24.0).sin()
                + noise
                + if random.u8(..50) == 0 { 4.0 * random.f64() } else { 0.0 }
        };
        let series = Vec::from_iter((0..count).map(&mut value));
        let direction = [Direction::Both, Direction::Up, Direction::Down][trial / 3 % 3];
        let test = Test { most: count / 5, alpha: 0.05, direction, measure: super::esd::robust, noise: 1e-9 };
        let season = super::season::by_stl(&series, period).unwrap();
        let could_be = |slot: usize| {
            let residuals = Vec::from_iter(
                (1..=count).map(|after| (slot + after) % count).map(|slot| (slot % period, series[slot])),
            );
            could_alert((&series, period), (&residuals, count - 1), &test, 0.0)
        };
        for outlier in test.outliers(&Vec::from_iter(
            series.iter().zip(season.iter().cycle()).map(|(value, usual)| value - usual),
        )) {
            assert!(could_be(outlier.place), "trial {trial}");
            anomalies += 1;
        }
        passed_over += usize::from(tail == 1 && !could_be(count - 1));
    }
    assert!(anomalies > 500 && passed_over >= 15, "{anomalies} {passed_over}");
}
