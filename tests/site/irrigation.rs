//! The irrigation scenario as its README runs it, with a model of the modem on a pseudo-terminal.

use std::fs::{self, File};
use std::io::Write;

use rustix::pty::{self, OpenptFlags};
use serde_json::Value;
use swale_tests::{DataSite, agent, eventually};

#[test]
#[ignore = "runs the built program: tests/run site"]
fn a_probes_radio_packets_light_the_battery_lamp() {
    let (site, scenario) =
        (DataSite::new("irrigation", &[]), concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios/irrigation"));
    fs::copy(format!("{scenario}/irrigation.yaml"), site.folder.join("site.yaml")).unwrap();
    let modem = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&modem).unwrap();
    let mut sensors: Value =
        serde_json::from_slice(&fs::read(format!("{scenario}/agent/sensors.json")).unwrap()).unwrap();
    sensors[0]["serial"] = pty::ptsname(&modem, []).unwrap().to_str().unwrap().into();
    let (_server, mut modem) = (site.start(), File::from(modem));
    let agent = agent(&site.gateway, &site.folder, &format!("--group north --sensors {sensors}"));
    eventually("the agent to open the port", || {
        modem.write_all(b"Modem ready!\r\n").unwrap();
        (agent.metric("swale_agent_reads_total") > 0.0).then_some(())
    });
    // The probe starts, and says what product it is.
    modem.write_all(b"(1A2F)00060006000600000000010000000E\r\n").unwrap();
    modem
        .write_all(
            b"(1A2F)0006000700060C02000155\r\n(1A2F)0009100700060C02000155\r\n(1A2F)0006000800060B0C1C\r\n",
        )
        .unwrap();
    eventually("the lamp", || {
        (site.gateway.command("north/battery-lamp", None).2["command"] == "on").then_some(())
    });
    let readings = site.events("sensor_telemetry_measurement_event");
    let readings = Vec::from_iter(
        readings.iter().map(|one| format!("{} {} {}", one["nodeId"], one["name"], one["value"])),
    );
    assert_eq!(readings, [r#""6" "soil_moisture" 25.6"#, r#""6" "battery" 3.1"#]);
}
