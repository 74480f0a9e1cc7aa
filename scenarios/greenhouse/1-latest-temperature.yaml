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
