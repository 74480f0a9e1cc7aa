//! What is expected of a series: its season by STL, on a median in place of its trend (Hochenbaum, Vallis and
//! Kejariwal, 2017). A trend would bend towards a long anomaly, and make the ordinary readings beside it look odd.

use super::esd::{median, robust};

/// In robust standard deviations from what is usual at a place in the period.
const WILD: f64 = 50.0;

/// The level at each interval, and the series as STL is to have it.
///
/// `grid` has a value for each interval but its gaps, and one at each end. A long series has a median for each `piece`
/// of intervals (Vallis, Hochenbaum and Kejariwal, 2014).
pub(super) fn prepare(grid: &[Option<f64>], period: usize, piece: usize) -> Option<(Vec<f64>, Vec<f64>)> {
    // From the end, so that the newest readings are in a whole piece, and the first takes what is left over.
    let pieces = (grid.len() / piece).max(1);
    let (first, rest) = grid.split_at(grid.len() - (pieces - 1) * piece);
    let whole = middle(grid.iter())?;
    let levels = [first].into_iter().chain(rest.chunks(piece)).flat_map(|piece| {
        vec![(pieces > 1).then(|| middle(piece.iter())).flatten().unwrap_or(whole); piece.len()]
    });

    // STL takes no gaps, so each is filled with what is usual at that place in the period.
    let usual: Vec<_> =
        (0..period).map(|phase| middle(grid.iter().skip(phase).step_by(period)).unwrap_or(whole)).collect();
    // So is each wild value. STL would weigh it down only after a first pass that it has bent, and with it its neighbours.
    let placed = || grid.iter().zip(usual.iter().cycle());
    let mut deviations: Vec<_> = placed().filter_map(|(value, usual)| Some((*value)? - usual)).collect();
    deviations.sort_unstable_by(f64::total_cmp);
    let wild = WILD * robust(&deviations).1;
    let filled = placed()
        .map(|(value, usual)| value.filter(|value| (value - usual).abs() <= wild).unwrap_or(*usual) - whole);
    Some((levels.collect(), filled.collect()))
}

/// For each place in the period. None if `filled` is shorter than two periods.
pub(super) fn by_stl(filled: &[f64], period: usize) -> Option<Vec<f64>> {
    // A seasonal smoother far longer than the series keeps the season the same from period to period.
    let fit = stlrs::params().robust(true).seasonal_length(10 * filled.len() + 1).fit(filled, period).ok()?;
    let at_phase = |phase| fit.seasonal().iter().skip(phase).step_by(period);
    Some((0..period).map(|phase| at_phase(phase).sum::<f64>() / at_phase(phase).count() as f64).collect())
}

fn middle<'a>(values: impl Iterator<Item = &'a Option<f64>>) -> Option<f64> {
    let mut values: Vec<_> = values.flatten().copied().collect();
    values.sort_unstable_by(f64::total_cmp);
    (!values.is_empty()).then(|| median(&values))
}
