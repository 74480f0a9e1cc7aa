apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: temperature, unit: celsius}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Forecast
metadata: {name: frost}
spec:
  quantity: temperature
  ahead: 2h
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: frost-warning}
spec:
  from: Forecast/frost
  below: 0
  when: Possibly
  hysteresis: 1
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: frost}
spec: {quantity: temperature, below: 0}
