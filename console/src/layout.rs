//! Where each resource stands in the drawing of the pipeline, and how each line gets round the other boxes.
//!
//! A resource stands one column after the last of those that it reads. A line that skips columns runs through them in a
//! *lane*, which all such lines of its source share. Each box and each piece of a lane hangs from one place in the column
//! before it, so together they form trees, and each branch gets a band of the drawing to itself. No step compares
//! resources with each other, so the cost grows only with the size of the drawing.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

// Sizes are in CSS pixels. A box has a line of text each for its kind and its state, and as many as its name needs.
const WIDTH: f64 = 208.0;
const HEIGHT_WITHOUT_NAME: f64 = 48.0;
const LINE_HEIGHT: f64 = 18.0;
const LETTERS_A_LINE: usize = 21;
const BETWEEN_COLUMNS: f64 = 40.0;
const BETWEEN_ROWS: f64 = 12.0;

/// Each resource's ID, and those that it reads.
pub(crate) type Links = Vec<(String, BTreeSet<String>)>;

/// A drawing of the pipeline, in pixels.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Layout {
    boxes: Vec<ResourceBox>,
    lines: Vec<Connector>,
}

/// A resource's box, by its top left corner.
#[derive(Serialize, JsonSchema)]
struct ResourceBox {
    id: String,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

/// The line from a resource to one that reads it.
#[derive(Serialize, JsonSchema)]
struct Connector {
    from: String,
    to: String,
    /// The x and the y of each corner.
    points: Vec<[f64; 2]>,
}

/// The room for a box, or for one column's piece of a lane, which has no height.
#[derive(Default)]
struct Place {
    column: usize,
    height: f64,
    /// The place that it hangs from, which is earlier in the list.
    parent: Option<usize>,
    top: f64,
}

impl Place {
    fn left(&self) -> f64 {
        self.column as f64 * (WIDTH + BETWEEN_COLUMNS)
    }

    /// Where a line comes in, and where it leaves.
    fn ends(&self) -> [[f64; 2]; 2] {
        let middle = self.top + self.height / 2.0;
        [[self.left(), middle], [self.left() + WIDTH, middle]]
    }
}

pub(crate) fn lay_out(links: &Links) -> Layout {
    let sources = sources_by_index(links);
    let mut places: Vec<Place> = Vec::new();
    // By resource: the place of its box, and then those of its lane, column by column.
    let mut tracks: Vec<Vec<usize>> = vec![Vec::new(); links.len()];
    let order = sources_first(&sources);
    for &resource in &order {
        let column_of = |source: &&usize| places[tracks[**source][0]].column;
        let last_source = sources[resource].iter().max_by_key(column_of);
        let column = last_source.map_or(0, |source| column_of(&source) + 1);
        let parent = last_source.map(|source| tracks[*source][0]);
        let name = links[resource].0.split_once('/').map_or("", |(_, name)| name);
        let height = HEIGHT_WITHOUT_NAME + LINE_HEIGHT * name.len().div_ceil(LETTERS_A_LINE).max(1) as f64;
        tracks[resource].push(places.len());
        places.push(Place { column, height, parent, top: 0.0 });
        for &source in &sources[resource] {
            lengthen_lane(&mut tracks[source], column - 1, &mut places);
        }
    }
    stack(&mut places);

    let mut layout = Layout { boxes: Vec::new(), lines: Vec::new() };
    for resource in order {
        let (id, place) = (&links[resource].0, &places[tracks[resource][0]]);
        let (x, y) = (place.left(), place.top);
        layout.boxes.push(ResourceBox { id: id.clone(), x, y, width: WIDTH, height: place.height });
        for &source in &sources[resource] {
            let passed = tracks[source]
                .iter()
                .map(|index| &places[*index])
                .take_while(|one| one.column < place.column);
            let points = passed.flat_map(Place::ends).skip(1).chain([place.ends()[0]]).collect();
            layout.lines.push(Connector { from: links[source].0.clone(), to: id.clone(), points });
        }
    }
    layout
}

fn sources_by_index(links: &Links) -> Vec<Vec<usize>> {
    let indexes: HashMap<_, _> = links.iter().enumerate().map(|(index, (id, _))| (id, index)).collect();
    links.iter().map(|(_, reads)| reads.iter().filter_map(|id| indexes.get(id).copied()).collect()).collect()
}

/// The resources, each after those that it reads. The plan lets none read in a circle.
fn sources_first(sources: &[Vec<usize>]) -> Vec<usize> {
    let mut readers = vec![Vec::new(); sources.len()];
    for (reader, own) in sources.iter().enumerate() {
        own.iter().for_each(|source| readers[*source].push(reader));
    }
    let mut awaited = Vec::from_iter(sources.iter().map(Vec::len));
    let mut ready = VecDeque::from_iter((0..sources.len()).filter(|resource| awaited[*resource] == 0));
    let mut order = Vec::new();
    while let Some(resource) = ready.pop_front() {
        order.push(resource);
        for &reader in &readers[resource] {
            awaited[reader] -= 1;
            if awaited[reader] == 0 {
                ready.push_back(reader);
            }
        }
    }
    order
}

fn lengthen_lane(track: &mut Vec<usize>, last_column: usize, places: &mut Vec<Place>) {
    while let Some(&end) = track.last().filter(|end| places[**end].column < last_column) {
        track.push(places.len());
        places.push(Place { column: places[end].column + 1, parent: Some(end), ..Place::default() });
    }
}

/// Puts each place at the top of a band that is tall enough for all that hangs from it.
fn stack(places: &mut [Place]) {
    let mut bands = vec![0.0_f64; places.len()];
    for (index, place) in places.iter().enumerate().rev() {
        bands[index] = bands[index].max(place.height + BETWEEN_ROWS);
        if let Some(parent) = place.parent {
            bands[parent] += bands[index];
        }
    }
    // Where the next band begins: within that of each place, and last within the whole drawing.
    let whole = places.len();
    let mut free = vec![0.0; whole + 1];
    for (index, place) in places.iter_mut().enumerate() {
        let parent = place.parent.unwrap_or(whole);
        place.top = free[parent];
        free[index] = place.top;
        free[parent] += bands[index];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Chains of an average, a Formula that also reads the Splitter, and a rule; and a Sink of everything.
    fn site(chains: usize) -> Links {
        let link =
            |id: &str, reads: &[&str]| (id.to_owned(), reads.iter().map(|id| id.to_string()).collect());
        let mut links = vec![
            link("Splitter/a", &["Ingestion/a"]),
            link("Ingestion/a", &[]),
            link("Schedule/a", &["Gone/a"]),
        ];
        for nth in 0..chains {
            let [mean, excess] =
                ["WindowedAverage", "Formula"].map(|kind| format!("{kind}/{}{nth:04}", "a".repeat(nth % 50)));
            links.extend([
                link(&mean, &["Splitter/a"]),
                link(&excess, &[&mean, "Splitter/a", "Schedule/a"]),
                link(&format!("Threshold/{nth}"), &[&excess]),
            ]);
        }
        let all = links.iter().map(|(id, _)| id.clone()).collect();
        links.push(("Sink/all".into(), all));
        links
    }

    #[test]
    fn each_line_joins_its_boxes_within_the_picture_and_nothing_overlaps_a_box() {
        let Layout { boxes, lines } = lay_out(&site(30));
        assert_eq!((boxes.len(), lines.len()), (94, 1 + 30 * 5 + 93));
        let holds = |one: &ResourceBox, [x, y]: [f64; 2]| {
            (one.x..=one.x + one.width).contains(&x) && (one.y..=one.y + one.height).contains(&y)
        };
        let boxes_at =
            |point| Vec::from_iter(boxes.iter().filter(|one| holds(one, point)).map(|one| &one.id));
        for one in &boxes {
            assert_eq!(boxes_at([one.x, one.y]), [&one.id]);
        }
        for Connector { from, to, points } in &lines {
            assert!(points.iter().flatten().all(|coordinate| *coordinate >= 0.0));
            assert_eq!(Vec::from_iter(points.iter().flat_map(|point| boxes_at(*point))), [from, to]);
            // It bends only between columns, where there is no box.
            assert!(
                points
                    .windows(2)
                    .all(|ends| ends[0][1] == ends[1][1] || ends[1][0] - ends[0][0] == BETWEEN_COLUMNS)
            );
        }
    }

    #[test]
    fn ten_times_the_rules_make_at_most_ten_times_the_drawing() {
        let size = |chains| {
            let Layout { boxes, lines } = lay_out(&site(chains));
            let height = boxes.iter().map(|one| one.y + one.height).fold(0.0, f64::max);
            (height, lines.iter().map(|line| line.points.len()).sum::<usize>())
        };
        let (small, large) = (size(500), size(5_000));
        assert!(large.0 <= 10.01 * small.0 && large.1 <= 10 * small.1, "{small:?}, {large:?}");
    }
}
