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
