apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: site
spec:
  quantities: [{name: temperature}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: site
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata:
  name: not-cooling
spec:
  steps:
    - {name: hot, quantity: temperature, condition: value > 28, times: 2}
    - {name: cooler, quantity: temperature, condition: value < hot.value - 1, absent: true}
  within: 15m
  severity: Critical
