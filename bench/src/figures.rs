use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

/// One benchmark's figures. Each is printed as it comes, and all are kept as JSON.
pub(crate) struct Figures {
    file: PathBuf,
    all: Vec<Value>,
}

impl Figures {
    pub(crate) fn new(benchmark: &str) -> Self {
        let file = swale_tests::scratch(&format!("figures/{benchmark}")).join("figures.json");
        println!("== {benchmark}: {}", file.display());
        Self { file, all: Vec::new() }
    }

    /// Gives the median.
    pub(crate) fn add(&mut self, what: &str, unit: &str, samples: impl IntoIterator<Item = f64>) -> f64 {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort_by(f64::total_cmp);
        let (count, least, most) = (samples.len(), samples[0], samples[samples.len() - 1]);
        let median = samples[(count - 1) / 2].midpoint(samples[count / 2]);
        let digits = if median < 1_000.0 { 2 } else { 0 };
        let spread = (count > 1).then(|| format!(" ({least:.digits$} to {most:.digits$}, of {count})"));
        println!("{what}: {median:.digits$} {unit}{}", spread.unwrap_or_default());
        self.all.push(json!({"what": what, "unit": unit, "median": median, "samples": samples}));
        fs::write(&self.file, serde_json::to_vec_pretty(&self.all).unwrap()).unwrap();
        median
    }
}
