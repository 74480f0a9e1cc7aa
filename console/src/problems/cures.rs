//! What to do about each reason. People follow a cure to the letter, so one that loosens a check says when that is right,
//! and none changes what a stored value or a rule's limit means.

use swale_events::Reason;

pub(super) const STAMPED_TOO_EARLY: &str =
    "its fresh readings are stamped with a time that is long past, so they are left out";
pub(super) const SET_THE_CLOCK: &str = "Set the device's clock and its time zone. If it sends each reading as soon as \
    it takes it, you can have it send no timestamp instead.";

/// `source` is the gateway, or the `Kind/name` of the resource that tells of it.
pub(super) fn of(reason: Reason, source: &str) -> &'static str {
    let kind = source.split('/').next().unwrap_or_default();
    match (reason, kind) {
        (Reason::Undecodable, "gateway") => {
            "Have the device send what the message asks for. If Swale has mistaken the format, name it in the URL, as in format=influx, \
             or in the MQTT subscription."
        }
        (Reason::Undecodable, _) => {
            "Another program writes to one of Swale's topics. Have it send its readings to the gateway instead."
        }
        (Reason::UnknownQuantity, _) => "Add the name to an Ingestion, as an alias or as a new quantity.",
        (Reason::UnknownUnit, "Ingestion") => {
            "Find out which unit the device measures in, and have it name that. If it measures something else, send that \
             under another name. Leave the quantity's unit as it is, since the limits of your rules are in it."
        }
        (Reason::UnknownUnit, "Controller") => {
            "Give the set point in a unit of the quantity that is controlled, and check its values when you do."
        }
        (Reason::UnknownUnit, _) => {
            "These readings come in units that don't mix. Find the device with the wrong unit under Sensors, and correct it."
        }
        (Reason::UnknownState, _) => {
            "A word such as ERR means that the sensor has no reading: check the sensor and its wiring. Give such a word \
             no number, since rules would take that for a reading. Only a real state, such as a door's “ajar”, belongs in \
             the quantity's states."
        }
        (Reason::MissingValue, _) => {
            "The device sends one of the quantity's missingValues. Check the probe and its wiring."
        }
        (Reason::BadQuality, _) => {
            "The reading is outside the quantity's range, or is excluded, or its device marks it as bad. Check the sensor. \
             Widen the range only if a second instrument gives the same value."
        }
        (Reason::Distrusted, _) => {
            "Look at the sensor: it may be in the sun, stuck or drifting. Change the SensorCheck only if a second \
             instrument beside it gives the same value."
        }
        (Reason::Learning, _) => {
            "A rule behind this Forecast can't warn for these sensors yet. Keep a Threshold on their readings too."
        }
        (Reason::TooFewNeighbours, _) => {
            "Look for silent sensors under Sensors. If there is none, the group needs a third sensor."
        }
        (Reason::Glitch, _) => {
            "The counter's total leaves these readings out. If there are many, check the meter and its link."
        }
        (Reason::Retired, _) => {
            "An Inventory has retired this node, or replaced its device. Switch the device off. If it is in use somewhere \
             else, list it in the Inventory as the device of that node."
        }
        (Reason::NotFinite, "Ingestion" | "Forecast") => {
            "The value is far too large to be a reading. Check the sensor, and the scale of its calibration."
        }
        (Reason::NotFinite, _) => {
            "Check the expression, such as for a division by zero, and the readings that it uses."
        }
        (Reason::FutureTimestamp, _) => {
            "Set the device's clock and its time zone. If many devices have this problem, check the clock of the machine \
             that runs Swale."
        }
        (Reason::ClockNotSet, _) => SET_THE_CLOCK,
        (Reason::Late, _) => {
            "If the device's clock is wrong, set it. If it is right, have the device send its readings sooner, and oldest \
             first. A window that has a lateness takes later readings once you raise that. Old readings that you have \
             imported need no cure."
        }
        (Reason::TooLarge, "gateway") => "Have the device send fewer readings in each message.",
        (Reason::TooLarge, _) => {
            "The message names the limit. Keep the readings, or the resource, within it."
        }
        (Reason::QuorumNotMet, _) => {
            "Look for silent sensors under Sensors. Lower minimumNodes only if sensors have been taken away for good."
        }
        (Reason::CoverageNotMet, _) => {
            "Look for silent sensors under Sensors. If they are well, set hold a little above their longest pause. A longer \
             hold lets a dead sensor's last value count."
        }
        (Reason::InputMissing, _) => {
            "Look for the input under Sensors. If it is well, and only comes seldom, give it a hold a little above its \
             longest pause. A longer hold lets a dead sensor's last value count."
        }
        (Reason::ConstantMissing, _) => "Give the constant the value that is right for this group or node.",
        (Reason::InputLost, _) => {
            "Records were lost before they were read, and the message says how. Against Kafka's retention, raise \
             topics.retention. Against power cuts, have Kafka sync its writes."
        }
        (Reason::ClockSetBack, _) => "A server's clock was far ahead. Check how the servers keep time.",
        (Reason::Refused, "Actuator") => {
            "The Actuator's command gives nothing that it can send for this value. Correct its template."
        }
        (Reason::Refused, "Schedule") => "Make the change again, for a group that the Schedule has.",
        (Reason::Refused, _) => {
            "The Sink's target won't take the event, and the message gives its answer. Check the target's settings, and \
             the Sink's rights there."
        }
        (Reason::TooOld, _) => {
            "The Sink's target was away until the event was too old to send. Find out why it was away."
        }
        (Reason::Duplicate | Reason::BeforeSince, _) => {
            "These readings are not needed, so there is nothing to do."
        }
        (Reason::Forgotten, _) => "Look under Sensors for a device that keeps changing its ID.",
    }
}

/// Whether later readings of the node, with no further case, show that the problem is cured.
pub(super) fn ends_with_a_good_reading(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        Undecodable
            | UnknownUnit
            | UnknownState
            | MissingValue
            | BadQuality
            | Distrusted
            | FutureTimestamp
            | ClockNotSet
            | Late
            | Retired
    )
}
