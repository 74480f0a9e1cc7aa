//! Which names a recording's readings have, for a run's summary and for `swale init`.

use std::collections::BTreeMap;

use swale_events::{Name, Reading, Telemetry};

/// As many as an Ingestion has quantities.
const MAX_COLUMNS: usize = 200;
const MAX_SAMPLES: usize = 6;

/// The readings with one name and unit, or the states with one name.
pub struct Column {
    /// The first of them. For states its value is 0.
    pub sample: Reading,
    pub group: Name,
    /// The first few that have it.
    pub nodes: Vec<Name>,
    /// The first few. Numbers have none.
    pub words: Vec<Name>,
}

#[derive(Default)]
pub struct Columns {
    /// In the order in which they first came.
    all: Vec<Column>,
    by_name: BTreeMap<Name, Vec<usize>>,
    /// Whether the recording has more than are listed.
    pub is_cut_short: bool,
}

impl Column {
    pub fn is_state(&self) -> bool {
        !self.words.is_empty()
    }
}

impl Columns {
    pub fn iter(&self) -> impl Iterator<Item = &Column> {
        self.all.iter()
    }

    pub(super) fn count(&mut self, event: &Telemetry) {
        for reading in &event.measurements {
            self.add(event, reading, None);
        }
        for state in &event.states {
            let reading = Reading { label: state.label.clone(), ..Reading::new(&state.name, 0.0, None) };
            self.add(event, &reading, Some(&state.word));
        }
    }

    fn add(&mut self, event: &Telemetry, reading: &Reading, word: Option<&Name>) {
        let is_its =
            |column: &Column| column.sample.unit == reading.unit && column.is_state() == word.is_some();
        let known =
            self.by_name.get(&reading.name).into_iter().flatten().find(|nth| is_its(&self.all[**nth]));
        let nth = known.copied().unwrap_or(self.all.len());
        if nth == MAX_COLUMNS {
            self.is_cut_short = true;
            return;
        }
        if nth == self.all.len() {
            self.by_name.entry(reading.name.clone()).or_default().push(nth);
            let (sample, group) = (reading.clone(), event.group().into());
            self.all.push(Column { sample, group, nodes: Vec::new(), words: Vec::new() });
        }
        let Column { nodes, words, .. } = &mut self.all[nth];
        for (samples, one) in [(nodes, Some(&event.node_id)), (words, word)] {
            let new = one.filter(|one| samples.len() < MAX_SAMPLES && !samples.contains(one));
            samples.extend(new.cloned());
        }
    }
}
