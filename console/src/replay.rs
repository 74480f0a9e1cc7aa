//! Feeds the console from a replay, which has no log.

use swale_crds::PlanSummary;

use crate::console::Console;

impl Console {
    /// Call it before the first [`show_event`](Self::show_event).
    pub fn show_plan(&self, plan: PlanSummary) {
        let mut memory = self.memory();
        memory.adopt(plan);
        memory.has_caught_up = true;
    }

    /// Whether it has any use for the topic's events.
    pub fn shows(&self, topic: &str) -> bool {
        self.memory().topics.contains_key(topic)
    }

    pub fn show_event(&self, topic: &str, json: &[u8]) {
        self.memory().on_event(topic, json);
    }
}
