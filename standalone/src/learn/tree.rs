//! A regression tree whose leaves keep quantiles, taken from samples that had no say in the splits.

use swale_crds::error_model::{CONFIDENCES, Feature, Features, Node};

/// In each leaf, of both sorts: enough for a 99th percentile.
pub(super) const MIN_SAMPLES: usize = 100;
/// A leaf has at least this share of the samples, which bounds the size of the tree.
const MAX_LEAVES: usize = 40;

#[derive(Clone)]
pub(super) struct Sample {
    pub(super) features: Features,
    /// As a multiple of the scale among its features.
    pub(super) error: f64,
}

pub(super) fn fit(fitting: Vec<Sample>, calibrating: Vec<Sample>, features: [Feature; 3]) -> Vec<Node> {
    let (mut nodes, least) = (Vec::new(), MIN_SAMPLES.max(fitting.len() / MAX_LEAVES));
    grow(fitting, calibrating, (features, least), &mut nodes);
    nodes
}

fn grow(
    mut fitting: Vec<Sample>,
    calibrating: Vec<Sample>,
    (features, least): ([Feature; 3], usize),
    nodes: &mut Vec<Node>,
) {
    let splits =
        features.into_iter().filter_map(|feature| best_split(&mut fitting, &calibrating, feature, least));
    let Some((_, feature, limit)) = splits.max_by(|one, other| one.0.total_cmp(&other.0)) else {
        return nodes.push(leaf(&calibrating));
    };
    let [fitting, calibrating] = [fitting, calibrating].map(|samples| {
        samples.into_iter().partition::<Vec<_>, _>(|sample| sample.features[feature as usize] <= limit)
    });
    let at = nodes.len();
    nodes.push(Node { feature: Some(feature), at_most: Some(limit), ..Node::default() });
    grow(fitting.0, calibrating.0, (features, least), nodes);
    nodes[at].otherwise = Some(nodes.len() as i32);
    grow(fitting.1, calibrating.1, (features, least), nodes);
}

/// The split that most lowers the squared deviations of the errors' roots: of the errors themselves, a few huge ones
/// would decide every split.
fn best_split(
    fitting: &mut [Sample],
    calibrating: &[Sample],
    feature: Feature,
    least: usize,
) -> Option<(f64, Feature, f64)> {
    let of = |sample: &Sample| sample.features[feature as usize];
    fitting.sort_by(|one, other| of(one).total_cmp(&of(other)));
    let mut others: Vec<_> = calibrating.iter().map(of).collect();
    others.sort_by(f64::total_cmp);
    let (total, count, mut sum) =
        (fitting.iter().map(|sample| sample.error.sqrt()).sum::<f64>(), fitting.len(), 0.0);
    let splits = (1..count).filter_map(|below| {
        sum += fitting[below - 1].error.sqrt();
        let (above, low, high) = (count - below, of(&fitting[below - 1]), of(&fitting[below]));
        // Values that differ only by rounding must not be parted, since another machine may round otherwise.
        let limit = (below.min(above) >= least && high - low > 1e-9 * high).then(|| low.midpoint(high))?;
        let others_below = others.partition_point(|other| *other <= limit);
        let gain = (sum / below as f64 - (total - sum) / above as f64).powi(2) * below as f64 * above as f64;
        (others_below.min(others.len() - others_below) >= MIN_SAMPLES && gain > 0.0)
            .then_some((gain, feature, limit))
    });
    splits.max_by(|one, other| one.0.total_cmp(&other.0))
}

/// Conformal quantiles: a further sample is no worse than each with at least its confidence.
pub(super) fn leaf(samples: &[Sample]) -> Node {
    let mut errors: Vec<_> = samples.iter().map(|sample| sample.error).collect();
    errors.sort_by(f64::total_cmp);
    let quantile = |confidence: f64| {
        errors[(((errors.len() + 1) as f64 * confidence).ceil() as usize).min(errors.len()) - 1]
    };
    // To five digits, and upwards, so that an error which recurs stays inside.
    let shorten = |error: f64| format!("{:.4e}", error * 1.000_1).parse().unwrap_or(error);
    Node { errors: Some(CONFIDENCES.map(quantile).map(shorten)), ..Node::default() }
}
