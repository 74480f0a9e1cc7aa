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
  window: {size: 5m}
  groupBy: Group
  minimumNodes: 3
