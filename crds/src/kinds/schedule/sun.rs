//! Sunrise and sunset, for every day at every latitude.

use solar_positioning::time::JulianDate;
use solar_positioning::{Horizon, SolarEvents, SolarPositions};
use swale_events::Timestamp;

use crate::inputs::Location;

const DAY_MILLIS: f64 = 86_400_000.0;
const UNIX_EPOCH_JULIAN_DAY: f64 = 2_440_587.5;
/// Terrestrial less universal time, in seconds. A minute's error moves the sun by under a thousandth of a degree.
const DELTA_T: f64 = 69.0;
/// In days. The sun is never so far ahead of mean solar time, or behind it.
const MAX_EQUATION_OF_TIME: f64 = 1.0 / 48.0;

impl Location {
    /// The sun's centre above the horizon, in degrees and without refraction.
    pub fn sun_elevation(self, time: Timestamp) -> Option<f64> {
        let day = JulianDate::new(julian_day(time), DELTA_T).ok()?;
        Some(SolarPositions::new().at_from_julian(day, self.into(), 0.0, None).ok()?.elevation_angle())
    }

    /// Sunrise and sunset, to the second, of the solar day whose noon is nearest to `midday`.
    ///
    /// Where the sun stays up, they are the solar midnights before and after. Where it stays down, both are at solar noon.
    /// Those are the times that they approach in the days before, so what follows the sun goes on without a leap.
    pub(super) fn daylight(self, midday: Timestamp) -> Option<[Timestamp; 2]> {
        let sun = SolarEvents::new();
        // Julian days begin at noon in Greenwich.
        let mean_noon = |day: f64| day - self.longitude / 360.0;
        let day = (julian_day(midday) + self.longitude / 360.0).round();
        let noon_of = |day: f64| {
            let (start, end) = (mean_noon(day) - MAX_EQUATION_OF_TIME, mean_noon(day) + MAX_EQUATION_OF_TIME);
            sun.next_transit_from_julian(start, end, self.longitude, DELTA_T).ok()?
        };
        let noon = noon_of(day)?;
        let (dawn, dusk) = (noon.midpoint(noon_of(day - 1.0)?), noon.midpoint(noon_of(day + 1.0)?));
        let horizon = Horizon::SunriseSunset;
        if self.sun_elevation(timestamp(noon))? < horizon.elevation_angle() {
            return Some([timestamp(noon); 2]);
        }
        let rise = sun.next_rise_from_julian(dawn, noon, self.into(), DELTA_T, horizon).ok()?;
        let set = sun.next_set_from_julian(noon, dusk, self.into(), DELTA_T, horizon).ok()?;
        Some([rise.unwrap_or(dawn), set.unwrap_or(dusk)].map(timestamp))
    }
}

impl From<Location> for solar_positioning::Location {
    fn from(Location { latitude, longitude }: Location) -> Self {
        Self { latitude, longitude }
    }
}

fn julian_day(time: Timestamp) -> f64 {
    UNIX_EPOCH_JULIAN_DAY + time.0 as f64 / DAY_MILLIS
}

fn timestamp(julian_day: f64) -> Timestamp {
    let seconds = (julian_day - UNIX_EPOCH_JULIAN_DAY) * DAY_MILLIS / 1e3;
    Timestamp(seconds.round() as i64 * 1_000)
}
