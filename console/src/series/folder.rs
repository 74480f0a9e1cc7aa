//! The series of a data folder.

use std::sync::Arc;

use swale_crds::ResourceSummary;
use swale_events::{ControllerInput, Name};
use swale_log::{History, Series, SeriesQuery, Subject};

use super::source::{Query, Source, Unreadable};

pub(crate) struct InFolder {
    pub(crate) history: Arc<dyn History>,
    pub(crate) subject: Name,
    /// The resource that `subject` is of, unless that is a quantity.
    pub(crate) resource: Option<ResourceSummary>,
}

impl InFolder {
    fn subject(&self) -> Subject<'_> {
        if let Some(resource) = &self.resource
            && let Some(topic) = resource.outputs.first()
        {
            let is_subject = |input: &ControllerInput| input.subject(&resource.id) == self.subject;
            if let Some(input) = ControllerInput::ALL.into_iter().find(is_subject) {
                return Subject::ControllerInput { topic, input };
            }
            return Subject::Results {
                resource: &resource.id,
                topic,
                microservice_id: &resource.microservice_id,
            };
        }
        Subject::Quantity(&self.subject)
    }
}

impl Source for InFolder {
    fn read(&self, query: &Query<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, Unreadable> {
        let &Query { from, to, step, start_of, max_series } = query;
        let query = SeriesQuery { subject: self.subject(), from, to, step, start_of, max_series };
        self.history.series(&query, each).map_err(|error| {
            tracing::warn!(%error, "can't read a series");
            Unreadable(format!("The data folder can't be read: {error}"))
        })
    }
}
