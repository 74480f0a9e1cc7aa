//! Finding what a resource reads, and saying whose mistake it is if that isn't there.

use crate::plan::Upstreams;
use crate::problem::{Cause, Problems};
use crate::spelling::{closest, did_you_mean};
use crate::{Kind, Resource, ResourceId, Stage, sources};

impl Upstreams<'_> {
    /// The stage of the resource `id`, which `field` names.
    pub(crate) fn source(&self, id: &ResourceId, field: &str, problems: &mut Problems) -> Option<&Stage> {
        if let Some(stage) = self.stage(id) {
            return Some(stage);
        }
        let upstream = sources(self.resources, id);
        if upstream.contains(id) {
            let message = format!("following `from` leads in a circle through {id}; let one read a quantity");
            // Of a circle's resources, the first to be planned tells of it.
            match upstream.iter().find_map(|other| self.root_cause(other)) {
                Some(root) => problems.add_waiting(Cause::SourceCycle, field, root),
                None => problems.add(Cause::SourceCycle, field, message),
            }
        } else if self.ids().any(|known| known == id) {
            problems.add_waiting(Cause::SourceUnusable, field, self.root_cause(id).unwrap_or(id));
        } else {
            let advice = did_you_mean(&id.to_string(), self.ids().map(ResourceId::to_string));
            let message = format!("there is no {id}; apply it, or correct the name{advice}");
            problems.add(Cause::SourceMissing, field, message);
        }
        None
    }

    /// Notes that no running `giver`, which is an Ingestion or a Splitter, has the quantity that `field` names.
    pub(crate) fn lack_quantity(&self, giver: Kind, quantity: &str, field: &str, problems: &mut Problems) {
        // A name with capitals is a mistake of the resource that lists it.
        let lists = |resource: &&Resource| {
            resource.spec.listed_quantities().iter().any(|listed| listed.eq_ignore_ascii_case(quantity))
        };
        let is_measured = self.of_kind(Kind::Ingestion).any(|ingestion| lists(&ingestion));
        // A Splitter that can't run may have the quantity under a misspelt name.
        let suspects = self
            .of_kind(giver)
            .filter(lists)
            .chain(self.of_kind(giver).filter(|_| is_measured && giver == Kind::Splitter));
        if let Some(root) = suspects.filter_map(|suspect| self.root_cause(&suspect.id)).next() {
            return problems.add_waiting(Cause::QuantityMissing, field, root);
        }
        let (lack, cure) = match giver {
            Kind::Splitter if is_measured => ("no Splitter gives", "add it to a Splitter's quantities"),
            Kind::Splitter => (
                "no Splitter gives",
                "add it to the quantities of an Ingestion and a Splitter, or for a Formula use `from`",
            ),
            _ => ("no Ingestion has", "add it to an Ingestion's quantities"),
        };
        let measured = self.of_kind(Kind::Ingestion).flat_map(|ingestion| ingestion.spec.listed_quantities());
        let message = match closest(quantity, measured).filter(|_| !is_measured) {
            Some(meant) => format!("{lack} {quantity}; did you mean `{meant}`? If not, {cure}"),
            None => format!("{lack} {quantity}; {cure}"),
        };
        problems.add(Cause::QuantityMissing, field, message);
    }

    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(move |resource| resource.id.kind == kind)
    }

    /// The resource to mend so that `id` can run: itself, or one upstream. None unless `id` is known to have a problem.
    pub(crate) fn root_cause(&self, id: &ResourceId) -> Option<&ResourceId> {
        let planned = self.planned.iter().find(|one| one.id == *id)?;
        let problems = planned.outcome.as_ref().err()?;
        if problems.iter().any(|problem| problem.waits_for.is_none()) {
            return Some(&planned.id);
        }
        problems.first()?.waits_for.as_ref()
    }
}
