//! `swale-sensor-agent check`.

use std::io::{Write, stdout};
use std::process::ExitCode;

use swale_events::Reading;

use crate::sensors::Sensors;
use crate::serial::InUse;

pub(crate) fn run(Sensors { polled, ports }: Sensors) -> ExitCode {
    let polled = polled.into_iter().flatten().map(|mut sensor| {
        let mut readings = Vec::new();
        let outcome = sensor.read(&mut readings);
        report(&sensor.to_string(), &readings, outcome)
    });
    let ports = ports.into_iter().map(|mut port| match port.first_event() {
        Ok(event) => report(&port.to_string(), &event.measurements, Ok(())),
        Err(error) => report(&port.to_string(), &[], Err(error)),
    });
    let failures = polled.chain(ports).filter(|is_well| !is_well).count();
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// False if the sensor failed.
fn report(sensor: &str, readings: &[Reading], outcome: anyhow::Result<()>) -> bool {
    let show = |reading: &Reading| format!("{} {}", reading.name.escape_debug(), reading.value);
    let readings = Vec::from_iter(readings.iter().map(show)).join(", ");
    let (word, text) = match outcome {
        Ok(()) => ("ok", readings),
        Err(error) if error.is::<InUse>() => ("skipped", error.to_string()),
        Err(error) if readings.is_empty() => ("FAILED", format!("{error:#}")),
        Err(error) => ("FAILED", format!("{error:#}; the rest: {readings}")),
    };
    let _ = writeln!(stdout(), "{word:7} {sensor}: {text}");
    word != "FAILED"
}
