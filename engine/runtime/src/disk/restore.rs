//! The first start on a backup. What it says of devices is out of date, however young it is, so none may follow it.

use swale_crds::Kind;
use swale_events::{Timestamp, topics};
use swale_log::disk::{StateChanges, Writer};
use swale_stages::{Graph, Interest};

use super::site::Site;
use crate::error::{Error, Failure};

/// Has each Actuator wait for fresh readings, a suspended one too, and each Sink that drives a device drop the commands and
/// overrides that it holds or has yet to send. The journal must be empty.
pub(super) fn forget_the_present(site: &Site, writer: &mut Writer) -> Result<(), Failure> {
    let mut changes = StateChanges::default();
    for stage in site.plan.all_stages() {
        let passes_commands_on = stage
            .parameters
            .sink()
            .is_some_and(|sink| sink.destination.notifies() && !sink.devices.is_empty());
        if passes_commands_on {
            let end = writer.tail_offsets(topics::COMMANDS).end;
            writer.set_offset(&stage.group, topics::COMMANDS, Some(end));
        } else if stage.id.kind != Kind::Actuator {
            continue;
        }
        let state = writer.state(&stage.group)?;
        let mut graph = Graph::new(std::slice::from_ref(stage), |_| Interest::Everything);
        graph.restore(state.iter().map(|[key, value]| (0, &key[..], &value[..]))).map_err(Error::Restore)?;
        graph.forget_live_values(Timestamp::now());
        graph.save_tasks(|_, key, value| {
            changes.entries.push((stage.group.clone(), key.into(), value.map(Vec::from)))
        });
    }
    site.store(writer, changes)?;
    writer.end_restore();
    tracing::warn!(
        "this folder is a backup, so its overrides are ended, and devices rest until fresh readings come"
    );
    Ok(())
}
