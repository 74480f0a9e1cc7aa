//! Of several times in a row, which is that of which reading.

use std::ops::Range;

use super::find::Finder;
use super::source::Source;
use crate::Refusal;
use crate::file::layout::{names_a_time, plain};
use crate::file::rows::Row;
use crate::number::Number;
use crate::time::{DateOrder, HOUR_MILLIS, Zone};

const QUARTER_MILLIS: i64 = HOUR_MILLIS / 4;
/// One of two columns may leave the seconds out.
const SLACK_MILLIS: i64 = 60_000;

/// A time, and the columns whose readings have it.
pub(super) struct Choice {
    pub(super) source: Source,
    pub(super) span: Range<usize>,
}

/// The times that count, and all the columns that only hold times, such as a local time beside UTC.
pub(super) fn choose(finder: &mut Finder) -> Result<(Vec<Choice>, Vec<usize>), Refusal> {
    let sources = finder.sources();
    let (chosen, sources) = match (&finder.options.time_column, sources) {
        (Some(wanted), sources) => {
            let sources = sources.unwrap_or_default();
            (finder.asked(wanted, &sources)?, sources)
        }
        (None, sources) => {
            let sources = sources?;
            if let Some(spans) = own_spans(finder, &sources) {
                let columns = sources.iter().flat_map(Source::columns).collect();
                let choices = sources.into_iter().zip(spans).map(|(source, span)| Choice { source, span });
                return Ok((choices.collect(), columns));
            }
            let chosen = if sources.is_empty() { finder.unreadable()? } else { best(finder, &sources)? };
            finder.check_is_complete(&chosen)?;
            (chosen, sources)
        }
    };
    let has_same_name = |source: &Source| {
        finder.names[source.coarsest().0].eq_ignore_ascii_case(&finder.names[chosen.coarsest().0])
    };
    let copies =
        sources.iter().filter(|other| has_same_name(other) || shift(finder, &chosen, other).is_some());
    let columns = copies.chain([&chosen]).flat_map(Source::columns).collect();
    Ok((vec![Choice { source: chosen, span: 0..usize::MAX }], columns))
}

/// Where each time stands beside readings of its own, as in `time 1, t1, time 2, t2`: the columns of each.
fn own_spans(finder: &Finder, sources: &[Source]) -> Option<Vec<Range<usize>>> {
    let (first, last) = (sources.first()?, sources.get(1).and(sources.last())?);
    let has_readings = |at: &usize| {
        let is_time = sources.iter().any(|source| source.has(*at));
        let cells = finder.cells(*at);
        // A channel that was not connected has a name and nothing else.
        let is_text = |cell: &&str| Number::with_unit(cell).0 == Number::Text;
        !is_time && !finder.names[*at].is_empty() && (cells.is_empty() || !cells.iter().all(is_text))
    };
    let times_come_first = (last.rightmost()..finder.names.len()).any(|at| has_readings(&at));
    let ends = sources.iter().map(Source::rightmost);
    let borders: Vec<_> =
        if times_come_first { ends.skip(1).collect() } else { ends.take(sources.len() - 1).collect() };
    let starts = [0].into_iter().chain(borders.iter().copied());
    let spans: Vec<_> =
        starts.zip(borders.iter().copied().chain([usize::MAX])).map(|(start, end)| start..end).collect();

    // The time of a day's maximum is no twin, so the names must show that the columns belong together.
    let words = |at: usize| {
        let words = finder.names[at].split(|sign: char| !sign.is_alphabetic()).map(plain);
        words.filter(|word| word.len() > 1).collect::<Vec<_>>()
    };
    let readings = |span: &Range<usize>| (span.start..span.end.min(finder.names.len())).filter(has_readings);
    let first_reading = words(readings(&spans[0]).next_back()?);
    let belongs = |(source, span): (&Source, &Range<usize>)| {
        let own = words(source.rightmost());
        let is_named_alike = own == words(first.rightmost());
        let is_named_after = |word: &String| !names_a_time(word) && own.concat().contains(word);
        readings(span).map(words).any(|reading| {
            is_named_alike
                || reading.iter().any(is_named_after)
                || !reading.is_empty() && reading == first_reading
        })
    };
    sources.iter().zip(&spans).skip(1).all(belongs).then_some(spans)
}

/// One time for the whole row: that which is plainly named so, unless another is the same moment in a known zone.
fn best(finder: &Finder, sources: &[Source]) -> Result<Source, Refusal> {
    let is_named =
        |source: &Source, wanted: &str| source.columns().any(|at| plain(&finder.names[at]) == wanted);
    let mut readable: Vec<_> = sources.iter().filter(|source| finder.reads_a_row(source)).collect();
    if readable.is_empty() {
        readable = sources.iter().collect();
    }
    let exact = ["timestamp", "time", "datetime"]
        .into_iter()
        .find_map(|wanted| readable.iter().copied().find(|source| is_named(source, wanted)));
    let likeliest = exact.unwrap_or(readable[0]);
    let has_zone =
        |source: &Source| matches!(finder.stated_zone(source), Ok(Some(_))) || finder.has_instants(source);
    let mut twins = readable.iter().copied().filter(|other| shift(finder, likeliest, other).is_some());
    let chosen =
        if has_zone(likeliest) { likeliest } else { twins.find(|twin| has_zone(twin)).unwrap_or(likeliest) };
    let agrees = |other: &&Source| match shift(finder, chosen, other) {
        Some(0) => true,
        Some(_) => has_zone(chosen) && !has_zone(other),
        None => false,
    };
    if exact.is_some() || readable.len() == 1 || readable.iter().all(agrees) {
        return Ok(chosen.clone());
    }
    let names: Vec<_> = readable.iter().map(|source| format!("`{}`", source.name(&finder.names))).collect();
    Err(Refusal::new(format!("{} are all times; choose with --time-column", names.join(", "))))
}

/// By how many quarters of an hour two times differ at most, if in each row that is what zones may differ by.
fn shift(finder: &Finder, one: &Source, other: &Source) -> Option<i64> {
    let zones =
        [one, other].map(|source| finder.stated_zone(source).ok().flatten().unwrap_or(Zone::UTC.clone()));
    DateOrder::ALL.into_iter().find_map(|order| {
        let difference = |row: &Row| {
            Some(one.stamp(row, order)?.in_zone(&zones[0])? - other.stamp(row, order)?.in_zone(&zones[1])?)
        };
        let mut shifts = Vec::new();
        for difference in finder.layout.sample.iter().filter_map(difference) {
            let quarters = (difference as f64 / QUARTER_MILLIS as f64).round() as i64;
            if (difference - quarters * QUARTER_MILLIS).abs() >= SLACK_MILLIS || quarters.abs() > 14 * 4 {
                return None;
            }
            shifts.push(quarters);
        }
        // Summer time moves a zone by an hour.
        let (least, most) = (*shifts.iter().min()?, *shifts.iter().max()?);
        [0, 4].contains(&(most - least)).then_some(least.abs().max(most.abs()))
    })
}
