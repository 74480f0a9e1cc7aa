apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: site
spec:
  quantities: [{name: temperature}, {name: humidity}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: site
spec:
  quantities: [temperature, humidity]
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
