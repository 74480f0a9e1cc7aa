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
