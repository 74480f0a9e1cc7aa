//! How each node is, for the list of sensors.

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;
use swale_crds::node_and_owners;
use swale_events::{Alert, Name, Timestamp};

use super::{Distrust, Latest, Nodes, Reading, last_heard};
use crate::key::{Key, natural_order};

/// What the pipeline's alerts say of the nodes.
#[derive(Default)]
pub(crate) struct Findings<'a> {
    /// By node, and then by quantity.
    pub(crate) distrusts: HashMap<Key, HashMap<Name, Distrust>>,
    /// The health alert `Silence` or `Clock` that is firing.
    pub(crate) alerts: HashMap<Key, &'a Alert>,
}

/// `Heard` is the only one that means well. `WrongTime` is for a node whose clock is wrong, or which sends only old readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub(crate) enum NodeState {
    Unheard,
    Silent,
    Distrusted,
    Faulty,
    WrongTime,
    Heard,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeRow {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    /// What its Inventory calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Name>,
    /// Whether the site has an Inventory, and none lists this node.
    unlisted: bool,
    /// Null for a node of which the console has no reading.
    last_heard: Option<Timestamp>,
    state: NodeState,
    /// Whether all its readings are silent.
    silent: bool,
    /// How many milliseconds old its newest reading was when it came, if that is more than its limit of silence.
    #[serde(skip_serializing_if = "Option::is_none")]
    behind: Option<i64>,
    /// The message of a health alert about it that is firing.
    #[serde(skip_serializing_if = "Option::is_none")]
    health_alert: Option<String>,
    readings: Vec<Latest>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodePage {
    total: usize,
    silent: usize,
    /// Nodes that are heard, though one of their readings has stopped, is not good, or is distrusted.
    faulty: usize,
    /// Nodes whose clocks are wrong, or which send only old readings.
    wrong_time: usize,
    /// Nodes that an Inventory lists, and of which the console has no reading.
    unheard: usize,
    /// Nodes that are heard and that no Inventory lists, if the site has one.
    unlisted: usize,
    /// The unheard nodes first, then the silent ones, from the longest silent, then the faulty ones, then those with wrong times, and the rest in natural order.
    nodes: Vec<NodeRow>,
}

impl Nodes {
    /// Hands `visit` each node that is in use, and each of which only an Inventory or an alert knows.
    pub(super) fn visit(
        &self,
        now: Timestamp,
        findings: &Findings,
        mut visit: impl FnMut(&Key, &[Reading], NodeState),
    ) {
        for (key, readings) in self.in_use(now) {
            visit(key, readings, self.state(key, readings, findings, now));
        }
        let mut unknown = HashSet::from_iter(self.unheard(now));
        unknown.extend(findings.alerts.keys().filter(|key| !self.all.contains_key(*key)).cloned());
        for key in unknown {
            visit(&key, &[], self.state(&key, &[], findings, now));
        }
    }

    /// The listed nodes that are expected now, and of which it has no reading, not even of a part.
    fn unheard(&self, now: Timestamp) -> Vec<Key> {
        let mut owners = HashSet::default();
        for (group, node) in self.all.keys().filter(|_| !self.inventories.is_empty()) {
            let names = node.iter().flat_map(|node| node_and_owners(node));
            owners.extend(names.map(|name| (group.as_deref(), name)));
        }
        let expected = self.inventories.nodes().filter(|(_, node)| node.expected().holds(now));
        let unheard =
            expected.filter(|(group, node)| !owners.contains(&(Some(group.as_str()), node.id.as_str())));
        unheard.map(|(group, node)| (Some(group.clone()), Some(node.id.clone()))).collect()
    }

    fn state(&self, key: &Key, readings: &[Reading], findings: &Findings, now: Timestamp) -> NodeState {
        let deadline = self.deadline(key, now);
        let alert = findings.alerts.get(key);
        let is_silent = |reading: &Reading| reading.is_silent(readings, deadline);
        // A HealthCheck has watched the node's pace for longer than a console that has just started.
        let is_found_silent =
            |reading: &Reading| alert.is_some_and(|alert| reading.pace.heard() <= alert.since);
        let is_bad = |one: &Reading| is_silent(one) || one.is_missing() || !one.quality.is_good();
        if alert.is_some_and(|alert| alert.check.as_deref() == Some("Clock")) {
            NodeState::WrongTime
        } else if readings.is_empty() && alert.is_none() {
            NodeState::Unheard
        } else if readings.iter().all(|one| is_silent(one) || is_found_silent(one)) {
            NodeState::Silent
        } else if findings.distrusts.contains_key(key) {
            NodeState::Distrusted
        } else if alert.is_some() || readings.iter().any(is_bad) {
            NodeState::Faulty
        } else if readings.iter().any(|one| one.behind(deadline).is_some()) {
            NodeState::WrongTime
        } else {
            NodeState::Heard
        }
    }

    pub(crate) fn page(
        &self,
        now: Timestamp,
        findings: &Findings,
        is_wanted: impl Fn(&Key) -> bool,
        offset: usize,
        limit: usize,
    ) -> NodePage {
        let mut ranked = Vec::new();
        self.visit(now, findings, |key, readings, state| {
            if is_wanted(key) {
                let silent_since = (state == NodeState::Silent).then(|| last_heard(readings));
                ranked.push(((state, silent_since), key.clone()));
            }
        });
        ranked.sort_unstable_by(|(rank, key), (other_rank, other_key)| {
            rank.cmp(other_rank).then_with(|| natural_order(key, other_key))
        });
        let count = |wanted: NodeState| ranked.iter().filter(|((state, _), _)| *state == wanted).count();
        let rows = ranked.iter().skip(offset).take(limit);
        NodePage {
            total: ranked.len(),
            silent: count(NodeState::Silent),
            faulty: count(NodeState::Faulty) + count(NodeState::Distrusted),
            wrong_time: count(NodeState::WrongTime),
            unheard: count(NodeState::Unheard),
            unlisted: ranked.iter().filter(|(_, key)| self.is_unlisted(key)).count(),
            nodes: rows.map(|((state, _), key)| self.row(key, *state, findings, now)).collect(),
        }
    }

    fn row(&self, key: &Key, state: NodeState, findings: &Findings, now: Timestamp) -> NodeRow {
        let readings = self.all.get(key).map_or(&[][..], Vec::as_slice);
        let deadline = self.deadline(key, now);
        let silent = state == NodeState::Silent;
        let latest = |reading: &Reading| {
            let mut latest = reading.at(readings, deadline);
            latest.silent |= silent;
            latest.distrusted = findings.distrust(key, &reading.name).cloned();
            latest
        };
        let (node_group_id, node_id) = key.clone();
        NodeRow {
            label: self.inventories.label(node_group_id.as_deref(), node_id.as_deref()),
            unlisted: self.is_unlisted(key),
            node_group_id,
            node_id,
            last_heard: (!readings.is_empty()).then(|| last_heard(readings)),
            state,
            silent,
            behind: readings.iter().filter_map(|one| one.behind(deadline)).max().filter(|_| !silent),
            health_alert: findings.alerts.get(key).map(|alert| alert.message.clone()),
            readings: readings.iter().map(latest).collect(),
        }
    }
}

impl Findings<'_> {
    pub(super) fn distrust(&self, key: &Key, quantity: &Name) -> Option<&Distrust> {
        self.distrusts.get(key)?.get(quantity)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::head::Head;

    const HOUR: i64 = 3_600_000;

    fn hear(nodes: &mut Nodes, node: &str, timestamp: i64, received_at: i64) {
        let reading = json!({"name": "t", "value": 1, "nodeGroupId": "g", "nodeId": node, "timestamp": timestamp, "receivedAt": received_at});
        let head = Head::read(reading.to_string().as_bytes()).unwrap();
        nodes.on_event(&"t".into(), &head, 0, Timestamp(received_at));
    }

    fn states(nodes: &Nodes, findings: &Findings, now: i64) -> Vec<String> {
        let page = nodes.page(Timestamp(now), findings, |_| true, 0, 10);
        page.nodes.iter().map(|row| format!("{} {:?}", row.node_id.as_ref().unwrap(), row.state)).collect()
    }

    #[test]
    fn a_node_is_silent_after_its_inventorys_limit_and_leaves_the_list_when_it_retires() {
        let listed = json!([{"group": "g", "nodes": [{"id": "a", "silentAfter": "1m", "retired": 120_000}]}]);
        let mut nodes = Nodes::of_readings(1);
        nodes.inventories = serde_json::from_value(json!(swale_crds::inventory::pack(&listed))).unwrap();
        let none = Findings::default();
        assert_eq!(states(&nodes, &none, 0), ["a Unheard"]);
        hear(&mut nodes, "a", 0, 0);
        let later = [59_999, 60_000, 120_000].map(|now| states(&nodes, &none, now).concat());
        assert_eq!(later, ["a Heard", "a Silent", ""]);
    }

    #[test]
    fn a_node_whose_fresh_readings_are_dated_long_ago_is_not_well_and_a_logger_is() {
        let (mut nodes, now) = (Nodes::of_readings(1), 500_000 * HOUR);
        hear(&mut nodes, "slow", now - 2 * HOUR, now);
        hear(&mut nodes, "unset", 946_684_800_000, now);
        (0..24).for_each(|hours| hear(&mut nodes, "logger", now - hours * HOUR - HOUR / 2, now));
        let expected = ["slow WrongTime", "unset WrongTime", "logger Heard"];
        assert_eq!(states(&nodes, &Findings::default(), now), expected);
    }

    #[test]
    fn a_node_whose_backlog_ends_long_ago_is_not_well_in_whichever_order_that_comes() {
        let (mut nodes, now) = (Nodes::of_readings(1), 500_000 * HOUR);
        (40..200).rev().for_each(|hours| hear(&mut nodes, "dead", now - hours * HOUR, now));
        (40..200).for_each(|hours| hear(&mut nodes, "dead-too", now - hours * HOUR, now));
        (2..200).rev().for_each(|hours| hear(&mut nodes, "hourly", now - hours * HOUR, now));
        (1..9).rev().for_each(|days| hear(&mut nodes, "daily", now - days * 24 * HOUR, now));
        let expected = ["dead WrongTime", "dead-too WrongTime", "daily Heard", "hourly Heard"];
        assert_eq!(states(&nodes, &Findings::default(), now), expected);
    }

    /// `swale check` takes the names of the faulty nodes from their place in the list.
    #[test]
    fn a_wrong_time_neither_hides_a_fault_nor_comes_before_one() {
        let (mut nodes, now) = (Nodes::of_readings(1), 9 * HOUR);
        hear(&mut nodes, "a", 0, now);
        hear(&mut nodes, "b", 0, now);
        nodes.on_missing_value(&(Some("g".into()), Some("b".into())), "t", Timestamp(now + 1));
        assert_eq!(states(&nodes, &Findings::default(), now + 1), ["b Faulty", "a WrongTime"]);
    }

    #[test]
    fn no_node_is_well_or_missing_from_the_list_while_a_health_alert_names_it() {
        let alert = |check: &str| -> Alert {
            let alert = json!({"id": "a", "source": "HealthCheck/site", "microserviceId": "x", "state": "Firing", "severity": "Warning",
                "name": "t", "value": 1, "message": "", "check": check, "since": 0, "timestamp": 0, "receivedAt": 0});
            serde_json::from_value(alert).unwrap()
        };
        let (silence, clock) = (alert("Silence"), alert("Clock"));
        let mut nodes = Nodes::of_readings(1);
        hear(&mut nodes, "known", 0, 0);
        let mut findings = Findings::default();
        for (node, alert) in [("known", &silence), ("forgotten", &silence), ("ahead", &clock)] {
            findings.alerts.insert((Some("g".into()), Some(node.into())), alert);
        }
        assert_eq!(
            states(&nodes, &findings, HOUR / 4),
            ["forgotten Silent", "known Silent", "ahead WrongTime"]
        );
    }
}
