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
