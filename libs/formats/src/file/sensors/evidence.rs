//! What the rows show of a column that might name sensors. A *label* is one of that column's values, and a *series* the
//! rows that count as one sensor's so far.

use foldhash::{HashMap, HashMapExt, HashSet};

/// Sensors that are polled in turn report within so many milliseconds of each other.
const MAX_OFFSET: i64 = 120_000;

/// Chance avoids so many matches about once in 3,000 tables.
const MIN_MISSED_MATCHES: f64 = 8.0;

/// One reading.
#[derive(Clone, Copy)]
pub(super) struct Point<'a> {
    pub(super) series: usize,
    pub(super) time: i64,
    pub(super) line: usize,
    pub(super) label: usize,
    pub(super) cell: &'a str,
    pub(super) number: Option<f64>,
}

/// Counts over all the series in which the label varies.
#[derive(Default)]
pub(super) struct Evidence {
    points: usize,
    /// The different labels of each series, added up.
    labels: usize,
    /// Points that have another label than their series' commonest.
    rarer: usize,
    /// From one point to the next in time: all steps, and those on which the label changes.
    steps: usize,
    changes: usize,
    /// Points with the label of the point one round before, where a round has each label once.
    in_turn: usize,
    changes_in_file: usize,
    /// How far the reading moves where the label changes, and from one point to the next of the same label.
    across: Mean,
    within: Mean,
    exact: Moments,
    near: Moments,
    /// Two lines whose readings differ and that have different labels, at one moment if there are such.
    pub(super) example: Option<[usize; 2]>,
}

/// Counts over the moments at which a series has different readings.
#[derive(Default)]
struct Moments {
    all: usize,
    /// Those with several labels, and equally many points of each.
    even: usize,
    /// Those of them that have most of the series' labels.
    full: usize,
    /// How often two points of a moment would have the same label, if labels fell by chance.
    by_chance: f64,
    /// Points that have one of the rarer labels.
    rarer: usize,
    example: Option<[usize; 2]>,
}

#[derive(Default)]
struct Mean {
    sum: f64,
    count: f64,
}

impl Evidence {
    /// `points` are in order of series, then time.
    pub(super) fn of(points: &[Point<'_>]) -> Self {
        let mut evidence = Self::default();
        for series in points.chunk_by(|one, next| one.series == next.series) {
            evidence.add(series);
        }
        evidence.example = evidence.exact.example.or(evidence.example);
        evidence
    }

    fn add(&mut self, series: &[Point<'_>]) {
        let counts = count_labels(series);
        let commonest = counts.iter().max_by_key(|(label, count)| (**count, **label));
        let Some((&commonest, &count)) = commonest.filter(|_| counts.len() > 1) else { return };
        self.points += series.len();
        self.labels += counts.len();
        self.rarer += series.len() - count;
        self.steps += series.len() - 1;
        self.in_turn +=
            series.iter().zip(&series[counts.len()..]).filter(|(one, next)| one.label == next.label).count();
        for pair in series.windows(2).filter(|pair| pair[0].label != pair[1].label) {
            self.changes += 1;
            self.across.add(&pair[0], &pair[1]);
            self.example.get_or_insert([pair[0].line, pair[1].line]);
        }
        let mut in_file: Vec<_> = series.iter().map(|point| (point.line, point.label)).collect();
        in_file.sort_unstable();
        self.changes_in_file += in_file.windows(2).filter(|pair| pair[0].1 != pair[1].1).count();

        let (mut latest, mut periods) = (HashMap::new(), Vec::new());
        for point in series {
            if let Some(before) = latest.insert(point.label, point) {
                self.within.add(before, point);
                periods.push(point.time - before.time);
            }
        }
        periods.sort_unstable();
        let offset = periods.get(periods.len() / 2).map_or(0, |period| MAX_OFFSET.min(period / 3));
        for (moments, reach) in [(&mut self.exact, 0), (&mut self.near, offset)] {
            for moment in series.chunk_by(|one, next| next.time - one.time <= reach) {
                moments.add(moment, counts.len(), commonest);
            }
        }
    }

    pub(super) fn varies(&self) -> bool {
        self.labels > 0
    }

    /// A row's number doesn't.
    pub(super) fn recurs(&self) -> bool {
        self.varies() && 3 * self.points >= 4 * self.labels
    }

    pub(super) fn shares_a_moment(&self) -> bool {
        self.exact.example.is_some()
    }

    /// Whether the labels explain the moments that have several readings, though most moments have one.
    pub(super) fn shares_some_moments(&self) -> bool {
        let explains_all = self.exact.even > 0 && self.exact.even == self.exact.all;
        let is_no_chance = self.exact.even > 2 || self.changes_in_file < self.labels;
        let explains_leaps = self.shares_a_moment() && self.is_interleaved() && self.is_steady();
        self.recurs() && explains_all && is_no_chance || explains_leaps
    }

    /// Whether the labels go on side by side, rather than one after the other.
    pub(super) fn is_interleaved(&self) -> bool {
        self.recurs() && self.changes >= self.labels && 2 * self.changes >= self.rarer
    }

    /// Whether the labels come round in a fixed order.
    pub(super) fn takes_turns(&self) -> bool {
        self.points >= 2 * self.labels && self.varies() && 5 * self.in_turn >= 4 * (self.points - self.labels)
    }

    /// Whether the readings leap back and forth with the label.
    pub(super) fn leaps(&self) -> bool {
        let is_mixed =
            self.takes_turns() || self.points >= 6 * self.labels && 5 * self.changes >= 2 * self.steps;
        is_mixed && self.is_steady()
    }

    /// Whether the readings of one label are much closer than those of different ones.
    pub(super) fn is_steady(&self) -> bool {
        self.across.value() > 5.0 * self.within.value()
    }

    /// Whether the file has the labels one after the other, though their times are side by side.
    pub(super) fn is_in_blocks(&self) -> bool {
        self.is_interleaved()
            && self.changes_in_file < self.labels
            && self.changes >= 3 * self.changes_in_file
    }

    /// Whether the labels share out the rows of the moments that have several. Numbers do that by chance, so with
    /// `is_strict` the same ones must come each time, or the moments must be many.
    pub(super) fn is_a_grid(&self, is_strict: bool) -> bool {
        let holds = |moments: &Moments, fewest: usize| {
            let is_regular = moments.full >= fewest && 5 * moments.full >= 4 * moments.all;
            let is_flawless = moments.even >= fewest && moments.even == moments.all;
            (is_regular || is_flawless && (!is_strict || moments.by_chance > MIN_MISSED_MATCHES))
                && 2 * moments.rarer >= self.rarer
        };
        let fewest = 1 + usize::from(is_strict);
        let is_one_moment = self.exact.all == 1 && self.points == self.labels;
        (self.recurs() || is_one_moment) && holds(&self.exact, fewest)
            || self.recurs() && holds(&self.near, fewest + 1)
    }
}

impl Moments {
    fn add(&mut self, moment: &[Point<'_>], labels: usize, commonest: usize) {
        let first = &moment[0];
        if moment.iter().all(|point| point.cell == first.cell) {
            return;
        }
        self.all += 1;
        self.by_chance += (moment.len() * (moment.len() - 1)) as f64 / (2 * labels) as f64;
        let Some(other) = moment.iter().find(|point| point.label != first.label) else { return };
        self.example.get_or_insert([first.line, other.line]);
        self.rarer += moment.iter().filter(|point| point.label != commonest).count();
        let counts = count_labels(moment);
        if counts.values().collect::<HashSet<_>>().len() == 1 {
            self.even += 1;
            self.full += usize::from(10 * counts.len() >= 7 * labels);
        }
    }
}

impl Mean {
    fn add(&mut self, one: &Point<'_>, next: &Point<'_>) {
        if let (Some(one), Some(next)) = (one.number, next.number) {
            self.sum += (next - one).abs();
            self.count += 1.0;
        }
    }

    fn value(&self) -> f64 {
        self.sum / self.count.max(1.0)
    }
}

fn count_labels(points: &[Point<'_>]) -> HashMap<usize, usize> {
    let mut counts = HashMap::new();
    for point in points {
        *counts.entry(point.label).or_default() += 1;
    }
    counts
}
