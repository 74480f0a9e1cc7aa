//! For a store that refuses a request as a whole: finds the document that it refuses, by halving.

use crate::{Document, Outage, WriteOutcome};

pub(crate) struct Halving {
    /// It grows again with each success, so that a run of refused documents takes a request for each, and not ten.
    most: usize,
}

impl Default for Halving {
    fn default() -> Self {
        Self { most: usize::MAX }
    }
}

impl Halving {
    /// `send` gives the cause if the store refuses the documents for their content.
    pub(crate) fn write(
        &mut self,
        documents: &[Document],
        mut send: impl FnMut(&[Document]) -> Result<Option<String>, Outage>,
    ) -> Result<Vec<WriteOutcome>, Outage> {
        loop {
            let batch = &documents[..documents.len().min(self.most)];
            match send(batch)? {
                None => {
                    self.most = self.most.saturating_mul(2);
                    return Ok(batch.iter().map(|_| WriteOutcome::Written).collect());
                }
                Some(cause) if batch.len() == 1 => return Ok(vec![WriteOutcome::Refused(cause)]),
                Some(_) => self.most = batch.len() / 2,
            }
        }
    }
}
