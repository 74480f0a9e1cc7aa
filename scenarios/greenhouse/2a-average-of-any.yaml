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
