use swale_events::Reading;

/// A sensor in a mild greenhouse, whose values wander a little.
pub(crate) struct SimulatedSensor {
    celsius: f64,
}

impl SimulatedSensor {
    pub(crate) fn new() -> Self {
        Self { celsius: 21.0 + 2.0 * fastrand::f64() }
    }

    pub(crate) fn read(&mut self) -> Vec<Reading> {
        self.celsius = (self.celsius + 0.2 * (fastrand::f64() - 0.5)).clamp(18.0, 26.0);
        let humidity = 60.0 - 2.5 * (self.celsius - 22.0) + fastrand::f64();
        let reading =
            |name, value: f64, unit| Reading::new(name, (value * 100.0).round() / 100.0, Some(unit));
        vec![reading("temperature", self.celsius, "celsius"), reading("humidity", humidity, "percent")]
    }
}
