//! Which of the events on an Actuator's inputs concern it.

use swale_crds::Selection;
use swale_crds::actuator::{Feed, Parameters};
use swale_crds::device::Devices;
use swale_events::{Alert, AlertState, Command, Measurement, Name, Report};

use crate::event::{Event, FromEvent};
use crate::key::Key;
use crate::readings;
use crate::task::Arrival;

pub(super) enum News<'a> {
    Alert(AlertState),
    Value(&'a Measurement),
    Report(Report),
    Override(Command),
}

pub(super) struct Scope {
    pub(super) driven: Devices,
    /// The Actuator's `where`.
    pub(super) selection: Selection,
    /// Its rule's.
    judged: Selection,
}

impl Scope {
    pub(super) fn new(given: &Parameters) -> Self {
        Self {
            driven: given.devices(),
            selection: Selection::new(&given.filter),
            judged: Selection::new(&given.judged),
        }
    }

    pub(super) fn news<'a>(
        &self,
        input: usize,
        event: &'a Event,
        given: &Parameters,
    ) -> Result<Option<(Key, Arrival, News<'a>)>, &'a str> {
        let of_device = |group: &Name, device: &Name, received_at, news| {
            let key = Key { group: given.group.is_none().then(|| group.clone()), node: None };
            self.driven.has(group, device).then_some((
                key,
                Arrival { received_at, timestamp: received_at },
                news,
            ))
        };
        Ok(match given.feed(input) {
            Feed::Alerts => {
                let alert = Alert::from_event(event)?;
                let key = Key { group: alert.node_group_id.clone(), node: alert.node_id.clone() };
                let is_wanted = !alert.past
                    && (alert.state != AlertState::Occurred || given.max_on.is_some())
                    && self.selection.has(key.group.as_deref(), key.node.as_deref());
                // The alert goes before the value that it is about, wherever that lies.
                let arrival = Arrival { received_at: alert.received_at, timestamp: alert.timestamp - 1 };
                is_wanted.then_some((key, arrival, News::Alert(alert.state)))
            }
            // The rule has made the dead letter, if there is one to make.
            Feed::Values => Measurement::from_event(event).ok().and_then(|value| {
                let is_wanted =
                    [&self.selection, &self.judged].iter().all(|one| readings::is_selected(one, value));
                let void = || readings::arrival_of_void(value);
                let arrival = readings::arrival(value).or_else(void).filter(|_| is_wanted)?;
                Some((Key::of(value).under(given.group_by), arrival, News::Value(value)))
            }),
            Feed::Reports => serde_json::from_slice::<Report>(event.json()).ok().and_then(|report| {
                of_device(
                    &report.node_group_id,
                    &report.device,
                    report.received_at,
                    News::Report(report.clone()),
                )
            }),
            Feed::Commands => serde_json::from_slice::<Command>(event.json())
                .ok()
                .filter(|command| command.source == Command::OVERRIDE)
                .and_then(|one| {
                    of_device(&one.node_group_id, &one.device, one.received_at, News::Override(one.clone()))
                }),
        })
    }
}
