apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: temperature, unit: celsius}
    - {name: door, states: {open: 1, closed: 0}}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature, door]
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: door-open}
spec:
  quantity: door
  above: 0.5
  for: 5m
  hold: 24h
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: excursion}
spec:
  quantity: temperature
  above: 8
  below: 2
  severity: Critical
  where: {groups: [cold-store]}
