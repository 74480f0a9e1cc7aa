//! A Forecast on a site with a data folder.

use std::f64::consts::TAU;

use swale_tests::{DataSite, eventually, reading};

use crate::{HOUR, now};

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_new_forecast_learns_from_what_the_site_has_kept_and_goes_on_after_a_restart() {
    let (site, end) = (DataSite::new("site-forecast", &[]), now());
    let server = site.start();
    let at = |hour: i64| reading("g", "a", (hour as f64 * TAU / 24.0).sin(), Some(end + hour * HOUR));
    site.gateway.post(&Vec::from_iter((-120..-1).map(at)));
    eventually("the readings", || {
        (site.events("sensor_telemetry_t_measurement_event").len() == 119).then_some(())
    });
    server.stop();

    site.write_manifests(&[("Forecast/soon", "{quantity: t, ahead: 2h}")]);
    for (count, hour) in [(1, -1), (2, 0)] {
        let server = site.start();
        site.gateway.post(&[at(hour)]);
        let result = eventually("a forecast", || {
            Some(site.events("forecast_soon_event")).filter(|all| all.len() == count)?.pop()
        });
        let truth = ((hour + 2) as f64 * TAU / 24.0).sin();
        assert_eq!(result["forecastFor"], end + (hour + 2) * HOUR);
        assert!((result["value"].as_f64().unwrap() - truth).abs() < 0.1, "{result}");
        server.stop();
    }
}
