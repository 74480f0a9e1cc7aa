# Scenario 1: every good temperature, in Celsius, on a topic of its own.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: greenhouse
spec:
  quantities:
    - name: temperature
      unit: celsius
      range: {min: -40, max: 80}
    - name: humidity
      unit: percent
      range: {min: 0, max: 100}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: greenhouse
spec:
  quantities: [temperature]
---
# Scenario 2A: each minute, the average of the last five, from whichever sensors reported.
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata:
  name: temperature-any
spec:
  quantity: temperature
  window: {size: 5m, hop: 1m}
  minimumNodes: 1
---
# Scenario 1 again, so that this file can be applied alone.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: greenhouse
spec:
  quantities:
    - name: temperature
      unit: celsius
      range: {min: -40, max: 80}
    - name: humidity
      unit: percent
      range: {min: 0, max: 100}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: greenhouse
spec:
  quantities: [temperature]
---
# Scenario 2B: each minute, the average of the last five, if at least four of the six sensors reported.
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata:
  name: temperature-majority
spec:
  quantity: temperature
  window: {size: 5m, hop: 1m}
  minimumNodes: 4
---
# Scenario 1 again, so that this file can be applied alone.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: greenhouse
spec:
  quantities:
    - name: temperature
      unit: celsius
      range: {min: -40, max: 80}
    - name: humidity
      unit: percent
      range: {min: 0, max: 100}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: greenhouse
spec:
  quantities: [temperature]
---
# Scenario 2C: each minute, the average of the last five, if all six sensors reported.
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata:
  name: temperature-all
spec:
  quantity: temperature
  window: {size: 5m, hop: 1m}
  minimumNodes: 6
---
# Scenario 1 again, so that this file can be applied alone.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: greenhouse
spec:
  quantities:
    - name: temperature
      unit: celsius
      range: {min: -40, max: 80}
    - name: humidity
      unit: percent
      range: {min: 0, max: 100}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: greenhouse
spec:
  quantities: [temperature]
---
# Opens the roof vent while the majority average of 2B is too hot.
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: too-hot
spec:
  from: WindowedAverage/temperature-majority
  above: 28
  hysteresis: 2
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata:
  name: roof-vent
spec:
  from: Threshold/too-hot
  device: roof-vent
  group: house-1
  onFiring: open
  onResolved: close
  minInterval: 2m
  # A closed house in the sun overheats within minutes, so without an average the vent opens.
  onSilence: {after: 15m, command: open}
---
# An alert for each sensor that has been silent for ten minutes.
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata:
  name: silent-sensor
spec:
  quantity: temperature
  silentFor: 10m
---
# Each day's lowest and highest temperature in the house.
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: daily-minimum
spec:
  quantity: temperature
  statistic: Min
  window: {days: 1, timeZone: Europe/Amsterdam}
  groupBy: Group
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: daily-maximum
spec:
  quantity: temperature
  statistic: Max
  window: {days: 1, timeZone: Europe/Amsterdam}
  groupBy: Group
---
# How hard the air pulls water from the leaves, at each sensor and in the house as a whole.
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: greenhouse-humidity
spec:
  quantities: [humidity]
---
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata:
  name: vapour-pressure-deficit
spec:
  name: vapour_pressure_deficit
  unit: kPa
  inputs:
    t: {quantity: temperature}
    rh: {quantity: humidity}
  expression: 0.6108 * exp(17.27 * t / (t + 237.3)) * (1 - rh / 100)
---
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata:
  name: vapour-pressure-deficit
spec:
  from: Formula/vapour-pressure-deficit
  window: {size: 5m}
  groupBy: Group
---
# Too hot by the majority average of 2B, and no cooler within 15 minutes: is the vent stuck?
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata:
  name: not-cooling
spec:
  steps:
    - {name: hot, from: WindowedAverage/temperature-majority, condition: value > 28, times: 2}
    - {name: cooler, from: WindowedAverage/temperature-majority, condition: value < hot.value - 1, absent: true}
  within: 15m
  severity: Critical
---
# Keeps a sensor that is in the sun, stuck or drifting out of the average, and alerts at it.
apiVersion: swale.dev/v1alpha1
kind: SensorCheck
metadata:
  name: temperature
spec:
  quantity: temperature
  tolerance: 1.5
---
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata:
  name: temperature-trusted
spec:
  from: SensorCheck/temperature
  window: {size: 5m, hop: 1m}
  groupBy: Group
  minimumNodes: 4
