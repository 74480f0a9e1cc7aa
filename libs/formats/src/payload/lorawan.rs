//! What a LoRaWAN server wraps around a device's decoded payload.

use serde_json::Value;
use swale_events::{Frame, Timestamp};

use super::Decoder;
use super::object::unasked_time;
use crate::Refusal;

/// Where ChirpStack has each radio gateway's time, and its own.
const RECEPTION_TIMES: [&str; 3] = ["time", "gwTime", "nsTime"];

/// Where a server puts things, as JSON pointers. The numbers elsewhere in its messages are about the radio.
struct Server {
    node: &'static str,
    time: &'static str,
    /// The rest are within this.
    uplink: &'static str,
    values: &'static str,
    payload: &'static str,
    port: &'static str,
    counter: &'static str,
    receptions: &'static str,
    remedy: &'static str,
}

const THINGS_STACK: Server = Server {
    node: "/end_device_ids/device_id",
    time: "/received_at",
    uplink: "/uplink_message",
    values: "/decoded_payload",
    payload: "/frm_payload",
    port: "/f_port",
    counter: "/f_cnt",
    receptions: "/rx_metadata",
    remedy: "give the device an uplink payload formatter in The Things Stack",
};

const CHIRPSTACK: Server = Server {
    node: "/deviceInfo/devEui",
    time: "/time",
    uplink: "",
    values: "/object",
    payload: "/data",
    port: "/fPort",
    counter: "/fCnt",
    receptions: "/rxInfo",
    remedy: "give its device profile a codec in ChirpStack",
};

/// Each of these changes when a device joins again.
const SESSION: [&str; 3] = ["/devAddr", "/end_device_ids/dev_addr", "/uplink_message/session_key_id"];

pub(super) struct Envelope<'a> {
    server: &'static Server,
    message: &'a Value,
}

impl<'a> Envelope<'a> {
    pub(super) fn around(root: &'a Value) -> Option<Self> {
        // The Things Stack's storage wraps each message.
        let message = root.get("result").unwrap_or(root);
        let server =
            [&THINGS_STACK, &CHIRPSTACK].into_iter().find(|server| message.pointer(server.node).is_some())?;
        Some(Self { server, message })
    }

    pub(super) fn node(&self) -> Option<&'a Value> {
        self.message.pointer(self.server.node)
    }

    pub(super) fn time(&self) -> Option<&'a Value> {
        self.message.pointer(self.server.time)
    }

    fn in_uplink(&self, pointer: &str) -> Option<&'a Value> {
        self.message.pointer(self.server.uplink)?.pointer(pointer)
    }

    /// Whether the device has sent data in it. A join, an acknowledgement or a frame of MAC commands has none.
    pub(super) fn has_data(&self) -> bool {
        let Server { values, payload, port, counter, receptions, .. } = self.server;
        let is_filled = |pointer| {
            self.in_uplink(pointer).is_some_and(|value| !value.is_null() && value != "" && value != 0)
        };
        let is_cut_short = self.in_uplink(counter).is_some() && self.in_uplink(receptions).is_none();
        is_filled(values) || is_filled(payload) || is_filled(port) || is_cut_short
    }

    pub(super) fn values(&self) -> Result<&'a Value, Refusal> {
        let undecoded = || Refusal::new(format!("the message has no decoded values; {}", self.server.remedy));
        self.in_uplink(self.server.values).ok_or_else(undecoded)
    }

    pub(super) fn frame(&self) -> Option<Frame> {
        let payload = self.in_uplink(self.server.payload);
        let counter = match self.in_uplink(self.server.counter) {
            Some(counter) => counter.as_u64()?.try_into().ok()?,
            // A whole message leaves out a counter of 0. An export may leave out any counter, and then the radio too.
            None => self.in_uplink(self.server.receptions).and(payload).map(|_| 0)?,
        };
        let session = SESSION.iter().filter_map(|pointer| self.message.pointer(pointer));
        Some(frame(counter, session.chain(payload.or(self.in_uplink(self.server.values)))))
    }
}

/// Of an uplink that is read as any other object, as those of ChirpStack 3 and Helium are.
pub(super) fn bare_frame(root: &Value) -> Option<Frame> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| root.get(key));
    first(&["devEUI", "devEui", "dev_eui", "deveui"])?;
    let counter = first(&["fCnt", "fcnt", "f_cnt"])?.as_u64()?.try_into().ok()?;
    let session = first(&["devAddr", "devaddr", "dev_addr"]);
    let payload = first(&["data", "payload", "object", "decoded"]);
    Some(frame(counter, session.into_iter().chain(payload)))
}

/// `parts` are the session and the payload.
fn frame<'a>(counter: u32, parts: impl Iterator<Item = &'a Value>) -> Frame {
    let mut checksum = crc32fast::Hasher::new();
    parts.for_each(|part| checksum.update(part.to_string().as_bytes()));
    Frame { counter, checksum: checksum.finalize() }
}

/// An uplink's own time comes from one gateway's GPS clock, which may be unset while other clocks are right.
pub(super) fn reception_time(uplink: &Value, decoder: &Decoder) -> Option<Timestamp> {
    let times =
        uplink["rxInfo"].as_array()?.iter().flat_map(|gateway| RECEPTION_TIMES.map(|key| &gateway[key]));
    times.filter_map(|time| unasked_time(time.as_str()?, decoder)).find(|time| !time.is_unset())
}
