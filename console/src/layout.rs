//! Where each resource stands in the drawing of the pipeline, and how each line gets round the other boxes.

use std::collections::BTreeSet;

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use serde_json::{Value, json};

/// In CSS pixels. A box has a line each for its kind and its state, and as many as its name needs.
const WIDTH: f64 = 208.0;
const HEIGHT_WITHOUT_NAME: f64 = 48.0;
const LINE_HEIGHT: f64 = 18.0;
const LETTERS_A_LINE: usize = 21;
const BETWEEN_COLUMNS: f64 = 40.0;

/// Each resource's ID, and those that it reads.
pub(crate) type Links = Vec<(String, BTreeSet<String>)>;

pub(crate) fn lay_out(links: &Links) -> Value {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for (id, _) in links {
        let lines = id.split_once('/').map_or(1, |(_, name)| name.len().div_ceil(LETTERS_A_LINE));
        let mut label = NodeLabel::default();
        (label.width, label.height) = (WIDTH, HEIGHT_WITHOUT_NAME + LINE_HEIGHT * lines as f64);
        graph.set_node(id.clone(), Some(label));
    }
    let edges = links.iter().flat_map(|(id, reads)| reads.iter().map(move |from| (from, id)));
    let edges = Vec::from_iter(edges.filter(|(from, _)| graph.node(from).is_some()));
    for (from, to) in &edges {
        graph.set_edge(from.as_str(), to.as_str(), Some(EdgeLabel::default()), None);
    }
    let options = LayoutOptions {
        rankdir: RankDir::LR,
        nodesep: 12.0,
        edgesep: 10.0,
        ranksep: BETWEEN_COLUMNS,
        ..LayoutOptions::default()
    };
    if !links.is_empty() {
        dagre::layout(&mut graph, Some(options));
    }
    let centre = |id: &str| graph.node(id).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
    let place = |(id, _): &(String, _)| {
        let ((x, y), height) = (centre(id), graph.node(id)?.height);
        Some(json!({"id": id, "x": x - WIDTH / 2.0, "y": y - height / 2.0, "width": WIDTH, "height": height}))
    };
    // A line runs level through each column, at the height that the layout has kept free, and bends only between columns.
    let route = |(from, to): &(&String, &String)| {
        let (start, end) = (centre(from), centre(to));
        let is_in_column = |x: f64| ((x - start.0) % (WIDTH + BETWEEN_COLUMNS)).abs() < 1.0;
        let passed = graph.edge(from, to, None)?.points.iter().filter(|point| is_in_column(point.x));
        let passed = passed.flat_map(|point| [-WIDTH, WIDTH].map(|side| (point.x + side / 2.0, point.y)));
        let points = [(start.0 + WIDTH / 2.0, start.1)]
            .into_iter()
            .chain(passed)
            .chain([(end.0 - WIDTH / 2.0, end.1)]);
        Some(json!({"from": from, "to": to, "points": Vec::from_iter(points)}))
    };
    json!({"boxes": Value::from_iter(links.iter().filter_map(place)), "lines": Value::from_iter(edges.iter().filter_map(route))})
}
