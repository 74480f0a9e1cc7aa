//! Where each resource stands in the drawing of the pipeline, and how each line gets round the other boxes.

use std::collections::BTreeSet;

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use schemars::JsonSchema;
use serde::Serialize;

// Sizes are in CSS pixels. A box has a line of text each for its kind and its state, and as many as its name needs.
const WIDTH: f64 = 208.0;
const HEIGHT_WITHOUT_NAME: f64 = 48.0;
const LINE_HEIGHT: f64 = 18.0;
const LETTERS_A_LINE: usize = 21;
const BETWEEN_COLUMNS: f64 = 40.0;

/// Each resource's ID, and those that it reads.
pub(crate) type Links = Vec<(String, BTreeSet<String>)>;

type Drawing = Graph<NodeLabel, EdgeLabel>;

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

pub(crate) fn lay_out(links: &Links) -> Layout {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for (id, _) in links {
        let lines = id.split_once('/').map_or(1, |(_, name)| name.len().div_ceil(LETTERS_A_LINE));
        let height = HEIGHT_WITHOUT_NAME + LINE_HEIGHT * lines as f64;
        let label = NodeLabel { width: WIDTH, height, ..NodeLabel::default() };
        graph.set_node(id.clone(), Some(label));
    }
    let edges = links.iter().flat_map(|(id, reads)| reads.iter().map(move |from| (from, id)));
    let edges: Vec<_> = edges.filter(|(from, _)| graph.node(from).is_some()).collect();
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
    Layout {
        boxes: links.iter().filter_map(|(id, _)| resource_box(&graph, id)).collect(),
        lines: edges.iter().filter_map(|(from, to)| connector(&graph, from, to)).collect(),
    }
}

fn centre(graph: &Drawing, id: &str) -> (f64, f64) {
    graph.node(id).and_then(|node| node.x.zip(node.y)).unwrap_or_default()
}

fn resource_box(graph: &Drawing, id: &str) -> Option<ResourceBox> {
    let (x, y) = centre(graph, id);
    let height = graph.node(id)?.height;
    Some(ResourceBox { id: id.into(), x: x - WIDTH / 2.0, y: y - height / 2.0, width: WIDTH, height })
}

/// A line runs level through each column, at the height that the layout has kept free, and bends only between columns.
fn connector(graph: &Drawing, from: &str, to: &str) -> Option<Connector> {
    let (start_x, start_y) = centre(graph, from);
    let (end_x, end_y) = centre(graph, to);
    let mut points = vec![[start_x + WIDTH / 2.0, start_y]];
    for point in &graph.edge(from, to, None)?.points {
        let is_in_column = ((point.x - start_x) % (WIDTH + BETWEEN_COLUMNS)).abs() < 1.0;
        if is_in_column {
            points.push([point.x - WIDTH / 2.0, point.y]);
            points.push([point.x + WIDTH / 2.0, point.y]);
        }
    }
    points.push([end_x - WIDTH / 2.0, end_y]);
    Some(Connector { from: from.into(), to: to.into(), points })
}
