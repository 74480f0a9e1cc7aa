//! The inputs that are not held, each of whose values goes into one result of a key at most.

use serde::{Deserialize, Serialize};
use swale_crds::inputs::{Inputs, Variable};
use swale_events::{Name, Timestamp};

use super::histories::Operand;
use super::missing::Lack;
use crate::key::Key;
use crate::state::{Stored, Table, Tag};

pub(super) struct Fresh {
    /// By the variable's name, which outlasts an edit, and under the variable's own grouping.
    operands: Table<Key, ByName<Operand>>,
    /// For each key with a result to give: the timestamps of the values that went into the last.
    used: Table<Key, ByName<Timestamp>>,
}

/// A map for a key's few variables, where a `BTreeMap` would take room for eleven. It is stored as a map is.
#[derive(Serialize, Deserialize)]
struct ByName<V>(Vec<(Name, V)>);

impl<V> ByName<V> {
    fn new() -> Self {
        Self(Vec::new())
    }

    fn get(&self, name: &str) -> Option<&V> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    fn insert(&mut self, name: &str, value: V) {
        match self.0.binary_search_by(|(other, _)| other.as_str().cmp(name)) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => {
                self.0.reserve_exact(1);
                self.0.insert(at, (name.into(), value));
            }
        }
    }
}

/// The variables without `hold`, each with its index.
pub(super) fn variables(inputs: &Inputs) -> impl Iterator<Item = (usize, &Variable)> + Clone {
    inputs.variables.iter().enumerate().filter(|(_, variable)| !variable.is_held())
}

impl Fresh {
    pub(super) fn new() -> Self {
        Self { operands: Table::new(Tag::Operands), used: Table::new(Tag::Used) }
    }

    pub(super) fn latest(&self, key: &Key, variable: &Variable) -> Option<Operand> {
        self.operands.get(&key.under(variable.group_by))?.get(&variable.name).copied()
    }

    /// The variable's latest value, unless the key has used it.
    pub(super) fn unused(&self, key: &Key, variable: &Variable) -> Option<Operand> {
        let used = self.used.get(key)?.get(&variable.name);
        self.latest(key, variable).filter(|operand| used < Some(&operand.timestamp))
    }

    pub(super) fn insert(&mut self, owner: &Key, variable: &Variable, operand: Operand) {
        self.operands.edit(owner, ByName::new).insert(&variable.name, operand);
    }

    pub(super) fn remove(&mut self, owner: &Key, variable: &Variable) {
        self.operands.edit(owner, ByName::new).0.retain(|(name, _)| *name != variable.name);
    }

    /// Whether the key is new.
    pub(super) fn add_key(&mut self, key: &Key) -> bool {
        let is_new = !self.used.contains_key(key);
        if is_new {
            self.used.insert(key, ByName::new());
        }
        is_new
    }

    pub(super) fn keys_within<'a>(&'a self, owner: &'a Key) -> impl Iterator<Item = &'a Key> {
        self.used.range(owner..).map(|(key, _)| key).take_while(|key| owner.covers(key))
    }

    /// The timestamp of the variable's value in the key's last result.
    pub(super) fn last_used(&self, key: &Key, variable: &Variable) -> Option<Timestamp> {
        self.used.get(key)?.get(&variable.name).copied()
    }

    /// Counts the key's latest values as used.
    pub(super) fn use_up(&mut self, key: &Key, inputs: &Inputs) {
        for (_, variable) in variables(inputs) {
            if let Some(latest) = self.latest(key, variable) {
                self.used.edit(key, ByName::new).insert(&variable.name, latest.timestamp);
            }
        }
    }

    pub(super) fn has_had_result(&self, key: &Key) -> bool {
        self.used.get(key).is_some_and(|used| !used.0.is_empty())
    }

    /// Uses up the key's values, in the order of their variables, if each has a new one and they lie close enough.
    pub(super) fn take(&mut self, key: &Key, inputs: &Inputs) -> Option<Vec<Operand>> {
        let operands = variables(inputs).map(|(_, variable)| self.unused(key, variable));
        let operands: Vec<_> = operands.collect::<Option<_>>()?;
        let times = || operands.iter().map(|operand| operand.timestamp);
        (times().max()? - times().min()? <= inputs.tolerance.millis()).then_some(())?;
        let mut used = ByName::new();
        variables(inputs).zip(times()).for_each(|((_, variable), time)| used.insert(&variable.name, time));
        self.used.insert(key, used);
        Some(operands)
    }

    /// The variables that have no value to go with one at `time`, even allowing for their delay.
    pub(super) fn lacking<'a>(&self, key: &Key, inputs: &'a Inputs, time: Timestamp) -> Vec<Lack<'a>> {
        let tolerance = inputs.tolerance.millis();
        let lack = |(_, variable): (usize, &'a Variable)| {
            let latest = self.latest(key, variable).map(|operand| operand.timestamp);
            let near = time - tolerance - variable.delay.millis()..=time + tolerance;
            latest.is_none_or(|latest| !near.contains(&latest)).then_some((variable, latest))
        };
        variables(inputs).filter_map(lack).collect()
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.operands.remove(key);
        self.used.remove(key);
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.operands.edit_all(|held| held.0.retain(|(_, operand)| operand.timestamp <= now));
        self.used.edit_all(|used| used.0.retain(|(_, timestamp)| *timestamp <= now));
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.operands, &mut self.used]
    }
}
