//! Who depends on a node, by the watches that the plan has worked out.

use swale_crds::health_check::{Need, Watch};
use swale_crds::rule::Severity;
use swale_crds::{Inventories, Selection};

use crate::key::Key;

pub(super) struct Watches {
    all: Vec<(Watch, Vec<Selection>)>,
    inventories: Inventories,
}

/// What the watches ask of one quantity of one node.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub(super) is_watched: bool,
    /// Whether a Pattern tells of the node's silence.
    pub(super) has_own_alert: bool,
    /// In milliseconds.
    pub(super) max_lag: Option<i64>,
    /// The node's, in milliseconds, if an Inventory gives one.
    pub(super) silent_after: Option<i64>,
}

/// Whom a finding concerns.
pub(super) struct Impact {
    pub(super) severity: Severity,
    pub(super) affects: Vec<String>,
}

impl Watches {
    pub(super) fn new(watches: &[Watch], inventories: &Inventories) -> Self {
        let compile = |watch: &Watch| (watch.clone(), watch.filters.iter().map(Selection::new).collect());
        Self { all: watches.iter().map(compile).collect(), inventories: inventories.clone() }
    }

    /// Those of the rules and Actuators that read this `quantity` of the `node`.
    pub(super) fn readers<'a>(&'a self, node: &'a Key, quantity: &'a str) -> impl Iterator<Item = &'a Watch> {
        self.of(node, move |watch| watch.need != Need::NamedNodes && watch.quantity == quantity)
    }

    /// Those of the rules and Actuators that would read any quantity of the `node`.
    pub(super) fn covering<'a>(&'a self, node: &'a Key) -> impl Iterator<Item = &'a Watch> {
        self.of(node, |watch| watch.need != Need::NamedNodes)
    }

    /// Those that fit, and that the `node` passes. A node without a group passes every list of groups.
    fn of<'a>(
        &'a self,
        node: &'a Key,
        fits: impl Fn(&Watch) -> bool + 'a,
    ) -> impl Iterator<Item = &'a Watch> {
        let passes = |selection: &Selection| selection.has(node.group.as_deref(), node.node.as_deref());
        let all =
            self.all.iter().filter(move |(watch, selections)| fits(watch) && selections.iter().all(passes));
        all.map(|(watch, _)| watch)
    }

    pub(super) fn needs(&self, node: &Key, quantity: &str) -> Needs {
        self.readers(node, quantity).fold(Needs::default(), |needs, watch| Needs {
            silent_after: self.inventories.silent_after(node.group.as_deref(), node.node.as_deref()),
            is_watched: true,
            has_own_alert: needs.has_own_alert || watch.need == Need::FirstReading,
            max_lag: needs.max_lag.into_iter().chain(watch.max_lag.map(|lag| lag.millis())).min(),
        })
    }

    /// Those that name a node by this `key`, and that the `node` passes.
    pub(super) fn naming<'a>(&'a self, key: &'a Key, node: &'a Key) -> impl Iterator<Item = &'a Watch> {
        self.of(node, move |watch| {
            watch.only_group() == key.group.as_deref()
                && watch.named_nodes().any(|name| Some(name) == key.node.as_deref())
        })
    }

    /// The nodes that are named in full, and that no other `where` on the way leaves out.
    pub(super) fn named_nodes(&self) -> impl Iterator<Item = Key> {
        self.all.iter().flat_map(|(watch, selections)| {
            let group = watch.only_group();
            let passes =
                move |node: &&str| selections.iter().all(|selection| selection.has(group, Some(node)));
            watch
                .named_nodes()
                .filter(passes)
                .map(move |node| Key { group: group.map(Into::into), node: Some(node.into()) })
        })
    }
}

impl Impact {
    /// None if there are no `watches`.
    pub(super) fn of<'a>(watches: impl Iterator<Item = &'a Watch>) -> Option<Self> {
        let (severities, mut affects): (Vec<_>, Vec<_>) =
            watches.map(|watch| (watch.severity, watch.resource.clone())).unzip();
        affects.sort();
        affects.dedup();
        Some(Self { severity: severities.into_iter().max()?, affects })
    }
}
